"""The result of `verify`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.core.display import Block, Table, percent, plural, series, words
from fairbench.core.result import Result, by_group
from fairbench.group.metrics import Verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_GROUPS = 24
_METRICS = {
    "disparate_impact": "lowest rate / highest rate",
    "statistical_parity_difference": "highest rate - lowest rate",
    "equalized_odds_difference": "the larger gap in true-positive or false-positive rates",
    "equal_opportunity_difference": "the gap in true-positive rates",
    "predictive_parity_difference": "the gap in how often a favorable decision is right",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GroupResult(Result):
    """Each group's probability of the favorable label, and the metrics over the groups.

    A metric is NaN where it is undefined, and leaves out groups of fewer than `min_rows` rows.

    Attributes:
        rates: one row per group. `rate` lies between `lower` and `upper`, on which the verdict
            rests: for counted rows, exact intervals that hold together with 95% confidence.
            `counted` is `favored` / `rows`, with its own exact 95% interval.
        disparate_impact: the lowest rate over the highest.
        disparate_impact_bounds: its range over all rates between `lower` and `upper`.
        most_favored, least_favored: keys of `rates`; None if no group has a rate.
        verdict: passes or fails where that whole range lies on one side of `min_ratio`.
    """

    rates: pd.DataFrame
    disparate_impact: float
    disparate_impact_bounds: tuple[float, float]
    statistical_parity_difference: float
    equalized_odds_difference: float
    equal_opportunity_difference: float
    predictive_parity_difference: float
    most_favored: Any
    least_favored: Any
    verdict: Verdict

    @property
    def headline(self) -> str:
        label = series(np.ravel(self.settings["favorable"]), "or")
        rates = self._compared()["rate"].dropna()
        if len(rates) < 2:
            return "Undecided: there are fewer than two groups to compare."
        if np.isnan(self.disparate_impact):
            return f"Undecided: nobody gets the favorable decision ({label})."
        low, high = percent(rates.min()), percent(rates.max())
        text = f"The favorable decision ({label}) goes to {low} of "
        if rates.min() == rates.max():
            text += "every group. "
        else:
            text += f"the group {words(self.least_favored)} and to {high} of the group "
            text += f"{words(self.most_favored)}. "
        needed = f"the required {self.settings['min_ratio']:g}"
        least, greatest = self.disparate_impact_bounds
        text += f"The ratio, {self.disparate_impact:.2f}, "
        if self.verdict == "undecided":
            text += f"could be anywhere from {least:.2f} to {greatest:.2f} on this evidence, "
            return text + f"so whether it reaches {needed} is undecided."
        return text + f"{self.verdict} {needed}."

    def to_dict(self) -> dict[str, Any]:
        return self._as_dict(rates=by_group(self.rates))

    def _compared(self) -> pd.DataFrame:
        return self.rates[self.rates["rows"] >= self.settings["min_rows"]]

    def _shown(self) -> pd.DataFrame:
        """All groups; or of very many, the two that the headline names and the largest."""
        rates = self.rates
        weight = rates["rows"].to_numpy(dtype=float, copy=True)
        compared = rates["rate"].where(rates["rows"] >= self.settings["min_rows"]).to_numpy()
        if not np.isnan(compared).all():
            weight[[np.nanargmin(compared), np.nanargmax(compared)]] = np.inf
        return rates.iloc[np.sort(np.argsort(-weight, kind="stable")[:_SHOWN_GROUPS])]

    def _details(self) -> list[Block]:
        rates = self._shown()
        ends = rates[["counted_lower", "counted_upper"]].itertuples(False)
        table = {
            "group": [words(key) for key in rates.index],
            "rows": rates["rows"].map("{:,}".format).tolist(),
            "favored": rates["counted"].map(percent).tolist(),
            "95% interval": [f"{percent(low)} to {percent(high)}" for low, high in ends],
        }
        if "ratio_to_reference" in rates:
            name = f"ratio to {words(self.settings['reference'])}"
            table[name] = rates["ratio_to_reference"].map(_decimal).tolist()
        title = f"Counted in the table's rows, by {series(self.settings['protected'])}"
        if len(rates) < len(self.rates):
            title += f" ({len(rates)} of {plural(len(self.rates), 'group')}; all are in .rates)"
        labeled = "true_positive_rate" in rates
        metrics = [
            (name.replace("_", " "), _decimal(getattr(self, name)), meaning)
            for name, meaning in list(_METRICS.items())[: None if labeled else 2]
        ]
        return [
            Table(f"{title}:", pd.DataFrame(table)),
            Table("Metrics:", pd.DataFrame(metrics, columns=["metric", "value", "meaning"])),
        ]

    def _draw(self, ax: "Axes") -> None:
        from fairbench.core import style

        rates = self._shown()
        places = np.arange(len(rates))
        counted, low, high = 100 * rates[["counted", "counted_lower", "counted_upper"]].to_numpy().T
        spans = np.maximum([counted - low, high - counted], 0)
        label = "counted, with 95% interval"
        ax.errorbar(counted, places, xerr=spans, fmt="o", color=style.BLUE, capsize=3, label=label)
        if not np.isnan(self.disparate_impact):
            needed = self.settings["min_ratio"]
            line = 100 * needed * self._compared()["rate"].max()
            label = f"{needed:g} × the highest rate"
            ax.axvline(line, color=style.RED, linestyle="--", linewidth=1.2, label=label)
        style.label_groups(ax, rates["rows"])
        favorable = series(np.ravel(self.settings["favorable"]), "or")
        ax.set_xlabel(f"Favorable decision: {style.literal(favorable)} (% of the group)")
        ax.set_xlim(left=0)
        style.legend_above(ax)


def _decimal(value: float) -> str:
    return "undefined" if np.isnan(value) else f"{value:.3f}"
