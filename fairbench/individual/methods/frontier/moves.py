"""Frontier's moves: which parent, which column and which level to try next.

A *step* is a column with the run of levels that a move leaves and the run that it enters. The
chance that a move is a find is learned from its step, from the parent's *standing* (how far it is
from losing its flip, and on which side), and from how often the region that it enters has been
tried in vain.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.arrays import Keys, Logs, Positions
from fairbench.individual.methods.frontier.counterweight import Counterweight, Move, tilt
from fairbench.individual.methods.frontier.rates import Rates, draw, draw_by_row, one_of_each
from fairbench.individual.methods.frontier.regions import HAS_FIND, Entries, Regions
from fairbench.individual.methods.walks import movable
from fairbench.individual.oracle import Oracle, Outcome
from fairbench.tables.columns import Codes
from fairbench.tables.space import RUNS

_DRAWN_PER_TEST = 4
_MARGINS = np.array([0.01, 0.025, 0.05, 0.1, 0.2, 0.35], dtype=np.float32)
_STANDINGS = 2 * (len(_MARGINS) + 1)
_GREED = 4  # columns and steps are drawn by this power of their worth


class _Parents(NamedTuple):
    codes: Codes
    runs: NDArray[np.uint8]
    regions: Keys
    standings: Positions
    tilts: NDArray[np.floating]


class _Tried(NamedTuple):
    """The moves under test."""

    step: Positions
    standing: Positions
    entry: Entries  # of the region that it aims at
    chance: NDArray[np.floating]


class Moves:
    """The parents, and what has been learned about moving them."""

    def __init__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        self._space = space = oracle.space
        self._rng, self._nothing = rng, oracle.rows[:0]
        width = len(space.sizes)
        self._movable = movable(space)
        self._counterweight = Counterweight(space, rng) if oracle.scores_are_free else None

        # By step: the entered run's first level and length, and the change in the region's number.
        column, left, entered = np.indices((width, RUNS, RUNS)).reshape(3, -1)
        starts = -(-space.sizes[:, None] * np.arange(RUNS + 1) // RUNS)
        self._start, self._length = starts[column, entered], np.diff(starts)[column, entered]
        self._possible = self._length > (left == entered)
        self._shift = (entered - left).astype(np.uint64) * space.region_weights[column]

        self._finds = Logs([np.empty(0, np.intp)] * len(_Parents._fields))
        self._parents = _Parents(*self._finds.rows)
        self._regions = Regions()

        self._column_worth, self._step_worth = Rates(width), Rates(len(column))
        self._column_keeps, self._step_keeps = Rates(width), Rates(len(column))
        self._standing_effect = Rates(_STANDINGS)
        self._situation_keeps = Rates(len(column) * _STANDINGS)
        self._tried: _Tried | None = None
        self._latest = 0  # finds in the last round

    def propose(self, n: int) -> Codes:
        """Up to `n` moved parents."""
        self._tried = None
        if not len(self._finds):
            return self._nothing
        parent, step = self._draw(n * _DRAWN_PER_TEST)
        entered = self._parents.regions.take(parent) + self._shift.take(step)
        slot, entry = self._regions.look_up(entered)
        standing = self._parents.standings.take(parent)
        chance = self._keep_chances().take(step * _STANDINGS + standing)
        worth = chance * self._regions.worth(entry)

        best = np.flatnonzero((worth >= np.partition(worth, -n)[-n]) & (worth > 0))
        # One move into each region without a find is enough for a round.
        best = best[one_of_each(slot.take(best)) | (entry.take(best) == HAS_FIND)][:n]
        if not len(best):
            return self._nothing
        self._tried = _Tried(*(part.take(best) for part in (step, standing, entry, chance)))
        return self._moved(parent.take(best), self._tried.step)

    def learn(self, codes: Codes, outcome: Outcome) -> NDArray[np.floating]:
        """Take in a round, the moves first. Returns what each of its proposals was worth."""
        runs = self._space.runs(codes)
        regions = runs.astype(np.uint64) @ self._space.region_weights
        find = outcome.hit & outcome.new
        found = np.flatnonzero(find)
        worth = self._regions.record(regions, find)

        tilts = tilt(outcome.low, outcome.high)
        if self._tried is not None:
            moves = slice(len(self._tried.step))
            self._learn_moves(self._tried, find[moves].astype(float), worth[moves])
            self._regions.learn(self._tried.entry, find[moves], self._tried.chance)
            if self._counterweight:
                self._counterweight.learn(tilts[moves], worth[moves])

        parents = codes.take(found, axis=0)
        low, high = outcome.low.take(found), outcome.high.take(found)
        standings = 2 * _MARGINS.searchsorted(np.minimum(high, -low)) + (high > -low)
        self._latest = len(parents)
        kept = parents.astype(self._space.small_dtype), runs[found].astype(np.uint8)
        self._finds.extend([*kept, regions[found], standings, tilts[found]])
        self._parents = _Parents(*self._finds.rows)
        return worth

    def _draw(self, count: int) -> tuple[Positions, Positions]:
        """Parents, mostly recent ones, whose neighbors are untried; and a step for each."""
        rng, total, width = self._rng, len(self._finds), len(self._space.sizes)
        parent = rng.integers(max(total - max(self._latest, count // 16, 1), 0), total, count)
        parent[::16] = rng.integers(total, size=len(parent[::16]))
        column_worth = self._column_worth.estimate(0.5)
        column = draw(self._movable, column_worth[self._movable] ** _GREED, count, rng)
        left = column * RUNS + self._parents.runs.take(parent * width + column)
        weights = self._step_worth.estimate(np.repeat(column_worth, RUNS**2)) ** _GREED
        weights = (weights * self._possible).reshape(-1, RUNS)
        return parent, left * RUNS + draw_by_row(weights, left, rng)

    def _moved(self, parent: Positions, step: Positions) -> Codes:
        """The parents after their steps. Each takes any level of the run that it enters."""
        codes = self._parents.codes.take(parent, axis=0).astype(np.int32)
        column = step // RUNS**2
        places = np.arange(len(step)) * codes.shape[1] + column
        old = codes.take(places)
        offset = (self._rng.random(len(step)) * self._length.take(step)).astype(np.intp)
        new = (self._start.take(step) + offset).astype(np.int32)
        codes.put(places, new)
        if self._counterweight:
            self._counterweight.apply(
                codes, Move(column, step, old, new, self._parents.tilts.take(parent))
            )
        return codes

    def _learn_moves(
        self, tried: _Tried, kept: NDArray[np.floating], worth: NDArray[np.floating]
    ) -> None:
        column = tried.step // RUNS**2
        self._standing_effect.add(tried.standing, kept, self._step_chances().take(tried.step))
        self._column_worth.add(column, worth)
        self._step_worth.add(tried.step, worth)
        self._column_keeps.add(column, kept)
        self._step_keeps.add(tried.step, kept)
        self._situation_keeps.add(tried.step * _STANDINGS + tried.standing, kept)

    def _step_chances(self) -> NDArray[np.floating]:
        return self._step_keeps.estimate(np.repeat(self._column_keeps.estimate(0.7), RUNS**2))

    def _keep_chances(self) -> NDArray[np.float32]:
        """The chance of a find for each step and standing; from each alone where tries are few."""
        prior = np.outer(self._step_chances(), self._standing_effect.estimate(1.0))
        chances = self._situation_keeps.estimate(np.minimum(prior.ravel(), 1))
        return np.asarray(chances * np.repeat(self._possible, _STANDINGS), dtype=np.float32)
