"""The DQN paper's environment: states are inputs, and actions move one unprotected column."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.arrays import Logs
from fairbench.individual.base_oracle import judge_together
from fairbench.individual.methods.dqn_replay import Floats
from fairbench.individual.methods.dqn_settings import AgentSettings
from fairbench.individual.methods.walks import movable
from fairbench.individual.oracle import Oracle
from fairbench.tables.columns import Codes

_UNIFORM_STARTS = 10_000


class Environment:
    """Where the walkers of each agent stand. Arrays' shapes start with (agents, walkers).

    Attributes:
        width: the number of columns that can move. Action 2k lowers the kth; 2k + 1 raises it.
        running: the agents whose search goes on. The others stand still, and ask nothing.
    """

    def __init__(
        self,
        agents: Sequence[AgentSettings],
        oracles: Sequence[Oracle],
        rngs: Sequence[np.random.Generator],
    ) -> None:
        self.agents, self._oracles, self._rngs = agents, oracles, rngs
        self.space = space = oracles[0].space
        self._columns = movable(space)
        self.width = len(self._columns)
        self.running = list(range(len(agents)))
        self._each = np.arange(len(agents))[:, None]

        self._highest = space.sizes - 1
        self._moves = np.array([self._moves_of(agent) for agent in agents])
        self._rewards = np.array([agent.rewards for agent in agents], dtype=np.float32)
        rows = oracles[0].rows
        scalings = np.array([self._scaling(agent, rows) for agent in agents], dtype=np.float32)
        self._centers, self._spreads = scalings[:, :1], scalings[:, 1:]

        rows = self._valid(rows)
        self._pools = [
            self._pool(agent, rng, rows) for agent, rng in zip(agents, rngs, strict=True)
        ]
        self._found = [Logs([rows[:0]]) for _ in agents]
        self._restarting = [i for i in self.running if agents[i].restart == "found"]
        self._first = np.array([self._draw(self._pools[i], i) for i in self.running])
        self.inputs: Codes = self._first
        self._steps = 0
        self._last_new = np.zeros(len(agents), dtype=int)
        self._patience = np.array([agent.patience or np.inf for agent in agents])

    def reset(self) -> Floats:
        """Put the walkers at the start of an episode. Returns their states."""
        self.inputs = self._first.copy()
        for i in self.running:
            if self.agents[i].restart != "same":
                (found,) = self._found[i].rows
                self.inputs[i] = self._draw(found if len(found) else self._pools[i], i)
        return self.states()

    def step(self, actions: NDArray[np.intp]) -> tuple[Floats, Floats]:
        """Move, and test where the walkers land in one model call. Returns states and rewards."""
        moved = self.inputs + self._moves[self._each, actions]
        moved = np.minimum(np.maximum(moved, 0), self._highest)
        hit, new, invalid = self.judge(moved)
        for i in self._restarting:
            self._found[i].extend([moved[i][hit[i] & new[i]]])
        self.inputs = np.where(invalid[:, :, None], self.inputs, moved)
        self._end_stalled(np.asarray(new.any(axis=1)))
        return self.states(), self._rewards[self._each, np.where(hit, ~new, 2)]

    def judge(self, moved: Codes) -> tuple[NDArray[np.bool_], ...]:
        """Which of these inputs are discriminatory, which are new, and which cannot be entered."""
        hit, new = np.zeros((2, *moved.shape[:2]), dtype=bool)
        low = np.full(hit.shape, np.nan)
        asking = self.running.copy()
        outcomes = judge_together([self._oracles[i] for i in asking], [moved[i] for i in asking])
        for i, outcome in zip(asking, outcomes, strict=True):
            if outcome is None:
                self.running.remove(i)
                continue
            judged = i, slice(len(outcome[0]))
            hit[judged], new[judged], low[judged] = outcome[:3]
        return hit, new, np.isnan(low)

    def _end_stalled(self, advanced: NDArray[np.bool_]) -> None:
        self._steps += 1
        self._last_new[advanced] = self._steps
        stalled = (self._steps - self._last_new == self._patience).nonzero()[0]
        for i in set(stalled.tolist()).intersection(self.running):
            self._oracles[i].give_up()
            self.running.remove(i)

    def states(self) -> Floats:
        """Where the walkers stand, as the networks see it."""
        codes = self.inputs.take(self._columns, axis=2).astype(np.float32)
        return np.asarray((codes - self._centers) / self._spreads)

    def _moves_of(self, agent: AgentSettings) -> Codes:
        """What each action adds to an input, shape (actions, columns)."""
        sizes = self.space.sizes
        strides = np.maximum(np.round(agent.stride * sizes), 1).astype(np.int32)
        ups = np.diag(strides)[self._columns]
        return np.stack([-ups, ups], axis=1).reshape(-1, len(sizes))

    def _scaling(self, agent: AgentSettings, rows: Codes) -> tuple[NDArray[np.floating], ...]:
        """Each column's center and spread, in codes."""
        if agent.scaling == "range":
            half = self._highest[self._columns] / 2
            return half, half
        if agent.scaling == "standard":
            spreads = rows[:, self._columns].std(axis=0)
            return rows[:, self._columns].mean(axis=0), np.where(spreads > 0, spreads, 1)
        return np.zeros(self.width), np.ones(self.width)

    def _pool(self, agent: AgentSettings, rng: np.random.Generator, valid_rows: Codes) -> Codes:
        """The inputs that an agent may start from: valid ones, if any can be had."""
        if agent.start == "rows" and len(valid_rows):
            return valid_rows
        drawn = self.space.sample(_UNIFORM_STARTS, rng)
        return valid if len(valid := self._valid(drawn)) else drawn

    def _valid(self, codes: Codes) -> Codes:
        return codes[self.space.allows(self.space.decode(codes))]

    def _draw(self, pool: Codes, agent: int) -> Codes:
        return pool[self._rngs[agent].integers(len(pool), size=self.agents[agent].walkers)]
