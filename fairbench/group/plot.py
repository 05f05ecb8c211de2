"""The groups' rates as dots with their intervals."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fairbench.core import style
from fairbench.core.wording import series
from fairbench.tables.groups import group_names


def draw_rates(ax: Axes, rates: pd.DataFrame, decision: str, population: str | None) -> None:
    """The counted rates; and beside them a population's, if its label for the legend is given."""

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
    names = pd.Index(group_names(rates.index), name=series(rates.index.names))
    style.label_groups(ax, rates["rows"].set_axis(names))
    ax.set_xlabel(style.literal(f"Share of the group with the {decision}, in %"))
