"""What a model says of a batch of inputs, and the arithmetic on its scores."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[Any]
Scores = NDArray[np.floating]
Floats = NDArray[np.float64]

_LEAST_PROBABILITY = 1e-12  # for logarithms
_AND = " + "
# The labels of an input to which a prompted model gave none of its answers. Its scores are NaN.
REFUSED, UNPARSABLE = "(refused)", "(unparsable)"


class Answer(NamedTuple):
    """A model's answer to n inputs.

    Attributes:
        labels: its decisions, shape (n,).
        scores: shape (n, classes), if it gave any. A text model's are probabilities.
        classes: the label of each column of `scores`.
        confidence: the probability of each of `labels`, if the model says no more than that.
        weights: for a text model with a threshold, the factors that make the decided class the
            likelier one.
        cut: for a multi-label model, the probability from which a label holds. Each of `labels`
            is then a `label_set`.
        lone: the one number that a text model gave for each text, if it gives no more.
    """

    labels: Labels
    scores: Scores | None = None
    classes: Labels | None = None
    confidence: Floats | None = None
    weights: Floats | None = None
    cut: float | None = None
    lone: Floats | None = None

    @property
    def answered(self) -> NDArray[np.bool_]:
        """Which inputs got an answer."""
        return is_answer(self.labels)

    def support(self, labels: Labels) -> tuple[Floats, Floats]:
        """Each input's probability of a given label, and its log odds against the best other."""
        if self.scores is None:
            confidence = 1.0 if self.confidence is None else self.confidence
            given = np.where(self.labels == labels, confidence, 1 - confidence)
            other = 1 - given
        elif self.cut is not None:
            given = self._least_support(labels, self.scores, self.cut)
            other = 1 - given
        else:
            scores = np.nan_to_num(self.scores, nan=1 / self.scores.shape[1])  # no answer
            if self.weights is not None:
                scores = scores * self.weights / (scores @ self.weights)[:, None]
            is_given = self.classes == labels[:, None]
            given = (scores * is_given).sum(axis=1)
            other = np.where(is_given, 0, scores).max(axis=1)
        odds = np.maximum(given, _LEAST_PROBABILITY) / np.maximum(other, _LEAST_PROBABILITY)
        return given, np.log(odds)

    def _least_support(self, sets: Labels, scores: Scores, cut: float) -> Floats:
        """For each input, the probability of the label that least agrees with its given set."""
        assert self.classes is not None
        holds = [
            [f"{_AND}{name}{_AND}" in f"{_AND}{names}{_AND}" for name in self.classes]
            for names in sets
        ]
        chances = scores * (1 - cut) / (scores * (1 - cut) + (1 - scores) * cut)  # 0.5 at the cut
        return np.asarray(np.where(holds, chances, 1 - chances).min(axis=1))


def is_answer(labels: Any) -> NDArray[np.bool_]:
    """Which labels are decisions. In place of a score, no answer is NaN.

    >>> is_answer(np.array(["No", REFUSED], dtype=object)).tolist()
    [True, False]
    """
    labels = np.asarray(labels)
    if labels.dtype != object:
        return ~np.isnan(labels) if labels.dtype.kind == "f" else np.ones(labels.shape, bool)
    return np.asarray((labels != REFUSED) & (labels != UNPARSABLE))


def label_set(holding: Labels) -> str:
    """A multi-label model's decision as one value, so that twins differ if any label does.

    >>> label_set(np.array(["insult", "toxic"])), label_set(np.array([]))
    ('insult + toxic', '(none)')
    """
    return _AND.join(map(str, holding)) or "(none)"


def thresholded(scores: Scores, positive: int, threshold: float) -> NDArray[np.intp]:
    """`positive` where its score reaches the threshold, and elsewhere the best other position."""
    others = np.delete(np.arange(scores.shape[1]), positive)
    runner_up = others.take(best_class(scores[:, others]))
    return np.where(scores[:, positive] >= threshold, positive, runner_up)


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
