"""XGBoost's estimators and its Booster, from the JSON in which it saves a model.

It computes in float32. A value goes left if it is below the threshold, and a category if it is not
in the split's set. What a sparse matrix does not store is missing.
"""

import json
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairbench.models.booster_files import to_best_round, xgboost_categories
from fairbench.models.lineage import Unreadable
from fairbench.models.structure.forms import Floats
from fairbench.models.structure.inputs import Inputs, Parts
from fairbench.models.structure.links import Function, Link
from fairbench.models.structure.readers.libraries import Boosted, category_columns, library_reader
from fairbench.models.structure.splits import FittedTree

_EPS = float(np.finfo(np.float32).eps)
_ERRORS = ("squarederror", "squaredlogerror", "pseudohubererror", "absoluteerror", "quantileerror")
_OBJECTIVES: dict[Function, tuple[str, ...]] = {
    "logistic": ("binary:logistic", "reg:logistic"),
    "softmax": ("multi:softprob", "multi:softmax"),
    "exp": ("count:poisson", "reg:gamma", "reg:tweedie"),
    "identity": ("binary:logitraw", *(f"reg:{error}" for error in _ERRORS)),
}


def _read(parts: Parts) -> Boosted:
    booster, missing = parts.classifier, parts.estimator.missing
    if hasattr(booster, "get_booster"):  # unlike a Booster, an estimator stops at its best round
        booster, missing = booster.get_booster(), booster.missing
        learner = to_best_round(booster)["learner"]
    else:
        learner = json.loads(booster.save_raw("json"))["learner"]
    objective, shape = learner["objective"]["name"], learner["learner_model_param"]
    function = next((name for name, known in _OBJECTIVES.items() if objective in known), None)
    if function is None:
        raise Unreadable(f"its objective {objective} is not known")
    boosting = learner["gradient_booster"]
    model = boosting.get("gbtree", boosting)["model"]
    if "trees" not in model:
        raise Unreadable("it has no trees")
    vectors = any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in model["trees"])
    if vectors or int(shape.get("num_target", 1)) > 1:
        raise Unreadable("its leaves or its predictions are vectors")

    sets: list[set[int]] = []
    weights = np.array(boosting.get("weight_drop", [1] * len(model["trees"])), "f4")  # for dart
    trees = [
        _tree(tree, weight, sets) for tree, weight in zip(model["trees"], weights, strict=True)
    ]
    link, start = Link(function, _EPS), np.ravel(json.loads(shape["base_score"])).astype("f4")
    base = np.broadcast_to(start, max(int(shape["num_class"]), 1)).astype(float)
    if function != "softmax":
        base = np.array([link.inverse(base[0])])
    # It takes the logit of the first score in float32, which loses digits near 1.
    error = 4 * _EPS / (1 - float(start[0])) if function == "logistic" else 0.0
    if "weight_drop" in boosting:  # each tree is added to the first score, and taken off again
        error += _EPS * len(trees) * (abs(base).max() + max(abs(t.value).max() for t in trees))
    categorical = {n for n, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    stand_in = float(np.float32(np.nan if missing is None else missing))
    apart = dict.fromkeys(range(int(shape["num_feature"])), stand_in)
    categories = partial(_categories, booster)
    inputs = categorical, categories, _seen, apart
    adds_to = model["tree_info"]
    return Boosted(trees, sets, *inputs, base, link, adds_to, error=error, sparse_missing=True)


def _tree(tree: dict[str, Any], weight: float, sets: list[set[int]]) -> FittedTree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    feature = np.where(left < 0, -1, tree["split_indices"])
    numbers = np.array(tree["split_conditions"], dtype=np.float32)  # a leaf's is its value
    threshold = np.nextafter(numbers, np.float32(-np.inf)).astype(float)
    missing_left = np.array(tree["default_left"], dtype=bool)
    spans = (tree.get(f"categories_{name}", ()) for name in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*spans, strict=True):
        threshold[node], missing_left[node] = len(sets), not missing_left[node]
        left[node], right[node] = right[node], left[node]
        sets.append(set(tree["categories"][start : start + size]))
    value = np.where(left < 0, numbers.astype(float) * weight, 0)
    return FittedTree(feature, threshold, missing_left, left, right, value)


def _categories(booster: Any, frame: pd.DataFrame) -> dict[Any, Any]:
    """Since version 3.1 it numbers categories as in training, and before that as they come."""
    fitted = {frame.columns[place]: kept for place, kept in xgboost_categories(booster).items()}
    return {name: fitted.get(name, frame[name].cat.categories) for name in category_columns(frame)}


def _seen(number: int, inputs: Inputs) -> Floats:
    return inputs.values(number, unstored=np.nan).astype(np.float32).astype(float)


READER = library_reader("xgboost", _read)
