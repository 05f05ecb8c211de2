"""The figures of Justicia's exhibits. Each draws its first source of runs, and what was published.

A variant has one color and one marker in all of them, and published values are hollow.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from fairbench.core import style
from fairbench.experiments.papers.frames import Runs
from fairbench.experiments.papers.justicia import published, summaries
from fairbench.experiments.papers.plots import legend_entries, panels

_NAMES = {"DI": "Disparate impact", "SP": "Statistical parity difference"}
_LABELS = {
    "enum": "enum (pooled)",
    "learn": "learn (pooled)",
    "cond": "cond (each group's own)",
    "counting": "counting",
}
_BARS = "± one standard deviation over folds"
_HOLLOW: dict[str, Any] = {"markerfacecolor": "white", "linestyle": "none"}


def _look(variant: str) -> dict[str, Any]:
    color, marker = {
        "counting": (style.BLUE, "o"),
        "cond": (style.ORANGE, "D"),
        "enum": (style.PURPLE, "s"),
        "learn": (style.GREEN, "P"),
        "FairSquare": (style.BLACK, "^"),
        "VeriFair": (style.SKY, "v"),
        "not stated": (style.GRAY, "X"),
    }[variant]
    return {"color": color, "marker": marker, "markersize": 6}


def _finished(figure: Figure, runs: Runs, bars: str = "", columns: int = 3) -> Figure:
    """The figure, with one legend for all panels that also names the source of the runs."""
    entries = legend_entries(figure)
    labels = sorted(entries, key=lambda label: "published" in label)
    figure.legend(
        [entries[label] for label in labels],
        labels,
        title=f"{next(iter(runs)).capitalize()}{bars and f'; bars span {bars}'}",
        loc="outside upper center",
        ncols=columns,
        frameon=False,
    )
    return figure


def _means(ax: Axes, x: Any, values: Any, variant: str, **look: Any) -> None:
    """Each group's mean, with a bar of one standard deviation to either side."""
    look = {**_look(variant), "label": _LABELS[variant], "capsize": 3, "linewidth": 1.2, **look}
    ax.errorbar(x, values.mean(), values.std().fillna(0), **look)


def _mark_cut(ax: Axes, x: Any, y: Any) -> None:
    for place in zip(x, y, strict=True):
        ax.annotate("cut short", place, (0, 6), textcoords="offset points", ha="center", size=8)


def _race(runs: Runs, theirs: pd.DataFrame | None) -> Figure:
    frame = next(iter(runs.values()))
    cells = frame[["table", "model"]].drop_duplicates()
    figure, ((ax,),) = panels(9, 4.2)
    for shift, (variant, name) in zip((-0.22, 0, 0.22), summaries.VERIFIERS.items(), strict=True):
        part, x = frame[frame["variant"] == variant], np.arange(len(cells)) + shift
        by = [part["table"], part["model"]]
        seconds = part["seconds"].groupby(by, sort=False)
        mean, look = seconds.mean().to_numpy(), _look(variant)
        spans = np.abs([mean - seconds.min(), seconds.max() - mean])
        ax.errorbar(x, mean, spans, label=name, linestyle="none", capsize=3, **look)
        cut = (part["stopped_by"] != "done").groupby(by, sort=False).any().to_numpy()
        _mark_cut(ax, x[cut], seconds.max()[cut])
        if theirs is not None:
            cut = (given := cells.merge(theirs)[name]).isna().to_numpy()
            given = given.fillna(published.LIMIT)
            ax.plot(x, given, label=f"{name}, published", **look | _HOLLOW)
            _mark_cut(ax, x[cut], given[cut])
    ax.set_xticks(range(len(cells)), cells["table"] + "\n" + cells["model"])
    ax.set_xticks(np.arange(len(cells) + 1) - 0.5, minor=True)
    ax.grid(False, axis="x")
    ax.grid(True, axis="x", which="minor", color=ax.get_ygridlines()[0].get_color())
    ax.set(yscale="log", xlabel="Table and model", ylabel="Seconds (log scale)")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter("")
    ax.margins(y=0.1)
    return _finished(figure, runs, "the folds", 3 if theirs is None else 2)


def scalability(runs: Runs) -> Figure:
    return _race(runs, published.SCALABILITY)


def equal_width(runs: Runs) -> Figure:
    return _race(runs, None)


def compound_groups(runs: Runs) -> Figure:
    frame = next(iter(runs.values()))
    figure, axes = panels(9, 4.2, 1, 2)
    groups = frame.groupby("protected", sort=False)["groups"].mean()
    for ax, metric in zip(axes.flat, _NAMES, strict=True):
        for shift, variant in ((-0.08, "enum"), (0, "cond"), (0.08, "counting")):
            x = np.arange(len(groups)) + shift
            part = frame[frame["variant"] == variant].groupby("protected", sort=False)
            _means(ax, x, part[metric], variant)
            theirs = published.COMPOUND_GROUPS.query("variant == @variant").set_index("protected")
            if (values := theirs[metric].reindex(groups.index)).notna().any():
                look = _look(variant) | _HOLLOW
                look.update(linestyle=":", markersize=8, zorder=1.5)
                ax.plot(x, values, label=f"{variant}, published", **look)
        ax.set_xticks(range(len(groups)), [f"{name}\n({n:.0f})" for name, n in groups.items()])
        ax.set(xlabel="Protected attributes (groups compared)", ylabel=_NAMES[metric])
        ax.set_xlim(-0.4, len(groups) - 0.5)
        ax.tick_params(axis="x", labelsize=9)
    return _finished(figure, runs, _BARS, 2)


def encodings(runs: Runs) -> Figure:
    figure, ((ax,),) = panels(7, 3.6)
    frame = next(iter(runs.values())).sort_values("groups").groupby("protected", sort=False)
    for variant in summaries.ENCODINGS:
        _means(ax, frame["groups"].mean(), frame[variant], variant)
    ax.update_datalim([(0, 0)])
    ax.set(xlabel="Groups", ylabel="CPU seconds to write and solve")
    return _finished(figure, runs, _BARS)


def algorithms(runs: Runs) -> Figure:
    cases = next(iter(runs.values())).groupby(summaries.CASE, sort=False)
    columns = min(len(cases), 4)
    rows = -(-len(cases) // columns)
    figure, axes = panels(9, 1.2 + 2.1 * rows, rows, columns, sharex=True, sharey=True)
    theirs, x = published.ALGORITHMS.groupby(summaries.CASE), np.arange(len(summaries.ALGORITHMS))
    for ax, (case, frame) in zip(axes.flat, cases, strict=True):
        for shift, variant in ((-0.18, "enum"), (-0.06, "cond"), (0.06, "counting")):
            part = frame[frame["variant"] == variant].groupby("algorithm", sort=False)
            _means(ax, x + shift, part["DI"], variant, linestyle="none", markersize=5, capsize=2)
        look = _look("not stated") | _HOLLOW
        look.update(markersize=8, label="published")
        ax.plot(x + 0.2, theirs.get_group(case)["DI"], **look)
        ax.set_xticks(x, summaries.ALGORITHMS)
        ax.set_title(summaries.case_name(*case), size=10)
        ax.set(xlabel="Algorithm", ylabel=_NAMES["DI"], xlim=(-0.5, 2.5), ylim=(-0.06, 1.08))
        ax.grid(False, axis="x")
        ax.label_outer()
    return _finished(figure, runs, _BARS, 4)


def robustness(runs: Runs) -> Figure:
    table = summaries.stability(next(iter(runs.values())))
    figure, axes = panels(9, 5.6, 2, 2, sharex=True)
    for ax, column in zip(axes.flat, summaries.STABILITY, strict=True):
        metric, kind = column.split()
        for variant, frame in table.groupby("variant", sort=False):
            ax.plot(frame["fraction"], frame[column], label=_LABELS[variant], **_look(variant))
        ax.set_ylim(0, 1.08 * table.filter(like=metric).max(axis=None) or None)
        if kind == "spread":
            ax.set(title=_NAMES[metric], ylabel="Spread (standard deviation)")
        else:
            ax.set(xlabel="Fraction of the rows", ylabel="Error (root mean square)")
    return _finished(figure, runs)
