"""The library's parameters as controls: their labels, defaults and ranges."""

import math
from collections.abc import Callable, Container, Iterable, Mapping
from types import MappingProxyType
from typing import Any

import ipywidgets as ui

from fairbench.core.messages import Parameter, Spelling
from fairbench.core.ranges import Count
from fairbench.core.settings import declared
from fairbench_widgets import source
from fairbench_widgets.controls import field

LABELS = {
    "max_tests": "Tests",
    "max_seconds": "Time limit",
    "min_ratio": "Required ratio",
    "min_rejection_ratio": "Rejection ratio",
    "max_flip_share": "Share who may flip",
    "max_error_gap": "Error-rate gap",
    "max_threshold_gap": "Threshold gap",
    "tolerance": "Tolerance",
    "min_rows": "Smallest group",
    "seed": "Seed",
    "seeds": "Seeds",
    "target": "Target",
    "decisions": "Decisions",
    "favorable": "Favorable",
    "protected": "Protected",
    "ignore": "Ignore",
    "id": "Id",
    "blank": "Empty cells mean",
    "levels": "Values to try",
    "one_hot": "Dummy columns",
    "categorical": "Codes, not quantities",
    "sep": "Separator",
    "encoding": "Encoding",
    "sheet_name": "Sheet",
    "decimal": "Decimal mark",
    "quoting": "Quotes",
    "skiprows": "Rows above the header",
    "skipfooter": "Rows below the table",
    "header": "Header",
    "names": "Column names",
    "threshold": "Threshold",
    "pos_label": "Threshold is for",
    "classes": "The model's classes",
    "columns": "The model's columns",
    "missing": "Missing values are",
    "trust": "Trust this file",
    "method": "Method",
    "population": "Population",
    "controls": "Alike in",
    "by": "Compare",
    "per_group": "Names a group",
    "max_gap": "Gap that may pass",
    "max_queries": "Queries",
    "batch_size": "Rows at once",
}
# How a control offers a value that a message suggests, if not as in Python.
_OPTIONS = {
    ("trust", "True"): "",
    ("header", "None"): "none",
    ("sep", "' '"): "spaces",
    ("decimal", "','"): "comma",
    ("decimal", "'.'"): "point",
    ("quoting", "0"): "enclose cells",
    ("quoting", "3"): "are plain text",
    ("one_hot", "False"): "keep apart",
}
_LIMIT_FORMATS = {"max_tests": "{:,}", "max_seconds": "{:g} s"}


def labeled(**controls: ui.Widget) -> dict[str, ui.Widget]:
    """Controls by their labels, given by the names of the parameters that they set."""
    return {LABELS[name]: control for name, control in controls.items()}


def by_label(label: str) -> Parameter:
    """A control's place in a form's own message. The form marks that control, and unfolds it."""
    return Parameter(label, python=label)


def spelling(labels: Container[str]) -> Spelling:
    """Each parameter as its control's label if that is among `labels`, and else as in Python.

    >>> spell = spelling(["Seed", "Method"])
    >>> spell(Parameter("seed")), spell(Parameter("method", "'auto'")), spell(Parameter("valid"))
    ('“Seed”', '“auto” under “Method”', 'valid=')
    """

    def spell(parameter: Parameter) -> str:
        if parameter.name == "train" and "Model file" in labels:
            return "Save the whole fitted model in the file."
        if (label := LABELS.get(parameter.name)) not in labels:
            return str(parameter)
        value = _OPTIONS.get((parameter.name, parameter.value), parameter.value.strip("'"))
        if "..." in value or value.startswith(("[", "{")):  # Python, for what the control holds
            value = ""
        return f"“{value}” under “{label}”" if value else f"“{label}”"

    return spell


class Arguments:
    """Controls for some numeric parameters of a function, held to the ranges that it declares.

    Args:
        names: parameters whose controls begin at the function's defaults.
        offered: the usual values of a limit, which is then chosen from a list.
        first: other parameters, with their controls' first values.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *names: str,
        offered: Mapping[str, Iterable[float]] = MappingProxyType({}),
        **first: Any,
    ) -> None:
        self._declarations = declared(function)
        self._controls: dict[str, ui.Widget] = {}
        for name, value in ({n: self._declarations[n].default for n in names} | first).items():
            declaration = self._declarations[name]
            declaration.check(name, value)
            if name in offered:
                control = _limit(offered[name], value, _LIMIT_FORMATS[name])
            elif declaration.optional:
                control = field("" if value is None else str(value), "automatic")
                control.tooltip = repr(declaration.allowed)
            elif isinstance(declaration.allowed, Count):
                control = ui.IntText(value, tooltip=repr(declaration.allowed))
            else:
                control = ui.FloatText(value, step=0.01, tooltip=repr(declaration.allowed))
            self._controls[name] = control

    def __getitem__(self, name: str) -> ui.Widget:
        return self._controls[name]

    def labeled(self, *names: str) -> dict[str, ui.Widget]:
        """These parameters' controls, or else all, by their labels."""
        return labeled(**{name: self[name] for name in names or self._controls})

    def keywords(self) -> dict[str, Any]:
        """The controls' values that are not the function's defaults, checked."""
        values = {}
        for name, control in self._controls.items():
            value = control.value
            if isinstance(control, ui.Text):
                value = source.typed_value(LABELS[name], value)
            elif isinstance(control, ui.Dropdown) and value == math.inf:
                value = None
            values[name] = self._declarations[name].check(name, value)
        return source.unusual(values, **{n: self._declarations[n].default for n in values})


def _limit(usual: Iterable[float], given: float | None, form: str) -> ui.Dropdown:
    """A choice among the usual limits and the given one. A dropdown holds None as infinity."""
    value = math.inf if given is None else given
    limits = sorted({*usual, value})
    options = [("none" if limit == math.inf else form.format(limit), limit) for limit in limits]
    return ui.Dropdown(options=options, value=value)
