"""`search_lockstep`: many DQN searches for little more than the cost of one."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from fairbench.core.budget import Budget
from fairbench.core.errors import InputError, show
from fairbench.individual.engine import run
from fairbench.individual.methods.dqn import DQN, run_agents
from fairbench.individual.search_result import SearchResult
from fairbench.tables.dataset import Dataset


def search_lockstep(
    model: Any,
    data: Dataset,
    agents: DQN | Iterable[DQN],
    *,
    seeds: Iterable[int],
    max_tests: int | None = None,
    max_queries: int | None = None,
    max_seconds: float | None = None,
) -> list[SearchResult]:
    """Run independent DQN agents side by side, with one model call a step for them all.

    Each result is what `search` gives for that agent and seed, but for its seconds: those are
    the whole call's.

    Args:
        agents: one agent for each seed, or a single one to repeat with every seed. They may differ
            in any setting but `steps`, `walkers`, `hidden`, `memory`, `batch_size` and `device`.
        max_tests, max_queries: the limits of each agent, as in `search`.
        max_seconds: the limit of the whole call.
    """
    if not isinstance(seeds, Iterable):
        raise InputError(f"seeds must list the seeds, as in range(5), not {show(seeds)}.")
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
    return run(model, data, listed, seeds, budget, partial(run_agents, listed))
