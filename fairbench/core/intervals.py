"""Confidence intervals for a share, for its change, and for ratios and gaps between shares.

Those between independent shares combine the shares' exact intervals by the method of variance
estimates recovery (MOVER; Newcombe for a difference, Donner and Zou for a ratio). Their coverage is
not proven but simulated, by `python -m benchmarks coverage`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_TAIL = 0.025
_QUANTILES = 2000
_BLOCK = 128  # groups that are compared with all others at once


def exact_interval(
    successes: ArrayLike, trials: ArrayLike, confidence: ArrayLike = 0.95
) -> tuple[Floats, Floats]:
    """The two-sided Clopper-Pearson interval, elementwise. No trials give 0 to 1."""
    from scipy.special import betaincinv

    k, n = np.asarray(successes, dtype=float), np.asarray(trials, dtype=float)
    tail = (1 - np.asarray(confidence)) / 2
    lower = np.where(k > 0, betaincinv(k, n - k + 1, tail), 0.0)
    upper = np.where(k < n, betaincinv(k + 1, n - k, 1 - tail), 1.0)
    return lower, upper


def ratio_interval(
    k1: ArrayLike, n1: ArrayLike, k2: ArrayLike, n2: ArrayLike, confidence: float = 0.95
) -> tuple[Floats, Floats]:
    """The interval for the ratio of k1 in n1 to k2 in n2, elementwise. No trials give NaN.

    >>> np.round(ratio_interval(579, 1052, 1047, 1648), 2).tolist()
    [0.81, 0.93]
    """
    one, other = _share(k1, n1, confidence), _share(k2, n2, confidence)
    return _least_ratio(one, other), _greatest_ratio(one, other)


def difference_interval(
    k1: ArrayLike, n1: ArrayLike, k2: ArrayLike, n2: ArrayLike, confidence: float = 0.95
) -> tuple[Floats, Floats]:
    """The interval for k1 in n1 minus k2 in n2, elementwise. No trials give NaN."""
    one, other = _share(k1, n1, confidence), _share(k2, n2, confidence)
    return _least_difference(one, other), _greatest_difference(one, other)


def ratio_range(
    successes: ArrayLike, trials: ArrayLike, confidence: float = 0.95
) -> tuple[float, float]:
    """The interval for the lowest share over the highest, among the groups that have trials.

    It is NaN unless there are two such groups, and a success.
    """
    if not np.any(successes):
        return np.nan, np.nan
    low, high = _least_of_pairs(_least_ratio, _greatest_ratio, successes, trials, confidence)
    return low, min(high, 1.0)


def gap_range(
    successes: ArrayLike, trials: ArrayLike, confidence: float = 0.95
) -> tuple[float, float]:
    """The interval for the highest share minus the lowest; NaN unless two groups have trials."""
    ends = _least_of_pairs(_least_difference, _greatest_difference, successes, trials, confidence)
    return abs(min(ends[1], 0.0)), -ends[0]


_Bound = Callable[[Floats, Floats], Floats]


def _least_of_pairs(
    lower: _Bound, upper: _Bound, successes: ArrayLike, trials: ArrayLike, confidence: float
) -> tuple[float, float]:
    """The interval for the least value of a comparison, over all ordered pairs of groups.

    The least lower bound is too high only if that of the truly least pair is, so it needs no
    correction. The least upper bound is too low if any pair's is, so the pairs share that risk.
    """
    counts = np.column_stack([successes, trials])
    counts = counts[counts[:, 1] > 0]
    if (groups := len(counts)) < 2:
        return np.nan, np.nan
    distinct, repeats = np.unique(counts, axis=0, return_counts=True)
    k, n = distinct.repeat(np.minimum(repeats, 2), axis=0).T  # a third copy adds no pair

    def least(bound: _Bound, level: float) -> float:
        shares, found = _share(k, n, level), math.inf
        for start in range(0, len(k), _BLOCK):
            pairs = bound(shares[:, start : start + _BLOCK, None], shares)
            np.fill_diagonal(pairs[:, start:], np.inf)  # a group is no pair with itself
            found = min(found, float(pairs.min()))
        return found

    return least(lower, confidence), least(upper, 1 - (1 - confidence) / math.comb(groups, 2))


def _share(successes: ArrayLike, trials: ArrayLike, confidence: float) -> Floats:
    """A share, and how far its exact interval reaches below and above it."""
    share = np.divide(successes, np.where(trials, trials, np.nan))
    lower, upper = exact_interval(successes, trials, confidence)
    return np.array([share, share - lower, upper - share])


def _least_difference(one: Floats, other: Floats) -> Any:
    return one[0] - other[0] - np.hypot(one[1], other[2])


def _greatest_difference(one: Floats, other: Floats) -> Any:
    return -_least_difference(other, one)


def _least_ratio(one: Floats, other: Floats) -> Any:
    """The ratio r at which the lower bound of one - r * other is 0."""
    (p, below, _), (q, _, above) = one, other
    room = p**2 - below**2
    divisor = p * q + np.sqrt((q * below) ** 2 + above**2 * room)
    return room / np.where(divisor == 0, 1, divisor)


def _greatest_ratio(one: Floats, other: Floats) -> Any:
    with np.errstate(divide="ignore"):
        return 1 / _least_ratio(other, one)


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
