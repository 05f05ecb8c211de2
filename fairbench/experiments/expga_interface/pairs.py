"""Testing inputs against their variants, and the interface's count of them: ordered pairs."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, StoppedBy, report
from fairbench.individual.arrays import Numbering
from fairbench.tables.columns import Codes
from fairbench.tables.space import Space

CASE_COLUMNS = ("indv_key", "outcome", "couple_key", "diff_outcome", "case_id")
METRICS = ("TSN", "DSN", "SUR", "DSS")

_BLOCK_PAIRS = 2**14
_MARGIN = 1.4  # on the time that closing is expected to take
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # keeps the keys of an input's variants far apart


class Ended(Exception):
    """A limit was reached, or the user pressed Stop."""

    def __init__(self, by: StoppedBy) -> None:
        self.by = by


class Pairs:
    """Tests pairs, counts them, and writes their rows as it goes, so that ending takes no time.

    Args:
        singly: whether a variant changes just one protected attribute.
        rehearse: if the pairs are to be stored, a call that takes as long as storing some frames.
    """

    def __init__(
        self,
        space: Space,
        clock: Run,
        max_pairs: int | None,
        *,
        singly: bool,
        rehearse: Callable[[Any], object] | None,
    ) -> None:
        self.space, self.clock, self.queries = space, clock, 0
        self._most, self._singly, self._rehearse = max_pairs or math.inf, singly, rehearse
        self._pacer, self._seen = Pacer(clock, len(space.columns)), Numbering()
        # Pairs tested and found: in all, and then those that differ in each protected attribute.
        self._counts = np.zeros((2, 1 + len(space.protected)), dtype=np.int64)
        self._waiting: list[tuple[Codes, NDArray[Any]]] = []  # two rows a pair
        self._written = 0
        self._cases: list[pd.DataFrame] = []
        self._tested: list[pd.DataFrame] = []
        self._closing_cost = 0.0  # seconds a pair, to join the rows and to store them

    def check(self) -> None:
        """Raise `Ended` if the time is up, or after Stop."""
        if by := self.clock.ended():
            raise Ended(by)
        if self.clock.remaining < self._closing_cost * self._counts[0, 0]:
            raise Ended("time")

    def valid(self, codes: Codes) -> NDArray[np.bool_]:
        """Which inputs pass the Dataset's `valid`."""
        if self.space.valid is None or not len(codes):
            return np.ones(len(codes), dtype=bool)
        return self.space.allows(self.space.decode(codes))

    def ask(self, model_call: Callable[[pd.DataFrame], Any], codes: Codes) -> NDArray[Any]:
        """The model's answers for some inputs, in batches short enough to end in time."""
        answers = []
        while len(codes):
            self.check()
            batch, codes = np.split(codes, [self._pacer.rows])
            with self._pacer.timing(len(batch)):
                answers.append(model_call(self.space.decode(batch)))
            self.queries += len(batch)
        return np.concatenate(answers)

    def test(self, predict: Callable[[pd.DataFrame], Any], inputs: Codes) -> NDArray[np.bool_]:
        """Pair each new input with its variants. Returns which inputs gave a new find."""
        self.check()
        own = self.space.variant_of(inputs[:, self.space.protected])
        new = self._seen.add(self.space.keys(inputs) + own.astype(np.uint64) * _SPREAD)[1]
        hit = np.zeros(len(inputs), dtype=bool)
        for rows in self._batches(np.flatnonzero(new & self.valid(inputs))):
            whose, twins = self._twins(inputs[rows])
            labels = self.ask(predict, np.concatenate([inputs[rows], twins]))
            pairs = np.stack([inputs[rows[whose]], twins], axis=1)
            found = self._book(pairs, np.column_stack([labels[whose], labels[len(rows) :]]))
            hit[rows[whose[found]]] = True
            if self._counts[0, 0] == self._most:
                raise Ended("tests")
        return hit

    def metrics(self, seconds: float) -> dict[str, Any]:
        """The interface's dictionary of counts."""
        overall, *each = (
            dict(zip(METRICS, _measures(tested, found, seconds), strict=True))
            for tested, found in self._counts.T.tolist()
        )
        names = [self.space.names[position] for position in self.space.protected]
        by_name = dict(zip(names, each, strict=True)) | {"total": overall["DSN"]}
        return overall | {"total_time": seconds, "dsn_by_attr_value": by_name}

    def frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The discriminatory pairs, and all pairs if they are to be stored. Two rows a pair."""
        if self._waiting or not self._cases:
            self._write()
        cases = pd.concat(self._cases, ignore_index=True)
        cases["case_id"] = np.arange(len(cases)) // 2
        return cases, pd.concat(self._tested, ignore_index=True)

    def _batches(self, rows: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
        while len(rows):
            size = max(min(self._pacer.rows, _BLOCK_PAIRS) // len(self.space.variants), 1)
            batch, rows = np.split(rows, [size])
            yield batch

    def _twins(self, inputs: Codes) -> tuple[NDArray[np.intp], Codes]:
        """The valid variants that the limit on pairs has room for, and whose each one is."""
        protected, variants = self.space.protected, self.space.variants
        changes = (inputs[:, None, protected] != variants).sum(axis=2)
        whose, which = np.nonzero(changes == 1 if self._singly else changes > 0)
        twins = inputs[whose]
        twins[:, protected] = variants[which]
        room = int(min(self._most - self._counts[0, 0], len(twins)))
        kept = np.flatnonzero(self.valid(twins))[:room]
        return whose[kept], twins[kept]

    def _book(self, pairs: Codes, labels: NDArray[Any]) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = labels[:, 0] != labels[:, 1]
        differs = (pairs[:, 0] != pairs[:, 1])[:, self.space.protected]
        counted = np.column_stack([np.ones(len(pairs), dtype=bool), differs])
        self._counts += [counted.sum(axis=0), counted[found].sum(axis=0)]
        self._waiting.append((pairs.reshape(-1, pairs.shape[2]), labels.ravel()))
        tested, finds = self._counts[:, 0].tolist()
        if tested - self._written >= _BLOCK_PAIRS:
            self._write()
            if self.clock.max_seconds is not None and not self._closing_cost:
                self._closing_cost = _MARGIN * self._time_closing() / tested
        report("search", None, tests=tested, found=finds, queries=self.queries)
        return found

    def _write(self) -> None:
        nothing = np.empty((0, len(self.space.columns)), np.int32), np.empty(0, np.int64)
        codes, labels = map(np.concatenate, zip(*(self._waiting or [nothing]), strict=True))
        found = np.repeat(labels[::2] != labels[1::2], 2)
        cases = _cases(self.space.decode(codes[found]), labels[found])
        kept = slice(None if self._rehearse else 0)
        tested = self.space.decode(codes[kept]).assign(outcome=labels[kept])
        self._cases.append(cases)
        self._tested.append(tested)
        self._waiting, self._written = [], int(self._counts[0, 0])

    def _time_closing(self) -> float:
        start = time.perf_counter()
        cases, tested = self.frames()
        frames = cases.assign(**dict.fromkeys(METRICS, 0.0)).copy(), tested
        if self._rehearse:
            self._rehearse(frames)
        return time.perf_counter() - start


def _measures(tested: int, found: int, seconds: float) -> tuple[int, int, float, float]:
    return tested, found, found / max(tested, 1), seconds / found if found else math.inf


def _cases(frame: pd.DataFrame, labels: NDArray[Any]) -> pd.DataFrame:
    """The rows of some discriminatory pairs, with their keys and outcomes."""
    texts = []
    for _, values in frame.items():
        which, distinct = pd.factorize(values, use_na_sentinel=False)
        spelled = list(map(str, distinct.array))  # an Index would widen a float32
        texts.append(np.array(spelled, dtype=object)[which].tolist())
    keys = list(map("|".join, zip(*texts, strict=True)))
    couples = np.array(list(map("-".join, zip(keys[::2], keys[1::2], strict=True))), dtype=object)
    gaps = np.ones(len(couples), dtype=np.int64)
    if labels.dtype.kind in "fiu":
        gaps = np.ptp(labels.reshape(-1, 2).astype(np.result_type(labels, np.int64)), axis=1)
    return frame.assign(
        indv_key=pd.Series(keys, dtype=str),
        outcome=labels,
        couple_key=pd.Series(couples.repeat(2), dtype=str),
        diff_outcome=gaps.repeat(2),
    )
