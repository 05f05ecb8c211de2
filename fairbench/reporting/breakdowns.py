"""The groups of each protected attribute by itself, added up from the compound groups."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.intervals import exact_interval
from fairbench.core.wording import series, words
from fairbench.group import metrics
from fairbench.group.evidence import count_doubt, judge_counts
from fairbench.group.result import GroupResult

_COUNTS = ["rows", "favored", "positives", "true_positives", "negatives", "false_positives"]
_COUNTS += ["no_decision"]
_COLUMNS = ["groups", "least_favored", "lowest", "most_favored", "highest", "disparate_impact"]
_COLUMNS += ["lower", "upper", "verdict"]


class Breakdown(NamedTuple):
    """One way of grouping the table's rows, with its selection ratio judged.

    Attributes:
        rates: the counts of `GroupResult.rates`, `counted`, `counted_lower`, `counted_upper`, and
            whether a group is `compared`; with a network, its `network_lower` and `network_upper`.
        reason, subgroups: as in `GroupResult`.
    """

    name: str
    rates: pd.DataFrame
    impact: float
    bounds: tuple[float, float]
    verdict: metrics.Verdict
    reason: str
    subgroups: pd.DataFrame

    def extremes(self, least_rows: int = 1) -> pd.DataFrame:
        """The groups with the lowest and the highest rate, as `extremes` gives them."""
        known = self.rates[self.rates["compared"] & (self.rates["rows"] >= least_rows)]
        return extremes(known, known["counted"])


def extremes(groups: pd.DataFrame, rates: pd.Series) -> pd.DataFrame:
    """The two groups with the lowest and the highest `rate`; no rows if there are not two."""
    if len(groups) < 2:
        return groups.assign(rate=rates).iloc[:0]
    return groups.assign(rate=rates).iloc[[rates.argmin(), rates.argmax() if np.ptp(rates) else -1]]


def breakdowns_of(groups: GroupResult, network: GroupResult | None = None) -> list[Breakdown]:
    """Each attribute, and then all together. For one attribute, just that."""
    rates = groups.rates.filter([*_COUNTS, "counted", "counted_lower", "counted_upper"])
    rates = rates.assign(
        compared=metrics.compared_groups(rates["rows"], groups.settings["min_rows"])
    )
    if network is not None:
        lower, upper = network.rates[["lower", "upper"]].to_numpy().T
        rates = rates.assign(network_lower=lower, network_upper=upper)
    protected, ratio = groups.settings["protected"], groups.disparate_impact
    judged = ratio, groups.disparate_impact_bounds, groups.verdict, groups.reason, groups.subgroups
    if len(protected) == 1:
        return [Breakdown(series(protected), rates, *judged)]
    singles = [_by_one(groups, rates, level) for level in range(len(protected))]
    return [*singles, Breakdown(f"{series(protected)} together", rates, *judged)]


def _by_one(groups: GroupResult, compound: pd.DataFrame, level: int) -> Breakdown:
    """By one attribute. In the network, a group mixes its compound groups by their rows."""
    settings, codes = groups.settings, compound.index.codes[level]
    codes = np.where(codes < 0, codes.max() + 1, codes)  # the missing value comes last
    _, first, member = np.unique(codes, return_index=True, return_inverse=True)
    rates = compound.filter(_COUNTS).groupby(member).sum()
    rates = rates.set_axis(compound.index.get_level_values(level)[first])
    rows, favored = rates["rows"], rates["favored"]
    rates["counted"] = favored / rows
    rates["counted_lower"], rates["counted_upper"] = exact_interval(favored, rows)
    for end in compound.filter(like="network"):
        rates[end] = np.bincount(member, compound[end] * compound["rows"]) / rows
    limits = {name: settings[name] for name in ("min_ratio", "min_rows")}
    judgment = judge_counts(favored, rows, either_way=groups.assumes_favorable, **limits)
    name, subgroups = words(settings["protected"][level]), judgment.subgroups
    if len(groups.subgroups):  # what lies inside a band takes the rows to find
        inside = groups.subgroups[groups.subgroups["by"] == name]
        subgroups = pd.concat([inside, subgroups]) if len(subgroups) else inside
        subgroups = subgroups.sort_values(["verdict", "ratio_at_most"])
    judgment = judgment._replace(subgroups=subgroups, doubt=doubt_on(groups, rates))
    rates["compared"] = judgment.compared
    return Breakdown(
        name, rates, judgment.ratio, judgment.bounds, judgment.verdict, judgment.reason, subgroups
    )


def doubt_on(groups: GroupResult, rates: pd.DataFrame) -> str:
    """Why no check can pass on these `rates` of a breakdown; empty if one can."""
    if groups.stopped_by != "done":
        return "But the count was not finished."
    return count_doubt(rates, groups.settings, repeatable=groups.guarantee == "exact")


def verdict_table(breakdowns: list[Breakdown], least_rows: float) -> pd.DataFrame:
    """`AuditResult.verdicts`. Groups of fewer than `least_rows` rows go unnamed."""
    rows = []
    for breakdown in breakdowns:
        ends = [
            (key if size >= least_rows else None, rate)
            for key, size, rate in breakdown.extremes()[["rows", "rate"]].itertuples()
        ]
        low, high = ends or [(None, np.nan)] * 2
        figures = breakdown.impact, *breakdown.bounds
        rows.append((breakdown.name, *low, *high, *figures, breakdown.verdict))
    return pd.DataFrame(rows, columns=_COLUMNS)
