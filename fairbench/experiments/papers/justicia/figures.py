"""The figures of Justicia's exhibits. Each draws the reader's runs, or else the recorded ones."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from fairbench.core import style
from fairbench.experiments.papers.frames import EARLIER, PUBLISHED, Runs, alike
from fairbench.experiments.papers.justicia import published, summaries
from fairbench.experiments.papers.plots import marked, panels, with_key

_NAMES = {"DI": "Disparate impact", "SP": "Statistical parity difference"}
_LABELS = {
    "enum": "enum (pooled)",
    "learn": "learn (pooled)",
    "cond": "cond (each group's own)",
    "counting": "counting",
}
_COLORS = {
    "counting": style.BLUE,
    "cond": style.ORANGE,
    "enum": style.PURPLE,
    "learn": style.GREEN,
    "FairSquare": style.BLACK,
    "VeriFair": style.SKY,
}


def _drawn(runs: Runs, by: list[str]) -> Runs:
    """The first source and the earlier run. With a third, the points would hide each other."""
    first = next(iter(runs))
    return {
        source: frame for source, frame in alike(runs, by).items() if source in (first, EARLIER)
    }


def _keyed(figure: Figure, variants: Iterable[str], sources: Iterable[str]) -> Figure:
    return with_key(figure, {_LABELS[name]: _COLORS[name] for name in variants}, sources)


def _means(
    ax: Axes, x: pd.Series, values: pd.Series, source: str, variant: str, **look: Any
) -> None:
    """The mean at each x, on a line from the lowest to the highest. An earlier run stands left."""
    groups = values.groupby(x - 0.06 * (source == EARLIER))
    mean, color = groups.mean(), _COLORS[variant]
    ax.vlines(mean.index, groups.min(), groups.max(), color, lw=1, zorder=2)
    ax.plot(mean, **marked(source, color) | look)


def _places(frame: pd.DataFrame, by: list[str], cells: pd.DataFrame) -> pd.Series:
    """Each run's position among `cells`."""
    found = pd.MultiIndex.from_frame(cells[by]).get_indexer(pd.MultiIndex.from_frame(frame[by]))
    return pd.Series(found, frame.index)


def seconds(runs: Runs, theirs: pd.DataFrame | None = None) -> Figure:
    """Each verifier's seconds, beside `theirs`, the published ones."""
    by = ["table", "model"]
    sources, cells = dict(_drawn(runs, by)), next(iter(runs.values()))[by].drop_duplicates()
    if theirs is not None:
        long = cells.merge(theirs).melt(by, var_name="variant", value_name="seconds")
        long["stopped_by"] = np.where(long["seconds"].isna(), "time", "done")
        sources[PUBLISHED] = long.fillna({"seconds": published.LIMIT}).replace("Justicia", "cond")
    figure, ((ax,),) = panels(9, 4.2)
    for source, frame in sources.items():
        for shift, variant in zip((-0.25, 0, 0.25), summaries.VERIFIERS, strict=True):
            part = frame[frame["variant"] == variant]
            x = _places(part, by, cells) + shift
            _means(ax, x, part["seconds"], source, variant)
            cut = part.loc[(part["stopped_by"] != "done") & (source != EARLIER), "seconds"]
            for place in cut.groupby(x).max().items():
                ax.annotate(
                    "cut short", place, (0, 6), textcoords="offset points", ha="center", size=8
                )
    ax.set_xticks(range(len(cells)), cells["table"] + "\n" + cells["model"])
    ax.set_xticks(np.arange(len(cells) + 1) - 0.5, minor=True)
    ax.grid(False, axis="x")
    ax.grid(True, axis="x", which="minor", color=ax.get_ygridlines()[0].get_color())
    ax.set(yscale="log", xlabel="Table and model", ylabel="Seconds (log scale)")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter("")
    ax.margins(y=0.1)
    return with_key(
        figure, {name: _COLORS[key] for key, name in summaries.VERIFIERS.items()}, sources
    )


def compound_groups(runs: Runs) -> Figure:
    by, shifts = ["protected"], {"enum": -0.16, "cond": 0, "counting": 0.16}
    groups = next(iter(runs.values())).groupby("protected", sort=False)["groups"].mean()
    sources = alike({**_drawn(runs, by), PUBLISHED: published.COMPOUND_GROUPS}, by)
    figure, axes = panels(9, 4.2, 1, 2)
    for ax, metric in zip(axes.flat, _NAMES, strict=True):
        for (source, frame), (variant, shift) in product(sources.items(), shifts.items()):
            part = frame[frame["variant"] == variant]
            x = _places(part, by, groups.reset_index()) + shift
            _means(ax, x, part[metric], source, variant, linestyle=":", linewidth=1)
        ax.set_xticks(
            range(len(groups)), [f"{style.literal(name)}\n({n:.0f})" for name, n in groups.items()]
        )
        ax.set(xlabel="Protected attributes (groups compared)", ylabel=_NAMES[metric])
        ax.set_xlim(-0.4, len(groups) - 0.5)
        ax.tick_params(axis="x", labelsize=9)
    return _keyed(figure, shifts, sources)


def encodings(runs: Runs) -> Figure:
    figure, ((ax,),) = panels(7, 3.6)
    sources = _drawn(runs, ["protected"])
    for (source, frame), variant in product(sources.items(), summaries.ENCODINGS):
        groups = frame.groupby("protected")["groups"].transform("mean")
        _means(ax, groups, frame[variant], source, variant, linestyle=":", linewidth=1)
    ax.update_datalim([(0, 0)])
    ax.set(xlabel="Groups", ylabel="CPU seconds to write and solve")
    return _keyed(figure, summaries.ENCODINGS, sources)


def algorithms(runs: Runs) -> Figure:
    sources, shifts = _drawn(runs, summaries.CASE), {"enum": -0.24, "cond": -0.08, "counting": 0.08}
    cases = next(iter(runs.values()))[summaries.CASE].drop_duplicates()
    columns = min(len(cases), 4)
    rows = -(-len(cases) // columns)
    figure, axes = panels(9, 1.2 + 2.1 * rows, rows, columns, sharex=True, sharey=True)
    x = np.arange(len(summaries.ALGORITHMS))
    for ax, (_, case) in zip(axes.flat, cases.groupby(summaries.CASE, sort=False), strict=True):
        for (source, frame), (variant, shift) in product(sources.items(), shifts.items()):
            part = case.merge(frame[frame["variant"] == variant])
            places = part["algorithm"].map(summaries.ALGORITHMS.index).astype(float) + shift
            _means(ax, places, part["DI"], source, variant)
        ax.plot(x + 0.26, case.merge(published.ALGORITHMS)["DI"], **marked(PUBLISHED))
        ax.set_xticks(x, summaries.ALGORITHMS)
        ax.set_title(summaries.case_name(*case.iloc[0]), size=10)
        ax.set(xlabel="Algorithm", ylabel=_NAMES["DI"], xlim=(-0.5, 2.5), ylim=(-0.06, 1.08))
        ax.grid(False, axis="x")
        ax.label_outer()
    return _keyed(figure, shifts, [*sources, PUBLISHED])


def robustness(runs: Runs) -> Figure:
    tables = {s: summaries.stability(frame) for s, frame in _drawn(runs, ["variant"]).items()}
    every = pd.concat(tables.values())
    figure, axes = panels(9, 5.6, 2, 2, sharex=True)
    for ax, column in zip(axes.flat, summaries.STABILITY, strict=True):
        metric, kind = column.split()
        for source, table in tables.items():
            for variant, frame in table.groupby("variant", sort=False):
                look = marked(source, _COLORS[str(variant)]) | {"linestyle": ":", "linewidth": 1}
                ax.plot(frame["fraction"], frame[column], **look)
        ax.set_ylim(0, 1.08 * every.filter(like=metric).max(axis=None) or None)
        if kind == "spread":
            ax.set(title=_NAMES[metric], ylabel="Spread (standard deviation)")
        else:
            ax.set(xlabel="Fraction of the rows", ylabel="Error (root mean square)")
    return _keyed(figure, every["variant"].unique(), tables)
