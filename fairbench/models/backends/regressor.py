"""A fitted regressor, which a threshold on its predictions makes a classifier."""

from typing import Any

import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.models.backends.base import Batch, Output, Stated, read_output
from fairbench.models.backends.method import Method
from fairbench.models.estimators import is_regressor
from fairbench.tables.dataset import Dataset


class Regressor(Method):
    """Its `predict` gives the one score. It is only asked, and neither read nor trained again."""

    def __init__(self, model: Any, features: pd.Index) -> None:
        super().__init__(model.predict, features)
        self.model, self.name = model, self.owner.name

    @staticmethod
    def accepts(model: Any) -> bool:
        return is_regressor(model)

    def adapt(self, data: Dataset, stated: Stated) -> None:
        if stated.threshold is None:
            raise InputError(
                f"The {self.name} is a regressor. Say from which prediction on it decides, with ",
                Parameter("threshold", python="fb.Model(model, data, threshold=...)"),
                ".",
            )
        super().adapt(data, stated)

    def labels(self, batch: Batch) -> Output:
        return read_output(self.model.predict(self._argument(batch)), batch)
