"""A comparison's curves. Importing this loads matplotlib."""

import functools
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
    panels: Sequence[tuple[str, str, pd.DataFrame, pd.DataFrame]],
    kinds: Mapping[str, str],
    against: str,
    ax: Axes | None,
) -> Figure:
    """Each panel is a title, a measure, a history, and the runs that ended before the budget."""
    looks = _looks(kinds)
    axes = [ax]
    if ax is None:
        columns = 2 if len(panels) == 4 else min(len(panels), 3)
        rows = -(-len(panels) // columns)
        grid = style.new_figure(2.2 + min(4.2 * columns, 10), 0.8 + 3 * rows)
        axes = [grid.add_subplot(rows, columns, n + 1) for n in range(len(panels))]
    for panel, (title, measure, history, early) in zip(axes, panels, strict=True):
        draw = functools.partial(_panel, title, history, early, looks, measure, against)
        figure = style.drawn(draw, panel)
    ran = {name for _, _, history, _ in panels for name in history["method"].unique()}
    keys = [
        Line2D([], [], **look) if n in ran else Line2D([], [], ls="") for n, look in looks.items()
    ]
    labels = [style.literal(name) + ("" if name in ran else " (no result)") for name in looks]
    if any(len(early) for *_, early in panels):
        keys.append(Line2D([], [], color=style.BLACK, marker="x", linestyle=""))
        labels.append("ended early")
    if ax is None:
        title = "Mean and range over seeds"
        figure.legend(keys, labels, frameon=False, loc="outside right upper", title=title)
    else:
        ax.legend(keys, labels, frameon=False, loc="upper left")
    return figure


def draw_ranks(ranks: pd.DataFrame, ax: Axes) -> None:
    """A row for each method, with a mark for its mean rank in each measure."""
    marks = zip(ranks.items(), "osD", style.COLORS, strict=False)
    for place, ((measure, values), marker, color) in enumerate(marks):
        heights = np.arange(len(ranks)) + 0.18 * (place - 1)
        ax.scatter(values, heights, marker=marker, color=color, label=measure, clip_on=False)
    ax.set_yticks(range(len(ranks)), map(style.literal, ranks.index))
    ax.set(xlabel="Mean rank over the subjects; 1 is best", ylim=(len(ranks) - 0.5, -0.5))
    ax.set_xticks(range(1, len(ranks) + 1))
    style.legend_above(ax)


def _looks(kinds: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """A method's usual color, or else the least used one; dashes tell those of one color apart."""
    colors = {kind: style.method_color(kind) for kind in kinds.values()}
    taken = Counter(color for color in colors.values() if color != style.BLACK)
    for kind in [kind for kind, color in colors.items() if color == style.BLACK]:
        colors[kind] = min(_SPARE, key=taken.__getitem__)
        taken[colors[kind]] += 1
    looks, seen = {}, Counter[str]()
    for name, kind in kinds.items():
        color = colors[kind]
        looks[name] = {"color": color, "linestyle": _DASHES[seen[color] % len(_DASHES)], "lw": 2}
        seen[color] += 1
    return looks


def _panel(
    title: str,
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
    if title:
        ax.set_title(style.literal(title))
    ax.update_datalim([(0, 0), (0 if against == "seconds" else 1, 1)])
    ax.autoscale_view()
    ax.set_xlim(left=0)
    ax.set_ylim(bottom=0)
    for axis, whole in ((ax.xaxis, against != "seconds"), (ax.yaxis, True)):
        axis.set_major_locator(MaxNLocator(5, integer=whole, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter("{x:,.10g}")
