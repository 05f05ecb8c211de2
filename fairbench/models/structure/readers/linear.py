"""A scikit-learn linear regressor or classifier of two classes, as a sum of one term per column."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.models.answers import squashed
from fairbench.models.estimators import is_logistic, is_regressor, method_owner
from fairbench.models.lineage import Features, Unreadable, stock_name
from fairbench.models.structure.forms import Cells, Floats, Margin, WeightedSum
from fairbench.models.structure.inputs import Inputs, Parts, dense
from fairbench.models.structure.levels import open_steps
from fairbench.models.structure.links import Link
from fairbench.models.structure.reader import Columns, Reader
from fairbench.models.structure.readers.sums import of_one_sum, scored_classes

NOT_FINITE = "some value of a column gives it a missing or an infinite input"
NOT_LOGISTIC = "its probabilities are not logistic"

_PREDICTS = ("sklearn:LinearClassifierMixin.predict", "sklearn:_RidgeClassifierMixin.predict")
_REGRESSORS = [
    f"sklearn:{owner}.predict"
    for owner in (
        *("LinearModel", "MultiOutputLinearModel", "BaseSGDRegressor", "BayesianRidge"),
        *("ARDRegression", "_GeneralizedLinearRegressor", "Ridge", "RidgeCV"),
    )
]
_OUTLIER = 1e6  # times the usual size of a sum's terms


def is_linear(classifier: Any) -> bool:
    """Whether a classifier predicts as a scikit-learn linear model or a linear SVC does."""
    predict = method_owner(classifier, "predict")
    if predict == "sklearn:BaseSVC.predict":
        return bool(classifier.kernel == "linear")
    return predict in _PREDICTS


def linear_classes(parts: Parts) -> int:
    """The number of classes of one of scikit-learn's own linear models; 0 for any other model."""
    classifier = parts.classifier
    return len(classifier.classes_) if stock_name(classifier) and is_linear(classifier) else 0


def _is_regression(parts: Parts) -> bool:
    """Whether it is one of scikit-learn's own linear regressors, with one target."""
    model = parts.classifier
    linear = stock_name(model) and method_owner(model, "predict") in _REGRESSORS
    return bool(linear) and np.size(model.intercept_) == 1 == len(np.atleast_2d(dense(model.coef_)))


def is_libsvm(classifier: Any) -> bool:
    """Whether it adds up a product for each support vector, and not one for each weight."""
    return hasattr(classifier, "support_vectors_")


def arithmetic_type(classifier: Any, inputs: Inputs) -> np.dtype[Any]:
    """The float type in which a linear model adds up."""
    dtypes = (block.dtype for block in inputs.blocks if block.shape[1])
    return np.result_type(np.float32, classifier.coef_.dtype, *dtypes)


def with_a_weight(parts: Parts, columns: Columns) -> Features:
    """The inputs that have a weight. libsvm's rounding may depend on the others too."""
    features = parts.features(columns)
    if is_libsvm(parts.classifier):
        return features
    weighted = np.atleast_2d(dense(parts.classifier.coef_)).any(axis=0)
    return [features[number] for number in np.flatnonzero(weighted).tolist()]


def weighted_sum(parts: Parts, columns: Columns) -> WeightedSum:
    return _weighted_sum(parts, columns, Inputs.of(parts, columns), only_levels=True)


def _margins(parts: Parts, columns: Columns) -> list[Margin]:
    inputs, weights = Inputs.of(parts, columns), _weights(parts.classifier)
    used = {feature.column for feature in with_a_weight(parts, columns)}
    only_levels = not any(open_steps(columns[position]).any() for position in used)
    total = _weighted_sum(parts, columns, inputs, only_levels=only_levels)
    return [Margin(total, [inputs.swings(position, weights) for position in range(len(columns))])]


def _weighted_sum(
    parts: Parts, columns: Columns, inputs: Inputs, *, only_levels: bool
) -> WeightedSum:
    """The classifier's decision value, less the value from which it gives its second class.

    For a model `as_scores`, it is the value whose `link` is the score.
    """
    classifier, link, labels = parts.classifier, None, np.empty(0)
    weights, intercept = _weights(classifier), float(np.ravel(classifier.intercept_)[0])
    gross_weights, addends = _gross_weights(classifier, weights)
    terms, magnitudes = [], []  # of each level: what it adds, and the same before anything cancels
    for block, numbers in zip(inputs.blocks, inputs.owned, strict=True):
        terms.append(np.asarray(block @ weights[numbers], dtype=float))
        magnitudes.append(np.asarray(abs(block) @ gross_weights[numbers]))
    size = abs(intercept) + sum(magnitude.max() for magnitude in magnitudes)
    if not math.isfinite(size):
        raise Unreadable(NOT_FINITE)
    radii, slopes = _within_cells(weights, inputs, columns)

    dtype = arithmetic_type(classifier, inputs)
    eps = float(np.finfo(dtype).eps)
    if parts.model.as_scores:
        link, cut = _link(parts, eps), 0.0
        if scored_classes(parts, 2) == (0,):
            terms, intercept = [-each for each in terms], -intercept
    else:
        threshold = parts.threshold()
        labels = of_one_sum(parts, threshold)[1] if threshold else parts.model.class_labels(2)
        cut = least_giving(_second_class_test(parts, dtype), size)
    grain = _grain(intercept, weights, inputs) if only_levels and not (radii or link) else 0.0
    if size * eps < grain / 8 and not is_libsvm(classifier):
        # Every sum is an exact multiple of the grain, so the cut can go halfway between two.
        cut = (math.ceil(cut / grain) - 0.5) * grain
        return WeightedSum(terms, intercept - cut, 0.0, labels)
    # In any order, a float sum of n products errs by at most about n * eps / 2 of their magnitudes.
    # Twice the joint error of the model's sum and of ours is allowed.
    relative_error = 2 * (addends + 2) * eps
    usual = abs(intercept) + sum(float(np.median(magnitude)) for magnitude in magnitudes)
    slack = relative_error * (abs(intercept) + abs(cut))
    if link:
        slack, relative_error = slack + link.slack(abs(intercept)), relative_error + link.slack(0)
    for position, magnitude in enumerate(magnitudes):
        if magnitude.max() > _OUTLIER * usual > 0:  # its error must not blur all other totals
            radii[position] = radii.get(position, 0.0) + relative_error * magnitude
        else:
            slack += relative_error * magnitude.max()
    return WeightedSum(terms, intercept - cut, slack, labels, radii, slopes, link)


def _link(parts: Parts, eps: float) -> Link:
    """What makes the model's score of its decision value."""
    model = parts.classifier
    if is_regressor(model):
        link = type(getattr(getattr(model, "_base_loss", None), "link", None)).__name__
        return Link("exp" if link == "LogLink" else "identity", eps)
    logistic = is_logistic(model) or type(model).__name__ == "LinearDiscriminantAnalysis"
    if hasattr(model, "predict_proba") and not logistic:
        raise Unreadable(NOT_LOGISTIC)
    return Link("logistic", eps)


def least_giving(gives_second_class: Callable[[float], bool], size: float) -> float:
    """The least decision value that gives the second class, by bisection. None exceeds `size`."""
    low, high = -2 * size - 1, 2 * size + 1
    if gives_second_class(low):
        return low
    if not gives_second_class(high):
        return high
    for _ in range(128):
        middle = low / 2 + high / 2
        if middle in (low, high):
            break
        low, high = (low, middle) if gives_second_class(middle) else (middle, high)
    return high


def _weights(classifier: Any) -> Floats:
    return dense(classifier.coef_).ravel().astype(float)


def _gross_weights(classifier: Any, weights: Floats) -> tuple[Floats, int]:
    """Each input's weight before anything cancels, and how many numbers the model adds up.

    libsvm sums over its support vectors, which may be large where the weights are small.
    """
    if not is_libsvm(classifier):
        return abs(weights), len(weights)
    duals = abs(dense(classifier.dual_coef_)).ravel()
    gross = np.asarray(abs(classifier.support_vectors_).T @ duals, dtype=float).ravel()
    return gross, len(weights) + len(duals)


def _within_cells(
    weights: Floats, inputs: Inputs, columns: Columns
) -> tuple[dict[int, Floats], dict[int, float]]:
    """The `radii` and `slopes` of the continuous columns."""
    radii, slopes = {}, {}
    for position, column in enumerate(columns):
        if isinstance(column, Cells):
            used = [(inputs.features[n], weights[n]) for n in inputs.owned[position] if weights[n]]
            slope = float(sum(weight * feature.line[0] for feature, weight in used if feature.line))
            radii[position] = abs(slope) * np.diff(column.edges) / 2
            if not any(feature.jumps for feature, _ in used):
                slopes[position] = slope
    return radii, slopes


def _second_class_test(parts: Parts, dtype: Any) -> Callable[[float], bool]:
    """Whether the model gives its second class, as a function of the decision value."""
    classifier, threshold = parts.classifier, parts.threshold()
    if threshold is None:
        return (lambda value: value >= 0) if is_libsvm(classifier) else (lambda value: value > 0)
    least, positive, raw = threshold
    function = "raw" if raw else _link(parts, 0.0).function
    if function == "identity":
        return lambda value: bool(np.array(value, dtype) >= least)
    if function == "exp":
        return lambda value: bool(np.exp(np.array(min(value, 80), dtype)) >= least)

    def gives_second_class(value: float) -> bool:
        values = np.array([value], dtype=dtype)
        score = (values if positive else -values) if raw else squashed(values)[:, positive]
        return bool(score[0] >= least) == bool(positive)

    return gives_second_class


def _grain(intercept: float, weights: Floats, inputs: Inputs) -> float:
    """A power of two of which the intercept and every weight times input are multiples."""
    grains = [_common_power(np.array([intercept]))]
    for block, numbers in zip(inputs.blocks, inputs.owned, strict=True):
        values = block if isinstance(block, np.ndarray) else block.data
        if weights[numbers].any():
            grains.append(_common_power(weights[numbers]) * _common_power(values))
    return min(1.0, *grains)


def _common_power(values: NDArray[np.floating]) -> float:
    """The greatest power of two that divides all values; infinite if all are 0."""
    fractions, exponents = np.frexp(values[values != 0].astype(float))
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    lowest_bits = (mantissas & -mantissas).astype(float)
    return float(np.ldexp(lowest_bits, exponents - 53).min(initial=np.inf))


def _along(parts: Parts, columns: Columns, position: int) -> Features:
    pairs = zip(parts.features(columns), _weights(parts.classifier), strict=True)
    return [feature for feature, weight in pairs if weight and feature.column == position]


READER = Reader(
    "linear model",
    recognizes=lambda parts: linear_classes(parts) == 2 or _is_regression(parts),
    forms={WeightedSum: weighted_sum},
    used=with_a_weight,
    along=_along,
    margins=_margins,
)
