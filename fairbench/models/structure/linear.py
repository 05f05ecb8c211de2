"""A scikit-learn linear classifier, as a sum of one term per column."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.models.backends import is_logistic, squashed
from fairbench.models.structure.forms import (
    MOST_BOXES,
    Cells,
    Floats,
    Mask,
    Positions,
    Unreadable,
    WeightedSum,
    kinds_of,
)
from fairbench.models.structure.inputs import Inputs, Parts, dense
from fairbench.tables.columns import Column

_OUTLIER = 1e6  # times the usual size of a sum's terms


def weights_of(classifier: Any) -> tuple[Floats, float]:
    """The weights and the intercept. Raises `Unreadable` for more than two classes."""
    if len(classifier.classes_) != 2:
        raise Unreadable("it is a linear model of more than two classes")
    weights = dense(classifier.coef_).ravel().astype(float)
    return weights, float(np.ravel(classifier.intercept_)[0])


def single_cells(inputs: Inputs) -> tuple[list[Positions], list[Mask]]:
    """The `kinds` and `allowed` of one box for each distinct input, for a model of many classes.

    Its classes are no half-spaces, so it is read only where those boxes are few.
    """
    kinds = [
        kinds_of([inputs.values(number) for number in own], block.shape[0])
        for own, block in zip(inputs.owned, inputs.blocks, strict=True)
    ]
    sizes = [int(own.max()) + 1 for own in kinds]
    if math.prod(sizes) > MOST_BOXES:
        raise Unreadable(
            f"it is a linear model of more than two classes, on more than {MOST_BOXES:,} inputs"
        )
    cells, strides = np.arange(math.prod(sizes)), np.cumprod([1, *sizes[:-1]])
    pairs = zip(sizes, strides, strict=True)
    return kinds, [(cells // stride % size)[:, None] == np.arange(size) for size, stride in pairs]


def weighted_sum(parts: Parts, inputs: Inputs, columns: Sequence[Column]) -> WeightedSum:
    """The classifier's decision value less the value from which it gives its second class."""
    weights, intercept = weights_of(parts.classifier)
    pairs = list(zip(inputs.blocks, inputs.owned, strict=True))
    terms = [np.asarray(block @ weights[own], dtype=float) for block, own in pairs]
    gross, addends = _gross_weights(parts.classifier, weights)
    sizes = [np.asarray(abs(block) @ gross[own]) for block, own in pairs]
    size = abs(intercept) + sum(own.max() for own in sizes)
    if not math.isfinite(size):
        raise Unreadable("some value of a column gives it a gap or an infinite input")
    radii, slopes = _within_cells(weights, inputs, columns)

    dtypes = (block.dtype for block in inputs.blocks if block.shape[1])
    dtype = np.result_type(np.float32, parts.classifier.coef_.dtype, *dtypes)
    eps = float(np.finfo(dtype).eps)
    cut = least_positive(_gives_second_class(parts, dtype), size)
    grain = 0.0 if radii else _grain(intercept, weights, inputs)
    labels = parts.model.class_labels(2)
    if size * eps < grain / 8 and not hasattr(parts.classifier, "support_vectors_"):
        # Every sum is an exact multiple of the grain, so the cut can go halfway between two.
        cut = (math.ceil(cut / grain) - 0.5) * grain
        return WeightedSum(terms, intercept - cut, 0.0, labels)
    error = 2 * (addends + 2) * eps  # of a float sum, as a share of its terms' sizes
    usual = abs(intercept) + sum(float(np.median(own)) for own in sizes)
    slack = error * (abs(intercept) + abs(cut))
    for position, own in enumerate(sizes):
        if own.max() > _OUTLIER * usual > 0:  # its error must not blur everybody else's total
            radii[position] = radii.get(position, 0.0) + error * own
        else:
            slack += error * own.max()
    return WeightedSum(terms, intercept - cut, slack, labels, radii, slopes)


def _gross_weights(classifier: Any, weights: Floats) -> tuple[Floats, int]:
    """Each input's weight before anything cancels, and how many numbers the model adds up.

    libsvm sums over its support vectors, which may be large where the weights are small.
    """
    if not hasattr(classifier, "support_vectors_"):
        return abs(weights), len(weights)
    duals = abs(dense(classifier.dual_coef_)).ravel()
    gross = np.asarray(abs(classifier.support_vectors_).T @ duals, dtype=float).ravel()
    return gross, len(weights) + len(duals)


def _within_cells(
    weights: Floats, inputs: Inputs, columns: Sequence[Column]
) -> tuple[dict[int, Floats], dict[int, float]]:
    """The `radii` and `slopes` of the continuous columns."""
    radii, slopes = {}, {}
    for position, column in enumerate(columns):
        if isinstance(column, Cells):
            own = [(inputs.features[n], weights[n]) for n in inputs.owned[position] if weights[n]]
            slope = float(sum(weight * feature.line[0] for feature, weight in own if feature.line))
            radii[position] = abs(slope) * np.diff(column.edges) / 2
            if not any(feature.jumps for feature, _ in own):
                slopes[position] = slope
    return radii, slopes


def _gives_second_class(parts: Parts, dtype: Any) -> Callable[[float], bool]:
    """The model's decision as a function of its classifier's decision value."""
    classifier, stated = parts.classifier, parts.threshold()
    if stated is None:
        if hasattr(classifier, "support_vectors_"):
            return lambda value: value >= 0
        return lambda value: value > 0
    threshold, positive, raw = stated
    has_probabilities = hasattr(classifier, "predict_proba")
    logistic = is_logistic(classifier) or type(classifier).__name__ == "LinearDiscriminantAnalysis"
    if has_probabilities and not raw and not logistic:
        raise Unreadable("its threshold is on probabilities that are not logistic")

    def second(value: float) -> bool:
        values = np.array([value], dtype=dtype)
        score = (values if positive else -values) if raw else squashed(values)[:, positive]
        return bool(score[0] >= threshold) == bool(positive)

    return second


def least_positive(second: Callable[[float], bool], size: float) -> float:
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
