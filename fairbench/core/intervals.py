"""Exact confidence intervals for a share."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def exact_interval(
    successes: ArrayLike, trials: ArrayLike, confidence: float = 0.95
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The two-sided Clopper-Pearson interval, elementwise. No trials give 0 to 1."""
    from scipy.special import betaincinv

    k, n = np.asarray(successes, dtype=float), np.asarray(trials, dtype=float)
    tail = (1 - confidence) / 2
    lower = np.where(k > 0, betaincinv(k, n - k + 1, tail), 0.0)
    upper = np.where(k < n, betaincinv(k + 1, n - k, 1 - tail), 1.0)
    return lower, upper
