"""Sentences in parts: parameters, which each front-end spells its way, and private text."""

from collections.abc import Callable
from typing import NamedTuple, Self


class Parameter(NamedTuple):
    """A parameter's place in a message.

    Attributes:
        name: its name in Python.
        value: a value to suggest, as Python.
        python: the whole wording for Python, where that is not `name=value`.
    """

    name: str
    value: str = ""
    python: str = ""

    def __str__(self) -> str:
        return self.python or f"{self.name}={self.value}"


Spelling = Callable[[Parameter], str]


class Private(str):
    """A part of a message that may show a person: cells, a model's answers, another's error text.

    >>> print(public(Message("It fails on ", Private("name='Ann'"), ".")))
    It fails on ….
    """


class Message(str):
    """A text that remembers its parameters and private parts. An f-string would forget them.

    >>> advice = Message("There is no label 'x='. Name it with ", Parameter("favorable"), ".")
    >>> print(advice)
    There is no label 'x='. Name it with favorable=.
    >>> print(worded(advice, lambda parameter: f"--{parameter.name}"))
    There is no label 'x='. Name it with --favorable.
    """

    parts: tuple[str | Parameter, ...]

    def __new__(cls, *parts: str | Parameter) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(piece for part in parts for piece in _pieces(part))
        return message


def bare(name: str) -> Parameter:
    """A parameter as the subject of a sentence: "min_rows", where advice says "min_rows="."""
    return Parameter(name, python=name)


def worded(text: str, spell: Spelling) -> str:
    """A text with each parameter as `spell` gives it, such as a flag or a control's label."""
    return "".join(spell(part) if isinstance(part, Parameter) else part for part in _pieces(text))


def public(text: str, edit: Callable[[str], str] = str) -> Message:
    """A text without its private parts. `edit` is applied to the rest, but for parameters."""

    def shown(part: str | Parameter) -> str | Parameter:
        if isinstance(part, Private):
            return "" if part.startswith("\n") else "…"  # a line of its own leaves no trace
        return part if isinstance(part, Parameter) else edit(part)

    return Message(*map(shown, _pieces(text)))


def _pieces(text: str | Parameter) -> tuple[str | Parameter, ...]:
    return text.parts if isinstance(text, Message) else (text,)
