"""Counting a table's rows: who was favored, by the model or by the recorded decisions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.core.intervals import exact_interval
from fairbench.core.messages import Message, Parameter, Private
from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, StoppedBy, report
from fairbench.core.wording import plural
from fairbench.group.metrics import share
from fairbench.group.ranking import are_probabilities, favorable_scores
from fairbench.group.task import Given
from fairbench.models.adapter import Model
from fairbench.models.answers import Scores, is_answer
from fairbench.models.confirmation import is_steady
from fairbench.models.label_check import check_against_labels
from fairbench.models.structure.forms import Floats, Mask, Positions
from fairbench.tables.dataset import (
    Dataset,
    favorable_decisions,
    favorable_labels,
    favorable_targets,
    renumbered,
)
from fairbench.tables.groups import Grouping
from fairbench.tables.labels import are_amounts, distinct_labels, same_kind

_CLASSES = Parameter("classes", "[...]", "fb.Model(model, data, classes=[...])")
_MOST_CLASSES = 100


@dataclass(frozen=True)
class Decisions:
    """For each row: whether it has a decision, and whether that is a favorable one.

    Attributes:
        favorable: the favorable labels.
        repeatable: whether the model would decide the same again, as far as is known.
        labels: the decisions themselves, indexed by row position.
        scores: what the decisions rest on, if known. The higher, the more favorable.
        probabilities: whether each of those is the probability of a favorable label.
    """

    decided: Mask
    favored: Mask
    favorable: list[Any]
    stopped_by: StoppedBy = "done"
    notes: tuple[str, ...] = ()
    repeatable: bool = True
    labels: pd.Series | None = None
    scores: Floats | None = None
    probabilities: bool = False

    def with_scores(self, model: Model, batches: list[tuple[Positions, Scores]]) -> Self:
        """With the favorable labels' score, from each class's scores for some rows at a time."""
        if not batches:
            return self
        rows, by_class = map(np.concatenate, zip(*batches, strict=True))
        wanted = pd.Index(model.class_labels(by_class.shape[1])).isin(self.favorable)
        if (known := favorable_scores(by_class, wanted)) is None:
            return self
        scores = np.zeros(len(self.decided))
        scores[rows] = known
        # A decision function is squashed to look like probabilities, and is none.
        inner = model.model
        is_squashed = hasattr(inner, "decision_function") and not hasattr(inner, "predict_proba")
        probabilities = are_probabilities(by_class) and not is_squashed
        return replace(self, scores=scores, probabilities=probabilities)


def batches_of(count: int, pacer: Pacer, run: Run) -> Iterator[slice]:
    """Slices of so many rows, each timed as one call of a model. Raises `Stopped`."""
    done = 0
    while done < count:
        run.check()
        batch = slice(done, done := min(done + pacer.rows, count))
        with pacer.timing(batch.stop - batch.start):
            yield batch


def favored_by(
    model: Model, inputs: pd.DataFrame, favorable: list[Any], pacer: Pacer, run: Run
) -> Mask:
    """Whether the model gives each input a favorable label. Raises `Stopped`."""
    favored = np.zeros(len(inputs), dtype=bool)
    for batch in batches_of(len(inputs), pacer, run):
        y_pred = model.predict(inputs.iloc[batch].reset_index(drop=True))
        favored[batch] = pd.Series(y_pred).isin(favorable)
    return favored


def ask_scores(decisions: Decisions, model: Model, data: Dataset, run: Run) -> Decisions:
    """With the scores of a model that gives them in a call of their own. Raises `Stopped`."""
    features = indexed_features(data)
    batches = batches_of(len(data), Pacer(run, features.shape[1]), run)
    scores = [(np.arange(b.start, b.stop), model.scores(features.iloc[b])) for b in batches]
    return decisions.with_scores(model, scores)


def indexed_features(data: Dataset) -> pd.DataFrame:
    """A model may align its own columns by the index, so that must not repeat."""
    features = data.features
    return features if features.index.is_unique else features.reset_index(drop=True)


def decide(model: Model | None, data: Dataset, run: Run) -> Decisions:
    """Ask the model about the rows, in random order; without one, read the recorded decisions.

    Where there are true labels, scores that take no further call are kept.
    """
    if data.favorable is None and (data.target is not None or model is None):
        raise favorable_needed(data.classes or data.recorded_labels)
    if model is None:
        recorded = data.frame[data.decisions].reset_index(drop=True)
        decisions = run.insist(lambda: _decisions([recorded.dropna()], None, data, "done", True))
        return run.insist(lambda: _with_grades(decisions))
    if model.classes and data.favorable is not None:  # before any query is paid for
        check_labels([], favorable_labels(data), data, model)
    batches: list[pd.Series] = []
    scores: list[tuple[Positions, Scores]] = []
    repeatable, model.needs_answers = True, False
    with run.until_failed():
        features, scored = indexed_features(data), data.target is not None
        order = np.random.default_rng(0).permutation(len(features))
        for batch in batches_of(len(order), Pacer(run, features.shape[1]), run):
            report("groups", batch.start / len(order))
            rows = np.sort(order[batch])
            answer = model.answer(features.take(rows), scored=scored and model.passes == 1)
            if scored and answer.scores is not None and (known := answer.answered).any():
                scores.append((rows[known], answer.scores[known]))
            batches.append(pd.Series(answer.labels, index=rows))
        repeatable = is_steady(model, data)
    model.needs_answers = True
    if run.failure is not None and not batches:
        raise run.failure
    stopped_by = run.stopped_by or "done"
    decisions = run.insist(lambda: _decisions(batches, model, data, stopped_by, repeatable))
    return run.insist(lambda: decisions.with_scores(model, scores))


def _with_grades(decisions: Decisions) -> Decisions:
    """Recorded grades, such as deciles of risk, are scores if the favorable ones lie at one end."""
    labels = decisions.labels
    if labels is None or labels.dtype.kind not in "iuf" or labels.nunique() < 3:
        return decisions
    for sign in (1, -1):
        scores = np.zeros(len(decisions.decided))
        scores[labels.index] = sign * labels.to_numpy(dtype=float)
        favored, others = scores[decisions.favored], scores[decisions.decided & ~decisions.favored]
        if len(favored) and len(others) and favored.min() > others.max():
            return replace(decisions, scores=scores)
    return decisions


def _decisions(
    batches: list[pd.Series],
    model: Model | None,
    data: Dataset,
    stopped_by: StoppedBy,
    repeatable: bool,
) -> Decisions:
    """The checked decisions, from batches of labels by row position."""
    y_pred = pd.concat(batches or [pd.Series([], index=np.empty(0, int), dtype=object)])
    asked, y_pred = len(y_pred), y_pred[is_answer(y_pred)]
    seen = y_pred.unique().tolist()
    favorable = favorable_labels(data, seen) if model else favorable_decisions(data)
    if seen:
        check_labels(seen, favorable, data, model)
    decided, favored = np.zeros((2, len(data)), dtype=bool)
    decided[y_pred.index] = True
    favored[y_pred.index] = y_pred.isin(favorable)
    notes = []
    if stopped_by != "done" and asked == len(data):
        notes.append("All rows were counted, but the model was not seen to repeat its answers.")
    elif stopped_by != "done":
        notes.append(f"The count ended early, on {asked:,} random rows of {len(data):,}.")
    elif model is None and (missing := len(data) - asked):
        have, are = ("has", "is") if missing == 1 else ("have", "are")
        left_out = f"{plural(missing, 'row')} {have} no decision, and {are} left out. If an empty "
        notes.append(
            Message(left_out, "cell stands for one, name it with ", Parameter("blank"), ".")
        )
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
    if decisions.stopped_by == "done" and not decisions.decided.all():
        rates["no_decision"] = grouping.count(~decisions.decided)
    if y_true := true_labels(data):
        positives, negatives = (labeled & decisions.decided for labeled in y_true.values())
        rates["true_positive_rate"] = among(decisions.favored, positives)
        rates["false_positive_rate"] = among(decisions.favored, negatives)
        rates["precision"] = among(positives, (positives | negatives) & decisions.favored)
        counted = {"positives": positives, "true_positives": positives & decisions.favored}
        counted |= {"negatives": negatives, "false_positives": negatives & decisions.favored}
        rates |= {name: grouping.count(mask) for name, mask in counted.items()}
    return pd.DataFrame(rates, index=grouping.keys)


def accuracy(decisions: Decisions, data: Dataset) -> tuple[float, float]:
    """The share of right decisions, and that of always giving the commonest true label.

    On another scale than the true labels', a decision is right if both are favorable or neither.
    """
    if decisions.labels is None or not (labeled := true_labels(data)):
        return np.nan, np.nan
    known = (labeled["positives"] | labeled["negatives"]) & decisions.decided
    y_true, y_pred = labeled["positives"][known], decisions.favored[known]
    classes, answers = pd.Index(data.classes), decisions.labels
    same_scale = len(classes) > 2 and set(decisions.favorable) == set(favorable_targets(data))
    if same_scale and answers.isin(classes).all():
        y_true = classes.get_indexer(data.frame[data.target][known])
        y_pred = classes.get_indexer(answers[np.flatnonzero(known)])
    if not len(y_true):
        return np.nan, np.nan
    return float((y_true == y_pred).mean()), float(np.bincount(y_true).max() / len(y_true))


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
        problem = "The model answers ", Private(listing(possible)), f", but {expected}. "
        positions = range(max(len(data.classes), len(possible), 2))  # what `classes` can rename
        if model and not model.classes and not all(label in positions for label in possible):
            return InputError(*problem, "Have it answer in the table's labels.")
        return InputError(
            *problem, "Give the table's name for each of its classes: ", _CLASSES, "."
        )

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
    by_column = f"{{{data.decisions!r}: ..., {data.target!r}: ...}}"
    raise InputError(
        f"Column {show(data.decisions)} holds {listing(possible)}, but the favorable label is "
        f"{listing(favorable)}. Name the favorable decision too, as in ",
        Parameter("favorable", "[a, b]" if data.target is None else by_column),
        ".",
    )


def favorable_needed(labels: Any) -> InputError:
    """The error for a table that does not say which of its labels is favorable."""
    if are_amounts(list(labels)):
        return InputError(
            "The target holds amounts. Say from which on the decision is 1 rather than 0, with ",
            Parameter("threshold", python="fb.Dataset(..., threshold=..., favorable=1)"),
            ".",
        )
    question = "Which of the labels ", Private(listing(labels)), " does a person want?"
    return InputError(*question, " Name it with ", Parameter("favorable"), ".")
