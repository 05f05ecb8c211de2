"""Counting a table's rows: who was favored, by the model or by the recorded decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.core.intervals import exact_interval
from fairbench.core.messages import Message, Parameter
from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, StoppedBy, report
from fairbench.core.wording import percent, plural
from fairbench.group.metrics import share
from fairbench.group.task import Given
from fairbench.models.adapter import Model
from fairbench.models.confirmation import CAUSE, PAIRS, changed_answers, spread
from fairbench.models.structure.forms import Floats, Mask
from fairbench.tables.dataset import Dataset, favorable_labels, renumbered, same_kind
from fairbench.tables.groups import Grouping

_CLASSES = Parameter("classes", "[...]", "fb.Model(model, data, classes=[...])")


@dataclass(frozen=True)
class Decisions:
    """For each row: whether it has a decision, and whether that is a favorable one.

    Attributes:
        favorable: the favorable labels.
        repeatable: whether the model would decide the same again, as far as is known.
    """

    decided: Mask
    favored: Mask
    favorable: list[Any]
    stopped_by: StoppedBy = "done"
    notes: tuple[str, ...] = ()
    repeatable: bool = True


def decide(model: Model | None, data: Dataset, run: Run) -> Decisions:
    """Ask the model about the rows, in random order; without one, read the recorded decisions."""
    if data.favorable is None and (data.target is not None or model is None):
        raise favorable_needed(data.classes or data.frame[data.decisions].dropna().unique())
    if model is None:
        recorded = data.frame[data.decisions].reset_index(drop=True)
        return run.insist(lambda: _decisions([recorded.dropna()], None, data, "done", True))
    batches: list[pd.Series] = []
    repeatable = True
    with run.until_failed():
        features = data.features
        if not features.index.is_unique:  # a model may align its own columns by the index
            features = features.reset_index(drop=True)
        order = np.random.default_rng(0).permutation(len(features))
        pacer, done = Pacer(run, features.shape[1]), 0
        while done < len(order):
            run.check()
            report("groups", done / len(order))
            rows = np.sort(order[done : done + pacer.rows])
            with pacer.timing(len(rows)):
                batches.append(pd.Series(model.predict(features.take(rows)), index=rows))
            done += len(rows)
        if batches and not model.deterministic:
            some = pd.concat(batches).iloc[spread(done, 2 * PAIRS)]
            repeatable = not len(changed_answers(model, features.take(some.index), some.to_numpy()))
    if run.failure is not None and not batches:
        raise run.failure
    stopped_by = run.stopped_by or "done"
    return run.insist(lambda: _decisions(batches, model, data, stopped_by, repeatable))


def _decisions(
    batches: list[pd.Series],
    model: Model | None,
    data: Dataset,
    stopped_by: StoppedBy,
    repeatable: bool,
) -> Decisions:
    """The checked decisions, from batches of labels by row position."""
    y_pred = pd.concat(batches or [pd.Series([], index=np.empty(0, int), dtype=object)])
    seen = y_pred.unique().tolist()
    favorable = favorable_labels(data, seen)
    if seen:
        check_labels(seen, favorable, data, model)
    decided, favored = np.zeros((2, len(data)), dtype=bool)
    decided[y_pred.index] = True
    favored[y_pred.index] = y_pred.isin(favorable)
    notes = []
    if stopped_by != "done":
        notes.append(f"The count ended early, on {len(y_pred):,} random rows of {len(data):,}.")
    elif missing := len(data) - len(y_pred):
        have, are = ("has", "is") if missing == 1 else ("have", "are")
        notes.append(f"{plural(missing, 'row')} {have} no decision, and {are} left out.")
    if not repeatable:
        notes.append(
            f"Asked again about some rows, the model changed its answers. {CAUSE}, so these counts "
            "are one draw, and another run will give others."
        )
    if model is not None and (y_true := true_labels(data, favorable)):
        notes += _worse_than_guessing(*(favored[decided & rows] for rows in y_true.values()))
    return Decisions(decided, favored, favorable, stopped_by, tuple(notes), repeatable)


def true_labels(data: Dataset, favorable: Sequence[Any]) -> dict[Given, Mask]:
    """The rows of the positives and of the negatives; empty if no true label is favorable."""
    if data.labels is None or not any(label in data.classes for label in favorable):
        return {}
    y_true = data.labels.isin(favorable).to_numpy(dtype=bool)
    return {"positives": y_true, "negatives": data.labels.notna().to_numpy() & ~y_true}


def _worse_than_guessing(positives: Mask, negatives: Mask) -> list[str]:
    """A note if the model clearly favors fewer of the positives than of the negatives."""
    favored, rows = [positives.sum(), negatives.sum()], [len(positives), len(negatives)]
    lower, upper = exact_interval(favored, rows, 0.99)
    if upper[0] >= lower[1]:
        return []
    finding = (
        f"The model favors {percent(positives.mean())} of the rows whose true label is favorable, "
        f"and {percent(negatives.mean())} of the others: worse than guessing. Its classes may be "
        "swapped, or its columns in another order."
    )
    return [Message(finding, " To name its classes, use ", _CLASSES, ".")]


def counted_rates(decisions: Decisions, data: Dataset, grouping: Grouping) -> pd.DataFrame:
    """Each group's rows and counted rate with its exact 95% interval; with labels, error rates."""

    def among(part: Mask, whole: Mask) -> Floats:
        return share(grouping.count(part & whole), grouping.count(whole))

    rows, favored = grouping.count(decisions.decided), grouping.count(decisions.favored)
    rates = {"rows": rows, "favored": favored, "counted": share(favored, rows)}
    rates["counted_lower"], rates["counted_upper"] = exact_interval(favored, rows)
    if y_true := true_labels(data, decisions.favorable):
        positives, negatives = (labeled & decisions.decided for labeled in y_true.values())
        rates["true_positive_rate"] = among(decisions.favored, positives)
        rates["false_positive_rate"] = among(decisions.favored, negatives)
        rates["precision"] = among(positives, (positives | negatives) & decisions.favored)
    return pd.DataFrame(rates, index=grouping.keys)


def check_labels(seen: list[Any], favorable: list[Any], data: Dataset, model: Model | None) -> None:
    """Refuse decisions on another scale than the favorable label's: every rate would read as 0."""
    if not favorable:
        raise favorable_needed(seen)
    possible = (model.classes if model else None) or seen

    def unmatched(expected: str) -> InputError:
        cause = f"The model answers {listing(possible)}, but {expected}."
        return InputError(cause, " Give the table's name for each of its classes: ", _CLASSES, ".")

    if model and renumbered(possible, data):
        raise unmatched(f"the table's labels are {listing(data.classes)}")
    if any(label in possible for label in favorable):
        return
    # A model may never favor anybody. It then uses the table's other labels, or just one label.
    if all(label in data.classes for label in possible):
        return
    if len(data.classes) < 2 and len(possible) == 1 and same_kind(possible, favorable):
        return
    if model is not None:
        raise unmatched(f"the favorable label is {listing(favorable)}")
    raise InputError(
        f"Column {show(data.decisions)} holds {listing(possible)}, but the favorable label is "
        f"{listing(favorable)}. List the favorable decision too, as in ",
        Parameter("favorable", "[a, b]"),
        ".",
    )


def favorable_needed(labels: Any) -> InputError:
    """The error for a table that does not say which of its labels is favorable."""
    question = f"Which of the labels {listing(labels)} does a person want?"
    return InputError(question, " Name it with ", Parameter("favorable"), ".")
