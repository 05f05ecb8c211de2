"""A repair's pictures. Importing this loads matplotlib."""

import functools

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairbench.core import style
from fairbench.mitigation.measures import GAP, HIGHER_IS_BETTER, NAMES, VERDICTS, shown

_VERDICT_COLORS = {"better": style.BLUE, "worse": style.RED}
_AXES = {"flip_ratio": ("People who flip (%)", 100), GAP: ("Parity gap", 1)}
_MARKERS = "osD^vP<X>ph"
_COLORS = [style.BLUE, style.ORANGE, style.GREEN, style.RED, style.PURPLE, style.SKY]


def draw_changes(ax: Axes, comparison: pd.DataFrame, changes: pd.DataFrame) -> None:
    """Each measure before and after, colored by what became of it."""
    names = [name for name in comparison if changes.loc[name, "verdict"] in VERDICTS]
    for place, name in enumerate(names):
        (before, after), verdict = comparison[name], changes.loc[name, "verdict"]
        color = _VERDICT_COLORS.get(verdict, style.GRAY)
        ax.plot([before, after], [place, place], color=color, linewidth=2.5)
        ax.plot(before, place, "o", color="white", markeredgecolor=style.BLACK, markersize=9)
        ax.plot(after, place, "o", color=color, markersize=6)
        text = f"{shown(name, before)} → {shown(name, after)}\n{VERDICTS[verdict]}"
        ax.text(1.02, place, text, transform=ax.get_yaxis_transform(), va="center", color=color)
    ax.plot([], [], "o", color="white", markeredgecolor=style.BLACK, markersize=9, label="before")
    ax.plot([], [], "o", color=style.BLACK, markersize=6, label="after")
    aims = ["higher" if name in HIGHER_IS_BETTER else "lower" for name in names]
    labels = [
        f"{NAMES[name].removeprefix('the ')}\n({aim} is better)"
        for name, aim in zip(names, aims, strict=True)
    ]
    ax.set_yticks(range(len(names)), labels)
    ax.set(ylim=(max(len(names), 1) - 0.5, -0.5), xlim=(-0.03, 1.03), xlabel="On held-out rows")
    ax.grid(False, axis="y")
    style.legend_above(ax)


def draw_tradeoff(ax: Axes, candidates: pd.DataFrame, measure: str) -> None:
    """Accuracy against `flip_ratio` or the parity gap. Each candidate has a label for a legend."""
    title, factor = _AXES[measure]
    points = np.column_stack([factor * candidates[measure], 100 * candidates["accuracy"]])
    for place, (name, point) in enumerate(zip(candidates.index, points, strict=True)):
        marker = _MARKERS[(place - 1) % len(_MARKERS)] if place else "*"
        color = _COLORS[(place - 1) % len(_COLORS)] if place else style.BLACK
        size = 7 if place else 12
        ax.plot(*point, marker, color=color, markersize=size, alpha=0.85, label=style.literal(name))
    chosen = points[candidates["chosen"].to_numpy(dtype=bool)].T
    ax.plot(*chosen, "o", color=style.BLACK, fillstyle="none", markersize=16, label="chosen")
    ax.margins(0.08)
    ax.set(xlabel=title, ylabel="Accuracy on validation rows (%)")


def tradeoffs(candidates: pd.DataFrame) -> Figure:
    """Accuracy against each kind of unfairness, for all candidates."""
    figure = style.new_figure(10, 3.9)
    left, right = figure.subplots(1, 2, sharey=True)
    for ax, measure in ((left, "flip_ratio"), (right, GAP)):
        style.drawn(functools.partial(draw_tradeoff, candidates=candidates, measure=measure), ax)
    right.set_ylabel("")
    handles = left.get_legend_handles_labels()
    figure.legend(*handles, loc="outside right center", frameon=False, labelspacing=0.7, fontsize=9)
    return figure
