"""Settings objects: frozen dataclasses whose fields carry their own help."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields, is_dataclass
from typing import Any, TypeVar

from fairbench.core.errors import check_choice

T = TypeVar("T")


def setting(default: T, help: str, choices: Sequence[str] = ()) -> T:
    """A dataclass field with one line of help and any named choices, which front-ends show."""
    return field(default=default, metadata={"help": help, "choices": tuple(choices)})


def chosen(what: str, method: str | T, known: Mapping[str, Callable[..., T]]) -> T:
    """The callable for a method's name, class or settings object."""
    if isinstance(method, type):
        instance: T = method()
        return instance
    if callable(method):
        return method
    name = str(method).lower()
    check_choice(what, name if isinstance(method, str) else method, known)
    return known[name]()


def settings_of(method: object) -> dict[str, Any]:
    """The fields of a settings object; none for a plain function."""
    if not is_dataclass(method):
        return {}
    return {item.name: getattr(method, item.name) for item in fields(method)}
