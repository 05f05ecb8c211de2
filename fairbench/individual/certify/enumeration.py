"""Counting by asking the model, whatever it is: about every input, or about a uniform sample."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.certify.counts import Asker, Bounds
from fairbench.individual.judge import Verdicts
from fairbench.tables.space import Space

SAMPLE = 100_000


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
    """The inputs that differ in the columns that matter, each of which stands for `weight`."""

    def __init__(self, space: Space, used: set[int]) -> None:
        self._space = space
        self._positions = [
            p for p in space.unprotected.tolist() if p in used or space.valid is not None
        ]
        self.size = math.prod(space.sizes[self._positions].tolist())
        self.weight = space.size // self.size

    def bounds(self, tally: Tally) -> Bounds:
        """What is proven by a tally of distinct inputs."""
        clean = tally.drawn - tally.found
        return Bounds(tally.found * self.weight, clean * self.weight, tally.example)

    def every(self, ask: Asker, rng: np.random.Generator) -> Iterator[Tally]:
        """Ask about all inputs. No more than a sample's worth come in random order."""
        order = rng.permutation(self.size) if self.size <= SAMPLE else None
        tally = Tally()
        for batch in ask.slices(self.size):
            start = time.perf_counter()
            numbers = np.arange(batch.start, batch.stop) if order is None else order[batch]
            codes = np.zeros((len(numbers), len(self._space.columns)), dtype=np.int32)
            for position in self._positions:
                numbers, codes[:, position] = np.divmod(numbers, self._space.sizes[position])
            yield (tally := tally.plus(codes, ask(codes), time.perf_counter() - start))


def sample(space: Space, ask: Asker, rng: np.random.Generator) -> Iterator[Tally]:
    """Ask about `SAMPLE` inputs, drawn uniformly and independently."""
    tally = Tally()
    for batch in ask.slices(SAMPLE):
        start = time.perf_counter()
        codes = space.sample(batch.stop - batch.start, rng)
        yield (tally := tally.plus(codes, ask(codes), time.perf_counter() - start))
