"""What Aequitas, ADF and EIDIG share: walks of one level at a time, in lock-step."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.methods.clusters import rows_in_turn
from fairbench.individual.oracle import Oracle
from fairbench.tables.columns import Codes
from fairbench.tables.space import Space

_MOST_WALKS = 2048
_LEAST_WALKS = 256  # of a method whose hits are cheap, so that its batches make a model call pay
_MOST_TWINS = 2**18  # of one group of seeds
_MOST_GROUPS_AT_ONCE = 8
_CAUTION = 0.5  # a walk's tests are underestimated, so that one group spends the rest of the budget


class WalkCount:
    """How many walks go together: enough to spend the budget, going by the last ones' yield.

    Args:
        least: so many go together anyway, while the budget has a hundred tests for each.
    """

    def __init__(self, oracle: Oracle, steps: int, least: int = 1) -> None:
        self._oracle, self._tests_per_walk, self._least = oracle, float(steps), least

    @property
    def size(self) -> int:
        left = self._oracle.tests_left
        walks = max(left / max(_CAUTION * self._tests_per_walk, 1), min(self._least, left / 100))
        return int(np.clip(walks, 1, _MOST_WALKS))

    @contextmanager
    def walking(self, walks: int) -> Iterator[None]:
        """Learn the yield from so many walks."""
        before = self._oracle.counts.tests
        yield
        self._tests_per_walk = (self._oracle.counts.tests - before) / walks


def starts_in_groups(
    search_globally: Callable[[Codes, Oracle, np.random.Generator], Codes],
    seeds: int | None,
    clusters: int,
    steps: int,
    oracle: Oracle,
    rng: np.random.Generator,
) -> Iterator[Codes]:
    """The hits that a global phase reaches from seeds, in groups that are to walk together."""
    space, rows = oracle.space, rows_in_turn(oracle, clusters, rng)
    at_once, used, walked = WalkCount(oracle, steps, _LEAST_WALKS), 0, 0
    while used != seeds:
        starts = rows[:0]
        for _ in range(_MOST_GROUPS_AT_ONCE):
            if (wanted := at_once.size - len(starts)) < 1 or used == seeds:
                break
            # Seeds enough for the wanted hits at the rate so far, but no leap from a few.
            size = min(wanted * (used + 1) // (walked + 1), wanted + 2 * used)
            size = int(min(size, _MOST_TWINS // len(space.variants), (seeds or math.inf) - used))
            group = rows[used : used + size] if used < len(rows) else space.sample(size, rng)
            oracle.record("seeds", used := used + len(group))
            hits = search_globally(group, oracle, rng)
            oracle.record("walks", walked := walked + len(hits))
            starts = np.concatenate([starts, hits])
        if len(starts):
            with at_once.walking(len(starts)):
                yield starts


def movable(space: Space) -> NDArray[np.intp]:
    """The unprotected columns that have more than one level."""
    return np.asarray(space.unprotected[space.sizes[space.unprotected] > 1])


def draw(weights: NDArray[np.floating], rng: np.random.Generator) -> NDArray[np.intp]:
    """One position for each row of `weights`, in proportion to them."""
    wheel = weights.cumsum(axis=1)
    return np.asarray((wheel[:, :-1] <= rng.random((len(wheel), 1)) * wheel[:, -1:]).sum(axis=1))


class Walks:
    """Walks that each start at a discriminatory input.

    A step from a discriminatory input to any other is kept with the chance `stray`, as in basin
    hopping, and otherwise taken back. So is every step to an invalid input.

    Attributes:
        places: where each walk stands.
    """

    def __init__(self, oracle: Oracle, starts: Codes, stray: float) -> None:
        self.places = starts.copy()
        self._oracle, self._stray = oracle, stray
        self._on_hit = np.ones(len(starts), dtype=bool)

    def step(
        self, columns: NDArray[np.intp], down: NDArray[np.bool_], rng: np.random.Generator
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Move one column of each walk by a level. Returns which steps hit, and which moved."""
        cells = np.arange(len(columns)), columns
        before = self.places[cells]
        after = np.clip(before + 1 - 2 * down, 0, self._oracle.space.sizes[columns] - 1)
        self.places[cells] = after
        outcome = self._oracle.test(self.places)
        kept = outcome.hit | ~self._on_hit | (rng.random(len(columns)) < self._stray)
        kept &= ~np.isnan(outcome.low)
        self.places[cells] = np.where(kept, after, before)
        self._on_hit = np.where(kept, outcome.hit, self._on_hit)
        return outcome.hit, kept & (after != before)
