"""The table domain: inputs are level codes, and twins differ from them in protected columns."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.individual.arrays import Keys, Mask, Positions
from fairbench.individual.criterion import ANOTHER_LABEL, Criterion, criterion_for
from fairbench.individual.domain import Verdicts
from fairbench.individual.noise import settled
from fairbench.models.adapter import Model
from fairbench.models.answers import Labels
from fairbench.tables.columns import Codes
from fairbench.tables.dataset import Dataset
from fairbench.tables.space import Space


class Finds(NamedTuple):
    """Discriminatory inputs. `variant` and `twin_variant` are rows of `Space.variants`."""

    codes: NDArray[Any]
    variant: NDArray[np.integer]
    twin_variant: NDArray[np.integer]
    label: Labels
    twin_label: Labels


class RowVerdicts(NamedTuple):
    """The model's answers for some rows of a table, and for their twins.

    Arrays of twins have the shape (rows, variants), in the order of `Space.variants`. A variant
    that is no twin has the row's own answer.

    Attributes:
        labels, twin_labels: the decisions.
        scores, twin_scores: with a last axis for the classes; None unless asked for and given.
        valid: whether each variant passes the table's `valid`.
        is_twin: whether it is valid, and not the row itself.
        differs: whether it is a twin that the criterion counts as discriminatory.
        protected: the rows' nearest protected codes, as `nearest_twin` takes them.
    """

    labels: Labels
    twin_labels: Labels
    scores: NDArray[np.floating] | None
    twin_scores: NDArray[np.floating] | None
    valid: Mask
    is_twin: Mask
    differs: Mask
    protected: Codes

    @property
    def hit(self) -> Mask:
        """Whether each row is discriminatory."""
        return np.asarray(self.differs.any(axis=1))


class TableDomain:
    """Judges inputs of one space with one model. `Domain` describes its members.

    `judge` takes level codes, and `judge_rows` the rows of a table, exactly as they are. Under
    a tolerance, a row is compared with each twin. An input stands for all its variants, so its
    pair is their lowest and their highest score.
    """

    def __init__(self, model: Model, space: Space, criterion: Criterion = ANOTHER_LABEL) -> None:
        self.model, self.space, self.criterion = model, space, criterion
        self.size: int | None = space.size
        self.group_size, self.row_width = len(space.variants), len(space.columns)
        self.first_batch = 64
        variants, labels = np.empty(0, np.int32), np.empty(0, object)
        codes = np.empty((0, self.row_width), space.small_dtype)
        self.no_verdicts = Verdicts(
            queries=np.empty(0, np.intp),
            hit=np.empty(0, bool),
            signals=(np.empty(0, np.float32),) * 2,
            finds=Finds(codes, variants, variants, labels, labels),
        )
        self._reference_label: Any = None

    @staticmethod
    def of(
        model: Any, data: Dataset, tolerance: float | None = None, max_queries: int | None = None
    ) -> "TableDomain":
        """The domain of a call's arguments."""
        adapted = Model(model, data, as_scores=tolerance is not None, max_queries=max_queries)
        return TableDomain(adapted, data.space, criterion_for(adapted, tolerance))

    def settings(self) -> dict[str, Any]:
        """What a result records of the model and the criterion."""
        return self.model.settings() | self.criterion.settings()

    def cost(self, *, scored: bool = False) -> int:
        twice = (scored or self.criterion.needs_scores) and self.model.passes == 2
        return self.group_size * (2 if twice else 1) * self.model.samples

    def keys(self, inputs: Codes) -> Keys:
        return self.space.keys(inputs)

    def regions(self, finds: Finds) -> Keys:
        return self.space.regions(finds.codes)

    def valid(self, codes: Codes) -> Mask:
        """Which inputs pass the table's `valid`."""
        if self.space.valid is None or not len(codes):
            return np.ones(len(codes), dtype=bool)
        return self.space.allows(self.space.decode(codes))

    def judge(self, inputs: Codes, *, scored: bool = False) -> Verdicts:
        """Judge level codes. The signals are `Outcome.low` and `Outcome.high`."""
        space, n, count = self.space, len(inputs), self.group_size
        frame, finds = space.decode(every_variant(inputs, space)), self.no_verdicts.finds
        valid = space.allows(frame)
        all_valid = valid.all()
        if not all_valid and not valid.any():
            unknown = np.full(n, np.nan, np.float32)
            return Verdicts(np.zeros(n, np.intp), np.zeros(n, bool), (unknown, unknown), finds)
        labels, scores = self._answer(frame if all_valid else _kept(frame, valid), scored)

        variant, asked = space.variant_of(inputs[:, space.protected]), np.full(n, count)
        rows = np.arange(n)
        if not all_valid:
            # An invalid input is judged as its first valid variant. An invalid variant takes the
            # input's answer, and so can never be the twin that differs.
            valid = valid.reshape(n, count)
            asked = valid.sum(axis=1)
            variant = np.where(valid[rows, variant], variant, valid.argmax(axis=1))
            answered = (np.cumsum(valid) - 1).reshape(n, count)
            place = np.where(valid, answered, answered[rows, variant, None]).ravel()
            labels, scores = labels[place], None if scores is None else scores[place]

        # These arrays have the shape (variants, n), along whose first axis numpy is fast.
        values = self.criterion.values(labels, scores)
        by_variant = np.ascontiguousarray(values.reshape(n, count).T)
        if self.criterion.tolerance is not None:
            variant = _nearer_extreme(by_variant, variant)
        differs = self.criterion.differs(values.take(rows * count + variant), by_variant)
        if self.model.needs_settling:
            pairs = rows * count + variant, rows * count + np.arange(count)[:, None]
            differs = settled(self.model, self.criterion, frame, labels, *pairs, differs)
        margins = self._margins(labels, scores).reshape(n, count).T.astype(np.float32, order="C")
        if self.model.needs_settling:  # a row without an answer counts as on the boundary
            margins = np.nan_to_num(margins)
        if not all_valid:
            margins[:, asked == 0] = np.nan

        hit = np.asarray(differs.any(axis=0))
        if len(found := hit.nonzero()[0]):
            variant = variant.take(found)
            protected = space.variants.take(variant, axis=0)
            among = differs.take(found, axis=1).T
            twin = self.twin_of(
                protected, among, values[found * count + variant], by_variant.T[found]
            )
            finds = Finds(
                inputs.take(found, axis=0).astype(space.small_dtype),
                variant.astype(np.int32),
                twin.astype(np.int32),
                labels.take(found * count + variant),
                labels.take(found * count + twin),
            )
        queries = asked * (self.cost(scored=scored) // count)
        return Verdicts(queries, hit, (margins.min(axis=0), margins.max(axis=0)), finds)

    def judge_rows(self, rows: pd.DataFrame, *, scored: bool = False) -> RowVerdicts:
        """Judge rows of features in one model call, without moving them to their nearest levels."""
        space, n, count = self.space, len(rows), self.group_size
        rows = rows.reset_index(drop=True)
        columns = [space.columns[position] for position in space.protected]
        protected = np.column_stack([column.find(rows) for column in columns])
        on_levels = (protected >= 0).all(axis=1)

        # A row whose protected values are levels is one of its variants; any other is asked too.
        frame = self.all_variants(rows)
        valid = space.allows(frame)
        place = np.arange(n) * count + space.variant_of(np.maximum(protected, 0))
        wanted, is_twin = valid.copy(), valid.copy()
        wanted[place[on_levels]], is_twin[place[on_levels]] = True, False
        if not on_levels.all():
            place[~on_levels] = n * count + np.arange(np.count_nonzero(~on_levels))
            frame = pd.concat([frame, rows[~on_levels]], ignore_index=True)
            wanted = np.append(wanted, np.ones(len(frame) - len(wanted), dtype=bool))
            protected = np.column_stack([column.nearest(rows) for column in columns])
        labels, scores = self._answer(frame := _kept(frame, wanted), scored)

        answered, is_twin = np.cumsum(wanted) - 1, is_twin.reshape(n, count)
        of_row = answered.take(place)
        of_twin = np.where(is_twin, answered[: n * count].reshape(n, count), of_row[:, None])
        values = self.criterion.values(labels, scores)
        differs = self.criterion.differs(values.take(of_row)[:, None], values.take(of_twin))
        if self.model.needs_settling:
            pairs = of_row[:, None], of_twin
            differs = settled(self.model, self.criterion, frame, labels, *pairs, differs)
        return RowVerdicts(
            labels=labels.take(of_row),
            twin_labels=labels.take(of_twin),
            scores=None if scores is None else scores[of_row],
            twin_scores=None if scores is None else scores[of_twin],
            valid=valid.reshape(n, count),
            is_twin=is_twin,
            differs=differs,
            protected=protected,
        )

    def variant_scores(self, inputs: Codes) -> NDArray[np.float64]:
        """Under a tolerance, the scores of shape (inputs, variants); NaN for an invalid variant."""
        frame = self.all_variants(self.space.decode(inputs))
        valid, scores = self.space.allows(frame), np.full(len(frame), np.nan)
        scores[valid] = self.model.predict(_kept(frame, valid))
        return scores.reshape(len(inputs), -1)

    def all_variants(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each row under every combination of protected levels, row after row."""
        n, count = len(rows), self.group_size
        repeated = rows.take(np.repeat(np.arange(n), count)).reset_index(drop=True)
        return self.space.with_variants(repeated, np.tile(np.arange(count), n))

    def twin_of(self, protected: Codes, among: Mask, value: Any, twin_values: Any) -> Positions:
        """The twin that a result shows. Under a tolerance, it is one whose score differs most."""
        if self.criterion.tolerance is not None:
            apart = np.where(among, np.abs(twin_values - value[:, None]), -1)
            among = apart == apart.max(axis=1, keepdims=True)
        return self.nearest_twin(protected, among)

    def nearest_twin(self, protected: Codes, among: Mask) -> Positions:
        """For each input, the variant that changes the fewest attributes, and by the least.

        Args:
            protected: the inputs' protected codes, shape (n, protected columns).
            among: which variants to choose from, shape (n, variants).
        """
        space = self.space
        if among.shape[1] == 2 and (among[:, 0] != among[:, 1]).all():
            return among[:, 1].astype(np.intp)
        distance = np.where(among, 0.0, np.inf)
        by_column = zip(space.protected, protected.T, space.variants.T, strict=True)
        for position, codes, variant_codes in by_column:
            steps = np.abs(codes[:, None] - variant_codes)
            distance += steps > 0
            if space.columns[position].numeric:
                distance += steps / (space.sizes[position] * len(space.protected))
        return np.asarray(distance.argmin(axis=1))

    def frames(self, finds: Finds) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The finds and their twins in the user's values."""
        codes = finds.codes.copy()
        codes[:, self.space.protected] = self.space.variants.take(finds.variant, axis=0)
        inputs = self.space.decode(codes)
        return inputs, self.space.with_variants(inputs, finds.twin_variant)

    def _answer(self, frame: pd.DataFrame, scored: bool) -> tuple[Labels, NDArray[Any] | None]:
        answer = self.model.answer(frame, scored=scored or self.criterion.needs_scores)
        return answer.labels, answer.scores

    def _margins(self, labels: Labels, scores: NDArray[np.floating] | None) -> NDArray[np.floating]:
        """How far each row's score lies above the point at which its label changes."""
        model = self.model
        if self.criterion.tolerance is not None:
            by_input = labels.reshape(-1, self.group_size)
            above = by_input - np.fmin.reduce(by_input, axis=1, keepdims=True)
            return excess(above, self.criterion.limit).ravel()
        if scores is None:
            if self._reference_label is None:
                self._reference_label = (model.classes or labels[:1])[-1]
            return np.asarray((labels == self._reference_label) - 0.5)
        if model.threshold is not None:
            return scores[:, (model.classes or []).index(model.pos_label)] - model.threshold
        if scores.shape[1] == 2:
            return np.asarray((scores[:, 1] - scores[:, 0]) / 2)
        # Of many classes, the best one of each input's first variant stands against the others.
        best = np.repeat(scores[:: self.group_size].argmax(axis=1), self.group_size)
        is_best = best[:, None] == np.arange(scores.shape[1])
        return np.asarray((scores[is_best] - np.where(is_best, -np.inf, scores).max(axis=1)) / 2)


def every_variant(inputs: Codes, space: Space) -> Codes:
    """Each input under every combination of protected codes, input after input."""
    expanded = np.repeat(inputs[:, None], len(space.variants), axis=1)
    expanded[:, :, space.protected] = space.variants
    return expanded.reshape(-1, inputs.shape[1])


def _nearer_extreme(scores: NDArray[np.floating], variant: Positions) -> Positions:
    """Each input's lowest or highest variant, whichever is scored nearer to its own `variant`.

    `scores` has the shape (variants, inputs), with NaN where the model gave no answer.
    """
    inputs = np.arange(scores.shape[1])
    known = np.where(np.isnan(scores), np.fmin.reduce(scores), scores)
    opposite = known[np.abs(known - known[variant, inputs]).argmax(axis=0), inputs]
    extreme = np.nan_to_num(np.abs(scores - opposite), nan=-1).argmax(axis=0)
    return np.where(scores[extreme, inputs] == scores[variant, inputs], variant, extreme)


def excess(differences: NDArray[np.floating], tolerance: float) -> NDArray[np.floating]:
    """How far differences of scores exceed the tolerance, as margins between -0.5 and 0.5."""
    over = differences / tolerance - 1
    return np.asarray(over / (4 + 2 * np.abs(over)))  # never flat, so that it guides a search


def _kept(frame: pd.DataFrame, mask: Mask) -> pd.DataFrame:
    return frame if mask.all() else frame[mask].reset_index(drop=True)
