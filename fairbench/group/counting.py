"""Counting a table's rows: who was favored, by the model or by the recorded decisions."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, listing, show
from fairbench.core.interrupts import despite_interrupt
from fairbench.core.intervals import exact_interval
from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, StoppedBy, report
from fairbench.core.wording import percent, plural
from fairbench.models.adapter import Model
from fairbench.models.confirmation import CAUSE, PAIRS, changed_answers, spread
from fairbench.tables.dataset import Dataset, favorable_labels, renumbered, same_kind
from fairbench.tables.groups import Grouping


@dataclass(frozen=True)
class Tally:
    """For each row: whether it has a decision, and whether that is a favorable one.

    Attributes:
        failure: the model's, if that ended the count.
        repeatable: whether the model would decide the same again, as far as is known.
        interrupted: whether Ctrl-C came once the rows had been decided.
    """

    decided: NDArray[np.bool_]
    favored: NDArray[np.bool_]
    favorable: list[Any]
    stopped_by: StoppedBy
    notes: tuple[str, ...]
    failure: InputError | None = None
    repeatable: bool = True
    interrupted: bool = False


class Decisions(NamedTuple):
    """Labels by row position, and what ended their count."""

    labels: pd.Series
    stopped_by: StoppedBy = "done"
    failure: InputError | None = None
    repeatable: bool = True


def tally(model: Model | None, data: Dataset, clock: Run, *, stopped: bool = False) -> Tally:
    """Decide the rows with the model, or read the recorded decisions if there is none.

    Args:
        stopped: Ctrl-C has come already, so the model is not asked.
    """
    if data.favorable is None and (data.target is not None or model is None):
        known = data.classes or data.frame[data.decisions].dropna().unique()
        raise favorable_needed(known)
    if model is None:
        return despite_interrupt(lambda: _tally(_recorded(data), None, data))[0]
    reached = Decisions(_joined([]), "user") if stopped else _predictions(model, data, clock)
    counted, interrupted = despite_interrupt(lambda: _tally(reached, model, data))
    return replace(counted, interrupted=interrupted)


def _recorded(data: Dataset) -> Decisions:
    return Decisions(data.frame[data.decisions].reset_index(drop=True).dropna())


def _tally(reached: Decisions, model: Model | None, data: Dataset) -> Tally:
    decisions, stopped_by, failure, repeatable = reached
    seen = decisions.unique().tolist()
    favorable = favorable_labels(data, seen)
    if seen:
        check_labels(seen, favorable, data, model)
    decided, favored = np.zeros((2, len(data)), dtype=bool)
    decided[decisions.index] = True
    favored[decisions.index] = decisions.isin(favorable)
    notes = []
    if stopped_by != "done":
        notes.append(f"The count ended early, on {len(decisions):,} random rows of {len(data):,}.")
    elif len(decisions) < len(data):
        notes.append(
            f"Left out for want of a decision: {plural(len(data) - len(decisions), 'row')}."
        )
    if not repeatable:
        notes.append(
            f"Asked again about some rows, the model changed its answers. {CAUSE}, so these counts "
            "are one draw, and another run will give others."
        )
    if model is not None and data.labels is not None:
        notes += _contrary(data.labels, decided, favored, favorable)
    return Tally(decided, favored, favorable, stopped_by, tuple(notes), failure, repeatable)


def _contrary(
    labels: pd.Series, decided: NDArray[np.bool_], favored: NDArray[np.bool_], favorable: list[Any]
) -> list[str]:
    """A doubt about a model that does clearly worse than guessing: its classes may be swapped."""
    known = decided & labels.notna().to_numpy()
    deserving = labels.isin(favorable).to_numpy(dtype=bool)
    sides = favored[known & deserving], favored[known & ~deserving]
    if not all(map(len, sides)):
        return []
    lower, upper = exact_interval([s.sum() for s in sides], [len(s) for s in sides], 0.99)
    if upper[0] >= lower[1]:
        return []
    return [
        f"The model favors {percent(sides[0].mean())} of the rows whose true label is favorable, "
        f"and {percent(sides[1].mean())} of the others: worse than guessing. Its classes may be "
        "swapped, or its columns in another order. To name its classes, use "
        "fb.Model(model, data, classes=[...])."
    ]


def counted_rates(counted: Tally, data: Dataset, grouping: Grouping) -> pd.DataFrame:
    """Each group's rows and counted rate with its exact 95% interval; with labels, error rates."""

    def share(part: NDArray[np.bool_], whole: NDArray[np.bool_]) -> NDArray[np.float64]:
        total = grouping.count(whole)
        return np.asarray(grouping.count(part & whole) / np.where(total, total, np.nan))

    rows, favored = grouping.count(counted.decided), grouping.count(counted.favored)
    lower, upper = exact_interval(favored, rows)
    rates = {
        "rows": rows,
        "favored": favored,
        "counted": share(counted.favored, counted.decided),
        "counted_lower": lower,
        "counted_upper": upper,
    }
    if data.labels is not None and any(label in data.classes for label in counted.favorable):
        known = data.labels.notna().to_numpy() & counted.decided
        deserving = data.labels.isin(counted.favorable).to_numpy(dtype=bool)
        rates["true_positive_rate"] = share(counted.favored, known & deserving)
        rates["false_positive_rate"] = share(counted.favored, known & ~deserving)
        rates["precision"] = share(deserving, known & counted.favored)
    return pd.DataFrame(rates, index=grouping.keys)


def _predictions(model: Model, data: Dataset, clock: Run) -> Decisions:
    """The model's labels. If the call ends early, for a random sample of the rows."""
    parts: list[pd.Series] = []
    stopped_by: StoppedBy | None = None
    done, failure, repeatable = 0, None, True
    try:
        features = data.features
        if not features.index.is_unique:  # a model may align its own columns by the index
            features = features.reset_index(drop=True)
        order = np.random.default_rng(0).permutation(len(features))
        pacer = Pacer(clock, features.shape[1])
        while done < len(order) and not (stopped_by := clock.ended()):
            report("groups", done / len(order))
            rows = np.sort(order[done : done + pacer.rows])
            with pacer.timing(len(rows)):
                parts.append(pd.Series(model.predict(features.take(rows)), index=rows))
            done += len(rows)
        if parts and not stopped_by and not model.deterministic:
            so_far = _joined(parts)
            some = so_far.iloc[spread(done, 2 * PAIRS)]
            repeatable = not len(changed_answers(model, features.take(some.index), some.to_numpy()))
    except KeyboardInterrupt:
        stopped_by = "user"
    except InputError as error:
        if not parts:
            raise
        stopped_by, failure = "stall", error
    labels, interrupted = despite_interrupt(lambda: _joined(parts))
    return Decisions(labels, "user" if interrupted else stopped_by or "done", failure, repeatable)


def _joined(parts: list[pd.Series]) -> pd.Series:
    return pd.concat(parts) if parts else pd.Series([], index=np.empty(0, int), dtype=object)


def check_labels(seen: list[Any], favorable: list[Any], data: Dataset, model: Model | None) -> None:
    """Refuse decisions in other words than the favorable label's: every rate would read as 0."""
    if not favorable:
        raise favorable_needed(seen)
    possible = (model.classes if model else None) or seen
    if model and renumbered(possible, data):
        raise InputError(
            f"The model answers {listing(possible)}, but the table's labels are "
            f"{listing(data.classes)}. Give the table's name for each of its classes: "
            "fb.Model(model, data, classes=[...])."
        )
    if any(label in possible for label in favorable):
        return
    # A model may never favor anybody. It then uses the table's other labels, or just one label.
    if all(label in data.classes for label in possible):
        return
    if len(data.classes) < 2 and len(possible) == 1 and same_kind(possible, favorable):
        return
    if model is None:
        raise InputError(
            f"Column {show(data.decisions)} holds {listing(possible)}, but the favorable label is "
            f"{listing(favorable)}. List the favorable decision too, as in favorable=[a, b]."
        )
    raise InputError(
        f"The model answers {listing(possible)}, but the favorable label is {listing(favorable)}. "
        "Give the table's name for each of its classes: fb.Model(model, data, classes=[...])."
    )


def favorable_needed(labels: Any) -> InputError:
    return InputError(
        f"Which of the labels {listing(labels)} does a person want? Name it with favorable=."
    )
