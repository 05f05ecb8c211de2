"""What one call has learned about its model so far."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.wording import plural, series
from fairbench.models.answers import REFUSED, UNPARSABLE, Labels

SAMPLED_ROWS = 64
ASKED_ABOUT = "Asked about"  # opens the note on inputs without an answer


@dataclass
class Record:
    """It is no part of the model, so a pickled or copied one starts afresh.

    Attributes:
        rows: the inputs that the model was given, once for each pass.
        numbers: the numbers that it gave as labels, if it names no classes.
        notes: what a result has to say of the model; the latest on each subject.
        steady: whether it gives a row the same answer each time; None until that is tried.
        largest: the size of the largest table of rows that it has answered.
        sample: some of those rows with their labels, until it is asked about them again.
        replies: how many inputs were answered (""), refused or unparsable.
        unanswered_tests, unsettled_tests: tests that lacked an answer, and those whose twins
            differed but not beyond noise.
        resampled, repeated, dropped_pairs: the queries that went to telling pairs from noise,
            the first inputs asked about again (a hash and a draw), and the pairs not confirmed.
        noisy: whether a model that may answer at random was seen to.
    """

    rows: int = 0
    numbers: set[Any] = field(default_factory=set)
    notes: dict[str, str] = field(default_factory=dict)
    steady: bool | None = None
    largest: int = 0
    sample: tuple[pd.DataFrame, Labels] | None = None
    replies: Counter[str] = field(default_factory=Counter)
    unanswered_tests: int = 0
    unsettled_tests: int = 0
    resampled: int = 0
    repeated: set[tuple[int, int]] = field(default_factory=set)
    dropped_pairs: int = 0
    noisy: bool = False

    def count_replies(self, unanswered: Labels) -> None:
        self.replies.update(unanswered.tolist())
        if self.replies[""] < (asked := self.replies.total()):
            kinds = {REFUSED: "refused", UNPARSABLE: "gave an unparsable reply to"}
            did = (f"{verb} {n:,}" for kind, verb in kinds.items() if (n := self.replies[kind]))
            self.notes["unanswered"] = (
                f"{ASKED_ABOUT} {plural(asked, 'input')}, the model {series(did)}. That counts as "
                "no decision."
            )

    def keep_sample(self, frame: pd.DataFrame, labels: Labels) -> None:
        """Remember a few answers from the largest batch so far."""
        if len(frame) > self.largest:
            rows = np.arange(0, len(frame), len(frame) // SAMPLED_ROWS + 1)
            self.largest, self.sample = len(frame), (frame.take(rows), labels.take(rows))

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, ()
