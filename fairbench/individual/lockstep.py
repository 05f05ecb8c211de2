"""`search_lockstep`: many DQN searches for little more than the cost of one."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any

from fairbench.core.budget import Budget
from fairbench.core.errors import InputError, show
from fairbench.core.ranges import Count, Seconds, Several
from fairbench.core.run import long_call
from fairbench.core.settings import checked
from fairbench.individual.methods.dqn import DQN, run_agents
from fairbench.individual.search import run_methods
from fairbench.individual.search_result import SearchResult
from fairbench.tables.dataset import Dataset


@long_call("search")
@checked
def search_lockstep(
    model: Any,
    data: Dataset,
    agents: DQN | Iterable[DQN],
    *,
    seeds: Annotated[Iterable[int], Several(Count(0))],
    max_tests: int | None = None,
    max_queries: int | None = None,
    max_seconds: Seconds = None,
) -> list[SearchResult]:
    """Run independent DQN agents side by side, which share their model calls.

    Args:
        model, data: as in `search`.
        agents: one agent for each seed, or a single one to repeat with every seed. They may differ
            in any setting but `steps`, `walkers`, `delay`, `hidden`, `memory`, `batch_size` and
            `device`.
        seeds: one for each agent, as in `range(5)`.
        max_tests, max_queries: the limits of each agent, as in `search`.
        max_seconds: the limit of the whole call.

    Returns:
        For each agent, what `search` gives with its seed; but the seconds are the whole call's.

    Example:
        >>> import fairbench as fb
        >>> data, agent = fb.load("german"), fb.DQN(episodes=1, steps=5)
        >>> results = fb.search_lockstep(fb.train(data, "dt"), data, agent, seeds=range(3))
        >>> [result.proposals for result in results]
        [5, 5, 5]
    """
    seeds = list(seeds)
    several = isinstance(agents, Iterable) and not isinstance(agents, str)
    listed: list[Any] = list(agents) if several else [agents] * len(seeds)  # type: ignore[arg-type]
    for agent in listed:
        if not isinstance(agent, DQN):
            raise InputError(f"Each agent must be a fb.DQN(...), not {show(agent)}.")
    if not 0 < len(listed) == len(seeds):
        raise InputError(
            f"Give one seed for each agent, and at least one; these are {len(listed):,} agents "
            f"and {len(seeds):,} seeds."
        )
    budget = Budget.of(max_tests, max_queries, max_seconds)
    return run_methods(model, data, listed, seeds, budget, partial(run_agents, listed))
