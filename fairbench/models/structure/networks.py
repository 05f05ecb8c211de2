"""The form of a ReLU network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairbench.models.answers import best_class, squashed, thresholded
from fairbench.models.lineage import Unreadable
from fairbench.models.structure.forms import Floats, Form, Mask
from fairbench.models.structure.inputs import Inputs

_FAR = 1e30  # a logit that none reaches


class Affine(NamedTuple):
    """weights @ x + bias, which a model may compute in several steps.

    Attributes:
        weights: shape (outputs, inputs).
        gross_weights, gross_bias: the same before anything cancels.
        roundings: how many of them a term can go through.
    """

    weights: Floats
    bias: Floats
    gross_weights: Floats
    gross_bias: Floats
    roundings: int

    @classmethod
    def of(cls, weights: ArrayLike, bias: ArrayLike = 0.0) -> Self:
        weights = np.array(weights, dtype=float)
        bias = np.broadcast_to(np.array(bias, dtype=float), len(weights))
        addends = int(np.count_nonzero(weights, axis=1).max())
        return cls(weights, bias, abs(weights), abs(bias), addends + 4)

    @classmethod
    def scaling(cls, center: ArrayLike, factor: ArrayLike, shift: ArrayLike = 0.0) -> "Affine":
        """(x - center) * factor + shift, with a `center` for each input."""
        ones = np.ones(np.size(center))
        centered = cls.of(np.diag(ones), -np.ravel(center))
        return centered.then(cls.of(np.diag(ones * np.ravel(factor)), np.ravel(shift)))

    def then(self, step: "Affine") -> "Affine":
        """This map, followed by `step`."""
        return Affine(
            step.weights @ self.weights,
            step.weights @ self.bias + step.bias,
            step.gross_weights @ self.gross_weights,
            step.gross_weights @ self.gross_bias + step.gross_bias,
            self.roundings + step.roundings,
        )

    def error(self, eps: float, more: float = 0.0) -> tuple[Floats, Floats]:
        """The weights and the bias that bound its float error, from the inputs' absolute values.

        Each rounding errs by eps / 2 at most, in whatever order a sum is taken.
        """
        relative = math.expm1(0.51 * eps * self.roundings + more)
        return relative * self.gross_weights, relative * self.gross_bias + 1e-30


class Chain:
    """A model's steps, gathered into affine layers with a ReLU between each two.

    Attributes:
        width: how many numbers the last step gives.
        eps: that of the floats in which the model computes.
        ending: "sigmoid", "softmax" or "log_softmax", if one of them is its last step.
    """

    def __init__(self, width: int, eps: float) -> None:
        self.width, self.eps, self.ending = width, eps, ""
        self._layers: list[Affine] = []
        self._open: Affine | None = None

    def then(self, step: Affine | str) -> Self:
        """Add an affine step, "relu" or an ending. Any other raises `Unreadable`."""
        if self.ending:
            raise Unreadable(f"its {self.ending} is not its last step, and is no ReLU")
        if isinstance(step, Affine):
            if step.weights.shape[1] != self.width or not np.isfinite(step.gross_bias).all():
                raise Unreadable("one of its layers does not fit the one before, or is not finite")
            self._open, self.width = self._open.then(step) if self._open else step, len(step.bias)
        elif step == "relu":
            self._layers, self._open = self.finished(), None
        elif step in ("sigmoid", "softmax", "log_softmax"):
            self.ending = step
        else:
            raise Unreadable(f"its {step} is no linear layer or ReLU")
        return self

    def finished(self) -> list[Affine]:
        """The layers so far."""
        return [*self._layers, self._open or Affine.of(np.eye(self.width))]


@dataclass(frozen=True, eq=False)
class ReluNetwork(Form):
    """Affine layers with a ReLU between each two, and an output for each class. The highest wins.

    A model with one output y is given the outputs 0 and y.

    Attributes:
        eps: that of the floats in which the model computes.
        labels: each output's label. None where the model answers with a score.
        positive: the outputs whose score is thresholded, or answered with.
        logits: whether that score is their probability by a softmax. If not, it is y itself.
        threshold: the score from which `positive` is decided. Below it the best other class is.
    """

    inputs: Inputs
    layers: Sequence[Affine]
    eps: float
    labels: NDArray[Any] | None
    positive: Sequence[int] = (1,)
    logits: bool = True
    threshold: float | None = None

    @property
    def score_error(self) -> float:
        """How far the model's last steps can move a score, or the lead of one output."""
        return 4 * (len(self.layers[-1].bias) + 4) * self.eps * self.logits

    def cuts(self) -> tuple[float, float]:
        """The log odds, or y, below which the threshold is surely missed and above which met."""
        assert self.threshold is not None
        error = self.score_error + 2 * self.eps * max(abs(self.threshold), 1)
        low, high = self.threshold - error, self.threshold + error
        return (_logit(low), _logit(high)) if self.logits else (low, high)

    def outputs(self, codes: NDArray[np.integer]) -> tuple[Floats, Floats]:
        """Each input's outputs, and how far the model's may be from them."""
        first, *others = self.layers
        errors, error = first.error(2 * self.eps)
        values: Any = first.bias
        for block, numbers, levels in zip(
            self.inputs.blocks, self.inputs.owned, codes.T, strict=True
        ):
            values = values + block[levels] @ first.weights[:, numbers].T
            error = error + abs(block[levels]) @ errors[:, numbers].T
        for layer in others:
            (errors, least), most = layer.error(2 * self.eps), np.maximum(values + error, 0)
            error = (error * (most > 0)) @ abs(layer.weights).T + most @ errors.T + least
            values = np.maximum(values, 0) @ layer.weights.T + layer.bias
        return values, error

    def contradicts(self, codes: NDArray[np.integer], labels: NDArray[Any]) -> Mask:
        values, error = self.outputs(codes)
        error = 2 * error.max(axis=1) + 2 * self.score_error
        scores = squashed(values) if self.logits else values
        score = scores[:, list(self.positive)].sum(axis=1)
        if self.labels is None:
            return np.asarray(~(abs(score - labels) <= error))
        decided, close = best_class(values), np.zeros(len(values), dtype=bool)
        if self.threshold is not None:
            decided = thresholded(scores, self.positive[0], self.threshold)
            close = abs(score - self.threshold) <= error + 2 * self.eps * abs(self.threshold)
            values = np.delete(values, self.positive, axis=1)
        close |= (values >= (values.max(axis=1) - error)[:, None]).sum(axis=1) > 1
        return np.asarray((self.labels[decided] != labels) & ~close)


def _logit(chance: float) -> float:
    return math.log(chance / (1 - chance)) if 0 < chance < 1 else math.copysign(_FAR, chance - 0.5)
