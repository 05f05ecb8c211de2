"""What one call has learned about its model so far."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Record:
    """It is no part of the model, so a pickled or copied one starts afresh.

    Attributes:
        rows: the inputs that the model was given, once for each pass.
        numbers: the numbers that it gave as labels, if it names no classes.
        notes: doubts about the model; the latest on each subject.
    """

    rows: int = 0
    numbers: set[Any] = field(default_factory=set)
    notes: dict[str, str] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, ()
