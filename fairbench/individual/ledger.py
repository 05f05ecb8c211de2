"""One search's books: what was tested, what it cost, and when the search has to end."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.budget import Budget
from fairbench.core.errors import InputError
from fairbench.core.progress import Progress
from fairbench.core.run import Run, StoppedBy, send
from fairbench.individual.arrays import Keys, Log, Numbering

# A search has stalled when a whole stretch of proposals brings no test, or hardly anything but
# repeats. A stretch grows with the tests, as the last input of a space of n takes n uniform draws.
_STRETCH, _STRETCH_PER_TEST = 20_000, 10
_LEAST_NEW_SHARE = 0.02
_HISTORY_GROWTH = 1.01


class Finished(BaseException):
    """Ends a method from inside the oracle. It is no Exception, so that no method swallows it."""


class Counts(NamedTuple):
    """A search so far. `SearchResult` defines each count."""

    seconds: float
    tests: int
    found: int
    regions: int
    proposals: int
    refound: int
    queries: int


class Ledger:
    """Numbers the distinct inputs, keeps the counts, and holds the search to its budget.

    It sees inputs and regions only as 64-bit keys. `size` is how many inputs exist, if known.
    """

    def __init__(self, budget: Budget, clock: Run, size: int | None = None) -> None:
        self.budget, self.clock = budget, clock
        self.tests = self.found = self.proposals = self.refound = self.queries = 0
        self.stopped_by: StoppedBy | None = None
        self.failure: InputError | None = None  # of the model, in the middle of a test
        self.hits = Log(bool)  # by an input's number
        self.rounds: Callable[[], pd.DataFrame] | None = None  # the method's, for whoever watches
        self._size = size
        self._numbers, self._regions = Numbering(), Numbering()
        self.idle = 0  # proposals since the last new input
        self._stretch_start = 0, 0  # the proposals, and the inputs judged
        self._history = [self.counts]

    @property
    def counts(self) -> Counts:
        regions = len(self._regions)
        asked = self.proposals, self.refound, self.queries
        return Counts(self.clock.seconds, self.tests, self.found, regions, *asked)

    @property
    def spent(self) -> float:
        """The share of the budget that is used."""
        return self.budget.used(self.tests, self.queries, self.clock.seconds)

    @property
    def exhausted(self) -> bool:
        """Whether every input that exists has been judged."""
        return len(self.hits) == self._size

    def room(self, cost: int, *, midway: bool = False) -> float:
        """How many more inputs of `cost` queries each may be judged. 0 sets `stopped_by`.

        `midway` through a method's request, only a budget ends the search: where a request is cut
        into batches depends on the model's speed, and the counts must not.
        """
        tests, queries = self.budget.left(self.tests, self.queries)
        if self.stopped_by is not None:
            return 0
        spent = tests < 1 or queries < cost
        if self.exhausted and (spent or not midway):
            self.stopped_by = "done"
        elif spent:
            self.stopped_by = "tests" if tests < 1 else "queries"
        elif not midway and self._stalled():
            self.stopped_by = "stall"
        else:
            self.stopped_by = self.clock.ended()
        return 0 if self.stopped_by else min(tests, queries / cost)

    def _stalled(self) -> bool:
        stretch = max(_STRETCH, _STRETCH_PER_TEST * self.tests)
        proposals, judged = self._stretch_start
        if self.proposals - proposals < stretch:
            return self.idle >= stretch
        self._stretch_start = self.proposals, len(self.hits)
        return len(self.hits) - judged < _LEAST_NEW_SHARE * stretch

    def admit(self, keys: Keys, room: float) -> tuple[NDArray[Any], NDArray[Any]]:
        """Number the proposals, up to the last new input that has room.

        Returns each admitted proposal's number, and whether it is the first of its input.
        """
        if len(keys) <= room:
            return self._numbers.add(keys)
        limit, parts, done = len(self._numbers) + int(room), [], 0
        while done < len(keys) and (left := limit - len(self._numbers)):
            parts.append(self._numbers.add(keys[done : done + left]))
            done += left
        numbers, first = zip(*parts, strict=True)
        return np.concatenate(numbers), np.concatenate(first)

    def book(self, hit: NDArray[np.bool_], queries: NDArray[np.intp], regions: Keys) -> None:
        """Enter the verdicts on the new inputs. `regions` has one key for each that is a hit."""
        self.hits.extend(hit)
        tests = int(np.count_nonzero(queries))
        self.tests += tests
        self.found += len(regions)
        self.queries += int(queries.sum())
        if len(regions):
            self._regions.add(regions)
        self.refound -= len(regions)  # `settle` counts every hit, and these are no repeats
        if tests:
            self.idle = 0

    def settle(self, numbers: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Count the admitted proposals, once their new inputs are booked. Returns their hits."""
        hit: NDArray[np.bool_] = self.hits.rows.take(numbers)
        self.proposals += len(numbers)
        self.refound += int(np.count_nonzero(hit))
        self.idle += max(len(numbers), 1)
        self.mark()
        return hit

    def mark(self) -> None:
        """Add a row to the history, if the search has grown by a hundredth since the last."""
        last = self._history[-1]
        if max(self.proposals / (last.proposals or 0.5), self.queries / (last.queries or 0.5)) >= (
            _HISTORY_GROWTH
        ):
            self._history.append(self.counts)

    def report(self) -> None:
        """Send the counts to whoever watches."""
        send(Progress("search", self.spent, self.counts._asdict(), self.rounds))

    def history(self, now: Counts) -> pd.DataFrame:
        """The counts over time, from the start up to `now`."""
        earlier = [row for row in self._history if row[1:] != now[1:]]
        return pd.DataFrame([*earlier, now])
