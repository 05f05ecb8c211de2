"""What an ensemble can do within boxes: its scores' ranges, and where best to split each box.

A box is a mask over the kinds of all columns, listed in one row. Arrays have the boxes on their
last axis, and each box is looked at once for every variant that the trees tell apart.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.certify.prover import count_type
from fairbench.individual.certify.task import CountingTask
from fairbench.models.structure import Ensemble, Unreadable
from fairbench.models.structure.ensembles import UNSURE, Decision
from fairbench.models.structure.forms import Mask, Positions, first_levels

MOST_NODES = 2**24  # nodes times variants
SINGLE_EPS = float(np.finfo(np.float32).eps)

Singles = NDArray[np.float32]


class Survey(NamedTuple):
    """One entry per box. The last three mean something only where it is not settled.

    Attributes:
        found, clean: whether all its inputs are discriminatory; whether none is.
        levels: shape (columns, boxes): how many levels it has of each unprotected column.
        test: where to split it.
        cells: log2 of about how many parts the splits that still matter cut it into.
    """

    found: Mask
    clean: Mask
    levels: NDArray[np.int64]
    test: Positions
    cells: Singles


class ScoreRanges:
    """An ensemble prepared for one space. Raises `Unreadable` if the two are too large.

    Attributes:
        kinds: the length of a box.
        spans, tests: where each column's kinds lie in a box, and its tests among all tests.
        weights, firsts: for each column, the weight of each kind, and its first level.
        variants: the number of combinations of the protected columns' kinds.
        twins_left: shape (tests, variants): where each protected test sends each variant.
        protected: which tests are on protected columns.
        cost: the work of surveying one box.
    """

    def __init__(self, ensemble: Ensemble, task: CountingTask) -> None:
        from scipy import sparse

        space = self.space = task.space
        self.ensemble, self.size, self.weights = ensemble, task.size, task.of_kinds(ensemble.kinds)
        self.tolerance = task.domain.criterion.limit
        if max(weights.sum() for weights in self.weights) >= 2**24:
            raise Unreadable(f"the table's rows are more than the limit of {2**24 - 1:,}")
        self.firsts = [first_levels(kinds) for kinds in ensemble.kinds]
        self.spans = _spans([len(weights) for weights in self.weights])
        self.kinds = self.spans[-1].stop
        self.tests = _spans([len(tests) for tests in ensemble.lefts])
        self.protected = np.isin(ensemble.columns, space.protected)
        variants = np.indices([len(self.weights[p]) for p in space.protected])
        self.variants = variants[0].size
        nodes = len(ensemble.nodes.test)
        if (nodes + len(self.protected)) * self.variants > MOST_NODES:
            raise Unreadable(
                f"its {nodes:,} nodes are too many to follow for {self.variants:,} twins at once"
            )
        self.twins_left = np.zeros((len(self.protected), self.variants), dtype=bool)
        for position, kinds in zip(space.protected, variants, strict=True):
            self.twins_left[self.tests[position]] = ensemble.lefts[position][:, kinds.ravel()]
        self._lefts = {
            position: (ensemble.lefts[position] * self.weights[position]).astype(np.float32)
            for position in space.unprotected.tolist()
        }
        layers = ensemble.layers
        self._values = [ensemble.nodes.value[each.nodes].astype(np.float32) for each in layers]
        self._adding = ensemble.trees_of_score.astype(float)
        # The leaves are rounded to float32 here, and then added in float64.
        self._slack = ensemble.slack + SINGLE_EPS * ensemble.size
        tests = np.concatenate([layer.tests for layer in layers])
        entries = np.ones(len(tests), dtype=np.float32), (tests, np.arange(len(tests)))
        self._by_test = sparse.csr_array(entries, shape=(len(self.protected), len(tests)))
        self.cost = (nodes + len(self.protected)) * self.variants + self.kinds

    def inputs_in(self, levels: NDArray[np.int64]) -> int:
        """The inputs in boxes that have these `Survey.levels`."""
        return int(levels.astype(count_type(self.size)).prod(axis=0).sum())

    def example(self, box: Mask) -> Positions:
        """The codes of an input in a box."""
        pairs = zip(self.firsts, self.spans, strict=True)
        return np.array([firsts[box[span].argmax()] for firsts, span in pairs])

    def halves(self, boxes: Mask, tests: Positions) -> Mask:
        """Each box split at its test: all left halves, then all right ones."""
        both = np.stack([boxes, boxes], axis=1)
        columns = self.ensemble.columns[tests]
        for position in np.unique(columns):
            chosen, span = np.flatnonzero(columns == position), self.spans[position]
            left = self.ensemble.lefts[position][tests[chosen] - self.tests[position].start].T
            both[span, 0, chosen] &= left
            both[span, 1, chosen] &= ~left
        return both.reshape(len(boxes), -1)

    def shares_left(self, boxes: Mask) -> tuple[Singles, NDArray[np.int64]]:
        """The share of a box that each test sends left, shape (tests, variants, boxes); `levels`.

        A column weighs less than 2^24, so a share is 0 or 1 only where that is exact.
        """
        shares = np.empty((*self.twins_left.shape, boxes.shape[1]), dtype=np.float32)
        shares[self.protected] = self.twins_left[self.protected, :, None]
        levels = np.empty((len(self._lefts), boxes.shape[1]), dtype=np.int64)
        for row, (position, lefts) in enumerate(self._lefts.items()):
            inside = boxes[self.spans[position]].astype(np.float32)
            levels[row] = whole = self.weights[position].astype(np.float32) @ inside
            shares[self.tests[position]] = (lefts @ inside / whole)[:, None]
        return shares, levels

    def compare(self, low: NDArray[np.floating], high: NDArray[np.floating]) -> tuple[Mask, Mask]:
        """Whether two twins surely differ, and surely none do. Shapes (scores, variants, ...)."""
        decision = self.ensemble.decision
        if isinstance(decision, Decision):
            known = (labels := decision(low, high)) != UNSURE
            found = (known & (labels != labels.max(axis=0))).any(axis=0)
            return found, known.all(axis=0) & ~found
        least, most = decision(low, high)
        found = least.max(axis=0) - most.min(axis=0) > self.tolerance
        return found, most.max(axis=0) - least.min(axis=0) <= self.tolerance

    def survey(self, boxes: Mask) -> Survey:
        """Which boxes the ranges of their scores settle, and where to split the others."""
        shares, levels = self.shares_left(boxes)
        low, high, can_part, steps = self._upward(shares)
        base = self.ensemble.base[:, None, None]
        found, clean = self.compare(
            base + np.tensordot(self._adding, low, 1) - self._slack,
            base + np.tensordot(self._adding, high, 1) + self._slack,
        )
        twins_part = can_part[0][:, 0].any(axis=0)  # the same for every variant
        clean |= ~twins_part
        gains = self._gains(shares, steps, can_part, (high - low).sum(axis=0))
        cells = np.zeros(boxes.shape[1], dtype=np.float32)
        for position in self._lefts:
            cuts = np.count_nonzero(gains[self.tests[position]], axis=0)
            cells += np.log2(np.minimum(cuts + 1, boxes[self.spans[position]].sum(axis=0)))
        return Survey(found, clean, levels, gains.argmax(axis=0), cells)

    def _upward(self, shares: Singles) -> tuple[Singles, Singles, list[Mask], list[Singles]]:
        """One pass from the leaves to the roots. Arrays have the shape (nodes, variants, boxes).

        Returns:
            Each tree's least leaf that a box reaches, and its greatest. Then, layer by layer:
            whether twins can part under each node, and how much the ranges of an inner node's
            two children differ.
        """
        shape = shares.shape[1:]
        # A child that the box does not reach is moved infinitely far out of the comparison.
        endless, nothing = np.float32(np.inf), np.float32(0)
        no_left = np.where(shares == 0, endless, nothing)
        no_right = np.where(shares == 1, endless, nothing)
        low = high = np.empty((0, *shape), dtype=np.float32)
        can_part, steps = [np.empty(low.shape, dtype=bool)], []
        for layer, values in zip(self.ensemble.layers[::-1], self._values[::-1], strict=True):
            count, left, right = len(layer.inner), no_left[layer.tests], no_right[layer.tests]
            steps.append(abs(low[:count] - low[count:]) + abs(high[:count] - high[count:]))
            least = np.minimum(low[:count] + left, low[count:] + right)
            most = np.maximum(high[:count] - left, high[count:] - right)
            parts = (can_part[-1][:count] & (left == 0)) | (can_part[-1][count:] & (right == 0))
            parts[self.protected[layer.tests]] = True
            low = _with_leaves(least, layer.inner, values)
            high = _with_leaves(most, layer.inner, values)
            can_part.append(_with_leaves(parts, layer.inner, np.zeros(len(values), dtype=bool)))
        return low, high, can_part[::-1], steps[::-1]

    def _gains(
        self, shares: Singles, steps: list[Singles], can_part: list[Mask], span: Singles
    ) -> Singles:
        """How much splitting at each test is expected to help, shape (tests, boxes).

        That is its nodes' `steps`, weighted by the share of the box that reaches them. It is only
        a guide: any split keeps the counts valid.
        """
        # Once few trees part the twins, a split that keeps them together settles half a box.
        prize = span / np.maximum(can_part[0].sum(axis=0, dtype=np.float32), 1) ** 2
        reach, gains = np.ones(can_part[0].shape, dtype=np.float32), []
        for layer, step, below in zip(self.ensemble.layers, steps, can_part[1:], strict=True):
            count, share = len(layer.inner), shares[layer.tests]
            here = reach if count == len(reach) else reach[layer.inner]
            reach = np.concatenate([here * share, here * (1 - share)])
            step += (below[:count] != below[count:]) * prize + 1e-6
            gains.append((step * here).sum(axis=1))
        share = shares[:, 0]
        return np.asarray(self._by_test @ np.concatenate(gains) * ((share > 0) & (share < 1)))


def _with_leaves(inner: NDArray[Any], places: Positions, leaves: NDArray[Any]) -> NDArray[Any]:
    """A layer's array, from that of its inner nodes and one value for each leaf."""
    if len(inner) == len(leaves):
        return inner
    whole = np.empty((len(leaves), *inner.shape[1:]), dtype=inner.dtype)
    whole[:] = leaves[:, None, None]
    whole[places] = inner
    return whole


def _spans(lengths: list[int]) -> list[slice]:
    ends = np.cumsum(lengths).tolist()
    return [slice(end - length, end) for end, length in zip(ends, lengths, strict=True)]
