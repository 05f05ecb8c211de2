"""The oracle as a method for tables sees it. docs/own-method.md shows how to use it."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairbench.core.errors import InputError, show
from fairbench.core.ranges import Confidence
from fairbench.core.run import Run
from fairbench.core.settings import checked
from fairbench.individual.base_oracle import BaseOracle
from fairbench.individual.criterion import ANOTHER_LABEL
from fairbench.individual.stand_in import StandIn
from fairbench.individual.table_domain import TableDomain
from fairbench.models.answers import best_class
from fairbench.models.deciders import TableDecider
from fairbench.models.gradients import Gradients
from fairbench.tables.columns import Codes
from fairbench.tables.dataset import Dataset

_LEAST_WASTE = 256  # the proposals that a request without a valid input counts for, toward a stall


class Outcome(NamedTuple):
    """What the oracle says of each proposed input, repeats too.

    Attributes:
        hit: the input is discriminatory.
        new: this proposal was the input's test. False for a repeat, and for an invalid input.
        low, high: over the input and its twins, the least and the most by which the score lies
            above the point where the label changes; so a hit has `low <= 0 <= high`. They are
            -0.5 or 0.5 where only labels were asked for, and NaN for an invalid input. Under a
            tolerance, `low` is fixed, and `high` grows with the twins' widest difference.
    """

    hit: NDArray[np.bool_]
    new: NDArray[np.bool_]
    low: NDArray[np.float32]
    high: NDArray[np.float32]


class Oracle(BaseOracle[TableDomain]):
    """Takes inputs as integer arrays of shape (n, columns): level codes in `space`.

    Under a tolerance, `scores`, `predict`, `gradients` and `criterion` are those of a classifier
    whose twins differ just where the model's do, so a method needs no code for it. Each row then
    costs the queries of a test.

    Attributes:
        space: has `sample(n, rng)`, `encode(frame)`, `decode(codes)` and `regions(codes)`; the
            columns' `names` and `sizes`; the positions of the `protected` and the `unprotected`
            ones; and in `variants` every combination of protected codes.
        confidence: what the method gave to `declare_uniform`, if it did.
    """

    def __init__(self, domain: TableDomain, data: Dataset, run: Run) -> None:
        super().__init__(domain, run)
        self.space, self._data, self._model = data.space, data, domain.model
        self.confidence: float | None = None
        self._stand_in = None if domain.criterion.tolerance is None else StandIn(domain)
        if self._stand_in:
            self.criterion = ANOTHER_LABEL

    @cached_property
    def rows(self) -> Codes:
        """The table's rows, at their nearest levels."""
        return self.space.encode(self._data.frame)

    @property
    def has_scores(self) -> bool:
        """Whether the model gives scores. For a function, finding out takes one query."""
        return self._passes() > 0

    @property
    def scores_are_free(self) -> bool:
        """Whether `test(..., scored=True)` gets scores at no more queries than labels alone."""
        return self._passes() == 1

    def test(self, codes: ArrayLike, *, scored: bool = False) -> Outcome:
        """Judge inputs against all their twins. An input that was judged before costs nothing.

        A new input costs a test, and one query for itself and for each twin.
        With `scored`, `low` and `high` come from the model's scores if it has any, which doubles
        the queries unless `scores_are_free`.
        """
        return Outcome(*self.judge(self._checked(codes), scored=scored))

    def scores(self, codes: ArrayLike) -> NDArray[np.float64]:
        """The model's scores, shape (n, classes), at one query a row. NaN for invalid inputs."""
        question = self._stand_in.scores if self._stand_in else self._decoding(self._model.scores)
        valid, answer = self._ask_valid(question, self._checked(codes))
        if answer is None:
            classes = None if self._stand_in else self._model.classes
            return np.full((len(valid), len(classes or (0, 1))), np.nan)
        scores = np.full((len(valid), answer.shape[1]), np.nan)
        scores[valid] = answer
        return scores

    def decided(self, scores: NDArray[np.floating]) -> NDArray[np.intp]:
        """The position of the class that each row of `scores` decides, by any threshold too."""
        assert isinstance(self._model.decider, TableDecider)
        return best_class(scores) if self._stand_in else self._model.decider.positions(scores)

    def predict(self, codes: ArrayLike) -> NDArray[np.object_]:
        """The model's labels, at one query a row. None for invalid inputs."""
        question = self._stand_in.labels if self._stand_in else self._decoding(self._model.predict)
        valid, answer = self._ask_valid(question, self._checked(codes))
        labels = np.full(len(valid), None)
        labels[valid] = answer
        return labels

    def gradients(self, codes: ArrayLike) -> NDArray[np.float64]:
        """How cross-entropy against the model's own label grows per level of each column.

        Shape (n, columns), at one query a row. NaN for invalid inputs. A model without gradients
        is refused, even for no rows.
        """
        codes, differentiate = self._checked(codes), self._gradients
        gradients = np.full(codes.shape, np.nan)
        if len(codes) and self._stand_in:
            question = partial(self._stand_in.gradients, differentiate)
            valid, answer = self._ask_valid(question, codes, further=2)
            gradients[valid] = answer
        elif len(codes):
            valid, answer = self._ask_valid(differentiate, codes)
            gradients[valid] = answer
        return gradients

    @checked
    def declare_uniform(self, confidence: Confidence) -> None:
        """Promise that all inputs are uniform draws, so that `ratio` estimates the space's."""
        self.confidence = confidence

    @cached_property
    def _gradients(self) -> Gradients:
        return Gradients(self._model, self.space.columns)

    def _passes(self) -> int:
        rng = np.random.default_rng(0)
        while (passes := self._model.passes) is None:
            codes = np.concatenate([self.rows[:256], self.space.sample(256, rng)])
            self.predict(codes[self.domain.valid(codes)][:1])
        return passes

    def _decoding(self, call: Callable[[Any], NDArray[Any]]) -> Callable[[Codes], NDArray[Any]]:
        return lambda codes: call(self.space.decode(codes))

    def _ask_valid(
        self, question: Callable[[Codes], NDArray[Any]], codes: Codes, further: int = 0
    ) -> tuple[NDArray[np.bool_], NDArray[Any] | None]:
        """Which inputs are valid, and the answers for those; None if there is none."""
        valid = self.domain.valid(codes)
        rows = self.domain.group_size + further if self._stand_in else 1
        answer = self.ask(question, codes if valid.all() else codes[valid], cost=rows, rows=rows)
        if answer is None:
            self.ledger.add_effort(max(len(codes), _LEAST_WASTE))
            self.ledger.report()
        return valid, answer

    def _checked(self, given: ArrayLike) -> Codes:
        codes, sizes = np.asarray(given), self.space.sizes
        if codes.ndim != 2 or codes.shape[1] != len(sizes) or codes.dtype.kind not in "iu":
            raise InputError(
                f"The oracle takes integer codes of shape (n, {len(sizes)}), not {codes.dtype} of "
                f"shape {codes.shape}. See oracle.space.sample and oracle.space.encode."
            )
        if len(codes) and (codes.min() < 0 or (codes >= sizes).any()):
            row, column = np.argwhere((codes < 0) | (codes >= sizes))[0]
            raise InputError(
                f"The method proposed code {codes[row, column]} for "
                f"{show(self.space.names[column])}, whose codes run from 0 to {sizes[column] - 1}. "
                "Clip the codes to oracle.space.sizes - 1."
            )
        return codes.astype(np.int32, copy=False)
