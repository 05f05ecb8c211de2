"""The result of `trace`, and its pictures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fairbench.core import style
from fairbench.core.ranges import Choice
from fairbench.individual.search_result import SearchResult

_COLOR = style.method_color("expga")
_SHADE = "#F6DFA8"
_DOT: dict[str, Any] = {"color": _COLOR, "edgecolors": "white", "linewidths": 0.6, "zorder": 3}
_RING: dict[str, Any] = {"facecolors": "none", "edgecolors": style.BLACK, "zorder": 3}


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """What ExpGA did. Members are numbered from 0, in the population's order.

    Attributes:
        space: every input, with its twins' scores, their `gap`, and whether it is a `hit`.
        candidates: the rows that LIME explained, with its weights, the protected column's `rank`,
            and whether they `passed`.
        populations: a frame for each generation, the seeds first, with the columns of `space`,
            each member's `fitness` and its `chance` at one spin of the wheel.
        breeding: the first generation: each child's `parent`, and its inputs after each step.
        result: the search's counts.
    """

    space: pd.DataFrame
    candidates: pd.DataFrame
    populations: list[pd.DataFrame]
    breeding: pd.DataFrame
    result: SearchResult

    def __repr__(self) -> str:
        seeds, *later = self.populations
        return f"<Trace of {len(seeds)} seeds, to generation {len(later)}>"

    def plot(self, step: str = "generation") -> Figure:
        """Draw the `space`, the choice of `seeds`, the first `generation`, or the `evolution`."""
        return _PICTURES[Choice(*_PICTURES).check("step", step)](self)


def _space(trace: Trace) -> Figure:
    """Where the twins' labels differ, and how far their scores do."""
    figure = style.new_figure(8, 3.7)
    left, right = figure.subplots(1, 2)
    _plane(left, trace, "Discriminatory inputs")
    _plane(right, trace, "Gap between the twins' scores")
    gaps = _grid(trace, "gap")
    mesh = right.pcolormesh(gaps.columns, gaps.index, gaps, cmap="viridis", vmin=0)
    figure.colorbar(mesh, ax=right, label="Gap")
    return _with_legend(figure, left)


def _seeds(trace: Trace) -> Figure:
    """LIME's weights for a row that passes and one that does not, and where such rows lie."""
    figure = style.new_figure(8, 3.8)
    left, right = figure.subplots(1, 2)
    rows, axes = trace.candidates, list(trace.space)[:2]
    weights = rows.filter(like="weight of ").abs()
    places = np.arange(weights.shape[1])
    style.drawn(lambda _: None, left)
    for passed, color, shift in ((True, _COLOR, -0.2), (False, style.GRAY, 0.2)):
        examples = rows[rows["passed"] == passed]
        if len(examples):
            name = ", ".join(style.literal(value) for value in examples[axes].iloc[0])
            label = f"({name}) {'passes' if passed else 'does not'}"
            left.bar(places + shift, weights.loc[examples.index[0]], 0.38, color=color, label=label)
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


def _generation(trace: Trace) -> Figure:
    """Selection, crossover and mutation, in the first generation."""
    figure = style.new_figure(9, 3.6)
    axes = figure.subplots(1, 3, sharey=True)
    start, steps = trace.populations[0], trace.breeding
    _plane(axes[0], trace, "Selection")
    draws = np.bincount(steps["selected"]["parent"], minlength=len(start))
    axes[0].scatter(*_xy(start[draws == 0]), 40, **_RING)
    axes[0].scatter(*_xy(start), 45 * draws, **_DOT)
    for member, point in enumerate(start.iloc[:12, :2].to_numpy(dtype=float)):
        label = f"{member}" + (f" ×{draws[member]}" if draws[member] > 1 else "")
        axes[0].annotate(label, tuple(point), (6, 4), textcoords="offset points", size=9)

    stages = [steps["selected"].drop(columns="parent"), steps["crossed"], steps["mutated"]]
    for number, title in enumerate(["Crossover", "Mutation"]):
        ax, before, after = axes[number + 1], stages[number], stages[number + 1]
        _plane(ax, trace, title)
        ax.set_ylabel("")
        ax.scatter(*_xy(before), 100, label="before the step", **_RING)
        ax.scatter(*_xy(after), 45, label="after it", **_DOT | {"zorder": 4})
        for source, target in zip(before.to_numpy(), after.to_numpy(), strict=True):
            if (source != target).any():
                arrow = {"arrowstyle": "->", "color": style.BLACK, "shrinkA": 4, "shrinkB": 4}
                ax.annotate("", tuple(target), tuple(source), arrowprops=arrow)
    return _with_legend(figure, axes[2])


def _evolution(trace: Trace) -> Figure:
    """The population at the start, early on and at the end, over all inputs tested till then."""
    last = len(trace.populations) - 1
    numbers = sorted({0, max(last // 6, 1), last})
    figure = style.new_figure(3 * len(numbers), 3.8)
    axes = figure.subplots(1, len(numbers), sharey=True)
    for ax, number in zip(axes, numbers, strict=True):
        tested = pd.concat(trace.populations[: number + 1]).drop_duplicates(list(trace.space)[:2])
        _plane(
            ax, trace, f"Generation {number}\n{tested['hit'].sum()} found in {len(tested)} tests"
        )
        ax.scatter(*_xy(tested), 6, style.GRAY, label="tested")
        ax.scatter(*_xy(trace.populations[number]), 40, label="population", **_DOT)
        ax.label_outer()
    return _with_legend(figure, axes[0])


def _xy(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    return rows.iloc[:, 0], rows.iloc[:, 1]


def _grid(trace: Trace, name: str) -> pd.DataFrame:
    across, up = list(trace.space)[:2]
    return trace.space.pivot(index=up, columns=across, values=name).astype(float)


def _plane(ax: Axes, trace: Trace, title: str) -> None:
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


_PICTURES = {"space": _space, "seeds": _seeds, "generation": _generation, "evolution": _evolution}
