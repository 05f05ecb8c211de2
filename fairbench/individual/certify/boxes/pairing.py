"""Bounds on an ensemble of one score, from every pair of a box on one side and one on the other.

Branch and bound needs a box for each combination of splits, and learns nothing from a box that it
cannot settle. Here a few thousand boxes on each side make millions of pairs, each of which adds to
the bounds. Both sides are then cut finer, where the bounds are furthest apart.

The proof, for a first-side box A and a second-side box B:

1. The score of the twin with variant v is I + O[v]. The inner terms I depend on the first side
   alone, and the outer terms O[v] on anything. An input is discriminatory if its worst twin's
   score is below 0 and its best twin's above: -max O[v] < I < -min O[v].
2. An outer term's part on each side surely holds in the box there, may hold, or fails. O[v] is at
   least the positive weights of the terms that surely hold in both boxes, plus the negative ones
   of those that may: low[v]. With the roles swapped, it is at most high[v]. For all pairs at
   once, each is a product of a matrix for the first side and one for the second.
3. So the pair's inputs are surely discriminatory where -max low[v] < I < -min high[v], and can be
   only where -max high[v] <= I <= -min low[v].
4. I has the same distribution in A, whatever B is. It is tabulated once on a grid of bins, from
   finer boxes in A on which I has a narrow range. For a threshold t in bin k,
   surely_above[k] <= P(I > t) <= P(I >= t) <= maybe_above[k]. Two look-ups thus bound the share
   of each interval in step 3.
5. The bounds on the space are those of all pairs, weighted by their masses.

Floats err in scores, which `score_error` bounds and step 4 adds to the ranges of I, and in
shares, which `_widened` allows for.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fairbench.core.run import Run
from fairbench.individual.certify.boxes.ranges import ScoreRanges, Singles
from fairbench.individual.certify.boxes.sides import FINER, Sides, deal
from fairbench.individual.certify.boxes.terms import Pieces, Terms
from fairbench.individual.certify.enumeration import Asker
from fairbench.individual.certify.prover import PAUSE, Proven, Work
from fairbench.models.structure import Ensemble
from fairbench.models.structure.forms import Floats, Mask, Positions

_MOST_COST = 2**18  # nodes times variants
_MOST_KINDS = 2**11
_MOST_ENTRIES = 2**24  # of the second side's matrix
_FIRST_ROUND, _LAST_ROUND = 2**11, 2**17  # boxes on each side
_FEWEST_BINS, _MOST_BINS = 512, 4096
_ROWS = 128  # first-side boxes that are refined together
_BLOCK_ROWS, _BLOCK = 32, 2048  # first- and second-side boxes at once: they stay in the cache
_TINY = 1e-300  # in place of a mass that has underflowed to 0

_ROUNDOFF = 2.0**-24  # u: one rounding to float32 changes a number by at most this share of it
_SHARE_ERROR = 1e-6
_SUM_ERROR = 2 * _BLOCK * _ROUNDOFF


def score_error(ensemble: Ensemble, rank: int, size: float) -> float:
    """How far the model's own score may lie from I + O[v] as computed here. Call that e.

    `size` is the sum of all terms' absolute weights, and each error below is a strict bound.

    - The model's score is within `slack` of the ensemble's.
    - A term's weight is a float64 sum of at most `nodes` differences of two leaves. The terms that
      hold at one input take at most `depth` differences from each tree, whose magnitudes thus add
      up to at most 2 depth `ensemble.size`.
    - A threshold's place on the grid is a float32 sum of `rank` products. In any order of adding,
      a product goes through at most `rank` roundings, and its factors through two. Two more stand
      for all that is computed in float64, on at most `_MOST_COST` terms, and for underflow. So
      many, n, change it by a factor within 1 +- g, where g = n u / (1 - n u).
    - The products' magnitudes add up to at most the outer weights and the grid's origin. That lies
      1.5 steps below the range of I, which was widened by e. With c = 1.5 / (bins - 4), they add
      up to at most size + e + c (size + 2 e).

    It follows that e = fixed + g (size + e + c (size + 2 e)) is enough, which is solved for e.
    """
    nodes, depth = len(ensemble.nodes.test), len(ensemble.layers)
    fixed = ensemble.slack + (nodes + 2) * 2.0**-52 * 2 * depth * ensemble.size
    growth = (rank + 4) * _ROUNDOFF / (1 - (rank + 4) * _ROUNDOFF)
    overhang = 1.5 / (_FEWEST_BINS - 4)
    return (fixed + growth * (1 + overhang) * size) / (1 - growth * (1 + 2 * overhang))


def _widened(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Bounds on a first-side box's discriminatory share, from those that floats gave.

    A pair's share is the difference of two float32 numbers from 0 to 1, so it errs by at most
    3 u. The masses that weight it add up to 1, so `_SHARE_ERROR` (over 16 u) covers all pairs.

    The weighted sum is over `_BLOCK` products in float32, none negative, so its relative error is
    at most n u / (1 - n u), for n = `_BLOCK` + 1. `_SUM_ERROR` is nearly twice that, which leaves
    far more than the masses and the sums over blocks can err by in float64.
    """
    lower = np.maximum(lower * (1 - _SUM_ERROR) - _SHARE_ERROR, 0)
    return lower, upper * (1 + _SUM_ERROR) + _SHARE_ERROR


def can_pair(ranges: ScoreRanges) -> bool:
    """Whether an ensemble has one score, and is small enough to be written as terms."""
    small = ranges.cost <= _MOST_COST and ranges.kinds <= _MOST_KINDS
    return small and len(ranges.ensemble.base) == 1 and not ranges.tolerance


class _Rows(NamedTuple):
    """First-side boxes, with bounds on the share of the space that is discriminatory in each."""

    pieces: Pieces
    lower: Floats
    upper: Floats


def count_pairs(ranges: ScoreRanges, ask: Asker, run: Run) -> Iterator[Proven]:
    """Ever closer counts, from twice the boxes in each round. Being floats, they never meet."""
    space, proven = ranges.space, Proven()
    sides = yield from deal(Terms(ranges), space.unprotected.tolist(), run)
    pairing, across = _Pairing(ranges, sides, ask), sides.second.whole
    groups = [_Rows(sides.first.whole, np.zeros(1), np.ones(1))]
    # The sums over all groups. As fractions, they stay exact when one group replaces another.
    lower, upper, boxes = Fraction(0), Fraction(1), _FIRST_ROUND
    while boxes * pairing.outer.rank <= _MOST_ENTRIES and boxes <= _LAST_ROUND:
        across = yield from sides.second.cut(across, boxes)
        yield from pairing.against(across)
        refined = []
        for old in sorted(groups, key=lambda rows: -(rows.upper - rows.lower).sum()):
            widths = (old.upper - old.lower) / np.maximum(old.pieces.masses, _TINY)
            wanted = boxes if boxes == _FIRST_ROUND else 2 * len(widths)
            pieces = yield from sides.first.cut(old.pieces.as_origins(), wanted, urgency=widths)
            parts = math.ceil(len(pieces.masses) / _ROWS)
            for part in range(parts):
                new = yield from pairing.bound(pieces.at(slice(part, None, parts)))
                refined.append(new)
                lower += Fraction(new.lower.sum())
                upper += Fraction(new.upper.sum())
            lower -= Fraction(old.lower.sum())
            upper -= Fraction(old.upper.sum())
            found, most = math.ceil(lower * ranges.size), math.floor(upper * ranges.size)
            yield (proven := proven.best(Proven(found, ranges.size - most, pairing.example)))
        groups, boxes = refined, 2 * boxes


class _InnerSums:
    """Step 4: the distribution of I in each of `count` first-side boxes, on a grid for each.

    Bin k runs from origin + k step to the next such point. No range of I touches the first bin or
    the last, so those two also stand for any threshold beyond the grid.

    Attributes:
        maybe_above: shape (count, bins): the share whose range of I ends in the bin or above it.
        surely_above: the share whose range of I begins above the bin.
    """

    def __init__(self, sides: Sides, fine: Pieces, count: int, bins: int, error: float) -> None:
        plus, minus, ends = np.maximum(sides.inner, 0), np.minimum(sides.inner, 0), []
        for start in range(0, len(fine.masses), sides.fine.batch):
            sure, may = sides.fine.holding(fine.boxes[start : start + sides.fine.batch])
            ends.append(np.array([plus, minus]) @ sure + np.array([minus, plus]) @ may)
        low, high = np.hstack(ends) + np.array([[-error], [error]])
        least, most, box = np.full(count, np.inf), np.full(count, -np.inf), fine.origins
        np.minimum.at(least, box, low)
        np.maximum.at(most, box, high)
        self.step = (most - least) / (bins - 4)
        self.origin = least - 1.5 * self.step

        def bin_of(values: Floats) -> Positions:
            return np.asarray(((values - self.origin[box]) / self.step[box]).astype(np.intp))

        def share_from(places: Positions) -> Singles:
            """For each bin, the share of the fine boxes whose place is that bin or a later one."""
            masses = np.bincount(box * bins + places, fine.masses, count * bins)
            tails = masses.reshape(count, bins)[:, ::-1].cumsum(axis=1)[:, ::-1]
            return np.ascontiguousarray(tails / np.maximum(tails[:, :1], _TINY), dtype=np.float32)

        self.maybe_above, self.surely_above = share_from(bin_of(high)), share_from(bin_of(low) - 1)


class _TermProduct:
    """Step 2 for some outer terms: low[v] and high[v] as the product of two factors.

    Args:
        terms: for each term and each variant that it holds for: the variant, the numbers of its
            conditions on the first side and on the second, and its weight.
        first_conditions: how many conditions the first side has.
    """

    def __init__(
        self, terms: list[tuple[int, int, int, float]], variants: int, first_conditions: int
    ) -> None:
        from scipy import sparse

        # Terms that share a second-side condition share a line in both factors.
        lines: dict[int, int] = {}
        lined = [
            (v, first, lines.setdefault(second, len(lines)), w) for v, first, second, w in terms
        ]
        variant, first, line, weights = np.array(lined).reshape(-1, 4).T
        where = (variant * len(lines) + line).astype(np.intp), first.astype(np.intp)
        shape = variants * len(lines), first_conditions
        self._plus = sparse.csr_array((np.maximum(weights, 0), where), shape=shape)
        self._minus = sparse.csr_array((np.minimum(weights, 0), where), shape=shape)
        self._variants, self._conditions = variants, list(lines)
        self.rank = 2 * len(lines)

    def first_factor(self, sure: Mask, may: Mask) -> Floats:
        """Shape (variants, 2, first-side boxes, rank), where the 2 are for low and high."""
        low, high = [self._plus @ sure, self._minus @ may], [self._minus @ sure, self._plus @ may]
        boxes = sure.shape[1]
        # From the axes (low or high, sure or may, variant, line, box).
        both = np.array([low, high]).reshape(2, 2, self._variants, -1, boxes)
        return both.transpose(2, 0, 4, 1, 3).reshape(self._variants, 2, boxes, -1)

    def second_factor(self, sure: Mask, may: Mask) -> list[Mask]:
        """Two arrays that stack to the shape (rank, second-side boxes)."""
        return [sure[self._conditions], may[self._conditions]]


class _OuterSums:
    """Step 2 for all outer terms, as two products that add up to the bins of -low and -high.

    The first has the terms that hold for some variants only. The second has those that all twins
    share, and three more lines: low and high of the terms on the second side alone, and 1 for the
    grid's origin.

    Attributes:
        rank: the number of lines in both.
        size: the sum of the terms' absolute weights.
    """

    def __init__(self, ranges: ScoreRanges, sides: Sides) -> None:
        self._sides, self.size = sides, 0.0
        parting, shared = [], []
        self._plus, self._minus = np.zeros((2, len(sides.second.numbers)))  # second side alone
        for condition, on_first, on_second in sides.outer:
            weight, second = sides.terms.weights[condition], sides.second.numbers[on_second]
            self.size += abs(weight)
            if condition == on_second:
                (self._minus if weight < 0 else self._plus)[second] += weight
                continue
            holds, first = np.ones(ranges.variants, dtype=bool), sides.first.numbers[on_first]
            for literal in condition - on_first - on_second:
                test, is_right = divmod(literal, 2)
                if ranges.protected[test]:
                    holds &= ranges.twins_left[test] != is_right
                else:  # a column of one kind is on neither side, and goes one way throughout
                    holds &= sides.terms.masks[literal][0]
            if holds.all():
                shared.append((0, first, second, weight))
            else:
                parting += [(v, first, second, weight) for v in np.flatnonzero(holds).tolist()]
        self._parting = _TermProduct(parting, ranges.variants, len(sides.first.numbers))
        self._shared = _TermProduct(shared, 1, len(sides.first.numbers))
        self.rank = self._parting.rank + self._shared.rank + 3

    def first_factors(self, boxes: Mask, grid: _InnerSums) -> list[Singles]:
        """Both products' factors for the first side. The place of -O is (O + origin) / -step."""
        sure, may = self._sides.first.holding(boxes)
        last = np.zeros((1, 2, len(boxes), 3))
        last[0, 0, :, 0], last[0, 1, :, 1], last[..., 2] = 1, 1, grid.origin
        shared = np.concatenate([self._shared.first_factor(sure, may), last], axis=3)
        factors = self._parting.first_factor(sure, may), shared
        return [(factor / -grid.step[:, None]).astype(np.float32) for factor in factors]

    def second_factors(self, boxes: Mask) -> list[Singles]:
        """Both products' factors for the second side."""
        sure, may = self._sides.second.holding(boxes)
        low, high = self._plus @ sure + self._minus @ may, self._plus @ may + self._minus @ sure
        shared = *self._shared.second_factor(sure, may), low, high, np.ones(len(boxes))
        factors = self._parting.second_factor(sure, may), shared
        return [np.vstack(lines, dtype=np.float32) for lines in factors]


class _Pairing:
    """Bounds first-side boxes against all boxes of the second side, and looks for an example."""

    def __init__(self, ranges: ScoreRanges, sides: Sides, ask: Asker) -> None:
        self._ranges, self._sides, self._ask = ranges, sides, ask
        self.outer = _OuterSums(ranges, sides)
        size = self.outer.size + abs(sides.inner).sum()
        self._error = score_error(ranges.ensemble, self.outer.rank, size)
        self.example: Positions | None = None

    def against(self, across: Pieces) -> Work[None]:
        """Take these boxes of the second side from now on."""
        self._bins = min(max(len(across.masses) // 8, _FEWEST_BINS), _MOST_BINS)
        self._blocks: list[tuple[Mask, Singles, list[Singles]]] = []
        for start in range(0, len(across.masses), _BLOCK):
            boxes, masses, _ = across.at(slice(start, start + _BLOCK))
            self._blocks.append(
                (boxes, masses.astype(np.float32), self.outer.second_factors(boxes))
            )
            yield PAUSE

    def bound(self, pieces: Pieces) -> Work[_Rows]:
        """Steps 3 to 5 for these boxes of the first side."""
        count = len(pieces.masses)
        fine = yield from self._sides.fine.cut(pieces.as_origins(), FINER * count)
        inner = _InnerSums(self._sides, fine, count, self._bins, self._error)
        factors = self.outer.first_factors(pieces.boxes, inner)
        lower, upper = np.zeros(count), np.zeros(count)
        for start in range(0, count, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            firsts = [np.ascontiguousarray(factor[:, :, rows]) for factor in factors]
            maybe_above, surely_above = inner.maybe_above[rows], inner.surely_above[rows]
            for boxes, masses, seconds in self._blocks:
                parting, shared = map(_product, firsts, seconds)
                # These are places of -O, so the best twin has the least.
                best_low, best_high = self._places(parting.min(axis=0), shared[0])
                worst_low, worst_high = self._places(parting.max(axis=0), shared[0])
                sure = _look_up(surely_above, best_low) - _look_up(maybe_above, worst_high)
                possible = _look_up(maybe_above, best_high) - _look_up(surely_above, worst_low)
                lower[rows] += np.maximum(sure, 0, out=sure) @ masses
                upper[rows] += possible @ masses
                if self.example is None and sure.max() > _SHARE_ERROR / 2:
                    row, place = divmod(int(sure.argmax()), sure.shape[1])
                    self._find_example(fine.boxes[fine.origins == start + row], boxes[[place]])
                yield PAUSE
        lower, upper = _widened(lower, upper)
        return _Rows(pieces, lower * pieces.masses, upper * pieces.masses)

    def _places(self, parting: Singles, shared: Singles) -> Positions:
        """The bins of the two products' sum, as places in a flattened table with a row for each."""
        parting += shared
        places = parting.clip(0, self._bins - 1, out=parting).astype(np.intp)
        places += self._bins * np.arange(places.shape[1])[:, None]
        return places

    def _find_example(self, fine: Mask, across: Mask) -> None:
        """One of the `fine` boxes is all discriminatory with the one `across`. Ask which."""
        codes = np.zeros((len(fine), len(self._ranges.spans)), dtype=np.intp)
        for positions, boxes in zip(self._sides.positions, (fine, across), strict=True):
            for position in positions:
                firsts = self._ranges.firsts[position]
                codes[:, position] = firsts[boxes[:, : len(firsts)].argmax(axis=1)]
                boxes = boxes[:, len(firsts) :]
        self.example = codes[self._ask(codes).hit.argmax()]


def _look_up(table: Singles, places: Positions) -> Singles:
    return table.take(places, mode="wrap")  # the fastest mode; no place is out of range


def _product(left: Singles, right: Singles) -> Singles:
    """`left @ right` in one call of BLAS."""
    rows = math.prod(left.shape[:-1])
    return (left.reshape(rows, len(right)) @ right).reshape(*left.shape[:-1], -1)
