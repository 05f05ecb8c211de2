"""The statistics with which testers are compared over seeds.

Mann and Whitney's U test, Holm's step-down correction, and Vargha and Delaney's A12.
"""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

ALPHA = 0.05

_MOST_EXACT = 60
_EFFECTS = ((0.71, "large"), (0.64, "medium"), (0.56, "small"))


def a12(first: ArrayLike, second: ArrayLike) -> float:
    """The chance that a value of `first` exceeds one of `second`, a tie counting half."""
    return float(np.greater.outer(first, second).mean() + np.equal.outer(first, second).mean() / 2)


def effect(a: float) -> str:
    """The customary word for the size of an A12."""
    size = round(max(a, 1 - a), 12)
    return next((word for least, word in _EFFECTS if size >= least), "negligible")


def mann_whitney(first: ArrayLike, second: ArrayLike) -> float:
    """The two-sided p-value: exact, with ties too, for up to 60 values in all.

    Counts often tie, and on a few tied values the normal approximation gives p-values below any
    that the data can support.
    """
    from scipy.stats import mannwhitneyu, rankdata

    values, n = np.concatenate([first, second]), np.size(first)
    if values.min() == values.max():
        return 1.0
    if len(values) > _MOST_EXACT:
        return float(mannwhitneyu(first, second, method="asymptotic").pvalue)
    ranks = np.rint(2 * rankdata(values)).astype(int)  # doubled, as tied values share half ranks
    ways = np.zeros((n + 1, ranks.sum() + 1))  # to choose so many values with such a sum of ranks
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    seen = ranks[:n].sum()
    tail = min(ways[n, : seen + 1].sum(), ways[n, seen:].sum())
    return min(float(2 * tail / ways[n].sum()), 1.0)


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """The p-values of one family, adjusted so that each can be held against the same level."""
    p = np.asarray(p_values, dtype=float)
    order, adjusted = np.argsort(p), np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def least_p(n: int, m: int) -> float:
    """The p-value of two samples that do not overlap at all."""
    return 2 / math.comb(n + m, n)


def seeds_needed(pairs: int) -> int:
    """The fewest seeds with which any of so many pairs can differ significantly."""
    return next(n for n in itertools.count(2) if pairs * least_p(n, n) <= ALPHA)
