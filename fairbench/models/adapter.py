"""`Model`: the one way in which fairbench asks a model of a table or of texts."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, listing, show
from fairbench.core.ranges import Count, Flag, Number
from fairbench.core.run import allowance, in_a_call
from fairbench.core.settings import checked
from fairbench.core.wording import series
from fairbench.models.answers import Answer, Labels, Scores
from fairbench.models.arguments import (
    check_pos_label,
    checked_missing,
    chosen_features,
    threshold_label,
)
from fairbench.models.backends import Backend, Method, Output, backend_for
from fairbench.models.backends.base import Batch, Stated
from fairbench.models.backends.booster import Booster
from fairbench.models.backends.hugging_face import is_multilabel
from fairbench.models.backends.regressor import Regressor
from fairbench.models.calling import Ask, call_in_batches
from fairbench.models.column_order import check_column_order
from fairbench.models.deciders import TableDecider
from fairbench.models.estimators import held_by
from fairbench.models.failures import Failure, located
from fairbench.models.lineage import kept_positions
from fairbench.models.old_pickles import migrated
from fairbench.models.record import Record
from fairbench.models.scoring import Scoring
from fairbench.models.text_decider import TextDecider
from fairbench.tables.dataset import Dataset, check_dataset, favorable_labels

Threshold = Annotated[float | None, Number()]
Limit = Annotated[int | None, Count()]


class Model:
    """A classifier as fairbench calls it. Every call wraps its model in one by itself.

    Build one to name a network's classes, or to decide by a threshold on the score.

    Args:
        model: a fitted scikit-learn estimator or Pipeline (or anything with `predict`), a torch
            module, or a function from a DataFrame to labels (1-D) or class scores (2-D).
            A Series or DataFrame that keeps the rows' index may come in any order.
        data: the Dataset whose features the model is given. An estimator gets the columns that
            it was fitted on, in their order.
        classes: the label of each score column. By default the model's `classes_`, else the
            table's labels in sorted order. For a model that gives only labels, the names of its
            answers 0, 1 and so on.
        threshold: decide `pos_label` when its score is at least this, and otherwise the best of
            the other labels. With it, a function may also return just that one score. For a
            network's lone output that is no probability and has one sign, it applies to the output
            as it is; or to its sigmoid, if it lies between 0 and 1 and the outputs never do.
        pos_label: by default the favorable label.
        columns: for a model that was fitted on an array, or a torch module, the features in its
            order. By default the table's order, which is checked.
        missing: for XGBoost's `Booster`, the `missing` of the `DMatrix` that it was fitted on,
            which is 0 for a sparse matrix. It is asked for where the trees suggest that.
        as_scores: have `predict` give one score a row in place of a decision: a regressor's
            prediction, or the probability of `pos_label`. A call with a `tolerance` sets this.
        max_queries: the most rows that one call may give it, unless the call states its own.
        batch_size: the most rows that it is given at once.
        random: whether it may answer at random. Twins that differ are then asked about again and
            again, and count only if they differ beyond its noise.

    Attributes:
        backend: how the model is asked.
        decider: what its output means.
        labels_stated: whether the user has said what the answers mean.
        record: how many inputs it has been given, and the notes on its answers.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("ricci")
        >>> model = fb.Model(lambda rows: rows["Written"] / 100, data, threshold=0.9)
        >>> model.predict(data.features[:3]).tolist()
        [1, 1, 0]
    """

    # A model of texts has none of these.
    stated_classes: Sequence[Any] | None = None
    labels_stated = False
    cuts_target = False  # whether the table's target holds scores, which the threshold cuts too
    _columns: list[Any] | None = None

    scoring: Scoring | None = None  # with `as_scores`
    precision = 0.0  # the change in a score, when it is asked for again, that counts as none
    backend: Backend
    record: Record
    max_queries: int | None = None
    batch_size: int | None = None
    random = False
    # In a call that has not said otherwise, an input without an answer would count as a no.
    needs_answers = False

    @checked
    def __init__(
        self,
        model: Any,
        data: Dataset,
        *,
        classes: Sequence[Any] | None = None,
        threshold: Threshold = None,
        pos_label: Any = None,
        columns: Sequence[Any] | None = None,
        missing: float | None = None,
        as_scores: Annotated[bool, Flag()] = False,
        max_queries: Limit = None,
        batch_size: Limit = None,
        random: bool = False,
    ) -> None:
        check_dataset(data)
        given = model
        built_by_user = columns is not None or missing is not None  # no call passes these
        self.labels_stated = classes is not None or pos_label is not None
        earlier = steady = None
        if isinstance(model, Model):  # what is not stated anew is kept
            earlier = model.backend if threshold is None and columns is None else None
            self.labels_stated |= model.labels_stated
            steady = model.record.steady
            classes = model.stated_classes if classes is None else classes
            threshold = model.threshold if threshold is None else threshold
            pos_label = model.pos_label if pos_label is None else pos_label
            missing = model.backend.missing if missing is None else missing
            if columns is None and model.backend.by_position:
                columns = model.columns
            model = model.model
        backend = backend_for(model, chosen_features(data, columns))
        backend.by_position |= columns is not None
        regresses = classes is None and predicts_numbers(backend, data)
        if regresses and threshold is None and not as_scores:
            threshold = data.target_threshold
        as_scores |= built_by_user and regresses and threshold is None  # a tolerance may follow
        regresses |= threshold is not None and threshold == data.target_threshold
        stated = Stated(threshold, checked_missing(missing), earlier, as_scores, regresses)
        backend.adapt(data, stated)
        self.cuts_target = regresses and threshold is not None and data.target_is_numeric
        table_classes = [0, 1] if self.cuts_target else data.classes
        decider = TableDecider(backend, table_classes, classes, threshold, pos_label)
        if self.cuts_target or (threshold is not None and data.target_threshold == threshold):
            decider.pos_label = 1 if pos_label is None else pos_label
        if threshold is not None:
            decider.pos_label = threshold_label(backend, decider, data)
        if as_scores:
            self.scoring = Scoring(backend, decider, favorable_labels(data))
        else:
            check_pos_label(threshold, pos_label)
        self._assemble(backend, decider, data)
        self.batch_size = batch_size or (given if isinstance(given, Model) else backend).batch_size
        self.stated_classes = classes
        self._columns = backend.columns.tolist()
        was_checked = isinstance(given, Model) and given.columns == self._columns
        if columns is None and not was_checked:
            ranks = self.cuts_target or (as_scores and decider.score_classes is None)
            check_column_order(self, self.answer, data, ranks=ranks)
        self.record = Record(steady=steady)
        self._set_limits(given, max_queries, batch_size, random)

    @classmethod
    @checked
    def of_texts(
        cls,
        model: Any,
        threshold: Threshold = None,
        *,
        pos_label: Any = None,
        multilabel: Annotated[bool | None, Flag()] = None,
        as_scores: Annotated[bool, Flag()] = False,
        max_queries: Limit = None,
        batch_size: Limit = None,
        random: bool = False,
    ) -> Self:
        """A model of texts. It always answers with its scores, as probabilities.

        Args:
            model: a Hugging Face pipeline, a torch module, a fitted estimator or a function, that
                takes a list of strings.
            threshold: the score from which `pos_label` is decided, or from which each label of a
                multi-label model holds.
            pos_label: one of two classes. By default the second in the model's own order.
            multilabel: whether any number of labels can hold at once. By default that is read from
                the model. A text's label then names them all, as in "insult + toxic".
            as_scores: have `predict` give the model's one number, or its score for `pos_label`.
            max_queries, batch_size, random: as for a model of a table.

        Returns:
            A `Model` whose `predict` and `scores` take a sequence of strings.

        Example:
            >>> model = Model.of_texts(lambda texts: [len(text) / 10 for text in texts], 0.4)
            >>> model.predict(["he", "the woman"]).tolist()
            [0, 1]
        """
        given = model
        if isinstance(model, Model) and model.takes_texts:
            assert isinstance(model.decider, TextDecider)
            threshold = model.threshold if threshold is None else threshold
            pos_label = model.pos_label if pos_label is None else pos_label
            multilabel = model.decider.multilabel if multilabel is None else multilabel
            model = model.model
        if not as_scores:
            check_pos_label(threshold, pos_label)
        self, backend = cls.__new__(cls), backend_for(model, None)
        multilabel = backend.multilabel if multilabel is None else multilabel
        decider = TextDecider(threshold, pos_label, multilabel)
        decider.wraps_multilabel = any(map(is_multilabel, held_by(model)))
        self._assemble(backend, decider, None)
        if as_scores:
            decider = TextDecider(None, None, multilabel)
            self.scoring = Scoring(backend, decider, [] if pos_label is None else [pos_label])
        self._set_limits(given, max_queries, batch_size, random)
        return self

    def _set_limits(
        self, given: Any, max_queries: int | None, batch_size: int | None, random: bool
    ) -> None:
        """Settle how it may be asked. That holds for the call under way from here on."""
        default = given if isinstance(given, Model) else self.backend
        self.max_queries = max_queries or default.max_queries
        self.batch_size, self.random = batch_size or default.batch_size, random or default.random
        self.needs_answers = in_a_call()
        allowance().hold_to(self)

    def _assemble(
        self, backend: Backend, decider: TableDecider | TextDecider, data: Dataset | None
    ) -> None:
        self.pos_label = decider.pos_label
        self.backend, self.decider, self.record = backend, decider, Record()
        self.model, self.name, self.threshold = backend.model, backend.name, decider.threshold
        protected = [] if data is None else data.space.protected_columns
        self._protected = {column.name: column.parts for column in protected}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(migrated(state))

    def __repr__(self) -> str:
        label = "" if self.pos_label is None else f"{show(self.pos_label)} "
        rule = "" if self.threshold is None else f", {label}from a score of {self.threshold}"
        return f"Model({self.name}{rule})"

    @property
    def columns(self) -> list[Any]:
        """The columns that the model is given."""
        return list(self._columns or ())

    @property
    def classes(self) -> list[Any] | None:
        """The label of each score column; None while they are not known."""
        return None if self.decider.classes is None else self.decider.classes.tolist()

    def predict(self, frame: pd.DataFrame | Collection[str]) -> Labels:
        """The model's label for each row, or for each text."""
        return self.answer(frame, scored=False).labels

    def scores(self, frame: pd.DataFrame | Collection[str]) -> Scores:
        """A score for each row, or text, and each class; shape (rows, classes)."""
        scores = None
        if self.backend.passes == 2 and not self.takes_texts:
            ask = partial(call_in_batches, self, self.backend.scores)
            scores = self._answering(ask, frame).scores
        elif self.passes != 0:
            scores = self.answer(frame).scores
        if scores is None:
            raise InputError(
                "The model gives labels but no scores. Give it predict_proba or "
                "decision_function, or pass a function that returns one column per class."
            )
        return scores

    # The rest is for fairbench's own kernels.

    def answer(self, inputs: pd.DataFrame | Collection[str], *, scored: bool = True) -> Answer:
        """Labels, and if `scored` the scores too, where the model has any."""
        answer = self._answering(partial(self._output, scored or self.takes_texts), inputs)
        if isinstance(inputs, pd.DataFrame) and not self.deterministic:
            self.record.keep_sample(inputs, answer.labels)
        return answer

    def again(self, inputs: pd.DataFrame | Collection[str], draw: int) -> Answer:
        """The `draw`-th new answer, from 1 on, of a model that may answer at random."""
        self.backend.draw, before = draw, self.record.rows
        try:
            return self._answering(partial(self._output, self.takes_texts), inputs)
        finally:
            self.backend.draw = 0
            self.record.resampled += self.record.rows - before

    def class_labels(self, count: int) -> Labels:
        """The labels of so many score columns of a table's model."""
        assert isinstance(self.decider, TableDecider)
        return self.decider.class_labels(count)

    def settings(self) -> dict[str, Any]:
        """What a result records of its model."""
        if self.scoring is not None:
            return {"model": self.name, "score": self.scoring.name} | self.backend.settings()
        rule = {"threshold": self.threshold, "pos_label": self.pos_label}
        named = {"model": self.name} | self.backend.settings()
        return named | ({} if self.threshold is None else rule)

    @property
    def samples(self) -> int:
        """The queries that one answer for one input takes."""
        return 1 if self.backend.draw else self.backend.samples

    @property
    def needs_settling(self) -> bool:
        """Whether twins may seem to differ by noise, or for lack of an answer."""
        return self.random or self.backend.may_refuse

    @property
    def as_scores(self) -> bool:
        return self.scoring is not None

    def repeats(self, labels: Labels, again: Labels) -> NDArray[np.bool_]:
        """Which answers are the same a second time. A score may differ by rounding."""
        if not self.as_scores:
            return np.asarray(labels.astype(object) == again.astype(object))
        first = labels.astype(float)
        rounding = max(self.precision, 1e-5 * np.nanmax(np.abs(first), initial=0))
        close = np.isclose(first, again.astype(float), rtol=0, atol=rounding, equal_nan=True)
        return np.asarray(close)

    @property
    def takes_texts(self) -> bool:
        return self._columns is None

    @property
    def passes(self) -> int | None:
        """Model calls that labels with scores take: 1 or 2; 0 without scores; None if unknown.

        For texts it is 1 or 2 from the start.
        """
        if self.as_scores:
            return 1
        if self.takes_texts:
            return self.backend.passes or 1
        return 1 if self.threshold is not None else self.backend.passes

    @property
    def notes(self) -> tuple[str, ...]:
        """What a result has to note about the model, from its answers so far."""
        return (*self.backend.notes, *self.record.notes.values())

    @property
    def deterministic(self) -> bool:
        """Whether the model is known to answer the same each time, and need not be asked again."""
        return self.backend.deterministic and not self.random

    @property
    def blind(self) -> bool:
        """Whether no protected column reaches the classifier."""
        kept = kept_positions(self.model, len(self.columns))
        return not self.takes_texts and kept.isdisjoint(self._protected_positions())

    def proxy_warning(self) -> str:
        """What a result about twins says first, when the model is `blind`."""
        if not self.blind:
            return ""
        how = f"drops {series(self._protected)}"
        if not self._protected_positions():
            how = f"is not given {series(self._protected, 'or')}"
        return (
            f"The model {how}, so twins cannot reveal discrimination through proxies; compare the "
            "groups' rates for that. "
        )

    def _protected_positions(self) -> list[int]:
        protected = {part for parts in self._protected.values() for part in parts}
        return [position for position, name in enumerate(self.columns) if name in protected]

    def _answering(self, ask: Ask, inputs: Any) -> Answer:
        """What the output of `ask` means. For a table, a failure shows a row that fails alone."""
        if self.takes_texts:
            if isinstance(inputs, str):
                raise InputError("The model takes a list of strings. Pass [text].")
            return self._read(ask(list(inputs)))

        def answer(frame: pd.DataFrame) -> Answer:
            return self._read(ask(self._selected(frame)))

        try:
            return answer(inputs)
        except Failure as failure:
            raise located(failure, answer, inputs) from failure.__cause__

    def _read(self, output: Output) -> Answer:
        answer = (self.scoring or self.decider).answer(output, self.record)
        if output.unanswered is None:
            return answer
        if not self.backend.draw:
            self.record.count_replies(output.unanswered)
            if self.needs_answers and (output.unanswered != "").any():
                error = InputError(
                    "The model refused an input, or gave none of the answers. This work needs a "
                    "decision for each; flips, the searches and the groups' rates do not."
                )
                error.voids_result = True
                raise error
        assert answer.scores is not None
        lacking = output.unanswered != ""
        marks = np.nan if self.as_scores else output.unanswered
        scores = np.where(lacking[:, None], np.nan, answer.scores)
        return answer._replace(labels=np.where(lacking, marks, answer.labels), scores=scores)

    def _selected(self, frame: pd.DataFrame) -> pd.DataFrame:
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"The model takes a DataFrame, not a {type(frame).__name__}.")
        if frame.columns.tolist() == self._columns:
            return frame
        if absent := [name for name in self.columns if name not in frame.columns]:
            raise InputError(f"The model needs the columns {listing(absent)}. Add them.")
        return frame[self.backend.columns]

    def _output(self, scored: bool, batch: Batch) -> Output:
        """What a decision needs, and the scores if `scored`, in as few calls as possible."""
        if not scored and self.threshold is None and not self.as_scores:
            return call_in_batches(self, self.backend.labels, batch)
        if self.passes != 2:
            return call_in_batches(self, self.backend.scores, batch)
        labels = call_in_batches(self, self.backend.labels, batch).labels
        return call_in_batches(self, self.backend.scores, batch)._replace(labels=labels)


def predicts_numbers(backend: Backend, data: Dataset) -> bool:
    """Whether a model is a regressor, by its own word or by the table's target."""
    says_so = isinstance(backend, Regressor) or (isinstance(backend, Booster) and backend.regresses)
    owner = backend.owner if isinstance(backend, Method) else backend
    return says_so or (data.target_is_score and owner.classes is None)


def gives_scores(model: Any, data: Dataset) -> bool:
    """Whether a call's model, or without one the recorded column, is known to decide nothing."""
    if model is None:
        return data.records_scores
    if isinstance(model, Model):
        return model.as_scores
    backend = backend_for(model, data.features.columns)
    return data.target_threshold is None and predicts_numbers(backend, data)


def table_for(model: Any, data: Dataset) -> Dataset:
    """A call's table, with a target of scores cut where a regressor's threshold is."""
    cuts = isinstance(model, Model) and model.cuts_target and data.target_is_numeric
    return data.with_threshold(model.threshold) if cuts else data
