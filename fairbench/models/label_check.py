"""A model that does worse than chance on the table's labels has most likely been misread."""

import numpy as np
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.messages import Message, Parameter
from fairbench.core.wording import percent
from fairbench.models.adapter import Model
from fairbench.models.deciders import TableDecider
from fairbench.tables.labels import is_worse_than_chance


def check_against_labels(
    model: Model, positives: NDArray[np.bool_], negatives: NDArray[np.bool_]
) -> list[str]:
    """Ask what the answers of a model that is worse than chance mean.

    Args:
        positives: for each row whose true label is favorable, whether the model favors it.
        negatives: the same for the rows with another true label.

    Returns:
        A note, for such a model whose answers the user has named, or which names them in words.
    """
    if not is_worse_than_chance(positives, negatives):
        return []
    finding = (
        f"The model favors {percent(positives.mean())} of the rows whose true label is favorable, "
        f"and {percent(negatives.mean())} of the others: worse than guessing."
    )
    assert isinstance(model.decider, TableDecider)
    backend, in_words = model.backend, isinstance(model.decider.table_classes[0], str)
    lone_score = model.threshold is not None and backend.passes == 0
    answers_by_name = backend.classes is not None or (backend.passes == 0 and not lone_score)
    if model.labels_stated or (in_words and answers_by_name):
        return [finding]
    question = Message(
        " Its classes may be swapped. Give the table's label for each of them, in the model's "
        "order, with ",
        Parameter("classes", "[...]", "fb.Model(model, data, classes=[...])"),
    )
    if lone_score:
        question = Message(
            " Its score may be that of another label. Say whose it is, with ",
            Parameter("pos_label", python="fb.Model(model, data, threshold=..., pos_label=...)"),
        )
    raise InputError(finding, question, ". Once that is stated, it is taken as it is.")
