"""Finding the row on which a model fails."""

from collections.abc import Callable

import pandas as pd

from fairbench.core.errors import InputError, with_input
from fairbench.core.run import Run

_MOST_SECONDS = 5


class Failure(InputError):
    """The model raised, or gave something that is no answer. One input may be to blame."""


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
            except InputError:
                return InputError(message)
        else:
            return InputError(
                message,
                f"\nIt fails on a batch of {len(frame):,} rows, but on neither half of it. "
                "If it cannot take so many at once, pass a function that splits them.",
            )
    return with_input(message, frame) if len(frame) == 1 else InputError(message)
