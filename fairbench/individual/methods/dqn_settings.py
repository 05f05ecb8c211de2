"""The settings of a DQN agent, which its environment, network and memory all read."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.ranges import Choice, Count, Number, Several
from fairbench.core.settings import Settings, setting

MOST_MEMORY = 10_000_000  # transitions, of all agents together


@dataclass(frozen=True, kw_only=True)
class AgentSettings(Settings):
    """The defaults are the paper's, but for `delay`. A *move* is one step of one walker."""

    episodes: int | None = setting(
        200, "Episodes to run; None runs until the budget is spent", Count()
    )
    steps: int = setting(500, "Steps in an episode", Count())
    rewards: tuple[float, float, float] = setting(
        (100, -3, -4),
        "For a new find, for a repeated find, and for any other input",
        Several(Number(-1e6, 1e6), 3),
    )
    gamma: float = setting(1.0, "The discount on later rewards", Number(0, 1))
    memory: int = setting(10_000, "Moves that the replay memory holds", Count(1, MOST_MEMORY))
    batch_size: int = setting(32, "Moves replayed at each step", Count(1, 10_000))
    epsilon: tuple[float, float] = setting(
        (1.0, 0.1), "The chance of a random action: first, last", Several(Number(0, 1), 2)
    )
    exploration_moves: int = setting(2556, "Moves over which epsilon falls", Count())
    exploration: str = setting("linear", "How epsilon falls", Choice("linear", "exponential"))
    start: str = setting("rows", "Where a start is drawn from", Choice("rows", "uniform"))
    restart: str = setting("same", "Each episode's start", Choice("same", "fresh", "found"))
    stride: float = setting(
        0.0, "A move's share of its column's levels; at least one level", Number(0, 1)
    )
    scaling: str = setting(
        "none", "How the network sees level codes", Choice("none", "range", "standard")
    )
    hidden: tuple[int, ...] = setting(
        (20,), "The width of each ReLU layer", Several(Count(1, 4096))
    )
    learning_rate: float = setting(0.005, "RMSProp's learning rate", Number(0, 1))
    target_moves: int = setting(
        500, "Moves between copies to the target network; 1 for none", Count()
    )
    walkers: int = setting(1, "Walkers that share the agent's network and memory", Count(1, 10_000))
    delay: int = setting(
        100, "Moves that wait to share a model call; 1 is the paper's", Count(1, 10_000)
    )
    patience: int | None = setting(2000, "End after this many steps without a new input", Count())
    trial_steps: int | None = setting(
        5000, "End if this many steps have found nothing at all", Count()
    )
    device: str = setting("cpu", "Where the network learns: 'cpu', or a torch device")

    def __post_init__(self) -> None:
        super().__post_init__()
        Count(self.walkers, MOST_MEMORY).check("memory", self.memory)
        if self.exploration == "exponential" and not all(self.epsilon):
            raise InputError("An exponential fall cannot reach 0. Give epsilon two values above 0.")

    def epsilon_after(self, moves: NDArray[np.integer] | int) -> NDArray[np.float64]:
        """The chance of a random action after so many moves."""
        first, last = self.epsilon
        along = np.minimum(np.divide(moves, self.exploration_moves), 1.0)
        if self.exploration == "linear":
            return np.asarray(first + (last - first) * along)
        return np.asarray(first * (last / first) ** along)
