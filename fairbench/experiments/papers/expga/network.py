"""The paper's network. Importing this loads scikit-learn."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from fairbench.core.threads import one_blas_thread


class QuickNetwork(MLPClassifier):
    """scikit-learn's network, trained in float32, and silent when its epochs run out."""

    @one_blas_thread()
    def fit(self, X: Any, y: Any) -> Self:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            super().fit(X.astype(np.float32), y)
        return self
