"""Trees whose leaves add up to scores, over the levels of the user's columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.models.structure.forms import Floats, Form, Mask, Positions, first_levels
from fairbench.models.structure.links import Link

UNSURE = -1
_EPS = float(np.finfo(float).eps)
PROBABILITY_ERROR = 1e-12  # far more than a softmax in float64 is off
_WALKED = 2**20  # trees times inputs at once


class Nodes(NamedTuple):
    """The nodes of many trees in one numbering. A leaf has the test -1, and a value."""

    test: Positions
    left: Positions
    right: Positions
    value: Floats


class NodeList:
    """Makes `Nodes` one at a time, children first. Each method returns the new node's number."""

    def __init__(self) -> None:
        self._rows: list[tuple[int, int, int, float]] = []

    def leaf(self, value: float) -> int:
        self._rows.append((-1, -1, -1, value))
        return len(self._rows) - 1

    def split(self, test: int, left: int, right: int) -> int:
        self._rows.append((test, left, right, 0.0))
        return len(self._rows) - 1

    @property
    def nodes(self) -> Nodes:
        return Nodes(*map(np.array, zip(*self._rows, strict=True)))


class Layer(NamedTuple):
    """The nodes at one depth of all trees.

    The next layer lists the left children of those that are `inner`, and then the right ones.
    """

    nodes: Positions
    inner: Positions
    tests: Positions


@dataclass(frozen=True)
class Decision:
    """How scores become a class.

    With one score, that is the second class above 0 and the first below. With several, it is
    `positive` if its score reaches `threshold`, and otherwise the best of the others.

    Attributes:
        softmax_error: if the threshold is on the softmax of the scores, how far that may be off.
    """

    threshold: float | None = None
    positive: int = 0
    softmax_error: float = 0.0

    def __call__(self, low: NDArray[np.floating], high: NDArray[np.floating]) -> Positions:
        """The class of all scores from `low` to `high`, shape (scores, ...); else `UNSURE`."""
        if len(low) == 1:
            return np.where(low[0] > 0, 1, np.where(high[0] < 0, 0, UNSURE))
        if self.threshold is None:
            return _best(low, high)
        others = np.delete(np.arange(len(low)), self.positive)
        least, most = low[self.positive], high[self.positive]
        if error := self.softmax_error:
            from scipy.special import expit, logsumexp

            least = expit(least - logsumexp(high[others].astype(float), 0)) - error
            most = expit(most - logsumexp(low[others].astype(float), 0)) + error
        runner_up = np.append(others, UNSURE)[_best(low[others], high[others])]
        below = np.where(most < self.threshold, runner_up, UNSURE)
        return np.where(least > self.threshold, self.positive, below)


def _best(low: NDArray[np.floating], high: NDArray[np.floating]) -> Positions:
    """The position of the range that lies above all others, or `UNSURE`."""
    alone = (high >= low.max(axis=0)).sum(axis=0) == 1
    return np.where(alone, low.argmax(axis=0), UNSURE)


@dataclass(frozen=True, eq=False)
class Ensemble(Form):
    """A model whose scores are `base` plus one leaf of each tree.

    Attributes:
        kinds: for each column, each level's kind.
        lefts: for each column, shape (its tests, kinds): the kinds that each test sends left.
            Tests are numbered column after column.
        roots, adds_to: for each tree, its first node and the score that it adds to.
        decision: how the scores become a class; for a model `as_scores`, the score it gives.
        labels: each class's label.
        error: how far the model's scores may be off, apart from the adding of these leaves.
    """

    kinds: Sequence[Positions]
    lefts: Sequence[Mask]
    nodes: Nodes
    roots: Positions
    adds_to: Positions
    base: Floats
    decision: Decision | Link
    labels: NDArray[Any]
    error: float = 0.0

    @cached_property
    def layers(self) -> list[Layer]:
        """The nodes by depth, the roots first."""
        layers, nodes = [], self.roots
        while len(nodes):
            inner = np.flatnonzero(self.nodes.test[nodes] >= 0)
            parents = nodes[inner]
            layers.append(Layer(nodes, inner, self.nodes.test[parents]))
            nodes = np.concatenate([self.nodes.left[parents], self.nodes.right[parents]])
        return layers

    @cached_property
    def size(self) -> float:
        """A bound on every partial sum: each tree's largest leaf and `base`, in absolute value."""
        largest = np.empty(0)
        for layer in reversed(self.layers):
            below, largest = largest, abs(self.nodes.value[layer.nodes])
            largest[layer.inner] = below.reshape(2, -1).max(axis=0)
        return float(largest.sum() + abs(self.base).max())

    @property
    def slack(self) -> float:
        """How far a score may be off. Within that of a tie, only the model knows its decision.

        Each addition errs by at most eps / 2 times `size`. The model and this reading each make
        one for a tree and a few more to scale the sum, and four times their joint error is allowed.
        """
        return self.error + 4 * (len(self.roots) + 8) * _EPS * (self.size + 1)

    @cached_property
    def columns(self) -> Positions:
        """Each test's column."""
        return np.repeat(np.arange(len(self.lefts)), [len(tests) for tests in self.lefts])

    @cached_property
    def trees_of_score(self) -> Mask:
        """Shape (scores, trees): which trees add to each score."""
        return np.asarray(np.arange(len(self.base))[:, None] == self.adds_to)

    def scores(self, codes: NDArray[np.integer]) -> Floats:
        """The scores of inputs, shape (scores, n)."""
        triples = zip(self.lefts, self.kinds, codes.T, strict=True)
        goes_left = np.vstack([lefts[:, kinds[levels]] for lefts, kinds, levels in triples])
        at = np.repeat(self.roots, len(codes))
        walking = np.arange(len(at))
        while len(walking := walking[self.nodes.test[at[walking]] >= 0]):
            nodes = at[walking]
            left = goes_left[self.nodes.test[nodes], walking % len(codes)]
            at[walking] = np.where(left, self.nodes.left[nodes], self.nodes.right[nodes])
        leaves = self.nodes.value[at].reshape(-1, len(codes))
        return np.asarray(self.base[:, None] + self.trees_of_score @ leaves)

    def classes(self, codes: NDArray[np.integer]) -> Positions:
        """The position of each input's label, or `UNSURE` within `slack` of a tie."""
        assert isinstance(self.decision, Decision)
        scores = self.scores(codes)
        return self.decision(scores - self.slack, scores + self.slack)

    def contradicts(self, codes: NDArray[np.integer], labels: NDArray[Any]) -> Mask:
        batch = max(_WALKED // len(self.roots), 1)
        batches = np.split(codes, range(batch, len(codes), batch))
        if isinstance(self.decision, Link):
            scores = np.hstack([self.scores(each) for each in batches])
            return self.decision.misses(scores - self.slack, scores + self.slack, labels)
        classes = np.concatenate([self.classes(each) for each in batches])
        return np.asarray((classes != UNSURE) & (self.labels[classes] != labels))

    def rare_inputs(self) -> list[Positions]:
        """Inputs among which every kind occurs, however few levels it has."""
        firsts = [first_levels(kinds) for kinds in self.kinds]
        return [np.column_stack([np.resize(levels, max(map(len, firsts))) for levels in firsts])]


class SingleTree(Ensemble):
    """One tree, whose leaves hold the positions of their labels; NaN if no input reaches them.

    For a model `as_scores`, the labels are its leaves' scores in ascending order.
    """

    def classes(self, codes: NDArray[np.integer]) -> Positions:
        return np.asarray(self.scores(codes)[0].astype(np.intp))
