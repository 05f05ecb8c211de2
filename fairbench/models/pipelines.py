"""Running a Pipeline up to its classifier, for code that then stands in for the classifier."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray


def last_step(estimator: Any) -> Any:
    """A Pipeline's classifier, or the estimator itself."""
    return _steps(estimator)[-1]


def transformed(estimator: Any, rows: Any) -> Any:
    """The rows as the last step is given them."""
    for step in _steps(estimator)[:-1]:
        rows = rows if step in (None, "passthrough") else step.transform(rows)
    return rows


def plain_numbers(classifier: Any, rows: Any, dtype: DTypeLike) -> NDArray[Any] | None:
    """The rows as an array, if the classifier would take them just as they are.

    None for sparse rows, gaps, and columns that it was not fitted on, or not in that order.
    """
    if isinstance(rows, pd.DataFrame):
        names, dtypes = rows.columns.tolist(), rows.dtypes
        if names != list(getattr(classifier, "feature_names_in_", names)):
            return None
    elif isinstance(rows, np.ndarray):
        dtypes = [rows.dtype]
    else:
        return None
    if not all(isinstance(own, np.dtype) and own.kind in "fiub" for own in dtypes):
        return None
    numbers = np.asarray(rows, dtype)
    fits = numbers.shape[1:] == (classifier.n_features_in_,)
    return numbers if fits and np.isfinite(numbers).all() else None


def _steps(estimator: Any) -> list[Any]:
    return [step for _, step in getattr(estimator, "steps", [("", estimator)])]
