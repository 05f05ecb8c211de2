"""The groups of each protected attribute by itself, added up from the compound groups."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.intervals import exact_interval
from fairbench.core.wording import series, words
from fairbench.group import metrics
from fairbench.group.result import GroupResult

_COLUMNS = ["groups", "least_favored", "lowest", "most_favored", "highest", "disparate_impact"]
_COLUMNS += ["lower", "upper", "verdict"]


class Breakdown(NamedTuple):
    """One way of grouping the table's rows.

    Attributes:
        rates: for each group its `rows`, `favored`, `counted`, `counted_lower`, `counted_upper`,
            and whether it is `compared`; with a network, its `network_lower` and `network_upper`.
    """

    name: str
    rates: pd.DataFrame
    impact: float
    bounds: tuple[float, float]
    verdict: metrics.Verdict

    def extremes(self, least_rows: int = 1) -> pd.DataFrame:
        """The least and the most favored group, or no rows if there are not two to compare."""
        known = self.rates[self.rates["compared"] & (self.rates["rows"] >= least_rows)]
        if len(known) < 2:
            return known.iloc[:0]
        rates = known["counted"].to_numpy()
        return known.iloc[[rates.argmin(), rates.argmax() if np.ptp(rates) else -1]]


def breakdowns_of(groups: GroupResult, network: GroupResult | None = None) -> list[Breakdown]:
    """Each attribute, and then all together. For one attribute, just that."""
    rates = groups.rates[["rows", "favored", "counted", "counted_lower", "counted_upper"]]
    rates = rates.assign(compared=rates["rows"] >= groups.settings["min_rows"])
    if network is not None:
        lower, upper = network.rates[["lower", "upper"]].to_numpy().T
        rates = rates.assign(network_lower=lower, network_upper=upper)
    protected = groups.settings["protected"]
    figures = groups.disparate_impact, groups.disparate_impact_bounds, groups.verdict
    if len(protected) == 1:
        return [Breakdown(series(protected), rates, *figures)]
    singles = [_by_one(groups, rates, level) for level in range(len(protected))]
    return [*singles, Breakdown(f"{series(protected)} together", rates, *figures)]


def _by_one(groups: GroupResult, compound: pd.DataFrame, level: int) -> Breakdown:
    """By one attribute. In the network, a group mixes its compound groups by their rows."""
    codes = compound.index.codes[level]
    codes = np.where(codes < 0, codes.max() + 1, codes)  # the missing value comes last
    _, first, member = np.unique(codes, return_index=True, return_inverse=True)
    rows, favored = (np.bincount(member, compound[n]).astype(int) for n in ("rows", "favored"))
    divisor = np.where(rows, rows, np.nan)
    rates = {"rows": rows, "favored": favored, "counted": favored / divisor}
    rates["counted_lower"], rates["counted_upper"] = exact_interval(favored, rows)
    rates["compared"] = compared = rows >= groups.settings["min_rows"]
    for end in compound.filter(like="network"):
        rates[end] = np.bincount(member, compound[end] * compound["rows"]) / divisor
    simultaneous = exact_interval(favored, rows, 1 - metrics.RISK / max(compared.sum(), 1))
    bounds = metrics.ratio_bounds(*(end[compared] for end in simultaneous))
    impact = metrics.ratio(rates["counted"][compared])
    verdict = metrics.verdict(impact, bounds, groups.settings["min_ratio"])
    if verdict == "passes" and groups.stopped_by != "done":
        verdict = "undecided"
    keys = compound.index.get_level_values(level)[first]
    name = words(groups.settings["protected"][level])
    return Breakdown(name, pd.DataFrame(rates, index=keys), impact, bounds, verdict)


def verdict_table(breakdowns: list[Breakdown]) -> pd.DataFrame:
    """`AuditResult.verdicts`."""
    rows = []
    for breakdown in breakdowns:
        ends = list(breakdown.extremes()["counted"].items()) or [(None, np.nan)] * 2
        name, _, impact, bounds, verdict = breakdown
        rows.append((name, *ends[0], *ends[1], impact, *bounds, verdict))
    return pd.DataFrame(rows, columns=_COLUMNS)


def worst_verdict(breakdowns: list[Breakdown]) -> metrics.Verdict:
    """The worst of the verdicts."""
    verdicts = {breakdown.verdict for breakdown in breakdowns}
    return "fails" if "fails" in verdicts else "passes" if verdicts == {"passes"} else "undecided"
