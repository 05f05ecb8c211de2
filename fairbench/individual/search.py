"""`search`: where else does the model discriminate?"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.budget import Budget
from fairbench.core.intervals import exact_interval
from fairbench.core.ranges import Seconds, Seed
from fairbench.core.run import Run, long_call
from fairbench.core.settings import checked, settings_of
from fairbench.individual.confirming import remarks
from fairbench.individual.engine import Method, search_fields, supervise
from fairbench.individual.methods import resolve
from fairbench.individual.oracle import Oracle
from fairbench.individual.search_result import SearchResult
from fairbench.individual.table_domain import TableDomain
from fairbench.models.adapter import Model
from fairbench.tables.dataset import Dataset, roles_of

Driver = Callable[[Sequence[Oracle], Sequence[np.random.Generator]], object]


@long_call("search")
@checked
def search(
    model: Any,
    data: Dataset,
    method: str | Method = "frontier",
    *,
    max_tests: int | None = None,
    max_queries: int | None = None,
    max_seconds: Seconds = None,
    seed: Seed = 0,
) -> SearchResult:
    """Generate inputs whose decision changes when only protected attributes do.

    The search ends at the first limit that it reaches; with none given, at 100,000 tests or 10
    million queries. It also ends when the space is used up, or when the method stops reaching new
    inputs.

    Args:
        model: a fitted estimator, a torch module, a function of a DataFrame, or a `Model`.
        data: the table, whose columns' levels span the space that is searched.
        method: a method's name, its settings object, or a function of `(oracle, rng)`.
        max_tests: the most distinct inputs to judge.
        max_queries: the most rows to give the model.
        max_seconds: the most time to take.
        seed: fixes the result, unless the search ends by time.

    Returns:
        The discriminatory inputs, each with a twin, and the counts of the search.

    Example:
        >>> import fairbench as fb
        >>> def lender(rows):
        ...     return rows["month"] < 12 + 12 * (rows["sex"] == "male")
        >>> result = fb.search(lender, fb.load("german"), max_tests=500)
        >>> result.tests, result.stopped_by
        (500, 'tests')
        >>> bool(result.inputs["month"].between(12, 23).all())
        True
    """
    chosen = resolve(method)
    budget = Budget.of(max_tests, max_queries, max_seconds)
    (result,) = run_methods(
        model, data, [chosen], [seed], budget, lambda oracles, rngs: chosen(oracles[0], rngs[0])
    )
    return result


def run_methods(
    model: Any,
    data: Dataset,
    methods: Sequence[Method],
    seeds: Sequence[int],
    budget: Budget,
    drive: Driver,
) -> list[SearchResult]:
    """One result for each method. `drive` runs them all, each on its own oracle and generator."""
    run, domain = Run(budget), TableDomain(Model(model, data), data.space)
    oracles = [Oracle(domain, data, run) for _ in methods]

    def work() -> None:
        if data.space.size == 1:  # nothing to steer, and no method need provide for that
            for oracle in oracles:
                oracle.test(oracle.rows[:1])
        else:
            drive(oracles, [np.random.default_rng(seed) for seed in seeds])

    def conclude() -> list[SearchResult]:
        return [_result(data, *search) for search in zip(oracles, methods, seeds, strict=True)]

    return supervise(oracles, work, conclude)


def _result(data: Dataset, oracle: Oracle, method: Method, seed: int) -> SearchResult:
    ledger, model = oracle.ledger, oracle.domain.model
    finds, interval, caveat = ledger.finds, _interval(oracle), model.proxy_warning()
    inputs, twins = oracle.domain.frames(finds)
    settings = model.settings() | roles_of(data) | vars(ledger.run.budget)
    return SearchResult(
        guarantee="none" if interval is None else "exact" if ledger.exhausted else "estimated",
        settings=settings | {"method": settings_of(method)},
        data_hash=data.hash,
        notes=(*data.notes, *remarks(oracle, on_proxies=not caveat)),
        caveat=caveat,
        inputs=inputs,
        twins=twins,
        labels=pd.Series(finds.label, name="label"),
        twin_labels=pd.Series(finds.twin_label, name="twin label"),
        exhaustive=ledger.exhausted,
        interval=interval,
        confidence=oracle.confidence,
        **search_fields(ledger, method, seed),
    )


def _interval(oracle: Oracle) -> tuple[float, float] | None:
    """Bounds on the discriminatory share of the space, if the method drew uniformly."""
    found, tests = oracle.ledger.found, oracle.ledger.tests
    if oracle.confidence is None:
        return None
    if oracle.ledger.exhausted:
        return (found / tests, found / tests) if tests else None
    # The distinct draws are a sample without replacement, for which this is on the safe side.
    lower, upper = exact_interval(found, tests, oracle.confidence)
    return float(lower), float(upper)
