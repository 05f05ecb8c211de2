"""The local search that Aequitas and ADF share: walks of one level at a time, in lock-step."""

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.oracle import Oracle
from fairbench.tables.columns import Codes
from fairbench.tables.space import Space

_MOST_WALKS = 2048
_NEW_SHARE = 0.5  # of the steps, to reach a new input; set low, so that few calls spend the budget


def walks_for(oracle: Oracle, steps: int) -> int:
    """How many walks of so many steps the rest of the budget would about pay for."""
    return int(np.clip(oracle.tests_left / max(_NEW_SHARE * steps, 1), 1, _MOST_WALKS))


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
        own = np.arange(len(columns)), columns
        before = self.places[own]
        after = np.clip(before + 1 - 2 * down, 0, self._oracle.space.sizes[columns] - 1)
        self.places[own] = after
        outcome = self._oracle.test(self.places)
        kept = outcome.hit | ~self._on_hit | (rng.random(len(columns)) < self._stray)
        kept &= ~np.isnan(outcome.low)
        self.places[own] = np.where(kept, after, before)
        self._on_hit = np.where(kept, outcome.hit, self._on_hit)
        return outcome.hit, kept & (after != before)
