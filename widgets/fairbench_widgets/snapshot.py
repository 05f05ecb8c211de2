"""A widget's picture, for readers of a saved notebook who have no kernel."""

import math
import textwrap
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import ipywidgets as ui
import pandas as pd
from IPython.display import display

from fairbench.core import style
from fairbench.core.errors import InputError
from fairbench.core.wording import words
from fairbench_widgets import charts
from fairbench_widgets.controls import Composite

_LEAST_WIDTH, _MARGIN = 8.0, 0.1  # inches
_MOST_LINES = 6
_TABLE_LETTERS = 135  # across the figure


class Snapshot:
    """The picture follows its widget as an output of its own, which JupyterLab always shows.

    The widget's style sheet hides it for as long as the widget itself is alive.

    Args:
        pictured: gives the present figure, or None, and its caption.
    """

    def __init__(
        self, title: str, controls: Mapping[str, ui.Widget], pictured: Callable[[], tuple[Any, str]]
    ) -> None:
        self._title, self._controls, self._pictured = title, controls, pictured
        self._output: Any = None

    def display(self, widget: ui.Widget, *, blank: bool = False) -> None:
        """Show the widget and its picture. A `blank` one only keeps the place until `update`."""
        show: Any = display
        show(widget._repr_mimebundle_() | {"text/plain": repr(widget)}, raw=True)
        self._output = show({"text/plain": ""} if blank else self.data(), raw=True, display_id=True)

    def update(self) -> None:
        """Draw the picture again, if it is shown."""
        if self._output is not None:
            self._output.update(self.data(), raw=True)

    def data(self) -> dict[str, Any]:
        """The picture and its caption, by MIME type."""
        with charts.lock:
            figure, caption = self._pictured()
            png = _png(self._title, self._controls, figure, caption)
        return {"image/png": png, "text/plain": caption}


def _png(title: str, controls: Mapping[str, ui.Widget], figure: Any, caption: str) -> bytes:
    """The title, the controls' values and a caption, over a figure if there is one."""
    if figure is None:
        figure = style.new_figure(_LEAST_WIDTH, 0.05)
    width, height = max(figure.get_figwidth(), _LEAST_WIDTH), figure.get_figheight()
    values = ((label, _in_words(control)) for label, control in controls.items())
    settings = "  ·  ".join(f"{label}: {value}" for label, value in values if value)
    paragraphs = []
    for text, size, weight, color in (
        (title, 11, "bold", style.BLACK),
        (settings, 8.5, "normal", "#666666"),
        (caption, 10, "normal", style.BLACK),
    ):
        lines = textwrap.wrap(text, math.floor(120 * width / size), max_lines=_MOST_LINES)
        look = {"size": size, "weight": weight, "color": color, "va": "top", "parse_math": False}
        paragraphs.append(("\n".join(lines), look, len(lines) * size / 58 + 0.08))
    whole = height + sum(inches for _, _, inches in paragraphs) + _MARGIN
    figure.set_size_inches(width, whole)
    figure.set_layout_engine("constrained", rect=(0, 0, 1, height / whole))
    top = whole - _MARGIN
    for text, look, inches in paragraphs:
        figure.text(_MARGIN / width, top / whole, text, **look)
        top -= inches
    return bytes(figure._repr_png_())


def _in_words(control: ui.Widget) -> str:
    if control.layout.display == "none" or isinstance(control, ui.Textarea | ui.ToggleButton):
        return ""
    if isinstance(control, Composite):
        with suppress(InputError):
            return control.summary()
        return ""
    return "" if control.value == "" else str(getattr(control, "label", control.value))


def table(frame: pd.DataFrame) -> Any:
    """A figure of a few rows, with as many of the first columns as fit."""
    rows = [[words(cell) for cell in row] for row in [frame.columns, *frame.itertuples(False)]]
    figure = style.new_figure(charts.FULL_WIDTH, 0.26 * len(rows) + 0.2)
    ax = figure.subplots()
    ax.set(xlim=(0, _TABLE_LETTERS), ylim=(len(rows) - 0.5, -0.5))
    ax.set_axis_off()
    ax.axhline(0.5, color=style.GRAY, linewidth=0.8)
    left = 0
    for column in zip(*rows, strict=True):
        room = _TABLE_LETTERS - left
        width = min(max(map(len, column)) + 3, room)
        if width == room < 40:
            break
        color = style.RED if all(" → " in cell for cell in column[1:]) else style.BLACK
        for row, cell in enumerate(column):
            look: dict[str, Any] = {"color": color} if row else {"weight": "bold"}
            cut = cell if len(cell) < width else f"{cell[: width - 2]}…"
            ax.text(left, row, cut, size=8.5, va="center", parse_math=False, **look)
        left += width
    return figure
