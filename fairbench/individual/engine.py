"""Running a search in any domain: run the method, confirm its finds, and keep what it reached."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.individual.base_oracle import BaseOracle
from fairbench.individual.confirming import confirm
from fairbench.individual.domain import Domain
from fairbench.individual.ledger import Ledger
from fairbench.individual.oracle import Oracle
from fairbench.models.adapter import Model
from fairbench.models.confirmation import STEADY_QUERIES, check_steady, is_steady
from fairbench.models.record import SAMPLED_ROWS

Method = Callable[[Oracle, np.random.Generator], object]
R = TypeVar("R")
AnyOracle = TypeVar("AnyOracle", bound=BaseOracle[Domain])


def supervise(
    oracles: Sequence[AnyOracle],
    work: Callable[[], object],
    conclude: Callable[[], list[R]],
    last_check: Callable[[AnyOracle], None] | None = None,
) -> list[R]:
    """The results of `work` on oracles that share a run, however it ends.

    Args:
        conclude: gives a result for each oracle. If the model fails, the error has them as its
            `partial`; a single one without the list.
        last_check: asks the model whatever else an oracle's result depends on.
    """
    ledgers = [oracle.ledger for oracle in oracles]
    run = ledgers[0].run
    with run.until_failed():
        work()
    for ledger in ledgers:
        ledger.close()

    # Confirming comes after the search, and so changes nothing that the search finds.
    for oracle in oracles:
        if run.failure is None and oracle.ledger.stopped_by != "user":
            run.stopped_by = None
            with run.until_failed():
                confirm(oracle)
                if last_check is not None:
                    last_check(oracle)
            oracle.ledger.stopped_by = run.stopped_by or oracle.ledger.stopped_by

    if run.failure is not None:
        for oracle in oracles:
            oracle.record("error", str(run.failure))
        if len(oracles) == 1:  # the failed batch, and those that traced its cause, count too
            ledgers[0].queries = max(ledgers[0].queries, oracles[0].domain.model.record.rows)
    results = run.insist(conclude)
    run.finish(lambda: results if len(results) > 1 else results[0])
    return results


def try_steadiness(oracle: BaseOracle[Domain], rows: pd.DataFrame) -> None:
    """Refuse a model that answers at random or by its batch, if the budget has room to check."""
    ledger, model = oracle.ledger, oracle.domain.model
    record, before = model.record, model.record.rows
    if model.random and ledger.left[1] >= min(record.largest, SAMPLED_ROWS):
        ledger.steady = is_steady(model, rows) and not record.unsettled_tests
    elif model.deterministic or ledger.left[1] >= STEADY_QUERIES:
        check_steady(model, rows)
        ledger.steady = "repeats" not in record.notes
    ledger.queries += record.rows - before


def open_tests(model: Model) -> dict[str, Any]:
    """The fields of a `PairsResult` on the tests that showed neither a pair nor the lack of one."""
    return {"unanswered": model.record.unanswered_tests, "unsettled": model.record.unsettled_tests}


def search_fields(ledger: Ledger, method: object, seed: int) -> dict[str, Any]:
    """The fields of a `SearchResult` that are the same in every domain."""
    return (
        ledger.counts._asdict()
        | open_tests(ledger.domain.model)
        | {
            "method": method_name(method),
            "seed": seed,
            "stopped_by": ledger.stopped_by,
            "history": ledger.history(),
            "details": ledger.details,
        }
    )


def method_name(method: object) -> str:
    """A function's name, or a settings object's class name in lower case."""
    return getattr(method, "__name__", None) or type(method).__name__.lower()


def check_method(method: Callable[..., object]) -> None:
    """Refuse a callable that cannot run as `method(oracle, rng)`."""
    for function in (method, type(method).__call__):
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            raise InputError(
                "A search method is a plain function, without yield or async. "
                "Hand its inputs to oracle.test."
            )
    try:
        inspect.signature(method).bind("oracle", "rng")
    except TypeError:
        raise InputError("A search method takes two arguments: method(oracle, rng).") from None
