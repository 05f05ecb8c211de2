"""The group metrics and the verdict, from each group's rate and its bounds."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Rates = NDArray[np.float64]
Verdict = Literal["passes", "fails", "undecided"]

MEANINGS = {
    "disparate_impact": "lowest rate / highest rate",
    "statistical_parity_difference": "highest rate - lowest rate",
    "equalized_odds_difference": "the larger gap in true-positive or false-positive rates",
    "equal_opportunity_difference": "the gap in true-positive rates",
    "predictive_parity_difference": "the gap in how often the {decision} is right",
}
ERROR_RATES = ("true_positive_rate", "false_positive_rate", "precision")
RISK = 0.05  # that any group's interval misses its rate
SMALL_GROUP = 10  # a group of fewer rows sets no metric
FEW_ROWS = 30  # a note says that the rate of a smaller group is uncertain
MAX_THRESHOLD_GAP = 0.1  # about what the four-fifths rule allows where half are selected
MIN_REJECTION_RATIO = 0.5  # an audit's default limit
_ROUNDING = 1e-12


class Ratio(NamedTuple):
    """The lowest rate over the highest, and bounds on that."""

    value: float
    bounds: tuple[float, float]


def compared_groups(rows: ArrayLike, min_rows: int | None) -> NDArray[np.bool_]:
    """Which groups set the metrics. By default all but the small ones, if that leaves two."""
    sizes = np.asarray(rows)
    if min_rows is None:
        min_rows = SMALL_GROUP if (sizes >= SMALL_GROUP).sum() > 1 else 1
    return sizes >= min_rows


def share(part: NDArray[Any], whole: NDArray[Any]) -> Rates:
    """part / whole, and NaN where the whole is 0."""
    return np.asarray(part / np.where(whole, whole, np.nan))


def gap(rates: Rates) -> float:
    """max - min over the groups whose rate is defined; NaN unless two are."""
    defined = rates[~np.isnan(rates)]
    return float(np.ptp(defined)) if len(defined) > 1 else np.nan


def gap_bounds(lower: Rates, upper: Rates) -> tuple[float, float]:
    """The least and the greatest `gap` of rates between these bounds; NaN unless two are defined.

    >>> gap_bounds(np.array([0.0, 0.5]), np.array([1.0, 0.75]))
    (0.0, 0.75)
    """
    defined = ~np.isnan(lower)
    lower, upper = lower[defined], upper[defined]
    if len(lower) < 2:
        return np.nan, np.nan
    # The highest and the lowest rate are two groups', so each group meets the others' lowest.
    others_lowest = np.full(len(lower), lower.min())
    others_lowest[lower.argmin()] = np.partition(lower, 1)[1]
    return float(max(lower.max() - upper.min(), 0)), float((upper - others_lowest).max())


def ratio(rates: Rates) -> float:
    """min / max over the groups whose rate is defined; NaN unless two are, and one is above 0."""
    defined = rates[~np.isnan(rates)]
    return float(defined.min() / defined.max()) if len(defined) > 1 and defined.any() else np.nan


def metrics_of(rates: pd.DataFrame) -> dict[str, float]:
    """The five metrics of a table of groups. Those of a column that it lacks are NaN."""

    def gap_in(name: str) -> float:
        return gap(rates[name].to_numpy()) if name in rates else np.nan

    opportunity = gap_in("true_positive_rate")
    return {
        "disparate_impact": ratio(rates["rate"].to_numpy()),
        "statistical_parity_difference": gap_in("rate"),
        "equalized_odds_difference": float(np.maximum(opportunity, gap_in("false_positive_rate"))),
        "equal_opportunity_difference": opportunity,
        "predictive_parity_difference": gap_in("precision"),
    }


def why_undefined(metric: str, rates: pd.DataFrame, *, has_labels: bool) -> str:
    """Why a metric of these groups is NaN, as a clause."""
    if len(rates) < 2:
        return "there are fewer than two groups to compare"
    if rates["rate"].count() < 2:
        return "fewer than two groups got a rate"
    if metric == "disparate_impact":
        return "no group's rate is known to be above 0"
    if "precision" not in rates:
        if not has_labels:
            return "the table has no true labels"
        if "counted_precision" in rates:
            return "no error rates were computed for this population"
        return "no true label is a positive one"
    column, who = "false_positive_rate", "a negative true label"
    if metric == "predictive_parity_difference":
        column, who = "precision", "a true label and a positive decision"
    elif rates["true_positive_rate"].count() < 2:
        column, who = "true_positive_rate", "a positive true label"
    if rates.get(f"counted_{column}", rates[column]).count() < 2:
        return f"fewer than two groups have rows with {who}"
    return f"the method bounded the {column.replace('_', ' ')} of fewer than two groups"


def precision(base_rate: Rates, true_positive: Rates, false_positive: Rates) -> Rates:
    """The share of the favored whose true label is favorable, by Bayes' rule; NaN if nobody is."""
    # A label that nobody in the group has contributes nothing, though its rate is undefined.
    right = np.where(base_rate > 0, base_rate * true_positive, 0)
    wrong = np.where(base_rate < 1, (1 - base_rate) * false_positive, 0)
    return share(right, right + wrong)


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


def reaches(impact: float, min_ratio: float) -> bool:
    """Whether a ratio is at least `min_ratio`, as 0.6 / 0.75 is 0.8 though floats fall short."""
    return bool(impact >= min_ratio * (1 - _ROUNDING))


def verdict(impact: float, bounds: tuple[float, float], min_ratio: float) -> Verdict:
    """Whether disparate impact reaches `min_ratio` throughout its bounds, or nowhere in them."""
    if not np.isnan(impact) and reaches(bounds[0], min_ratio):
        return "passes"
    return "undecided" if np.isnan(bounds[1]) or reaches(bounds[1], min_ratio) else "fails"
