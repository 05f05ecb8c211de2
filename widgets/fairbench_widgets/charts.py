"""Matplotlib's drawings as SVG, in the colors of the notebook's theme."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import SymmetricalLogLocator

from fairbench.core import style
from fairbench.core.render import Html
from fairbench_widgets import markup

Drawing = Callable[[Axes], None]

FULL_WIDTH = 9.6  # inches
_ALONE = 7.0  # a wider chart would shrink too far in a window of 1,000 pixels
_THEMED = {style.BLUE: "var(--blue)", "#FFFFFF": "var(--paper)", style.BLACK: "currentColor"}

lock = threading.RLock()  # matplotlib's parser of labels serves one thread at a time


def figures(draws: Sequence[Drawing], height: float) -> list[Figure]:
    """A figure for each plot, so many inches high. Together they are as wide as a panel."""
    return [_figure(draw, _width(draws), height) for draw in draws]


def chart(draws: Sequence[Drawing], description: str, height: float) -> str:
    """HTML of plots, side by side where the panel is wide enough."""
    width = _width(draws)
    row = (picture(partial(_figure, draw, width, height), description, width) for draw in draws)
    return markup.html("charts", Html("".join(row)))


def _width(draws: Sequence[Drawing]) -> float:
    return min(FULL_WIDTH / len(draws), _ALONE)


def _figure(draw: Drawing, width: float, height: float) -> Figure:
    return style.drawn(draw, style.new_figure(width, height).subplots())


def picture(plot: Callable[[], Figure], description: str, width: float = _ALONE) -> str:
    """HTML of the figure that `plot` returns, so many inches wide."""
    with lock:
        (figure := plot()).set_figwidth(width)
        return markup.html("chart", style.as_svg(figure, description, _THEMED), width)


def logarithmic(draw: Drawing) -> Drawing:
    """The same curves on a logarithmic y axis, which is linear near 0 so that no point is lost."""

    def drawn(ax: Axes) -> None:
        draw(ax)
        form = ax.yaxis.get_major_formatter()
        values = np.concatenate([np.asarray(line.get_ydata(), float) for line in ax.lines])
        sizes = np.abs(values)
        least = np.min(sizes[sizes > 0], initial=np.inf)
        if np.isfinite(least):
            ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.6)
            if np.nanmax(sizes) < 100 * least:  # or the axis may have no number at all
                scale = ax.yaxis.get_transform()
                steps = range(1, 10) if np.nanmax(sizes) < 4 * least else (1, 2, 5)
                ax.yaxis.set_major_locator(SymmetricalLogLocator(scale, subs=list(steps)))
            ax.yaxis.set_major_formatter(form)
            ax.autoscale(axis="y")
            if np.nanmin(values) > 0:
                ax.set_ylim(bottom=0.85 * least)

    return drawn


def legend(keys: Iterable[tuple[str, str]]) -> str:
    """HTML of names, each after a stroke of its color."""
    return markup.html("legend", [(name, _THEMED.get(color, color)) for name, color in keys])
