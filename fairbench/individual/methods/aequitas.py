"""Aequitas: uniform draws, then a walk from each one that is discriminatory.

Udeshi, Arora and Chattopadhyay, "Automated Directed Fairness Testing", ASE 2018.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.ranges import Choice, Count, Number
from fairbench.core.settings import Settings, setting
from fairbench.individual.methods.walks import WalkCount, Walks, draw, movable
from fairbench.individual.oracle import Oracle
from fairbench.tables.columns import Codes

STRATEGIES = ("random", "semi-directed", "fully-directed")

_DRAWS_SHARE = 0.25
_MOST_RUNS_AT_ONCE = 64


@dataclass(frozen=True, kw_only=True)
class Aequitas(Settings):
    """Walk from discriminatory uniform draws, learning which moves keep the discrimination.

    A result's `details` has "runs", and in "probabilities" what one of the last runs learned.

    Deviations from the paper:

    - Walks go in lock-step, one model call serving them all, and a step's updates are made
      together.
    - While budget is left, the whole run is repeated, with fresh probabilities. Runs go side by
      side.
    - A run's draws take at most a quarter of a budget of tests or queries.
    - As in the published code, a step that loses the discrimination is mostly taken back (`stray=1`
      is the paper's walk), and in the directed strategies a coin sets the direction at a bound.
    - A column's weight grows after a hit, as in the paper. The published code also lowers it after
      a miss, inverts the fully directed signal and spends steps on the protected column.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german")
        >>> result = fb.search(fb.train(data, "lr"), data, fb.Aequitas(steps=20), max_tests=500)
        >>> list(result.details["probabilities"].columns)
        ['weight', 'down']
    """

    strategy: str = setting(
        "fully-directed",
        "What the walks learn: nothing, directions, or columns too",
        Choice(*STRATEGIES),
    )
    draws: int = setting(1000, "Uniform draws in a run's global phase", Count(1, 1_000_000))
    steps: int = setting(1000, "Steps of each walk", Count(0))
    update: float = setting(0.001, "How much one step changes a probability", Number(0, 1))
    stray: float | None = setting(
        None,
        "The chance to keep a step from a hit to a miss; by default 1/e, fully directed 1/e²",
        Number(0, 1),
    )
    runs: int | None = setting(
        None, "Runs of both phases; by default, until the budget is spent", Count()
    )

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        draws = math.ceil(min(self.draws, max(_DRAWS_SHARE * oracle.tests_left, 1)))
        at_once, done = WalkCount(oracle, self.steps), 0
        while done != self.runs:
            hits: list[Codes] = []
            while done != self.runs and len(hits) < _MOST_RUNS_AT_ONCE:
                drawn = oracle.space.sample(draws, rng)
                hits.append(drawn[oracle.test(drawn).hit])
                oracle.record("runs", done := done + 1)
                if sum(map(len, hits)) >= at_once.size:
                    break
            if walks := sum(map(len, hits)):
                with at_once.walking(walks):
                    self._walk(hits, oracle, rng)

    def _walk(self, hits: list[Codes], oracle: Oracle, rng: np.random.Generator) -> None:
        """The local phase of some runs, from each one's hits."""
        space, columns = oracle.space, movable(oracle.space)
        full, directed = self.strategy == "fully-directed", self.strategy != "random"
        stray = math.exp(-2 if full else -1) if self.stray is None else self.stray
        walks = Walks(oracle, np.concatenate(hits), stray)
        run = np.repeat(np.arange(len(hits)), [len(starts) for starts in hits])
        odds = Odds(len(hits), len(columns), self.update)
        try:
            for _ in range(self.steps):
                chosen = draw(odds.weights[run], rng)
                column = columns[chosen]
                level = walks.places[np.arange(len(run)), column]
                inside = (level > 0) & (level < space.sizes[column] - 1)
                down = rng.random(len(run)) < np.where(inside, odds.down[run, chosen], 0.5)
                hit, _moved = walks.step(column, down, rng)
                if directed:
                    odds.learn_directions(run, chosen, down, hit)
                if full:
                    odds.learn_columns(run[hit], chosen[hit])
        finally:
            learned = {"weight": odds.weights[run[0]], "down": odds.down[run[0]]}
            names = [space.names[column] for column in columns]
            oracle.record("probabilities", pd.DataFrame(learned, index=names))


class Odds:
    """What the walks of a run share. Both arrays have the shape (runs, columns).

    Attributes:
        weights: the chance that a step moves each column.
        down: the chance that it moves that column down.
    """

    def __init__(self, runs: int, columns: int, update: float) -> None:
        self.weights = np.full((runs, columns), 1 / columns)
        self.down = np.full((runs, columns), 0.5)
        self._update = update

    def learn_directions(
        self,
        run: NDArray[np.intp],
        column: NDArray[np.intp],
        down: NDArray[np.bool_],
        hit: NDArray[np.bool_],
    ) -> None:
        """Lean toward the direction of a hit, and away from that of a miss."""
        votes = self._sums(run, column, np.where(down == hit, 1.0, -1.0))
        self.down = np.clip(self.down + self._update * votes, 0, 1)

    def learn_columns(self, run: NDArray[np.intp], column: NDArray[np.intp]) -> None:
        """For each hit, add to its column's weight and renormalize: the mean over their orders."""
        hits = self._sums(run, column, np.ones(len(run)))
        total = hits.sum(axis=1, keepdims=True)
        kept = (1.0 + self._update) ** -total
        self.weights = kept * self.weights + (1 - kept) * hits / np.maximum(total, 1)

    def _sums(
        self, run: NDArray[np.intp], column: NDArray[np.intp], values: NDArray[np.floating]
    ) -> NDArray[np.floating]:
        sums = np.bincount(run * self.down.shape[1] + column, values, self.down.size)
        return np.asarray(sums, dtype=float).reshape(self.down.shape)
