"""Counting on a linear model of two classes.

The protected columns add between a least and a greatest amount to the total. An input is thus
discriminatory when the sum of its other terms lies in a window. The sums of two halves of the
columns are listed and matched if they are few. Otherwise each term is rounded to a grid, and the
window is narrowed by the rounding for the lower bound and widened by it for the upper.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.certify.counts import Bounds, count_type
from fairbench.models.structure.forms import Floats, Positions, WeightedSum
from fairbench.tables.space import Space

WIDTH, RELATIVE_WIDTH = 2e-4, 0.01  # grids get finer until the bounds are within both
_MOST_LISTED = 2**21
_FIRST_GRID, _FINEST_GRID = 2**12, 2**22
_MOST_MARKS = 2**31  # grid points times columns, kept as bits for finding an example
_STEP = 2**24  # additions between two yields
_EPS = float(np.finfo(float).eps)


class _Term(NamedTuple):
    """A column's distinct terms in ascending order, with each one's first level and count."""

    position: int
    values: Floats
    levels: Positions
    counts: NDArray[np.int64]


@dataclass(frozen=True)
class _Window:
    """Sums strictly inside `sure` are discriminatory, and sums outside `possible` are not."""

    terms: list[_Term]
    sure: tuple[float, float]
    possible: tuple[float, float]


def count_linear(total: WeightedSum, space: Space) -> Iterator[Bounds]:
    """Ever closer bounds; exact if the sums can be listed and none is within rounding of a tie."""
    window = _window(total, space)
    if window is None:
        yield Bounds(0, space.size)
    elif not (yield from _listed(window, space)):
        yield from _on_grids(window, space)


def _window(total: WeightedSum, space: Space) -> _Window | None:
    """The window, and the levels that can bring a sum into it. None if a column has none."""
    lows = [own - total.radii.get(position, 0) for position, own in enumerate(total.terms)]
    highs = [own + total.radii.get(position, 0) for position, own in enumerate(total.terms)]
    # Each of these two is a range, since outliers' terms are known only roughly.
    least = [total.offset + sum(side[p].min() for p in space.protected) for side in (lows, highs)]
    most = [total.offset + sum(side[p].max() for p in space.protected) for side in (lows, highs)]
    kept = {p: np.arange(len(total.terms[p])) for p in space.unprotected.tolist()}
    for _ in range(3):
        floors = _sums_of_others([lows[p][own].min() for p, own in kept.items()])
        ceilings = _sums_of_others([highs[p][own].max() for p, own in kept.items()])
        for (position, own), floor, ceiling in zip(kept.items(), floors, ceilings, strict=True):
            reaches = highs[position][own] + ceiling + most[1] >= -total.slack
            kept[position] = own[reaches & (lows[position][own] + floor + least[0] <= total.slack)]
        if not all(map(len, kept.values())):
            return None
    slack = total.slack + sum(total.radii[p][kept[p]].max() for p in kept if p in total.radii)
    terms = []
    for position, own in kept.items():
        values, first, counts = np.unique(total.terms[position][own], True, False, True)
        terms.append(_Term(position, values, own[first], counts))
    sure = slack - most[0], -slack - least[1]
    return _Window(terms, sure, (-slack - most[1], slack - least[0]))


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
        self._origins: list[tuple[_Term, NDArray[np.int32]]] = []

    def add(self, term: _Term) -> None:
        self.size *= int(term.counts.sum())
        sums = np.add.outer(term.values, self.sums).ravel()
        order = np.argsort(sums, kind="stable")
        starts = np.flatnonzero(np.diff(sums[order], prepend=-np.inf))
        counts = np.multiply.outer(term.counts, self.counts.astype(count_type(self.size))).ravel()
        value, before = np.divmod(order[starts], len(self.sums))
        self._origins.append((term, np.array([value, before], dtype=np.int32)))
        self.sums, self.counts = sums[order[starts]], np.add.reduceat(counts[order], starts)

    def fill(self, codes: Positions, place: int) -> None:
        """Write levels that give the sum at `place`."""
        for term, origins in reversed(self._origins):
            value, place = origins[:, place]
            codes[term.position] = term.levels[value]


def _listed(window: _Window, space: Space) -> Generator[Bounds, None, bool]:
    """Match the sums of two halves. Returns False if they are too many to list."""
    halves, listed = [_Half(), _Half()], 0
    for term in sorted(window.terms, key=lambda term: -len(term.values)):
        half = min(halves, key=lambda half: len(half.sums))
        listed += (count := len(half.sums) * len(term.values))
        if count > _MOST_LISTED or listed > 16 * _MOST_LISTED:
            return False
        half.add(term)
        yield Bounds(0, 0)
    first, second = sorted(halves, key=lambda half: len(half.sums))
    before = np.append(0, second.counts.cumsum())
    weights = first.counts.astype(count_type(space.size))
    starts = np.searchsorted(second.sums, window.possible[0] - first.sums, side="left")
    ends = np.searchsorted(second.sums, window.possible[1] - first.sums, side="right")
    clean = space.size - int((weights * (before[ends] - before[starts])).sum())
    starts = np.searchsorted(second.sums, window.sure[0] - first.sums, side="right")
    ends = np.searchsorted(second.sums, window.sure[1] - first.sums, side="left")
    inside = np.maximum(before[ends] - before[starts], 0)
    example = None
    if inside.any():
        example, place = np.zeros(len(space.columns), dtype=np.intp), int(inside.argmax())
        first.fill(example, place)
        second.fill(example, int(starts[place] + ends[place]) // 2)
    yield Bounds(int((weights * inside).sum()), clean, example)
    return True


def _on_grids(window: _Window, space: Space) -> Iterator[Bounds]:
    """Finer and finer grids, until the bounds are close enough."""
    finest = max(min(_FINEST_GRID, _MOST_MARKS // len(window.terms)), _FIRST_GRID)
    points = _FIRST_GRID
    while True:
        bounds = yield from _on_grid(window, space, points)
        yield bounds
        most = space.size - bounds.clean
        aim = min(Fraction(WIDTH) * space.size, Fraction(RELATIVE_WIDTH) * most)
        if most - bounds.found <= aim or points == finest:
            return
        points = min(math.ceil(points * min(1.3 * ((most - bounds.found) / aim), 32)), finest)


def _on_grid(window: _Window, space: Space, points: int) -> Generator[Bounds, None, Bounds]:
    """Convolve the rounded terms. Only sums that can still reach the window are kept."""
    terms = sorted(window.terms, key=lambda term: term.values[-1] - term.values[0])
    spans = [float(term.values[-1] - term.values[0]) for term in terms]
    # The step is a power of two, so that dividing by it is exact.
    step = 2.0 ** math.ceil(math.log2(max(sum(spans), 1e-200) / points))
    origin = sum(Fraction(term.values[0]) for term in terms)
    places, under, over = [], 0.0, 0.0
    for term in terms:
        exact = (term.values - term.values[0]) / step
        places.append(np.rint(exact).astype(np.intp))
        under += float((exact - places[-1]).min()) - 4 * _EPS * points
        over += float((exact - places[-1]).max()) + 4 * _EPS * points

    def on_grid(end: float, error: float) -> Fraction:
        return (Fraction(end) - origin) / Fraction(step) - Fraction(error)

    first, last = (
        math.ceil(on_grid(window.possible[0], over)),
        math.floor(on_grid(window.possible[1], under)),
    )
    sure = math.floor(on_grid(window.sure[0], under)) + 1, math.ceil(on_grid(window.sure[1], over))

    chances, start, rest = np.ones(1), 0, sum(int(own[-1]) for own in places)
    marks, work = [], 0
    for term, own in zip(terms, places, strict=True):
        marks.append((start, np.packbits(chances > 0)))
        rest -= int(own[-1])
        low, high = max(start, first - rest), min(start + len(chances) + int(own[-1]), last + 1)
        if low >= high:
            return Bounds(0, space.size)
        summed = np.zeros(high - low)
        shifts, which = np.unique(own, return_inverse=True)
        shares = np.bincount(which, term.counts) / int(space.sizes[term.position])
        for shift, share in zip((shifts + start - low).tolist(), shares.tolist(), strict=True):
            begin, end = max(shift, 0), min(shift + len(chances), len(summed))
            if begin < end:
                summed[begin:end] += share * chances[begin - shift : end - shift]
                if (work := work + end - begin + 4096) > _STEP:
                    work = 0
                    yield Bounds(0, 0)
        chances, start = summed, low

    # Only positive numbers were added and multiplied, so the error is relative, but for underflow.
    error = Fraction(_EPS) * (sum(len(own) + 3 for own in places) + len(chances))
    begin, end = (min(max(place - start, 0), len(chances)) for place in sure)
    lost = Fraction(1, 10**290) if space.size > 10**280 else 0
    inside = chances[begin:end]
    found = max(math.ceil((Fraction(float(inside.sum())) * (1 - error) - lost) * space.size), 0)
    most = math.floor((Fraction(float(chances.sum())) * (1 + error) + lost) * space.size)
    example = None
    if found:
        example, place = (
            np.zeros(len(space.columns), dtype=np.intp),
            start + begin + inside.argmax(),
        )
        for term, own, (offset, packed) in zip(terms[::-1], places[::-1], marks[::-1], strict=True):
            reached = offset + np.flatnonzero(np.unpackbits(packed))
            value = np.isin(place - own, reached).argmax()
            example[term.position], place = term.levels[value], place - own[value]
    return Bounds(found, max(space.size - most, 0), example)
