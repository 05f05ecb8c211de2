"""Looking through a result's pairs, however many: filters, orders, and where the finds lie."""

import operator
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, show, unknown
from fairbench.core.ranges import Choice
from fairbench.core.wording import words
from fairbench.individual.arrays import Positions
from fairbench.individual.pairs import PairsResult, origins, spelled_changes
from fairbench.tables.columns import as_numbers, in_order, is_numeric
from fairbench.tables.decision_words import DecisionWords
from fairbench.tables.spelling import folded

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RELATIONS = ("is", "is not", "at least", "at most", "contains")
_BINS = 16


class Filter(NamedTuple):
    """A test of one column against a typed value, such as ("age", "at least", "40")."""

    column: Hashable
    relation: str
    text: str


class Browser:
    """Selects among pairs by position, and copies none of them.

    Attributes:
        columns: those of the inputs. Texts are one column, "text".
        keys: what pairs can be filtered and sorted by: those, the id, origin and difference.
    """

    def __init__(self, result: PairsResult) -> None:
        self._result = result
        self._frame = result.inputs
        if isinstance(result.inputs, pd.Series):
            self._frame = result.inputs.to_frame("text")
        self.columns = list(self._frame.columns)
        ids, real = result.who()
        sizes = None if result.tolerance is None else result.differences
        for who in (ids, None if real is None else origins(real), sizes):
            if who is not None and who.name not in self._frame:
                self._frame = self._frame.copy(deep=False)
                self._frame[who.name] = who.array
        self.keys = list(self._frame.columns)
        self._ranks: dict[Hashable, tuple[Positions, pd.Series]] = {}

    @cached_property
    def decisions(self) -> pd.Series:
        """Each pair's two labels, as categories such as "no → yes (favorable)"."""
        if self._result.tolerance is not None:
            rises = (self._result.differences > 0).to_numpy()
            return pd.Series(np.where(rises, "twin higher", "twin lower"), dtype="category")
        labels = "", self._result.labels, self._result.twin_labels
        return spelled_changes([labels], len(self._frame), DecisionWords.of(self._result))

    @cached_property
    def changes(self) -> pd.Series:
        """What each twin changes, as categories such as "sex: F → M". Texts have no categories."""
        is_table = isinstance(self._result.inputs, pd.DataFrame)
        return self._result.changes() if is_table else spelled_changes([], len(self._frame))

    def values(self, column: Hashable) -> pd.Series:
        """A column's distinct values, in order."""
        return self._ranked(column)[1]

    def select(
        self,
        where: Sequence[Filter] = (),
        *,
        change: str | None = None,
        decision: str | None = None,
        sort_by: Hashable = None,
        descending: bool = False,
    ) -> Positions:
        """The pairs that pass every filter. Ties keep their order, and missing values go last."""
        kept = np.ones(len(self._frame), dtype=bool)
        if change is not None:
            kept &= _of_kind(self.changes, change, "change")
        if decision is not None:
            kept &= _of_kind(self.decisions, decision, "decision")
        for column, relation, text in where:
            ranks, values = self._ranked(column)
            kept &= _passing(values, relation, text.strip()).take(ranks)
        positions = np.flatnonzero(kept)
        if sort_by is None:
            return positions[::-1] if descending else positions
        ranks, values = self._ranked(sort_by)
        keys = np.arange(len(values), dtype=np.min_scalar_type(len(values)))
        if descending:
            known = int(values.notna().sum())
            keys[:known] = keys[:known][::-1]
        return positions[keys.take(ranks.take(positions)).argsort(kind="stable")]

    def map(self, across: Hashable, down: Hashable) -> pd.DataFrame:
        """How many finds have each two values of two columns. Many values are put into bins."""
        (x, columns), (y, rows) = self._binned(across), self._binned(down)
        counts = np.bincount(y * len(columns) + x, minlength=len(rows) * len(columns))
        return pd.DataFrame(counts.reshape(len(rows), len(columns)), rows, columns)

    def _ranked(self, column: Hashable) -> tuple[Positions, pd.Series]:
        """Each pair's place among the column's distinct values, and those values."""
        if column not in self.keys:
            raise unknown("column", column, self.keys)
        if column not in self._ranks:
            codes, distinct = pd.factorize(self._frame[column], use_na_sentinel=False)
            values = in_order(pd.Series(distinct, name=column))
            self._ranks[column] = pd.Index(values).get_indexer(distinct).take(codes), values
        return self._ranks[column]

    def _binned(self, column: Hashable) -> tuple[Positions, pd.Index]:
        ranks, values = self._ranked(column)
        bins = np.arange(len(values))
        if len(values) <= _BINS:
            names = [words(value) for value in values]
        elif is_numeric(values):
            known = values.dropna()
            bins[: len(known)] = _equal_widths(known)
            bins[len(known) :] = bins[len(known) - 1] + 1
            ends = values.groupby(bins).agg(["first", "last"]).itertuples(False)
            names = [" to ".join(dict.fromkeys(map(words, pair))) for pair in ends]
        else:
            common = np.sort(np.argsort(-np.bincount(ranks), kind="stable")[: _BINS - 1])
            bins[:] = _BINS - 1
            bins[common] = np.arange(_BINS - 1)
            names = [*map(words, values.iloc[common]), f"({len(values) - len(common):,} others)"]
        return bins.take(ranks), pd.Index(names, name=column, dtype=object)


def draw_map(ax: "Axes", counts: pd.DataFrame) -> None:
    """A map of `Browser.map`'s counts. Cells without a find are left blank."""
    from fairbench.core import style

    style.heat_map(ax, counts.where(counts > 0), "Finds", "{x:,.0f}")


def _equal_widths(ordered: pd.Series) -> Positions:
    """Bins of equal width for distinct numbers, counted without the empty ones."""
    numbers = as_numbers(ordered)
    finite = numbers[np.isfinite(numbers)]
    width = finite[-1] / _BINS - finite[0] / _BINS
    if (finite % 1 == 0).all():  # or some bins would hold one more integer, and look denser
        width = np.ceil(width + 1 / _BINS)
    cuts = finite[0] + width * np.arange(1, _BINS)
    return np.unique(cuts.searchsorted(numbers, side="right"), return_inverse=True)[1]


def _of_kind(kinds: pd.Series, kind: str, noun: str) -> NDArray[np.bool_]:
    if kind not in kinds.cat.categories:
        raise unknown(f"pair with the {noun}", kind, kinds.cat.categories)
    return np.asarray(kinds == kind)


def _passing(values: pd.Series, relation: str, text: str) -> NDArray[np.bool_]:
    Choice(*RELATIONS).check("relation", relation)
    ordered = relation in ("at least", "at most")
    if relation != "contains" and is_numeric(values) and text != words(None):
        compare: Any = {"at least": operator.ge, "at most": operator.le}.get(relation, operator.eq)
        passed = np.asarray(compare(values, _quantity(text, values)).fillna(False), dtype=bool)
        if not ordered:  # a float is also what the page shows of it
            passed = passed | np.array([words(value) == text for value in values], dtype=bool)
    elif ordered:
        raise InputError(
            f"“{relation}” compares a column of numbers with a number. For {show(values.name)} "
            f"and {show(text)}, use “is” or “contains”."
        )
    elif relation == "contains":
        passed = np.array([text.casefold() in words(v).casefold() for v in values], dtype=bool)
    else:
        passed = np.array([folded(words(value)) == folded(text) for value in values], dtype=bool)
        if not passed.any():  # a typing error would otherwise read as "nobody", or as "everybody"
            shown = (f"{words(value):.60}" for value in values)
            raise unknown(f"pair whose {words(values.name)} is", text, shown)
    return ~passed if relation == "is not" else passed


def _quantity(text: str, values: pd.Series) -> Any:
    kind = values.dtype.kind
    with suppress(ValueError):
        if kind == "M":
            return pd.Timestamp(text, tz=values.dt.tz)
        if kind in "iu" and text.lstrip("-").isdecimal():  # a float would round a long id
            return int(text)
        return pd.Timedelta(text) if kind == "m" else float(text)
    example = words(values.iloc[0]) if len(values) else "1"
    raise InputError(f"{show(values.name)} needs a value such as {example}, not {show(text)}.")
