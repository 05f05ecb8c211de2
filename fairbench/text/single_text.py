"""One text, typed by hand, and the label that each of its twins gets."""

from typing import Any

import pandas as pd

from fairbench.individual.person import Twins
from fairbench.text import word_diff
from fairbench.text.attributes import AttributeLike, twins
from fairbench.text.classifier import Classifier


def twins_of_text(
    model: Any, text: str, attribute: AttributeLike = "gender", threshold: float | None = None
) -> Twins:
    """Ask the model about a text and all its twins. Each twin is named by what it changes."""
    texts = [text, *twins(text, attribute)]
    answer = Classifier(model, threshold).answer(texts)
    names = ["as typed", *(word_diff.changes(text, twin) for twin in texts[1:])]
    scored = None if answer.classes is None else answer.classes.tolist()[-1]
    scores = None if answer.classes is None else answer.scores[:, -1].tolist()
    frame = pd.DataFrame({"text": texts})
    return Twins(frame, names, answer.labels.tolist(), scores, scored, valid=True, noun="text")
