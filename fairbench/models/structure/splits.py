"""scikit-learn's trees, with each split as the levels of one column that it sends left."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.models.structure.ensembles import Nodes
from fairbench.models.structure.forms import (
    Floats,
    Mask,
    Positions,
    Unreadable,
    first_levels,
    kinds_of,
)
from fairbench.models.structure.inputs import Inputs, Parts
from fairbench.tables.columns import Column

MOST_SIDES = 2**25  # tests times kinds


class Fitted(NamedTuple):
    """One tree's nodes. A leaf has the feature -1.

    Attributes:
        threshold: for a split on categories, the number of its set in `Splits.sets`.
    """

    feature: Positions
    threshold: Floats
    gaps_left: Mask
    left: Positions
    right: Positions
    value: Floats

    @classmethod
    def of(cls, tree: Any, value: Floats) -> "Fitted":
        """From a `tree_`."""
        feature, gaps_left = np.maximum(tree.feature, -1), tree.missing_go_to_left.astype(bool)
        children = tree.children_left, tree.children_right
        return cls(feature, tree.threshold, gaps_left, *children, value)


class Splits(NamedTuple):
    """Trees, and what they compare.

    Attributes:
        values: for each feature that is split on, its column, and its value at each level as the
            trees see it. A gap, or a category that they do not know, is NaN.
        sets: shape (sets, 256): the categories that go left.
        categorical: the features that are split by sets.
    """

    trees: Sequence[Fitted]
    values: dict[int, tuple[int, Floats]]
    sets: Mask = np.empty((0, 256), dtype=bool)
    categorical: frozenset[int] = frozenset()


def plain_splits(trees: Sequence[Fitted], inputs: Inputs) -> Splits:
    """For trees that round their inputs to float32 and compare them with float64 thresholds."""
    values = {
        number: (inputs.features[number].column, inputs.values(number).astype("f4").astype(float))
        for number in _used(trees)
    }
    return Splits(trees, values)


def with_own_encoder(parts: Parts) -> Parts:
    """The parts of histogram-based boosting, whose encoder of categories becomes a last step."""
    encoder = parts.classifier._preprocessor
    return parts if encoder is None else replace(parts, steps=[*parts.steps, encoder])


def histogram_splits(classifier: Any, inputs: Inputs) -> Splits:
    """The trees of histogram-based boosting, which predicts from float64 values, never bins."""
    trees, sets, count = [], [], 0
    for predictor in (each for stage in classifier._predictors for each in stage):
        nodes, words = predictor.nodes, predictor.raw_left_cat_bitsets
        feature = np.where(nodes["is_leaf"], -1, nodes["feature_idx"].astype(np.intp))
        own_set = nodes["bitset_idx"].astype(float) + count
        threshold = np.where(nodes["is_categorical"], own_set, nodes["num_threshold"])
        children = nodes["left"].astype(np.intp), nodes["right"].astype(np.intp)
        gaps_left = nodes["missing_go_to_left"].astype(bool)
        trees.append(Fitted(feature, threshold, gaps_left, *children, nodes["value"]))
        sets.append(words[:, :, None] >> np.arange(32, dtype=np.uint32) & 1)
        count += len(words)
    mapper = classifier._bin_mapper
    categorical = frozenset(np.flatnonzero(mapper.is_categorical_).tolist())
    values = {}
    for number in _used(trees):
        own = inputs.values(number).astype(float)
        if number in categorical:
            own = np.where(np.isin(own, mapper.bin_thresholds_[number]), own, np.nan)
        values[number] = inputs.features[number].column, own
    return Splits(trees, values, np.concatenate(sets).reshape(-1, 256) > 0, categorical)


def _used(trees: Sequence[Fitted]) -> list[int]:
    counts = np.bincount(np.concatenate([tree.feature for tree in trees]) + 1)
    return list(np.flatnonzero(counts[1:]).tolist())


def over_levels(
    splits: Splits, columns: Sequence[Column]
) -> tuple[list[Positions], list[Mask], Nodes, Positions]:
    """The `kinds`, `lefts`, `nodes` and `roots` of an `Ensemble`. Equal splits share a test."""
    counts = [len(tree.feature) for tree in splits.trees]
    roots = np.cumsum([0, *counts[:-1]])
    every = Fitted(*map(np.concatenate, zip(*splits.trees, strict=True)))
    test = np.full(len(every.feature), -1)
    by_feature = np.argsort(every.feature.astype(np.int32), kind="stable")
    ends = np.searchsorted(every.feature[by_feature], np.arange(max(splits.values, default=0) + 2))
    all_kinds, all_lefts, numbered = [], [], 0
    for position, size in enumerate(len(each.levels) for each in columns):
        own = {
            number: _Feature(splits, number, every, by_feature[ends[number] : ends[number + 1]])
            for number, (column, _) in splits.values.items()
            if column == position
        }.values()
        kinds = kinds_of([feature.ranks for feature in own], size)
        examples = first_levels(kinds)
        if sum(len(feature.cuts) for feature in own) * len(examples) > MOST_SIDES:
            raise Unreadable("its trees cut one column in too many places")
        tests: dict[bytes, int] = {}
        for feature in own:
            sides = feature.lefts(examples)
            numbers = [tests.setdefault(side.tobytes(), len(tests)) for side in sides]
            test[feature.nodes] = numbered + np.array(numbers)[feature.cut_of_node]
        all_kinds.append(kinds)
        all_lefts.append(np.frombuffer(b"".join(tests), dtype=bool).reshape(-1, len(examples)))
        numbered += len(tests)
    shift = np.repeat(roots, counts)
    nodes = Nodes(test, every.left + shift, every.right + shift, every.value)
    return all_kinds, all_lefts, nodes, roots


class _Feature:
    """The splits on one feature. A level's *rank* is all that they can tell of it; -1 is a gap."""

    def __init__(self, splits: Splits, number: int, every: Fitted, nodes: Positions) -> None:
        values, thresholds = splits.values[number][1], every.threshold[nodes]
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
        both = 2 * places + every.gaps_left[nodes]
        self.cuts, self.cut_of_node = np.unique(both, return_inverse=True)

    def lefts(self, levels: Positions) -> Mask:
        """Which of these levels each cut sends left, shape (cuts, levels)."""
        ranks, places = self.ranks[levels], self.cuts[:, None] // 2
        known = ranks < places if self._sets is None else self._sets[places, ranks]
        return np.where(ranks < 0, self.cuts[:, None] % 2 == 1, known)
