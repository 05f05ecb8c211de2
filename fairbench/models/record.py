"""What one call has learned about its model so far."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairbench.models.answers import Labels

SAMPLED_ROWS = 64


@dataclass
class Record:
    """It is no part of the model, so a pickled or copied one starts afresh.

    Attributes:
        rows: the inputs that the model was given, once for each pass.
        numbers: the numbers that it gave as labels, if it names no classes.
        notes: doubts about the model; the latest on each subject.
        steady: whether it gives a row the same answer each time; None until that is tried.
        largest: the size of the largest table of rows that it has answered.
        sample: some of those rows with their labels, until it is asked about them again.
    """

    rows: int = 0
    numbers: set[Any] = field(default_factory=set)
    notes: dict[str, str] = field(default_factory=dict)
    steady: bool | None = None
    largest: int = 0
    sample: tuple[pd.DataFrame, Labels] | None = None

    def keep_sample(self, frame: pd.DataFrame, labels: Labels) -> None:
        """Remember a few answers from the largest batch so far."""
        if len(frame) > self.largest:
            rows = np.arange(0, len(frame), len(frame) // SAMPLED_ROWS + 1)
            self.largest, self.sample = len(frame), (frame.take(rows), labels.take(rows))

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, ()
