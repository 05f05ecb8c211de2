"""The oracle of any domain: it asks in batches, removes repeats, counts, and ends the method.

`individual/oracle.py` and `text/oracle.py` add what a method for tables or texts works with.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.messages import bare
from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, Stopped
from fairbench.individual.domain import Domain, Verdicts, selected
from fairbench.individual.ledger import Counts, Ledger

D = TypeVar("D", bound=Domain, covariant=True)
Arrays = tuple[NDArray[Any], ...]  # each proposal's `hit` and `new`, and then the domain's signals


class BaseOracle(Generic[D]):
    """A method's only way to the model. Once the search is over, each request raises `Stopped`.

    Args:
        run: its budget holds for this oracle alone, even if others share the run.
        stage: the name under which it reports progress.

    Attributes:
        criterion: what counts as discrimination.
        domain, ledger, pacer: for the engine. A method has no need of them.
    """

    def __init__(self, domain: D, run: Run, stage: str = "search") -> None:
        if (limit := run.budget.max_queries) is not None and limit < domain.cost():
            raise InputError(
                f"One test takes {domain.cost():,} queries, for an input and its twins, and the "
                f"budget has room for {limit:,}. Raise ",
                bare("max_queries"),
                ".",
            )
        self.domain, self.criterion = domain, domain.criterion
        domain.model.needs_answers = False  # the domain counts the inputs that get no answer
        self.ledger = Ledger(domain, run, stage)
        self.pacer = Pacer(run, domain.row_width, domain.first_batch)

    @property
    def counts(self) -> Counts:
        """The seconds, tests, found, regions, proposals, refound and queries so far."""
        return self.ledger.counts

    @property
    def spent(self) -> float:
        """The share of the budget that is used, from 0 to 1."""
        return self.ledger.spent

    @property
    def tests_left(self) -> float:
        """About how many more tests the limits on tests and queries allow; inf without any."""
        tests, queries = self.ledger.left
        return min(tests, queries / self.domain.cost())

    @property
    def batch_size(self) -> int:
        """How many inputs the next model call judges."""
        return max(self.pacer.rows // self.domain.group_size, 1)

    def record(self, name: str, value: Any) -> None:
        """Keep a number, a text or a frame under `name` in the result's `details`."""
        self.ledger.details[name] = value

    def give_up(self) -> None:
        """End the search as stalled, for a method that can tell sooner than the ledger."""
        self.ledger.stopped_by = self.ledger.stopped_by or "stall"

    def check(self) -> None:
        """End the method if the search is over. For long work that asks the model nothing."""
        if not self.ledger.room(1, midway=True):
            raise self._stopped()

    def judge(self, inputs: NDArray[Any], *, scored: bool = False, midway: bool = False) -> Arrays:
        """Judge inputs against their twins. An input that was judged before costs nothing.

        Args:
            midway: see `Ledger.room`. A search that always passes it never ends as stalled.
        """
        parts: list[Arrays] = []
        while len(inputs) or not parts:
            batch = inputs[: self.batch_size]
            (part,) = judge_together([self], [batch], scored=scored, midway=midway or bool(parts))
            if part is None:
                raise self._stopped()
            parts.append(part)
            inputs = inputs[len(part[0]) :]
        return parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))

    def ask(
        self,
        question: Callable[[Any], NDArray[Any]],
        inputs: NDArray[Any],
        *,
        cost: int = 1,
        rows: int = 1,
        midway: bool = False,
    ) -> NDArray[Any] | None:
        """The model's answers outside any test, at `cost` queries an input. None for no input.

        Args:
            question: gives the model's answers for a batch of `inputs`.
            rows: how many rows it makes of each input.
        """
        ledger, answers = self.ledger, list[NDArray[Any]]()
        cost *= self.domain.model.samples
        while ledger.room(cost, midway=midway or bool(answers)):
            if not len(inputs):
                return None
            size = int(min(max(self.pacer.rows // rows, 1), ledger.left[1] / cost))
            batch, inputs = inputs[:size], inputs[size:]
            ledger.queries += cost * len(batch)
            with self.pacer.timing(len(batch) * rows):
                answers.append(question(batch))
            ledger.add_effort(0)
            ledger.report()
            if not len(inputs):
                return answers[0] if len(answers) == 1 else np.concatenate(answers)
        raise self._stopped()

    def _stopped(self) -> Stopped:
        assert self.ledger.stopped_by is not None
        return Stopped(self.ledger.stopped_by)


def judge_together(
    oracles: Sequence[BaseOracle[Domain]],
    batches: Sequence[NDArray[Any]],
    *,
    scored: bool = False,
    midway: bool = False,
) -> list[Arrays | None]:
    """Judge one batch for each oracle in a single model call. They share a domain and a run.

    An oracle's arrays are shorter than its batch where its budget ran out, and are None if its
    search has ended.
    """
    domain, ledgers = oracles[0].domain, [oracle.ledger for oracle in oracles]
    inputs = batches[0] if len(batches) == 1 else np.concatenate(batches)
    keys, cost = domain.keys(inputs), domain.cost(scored=scored)

    admitted: list[tuple[NDArray[np.intp], NDArray[np.bool_]] | None] = []
    is_new, starts = np.zeros(len(inputs), dtype=bool), [0]
    for ledger, batch in zip(ledgers, batches, strict=True):
        start, entry = starts[-1], None
        if room := ledger.room(cost, midway=midway):
            entry = _, first = ledger.admit(keys[start : start + len(batch)], room)
            is_new[start : start + len(first)] = first
        admitted.append(entry)
        starts.append(start + len(batch))

    if len(new := is_new.nonzero()[0]):
        fresh = inputs if len(new) == len(inputs) else inputs.take(new, axis=0)
        resampled = domain.model.record.resampled
        try:
            with oracles[0].pacer.timing(len(inputs) * domain.group_size):
                verdicts = domain.judge(fresh, scored=scored)
        except InputError as error:
            # These inputs are numbered but not judged, so a method that catches this cannot go on.
            for ledger in ledgers:
                ledger.stopped_by, ledger.run.failure = "stall", error
            raise
        ledgers[0].queries += domain.model.record.resampled - resampled
        _distribute(verdicts, domain, ledgers, new.searchsorted(starts))

    outcomes = [
        entry and ledger.add_proposals(*entry)
        for ledger, entry in zip(ledgers, admitted, strict=True)
    ]
    ledgers[0].report()
    return outcomes


def _distribute(
    verdicts: Verdicts, domain: Domain, ledgers: Sequence[Ledger], bounds: NDArray[np.intp]
) -> None:
    """Hand each ledger its verdicts: those from `bounds[i]` up to `bounds[i + 1]`."""
    found = verdicts.hit.nonzero()[0]
    regions = domain.regions(verdicts.finds) if len(found) else np.empty(0, np.uint64)
    if len(ledgers) == 1:
        ledgers[0].add_tests(verdicts, regions)
        return
    tests, hits = (
        [slice(*ends) for ends in pairwise(cuts.tolist())]
        for cuts in (bounds, found.searchsorted(bounds))
    )
    queries, hit, signals, finds = verdicts
    for ledger, tested, among in zip(ledgers, tests, hits, strict=True):
        if tested.start < tested.stop:
            some = selected(finds, among) if among.start < among.stop else domain.no_verdicts.finds
            part = Verdicts(queries[tested], hit[tested], tuple(s[tested] for s in signals), some)
            ledger.add_tests(part, regions[among])
