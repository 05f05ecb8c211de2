"""One text, typed by hand, and the label that each of its twins gets."""

from typing import Any

import numpy as np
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
    adapted = Model.of_texts(model, threshold)
    verdicts = judge_texts(adapted, [text], [others])
    answer, scores, scored = verdicts.answer, None, None
    if answer.scores is not None and answer.classes is not None:
        classes = answer.classes.tolist()
        scored = classes[-1] if adapted.pos_label is None else adapted.pos_label
        if len(classes) > 2 or answer.cut is not None:  # the label that the twins move most
            scored = classes[np.ptp(answer.scores, axis=0).argmax()]
        scores = answer.scores[:, classes.index(scored)].tolist()
    return Twins(
        frame=pd.DataFrame({"text": verdicts.texts.tolist()}),
        names=["as typed", *(word_diff.changes(text, twin) for twin in others)],
        labels=answer.labels.tolist(),
        differs=verdicts.differs.tolist(),
        scores=scores,
        scored=scored,
        valid=True,
        noun="text",
    )
