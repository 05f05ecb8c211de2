"""The exhibits' runs, of walkers and of searches, as flat frames."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import fairbench as fb
from fairbench.core.errors import unknown
from fairbench.experiments.papers.dqn.subjects import Recipe, model_of, recipe_of, table_of
from fairbench.experiments.papers.dqn.walkers import COUNTS, walk_agents, walk_blindly
from fairbench.experiments.papers.measuring import timed
from fairbench.experiments.papers.setups import Setup
from fairbench.individual.oracle import Oracle

# What an experiment may change in an agent. The other settings are the same for all in lock-step.
_OPEN = (
    *("rewards", "gamma", "epsilon", "exploration_moves", "exploration", "start", "restart"),
    *("stride", "scaling", "learning_rate", "target_moves"),
)

Labels = dict[str, Any]  # the columns that name a walker in the runs


def agent_of(episodes: int, steps: int, **changes: Any) -> fb.DQN:
    """The paper's agent, which never gives up early."""
    for name in changes:
        if name not in _OPEN:
            raise unknown("setting that agents here may differ in, called", name, _OPEN)
    return fb.DQN(episodes=episodes, steps=steps, patience=None, trial_steps=None, **changes)


def walks(
    setup: Setup, by_table: Mapping[str, Sequence[tuple[Labels, Recipe, Any, int]]], **length: int
) -> pd.DataFrame:
    """The counts so far after each episode, for each (labels, model, walker, seed) of each table.

    A walker is a DQN agent. Given `episodes` and `steps`, it is a control instead: True for the
    staying walker, and False for the random one. Equal seeds start alike.
    """
    grid = [
        {"data": table_of(setup, table), "walkers": [walker[1:] for walker in walkers], **length}
        for table, walkers in by_table.items()
    ]
    frames = []
    for walkers, counts in zip(by_table.values(), setup.sweep(_walk, grid)["value"], strict=True):
        names = pd.DataFrame([labels | {"seed": seed} for labels, _, _, seed in walkers])
        frames.append(names.join(counts.set_index("walker")))
    return pd.concat(frames, ignore_index=True).rename(columns={"proposals": "steps"})


def _walk(data: fb.Dataset, walkers: Sequence[Any], **length: int) -> pd.DataFrame:
    return walk_blindly(data, walkers, **length) if length else walk_agents(data, walkers)


def thinned(runs: pd.DataFrame, points: int = 1) -> pd.DataFrame:
    """The rows of so many evenly spaced episodes, the last among them."""
    kept = np.ceil(np.arange(1, points + 1) * runs["episode"].max() / points)
    return runs[runs["episode"].isin(kept)].reset_index(drop=True)


def searches(
    setup: Setup, method: Any, tests: Mapping[tuple[str, str], int | None], seeds: range
) -> pd.DataFrame:
    """A method's counts and CPU seconds on each (table, model), with so many tests at most."""
    data = {table: table_of(setup, table) for table, _ in tests}
    names = [{"table": t, "model": kind, "seed": seed} for t, kind in tests for seed in seeds]
    grid = [
        {"data": data[table], "recipe": recipe_of(setup, kind), "method": method}
        | {"tests": most, "seed": seed}
        for (table, kind), most in tests.items()
        for seed in seeds
    ]
    counts = pd.DataFrame(list(setup.sweep(_timed_search, grid)["counts"]))
    return pd.DataFrame(names).join(counts.rename(columns={"proposals": "steps"}))


def _timed_search(
    data: fb.Dataset, recipe: Recipe, method: Any, tests: int | None, seed: int
) -> dict[str, Any]:
    model = model_of(data, recipe)
    fb.search(model, data, method, max_tests=2)  # so that loading libraries is not on the clock
    result, seconds = timed(lambda: fb.search(model, data, method, max_tests=tests, seed=seed))
    return {"counts": {name: getattr(result, name) for name in COUNTS} | {"cpu_seconds": seconds}}


def seconds_per_step(setup: Setup, agent: fb.DQN, pairs: Sequence[tuple[str, str]]) -> pd.Series:
    """What a step costs one agent that searches alone, timed over its first episode."""
    first = searches(setup, replace(agent, episodes=1), dict.fromkeys(pairs), range(1))
    first = first.set_index(["table", "model"])
    return (first["cpu_seconds"] / first["steps"]).rename("seconds_per_step")


def uniform(oracle: Oracle, rng: np.random.Generator) -> None:
    """Test uniform draws."""
    while True:
        oracle.test(oracle.space.sample(4096, rng))
