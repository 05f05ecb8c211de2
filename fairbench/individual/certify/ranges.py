"""What an ensemble can do within boxes: its scores' ranges, and where best to split each box.

A box is a mask over the kinds of all columns, listed in one row. Arrays have the boxes on their
last axis, and each box is looked at once for every variant that the trees tell apart.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.certify.counts import inputs_in
from fairbench.models.structure.ensembles import UNSURE, Ensemble
from fairbench.models.structure.forms import Mask, Positions, Unreadable, first_levels
from fairbench.tables.space import Space

MOST_NODES = 2**24  # nodes times variants
_SINGLE = float(np.finfo(np.float32).eps)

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


class Ranges:
    """An ensemble prepared for one space. Raises `Unreadable` if the two are too large.

    Attributes:
        spans: where each column's kinds lie in a box.
        weights: for each column, the number of levels of each kind.
        twins_left: shape (tests, variants): where each protected test sends each variant.
        protected: which tests are on protected columns.
    """

    def __init__(self, ensemble: Ensemble, space: Space) -> None:
        from scipy import sparse

        self.ensemble, self.space = ensemble, space
        self.weights = [np.bincount(kinds) for kinds in ensemble.kinds]
        self.firsts = [first_levels(kinds) for kinds in ensemble.kinds]
        self.spans = _spans([len(own) for own in self.weights])
        self.tests = _spans([len(own) for own in ensemble.lefts])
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
        self._adding = (np.arange(len(ensemble.base))[:, None] == ensemble.adds_to).astype(float)
        self._slack = ensemble.slack + _SINGLE * ensemble.size
        tests = np.concatenate([layer.tests for layer in layers])
        entries = np.ones(len(tests), dtype=np.float32), (tests, np.arange(len(tests)))
        self._by_test = sparse.csr_array(entries, shape=(len(self.protected), len(tests)))
        self.cost = (nodes + len(self.protected)) * self.variants + self.spans[-1].stop

    def inputs_in(self, levels: NDArray[np.int64]) -> int:
        """The inputs in boxes that have these `Survey.levels`."""
        return inputs_in(levels, self.space.sizes[self.space.unprotected].tolist())

    def example(self, box: Mask) -> Positions:
        """The codes of an input in a box."""
        pairs = zip(self.firsts, self.spans, strict=True)
        return np.array([firsts[box[span].argmax()] for firsts, span in pairs])

    def halves(self, boxes: Mask, tests: Positions) -> Mask:
        """Each box split at its test: all left halves, then all right ones."""
        both = np.stack([boxes, boxes], axis=1)
        columns = self.ensemble.columns[tests]
        for position in np.unique(columns):
            own, span = np.flatnonzero(columns == position), self.spans[position]
            left = self.ensemble.lefts[position][tests[own] - self.tests[position].start].T
            both[span, 0, own] &= left
            both[span, 1, own] &= ~left
        return both.reshape(len(boxes), -1)

    def shares_left(self, boxes: Mask) -> tuple[Singles, NDArray[np.int64]]:
        """The share of a box that each test sends left, shape (tests, variants, boxes); `levels`.

        A column has fewer than 2^24 levels, so a share is 0 or 1 only where that is exact.
        """
        shares = np.empty((*self.twins_left.shape, boxes.shape[1]), dtype=np.float32)
        shares[self.protected] = self.twins_left[self.protected, :, None]
        levels = np.empty((len(self._lefts), boxes.shape[1]), dtype=np.int64)
        for row, (position, lefts) in enumerate(self._lefts.items()):
            inside = boxes[self.spans[position]].astype(np.float32)
            levels[row] = whole = self.weights[position].astype(np.float32) @ inside
            shares[self.tests[position]] = (lefts @ inside / whole)[:, None]
        return shares, levels

    def survey(self, boxes: Mask) -> Survey:
        shares, levels = self.shares_left(boxes)
        low, high, apart, steps = self._upward(shares)
        base = self.ensemble.base[:, None, None]
        labels = self.ensemble.decision(
            base + np.tensordot(self._adding, low, 1) - self._slack,
            base + np.tensordot(self._adding, high, 1) + self._slack,
        )
        known = labels != UNSURE
        found = (known & (labels != labels.max(axis=0))).any(axis=0)
        clean = (known.all(axis=0) & ~found) | ~apart[0][:, 0].any(axis=0)
        gains = self._gains(shares, steps, apart, (high - low).sum(axis=0))
        cells = np.zeros(boxes.shape[1], dtype=np.float32)
        for position in self._lefts:
            cuts = np.count_nonzero(gains[self.tests[position]], axis=0)
            cells += np.log2(np.minimum(cuts + 1, boxes[self.spans[position]].sum(axis=0)))
        return Survey(found, clean, levels, gains.argmax(axis=0), cells)

    def _upward(self, shares: Singles) -> tuple[Singles, Singles, list[Mask], list[Singles]]:
        """Each tree's least and greatest leaf that a box reaches.

        Also, layer by layer: whether twins can part under each node, and how much the ranges of
        an inner node's two children differ.
        """
        shape = shares.shape[1:]
        endless, nothing = np.float32(np.inf), np.float32(0)
        no_left = np.where(shares == 0, endless, nothing)
        no_right = np.where(shares == 1, endless, nothing)
        low = high = np.empty((0, *shape), dtype=np.float32)
        apart, steps = [np.empty(low.shape, dtype=bool)], []
        for layer, values in zip(self.ensemble.layers[::-1], self._values[::-1], strict=True):
            count, left, right = len(layer.inner), no_left[layer.tests], no_right[layer.tests]
            steps.append(abs(low[:count] - low[count:]) + abs(high[:count] - high[count:]))
            least = np.minimum(low[:count] + left, low[count:] + right)
            most = np.maximum(high[:count] - left, high[count:] - right)
            parts = (apart[-1][:count] & (left == 0)) | (apart[-1][count:] & (right == 0))
            parts[self.protected[layer.tests]] = True
            low, high = (
                _with_leaves(least, layer.inner, values),
                _with_leaves(most, layer.inner, values),
            )
            apart.append(_with_leaves(parts, layer.inner, np.zeros(len(values), dtype=bool)))
        return low, high, apart[::-1], steps[::-1]

    def _gains(
        self, shares: Singles, steps: list[Singles], apart: list[Mask], span: Singles
    ) -> Singles:
        """How much splitting at each test is expected to help, shape (tests, boxes)."""
        # Once few trees part the twins, a split that keeps them together settles half a box.
        prize = span / np.maximum(apart[0].sum(axis=0, dtype=np.float32), 1) ** 2
        reach, gains = np.ones(apart[0].shape, dtype=np.float32), []
        for layer, step, below in zip(self.ensemble.layers, steps, apart[1:], strict=True):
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
