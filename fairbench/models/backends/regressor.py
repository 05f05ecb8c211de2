"""A fitted regressor, whose predictions are compared as scores, or cut at a threshold."""

from typing import Any

import pandas as pd

from fairbench.core.errors import InputError
from fairbench.models.backends.base import Batch, Output, Stated, read_output
from fairbench.models.backends.method import Method
from fairbench.models.estimators import is_regressor
from fairbench.tables.dataset import Dataset


class Regressor(Method):
    """Its `predict` gives the one score."""

    def __init__(self, model: Any, features: pd.Index) -> None:
        super().__init__(model.predict, features)
        self.model, self.name = model, self.owner.name

    @staticmethod
    def accepts(model: Any) -> bool:
        return is_regressor(model)

    def adapt(self, data: Dataset, stated: Stated) -> None:
        stated.check_regressor(self.name)
        super().adapt(data, stated)

    def labels(self, batch: Batch) -> Output:
        output = read_output(self.model.predict(self._argument(batch)), batch)
        if output.scores is not None:
            raise InputError(
                f"The {self.name} predicts {output.scores.shape[1]} numbers a row. Pass a function "
                "that gives one of them, such as lambda rows: model.predict(rows)[:, 0]."
            )
        return output
