"""A column cut into bins that can be named, for rules and for implausible combinations."""

from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.wording import series, words
from fairbench.tables.bands import banded
from fairbench.tables.columns import Column, as_numbers
from fairbench.tables.dataset import Dataset
from fairbench.tables.people import public_values

Mask = NDArray[np.bool_]
Positions = NDArray[np.intp]

_MOST_CATEGORIES = 256


class Binning:
    """The bins of one column. The last holds the missing values.

    Quantities are cut at round numbers. Each category that is among the `public` ones has a bin,
    and the others share the last but one.

    Attributes:
        ordered: whether the bins are ranges.
        size: the number of bins.
    """

    def __init__(
        self, column: Column, frame: pd.DataFrame, most_ranges: int, public: Any = ()
    ) -> None:
        self.column = column
        values = column.values(frame).dropna()
        counts = values.value_counts(sort=False)
        self.ordered = column.numeric and len(counts) > 2
        if self.ordered:
            self._cuts, self._names = _cuts(pd.Series(counts.index), most_ranges)
        else:
            common = counts[counts.index.isin(public)].nlargest(_MOST_CATEGORIES)
            self._categories = pd.Index(common.index, dtype=object)
            self._names = [words(value) for value in self._categories]
        self.size = len(self._names) + 2

    def bins(self, frame: pd.DataFrame) -> Positions:
        """Each row's bin."""
        values = self.column.values(frame)
        if not self.ordered:
            return places_among(values, self._categories)
        numbers = as_numbers(values)
        ranges = np.searchsorted(self._cuts, numbers, "right")
        return np.where(np.isnan(numbers), self.size - 1, ranges)

    def describe(self, chosen: Mask) -> str:
        """Some bins in words. Ranges must be adjacent."""
        name = words(self.column.name)
        if not self.ordered:
            negated = bool(chosen[-2])  # the rare categories can be named only by exclusion
            names = np.array([*self._names, "", "missing"], dtype=object)[chosen != negated]
            if negated and len(names) > 1:
                return f"{name} is none of {series(names)}"
            return f"{name} is {'not ' if negated else ''}{series(names, 'or')}"
        inside = np.flatnonzero(chosen[:-1])
        if not len(inside):
            return f"{name} is missing"
        low = self._names[inside[0] - 1] if inside[0] else None
        high = self._names[inside[-1]] if inside[-1] < len(self._names) else None
        if low is None:
            text = f"{name} is not missing" if high is None else f"{name} < {high}"
        else:
            text = f"{name} ≥ {low}" if high is None else f"{low} ≤ {name} < {high}"
        return f"({text} or is missing)" if chosen[-1] else text


def binnings_of(data: Dataset, frame: pd.DataFrame, most_ranges: int) -> list[Binning]:
    """For each attribute, bins over some of the table's rows that name nothing of a few people."""
    return [Binning(c, frame, most_ranges, public_values(c, data)) for c in data.space.columns]


def places_among(values: pd.Series, known: pd.Index) -> Positions:
    """Each value's place in `known`. Any other value has the next place, a missing one the last."""
    which, distinct = pd.factorize(values)
    places = known.get_indexer(pd.Index(distinct, dtype=object))
    places = np.append(np.where(places < 0, len(known), places), len(known) + 1)
    return np.asarray(places[which])


def groups_in(data: Dataset, frame: pd.DataFrame, position: int) -> pd.Series:
    """Each row's value of one protected attribute, or its band."""
    column = data.space.columns[position]
    values = column.values(frame)
    return banded(values, data.bands[column.name]) if column.name in data.bands else values


def _cuts(distinct: pd.Series, most: int) -> tuple[NDArray[np.float64], list[str]]:
    """Where ranges start, as numbers and in words. Each has about as many distinct values."""
    numbers, first = np.unique(as_numbers(distinct), return_index=True)
    kept = np.flatnonzero(np.isfinite(numbers))
    kept = kept[np.linspace(0, len(kept) - 1, min(len(kept), most)).round().astype(int)]
    if distinct.dtype.kind in "mM":
        times = distinct.iloc[first[kept[1:]]]
        if distinct.dtype.kind == "M":
            local = times.dt.tz_localize(None)
            for unit in ("s", "min", "h", "D"):  # the roundest that will do, and no person's own
                rounder = distinct.iloc[first[kept[1:]]] - (local - local.dt.floor(unit))
                times = rounder.where(as_numbers(rounder) > numbers[kept[:-1]], times)
        return as_numbers(times), [words(time).removesuffix(" 00:00:00") for time in times]
    cuts = list(map(_roundest, numbers[kept[:-1]], numbers[kept[1:]]))
    return np.array(cuts, dtype=float), [
        f"{cut:f}" if abs(cut.adjusted()) < 16 else str(cut) for cut in cuts
    ]


def _roundest(low: Any, high: Any) -> Decimal:
    """The number with the fewest digits that is above `low` and at most `high`.

    >>> [f"{_roundest(*ends):f}" for ends in [(6849, 7298), (12, 13), (-3.5, 2), (0.1, 0.3)]]
    ['7000', '13', '0', '0.3']
    """
    if low < 0 <= high:
        return Decimal(0)
    top = Decimal(repr(float(high)))
    shorter = (Context(digits, ROUND_FLOOR).normalize(top) for digits in range(1, 18))
    return next(cut for cut in shorter if float(cut) > low)
