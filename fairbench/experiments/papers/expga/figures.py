"""The exhibits' figures: dot plots of runs, beside the recorded and the published."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fairbench.core import style
from fairbench.experiments.papers.expga.summaries import (
    ALL_REPAIRS,
    ALL_SEARCHES,
    REPAIR,
    SEARCH,
    over_subjects,
)
from fairbench.experiments.papers.frames import EARLIER, OURS, PUBLISHED, RECORDED, Runs, alike
from fairbench.experiments.papers.plots import marked, panels, with_key

_NAMES = {"expga": "ExpGA", "aequitas": "Aequitas", "sg": "SG", "adf": "ADF", "mtnlp": "MT-NLP"}
_NAMES |= {"expga-screened": "ExpGA, screened", "another seed": "no repair, another seed"}
_COLORS = {"before": style.GRAY, "after": style.method_color("expga"), "another seed": style.BLUE}
_COLORS |= {"expga-screened": style.BLUE, "mtnlp": style.RED}
_SHIFTS = {OURS: -0.25, EARLIER: 0, RECORDED: 0.25}  # within a series' line
_RATIO = {"ratio": "Found / tests"}
_REGIONS = {"regions": "Regions"}


def searches(runs: Runs) -> Figure:
    """Ratio and regions, with a band of panels for each model."""
    sources = alike({**runs, PUBLISHED: ALL_SEARCHES}, SEARCH)
    return _dots(sources, "subject", _RATIO | _REGIONS, series="method")


def ablation(runs: Runs) -> Figure:
    """Each arm's ratio and regions, as means over the subjects."""
    return _dots(over_subjects(runs), "arm", _RATIO | _REGIONS)


def repairs(runs: Runs) -> Figure:
    """The old finds that are left, and a fresh search before and after."""
    long = {}
    for source, frame in alike({**runs, PUBLISHED: ALL_REPAIRS}, ["subject"]).items():
        frame = frame.reindex(columns=["subject", *REPAIR])
        moments = {
            "before": {"ratio": "ratio_before", "regions": "regions_before"},
            "after": {"ratio": "ratio_after", "regions": "regions_after", "left": "left"},
            "another seed": {"left": "left_by_chance"},
        }
        long[source] = pd.concat(
            frame.assign(model="", moment=when, **{new: frame[old] for new, old in names.items()})[
                ["model", "subject", "moment", *names]
            ]
            for when, names in moments.items()
            if frame[list(names.values())].notna().any(axis=None)
        )
    measures = {"left": "Old finds still discriminatory", "ratio": "A search's found / tests"}
    return _dots(long, "subject", measures | _REGIONS, series="moment")


def _dots(
    sources: Runs, group: str, measures: Mapping[str, str], series: str | None = None
) -> Figure:
    """Means over seeds, on a line from the lowest to the highest. Each model has a row of panels.

    Args:
        group: the column whose values go down the y axis.
        measures: the columns that each get a panel, with their axis labels.
        series: the column whose values share a group, each on its own line.
    """
    if series is None:
        sources = {source: frame.assign(method="expga") for source, frame in sources.items()}
    key = series or "method"
    every = pd.concat(frame[["model", group, key]] for frame in sources.values())
    kinds, bands = list(every[key].unique()), dict(list(every.groupby("model", sort=False)))
    heights = [
        0.8 + frame[group].nunique() * (0.14 + 0.13 * frame[key].nunique())
        for frame in bands.values()
    ]
    layout = {"sharex": "col", "sharey": "row", "height_ratios": heights}
    figure, grid = panels(9.5, sum(heights) + 0.6, len(bands), len(measures), **layout)
    for row, (name, frame) in zip(grid, bands.items(), strict=True):
        groups, present = list(frame[group].unique()), list(frame[key].unique())
        for ax, (measure, label) in zip(row, measures.items(), strict=True):
            _label_axes(ax, groups, measure, label)
            for source, runs in sources.items():
                if measure not in runs:
                    continue
                runs = runs[runs["model"] == name].dropna(subset=measure)
                for (place, kind), values in runs.groupby([group, key])[measure]:
                    line = present.index(kind) + 0.5 + _SHIFTS.get(source, 0) * (len(sources) > 1)
                    y = groups.index(place) + line / len(present) * 0.8 - 0.4
                    color = _color(str(kind))
                    ax.hlines(y, values.min(), values.max(), color, lw=1, zorder=2)
                    ax.plot(values.mean(), y, clip_on=False, **marked(source, color))
        row[0].set_ylabel(group.capitalize() + (f" ({str(name).upper()})" if name else ""))
    for ax in grid[0]:
        ax.set_xlim(0, min(ax.get_xlim()[1], 1) if ax.get_xscale() == "linear" else None)

    colors = {_NAMES.get(kind, kind): _color(kind) for kind in kinds if series}
    return with_key(figure, colors, sources)


def _color(kind: str) -> str:
    return _COLORS.get(kind) or style.method_color(kind)


def _label_axes(ax: Axes, groups: list[str], measure: str, label: str) -> None:
    ax.set_yticks(range(len(groups)), groups)
    ax.set_ylim(len(groups) - 0.5, -0.5)
    ax.grid(False, axis="y")
    for place in range(0, len(groups), 2):
        ax.axhspan(place - 0.5, place + 0.5, color="#8C8C8C14", lw=0)
    ax.set_xlabel(label)
    ax.tick_params(labelbottom=True, labelsize=9)
    if measure == "regions":
        ax.set_xscale("symlog", linthresh=1, linscale=0.6)
    else:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
