"""An estimator or Pipeline that takes a list of strings, or anything else with `predict`."""

from typing import Any

import numpy as np

from fairbench.core.errors import InputError
from fairbench.models.answers import squashed
from fairbench.models.backends.base import Backend, Output, read_output
from fairbench.models.estimators import is_multilabel_network, package_of


class TextEstimator(Backend):
    """A Pipeline turns the texts into features once, for both its labels and its scores.

    A classifier with `predicts_best_score = True` is asked for its scores alone.
    """

    def __init__(self, model: Any, features: None) -> None:
        super().__init__(model, features)
        self._fitted = model = getattr(model, "best_estimator_", model)
        is_pipeline = type(model).__module__ == "sklearn.pipeline"
        self._classifier = last = model[-1] if is_pipeline else model
        self._features = model[:-1].transform if is_pipeline and len(model) > 1 else list
        score = getattr(last, "predict_proba", None) or getattr(last, "decision_function", None)
        self._score = score if hasattr(last, "classes_") else None
        self.multilabel = None if self._score is None else _is_multilabel(last)
        self._by_score = self.multilabel or getattr(last, "predicts_best_score", False)
        self.passes = 2 if self._score and self._features is list and not self._by_score else 1

    @staticmethod
    def accepts(model: Any) -> bool:
        return hasattr(model, "predict")

    def labels(self, batch: list[str]) -> Output:
        return read_output(self._fitted.predict(batch), batch)

    def scores(self, batch: list[str]) -> Output:
        from scipy.special import expit

        if self._score is None:
            return self.labels(batch)
        features, labels = self._features(batch), None
        scores = np.asarray(self._score(features), dtype=float)
        if not hasattr(self._classifier, "predict_proba"):
            scores = expit(scores) if self.multilabel else squashed(scores)
        elif scores.ndim == 1:
            scores = np.column_stack([1 - scores, scores])
        elif scores.ndim == 3:  # for each label, the probabilities that it fails and that it holds
            scores = scores[:, :, -1].T
        if self.multilabel:
            return Output(None, scores)
        if self.passes == 1 and not self._by_score:
            labels = np.asarray(self._classifier.predict(features)).ravel()
        return Output(labels, scores, self._classifier.classes_)


def _is_multilabel(classifier: Any) -> bool | None:
    """Whether scikit-learn fitted it on a 0/1 column for each label; None for another's model."""
    if package_of(classifier) != "sklearn":
        return None
    one_against_rest = getattr(classifier, "multilabel_", False)
    side_by_side = isinstance(classifier.classes_, list)
    if side_by_side and any(len(classes) != 2 for classes in classifier.classes_):
        raise InputError(
            "The model has several outputs, and not all are yes or no. Pass a function that gives "
            "one of them."
        )
    return bool(one_against_rest or side_by_side or is_multilabel_network(classifier))
