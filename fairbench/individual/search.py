"""`search`: where else does the model discriminate?"""

from typing import Any

from fairbench.core.budget import Budget
from fairbench.individual.engine import Method, run
from fairbench.individual.methods import resolve
from fairbench.individual.search_result import SearchResult
from fairbench.tables.dataset import Dataset


def search(
    model: Any,
    data: Dataset,
    method: str | Method = "frontier",
    *,
    max_tests: int | None = None,
    max_queries: int | None = None,
    max_seconds: float | None = None,
    seed: int = 0,
) -> SearchResult:
    """Generate inputs whose decision changes when only protected attributes do.

    Args:
        method: a method's name, its settings object, or a function of `(oracle, rng)`.
        max_tests, max_queries, max_seconds: the search ends at the first limit that it reaches.
            With none given, at 100,000 tests or 10 million queries. It also ends when the space
            is used up, or when the method stops reaching new inputs.
    """
    chosen = resolve(method)
    budget = Budget.of(max_tests, max_queries, max_seconds)
    (result,) = run(
        model, data, [chosen], [seed], budget, lambda oracles, rngs: chosen(oracles[0], rngs[0])
    )
    return result
