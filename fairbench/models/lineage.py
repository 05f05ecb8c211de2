"""A scikit-learn model taken apart: its steps, and the column behind each of their outputs.

Only that lineage is read from a step. What the step does to a value is found by running it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Message, Parameter
from fairbench.models.estimators import is_patched
from fairbench.models.training import as_floats, as_text

_THRESHOLDERS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")
_MONOTONE = {np.log, np.log1p, np.log2, np.log10, np.exp, np.expm1, np.sqrt, np.cbrt, np.negative}
_MONOTONE |= {np.tanh, np.arctan, np.arcsinh, np.floor, np.ceil, np.rint, np.sign}
_TURNING_AT_0 = {np.absolute, np.square}


class Unreadable(InputError):
    """The model has no structure that can be relied on. `reason` completes "because ..."."""

    def __init__(self, *reason: str | Parameter) -> None:
        self.reason = Message(*reason)
        super().__init__(
            *("The model's structure cannot be read, because ", self.reason, ". Use "),
            *(Parameter("method", "'auto'"), ", which samples such a model."),
        )


@dataclass(frozen=True)
class Feature:
    """An output that depends on one column alone, and its shape if that column is continuous.

    Attributes:
        column: the column's position.
        line: slope and intercept, if the output is a straight line.
        jumps: if the output is flat but for jumps, the column's values at which they occur.
        turns: the column's values between which the output only rises or only falls; None if
            those are not known.
    """

    column: int
    line: tuple[float, float] | None = (1.0, 0.0)
    jumps: tuple[float, ...] | None = None
    turns: tuple[float, ...] | None = ()

    def scaled(self, factor: float, shift: float) -> "Feature":
        """This output times `factor`, plus `shift`."""
        if self.line is None:
            return self
        return replace(self, line=(self.line[0] * factor, self.line[1] * factor + shift))

    def curved(self) -> "Feature":
        """A monotone function of this output."""
        return replace(self, line=None)

    def bent(self) -> "Feature":
        """Any function of this output."""
        return replace(self, line=None, turns=None)

    def turning(self, at: Iterable[Any]) -> "Feature":
        """This output, for a step that treats some values apart."""
        numbers = list(_numbers(at))
        if self.turns is None or not numbers:
            return self
        # Worked back through a scaler, a single value could be missed by a rounding.
        return replace(self, turns=(*self.turns, *numbers) if self.line == (1, 0) else None)

    def cut(self, at: Iterable[float]) -> "Feature":
        """A monotone function of this output that changes only `at` some of its values."""
        if self.line is None:
            return self
        slope, intercept = self.line
        jumps = tuple((value - intercept) / slope for value in at)
        turns = None if self.turns is None else self.turns + jumps
        return Feature(self.column, None, jumps, turns)


Features = Sequence[Feature]


def _numbers(values: Iterable[Any]) -> Iterator[float]:
    """The numbers among values, also those in text, since a model may be given them as that."""
    for value in values:
        with suppress(TypeError, ValueError):
            if not math.isnan(number := float(value)):
                yield number


def stock_name(part: Any) -> str:
    """The class name of one of scikit-learn's own objects; "" for anything else.

    A subclass may override anything, so only scikit-learn's own classes are believed, and only
    with their own methods.
    """
    is_stock = type(part).__module__.startswith("sklearn.") and not is_patched(part)
    return type(part).__name__ if is_stock else ""


def unwrap(estimator: Any) -> tuple[list[Any], Any, Any]:
    """An estimator without its Pipelines and wrappers.

    Returns:
        The transformers in their order, the classifier that decides on their output, and the
        wrapper that moves its threshold, or None.
    """
    steps: list[Any] = []
    inner, thresholder = estimator, None
    while True:
        name = stock_name(inner)
        if name == "Pipeline":
            steps += [step for _, step in inner.steps[:-1] if step not in (None, "passthrough")]
            inner = inner.steps[-1][1]
        elif name.endswith("SearchCV"):
            inner = inner.best_estimator_
        elif name == "FrozenEstimator":
            inner = inner.estimator
        elif name in _THRESHOLDERS and thresholder is None:
            thresholder, inner = inner, getattr(inner, "estimator_", inner.estimator)
        else:
            return steps, inner, thresholder


def trace(step: Any, features: Features) -> Features:
    """The outputs of a fitted step that is given `features`. Raises `Unreadable`."""
    if step is None or isinstance(step, str):
        return [] if step == "drop" else features
    if (name := stock_name(step)) in _STEPS:
        return _STEPS[name](step, features)
    if name and hasattr(step, "get_support"):
        return _kept(features, step.get_support())
    raise Unreadable(f"its step {type(step).__name__} is not known to treat each column by itself")


def kept_positions(estimator: Any, count: int) -> set[int]:
    """The positions of an estimator's `count` columns, less those that its steps surely drop."""
    features: Features = [Feature(position) for position in range(count)]
    for step in _flattened(unwrap(estimator)[0]):
        try:
            features = trace(step, features)
        except Unreadable:  # from here on, any column that this step takes may count
            if stock_name(step) == "ColumnTransformer":
                features = [each for _, _, given in _branches(step, features) for each in given]
            break
    return {feature.column for feature in features}


def input_positions(column_transformer: Any) -> Mapping[str, Sequence[int]]:
    """By each transformer's name, the positions of the columns that it takes."""
    return dict(column_transformer._transformer_to_input_indices)  # noqa: SLF001


def _branches(step: Any, features: Features) -> Iterator[tuple[str, Any, Features]]:
    """A ColumnTransformer's transformers, each with its name and the features that it takes."""
    positions = input_positions(step)
    for name, inner, _ in step.transformers_:
        if not (isinstance(inner, str) and inner == "drop"):
            yield name, inner, [features[position] for position in positions[name]]


def _flattened(steps: Iterable[Any]) -> Iterator[Any]:
    for step in steps:
        if stock_name(step) == "Pipeline":
            yield from _flattened(inner for _, inner in step.steps)
        else:
            yield step


def _kept(features: Features, mask: Iterable[Any]) -> Features:
    return [feature for feature, keep in zip(features, mask, strict=True) if keep]


def _repeated(features: Features, outputs: Any) -> Features:
    counts = np.broadcast_to(outputs, len(features))
    return [each for each, count in zip(features, counts, strict=True) for _ in range(count)]


def _curved(features: Features) -> Features:
    return [feature.curved() for feature in features]


def _bent(features: Features) -> Features:
    return [feature.bent() for feature in features]


def _encoded(step: Any, features: Features) -> Features:
    """An encoder treats all numbers between two of its categories alike."""
    pairs = zip(features, step.categories_, strict=True)
    return [feature.turning(categories).curved() for feature, categories in pairs]


def _scaled(features: Features, factor: Any, shift: Any) -> Features:
    factors, shifts = (np.broadcast_to(each, len(features)).tolist() for each in (factor, shift))
    return [each.scaled(*line) for each, *line in zip(features, factors, shifts, strict=True)]


def _standardized(features: Features, center: Any, scale: Any) -> Features:
    scale = 1.0 if scale is None else scale
    return _scaled(features, 1 / scale, 0.0 if center is None else -center / scale)


def _clipped(step: Any, features: Features) -> Features:
    return _curved(features) if getattr(step, "clip", False) else features


def _pipeline(step: Any, features: Features) -> Features:
    for _, inner in step.steps:
        features = trace(inner, features)
    return features


def _side_by_side(step: Any, parts: Iterable[tuple[str, Any, Features]]) -> Features:
    weights = step.transformer_weights or {}
    outputs: list[Feature] = []
    for name, inner, given in parts:
        if given:
            traced, weight = trace(inner, given), weights.get(name, 1.0)
            outputs += _scaled(traced, weight, 0.0) if weight else [f.cut([]) for f in traced]
    return outputs


def _missing_flags(step: Any, features: Features) -> Features:
    return [features[place].turning([step.missing_values]).cut([]) for place in step.features_]


def _imputer(step: Any, features: Features) -> Features:
    features = [feature.turning([step.missing_values]) for feature in features]
    filled = _kept(features, step.keep_empty_features | ~pd.isna(step.statistics_))
    return [*filled, *(_missing_flags(step.indicator_, features) if step.add_indicator else [])]


def _bins(step: Any, features: Features) -> Features:
    outputs: list[Feature] = []
    for feature, edges, count in zip(features, step.bin_edges_, step.n_bins_, strict=True):
        binned = feature.cut(edges[1:-1])
        if step.encode == "ordinal":
            outputs.append(binned)
        else:  # a bin's flag rises and falls, and only on a line is it known where
            outputs += [binned if feature.line else binned.bent()] * count
    return outputs


def _function(step: Any, features: Features) -> Features:
    from sklearn.utils import check_array

    if step.func is None or step.func is as_floats:
        return features
    if isinstance(step.func, np.ufunc) and step.func in _MONOTONE | _TURNING_AT_0:
        return _curved([each.turning([0] * (step.func in _TURNING_AT_0)) for each in features])
    if step.func is as_text or (isinstance(step.func, np.ufunc) and step.func.nin == 1):
        return _bent(features)
    if isinstance(step.func, partial) and step.func.func is check_array:
        return features  # as in histogram-based boosting's own encoder
    name = getattr(step.func, "__name__", type(step.func).__name__)
    raise Unreadable(f"its function {name} is not known to treat each column by itself")


# For each kind of step, its outputs from the fitted step (s) and the features that it is given (f).
_STEPS: dict[str, Callable[[Any, Features], Features]] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": lambda s, f: _side_by_side(s, _branches(s, f)),
    "FeatureUnion": lambda s, f: _side_by_side(s, ((n, t, f) for n, t in s.transformer_list)),
    "FrozenEstimator": lambda s, f: trace(s.estimator, f),
    "FunctionTransformer": _function,
    "SimpleImputer": _imputer,
    "MissingIndicator": _missing_flags,
    "StandardScaler": lambda s, f: _standardized(f, s.mean_ if s.with_mean else None, s.scale_),
    "RobustScaler": lambda s, f: _standardized(f, s.center_, s.scale_),
    "MinMaxScaler": lambda s, f: _clipped(s, _scaled(f, s.scale_, s.min_)),
    "MaxAbsScaler": lambda s, f: _clipped(s, _standardized(f, None, s.scale_)),
    "QuantileTransformer": lambda s, f: _curved(f),
    "PowerTransformer": lambda s, f: _curved(f),
    "SplineTransformer": lambda s, f: _repeated(_bent(f), s.n_features_out_ // len(f)),
    "OrdinalEncoder": _encoded,
    "OneHotEncoder": lambda s, f: _repeated(_encoded(s, f), s._n_features_outs),  # noqa: SLF001
    "TargetEncoder": lambda s, f: _repeated(_encoded(s, f), len(s.encodings_) // len(f)),
    "KBinsDiscretizer": _bins,
    "Binarizer": lambda s, f: [feature.cut([s.threshold]) for feature in f],
}
