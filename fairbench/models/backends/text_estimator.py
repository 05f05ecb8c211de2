"""An estimator or Pipeline that takes a list of strings, or anything else with `predict`."""

from typing import Any

import numpy as np

from fairbench.models.backends.base import Backend, Output, read_output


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
        self._by_score = getattr(last, "predicts_best_score", False)
        self.passes = 2 if self._score and self._features is list and not self._by_score else 1

    @staticmethod
    def accepts(model: Any) -> bool:
        return hasattr(model, "predict")

    def labels(self, batch: list[str]) -> Output:
        return read_output(self._fitted.predict(batch), batch)

    def scores(self, batch: list[str]) -> Output:
        if self._score is None:
            return self.labels(batch)
        features, labels = self._features(batch), None
        scores = np.asarray(self._score(features), dtype=float)
        if scores.ndim == 1:  # the second class's logit
            scores = np.column_stack([0 * scores, scores])
        if self.passes == 1 and not self._by_score:
            labels = np.asarray(self._classifier.predict(features)).ravel()
        return Output(labels, scores, self._classifier.classes_)
