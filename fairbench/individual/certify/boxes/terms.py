"""An ensemble of one score as a sum of terms, and some columns cut into boxes to suit them.

A *literal* is one side of a test: 2t for the left of test t, and 2t + 1 for its right. A *term*
adds its weight to the score where its *condition*, a conjunction of literals, holds. A condition
is *open* in a box if it may hold there, but is not sure to.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.certify.boxes.ranges import ScoreRanges, Singles
from fairbench.individual.certify.prover import PAUSE, Proven, Work
from fairbench.individual.certify.windows import IDENTITY, Windows
from fairbench.models.structure.forms import Floats, Mask, Positions
from fairbench.models.structure.links import Link

Conjunction = frozenset[int]
ALWAYS: Conjunction = frozenset()

_BATCH = 2**18  # literals and conditions, times boxes
_MEASURED = 2**11  # boxes, for a mean
_FALSE = 2**10  # what a false literal counts for, where an open one counts 1


class TwinRule(NamedTuple):
    """When twins differ: the arguments of `window`, and how far a score and a sum may be off."""

    kind: int
    tolerance: float
    error: float
    slack: float
    unit: float = 1.0


class TermTable(NamedTuple):
    """Terms as arrays. All that a term asks of one column is one literal here.

    Attributes:
        twins: shape (terms, variants + 1): the variants that it holds for, or the last for all.
        ends, literals: where each term's literals begin, and those, by ascending column.
        columns, offsets, masks: each literal's column. It keeps kind k if masks[offset + k].
        starts, shares: where each column's kinds begin, and each kind's probability.
    """

    weights: Floats
    twins: Mask
    ends: Positions
    literals: NDArray[np.uint32]
    columns: NDArray[np.uint32]
    offsets: NDArray[np.uint32]
    masks: Mask
    starts: NDArray[np.uint32]
    shares: Floats


class Terms:
    """Each split adds a term for its rarer side, so that most terms seldom hold.

    A node's *usual* value is that of the leaf reached by taking the commoner side from there on.
    A leaf's value is the root's usual one, plus the change in it at each rarer side on its path.

    Attributes:
        masks, chances, columns: for each literal, its kinds, its probability and its column.
        shares: for each column, the probability of each kind.
        weights: each term's, by its condition.
        positions: the unprotected columns that have more than one kind.
    """

    def __init__(self, ranges: ScoreRanges) -> None:
        ensemble, self._ranges, self.variants = ranges.ensemble, ranges, ranges.variants
        self.shares = [weights / weights.sum() for weights in ranges.weights]
        self.masks = [side for tests in ensemble.lefts for left in tests for side in (left, ~left)]
        self.columns: list[int] = ensemble.columns.repeat(2).tolist()
        pairs = zip(self.masks, self.columns, strict=True)
        self.chances = np.array([self.shares[column] @ mask for mask, column in pairs])
        test, left, right, usual = (array.tolist() for array in ensemble.nodes)
        inner = [node for layer in ensemble.layers for node in layer.nodes[layer.inner].tolist()]
        paths = dict.fromkeys(ensemble.roots.tolist(), ALWAYS)
        for node in inner:
            paths[left[node]] = self._with(paths[node], 2 * test[node])
            paths[right[node]] = self._with(paths[node], 2 * test[node] + 1)
        self.weights: dict[Conjunction, float] = defaultdict(float)
        for node in reversed(inner):
            children = left[node], right[node]
            common, rare = children if self.chances[2 * test[node]] >= 0.5 else children[::-1]
            usual[node] = usual[common]
            self.weights[paths[rare]] += usual[rare] - usual[common]
        self.weights[ALWAYS] += ensemble.base[0] + sum(usual[root] for root in ensemble.roots)
        self.positions = [p for p in ranges.space.unprotected.tolist() if len(self.shares[p]) > 1]

        link = ensemble.decision if isinstance(ensemble.decision, Link) else None
        windows = Windows(link, ranges.tolerance, math.inf)
        # A weight is a float64 sum of differences of leaves, and a score a sum of weights.
        size = 2 * len(ensemble.layers) * ensemble.size + sum(map(abs, self.weights.values()))
        slack = ensemble.slack + (len(test) + 2**12) * 2.0**-50 * size
        self.rule = TwinRule(windows.rule, float(ranges.tolerance), windows.error, float(slack))
        for condition in list(self.weights):
            twins = self.twins(condition)
            if not twins.any() or (twins[-1] and windows.rule == IDENTITY):  # where it cancels
                del self.weights[condition]

    def twins(self, condition: Conjunction) -> Mask:
        """A row of `TermTable.twins`, from the literals that no box leaves open."""
        ranges, holds = self._ranges, np.ones(self.variants, dtype=bool)
        for literal in condition:
            if ranges.protected[literal // 2]:
                holds &= ranges.twins_left[literal // 2] != literal % 2
            elif len(self.masks[literal]) == 1:
                holds &= self.masks[literal]
        return np.append(holds & ~holds.all(), holds.all())

    def table(self, conditions: Collection[Conjunction], positions: Sequence[int]) -> TermTable:
        """These terms, over the kinds of these columns."""
        starts = np.cumsum([0, *(len(self.shares[position]) for position in positions)])
        numbers: dict[tuple[int, bytes], int] = {}
        literals, ends, column_of = [], [0], {p: place for place, p in enumerate(positions)}
        for condition in conditions:
            masks: dict[int, Any] = {}
            for literal in condition:
                if (column := column_of.get(self.columns[literal])) is not None:
                    masks[column] = masks.get(column, True) & self.masks[literal]
            keys = ((column, masks[column].tobytes()) for column in sorted(masks))
            literals += [numbers.setdefault(key, len(numbers)) for key in keys]
            ends.append(len(literals))
        columns = np.array([column for column, _ in numbers], dtype=np.uint32)
        rows = [bytes(starts[-1]), *(mask for _, mask in numbers)]  # so that no offset is negative
        offsets = np.cumsum([len(row) for row in rows])[:-1] - starts[columns]
        return TermTable(
            np.array([self.weights[condition] for condition in conditions], dtype=float),
            np.array([*map(self.twins, conditions)], dtype=bool).reshape(-1, self.variants + 1),
            np.array(ends),
            np.array(literals, dtype=np.uint32),
            columns,
            offsets.astype(np.uint32),
            np.frombuffer(b"".join(rows), dtype=bool).copy(),
            starts.astype(np.uint32),
            np.concatenate([np.empty(0), *(self.shares[position] for position in positions)]),
        )

    def proven(self, lower: Fraction, upper: Fraction) -> Proven:
        """Bounds on the share as counts, widened by far more than sums of masses are off."""
        size, error = self._ranges.size, Fraction(1, 10**9)
        found, most = math.ceil((lower - error) * size), math.floor((upper + error) * size)
        return Proven(max(found, 0), max(size - most, 0))

    def _with(self, condition: Conjunction, literal: int) -> Conjunction:
        """The condition and one more literal, without those that this one implies."""
        column, mask = self.columns[literal], self.masks[literal]
        kept = (n for n in condition if self.columns[n] != column or (mask & ~self.masks[n]).any())
        return frozenset([*kept, literal])

    def chance(self, condition: Conjunction) -> float:
        """About how probable a condition is."""
        return float(self.chances[list(condition)].prod())

    def within(self, condition: Conjunction, positions: Sequence[int]) -> Conjunction:
        """A condition's literals on these columns."""
        return frozenset(literal for literal in condition if self.columns[literal] in positions)


class Pieces(NamedTuple):
    """Boxes that cover a side, each with its probability and the box that it was cut from."""

    boxes: Mask  # (boxes, kinds)
    masses: Floats
    origins: Positions

    def at(self, places: slice | Positions) -> "Pieces":
        return Pieces(self.boxes[places], self.masses[places], self.origins[places])

    def as_origins(self) -> "Pieces":
        """The same boxes, as the origins of all that will be cut from them."""
        return self._replace(origins=np.arange(len(self.masses)))


class Cutter:
    """Cuts the combinations of some columns into boxes that leave few conditions open.

    Its arrays of literals list the left sides of all its tests, and then the right sides.

    Args:
        stakes: for each condition on those columns, what it costs to leave it open.

    Attributes:
        numbers: each condition's place in arrays.
        batch: how many boxes to look at together.
    """

    def __init__(
        self, terms: Terms, positions: Sequence[int], stakes: dict[Conjunction, float]
    ) -> None:
        from scipy import sparse

        self.numbers = {condition: number for number, condition in enumerate(stakes)}
        self._stakes = np.array(list(stakes.values()), dtype=np.float32)[:, None]
        tests = sorted({literal // 2 for condition in stakes for literal in condition})
        literals = [2 * test + side for side in (0, 1) for test in tests]
        widths = [len(terms.shares[position]) for position in positions]
        column_of_kind = np.repeat(np.array(positions, np.intp), widths)
        self._shares = np.concatenate([np.empty(0), *(terms.shares[p] for p in positions)])
        # For each literal: the kinds that it keeps, which include all those of other columns, and
        # the probability of each kind that it keeps of its own column.
        self._keeps = np.ones((len(literals), len(self._shares)), dtype=bool)
        in_column = np.zeros_like(self._keeps)
        for row, literal in enumerate(literals):
            in_column[row] = column_of_kind == terms.columns[literal]
            self._keeps[row, in_column[row]] = terms.masks[literal]
        self._kept_shares = (self._keeps & in_column) * self._shares
        self._kept_singles = self._kept_shares.astype(np.float32)
        rows = {literal: row for row, literal in enumerate(literals)}
        entries = [(number, rows[n]) for key, number in self.numbers.items() for n in key]
        where = np.array(entries, dtype=np.intp).reshape(-1, 2).T
        ones = np.ones(len(entries), dtype=np.float32)
        self._literals_of = sparse.csr_array((ones, tuple(where)), shape=(len(stakes), len(rows)))
        self._conditions_of = self._literals_of.T.tocsr()
        self.batch = max(_BATCH // (len(rows) + len(stakes) + 1), 1)

    @property
    def whole(self) -> Pieces:
        boxes = np.ones((1, len(self._shares)), dtype=bool)
        return Pieces(boxes, np.ones(1), np.zeros(1, dtype=np.intp))

    def holding(self, boxes: Mask) -> tuple[Mask, Mask]:
        """Whether each condition surely holds, and whether it may, shape (conditions, boxes)."""
        unmet = self._unmet(self._kept_singles @ boxes.T.astype(np.float32))
        return unmet == 0, unmet < _FALSE

    def width(self, pieces: Pieces) -> float:
        """The stakes of the conditions that are open in a box, on average."""
        some = pieces.at(slice(None, None, len(pieces.masses) // _MEASURED + 1))
        sure, may = self.holding(some.boxes)
        return float(self._stakes[:, 0] @ (may & ~sure) @ some.masses / some.masses.sum())

    def _unmet(self, kept: Singles) -> Singles:
        """For each condition, how many of its literals are open; `_FALSE` or more if one is false.

        `kept` is what each literal keeps of each box. A literal is false where that is nothing,
        and true where its opposite is false.
        """
        false = (kept == 0).astype(np.float32)
        not_true = 1 - np.roll(false, len(false) // 2, axis=0)
        return np.asarray(self._literals_of @ (not_true + _FALSE * false))

    def _best_cuts(self, boxes: Mask) -> tuple[Positions, Singles]:
        """For each box, the test that is expected to settle the most stakes, and how much."""
        kept = self._kept_singles @ boxes.T.astype(np.float32)
        unmet, half = self._unmet(kept), len(kept) // 2
        stakes = self._stakes * ((unmet > 0) & (unmet < _FALSE))
        # A false literal settles its conditions, and a true one does its part.
        false = self._conditions_of @ stakes
        true = self._conditions_of @ (stakes / np.maximum(unmet, 1))
        left = kept[:half] / (kept[:half] + kept[half:])
        gains = left * (true[:half] + false[half:]) + (1 - left) * (false[:half] + true[half:])
        gains *= (kept[:half] > 0) & (kept[half:] > 0)
        best = gains.argmax(axis=0)
        return best, gains[best, np.arange(len(best))]

    def cut(self, pieces: Pieces, count: int, urgency: Floats | None = None) -> Work[Pieces]:
        """Split the boxes that gain most, until there are `count` or no condition is open.

        Args:
            urgency: by origin, how much an open condition in a box matters.
        """
        tests, gains = np.empty(0, dtype=np.intp), np.empty(0)  # of the leading boxes
        while len(self._keeps) and len(pieces.masses) < count:
            cuts: list[tuple[Any, Any]] = [(tests, gains)]
            for start in range(len(tests), len(pieces.masses), self.batch):
                cuts.append(self._best_cuts(pieces.boxes[start : start + self.batch]))
                yield PAUSE
            tests, gains = map(np.concatenate, zip(*cuts, strict=True))
            worth = gains * pieces.masses * (1 if urgency is None else urgency[pieces.origins])
            wanted = min(len(worth) // 4 + 1, count - len(worth), int(np.count_nonzero(worth)))
            if not wanted:
                break
            chosen, kept = np.split(np.argpartition(-worth, wanted - 1), [wanted])
            halves = self._halves(pieces.at(chosen), tests[chosen])
            pieces = Pieces(*map(np.concatenate, zip(pieces.at(kept), *halves, strict=True)))
            tests, gains = tests[kept], gains[kept]
        return pieces

    def _halves(self, pieces: Pieces, tests: Positions) -> list[Pieces]:
        """The left halves of boxes that are each split at a test, and the right ones."""
        boxes, masses, origins = pieces
        sides = tests, tests + len(self._keeps) // 2
        shares = [np.einsum("ij,ij->i", self._kept_shares[literals], boxes) for literals in sides]
        return [
            Pieces(boxes & self._keeps[literals], masses * share / sum(shares), origins)
            for literals, share in zip(sides, shares, strict=True)
        ]
