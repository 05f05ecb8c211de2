"""Bounds on an ensemble of one score, from every pair of a box on one side and one on the other.

Branch and bound needs a box for each combination of splits, and learns nothing from a box that it
cannot settle. Here a few thousand boxes on each side make millions of pairs. One matrix product
gives every pair's range of the outer terms. The inner terms' sum is independent of the second
side, so its distribution within a first-side box is tabulated once, and four look-ups bound the
discriminatory share of a pair. Both sides are then cut finer, where the bounds are furthest apart.
"""

import math
from collections.abc import Generator, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.core.run import Run
from fairbench.individual.certify.counts import Asker, Bounds
from fairbench.individual.certify.ranges import Ranges
from fairbench.individual.certify.sides import FINER, Sides, deal
from fairbench.individual.certify.terms import Pieces, Terms
from fairbench.models.structure.forms import Floats, Positions

MOST_WORK = 2**18  # nodes times variants
MOST_KINDS = 2**11
_MOST_ENTRIES = 2**24  # of the second side's matrix
_ROWS = 128  # first-side boxes that are refined together
_FIRST_ROUND = 2**11  # boxes on each side
_BLOCK_ROWS, _BLOCK = 32, 2048  # pairs at once: they stay in the processor's cache
_ROUNDOFF = 2.0**-24
# Shares are added in float32, `_BLOCK` at a time. These cover that, and all errors in masses.
_RELATIVE, _ABSOLUTE = 2 * _BLOCK * _ROUNDOFF, 1e-6


def suits(ranges: Ranges) -> bool:
    """Whether an ensemble has one score, and is small enough to be written as terms."""
    small = ranges.cost <= MOST_WORK and ranges.spans[-1].stop <= MOST_KINDS
    return small and len(ranges.ensemble.base) == 1


class _Group(NamedTuple):
    """First-side boxes, with bounds on the discriminatory share of the space in each."""

    rows: Pieces
    lower: Floats
    upper: Floats


def count_pairs(ranges: Ranges, ask: Asker, clock: Run) -> Iterator[Bounds]:
    """Ever closer bounds. They rest on floats, so they never meet."""
    space, bounds = ranges.space, Bounds(0, 0)

    def waiting(work: Generator[None, None, Any]) -> Generator[Bounds, None, Any]:
        while True:
            try:
                next(work)
            except StopIteration as end:
                return end.value
            yield bounds

    sides: Sides = yield from waiting(
        deal(Terms(ranges.ensemble), space.unprotected.tolist(), clock)
    )
    pairs, across = _Pairs(ranges, sides, ask), sides.second.whole
    groups = [_Group(sides.first.whole, np.zeros(1), np.ones(1))]
    lower, upper, size = Fraction(0), Fraction(1), _FIRST_ROUND
    while size * pairs.rank <= _MOST_ENTRIES and size <= 2**17:
        across = yield from waiting(sides.second.cut(across, size))
        yield from waiting(pairs.against(across))
        refined = []
        for old in sorted(groups, key=lambda own: -(own.upper - own.lower).sum()):
            count = len(old.lower)
            urgency = (old.upper - old.lower) / np.maximum(old.rows.masses, 1e-300)
            start = old.rows._replace(origins=np.arange(count))
            wanted = size if size == _FIRST_ROUND else 2 * count
            rows = yield from waiting(sides.first.cut(start, wanted, urgency))
            parts = -(-len(rows.masses) // _ROWS)
            for part in range(parts):
                new = yield from waiting(pairs.bounds(rows.at(slice(part, None, parts))))
                refined.append(new)
                lower += Fraction(new.lower.sum())
                upper += Fraction(new.upper.sum())
            lower -= Fraction(old.lower.sum())
            upper -= Fraction(old.upper.sum())
            found = max(bounds.found, math.ceil(lower * space.size))
            clean = max(bounds.clean, space.size - math.floor(upper * space.size))
            yield (bounds := Bounds(found, clean, pairs.example))
        groups, size = refined, 2 * size


class _Pairs:
    """Bounds first-side boxes against all boxes of the second side.

    The second side's matrix has a line for whether each of its clauses surely holds, and one for
    whether it may. Clauses that occur with a protected literal come first, once more.
    """

    def __init__(self, ranges: Ranges, sides: Sides, ask: Asker) -> None:
        from scipy import sparse

        self._ranges, self._sides, self._ask = ranges, sides, ask
        self.example: Positions | None = None
        lines: list[dict[int, int]] = [{}, {}]  # for the terms that part twins, and the shared ones
        entries: list[list[tuple[int, int, int, float]]] = [[], []]
        self._own = np.zeros((2, len(sides.second.places)))  # terms on the second side alone
        size = 0.0
        for clause, mine, theirs in sides.outer:
            weight, place = sides.terms.weights[clause], sides.second.places[theirs]
            size += abs(weight)
            if clause == theirs:
                self._own[int(weight < 0), place] += weight
                continue
            holds = np.ones(ranges.variants, dtype=bool)
            for literal in clause - mine - theirs:
                holds &= ranges.twins_left[literal // 2] != literal % 2
            shared = int(holds.all())
            line = lines[shared].setdefault(place, len(lines[shared]))
            for variant in [0] if shared else np.flatnonzero(holds).tolist():
                entries[shared].append((variant, line, sides.first.places[mine], weight))
        self._lines = [list(own) for own in lines]
        self._adding = []  # for each of the two: the positive weights, and the negative ones
        for own, listed, count in zip(lines, entries, (ranges.variants, 1), strict=True):
            variant, line, place, weights = np.array(listed).reshape(-1, 4).T
            where = (variant * len(own) + line).astype(np.intp), place.astype(np.intp)
            shape = count * len(own), len(sides.first.places)
            signed = np.maximum(weights, 0), np.minimum(weights, 0)
            self._adding.append([sparse.csr_array((w, where), shape=shape) for w in signed])
        self.rank = 2 * sum(map(len, lines)) + 3
        size += abs(sides.inner).sum()
        self._error = 2 * ranges.ensemble.slack + (self.rank + 16) * _ROUNDOFF * size

    def against(self, across: Pieces) -> Generator[None, None, None]:
        """Take these boxes of the second side from now on."""
        self._across, self.blocks = across, []
        self._bins = min(max(len(across.masses) // 8, 512), 4096)
        for start in range(0, len(across.masses), _BLOCK):
            block = across.at(slice(start, start + _BLOCK))
            sure, may = self._sides.second.holding(block.boxes)
            parting, shared = ([sure[own], may[own]] for own in self._lines)
            plus, minus = self._own
            sums = plus @ sure + minus @ may, plus @ may + minus @ sure, np.ones(sure.shape[1])
            matrices = (np.vstack(own, dtype=np.float32) for own in (parting, (*shared, *sums)))
            self.blocks.append((*matrices, block.masses.astype(np.float32)))
            yield

    def _inner(self, fine: Pieces, count: int) -> tuple[Floats, Floats, NDArray[np.float32]]:
        """The inner sum's distribution in each of `count` boxes, on a grid of the box's own.

        Returns each grid's origin and step, and two tables of shape (count, bins): the share that
        may lie in each bin or above it, and the share that surely lies above it.
        """
        cutter, weights, ends = self._sides.fine, self._sides.inner, []
        plus, minus = np.maximum(weights, 0), np.minimum(weights, 0)
        for start in range(0, len(fine.masses), cutter.batch):
            sure, may = cutter.holding(fine.boxes[start : start + cutter.batch])
            ends.append(np.array([plus, minus]) @ sure + np.array([minus, plus]) @ may)
        low, high = np.hstack(ends) + np.array([[-self._error], [self._error]])
        least, most, bins = np.full(count, np.inf), np.full(count, -np.inf), self._bins
        np.minimum.at(least, fine.origins, low)
        np.maximum.at(most, fine.origins, high)
        step = (most - least) / (bins - 4)
        origin = least - 1.5 * step
        tables = []
        for values, shift in ((high, 0), (low, 1)):
            places = ((values - origin[fine.origins]) / step[fine.origins]).astype(np.intp) - shift
            masses = np.bincount(fine.origins * bins + places, fine.masses, count * bins)
            tails = masses.reshape(count, bins)[:, ::-1].cumsum(axis=1)[:, ::-1]
            tables.append(tails / np.maximum(tails[:, :1], 1e-300))
        return origin, step, np.array(tables, dtype=np.float32)

    def _outer(self, rows: Pieces, origin: Floats, step: Floats) -> list[NDArray[np.float32]]:
        """Factors of shape (variants, 2, rows, lines), for the parting terms and the shared ones.

        Their products with the second side's matrices add up to the bin in which the inner sum
        makes the score 0: if the outer terms are at their least, and if at their greatest.
        """
        sure, may = self._sides.first.holding(rows.boxes)
        factors = []
        for (plus, minus), count in zip(self._adding, (self._ranges.variants, 1), strict=True):
            ends = [plus @ sure, minus @ may], [minus @ sure, plus @ may]
            both = np.array(ends).reshape(2, 2, count, -1, len(step)).transpose(2, 0, 4, 1, 3)
            factors.append(both.reshape(count, 2, len(step), -1))
        last = np.zeros((1, 2, len(step), 3))
        last[0, 0, :, 0], last[0, 1, :, 1], last[..., 2] = 1, 1, origin
        factors[1] = np.concatenate([factors[1], last], axis=3)
        return [(own / -step[:, None]).astype(np.float32) for own in factors]

    def bounds(self, rows: Pieces) -> Generator[None, None, _Group]:
        count = len(rows.masses)
        start = rows._replace(origins=np.arange(count))
        fine = yield from self._sides.fine.cut(start, FINER * count)
        origin, step, tables = self._inner(fine, count)
        factors = self._outer(rows, origin, step)
        lower, upper = np.zeros(count), np.zeros(count)
        for first in range(0, count, _BLOCK_ROWS):
            own = slice(first, first + _BLOCK_ROWS)
            may, must = (table[own].ravel() for table in tables)
            lefts = [np.ascontiguousarray(each[:, :, own]) for each in factors]
            offsets = np.arange(0, len(may), self._bins)[:, None]
            for number, (*rights, masses) in enumerate(self.blocks):
                parting, shared = map(_product, lefts, rights)
                ends = []
                for bins in (parting.min(axis=0), parting.max(axis=0)):  # the best twin; the worst
                    bins += shared[0]
                    ends.append(places := bins.clip(0, self._bins - 1, out=bins).astype(np.intp))
                    places += offsets
                (best_low, best_high), (worst_low, worst_high) = ends
                possible = may.take(best_high, mode="wrap") - must.take(worst_low, mode="wrap")
                sure = must.take(best_low, mode="wrap") - may.take(worst_high, mode="wrap")
                upper[own] += possible @ masses
                lower[own] += np.maximum(sure, 0, out=sure) @ masses
                if self.example is None and sure.max() > _ABSOLUTE / 2:
                    row, place = divmod(int(sure.argmax()), sure.shape[1])
                    self._find_example(
                        fine.at(np.flatnonzero(fine.origins == first + row)),
                        number * _BLOCK + place,
                    )
                yield
        lower = np.maximum(lower * (1 - _RELATIVE) - _ABSOLUTE, 0)
        return _Group(
            rows, lower * rows.masses, (upper * (1 + _RELATIVE) + _ABSOLUTE) * rows.masses
        )

    def _find_example(self, fine: Pieces, place: int) -> None:
        """Some of these boxes is discriminatory with that of the second side. Ask which."""
        codes = np.zeros((len(fine.masses), len(self._ranges.spans)), dtype=np.intp)
        both = fine.boxes, self._across.boxes[[place]]
        for positions, boxes in zip(self._sides.positions, both, strict=True):
            for position in positions:
                firsts = self._ranges.firsts[position]
                codes[:, position] = firsts[boxes[:, : len(firsts)].argmax(axis=1)]
                boxes = boxes[:, len(firsts) :]
        self.example = codes[self._ask(codes).hit.argmax()]


def _product(left: NDArray[np.float32], right: NDArray[np.float32]) -> NDArray[np.float32]:
    """`left @ right` in one call of BLAS."""
    rows = math.prod(left.shape[:-1])
    return (left.reshape(rows, len(right)) @ right).reshape(*left.shape[:-1], -1)
