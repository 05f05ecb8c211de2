"""Asking a model again. One that answers at random would otherwise seem to flip everybody."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, with_input
from fairbench.models.adapter import Model

PAIRS = 32  # that are asked about again
_INPUTS_PER_ROUNDING = 32  # float32 may round one close call among so many another way
CAUSE = "It answers at random, or by the other inputs that it is given"


def spread(count: int, most: int) -> NDArray[np.intp]:
    """Up to `most` positions from across `count`, the last first.

    >>> spread(10, 4).tolist()
    [9, 6, 3, 0]
    """
    return np.linspace(count - 1, 0, min(count, most)).round().astype(np.intp)


def changed_answers(model: Model, inputs: Any, labels: NDArray[Any]) -> NDArray[np.intp]:
    """The positions of the rows or texts that now get another label than `labels`.

    So few that rounding may explain them count as none, and leave a note on the model.
    """
    changed = np.flatnonzero(model.predict(inputs).astype(object) != labels.astype(object))
    if len(changed) > len(inputs) // _INPUTS_PER_ROUNDING:
        return changed
    if len(changed):
        model.record.notes["repeats"] = (
            f"Asked again, the model changed {len(changed)} of {len(inputs)} answers. Rounding can "
            "do that to a close call; if the model answers at random, the counts include its noise."
        )
    return changed[:0]


def confirm_pairs(model: Model, inputs: Any, twins: Any, labels: Any, twin_labels: Any) -> None:
    """Refuse a model that does not repeat its labels for these pairs of rows or of texts.

    Noise shows up as pairs, so they reveal it far sooner than other inputs would. The error voids
    the result, since no count of such a model's pairs means anything.
    """
    both: Any = (
        [*twins, *inputs] if model.takes_texts else pd.concat([twins, inputs], ignore_index=True)
    )
    earlier = np.concatenate([np.asarray(side, dtype=object) for side in (twin_labels, labels)])
    if not len(changed := changed_answers(model, both, earlier)):
        return
    message = (
        f"Asked again about the same inputs, the model changed {len(changed)} of {len(both)} "
        f"answers. {CAUSE}, so a twin's other decision would show nothing. Have it decide each "
        "input by itself: switch off dropout and sampling, or give its probabilities."
    )
    error = (
        InputError(message) if model.takes_texts else with_input(message, both.iloc[changed[:1]])
    )
    error.voids_result = True
    raise error
