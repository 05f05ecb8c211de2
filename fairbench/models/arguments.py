"""Checking the arguments of `Model`, and settling what they leave to the model and the table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, show, unknown
from fairbench.core.messages import Message, Parameter, bare
from fairbench.core.ranges import Number
from fairbench.models.backends import Backend, Function
from fairbench.models.deciders import TableDecider
from fairbench.tables.dataset import Dataset, favorable_labels


def chosen_features(data: Dataset, columns: Sequence[Any] | None) -> pd.Index:
    """The features that the model may be given, in their order."""
    features = data.features.columns
    if columns is None:
        return features
    if not pd.api.types.is_list_like(columns, allow_sets=False) or not len(columns):
        raise InputError(bare("columns"), f" must be a list of features, not {show(columns)}.")
    for name in columns:
        if not pd.api.types.is_hashable(name) or name not in features:
            raise unknown("feature", name, features)
    if (chosen := pd.Index(list(columns), tupleize_cols=False)).has_duplicates:
        raise InputError(bare("columns"), " names a feature twice. List each one once.")
    return chosen


def checked_missing(missing: Any) -> Any:
    """A number that stands for a missing value. Unlike other numbers, it may be NaN."""
    is_nan = isinstance(missing, float) and np.isnan(missing)
    return missing if missing is None or is_nan else Number().check("missing", missing)


def check_pos_label(threshold: float | None, pos_label: Any) -> None:
    """Refuse a `pos_label` that nothing would use."""
    if threshold is None and pos_label is not None:
        advice = Message(" has no effect without a threshold. Pass ", Parameter("threshold"))
        raise InputError(bare("pos_label"), advice, " too.")


def threshold_label(backend: Backend, decider: TableDecider, data: Dataset) -> Any:
    """The label that the threshold decides, once the model is seen to allow for one."""
    if backend.from_logits and decider.threshold == 0:
        raise InputError(
            "The threshold is on the probability that the model's logit or decision value stands "
            "for, so every row would reach 0. To decide from a logit of 0, pass ",
            Parameter("threshold", "0.5"),
            ".",
        )
    if backend.probabilities:
        Number(0, 1).check("threshold", decider.threshold)
    label = decider.pos_label
    if label is None:
        classes = decider.likely_classes(2)
        favorable = favorable_labels(data, classes)
        # A function's one score is taken as the favorable label's only if labels can refute that.
        unchecked = backend.lone_score or (isinstance(backend, Function) and data.labels is None)
        if len(favorable) != 1 or (unchecked and favorable[0] != classes[-1]):
            raise InputError(
                "Say which label the score is for, and the threshold decides, with ",
                Parameter("pos_label"),
                ".",
            )
        label = favorable[0]
    if decider.classes is not None and label not in decider.classes.tolist():
        raise unknown("class", label, decider.classes)
    return label
