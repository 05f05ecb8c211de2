"""scikit-learn's gradient boosting, plain and histogram-based, as an `Ensemble`."""

# scikit-learn keeps these models' trees, first scores and losses in private members.
# ruff: noqa: SLF001

from dataclasses import replace
from typing import Any

import numpy as np

from fairbench.models.estimators import method_owner
from fairbench.models.lineage import Features, Unreadable, stock_name
from fairbench.models.structure.ensembles import Ensemble
from fairbench.models.structure.forms import Floats, Mask
from fairbench.models.structure.inputs import Inputs, Parts
from fairbench.models.structure.links import Function, Link
from fairbench.models.structure.reader import Columns, Ranks, Reader
from fairbench.models.structure.readers.sums import summed
from fairbench.models.structure.splits import (
    FittedTree,
    Splits,
    check_nodes,
    float32_splits,
    split_on,
)

_LINKS: dict[str, Function] = {
    "IdentityLink": "identity",
    "LogLink": "exp",
    "LogitLink": "logistic",
    "HalfLogitLink": "logistic",
    "MultinomialLogit": "softmax",
}


def _boosted(parts: Parts, columns: Columns, splits: Splits, start: Floats) -> Ensemble:
    """Each stage has a tree for each class, or a single one for two classes or a regression."""
    link = type(parts.classifier._loss.link).__name__
    base, scale = np.ravel(start).astype(float), 2.0 if link == "HalfLogitLink" else 1.0
    return summed(parts, columns, splits, base, Link(_LINKS[link]), scale=scale)


def _plain(parts: Parts, columns: Columns) -> Ensemble:
    boosting = parts.classifier
    if not _starts_constant(boosting):
        raise Unreadable("its init estimator may give each input a score of its own")
    trees = [each.tree_ for each in boosting.estimators_.ravel()]
    check_nodes(sum(tree.node_count for tree in trees))
    fitted = [FittedTree.of(tree, boosting.learning_rate * tree.value[:, 0, 0]) for tree in trees]
    start = boosting._raw_predict_init(np.zeros((1, boosting.n_features_in_), dtype=np.float32))
    return _boosted(parts, columns, float32_splits(fitted, Inputs.of(parts, columns)), start)


def _starts_constant(boosting: Any) -> bool:
    """Whether boosting starts from the same score for every input."""
    start = boosting.init_
    dummy = method_owner(start, "predict_proba") == "sklearn:DummyClassifier.predict_proba"
    dummy = (dummy and start.strategy != "stratified") or stock_name(start) == "DummyRegressor"
    return isinstance(start, str) or dummy


def _plain_used(parts: Parts, columns: Columns) -> Features:
    features = parts.features(columns)
    if not _starts_constant(parts.classifier):
        return features
    trees = [each.tree_ for each in parts.classifier.estimators_.ravel()]
    return [features[number] for number in split_on(trees)]


def _plain_ranks(parts: Parts, columns: Columns) -> Ranks:
    trees = [each.tree_ for each in parts.classifier.estimators_.ravel()]
    return float32_splits(trees, Inputs.of(parts, columns)).ranks()


def _histogram(parts: Parts, columns: Columns) -> Ensemble:
    start = parts.classifier._baseline_prediction
    return _boosted(parts, columns, _histogram_splits(parts, columns), start)


def _histogram_splits(parts: Parts, columns: Columns) -> Splits:
    """It predicts from float64 values, never from their bins."""
    boosting, mapper = parts.classifier, parts.classifier._bin_mapper
    trees, sets = _histogram_trees(boosting)
    check_nodes(sum(len(tree.feature) for tree in trees))
    inputs = Inputs.of(_with_encoder(parts), columns)
    categorical = frozenset(np.flatnonzero(mapper.is_categorical_).tolist())
    values = {}
    for number in split_on(trees):
        seen = inputs.values(number).astype(float)
        if number in categorical:  # an unknown category goes the way of a missing value
            seen = np.where(np.isin(seen, mapper.bin_thresholds_[number]), seen, np.nan)
        values[number] = inputs.features[number].column, seen
    return Splits(trees, values, sets, categorical)


def _histogram_trees(boosting: Any) -> tuple[list[FittedTree], Mask]:
    """The trees, stage by stage, and `Splits.sets`."""
    trees, bits, sets_before = [], [], 0
    for predictor in (each for stage in boosting._predictors for each in stage):
        nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets
        feature = np.where(nodes["is_leaf"], -1, nodes["feature_idx"].astype(np.intp))
        set_number = nodes["bitset_idx"].astype(float) + sets_before
        threshold = np.where(nodes["is_categorical"], set_number, nodes["num_threshold"])
        children = nodes["left"].astype(np.intp), nodes["right"].astype(np.intp)
        missing_left = nodes["missing_go_to_left"].astype(bool)
        trees.append(FittedTree(feature, threshold, missing_left, *children, nodes["value"]))
        bits.append(bitsets[:, :, None] >> np.arange(32, dtype=np.uint32) & 1)
        sets_before += len(bitsets)
    return trees, np.concatenate(bits).reshape(-1, 256) > 0


def _with_encoder(parts: Parts) -> Parts:
    """The parts, with the classifier's built-in encoder of categories as a last step."""
    encoder = parts.classifier._preprocessor
    return parts if encoder is None else replace(parts, steps=[*parts.steps, encoder])


def _histogram_used(parts: Parts, columns: Columns) -> Features:
    features = _with_encoder(parts).features(columns)
    return [features[number] for number in split_on(_histogram_trees(parts.classifier)[0])]


def _is(parts: Parts, family: str) -> bool:
    return stock_name(parts.classifier) in (f"{family}Classifier", f"{family}Regressor")


READER = Reader(
    "gradient boosting",
    recognizes=lambda parts: _is(parts, "GradientBoosting"),
    forms={Ensemble: _plain},
    used=_plain_used,
    ranks=_plain_ranks,
)
HISTOGRAM_READER = Reader(
    "gradient boosting",
    recognizes=lambda parts: _is(parts, "HistGradientBoosting"),
    forms={Ensemble: _histogram},
    used=_histogram_used,
    ranks=lambda parts, columns: _histogram_splits(parts, columns).ranks(),
)
