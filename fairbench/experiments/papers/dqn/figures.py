"""The exhibits' figures, from their runs. Each source of runs gets its own panels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fairbench.core import style
from fairbench.experiments.papers.dqn import published
from fairbench.experiments.papers.dqn.summaries import (
    OUR_READING,
    PAIR,
    at_the_end,
    margin,
    measures,
    published_runs,
)
from fairbench.experiments.papers.frames import PUBLISHED, Runs
from fairbench.experiments.papers.plots import grid_of, marked, with_key, with_legend

_NAMES = {"dqn": "DQN", "sg": "SG", "aequitas": "Aequitas"}
_LABELS = {
    "ratio": "Ratio (found / tests)",
    "regions": "Regions",
    "duplicates": "Duplicates / steps",
}
_REWARDS = {"r1": "a new find", "r2": "a repeated find", "r3": "a miss"}


def learning_curves(runs: Runs) -> Figure:
    """The ratio over the steps, for each model and seed."""
    pairs = pd.concat(runs.values())[PAIR].drop_duplicates().to_numpy().tolist()
    figure, grid = grid_of(len(runs), len(pairs), 1.75, 2.2, sharey=True, sharex="row")
    theirs = measures(published.DQN).set_index(PAIR)["ratio"]
    for axes, (source, frame) in zip(grid, runs.items(), strict=True):
        for ax, (table, kind) in zip(axes, pairs, strict=True):
            seeds = measures(frame[(frame["table"] == table) & (frame["model"] == kind)])
            for _, run in seeds.groupby("seed"):
                ax.plot(
                    run["steps"] / 1000, run["ratio"], color=_color("dqn"), lw=1, label="a seed"
                )
            ax.plot(100, theirs[table, kind], label=PUBLISHED, clip_on=False, **marked(PUBLISHED))
            ax.set(xlabel="Steps (thousands)")
            ax.set_title(f"{table} {kind}", fontsize="medium")
        axes[0].set_ylabel(f"Ratio, {source}")
    for ax in grid.flat:
        ax.set_xlim(left=0, auto=None)
    _scale(grid[0, 0], "y", "ratio")
    return with_legend(figure)


def against_baselines(runs: Runs) -> Figure:
    """The three methods' ratios, beside the published ones."""
    sources = {**runs, PUBLISHED: published_runs()}
    figure, grid = grid_of(1, len(sources), 3.2, 4.2, sharex=True, sharey=True)
    rows, methods = _rows(sources), ("dqn", "sg", "aequitas")
    for ax, (source, frame) in zip(grid[0], sources.items(), strict=True):
        _dots(ax, _with_row(measures(frame)), rows, "ratio", methods, source)
        ax.set_title(source.capitalize(), fontsize="medium")
    grid[0, 0].set_ylabel("Table and model")
    _scale(grid[0, 0], "x", "ratio")
    return with_key(figure, _colors(methods), sources)


def against_controls(runs: Runs) -> Figure:
    """The ratios and regions of DQN and the two walkers."""
    figure, grid = grid_of(len(runs), 2, 4.6, 3.5, sharey=True)
    rows, methods = _rows(runs), ("dqn", "staying walker", "random walker")
    for axes, (source, frame) in zip(grid, runs.items(), strict=True):
        for ax, measure in zip(axes, ("ratio", "regions"), strict=True):
            _dots(ax, _with_row(measures(frame)), rows, measure, methods, source)
            ax.set_title(_title(source, frame), fontsize="medium")
            _scale(ax, "x", measure)
        axes[0].set_ylabel("Table and model")
    return with_key(figure, _colors(methods), runs)


def zero_rewards(runs: Runs) -> Figure:
    """Figure 2."""
    figure, grid = grid_of(1, len(runs), 4.6, 3.3, sharey=True)
    for ax, (source, frame) in zip(grid[0], runs.items(), strict=True):
        for method, label in (("dqn", "DQN with no rewards"), ("random walker", "random actions")):
            ratios = measures(frame[frame["method"] == method]).groupby("episode")["ratio"]
            mean, color = ratios.mean(), _color(method)
            ax.plot(mean, color=color, ls="-" if method == "dqn" else "--", label=label)
            half = ratios.agg(margin)
            ax.fill_between(mean.index, mean - half, mean + half, color=color, alpha=0.2, lw=0)
        ax.set(xlabel="Episodes")
        ax.locator_params(axis="x", integer=True)
        ax.set_title(_title(source, frame), fontsize="medium")
    grid[0, 0].set_ylabel(_LABELS["ratio"])
    _scale(grid[0, 0], "y", "ratio")
    return with_legend(figure)


def reward(name: str) -> Callable[[Runs], Figure]:
    """Figures 3 to 6: the measures against one reward."""

    def draw(runs: Runs) -> Figure:
        shown = ["duplicates", "ratio", "regions"] if name == "r2" else ["ratio", "regions"]
        figure, grid = grid_of(1, len(shown), 9.6 / len(shown), 3.2)
        # Rewards are placed evenly, since the small ones would crowd together.
        values = np.unique(pd.concat(runs.values())[name])
        for ax, measure in zip(grid[0], shown, strict=True):
            for number, (source, frame) in enumerate(runs.items()):
                places = values.searchsorted(frame[name]) + 0.25 * (number - (len(runs) - 1) / 2)
                ends, color = measures(frame)[measure], _color("dqn")
                seeds = ends.groupby(places)
                means, half = seeds.mean(), seeds.agg(margin)
                ax.plot(places, ends, ".", color=style.GRAY, ms=3, alpha=0.6, clip_on=False)
                # An interval of three seeds can be wider than all the rest, and may be cut off.
                ax.vlines(means.index, means - half, means + half, color=color, lw=1.2, zorder=3)
                ax.plot(means, **marked(source, color))
            ax.set_xticks(range(len(values)), [f"{value:g}" for value in values])
            ax.set(xlabel=f"$r_{name[1]}$, for {_REWARDS[name]}", ylabel=_LABELS[measure])
            _scale(ax, "y", measure)
            ax.set_ylim(
                0, 1.1 * max(measures(frame)[measure].max() for frame in runs.values()) or 1
            )
        return with_key(figure, {}, runs)

    return draw


def choices(runs: Runs) -> Figure:
    """The ratio and regions under each choice, for each source in turn."""
    ends = {source: at_the_end(frame) for source, frame in runs.items()}
    heights = [frame["choice"].nunique() + 1 for frame in ends.values()]
    height = 0.27 * sum(heights) / len(runs) + 0.8
    figure, grid = grid_of(len(runs), 2, 4.8, height, sharey="row", height_ratios=heights)
    theirs = measures(published.DQN)["ratio"].iloc[0]
    for axes, (source, frame) in zip(grid, ends.items(), strict=True):
        frame = frame.assign(row=frame["choice"], method="dqn")
        for ax, measure in zip(axes, ("ratio", "regions"), strict=True):
            _dots(ax, frame, list(frame["choice"].unique()), measure, ["dqn"], source)
            ours = frame.loc[frame["choice"] == OUR_READING, measure].mean()
            ax.axvline(ours, color="black", ls=":", lw=1, label=OUR_READING)
            if measure == "ratio":
                ax.axvline(theirs, color="black", ls="--", lw=1, label="published, Table V")
            ax.set_title(_title(source, frame), fontsize="medium")
            _scale(ax, "x", measure)
        axes[0].set_ylabel("Choice")
    return with_legend(figure)


def _dots(
    ax: Axes, runs: pd.DataFrame, rows: list[str], measure: str, methods: Sequence[str], source: str
) -> None:
    """For each row and method, a bar to the mean and a dot for each seed."""
    thickness = 0.8 / len(methods)
    for place, method in enumerate(methods):
        frame = runs[runs["method"] == method]
        heights = frame["row"].map(rows.index) + (place - (len(methods) - 1) / 2) * thickness
        means, color = frame[measure].groupby(heights).mean(), _color(method)
        ax.barh(means.index, means, 0.9 * thickness, color=color, alpha=0.35)
        look: dict[str, Any] = marked(source, color) | {"markersize": 4}
        ax.plot(frame[measure], heights, clip_on=False, **look)
    ax.set_yticks(np.arange(len(rows)), [style.literal(row) for row in rows])
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=_LABELS[measure])
    ax.grid(False, axis="y")


def _with_row(runs: pd.DataFrame) -> pd.DataFrame:
    return runs.assign(row=runs["table"] + " " + runs["model"])


def _rows(runs: Runs) -> list[str]:
    return list(_with_row(pd.concat(runs.values()))["row"].unique())


def _title(source: str, runs: pd.DataFrame) -> str:
    return f"{source.capitalize()}: {runs['steps'].max():,} steps"


def _colors(methods: Sequence[str]) -> dict[str, str]:
    return {_NAMES.get(method, method): _color(method) for method in methods}


def _color(method: str) -> str:
    return style.GRAY if method == "random walker" else style.method_color(method)


def _scale(ax: Axes, which: str, measure: str) -> None:
    """Start the x or y axis at 0, with shares in percent."""
    axis = getattr(ax, f"{which}axis")
    axis.set_major_formatter("{x:,g}" if measure == "regions" else PercentFormatter(1))
    shared = getattr(ax, f"get_shared_{which}_axes")().get_siblings(ax)
    highest = max(getattr(other, f"{which}axis").get_data_interval()[1] for other in shared)
    getattr(ax, f"set_{which}lim")(0, 1.06 * highest or 1)
