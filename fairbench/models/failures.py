"""A model that fails: waiting for one that is only busy, and finding the row that is to blame."""

import time
from collections.abc import Callable
from typing import TypeVar

import pandas as pd

from fairbench.core.errors import InputError, with_input
from fairbench.core.messages import Parameter
from fairbench.core.run import Run, Stopped

T = TypeVar("T")

_MOST_SECONDS = 5
_BUSY = (429, 502, 503, 504, 529)
_WAITS = (0.5, 1, 2, 4, 8, 16)  # seconds


class Failure(InputError):
    """The model raised, or gave something that is no answer. One input may be to blame."""


def is_busy(error: Exception) -> bool:
    """Whether an error has an HTTP status that asks to try again later."""
    holders, names = (error, getattr(error, "response", None)), ("status_code", "status", "code")
    return any(getattr(holder, name, None) in _BUSY for holder in holders for name in names)


def patiently(call: Callable[[], T]) -> T:
    """`call()`, which is tried again for half a minute while the service behind it is busy."""
    for seconds in _WAITS:
        try:
            return call()
        except Exception as error:
            if not is_busy(error):
                raise
        pause = Run(seconds)
        while not pause.ended():
            time.sleep(0.05)
        if pause.ended() == "user":
            raise Stopped
    return call()


def located(
    failure: Failure, ask: Callable[[pd.DataFrame], object], frame: pd.DataFrame
) -> InputError:
    """The error for a failure of `ask(frame)`, with a row that fails alone, found by halving."""
    run, message = Run(_MOST_SECONDS), failure.message
    while len(frame) > 1 and not run.ended():
        middle = len(frame) // 2
        for half in (frame.iloc[:middle], frame.iloc[middle:]):
            try:
                ask(half)
            except Failure:
                frame = half
                break
            except (InputError, Stopped):
                return InputError(message)
        else:
            return InputError(
                message,
                f"\nIt fails on a batch of {len(frame):,} rows, but on neither half of it. "
                "If it cannot take so many at once, say how many with ",
                Parameter("batch_size", python="fb.Model(model, data, batch_size=...)"),
                ".",
            )
    return with_input(message, frame) if len(frame) == 1 else InputError(message)
