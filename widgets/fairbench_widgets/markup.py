"""Laying widgets out, and filling them with HTML from markup.jinja, which escapes users' text."""

from collections.abc import Mapping, Sequence
from functools import partial
from html import escape

import ipywidgets as ui

from fairbench.core.render import fragment

html = partial(fragment, "fairbench_widgets/markup.jinja")  # takes a macro's name and arguments
# ipywidgets 7, which Colab has, writes labels and a field's suggestions into the page as HTML.
_TAKES_HTML = ui.__version__.startswith("7.")


def text(kind: str, words: str) -> str:
    """Words, styled as `.fairbench-<kind>`."""
    return html("text", kind, words)


def row(kind: str, children: Sequence[ui.Widget]) -> ui.Widget:
    """Widgets side by side, styled as `.fairbench-<kind>`."""
    return ui.HBox(children).add_class(f"fairbench-{kind}")


def described(control: ui.Widget, label: str) -> ui.Widget:
    """A control with a label that stays text, also where MathJax would see a formula in it."""
    if set(label) & set("$\\" + "<&" * _TAKES_HTML):
        control.description_allow_html, label = True, html("label", label)
    control.description = label
    return control


def suggest(field: ui.Combobox, texts: Sequence[str]) -> None:
    """Have a field suggest these, as text."""
    field.options = list(map(escape, texts) if _TAKES_HTML else texts)


def labeled(label: str, control: ui.Widget) -> ui.Widget:
    """A control under its label."""
    return described(control, label).add_class("fairbench-field")


def fields(kind: str, controls: Mapping[str, ui.Widget]) -> ui.Widget:
    """A `row` of controls, each under its label."""
    return row(kind, [labeled(*item) for item in controls.items()])


def visible(widget: ui.Widget, shown: object) -> None:
    """Show a widget, or let it take no room."""
    widget.layout.display = None if shown else "none"
