"""A scikit-learn linear classifier, as a sum of one term per column."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.models.backends import _is_logistic, squashed
from fairbench.models.structure.forms import Cells, Floats, Unreadable, WeightedSum
from fairbench.models.structure.inputs import Inputs, Parts
from fairbench.tables.columns import Column


def weights_of(classifier: Any) -> tuple[Floats, float]:
    """The weights and the intercept. Raises `Unreadable` for more than two classes."""
    if len(classifier.classes_) != 2:
        raise Unreadable("it is a linear model of more than two classes")
    weights = _dense(classifier.coef_).ravel().astype(float)
    return weights, float(np.ravel(classifier.intercept_)[0])


def weighted_sum(parts: Parts, inputs: Inputs, columns: Sequence[Column]) -> WeightedSum:
    """The classifier's decision value less the value from which it gives its second class."""
    weights, intercept = weights_of(parts.classifier)
    pairs = list(zip(inputs.blocks, inputs.owned, strict=True))
    terms = [np.asarray(block @ weights[own], dtype=float) for block, own in pairs]
    size = abs(intercept) + sum((abs(block) @ abs(weights[own])).max() for block, own in pairs)
    if not math.isfinite(size):
        raise Unreadable("some value of a column gives it a gap or an infinite input")
    radii, slopes = {}, {}
    for position, column in enumerate(columns):
        if isinstance(column, Cells):
            own = [(inputs.features[n], weights[n]) for n in inputs.owned[position] if weights[n]]
            slope = float(sum(weight * feature.line[0] for feature, weight in own if feature.line))
            radii[position] = abs(slope) * np.diff(column.edges) / 2
            if not any(feature.jumps for feature, _ in own):
                slopes[position] = slope

    single = any(block.dtype == np.float32 for block in inputs.blocks)
    eps = float(np.finfo(np.float32 if single else float).eps)
    cut = _least_positive(_gives_second_class(parts, np.float32 if single else np.float64), size)
    grain = 0.0 if radii else _grain(intercept, weights, inputs)
    labels = parts.model._named(2)
    if size * eps < grain / 8 and not hasattr(parts.classifier, "support_vectors_"):
        # Every sum is an exact multiple of the grain, so the cut can go halfway between two.
        cut = (math.ceil(cut / grain) - 0.5) * grain
        return WeightedSum(terms, intercept - cut, 0.0, labels)
    slack = 2 * (len(weights) + 2) * eps * (size + abs(cut))
    if hasattr(parts.classifier, "support_vectors_"):  # libsvm sums over these, not over weights
        slack *= 1 + float(abs(_dense(parts.classifier.dual_coef_)).sum())
    return WeightedSum(terms, intercept - cut, slack, labels, radii, slopes)


def _gives_second_class(parts: Parts, dtype: Any) -> Callable[[float], bool]:
    """The model's decision as a function of its classifier's decision value."""
    model, classifier, wrapper = parts.model, parts.classifier, parts.thresholder
    has_probabilities = hasattr(classifier, "predict_proba")
    threshold: Any
    if model.threshold is not None:
        threshold, positive = model.threshold, model._named(2).tolist().index(model.pos_label)
        raw = False
    elif wrapper is not None:
        threshold = getattr(wrapper, "best_threshold_", getattr(wrapper, "threshold", None))
        label = wrapper._get_curve_scorer()._get_pos_label() if hasattr(wrapper, "cv") else None
        label = getattr(wrapper, "pos_label", label)
        positive = 1 if label is None else classifier.classes_.tolist().index(label)
        raw = wrapper.response_method == "decision_function" or not has_probabilities
        threshold = (0.0 if raw else 0.5) if isinstance(threshold, str) else threshold
    elif hasattr(classifier, "support_vectors_"):
        return lambda value: value >= 0
    else:
        return lambda value: value > 0
    logistic = _is_logistic(classifier) or type(classifier).__name__ == "LinearDiscriminantAnalysis"
    if has_probabilities and not raw and not logistic:
        raise Unreadable("its threshold is on probabilities that are not logistic")

    def second(value: float) -> bool:
        values = np.array([value], dtype=dtype)
        score = (values if positive else -values) if raw else squashed(values)[:, positive]
        return bool(score[0] >= threshold) == bool(positive)

    return second


def _least_positive(second: Callable[[float], bool], size: float) -> float:
    """The least decision value that gives the second class, by bisection."""
    low, high = -2 * size - 1, 2 * size + 1
    if second(low) or not second(high):
        return low if second(low) else high
    for _ in range(128):
        middle = low / 2 + high / 2
        if middle in (low, high):
            break
        low, high = (low, middle) if second(middle) else (middle, high)
    return high


def _grain(intercept: float, weights: Floats, inputs: Inputs) -> float:
    """A power of two of which the intercept and every weight times input are multiples."""
    grains = [_common_power(np.array([intercept]))]
    for block, own in zip(inputs.blocks, inputs.owned, strict=True):
        values = block if isinstance(block, np.ndarray) else block.data
        if weights[own].any():
            grains.append(_common_power(weights[own]) * _common_power(values))
    return min(1.0, *grains)


def _common_power(values: NDArray[np.floating]) -> float:
    """The greatest power of two that divides all values; infinite if all are 0."""
    fractions, exponents = np.frexp(values[values != 0].astype(float))
    whole = np.ldexp(fractions, 53).astype(np.int64)
    return float(np.ldexp((whole & -whole).astype(float), exponents - 53).min(initial=np.inf))


def _dense(values: Any) -> NDArray[np.floating]:
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values)
