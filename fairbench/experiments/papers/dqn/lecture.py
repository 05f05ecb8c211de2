"""For teaching: Figure 1, and an agent watched on a table with only two columns to move."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray

import fairbench as fb
from fairbench.core import style
from fairbench.core.budget import Budget
from fairbench.core.errors import show
from fairbench.core.ranges import Count, Seed
from fairbench.core.run import Stopped
from fairbench.core.settings import checked
from fairbench.experiments.papers.dqn.comparisons import REWARDS, Rewards
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.frames import Runs
from fairbench.experiments.papers.plots import grid_of, with_legend
from fairbench.experiments.papers.setups import Setup
from fairbench.individual.methods.dqn import run_agents
from fairbench.individual.methods.walks import movable
from fairbench.individual.search import run_methods
from fairbench.individual.table_domain import TableDomain
from fairbench.tables.columns import Codes
from fairbench.tables.dataset import check_dataset

OUTCOMES = ("new find", "repeated find", "miss")

_MOST_STEPS = 100_000
_ARROWS = 16  # along each side of the map


def toy() -> tuple[Any, fb.Dataset]:
    """A made-up lender who gives men 8 more points, and a table of 200 applicants.

    Returns:
        The lender, as a function of a frame, and the table.

    Example:
        >>> lender, applicants = toy()
        >>> lender(pd.DataFrame({"income": [20, 20], "debt": [20, 20], "sex": ["man", "woman"]}))
        array([1, 0])
    """
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": rng.integers(40, size=200),
            "debt": rng.integers(40, size=200),
            "sex": rng.choice(["man", "woman"], size=200),
        }
    )
    levels = {"income": range(40), "debt": range(40)}
    return _lender, fb.Dataset(frame, protected="sex", levels=levels)


def _lender(applicants: pd.DataFrame) -> NDArray[np.int64]:
    income, debt, sex = (applicants[name].to_numpy() for name in ("income", "debt", "sex"))
    return np.asarray(income - debt + 8 * (sex == "man") >= 4, dtype=np.int64)


class Walk:
    """One agent's search, step by step, on a table with two unprotected columns.

    Args:
        model: the model under test.
        data: the table, such as that of `toy`.
        agent: with one walker and a number of episodes.
        seed: of the start, the exploration and the network.

    Attributes:
        steps: a row for each step: its episode, state, action, next state, outcome and reward.
        result: what `fb.search` gives for this agent and seed.

    Example:
        >>> walk = Walk(*toy(), fb.DQN(episodes=2, steps=10))
        >>> walk.steps["episode"].value_counts().to_dict()
        {1: 10, 2: 10}
    """

    @checked
    def __init__(self, model: Any, data: fb.Dataset, agent: fb.DQN, *, seed: Seed = 0) -> None:
        check_dataset(data)
        self._space, self._columns, self._agent = data.space, movable(data.space), agent
        if len(self._columns) != 2:
            raise fb.InputError(
                f"A Walk is drawn on a plane, so it needs two unprotected columns that vary, not "
                f"{len(self._columns)}. See dqn.toy(), or use fb.search."
            )
        if not isinstance(agent, fb.DQN) or agent.walkers > 1 or agent.episodes is None:
            raise fb.InputError(
                "A Walk takes an agent with one walker and a number of episodes, as in "
                f"fb.DQN(episodes=10), not {show(agent)}."
            )
        Count(1, _MOST_STEPS).check("episodes times steps", agent.episodes * agent.steps)
        (self.result,) = run_methods(
            model, data, [agent], [seed], Budget.of(None, None, None), self._drive
        )
        if self.result.stopped_by == "user":
            raise Stopped

        sizes = self._space.sizes[self._columns]
        self._plane = np.zeros((sizes.prod(), len(self._space.sizes)), dtype=np.int32)
        self._plane[:, self._columns] = np.indices(sizes.tolist()).reshape(2, -1).T
        verdicts = TableDomain(fb.Model(model, data), self._space).judge(self._plane)
        self._hits = verdicts.hit.reshape(sizes)

        self._before, self._actions, self._after, outcomes = (
            np.concatenate(part, axis=1)[0, : self.result.proposals]
            for part in zip(*self._log, strict=True)
        )
        names = [f"{self._space.names[c]} {sign}" for c in self._columns for sign in ("down", "up")]
        self.steps = pd.DataFrame(
            {
                "episode": np.arange(len(outcomes)) // agent.steps + 1,
                "state": self._values_of(self._before),
                "action": np.take(names, self._actions),
                "next state": self._values_of(self._after),
                "outcome": np.take(OUTCOMES, outcomes),
                "reward": np.take(agent.rewards, outcomes).astype(float),
            }
        ).rename_axis("step")

    def __repr__(self) -> str:
        return f"A walk of {len(self.steps):,} steps. {self.result.headline}"

    @checked
    def replay(self, size: int = 4, *, seed: Seed = 0) -> pd.DataFrame:
        """Steps drawn evenly from the walk, with what the trained network makes of each.

        `target` is the reward plus the discounted `best next value`; learning moves `value` to it.
        """
        Count(1, len(self.steps)).check("size", size)
        drawn = np.sort(np.random.default_rng(seed).choice(len(self.steps), size, replace=False))
        batch = self.steps.iloc[drawn].drop(columns=["episode", "outcome"])
        batch["best next value"] = self._values(self._after[drawn]).max(axis=1)
        batch["target"] = batch["reward"] + self._agent.gamma * batch["best next value"]
        batch["value"] = self._values(self._before[drawn])[np.arange(size), self._actions[drawn]]
        return batch.assign(error=batch["target"] - batch["value"])

    def plot(self, *episodes: int) -> Figure:
        """The discriminatory inputs, with the path of each of these episodes."""
        for episode in episodes:
            Count(1, self.steps["episode"].max()).check("episode", episode)
        figure, grid = grid_of(1, len(episodes) or 1, 3.2, 3.4, sharex=True, sharey=True)
        for ax in grid[0]:
            self._map(ax)
            ax.label_outer()
        for ax, episode in zip(grid[0], episodes, strict=False):
            taken = (self.steps["episode"] == episode).to_numpy()
            path = np.concatenate([self._before[taken][:1], self._after[taken]])[:, self._columns]
            finds = path[1:][self.steps["outcome"][taken] == OUTCOMES[0]]
            ax.plot(*path.T, color=style.BLACK, lw=0.8, label="path")
            ax.plot(*finds.T, ".", color=style.method_color("dqn"), ms=4, label="new find")
            ax.plot(*path[0], "*", color=style.BLACK, ms=11, mec="white", label="start")
            ax.set_title(f"Episode {episode}: {len(finds)} new", fontsize="medium")
        return with_legend(figure)

    def plot_policy(self) -> Figure:
        """The action that the trained network prefers, across the plane."""
        figure, grid = grid_of(1, 1, 5, 4.4)
        self._map(grid[0, 0])
        strides = np.maximum(np.array(self._hits.shape) // _ARROWS, 1)
        codes = self._plane[(self._plane[:, self._columns] % strides == strides // 2).all(axis=1)]
        arrows = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])[self._values(codes).argmax(axis=1)]
        grid[0, 0].quiver(*codes[:, self._columns].T, *arrows.T, pivot="middle", scale=26)
        grid[0, 0].set_title("The action of the highest value", fontsize="medium")
        return with_legend(figure)

    def _drive(self, oracles: Any, rngs: Any) -> None:
        from fairbench.individual.methods.dqn_environment import Environment

        self._environment = Environment([self._agent], oracles, rngs)
        self._log: list[Any] = []
        self._environment.log = self._log
        self._networks = run_agents([self._agent], oracles, rngs, self._environment)

    def _values(self, codes: Codes) -> NDArray[np.float64]:
        states = self._environment.states(codes[None])
        return np.asarray(self._networks.values(states)[0], dtype=float)

    def _values_of(self, codes: Codes) -> list[tuple[Any, ...]]:
        levels = (self._space.columns[c].levels.take(codes[:, c]).tolist() for c in self._columns)
        return list(zip(*levels, strict=True))

    def _map(self, ax: Axes) -> None:
        shades = ListedColormap([(0, 0, 0, 0), (style.SKY, 0.35)])
        ax.imshow(self._hits.T, cmap=shades, vmin=0, vmax=1, origin="lower", aspect="auto")
        ax.fill([], [], color=style.SKY, alpha=0.35, lw=0, label="discriminatory")
        ax.grid(False)
        for axis, position in zip((ax.xaxis, ax.yaxis), self._columns, strict=True):
            levels = self._space.columns[position].levels
            ticks = np.arange(0, len(levels), max(len(levels) // 5, 1))
            axis.set_ticks(ticks, [style.literal(level) for level in levels.take(ticks)])
            axis.set_label_text(style.literal(self._space.names[position]))


def _loop(runs: Runs) -> Figure:
    figure = style.new_figure(8.4, 3.3)
    ax = figure.subplots()
    ax.set(xlim=(0, 100), ylim=(0, 40))
    ax.set_axis_off()
    write = partial(ax.text, ha="center", va="center")

    def box(x: float, y: float, text: str, color: str) -> Any:
        return write(x, y, text, bbox={"boxstyle": "round,pad=0.6", "fc": "white", "ec": color})

    def arrow(start: Any, end: Any) -> None:
        look = {"arrowstyle": "-|>", "color": "black", "shrinkA": 3, "shrinkB": 3}
        ends = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
        ax.annotate("", end.get_position(), start.get_position(), arrowprops=look | ends)

    rewards = next(iter(runs.values())).itertuples(index=False)
    paid = "\n".join(f"{reward:+g} for a {outcome}" for outcome, reward in rewards)
    ax.fill([42, 99.5, 99.5, 42], [1, 1, 39, 39], color=style.GRAY, alpha=0.15, lw=0)
    write(71, 37, "Environment", weight="bold")
    write(11, 37, "Agent", weight="bold")
    boxes = [
        box(
            11, 28, "Q-network: picks\nthe best action,\nor a random one", style.method_color("dqn")
        ),
        box(56, 28, "Move one column\nup or down", style.GRAY),
        box(86, 28, "The new input\nand its twins", style.GRAY),
        box(86, 9, "Model under test:\ndo their labels differ?", style.GRAY),
        box(56, 9, paid, style.GRAY),
        box(11, 9, "Replay memory:\na batch trains\nthe network", style.method_color("dqn")),
    ]
    for start, end in zip(boxes, [*boxes[1:], boxes[0]], strict=True):
        arrow(start, end)
    write(32, 30, "action")
    write(32, 12.5, "next state\nand reward")
    return figure


@exhibit("Figure 1. One step of the search", figure=_loop)
def figure_1(setup: Setup, *, rewards: Rewards = REWARDS) -> pd.DataFrame:
    """A diagram of the agent and its environment. Nothing is run."""
    return pd.DataFrame({"outcome": OUTCOMES, "reward": fb.DQN(rewards=rewards).rewards})
