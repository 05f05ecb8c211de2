"""SG: fit a decision tree to the model, and negate the conditions on an input's path.

Aggarwal, Lohia, Nagar, Dey and Saha, "Black Box Fairness Testing of Machine Learning Models",
FSE 2019. The queue's keys and the counts are those of the port that was published with ADF.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.ranges import Count, Number
from fairbench.core.settings import Settings, setting
from fairbench.individual.arrays import Numbering
from fairbench.individual.lime import Floats, Lime
from fairbench.individual.methods.clusters import rows_in_turn
from fairbench.individual.oracle import Oracle
from fairbench.tables.columns import Codes
from fairbench.tables.space import Space

_LOCAL, _SEED, _GLOBAL = 1.0, 5.0, 10.0  # the queue gives its lowest key first
_SMALLEST_BATCH, _LARGEST_BATCH = 16, 1024
_GROWTH = 0.125  # a batch's size, as a share of all before it
_LONGEST_QUEUE = 2**17


@dataclass(frozen=True, kw_only=True)
class SG(Settings):
    """Symbolic generation: cross the boundaries of decision trees that imitate the model.

    A result's `details` has the number of "trees".

    Deviations from the port that was published with ADF:

    - LIME's sample does not depend on the input, so one tree serves a batch of inputs from the head
      of the queue. `batch=1` fits one for each. The sample's queries are counted.
    - Numbers are drawn as LIME draws numbers; the port draws every column as a category.
    - Conditions are intervals, so no solver is needed. Of a path's solutions, the nearest is taken.
    - No input is queued twice, and each global path of a tree is solved once.
    - It goes on past 1,000 tests. An empty queue is refilled with uniform draws.
    - The queue keeps its best 131,072 inputs.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german")
        >>> result = fb.search(fb.train(data, "lr"), data, fb.SG(samples=500), max_tests=16)
        >>> result.tests, result.stopped_by
        (16, 'tests')
    """

    samples: int = setting(
        5000, "The size of LIME's sample, to which a tree is fitted", Count(1, 1_000_000)
    )
    batch: int | None = setting(
        None, "Inputs that share a tree; by default from 16 up to 1,024", Count(1, _LONGEST_QUEUE)
    )
    clusters: int = setting(
        4, "The k-means clusters that seeds are taken from in turn", Count(1, 1000)
    )
    min_confidence: float = setting(
        0.3, "The global search stops at a condition less sure", Number(0, 1)
    )

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        from sklearn.tree import DecisionTreeClassifier

        space, lime, queue = oracle.space, Lime(oracle.space, oracle.rows), Queue(oracle.space)
        seeds = rows_in_turn(oracle, self.clusters, rng)
        queue.push(seeds, np.full(len(seeds), _SEED))
        trees = 0
        while True:
            grown = np.clip(_GROWTH * oracle.counts.proposals, _SMALLEST_BATCH, _LARGEST_BATCH)
            size = self.batch or int(grown)
            inputs = queue.pop(size)
            inputs = np.concatenate([inputs, space.sample(size - len(inputs), rng)])
            outcome = oracle.test(inputs)

            sample = lime.sample(self.samples, rng).codes
            labels = pd.factorize(oracle.predict(sample))[0]
            if (valid := labels >= 0).any():
                tree = DecisionTreeClassifier(random_state=rng.integers(2**32))
                paths = Paths.of(tree.fit(sample[valid], labels[valid]).tree_, inputs)
                oracle.record("trees", trees := trees + 1)
                near, confidence = local_moves(paths, inputs, outcome.hit & outcome.new, space)
                far, far_confidence = global_moves(paths, inputs, self.min_confidence, space)
                keys = np.concatenate([_LOCAL + confidence, _GLOBAL - far_confidence])
                queue.push(np.concatenate([near, far]), keys)


class Paths(NamedTuple):
    """The conditions on some inputs' paths through a tree. Every array has one entry for each.

    They are in order of depth. A condition says that `column` is at most `cut`, or else above it.
    """

    input: NDArray[np.intp]
    depth: NDArray[np.intp]
    node: NDArray[np.intp]  # that the condition leads to
    column: NDArray[np.intp]
    cut: NDArray[np.intp]
    at_most: NDArray[np.bool_]
    confidence: Floats  # the share of the node's samples that meet the condition

    @classmethod
    def of(cls, tree: Any, inputs: Codes) -> "Paths":
        """Follow each input down a scikit-learn tree."""
        left, right, sizes = tree.children_left, tree.children_right, tree.n_node_samples
        rows, nodes = np.arange(len(inputs)), np.zeros(len(inputs), dtype=np.intp)
        levels = []
        for depth in range(tree.max_depth + 1):
            inner = left[nodes] >= 0
            rows, nodes = rows[inner], nodes[inner]
            column, cut = tree.feature[nodes], tree.threshold[nodes].astype(np.intp)
            at_most = inputs[rows, column] <= cut
            parents, nodes = nodes, np.where(at_most, left[nodes], right[nodes])
            confidence = sizes[nodes] / sizes[parents]
            levels.append(
                (rows, np.full(len(rows), depth), nodes, column, cut, at_most, confidence)
            )
        return cls(*map(np.concatenate, zip(*levels, strict=True)))

    def crossed(self, inputs: Codes, which: NDArray[np.intp]) -> Codes:
        """For some conditions, the input nearest to theirs that fails them."""
        moved = inputs[self.input[which]]
        moved[np.arange(len(which)), self.column[which]] = (self.cut + self.at_most)[which]
        return np.asarray(moved)


def local_moves(
    paths: Paths, inputs: Codes, hit: NDArray[np.bool_], space: Space
) -> tuple[Codes, Floats]:
    """The solutions of the hits' paths with one condition negated, and the mean confidence."""
    # Only a path's last bound on each side of a column can be negated while all others hold.
    (negatable,) = (hit[paths.input] & np.isin(paths.column, space.unprotected)).nonzero()
    sides = (paths.input * inputs.shape[1] + paths.column) * 2 + paths.at_most
    deepest_first = negatable[::-1]
    which = deepest_first[np.unique(sides[deepest_first], return_index=True)[1]]
    whose = paths.input[which]
    total = np.bincount(paths.input, paths.confidence)[whose] + 1 - 2 * paths.confidence[which]
    return paths.crossed(inputs, which), total / np.bincount(paths.input)[whose]


def global_moves(paths: Paths, inputs: Codes, least: float, space: Space) -> tuple[Codes, Floats]:
    """The solutions of the paths' sure prefixes, each with its last condition negated, and the
    mean confidence. A prefix that several inputs share is solved for the first."""
    cells = paths.input, paths.depth  # each condition's place in a table of inputs by depth
    free = np.zeros((len(inputs), paths.depth.max(initial=0) + 1), dtype=bool)
    free[cells] = np.isin(paths.column, space.unprotected)
    confidence = np.zeros(free.shape)
    confidence[cells] = paths.confidence
    sure = ~np.logical_or.accumulate(free & (confidence < least), axis=1)
    (which,) = (free & sure)[cells].nonzero()
    which = which[np.unique(paths.node[which], return_index=True)[1]]
    total = (confidence * free).cumsum(axis=1)[cells] + 1 - 2 * paths.confidence
    return paths.crossed(inputs, which), total[which] / free.cumsum(axis=1)[cells][which]


class Queue:
    """Inputs in order of their keys, the earlier first among equals. It takes each input once."""

    def __init__(self, space: Space) -> None:
        self._space, self._seen = space, Numbering()
        self._inputs = np.empty((0, len(space.columns)), dtype=space.small_dtype)
        self._keys: Floats = np.empty(0)

    def push(self, inputs: Codes, keys: Floats) -> None:
        """Add inputs. A long queue drops its tail."""
        order = np.argsort(keys, kind="stable")
        new = order[self._seen.add(self._space.keys(inputs[order]))[1]]
        keys = np.concatenate([self._keys, keys[new]])
        order = np.argsort(keys, kind="stable")[:_LONGEST_QUEUE]
        joined = np.concatenate([self._inputs, inputs[new].astype(self._inputs.dtype)])
        self._inputs, self._keys = joined.take(order, axis=0), keys[order]

    def pop(self, count: int) -> Codes:
        """Remove and return the first inputs, at most so many."""
        head, self._inputs = self._inputs[:count], self._inputs[count:]
        self._keys = self._keys[count:]
        return head.astype(np.int32)
