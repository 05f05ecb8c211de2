"""Counting by asking the model, whatever it is: about every input, or about a sample."""

import copy
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fairbench.core.pacing import Pacer
from fairbench.core.run import Run
from fairbench.individual.certify.prover import Proven, count_type
from fairbench.individual.certify.task import CountingTask
from fairbench.individual.confirming import confirm_finds
from fairbench.individual.domain import Verdicts, selected
from fairbench.individual.table_domain import TableDomain
from fairbench.models.confirmation import PAIRS

SAMPLE = 100_000


class BatchJudge:
    """Asks the model about inputs and all their twins, in batches that keep to the time limit.

    The first pairs are asked about again, since a model that answers at random has no count.
    """

    def __init__(self, domain: TableDomain, run: Run) -> None:
        self._domain = domain
        self._pacer = Pacer(run, domain.row_width)
        self._unconfirmed = 0 if domain.model.deterministic else PAIRS

    @classmethod
    def ignoring_valid(cls, task: CountingTask) -> Self:
        """For a prover. It asks about one input for a whole cell, whose others may be valid."""
        space = copy.copy(task.space)
        space.valid = None
        return cls(TableDomain(task.domain.model, space, task.domain.criterion), task.run)

    def __call__(self, codes: NDArray[np.integer]) -> Verdicts:
        domain = self._domain
        with self._pacer.timing(len(codes) * domain.group_size):
            verdicts = domain.judge(codes.astype(np.int32))
        if self._unconfirmed and verdicts.hit.any():
            finds = selected(verdicts.finds, slice(self._unconfirmed))
            confirm_finds(domain, finds)
            self._unconfirmed -= len(finds.codes)
        return verdicts

    def slices(self, count: int) -> Iterator[slice]:
        """So many inputs, a batch at a time."""
        start = 0
        while start < count:
            batch = max(self._pacer.rows // self._domain.group_size, 1)
            yield slice(start, start := min(start + batch, count))


@dataclass(frozen=True)
class Tally:
    """Inputs drawn, the valid ones among them, and the discriminatory ones, with the first."""

    drawn: int = 0
    valid: int = 0
    found: int = 0
    example: NDArray[np.integer] | None = None
    seconds: float = 0.0

    def plus(self, codes: NDArray[np.integer], verdicts: Verdicts, seconds: float) -> "Tally":
        found = np.flatnonzero(verdicts.hit)
        return Tally(
            self.drawn + len(codes),
            self.valid + int(np.count_nonzero(verdicts.queries)),
            self.found + len(found),
            codes[found[0]].copy() if self.example is None and len(found) else self.example,
            self.seconds + seconds,
        )


class Listing:
    """The inputs that differ in the columns that matter, each of which stands for all the others.

    Attributes:
        proven, invalid: what the answers so far prove, and the weight that `valid` has rejected.
    """

    def __init__(self, task: CountingTask, used: set[int]) -> None:
        self._task, space = task, task.space
        self._positions = [
            p for p in space.unprotected.tolist() if p in used or space.valid is not None
        ]
        self.size = math.prod(space.sizes[self._positions].tolist())
        self._whole = math.prod(int(task.weights[p].sum()) for p in self._positions)
        self.proven, self.invalid = Proven(), 0

    def every(self, ask: BatchJudge, rng: np.random.Generator) -> Iterator[Tally]:
        """Ask about all inputs. Up to `SAMPLE` come in random order, a uniform sample."""
        order = rng.permutation(self.size) if self.size <= SAMPLE else None
        tally, task, each = Tally(), self._task, self._task.size // self._whole
        for batch in ask.slices(self.size):
            start = time.perf_counter()
            numbers = np.arange(batch.start, batch.stop) if order is None else order[batch]
            codes = np.zeros((len(numbers), len(task.weights)), dtype=np.int32)
            weights = np.ones(len(numbers), dtype=count_type(self._whole))
            for position in self._positions:
                numbers, codes[:, position] = np.divmod(numbers, task.space.sizes[position])
                weights = weights * task.weights[position][codes[:, position]]
            tally = tally.plus(codes, verdicts := ask(codes), time.perf_counter() - start)
            found, clean = (each * int(weights[m].sum()) for m in (verdicts.hit, ~verdicts.hit))
            self.proven = self.proven.plus(Proven(found, clean, tally.example))
            self.invalid += each * int(weights[verdicts.queries == 0].sum())
            yield tally


def sample(task: CountingTask, ask: BatchJudge, rng: np.random.Generator) -> Iterator[Tally]:
    """Ask about `SAMPLE` inputs, drawn independently by their weights."""
    tally = Tally()
    for batch in ask.slices(SAMPLE):
        start = time.perf_counter()
        codes = task.sample(batch.stop - batch.start, rng)
        yield (tally := tally.plus(codes, ask(codes), time.perf_counter() - start))
