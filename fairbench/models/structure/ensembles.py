"""Trees whose leaves add up to scores, over the levels of the user's columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.models.structure.forms import Floats, Mask, Positions

UNSURE = -1
_EPS = float(np.finfo(float).eps)
_PROBABILITY_ERROR = 1e-12


class Nodes(NamedTuple):
    """The nodes of many trees in one numbering. A leaf has the test -1, and a value."""

    test: Positions
    left: Positions
    right: Positions
    value: Floats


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
        softmax: whether the threshold is on the softmax of the scores.
    """

    threshold: float | None = None
    positive: int = 0
    softmax: bool = False

    def __call__(self, low: NDArray[np.floating], high: NDArray[np.floating]) -> Positions:
        """The class of all scores from `low` to `high`, shape (scores, ...); else `UNSURE`."""
        if len(low) == 1:
            return np.where(low[0] > 0, 1, np.where(high[0] < 0, 0, UNSURE))
        if self.threshold is None:
            return _best(low, high)
        others = np.delete(np.arange(len(low)), self.positive)
        least, most = low[self.positive], high[self.positive]
        if self.softmax:
            from scipy.special import expit, logsumexp

            least = expit(least - logsumexp(high[others].astype(float), 0)) - _PROBABILITY_ERROR
            most = expit(most - logsumexp(low[others].astype(float), 0)) + _PROBABILITY_ERROR
        runner_up = np.append(others, UNSURE)[_best(low[others], high[others])]
        below = np.where(most < self.threshold, runner_up, UNSURE)
        return np.where(least > self.threshold, self.positive, below)


def _best(low: NDArray[np.floating], high: NDArray[np.floating]) -> Positions:
    alone = (high >= low.max(axis=0)).sum(axis=0) == 1
    return np.where(alone, low.argmax(axis=0), UNSURE)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A model whose scores are `base` plus one leaf of each tree.

    Attributes:
        kinds: as in `Boxes`.
        lefts: for each column, shape (its tests, kinds): the kinds that each test sends left.
            Tests are numbered column after column.
        roots, adds_to: for each tree, its first node and the score that it adds to.
        labels: each class's label.
        error: how far the model's scores may be off, apart from the adding of these leaves.
    """

    kinds: Sequence[Positions]
    lefts: Sequence[Mask]
    nodes: Nodes
    roots: Positions
    adds_to: Positions
    base: Floats
    decision: Decision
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
        """The most that the sizes of all trees' leaves and of `base` add up to."""
        largest = np.empty(0)
        for layer in reversed(self.layers):
            below, largest = largest, abs(self.nodes.value[layer.nodes])
            largest[layer.inner] = below.reshape(2, -1).max(axis=0)
        return float(largest.sum() + abs(self.base).max())

    @property
    def slack(self) -> float:
        """How far a score may be off. Within that of a tie, only the model knows its decision."""
        return self.error + 4 * (len(self.roots) + 8) * _EPS * (self.size + 1)

    @cached_property
    def columns(self) -> Positions:
        """Each test's column."""
        return np.repeat(np.arange(len(self.lefts)), [len(own) for own in self.lefts])

    def scores(self, codes: NDArray[np.integer]) -> Floats:
        """The scores of inputs, shape (scores, n)."""
        triples = zip(self.lefts, self.kinds, codes.T, strict=True)
        goes_left = np.vstack([lefts[:, kinds[own]] for lefts, kinds, own in triples])
        at = np.repeat(self.roots, len(codes))
        walking = np.arange(len(at))
        while len(walking := walking[self.nodes.test[at[walking]] >= 0]):
            nodes = at[walking]
            left = goes_left[self.nodes.test[nodes], walking % len(codes)]
            at[walking] = np.where(left, self.nodes.left[nodes], self.nodes.right[nodes])
        own = np.arange(len(self.base))[:, None] == self.adds_to
        leaves = self.nodes.value[at].reshape(-1, len(codes))
        return np.asarray(self.base[:, None] + own @ leaves)
