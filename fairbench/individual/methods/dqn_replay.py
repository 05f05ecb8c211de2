"""Prioritized experience replay, for several agents at once.

Schaul, Quan, Antonoglou and Silver, "Prioritized Experience Replay", ICLR 2016.

Importance weights are scaled by the largest in the batch, not in the whole memory, and so apply
from the first step.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Slots = NDArray[np.intp]

# A priority is min(|error| + _FLOOR, 1) ** _ALPHA, kept as a whole number of 1 / _ONE. Sums are
# then exact: they never drift, and one agent's cannot disturb the rounding of another's.
_FLOOR, _ALPHA, _ONE = 0.01, 0.6, 2**24
_BETA, _BETA_GROWTH = 0.4, 0.001


class Transitions(NamedTuple):
    """Steps taken. Each field's shape starts with (agents, steps)."""

    states: Floats
    actions: NDArray[np.intp]
    rewards: Floats
    next_states: Floats


class SumTree:
    """A sum tree for each agent, all in one array. Leaves hang in blocks from a single level.

    A binary tree would take a pass of numpy calls for each of its 14 levels; this takes two.
    """

    def __init__(self, agents: int, capacity: int) -> None:
        self._width = max(math.isqrt(capacity // 32), 1)
        blocks = -(-capacity // self._width)
        self._leaves = np.zeros((agents * blocks, self._width), dtype=np.int64)
        self._sums = np.zeros((agents, blocks), dtype=np.int64)
        self._maxima = np.zeros((agents, blocks), dtype=np.int64)
        self._starts = np.arange(agents)[:, None] * blocks * self._width

    def largest(self) -> NDArray[np.int64]:
        """Each agent's highest priority, shape (agents, 1)."""
        return np.asarray(self._maxima.max(axis=1, keepdims=True))

    def set(self, slots: Slots, priorities: NDArray[np.int64]) -> None:
        """Give each agent's slots, shape (agents, n), these priorities."""
        leaves = self._starts + slots
        self._leaves.reshape(-1)[leaves] = priorities
        blocks = (leaves // self._width).ravel()
        changed = np.ascontiguousarray(self._leaves.take(blocks, axis=0).T)
        self._sums.put(blocks, changed.sum(axis=0))
        self._maxima.put(blocks, changed.max(axis=0))

    def find(self, shares: NDArray[np.float64]) -> tuple[Slots, NDArray[np.int64]]:
        """The slots at these shares, (agents, n), of the total priority; and their priorities."""
        ends = self._sums.cumsum()
        totals = self._sums.sum(axis=1, keepdims=True)
        # A mark is measured back from the end of the agent's priorities, then of its block's.
        back = np.maximum(totals - (shares * totals).astype(np.int64), 1)
        marks = (ends.reshape(self._sums.shape)[:, -1:] - back).ravel()
        blocks = ends.searchsorted(marks, side="right")
        inner = self._leaves.take(blocks, axis=0).cumsum()
        marks += inner[self._width - 1 :: self._width] - ends.take(blocks)
        leaves = blocks * self._width + inner.searchsorted(marks, side="right") % self._width
        leaves = leaves.reshape(shares.shape)
        return leaves - self._starts, self._leaves.take(leaves)


class Replay:
    """Each agent's last `capacity` transitions. Those it predicts badly are drawn more often."""

    def __init__(self, agents: int, capacity: int, width: int) -> None:
        self._capacity, self._written, self._batches = capacity, 0, 0
        self._tree = SumTree(agents, capacity)
        self._starts = np.arange(agents)[:, None] * capacity
        rows = agents * capacity
        self._memory: tuple[NDArray[Any], ...] = Transitions(
            np.zeros((rows, width), np.float32),
            np.zeros(rows, np.intp),
            np.zeros(rows, np.float32),
            np.zeros((rows, width), np.float32),
        )

    def append(self, transitions: Transitions) -> None:
        """Write over the oldest transitions. The new ones get the agent's highest priority."""
        count = transitions.actions.shape[1]
        slots = np.arange(self._written, self._written + count) % self._capacity
        rows = self._starts + slots
        for stored, values in zip(self._memory, transitions, strict=True):
            stored[rows] = values
        self._tree.set(slots, self._tree.largest() if self._written else np.array(_ONE))
        self._written += count

    def sample(self, draws: NDArray[np.float64]) -> tuple[Slots, Transitions, Floats]:
        """One transition from each equal slice of the total priority, and its importance weight.

        Args:
            draws: uniform numbers from 0 to 1, shape (agents, batch size).
        """
        size = draws.shape[1]
        slots, priorities = self._tree.find((np.arange(size) + draws) / size)
        self._batches += 1
        beta = min(_BETA + _BETA_GROWTH * self._batches, 1.0)
        weights = (priorities.min(axis=1, keepdims=True) / priorities) ** beta
        rows = self._starts + slots
        batch = Transitions._make(stored.take(rows, axis=0) for stored in self._memory)
        return slots, batch, weights.astype(np.float32)

    def reprioritize(self, slots: Slots, errors: Floats) -> None:
        """Set the priorities of sampled transitions from their latest errors."""
        priorities = np.fmin(np.abs(errors, dtype=float) + _FLOOR, 1.0) ** _ALPHA
        self._tree.set(slots, (priorities * _ONE).astype(np.int64))
