"""Subgroup discovery: a few conditions under which hits are far more common than elsewhere.

A rule is grown by coordinate ascent. Each step sets one column's condition to the best one given
the others, or drops it. A rule's worth is its binomial log-likelihood ratio, less the cost of
having chosen each of its terms among so many.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.core.intervals import Floats
from fairbench.core.run import Run
from fairbench.reporting.binning import Binning, Mask, Positions
from fairbench.tables.people import FEW_PEOPLE

_MOST_COLUMNS = 4
_MOST_NAMED = 3  # categories in one condition
_DISCOUNT = 0.96  # for each term, so that a short rule beats a long one that is hardly better
_STARTS = 3
_MOST_STEPS = 12


class BinCondition(NamedTuple):
    """The bins that a column may be in, and how many bounds or categories it takes to say so."""

    chosen: Mask
    terms: int


Rule = dict[int, BinCondition]  # by column


def covered(rule: Rule, bins: Positions) -> Mask:
    """Which inputs meet a rule. `bins` has the shape (columns, inputs)."""
    inside = np.ones(bins.shape[1], dtype=bool)
    for column, condition in rule.items():
        inside &= condition.chosen.take(bins[column])
    return inside


def discover(binnings: Sequence[Binning], bins: Positions, hit: Mask, run: Run) -> Iterator[Rule]:
    """The best rule, then the best among the inputs that it leaves, and so on."""
    while hit.any() and not hit.all():
        climber = _Climber(binnings, bins, hit, run)
        starts = sorted(climber.moves({}), key=lambda move: -move[0])[:_STARTS]
        worth, rule = max(map(climber.climb, starts), key=lambda end: end[0], default=(0.0, {}))
        if worth <= 0:
            return
        yield rule
        rest = ~covered(rule, bins)
        bins, hit = bins[:, rest], hit[rest]


class _Climber:
    """Improves rules step by step. Each rule comes with its worth."""

    def __init__(self, binnings: Sequence[Binning], bins: Positions, hit: Mask, run: Run) -> None:
        self._binnings, self._bins, self._hit, self._run = binnings, bins, hit, run
        self._inputs, self._hits = len(hit), int(hit.sum())

    def climb(self, start: tuple[float, Rule]) -> tuple[float, Rule]:
        worth, rule = start
        for _ in range(_MOST_STEPS):
            best = max(self.moves(rule), key=lambda move: move[0], default=start)
            if best[0] <= worth + 1e-9:
                break
            worth, rule = best
        return worth, rule

    def moves(self, rule: Rule) -> Iterator[tuple[float, Rule]]:
        """For each column, the rule with its best condition, and the rule without the column."""
        meeting = np.flatnonzero(covered(rule, self._bins))
        for column in range(len(self._binnings)) if len(rule) < _MOST_COLUMNS else rule:
            if self._run.ended():
                return
            others = {other: condition for other, condition in rule.items() if other != column}
            inside = np.flatnonzero(covered(others, self._bins)) if column in rule else meeting
            binning, bins = self._binnings[column], self._bins[column, inside]
            of_hits = bins[self._hit[inside]]
            counts = np.array([np.bincount(b, minlength=binning.size) for b in (bins, of_hits)])
            terms = sum(condition.terms for condition in others.values())
            cost = sum(self._cost(c, condition.terms) for c, condition in others.items())
            if others and column in rule:
                yield float(self._gain(counts.sum(axis=1)) * _DISCOUNT**terms - cost), others
            options = _Ranges(counts) if binning.ordered else _Sets(counts)
            if len(options.terms):
                worth = self._gain(options.counts) * _DISCOUNT ** (terms + options.terms)
                worth -= cost + self._cost(column, 0) + options.terms * math.log(binning.size)
                best = int(worth.argmax())
                condition = BinCondition(options.chosen(best), int(options.terms[best]))
                yield float(worth[best]), rule | {column: condition}

    def _cost(self, column: int, terms: int) -> float:
        return math.log(len(self._binnings)) + terms * math.log(self._binnings[column].size)

    def _gain(self, counts: NDArray[np.integer]) -> Floats:
        """The log-likelihood ratio of rules that cover so many inputs and hits; 0 if no denser."""
        inputs, hits = counts
        outside = _log_likelihood(self._inputs - inputs, self._hits - hits)
        one_rate = _log_likelihood(np.array(self._inputs), np.array(self._hits))
        denser = (hits * self._inputs > inputs * self._hits) & (hits >= FEW_PEOPLE)
        return np.where(denser, _log_likelihood(inputs, hits) + outside - one_rate, 0.0)


def _log_likelihood(inputs: NDArray[np.integer], hits: NDArray[np.integer]) -> Floats:
    from scipy.special import xlogy

    misses = inputs - hits
    return np.asarray(xlogy(hits, hits) + xlogy(misses, misses) - xlogy(inputs, inputs))


class _Ranges:
    """Every range of bins between hits or the column's ends, with and without missing values.

    Attributes:
        counts: shape (2, options): the inputs and the hits that each covers.
    """

    def __init__(self, counts: NDArray[np.integer]) -> None:
        self._size = size = counts.shape[1]
        before = np.pad(counts[:, :-1].cumsum(axis=1), ((0, 0), (1, 0)))
        hits = np.flatnonzero(counts[1, :-1])
        starts, ends = np.union1d(0, hits), np.union1d(hits + 1, size - 1)
        first, second = np.nonzero(starts[:, None] < ends)
        starts, ends = starts[first], ends[second]
        self._missing = np.zeros(len(starts), dtype=bool)
        if counts[1, -1]:  # each range once more with the missing values, and those alone
            self._missing = np.append(self._missing, np.ones(len(starts) + 1, dtype=bool))
            starts, ends = (np.concatenate([edges, edges, [0]]) for edges in (starts, ends))
        bounds = (starts > 0).astype(int) + ((ends < size - 1) & (ends > 0))
        self._starts, self._ends = starts, ends
        self.terms = np.maximum(bounds + self._missing, 1)
        self.counts = before[:, ends] - before[:, starts] + counts[:, -1:] * self._missing

    def chosen(self, option: int) -> Mask:
        bins = np.zeros(self._size, dtype=bool)
        bins[self._starts[option] : self._ends[option]], bins[-1] = True, self._missing[option]
        return bins


class _Sets:
    """The few categories with the most hits beyond their share; all but those with the least."""

    def __init__(self, counts: NDArray[np.integer]) -> None:
        inputs, hits = counts
        named = np.flatnonzero((inputs > 0) & (np.arange(len(inputs)) != len(inputs) - 2))
        excess = (hits - inputs * hits.sum() / max(inputs.sum(), 1))[named] / np.sqrt(inputs[named])
        order = named[np.argsort(-excess, kind="stable")]
        sizes = range(1, min(_MOST_NAMED, len(order)) + 1)
        places = np.arange(len(inputs))
        options = [np.isin(places, order[:size]) for size in sizes]
        options += [~np.isin(places, order[-size:]) for size in sizes]
        self._options = np.array(options, dtype=bool).reshape(-1, len(places))
        self.terms = np.array([*sizes, *sizes], dtype=int)
        self.counts = counts @ self._options.T

    def chosen(self, option: int) -> Mask:
        return np.asarray(self._options[option])
