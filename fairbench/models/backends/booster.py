"""XGBoost's and LightGBM's `Booster`. Their scikit-learn classifiers are plain estimators."""

from typing import Any

import pandas as pd

from fairbench.models.backends.estimator import Estimator
from fairbench.models.estimators import derives_from, method_owner


class Booster(Estimator):
    @staticmethod
    def accepts(model: Any) -> bool:
        return any(derives_from(model, library, "Booster") for library in ("xgboost", "lightgbm"))

    def _ask(self, method: str, frame: pd.DataFrame) -> Any:
        takes_no_frame = method_owner(self.model, method) == "xgboost:Booster.predict"
        return super()._ask("inplace_predict" if takes_no_frame else method, frame)

    def _fitted_names(self, keeper: Any) -> Any:
        is_lightgbm = derives_from(keeper, "lightgbm", "Booster")
        return keeper.feature_name() if is_lightgbm else keeper.feature_names
