"""Confidence intervals for a share, and for its change."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_TAIL = 0.025
_QUANTILES = 2000


def exact_interval(
    successes: ArrayLike, trials: ArrayLike, confidence: ArrayLike = 0.95
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The two-sided Clopper-Pearson interval, elementwise. No trials give 0 to 1."""
    from scipy.special import betaincinv

    k, n = np.asarray(successes, dtype=float), np.asarray(trials, dtype=float)
    tail = (1 - np.asarray(confidence)) / 2
    lower = np.where(k > 0, betaincinv(k, n - k + 1, tail), 0.0)
    upper = np.where(k < n, betaincinv(k + 1, n - k, 1 - tail), 1.0)
    return lower, upper


def paired_interval(before: NDArray[np.bool_], after: NDArray[np.bool_]) -> tuple[float, float]:
    """A 95% interval for the change of a share that was measured twice on the same rows.

    This is the melded interval of Fay and Lumbard (Statistics in Medicine, 2021). It leaves out 0
    just when McNemar's exact test rejects.
    """
    gained, lost = int((after & ~before).sum()), int((before & ~after).sum())
    return _least_change(gained, lost, len(before)), -_least_change(lost, gained, len(before))


def _least_change(gained: int, lost: int, rows: int) -> float:
    """The change is (the share who differ) * (2 * the share of them who gain - 1)."""
    from scipy.optimize import brentq
    from scipy.special import betainc, betaincinv

    differing = gained + lost
    if not gained:
        return -float(exact_interval(differing, rows)[1])
    positive = int(betainc(gained, lost + 1, 0.5) < _TAIL)
    # A gain is least if few differ, and a loss is greatest if many do.
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    a, b = differing + 1 - positive, rows - differing + positive
    shares = betaincinv(a, b, levels) if b else np.ones(1)

    def excess(change: float) -> float:
        gaining = np.clip((change / shares + 1) / 2, 0, 1)
        return float(betainc(gained, lost + 1, gaining).mean()) - _TAIL

    return float(brentq(excess, positive - 1, positive))
