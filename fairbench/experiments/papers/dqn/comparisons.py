"""Tables I to V: the subjects, and the three methods on them. Then the controls."""

from collections.abc import Sequence
from itertools import product
from typing import Annotated, Any

import pandas as pd

import fairbench as fb
from fairbench.core.ranges import Count
from fairbench.experiments.papers.dqn import figures, published, summaries
from fairbench.experiments.papers.dqn.runs import (
    agent_of,
    searches,
    seconds_per_step,
    thinned,
    uniform,
    walks,
)
from fairbench.experiments.papers.dqn.subjects import (
    KINDS,
    TABLE,
    TABLES,
    recipe_of,
    subject,
    table_of,
)
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.parameters import Listed, scaled
from fairbench.experiments.papers.setups import Setup

Rewards = Annotated[tuple[float, float, float], None, "for a new find, a repeated one and a miss"]
Episodes = Annotated[int, Count(), "of each agent"]
Steps = Annotated[int, Count(), "in each episode"]
Repeats = Annotated[int, Count(1, 100), "runs of each kind, each with another seed and start"]
Tables = Annotated[Sequence[str], Listed(TABLE), "on which the models are trained"]
AequitasTests = Annotated[int | None, None, "of an Aequitas run; None for the published number"]
Draws = Annotated[int, None, "uniform ones, for each model"]
SGTests = Annotated[int, None, "of an SG run"]

REWARDS = (100, -3, -4)
EPISODES = scaled(tiny=2, quick=20, paper=200)
STEPS = scaled(tiny=20, quick=500, paper=500)
REPEATS = scaled(tiny=1, quick=3, paper=3)
_AEQUITAS_TESTS: int | None = scaled(tiny=40, quick=3000, paper=None)
_SG_TESTS = scaled(tiny=10, quick=1000, paper=1000)
_TABLES: Sequence[str] = scaled(tiny=("census",), quick=TABLES, paper=TABLES)

_COUNTED = "Mean ± standard deviation over seeds. The ratio is found / tests."
_SECONDS = "Our seconds are CPU seconds; the published are elapsed, on another machine."


@exhibit("Table I. The tables", table=summaries.tables, formats=summaries.FORMATS)
def table_1(setup: Setup, *, tables: Tables = TABLES) -> pd.DataFrame:
    """Each table's rows, attributes and number of possible inputs."""
    loaded = {table: table_of(setup, table) for table in tables}
    return pd.DataFrame(
        {"table": table, "rows": len(data), "attributes": len(data.space.sizes)}
        | {"domain size": float(data.space.size * len(data.space.variants))}
        for table, data in loaded.items()
    )


@exhibit(
    "Table II. The models under test",
    table=summaries.models,
    formats=summaries.FORMATS,
    note="Accuracy is on the training rows. The share is that of uniform draws which are "
    "discriminatory, with its exact 95% interval: the ratio of a search that does not steer.",
)
def table_2(
    setup: Setup,
    *,
    tables: Tables = _TABLES,
    draws: Draws = scaled(tiny=1000, quick=20_000, paper=100_000),
) -> pd.DataFrame:
    """Each model's accuracy, and how much of its input space is discriminatory."""
    pairs = _pairs(tables)
    runs = searches(setup, uniform, dict.fromkeys(pairs, draws), range(1))
    subjects = (subject(setup, *pair) for pair in pairs)
    accuracy = [(model.predict(data.features) == data.labels).mean() for model, data in subjects]
    return runs[["table", "model", "tests", "found"]].assign(accuracy=accuracy)


@exhibit(
    "Table III. Aequitas",
    table=summaries.method_table(published.AEQUITAS),
    formats=summaries.FORMATS,
    note=f"{_COUNTED} {_SECONDS}",
)
def table_3(
    setup: Setup,
    *,
    tables: Tables = _TABLES,
    tests: AequitasTests = _AEQUITAS_TESTS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """Fully directed Aequitas."""
    return _aequitas(setup, tables, tests, repeats)


@exhibit(
    "Table IV. SG",
    table=summaries.method_table(published.SG),
    formats=summaries.FORMATS,
    note=f"{_COUNTED} {_SECONDS}",
)
def table_4(
    setup: Setup,
    *,
    tables: Tables = _TABLES,
    tests: SGTests = _SG_TESTS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """SG, whose inputs share trees in batches."""
    return _sg(setup, tables, tests, repeats)


@exhibit(
    "Table V. DQN",
    table=summaries.method_table(published.DQN),
    figure=figures.learning_curves,
    formats=summaries.FORMATS,
    note=f"{_COUNTED} {_SECONDS} DQN's are estimated: the steps, times the cost of a step to one "
    "agent that searches alone for an episode. A curve is one seed.",
)
def table_5(
    setup: Setup,
    *,
    tables: Tables = _TABLES,
    rewards: Rewards = REWARDS,
    episodes: Episodes = EPISODES,
    steps: Steps = STEPS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """Algorithm 1 on each model, with its counts at ten points on the way."""
    return thinned(_timed_agents(setup, tables, rewards, episodes, steps, repeats), 10)


@exhibit(
    "Table V's multiples. DQN over the better of Aequitas and SG",
    table=summaries.gains,
    figure=figures.against_baselines,
    formats=summaries.FORMATS,
    note="Multiples are of means over seeds. The published ones are recomputed from the "
    "published counts. A dot is a seed, and a bar their mean.",
)
def gains(
    setup: Setup,
    *,
    tables: Tables = _TABLES,
    rewards: Rewards = REWARDS,
    episodes: Episodes = EPISODES,
    steps: Steps = STEPS,
    aequitas_tests: AequitasTests = _AEQUITAS_TESTS,
    sg_tests: SGTests = _SG_TESTS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """The runs of Tables III to V, side by side."""
    runs = {
        "aequitas": _aequitas(setup, tables, aequitas_tests, repeats),
        "sg": _sg(setup, tables, sg_tests, repeats),
        "dqn": thinned(_timed_agents(setup, tables, rewards, episodes, steps, repeats)),
    }
    named = [frame.assign(method=method) for method, frame in runs.items()]
    return pd.concat(named, ignore_index=True).drop(columns="episode")


@exhibit(
    "Controls. DQN against two walkers that learn nothing",
    table=summaries.controls,
    figure=figures.against_controls,
    formats=summaries.FORMATS,
    note="All three have the same starts, moves and number of steps. The staying walker takes back "
    "each step off a discriminatory input, and never starts over. A dot is a seed, and a bar "
    "their mean.",
)
def controls(
    setup: Setup,
    *,
    tables: Tables = _TABLES,
    rewards: Rewards = REWARDS,
    episodes: Episodes = EPISODES,
    steps: Steps = STEPS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """What the paper lacks: is the ratio owed to learning, and how far do the finds spread?"""
    agents = _agents(setup, tables, rewards, episodes, steps, repeats)
    blind = _on_each_model(setup, tables, {"random walker": False, "staying walker": True}, repeats)
    return thinned(pd.concat([walks(setup, blind, episodes=episodes, steps=steps), agents]))


def _pairs(tables: Sequence[str]) -> list[tuple[str, str]]:
    return list(product(tables, KINDS))


def _aequitas(setup: Setup, tables: Sequence[str], tests: int | None, repeats: int) -> pd.DataFrame:
    theirs = published.AEQUITAS.set_index(["table", "model"])["tests"]
    budgets = {
        pair: int(theirs.get(pair, 0)) if tests is None else tests for pair in _pairs(tables)
    }
    return searches(setup, fb.Aequitas(), budgets, range(repeats))


def _sg(setup: Setup, tables: Sequence[str], tests: int, repeats: int) -> pd.DataFrame:
    return searches(setup, fb.SG(), dict.fromkeys(_pairs(tables), tests), range(repeats))


def _agents(
    setup: Setup, tables: Sequence[str], rewards: Rewards, episodes: int, steps: int, repeats: int
) -> pd.DataFrame:
    agent = agent_of(episodes, steps, rewards=rewards)
    return walks(setup, _on_each_model(setup, tables, {"dqn": agent}, repeats))


def _on_each_model(
    setup: Setup, tables: Sequence[str], walkers: dict[str, Any], repeats: int
) -> dict[str, list[Any]]:
    """What `walks` takes, to run each of these walkers on each model with each seed."""
    return {
        table: [
            ({"table": table, "model": kind, "method": name}, recipe_of(setup, kind), walker, seed)
            for kind, (name, walker), seed in product(KINDS, walkers.items(), range(repeats))
        ]
        for table in tables
    }


def _timed_agents(
    setup: Setup, tables: Sequence[str], rewards: Rewards, episodes: int, steps: int, repeats: int
) -> pd.DataFrame:
    runs = _agents(setup, tables, rewards, episodes, steps, repeats)
    costs = seconds_per_step(setup, agent_of(episodes, steps, rewards=rewards), _pairs(tables))
    runs = runs.join(costs, on=["table", "model"])
    runs["cpu_seconds"] = runs["steps"] * runs.pop(costs.name)
    return runs.drop(columns="method")
