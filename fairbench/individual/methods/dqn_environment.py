"""The DQN paper's environment: states are inputs, and actions move one unprotected column."""

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fairbench.individual.arrays import Logs
from fairbench.individual.base_oracle import judge_together
from fairbench.individual.methods.dqn_replay import Floats, Transitions
from fairbench.individual.methods.dqn_settings import AgentSettings
from fairbench.individual.methods.walks import movable
from fairbench.individual.oracle import Oracle
from fairbench.tables.columns import Codes

_UNIFORM_STARTS = 10_000


class Environment:
    """Where the walkers of each agent stand. Arrays' shapes start with (agents, walkers).

    Attributes:
        width: the number of columns that can move. Action 2k lowers the kth; 2k + 1 raises it.
        running: the agents whose search goes on. The others ask nothing.
        delay: the steps that may be taken before the model is asked about them.
        log: if it is made a list, each call of `judge` adds its moves: the inputs before, the
            actions, the inputs after, and which of the three rewards each earned.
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
        # A move to an invalid input is undone, so the next one has to wait for its verdict.
        self.delay = max(agents[0].delay // agents[0].walkers, 1) if space.valid is None else 1

        self._highest = (space.sizes - 1).astype(np.int32)
        self._moves = np.array([self._moves_of(agent) for agent in agents])
        self._rewards = np.array([agent.rewards for agent in agents], dtype=np.float32)
        rows = oracles[0].rows
        scalings = np.array([self._scaling(agent, rows) for agent in agents], dtype=np.float32)
        self._centers, self._spreads = scalings[:, 0].copy(), scalings[:, 1].copy()

        rows = self._valid(rows)
        self._pools = [
            self._pool(agent, rng, rows) for agent, rng in zip(agents, rngs, strict=True)
        ]
        self._found = [Logs([rows[:0]]) for _ in agents]
        self._restarting = [i for i in self.running if agents[i].restart == "found"]
        self._first = np.array([self._draw(self._pools[i], i) for i in self.running], np.int32)
        self.inputs: Codes = self._first
        self._unjudged: list[tuple[Codes, NDArray[np.intp], Codes]] = []
        self.log: list[tuple[NDArray[np.integer], ...]] | None = None
        self._steps = 0
        self._last_new = np.zeros(len(agents), dtype=int)
        self._patience = np.array([agent.patience or np.inf for agent in agents])

    def reset(self) -> None:
        """Put the walkers at the start of an episode."""
        self.inputs = self._first.copy()
        for i in self.running:
            if self.agents[i].restart != "same":
                (found,) = self._found[i].rows
                self.inputs[i] = self._draw(found if len(found) else self._pools[i], i)

    def states(self, inputs: Codes) -> Floats:
        """Inputs as the networks see them."""
        return _states(inputs, self._columns, self._centers, self._spreads)

    def move(self, actions: NDArray[np.intp]) -> None:
        """The transition function. It needs no answer from the model."""
        before = self.inputs
        self.inputs = _moved(before, self._moves, actions, self._highest)
        self._unjudged.append((before, actions, self.inputs))

    def judge(self) -> Transitions:
        """The reward function, for the moves since its last call. They share a model call."""
        steps, self._unjudged = self._unjudged, []
        before, actions, after = (np.concatenate(part, axis=1) for part in zip(*steps, strict=True))
        hit, new, invalid = self._test(after)
        for i in self._restarting:
            self._found[i].extend([after[i][hit[i] & new[i]]])
        if self.space.valid is not None:
            self.inputs = after = np.where(invalid[:, :, None], before, after)
        self._end_stalled(np.asarray(new.reshape(len(new), len(steps), -1).any(axis=2)))
        kinds = np.where(hit, ~new, 2)
        if self.log is not None:
            self.log.append((before, actions, after, kinds))
        rewards = self._rewards[self._each, kinds]
        return Transitions(self.states(before), actions, rewards, self.states(after))

    def _test(self, inputs: Codes) -> tuple[NDArray[np.bool_], ...]:
        """Which of these inputs are discriminatory, which are new, and which cannot be entered."""
        hit, new = np.zeros((2, *inputs.shape[:2]), dtype=bool)
        low, start = np.full(hit.shape, np.nan), 0
        while start < inputs.shape[1] and (asking := self.running.copy()):
            # A slow model gets fewer steps in a call, so that Stop and a time limit are obeyed.
            oracles = [self._oracles[i] for i in asking]
            size = max(oracles[0].batch_size // len(asking), self.agents[0].walkers)
            batches = [inputs[i, start : start + size] for i in asking]
            outcomes = judge_together(oracles, batches, midway=start > 0)
            for i, oracle, batch, outcome in zip(asking, oracles, batches, outcomes, strict=True):
                if outcome is None:
                    self.running.remove(i)
                    continue
                judged = i, slice(start, start + len(outcome[0]))
                hit[judged], new[judged], low[judged] = outcome[:3]
                if len(outcome[0]) < len(batch):  # so that a last call cut short is not "done"
                    oracle.ledger.room(oracle.domain.cost(), midway=True)
            start += size
        return hit, new, np.isnan(low)

    def _end_stalled(self, advanced: NDArray[np.bool_]) -> None:
        """`advanced` says, for each agent and step, whether it reached a new input."""
        numbers = self._steps + 1 + np.arange(advanced.shape[1])
        self._steps = numbers[-1]
        self._last_new = np.maximum(self._last_new, (advanced * numbers).max(axis=1))
        stalled = (self._steps - self._last_new >= self._patience).nonzero()[0]
        for i in set(stalled.tolist()).intersection(self.running):
            self._oracles[i].give_up()
            self.running.remove(i)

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


@njit("(i4[:, :, ::1], i4[:, :, ::1], intp[:, ::1], i4[::1])", cache=True)
def _moved(inputs: Codes, moves: Codes, actions: NDArray[np.intp], highest: Codes) -> Codes:
    moved = np.empty(inputs.shape, np.int32)
    for agent, walker, column in np.ndindex(inputs.shape):
        code = inputs[agent, walker, column] + moves[agent, actions[agent, walker], column]
        moved[agent, walker, column] = min(max(int(code), 0), int(highest[column]))
    return moved


@njit("(i4[:, :, ::1], intp[::1], f4[:, ::1], f4[:, ::1])", cache=True, error_model="numpy")
def _states(inputs: Codes, columns: NDArray[np.intp], centers: Floats, spreads: Floats) -> Floats:
    states = np.empty((len(inputs), inputs.shape[1], len(columns)), np.float32)
    for agent, walker, k in np.ndindex(states.shape):
        code = np.float32(inputs[agent, walker, columns[k]])
        states[agent, walker, k] = (code - centers[agent, k]) / spreads[agent, k]
    return states
