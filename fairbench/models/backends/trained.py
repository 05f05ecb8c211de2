"""Faster answers from the forests and SVMs that `train` made. Any other model is asked itself.

`python -m benchmarks shortcuts` measures the gain.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from fairbench.models.answers import Scores
from fairbench.models.backends.base import Output
from fairbench.models.backends.estimator import Estimator
from fairbench.models.svm import RadialKernel

_ROWS_PER_THREAD, _MOST_THREADS = 500, 8


class Trained(Estimator):
    """A marked `RandomForestClassifier` or two-class RBF `SVC`, alone or at a Pipeline's end."""

    def __init__(self, model: Any, features: pd.Index) -> None:
        super().__init__(model, features)
        *self._steps, self._classifier = _steps(model)
        is_forest = hasattr(self._classifier, "estimators_")
        self._kernel = None if is_forest else RadialKernel(self._classifier)

    @staticmethod
    def accepts(model: Any) -> bool:
        classifier = _steps(model)[-1]
        if "trained_by_fairbench" not in getattr(classifier, "__dict__", ()):
            return False
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.svm import SVC

        replaced = vars(model).keys() | vars(classifier).keys()
        if replaced & {"predict", "predict_proba", "decision_function"}:
            return False
        if type(classifier) is RandomForestClassifier:
            return classifier.n_jobs in (None, 1) and classifier.n_outputs_ == 1
        radial = type(classifier) is SVC and classifier.kernel == "rbf"
        if not radial or hasattr(classifier, "predict_proba") or len(classifier.classes_) != 2:
            return False
        return isinstance(classifier.support_vectors_, np.ndarray) and len(classifier.support_) > 0

    def labels(self, batch: pd.DataFrame) -> Output:
        return self.scores(batch)

    def _ask(self, method: str, frame: pd.DataFrame) -> Any:
        rows = self.prepared(frame)
        for step in self._steps:
            rows = step.transform(rows)
        numbers = _plain_numbers(self._classifier, rows, float if self._kernel else np.float32)
        if numbers is None:
            return getattr(self._classifier, method)(rows)
        if self._kernel is None:
            return _forest_probabilities(self._classifier, np.ascontiguousarray(numbers))
        values, unsure = self._kernel.decision_values(numbers)
        if unsure.any():
            values[unsure] = self._classifier.decision_function(rows[unsure])
        return values


def _steps(model: Any) -> list[Any]:
    if type(model).__module__ != "sklearn.pipeline" or not hasattr(model, "steps"):
        return [model]
    return [step for _, step in model.steps if step not in (None, "passthrough")] or [model]


def _plain_numbers(classifier: Any, rows: Any, dtype: DTypeLike) -> NDArray[Any] | None:
    """The rows as an array, if the classifier would take them just as they are.

    None for no rows, sparse ones, missing values, and other columns than it was fitted on.
    """
    if isinstance(rows, pd.DataFrame):
        names, dtypes = rows.columns.tolist(), rows.dtypes
        if names != list(getattr(classifier, "feature_names_in_", names)):
            return None
    elif isinstance(rows, np.ndarray):
        dtypes = [rows.dtype]
    else:
        return None
    if not all(isinstance(each, np.dtype) and each.kind in "fiub" for each in dtypes):
        return None
    numbers = np.asarray(rows, dtype)
    fits = len(numbers) and numbers.shape[1:] == (classifier.n_features_in_,)
    return numbers if fits and np.isfinite(numbers).all() else None


def _forest_probabilities(forest: Any, numbers: NDArray[np.float32]) -> Scores:
    """`predict_proba` to the bit, without joblib, which for 100 trees takes 6 ms a call."""
    parts = min(os.cpu_count() or 1, _MOST_THREADS, len(numbers) // _ROWS_PER_THREAD)
    if parts < 2:
        return _mean_vote(forest, numbers)
    first, *others = np.array_split(numbers, parts)
    with ThreadPoolExecutor(len(others)) as pool:
        votes = pool.map(partial(_mean_vote, forest), others)
        return np.concatenate([_mean_vote(forest, first), *votes])


def _mean_vote(forest: Any, numbers: NDArray[np.float32]) -> Scores:
    total = np.zeros((len(numbers), forest.n_classes_))
    votes = np.empty_like(total)
    for tree in forest.estimators_:
        leaves = tree.tree_.apply(numbers)
        total += tree.tree_.value[:, 0].take(leaves, axis=0, out=votes, mode="clip")
    return total / len(forest.estimators_)
