"""`search`: where else does the model discriminate?"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.budget import Budget
from fairbench.core.intervals import exact_interval
from fairbench.core.ranges import Count, Seconds, Seed, Tolerance
from fairbench.core.run import Run, long_call
from fairbench.core.settings import checked, settings_of
from fairbench.individual.arrays import Positions
from fairbench.individual.confirming import remarks
from fairbench.individual.engine import Method, search_fields, supervise, try_steadiness
from fairbench.individual.methods import resolve
from fairbench.individual.oracle import Oracle
from fairbench.individual.pairs import people_of
from fairbench.individual.search_result import SearchResult, with_table
from fairbench.individual.table_domain import TableDomain
from fairbench.individual.twin_limit import default_seconds, time_note
from fairbench.models.adapter import table_for
from fairbench.tables.dataset import Dataset, roles_of
from fairbench.tables.decision_words import favorable_answers

Driver = Callable[[Sequence[Oracle], Sequence[np.random.Generator]], object]

_UNCHECKED = "The count is not exact, since the model was not seen to decide each input by itself."
_TRIED = 2000  # inputs drawn, so that enough are valid to try the model on
_DEFAULT_BUDGET = Budget.of(None, None, None)


@long_call("search")
@checked
def search(
    model: Any,
    data: Dataset,
    method: str | Method = "frontier",
    *,
    tolerance: Tolerance = None,
    max_tests: int | None = None,
    max_queries: int | None = None,
    max_seconds: Seconds = None,
    seed: Seed = 0,
    stop_after: Annotated[int | None, Count()] = None,
) -> SearchResult:
    """Generate inputs whose decision changes when only protected attributes do.

    The search ends at the first limit that it reaches; with none given, at 100,000 tests or 10
    million queries, and after 20 seconds if an input has over 1,000 twins. It also ends when the
    space is used up, or when the method stops reaching new inputs.

    Args:
        model: a fitted estimator, a torch module, a function of a DataFrame, or a `Model`.
        data: the table, whose columns' levels span the space that is searched.
        method: a method's name, its settings object, or a function of `(oracle, rng)`.
        tolerance: compare scores in place of decisions, as in `flips`. An input is then found if
            its variants' scores span more than this, and its pair is their two extremes.
        max_tests: the most distinct inputs to judge.
        max_queries: the most rows to give the model, in place of the model's own limit.
        max_seconds: the most time to take.
        seed: fixes the result, unless the search ends by time.
        stop_after: end after so many tests, as Stop would. The method still plans for the whole
            budget, so this gives the finds of a stopped search again.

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

    def drive(oracles: Sequence[Oracle], rngs: Sequence[np.random.Generator]) -> None:
        oracles[0].ledger.stop_after = stop_after or math.inf
        chosen(oracles[0], rngs[0])

    return run_methods(model, data, [chosen], [seed], budget, drive, tolerance)[0]


def run_methods(
    model: Any,
    data: Dataset,
    methods: Sequence[Method],
    seeds: Sequence[int],
    budget: Budget,
    drive: Driver,
    tolerance: float | None = None,
) -> list[SearchResult]:
    """One result for each method. `drive` runs them all, each on its own oracle and generator."""
    data = table_for(model, data)
    queries = budget.stated_queries and budget.stated_queries * len(methods)
    domain, unlimited = TableDomain.of(model, data, tolerance, queries), budget == _DEFAULT_BUDGET
    run = Run(replace(budget, max_seconds=default_seconds(data)) if unlimited else budget)
    oracles = [Oracle(domain, data, run) for _ in methods]

    def work() -> None:
        if data.space.size == 1:  # so that no method has to handle a space of one input
            for oracle in oracles:
                oracle.test(oracle.rows[:1])
        else:
            drive(oracles, [np.random.default_rng(seed) for seed in seeds])

    def last_check(oracle: Oracle) -> None:
        speaks_for_the_space = oracle.ledger.exhausted or oracle.confidence is not None
        if speaks_for_the_space and oracle.ledger.stopped_by != "time":
            drawn = data.space.decode(data.space.sample(_TRIED, np.random.default_rng(0)))
            if (valid := data.space.allows(drawn)).any():
                try_steadiness(oracle, drawn[valid])

    def conclude() -> list[SearchResult]:
        cut_short = unlimited and oracles[0].ledger.stopped_by == "time"
        notes = (*data.notes, time_note(data)) if cut_short else data.notes
        searches = zip(oracles, methods, seeds, strict=True)
        return [with_table(_result(data, notes, *search), data) for search in searches]

    return supervise(oracles, work, conclude, last_check)


def _result(
    data: Dataset, notes: Sequence[str], oracle: Oracle, method: Method, seed: int
) -> SearchResult:
    ledger, model = oracle.ledger, oracle.domain.model
    finds, interval, caveat = ledger.finds, _interval(oracle), model.proxy_warning()
    inputs, twins = oracle.domain.frames(finds)
    complete = ledger.exhausted and ledger.steady
    if ledger.exhausted and not complete:
        notes = (*notes, _UNCHECKED)
    settings = oracle.domain.settings() | roles_of(data) | vars(ledger.run.budget)
    return SearchResult(
        guarantee="none" if interval is None else "exact" if complete else "estimated",
        settings=settings | {"method": settings_of(method)},
        data_hash=data.hash,
        notes=(*notes, *remarks(oracle, on_proxies=not caveat)),
        caveat=caveat,
        inputs=inputs,
        twins=twins,
        labels=pd.Series(finds.label, name="label"),
        twin_labels=pd.Series(finds.twin_label, name="twin label"),
        favorable=() if model.as_scores else favorable_answers(data, finds.label, finds.twin_label),
        exhaustive=ledger.exhausted,
        interval=interval,
        confidence=oracle.confidence,
        **people_of(data, inputs, *_near_matches(oracle)),
        **search_fields(ledger, method, seed),
    )


def _near_matches(oracle: Oracle) -> tuple[Positions, Positions]:
    """The finds and the table's rows that share their unprotected levels with one of the others."""
    if not oracle.ledger.found:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    finds, rows = (pd.Index(oracle.space.keys(c)) for c in (oracle.ledger.finds.codes, oracle.rows))
    matched = finds.get_indexer(rows)  # no two finds share a key
    return np.unique(matched[matched >= 0]), np.flatnonzero(matched >= 0)


def _interval(oracle: Oracle) -> tuple[float, float] | None:
    """Bounds on the discriminatory share of the space, if the method drew uniformly."""
    found, tests = oracle.ledger.found, oracle.ledger.tests
    if oracle.confidence is None:
        return None
    if oracle.ledger.exhausted and oracle.ledger.steady:
        return (found / tests, found / tests) if tests else None
    # The distinct draws are a sample without replacement, for which this is on the safe side.
    lower, upper = exact_interval(found, tests, oracle.confidence)
    return float(lower), float(upper)
