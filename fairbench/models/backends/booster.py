"""XGBoost's and LightGBM's `Booster`. Their scikit-learn classifiers are plain estimators."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, show
from fairbench.core.messages import Message, Parameter
from fairbench.models.backends.base import COLUMNS, Output, Stated
from fairbench.models.backends.estimator import Estimator
from fairbench.models.estimators import derives_from, method_owner
from fairbench.tables.dataset import Dataset

# The objectives whose lone score is the probability of label 1.
_LOGISTIC = {"binary:logistic", "reg:logistic", "binary", "cross_entropy"}


class Booster(Estimator):
    """It names no classes. They are numbered, and a lone score is that of label 1."""

    def __init__(self, model: Any, features: pd.Index) -> None:
        self._is_xgboost = derives_from(model, "xgboost", "Booster")
        super().__init__(model, features)
        if self._is_xgboost:
            objective = json.loads(model.save_config())["learner"]["objective"]["name"]
        else:
            objective = model.dump_model(num_iteration=1).get("objective", "").partition(" ")[0]
        self._is_logistic = objective in _LOGISTIC
        self.probabilities = self._is_logistic or objective.startswith("multi")
        self.lone_score = not self.probabilities
        self.regresses = self.lone_score and not objective.startswith("binary")

    @staticmethod
    def accepts(model: Any) -> bool:
        return any(derives_from(model, library, "Booster") for library in ("xgboost", "lightgbm"))

    def adapt(self, data: Dataset, stated: Stated) -> None:
        if not self._is_xgboost:
            return super().adapt(data, stated)
        super().adapt(data, stated._replace(missing=None))
        self.missing = stated.missing
        if self.missing is None:
            _check_zeros(self.model, data.frame[self.columns], by_position=self.by_position)
            self.missing = np.nan

    def labels(self, batch: pd.DataFrame) -> Output:
        output = super().labels(batch)
        if not self._is_logistic or output.labels is None:
            return output
        self.passes, chance = 1, output.labels.astype(float)
        return Output(None, np.column_stack([1 - chance, chance]))

    def _ask(self, method: str, frame: pd.DataFrame) -> Any:
        if method_owner(self.model, method) != "xgboost:Booster.predict":
            return super()._ask(method, frame)
        from xgboost import DMatrix

        missing = np.nan if self.missing is None else self.missing
        rows = DMatrix(self.prepared(frame), missing=missing, enable_categorical=True)
        return self.model.predict(rows)

    def _fitted_inputs(self, keeper: Any) -> tuple[Any, int | None]:
        if self._is_xgboost:
            return keeper.feature_names, keeper.num_features()
        return keeper.feature_name(), keeper.num_feature()


def _check_zeros(booster: Any, features: pd.DataFrame, *, by_position: bool) -> None:
    """Ask whether 0 meant missing, which a Booster does not keep, where its trees suggest so.

    That is where they have learned what to do with a missing value in a column that has zeros, and
    none missing: their splits send it different ways, or none of them parts the column's values.
    """
    splits = defaultdict(list)
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    for tree in trees.get("gbtree", trees)["model"].get("trees", ()):
        for node in np.flatnonzero(np.array(tree["left_children"]) >= 0):
            if not tree["split_type"][node]:
                split = tree["split_conditions"][node], tree["default_left"][node]
                splits[tree["split_indices"][node]].append(split)
    for place, found in splits.items():
        column, (cuts, sides) = features.iloc[:, place], np.transpose(found)
        if column.dtype.kind not in "fiub" or column.hasnans or column.all() or not column.any():
            continue
        if np.ptp(sides) or not ((cuts > column.min()) & (cuts <= column.max())).any():
            raise InputError(
                f"The Booster was fitted on missing values in {show(column.name)}, where the table "
                "has none, but zeros. If 0 stood for missing, as in a sparse matrix, pass ",
                Parameter("missing", "0", "fb.Model(model, data, missing=0)"),
                "; if not, ",
                Parameter("missing", "nan", "missing=np.nan"),
                ".",
                Message(" Or its columns stand in another order: ", COLUMNS, ".")
                if by_position
                else "",
            )
