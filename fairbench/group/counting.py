"""Counting a table's rows: who was favored, by the model or by the recorded decisions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.display import plural
from fairbench.core.errors import InputError, listing, show
from fairbench.core.intervals import exact_interval
from fairbench.core.pacing import Pacer
from fairbench.core.progress import Clock, report
from fairbench.core.result import StoppedBy
from fairbench.models.adapter import Model
from fairbench.tables.dataset import Dataset, favorable_labels, renumbered, same_kind
from fairbench.tables.groups import Grouping


@dataclass(frozen=True)
class Tally:
    """For each row: whether it has a decision, and whether that is a favorable one."""

    decided: NDArray[np.bool_]
    favored: NDArray[np.bool_]
    favorable: list[Any]
    stopped_by: StoppedBy
    notes: tuple[str, ...]


def tally(model: Model | None, data: Dataset, clock: Clock) -> Tally:
    """Decide the rows with the model, or read the recorded decisions if there is none."""
    if data.favorable is None and (data.target is not None or model is None):
        known = data.classes or data.frame[data.decisions].dropna().unique()
        raise _ask_for_favorable(known)
    stopped_by: StoppedBy = "done"
    if model is None:
        decisions = data.frame[data.decisions].reset_index(drop=True).dropna()
    else:
        decisions, stopped_by = _predictions(model, data.features, clock)
    seen = decisions.unique().tolist()
    favorable = favorable_labels(data, seen)
    if seen:
        _check_labels(seen, favorable, data, model)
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
    return Tally(decided, favored, favorable, stopped_by, tuple(notes))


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


def _predictions(model: Model, features: pd.DataFrame, clock: Clock) -> tuple[pd.Series, StoppedBy]:
    """The model's labels by row position. If the call ends early, for a random sample."""
    order = np.random.default_rng(0).permutation(len(features))
    pacer = Pacer(clock, features.shape[1])
    parts, done = [], 0
    stopped_by: StoppedBy | None = None
    try:
        while done < len(order) and not (stopped_by := clock.ended()):
            report("groups", done / len(order))
            rows = np.sort(order[done : done + pacer.rows])
            with pacer.timing(len(rows)):
                parts.append(pd.Series(model.predict(features.take(rows)), index=rows))
            done += len(rows)
    except KeyboardInterrupt:
        stopped_by = "user"
    none = pd.Series([], index=np.empty(0, dtype=int), dtype=object)
    return (pd.concat(parts) if parts else none), stopped_by or "done"


def _check_labels(
    seen: list[Any], favorable: list[Any], data: Dataset, model: Model | None
) -> None:
    """Refuse decisions in other words than the favorable label's: every rate would read as 0."""
    if not favorable:
        raise _ask_for_favorable(seen)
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


def _ask_for_favorable(labels: Any) -> InputError:
    return InputError(
        f"Which of the labels {listing(labels)} does a person want? Name it with favorable=."
    )
