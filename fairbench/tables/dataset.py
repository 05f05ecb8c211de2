"""A table together with the roles of its columns."""

import copy
import hashlib
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.blocks import Block, Lead, Table
from fairbench.core.errors import InputError, listing, show, unknown
from fairbench.core.messages import Parameter, bare
from fairbench.core.ranges import Seed
from fairbench.core.render import as_html, as_text
from fairbench.core.run import long_call
from fairbench.core.settings import checked
from fairbench.core.wording import plural, series
from fairbench.tables.bands import band_cuts, banded
from fairbench.tables.columns import (
    Column,
    check_single_values,
    in_order,
    observed_column,
    one_hot_column,
    stated_column,
)
from fairbench.tables.data_checks import table_notes
from fairbench.tables.limits import check_size
from fairbench.tables.space import Space, Validity
from fairbench.tables.splitting import HeldShare, held_out

Names = Hashable | Iterable[Hashable]


class Dataset:
    """A table, with its protected columns and its target named. The frame is never changed.

    Args:
        frame: one row per person.
        protected: the column or columns that decisions should not depend on.
        target: the column of true labels.
        favorable: the label, or a list of labels, that a person wants. By default 1 or True,
            for targets that hold only 0 and 1, or False and True.
        ignore: columns that are no features.
        categorical: numeric columns that hold codes.
        levels: for some columns, the values that generated inputs and twins may take.
        valid: a function from a frame to a Boolean mask. Generated inputs and twins that fail
            it are never tested.
        bands: for numeric protected columns, the cuts between groups. Each cut belongs to the
            band above it. By default the quartiles, if the column has more than 10 values.
        one_hot: for each attribute that is spread over 0/1 columns, those columns.
        decisions: a column of recorded decisions, to audit in place of a model.

    Attributes:
        frame: a copy of the table.
        classes: the target's labels, sorted.
        space: the levels of each feature, from which inputs and twins are generated.
        notes: doubts about the table, which every result repeats.

    Example:
        >>> frame = pd.DataFrame({"sex": ["F", "M"], "age": [30, 32], "hired": [0, 1]})
        >>> Dataset(frame, protected="sex", target="hired").space
        Space of 3 inputs
          sex: 2 levels, 'F', 'M'
          age: 3 levels, 30 to 32
    """

    @long_call("reading")
    def __init__(
        self,
        frame: pd.DataFrame,
        *,
        protected: Names,
        target: Hashable = None,
        favorable: Any = None,
        ignore: Names = (),
        categorical: Names = (),
        levels: Mapping[Any, Iterable[Any]] | None = None,
        valid: Validity | None = None,
        bands: Mapping[Any, Iterable[Any]] | None = None,
        one_hot: Mapping[Any, Sequence[Hashable]] | None = None,
        decisions: Hashable = None,
    ) -> None:
        _check_frame(frame)
        self.frame = _sortable_copy(frame)
        self.target, self.decisions = target, decisions
        self.protected, self.ignore = _protected_names(protected), as_names(ignore)
        one_hot = _mapping("one_hot", one_hot)
        self._check_roles(one_hot)
        if valid is not None and not callable(valid):
            raise InputError(
                bare("valid"), f" must be a function from a frame to a mask, not {show(valid)}."
            )
        columns = _columns(
            self.features, as_names(categorical), _mapping("levels", levels), one_hot
        )
        self.space = Space(columns, self.protected, self.features.columns, valid)
        self.space.allows(self.features.iloc[:2])
        self.bands = band_cuts(self.frame, self.space.protected_columns, _mapping("bands", bands))
        for name in (target, decisions):
            if name is not None:
                check_single_values(self.frame[name])
        self.classes = [] if target is None else distinct_labels(self.frame[target])
        self.favorable = self._favorable(favorable)
        used, features = self.frame.drop(columns=self.ignore), set(self.features.columns)
        protected = [part for column in self.space.protected_columns for part in column.parts]
        self.notes = tuple(table_notes(used, features, protected, as_names(categorical), target))

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def features(self) -> pd.DataFrame:
        """The frame without its target, decisions and ignored columns."""
        others = [name for name in (self.target, self.decisions) if name is not None]
        return self.frame.drop(columns=[*others, *self.ignore])

    @property
    def labels(self) -> pd.Series | None:
        """The target column, or None without one."""
        return None if self.target is None else self.frame[self.target]

    @property
    def groups(self) -> pd.DataFrame:
        """Each row's protected values, with bands in place of banded numbers."""
        values = {column.name: column.values(self.frame) for column in self.space.protected_columns}
        bands = {name: banded(values[name], cuts) for name, cuts in self.bands.items()}
        return pd.DataFrame(values | bands)

    @cached_property
    def hash(self) -> str:
        """A fingerprint of the column names and the values, in their order."""
        digest = hashlib.sha256(repr(list(self.frame.columns)).encode())
        used = self.frame.drop(columns=self.ignore)
        digest.update(pd.util.hash_pandas_object(used, index=False).to_numpy().tobytes())
        return digest.hexdigest()[:16]

    @checked
    def split(self, test_size: HeldShare = 0.3, seed: Seed = 0) -> tuple[Self, Self]:
        """Training and test rows, each label in proportion. Both keep this space and bands."""
        held = held_out(len(self), self.labels, test_size, seed)
        return self.with_rows(~held), self.with_rows(held)

    def with_protected(self, protected: Names) -> Self:
        """The same table and levels, with other features protected. Bands already cut stay."""
        other, space = copy.copy(self), self.space
        other.protected = _protected_names(protected)
        for name in other.protected:
            if name not in space.names:
                raise unknown("feature", name, space.names)
        other.space = Space(space.columns, other.protected, self.features.columns, space.valid)
        kept = {name: cuts for name, cuts in self.bands.items() if name in other.protected}
        other.bands = band_cuts(self.frame, other.space.protected_columns, kept)
        return other

    def with_rows(self, mask: NDArray[np.bool_]) -> Self:
        """The rows that `mask` picks, with the whole table's space and bands."""
        part = copy.copy(self)
        part.frame = self.frame[mask]
        vars(part).pop("hash", None)
        return part

    def _check_roles(self, one_hot: Mapping[Any, Sequence[Hashable]]) -> None:
        roles = [("protected", name) for name in self.protected if name not in one_hot]
        roles += [("ignore", name) for name in self.ignore]
        roles += [("one_hot", name) for parts in one_hot.values() for name in as_names(parts)]
        single = {"target": self.target, "decisions": self.decisions}
        roles += [(role, name) for role, name in single.items() if name is not None]
        taken: dict[Hashable, str] = {}
        for role, name in roles:
            if not pd.api.types.is_hashable(name):
                raise InputError(
                    bare(role), f" takes a column's name, not a {type(name).__name__}."
                )
            if name not in self.frame.columns:
                raise unknown(f"{role} column", name, self.frame.columns)
            if name in taken and {role, taken[name]} != {"ignore", "decisions"}:
                raise InputError(
                    f"Column {show(name)} is named in both ",
                    bare(taken[name]),
                    " and ",
                    bare(role),
                    ". Give it one role.",
                )
            taken[name] = role
        for name in one_hot:
            if name in self.frame.columns:
                raise InputError(
                    bare("one_hot"),
                    f" names {show(name)}, which is also a column. Choose a new name.",
                )

    def _favorable(self, favorable: Any) -> Any:
        recorded = [] if self.decisions is None else distinct_labels(self.frame[self.decisions])
        known = list(dict.fromkeys([*self.classes, *recorded]))
        if favorable is None:
            return default_favorable(known)
        wanted = as_names(favorable)
        if not wanted:
            raise InputError(bare("favorable"), " is empty. Name the label that a person wants.")
        for label in wanted:
            # With one label in the table, the favorable one may be the label that nobody got.
            if label not in known and (len(known) > 1 or not same_kind([label], known)):
                raise unknown("label", label, known)
        return wanted if pd.api.types.is_list_like(favorable) else favorable

    def blocks(self) -> list[Block]:
        text = f"{plural(len(self), 'row')} and {plural(self.features.shape[1], 'feature')}. "
        text += f"Protected: {series(self.protected)}."
        if self.target is not None:
            text += f" Target: {self.target}."
        if self.favorable is not None:
            text += f" Favorable: {series(as_names(self.favorable), 'or')}."
        return [Lead(text), Table("The first rows:", self.frame.head()), *self.notes]

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


def check_dataset(data: Any) -> None:
    """Refuse anything but a Dataset."""
    if not isinstance(data, Dataset):
        raise InputError(
            f"data must be a Dataset, not a {type(data).__name__}. Build one with "
            "fb.Dataset(frame, protected=[...], target=...), or use fb.load('adult')."
        )


def default_favorable(labels: Collection[Any]) -> Any:
    """1 or True if the labels are those and their opposites, else None."""
    if not len(labels) or not all(label in (0, 1) for label in labels):
        return None
    return True if all(isinstance(label, bool | np.bool_) for label in labels) else 1


def favorable_labels(data: Dataset, seen: Collection[Any] = ()) -> list[Any]:
    """The favorable labels, or none if unknown. `seen` stands in for a missing target."""
    unlabeled = data.favorable is None and data.target is None
    favorable = default_favorable(seen) if unlabeled else data.favorable
    return [] if favorable is None else as_names(favorable)


def roles_of(data: Dataset, favorable: Sequence[Any] = ()) -> dict[str, Any]:
    """What a result records of its Dataset. `favorable` serves if the Dataset names none."""
    label = favorable[0] if data.favorable is None and favorable else data.favorable
    return {"protected": data.protected, "target": data.target, "favorable": label}


def same_kind(some: Iterable[Any], others: Iterable[Any]) -> bool:
    """Whether labels are all text or all not, so that they could be of one set."""
    return len({isinstance(label, str) for label in (*some, *others)}) < 2


def renumbered(answers: Collection[Any], data: Dataset) -> bool:
    """Whether a model counts its classes from 0 where the table's labels are other numbers.

    The favorable label may then be among its answers, and mean something else.
    """
    codes, classes = range(len(data.classes)), data.classes
    if len(classes) < 2 or not all(answer in codes for answer in answers):
        return False
    moved = (label in codes and classes[int(label)] != label for label in favorable_labels(data))
    return any(answer not in classes for answer in answers) and any(moved)


def distinct_labels(values: pd.Series) -> list[Any]:
    """The labels sorted by value, as scikit-learn orders them, whatever a Categorical's order."""
    return list(in_order(values.dropna().drop_duplicates().astype(object)))


def as_names(names: Any) -> list[Any]:
    """None, one name or several, as a list without repeats."""
    if names is None:
        return []
    if isinstance(names, pd.DataFrame | pd.Series):
        raise InputError("Columns and labels are given by name, not as a Series or DataFrame.")
    return list(dict.fromkeys(names)) if pd.api.types.is_list_like(names) else [names]


def _protected_names(protected: Names) -> list[Any]:
    if not (names := as_names(protected)):
        example = Parameter("protected", "['sex']")
        raise InputError("Name at least one protected column, as in ", example, ".")
    return names


def _mapping(name: str, value: Any) -> Mapping[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(bare(name), f" must be a dict from a name to a list, not {show(value)}.")
    return value or {}


def _check_frame(frame: Any) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"Dataset takes a pandas DataFrame, not a {type(frame).__name__}. "
            "Read a file with fb.read_table(path)."
        )
    if frame.empty:
        raise InputError("The table is empty. Pass at least one row.")
    check_size(*frame.shape)
    if frame.columns.nlevels > 1:
        raise InputError(
            "The table's header has several levels. Give each column one name, as in "
            "frame.set_axis(['_'.join(map(str, name)) for name in frame.columns], axis=1)."
        )
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"Several columns are named {listing(repeated)}. Rename them.")


def _sortable_copy(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy, with categories in place of Arrow's dictionaries, which pandas cannot sort."""
    copied = frame.copy()
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
            copied[name] = pd.Categorical(frame[name].to_numpy(dtype=object, na_value=None))
    return copied


def _columns(
    features: pd.DataFrame,
    categorical: Sequence[Hashable],
    levels: Mapping[Any, Iterable[Any]],
    one_hot: Mapping[Any, Sequence[Hashable]],
) -> list[Column]:
    owner = {part: name for name, parts in one_hot.items() for part in as_names(parts)}
    single = [name for name in features.columns if name not in owner]
    for role, names in (("categorical", categorical), ("levels", levels)):
        for name in names:
            if name not in single:
                raise unknown(f"feature for {role} named", name, single)

    def column(name: Hashable) -> Column:
        if name in one_hot:
            return one_hot_column(features, name, as_names(one_hot[name]))
        if name in levels:
            return stated_column(features[name], levels[name], categorical=name in categorical)
        return observed_column(features[name], categorical=name in categorical)

    return [column(name) for name in dict.fromkeys(owner.get(n, n) for n in features.columns)]
