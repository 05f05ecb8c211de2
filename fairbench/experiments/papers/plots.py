"""What the papers' figures share."""

from typing import Any

from matplotlib.figure import Figure

from fairbench.core import style


def panels(
    width: float, height: float, rows: int = 1, columns: int = 1, **layout: Any
) -> tuple[Figure, Any]:
    """A figure of this size in inches, and its two-dimensional array of styled axes."""
    figure = style.new_figure(width, height)
    grid = figure.subplots(rows, columns, squeeze=False, **layout)
    for ax in grid.flat:
        style.drawn(lambda _: None, ax)
    return figure, grid


def legend_entries(figure: Figure) -> dict[str, Any]:
    """The handle of each label in any of a figure's axes, for one legend that serves all."""
    return {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
