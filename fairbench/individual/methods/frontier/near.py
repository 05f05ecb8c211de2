"""Frontier's moves within `max_changes` columns of a real row: toward new and likely finds.

Every tested input is a parent, a near miss too. A move gives one or two of its columns levels
that are drawn from the population. Far more moves are drawn than tested. Those are tested that do
best on three counts together: the chance of a find (forecast.py), the worth of the region
(regions.py), and the plausibility of the input (population.py).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.arrays import Keys, Logs, Positions, slots_of
from fairbench.individual.methods.frontier.forecast import Changes, Forecast, ends_of
from fairbench.individual.methods.frontier.population import FittedLevels
from fairbench.individual.methods.frontier.rates import Floats, Rates, draw, one_of_each
from fairbench.individual.methods.frontier.regions import HAS_FIND, Regions
from fairbench.individual.methods.frontier.seeds import Seeds
from fairbench.individual.methods.walks import movable
from fairbench.individual.oracle import Oracle, Outcome
from fairbench.tables.columns import Codes

_DRAWN_PER_TEST, _SHORTLISTED_PER_TEST, _ROWS_PER_TEST = 32, 2, 16
_KNOWN_ONE_IN = 8  # of the drawn moves into regions that have a find, only so few are looked at
_ROW_SHARE = 0.3  # of the proposals at one change, for rows; more changes need fewer rows
_FIRST_ROW_SHARE = 0.7  # until there is a find
_KNOWN_ROW = 0.5  # a row counts as so much further from a find, if its region has one
_MOST_PARENTS = 2**15  # a round draws from so many recent parents, and so many older ones
_NEAR_MISS = 0.2  # as a parent, against a find
_RECENT = 9  # how much likelier the latest parents are drawn, whose neighbors are untried
_CROWD = 3  # times max_changes squared: the finds that halve the draws of a row's parents
_SINGLE = 0.5  # the share of moves that change one column, where there is room for two
_TEMPER = 0.5  # levels are drawn by this power of their share of the rows
_CAUTION = 3  # moves are ranked by this power of their chance
_TESTED_BITS = 24


class _Parents(NamedTuple):
    codes: Codes
    regions: Keys
    origins: Positions  # the rows that they descend from
    room: Positions  # for further changes
    spare: Positions  # a changed column, which a move undoes where there is no room
    ends: Floats
    promise: Floats


class NearMoves:
    """The parents, and what has been learned about moving them."""

    def __init__(
        self, oracle: Oracle, rng: np.random.Generator, seeds: Seeds, max_changes: int
    ) -> None:
        self._space = space = oracle.space
        self._rows, self._rng, self._seeds, self._max_changes = oracle.rows, rng, seeds, max_changes
        self._population = population = FittedLevels(space, oracle.rows, rng)
        self._forecast, self._regions = Forecast(space, population), Regions()

        column, tempered = population.column_of, population.shares**_TEMPER
        self._movable = np.flatnonzero(np.isin(column, movable(space)))
        self._odds = tempered / np.bincount(column, tempered)[column]
        self._region_of = population.run_of.astype(np.uint64) * space.region_weights[column]
        self._column_worth, self._level_worth = Rates(len(space.sizes)), Rates(len(column))

        self._parents = Logs([np.empty(0)] * len(_Parents._fields))
        self._tested = np.zeros(2**_TESTED_BITS, dtype=bool)
        self._finds_by_row = np.zeros(len(self._rows), dtype=np.float32)
        self._has_find = False

    def propose(self, n: int) -> Codes:
        """Up to `n` inputs: moved parents, and then rows."""
        share = _ROW_SHARE / max(self._max_changes, 1) if self._has_find else _FIRST_ROW_SHARE
        rows = self._promising_rows(round(n * share))
        moved, origins, self._changes = self._moves(n - len(rows))
        self._origins = np.concatenate([origins, rows])
        return np.concatenate([moved, self._rows[rows]])

    def learn(self, codes: Codes, outcome: Outcome) -> Floats:
        """Take in a round, with the seeds last. Returns what each of its proposals was worth."""
        space, changes, count = self._space, self._changes, self._changes.old.shape[1]
        origins = np.concatenate([self._origins, self._seeds.origins])
        rows, regions, ends = self._rows[origins], space.regions(codes), ends_of(outcome)
        find = outcome.hit & outcome.new
        _, entries = self._regions.look_up(regions[:count])
        self._regions.learn(entries, find[:count], self._forecast.chance(changes))
        worth = self._regions.record(regions, find) * self._population.plausibility(codes, rows)
        self._forecast.learn(changes, codes[count:], ends, find)
        made = changes.old != changes.new
        levels, earned = changes.new[made], worth[made.nonzero()[1]]
        self._level_worth.add(levels, earned)
        self._column_worth.add(self._population.column_of.take(levels), earned)
        self._tested[slots_of(space.keys(codes), _TESTED_BITS)] = True
        self._has_find |= bool(find.any())
        np.add.at(self._finds_by_row, origins[find], np.float32(1))

        changed = codes != rows
        room = self._max_changes - changed.sum(axis=1)
        spare = (changed * (1 + self._rng.random(changed.shape))).argmax(axis=1)
        shortfall = np.maximum(ends[0], -ends[1]).clip(min=0)
        promise = np.where(outcome.hit, 1, _NEAR_MISS * np.exp(-2 * shortfall))
        parents = codes.astype(space.small_dtype), regions, origins, room, spare, ends.T, promise
        self._parents.extend([part[outcome.new] for part in parents])
        return worth

    def _promising_rows(self, n: int) -> Positions:
        """Up to `n` untested rows: of many, those that are expected nearest to the boundary."""
        rows = self._rng.choice(len(self._rows), min(n * _ROWS_PER_TEST, len(self._rows)), False)
        rows = rows[self._untested(self._rows[rows])]
        _, entries = self._regions.look_up(self._space.regions(self._rows[rows]))
        shortfall = self._forecast.shortfall(self._rows[rows]) + _KNOWN_ROW * (entries == HAS_FIND)
        return np.asarray(rows[shortfall.argsort(kind="stable")[:n]])

    def _moves(self, n: int) -> tuple[Codes, Positions, Changes]:
        """Up to `n` moved parents, the row that each descends from, and what was changed."""
        if not (n and len(self._parents) and self._max_changes):
            none = np.empty((2, 0), np.intp)
            return self._rows[:0], none[0], Changes(none, none, np.empty((2, 0)))
        parents, population = _Parents(*self._parents.rows), self._population
        parent, changes = self._draw(parents, n * _DRAWN_PER_TEST)
        shift = (self._region_of.take(changes.new) - self._region_of.take(changes.old)).sum(axis=0)
        slots, entries = self._regions.look_up(parents.regions.take(parent) + shift)
        wanted = entries != HAS_FIND
        wanted[::_KNOWN_ONE_IN] = True
        short = np.flatnonzero(wanted & (changes.old[0] != changes.new[0]))

        # The shortlist, of one move for each new region, needs no whole inputs.
        worth = self._forecast.chance(changes.take(short)) ** _CAUTION
        worth *= self._regions.worth(entries.take(short))
        grades = (256 * np.log(worth + 1e-30)).astype(np.int16)  # these sort far faster
        order = grades.argsort(kind="stable")
        ranked = short.take(order)
        order = order[one_of_each(slots.take(ranked)) | (entries.take(ranked) == HAS_FIND)]
        order = order[-n * _SHORTLISTED_PER_TEST :]
        short, worth = short.take(order), worth.take(order)

        changes, origins = changes.take(short), parents.origins.take(parent.take(short))
        codes = parents.codes.take(parent.take(short), axis=0).astype(np.int32)
        for levels in changes.new[::-1]:  # where both name one column, the first holds
            codes[np.arange(len(short)), population.column_of[levels]] = population.code_of[levels]
        worth *= population.plausibility(codes, self._rows[origins])
        fresh = np.flatnonzero(self._untested(codes))
        best = fresh[np.argsort(-worth[fresh], kind="stable")[:n]]
        return codes[best], origins[best], changes.take(best)

    def _draw(self, parents: _Parents, count: int) -> tuple[Positions, Changes]:
        """Parents, spread over the rows, and for each a change of two columns."""
        rng, column_of, first = self._rng, self._population.column_of, self._space.first_levels
        older = max(len(parents.codes) - _MOST_PARENTS, 0)
        among = rng.choice(older, min(older, _MOST_PARENTS), replace=False)
        among = np.concatenate([among, np.arange(older, len(parents.codes))])
        finds = self._finds_by_row.take(parents.origins.take(among))
        weights = parents.promise.take(among) / (_CROWD * self._max_changes**2 + finds)
        weights[-(count // 16) :] *= _RECENT
        parent = draw(among, weights, count, rng)

        worth = self._level_worth.estimate(self._column_worth.estimate(0.2)[column_of])
        urn = draw(self._movable, (self._odds * worth**2)[self._movable], count, rng)
        new = urn.take(rng.integers(count, size=(2, count)))
        room = parents.room.take(parent)
        full = np.flatnonzero(room == 0)
        spare, origins = (part.take(parent.take(full)) for part in (parents.spare, parents.origins))
        new[1, full] = first.take(spare) + self._rows[origins, spare]
        column = column_of.take(new)
        old = parents.codes.take(parent * len(first) + column) + first.take(column)
        single = (room == 1) | ((room > 1) & (rng.random(count) < _SINGLE))
        new[1] = np.where(single | (column[0] == column[1]), old[1], new[1])
        return parent, Changes(old, new, parents.ends.take(parent, axis=0).T)

    def _untested(self, codes: Codes) -> NDArray[np.bool_]:
        slots = slots_of(self._space.keys(codes), _TESTED_BITS)
        return ~self._tested.take(slots) & one_of_each(slots)
