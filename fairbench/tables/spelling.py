"""Spellings: values that differ only in how they are written, such as "Male" and "MALE "."""

import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

from fairbench.core.errors import InputError, show
from fairbench.core.messages import Parameter


def folded(value: Any) -> str:
    """A value as text, without its case, Unicode form, extra spaces and last period.

    >>> folded(" MALE."), folded(b"Male"), folded(1)
    ('male', 'male', '1')
    """
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    caseless = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return " ".join(caseless.split()).rstrip(".")


def with_spellings(wanted: Collection[Any], known: Iterable[Any]) -> list[Any]:
    """The wanted values, followed by their other spellings among the known ones."""
    keys = set(map(folded, wanted))
    return list(dict.fromkeys([*wanted, *(value for value in known if folded(value) in keys)]))


def check_spelling(what: str | Parameter, stated: Iterable[Any], known: Collection[Any]) -> None:
    """Refuse a stated value that the table holds only in another spelling or type."""
    exact, spellings = set(known), {folded(value): value for value in reversed(list(known))}
    for value in stated:
        if value not in exact and folded(value) in spellings:
            raise InputError(
                what,
                f" names {show(value)}, which the table does not hold. "
                f"Did you mean {show(spellings[folded(value)])}?",
            )
