"""The pictures of a Trace. Importing this loads matplotlib."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fairbench.core import style

if TYPE_CHECKING:
    from fairbench.experiments.papers.expga.tracing import Trace

_COLOR = style.method_color("expga")
_SHADE = "#F6DFA8"
_DOT: dict[str, Any] = {"color": _COLOR, "edgecolors": "white", "linewidths": 0.6, "zorder": 3}
_RING: dict[str, Any] = {"facecolors": "none", "edgecolors": style.BLACK, "zorder": 3}


def space(trace: "Trace") -> Figure:
    """Where the twins' labels differ, and how far their scores do."""
    figure = style.new_figure(8, 3.7)
    left, right = figure.subplots(1, 2)
    _plane(left, trace, "Discriminatory inputs")
    _plane(right, trace, "Gap between the twins' scores")
    gaps = _grid(trace, "gap")
    mesh = right.pcolormesh(gaps.columns, gaps.index, gaps, cmap="viridis", vmin=0)
    figure.colorbar(mesh, ax=right, label="Gap")
    return _with_legend(figure, left)


def seeds(trace: "Trace") -> Figure:
    """LIME's weights for a row that passes and one that does not, and where such rows lie."""
    figure = style.new_figure(8, 3.8)
    left, right = figure.subplots(1, 2)
    rows, axes = trace.candidates, list(trace.space)[:2]
    weights = rows.filter(like="weight of ").abs()
    places = np.arange(weights.shape[1])
    style.drawn(lambda _: None, left)
    for passed, color, shift in ((True, _COLOR, -0.2), (False, style.GRAY, 0.2)):
        own = rows[rows["passed"] == passed]
        if len(own):
            name = ", ".join(style.literal(value) for value in own[axes].iloc[0])
            label = f"({name}) {'passes' if passed else 'does not'}"
            left.bar(places + shift, weights.loc[own.index[0]], 0.38, color=color, label=label)
    left.set_xticks(places, [style.literal(name.removeprefix("weight of ")) for name in weights])
    left.set(xlabel="Column", ylabel="Size of LIME's weight")
    left.set_title("Two explanations", size=10)
    left.grid(False, axis="x")
    left.margins(y=0.3)
    left.legend(frameon=False, loc="upper right", fontsize=9)

    _plane(right, trace, f"{len(rows):,} candidates")
    failed, passed = (rows.loc[rows["passed"] == which, axes] for which in (False, True))
    right.scatter(*_xy(failed), 22, style.GRAY, marker="x", linewidths=1, label="does not pass")
    right.scatter(*_xy(passed), 40, label="passes", **_DOT)
    right.scatter(*_xy(trace.populations[0]), 130, label="seed", **_RING)
    return _with_legend(figure, right)


def generation(trace: "Trace") -> Figure:
    """Selection, crossover and mutation, in the first generation."""
    figure = style.new_figure(9, 3.6)
    panels = figure.subplots(1, 3, sharey=True)
    start, steps = trace.populations[0], trace.breeding
    _plane(panels[0], trace, "Selection")
    draws = np.bincount(steps["selected"]["parent"], minlength=len(start))
    panels[0].scatter(*_xy(start[draws == 0]), 40, **_RING)
    panels[0].scatter(*_xy(start), 45 * draws, **_DOT)
    for member, point in enumerate(start.iloc[:12, :2].to_numpy(dtype=float)):
        label = f"{member}" + (f" ×{draws[member]}" if draws[member] > 1 else "")
        panels[0].annotate(label, tuple(point), (6, 4), textcoords="offset points", size=9)

    stages = [steps["selected"].drop(columns="parent"), steps["crossed"], steps["mutated"]]
    for number, title in enumerate(["Crossover", "Mutation"]):
        ax, before, after = panels[number + 1], stages[number], stages[number + 1]
        _plane(ax, trace, title)
        ax.set_ylabel("")
        ax.scatter(*_xy(before), 100, label="before the step", **_RING)
        ax.scatter(*_xy(after), 45, label="after it", **_DOT | {"zorder": 4})
        for source, target in zip(before.to_numpy(), after.to_numpy(), strict=True):
            if (source != target).any():
                arrow = {"arrowstyle": "->", "color": style.BLACK, "shrinkA": 4, "shrinkB": 4}
                ax.annotate("", tuple(target), tuple(source), arrowprops=arrow)
    return _with_legend(figure, panels[2])


def evolution(trace: "Trace") -> Figure:
    """The population at the start, early on and at the end, over all inputs tested till then."""
    last = len(trace.populations) - 1
    numbers = sorted({0, max(last // 6, 1), last})
    figure = style.new_figure(3 * len(numbers), 3.8)
    panels = figure.subplots(1, len(numbers), sharey=True)
    for ax, number in zip(panels, numbers, strict=True):
        tested = pd.concat(trace.populations[: number + 1]).drop_duplicates(list(trace.space)[:2])
        _plane(
            ax, trace, f"Generation {number}\n{tested['hit'].sum()} found in {len(tested)} tests"
        )
        ax.scatter(*_xy(tested), 6, style.GRAY, label="tested")
        ax.scatter(*_xy(trace.populations[number]), 40, label="population", **_DOT)
        ax.label_outer()
    return _with_legend(figure, panels[0])


def _xy(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    return rows.iloc[:, 0], rows.iloc[:, 1]


def _grid(trace: "Trace", name: str) -> pd.DataFrame:
    across, up = list(trace.space)[:2]
    return trace.space.pivot(index=up, columns=across, values=name).astype(float)


def _plane(ax: Axes, trace: "Trace", title: str) -> None:
    """The space, with its discriminatory inputs shaded."""
    hits = _grid(trace, "hit")
    colors = ListedColormap(["#FFFFFF", _SHADE])
    ax.pcolormesh(hits.columns, hits.index, hits, cmap=colors, vmin=0, vmax=1)
    ax.set(xlabel=style.literal(hits.columns.name), ylabel=style.literal(hits.index.name))
    ax.set_title(title, size=10)
    ax.locator_params(nbins=5, steps=[1, 2, 5, 10])


def _with_legend(figure: Figure, ax: Axes) -> Figure:
    handles = [Patch(color=_SHADE, label="discriminatory"), *ax.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
    return figure
