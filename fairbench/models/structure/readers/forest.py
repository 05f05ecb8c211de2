"""A scikit-learn random forest or extra trees, as an `Ensemble`."""

from typing import Any

import numpy as np

from fairbench.models.lineage import Features, Unreadable, stock_name
from fairbench.models.structure.ensembles import Decision, Ensemble
from fairbench.models.structure.inputs import Inputs, Parts, Threshold
from fairbench.models.structure.links import Link
from fairbench.models.structure.reader import Columns, Ranks, Reader
from fairbench.models.structure.readers.sums import scored_classes, summed
from fairbench.models.structure.splits import (
    FittedTree,
    check_nodes,
    float32_splits,
    over_levels,
    split_on,
)

_FORESTS = [
    forest + job for forest in ("RandomForest", "ExtraTrees") for job in ("Classifier", "Regressor")
]


def _ensemble(parts: Parts, columns: Columns) -> Ensemble:
    """A forest averages its leaves' probabilities. The scores here are their sums.

    If all leaves are pure, the sums are whole numbers of votes and exact. A shift of less than a
    vote then settles every tie as the model does.
    """
    forest, threshold = parts.classifier, parts.threshold()
    if forest.n_outputs_ != 1:
        raise Unreadable("it predicts several targets")
    trees = [each.tree_ for each in forest.estimators_]
    if parts.model.as_scores or not hasattr(forest, "classes_"):
        return _averaged(parts, columns, trees)
    classes = len(forest.classes_)
    scored = [1] if classes == 2 else list(range(classes))
    check_nodes(len(scored) * sum(tree.node_count for tree in trees))
    fitted = [FittedTree.of(tree, tree.value[:, 0, score]) for score in scored for tree in trees]
    pure = all((tree.value[tree.feature < 0] % 1 == 0).all() for tree in fitted)
    decision, base = Decision(), np.zeros(len(scored))
    if classes == 2:
        base[0] = -_cut(len(trees), threshold, pure)
    elif threshold is not None:
        decision = Decision(len(trees) * threshold.value, threshold.positive)
    elif pure:
        base = -np.arange(classes) / classes  # the first class wins a tie
    read = over_levels(float32_splits(fitted, Inputs.of(parts, columns)), columns)
    adds_to = np.repeat(np.arange(len(scored)), len(trees))
    return Ensemble(*read, adds_to, base, decision, parts.model.class_labels(classes))


def _averaged(parts: Parts, columns: Columns, trees: list[Any]) -> Ensemble:
    """The mean of a regressor's leaves, or of the probabilities that are compared."""
    check_nodes(sum(tree.node_count for tree in trees))
    scored = list(scored_classes(parts, trees[0].value.shape[2])) or [0]
    fitted = [FittedTree.of(tree, tree.value[:, 0, scored].sum(axis=1)) for tree in trees]
    splits = float32_splits(fitted, Inputs.of(parts, columns))
    return summed(parts, columns, splits, np.zeros(1), Link(), scale=1 / len(trees))


def _cut(trees: int, threshold: Threshold | None, pure: bool) -> float:
    """The sum of the second class's probabilities above which a forest of two classes gives it."""
    if not pure:
        value, positive, _ = threshold or (0.5, 1, False)
        return float(trees * (value if positive else 1 - value))
    second = np.arange(trees + 1) / trees  # its probability, for each number of votes
    first = second[::-1]
    if threshold is None:
        wins = second > first
    else:
        wins = second >= threshold.value if threshold.positive else first < threshold.value
    return int(np.count_nonzero(~wins)) - 0.5


def _used(parts: Parts, columns: Columns) -> Features:
    features, trees = parts.features(columns), [each.tree_ for each in parts.classifier.estimators_]
    return [features[number] for number in split_on(trees)]


def _ranks(parts: Parts, columns: Columns) -> Ranks:
    trees = [each.tree_ for each in parts.classifier.estimators_]
    return float32_splits(trees, Inputs.of(parts, columns)).ranks()


READER = Reader(
    "forest",
    recognizes=lambda parts: stock_name(parts.classifier) in _FORESTS,
    forms={Ensemble: _ensemble},
    used=_used,
    ranks=_ranks,
)
