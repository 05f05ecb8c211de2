"""One attribute of the input space: its levels, and the way between values and level codes."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Parameter
from fairbench.tables.limits import MOST_GROUPS
from fairbench.tables.spelling import check_spelling, folded

Codes = NDArray[np.int32]

THINNED_LEVELS = 256
MAX_STATED_LEVELS = 1_000_000
NONE_HOT = "(none of these)"


@dataclass(frozen=True, eq=False)
class Column:
    """An attribute with finite, ordered levels. A value's *code* is its position in `levels`.

    `levels` has the dtype of the table's column, and a missing level comes last. `numeric` says
    that nearby levels are similar, which does not hold for categories.
    """

    name: Hashable
    levels: pd.Series
    numeric: bool

    @property
    def parts(self) -> list[Hashable]:
        """The table columns that hold the attribute."""
        return [self.name]

    def values(self, frame: pd.DataFrame) -> pd.Series:
        """The attribute's value in each row."""
        return frame[self.name]

    def decode(self, codes: NDArray[np.integer]) -> dict[Hashable, Any]:
        """The table columns that hold these levels, as arrays."""
        return {self.name: self._array.take(codes)}

    def assign(self, frame: pd.DataFrame, codes: NDArray[np.integer]) -> dict[Hashable, Any]:
        """As `decode`, for levels that the rows of `frame` are to be given."""
        return self.decode(codes)

    def find(self, frame: pd.DataFrame) -> Codes:
        """Each row's code, or -1 where its value is no level."""
        which, distinct = pd.factorize(self.values(frame))
        known = self.levels.dropna()
        codes = pd.Index(known, dtype=object).get_indexer(pd.Index(distinct, dtype=object))
        missing = len(known) if len(known) < len(self.levels) else -1
        return np.asarray(np.append(codes, missing).astype(np.int32).take(which))

    def nearest(self, frame: pd.DataFrame) -> Codes:
        """The code of each row's nearest level; the commonest level where nothing is near."""
        values = self.values(frame)
        if self.counts_up and values.dtype == self.levels.dtype:
            first, last = self._array[[0, -1]]
            return np.asarray(values.to_numpy().clip(first, last) - np.int64(first), np.int32)
        codes = self.find(frame)
        between = (codes < 0) & values.notna().to_numpy()
        if self.numeric and between.any() and self.levels.notna().any():
            levels = as_numbers(self.levels.dropna())
            midpoints = levels[:-1] / 2 + levels[1:] / 2
            codes[between] = np.searchsorted(midpoints, as_numbers(values[between]))
        codes[codes < 0] = np.bincount(codes[codes >= 0], minlength=1).argmax()
        return codes

    @cached_property
    def counts_up(self) -> bool:
        """Whether the levels are consecutive integers, so that a code is a difference."""
        plain = isinstance(self._array, np.ndarray) and self._array.dtype.kind == "i"
        return self.numeric and plain and bool((np.diff(self._array) == 1).all())

    @cached_property
    def _array(self) -> Any:
        return _array_of(self.levels)


@dataclass(frozen=True, eq=False)
class OneHotColumn(Column):
    """An attribute spread over several 0/1 columns.

    Its levels are their names; or, if the column that they were made from is there too, its values.
    """

    patterns: pd.DataFrame  # the columns' values, one row per level

    @property
    def parts(self) -> list[Hashable]:
        return list(self.patterns.columns)

    def values(self, frame: pd.DataFrame) -> pd.Series:
        if self.name in self.patterns:
            return frame[self.name]
        hot = frame[self.patterns.columns].to_numpy(dtype=bool)
        codes = np.where(hot.any(axis=1), hot.argmax(axis=1), hot.shape[1])
        names = pd.Categorical.from_codes(codes, self.levels)
        return pd.Series(names, index=frame.index, name=self.name)

    def decode(self, codes: NDArray[np.integer]) -> dict[Hashable, Any]:
        return {name: _array_of(column).take(codes) for name, column in self.patterns.items()}


@dataclass(frozen=True, eq=False)
class SpelledColumn(Column):
    """A protected attribute with a value in several spellings. Its level is the commonest one.

    Attributes:
        written: the attribute with a level for each spelling.
        merged: for each code of `written`, its code here.
        usual: for each code here, its code in `written`.
    """

    written: Column
    merged: Codes
    usual: Codes

    @property
    def parts(self) -> list[Hashable]:
        return self.written.parts

    def values(self, frame: pd.DataFrame) -> pd.Series:
        codes, values = self.find(frame), self.written.values(frame)
        usual = self.levels.take(codes).set_axis(frame.index).rename(self.name)
        return usual if (codes >= 0).all() else usual.astype(object).where(codes >= 0, values.array)

    def decode(self, codes: NDArray[np.integer]) -> dict[Hashable, Any]:
        return self.written.decode(self.usual.take(codes))

    def assign(self, frame: pd.DataFrame, codes: NDArray[np.integer]) -> dict[Hashable, Any]:
        """A row that keeps its level keeps its spelling, which would otherwise pass for a twin."""
        written = self.written.find(frame)
        keeps = (written >= 0) & (self.merged.take(written) == codes)
        return self.written.decode(np.where(keeps, written, self.usual.take(codes)))

    def find(self, frame: pd.DataFrame) -> Codes:
        written = self.written.find(frame)
        return np.where(written < 0, written, self.merged.take(written))


def decode(
    columns: Sequence[Column], codes: NDArray[np.integer], names: Sequence[Hashable]
) -> pd.DataFrame:
    """Rows of codes in the user's values, as the table columns `names`."""
    arrays: dict[Hashable, Any] = {}
    for column, levels in zip(columns, np.ascontiguousarray(codes.T, np.intp), strict=True):
        arrays |= column.decode(levels)
    return frame_of(arrays, names)


def frame_of(arrays: Mapping[Hashable, Any], names: Sequence[Hashable]) -> pd.DataFrame:
    """The arrays that `names` picks, as a frame that keeps their dtypes."""

    def kept(array: Any) -> Any:  # pandas would turn an object array of text into its str type
        return pd.Series(array, dtype=object, copy=False) if array.dtype == object else array

    frame = pd.DataFrame(dict(enumerate(kept(arrays[name]) for name in names)), copy=False)
    frame.columns = names
    return frame


def as_names(names: Any) -> list[Any]:
    """None, one name or several, as a list without repeats."""
    if names is None:
        return []
    if isinstance(names, pd.DataFrame | pd.Series):
        raise InputError("Columns and labels are given by name, not as a Series or DataFrame.")
    return list(dict.fromkeys(names)) if pd.api.types.is_list_like(names) else [names]


def is_numeric(values: pd.Series) -> bool:
    """Whether a column holds quantities or times, rather than categories."""
    return values.dtype.kind in "iufmM"


def as_numbers(values: pd.Series) -> NDArray[np.float64]:
    """Quantities or times as floats, with NaN for missing values."""
    if values.dtype.kind == "M":
        values = values - pd.Timestamp(0, tz=values.dt.tz)
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    return np.asarray(values.to_numpy(dtype=float, na_value=np.nan))


def in_order(values: pd.Series) -> pd.Series:
    """Values sorted, with a missing one last. Values that cannot be compared are sorted as text."""
    mixed = types.is_object_dtype(values) and "mixed" in types.infer_dtype(values)
    key = (lambda column: column.map(repr, na_action="ignore")) if mixed else None
    return values.sort_values(key=key, ignore_index=True)


def check_single_values(values: pd.Series) -> None:
    """Refuse a column whose cells are lists or the like."""
    mixed = values.dtype.kind == "O" and types.infer_dtype(values).startswith(("mixed", "unknown"))
    if mixed and not all(map(types.is_hashable, values)):
        raise InputError(
            f"Column {show(values.name)} holds lists or other containers. "
            "Give it one value a cell, or name it in ",
            Parameter("ignore", "[...]"),
            ".",
        )


def observed_column(values: pd.Series, *, categorical: bool) -> Column:
    """The attribute with the levels that its values in the table suggest."""
    distinct = values.drop_duplicates()
    missing, known = distinct[distinct.isna()].iloc[:1], in_order(distinct.dropna())
    numeric = is_numeric(values) and not categorical
    if numeric and _short_integer_range(known):
        whole = range(int(known.iloc[0]), int(known.iloc[-1]) + 1)
        known = pd.Series(list(whole), dtype=values.dtype)
    elif numeric and len(known) > THINNED_LEVELS:
        known = known.iloc[_thinned(as_numbers(known), as_numbers(values.dropna()))]
    levels = pd.concat([part for part in (known, missing) if len(part)], ignore_index=True)
    return Column(values.name, levels, numeric)


def stated_column(values: pd.Series, levels: Iterable[Any], *, categorical: bool) -> Column:
    """The attribute with the levels that the user gave."""
    about = Parameter("levels", python=f"levels[{show(values.name)}]")
    if isinstance(levels, str) or not isinstance(levels, Sized):
        raise InputError(about, f" must be a list or a range of values, not {show(levels)}.")
    if not 0 < len(levels) <= MAX_STATED_LEVELS:
        raise InputError(about, f" must have from 1 to {MAX_STATED_LEVELS:,} values.")
    given = pd.Series(list(levels), dtype=object)
    typed = _without_loss(given, values.dtype)
    if typed is None:
        raise InputError(
            about,
            f" has values that the column's type, {values.dtype}, cannot hold: it is "
            f"{listing(given, 6)}. Give values of that type, or convert the column with astype.",
        )
    numeric = is_numeric(values) and not categorical
    known = typed.dropna().drop_duplicates()
    if not numeric and not isinstance(levels, range):
        _check_new_values(about, known.tolist(), values)
    if numeric or isinstance(levels, set | frozenset):
        known = in_order(known)
    if typed.isna().any():
        known = pd.concat([known, typed[typed.isna()].iloc[:1]])
    return Column(values.name, known.reset_index(drop=True), numeric)


def one_hot_column(frame: pd.DataFrame, name: Hashable, parts: Sequence[Hashable]) -> OneHotColumn:
    """The attribute that `parts` encode. Rows with no 1 among them form one more level."""
    block = frame[list(parts)]
    if name in parts:
        examples = block.drop_duplicates(name).reset_index(drop=True)
        levels = observed_column(examples[name], categorical=True)
        patterns = examples.take(levels.find(examples).argsort()).reset_index(drop=True)
        return OneHotColumn(name, levels.levels, numeric=False, patterns=patterns)
    if not block.isin([0, 1]).all(axis=None) or (block.astype(int).sum(axis=1) > 1).any():
        raise InputError(
            Parameter("one_hot", python=f"one_hot[{show(name)}]"),
            " needs columns of 0 and 1, with at most one 1 in a row and no missing values; "
            f"{listing(parts)} are not. Correct them, or leave them out.",
        )
    names = [*parts, *([] if block.astype(bool).any(axis=1).all() else [NONE_HOT])]
    ones = np.eye(len(names), len(parts), dtype=int)
    patterns = pd.DataFrame(ones, columns=block.columns).astype(block.dtypes)
    return OneHotColumn(name, pd.Series(names), numeric=False, patterns=patterns)


def spelled_column(column: Column, frame: pd.DataFrame, stated: bool) -> Column:
    """The attribute with one level for all spellings of a value; unchanged if none has several."""
    if column.numeric or column.levels.dtype.kind not in "OU" or len(column.levels) > MOST_GROUPS:
        return column
    written = column
    keys = [None if pd.isna(level) else folded(level) for level in column.levels]
    if stated:  # its levels may leave out some spellings
        unlisted = frame[column.name][column.find(frame) < 0].dropna().drop_duplicates()
        if len(others := unlisted[unlisted.map(folded).isin(keys).to_numpy(dtype=bool)]):
            written = Column(column.name, in_order(pd.concat([column.levels, others])), False)
    if len(set(keys)) == len(written.levels):
        return column
    rows = column.find(frame)
    commonest_first = np.argsort(-np.bincount(rows[rows >= 0], minlength=len(keys)), kind="stable")
    kept = np.sort(commonest_first[~pd.Index(keys).take(commonest_first).duplicated()])
    code_of = {keys[position]: code for code, position in enumerate(kept)}
    merged = [code_of[None if pd.isna(level) else folded(level)] for level in written.levels]
    usual = written.find(decode([column], kept[:, None], column.parts))
    levels = column.levels.take(kept).reset_index(drop=True)
    return SpelledColumn(column.name, levels, False, written, np.array(merged, np.int32), usual)


def _array_of(values: pd.Series) -> Any:
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _thinned(distinct: NDArray[np.float64], values: NDArray[np.float64]) -> NDArray[np.intp]:
    """The positions of the sorted values to keep: the common ones, and others evenly."""
    values = np.sort(values)
    counts = np.searchsorted(values, distinct, "right") - np.searchsorted(values, distinct)
    common = np.flatnonzero(counts * THINNED_LEVELS >= len(values))
    common = common[np.argsort(-counts[common], kind="stable")[: THINNED_LEVELS // 2]]
    others = np.delete(np.arange(len(distinct)), common)
    spaced = np.linspace(0, len(others) - 1, THINNED_LEVELS - len(common)).round().astype(int)
    return np.union1d(common, others[spaced])


def _check_new_values(about: Parameter, stated: list[Any], values: pd.Series) -> None:
    """Refuse a category that the table lacks, unless it is clearly meant as a new one."""
    present = values.dropna().unique().tolist()
    declared = values.cat.categories if isinstance(values.dtype, pd.CategoricalDtype) else present
    known, listed = set(declared), set(map(folded, stated))
    if not (new := [value for value in stated if value not in known]):
        return
    check_spelling(about, new, present)
    if omitted := [value for value in present if folded(value) not in listed]:
        raise InputError(
            about,
            f" names {listing(new, 4)}, which the table does not hold, and leaves out "
            f"{listing(omitted, 4)}. Correct that, or list a new value beside all of the table's.",
        )


def _short_integer_range(known: pd.Series) -> bool:
    if known.empty or known.dtype.kind in "mM":
        return False
    numbers = as_numbers(known)
    if not np.isfinite(numbers).all() or (numbers != numbers.round()).any():
        return False
    return int(known.iloc[-1]) - int(known.iloc[0]) < THINNED_LEVELS


def _without_loss(given: pd.Series, dtype: Any) -> pd.Series | None:
    """The values as `dtype`, or None if that would change any."""
    known = given.notna()
    if isinstance(dtype, pd.CategoricalDtype) and not given[known].isin(dtype.categories).all():
        return None
    try:
        typed = given.astype(dtype)
    except (TypeError, ValueError, OverflowError):
        return None
    same = dtype.kind in "fmM" or (typed[known].astype(object) == given[known]).all()
    return typed if same and typed.notna().equals(known) else None
