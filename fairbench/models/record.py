"""What one call has learned about its model so far, and the doubts that follow from that."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError

_SPARE_LABELS = 2  # that a model may have beyond the table's, such as "refer to a person"
_MOST_UNNAMED_LABELS = 20
_THRESHOLD = "say where it decides, with fb.Model(model, data, threshold=...)"


@dataclass
class Record:
    """The rows that a model was given, the numbers that it gave as labels, and any doubts.

    It is no part of the model, so a pickled or copied one starts afresh.
    """

    rows: int = 0
    numbers: set[Any] = field(default_factory=set)
    doubts: dict[str, str] = field(default_factory=dict)  # the latest on each subject
    erratic: bool = False  # it did not repeat its answers, so no count of its pairs is of use

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, ()

    def count_labels(self, labels: NDArray[Any], expected: int) -> None:
        """Doubt or refuse whole numbers too varied for a table of `expected` different labels."""
        self.numbers.update(pd.unique(labels).tolist())
        if len(self.numbers) <= max(expected, 2):
            return
        gave = (
            f"The model gave {len(self.numbers):,} different numbers, from "
            f"{min(self.numbers):g} to {max(self.numbers):g}"
        )
        if expected > 1 and len(self.numbers) > expected + _SPARE_LABELS:
            raise InputError(
                f"{gave}, and the table has {expected} labels. If they are scores, {_THRESHOLD}. "
                "If they are decisions, have the model give them as text."
            )
        if expected < 2 and len(self.numbers) > _MOST_UNNAMED_LABELS:
            raise InputError(
                f"{gave}. If they are scores, {_THRESHOLD}. If they are decisions, name the column "
                "that holds them with target=."
            )
        self.doubts["scores"] = (
            f"{gave}, and each counts as a decision of its own. If they are scores, {_THRESHOLD}."
        )
