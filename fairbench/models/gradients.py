"""How a model's loss changes with each column's level: for linear models and networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.core.threads import one_blas_thread
from fairbench.models.adapter import Model
from fairbench.models.answers import Scores, squashed
from fairbench.models.backends import Estimator
from fairbench.models.backends.regressor import Regressor
from fairbench.models.backends.torch_module import TorchModule, as_array
from fairbench.models.deciders import TableDecider
from fairbench.models.estimators import is_regressor, method_owner
from fairbench.models.lineage import stock_name
from fairbench.models.structure import Inputs, Parts, Unreadable, dense, is_linear
from fairbench.tables.columns import Codes, Column, decode

# From scores to the position of each row's label; or an `_OfScore`.
_Decide = Callable[[Scores], NDArray[Any]]
_ByInputs = Callable[[Scores, _Decide], Scores]

_BLOCK_CELLS = 2**17
# Each activation, and its derivative in terms of its output.
_ACTIVATIONS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "identity": (lambda x: x, lambda y: 1.0),
    "relu": (lambda x: np.maximum(x, 0), lambda y: y > 0),
    "tanh": (np.tanh, lambda y: 1 - y * y),
    "logistic": (lambda x: (1 + np.tanh(x / 2)) / 2, lambda y: y * (1 - y)),
}


class Gradients:
    """The gradient of cross-entropy against the model's own label, per level of each column.

    It is exact as far as the classifier's inputs. From there to a column, it follows how those
    inputs differ between the level below and the level above, which is exact too for evenly
    spaced numbers that a Pipeline only rescales. For a model `as_scores`, it is that of the score.
    """

    def __init__(self, model: Model, columns: Sequence[Column]) -> None:
        assert isinstance(model.decider, TableDecider)
        self._decide: _Decide = model.decider.positions
        if model.as_scores:
            self._decide = _OfScore(model)
        backend = model.backend.owner if isinstance(model.backend, Regressor) else model.backend
        if isinstance(backend, Estimator):
            try:
                parts = Parts.of(model)
                self._by_inputs = _by_layers(parts)
                inputs = Inputs.of(parts, columns)
            except Unreadable as error:
                raise _no_gradients(error.reason) from error
            self._owned, blocks = inputs.owned, inputs.blocks
        elif isinstance(backend, TorchModule):
            self._by_inputs = partial(_through_module, backend)
            self._owned = [backend.columns.get_indexer(column.parts) for column in columns]
            blocks = [backend.numbers(_levels(column)) for column in columns]
        else:
            raise _no_gradients("it is a function, whose inside cannot be seen")
        # For each column and each of its levels, the values of its inputs and their slopes.
        self._values = [each if isinstance(each, np.ndarray) else each.tocsr() for each in blocks]
        self._slopes = [_slopes(values) for values in self._values]
        self._width = sum(map(len, self._owned))

    def __call__(self, codes: Codes) -> NDArray[np.float64]:
        """Shape (n, columns), as `codes`."""
        gradients = np.empty(codes.shape)
        step = max(_BLOCK_CELLS // self._width, 16)
        for start in range(0, len(codes), step):
            levels = np.ascontiguousarray(codes[start : start + step].T)
            inputs = np.empty((self._width, levels.shape[1]))
            for owned, values, level in zip(self._owned, self._values, levels, strict=True):
                inputs[owned] = _rows(values, level).T
            by_input = self._by_inputs(inputs.T, self._decide).T
            for position, (owned, slopes) in enumerate(zip(self._owned, self._slopes, strict=True)):
                terms = by_input[owned] * _rows(slopes, levels[position]).T
                gradients[start : start + step, position] = terms.sum(axis=0)
        return gradients


@dataclass(frozen=True)
class _OfScore:
    """Stands for the decision, where the gradient is that of the model's score."""

    model: Model

    def __call__(self, scores: Scores) -> NDArray[Any]:
        """1 for each class that is part of the score, and otherwise 0."""
        chosen, classes = self.model.decider.score_classes, self.model.class_labels(scores.shape[1])
        return np.tile([float(label in (chosen or ())) for label in classes], (len(scores), 1))


def _through_module(backend: TorchModule, numbers: Scores, decide: _Decide) -> Scores:
    import torch

    inputs, outputs = backend.forward(numbers, traced=True)
    if getattr(outputs, "grad_fn", None) is not None:
        values = as_array(outputs)
        by_values = _by_logits if backend.are_logits(values) else _by_probabilities
        if backend.gives == "scores":
            by_values = _by_score
        by_outputs = torch.from_numpy(by_values(values, decide)).to(outputs).reshape(outputs.shape)
        (gradients,) = torch.autograd.grad(outputs, inputs, by_outputs, allow_unused=True)
        if gradients is not None:
            return as_array(gradients)
    raise _no_gradients("the module's output is cut off from its input")


@one_blas_thread()
def _through_layers(
    weights: list[Scores],
    biases: list[Scores],
    activation: str,
    inputs: Scores,
    decide: _Decide,
    *,
    regresses: bool = False,
) -> Scores:
    """For dense layers that end in logits or a prediction; weights of shape (inputs, outputs)."""
    by_last = _by_score if regresses else _by_logits
    activate, derivative = _ACTIVATIONS[activation]
    outputs = [inputs]
    for weight, bias in zip(weights[:-1], biases, strict=False):
        outputs.append(activate(outputs[-1] @ weight + bias))
    gradients = by_last(outputs[-1] @ weights[-1] + biases[-1], decide) @ weights[-1].T
    for weight, output in zip(weights[-2::-1], outputs[:0:-1], strict=True):
        gradients = (gradients * derivative(output)) @ weight.T
    return np.asarray(gradients)


def _by_layers(parts: Parts) -> _ByInputs:
    classifier, predict = parts.classifier, method_owner(parts.classifier, "predict")
    if parts.thresholder is not None:
        threshold = Parameter("threshold", python="fb.Model(estimator, data, threshold=...)")
        wrapper = type(parts.thresholder).__name__
        raise _no_gradients(f"a {wrapper} hides them, which ", threshold, " does not")
    if predict == "fairbench:NetworkClassifier.predict":
        linear = [layer for layer in classifier.network_ if hasattr(layer, "weight")]
        weights = [as_array(layer.weight).T for layer in linear]
        biases = [as_array(layer.bias).ravel() for layer in linear]
        weights[0] = weights[0] / classifier.spread_[:, None]
        biases[0] = biases[0] - classifier.center_ @ weights[0]
        return partial(_through_layers, weights, biases, "relu")
    unbent = predict == "sklearn:MLPRegressor.predict" and classifier.out_activation_ == "identity"
    if unbent or predict == "sklearn:MLPClassifier.predict":
        layers = classifier.coefs_, classifier.intercepts_, classifier.activation
        return partial(_through_layers, *layers, regresses=unbent)
    if is_regressor(classifier) and stock_name(classifier) and hasattr(classifier, "coef_"):
        weights = [dense(classifier.coef_).reshape(-1, 1)]
        if getattr(classifier, "_base_loss", None) is None:  # a link function would bend it
            return partial(_through_layers, weights, [np.zeros(1)], "identity", regresses=True)
    # An SVC of more classes has weights for each pair of them, which are no logits.
    pairwise = predict == "sklearn:BaseSVC.predict" and len(classifier.classes_) > 2
    if is_linear(classifier) and not pairwise:
        weights = [np.atleast_2d(dense(classifier.coef_)).T]
        return partial(_through_layers, weights, [classifier.intercept_], "identity")
    raise _no_gradients(f"{type(classifier).__name__} is no linear model or network")


def _by_logits(logits: Scores, decide: _Decide) -> Scores:
    """The loss's gradient by the logits, one or one per class."""
    single = logits.shape[1] == 1
    errors = squashed(np.hstack([np.zeros_like(logits), logits]) if single else logits)
    if isinstance(decide, _OfScore):
        chosen = decide(errors)
        errors *= chosen - (chosen * errors).sum(axis=1, keepdims=True)
    else:
        decided = np.arange(len(errors)), decide(errors)
        errors[decided] = 0
        errors[decided] = -errors.sum(axis=1)  # p - 1 would round to 0 for a confident model
    return errors[:, 1:] if single else errors


def _by_probabilities(values: Scores, decide: _Decide) -> Scores:
    """The loss's gradient by the probabilities, one or one per class."""
    single = values.shape[1] == 1
    scores = np.hstack([1 - values, values]) if single else values
    if isinstance(decide, _OfScore):
        return np.diff(decide(scores)) if single else decide(scores)
    decided = np.arange(len(scores)), decide(scores)
    errors = np.zeros(scores.shape)
    errors[decided] = -1 / np.maximum(scores[decided], 1e-30)
    return np.diff(errors) if single else errors


def _by_score(values: Scores, decide: _Decide) -> Scores:
    """A lone score on no known scale has no cross-entropy. The loss grows toward the threshold."""
    if isinstance(decide, _OfScore):
        return np.ones(values.shape)
    reached = decide(np.hstack([values, values])) == decide(np.full((1, 2), np.inf))
    return np.where(reached[:, None], -1.0, 1.0)


def _no_gradients(*reason: str | Parameter) -> InputError:
    return InputError(
        "This method needs gradients, and the model has none: ",
        *reason,
        ". Pass a torch module, an mlp or a linear model, or choose a method that needs only "
        "labels, such as ",
        Parameter("method", "'frontier'", "'frontier'"),
        ".",
    )


def _levels(column: Column) -> Any:
    return decode([column], np.arange(len(column.levels))[:, None], column.parts)


def _slopes(values: Any) -> Any:
    """Central differences down the levels; one-sided at either end and beside a missing value."""
    from scipy import sparse

    levels = np.arange(values.shape[0])
    known = np.isfinite(np.asarray(values.sum(axis=1)).ravel())
    above, below = np.minimum(levels + 1, levels[-1]), np.maximum(levels - 1, 0)
    above, below = (np.where(known[near] & known, near, levels) for near in (above, below))
    change = values[above].astype(float) - values[below]
    slopes = sparse.diags_array(1 / np.maximum(above - below, 1)) @ change
    return np.nan_to_num(slopes) if isinstance(slopes, np.ndarray) else slopes.tocsr()


def _rows(block: Any, which: NDArray[np.integer]) -> Scores:
    return block.take(which, axis=0) if isinstance(block, np.ndarray) else dense(block[which])
