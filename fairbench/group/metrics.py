"""The group metrics and the verdict, from each group's rate and its bounds."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Rates = NDArray[np.float64]
Verdict = Literal["passes", "fails", "undecided"]


def gap(rates: Rates) -> float:
    """max - min over the groups whose rate is defined; NaN unless two are."""
    defined = rates[~np.isnan(rates)]
    return float(np.ptp(defined)) if len(defined) > 1 else np.nan


def ratio(rates: Rates) -> float:
    """min / max over the groups whose rate is defined; NaN unless two are, and one is above 0."""
    defined = rates[~np.isnan(rates)]
    return float(defined.min() / defined.max()) if len(defined) > 1 and defined.any() else np.nan


def ratio_bounds(lower: Rates, upper: Rates) -> tuple[float, float]:
    """The least and the greatest min / max over all rates within the groups' bounds."""
    if len(lower) < 2 or not upper.any():
        return np.nan, np.nan
    # The smallest and the largest rate are those of two different groups.
    second, top = np.argsort(upper)[-2:]
    others_upper = np.where(np.arange(len(upper)) == top, upper[second], upper[top])
    least = np.divide(lower, others_upper, out=np.ones(len(lower)), where=others_upper > 0).min()
    greatest = upper.min() / lower.max() if lower.max() > upper.min() else 1.0
    return float(min(least, greatest)), float(greatest)


def verdict(impact: float, bounds: tuple[float, float], min_ratio: float) -> Verdict:
    """Whether disparate impact reaches `min_ratio` throughout its bounds, or nowhere in them."""
    if not np.isnan(impact) and bounds[0] >= min_ratio:
        return "passes"
    return "fails" if bounds[1] < min_ratio else "undecided"
