"""DQN: an agent learns which moves lead from input to discriminatory input.

Xie and Wu, "Fairness Testing of Machine Learning Models Using Deep Reinforcement Learning",
TrustCom 2020, Algorithm 1. Where the paper is silent (the network, the optimizer, the target
network, the priorities), the defaults are those of the DQN library that it builds on.
"""

import importlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from fairbench.core.errors import InputError, listing
from fairbench.individual.methods.dqn_settings import MOST_MEMORY, AgentSettings
from fairbench.individual.oracle import Oracle
from fairbench.individual.rounds import Rounds

if TYPE_CHECKING:
    from fairbench.individual.methods.dqn_environment import Environment
    from fairbench.individual.methods.dqn_network import QNetworks
    from fairbench.individual.methods.dqn_torch import TorchQNetworks

_SHARED = ("steps", "walkers", "delay", "hidden", "memory", "batch_size", "device")  # in lock-step
_MOST_ROWS = 2_000_000  # in a step's one model call
_DRAWN_AHEAD = 64  # steps


@dataclass(frozen=True, kw_only=True)
class DQN(AgentSettings):
    """Walk from input to input, and learn by deep Q-learning to land on discriminatory ones.

    The defaults are for reproducing the paper; `DQN.tuned()` is for finding discrimination.
    A *move* is one step of one walker. The paper leaves open the settings from `exploration` on.

    Deviations from the paper:

    - The model is asked about `delay` moves at once. The agent acts and learns at every step all
      the same, but a move reaches its memory only with its reward. `delay=1` is Algorithm 1.
    - Exploration decays once over the run. The paper has it decay in "each episode", over more
      steps than an episode has.
    - The state leaves out the columns that no action changes.
    - A move to an input that fails the table's `valid` is undone, and earns the third reward.
    - An agent that reaches no new input in `patience` steps is ended. So is one that has found
      nothing after `trial_steps`, since it has had nothing to learn from. None switches either off.
    - Importance weights are scaled by the largest in the batch, and apply from the first step.

    With `restart`, an episode begins at the "same" start, a "fresh" one, or a "found" input once
    there is one. With `scaling`, the network sees level codes as they are ("none"), from -1 to 1
    ("range"), or standardized by the table ("standard"). `target_moves=1` is the paper's formula.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german")
        >>> result = fb.search(fb.train(data, "lr"), data, fb.DQN(episodes=2, steps=20))
        >>> result.details["episodes"]["proposals"].tolist()
        [20, 20]
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        # These compile, or load what was compiled, before any search's clock has started.
        for part in ("environment", "network"):
            importlib.import_module(f"{__name__}_{part}")
        if self.device != "cpu":
            from fairbench.models.torch_setup import torch_device

            torch_device(self.device)

    @classmethod
    def tuned(cls, **changes: Any) -> Self:
        """Many walkers in short episodes that start from found inputs, with any `changes`."""
        settings: dict[str, Any] = {
            "walkers": 128,
            "episodes": None,
            "steps": 4,
            "restart": "found",
            "rewards": (1, -0.5, -1),
            "gamma": 0.5,
            "stride": 0.25,
            "scaling": "range",
            "hidden": (64,),
            "learning_rate": 0.01,
            "batch_size": 256,
            "epsilon": (1.0, 0.05),
            "patience": 100,
        }
        return cls(**settings | changes)

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        run_agents([self], [oracle], [rng])


def run_agents(
    agents: Sequence[DQN],
    oracles: Sequence[Oracle],
    rngs: Sequence[np.random.Generator],
    environment: "Environment | None" = None,
) -> "QNetworks | TorchQNetworks":
    """Algorithm 1, for independent agents in lock-step. Each oracle keeps its agent's finds.

    Returns the networks as they were trained.
    """
    from fairbench.individual.methods.dqn_environment import Environment
    from fairbench.individual.methods.dqn_replay import Replay

    _check_together(agents, len(oracles[0].space.variants))
    environment = environment or Environment(agents, oracles, rngs)
    networks = _networks(agents, rngs, environment.width)
    replay = Replay(len(agents), agents[0].memory, environment.width)
    chances = _chances(agents, rngs, 2 * environment.width)
    episodes = [Rounds(oracle, "episode", first=1) for oracle in oracles]
    steps = agents[0].steps

    try:
        for episode in itertools.count(1):
            environment.reset()
            for step in range(1, steps + 1):
                explores, random_actions, draws, due = next(chances)
                values = networks.values(environment.states(environment.inputs))
                environment.move(np.where(explores, random_actions, values.argmax(axis=2)))
                if step % environment.delay == 0 or step == steps:
                    replay.append(environment.judge())
                    if not environment.running:
                        return networks
                if replay.written:
                    slots, batch, importance = replay.sample(draws)
                    replay.reprioritize(slots, networks.learn(batch, importance))
                if np.count_nonzero(due):
                    networks.update_targets(due)

            for rounds in episodes:
                rounds.close()
            environment.running = [
                i for i in environment.running if _goes_on(agents[i], oracles[i], episode)
            ]
            if not environment.running:
                break
    finally:
        for agent, oracle, rounds in zip(agents, oracles, episodes, strict=True):
            _record(agent, oracle, rounds)
    return networks


def _networks(
    agents: Sequence[DQN], rngs: Sequence[np.random.Generator], width: int
) -> "QNetworks | TorchQNetworks":
    from fairbench.individual.methods.dqn_network import QNetworks

    widths, device = [width, *agents[0].hidden, 2 * width], agents[0].device
    gammas, rates = [agent.gamma for agent in agents], [agent.learning_rate for agent in agents]
    if device == "cpu":
        return QNetworks(widths, gammas, rates, rngs)
    from fairbench.individual.methods.dqn_torch import TorchQNetworks

    return TorchQNetworks(widths, gammas, rates, rngs, device)


def _goes_on(agent: DQN, oracle: Oracle, episode: int) -> bool:
    on_trial = agent.trial_steps is None or episode * agent.steps < agent.trial_steps
    return episode != agent.episodes and (on_trial or oracle.counts.found > 0)


def _chances(
    agents: Sequence[DQN], rngs: Sequence[np.random.Generator], actions: int
) -> Iterator[tuple[NDArray[Any], ...]]:
    """For each step: which walkers explore, their actions, the replay's draws, and whose target
    network is due. Each agent draws from its own generator, many steps ahead.
    """
    walkers, batch_size = agents[0].walkers, agents[0].batch_size
    for first in itertools.count(0, _DRAWN_AHEAD):
        moves = np.arange(first, first + _DRAWN_AHEAD) * walkers
        drawn = [
            (
                rng.random((len(moves), walkers)) < agent.epsilon_after(moves)[:, None],
                rng.integers(actions, size=(len(moves), walkers)),
                rng.random((len(moves), batch_size)),
                (moves + walkers) // agent.target_moves > moves // agent.target_moves,
            )
            for agent, rng in zip(agents, rngs, strict=True)
        ]
        yield from zip(*(np.stack(kind, axis=1) for kind in zip(*drawn, strict=True)), strict=True)


def _record(agent: DQN, oracle: Oracle, episodes: Rounds) -> None:
    frame = episodes.frame()
    kinds = frame.found, frame.refound, frame.proposals - frame.found - frame.refound
    frame["reward"] = np.column_stack(kinds) @ np.array(agent.rewards, dtype=float)
    frame["epsilon"] = agent.epsilon_after(frame.proposals.to_numpy().cumsum())
    oracle.record("episodes", frame)


def _check_together(agents: Sequence[DQN], variants: int) -> None:
    for name in _SHARED:
        if len(values := dict.fromkeys(getattr(agent, name) for agent in agents)) > 1:
            raise InputError(
                f"Agents in lock-step must have the same {name}, and these have {listing(values)}. "
                f"Make one call for each {name}."
            )
    if (rows := len(agents) * agents[0].walkers * variants) > _MOST_ROWS:
        raise InputError(
            f"Each step would ask the model about {rows:,} rows, twins included; the limit is "
            f"{_MOST_ROWS:,}. Use fewer walkers or agents, or protect fewer columns at once."
        )
    if (moves := len(agents) * agents[0].memory) > MOST_MEMORY:
        raise InputError(
            f"The agents would remember {moves:,} moves together; the limit is {MOST_MEMORY:,}. "
            "Use fewer agents or a smaller memory."
        )
