"""LightGBM's estimators and its Booster, from the text in which it saves a model.

That text ends at the best round, as its predictions do. A value goes left if it is at most the
threshold, and a category if it is in the split's set.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairbench.models.lineage import Unreadable
from fairbench.models.structure.forms import Floats
from fairbench.models.structure.inputs import Inputs, Parts
from fairbench.models.structure.links import Function, Link
from fairbench.models.structure.readers.libraries import Boosted, category_columns, library_reader
from fairbench.models.structure.splits import FittedTree

_ZERO = float(np.float32(1e-35))  # any value up to this size is 0 to it
_BY_SET, _MISSING_LEFT = 1, 2  # bits of a split's type. The next two say what is missing:
_NOTHING, _ZEROS = 0, 1
_OBJECTIVES: dict[Function, tuple[str, ...]] = {
    "logistic": ("binary", "cross_entropy"),
    "softmax": ("multiclass",),
    "exp": ("poisson", "gamma", "tweedie"),
    "identity": ("regression", "regression_l1", "huber", "fair", "quantile", "mape"),
}


def _read(parts: Parts) -> Boosted:
    booster = getattr(parts.classifier, "booster_", parts.classifier)
    text = booster.model_to_string().partition("\nend of trees")[0]
    header, *blocks = (
        dict(line.partition("=")[::2] for line in block.split("\n"))
        for block in text.split("\nTree=")
    )
    objective, *options = header.get("objective", "custom").split()
    function = next((name for name, known in _OBJECTIVES.items() if objective in known), None)
    if function is None or "sqrt" in options:
        raise Unreadable(f"its objective {' '.join([objective, *options])} is not known")
    if any(block.get("is_linear") == "1" for block in blocks):
        raise Unreadable("its leaves hold linear models")
    if getattr(parts.classifier, "pred_early_stop", False):
        raise Unreadable("it stops a prediction early")

    sets: list[set[int]] = []
    types: set[tuple[int, int]] = set()
    trees = [_tree(block, sets, types) for block in blocks]
    categorical = {feature for feature, kind in types if kind & _BY_SET}
    zeros = {feature for feature, kind in types if kind >> 2 == _ZEROS and not kind & _BY_SET}
    if any(feature in zeros and kind >> 2 != _ZEROS for feature, kind in types):
        raise Unreadable("only some of its trees take 0 for a missing value")
    sums = int(header["num_tree_per_iteration"])
    if "average_output" in header:  # a random forest
        trees = [tree._replace(value=tree.value * sums / len(trees)) for tree in trees]
    scale = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    inputs = categorical, partial(_categories, booster), _seen, dict.fromkeys(zeros, 0.0)
    boosted = Boosted(trees, sets, *inputs, np.zeros(sums), Link(function), scale=scale)
    # An estimator makes float64 of an array of objects, before its Booster sees it.
    return boosted._replace(whole=np.trunc, narrowed="iuO" if booster is parts.classifier else "iu")


def _tree(block: dict[str, str], sets: list[set[int]], types: set[tuple[int, int]]) -> FittedTree:
    """Its splits come first, and then its leaves, which as children are numbered from -1 down."""

    def read(name: str, dtype: type = int) -> Any:
        return np.array(block.get(name, "").split(), dtype=dtype)

    feature, kind = read("split_feature"), read("decision_type")
    threshold = read("threshold", float)
    types.update(zip(feature.tolist(), kind.tolist(), strict=True))
    # Where training saw no missing value, one is taken for 0. Among categories it goes right.
    missing_left = np.where(kind >> 2 == _NOTHING, threshold >= 0, kind & _MISSING_LEFT > 0)
    starts, words = read("cat_boundaries"), read("cat_threshold", np.int64)
    for node in np.flatnonzero(kind & _BY_SET):
        bits = words[slice(*starts[int(threshold[node]) :][:2]), None] >> np.arange(32) & 1
        threshold[node], missing_left[node] = len(sets), False
        sets.append(set(np.flatnonzero(bits).tolist()))
    children = (read(f"{side}_child") for side in ("left", "right"))
    left, right = (np.where(child < 0, len(feature) + ~child, child) for child in children)
    leaves = read("leaf_value", float)
    splits = feature, threshold, missing_left, left, right
    padded = (np.append(each, np.full(len(leaves), -1).astype(each.dtype)) for each in splits)
    return FittedTree._make([*padded, np.append(np.zeros(len(feature)), leaves)])


def _categories(booster: Any, frame: pd.DataFrame) -> dict[Any, Any]:
    names = category_columns(frame)
    stored = booster.pandas_categorical or [frame[name].cat.categories for name in names]
    return dict(zip(names, stored, strict=True))


def _seen(number: int, inputs: Inputs) -> Floats:
    values = inputs.values(number).astype(float)
    return np.where(abs(values) <= _ZERO, 0, values)


READER = library_reader("lightgbm", _read)
