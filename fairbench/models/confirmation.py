"""Asking a model again. One that answers at random would otherwise seem to flip everybody."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import with_input
from fairbench.models.nested_estimators import LIBRARIES, package_of, parts_of

if TYPE_CHECKING:
    from fairbench.models.adapter import Model

PAIRS = 32  # that are asked about again
_ROWS_PER_ROUNDING = 32  # float32 may round one close call among so many another way
CAUSE = "It answers at random, or by the other rows that it is given"


def is_stock(model: Any) -> bool:
    """Whether a model and all its parts are library code that answers the same each time."""
    return all(
        package_of(part) in LIBRARIES and type(part).__name__ != "DummyClassifier"
        for part in parts_of(model)
    )


def spread(count: int, most: int) -> NDArray[np.intp]:
    """Up to `most` positions from across `count`, the last first.

    >>> spread(10, 4).tolist()
    [9, 6, 3, 0]
    """
    return np.linspace(count - 1, 0, min(count, most)).round().astype(np.intp)


def changed_answers(model: "Model", frame: pd.DataFrame, labels: NDArray[Any]) -> NDArray[np.intp]:
    """The positions of the rows that now get another label than `labels`, beyond rounding."""
    changed = np.flatnonzero(model.predict(frame).astype(object) != labels.astype(object))
    if len(changed) > len(frame) // _ROWS_PER_ROUNDING:
        return changed
    if len(changed):
        model.record.doubts["repeats"] = (
            f"Asked again, the model changed {len(changed)} of {len(frame)} answers. Rounding can "
            "do that to a close call; if the model answers at random, the counts include its noise."
        )
    return changed[:0]


def confirm_pairs(
    model: "Model", inputs: pd.DataFrame, twins: pd.DataFrame, labels: Any, twin_labels: Any
) -> None:
    """Refuse a model that does not repeat its labels for these pairs, at two queries a pair.

    Noise shows up as pairs, so they reveal it far sooner than other rows would.
    """
    frame = pd.concat([twins, inputs], ignore_index=True)
    earlier = np.concatenate([np.asarray(own, dtype=object) for own in (twin_labels, labels)])
    if len(changed := changed_answers(model, frame, earlier)):
        model.record.erratic = True
        raise with_input(
            f"Asked again about the same inputs, the model changed {len(changed)} of {len(frame)} "
            f"answers. {CAUSE}, so a twin's other decision would show nothing. Have it decide "
            "each row by itself: switch off dropout and sampling, or give its probabilities.",
            frame.iloc[changed[:1]],
        )
