"""A comparison's curves. Importing this loads matplotlib."""

import functools
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fairbench.core import style

_LABELS = {
    "tests": "Inputs tested",
    "queries": "Model queries",
    "seconds": "Seconds",
    "found": "Discriminatory inputs found",
    "regions": "Regions reached",
}
_DASHES = ("-", "--", ":", "-.")
_SPARE = (style.BLACK, style.PURPLE, style.ORANGE, style.SKY, style.GREEN, style.RED)
_POINTS = 200


def draw_curves(
    history: pd.DataFrame,
    early: pd.DataFrame,
    kinds: Mapping[str, str],
    measures: Sequence[str],
    against: str,
    ax: Axes | None,
) -> Figure:
    """A panel for each measure. `early` has the runs that ended before the budget."""
    looks = _looks(kinds)
    axes = [ax]
    if ax is None:
        wide = style.new_figure(2.2 + 4.2 * len(measures), 3.8)
        axes = list(wide.subplots(1, len(measures), squeeze=False)[0])
    for panel, measure in zip(axes, measures, strict=True):
        draw = functools.partial(_panel, history, early, looks, measure, against)
        figure = style.drawn(draw, panel)
    ran = set(history["method"])
    keys = [
        Line2D([], [], **look) if n in ran else Line2D([], [], ls="") for n, look in looks.items()
    ]
    labels = [style.literal(name) + ("" if name in ran else " (no result)") for name in looks]
    if len(early):
        keys.append(Line2D([], [], color=style.BLACK, marker="x", linestyle=""))
        labels.append("ended early")
    if ax is None:
        title = "Mean and range over seeds"
        figure.legend(keys, labels, frameon=False, loc="outside right upper", title=title)
    else:
        ax.legend(keys, labels, frameon=False, loc="upper left")
    return figure


def _looks(kinds: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """A method's usual color, or else a spare one; dashes tell those of one color apart."""
    colors = {kind: style.method_color(kind) for kind in kinds.values()}
    usual = {color for color in colors.values() if color != style.BLACK}
    spare = itertools.cycle([color for color in _SPARE if color not in usual])
    colors = {kind: color if color in usual else next(spare) for kind, color in colors.items()}
    looks, seen = {}, Counter[str]()
    for name, kind in kinds.items():
        color = colors[kind]
        looks[name] = {"color": color, "linestyle": _DASHES[seen[color] % len(_DASHES)], "lw": 2}
        seen[color] += 1
    return looks


def _panel(
    history: pd.DataFrame,
    early: pd.DataFrame,
    looks: Mapping[str, dict[str, Any]],
    measure: str,
    against: str,
    ax: Axes,
) -> None:
    for name, points in history.groupby("method", sort=False):
        # A run that has ended keeps what it found.
        steps = np.linspace(0, points[against].max(), _POINTS)
        runs = [np.interp(steps, run[against], run[measure]) for _, run in points.groupby("seed")]
        color, ends = looks[name]["color"], early[early["method"] == name]
        ax.fill_between(steps, np.min(runs, 0), np.max(runs, 0), color=color, alpha=0.18, lw=0)
        ax.plot(steps, np.mean(runs, 0), **looks[name])
        ax.scatter(ends[against], ends[measure], color=color, marker="x", zorder=3)
    ax.set(xlabel=_LABELS[against], ylabel=_LABELS[measure])
    ax.update_datalim([(0, 0), (0 if against == "seconds" else 1, 1)])
    ax.autoscale_view()
    ax.set_xlim(left=0)
    ax.set_ylim(bottom=0)
    for axis, whole in ((ax.xaxis, against != "seconds"), (ax.yaxis, True)):
        axis.set_major_locator(MaxNLocator(5, integer=whole, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter("{x:,.10g}")
