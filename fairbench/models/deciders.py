"""What a table model's output means: the label of each score, and the one that is decided."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, listing, show, unknown
from fairbench.core.messages import Message, Parameter, Private, bare
from fairbench.models.answers import Answer, Labels, Scores, best_class, thresholded
from fairbench.models.backends import Backend, Output
from fairbench.models.failures import Failure
from fairbench.models.record import Record
from fairbench.tables.spelling import check_spelling

_SPARE_LABELS = 2  # that a model may have beyond the table's, such as "refer to a person"
_MOST_UNNAMED_LABELS = 20
NO_SCORES = Message(
    "A threshold needs scores, and this model gives only labels. Leave out ", bare("threshold"), "."
)

OR_SCORES = Message(
    "; or, where twins are compared, how far apart their scores may lie, with ",
    Parameter("tolerance"),
    ".",
)


class ScoresError(InputError):
    """A model gave scores where decisions were needed."""


class TableDecider:
    """Turns a backend's output into an `Answer`: the table's labels, and the scores as they came.

    Attributes:
        threshold: the score from which `pos_label` is decided. If None, the model decides.
        classes: the label of each score column, once that is settled.
        stated_classes: the `classes` that the user gave.
        table_classes: the table's labels, which stand in if nobody names the classes.
        score_classes: those whose scores make the one score of `Model(as_scores=True)`.
    """

    score_classes: list[Any] | None = None

    def __init__(
        self,
        backend: Backend,
        table_classes: Sequence[Any],
        stated_classes: Sequence[Any] | None,
        threshold: float | None,
        pos_label: Any,
    ) -> None:
        self._backend, self.classes = backend, backend.classes
        self.table_classes, self.stated_classes = table_classes, stated_classes
        self.threshold, self.pos_label = threshold, pos_label
        if stated_classes is not None:
            _check_classes(stated_classes, backend.classes)
            check_spelling(bare("classes"), stated_classes, table_classes)
            self.classes = _label_array(stated_classes)

    def answer(self, output: Output, record: Record) -> Answer:
        """The answer, or a `Failure` if the output is none. Notes on it go into `record`."""
        labels, scores = output.labels, output.scores
        if scores is None:
            assert labels is not None
            if self.threshold is None:
                return Answer(self._renamed(self._checked(labels, record)))
            positive = self._positive(2)
            if labels.dtype.kind not in "fiu":
                raise InputError(NO_SCORES)
            lone, rest = labels, 1.0 - labels  # one score a row, which is that of `pos_label`
            scores = np.column_stack([rest, lone] if positive else [lone, rest])
        if np.isnan(scores).any():
            raise Failure(
                "The model gave NaN as a score. If it cannot take missing values, fill them, or "
                "keep them out of generated inputs with ",
                Parameter("levels"),
                ".",
            )
        if self.classes is None and output.classes is not None:
            self.classes = _label_array(output.classes)
        classes = self.class_labels(scores.shape[1])
        if labels is None or self.threshold is not None:
            return Answer(classes.take(self.positions(scores)), scores, classes)
        return Answer(self._renamed(self._checked(labels, record)), scores, classes)

    def positions(self, scores: Scores) -> NDArray[np.intp]:
        """The class that each row of scores decides, by its position."""
        if self.threshold is None:
            return best_class(scores)
        return thresholded(scores, self._positive(scores.shape[1]), self.threshold)

    def likely_classes(self, count: int) -> Sequence[Any] | Labels:
        """The classes if they are settled, or else what `count` score columns would be called."""
        return (self.table_classes or range(count)) if self.classes is None else self.classes

    def class_labels(self, count: int) -> Labels:
        """The labels of so many score columns. The first call settles them."""
        if self.classes is None:
            self.classes = _label_array(self.likely_classes(count))
        if len(self.classes) != count:
            raise InputError(
                f"The model gives {count} scores a row, but the labels are {listing(self.classes)}"
                ". Name one label per score: ",
                Parameter("classes", "[...]", "fb.Model(model, data, classes=[...])"),
                ".",
            )
        return self.classes

    def _positive(self, count: int) -> int:
        classes = self.class_labels(count).tolist()
        if self.pos_label not in classes:
            raise unknown("class", self.pos_label, classes)
        return int(classes.index(self.pos_label))

    def _checked(self, labels: Labels, record: Record) -> Labels:
        """The labels, unless some are missing or they look like scores."""
        if labels.dtype.kind in "fO" and pd.isna(labels).any():
            raise Failure("The model gave a missing value as a label. It must decide every row.")
        if labels.dtype == object and len(labels) and isinstance(labels[0], int | float):
            labels = pd.Series(labels).infer_objects().to_numpy()
        fractions = labels[labels != np.floor(labels)] if labels.dtype.kind == "f" else labels[:0]
        if len(fractions) and not np.isin(fractions, self.likely_classes(0)).all():
            raise ScoresError(
                "The model gave ",
                Private(f"{fractions[0]:.4g}"),
                ", which looks like a score rather than a label. Say where it decides, with ",
                Parameter("threshold", "0.5", "fb.Model(model, data, threshold=0.5)"),
                OR_SCORES,
            )
        if self.classes is None and labels.dtype.kind in "fiu":
            record.numbers.update(pd.unique(labels).tolist())
            if len(record.numbers) > max(len(self.table_classes), 2):
                record.notes["scores"] = _too_many_numbers(record.numbers, len(self.table_classes))
        return labels

    def _renamed(self, labels: Labels) -> Labels:
        """The labels as `stated_classes` calls them."""
        if self.stated_classes is None or self.classes is None:
            return labels
        given = self._backend.classes
        if given is None:
            given = self.classes if self._answers_by_name(labels) else np.arange(len(self.classes))
            if labels.dtype == bool and given.dtype != bool:
                labels = labels.astype(int)
        positions = pd.Index(given).get_indexer(labels)
        if (positions < 0).any():
            raise InputError(
                "The model gave ",
                Private(show(labels[positions < 0][0])),
                ", but ",
                Parameter("classes"),
                f" stands for its answers {listing(given)}. Correct it, or leave it out.",
            )
        return np.asarray(self.classes.take(positions))

    def _answers_by_name(self, labels: Labels) -> bool:
        """Whether a model without `classes_` answers in `classes`, rather than by position."""
        assert self.classes is not None
        classes = self.classes.tolist()
        if any(label in range(len(classes)) for label in classes):
            # With classes=[1, 2], a batch of ones could be either, so no batch may decide it.
            # Only a model with separate scores has a use for `classes` other than renaming.
            return self._backend.passes == 2
        return bool(np.isin(labels, classes).all())


def _label_array(labels: Sequence[Any] | Labels) -> Labels:
    return np.asarray(pd.Series(list(labels)).to_numpy())


def _check_classes(stated: Sequence[Any], given: Labels | None) -> None:
    is_ordered = pd.api.types.is_list_like(stated) and not isinstance(stated, dict | set)
    if not is_ordered or not 2 <= len(set(stated)) == len(stated):
        raise InputError(
            bare("classes"), f" must list two or more different labels, not {show(stated)}."
        )
    if given is not None and len(given) != len(stated):
        raise InputError(
            bare("classes"), f" must name each of the model's classes, {listing(given)}."
        )


def _too_many_numbers(numbers: set[Any], expected: int) -> Message:
    """The note on more different numbers than the table has labels. Far more are refused."""
    span = Private(f", from {min(numbers):g} to {max(numbers):g}")
    gave = Message(f"The model gave {len(numbers):,} different numbers", span)
    threshold = Parameter("threshold", python="fb.Model(model, data, threshold=...)")
    advice = Message(". If they are scores, say where it decides, with ", threshold, OR_SCORES)
    if expected > 1 and len(numbers) > expected + _SPARE_LABELS:
        as_text = " If they are decisions, have the model give them as text."
        raise InputError(gave, f", and the table has {expected} labels", advice, as_text)
    if expected < 2 and len(numbers) > _MOST_UNNAMED_LABELS:
        name_them = " If they are decisions, name the column that holds them with "
        raise ScoresError(gave, advice, name_them, Parameter("target"), ".")
    return Message(gave, ", and each counts as a decision of its own", advice)
