"""Folding each group's threshold into a logistic regression or a tree, so that it remains one.

`verify` and `certify` can then read the repaired model's structure. A regression gets an intercept
for each group; a tree first splits by group, and has a copy of itself on each side.
"""

import copy
from typing import Any

import numpy as np

from fairbench.mitigation.repaired import Scorer
from fairbench.mitigation.rows import Floats
from fairbench.models.backends import Estimator
from fairbench.models.estimators import is_logistic
from fairbench.models.structure import Parts, Unreadable, is_tree
from fairbench.tables.columns import Column
from fairbench.tables.dataset import Dataset


def folded(scorer: Scorer, cuts: dict[Any, float], other: float, data: Dataset) -> Any:
    """A Pipeline that favors above `cuts[group]`, a new group above `other`; or else None."""
    from scipy.special import logit
    from sklearn.compose import ColumnTransformer
    from sklearn.frozen import FrozenEstimator
    from sklearn.pipeline import Pipeline, make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    model, features, name = scorer.model, data.features, data.protected[0]
    plain = isinstance(model.backend, Estimator) and not model.backend.takes_array
    plain &= not getattr(model.backend, "casts", None)
    plain &= model.stated_classes is None and all(isinstance(column, str) for column in features)
    plain &= [type(each) for each in data.space.protected_columns] == [Column] and not data.bands
    if not plain or len(scorer.classes) != 2 or features[name].isna().any():
        return None
    try:
        parts = Parts.of(model)
        parts.features(data.space.columns)
    except Unreadable:
        return None
    tree = is_tree(parts.classifier)
    linear = hasattr(parts.classifier, "coef_") and is_logistic(parts.classifier)
    if not (tree or linear) or not all(0 < cut < 1 for cut in (*cuts.values(), other)):
        return None

    steps = FrozenEstimator(make_pipeline(*parts.steps)) if parts.steps else "passthrough"
    groups = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    prepare = ColumnTransformer([("inputs", steps, model.columns), ("group", groups, [name])])
    columns = list(dict.fromkeys([*model.columns, name]))
    try:
        prepare.fit(features[columns])
    except (TypeError, ValueError):  # the encoder refuses groups of mixed types
        return None
    order = prepare.named_transformers_["group"].categories_[0].tolist()
    # What to add to the log odds of the second class.
    shifts = logit([*(cuts[group] for group in order), other]) * (-1 if scorer.favorable[1] else 1)

    classifier = copy.deepcopy(parts.classifier)
    vars(classifier).pop("feature_names_in_", None)
    if tree:
        classifier.tree_ = _tree_by_group(classifier.tree_, shifts)
    else:
        classifier.coef_ = np.append(classifier.coef_, shifts[:-1] - shifts[-1])[None]
        classifier.intercept_ = classifier.intercept_ + shifts[-1]
    classifier.n_features_in_ += len(order)
    return Pipeline([("prepare", prepare), ("model", classifier)])


def _tree_by_group(tree: Any, shifts: Floats) -> Any:
    """A chain of splits on the groups' indicators, and after it a copy of `tree` for each shift."""
    state, splits = tree.__getstate__(), len(shifts) - 1
    roots = splits + tree.node_count * np.arange(len(shifts))
    chain = np.repeat(state["nodes"][:1], splits)
    chain["feature"], chain["threshold"] = tree.n_features + np.arange(splits), 0.5
    chain["left_child"], chain["right_child"] = [*range(1, splits), roots[-1]], roots[:-1]
    nodes, values = [chain], [np.repeat(state["values"][:1], splits, axis=0)]
    for root, shift in zip(roots, shifts, strict=True):
        copied, odds = state["nodes"].copy(), state["values"] * [1, np.exp(shift)]
        for side in ("left_child", "right_child"):
            copied[side] += root * (copied[side] >= 0)
        nodes.append(copied)
        values.append(odds / odds.sum(axis=2, keepdims=True))
    grown = type(tree)(tree.n_features + splits, tree.n_classes, 1)
    grown.__setstate__(
        {
            "max_depth": tree.max_depth + splits,
            "node_count": sum(map(len, nodes)),
            "nodes": np.concatenate(nodes, dtype=chain.dtype),
            "values": np.concatenate(values),
        }
    )
    return grown
