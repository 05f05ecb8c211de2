"""A repair's pictures. Importing this loads matplotlib."""

import functools
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fairbench.core import style
from fairbench.mitigation.measures import NAMES, VERDICTS, shown
from fairbench.mitigation.tables import with_gap

_VERDICT_COLORS = {"better": style.BLUE, "worse": style.RED, "moved": style.ORANGE}


def draw_changes(ax: Axes, comparison: pd.DataFrame, changes: pd.DataFrame) -> None:
    """Each measure before and after, colored by what became of it."""
    names = [name for name in comparison if changes.loc[name, "verdict"] in VERDICTS]
    for place, name in enumerate(names):
        (before, after), verdict = comparison[name], changes.loc[name, "verdict"]
        color = _VERDICT_COLORS.get(verdict, style.GRAY)
        ax.plot([before, after], [place, place], color=color, linewidth=2.5)
        ax.plot(before, place, "o", color="white", markeredgecolor=style.BLACK, markersize=9)
        ax.plot(after, place, "o", color=color, markersize=6)
        text = f"{shown(name, before)} → {shown(name, after)}, {VERDICTS[verdict]}"
        ax.text(1.02, place, text, transform=ax.get_yaxis_transform(), va="center", color=color)
    ax.plot([], [], "o", color="white", markeredgecolor=style.BLACK, markersize=9, label="before")
    ax.plot([], [], "o", color=style.BLACK, markersize=6, label="after")
    ax.set_yticks(range(len(names)), [NAMES[name].removeprefix("the ") for name in names])
    ax.set(ylim=(max(len(names), 1) - 0.5, -0.5), xlim=(-0.03, 1.03), xlabel="On held-out rows")
    ax.grid(False, axis="y")
    style.legend_above(ax)


def draw_frontier(ax: Axes, candidates: pd.DataFrame) -> None:
    """Each candidate's gap against its AUC, numbered by its place in the table."""
    candidates = with_gap(candidates)
    quality = "auc" if "auc" in candidates else "accuracy"
    others, first = candidates.iloc[1:], candidates.iloc[:1]

    def points(rows: pd.DataFrame, marker: str, label: str, **look: Any) -> None:
        if len(rows):
            ax.plot(rows["gap"], rows[quality], marker, label=label, **look)

    if "frontier" in candidates:
        line = candidates[candidates["frontier"]].sort_values("gap")
        points(line, "-", "frontier", color=style.SKY, linewidth=1.5)
    points(others[~others["meets"]], "x", "ruled out", color=style.GRAY)
    points(others[others["meets"]], "o", "qualifies", color=style.BLUE)
    points(first, "*", "unchanged", color=style.BLACK, markersize=12)
    ring = {"color": style.ORANGE, "fillstyle": "none", "markersize": 15, "markeredgewidth": 2}
    points(candidates[candidates["chosen"]], "o", "chosen", **ring)
    _number(ax, candidates[["gap", quality]].to_numpy(dtype=float), candidates["chosen"].argmax())
    ax.margins(0.1)
    ax.set_xlabel("Parity gap (lower is better)")
    ax.set_ylabel(f"{NAMES[quality]} (higher is better)")
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=5, columnspacing=1)


def frontier(candidates: pd.DataFrame, *, named: bool = True) -> Figure:
    """`draw_frontier`, and if `named` the candidates' names beside it."""
    figure = style.new_figure(10.5 if named else 8, max(4.2, named * 0.2 * len(candidates)))
    ax = figure.subplots()
    style.drawn(functools.partial(draw_frontier, candidates=candidates), ax)
    if named:
        names = (textwrap.shorten(name, 58, placeholder=" …") for name in candidates.index)
        key = "\n".join(f"{place}  {style.literal(name)}" for place, name in enumerate(names))
        ax.text(1.03, 1, key, transform=ax.transAxes, va="top", fontsize=8.5, linespacing=1.45)
    return figure


def _number(ax: Axes, points: NDArray[np.float64], chosen: int) -> None:
    """Points that nearly coincide share one label, which names them from left to right."""
    known = np.flatnonzero(~np.isnan(points).any(axis=1))
    if not len(known):
        return
    scaled = points / np.maximum(np.ptp(points[known], axis=0), 1e-9)
    clusters: dict[int, list[int]] = {}
    for place in sorted(known.tolist(), key=lambda place: place != chosen):
        near = (first for first in clusters if np.abs(scaled[first] - scaled[place]).max() < 0.05)
        clusters.setdefault(next(near, place), []).append(place)
    for first, places in clusters.items():
        places.sort(key=lambda place: points[place, 0])
        runs = np.split(np.array(places), np.flatnonzero(np.diff(places) != 1) + 1)
        text = ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
        offset = (0, 10 if first == chosen else 6)
        ax.annotate(text, points[first], offset, textcoords="offset points", ha="center", size=8)
