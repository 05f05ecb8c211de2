"""The oracle: a search method's only way to the model."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fairbench.core.errors import InputError, check_number, show
from fairbench.core.pacing import Pacer
from fairbench.individual.arrays import Log
from fairbench.individual.judge import Judge, Verdicts
from fairbench.individual.ledger import Counts, Finished, Ledger
from fairbench.models.gradients import Gradients
from fairbench.tables.columns import Codes
from fairbench.tables.dataset import Dataset


class Outcome(NamedTuple):
    """What the oracle says of each proposed input, repeats too.

    Attributes:
        hit: some twin gets another label.
        new: this proposal was the input's test. False for a repeat, and for an invalid input.
        low, high: over the input and its twins, the least and the most by which the score lies
            above the point where the label changes; so a hit has `low <= 0 <= high`. They are
            -0.5 or 0.5 where only labels were asked for, and NaN for an invalid input.
    """

    hit: NDArray[np.bool_]
    new: NDArray[np.bool_]
    low: NDArray[np.float32]
    high: NDArray[np.float32]


class Oracle:
    """Asks the model, removes repeats, counts, and ends the method when the budget is spent.

    Inputs are integer arrays of shape (n, columns): level codes in `space`.
    """

    def __init__(self, judge: Judge, data: Dataset, ledger: Ledger) -> None:
        self.space = data.space
        self._judge, self._data, self._ledger = judge, data, ledger
        self._pacer = Pacer(ledger.clock, len(self.space.columns))
        self._leads = Log(np.float32, 3)  # by an input's number: low, high, and whether valid
        self._inputs = Log(self.space.small_dtype, len(self.space.columns))  # by find
        self._variants = Log(np.int32, 2)
        self._labels: list[NDArray[Any]] = []
        self._details: dict[str, Any] = {}
        self._confidence: float | None = None

    @cached_property
    def rows(self) -> Codes:
        """The table's rows, at their nearest levels."""
        return self.space.encode(self._data.frame)

    @property
    def counts(self) -> Counts:
        """The seconds, tests, found, regions, proposals, refound and queries so far."""
        return self._ledger.counts

    @property
    def spent(self) -> float:
        """The share of the budget that is used, from 0 to 1."""
        return self._ledger.spent

    @property
    def tests_left(self) -> float:
        """About how many more tests the limits on tests and queries allow; inf without any."""
        tests, queries = self._ledger.budget.left(self._ledger.tests, self._ledger.queries)
        return min(tests, queries / len(self._judge.variants))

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

        With `scored`, `low` and `high` come from the model's scores if it has any, which doubles
        the queries unless `scores_are_free`.
        """
        codes = self._checked(codes)
        step = len(self._judge.variants)
        parts: list[Outcome] = []
        while len(codes) or not parts:
            batch = codes[: max(self._pacer.rows // step, 1)]
            (part,) = judge_together([self], [batch], scored=scored, midway=bool(parts))
            if part is None:
                raise Finished
            parts.append(part)
            codes = codes[len(part.hit) :]
        if len(parts) == 1:
            return parts[0]
        outcome = Outcome(*map(np.concatenate, zip(*parts, strict=True)))
        if outcome.new.any():  # as if it had been one batch
            self._ledger.idle = len(outcome.new)
        return outcome

    def scores(self, codes: ArrayLike) -> NDArray[np.float64]:
        """The model's scores, shape (n, classes), at one query a row. NaN for invalid inputs."""
        codes = self._checked(codes)
        answers = list(self._metered(codes, lambda frame, _: self._judge.model.scores(frame)))
        width = answers[0][1].shape[1] if answers else len(self._judge.model.classes or (0, 1))
        scores = np.full((len(codes), width), np.nan)
        for rows, answer in answers:
            scores[rows] = answer
        return scores

    def predict(self, codes: ArrayLike) -> NDArray[np.object_]:
        """The model's labels, at one query a row. None for invalid inputs."""
        codes = self._checked(codes)
        labels = np.full(len(codes), None)
        for rows, answer in self._metered(codes, lambda frame, _: self._judge.model.predict(frame)):
            labels[rows] = answer
        return labels

    def gradients(self, codes: ArrayLike) -> NDArray[np.float64]:
        """How cross-entropy against the model's own label grows per level of each column.

        Shape (n, columns), at one query a row. NaN for invalid inputs. A model without gradients
        is refused, even for no rows.
        """
        codes, differentiate = self._checked(codes), self._gradients
        gradients = np.full(codes.shape, np.nan)
        if len(codes):
            for rows, answer in self._metered(codes, lambda _, valid: differentiate(valid)):
                gradients[rows] = answer
        return gradients

    def record(self, name: str, value: Any) -> None:
        """Keep a number, a text or a frame under `name` in the result's `details`."""
        self._details[name] = value

    def give_up(self) -> None:
        """End the search as stalled, for a method that can tell sooner than the engine."""
        self._ledger.stopped_by = self._ledger.stopped_by or "stall"

    def declare_uniform(self, confidence: float) -> None:
        """Promise that all inputs are uniform draws, so that `ratio` estimates the space's."""
        check_number("confidence", confidence, 0, 1, strict=True)
        self._confidence = confidence

    @cached_property
    def _gradients(self) -> Gradients:
        return Gradients(self._judge.model, self.space.columns)

    def _passes(self) -> int:
        rng = np.random.default_rng(0)
        while (passes := self._judge.model.passes) is None:
            codes = np.concatenate([self.rows[:256], self.space.sample(256, rng)])
            self.predict(codes[self._judge.valid_rows(codes)[1]][:1])
        return passes

    def _metered(
        self, codes: Codes, ask: Callable[[pd.DataFrame, Codes], NDArray[Any]]
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[Any]]]:
        """The answers of `ask` for the valid inputs, batch by batch, each with its row numbers."""
        ledger = self._ledger
        for start, stop in self._batches(len(codes)):
            frame, valid = self._judge.valid_rows(codes[start:stop])
            if len(frame):
                ledger.queries += len(frame)
                with self._pacer.timing(stop - start):
                    answer = ask(frame, codes[start:stop][valid])
                ledger.mark()
                yield start + np.flatnonzero(valid), answer
            else:
                ledger.idle += max(stop - start, 256)
            ledger.report()

    def _batches(self, count: int) -> Iterator[tuple[int, int]]:
        start = 0
        while self._ledger.room(1, midway=start > 0):
            queries = self._ledger.budget.left(0, self._ledger.queries)[1]
            stop = int(min(count, start + self._pacer.rows, start + queries))
            yield start, stop
            if stop == count:
                return
            start = stop
        raise Finished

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


def judge_together(
    oracles: Sequence[Oracle],
    batches: Sequence[Codes],
    *,
    scored: bool = False,
    midway: bool = False,
) -> list[Outcome | None]:
    """Judge one batch for each oracle in a single model call. They share a model and a space.

    An outcome is shorter than its batch where the budget ran out, and None for an oracle whose
    search has ended.
    """
    judge, space, pacer = oracles[0]._judge, oracles[0].space, oracles[0]._pacer
    cost = judge.cost(scored=scored)
    codes = batches[0] if len(batches) == 1 else np.concatenate(batches)
    keys = space.keys(codes)

    admitted, start = [], 0
    first = np.zeros(len(codes), dtype=bool)
    for oracle, batch in zip(oracles, batches, strict=True):
        numbers = None
        if room := oracle._ledger.room(cost, midway=midway):
            numbers, own = oracle._ledger.admit(keys[start : start + len(batch)], room)
            first[start : start + len(own)] = own
        admitted.append((numbers, start))
        start += len(batch)

    fresh = codes if first.all() else codes.compress(first, axis=0)
    if len(fresh):
        try:
            with pacer.timing(len(codes) * len(judge.variants)):
                verdicts = judge(fresh, scored=scored)
        except InputError as error:
            # These inputs are numbered but not judged, so a method that catches this cannot go on.
            for oracle in oracles:
                oracle._ledger.stopped_by, oracle._ledger.failure = "stall", error
            raise
        ends = np.flatnonzero(first).searchsorted([*(start for _, start in admitted), len(codes)])
        _book(oracles, ends, fresh, verdicts)

    outcomes: list[Outcome | None] = []
    for oracle, (numbers, start) in zip(oracles, admitted, strict=True):
        if numbers is None:
            outcomes.append(None)
            continue
        low, high, valid = oracle._leads.rows.take(numbers, axis=0).T
        new = np.logical_and(first[start : start + len(numbers)], valid)
        outcomes.append(Outcome(oracle._ledger.settle(numbers), new, low, high))
    oracles[0]._ledger.report()
    return outcomes


def _book(
    oracles: Sequence[Oracle], ends: NDArray[np.intp], codes: Codes, verdicts: Verdicts
) -> None:
    """Hand each oracle its verdicts: those from `ends[i]` to `ends[i + 1]`."""
    found = np.flatnonzero(verdicts.hit)
    inputs = codes.take(found, axis=0)
    regions = oracles[0].space.regions(inputs)
    leads = np.column_stack([verdicts.low, verdicts.high, verdicts.queries > 0])
    variants = np.column_stack([verdicts.variant, verdicts.twin_variant]).take(found, axis=0)
    labels = np.column_stack([verdicts.label, verdicts.twin_label]).take(found, axis=0)
    tested, finds = ends.tolist(), found.searchsorted(ends).tolist()
    for i, oracle in enumerate(oracles):
        if tested[i] == tested[i + 1]:
            continue
        own, hits = slice(tested[i], tested[i + 1]), slice(finds[i], finds[i + 1])
        oracle._leads.extend(leads[own])
        if hits.start < hits.stop:
            oracle._inputs.extend(inputs[hits])
            oracle._variants.extend(variants[hits])
            oracle._labels.append(labels[hits])
        oracle._ledger.book(verdicts.hit[own], verdicts.queries[own], regions[hits])
