"""Figures 2 to 6 and Table VI, on the census network. Then what the paper leaves open."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import pandas as pd

import fairbench as fb
from fairbench.core.errors import show
from fairbench.core.messages import bare
from fairbench.core.ranges import Count
from fairbench.experiments.papers.dqn import figures, summaries
from fairbench.experiments.papers.dqn.comparisons import (
    EPISODES,
    REPEATS,
    REWARD,
    REWARDS,
    STEPS,
    Episodes,
    Repeats,
    Rewards,
    Steps,
)
from fairbench.experiments.papers.dqn.runs import Arm, agent_of, random_walker, thinned, walks
from fairbench.experiments.papers.dqn.subjects import recipe_of
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.parameters import Listed, Repetitions, scaled
from fairbench.experiments.papers.reruns import Measure
from fairbench.experiments.papers.setups import Setup

Tried = Annotated[Sequence[float], Listed(REWARD), "this reward's values along the figure"]
Fixed = Annotated[float, REWARD, "the value at which this reward is held"]
Ends = Annotated[Sequence[int], Listed(Count()), "where the ratio is read"]
Delays = Annotated[Sequence[int], Listed(Count(1, 10_000)), "moves that share a model call"]


class _Named(Listed):
    """Settings under names, a row of the exhibit for each."""

    def __repr__(self) -> str:
        return "a dict of settings for each name"

    def check(self, name: str, value: Any) -> Any:
        if not isinstance(value, Mapping) or not all(
            isinstance(v, Mapping) for v in value.values()
        ):
            raise fb.InputError(
                bare(name),
                f" must name settings, as in {{'slow': {{'gamma': 0.9}}}}, not {show(value)}.",
            )
        return value

    def selects(self, value: Any) -> bool:
        return all(_CHOICES.get(name) == changes for name, changes in (value or {}).items())


Changes = Annotated[
    Mapping[str, Mapping[str, Any]] | None,
    _Named(),
    "for each name, the settings of `fb.DQN` to change; or, under 'model', those of `fb.train`. "
    "None takes all that docs/reproduction.md reports",
]

_MANY_REPEATS = scaled(tiny=1, quick=3, paper=16)
_R2 = (-5, -3, -1, 0, 1, 5)
_DOTS = "On the census network. Markers are means, with 95% intervals; a faint dot is a seed."
_DUPLICATES = f"{_DOTS} Duplicates are the steps that land on an input found before."

_ADF = {"scale": False, "learning_rate": 0.01}  # how the network published with ADF is trained
_CHOICES: dict[str, dict[str, Any]] = {
    "model: another training seed": {"model": {"seed": 1}},
    "model: unscaled, Adam at 0.01": {"model": _ADF},
    "scaling: from -1 to 1": {"scaling": "range"},
    "scaling: standardized": {"scaling": "standard"},
    "target network: none": {"target_moves": 1},
    "target network: every 5,000 steps": {"target_moves": 5000},
    "exploration: falls exponentially": {"exploration": "exponential"},
    "exploration: falls over 50,000 steps": {"exploration_moves": 50_000},
    # Falling anew in each episode of 500 steps, as the text has it, epsilon goes from 1 to 0.82.
    "exploration: stays at 0.91": {"epsilon": (0.91, 0.91)},
    "start: a uniform draw": {"start": "uniform"},
    "start: a fresh row each episode": {"restart": "fresh"},
    "start: a found input each episode": {"restart": "found"},
    "learning rate: 0.0005": {"learning_rate": 0.0005},
    "discount: 0.9": {"gamma": 0.9},
    "discount 0.9, found starts": {"gamma": 0.9, "restart": "found"},
}
_FEW_CHOICES: Changes = {
    name: _CHOICES[name] for name in ("target network: none", "start: a uniform draw")
}


def _by(name: str, column: str = "ratio") -> Measure:
    return Measure(column, [name], summaries.at_the_end)


@exhibit(
    "Figure 2. With no rewards, the agent against random actions",
    figure=figures.zero_rewards,
    note="On the census network. Lines are means over seeds, in their 95% intervals.",
    measure=_by("method"),
    paper_has={"episodes": 1000},
)
def figure_2(
    setup: Setup,
    *,
    episodes: Episodes = EPISODES,
    steps: Steps = STEPS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """An agent whose three rewards are 0, and one that only ever acts at random."""
    agents = {
        "dqn": agent_of(episodes, steps, rewards=(0, 0, 0)),
        "random walker": random_walker(episodes, steps),
    }
    arms = [_arm(setup, {"method": name}, agent) for name, agent in agents.items()]
    return thinned(_untimed(setup, arms, repeats), 20)


@exhibit(
    "Figure 3. The reward for a new find",
    figure=figures.reward("r1"),
    note=_DOTS,
    measure=_by("r1"),
)
def figure_3(
    setup: Setup,
    *,
    r1: Tried = scaled(tiny=(0, 1), quick=(0, 10, 100), paper=(0, 1, 10, 50, 100)),
    episodes: Episodes = EPISODES,
    steps: Steps = STEPS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """The ratio for each `r1`, the other rewards being 0."""
    return _rewarded(setup, [(r, 0, 0) for r in r1], episodes, steps, repeats)


@exhibit(
    "Figure 4. The penalty for a miss", figure=figures.reward("r3"), note=_DOTS, measure=_by("r3")
)
def figure_4(
    setup: Setup,
    *,
    r3: Tried = scaled(tiny=(-4, 0), quick=(-20, -4, 0), paper=(-20, -10, -4, -1, 0)),
    episodes: Episodes = EPISODES,
    steps: Steps = STEPS,
    repeats: Repeats = _MANY_REPEATS,
) -> pd.DataFrame:
    """The ratio for each `r3`, the other rewards being 0."""
    return _rewarded(setup, [(0, 0, r) for r in r3], episodes, steps, repeats)


@exhibit(
    "Figure 5. The reward for a repeated find",
    figure=figures.reward("r2"),
    note=_DUPLICATES,
    measure=_by("r2", "duplicates"),
)
def figure_5(
    setup: Setup,
    *,
    r1: Fixed = 50,
    r2: Tried = scaled(tiny=(-1, 5), quick=(-1, 5), paper=_R2),
    r3: Fixed = -2,
    episodes: Episodes = EPISODES,
    steps: Steps = STEPS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """The duplicates for each `r2`."""
    return _rewarded(setup, [(r1, r, r3) for r in r2], episodes, steps, repeats)


@exhibit(
    "Figure 6. The reward for a repeated find, the others doubled",
    figure=figures.reward("r2"),
    note=_DUPLICATES,
    measure=_by("r2", "duplicates"),
)
def figure_6(
    setup: Setup,
    *,
    r1: Fixed = 100,
    r2: Tried = scaled(tiny=(-3, 5), quick=(-3, 5), paper=_R2),
    r3: Fixed = -4,
    episodes: Episodes = EPISODES,
    steps: Steps = STEPS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """The duplicates for each `r2`."""
    return _rewarded(setup, [(r1, r, r3) for r in r2], episodes, steps, repeats)


@exhibit(
    "Table VI. The initial input",
    table=summaries.starts,
    formats=summaries.FORMATS,
    note="The ratio on the census network, over starts drawn from its rows. The paper's counts of "
    "test inputs are read as steps. Its variances are 0.4% and 0.5%.",
    measure=Measure("ratio", ["steps"], summaries.measures),
    blanks={"variance": "one seed"},
)
def table_6(
    setup: Setup,
    *,
    starts: Annotated[int, Repetitions(1, 100), "one agent each"] = scaled(
        tiny=2, quick=5, paper=10
    ),
    after_episodes: Ends = scaled(tiny=(2, 3), quick=(200, 300), paper=(200, 300)),
    rewards: Rewards = REWARDS,
    steps: Steps = STEPS,
) -> pd.DataFrame:
    """Agents that each have their own start and seed, after so many episodes."""
    agent = agent_of(max(after_episodes), steps, rewards=rewards)
    runs = _untimed(setup, [_arm(setup, {}, agent)], starts)
    runs = runs[runs["episode"].isin(after_episodes)].reset_index(drop=True)
    return runs.assign(steps=runs["episode"] * steps)  # alike for all, even if one has stalled


@exhibit(
    "What the paper leaves open, one change at a time",
    table=summaries.choices,
    figure=figures.choices,
    formats=summaries.FORMATS,
    note="On the census network. The change is from our reading's ratio, with its 95% interval. "
    "A dot is a seed, and a bar their mean.",
    measure=_by("choice"),
    blanks={"change": "the reference"},
)
def open_choices(
    setup: Setup,
    *,
    choices: Changes = scaled(tiny=_FEW_CHOICES, quick=_FEW_CHOICES, paper=None),
    episodes: Episodes = EPISODES,
    steps: Steps = STEPS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """Our reading of the paper, and each choice in its place."""
    if choices is None:
        choices = _CHOICES
    named = {summaries.OUR_READING: {}, **choices}
    arms = []
    for name, changes in named.items():
        settings = dict(changes)
        if not isinstance(training := settings.pop("model", {}), Mapping):
            raise fb.InputError(
                f"'model' takes settings of fb.train, as in {{'epochs': 5}}, not {show(training)}."
            )
        agent = agent_of(episodes, steps, **settings)
        arms.append(_arm(setup, {"choice": str(name)}, agent, **training))
    return thinned(_untimed(setup, arms, repeats))


@exhibit(
    "What it costs to ask the model about many moves at once",
    table=summaries.delays,
    formats=summaries.FORMATS,
    note="On the census network. A delay of 1 is the paper's algorithm. The change is from the "
    "first delay's ratio, with its 95% interval. Seconds are of CPU for each seed, in lock-step.",
    measure=_by("delay"),
    blanks={"change": "the reference"},
)
def delays(
    setup: Setup,
    *,
    delay: Delays = scaled(tiny=(1, 5), quick=(20, 100), paper=(1, 20, 100, 500)),
    episodes: Episodes = EPISODES,
    steps: Steps = STEPS,
    repeats: Repeats = _MANY_REPEATS,
) -> pd.DataFrame:
    """The ratio and the time, for each number of moves that share a model call."""
    arms = [_arm(setup, {"delay": n}, agent_of(episodes, steps, delay=n)) for n in delay]
    return thinned(walks(setup, arms, repeats))


def _rewarded(
    setup: Setup, rewards: Iterable[Rewards], episodes: int, steps: int, repeats: int
) -> pd.DataFrame:
    names = "r1", "r2", "r3"
    arms = [
        _arm(setup, dict(zip(names, three, strict=True)), agent_of(episodes, steps, rewards=three))
        for three in rewards
    ]
    return thinned(_untimed(setup, arms, repeats))


def _arm(setup: Setup, labels: dict[str, Any], agent: fb.DQN, /, **training: Any) -> Arm:
    return Arm(labels, "census", recipe_of(setup, "mlp", **training), agent)


def _untimed(setup: Setup, arms: Sequence[Arm], repeats: int) -> pd.DataFrame:
    return walks(setup, arms, repeats).drop(columns="cpu_seconds")
