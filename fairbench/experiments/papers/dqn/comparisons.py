"""Tables I to V: the subjects, and the three methods on them. Then the controls."""

from collections.abc import Sequence
from itertools import product
from typing import Annotated

import pandas as pd

import fairbench as fb
from fairbench.core.ranges import Count, Number, Several
from fairbench.experiments.papers.dqn import figures, published, summaries
from fairbench.experiments.papers.dqn.runs import (
    Arm,
    agent_of,
    random_walker,
    searches,
    stays,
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
from fairbench.experiments.papers.parameters import Listed, Repetitions, scaled
from fairbench.experiments.papers.reruns import Measure
from fairbench.experiments.papers.setups import Setup

REWARD = Number(-1e6, 1e6)
Rewards = Annotated[
    tuple[float, float, float], Several(REWARD, 3), "for a new find, a repeated one and a miss"
]
Episodes = Annotated[int, Count(), "of each agent"]
Steps = Annotated[int, Count(), "in each episode"]
Repeats = Annotated[int, Repetitions(1, 100), "runs of each kind, each with another seed and start"]
Delay = Annotated[
    int, Count(1, 10_000), "moves that share a model call; 1 is the paper's, and slow"
]
Tables = Annotated[Sequence[str], Listed(TABLE), "on which the models are trained"]
AequitasTests = Annotated[int | None, Count(), "of an Aequitas run; None for the published number"]
Draws = Annotated[int, Count(), "uniform ones, for each model"]
SGTests = Annotated[int, Count(), "of an SG run"]

REWARDS = (100, -3, -4)
DELAY = fb.DQN.delay
EPISODES = scaled(tiny=2, quick=200, paper=200)
STEPS = scaled(tiny=20, quick=500, paper=500)
REPEATS = scaled(tiny=1, quick=3, paper=10)
_AEQUITAS_TESTS: int | None = scaled(tiny=40, quick=None, paper=None)
_SG_TESTS = scaled(tiny=10, quick=1000, paper=1000)
_TABLES: Sequence[str] = scaled(tiny=("census",), quick=TABLES, paper=TABLES)

_BY_MODEL = Measure("ratio", summaries.PAIR, summaries.at_the_end)
_BY_METHOD = Measure("ratio", [*summaries.PAIR, "method"], summaries.at_the_end)
_COUNTED = "Mean ± standard deviation over seeds. The ratio is found / tests."
_SECONDS = (
    "Seconds are not comparable with the published: ours are CPU seconds of rewrites that ask the "
    "model in batches, and theirs are elapsed, for other programs on another machine."
)
_CORRECTED = "The published ratio of {} is our correction, from the paper's counts; it prints {}."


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
    draws: Draws = scaled(tiny=1000, quick=100_000, paper=100_000),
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
    note=f"{_COUNTED} {_SECONDS} {_CORRECTED.format('census lr and credit lr', '5% and 4%')}",
    measure=_BY_MODEL,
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
    note=f"{_COUNTED} {_SECONDS} {_CORRECTED.format('census lr and credit lr', '0.82% and 0.74%')}",
    measure=_BY_MODEL,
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
    note=f"{_COUNTED} {_SECONDS} The seeds run in lock-step, and share their seconds. A curve is "
    "one seed.",
    measure=_BY_MODEL,
    paper_has={"delay": 1},
)
def table_5(
    setup: Setup,
    *,
    tables: Tables = _TABLES,
    rewards: Rewards = REWARDS,
    episodes: Episodes = EPISODES,
    steps: Steps = STEPS,
    delay: Delay = DELAY,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """Algorithm 1 on each model, with its counts at ten points on the way."""
    agent = agent_of(episodes, steps, rewards=rewards, delay=delay)
    return thinned(_on_each_model(setup, tables, agent, repeats), 10)


@exhibit(
    "Table V's multiples. DQN over the better of Aequitas and SG",
    table=summaries.gains,
    figure=figures.against_baselines,
    formats=summaries.FORMATS,
    note="Multiples are of means over seeds, and the ratio's has its 95% interval. The published "
    "row is as printed. Its 8.87 and 9.07 rest on misprinted cells of Tables III and IV; by the "
    f"paper's own counts they are 5.41 and 4.91. {_SECONDS} A dot is a seed, and a bar their mean.",
    measure=_BY_METHOD,
    paper_has={"delay": 1},
)
def gains(
    setup: Setup,
    *,
    tables: Tables = _TABLES,
    rewards: Rewards = REWARDS,
    episodes: Episodes = EPISODES,
    steps: Steps = STEPS,
    delay: Delay = DELAY,
    aequitas_tests: AequitasTests = _AEQUITAS_TESTS,
    sg_tests: SGTests = _SG_TESTS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """The runs of Tables III to V, side by side."""
    agent = agent_of(episodes, steps, rewards=rewards, delay=delay)
    runs = {
        "aequitas": _aequitas(setup, tables, aequitas_tests, repeats),
        "sg": _sg(setup, tables, sg_tests, repeats),
        "dqn": thinned(_on_each_model(setup, tables, agent, repeats)),
    }
    return _by_method(runs)


@exhibit(
    "Controls. DQN against two walkers that learn nothing",
    table=summaries.controls,
    figure=figures.against_controls,
    formats=summaries.FORMATS,
    note="All three have the same starts, moves and number of steps. The staying walker takes back "
    "each step off a discriminatory input, and never starts over. Its lead is over DQN's ratio, "
    "with the 95% interval. A dot is a seed, and a bar their mean.",
    measure=_BY_METHOD,
)
def controls(
    setup: Setup,
    *,
    tables: Tables = _TABLES,
    rewards: Rewards = REWARDS,
    episodes: Episodes = EPISODES,
    steps: Steps = STEPS,
    delay: Delay = DELAY,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """What the paper lacks: is the ratio owed to learning, and how far do the finds spread?"""
    agent = agent_of(episodes, steps, rewards=rewards, delay=delay)
    runs = {
        "dqn": thinned(_on_each_model(setup, tables, agent, repeats)),
        "staying walker": stays(setup, _pairs(tables), episodes * steps, repeats),
        "random walker": thinned(
            _on_each_model(setup, tables, random_walker(episodes, steps), repeats)
        ),
    }
    return _by_method(runs).drop(columns="cpu_seconds")


def _pairs(tables: Sequence[str]) -> list[tuple[str, str]]:
    return list(product(tables, KINDS))


def _aequitas(setup: Setup, tables: Sequence[str], tests: int | None, repeats: int) -> pd.DataFrame:
    theirs = published.AEQUITAS.set_index(["table", "model"])["tests"]
    budgets = {pair: tests or int(theirs.loc[pair]) for pair in _pairs(tables)}
    return searches(setup, fb.Aequitas(), budgets, range(repeats))


def _sg(setup: Setup, tables: Sequence[str], tests: int, repeats: int) -> pd.DataFrame:
    return searches(setup, fb.SG(), dict.fromkeys(_pairs(tables), tests), range(repeats))


def _on_each_model(
    setup: Setup, tables: Sequence[str], agent: fb.DQN, repeats: int
) -> pd.DataFrame:
    arms = [
        Arm({"table": table, "model": kind}, table, recipe_of(setup, kind), agent)
        for table, kind in _pairs(tables)
    ]
    return walks(setup, arms, repeats)


def _by_method(runs: dict[str, pd.DataFrame]) -> pd.DataFrame:
    named = [frame.assign(method=method) for method, frame in runs.items()]
    return pd.concat(named, ignore_index=True).drop(columns="episode")
