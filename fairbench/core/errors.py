"""The one error that bad input raises, and how messages show values."""

import difflib
import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fairbench.core.messages import Message, Parameter, Private

_SHOWN_CELLS = 30


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy.

    Args:
        parts: the message, in pieces of text and the parameters that it names.

    Attributes:
        message: the text, which a front-end can have with its own names for the parameters.
        parameter: the name of the first parameter in the message, if it has one.
        partial: when a model fails in the middle of a run, the result reached before that.
        input: a frame of one row on which the model fails, if one was found.

    Example:
        >>> import fairbench as fb
        >>> try:
        ...     fb.flips(lambda rows: rows["age"] > 30, fb.load("german"), max_seconds=-1)
        ... except fb.InputError as error:
        ...     print(error.parameter, "|", error)
        max_seconds | max_seconds must be above 0, not -1.
    """

    partial: Any = None
    input: Any = None
    voids_result = False  # whether what was reached before it means nothing either

    def __init__(self, *parts: str | Parameter) -> None:
        self.message = Message(*parts)
        super().__init__("".join(map(str, parts)))

    @property
    def parameter(self) -> str | None:
        return next((part.name for part in self.message.parts if isinstance(part, Parameter)), None)


def with_input(message: str, row: Any) -> InputError:
    """The error for a model's failure on a frame of one row, which its last line shows."""
    cells = [f"{name}={show(column.iloc[0])}" for name, column in row.items()]
    shown = cells[:_SHOWN_CELLS] + ["..."] * (len(cells) > _SHOWN_CELLS)
    error = InputError(message, Private("\nThe input: " + ", ".join(shown)))
    error.input = row
    return error


def show(value: Any) -> str:
    """A value as the user would type it: 1 rather than np.int64(1)."""
    return repr(value.item() if isinstance(value, np.generic) else value)


def listing(values: Iterable[Any], most: int = 12) -> str:
    """Values for a message, cut after `most`."""
    items = list(values)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(show(item) for item in items[:most]) + rest


def unknown(what: str | Parameter, value: Any, options: Iterable[Any]) -> InputError:
    """The error for a name that is not among `options`, with the nearest one."""
    known = list(options)
    folded = {str(option).strip().casefold(): option for option in known}
    typed = str(value).strip().casefold()
    near = difflib.get_close_matches(typed, folded, n=3)
    ratios = {difflib.SequenceMatcher(None, each, typed).ratio() for each in near}
    is_guess = len(near) == 3 and len(ratios) == 1  # as among table_1, table_2 and table_3
    hint = f" Did you mean {show(folded[near[0]])}?" if near and not is_guess else ""
    return InputError(
        "There is no ", what, f" {show(value)}.{hint} Choose from {listing(known, 24)}."
    )


@contextmanager
def briefly() -> Iterator[None]:
    """Have a notebook show a mistyped value's message alone, without fairbench's frames."""
    try:
        yield
    except InputError as error:
        vars(error)["_render_traceback_"] = functools.partial(list, [f"InputError: {error}"])
        raise
