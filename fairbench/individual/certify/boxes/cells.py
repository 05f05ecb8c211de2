"""The scores of all cells of a box, as a product of two matrices.

A *cell* is a part of a box that no reachable split cuts. The columns are dealt to two axes, so that
the cells form a table. A score is the sum of the increments of the nodes reached. Whether a cell
reaches a node is the product of a 0 or 1 for its row and a 0 or 1 for its place in the row, which
makes the table of scores a product of two thin matrices.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.certify.boxes.ranges import ScoreRanges
from fairbench.individual.certify.prover import count_type
from fairbench.models.structure import Ensemble
from fairbench.models.structure.forms import Floats, Mask, Positions, first_levels

_MOST_ENTRIES = 2**24  # of a thin matrix


def increments(ensemble: Ensemble) -> Floats:
    """For each node, what reaching it adds: 0 for a left child. A path adds up to its leaf."""
    nodes, leftmost = ensemble.nodes, ensemble.nodes.value.copy()
    added = np.zeros(len(leftmost))
    for layer in reversed(ensemble.layers):
        parents = layer.nodes[layer.inner]
        leftmost[parents] = leftmost[nodes.left[parents]]
        added[nodes.right[parents]] = leftmost[nodes.right[parents]] - leftmost[parents]
    added[ensemble.roots] = leftmost[ensemble.roots]
    return added


class Axis:
    """Every combination of some columns' parts: a table's rows, or the places across a row.

    Attributes:
        counts: the inputs in each combination.
        levels: for each of the columns, a level in each combination.
        lefts: shape (tests, combinations): whether each can go left; `rights` likewise.
    """

    def __init__(self, table: "CellTable", positions: list[int]) -> None:
        parts = {position: table.parts[position] for position in positions}
        shape = [len(counts) for _, counts in parts.values()]
        picks = np.indices(shape).reshape(len(shape), math.prod(shape))
        whole = math.prod(int(counts.sum()) for _, counts in parts.values())
        self.counts: NDArray[Any] = np.ones(picks.shape[1], dtype=count_type(whole))
        self.lefts = np.ones((len(table.tests), picks.shape[1]), dtype=bool)
        self.rights = self.lefts.copy()
        self.levels = {}
        ranges = table.ranges
        for (position, (kinds, counts)), pick in zip(parts.items(), picks, strict=True):
            self.counts = self.counts * counts[pick]
            self.levels[position] = ranges.firsts[position][kinds][pick]
            tests, lefts = table.tests_on(position)
            self.lefts[tests] = lefts[:, kinds].take(pick, axis=1)
            self.rights[tests] = ~self.lefts[tests]


class CellTable:
    """The cells of one box.

    Attributes:
        tests: the tests that cut the box at a node that it reaches.
        parts: for each unprotected column, a kind from each of its parts, and their level counts.
        cells: their number.
    """

    def __init__(self, ranges: ScoreRanges, added: Floats, box: Mask) -> None:
        self.ranges, self.box, ensemble = ranges, box, ranges.ensemble
        shares = ranges.shares_left(box[:, None])[0][:, :, 0]
        cuts = (shares[:, 0] > 0) & (shares[:, 0] < 1)
        # Walk down, layer by layer, with the nodes that some variant reaches. A layer's turns say
        # how each was reached: from which node above, by which test, and whether to the right.
        nodes, scores = ensemble.roots, ensemble.adds_to
        twins = np.ones((len(nodes), ranges.variants), dtype=bool)
        reached, self._turns = [(nodes, scores, twins)], []
        while len(inner := np.flatnonzero(ensemble.nodes.test[nodes] >= 0)):
            tests, parents = ensemble.nodes.test[nodes[inner]], np.tile(inner, 2)
            twins = twins[parents] & np.vstack([shares[tests] > 0, shares[tests] < 1])
            kept = np.flatnonzero(twins.any(axis=1))
            nodes = np.append(ensemble.nodes.left[nodes[inner]], ensemble.nodes.right[nodes[inner]])
            nodes, scores, twins = nodes[kept], scores[parents[kept]], twins[kept]
            reached.append((nodes, scores, twins))
            self._turns.append((parents[kept], np.tile(tests, 2)[kept], kept >= len(inner)))
        nodes, scores, twins = map(np.concatenate, zip(*reached, strict=True))
        self._nodes = len(nodes)
        # A term is a node that adds something: an amount, to a score, for the twins that reach it.
        self._terms = np.flatnonzero(added[nodes])
        self._added, self._scores = added[nodes[self._terms]], scores[self._terms]
        self._twins = twins[self._terms]

        tests = np.concatenate([np.empty(0, np.intp), *(tests for _, tests, _ in self._turns)])
        below = abs(added[nodes[len(ensemble.roots) :]])
        self.tests = np.unique(tests[cuts[tests]])
        self._effects = np.bincount(ensemble.columns[tests], below * cuts[tests], len(ranges.spans))
        self.parts = {p: self._parts(p) for p in ranges.space.unprotected.tolist()}
        self.cells = math.prod(len(counts) for _, counts in self.parts.values())

    def tests_on(self, position: int) -> tuple[slice, Mask]:
        """Where a column's tests are among `tests`, and the kinds that they send left."""
        span = self.ranges.tests[position]
        here = slice(*np.searchsorted(self.tests, [span.start, span.stop]))
        return here, self.ranges.ensemble.lefts[position][self.tests[here] - span.start]

    def _parts(self, position: int) -> tuple[Positions, NDArray[np.int64]]:
        kinds = np.flatnonzero(self.box[self.ranges.spans[position]])
        part_of_kind, first = _equal_rows(self.tests_on(position)[1][:, kinds].T)
        counts = np.bincount(part_of_kind, self.ranges.weights[position][kinds])
        return kinds[first], counts.astype(np.int64)

    def axes(self) -> tuple[list[int], list[int]]:
        """Each axis's columns. Rows get those that move the score most, to settle many rows."""
        cut = [p for p, (_, counts) in self.parts.items() if len(counts) > 1]
        cut.sort(key=lambda p: -self._effects[p] / math.log(len(self.parts[p][1])))
        rows, count = [], 1
        for position in cut:
            if (count * len(self.parts[position][1])) ** 2 <= 8 * self.cells:
                rows.append(position)
                count *= len(self.parts[position][1])
        return rows, [position for position in cut if position not in rows]

    @property
    def fits(self) -> bool:
        """Whether the matrices are small enough."""
        sizes = [math.prod(len(self.parts[p][1]) for p in axis) for axis in self.axes()]
        depth = self.ranges.variants * len(self.ranges.ensemble.base)
        return self.cells == 1 or self._nodes * max(sizes[0] * depth, sizes[1]) <= _MOST_ENTRIES

    def _reaching(self, axis: Axis) -> Mask:
        """Which of an axis's combinations can reach each term's node."""
        anywhere = np.ones((1, len(axis.counts)), dtype=bool)  # for a test that does not cut
        passes = np.vstack([axis.lefts, anywhere, axis.rights, anywhere])
        places = np.full(len(self.ranges.protected), len(self.tests))
        places[self.tests] = np.arange(len(self.tests))
        layers = [anywhere.repeat(len(self.ranges.ensemble.roots), axis=0)]
        for parents, tests, right in self._turns:
            turns = places[tests] + right * (len(self.tests) + 1)
            layers.append(layers[-1][parents] & passes[turns])
        return np.vstack(layers)[self._terms]

    def factors(self, rows: Axis, across: Axis) -> tuple[Floats, Floats]:
        """Shapes (scores, variants, rank, rows) and (rank, across), whose product is the scores."""
        from scipy import sparse

        base, variants = self.ranges.ensemble.base, self.ranges.variants
        in_row, in_place = self._reaching(rows), self._reaching(across)
        # Terms that are the same in every row, and for all twins, come to one line for each score.
        common = in_row.all(axis=1) & self._twins.all(axis=1)
        of_score = self._scores[common] == np.arange(len(base))[:, None]
        lines = base[:, None] + (of_score * self._added[common]) @ in_place[common]
        # The others share a line if they are reached in the same places.
        others = np.flatnonzero(~common)
        which, first = _equal_rows(in_place[others])
        rank = len(base) + len(first)
        term, variant = np.nonzero(self._twins[others])
        slots = (self._scores[others][term] * variants + variant) * rank + len(base) + which[term]
        shape = len(base) * variants * rank, len(others)
        adding = sparse.csr_array((self._added[others][term], (slots, term)), shape=shape)
        left = (adding @ in_row[others]).reshape(len(base), variants, rank, -1)
        left[np.arange(len(base)), :, np.arange(len(base))] = 1
        return left, np.vstack([lines, in_place[others[first]]])

    @property
    def slack(self) -> float:
        """The ensemble's slack, and 4 eps of the terms' magnitudes for each float64 addition."""
        ensemble = self.ranges.ensemble
        size = abs(self._added).sum() + abs(ensemble.base).max()
        return float(ensemble.slack + (len(self._terms) + 2) * 2.0**-50 * size)


def _equal_rows(rows: Mask) -> tuple[Positions, Positions]:
    """A number for each row that equal rows share, and the first row with each number."""
    numbers: dict[bytes, int] = {}
    packed = np.packbits(rows, axis=1)
    which = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in packed], np.intp)
    return which, first_levels(which)
