"""The groups' rates and their calibration, as dots with their intervals."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fairbench.core import style
from fairbench.core.wording import series
from fairbench.tables.groups import group_names

_LEAST_ROWS = 10  # in a bin that is drawn
_MOST_CURVES = 4


def draw_rates(
    ax: Axes, rates: pd.DataFrame, subgroups: pd.DataFrame, decision: str, population: str | None
) -> None:
    """The counted rates, and under them those of some `subgroups` that stand out.

    `population` is the legend's label for a population's rates, which then stand beside them.
    """

    def dots(names: list[str], shift: float, label: str, marker: str, color: str) -> None:
        middle, low, high = 100 * rates[names].to_numpy().T
        spans = np.maximum([middle - low, high - middle], 0)
        places = np.arange(len(rates)) + shift
        ax.errorbar(middle, places, xerr=spans, capsize=3, label=label, fmt=marker, color=color)

    shift = 0.17 if population else 0.0
    if population:
        dots(["rate", "lower", "upper"], -shift, population, "d", style.ORANGE)
    counted = ["counted", "counted_lower", "counted_upper"]
    dots(counted, shift, "counted, with 95% interval", "o", style.BLUE)
    names, sizes = group_names(rates.index), rates["rows"].tolist()
    for subgroup in subgroups.to_dict("records"):
        ax.plot(100 * subgroup["rate"], len(names), "X", color=style.RED, clip_on=False)
        names.append(subgroup["group"])
        sizes.append(subgroup["rows"])
    style.label_groups(ax, pd.Series(sizes, pd.Index(names, name=series(rates.index.names))))
    ax.set_xlabel(style.literal(f"Share of the group with the {decision}, in %"))


def draw_calibration(ax: Axes, calibration: pd.DataFrame) -> None:
    """A curve for each of the largest groups: the true labels against the scores."""
    bins = calibration.assign(group=group_names(calibration.index)).reset_index(drop=True)
    bins = bins[bins["rows"] >= _LEAST_ROWS]
    are_probabilities = calibration["predicted"].notna().any()
    largest = bins.groupby("group")["rows"].sum().nlargest(_MOST_CURVES)
    for name, color in zip(largest.index, style.COLORS, strict=False):
        curve = bins[bins["group"] == name]
        x = 100 * curve["predicted"] if are_probabilities else curve["bin"] + 1
        y, low, high = 100 * curve[["observed", "lower", "upper"]].to_numpy().T
        ax.plot(x, y, "o-", color=color, markersize=4, label=style.literal(name))
        ax.vlines(x, low, high, color=color, alpha=0.4)
    if are_probabilities:
        ax.plot([0, 100], [0, 100], "--", color=style.GRAY, linewidth=1, label="calibrated")
    scale = "Mean score, in %" if are_probabilities else "Bin of scores, from low to high"
    ax.set(xlabel=scale, ylabel="Favorable true labels, in %")
    if len(largest) or are_probabilities:
        ax.legend(frameon=False, loc="best", fontsize="small")
