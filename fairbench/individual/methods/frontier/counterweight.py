"""Frontier's counterweights: a second change that cancels what a move does to the score."""

from typing import NamedTuple

import numpy as np

from fairbench.individual.arrays import Positions
from fairbench.individual.methods.frontier.rates import Floats, Rates, draw_by_row
from fairbench.tables.columns import Codes
from fairbench.tables.space import RUNS, Space

_LEAST_LEVELS = 8  # a coarser column cannot be set finely enough
_MOST_CHOICES = 32
_GREED = 16  # counterweights are drawn by this power of their worth


def tilt(low: Floats, high: Floats) -> Floats:
    """How far the middle of an input's twins lies from the boundary, in log-odds; 0 is safest."""
    low, high = low.clip(-0.499, 0.499), high.clip(-0.499, 0.499)
    return np.asarray(np.log((0.5 + low) * (0.5 + high) / ((0.5 - low) * (0.5 - high))) / 2)


class Move(NamedTuple):
    """Moves that were made: the column, the step, both codes, and the parent's tilt."""

    column: Positions
    step: Positions
    old: Codes
    new: Codes
    tilt: Floats


class _Balanced(NamedTuple):
    """The moves under test, their counterweights, and the tilt expected of each of the two."""

    move: Move
    choice: Positions
    column: Positions
    shift: Codes
    move_effect: Floats
    shift_effect: Floats


class Counterweight:
    """Learns each column's effect on the tilt, and which columns are good for cancelling it.

    A numeric column has a slope for each step, and a category has a height. Leaving a move alone
    is one of the choices, and wins where effects do not add up.
    """

    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self._space, self._rng = space, rng
        width = len(space.sizes)
        self._numeric = np.array([column.numeric for column in space.columns])
        fine = (self._numeric & (space.sizes >= _LEAST_LEVELS))[space.unprotected]
        self._alone = space.protected[0]  # is never moved, has no slope, and so stands for none
        self._choices = np.append(
            rng.permutation(space.unprotected[fine])[:_MOST_CHOICES], self._alone
        )
        self._heights = np.zeros(space.sizes.sum())
        self._column_slopes, self._step_slopes = Rates(width), Rates(width * RUNS**2)
        self._choice_worth = Rates(len(self._choices))
        self._pair_worth = Rates(width * len(self._choices))

    def apply(self, codes: Codes, move: Move) -> None:
        """In each of the moved `codes`, shift a second column so that the tilt should be 0."""
        slopes = self._column_slopes.estimate(0.0)
        step_slopes = self._step_slopes.estimate(np.repeat(slopes, RUNS**2))
        first = self._space.first_levels.take(move.column)
        effect = self._heights.take(first + move.new) - self._heights.take(first + move.old)
        effect += step_slopes.take(move.step) * self._distance(move)

        choice = self._choose(move.column)
        column = self._choices.take(choice)
        column[column == move.column] = self._alone
        levels_per_tilt = np.divide(1, slopes, out=np.zeros_like(slopes), where=abs(slopes) > 1e-9)
        places = np.arange(len(codes)) * codes.shape[1] + column
        before = codes.take(places)
        wanted = before - np.rint((move.tilt + effect) * levels_per_tilt.take(column))
        after = wanted.clip(0, self._space.sizes.take(column) - 1).astype(np.int32)
        codes.put(places, after)
        shift = after - before
        self._last = _Balanced(move, choice, column, shift, effect, shift * slopes.take(column))

    def learn(self, tilts: Floats, worth: Floats) -> None:
        """Take in the tilts of the inputs last balanced, and what each was worth."""
        move, choice, column, shift, move_effect, shift_effect = self._last
        surprise = tilts - move.tilt - move_effect - shift_effect
        surprise[np.isnan(surprise)] = 0  # an invalid input
        # Least squares through the origin, each change being credited with the whole surprise.
        distance = self._distance(move)
        product = (move_effect + surprise) * distance
        self._step_slopes.add(move.step, product, distance**2)
        self._column_slopes.add(
            np.concatenate([move.column, column]),
            np.concatenate([product, (shift_effect + surprise) * shift]),
            np.concatenate([distance, shift]) ** 2,
        )
        if len(among := np.flatnonzero(~self._numeric.take(move.column))):
            first = self._space.first_levels.take(move.column[among])
            levels = np.concatenate([first + move.new[among], first + move.old[among]])
            pulls, count = np.concatenate([surprise[among], -surprise[among]]), len(self._heights)
            tries = np.bincount(levels, minlength=count)
            self._heights += 0.6 * np.bincount(levels, pulls, count) / (tries + 2)
        self._choice_worth.add(choice, worth)
        self._pair_worth.add(move.column * len(self._choices) + choice, worth)

    def _distance(self, move: Move) -> Floats:
        return np.where(self._numeric.take(move.column), move.new - move.old, 0.0)

    def _choose(self, moved: Positions) -> Positions:
        prior = np.tile(self._choice_worth.estimate(0.8), len(self._numeric))
        weights = self._pair_worth.estimate(prior).reshape(len(self._numeric), -1) ** _GREED
        return draw_by_row(weights, moved, self._rng)
