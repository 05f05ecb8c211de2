"""An experiment's parameters: defaults that depend on the scale, and ranges for lists.

A parameter is declared as `Annotated[type, range, help]`. Its check and its line in the
experiment's docstring both derive from that.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin

import numpy as np

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import bare
from fairbench.core.ranges import Choice, Count, Range
from fairbench.core.settings import Declaration

T = TypeVar("T")


class Repetitions(Count):
    """How many times something is measured. Runs that differ only in this are comparable."""


Repeats = Annotated[int, Repetitions(), "runs of each kind, each with another seed"]


@dataclass(frozen=True)
class Scaled:
    """A value for each scale."""

    values: dict[str, Any]

    def __repr__(self) -> str:
        return f"<{', '.join(f'{scale}: {value!r}' for scale, value in self.values.items())}>"


def scaled(*, tiny: T, quick: T, paper: T) -> T:
    """A parameter's default that depends on the scale."""
    return cast(T, Scaled({"tiny": tiny, "quick": quick, "paper": paper}))


def declarations(measure: Callable[..., Any]) -> dict[str, Declaration]:
    """The parameters of an experiment's function, after its Setup."""
    declared = {}
    for name, parameter in list(inspect.signature(measure).parameters.items())[1:]:
        kind = parameter.annotation
        parts = get_args(kind) if get_origin(kind) is Annotated else [kind]
        declared[name] = Declaration.of(parameter.default, *parts)
    return declared


@dataclass(frozen=True, repr=False)
class Listed(Range):
    """At least one value, each of them in a range if one is given, as a list without repeats.

    They choose an exhibit's rows, so runs that differ only in them are comparable.
    """

    each: Range | None = None

    def __repr__(self) -> str:
        return "a list of at least one value" + (f", each {self.each!r}" if self.each else "")

    def __contains__(self, value: Any) -> bool:
        filled = isinstance(value, list) and len(value) > 0
        return filled and (self.each is None or all(item in self.each for item in value))

    def check(self, name: str, value: Any) -> list[Any]:
        if isinstance(value, str | Mapping) or not np.iterable(value) or not (kept := list(value)):
            raise InputError(bare(name), f" must be {self!r}, not {show(value)}.")
        items = [self.each.check(name, item) for item in kept] if self.each else kept
        return [item for place, item in enumerate(items) if item not in items[:place]]

    def selects(self, value: Any) -> bool:
        """Whether it only chooses rows. Settings can change what a row's name means."""
        return not any(map(callable, value or ()))


class Names(Listed):
    """One name or several: in the order given, or with `sort` in the paper's."""

    def __init__(self, *options: str, noun: str, sort: bool = False) -> None:
        super().__init__(Choice(*options, noun=noun))
        self._options, self._noun, self._sort = options, noun, sort

    def __repr__(self) -> str:
        return f"one or more of {listing(self._options)}"

    def check(self, name: str, value: Any) -> list[Any]:
        names = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
        if not names:
            choices = listing(self._options)
            raise InputError(f"Name at least one {self._noun}. Choose from {choices}.")
        names = super().check(name, names)
        return sorted(names, key=self._options.index) if self._sort else names


def options_of(declaration: Declaration) -> tuple[str, ...]:
    """The names of which a parameter takes several; none for any other parameter."""
    allowed = declaration.allowed
    listed = isinstance(allowed, Listed) and allowed.each
    return listed.options if isinstance(listed, Choice) else ()
