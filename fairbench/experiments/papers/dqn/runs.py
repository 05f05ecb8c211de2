"""The exhibits' runs, of walkers and of searches, as flat frames."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import fairbench as fb
from fairbench.core.errors import unknown
from fairbench.core.run import Run
from fairbench.core.settings import declared
from fairbench.experiments.papers.dqn.subjects import Recipe, model_of, recipe_of, table_of
from fairbench.experiments.papers.dqn.walkers import staying_paths
from fairbench.experiments.papers.measuring import timed
from fairbench.experiments.papers.setups import Setup
from fairbench.individual.oracle import Oracle

COUNTS = ["proposals", "tests", "found", "refound", "regions", "queries"]

# What an experiment may change in an agent. The others fix how many moves it makes.
_OPEN = sorted(
    declared(fb.DQN).keys() - {"episodes", "steps", "walkers", "patience", "trial_steps"}
)


class Arm(NamedTuple):
    """An agent on a model, and the columns that name it in the runs."""

    labels: dict[str, Any]
    table: str
    recipe: Recipe
    agent: fb.DQN


def agent_of(episodes: int, steps: int, /, **changes: Any) -> fb.DQN:
    """The paper's agent, which never gives up early."""
    for name in changes:
        if name not in _OPEN:
            raise unknown("changeable DQN setting", name, _OPEN)
    return fb.DQN(episodes=episodes, steps=steps, patience=None, trial_steps=None, **changes)


def random_walker(episodes: int, steps: int) -> fb.DQN:
    """An agent that only ever acts at random, and so needs no more than the least network."""
    unused = {"hidden": (), "memory": 1, "batch_size": 1, "delay": 500}
    return agent_of(episodes, steps, epsilon=(1, 1), **unused)


def walks(setup: Setup, arms: Sequence[Arm], repeats: int) -> pd.DataFrame:
    """The counts so far after each episode, for each arm and seed. Equal seeds start alike."""
    grid = [
        {"data": table_of(setup, table), "recipe": recipe, "agent": agent, "repeats": repeats}
        for _, table, recipe, agent in arms
    ]
    return _labeled([arm.labels for arm in arms], setup.sweep(_walk, grid)["value"])


def _walk(data: fb.Dataset, recipe: Recipe, agent: fb.DQN, repeats: int) -> pd.DataFrame:
    model, episodes = model_of(data, recipe), agent.episodes or 1
    search = partial(fb.search_lockstep, model, data, agent, max_tests=episodes * agent.steps)
    results, seconds = timed(lambda: search(seeds=range(repeats)))
    Run().check()
    # An agent that has stalled keeps its last counts.
    index = pd.RangeIndex(1, episodes + 1, name="episode")
    added = [result.details["episodes"].set_index("episode")[COUNTS] for result in results]
    totals = {seed: part.reindex(index, fill_value=0).cumsum() for seed, part in enumerate(added)}
    runs = pd.concat(totals, names=["seed"]).reset_index()
    return runs.assign(cpu_seconds=seconds / repeats * runs["episode"] / episodes)


def stays(setup: Setup, pairs: Sequence[tuple[str, str]], steps: int, repeats: int) -> pd.DataFrame:
    """The staying walker's counts on each (table, model), for each seed."""
    shared = {"steps": steps, "repeats": repeats}
    grid = [{"data": table_of(setup, t), "recipe": recipe_of(setup, k)} | shared for t, k in pairs]
    labels = [{"table": table, "model": kind} for table, kind in pairs]
    return _labeled(labels, setup.sweep(_stay, grid)["value"])


def _stay(data: fb.Dataset, recipe: Recipe, steps: int, repeats: int) -> pd.DataFrame:
    model, rows = model_of(data, recipe), []
    for seed, path in enumerate(staying_paths(model, data, steps, repeats)):
        result = fb.search(model, data, partial(_follow, path), max_tests=steps)
        rows.append({"seed": seed} | {name: getattr(result, name) for name in COUNTS})
    Run().check()
    return pd.DataFrame(rows)


def _follow(path: Any, oracle: Oracle, rng: np.random.Generator) -> None:
    oracle.test(path)


def _labeled(labels: Sequence[dict[str, Any]], frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    pairs = zip(labels, frames, strict=True)
    named = [frame.assign(**names)[[*names, *frame]] for names, frame in pairs]
    return pd.concat(named, ignore_index=True).rename(columns={"proposals": "steps"})


def thinned(runs: pd.DataFrame, points: int = 1) -> pd.DataFrame:
    """The rows of so many evenly spaced episodes, the last among them."""
    kept = np.ceil(np.arange(1, points + 1) * runs["episode"].max() / points)
    return runs[runs["episode"].isin(kept)].reset_index(drop=True)


def searches(
    setup: Setup, method: Any, tests: Mapping[tuple[str, str], int], seeds: range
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
    data: fb.Dataset, recipe: Recipe, method: Any, tests: int, seed: int
) -> dict[str, Any]:
    model = model_of(data, recipe)
    fb.search(model, data, method, max_tests=2)  # so that loading libraries is not on the clock
    result, seconds = timed(lambda: fb.search(model, data, method, max_tests=tests, seed=seed))
    return {"counts": {name: getattr(result, name) for name in COUNTS} | {"cpu_seconds": seconds}}


def uniform(oracle: Oracle, rng: np.random.Generator) -> None:
    """Test uniform draws."""
    while True:
        oracle.test(oracle.space.sample(4096, rng))
