"""Frontier's forecast of whether an input near a row is a find.

An input's *ends* are the lowest and the highest score among its twins, in log-odds from the
boundary, so a find has an end on either side of 0. Each bin of the population is taken to add
something to each end, and each step of a column to the error of that sum. The chance is how often
such forecasts have come true, which also holds for a model that does not add up, or has no scores.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.arrays import Positions
from fairbench.individual.methods.frontier.population import FittedLevels
from fairbench.individual.methods.frontier.rates import Floats, Rates
from fairbench.individual.oracle import Outcome
from fairbench.tables.columns import Codes
from fairbench.tables.space import RUNS, Space

_SURE = 0.45  # scores further from the boundary count as this far
_FIRST_VARIANCE = 0.1
_SEED_WEIGHT = 0.3  # of a whole input's ends, against the difference that a move makes
_FADING = 0.8
_REACH, _GRADES = 4, 32  # an end is graded from 4 errors on the wrong side to 4 on the right one


class Changes(NamedTuple):
    """Moves of two columns each, as levels of shape (2, moves), and their parents' ends.

    A column whose old and new levels are equal is left alone.
    """

    old: Positions
    new: Positions
    ends: Floats

    def take(self, which: Positions) -> "Changes":
        return Changes._make(part.take(which, axis=1) for part in self)


def ends_of(outcome: Outcome) -> Floats:
    """Shape (2, inputs); NaN for an invalid input."""
    scores = np.array([outcome.low, outcome.high]).clip(-_SURE, _SURE)
    return np.asarray(np.log((0.5 + scores) / (0.5 - scores)))


class Forecast:
    """Learns from each round, and gives the chance that a move is a find."""

    def __init__(self, space: Space, population: FittedLevels) -> None:
        from scipy.special import ndtr

        self._population, width = population, len(space.sizes)
        self._step_of = (population.column_of * RUNS + population.run_of) * RUNS
        self._effects = np.zeros((2, population.bin_count))
        self._evidence = np.zeros(population.bin_count)
        self._column_variance, self._step_variance = Rates(width), Rates(width * RUNS**2)
        inside = ndtr((np.arange(_GRADES) + 0.5) * 2 * _REACH / _GRADES - _REACH)[:, None]
        self._prior = np.maximum(inside + inside.T - 1, 0.02 * inside * inside.T).ravel()
        self._came_true = Rates(_GRADES**2)

    def shortfall(self, codes: Codes) -> Floats:
        """How far whole inputs are expected to lie from being finds."""
        low, high = self._effects.take(self._population.bins(codes), axis=1).sum(axis=2)
        return np.asarray(np.maximum(low, -high))

    def chance(self, changes: Changes) -> Floats:
        """The chance that each move is a find."""
        return self._came_true.estimate(self._prior).take(_grades(*self._expected(changes)))

    def learn(self, changes: Changes, seeds: Codes, ends: Floats, find: NDArray[np.bool_]) -> None:
        """Take in a round: the moves, then the seeds."""
        from scipy import sparse
        from scipy.sparse.linalg import lsqr

        population, count = self._population, changes.old.shape[1]
        expected, variances = self._expected(changes)
        self._came_true.add(_grades(expected, variances), find[:count])
        whole = population.indicators(population.bins(seeds))
        errors = ends - np.hstack([expected, self._effects @ whole.T])
        weights = np.repeat([1, _SEED_WEIGHT], [count, len(seeds)]) * ~np.isnan(ends[0])
        errors = np.nan_to_num(errors)

        # Each of a move's two steps takes its share of the squared error.
        made = (variances > 0) & (weights[:count] > 0)
        blame = (variances * (errors[:, :count] ** 2).mean(axis=0) / variances.sum(axis=0))[made]
        self._step_variance.add(self._steps(changes)[made], blame)
        self._column_variance.add(population.column_of.take(changes.old[made]), blame)

        # Least squares, in which an effect gives way the less, the more evidence it rests on.
        bins = population.bin_of.take(np.concatenate([changes.new, changes.old]).T).ravel()
        parts = np.tile([1.0, 1, -1, -1], count), bins, np.arange(count + 1) * 4
        moved = sparse.csr_array(parts, (count, population.bin_count))
        design = sparse.diags_array(weights) @ sparse.vstack([moved, whole], "csr")
        give = (1 + self._evidence) ** -0.5
        scaled = design @ sparse.diags_array(give)
        self._effects += [give * lsqr(scaled, e, damp=1, iter_lim=12)[0] for e in errors * weights]
        self._evidence = _FADING * self._evidence + design.power(2).sum(axis=0)

    def _steps(self, changes: Changes) -> Positions:
        entered = self._population.run_of.take(changes.new)
        return np.asarray(self._step_of.take(changes.old) + entered)

    def _expected(self, changes: Changes) -> tuple[Floats, Floats]:
        """The moves' ends, and the variance that each of their two steps adds."""
        old, new, ends = changes
        effects = self._effects.take(self._population.bin_of, axis=1)
        shift = (effects.take(new, axis=1) - effects.take(old, axis=1)).sum(axis=1)
        prior = np.repeat(self._column_variance.estimate(_FIRST_VARIANCE), RUNS**2)
        variances = self._step_variance.estimate(prior).take(self._steps(changes)) + 1e-6
        return ends + shift, variances * (old != new)


def _grades(ends: Floats, variances: Floats) -> Positions:
    """One number for how safely the two ends lie on their sides."""
    scaled = ends * (_GRADES / 2 / _REACH / np.sqrt(variances.sum(axis=0)))
    low, high = (scaled + _GRADES / 2).clip(0, _GRADES - 1).astype(np.intp)
    return np.asarray((_GRADES - 1 - low) * _GRADES + high)
