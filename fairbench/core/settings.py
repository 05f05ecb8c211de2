"""Parameters that declare their range once, beside their default.

A settings object declares them as fields, with a line of help:

>>> from dataclasses import dataclass
>>> from fairbench.core.ranges import Count
>>> @dataclass(frozen=True)
... class Walk(Settings):
...     steps: int | None = setting(500, "Steps in a walk", Count(1))
>>> Walk(steps=0)
Traceback (most recent call last):
fairbench.core.errors.InputError: steps must be a whole number of at least 1, not 0.

A function declares them in its annotations:

>>> @checked
... def walk(steps: Annotated[int, Count(1, 9)] = 5): ...
>>> declared(walk)["steps"].allowed
a whole number from 1 to 9

Either way, None is allowed where the type says so, and a bool needs no range.
"""

import functools
import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, field, fields, is_dataclass
from typing import Annotated, Any, NamedTuple, ParamSpec, TypeVar, get_args, get_origin

from fairbench.core.errors import unknown
from fairbench.core.ranges import Flag, Range

P = ParamSpec("P")
T = TypeVar("T")


class Declaration(NamedTuple):
    """What is declared of one parameter. `allowed` is None if its owner checks it by hand."""

    default: Any
    allowed: Range | None
    optional: bool
    help: str = ""

    @classmethod
    def of(cls, default: Any, kind: Any, allowed: Range | None = None, help: str = "") -> Any:
        """The declaration of a parameter whose annotation is `kind`."""
        if get_origin(kind) is Annotated:
            kind, allowed = get_args(kind)
        return cls(default, Flag() if kind is bool else allowed, type(None) in get_args(kind), help)

    def check(self, name: str, value: Any) -> Any:
        """The value as it is to be kept, or else an `InputError`."""
        if self.allowed is None or (value is None and self.optional):
            return value
        return self.allowed.check(name, value)


def setting(default: T, help: str, allowed: Range | None = None) -> T:
    """A field of a settings object, with one line of help and the values that it allows."""
    return field(default=default, metadata={"help": help, "allowed": allowed})


class Settings:
    """The base of a frozen dataclass of `setting`s. It checks them, and lists them in `help`.

    A subclass whose settings also limit each other extends `__post_init__`.
    """

    def __init_subclass__(cls) -> None:
        inherited: dict[str, Any] = {}
        if is_dataclass(cls):
            inherited = {item.name: item for item in fields(cls)}
        members = (inherited | dict(vars(cls))).items()
        lines = [_described(name, item) for name, item in members if isinstance(item, Field)]
        about, heading, example = inspect.cleandoc(cls.__doc__ or "").partition("\n\nExample:")
        if lines:
            cls.__doc__ = "\n".join([about, "", "Args:", *lines]) + heading + example

    def __post_init__(self) -> None:
        for name, declaration in declared(type(self)).items():
            object.__setattr__(self, name, declaration.check(name, getattr(self, name)))


def _described(name: str, item: Field[Any]) -> str:
    allowed = item.metadata.get("allowed")
    line = f"{name}: {item.metadata.get('help', '')}{f' ({allowed!r})' if allowed else ''}."
    return textwrap.fill(line, 96, initial_indent=" " * 4, subsequent_indent=" " * 8)


def declared(owner: Any) -> dict[str, Declaration]:
    """The parameters of a function, or of a dataclass or its instance, by name."""
    if is_dataclass(owner):
        return {
            item.name: Declaration.of(
                item.default, item.type, item.metadata.get("allowed"), item.metadata.get("help", "")
            )
            for item in fields(owner)
            if item.init
        }
    return {
        name: Declaration.of(
            MISSING if item.default is item.empty else item.default, item.annotation
        )
        for name, item in inspect.signature(owner).parameters.items()
    }


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Decorates a function, so that it refuses an argument outside its declared range."""
    declarations = declared(function)

    def check(name: str, value: Any) -> Any:
        return declarations[name].check(name, value) if name in declarations else value

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> T:
        leading = [*map(check, declarations, args), *args[len(declarations) :]]
        return function(*leading, **{name: check(name, value) for name, value in kwargs.items()})

    return call


def chosen(what: str, method: str | T, known: Mapping[str, Callable[..., T]]) -> T:
    """The callable for a method's name, class or settings object."""
    if isinstance(method, type):
        instance: T = method()
        return instance
    if callable(method):
        return method
    name = method.lower() if isinstance(method, str) else ""
    if name not in known:
        raise unknown(what, name or method, known)
    return known[name]()


def settings_of(method: object) -> dict[str, Any]:
    """The fields of a settings object; none for a plain function."""
    if not is_dataclass(method):
        return {}
    return {item.name: getattr(method, item.name) for item in fields(method)}
