"""The groups of each protected attribute by itself, added up from the compound groups."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.intervals import exact_interval
from fairbench.core.wording import series
from fairbench.group import metrics
from fairbench.group.result import GroupResult

_RISK = 0.05
COLUMNS = ["groups", "least_favored", "lowest", "most_favored", "highest", "disparate_impact"]
COLUMNS += ["lower", "upper", "verdict"]


class View(NamedTuple):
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

    def ends(self, least_rows: int = 1) -> pd.DataFrame:
        """The least and the most favored group, or no rows if there are not two to compare."""
        known = self.rates[self.rates["compared"] & (self.rates["rows"] >= least_rows)]
        if len(known) < 2:
            return known.iloc[:0]
        rates = known["counted"].to_numpy()
        return known.iloc[[rates.argmin(), rates.argmax() if np.ptp(rates) else -1]]


def views_of(groups: GroupResult, network: GroupResult | None = None) -> list[View]:
    """Each attribute, and then all together. For one attribute, just that."""
    rates = groups.rates[["rows", "favored", "counted", "counted_lower", "counted_upper"]]
    rates = rates.assign(compared=rates["rows"] >= groups.settings["min_rows"])
    if network is not None:
        lower, upper = network.rates[["lower", "upper"]].to_numpy().T
        rates = rates.assign(network_lower=lower, network_upper=upper)
    protected: list[Hashable] = list(groups.settings["protected"])
    found = groups.disparate_impact, groups.disparate_impact_bounds, groups.verdict
    if len(protected) == 1:
        return [View(series(protected), rates, *found)]
    singles = [_single(groups, rates, level, series([own])) for level, own in enumerate(protected)]
    return [*singles, View(f"{series(protected)} together", rates, *found)]


def _single(groups: GroupResult, compound: pd.DataFrame, level: int, name: str) -> View:
    """In the network, a group is its compound groups, mixed in proportion to their rows."""
    codes = compound.index.codes[level]
    codes = np.where(codes < 0, codes.max() + 1, codes)
    _, first, member = np.unique(codes, return_index=True, return_inverse=True)
    rows, favored = (np.bincount(member, compound[own]).astype(int) for own in ("rows", "favored"))
    whole = np.where(rows, rows, np.nan)
    rates = {"rows": rows, "favored": favored, "counted": favored / whole}
    rates["counted_lower"], rates["counted_upper"] = exact_interval(favored, rows)
    rates["compared"] = compared = rows >= groups.settings["min_rows"]
    for own in compound.filter(like="network"):
        rates[own] = np.bincount(member, compound[own] * compound["rows"]) / whole
    together = exact_interval(favored, rows, 1 - _RISK / max(compared.sum(), 1))
    bounds = metrics.ratio_bounds(*(end[compared] for end in together))
    impact = metrics.ratio(rates["counted"][compared])
    verdict = metrics.verdict(impact, bounds, groups.settings["min_ratio"])
    if verdict == "passes" and groups.stopped_by != "done":
        verdict = "undecided"
    keys = compound.index.get_level_values(level)[first]
    return View(name, pd.DataFrame(rates, index=keys), impact, bounds, verdict)


def verdict_table(views: list[View]) -> pd.DataFrame:
    """`AuditResult.verdicts`."""
    rows = []
    for view in views:
        ends = list(view.ends()["counted"].items()) or [(None, np.nan)] * 2
        rows.append((view.name, *ends[0], *ends[1], view.impact, *view.bounds, view.verdict))
    return pd.DataFrame(rows, columns=COLUMNS)


def overall(views: list[View]) -> metrics.Verdict:
    """The worst of the verdicts."""
    verdicts = {view.verdict for view in views}
    return "fails" if "fails" in verdicts else "passes" if verdicts == {"passes"} else "undecided"
