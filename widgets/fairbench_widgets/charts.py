"""Matplotlib's drawings as SVG, in the colors of the notebook's theme."""

import threading
from collections.abc import Callable, Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairbench.core import style
from fairbench_widgets import markup

Drawing = Callable[[Axes], None]

FULL_WIDTH = 9.6  # inches
_THEMED = {style.BLUE: "var(--blue)", "#FFFFFF": "var(--paper)", style.BLACK: "currentColor"}

lock = threading.RLock()  # matplotlib's parser of labels serves one thread at a time


def figure_of(draws: Sequence[Drawing], height: float) -> Figure:
    """Plots side by side, as wide as a panel and so many inches high."""
    figure = style.new_figure(FULL_WIDTH, height)
    for draw, ax in zip(draws, figure.subplots(1, len(draws), squeeze=False)[0], strict=True):
        style.drawn(draw, ax)
    return figure


def chart(draws: Sequence[Drawing], description: str, height: float) -> str:
    """HTML of plots side by side."""
    return picture(lambda: figure_of(draws, height), description)


def picture(plot: Callable[[], Figure], description: str) -> str:
    """HTML of the figure that `plot` returns, as wide as a panel."""
    with lock:
        (figure := plot()).set_figwidth(FULL_WIDTH)
        return markup.html("chart", style.as_svg(figure, description, _THEMED))


def legend(keys: Iterable[tuple[str, str]]) -> str:
    """HTML of names, each after a stroke of its color."""
    return markup.html("legend", [(name, _THEMED.get(color, color)) for name, color in keys])
