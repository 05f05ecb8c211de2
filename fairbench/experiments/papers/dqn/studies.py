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
    REPEATS,
    REWARDS,
    STEPS,
    Episodes,
    Repeats,
    Rewards,
    Steps,
)
from fairbench.experiments.papers.dqn.runs import Labels, agent_of, thinned, walks
from fairbench.experiments.papers.dqn.subjects import recipe_of
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.parameters import Listed, scaled
from fairbench.experiments.papers.setups import Setup

Tried = Annotated[Sequence[float], Listed(), "this reward's values along the figure"]
Fixed = Annotated[float, None, "the value at which this reward is held"]
Ends = Annotated[Sequence[int], Listed(Count()), "where the ratio is read"]
Changes = Annotated[
    Mapping[str, Mapping[str, Any]] | None,
    None,
    "for each name, the settings of `fb.DQN` to change; or, under 'model', those of `fb.train`. "
    "None takes all that docs/reproduction.md reports",
]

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
    episodes: Episodes = scaled(tiny=2, quick=16, paper=1000),
    steps: Steps = STEPS,
    repeats: Repeats = REPEATS,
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
    r1: Tried = (0, 1, 10, 50, 100),
    episodes: Episodes = _EPISODES,
    steps: Steps = STEPS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """The ratio for each `r1`, the other rewards being 0."""
    return _rewarded(setup, [(r, 0, 0) for r in r1], episodes, steps, repeats)


@exhibit("Figure 4. The penalty for a miss", figure=figures.reward("r3"), note=_DOTS)
def figure_4(
    setup: Setup,
    *,
    r3: Tried = (-20, -10, -4, -1, 0),
    episodes: Episodes = _EPISODES,
    steps: Steps = STEPS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """The ratio for each `r3`, the other rewards being 0."""
    return _rewarded(setup, [(0, 0, r) for r in r3], episodes, steps, repeats)


@exhibit("Figure 5. The reward for a repeated find", figure=figures.reward("r2"), note=_DUPLICATES)
def figure_5(
    setup: Setup,
    *,
    r1: Fixed = 50,
    r2: Tried = _R2,
    r3: Fixed = -2,
    episodes: Episodes = _EPISODES,
    steps: Steps = STEPS,
    repeats: Repeats = REPEATS,
) -> pd.DataFrame:
    """The duplicates for each `r2`."""
    return _rewarded(setup, [(r1, r, r3) for r in r2], episodes, steps, repeats)


@exhibit(
    "Figure 6. The reward for a repeated find, the others doubled",
    figure=figures.reward("r2"),
    note=_DUPLICATES,
)
def figure_6(
    setup: Setup,
    *,
    r1: Fixed = 100,
    r2: Tried = _R2,
    r3: Fixed = -4,
    episodes: Episodes = _EPISODES,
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
)
def table_6(
    setup: Setup,
    *,
    starts: Annotated[int, Count(1, 100), "one agent each"] = scaled(tiny=2, quick=10, paper=10),
    after_episodes: Ends = scaled(tiny=(2, 3), quick=(10, 15), paper=(200, 300)),
    rewards: Rewards = REWARDS,
    steps: Steps = STEPS,
) -> pd.DataFrame:
    """Agents that each have their own start and seed, after so many episodes."""
    runs = _on_census(setup, [({}, {"rewards": rewards})], max(after_episodes), steps, starts)
    return runs[runs["episode"].isin(after_episodes)].reset_index(drop=True)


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
    choices: Changes = None,
    episodes: Episodes = _EPISODES,
    steps: Steps = STEPS,
    repeats: Repeats = scaled(tiny=1, quick=3, paper=5),
) -> pd.DataFrame:
    """Our reading of the paper, and each choice in its place."""
    if choices is None:
        choices = (_SLOW_CHOICES if setup.scale == "paper" else {}) | _CHOICES
    if not isinstance(choices, Mapping) or not all(
        isinstance(c, Mapping) for c in choices.values()
    ):
        raise fb.InputError(
            bare("choices"),
            f" must name settings, as in {{'slow': {{'gamma': 0.9}}}}, not {show(choices)}.",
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
            raise fb.InputError(
                f"'model' takes settings of fb.train, as in {{'epochs': 5}}, not {show(training)}."
            )
        recipe = recipe_of(setup, "mlp", **training)
        agent = agent_of(episodes, steps, **settings)
        walkers += [(labels, recipe, agent, seed) for seed in range(repeats)]
    return walks(setup, {"census": walkers})
