"""Running a search: set up the oracles, let the method loose, and gather the results."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from fairbench.core.budget import Budget
from fairbench.core.errors import InputError, check_count
from fairbench.core.interrupts import despite_interrupt
from fairbench.core.intervals import exact_interval
from fairbench.core.run import Run, StoppedBy
from fairbench.core.settings import settings_of
from fairbench.individual.confirming import confirmed, with_queries
from fairbench.individual.judge import Judge
from fairbench.individual.ledger import Finished, Ledger
from fairbench.individual.oracle import Oracle
from fairbench.individual.search_result import SearchResult
from fairbench.models.adapter import Model
from fairbench.tables.dataset import Dataset, roles_of

Method = Callable[[Oracle, np.random.Generator], object]
Driver = Callable[[Sequence[Oracle], Sequence[np.random.Generator]], object]
R = TypeVar("R", bound=SearchResult)


class Metered(Protocol):
    """An oracle of any kind, as the engine sees it."""

    _ledger: Ledger

    def record(self, name: str, value: Any) -> None: ...


def run(
    model: Any,
    data: Dataset,
    methods: Sequence[Method],
    seeds: Sequence[int],
    budget: Budget,
    drive: Driver,
) -> list[SearchResult]:
    """One result per method. `drive` runs them all, each on its own oracle and generator."""
    for seed in seeds:
        check_count("seed", seed, 0)
    clock = Run(budget.max_seconds)
    judge = Judge(Model(model, data), data.space)
    check_cost(budget, len(judge.variants))
    oracles = [Oracle(judge, data, Ledger(budget, clock, data.space.size)) for _ in methods]

    def results(unless_ended: StoppedBy) -> list[SearchResult]:
        runs = zip(oracles, methods, seeds, strict=True)
        return [_result(oracle, method, seed, unless_ended) for oracle, method, seed in runs]

    def go() -> None:
        if data.space.size == 1:  # nothing to steer, and no method need provide for that
            for oracle in oracles:
                oracle.test(oracle.rows[:1])
        else:
            drive(oracles, [np.random.default_rng(seed) for seed in seeds])

    try:
        reached = supervise(go, oracles, results)
    except InputError as error:
        if isinstance(error.partial, SearchResult):  # the failed batch, and the hunt for its cause
            uncounted = judge.model.record.rows - error.partial.queries
            error.partial = with_queries(error.partial, uncounted)
        raise
    return [confirmed(result, judge.model) for result in reached]


def check_cost(budget: Budget, queries: int) -> None:
    """Refuse a budget that does not pay for one test of so many queries."""
    if budget.max_queries is not None and budget.max_queries < queries:
        raise InputError(
            f"One test takes {queries:,} queries, for an input and its twins. "
            f"Raise max_queries from {budget.max_queries:,} to at least that."
        )


def supervise(
    go: Callable[[], object], oracles: Sequence[Metered], results: Callable[[StoppedBy], list[R]]
) -> list[R]:
    """Run methods, on tables or on texts, and keep what they reached however they end."""
    try:
        with suppress(Finished):
            go()
        if failure := oracles[0]._ledger.failure:
            raise failure
    except KeyboardInterrupt:
        return results("user")
    except InputError as error:
        for oracle in oracles:
            oracle.record("error", str(error))
        partial = results("stall")
        error.partial = partial[0] if len(partial) == 1 else partial
        raise
    return despite_interrupt(lambda: results("done"))[0]


def method_name(method: object) -> str:
    """A function's name, or a settings object's class name in lower case."""
    return getattr(method, "__name__", None) or type(method).__name__.lower()


def _result(oracle: Oracle, method: Method, seed: int, unless_ended: StoppedBy) -> SearchResult:
    ledger, space, data, model = oracle._ledger, oracle.space, oracle._data, oracle._judge.model
    found = ledger.found  # after an interrupt, the logs may be a batch ahead of the ledger
    codes, variants = oracle._inputs.rows[:found], oracle._variants.rows[:found]
    codes[:, space.protected] = space.variants.take(variants[:, 0], axis=0)
    inputs = space.decode(codes)
    labels = np.concatenate(oracle._labels or [np.empty((0, 2), dtype=object)])[:found]

    interval = None
    if oracle._confidence is not None and not ledger.exhausted:
        # The distinct draws are a sample without replacement, for which this is on the safe side.
        lower, upper = exact_interval(found, ledger.tests, oracle._confidence)
        interval = float(lower), float(upper)
    elif oracle._confidence is not None and ledger.tests:
        interval = found / ledger.tests, found / ledger.tests

    settings = model.settings() | roles_of(data) | vars(ledger.budget)
    twins, data_hash = space.with_variants(inputs, variants[:, 1]), data.hash
    counts = ledger.counts
    return SearchResult(
        guarantee="none" if interval is None else "exact" if ledger.exhausted else "estimated",
        stopped_by=ledger.stopped_by or unless_ended,
        settings=settings | {"method": settings_of(method)},
        seed=seed,
        data_hash=data_hash,
        notes=data.notes,
        caveat=model.proxy_warning(),
        method=method_name(method),
        inputs=inputs,
        twins=twins,
        labels=pd.Series(labels[:, 0], name="label"),
        twin_labels=pd.Series(labels[:, 1], name="twin label"),
        history=ledger.history(counts),
        exhaustive=ledger.exhausted,
        interval=interval,
        confidence=oracle._confidence,
        details=oracle._details,
        **counts._asdict(),
    )
