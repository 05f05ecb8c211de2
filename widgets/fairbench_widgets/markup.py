"""The pieces that widgets are laid out with. Text from users is escaped here."""

import math
import re
import threading
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any

import ipywidgets as ui
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairbench.core import style
from fairbench.core.errors import InputError

Drawing = Callable[[Axes], None]

# MathJax would read text between two dollar signs as a formula.
PLAIN = "tex2jax_ignore mathjax_ignore"
TONES = {"passes": "good", "better": "good", "fails": "bad", "worse": "bad"}
FULL_WIDTH = 9.6  # inches

drawing = threading.RLock()  # matplotlib's parser of labels serves one thread at a time


def header(title: str, about: str) -> str:
    """A widget's title, which also carries the style sheet."""
    sheet = (files("fairbench_widgets") / "panel.css").read_text(encoding="utf-8")
    heading = f"<b>{escape(title)}</b> <span>{escape(about)}</span>"
    return f'<style>{sheet}</style><div class="fairbench-header">{heading}</div>'


def row(kind: str, children: Sequence[ui.Widget]) -> ui.Widget:
    """Widgets side by side, styled as `.fairbench-<kind>`."""
    return ui.HBox(children).add_class(f"fairbench-{kind}")


def described(control: ui.Widget, label: str) -> ui.Widget:
    """A control with a label that stays text."""
    if "$" in label or "\\" in label:
        control.description_allow_html = True
        label = f'<span class="{PLAIN}">{escape(label)}</span>'
    elif getattr(control, "description_allow_html", False):
        control.description_allow_html = False
    control.description = label
    return control


def labeled(label: str, control: ui.Widget) -> ui.Widget:
    """A control under its label."""
    return described(control, label).add_class("fairbench-field")


def fields(kind: str, controls: Mapping[str, ui.Widget]) -> ui.Widget:
    """A `row` of controls, each under its label."""
    return row(kind, [labeled(*item) for item in controls.items()])


def visible(widget: ui.Widget, shown: object) -> None:
    """Show a widget, or let it take no room."""
    widget.layout.display = None if shown else "none"


def text(kind: str, words: str) -> str:
    """Words, styled as `.fairbench-<kind>`."""
    return f'<div class="fairbench-{kind} {PLAIN}">{escape(words)}</div>'


def status(words: str, fraction: float | None) -> str:
    """A line of text over a bar, which is striped while the share that is done is unknown."""
    bar = 'class="unknown"' if fraction is None else f'style="width: {fraction:.1%}"'
    return (
        f'<div class="fairbench-status {PLAIN}" role="status">{escape(words)}</div>'
        f'<div class="fairbench-bar"><div {bar}></div></div>'
    )


def problem(message: str, details: str = "") -> str:
    """An error in words, with its details folded away."""
    more = details and f"<details><summary>Details</summary><pre>{escape(details)}</pre></details>"
    return f'<div class="fairbench-problem {PLAIN}" role="alert">{escape(message)}{more}</div>'


def failure(error: Exception) -> str:
    """Bad input in its own words; any other error with its traceback."""
    if isinstance(error, InputError):
        return problem(str(error))
    message = f"That ended with {type(error).__name__}: {error}"
    return problem(message, "".join(traceback.format_exception(error)))


def listing(code: str, kind: str = "code") -> str:
    """Python to copy, or other text that keeps its lines."""
    return f'<pre class="fairbench-{kind} {PLAIN}">{escape(code)}</pre>'


def figures(values: Mapping[str, str], tones: Sequence[str] = ()) -> str:
    """A few large numbers, each over its name. A tone is "good", "bad" or empty.

    A name keeps its line breaks.
    """
    toned = [*tones, *[""] * (len(values) - len(tones))]
    cells = (
        f'<div class="{tone}"><b>{escape(value)}</b><span>{escape(name)}</span></div>'
        for (name, value), tone in zip(values.items(), toned, strict=True)
    )
    return f'<div class="fairbench-figures {PLAIN}">{"".join(cells)}</div>'


def relabeled(note: str) -> str:
    """A result's note, with the control's label in place of the argument that it advises."""
    return note.replace("min_rows", "“Smallest group”")


def decimal(value: float, before: str = "") -> str:
    """A metric for reading."""
    return "undefined" if math.isnan(value) else f"{before}{value:.3f}"


def steps(values: Mapping[str, str]) -> str:
    """Lines of reasoning, each beside its name."""
    cells = (f"<span>{escape(k)}</span><div>{escape(v)}</div>" for k, v in values.items())
    return f'<div class="fairbench-steps {PLAIN}">{"".join(cells)}</div>'


def legend(colors: Iterable[tuple[str, str]]) -> str:
    """Names, each after a stroke of its color."""
    keys = (f"<span>{swatch(color)}{escape(name)}</span>" for name, color in colors)
    return f'<div class="fairbench-legend {PLAIN}">{"".join(keys)}</div>'


def swatch(color: str) -> str:
    """A stroke of a curve's color."""
    return f'<i class="fairbench-swatch" style="background: {_themed(color)}"></i>'


def figure_of(draws: Sequence[Drawing], height: float, width: float = FULL_WIDTH) -> Figure:
    """Plots side by side, sized in inches."""
    figure = style.new_figure(width, height)
    for draw, ax in zip(draws, figure.subplots(1, len(draws), squeeze=False)[0], strict=True):
        style.drawn(draw, ax)
    return figure


def chart(
    draws: Sequence[Drawing], description: str, height: float, width: float = FULL_WIDTH
) -> str:
    """Plots side by side, in the theme's colors."""
    return picture(lambda: figure_of(draws, height, width), description)


def picture(plot: Callable[[], Any], description: str) -> str:
    """The figure that `plot` returns, in the theme's colors."""
    with drawing:
        svg = style.as_svg(plot(), description)
    svg = re.sub(r"(?<=: )#[0-9a-f]{6}\b", lambda match: _themed(match[0]), svg)
    return f'<div class="fairbench-chart">{svg}</div>'


def widened(figure: Figure) -> Figure:
    """A result's own figure, as wide as a panel."""
    figure.set_figwidth(FULL_WIDTH)
    return figure


def _themed(color: str) -> str:
    names = {style.BLUE: "var(--blue)", "#FFFFFF": "var(--paper)", style.BLACK: "currentColor"}
    return names.get(color.upper(), color)
