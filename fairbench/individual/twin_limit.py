"""Limits for a table whose protected columns have thousands of values.

Judging one input asks the model about all its twins, so a pass over such a table takes minutes.
"""

from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Message, Parameter
from fairbench.tables.dataset import Dataset

MANY_TWINS = 1000
DEFAULT_SECONDS = 20.0
_MOST_QUERIES = 1_000_000  # in one pass, for work that makes many passes


def default_seconds(data: Dataset) -> float | None:
    """The time that a call gets if the user has set no limit."""
    return DEFAULT_SECONDS if _twins(data) > MANY_TWINS else None


def time_note(data: Dataset) -> Message:
    """Why a call ended after `default_seconds`."""
    return Message(
        f"Each input has {_twins(data):,} twins, so the call was given {DEFAULT_SECONDS:g} "
        "seconds. Give it longer with ",
        Parameter("max_seconds"),
        ", or name fewer values to try with ",
        Parameter("levels"),
        ".",
    )


def check_twins(data: Dataset) -> None:
    """Refuse a table with too many twins for work that has to judge its rows again and again."""
    twins = _twins(data)
    if twins > MANY_TWINS and twins * len(data) > _MOST_QUERIES:
        raise InputError(
            f"The values of {listing(data.protected)} give each row {twins:,} twins, so every "
            f"check of the table would take {(twins + 1) * len(data):,} model queries. Merge the "
            "values into fewer groups, protect fewer columns at once, or name fewer values with ",
            Parameter("levels"),
            ".",
        )


def _twins(data: Dataset) -> int:
    return len(data.space.variants) - 1
