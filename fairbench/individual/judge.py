"""Judging inputs: ask the model about every twin, and see whether the labels agree."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.individual.twins import nearest_twin
from fairbench.models.adapter import Answer, Labels, Model
from fairbench.tables.columns import Codes
from fairbench.tables.space import Space


class Verdicts(NamedTuple):
    """One entry per input. The last four mean something only where `hit` is true."""

    queries: NDArray[np.intp]  # 0 for an input none of whose variants is valid
    hit: NDArray[np.bool_]
    low: NDArray[np.float32]  # see Outcome
    high: NDArray[np.float32]
    variant: NDArray[np.intp]  # the pair's two rows of Space.variants, and their labels
    twin_variant: NDArray[np.intp]
    label: Labels
    twin_label: Labels


class Judge:
    """Asks one model about inputs of one space. It counts nothing and remembers no input."""

    def __init__(self, model: Model, space: Space) -> None:
        self.model, self.space = model, space
        self.variants = space.variants
        self._leading_label: Any = None

    def cost(self, *, scored: bool) -> int:
        """The most queries that one input takes."""
        return len(self.variants) * (2 if scored and self.model.passes == 2 else 1)

    def ask(
        self, codes: NDArray[np.integer], *, scored: bool
    ) -> tuple[Answer | None, NDArray[np.bool_]]:
        """The model's answer for the valid ones among `codes`, and which those are."""
        frame, valid = self.valid_rows(codes)
        return (self.model.answer(frame, scored=scored) if len(frame) else None), valid

    def valid_rows(self, codes: NDArray[np.integer]) -> tuple[pd.DataFrame, NDArray[np.bool_]]:
        """The valid ones among `codes` in the user's values, and which those are."""
        frame = self.space.decode(codes)
        valid = self.space.allows(frame)
        return (frame if valid.all() else frame[valid].reset_index(drop=True)), valid

    def __call__(self, codes: Codes, *, scored: bool) -> Verdicts:
        """Judge inputs, in one model call for all their variants."""
        n, count = len(codes), len(self.variants)
        rows = np.arange(n)
        expanded = np.repeat(codes, count, axis=0)
        expanded.reshape(n, count, -1)[:, :, self.space.protected] = self.variants
        answer, valid = self.ask(expanded, scored=scored)
        own = self.space.variant_of(codes[:, self.space.protected])
        if answer is None:
            nothing = np.full(n, np.nan, dtype=np.float32)
            return Verdicts(0 * own, np.zeros(n, dtype=bool), nothing, nothing, own, own, own, own)

        # From here on, arrays have the shape (variants, n), along whose first axis numpy is fast.
        labels, scores = answer
        valid = valid.reshape(n, count)
        asked = np.full(n, count)
        if not valid.all():
            # An invalid variant takes the answer of a valid one of the same input, and so can
            # never be the twin that differs.
            asked = valid.sum(axis=1)
            own = np.where(valid[rows, own], own, valid.argmax(axis=1))
            answered = (np.cumsum(valid) - 1).reshape(n, count)
            place = np.where(valid, answered, answered[rows, own, None]).ravel()
            labels, scores = labels[place], None if scores is None else scores[place]
        label = labels.take(rows * count + own)
        by_variant = np.ascontiguousarray(labels.reshape(n, count).T)
        flipped = by_variant != label
        hit = flipped.any(axis=0)

        twin = own.copy()
        found = np.flatnonzero(hit)
        if len(found):
            mine = self.variants.take(own.take(found), axis=0)
            twin[found] = nearest_twin(self.space, mine, flipped.take(found, axis=1).T)
        lead = self._lead(labels, scores).reshape(n, count).T.astype(np.float32, order="C")
        if not asked.all():
            lead[:, asked == 0] = np.nan
        queries = asked * (self.cost(scored=scored) // count)
        twin_label = labels.take(rows * count + twin)
        return Verdicts(
            queries, hit, lead.min(axis=0), lead.max(axis=0), own, twin, label, twin_label
        )

    def _lead(self, labels: Labels, scores: NDArray[np.floating] | None) -> NDArray[np.floating]:
        """How far each row's score lies above the point at which its label changes."""
        model = self.model
        if scores is None:
            if self._leading_label is None:
                self._leading_label = (model.classes or labels[:1])[-1]
            return np.asarray((labels == self._leading_label) - 0.5)
        if model.threshold is not None:
            return scores[:, (model.classes or []).index(model.pos_label)] - model.threshold
        if scores.shape[1] == 2:
            return np.asarray((scores[:, 1] - scores[:, 0]) / 2)
        count = len(self.variants)
        leader = np.repeat(scores[::count].argmax(axis=1), count)
        leads = leader[:, None] == np.arange(scores.shape[1])
        return np.asarray((scores[leads] - np.where(leads, -np.inf, scores).max(axis=1)) / 2)
