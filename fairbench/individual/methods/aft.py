"""AFT: fit a decision tree to the model, and draw inputs where the tree discriminates.

Zhao, Toda and Kitamura, "Approximation-guided Fairness Testing through Discriminatory Space
Analysis", ASE 2024. It is written from the published code, toda-lab/AFT, and was not checked
against the text.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.ranges import Count
from fairbench.core.settings import Settings, setting
from fairbench.individual.arrays import Positions
from fairbench.individual.oracle import Oracle, Outcome
from fairbench.tables.columns import Codes
from fairbench.tables.space import Space

Labels = NDArray[np.object_]

_LEAST_SAMPLE = 100
_QUIET_ROUNDS = 5  # without a mislabeled row, after which the training set is discarded
_IDLE_STARTS = 3  # whose pairs held no new input, after which the search has stalled
_FIRST_UNIFORM, _MOST_UNIFORM = 16, 16_384
_VISITED_AT_ONCE = 64


class Leaves(NamedTuple):
    """A tree's leaves from left to right, each a box of the codes from `low` to `high`."""

    low: Codes
    high: Codes
    label: Labels

    @classmethod
    def of(cls, tree: Any, classes: Labels, space: Space) -> "Leaves":
        """Split the whole space down a scikit-learn tree, a level at a time."""
        nodes, high = np.zeros(1, np.intp), space.sizes[None] - 1
        low = np.zeros_like(high)
        while (inner := tree.children_left[nodes] >= 0).any():
            parent = np.repeat(np.arange(len(nodes)), 1 + inner)
            nodes, low, high = nodes[parent], low[parent], high[parent]
            (left,) = (parent[:-1] == parent[1:]).nonzero()
            split = nodes[left]
            column, cut = tree.feature[split], tree.threshold[split].astype(np.int32)
            nodes[left], high[left, column] = tree.children_left[split], cut
            nodes[left + 1], low[left + 1, column] = tree.children_right[split], cut + 1
        return cls(low, high, classes[tree.value[nodes, 0].argmax(axis=1)])

    def pairs(self, least: int, space: Space, rng: np.random.Generator) -> Positions:
        """Leaves of unequal labels that only protected columns separate, shape (pairs, 2).

        Leaves are visited at random, each with all its partners to the right, up to `least` pairs.
        """
        visits, label = rng.permutation(len(self.label)), pd.factorize(self.label)[0]
        pairs = np.empty((0, 2), np.intp)
        while len(visits) and len(pairs) < least:
            some, visits = visits[:_VISITED_AT_ONCE, None], visits[_VISITED_AT_ONCE:]
            visit, right = ((label[some] != label) & (some < np.arange(len(label)))).nonzero()
            left = some[visit, 0]
            for column in space.unprotected:
                low, high = self.low[:, column], self.high[:, column]
                overlap = (low[left] <= high[right]) & (low[right] <= high[left])
                left, right = left[overlap], right[overlap]
            pairs = np.concatenate([pairs, np.column_stack([left, right])])
        if len(pairs) > least:
            pairs = pairs[: np.flatnonzero(pairs[:, 0] == pairs[least - 1, 0])[-1] + 1]
        return pairs

    def draw(self, pairs: Positions, space: Space, rng: np.random.Generator) -> Codes:
        """Twins from each pair, one in either leaf, shape (pairs, 2, columns)."""
        low, high, shared = self.low[pairs], self.high[pairs], space.unprotected
        couples = rng.integers(low, high + 1, dtype=np.int32)
        overlap = rng.integers(low.max(axis=1)[:, shared], high.min(axis=1)[:, shared] + 1)
        couples[:, :, shared] = overlap[:, None]
        return couples


@dataclass(frozen=True, kw_only=True)
class AFT(Settings):
    """Draw from the boxes in which a tree that imitates the model discriminates. It needs labels.

    A result's `details` has the number of "trees".

    Deviations from the published code:

    - The training sample's queries are counted, and it has at most half as many rows as tests are
      left.
    - A round's pairs of leaves are drawn from in lock-step, and in growing batches, so a pair can
      get up to half as many draws again as the code would give it.
    - A draw is tested against all its twins, and a label that the test does not tell is one more
      query. The code stops at the first twin that differs.
    - Any protected column may separate two leaves. The code insists on the first.
    - A round without pairs tests some uniform draws, twice as many each time in a row. The code
      only starts again, and so never ends on a model that ignores the protected columns.
    - It gives up after three fresh starts in a row whose pairs held no new input.

    Example:
        >>> import fairbench as fb
        >>> def lender(rows):
        ...     return rows["month"] < 12 + 12 * (rows["sex"] == "male")
        >>> fb.search(lender, fb.load("german"), fb.AFT(samples=500), max_tests=1000).ratio > 0.9
        True
    """

    samples: int = setting(5000, "Uniform inputs that the first tree is fitted to", Count(1, 10**6))
    leaves: int = setting(1000, "The most leaves of a tree", Count(2, 100_000))
    pairs: int = setting(100, "Pairs of leaves that a round draws from", Count(1, 10_000))
    draws: int = setting(100, "The most draws from a pair", Count(1, 10_000))
    errors: int = setting(10, "A pair is left after so many mislabeled rows", Count())

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        space, trees, uniform = oracle.space, 0, _FIRST_UNIFORM
        tested: list[int] = []  # at each fresh start
        while True:
            tested.append(oracle.counts.tests)
            if tested.count(tested[-1]) > _IDLE_STARTS and uniform == _FIRST_UNIFORM:
                oracle.give_up()
            size = min(self.samples, max(oracle.tests_left / 2, _LEAST_SAMPLE))
            rows = space.sample(int(size), rng)
            labels, quiet = oracle.predict(rows), 0
            while quiet < _QUIET_ROUNDS:
                leaves = self.approximate(rows, labels, space, rng)
                oracle.record("trees", trees := trees + 1)
                if not len(pairs := leaves.pairs(self.pairs, space, rng)):
                    oracle.test(space.sample(uniform, rng))
                    uniform = min(2 * uniform, _MOST_UNIFORM)
                    break
                any_hit, mislabeled, corrected = self.test_pairs(leaves, pairs, oracle, rng)
                if not any_hit:
                    break
                rows, labels = np.concatenate([rows, mislabeled]), np.append(labels, corrected)
                quiet, uniform = 0 if len(mislabeled) else quiet + 1, _FIRST_UNIFORM

    def approximate(
        self, rows: Codes, labels: Labels, space: Space, rng: np.random.Generator
    ) -> Leaves:
        """The leaves of a tree that is fitted to the valid rows."""
        from sklearn.tree import DecisionTreeClassifier

        numbers, classes = pd.factorize(labels)
        if not (valid := numbers >= 0).any():
            return Leaves(rows[:0], rows[:0], classes)
        tree = DecisionTreeClassifier(
            criterion="entropy", max_leaf_nodes=self.leaves, random_state=rng.integers(2**32)
        )
        return Leaves.of(tree.fit(rows[valid], numbers[valid]).tree_, classes, space)

    def test_pairs(
        self, leaves: Leaves, pairs: Positions, oracle: Oracle, rng: np.random.Generator
    ) -> tuple[bool, Codes, Labels]:
        """Whether any draw was a hit, and the rows that the tree mislabels with their labels."""
        drawn, errors = np.zeros(len(pairs), dtype=int), np.full(len(pairs), self.errors)
        any_hit, rows, labels = False, [], []
        while (errors > 0).any() and drawn[errors > 0].min() < self.draws:
            # A draw mislabels two rows at most. A pair that lasts takes half as many again.
            at_once = np.maximum((errors + 1) // 2, drawn // 2).clip(0, self.draws - drawn)
            whose = np.repeat(np.arange(len(pairs)), at_once * (errors > 0))
            couples = leaves.draw(pairs[whose], oracle.space, rng)
            outcome = oracle.test(couples[:, 0])
            given = labels_of(couples, outcome, pd.unique(leaves.label), oracle)
            wrong = (given != leaves.label[pairs[whose]]) & pd.notna(given)
            rows.append(couples[wrong])
            labels.append(given[wrong])
            any_hit |= bool(outcome.hit.any())
            np.add.at(drawn, whose, 1)
            np.subtract.at(errors, whose, wrong.sum(axis=1))
        return any_hit, np.concatenate(rows), np.concatenate(labels)


def labels_of(couples: Codes, outcome: Outcome, classes: Labels, oracle: Oracle) -> Labels:
    """The labels of tested couples, shape (n, 2). Of two `classes`, the tests tell most of them."""
    asked = np.arange(2 * len(couples)).reshape(-1, 2)
    opposite = np.zeros(len(couples), dtype=bool)
    if len(classes) == 2 and oracle.space.valid is None:
        for side in (outcome.low > 0, outcome.high < 0):  # all misses of a side have one label
            asked[side] = 2 * side.argmax()
        opposite = outcome.hit & (len(oracle.space.variants) == 2)
        asked[opposite, 1] -= 1
    distinct, places = np.unique(asked, return_inverse=True)
    labels = oracle.predict(couples.reshape(asked.size, -1)[distinct])[places].reshape(-1, 2)
    labels[opposite, 1] = classes[(labels[opposite, 0] == classes[0]).astype(int)]
    return np.asarray(labels)
