"""Figures 2 to 6 and Table VI, on the census network. Then what the paper leaves open."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from fairbench.core.errors import InputError, check_count, show
from fairbench.experiments.papers.dqn import figures, summaries
from fairbench.experiments.papers.dqn.comparisons import REPEATS, REWARDS, STEPS, Rewards
from fairbench.experiments.papers.dqn.measuring import (
    Labels,
    agent_of,
    listed,
    seeds_of,
    thinned,
    walks,
)
from fairbench.experiments.papers.dqn.subjects import recipe_of
from fairbench.experiments.papers.exhibits import exhibit, scaled
from fairbench.experiments.papers.setups import Setup

_EPISODES = scaled(tiny=2, quick=8, paper=200)
_R2 = (-5, -3, -1, 0, 1, 5)
_DOTS = "On the census network. A dot is a seed, and the line joins their means."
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
_SLOW_CHOICES = {"model: unscaled, 200 epochs": {"model": _ADF | {"epochs": 200}}}


@exhibit(
    "Figure 2. With no rewards, the agent against random actions",
    figure=figures.zero_rewards,
    note="On the census network. Lines are means over seeds, in a band from the lowest to the "
    "highest.",
)
def figure_2(
    setup: Setup,
    *,
    episodes: int = scaled(tiny=2, quick=16, paper=1000),
    steps: int = STEPS,
    repeats: int = REPEATS,
) -> pd.DataFrame:
    """An agent whose three rewards are 0, and one that only ever acts at random."""
    variants: list[tuple[Labels, dict[str, Any]]] = [
        ({"method": "dqn"}, {"rewards": (0, 0, 0)}),
        ({"method": "random walker"}, {"rewards": (0, 0, 0), "epsilon": (1, 1)}),
    ]
    return thinned(_on_census(setup, variants, episodes, steps, repeats), 40)


@exhibit("Figure 3. The reward for a new find", figure=figures.reward("r1"), note=_DOTS)
def figure_3(
    setup: Setup,
    *,
    r1: Sequence[float] = (0, 1, 10, 50, 100),
    episodes: int = _EPISODES,
    steps: int = STEPS,
    repeats: int = REPEATS,
) -> pd.DataFrame:
    """The ratio for each `r1`, the other rewards being 0."""
    return _rewarded(setup, [(r, 0, 0) for r in listed("r1", r1)], episodes, steps, repeats)


@exhibit("Figure 4. The penalty for a miss", figure=figures.reward("r3"), note=_DOTS)
def figure_4(
    setup: Setup,
    *,
    r3: Sequence[float] = (-20, -10, -4, -1, 0),
    episodes: int = _EPISODES,
    steps: int = STEPS,
    repeats: int = REPEATS,
) -> pd.DataFrame:
    """The ratio for each `r3`, the other rewards being 0."""
    return _rewarded(setup, [(0, 0, r) for r in listed("r3", r3)], episodes, steps, repeats)


@exhibit("Figure 5. The reward for a repeated find", figure=figures.reward("r2"), note=_DUPLICATES)
def figure_5(
    setup: Setup,
    *,
    r1: float = 50,
    r2: Sequence[float] = _R2,
    r3: float = -2,
    episodes: int = _EPISODES,
    steps: int = STEPS,
    repeats: int = REPEATS,
) -> pd.DataFrame:
    """The duplicates for each `r2`."""
    return _rewarded(setup, [(r1, r, r3) for r in listed("r2", r2)], episodes, steps, repeats)


@exhibit(
    "Figure 6. The reward for a repeated find, the others doubled",
    figure=figures.reward("r2"),
    note=_DUPLICATES,
)
def figure_6(
    setup: Setup,
    *,
    r1: float = 100,
    r2: Sequence[float] = _R2,
    r3: float = -4,
    episodes: int = _EPISODES,
    steps: int = STEPS,
    repeats: int = REPEATS,
) -> pd.DataFrame:
    """The duplicates for each `r2`."""
    return _rewarded(setup, [(r1, r, r3) for r in listed("r2", r2)], episodes, steps, repeats)


@exhibit(
    "Table VI. The initial input",
    table=summaries.starts,
    formats=summaries.FORMATS,
    note="The ratio on the census network, over starts drawn from its rows. The paper's counts of "
    "test inputs are read as steps. Its variances are 0.4% and 0.5%.",
)
def table_6(
    setup: Setup,
    *,
    starts: int = scaled(tiny=2, quick=10, paper=10),
    after_episodes: Sequence[int] = scaled(tiny=(2, 3), quick=(10, 15), paper=(200, 300)),
    rewards: Rewards = REWARDS,
    steps: int = STEPS,
) -> pd.DataFrame:
    """Agents that each have their own start and seed, after so many episodes."""
    check_count("starts", starts, 1, 100)
    ends = listed("after_episodes", after_episodes)
    for end in ends:
        check_count("Each of after_episodes", end)
    runs = _on_census(setup, [({}, {"rewards": rewards})], max(ends), steps, starts)
    return runs[runs["episode"].isin(ends)].reset_index(drop=True)


@exhibit(
    "What the paper leaves open, one change at a time",
    table=summaries.choices,
    figure=figures.choices,
    formats=summaries.FORMATS,
    note="On the census network. Higher counts the seeds on which a choice beats our reading. "
    "A dot is a seed, and a bar their mean.",
)
def open_choices(
    setup: Setup,
    *,
    choices: Mapping[str, Mapping[str, Any]] | None = None,
    episodes: int = _EPISODES,
    steps: int = STEPS,
    repeats: int = scaled(tiny=1, quick=3, paper=5),
) -> pd.DataFrame:
    """Our reading of the paper, and each choice in its place.

    Args:
        choices: for each name, the settings of `fb.DQN` to change; or, under "model", those of
            `fb.train`. By default, all that docs/reproduction.md reports.
    """
    if choices is None:
        choices = (_SLOW_CHOICES if setup.scale == "paper" else {}) | _CHOICES
    if not isinstance(choices, Mapping) or not all(
        isinstance(c, Mapping) for c in choices.values()
    ):
        raise InputError(
            f"choices must name settings, as in {{'slow': {{'gamma': 0.9}}}}, not {show(choices)}."
        )
    named = {summaries.OUR_READING: {}, **choices}
    variants = [({"choice": str(name)}, changes) for name, changes in named.items()]
    return thinned(_on_census(setup, variants, episodes, steps, repeats), 4)


def _rewarded(
    setup: Setup, rewards: Iterable[Rewards], episodes: int, steps: int, repeats: int
) -> pd.DataFrame:
    variants = [(dict(zip(("r1", "r2", "r3"), r, strict=True)), {"rewards": r}) for r in rewards]
    return thinned(_on_census(setup, variants, episodes, steps, repeats))


def _on_census(
    setup: Setup,
    variants: Sequence[tuple[Labels, Mapping[str, Any]]],
    episodes: int,
    steps: int,
    repeats: int,
) -> pd.DataFrame:
    walkers = []
    for labels, changes in variants:
        settings = dict(changes)
        if not isinstance(training := settings.pop("model", {}), Mapping):
            raise InputError(
                f"'model' takes settings of fb.train, as in {{'epochs': 5}}, not {show(training)}."
            )
        recipe = recipe_of(setup, "mlp", **training)
        agent = agent_of(episodes, steps, **settings)
        walkers += [(labels, recipe, agent, seed) for seed in seeds_of(repeats)]
    return walks(setup, {"census": walkers})
