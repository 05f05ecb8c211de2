"""What a widget is set to, as one JSON-ready value: each control's choice under its label."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import ipywidgets as ui
from traitlets import TraitError

from fairbench.core.errors import InputError

Choices = dict[str, Any]
Controls = Mapping[str, ui.Widget]

_PASSES = 4  # a file, then its sheet, then a column, then its labels


def read(controls: Controls) -> Choices:
    """The controls' choices. One that says `is_saved = False`, as a consent does, is left out."""
    return {label: _choice(control) for label, control in _saved(controls).items()}


def restore(controls: Controls, wanted: Mapping[str, Any]) -> list[str]:
    """Set the controls as a user would, and return the labels whose choices are not on offer.

    One choice may bring up the options of another, so this goes round until nothing changes.
    """
    saved = {label: control for label, control in _saved(controls).items() if label in wanted}
    for _ in range(_PASSES):
        before = read(saved)
        for label, control in saved.items():
            if _choice(control) != wanted[label]:
                with suppress(TraitError):
                    _choose(control, wanted[label])
        if read(saved) == before:
            break
    now = read(saved)
    return [label for label in wanted if label not in now or now[label] != wanted[label]]


def in_words(controls: Controls) -> dict[str, str]:
    """The choices of the controls in view, for reading."""
    shown = {label: c for label, c in _saved(controls).items() if c.layout.display != "none"}
    return {label: text for label, control in shown.items() if (text := _words(control))}


def _saved(controls: Controls) -> dict[str, ui.Widget]:
    return {
        label: control
        for label, control in controls.items()
        if getattr(control, "is_saved", not isinstance(control, ui.HTML))
    }


def _choice(control: ui.Widget) -> Any:
    if hasattr(control, "saved"):
        return control.saved()
    return getattr(control, "label", control.value)  # a list's values need not be JSON's


def _choose(control: ui.Widget, choice: Any) -> None:
    if not hasattr(control, "restore"):
        setattr(control, "label" if hasattr(control, "label") else "value", choice)
    elif isinstance(choice, type(control.saved())):
        control.restore(choice)


def _words(control: ui.Widget) -> str:
    if isinstance(control, ui.Checkbox):
        return "yes" if control.value else "no"
    try:
        return str(control.summary() if hasattr(control, "summary") else _choice(control))
    except InputError:
        return ""
