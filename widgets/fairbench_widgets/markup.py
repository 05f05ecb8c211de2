"""The pieces that widgets are laid out with. Text from users is escaped here."""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from importlib.resources import files

import ipywidgets as ui
from matplotlib.axes import Axes

from fairbench.core import style

# MathJax would read text between two dollar signs as a formula.
_PLAIN = "tex2jax_ignore mathjax_ignore"


def header(title: str, about: str) -> str:
    """A widget's title, which also carries the style sheet."""
    sheet = (files("fairbench_widgets") / "panel.css").read_text(encoding="utf-8")
    heading = f"<b>{escape(title)}</b> <span>{escape(about)}</span>"
    return f'<style>{sheet}</style><div class="fairbench-header">{heading}</div>'


def row(kind: str, children: Sequence[ui.Widget]) -> ui.Widget:
    """Widgets side by side, styled as `.fairbench-<kind>`."""
    return ui.HBox(children).add_class(f"fairbench-{kind}")


def labeled(label: str, control: ui.Widget) -> ui.Widget:
    """A control under its label."""
    control.description = label
    return control.add_class("fairbench-field")


def status(text: str, fraction: float | None) -> str:
    """A line of text over a bar, which is striped while the share that is done is unknown."""
    bar = 'class="unknown"' if fraction is None else f'style="width: {fraction:.1%}"'
    return (
        f'<div class="fairbench-status" role="status">{escape(text)}</div>'
        f'<div class="fairbench-bar"><div {bar}></div></div>'
    )


def problem(message: str, details: str = "") -> str:
    """An error in words, with its details folded away."""
    more = details and f"<details><summary>Details</summary><pre>{escape(details)}</pre></details>"
    return f'<div class="fairbench-problem {_PLAIN}" role="alert">{escape(message)}{more}</div>'


def listing(code: str) -> str:
    """Python to copy."""
    return f'<pre class="fairbench-code {_PLAIN}">{escape(code)}</pre>'


def figures(values: Mapping[str, str]) -> str:
    """A few large numbers, each beside its name."""
    cells = (f"<b>{escape(value)}</b><span>{escape(name)}</span>" for name, value in values.items())
    return f'<div class="fairbench-figures">{"".join(cells)}</div>'


def chart(draw: Callable[[Axes], None], description: str, width: float, height: float) -> str:
    """A plot in the theme's colors, sized in inches."""
    figure = style.drawn(draw, style.new_figure(width, height).subplots())
    return style.as_svg(figure, description)
