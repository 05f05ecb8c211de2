"""The library's parameters as flags: their names, defaults and ranges."""

import argparse
from collections.abc import Callable
from typing import Any

from fairbench.core.messages import Parameter, Spelling
from fairbench.core.ranges import Count
from fairbench.core.settings import declared

_RENAMED = {
    "sheet_name": "--sheet",
    "controls": "--control",
    "n_jobs": "--jobs",
    "quoting": "--quotes",
    "header": "--no-header",
    "one_hot": "--no-one-hot",
}
# Advice that a flag alone does not give.
_ADVICE = {
    "train": "Save the whole fitted model in the file.",
    "inputs": "--json lists more",
    "rates": "--json lists all",
    "assignment": "--json lists all",
}
_LISTS = {"classes": "LABEL LABEL", "columns": "COL COL ...", "names": "NAME NAME ..."}
_VALUES = {("quoting", "0"): "enclose", ("quoting", "3"): "text", ("sep", "' '"): "spaces"}
_NO_VALUE = ("", "...", "True", "False", "None")  # suggested values for which the flag stands alone


def flag(name: str) -> str:
    """The flag for a parameter."""
    return _RENAMED.get(name, "--" + name.replace("_", "-"))


def spelling(args: argparse.Namespace) -> Spelling:
    """Parameters as the command that parsed `args` takes them.

    >>> spell = spelling(argparse.Namespace(trust=False, favorable=[]))
    >>> spell(Parameter("trust", "True")), spell(Parameter("favorable", "[a, b]"))
    ('--trust', '--favorable a --favorable b')
    >>> spell(Parameter("levels"))
    'levels= in Python'
    """

    def spell(parameter: Parameter) -> str:
        if parameter.name in _ADVICE:
            return _ADVICE[parameter.name]
        if parameter.name not in args:
            return f"{parameter} in Python" if "=" in str(parameter) else str(parameter)
        name, value = flag(parameter.name), _VALUES.get(parameter[:2], parameter.value)
        if parameter.name in _LISTS and not parameter.python.isidentifier():
            return f"{name} {_LISTS[parameter.name]}"
        if value.startswith("{"):
            return f"{name} COL=VALUE"
        values = value.strip("[]").split(", ")
        return " ".join(name if value in _NO_VALUE else f"{name} {value}" for value in values)

    return spell


class NumberFlags:
    """Flags for some numeric parameters of a function, with the defaults and ranges it declares.

    Args:
        unset: what a default of None means.
        helps: what each parameter is for, by its name.
    """

    def __init__(self, function: Callable[..., Any], unset: str = "none", **helps: str) -> None:
        self._declarations, self._unset, self._helps = declared(function), unset, helps

    def add(self, add_argument: Callable[..., object]) -> None:
        """Declare the flags with a parser's or a group's `add_argument`."""
        for name, about in self._helps.items():
            default, allowed, *_ = self._declarations[name]
            kind = int if isinstance(allowed, Count) else float
            about += f" ({allowed!r}; default: {self._unset if default is None else default})"
            add_argument(flag(name), dest=name, type=kind, default=default, metavar="N", help=about)

    def checked(self, args: argparse.Namespace) -> dict[str, Any]:
        """The function's keywords. A command asks for them first, to refuse before any work."""
        return {
            name: self._declarations[name].check(name, vars(args)[name]) for name in self._helps
        }
