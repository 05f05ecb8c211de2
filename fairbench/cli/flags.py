"""The library's parameters as flags: their names, defaults and ranges."""

import argparse
from collections.abc import Callable
from typing import Any

from fairbench.core.messages import Parameter, Spelling
from fairbench.core.ranges import Count
from fairbench.core.settings import declared

_SHORTENED = {"sheet_name": "--sheet", "n_jobs": "--jobs"}
# Advice that a flag alone does not give.
_ADVICE = {
    "train": "Save the whole fitted model in the file.",
    "inputs": "--json lists more",
    "rates": "--json lists all",
    "assignment": "--json lists all",
}
_NO_VALUE = ("", "...", "True")  # suggested values for which the flag stands alone


def flag(name: str) -> str:
    """The flag for a parameter."""
    return _SHORTENED.get(name, "--" + name.replace("_", "-"))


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
        if parameter.name == "classes" and parameter.value:  # the one flag that takes a list
            return "--classes LABEL LABEL"
        name, values = flag(parameter.name), parameter.value.strip("[]").split(", ")
        return " ".join(name if value in _NO_VALUE else f"{name} {value}" for value in values)

    return spell


class NumberFlags:
    """Flags for some numeric parameters of a function, with the defaults and ranges it declares.

    Args:
        helps: what each parameter is for, by its name.
    """

    def __init__(self, function: Callable[..., Any], **helps: str) -> None:
        self._declarations, self._helps = declared(function), helps

    def add(self, add_argument: Callable[..., object]) -> None:
        """Declare the flags with a parser's or a group's `add_argument`."""
        for name, about in self._helps.items():
            default, allowed, *_ = self._declarations[name]
            kind = int if isinstance(allowed, Count) else float
            about += f" ({allowed!r}; default: {'none' if default is None else default})"
            add_argument(flag(name), dest=name, type=kind, default=default, metavar="N", help=about)

    def checked(self, args: argparse.Namespace) -> dict[str, Any]:
        """The function's keywords. A command asks for them first, to refuse before any work."""
        return {
            name: self._declarations[name].check(name, vars(args)[name]) for name in self._helps
        }
