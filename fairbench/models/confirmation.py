"""Asking a model again. No count holds for one that answers at random, or by its whole batch."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, with_input
from fairbench.models.adapter import Model
from fairbench.models.answers import Answer
from fairbench.models.record import SAMPLED_ROWS
from fairbench.tables.dataset import Dataset

PAIRS = 32  # that are asked about again
_INPUTS_PER_ROUNDING = 32  # float32 may round one close call among so many another way
_TRIED_ROWS = 200
STEADY_QUERIES = 3 * _TRIED_ROWS + SAMPLED_ROWS  # the most that `is_steady` spends
# How far rounding may move a score, as a share of the scores' range. In another batch, sums are
# taken in another order, perhaps in half precision.
_IN_THE_SAME_BATCH, _IN_ANOTHER_BATCH = 1e-4, 0.02
CAUSE = "It answers at random, or by the other inputs that it is given"
_REMEDY = (
    "Have it decide each input by itself: switch off dropout and sampling, fix any statistic that "
    "it takes from its batch, or give its probabilities. To have flips and search "
    "compare twins beyond its noise, pass fb.Model(model, data, random=True)."
)


def spread(count: int, most: int) -> NDArray[np.intp]:
    """Up to `most` positions from across `count`, the last first.

    >>> spread(10, 4).tolist()
    [9, 6, 3, 0]
    """
    return np.linspace(count - 1, 0, min(count, most)).round().astype(np.intp)


def is_steady(model: Model, data: Dataset | pd.DataFrame) -> bool:
    """Whether the model gives a row the same answer each time, and among any other rows.

    Only then is a count of its answers exact. The first call tries some of the table's rows. Each
    call also asks again about a sample of the model's largest batch since then, which shows a
    quota that only a large batch fills. So it belongs at the end of the work.
    """
    record = model.record
    if model.deterministic:
        return True
    if model.random:  # it goes input by input, and only a new draw gets past its cache
        if record.sample is not None and not record.noisy:
            (rows, labels), record.sample = record.sample, None
            record.noisy = not model.repeats(labels, model.again(rows, 1).labels).all()
        return not record.noisy
    if record.steady is None:
        record.largest = max(record.largest, _TRIED_ROWS)
        rows = data if isinstance(data, pd.DataFrame) else data.features
        rows = rows if rows.index.is_unique else rows.reset_index(drop=True)
        record.steady = _repeats(model, rows.take(spread(len(rows), _TRIED_ROWS)[::-1]))
    if record.steady and record.sample is not None:
        (rows, labels), record.sample = record.sample, None
        record.steady = not len(changed_answers(model, rows, labels))
    return record.steady


def check_steady(model: Model, data: Dataset | pd.DataFrame) -> None:
    """Refuse a model unless it `is_steady`. The error voids the result."""
    if not is_steady(model, data):
        why = f"{CAUSE}, so a twin's decision, the same or another, would show nothing. {_REMEDY}"
        if model.random:
            why = "Only flips, the searches and the groups' rates allow for answering at random."
        error = InputError(f"Asked again about the same rows, the model changed its answers. {why}")
        error.voids_result = True
        raise error


def _repeats(model: Model, rows: pd.DataFrame) -> bool:
    """Ask twice about the rows, and then about those with the lower and the higher answers apart.

    A model that goes by ranks or by its batch's mean then has to change many of its answers.
    """
    first = model.answer(rows, scored=False)
    if not _agree(model, first, rows, slice(None), _IN_THE_SAME_BATCH):
        return False
    codes = pd.factorize(first.labels)[0]
    order = np.argsort(-codes if first.scores is None else first.scores[:, -1], kind="stable")
    middle = np.count_nonzero(codes == codes[order[0]]) % len(rows) or len(rows) // 2
    if model.as_scores:
        order, middle = np.argsort(first.labels, kind="stable"), len(rows) // 2
    # Never one row alone, which a layer with batch statistics refuses.
    parts = np.split(order, [np.clip(middle, 2, len(rows) - 2)]) if len(rows) > 3 else [order]
    return all(
        _agree(model, first, rows.take(part), part, _IN_ANOTHER_BATCH)
        for part in (part[::-1] for part in parts)
    )


def _agree(model: Model, first: Answer, rows: pd.DataFrame, part: Any, rounding: float) -> bool:
    """Whether a part of the rows got its first answers again."""
    again = model.answer(rows, scored=False)
    changed = np.count_nonzero(~model.repeats(first.labels[part], again.labels))
    if first.scores is None or again.scores is None:
        return not changed
    finite = first.scores[np.isfinite(first.scores)]
    allowed = rounding * np.ptp(finite) if len(finite) else 0
    close = np.allclose(first.scores[part], again.scores, rtol=1e-5, atol=allowed)
    return bool(close and changed <= 1)  # one close call may tip


def changed_answers(model: Model, inputs: Any, labels: NDArray[Any]) -> NDArray[np.intp]:
    """The positions of the rows or texts that now get another label than `labels`.

    So few that rounding may explain them count as none, and leave a note on the model.
    """
    changed = np.flatnonzero(~model.repeats(labels, model.predict(inputs)))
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
        f"answers. {CAUSE}, so a twin's other decision would show nothing. {_REMEDY}"
    )
    error = (
        InputError(message) if model.takes_texts else with_input(message, both.iloc[changed[:1]])
    )
    error.voids_result = True
    raise error
