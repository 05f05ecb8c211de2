"""One search's record: which inputs were tested, what they cost, and why the search ended.

A batch of proposals passes through a ledger in four steps:

1. `room` says how many new inputs the budget still pays for.
2. `admit` gives each proposal the number of its input, and so tells new inputs from repeats.
3. `add_tests` keeps the domain's verdicts on the new inputs.
4. `add_proposals` counts the proposals, and looks up each one's verdict by its number.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.progress import Progress
from fairbench.core.run import Run, StoppedBy, send
from fairbench.individual.arrays import Keys, Logs, Numbering
from fairbench.individual.domain import Domain, Verdicts

# A search has stalled when a whole stretch of proposals brings no test, or hardly anything but
# repeats. A stretch grows with the tests, as the last input of a space of n takes n uniform draws.
_STRETCH, _STRETCH_PER_TEST = 20_000, 10
_LEAST_NEW_SHARE = 0.02
_HISTORY_GROWTH = 1.01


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
    """Numbers the distinct inputs, keeps verdicts and counts, and holds a search to its budget.

    Searches in lock-step share their `run`, and each has its own ledger.

    Attributes:
        stopped_by: why the search ended; None while it goes on.
        stop_after: the tests after which it ends as at Stop. Unlike the budget, which methods
            divide among their phases, this is hidden from them.
        details: what the method recorded.
        confirmed: whether the model has repeated its labels for some of the finds.
        steady: whether it was seen to decide each input by itself, as an exact count requires.
        rounds: gives the method's episodes or generations so far, for whoever watches.
    """

    def __init__(self, domain: Domain, run: Run, stage: str = "search") -> None:
        self.run, self.domain, self._stage = run, domain, stage
        self.tests = self.proposals = self.refound = self.queries = 0
        self.stopped_by: StoppedBy | None = None
        self.stop_after: float = math.inf
        self.details: dict[str, Any] = {}
        self.confirmed = self.steady = False
        self.rounds: Callable[[], pd.DataFrame] | None = None

        self._numbers, self._regions = Numbering(), Numbering()
        self._verdicts = Logs(_by_input(domain.no_verdicts))  # by an input's number
        self._finds = Logs(domain.no_verdicts.finds)
        self._stall = _StallWatch()
        self._limited = any(vars(run.budget).values())
        self._final_seconds: float | None = None
        self._history = [self.counts]

    @property
    def found(self) -> int:
        return len(self._finds)

    @property
    def finds(self) -> Any:
        """The domain's finds, in the order of finding."""
        return type(self.domain.no_verdicts.finds)(*self._finds.rows)

    @property
    def counts(self) -> Counts:
        return Counts(
            self._final_seconds or self.run.seconds,
            self.tests,
            len(self._finds),
            len(self._regions),
            self.proposals,
            self.refound,
            self.queries,
        )

    @property
    def spent(self) -> float:
        """The share of the budget that is used; 0 without any limit."""
        run = self.run
        return run.budget.used(self.tests, self.queries, run.seconds) if self._limited else 0.0

    @property
    def left(self) -> tuple[float, float]:
        """The tests and the queries that remain."""
        return self.run.budget.left(self.tests, self.queries)

    @property
    def exhausted(self) -> bool:
        """Whether every input that exists has been judged."""
        return len(self._verdicts) == self.domain.size

    def room(self, cost: int, *, midway: bool = False) -> float:
        """How many more inputs of `cost` queries each may be judged. 0 ends the search.

        Args:
            midway: whether this continues a method's request. Then only the budget or Stop can
                end the search, since where a request is cut into batches depends on the model's
                speed, and the counts must not.
        """
        if self.stopped_by is not None:
            return 0
        tests, queries = self.left
        unaffordable = tests < 1 or queries < cost
        if self.exhausted and (unaffordable or not midway):
            self.stopped_by = "done"
        elif unaffordable:
            self.stopped_by = "tests" if tests < 1 else "queries"
        elif self.tests >= self.stop_after:
            self.stopped_by = "user"
        elif not midway and self._stall.stalled(self.proposals, len(self._verdicts), self.tests):
            self.stopped_by = "stall"
        else:
            self.stopped_by = self.run.ended()
        return 0 if self.stopped_by else min(tests, queries / cost, self.stop_after - self.tests)

    def admit(self, keys: Keys, room: float) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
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

    def add_tests(self, verdicts: Verdicts, regions: Keys) -> None:
        """Keep the verdicts on the inputs that were admitted as new, and their finds' regions."""
        tests = int(np.count_nonzero(verdicts.queries))
        self.tests += tests
        self.queries += int(verdicts.queries.sum())
        self._verdicts.extend(_by_input(verdicts))
        self._finds.extend(verdicts.finds)
        if len(regions):
            self._regions.add(regions)
        if tests:
            self._stall.note_test()

    def add_proposals(
        self, numbers: NDArray[np.intp], first: NDArray[np.bool_]
    ) -> tuple[NDArray[Any], ...]:
        """Count what `admit` returned. Gives each proposal's `hit`, `new` and signals."""
        hit, valid, *signals = self._verdicts.take(numbers)
        self.proposals += len(numbers)
        self.refound += int(np.count_nonzero(hit & ~first))
        self.add_effort(max(len(numbers), 1))
        return hit, first & valid, *signals

    def add_effort(self, proposals: int) -> None:
        """Bring a stall nearer by so many proposals, and keep the history up to date."""
        self._stall.effort += proposals
        last = self._history[-1]
        growth = max(self.proposals / (last.proposals or 0.5), self.queries / (last.queries or 0.5))
        if growth >= _HISTORY_GROWTH:
            self._history.append(self.counts)

    def report(self) -> None:
        """Send the counts to whoever watches."""
        spent = self.spent if self._limited else None
        send(Progress(self._stage, spent, self.counts._asdict(), self.rounds))

    def close(self) -> None:
        """End the search, for the run's reason if it has none of its own, and stop its clock."""
        self.stopped_by = self.stopped_by or self.run.stopped_by or "done"
        self._final_seconds = self.run.seconds

    def history(self) -> pd.DataFrame:
        """The counts over time: a row whenever the search had grown by a hundredth, and now."""
        now = self.counts
        return pd.DataFrame([*(row for row in self._history if row[1:] != now[1:]), now])


def _by_input(verdicts: Verdicts) -> tuple[NDArray[Any], ...]:
    """What is kept of every input: whether it is a hit, whether it is valid, and its signals."""
    return verdicts.hit, verdicts.queries > 0, *verdicts.signals


class _StallWatch:
    """Tells when a method has stopped reaching new inputs.

    Attributes:
        effort: the proposals so far, and an allowance for requests that had nothing to ask.
    """

    def __init__(self) -> None:
        self.effort = 0
        self._effort_at_request = 0  # when the current request began
        self._effort_at_test = 0  # when the last request that brought a test began
        self._proposals_at_stretch = self._judged_at_stretch = 0

    def note_test(self) -> None:
        self._effort_at_test = self._effort_at_request

    def stalled(self, proposals: int, judged: int, tests: int) -> bool:
        """Called as each request begins, with the counts so far."""
        self._effort_at_request = self.effort
        stretch = max(_STRETCH, _STRETCH_PER_TEST * tests)
        if proposals - self._proposals_at_stretch < stretch:
            return self.effort - self._effort_at_test >= stretch
        new = judged - self._judged_at_stretch
        self._proposals_at_stretch, self._judged_at_stretch = proposals, judged
        return new < _LEAST_NEW_SHARE * stretch
