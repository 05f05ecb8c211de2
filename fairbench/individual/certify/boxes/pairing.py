"""Bounds on an ensemble of one score, from every pair of a box on one side and one on the other.

Branch and bound needs a box for each combination of splits, and learns nothing from a box that it
cannot settle. Here some thousand boxes on each side make millions of pairs, each of which adds to
the bounds. Both sides are then cut finer, where the bounds are furthest apart.

The proof, for a first-side box A and a second-side box B:

1. The score of the twin with variant v is I + O + P[v]. The inner terms I depend on the first side
   alone, the other terms O that all twins share on both sides, and P[v] holds those that part them.
2. A term's part on each side surely holds in the box there, may hold, or fails. That gives O and
   each P[v] a range.
3. An input is discriminatory if I + O lies in a window, which depends on the least and the greatest
   P[v]. Their ranges give a sure window and a possible one, and O's range makes each a window on I.
4. I has the same distribution in A, whatever B is. It is tabulated once on a grid of bins, from the
   cells of A. Two look-ups then bound the share of each window.
5. The bounds on the space are those of all pairs, weighted by their masses.

Weights are rounded to whole units, which widens the slack. Only shares are floats.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.core.run import Run
from fairbench.individual.certify.boxes.pair_kernel import LANES, bound_rows
from fairbench.individual.certify.boxes.sides import Sides, deal
from fairbench.individual.certify.boxes.terms import Pieces, Terms
from fairbench.individual.certify.prover import PAUSE, Proven, Work
from fairbench.models.structure.forms import Floats, Mask, Positions

_FIRST_ROUND, _MOST_ACROSS = 2**11, 2**16  # boxes on a side
_MOST_ENTRIES, _MOST_BYTES = 2**22, 2**28  # of the second side, and of the first
_FEWEST_BINS, _MOST_BINS = 256, 2048
_CELLS = 2**10  # of a first-side box
_GROUP, _CALL = 512, 128  # first-side boxes that are refined together, and between two yields
_GROWTH = 4  # of the first side, from one round to the next
_CHUNK = 512  # second-side boxes whose shares are added in float32
_UNITS = 2**28  # in the sum of all weights
# A pair's share is the difference of two float32 numbers from 0 to 1. Those of a chunk, none of
# them negative, are weighted and added in float32. Each allowance is twice what that can be off.
_SHARE_ERROR, _SUM_ERROR = 6 * 2.0**-24, 2 * (_CHUNK + 2) * 2.0**-24


class Outer(NamedTuple):
    """The terms O and P. A *line* is a condition on the second side, for either O or P.

    Attributes:
        firsts, seconds: each term's condition on the first side, and its line.
        twins: shape (terms, variants + 1): the variants that it holds for, or the last for all.
    """

    weights: NDArray[np.int32]
    firsts: Positions
    seconds: Positions
    twins: Mask
    lines: int


class Rows(NamedTuple):
    """First-side boxes, and which conditions surely hold in each, and which may."""

    boxes: Mask
    sure: Mask
    may: Mask
    inner_sure: Mask
    inner_may: Mask


class Across(NamedTuple):
    """Second-side boxes as lists of *entries*: 2 l if line l surely holds, and 2 l + 1 if it may.

    Attributes:
        ends: where each box's entries begin, and the last one's end.
        parting: how many of them, the first ones, are P's.
        repeated: how many of O's begin the box before too; -1 if P's are not the same as there.
        chunks: where each run of at most `_CHUNK` boxes with the same P begins, and the last ends.
    """

    masses: NDArray[np.float32]
    entries: Positions
    ends: Positions
    parting: Positions
    repeated: Positions
    chunks: Positions


class _Bounded(NamedTuple):
    """First-side boxes, with bounds on the share of the space that is discriminatory in each."""

    pieces: Pieces
    lower: Floats
    upper: Floats


def count_pairs(terms: Terms, run: Run) -> Iterator[Proven]:
    """Ever closer counts, from more boxes in each round. They come without an example."""
    _Pairing(Sides(terms, terms.positions, [])).compile()
    yield PAUSE
    sides = yield from deal(terms, run)
    pairing, across = _Pairing(sides), sides.second.whole
    groups = [_Bounded(sides.first.whole, np.zeros(1), np.ones(1))]
    # The sums over all groups. As fractions, they stay exact when one group replaces another.
    lower, upper, boxes, width = Fraction(0), Fraction(1), _FIRST_ROUND, math.inf
    while groups and boxes * (groups[0].pieces.boxes.shape[1] + 32) <= _MOST_BYTES:
        across = yield from pairing.against(across, min(boxes, _MOST_ACROSS), width / _GROWTH / 2)
        refined, width, before = [], 0.0, upper - lower
        for old in groups:
            gaps, masses = old.upper - old.lower, old.pieces.masses
            rounding = 4 * (_SHARE_ERROR * masses + _SUM_ERROR * old.upper)
            is_open = gaps > np.maximum(rounding, gaps.mean() / _GROWTH**2 / 2)
            if not is_open.any():
                continue
            pieces = old.pieces.at(np.flatnonzero(is_open)).as_origins()
            wanted, urgency = boxes // len(groups), gaps[is_open] / masses[is_open]
            pieces = yield from sides.first.cut(pieces, wanted, urgency)
            parts = math.ceil(len(pieces.masses) / _GROUP)
            for part in range(parts):
                new = yield from pairing.bound(pieces.at(slice(part, None, parts)))
                refined.append(new)
                lower += Fraction(new.lower.sum())
                upper += Fraction(new.upper.sum())
                width += sides.first.width(new.pieces) * new.pieces.masses.sum()
            lower -= Fraction(old.lower[is_open].sum())
            upper -= Fraction(old.upper[is_open].sum())
            yield terms.proven(lower, upper)
        if not width and upper - lower > 0.99 * before:
            return
        groups, boxes = refined, _GROWTH * boxes


class _Pairing:
    """Bounds first-side boxes against all boxes of the second side."""

    def __init__(self, sides: Sides) -> None:
        self._sides, terms = sides, sides.terms
        weights = np.array([*terms.weights.values()])
        unit = max(abs(weights).sum(), 1e-300) / _UNITS
        rule = terms.rule
        self._rule = rule._replace(unit=unit, slack=rule.slack + unit * (len(weights) + 2) / 2)
        inner = terms.table(sides.inner, sides.positions[0])
        self._inner = inner._replace(weights=np.rint(inner.weights / unit))

        # Lines that part twins come first, and then those that hold most often.
        twins = np.array([terms.twins(each) for each, *_ in sides.outer], dtype=bool)
        twins = twins.reshape(-1, terms.variants + 1)
        keys = [
            (shared, second) for (*_, second), shared in zip(sides.outer, twins[:, -1], strict=True)
        ]
        lines = sorted(set(keys), key=lambda line: (line[0], -terms.chance(line[1])))
        number = {line: place for place, line in enumerate(lines)}
        self._conditions = [sides.second.numbers[second] for _, second in lines]
        self._parting = sum(not shared for shared, _ in lines)
        self._outer = Outer(
            np.rint([terms.weights[each] / unit for each, *_ in sides.outer]).astype(np.int32),
            np.array([sides.first.numbers[first] for _, first, _ in sides.outer], dtype=np.intp),
            np.array([number[key] for key in keys], dtype=np.intp),
            twins,
            len(lines),
        )

    def compile(self) -> None:
        """Have numba make the kernel, or load it."""
        list(self.against(self._sides.second.whole, 1, 0.0))
        list(self.bound(self._sides.first.whole))

    def against(self, across: Pieces, most: int, width: float) -> Work[Pieces]:
        """Cut the second side until it leaves at most this width open, and take its boxes."""
        cutter, most = self._sides.second, min(most, 8 * _MOST_ENTRIES // (self._outer.lines + 1))
        across = yield from cutter.cut(across, min(most, _FIRST_ROUND))
        while (count := len(across.masses)) < most and cutter.width(across) > width:
            across = yield from cutter.cut(across, min(count + count // 4 + 1, most))
            if len(across.masses) == count:
                break
        sure, may = (each[self._conditions].T for each in cutter.holding(across.boxes))
        holds = np.stack([sure, may & ~sure], axis=2).reshape(len(sure), -1)
        yield PAUSE
        order = np.lexsort([np.zeros(len(holds)), *np.packbits(holds, axis=1).T[::-1]])
        holds, split = holds[order], 2 * self._parting
        same = np.logical_and.accumulate(holds[1:] == holds[:-1], axis=1)
        repeated = (same & holds[1:])[:, split:].sum(axis=1)
        repeated = np.append(-1, np.where(same[:, :split].all(axis=1), repeated, -1))
        self._across = Across(
            across.masses[order].astype(np.float32),
            np.ascontiguousarray(holds.nonzero()[1]),
            np.append(0, holds.sum(axis=1).cumsum()),
            holds[:, :split].sum(axis=1),
            repeated,
            np.union1d(np.flatnonzero(repeated < 0), [*range(0, len(holds), _CHUNK), len(holds)]),
        )
        self._bins = min(max(most // 16, _FEWEST_BINS), _MOST_BINS)
        return across

    def bound(self, pieces: Pieces) -> Work[_Bounded]:
        """Steps 2 to 5 for these boxes of the first side."""
        sides, count, shares = self._sides, len(pieces.masses), []
        boxes = pieces.boxes[np.arange(count + -count % LANES) % count]
        holding = (each.T for cutter in (sides.first, sides.fine) for each in cutter.holding(boxes))
        rows = [np.ascontiguousarray(each) for each in (boxes, *holding)]
        for start in range(0, count, _CALL):
            some = Rows(*(each[start : start + _CALL] for each in rows))
            arguments = self._inner, self._outer, some, self._across, self._rule
            shares.append(bound_rows(*arguments, self._bins, _CELLS))
            yield PAUSE
        lower, upper = np.hstack(shares)[:, :count] * [[1 - _SUM_ERROR], [1 + _SUM_ERROR]]
        lower, upper = np.maximum(lower - _SHARE_ERROR, 0), upper + _SHARE_ERROR
        return _Bounded(pieces, lower * pieces.masses, upper * pieces.masses)
