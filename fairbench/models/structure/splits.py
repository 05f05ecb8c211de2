"""Fitted trees of any library, with each split turned into the levels that it sends left."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fairbench.models.lineage import Unreadable
from fairbench.models.structure.ensembles import Nodes
from fairbench.models.structure.forms import Floats, Mask, Positions, first_levels, kinds_of
from fairbench.models.structure.inputs import Inputs
from fairbench.tables.columns import Column

MOST_NODES = 2**22
MOST_SIDES = 2**25  # one column's tests times its kinds


class FittedTree(NamedTuple):
    """One tree's nodes. A leaf has the feature -1.

    Attributes:
        threshold: values up to it go left. For a split on categories, the number of its set in
            `Splits.sets`.
        missing_left: whether a missing value goes left.
    """

    feature: Positions
    threshold: Floats
    missing_left: Mask
    left: Positions
    right: Positions
    value: Floats

    @classmethod
    def of(cls, tree: Any, value: Floats) -> Self:
        """From a scikit-learn `tree_`."""
        feature, missing_left = np.maximum(tree.feature, -1), tree.missing_go_to_left.astype(bool)
        children = tree.children_left, tree.children_right
        return cls(feature, tree.threshold, missing_left, *children, value)


class Splits(NamedTuple):
    """Trees, and what they compare.

    Attributes:
        values: for each feature that is split on, its column, and its value at each level as the
            trees see it. A missing value, or a category that they do not know, is NaN.
        sets: shape (sets, 256): the categories that go left.
        categorical: the features that are split by sets.
    """

    trees: Sequence[FittedTree]
    values: dict[int, tuple[int, Floats]]
    sets: Mask = np.empty((0, 256), dtype=bool)
    categorical: frozenset[int] = frozenset()

    def ranks(self) -> Iterator[tuple[int, Positions]]:
        """`Reader.ranks`. A missing value has -2, which lies next to no other rank."""
        features = np.concatenate([tree.feature for tree in self.trees])
        thresholds = np.concatenate([tree.threshold for tree in self.trees])
        for number, (position, values) in self.values.items():
            ranks: NDArray[Any] = values
            if number not in self.categorical:
                ranks = np.searchsorted(np.unique(thresholds[features == number]), values)
            yield position, np.where(np.isnan(values), -2, ranks).astype(np.intp)


def float32_splits(trees: Sequence[FittedTree], inputs: Inputs) -> Splits:
    """For trees that round their inputs to float32 and compare them with float64 thresholds."""
    values = {
        number: (inputs.features[number].column, inputs.values(number).astype("f4").astype(float))
        for number in split_on(trees)
    }
    return Splits(trees, values)


def split_on(trees: Sequence[Any]) -> list[int]:
    """The numbers of the features that some trees split on. Each is a `FittedTree` or a `tree_`."""
    numbers = np.concatenate([tree.feature for tree in trees])
    return list(np.flatnonzero(np.bincount(numbers[numbers >= 0])).tolist())


def check_nodes(count: int) -> None:
    """Raise `Unreadable` for more nodes than can be held."""
    if count > MOST_NODES:
        raise Unreadable(f"its {count:,} nodes are more than the limit of {MOST_NODES:,}")


def over_levels(
    splits: Splits, columns: Sequence[Column], most_sides: int = MOST_SIDES
) -> tuple[list[Positions], list[Mask], Nodes, Positions]:
    """The `kinds`, `lefts`, `nodes` and `roots` of an `Ensemble`. Equal splits share a test."""
    counts = [len(tree.feature) for tree in splits.trees]
    roots = np.cumsum([0, *counts[:-1]])
    joined = FittedTree(*map(np.concatenate, zip(*splits.trees, strict=True)))
    test = np.full(len(joined.feature), -1)
    by_feature = np.argsort(joined.feature.astype(np.int32), kind="stable")
    starts = np.searchsorted(joined.feature[by_feature], range(max(splits.values, default=0) + 2))
    all_kinds, all_lefts, numbered = [], [], 0
    for position, column in enumerate(columns):
        features = [
            _FeatureCuts(splits, number, joined, by_feature[starts[number] : starts[number + 1]])
            for number, (source, _) in splits.values.items()
            if source == position
        ]
        kinds = kinds_of([feature.ranks for feature in features], len(column.levels))
        examples = first_levels(kinds)
        if sum(len(feature.cuts) for feature in features) * len(examples) > most_sides:
            raise Unreadable("its trees cut one column in too many places")
        tests: dict[bytes, int] = {}
        for feature in features:
            sides = feature.lefts(examples)
            numbers = [tests.setdefault(side.tobytes(), len(tests)) for side in sides]
            test[feature.nodes] = numbered + np.array(numbers)[feature.cut_of_node]
        all_kinds.append(kinds)
        all_lefts.append(np.frombuffer(b"".join(tests), dtype=bool).reshape(-1, len(examples)))
        numbered += len(tests)
    shift = np.repeat(roots, counts)
    nodes = Nodes(test, joined.left + shift, joined.right + shift, joined.value)
    return all_kinds, all_lefts, nodes, roots


class _FeatureCuts:
    """The distinct splits on one feature.

    Attributes:
        nodes: the nodes that split on it.
        ranks: for each level, all that the splits can tell of it: its category, or its place
            among the thresholds. A missing value has -1.
        cuts: for each distinct split, 2 * place + missing_left. The place is the number of its
            set of categories, or else the least rank that goes right.
        cut_of_node: for each of `nodes`, its position in `cuts`.
    """

    def __init__(self, splits: Splits, number: int, joined: FittedTree, nodes: Positions) -> None:
        values, thresholds = splits.values[number][1], joined.threshold[nodes]
        self.nodes = nodes
        self._sets = splits.sets if number in splits.categorical else None
        if self._sets is None:
            distinct, places = np.unique(thresholds, return_inverse=True)
            ranks: NDArray[Any] = np.searchsorted(distinct, values)
            # Thresholds with no level between them are one cut.
            present = np.unique(ranks[~np.isnan(values)])
            places = np.searchsorted(present, places, side="right")
            ranks = np.searchsorted(present, ranks)
        else:
            ranks, places = values, thresholds.astype(np.intp)
        self.ranks = np.where(np.isnan(values), -1, ranks).astype(np.intp)
        cuts = 2 * places + joined.missing_left[nodes]
        self.cuts, self.cut_of_node = np.unique(cuts, return_inverse=True)

    def lefts(self, levels: Positions) -> Mask:
        """Which of these levels each cut sends left, shape (cuts, levels)."""
        ranks, (places, missing_left) = self.ranks[levels], np.divmod(self.cuts[:, None], 2)
        known_left = ranks < places if self._sets is None else self._sets[places, ranks]
        return np.where(ranks < 0, missing_left == 1, known_left)
