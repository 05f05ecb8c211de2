"""The Pipeline step that hides columns in the first release's pickles of repaired models."""

from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from fairbench.mitigation.repaired import with_constants


class Blank(TransformerMixin, BaseEstimator):
    """Give the next step `columns`, with the same value in every row of those in `constants`."""

    def __init__(self, columns: list[Any], constants: pd.DataFrame, array: bool = False) -> None:
        self.columns = columns
        self.constants = constants
        self.array = array

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        shown = [name for name in self.columns if name not in self.constants.columns]
        self.feature_names_in_ = pd.Index(shown).to_numpy(dtype=object)
        return self

    def transform(self, X: pd.DataFrame) -> Any:
        frame = with_constants(X, self.constants)[self.columns]
        return frame.to_numpy() if self.array else frame
