"""Counting on a linear regressor, or a linear model of two classes.

The protected columns add between a least and a greatest amount to the total. An input is thus
discriminatory when the sum of its other terms lies in a window. The sums of two halves of the
columns are listed and matched if they are few. Otherwise the share is bounded in two ways. Each
term is rounded to a grid, and the window is narrowed by the rounding for the lower bound and
widened by it for the upper. That suits few columns, whole weights and tiny shares. `sums.fourier`
rounds nothing, and suits many columns.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.certify.prover import PAUSE, Proven, Prover, Work, count_type
from fairbench.individual.certify.sums.fourier import Spectrum
from fairbench.individual.certify.sums.reach import Intervals, reach
from fairbench.individual.certify.task import CountingTask
from fairbench.individual.certify.windows import Windows
from fairbench.individual.criterion import AnotherLabel, FurtherApart
from fairbench.models.structure import Unreadable
from fairbench.models.structure.forms import Floats, Positions, WeightedSum

WIDTH, RELATIVE_WIDTH = 2e-4, 0.01  # the work goes on until the bounds are within both
_MOST_LISTED = 2**21
_FIRST_GRID, _FINEST_GRID = 2**12, 2**22
_FIRST_SPECTRUM, _WIDEST_SPECTRUM = 2**17, 2**22
_MOST_MARKS = 2**31  # grid points times columns, kept as bits for finding an example
_STEP = 2**24  # additions between two yields
_EPS = float(np.finfo(float).eps)


class _ColumnTerms(NamedTuple):
    """A column's distinct terms in ascending order, with each one's first level and weight."""

    position: int
    values: Floats
    levels: Positions
    counts: NDArray[np.int64]


class _Window(NamedTuple):
    """Sums strictly inside `sure` are discriminatory, and sums outside `possible` are not."""

    columns: list[_ColumnTerms]
    sure: tuple[float, float]
    possible: tuple[float, float]


def count_linear(total: WeightedSum, task: CountingTask) -> Iterator[Proven]:
    """Ever closer counts; exact if the sums can be listed and none is within rounding of a tie."""
    window = _window(total, task)
    if window is None:
        yield Proven(clean=task.size)
    elif not (yield from _listed(window, task)):
        yield from _bounded(window, task)


def _window(total: WeightedSum, task: CountingTask) -> _Window | None:
    """The window, and the levels that can bring a sum into it. None if a column has none.

    Worst and best are the least and the most that the offset and a twin's protected terms come to.
    Each of the two is known only as a range, since an outlier's term has a radius.
    """
    lows = [terms - total.radii.get(position, 0) for position, terms in enumerate(total.terms)]
    highs = [terms + total.radii.get(position, 0) for position, terms in enumerate(total.terms)]
    worst_low, worst_high, best_low, best_high = (
        total.offset + sum(extreme(ends[p]) for p in task.space.protected)
        for extreme in (np.min, np.max)
        for ends in (lows, highs)
    )
    size = sum(max(abs(low).max(), abs(high).max()) for low, high in zip(lows, highs, strict=True))
    windows = Windows(total.link, task.domain.criterion.limit, 2 * size + 1)
    least, most = windows.possible(worst_low - total.slack, best_high + total.slack)
    kept = {p: np.arange(len(total.terms[p])) for p in task.space.unprotected.tolist()}
    for _ in range(3):  # dropping one column's levels narrows what the others can be added to
        floors = _sums_of_others([lows[p][levels].min() for p, levels in kept.items()])
        ceilings = _sums_of_others([highs[p][levels].max() for p, levels in kept.items()])
        for (position, levels), floor, ceiling in zip(kept.items(), floors, ceilings, strict=True):
            high_enough = highs[position][levels] + ceiling >= least
            low_enough = lows[position][levels] + floor <= most
            kept[position] = levels[high_enough & low_enough]
        if least > most or not all(map(len, kept.values())):
            return None
    slack = total.slack + sum(total.radii[p][kept[p]].max() for p in kept if p in total.radii)
    columns = []
    for position, levels in kept.items():
        terms = total.terms[position][levels]
        values, first, which = np.unique(terms, return_index=True, return_inverse=True)
        counts = np.bincount(which, task.weights[position][levels]).astype(np.int64)
        columns.append(_ColumnTerms(position, values, levels[first], counts))
    sure = windows.sure(worst_high + slack, best_low - slack)
    return _Window(columns, sure, windows.possible(worst_low - slack, best_high + slack))


def _sums_of_others(values: list[float]) -> list[float]:
    """For each value, the sum of the others. Subtracting a float outlier would leave its error."""
    whole = sum(map(Fraction, values))
    return [float(whole - Fraction(value)) for value in values]


class _Half:
    """The distinct sums of some columns in ascending order, and the inputs that give each."""

    def __init__(self) -> None:
        self.sums = np.zeros(1)
        self.counts: NDArray[Any] = np.ones(1, dtype=np.int64)
        self.size = 1
        # For each column added and each sum then, a term and an earlier sum that make it.
        self._origins: list[tuple[_ColumnTerms, NDArray[np.int32]]] = []

    def add(self, column: _ColumnTerms) -> None:
        self.size *= int(column.counts.sum())
        sums = np.add.outer(column.values, self.sums).ravel()
        order = np.argsort(sums, kind="stable")
        starts = np.flatnonzero(np.diff(sums[order], prepend=-np.inf))
        counts = np.multiply.outer(column.counts, self.counts.astype(count_type(self.size))).ravel()
        term, earlier = np.divmod(order[starts], len(self.sums))
        self._origins.append((column, np.array([term, earlier], dtype=np.int32)))
        self.sums, self.counts = sums[order[starts]], np.add.reduceat(counts[order], starts)

    def fill(self, codes: Positions, place: int) -> None:
        """Write levels that give the sum at `place`."""
        for column, origins in reversed(self._origins):
            term, place = origins[:, place]
            codes[column.position] = column.levels[term]


def _listed(window: _Window, task: CountingTask) -> Work[bool]:
    """Match the sums of two halves. Returns False if they are too many to list."""
    halves, listed = [_Half(), _Half()], 0
    for column in sorted(window.columns, key=lambda column: -len(column.values)):
        half = min(halves, key=lambda half: len(half.sums))
        listed += (count := len(half.sums) * len(column.values))
        if count > _MOST_LISTED or listed > 16 * _MOST_LISTED:
            return False
        half.add(column)
        yield PAUSE
    first, second = sorted(halves, key=lambda half: len(half.sums))
    before = np.append(0, second.counts.cumsum())
    weights = first.counts.astype(count_type(task.size))
    starts = np.searchsorted(second.sums, window.possible[0] - first.sums, side="left")
    ends = np.searchsorted(second.sums, window.possible[1] - first.sums, side="right")
    clean = task.size - int((weights * (before[ends] - before[starts])).sum())
    starts = np.searchsorted(second.sums, window.sure[0] - first.sums, side="right")
    ends = np.searchsorted(second.sums, window.sure[1] - first.sums, side="left")
    inside = np.maximum(before[ends] - before[starts], 0)
    example = None
    if inside.any():
        example, place = np.zeros(len(task.weights), dtype=np.intp), int(inside.argmax())
        first.fill(example, place)
        second.fill(example, int(starts[place] + ends[place]) // 2)
    yield Proven(int((weights * inside).sum()), clean, example)
    return True


def _bounded(window: _Window, task: CountingTask) -> Iterator[Proven]:
    """A coarse grid, then ever wider spectra, then ever finer grids, until the bounds are close."""
    best = gridded = yield from _Grid(window, _FIRST_GRID).count(task)
    yield best
    size, example = _FIRST_SPECTRUM, best.example
    if example is None and _too_wide(best, task) > 1:
        example = yield from _example(window, task)
    while size and _too_wide(best, task) > 1:
        before, proven = best, (yield from _by_spectrum(window, task, size, example))
        yield (best := best.best(proven))
        helped = 5 * (task.size - best.settled) < 4 * (task.size - before.settled)
        size = _larger(size, _WIDEST_SPECTRUM, _too_wide(proven, task)) if helped else 0
    size = _FIRST_GRID
    finest = max(min(_FINEST_GRID, _MOST_MARKS // len(window.columns)), _FIRST_GRID)
    # A grid's bounds narrow about as its step does, which tells whether the finest could help.
    while (task.size - gridded.settled) * size < (task.size - best.settled) * finest:
        if _too_wide(best, task) <= 1:
            return
        size = _larger(size, finest, _too_wide(gridded, task))
        gridded = yield from _Grid(window, size).count(task)
        yield (best := best.best(gridded))


def _too_wide(proven: Proven, task: CountingTask) -> float:
    """The distance of the bounds, as a multiple of the aim."""
    width, most = task.size - proven.settled, task.size - proven.clean
    return max(width / task.size / WIDTH, width / max(most, 1) / RELATIVE_WIDTH)


def _larger(size: int, most: int, too_wide: float) -> int:
    """The next size to try; 0 after `most`."""
    return 0 if size >= most else min(math.ceil(size * min(1.3 * too_wide, 32)), most)


def _example(window: _Window, task: CountingTask) -> Work[Positions | None]:
    """An input whose sum is surely in the window, if one is found."""
    low, high = window.sure
    points = [Intervals(column.values, column.values) for column in window.columns]
    try:
        chosen = yield from reach(points, low + (high - low) / 8, high - (high - low) / 8)
    except Unreadable:
        return None
    if chosen is None:
        return None
    codes = np.zeros(len(task.weights), dtype=np.intp)
    for column, term in zip(window.columns, chosen, strict=True):
        codes[column.position] = column.levels[term]
    return codes


def _by_spectrum(
    window: _Window, task: CountingTask, frequencies: int, example: NDArray[np.integer] | None
) -> Work[Proven]:
    columns = [(each.values, each.counts / each.counts.sum()) for each in window.columns]
    spectrum = Spectrum(columns, frequencies)
    yield from spectrum.compute()
    inputs = math.prod(int(column.counts.sum()) for column in window.columns)
    found = math.ceil(Fraction(spectrum.chance(*window.sure)[0]) * inputs)
    most = math.floor(Fraction(spectrum.chance(*window.possible)[1]) * inputs)
    return Proven(0 if example is None else found, task.size - most, example)


class _Grid:
    """The terms rounded to whole steps above each column's least, so that sums are whole too.

    Attributes:
        places: for each of `columns`, its terms in steps.
        sure, possible: the rounded sums that surely, and that may, stand for a sum in the window.
    """

    def __init__(self, window: _Window, points: int) -> None:
        self.columns = sorted(window.columns, key=lambda each: each.values[-1] - each.values[0])
        span = sum(float(column.values[-1] - column.values[0]) for column in self.columns)
        # The step is a power of two, so that dividing by it is exact.
        step = 2.0 ** math.ceil(math.log2(max(span, 1e-200) / points))
        origin = sum(Fraction(column.values[0]) for column in self.columns)
        self.places: list[Positions] = []
        least_excess = most_excess = 0.0  # of a true sum over its rounded one, in steps
        float_error = 4 * _EPS * points  # of one term in steps, of which it has at most `points`
        for column in self.columns:
            exact = (column.values - column.values[0]) / step
            self.places.append(rounded := np.rint(exact).astype(np.intp))
            least_excess += float((exact - rounded).min()) - float_error
            most_excess += float((exact - rounded).max()) + float_error

        def in_steps(end: float, excess: float) -> Fraction:
            return (Fraction(end) - origin) / Fraction(step) - Fraction(excess)

        self.sure = (
            math.floor(in_steps(window.sure[0], least_excess)) + 1,
            math.ceil(in_steps(window.sure[1], most_excess)),
        )
        self.possible = (
            math.ceil(in_steps(window.possible[0], most_excess)),
            math.floor(in_steps(window.possible[1], least_excess)) + 1,
        )
        # Before each column: the least sum kept, and which sums from there occur, as bits.
        self._occurring: list[tuple[int, NDArray[np.uint8]]] = []

    def count(self, task: CountingTask) -> Work[Proven]:
        start, chances = yield from self._convolve(task)
        if not len(chances):
            return Proven(clean=task.size)
        begin, end = (min(max(place - start, 0), len(chances)) for place in self.sure)
        sure = chances[begin:end]
        # Only positive numbers were added and multiplied, so each operation that a chance went
        # through adds a relative error below eps. Only in a vast space can a chance underflow.
        error = Fraction(_EPS) * (sum(len(places) + 3 for places in self.places) + len(chances))
        underflow = Fraction(1, 10**290) if task.size > 10**280 else 0
        lower = Fraction(float(sure.sum())) * (1 - error) - underflow
        upper = Fraction(float(chances.sum())) * (1 + error) + underflow
        found, most = max(math.ceil(lower * task.size), 0), math.floor(upper * task.size)
        example = self._input_with(start + begin + int(sure.argmax()), task) if found else None
        return Proven(found, max(task.size - most, 0), example)

    def _convolve(self, task: CountingTask) -> Work[tuple[int, Floats]]:
        """The least `possible` sum, and the share of the space with each sum from there on.

        After each column, only the sums that can still end up in `possible` are kept.
        """
        start, chances, work = 0, np.ones(1), 0
        still_to_add = sum(int(places[-1]) for places in self.places)  # at most
        for column, places in zip(self.columns, self.places, strict=True):
            self._occurring.append((start, np.packbits(chances > 0)))
            still_to_add -= int(places[-1])
            low = max(start, self.possible[0] - still_to_add)
            high = min(start + len(chances) + int(places[-1]), self.possible[1])
            if low >= high:
                return 0, np.empty(0)
            summed = np.zeros(high - low)
            shifts, which = np.unique(places, return_inverse=True)
            shares = np.bincount(which, column.counts) / int(task.weights[column.position].sum())
            for shift, share in zip((shifts + start - low).tolist(), shares.tolist(), strict=True):
                begin, end = max(shift, 0), min(shift + len(chances), len(summed))
                if begin < end:
                    summed[begin:end] += share * chances[begin - shift : end - shift]
                    if (work := work + end - begin + 4096) > _STEP:
                        work = 0
                        yield PAUSE
            start, chances = low, summed
        return start, chances

    def _input_with(self, total: int, task: CountingTask) -> Positions:
        """An input with this rounded sum, found by undoing the columns from the last."""
        codes = np.zeros(len(task.weights), dtype=np.intp)
        steps = zip(self.columns, self.places, self._occurring, strict=True)
        for column, places, (start, bits) in reversed(list(steps)):
            term = np.isin(total - places, start + np.flatnonzero(np.unpackbits(bits))).argmax()
            codes[column.position], total = column.levels[term], total - places[term]
        return codes


PROVER = Prover(
    method="sums",
    explanation="Counted from the model's weights.",
    form=WeightedSum,
    criterion=(AnotherLabel, FurtherApart),
    count=count_linear,
    ends_exact=False,
)
