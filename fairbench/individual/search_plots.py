"""Pictures of how searches get on, finished or under way: curves, episodes and generations."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOVES = ("new find", "repeated find", "other input")

AXES = {
    "tests": "Inputs tested",
    "queries": "Model queries",
    "seconds": "Seconds",
    "found": "Found",
    "regions": "Regions",
}

_MOST_POINTS = 120


class Curve(NamedTuple):
    """A search's history, with its look."""

    history: pd.DataFrame
    name: str
    color: str


def draw_runs(ax: "Axes", runs: Sequence[Curve], count: str, against: str) -> None:
    """One of the counts against another, for several searches. The last is drawn boldest."""
    for number, (history, label, color) in enumerate(runs, 1):
        width = 2.4 if number == len(runs) else 1.5
        ax.plot(history[against], history[count], color=color, lw=width, label=label)
    ax.set(xlabel=AXES[against], ylabel=AXES[count])
    ax.update_datalim([(0, 0), (0.1 if against == "seconds" else 1, 1)])
    ax.autoscale_view()
    ax.set(xlim=(0, None), ylim=(0, None))
    for axis, name in (("x", against), ("y", count)):
        ax.locator_params(axis, nbins=4, integer=name != "seconds", steps=[1, 2, 5, 10])  # type: ignore[arg-type]
        getattr(ax, f"{axis}axis").set_major_formatter("{x:,.10g}")


def move_shares(rounds: pd.DataFrame) -> pd.DataFrame:
    """The share of each round's proposals of each kind, by the round's number.

    Very many rounds are pooled, each pool under the number of its last.
    """
    pools = rounds.groupby(_pools(rounds))
    sums = pools[["found", "refound", "proposals"]].sum()
    kinds = np.column_stack([sums.found, sums.refound, sums.proposals - sums.found - sums.refound])
    numbers = pd.Index(pools[rounds.columns[0]].last())
    return pd.DataFrame(kinds / sums.proposals.to_numpy()[:, None], numbers, MOVES)


def mean_rewards(episodes: pd.DataFrame, rewards: Sequence[float]) -> pd.Series:
    """DQN's learning curve: the mean reward of a move, by episode."""
    return move_shares(episodes) @ np.asarray(rewards, dtype=float)


def draw_moves(ax: "Axes", rounds: pd.DataFrame, rewards: Sequence[float] = ()) -> None:
    """What each round's proposals were, stacked, and the reward that each kind earns."""
    from fairbench.core import style

    shares = 100 * move_shares(rounds)
    earned = [f" ({reward:+g})" for reward in rewards] or [""] * len(MOVES)
    numbers = shares.index.to_numpy()
    edges = np.append(rounds.iloc[:1, 0].to_numpy() - 1, numbers) + 0.5
    below = np.zeros(len(shares))
    for name, suffix, color in zip(
        MOVES, earned, (style.BLUE, style.ORANGE, "#8C8C8C55"), strict=True
    ):
        above = below + shares[name].to_numpy()
        if len(shares):
            ax.stairs(above, edges, baseline=below, fill=True, color=color, label=name + suffix)
        below = above
    ax.set(ylim=(0, 100), ylabel="Moves (%)" if rewards else "Inputs (%)")
    ax.margins(x=0)
    _by_round(ax, rounds)
    if len(shares):
        look = {"fontsize": 8, "handlelength": 1, "columnspacing": 1, "handletextpad": 0.4}
        ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, **look)


def draw_learning(ax: "Axes", episodes: pd.DataFrame, rewards: Sequence[float]) -> None:
    """The learning curve."""
    _draw_curve(ax, mean_rewards(episodes, rewards), "dqn")
    ax.set_ylabel("Mean reward of a move")
    _by_round(ax, episodes)


def draw_fitness(ax: "Axes", generations: pd.DataFrame) -> None:
    """The population's mean fitness, by generation."""
    if "fitness" in generations:
        pools = generations.groupby(_pools(generations))
        _draw_curve(ax, pools["fitness"].mean().set_axis(pools["generation"].last()), "expga")
    ax.set_ylabel("Mean fitness")
    _by_round(ax, generations)


def draw_seeds(ax: "Axes", candidates: pd.DataFrame) -> None:
    """How high a protected column ranks in the candidates' explanations, and which passed."""
    from fairbench.core import style

    for passed, label, color in ((True, "passed", style.GREEN), (False, "did not", style.GRAY)):
        counts = candidates["rank"][candidates["passed"] == passed].value_counts()
        if len(counts):
            ax.bar(counts.index, counts, color=color, label=label)
    ax.set(xlabel="Best rank of a protected column", ylabel="Candidate seeds")
    ax.set_xlim(0.4, np.nanmax([*candidates["rank"], 4]) + 1.6)  # or one bar would fill the plot
    ax.locator_params(integer=True, min_n_ticks=1)
    ax.grid(False, axis="x")
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, fontsize=8)


def _pools(rounds: pd.DataFrame) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
    return np.arange(len(rounds)) // max(-(-len(rounds) // _MOST_POINTS), 1)


def _draw_curve(ax: "Axes", values: pd.Series, method: str) -> None:
    from fairbench.core import style

    marker = "o" if len(values) < 30 else ""
    ax.plot(values.index, values, color=style.method_color(method), lw=2, marker=marker, ms=4)


def _by_round(ax: "Axes", rounds: pd.DataFrame) -> None:
    ax.set_xlabel(str(rounds.columns[0]).capitalize())
    ax.locator_params("x", integer=True, nbins=5, min_n_ticks=1)
