"""A table together with the roles of its columns."""

import copy
import hashlib
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.blocks import Block, Lead, Table
from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Parameter, bare
from fairbench.core.ranges import Number, Seed
from fairbench.core.render import as_html, as_text
from fairbench.core.run import long_call
from fairbench.core.settings import checked
from fairbench.core.wording import plural, series
from fairbench.tables.alignment import aligned
from fairbench.tables.arguments import (
    as_mapping,
    check_frame,
    check_roles,
    protected_names,
    sortable_copy,
)
from fairbench.tables.attributes import attributes, attributes_named
from fairbench.tables.bands import band_cuts, banded
from fairbench.tables.columns import as_names, check_single_values, spelled_column
from fairbench.tables.data_checks import table_notes
from fairbench.tables.labels import (
    are_amounts,
    check_decisions,
    check_one_scale,
    check_target,
    checked_favorable,
    default_favorable,
    distinct_labels,
    favorable_in,
    mark_missing,
    read_decisions,
    records_scores,
)
from fairbench.tables.reading import origin_of
from fairbench.tables.space import Space, Validity
from fairbench.tables.splitting import HeldShare, by_person, held_out

Names = Hashable | Iterable[Hashable]


class Dataset:
    """A table, with its protected columns and its target named. The frame is never changed.

    Args:
        frame: one row per person, with any dtypes and any index.
        protected: the column or columns that decisions should not depend on.
        target: the column of true labels. Rows without one are left out of training and of error
            rates. Here and in `decisions`, a text such as NA or null counts as an empty cell.
        favorable: the label, or a list of labels, that a person wants; a dict of those by column
            if the target and the decisions differ in scale. For labels that are 0 and 1, or False
            and True, 1 or True is assumed, and a verdict must then hold either way round. A
            model is taken to answer in the target's scale. One value for both columns is refused
            if their numbers differ, or if the decisions then clearly favor the wrong people.
        id: the column that names each person in pairs. It is no feature.
        ignore: columns that are no features.
        categorical: numeric columns that hold codes.
        levels: for some columns, the values that generated inputs and twins may take. A category
            that the table lacks is taken only if all of the table's are listed too.
        valid: a function from a frame to a Boolean mask. Generated inputs and twins that fail
            it are never tested; the table's own rows always are. The frame's rows are numbered
            from 0, and a Series is matched by its index.
        bands: for numeric protected columns, the cuts between groups. Each cut belongs to the
            band above it. By default the quartiles, if the column has more than 10 values.
            Twins ignore bands.
        one_hot: for each attribute that is spread over 0/1 columns, those columns. Sets of dummy
            columns are also found unasked; False keeps each column an attribute of its own, and
            so does naming one of a set's columns in `levels`.
        decisions: a column of recorded decisions or of scores, to audit in place of a model.
        threshold: for recorded scores, the score from which the decision is 1 rather than 0.
            Without `decisions`, it cuts a target of scores, and a regressor's predictions of it.
        blank: the label that an empty cell stands for: in `decisions`, or without them in `target`.

    Attributes:
        frame: a copy of the table.
        file: the `name` of the file that `read_table` read it from, and its `sha256` unless the
            frame was changed since.
        classes, recorded_labels: the labels of the target and of the decisions, sorted.
        records_scores: whether `decisions` holds scores that no threshold has cut.
        assumes_favorable: whether `favorable` was left unstated.
        default_bands: the columns that are cut at their quartiles, since no cuts were stated.
        space: the levels of each feature, from which inputs and twins are generated.
        notes: doubts about the table, which every result repeats.

    Example:
        >>> frame = pd.DataFrame({"sex": ["F", "M"], "age": [30, 32], "hired": [0, 1]})
        >>> Dataset(frame, protected="sex", target="hired").space
        Space of 3 inputs
          sex: 2 levels, 'F', 'M'
          age: 3 levels, 30 to 32
    """

    bands: dict[Hashable, list[Any]]
    default_bands: list[Hashable]
    file: dict[str, str] | None = None
    records_scores = False
    _target_as_given: pd.Series | None = None

    @long_call("reading")
    def __init__(
        self,
        frame: pd.DataFrame,
        *,
        protected: Names,
        target: Hashable = None,
        favorable: Any = None,
        id: Hashable = None,
        ignore: Names = (),
        categorical: Names = (),
        levels: Mapping[Any, Iterable[Any]] | None = None,
        valid: Validity | None = None,
        bands: Mapping[Any, Iterable[Any]] | None = None,
        one_hot: Mapping[Any, Sequence[Hashable]] | Literal[False] | None = None,
        decisions: Hashable = None,
        threshold: float | None = None,
        blank: Any = None,
    ) -> None:
        check_frame(frame)
        self.frame = sortable_copy(frame)
        self.file = origin_of(frame)
        self.frame.attrs.pop("fairbench_file", None)
        self.target, self.decisions, self.id = target, decisions, id
        self.threshold, self.blank = threshold, blank
        self.protected, self.ignore = protected_names(protected), as_names(ignore)
        sets = None if one_hot is False else as_mapping("one_hot", one_hot)
        self._check_roles(sets or {})
        if id is not None:
            check_single_values(self.frame[id])
            self.ignore = as_names([*self.ignore, id])
        if valid is not None and not callable(valid):
            raise InputError(
                bare("valid"), f" must be a function from a frame to a mask, not {show(valid)}."
            )
        features, codes = self.features, as_names(categorical)
        levels = as_mapping("levels", levels)
        columns = attributes(features, self.protected, codes, levels, sets)
        # Each attribute as it is while unprotected, and with its spellings merged. Both come from
        # the whole table, so that the halves of a split agree whatever they protect later.
        self.forms = {c.name: (c, spelled_column(c, features, c.name in levels)) for c in columns}
        self._protect(self.protected, valid, as_mapping("bands", bands))
        self.space.allows(features.iloc[:2])
        label_columns = [name for name in (target, decisions) if name is not None]
        self._target_as_given = self.labels
        missing_notes = mark_missing(self.frame, label_columns, favorable)
        self._read_labels()
        self._set_favorable(favorable)
        used = self.frame.drop(columns=self.ignore)
        parts = [part for column in self.space.protected_columns for part in column.parts]
        self.notes = (*missing_notes, *table_notes(used, set(features), parts, codes, target))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "forms" not in state:  # pickled by the first release
            state |= dict.fromkeys(("id", "threshold", "blank"))
            state |= {"recorded_labels": [], "default_bands": [], "assumes_favorable": False}
            state["forms"] = {column.name: (column, column) for column in state["space"].columns}
        vars(self).update(state)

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
    def target_is_numeric(self) -> bool:
        """Whether the target holds more than two different numbers."""
        return len(self.classes) > 2 and not isinstance(self.classes[-1], str)

    @property
    def target_is_score(self) -> bool:
        """Whether the target holds amounts, none of which is named as favorable."""
        return are_amounts(self.classes) and not favorable_targets(self)

    @property
    def target_threshold(self) -> float | None:
        """The `threshold`, if it has cut the target."""
        return self.threshold if self.decisions is None else None

    @property
    def ids(self) -> pd.Series | None:
        """The id column, or None without one."""
        return self.frame[self.id] if self.id is not None and self.id in self.frame else None

    @property
    def groups(self) -> pd.DataFrame:
        """Each row's protected values, in one spelling, with bands in place of banded numbers."""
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
        """Training and test rows, each label in proportion. Both keep this space and bands.

        Rows with the same `id` stay together. A `threshold` or `blank` does not change the split,
        so a model that was trained without one is not tested on its training rows.
        """
        first, person = by_person(self.ids, len(self))
        labels = self.labels if self._target_as_given is None else self._target_as_given
        labels = None if labels is None else labels.take(first)
        held = held_out(len(first), labels, test_size, seed)[person]
        return self.with_rows(~held), self.with_rows(held)

    def with_protected(self, protected: Names) -> Self:
        """The same table and levels, with other features protected. Bands already cut stay."""
        other = copy.copy(self)
        other._protect(protected_names(protected), self.space.valid, {}, self)  # noqa: SLF001
        return other

    def with_favorable(self, favorable: Any) -> Self:
        """The same table, with its favorable label stated as in `Dataset(favorable=)`."""
        other = copy.copy(self)
        other._set_favorable(favorable)  # noqa: SLF001
        return other

    def with_threshold(self, threshold: float) -> Self:
        """The same table, with 1 for a target that reaches `threshold`, and otherwise 0."""
        Number().check("threshold", threshold)
        if not self.target_is_numeric:
            raise InputError("Only a target of three or more different numbers can be cut.")
        wanted, other = favorable_targets(self), copy.copy(self)
        sides = {int(label >= threshold) for label in wanted}
        if len(sides) > 1 or any(int(c >= threshold) in sides for c in {*self.classes} - {*wanted}):
            raise InputError(
                f"The favorable values, {listing(wanted)}, are not those on one side of the ",
                bare("threshold"),
                f", {threshold:g}. Change one of the two.",
            )
        other.frame = self.frame.copy(deep=False)
        other.frame[self.target] = read_decisions(self.frame[self.target], threshold, None)
        other.classes = distinct_labels(other.frame[self.target])
        vars(other).pop("hash", None)
        other.decisions, other.ignore = None, as_names([*self.ignore, *as_names(self.decisions)])
        other.threshold, other.recorded_labels = threshold, []
        return other.with_favorable(sides.pop() if sides else None)

    def with_rows(self, mask: NDArray[np.bool_] | pd.Series) -> Self:
        """The rows that `mask` picks, with the whole table's space and bands."""
        picked = np.asarray(aligned(mask, self.frame.index, "The mask"))
        if picked.dtype != bool or picked.shape != (len(self),):
            raise InputError(f"The mask must hold True or False for each of {len(self):,} rows.")
        part = copy.copy(self)
        part.frame = self.frame[picked]
        if self._target_as_given is not None:
            part._target_as_given = self._target_as_given[picked]  # noqa: SLF001
        vars(part).pop("hash", None)
        return part

    def _protect(
        self,
        names: list[Any],
        valid: Validity | None,
        bands: Mapping[Any, Iterable[Any]],
        earlier: "Dataset | None" = None,
    ) -> None:
        """Set the protected attributes, the space and the bands; those cut `earlier` stay."""
        self.protected = attributes_named(names, [written for written, _ in self.forms.values()])
        columns = [forms[name in self.protected] for name, forms in self.forms.items()]
        self.space = Space(columns, self.protected, self.features.columns, valid)
        stated = set(bands)
        if earlier is not None:
            bands = {name: cuts for name, cuts in earlier.bands.items() if name in self.protected}
            stated = set(bands) - set(earlier.default_bands)
        self.bands = band_cuts(self.frame, self.space.protected_columns, bands)
        self.default_bands = [
            name for name in self.protected if name in self.bands and name not in stated
        ]

    def _read_labels(self) -> None:
        """Apply `threshold` and `blank` to the decisions or else the target; list the labels."""
        frame, target, decisions = self.frame, self.target, self.decisions
        if decisions is not None:
            frame[decisions] = read_decisions(frame[decisions], self.threshold, self.blank)
        elif target is not None and (self.threshold is None or frame[target].nunique() > 2):
            frame[target] = read_decisions(frame[target], self.threshold, self.blank)
        elif self.threshold is not None or self.blank is not None:
            raise InputError(
                bare("blank" if self.threshold is None else "threshold"),
                " is for recorded decisions, or a target of scores. Name the decisions with ",
                Parameter("decisions"),
                ".",
            )
        self.classes = [] if target is None else distinct_labels(frame[target])
        self.recorded_labels = [] if decisions is None else distinct_labels(frame[decisions])

    def _set_favorable(self, favorable: Any) -> None:
        frame, target, decisions = self.frame, self.target, self.decisions
        found = {target: self.classes, decisions: self.recorded_labels}
        found.pop(None, None)
        self.records_scores = decisions is not None and records_scores(
            decisions, self.recorded_labels, favorable, self.classes
        )
        if self.records_scores:
            del found[decisions]
            decisions = None
        self.assumes_favorable = favorable is None
        self.favorable = checked_favorable(favorable, found)
        check_target(target, self.classes, favorable_targets(self))
        if decisions is not None:
            wanted = favorable_decisions(self)
            check_decisions(frame[decisions], self.recorded_labels, wanted, self.classes)
            if target is not None and not isinstance(favorable, Mapping | None):
                check_one_scale(frame[target], frame[decisions], wanted)

    def _check_roles(self, one_hot: Mapping[Any, Sequence[Hashable]]) -> None:
        # A protected name that is no column may be that of a set of dummy columns.
        roles = [("protected", name) for name in self.protected if name in self.frame.columns]
        roles += [("ignore", name) for name in self.ignore]
        roles += [("one_hot", name) for parts in one_hot.values() for name in as_names(parts)]
        single = {"target": self.target, "decisions": self.decisions, "id": self.id}
        roles += [(role, name) for role, name in single.items() if name is not None]
        check_roles(roles, self.frame.columns)

    def blocks(self) -> list[Block]:
        text = f"{plural(len(self), 'row')} and {plural(self.features.shape[1], 'feature')}. "
        text += f"Protected: {series(self.protected)}."
        if self.target is not None:
            text += f" Target: {self.target}."
        if self.favorable is not None:
            wanted = self.favorable
            by_column = wanted.items() if isinstance(wanted, Mapping) else [(None, wanted)]
            for name, some in by_column:
                text += " Favorable" + ("" if name is None else f" in {name}")
                text += " (assumed)" * self.assumes_favorable + f": {series(as_names(some), 'or')}."
        if sets := [column.name for column in self.space.columns if len(column.parts) > 1]:
            text += f" Spread over dummy columns: {series(sets)}."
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


def favorable_labels(data: Dataset, seen: Collection[Any] = ()) -> list[Any]:
    """A model's favorable answers, or none if unknown. `seen` stands in for a missing target."""
    if data.favorable is None and data.target is None:
        return as_names(default_favorable(seen))
    scale = data.decisions if data.target is None else data.target
    return favorable_in(data.favorable, scale, data.classes)


def favorable_decisions(data: Dataset) -> list[Any]:
    """The favorable labels of the recorded decisions, or none if unknown."""
    wanted = None if data.records_scores else data.favorable
    return favorable_in(wanted, data.decisions, data.recorded_labels)


def favorable_targets(data: Dataset) -> list[Any]:
    """The favorable ones among the true labels; none if unknown."""
    wanted = favorable_in(data.favorable, data.target, data.classes)
    return [label for label in wanted if label in data.classes]


def roles_of(data: Dataset, favorable: Sequence[Any] = ()) -> dict[str, Any]:
    """What a result records of its Dataset. `favorable` is what the result counted as such."""
    roles = {"protected": data.protected, "target": data.target, "favorable": data.favorable}
    if isinstance(data.favorable, Mapping):
        roles["favorable"] = list(favorable) or favorable_labels(data)
        roles["favorable_target"] = favorable_targets(data)
    elif data.favorable is None and favorable:
        roles["favorable"] = favorable[0]
    reading = {"decision_threshold": data.threshold, "blank": data.blank}
    roles |= {name: value for name, value in reading.items() if value is not None}
    return roles | {"assumes_favorable": data.assumes_favorable}


def renumbered(answers: Collection[Any], data: Dataset) -> bool:
    """Whether a model counts its classes from 0 where the table's labels are other numbers.

    The favorable label may then be among its answers, and mean something else.
    """
    codes, classes = range(len(data.classes)), data.classes
    if len(classes) < 2 or not all(answer in codes for answer in answers):
        return False
    moved = (label in codes and classes[int(label)] != label for label in favorable_labels(data))
    return any(answer not in classes for answer in answers) and any(moved)
