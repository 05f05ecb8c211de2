"""One text, typed by hand, and the label that each of its twins gets."""

from typing import Any

import pandas as pd

from fairbench.individual.person import Twins
from fairbench.models.adapter import Model
from fairbench.text import word_diff
from fairbench.text.attributes import AttributeLike, twins
from fairbench.text.domain import judge_texts


def twins_of_text(
    model: Any, text: str, attribute: AttributeLike = "gender", threshold: float | None = None
) -> Twins:
    """Ask the model about a text and all its twins. Each twin is named by what it changes."""
    others = twins(text, attribute)
    verdicts = judge_texts(Model.of_texts(model, threshold), [text], [others])
    answer = verdicts.answer
    return Twins(
        frame=pd.DataFrame({"text": verdicts.texts.tolist()}),
        names=["as typed", *(word_diff.changes(text, twin) for twin in others)],
        labels=answer.labels.tolist(),
        differs=verdicts.differs.tolist(),
        scores=None if answer.scores is None else answer.scores[:, -1].tolist(),
        scored=None if answer.classes is None else answer.classes.tolist()[-1],
        valid=True,
        noun="text",
    )
