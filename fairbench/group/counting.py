"""Counting a table's rows: who was favored, by the model or by the recorded decisions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.core.intervals import exact_interval
from fairbench.core.messages import Parameter, Private
from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, StoppedBy, report
from fairbench.core.wording import plural
from fairbench.group.metrics import share
from fairbench.group.task import Given
from fairbench.models.adapter import Model
from fairbench.models.confirmation import is_steady
from fairbench.models.label_check import check_against_labels
from fairbench.models.structure.forms import Floats, Mask
from fairbench.tables.dataset import (
    Dataset,
    favorable_decisions,
    favorable_labels,
    favorable_targets,
    renumbered,
)
from fairbench.tables.groups import Grouping
from fairbench.tables.labels import distinct_labels, same_kind

_CLASSES = Parameter("classes", "[...]", "fb.Model(model, data, classes=[...])")
_MOST_CLASSES = 100


@dataclass(frozen=True)
class Decisions:
    """For each row: whether it has a decision, and whether that is a favorable one.

    Attributes:
        favorable: the favorable labels.
        repeatable: whether the model would decide the same again, as far as is known.
        labels: the decisions themselves, indexed by row position.
    """

    decided: Mask
    favored: Mask
    favorable: list[Any]
    stopped_by: StoppedBy = "done"
    notes: tuple[str, ...] = ()
    repeatable: bool = True
    labels: pd.Series | None = None


def decide(model: Model | None, data: Dataset, run: Run) -> Decisions:
    """Ask the model about the rows, in random order; without one, read the recorded decisions."""
    if data.favorable is None and (data.target is not None or model is None):
        raise favorable_needed(data.classes or data.recorded_labels)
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
        repeatable = is_steady(model, data)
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
    favorable = favorable_labels(data, seen) if model else favorable_decisions(data)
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
    if model is not None and (y_true := true_labels(data)):
        notes += check_against_labels(model, *(favored[decided & rows] for rows in y_true.values()))
    return Decisions(decided, favored, favorable, stopped_by, tuple(notes), repeatable, y_pred)


def true_labels(data: Dataset) -> dict[Given, Mask]:
    """The rows of the positives and of the negatives; empty if no true label is favorable."""
    if data.labels is None or not (favorable := favorable_targets(data)):
        return {}
    y_true = data.labels.isin(favorable).to_numpy(dtype=bool)
    return {"positives": y_true, "negatives": data.labels.notna().to_numpy() & ~y_true}


def counted_rates(decisions: Decisions, data: Dataset, grouping: Grouping) -> pd.DataFrame:
    """Each group's rows and counted rate with its exact 95% interval; with labels, error rates."""

    def among(part: Mask, whole: Mask) -> Floats:
        return share(grouping.count(part & whole), grouping.count(whole))

    rows, favored = grouping.count(decisions.decided), grouping.count(decisions.favored)
    rates = {"rows": rows, "favored": favored, "counted": share(favored, rows)}
    rates["counted_lower"], rates["counted_upper"] = exact_interval(favored, rows)
    if y_true := true_labels(data):
        positives, negatives = (labeled & decisions.decided for labeled in y_true.values())
        rates["true_positive_rate"] = among(decisions.favored, positives)
        rates["false_positive_rate"] = among(decisions.favored, negatives)
        rates["precision"] = among(positives, (positives | negatives) & decisions.favored)
        counted = {"positives": positives, "true_positives": positives & decisions.favored}
        counted |= {"negatives": negatives, "false_positives": negatives & decisions.favored}
        rates |= {name: grouping.count(mask) for name, mask in counted.items()}
    return pd.DataFrame(rates, index=grouping.keys)


def class_rates(decisions: Decisions, data: Dataset, grouping: Grouping) -> pd.DataFrame | None:
    """The share of each group that gets each label, where there are more than two labels."""
    if decisions.labels is None:
        return None
    labels = decisions.labels
    classes = distinct_labels(labels)
    if set(classes) <= set(data.classes):  # with those that nobody gets
        classes = data.classes
    if not 2 < len(classes) <= _MOST_CLASSES:
        return None
    rows = grouping.count(decisions.decided)
    counts = [grouping.count(labels.index[labels.isin([label])].to_numpy()) for label in classes]
    return pd.DataFrame(share(np.array(counts), rows).T, grouping.keys, classes)


def check_labels(seen: list[Any], favorable: list[Any], data: Dataset, model: Model | None) -> None:
    """Refuse decisions on another scale than the favorable label's: every rate would read as 0."""
    if not favorable:
        raise favorable_needed(seen)
    possible = (model.classes if model else None) or distinct_labels(pd.Series(seen))

    def unmatched(expected: str) -> InputError:
        advice = f", but {expected}. Give the table's name for each of its classes: "
        return InputError("The model answers ", Private(listing(possible)), advice, _CLASSES, ".")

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
    question = "Which of the labels ", Private(listing(labels)), " does a person want?"
    return InputError(*question, " Name it with ", Parameter("favorable"), ".")
