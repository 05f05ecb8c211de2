"""What a model says of a batch of inputs, and the arithmetic on its scores."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[Any]
Scores = NDArray[np.floating]
Floats = NDArray[np.float64]

_LEAST_PROBABILITY = 1e-12  # for logarithms


class Answer(NamedTuple):
    """A model's answer to n inputs.

    Attributes:
        labels: its decisions, shape (n,).
        scores: shape (n, classes), if it gave any. A text model's are probabilities.
        classes: the label of each column of `scores`.
        confidence: the probability of each of `labels`, if the model says no more than that.
    """

    labels: Labels
    scores: Scores | None = None
    classes: Labels | None = None
    confidence: Floats | None = None

    def support(self, labels: Labels) -> tuple[Floats, Floats]:
        """Each input's probability of a given label, and its log odds against the best other."""
        if self.scores is None:
            confidence = 1.0 if self.confidence is None else self.confidence
            given = np.where(self.labels == labels, confidence, 1 - confidence)
            other = 1 - given
        else:
            is_given = self.classes == labels[:, None]
            given = (self.scores * is_given).sum(axis=1)
            other = np.where(is_given, 0, self.scores).max(axis=1)
        odds = np.maximum(given, _LEAST_PROBABILITY) / np.maximum(other, _LEAST_PROBABILITY)
        return given, np.log(odds)


def best_class(scores: Scores) -> NDArray[np.intp]:
    """The position of each row's highest score; the first one in a tie."""
    if scores.shape[1] == 2:  # several times faster than argmax over so short an axis
        return (scores[:, 1] > scores[:, 0]).astype(np.intp)
    return np.asarray(scores.argmax(axis=1))


def squashed(logits: Scores) -> Scores:
    """Probabilities from logits: the logistic function of one, or the softmax of several."""
    from scipy.special import expit, softmax

    if logits.ndim == 2 and logits.shape[1] > 1:
        return np.asarray(softmax(logits, axis=1))
    positive = expit(logits.ravel())
    return np.column_stack([1 - positive, positive])
