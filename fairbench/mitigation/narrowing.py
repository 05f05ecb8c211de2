"""Fitting an estimator without some of its columns, by scikit-learn's and pandas' own parts.

Nothing here puts an object of fairbench's into a model, so the result unpickles without it.
"""

from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from fairbench.models.adapter import Model
from fairbench.models.estimators import parts_of
from fairbench.models.lineage import input_positions, stock_name, unwrap
from fairbench.models.structure import Parts, Unreadable
from fairbench.tables.dataset import Dataset

# Settings that hold a collection, and yet say nothing of the columns.
_NOT_BY_COLUMN = ("class_weight", "priors", "hidden", "hidden_layer_sizes", "eval_metric")


def narrowed(estimator: Any, original: Model, kept: list[Any], data: Dataset) -> Any:
    """An unfitted `estimator` for the `kept` columns; None if it may count on the others' places.

    A model that `verify` and `certify` can read then stays so, and a network keeps its gradients.
    """
    from sklearn.base import clone

    parts = Parts.of(original)
    try:
        parts.features(data.space.columns)
    except Unreadable:
        return None
    if _has_settings_by_column(parts.classifier):
        return None
    estimator = clone(estimator)
    selectors = [part for part in parts_of(estimator) if stock_name(part) == "ColumnTransformer"]
    if not selectors:
        return estimator
    if len(selectors) > 1 or not selects_columns(original.model):
        return None
    fitted = _first_step(original.model)
    given, by_name = input_positions(fitted), hasattr(fitted, "feature_names_in_")

    def remaining(branch: str) -> list[Any]:
        names = [name for place in given[branch] if (name := original.columns[place]) in kept]
        return names if by_name else list(map(kept.index, names))

    selectors[0].transformers = [
        (name, step, remaining(name)) for name, step, _ in selectors[0].transformers
    ]
    return estimator


def selects_columns(estimator: Any) -> bool:
    """Whether a fitted estimator begins with a `ColumnTransformer`."""
    return stock_name(_first_step(estimator)) == "ColumnTransformer"


def picks_its_columns(estimator: Any) -> bool:
    """Whether a fitted estimator takes a frame that has other columns too."""
    first = _first_step(estimator)
    return selects_columns(estimator) or isinstance(getattr(first, "func", None), itemgetter)


def behind_selection(fitted: Any, features: pd.DataFrame, *, array: bool) -> Any:
    """A Pipeline that picks the columns of `features` from any frame, for the `fitted` model."""
    from sklearn.compose import ColumnTransformer
    from sklearn.pipeline import Pipeline

    kept = [("kept", "passthrough", features.columns.tolist())]
    select = ColumnTransformer(kept, verbose_feature_names_out=False)
    select.set_output(transform="default" if array else "pandas")
    return Pipeline([("select", select.fit(features)), ("model", fitted)])


def behind_constants(
    fitted: Any, features: pd.DataFrame, constants: pd.DataFrame, *, array: bool
) -> Any:
    """A Pipeline that gives the `fitted` model the row of `constants` in place of those columns."""
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import FunctionTransformer

    kept = features.drop(columns=constants.columns)
    fill = {"right": constants, "how": "cross"}
    steps = [
        ("select", FunctionTransformer(itemgetter(kept.columns.tolist())).fit(kept)),
        ("fill", FunctionTransformer(pd.DataFrame.merge, kw_args=fill)),
        ("order", FunctionTransformer(itemgetter(features.columns.tolist()))),
    ]
    if array:
        steps.append(("array", FunctionTransformer(np.asarray)))
    return Pipeline([*steps, ("model", fitted)])


def _first_step(estimator: Any) -> Any:
    steps, classifier, _ = unwrap(estimator)
    first = [*steps, classifier][0]
    while stock_name(first) == "Pipeline":
        first = first[0]
    return first


def _has_settings_by_column(classifier: Any) -> bool:
    """As `categorical_features` and `monotone_constraints` are, which XGBoost takes as text too."""
    return any(
        value is not None and (pd.api.types.is_list_like(value) or "constraints" in name)
        for name, value in classifier.get_params().items()
        if name.rpartition("__")[2] not in _NOT_BY_COLUMN
    )
