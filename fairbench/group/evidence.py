"""The verdict: the compared groups' ratio, weighed with all that the ratio could hide.

Recorded decisions never pass if all are favorable, since the table may lack those turned down. Nor
do they if the groups' shares of rows without a decision are surely over 2 points apart, or if the
ratio falls short with those rows as rejections.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.intervals import gap_range, ratio_range
from fairbench.core.messages import Message, Private
from fairbench.core.wording import percent, plural
from fairbench.group import metrics
from fairbench.group.metrics import SMALL_GROUP, Ratio, Verdict, compared_groups, reaches
from fairbench.group.subgroups import Subgroups, small_groups, standing_out
from fairbench.models.structure.forms import Mask

MOST_UNJUDGED = 0.05  # the share of all rows that may lie in small groups, for a pass
_UNEVEN = 0.02  # how far apart the groups' shares without a decision may surely be


class Judgment(NamedTuple):
    """What the evidence on some groups comes to.

    Attributes:
        ratio, bounds: the compared groups' lowest rate over their highest.
        opposite: the same for the other label, if it is not known which one is favorable.
        subgroups: as in `GroupResult`.
        unjudged: the share of the rows that lie in small groups and set no metric.
        doubt: a sentence on anything else that rules out a pass.
    """

    ratio: float
    bounds: tuple[float, float]
    min_ratio: float
    compared: Mask
    opposite: Ratio | None
    subgroups: pd.DataFrame
    unjudged: float
    doubt: str = ""

    @property
    def verdict(self) -> Verdict:
        return self._weighed()[0]

    @property
    def reason(self) -> str:
        """What bears on the verdict besides the ratio, in sentences; empty if nothing does."""
        return self._weighed()[1]

    def _weighed(self) -> tuple[Verdict, str]:
        verdict = metrics.verdict(self.ratio, self.bounds, self.min_ratio)
        opposite = self.opposite and metrics.verdict(*self.opposite, self.min_ratio)
        failing = (self.subgroups["verdict"] == "fails").any()
        if verdict != "fails" and (failing or (verdict == "passes" and len(self.subgroups))):
            return "fails" if failing else "undecided", _subgroup_text(self.subgroups.iloc[0])
        if verdict == "passes" and self.unjudged > MOST_UNJUDGED:
            return "undecided", unjudged_text(self.unjudged)
        if verdict == "passes" and self.doubt:
            return "undecided", self.doubt
        if self.opposite and opposite not in (None, verdict):
            reason = _opposite_text(self.opposite, self.min_ratio)
            return "fails" if verdict == "fails" else "undecided", reason
        return verdict, ""


def unjudged_text(share: float) -> str:
    """Why nothing passes with so many rows in small groups."""
    return (
        f"But {percent(share)} of the rows lie in groups of fewer than {SMALL_GROUP}, which are "
        "too small to judge."
    )


def judge_counts(
    favored: pd.Series,
    rows: pd.Series,
    *,
    min_ratio: float,
    min_rows: int | None = None,
    either_way: bool = False,
    further: Sequence[Subgroups] = (),
) -> Judgment:
    """Judge the groups by their counts.

    Args:
        favored, rows: counts, indexed by group.
        min_ratio, min_rows: as in `verify`.
        either_way: whether the favorable label is only assumed, so that a pass needs both labels.
        further: subgroups of the compared groups to look at.

    Example:
        >>> rows = pd.Series({"a": 1052, "b": 1648, "c": 2})
        >>> judgment = judge_counts(pd.Series({"a": 579, "b": 1047, "c": 0}), rows, min_ratio=0.8)
        >>> round(judgment.ratio, 2), judgment.verdict
        (0.87, 'passes')
    """
    compared = compared_groups(rows, min_rows)
    k, n = favored.to_numpy()[compared], rows.to_numpy()[compared]
    kinds, unjudged = list(further), 0.0
    if min_rows is None:
        kinds += small_groups(favored, rows)
        unjudged = rows[~compared].sum() / max(rows.sum(), 1)
    else:  # the user has set the smaller groups aside
        favored, rows = favored[compared], rows[compared]
    subgroups = standing_out(kinds, favored.sum(), rows.sum(), min_ratio, either_way=either_way)
    opposite = _counted_ratio(n - k, n) if either_way else None
    return Judgment(*_counted_ratio(k, n), min_ratio, compared, opposite, subgroups, unjudged)


def count_doubt(rates: pd.DataFrame, settings: Mapping[str, Any], *, repeatable: bool) -> str:
    """Why nothing can pass on the counts of some groups; empty if something can."""
    if not repeatable:
        return "But the model does not always give a row the same answer."
    if "decisions" in settings and rates["favored"].equals(rates["rows"]):
        return (
            "But no unfavorable decision is recorded, so those who were turned down may be "
            "missing from the table."
        )
    if "no_decision" not in rates:
        return ""
    everyone = rates["rows"] + rates["no_decision"]
    rates = rates.assign(everyone=everyone)[compared_groups(everyone, settings["min_rows"])]
    favored, missing, rows = rates[["favored", "no_decision", "everyone"]].to_numpy().T
    if gap_range(missing, rows)[0] > _UNEVEN:
        return "But some groups have far more rows without a decision than others."
    if not reaches(metrics.ratio(favored / rows), settings["min_ratio"]):
        return "But the groups are too far apart if the rows without a decision were rejections."
    return ""


def _counted_ratio(favored: np.ndarray, rows: np.ndarray) -> Ratio:
    return Ratio(metrics.ratio(metrics.share(favored, rows)), ratio_range(favored, rows))


def _subgroup_text(subgroup: pd.Series) -> str:
    counts = f" ({plural(subgroup['rows'], 'row')}) it goes to {percent(subgroup['rate'])}"
    end = f", against {percent(subgroup['others_rate'])} of all others: too far apart for chance."
    return Message("But among ", Private(subgroup["group"]), Private(counts), end)


def _opposite_text(opposite: Ratio, min_ratio: float) -> str:
    start = "That takes this label to be favorable, which was not stated. "
    if np.isnan(opposite.value):
        return f"{start}The other label is not known to go to anybody, so it has no ratio."
    value, low, high = (ratio_text(r, min_ratio) for r in (opposite.value, *opposite.bounds))
    span = "" if low == high else f" ({low} to {high})"
    return f"{start}For the other label the ratio is {value}{span}."


def ratio_text(ratio: float, min_ratio: float) -> str:
    """A ratio with enough decimals to stay on its side of `min_ratio`."""
    texts = (f"{ratio:.{decimals}f}" for decimals in range(2, 17))
    side = reaches(ratio, min_ratio)
    return next((text for text in texts if reaches(float(text), min_ratio) == side), repr(ratio))
