"""One interface to estimators, Pipelines, torch modules and functions."""

import sys
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, check_number, listing, show, unknown
from fairbench.core.wording import series
from fairbench.models.backends import Backend, Estimator, Function
from fairbench.models.confirmation import is_stock
from fairbench.models.failures import Failure, located
from fairbench.models.pipeline_inputs import kept_columns, unknown_categories
from fairbench.models.record import Record
from fairbench.tables.dataset import Dataset, check_dataset, favorable_labels

Labels = NDArray[Any]
Scores = NDArray[np.floating]
T = TypeVar("T")


class Answer(NamedTuple):
    """A model's labels, shape (n,), and its scores, shape (n, classes), if it was asked."""

    labels: Labels
    scores: Scores | None


class Model:
    """A classifier as fairbench calls it. Every call applies this adapter by itself.

    Build one to name a network's classes, or to decide by a threshold on the score.

    Args:
        model: a fitted scikit-learn estimator or Pipeline (or anything with `predict`), a torch
            module, or a function from a DataFrame to labels (1-D) or class scores (2-D).
        data: the Dataset whose features the model is given. An estimator gets the columns that
            it was fitted on, in their order.
        classes: the label of each score column. By default the model's `classes_`, else the
            table's labels in sorted order. For a model that gives only labels, the names of its
            answers 0, 1 and so on.
        threshold: decide `pos_label` when its score is at least this, and otherwise the best of
            the other labels. With it, a function may also return just that one score.
        pos_label: by default the favorable label.
    """

    model: Any
    threshold: float | None
    pos_label: Any
    stated_classes: Sequence[Any] | None

    def __init__(
        self,
        model: Any,
        data: Dataset,
        *,
        classes: Sequence[Any] | None = None,
        threshold: float | None = None,
        pos_label: Any = None,
    ) -> None:
        check_dataset(data)
        if isinstance(model, Model):
            classes = model.stated_classes if classes is None else classes
            threshold = model.threshold if threshold is None else threshold
            pos_label = model.pos_label if pos_label is None else pos_label
            model = model.model
        self.model, self.threshold, self.pos_label = model, threshold, pos_label
        self.backend = _backend(model, data.features.columns)
        self._names = self.backend.columns.tolist()
        self.stated_classes = classes
        self._table_classes = data.classes
        self.own_classes = self.backend.classes
        self._classes = self.own_classes
        if classes is not None:
            self._classes = _checked_classes(classes, self.own_classes)
        if threshold is not None:
            self._check_threshold(favorable_labels(data, self._known_classes(2)))
        elif pos_label is not None:
            raise InputError("pos_label has no effect without a threshold. Pass threshold= too.")
        protected = (data.space.columns[position] for position in data.space.protected)
        self._protected = {column.name: column.parts for column in protected}
        self._strange = tuple(unknown_categories(model, self._names, data.space))
        self.record = Record()

    def __repr__(self) -> str:
        rule = f", {show(self.pos_label)} from a score of {self.threshold}"
        return f"Model({self.backend.name}{'' if self.threshold is None else rule})"

    @property
    def columns(self) -> list[Any]:
        """The columns that the model is given."""
        return list(self._names)

    @property
    def classes(self) -> list[Any] | None:
        """The label of each score column; None while they are not known."""
        return None if self._classes is None else self._classes.tolist()

    def predict(self, frame: pd.DataFrame) -> Labels:
        """The model's label for each row."""
        return self.answer(frame, scored=False).labels

    def scores(self, frame: pd.DataFrame) -> Scores:
        """A score for each row and class, shape (rows, classes)."""
        scores = None
        if self.backend.passes == 2:
            scores = self._locating(self._scores_alone, frame)
        elif self.backend.passes != 0:
            scores = self.answer(frame, scored=True).scores
        if scores is None:
            raise InputError(
                "The model gives labels but no scores. Give it predict_proba or "
                "decision_function, or pass a function that returns one column per class."
            )
        return scores

    # The rest is for fairbench's own kernels.

    @property
    def passes(self) -> int | None:
        """Model calls that labels with scores take: 1 or 2; 0 without scores; None if unknown."""
        return 1 if self.threshold is not None else self.backend.passes

    @property
    def notes(self) -> tuple[str, ...]:
        """The doubts about the model, as far as it has been asked, for a result's notes."""
        return (*self._strange, *self.record.doubts.values())

    @property
    def deterministic(self) -> bool:
        """Whether the model is known to answer the same each time, and need not be asked again."""
        return is_stock(self.model)

    @property
    def blind(self) -> bool:
        """Whether no protected column reaches the classifier."""
        return self._lacks(self._names) or self._lacks(kept_columns(self))

    def _lacks(self, columns: Collection[Any]) -> bool:
        return not any(part in columns for parts in self._protected.values() for part in parts)

    def answer(self, frame: pd.DataFrame, *, scored: bool) -> Answer:
        return self._locating(partial(self._decide, scored=scored), frame)

    def _locating(self, ask: Callable[[pd.DataFrame], T], frame: pd.DataFrame) -> T:
        try:
            return ask(frame)
        except Failure as failure:
            raise located(failure, ask, frame) from failure.__cause__

    def _scores_alone(self, frame: pd.DataFrame) -> Scores:
        return self._scores(self._call(self.backend.scores, frame))

    def _decide(self, frame: pd.DataFrame, *, scored: bool) -> Answer:
        if self.threshold is not None:
            ask = self.backend.scores if self.backend.passes == 2 else self.backend.both
            return self._by_threshold(self._call(ask, frame))
        one_pass = scored and self.backend.passes == 1
        labels, scores = self._call(self.backend.both if one_pass else self.backend.labels, frame)
        if scores is not None:
            scores = self._scores((labels, scores))
        elif scored and self.backend.passes == 2:
            scores = self._scores_alone(frame)
        if labels is None:
            assert scores is not None
            return Answer(self.class_labels(scores.shape[1]).take(best_class(scores)), scores)
        return Answer(self._renamed(labels), scores)

    def settings(self) -> dict[str, Any]:
        rule = {"threshold": self.threshold, "pos_label": self.pos_label}
        return {"model": self.backend.name} | ({} if self.threshold is None else rule)

    def proxy_warning(self) -> str:
        """What a result about twins says first, when the model is given no protected column."""
        if not self.blind:
            return ""
        how = f"is not given {series(self._protected, 'or')}"
        if not self._lacks(self._names):
            how = f"drops {series(self._protected)}"
        return (
            f"The model {how}, so twins cannot reveal discrimination through proxies; compare the "
            "groups' rates for that. "
        )

    def _call(self, ask: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> Any:
        columns = self.backend.columns
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"The model takes a DataFrame, not a {type(frame).__name__}.")
        if frame.columns.tolist() != self._names:
            if absent := [name for name in columns if name not in frame.columns]:
                raise InputError(f"The model needs the columns {listing(absent)}. Add them.")
            frame = frame[columns]
        self.record.rows += len(frame)
        try:
            output = ask(frame)
        except InputError:
            raise
        except Exception as error:
            raise Failure(
                f"The model raised {type(error).__name__}: {str(error).strip()}\nIt must take a "
                f"DataFrame of {listing(columns)}. Leave out columns that it does not know with "
                "ignore=, and inputs that it cannot take with levels= or valid=."
            ) from error
        for part in output:
            if part is not None and len(part) != len(frame):
                raise Failure(
                    f"The model gave {len(part):,} answers for {len(frame):,} rows. "
                    "It must give one label, or one row of scores, for each row."
                )
        return output

    def _scores(self, output: tuple[Any, Any]) -> Scores:
        scores: Scores = output[1]
        if np.isnan(scores).any():
            raise Failure(
                "The model gave NaN as a score. If it cannot take gaps, fill them, or keep them "
                "out of generated inputs with levels=."
            )
        self.class_labels(scores.shape[1])
        return scores

    def _known_classes(self, count: int) -> Sequence[Any] | Labels:
        for classes in (self._classes, self.backend.classes):
            if classes is not None:
                return classes
        return self._table_classes or range(count)

    def class_labels(self, count: int) -> Labels:
        """The labels of so many score columns."""
        if self._classes is None:
            self._classes = _label_array(self._known_classes(count))
        if len(self._classes) != count:
            raise InputError(
                f"The model gives {count} scores a row, but the labels are {listing(self._classes)}"
                ". Name one label per score: fb.Model(model, data, classes=[...])."
            )
        return self._classes

    def _renamed(self, labels: Labels) -> Labels:
        """Labels checked, and turned into `classes` where the model has other names for them."""
        if labels.dtype.kind in "fO" and pd.isna(labels).any():
            raise Failure("The model gave a gap as a label. It must decide every row.")
        if labels.dtype == object and len(labels) and isinstance(labels[0], int | float):
            labels = pd.Series(labels).infer_objects().to_numpy()
        odd = labels[labels != np.floor(labels)] if labels.dtype.kind == "f" else labels[:0]
        if len(odd) and not np.isin(odd, self._known_classes(0)).all():
            raise InputError(
                f"The model gave {odd[0]:.4g}, which looks like a score rather than a label. "
                "Say where it decides, with fb.Model(model, data, threshold=0.5)."
            )
        if self._classes is None and labels.dtype.kind in "fiu":
            self.record.count_labels(labels, len(self._table_classes))
        if self.stated_classes is None or self._classes is None:
            return labels
        own = self.own_classes
        if own is None:
            own = self._classes if self._answers_by_name(labels) else np.arange(len(self._classes))
            labels = labels.astype(int) if labels.dtype == bool != own.dtype else labels
        positions = pd.Index(own).get_indexer(labels)
        if (positions < 0).any():
            raise InputError(
                f"The model gave {show(labels[positions < 0][0])}, but classes= stands for its "
                f"answers {listing(own)}. Correct classes=, or leave it out."
            )
        return np.asarray(self._classes.take(positions))

    def _answers_by_name(self, labels: Labels) -> bool:
        """Whether a model without `classes_` answers in `classes`, rather than by position."""
        classes = self.classes or []
        if any(label in range(len(classes)) for label in classes):
            # With classes=[1, 2], a batch of ones could be either, so no batch may decide it.
            # Only a model with separate scores has a use for `classes` other than renaming.
            return self.backend.passes == 2
        return bool(np.isin(labels, classes).all())

    def _check_threshold(self, favorable: Sequence[Any]) -> None:
        check_number("threshold", self.threshold)
        if self.backend.passes == 0:
            raise InputError("A threshold needs scores, and this model gives only labels.")
        if self.backend.probabilities:
            check_number("threshold", self.threshold, 0, 1)
        if self.pos_label is None:
            if len(favorable) != 1:
                raise InputError("Say which label the threshold decides, with pos_label=.")
            self.pos_label = favorable[0]
        if self._classes is not None and self.pos_label not in self._classes.tolist():
            raise unknown("class", self.pos_label, self._classes)

    def _by_threshold(self, output: tuple[Any, Any]) -> Answer:
        assert self.threshold is not None
        single, scores = output
        classes = self.class_labels(2 if scores is None else scores.shape[1])
        if self.pos_label not in classes.tolist():
            raise unknown("class", self.pos_label, classes)
        positive = classes.tolist().index(self.pos_label)
        if scores is None:
            if single.dtype.kind not in "fiu":
                raise InputError("A threshold needs scores, and this model gives only labels.")
            scores = np.column_stack([single, 1.0 - single][:: -1 if positive else 1])
        scores = self._scores((None, scores))
        others = np.delete(np.arange(len(classes)), positive)
        runner_up = others.take(best_class(scores[:, others]))
        decided = np.where(scores[:, positive] >= self.threshold, positive, runner_up)
        return Answer(classes.take(decided), scores)


def best_class(scores: Scores) -> NDArray[np.intp]:
    """The position of each row's highest score; the first one in a tie."""
    if scores.shape[1] == 2:  # several times faster than argmax over so short an axis
        return (scores[:, 1] > scores[:, 0]).astype(np.intp)
    return np.asarray(scores.argmax(axis=1))


def _label_array(labels: Sequence[Any] | Labels) -> Labels:
    return np.asarray(pd.Series(list(labels)).to_numpy())


def _checked_classes(classes: Sequence[Any], own: Labels | None) -> Labels:
    if not pd.api.types.is_list_like(classes) or not 2 <= len(set(classes)) == len(classes):
        raise InputError(f"classes must list two or more different labels, not {show(classes)}.")
    if own is not None and len(own) != len(classes):
        raise InputError(f"classes must name each of the model's classes, {listing(own)}.")
    return _label_array(classes)


def _backend(model: Any, features: pd.Index) -> Backend:
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class. Pass a fitted instance of it.")
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(model, torch.nn.Module):
        from fairbench.models.torch_backend import TorchModule

        return TorchModule(model, features)
    if hasattr(model, "predict"):
        return Estimator(model, features)
    if callable(model):
        return Function(model, features)
    raise InputError(
        f"The model must have a predict method, or be a torch module or a function; it is "
        f"{'None' if model is None else 'a ' + type(model).__name__}. "
        "To train one, call fb.train(data, 'rf')."
    )
