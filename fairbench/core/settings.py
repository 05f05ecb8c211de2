"""Settings objects: frozen dataclasses whose fields carry their own help."""

from dataclasses import field, fields, is_dataclass
from typing import Any, TypeVar

T = TypeVar("T")


def setting(default: T, help: str) -> T:
    """A dataclass field with one line of help, which front-ends show beside its control."""
    return field(default=default, metadata={"help": help})


def settings_of(method: object) -> dict[str, Any]:
    """The fields of a settings object; none for a plain function."""
    if not is_dataclass(method):
        return {}
    return {item.name: getattr(method, item.name) for item in fields(method)}
