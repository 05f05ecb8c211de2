"""What a text model's output means. No table names its labels, so they are the model's own."""

import re
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, unknown
from fairbench.core.messages import Parameter, bare
from fairbench.core.ranges import Number
from fairbench.models.answers import Answer, Labels, Scores, best_class, label_set, thresholded
from fairbench.models.backends import Output
from fairbench.models.deciders import NO_SCORES
from fairbench.models.failures import Failure
from fairbench.models.record import Record

_ROUNDING = 0.0051  # of a probability, as when a service gives two decimals
_LEAST_BEST = 0.05  # the best of probabilities that add up to 1 is hardly ever below this


class TextDecider:
    """Answers with probabilities, for one class among several or for each label by itself.

    Attributes:
        pos_label: the class that the threshold is for; by default the model's second.
        multilabel: whether any number of labels can hold at once. None until that is known.
        wraps_multilabel: whether the model is a function that refers to a multi-label one.
    """

    classes = None  # each answer has its own
    score_classes: list[Any] | None = None  # as in `TableDecider`
    wraps_multilabel = False

    def __init__(self, threshold: float | None, pos_label: Any, multilabel: bool | None) -> None:
        self.threshold, self.pos_label, self.multilabel = threshold, pos_label, multilabel

    def answer(self, output: Output, record: Record) -> Answer:
        """The answer, or a `Failure` if the output is none."""
        numbers = (part for part in (output.scores, output.confidence) if part is not None)
        missing = output.labels is not None and pd.isna(output.labels).any()
        if missing or any(np.isnan(part).any() for part in numbers):
            raise Failure("The model gave a missing value or NaN. It must decide every text.")
        if output.confidence is not None:
            self._check_top_label(output.confidence)
        if output.scores is None:
            return self._by_labels(output)
        named = range(output.scores.shape[1]) if output.classes is None else output.classes
        classes = _objects(named)
        if self._is_multilabel(output.scores, named=output.classes is not None):
            return self._by_each_label(output.scores, classes)
        scores = _probabilities(output.scores)
        if self.threshold is None:
            labels = classes.take(best_class(scores)) if output.labels is None else output.labels
            return Answer(_objects(labels), scores, classes)
        positive = self._positive(classes, output.ordered)
        weights = np.where(np.arange(2) == positive, 1 - self.threshold, self.threshold)
        labels = classes.take(thresholded(scores, positive, self.threshold))
        return Answer(labels, scores, classes, weights=weights)

    def _check_top_label(self, confidence: Scores) -> None:
        """Refuse the top label alone, where others may hold or fail without changing it."""
        suspected = self.wraps_multilabel or (confidence < _LEAST_BEST).any()
        if self.multilabel or (self.multilabel is None and suspected):
            raise InputError(
                "The model gives only its top label, but its labels seem to hold or not each by "
                "itself. Have it give all their scores, or pass a Hugging Face pipeline as it is. "
                "If the highest score decides, pass ",
                _multilabel(False),
                ".",
            )

    def _positive(self, classes: Labels, ordered: bool) -> int:
        if len(classes) != 2:
            raise InputError(bare("threshold"), " is for a model of two classes. Leave it out.")
        Number(0, 1, strict=True).check("threshold", self.threshold)
        if self.pos_label is not None:
            if self.pos_label not in classes.tolist():
                raise unknown("class", self.pos_label, classes)
            return int(classes.tolist().index(self.pos_label))
        if ordered or all(re.fullmatch(r"(LABEL_)?\d|True|False", str(name)) for name in classes):
            return 1
        raise InputError(
            f"The model gives {listing(classes)} in no order. Say which of them the threshold is "
            "for, with ",
            Parameter("pos_label", python="fb.Model.of_texts(model, threshold, pos_label=...)"),
            ".",
        )

    def _is_multilabel(self, scores: Scores, *, named: bool) -> bool:
        """Whether each score is a probability by itself, as settled by the first batch to tell."""
        if self.multilabel is None and ((scores < 0) | (scores > 1)).any():
            self.multilabel = False
        excess = np.abs(scores.sum(axis=1) - 1).max(initial=0)
        if self.multilabel is None and excess > _ROUNDING * scores.shape[1]:
            if not named:
                raise InputError(
                    "The model's scores for a text lie between 0 and 1, but do not add up to 1. "
                    "If each label holds or not by itself, pass ",
                    _multilabel(True),
                    "; if the highest score decides, ",
                    _multilabel(False),
                    ".",
                )
            self.multilabel = True
        return bool(self.multilabel)

    def _by_each_label(self, scores: Scores, classes: Labels) -> Answer:
        if ((scores < 0) | (scores > 1)).any():
            raise InputError(
                "To be judged label by label, a model must give a probability for each. Put its "
                "logits through a sigmoid; or, if the highest score decides, pass ",
                _multilabel(False),
                ".",
            )
        if self.pos_label is not None:
            raise InputError(
                "A multi-label model's threshold is for all its labels. Leave out ",
                bare("pos_label"),
                ".",
            )
        cut = 0.5 if self.threshold is None else self.threshold
        Number(0, 1, strict=True).check("threshold", cut)
        labels = _objects([label_set(classes[holding]) for holding in scores >= cut])
        return Answer(labels, scores, classes, cut=cut)

    def _by_labels(self, output: Output) -> Answer:
        values = output.labels
        assert values is not None
        if self.threshold is not None:
            if values.dtype.kind not in "fiu":
                raise InputError(NO_SCORES)
            if self.pos_label not in (None, 1):
                raise unknown("class", self.pos_label, [1])
            margins = values.astype(float) - self.threshold
            return _by_margins(margins, 0.5 + np.tanh(abs(margins)) / 2, values)
        if values.dtype.kind != "f" or (values == values.round()).all():
            return Answer(_objects(values), confidence=output.confidence)
        if ((values < 0) | (values > 1)).any():
            raise InputError(
                "The model gave a single score outside 0 to 1. Say where it decides, with ",
                Parameter("threshold"),
                "; for a logit, that is 0.",
            )
        margins = values.astype(float) - 0.5
        return _by_margins(margins, 0.5 + abs(margins), values)


def _multilabel(value: bool) -> Parameter:
    return Parameter("multilabel", str(value), f"fb.Model.of_texts(model, multilabel={value})")


def _by_margins(margins: Scores, confidence: Any, values: Labels) -> Answer:
    """For one score a text: label 1 from the threshold on, and 0 below it."""
    labels = _objects((margins >= 0).astype(int))
    return Answer(labels, confidence=confidence, lone=values.astype(float))


def _probabilities(scores: Scores) -> Scores:
    """Probabilities as they are, and any other scores through a softmax."""
    sums = scores.sum(axis=1, keepdims=True)
    if (scores >= 0).all() and (np.abs(sums - 1) <= _ROUNDING * scores.shape[1]).all():
        return scores
    odds = np.exp(np.nan_to_num(scores - scores.max(axis=1, keepdims=True)))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _objects(labels: Any) -> Labels:
    return np.array(labels.tolist() if hasattr(labels, "tolist") else list(labels), object)
