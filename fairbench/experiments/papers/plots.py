"""What the papers' figures share."""

from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fairbench.core import style
from fairbench.experiments.papers.frames import EARLIER, OURS, PUBLISHED, RECORDED

_MARKERS: dict[str, dict[str, Any]] = {
    OURS: {"marker": "o", "zorder": 5},
    EARLIER: {"marker": "s", "alpha": 0.45, "markeredgewidth": 0, "zorder": 3},
    RECORDED: {"marker": "D", "markerfacecolor": "white", "markersize": 5, "zorder": 4},
    PUBLISHED: {"marker": "x", "markeredgewidth": 1.6, "zorder": 6},
}


def panels(
    width: float, height: float, rows: int = 1, columns: int = 1, **layout: Any
) -> tuple[Figure, Any]:
    """A figure of this size in inches, and its two-dimensional array of styled axes."""
    figure = style.new_figure(width, height)
    grid = figure.subplots(rows, columns, squeeze=False, **layout)
    for ax in grid.flat:
        style.drawn(lambda _: None, ax)
    return figure, grid


def grid_of(
    rows: int, columns: int, width: float, height: float, **layout: Any
) -> tuple[Figure, Any]:
    """`panels`, each of this size in inches."""
    return panels(max(width * columns, 5), height * rows + 0.3, rows, columns, **layout)


def with_legend(figure: Figure) -> Figure:
    """The figure, with one legend above it for all its axes."""
    entries = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside upper right", ncols=5, frameon=False)
    return figure


def marked(source: str, color: str = style.BLACK) -> dict[str, Any]:
    """Arguments of `plot`. In every figure, a marker names a source and a color names a series."""
    return {"color": color, "linestyle": "none", "markersize": 5.5} | _MARKERS[source]


def with_key(figure: Figure, colors: Mapping[str, str], sources: Iterable[str]) -> Figure:
    """The figure, with a legend above it of the series' colors and the sources' markers."""
    handles: list[Any] = [Patch(color=color, label=name) for name, color in colors.items()]
    handles += [Line2D([], [], label=source, **marked(source)) for source in sources]
    look = {"fontsize": 9, "handlelength": 1, "handletextpad": 0.4, "columnspacing": 1.2}
    figure.legend(
        handles=handles, loc="outside upper center", ncols=len(handles), frameon=False, **look
    )
    return figure
