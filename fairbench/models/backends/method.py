"""A fitted estimator's method that is passed as a function, such as `model.predict_proba`."""

from types import MethodType
from typing import Any

import pandas as pd

from fairbench.models.backends.base import Stated
from fairbench.models.backends.booster import Booster
from fairbench.models.backends.estimator import Estimator
from fairbench.models.backends.function import Function
from fairbench.models.estimators import is_regressor
from fairbench.tables.dataset import Dataset

_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


class Method(Function):
    """It answers as a function, and is given its columns and values as its classifier would be.

    Attributes:
        owner: the classifier's backend.
    """

    def __init__(self, model: Any, features: pd.Index) -> None:
        super().__init__(model, features)
        classifier = model.__self__
        self.owner = (Booster if Booster.accepts(classifier) else Estimator)(classifier, features)
        self.columns, self.by_position = self.owner.columns, self.owner.by_position
        self.lone_score = model.__name__ != "predict_proba"

    @staticmethod
    def accepts(model: Any) -> bool:
        if not isinstance(model, MethodType) or model.__name__ not in _METHODS:
            return False
        owner = model.__self__
        return hasattr(owner, "classes_") or Booster.accepts(owner) or is_regressor(owner)

    def adapt(self, data: Dataset, stated: Stated) -> None:
        self.owner.adapt(data, stated)
        self.notes = self.owner.notes

    def _argument(self, batch: pd.DataFrame) -> Any:
        return self.owner.prepared(batch)
