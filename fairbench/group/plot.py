"""The groups' rates as dots with their intervals."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fairbench.core import style
from fairbench.core.wording import series
from fairbench.tables.groups import group_names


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
