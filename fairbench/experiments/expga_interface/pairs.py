"""`run_expga` counts ordered pairs: the domain that tests them, and the log that keeps them."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.run import Run, Stopped
from fairbench.individual.arrays import Keys, Mask
from fairbench.individual.domain import Verdicts
from fairbench.individual.table_domain import Finds, TableDomain
from fairbench.models.adapter import Model
from fairbench.tables.columns import Codes
from fairbench.tables.space import Space

CASE_COLUMNS = ("indv_key", "outcome", "couple_key", "diff_outcome", "case_id")
METRICS = ("TSN", "DSN", "SUR", "DSS")

_BLOCK_PAIRS = 2**14
_MARGIN = 1.4  # on the time that closing is expected to take
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # keeps the keys of an input's variants far apart


class PairDomain(TableDomain):
    """The table domain in which an input's protected values count, so its twin is a new input.

    Every pair that it judges goes to `log`, and it judges no more than that has room for.

    Args:
        singly: whether a twin changes just one protected attribute.
    """

    def __init__(self, model: Model, log: "PairLog", *, singly: bool) -> None:
        super().__init__(model, log.space)
        self._log, self._singly, self.size = log, singly, None
        self.no_verdicts = self.no_verdicts._replace(signals=())

    def keys(self, inputs: Codes) -> Keys:
        return super().keys(inputs) + self._variants(inputs).astype(np.uint64) * _SPREAD

    def judge(self, inputs: Codes, *, scored: bool = False) -> Verdicts:
        self._log.check()
        rows = np.flatnonzero(self.valid(inputs))
        queries, hit = np.zeros(len(inputs), np.intp), np.zeros(len(inputs), bool)
        if not len(rows):
            return Verdicts(queries, hit, (), self.no_verdicts.finds)
        whose, twins = self._twins(inputs[rows])
        asked = np.concatenate([inputs[rows], twins])
        labels, scores = self._answer(self.space.decode(asked), scored)
        pairs = np.column_stack([whose, len(rows) + np.arange(len(twins))])  # rows of `asked`
        differs = self.criterion.differs(*self.criterion.values(labels, scores)[pairs].T)
        self._log.add(asked[pairs], labels[pairs], differs)

        found, earliest = np.unique(whose[differs], return_index=True)
        queries[rows], hit[rows[found]] = 1 + np.bincount(whose, minlength=len(rows)), True
        twin = pairs[differs][earliest, 1]
        variants = self._variants(asked[found]), self._variants(asked[twin])
        finds = Finds(asked[found], *variants, labels[found], labels[twin])
        return Verdicts(queries, hit, (), finds)

    def _variants(self, inputs: Codes) -> NDArray[np.intp]:
        return self.space.variant_of(inputs[:, self.space.protected])

    def _twins(self, inputs: Codes) -> tuple[NDArray[np.intp], Codes]:
        """The valid twins that the log has room for, and whose each one is."""
        protected, variants = self.space.protected, self.space.variants
        changes = (inputs[:, None, protected] != variants).sum(axis=2)
        whose, which = np.nonzero(changes == 1 if self._singly else changes > 0)
        twins = inputs[whose]
        twins[:, protected] = variants[which]
        kept = np.flatnonzero(self.valid(twins))[: int(min(self._log.room, len(twins)))]
        return whose[kept], twins[kept]


class PairLog:
    """Counts tested pairs, and writes their rows as it goes, so that ending takes little time.

    Args:
        rehearse: if the pairs are to be stored, a call that takes as long as storing some frames.
    """

    def __init__(
        self,
        space: Space,
        run: Run,
        max_pairs: int | None,
        rehearse: Callable[[Any], object] | None,
    ) -> None:
        self.space, self._run = space, run
        self._most, self._rehearse = max_pairs or math.inf, rehearse
        # Pairs tested and found: in all, and then those that differ in each protected attribute.
        self._counts = np.zeros((2, 1 + len(space.protected)), dtype=np.int64)
        self._waiting: list[tuple[Codes, NDArray[Any], Mask]] = []  # two rows a pair
        self._written = 0
        self._cases: list[pd.DataFrame] = []
        self._tested: list[pd.DataFrame] = []
        self._closing_cost = 0.0  # seconds a pair, to join the rows and to store them

    @property
    def room(self) -> float:
        """How many more pairs may be tested."""
        return self._most - int(self._counts[0, 0])

    def check(self) -> None:
        """Raise `Stopped` if the run has to end, or has just the time left to close."""
        if not self.room:
            raise Stopped("tests")
        self._run.check()
        if self._run.remaining < self._closing_cost * self._counts[0, 0]:
            raise Stopped("time")

    def add(self, pairs: Codes, labels: NDArray[Any], found: Mask) -> None:
        """Enter pairs, shape (n, 2, columns), their labels, and which are discriminatory."""
        changed = (pairs[:, 0] != pairs[:, 1])[:, self.space.protected]
        counted = np.column_stack([np.ones(len(pairs), dtype=bool), changed])
        self._counts += [counted.sum(axis=0), counted[found].sum(axis=0)]
        self._waiting.append((pairs.reshape(-1, pairs.shape[2]), labels.ravel(), found.repeat(2)))
        if (tested := int(self._counts[0, 0])) - self._written >= _BLOCK_PAIRS:
            self._write()
            if self._run.max_seconds is not None and not self._closing_cost:
                self._closing_cost = _MARGIN * self._time_closing() / tested

    def metrics(self, seconds: float) -> dict[str, Any]:
        """The metrics of `run_expga`. An attribute has its pairs' share of the time."""
        total = max(int(self._counts[0, 0]), 1)
        overall, *each = (
            dict(zip(METRICS, _measures(tested, found, seconds * (tested / total)), strict=True))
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

    def _write(self) -> None:
        none = np.empty(0, np.int64)
        waiting = self._waiting or [
            (np.empty((0, len(self.space.columns)), np.int32), none, none > 0)
        ]
        codes, labels, found = map(np.concatenate, zip(*waiting, strict=True))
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
    differences = np.ones(len(couples), dtype=np.int64)
    if labels.dtype.kind in "fiu":
        numbers = labels.astype(np.result_type(labels, np.int64))
        differences = np.ptp(numbers.reshape(-1, 2), axis=1)
    return frame.assign(
        indv_key=pd.Series(keys, dtype=str),
        outcome=labels,
        couple_key=pd.Series(couples.repeat(2), dtype=str),
        diff_outcome=differences.repeat(2),
    )
