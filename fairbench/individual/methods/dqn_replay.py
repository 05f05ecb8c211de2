"""Prioritized experience replay, for several agents at once.

Schaul, Quan, Antonoglou and Silver, "Prioritized Experience Replay", ICLR 2016.

Importance weights are scaled by the largest in the batch, not in the whole memory, and so apply
from the first step.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Slots = NDArray[np.intp]
# For each agent, a binary tree whose leaves are its priorities. Node k has the children 2k and
# 2k + 1, and holds their sum or their maximum. The root is node 1.
Trees = NDArray[np.int64]

# A priority is min(|error| + _FLOOR, 1) ** _ALPHA, kept as a whole number of 1 / _ONE. Sums are
# then exact, so that a draw never lands on an empty slot.
_FLOOR, _ALPHA, _ONE = 0.01, 0.6, 2**24
_BETA, _BETA_GROWTH = 0.4, 0.001


class Transitions(NamedTuple):
    """Steps taken. Each field's shape starts with (agents, steps)."""

    states: Floats
    actions: NDArray[np.intp]
    rewards: Floats
    next_states: Floats


class Replay:
    """Each agent's last `capacity` transitions. Those it predicts badly are drawn more often.

    Attributes:
        written: how many transitions each agent has appended so far.
    """

    def __init__(self, agents: int, capacity: int, width: int) -> None:
        self._capacity, self.written, self._batches = capacity, 0, 0
        self._sums, self._maxima = np.zeros((2, agents, 2 << (capacity - 1).bit_length()), np.int64)
        self._memory: tuple[NDArray[Any], ...] = Transitions(
            np.zeros((agents, capacity, width), np.float32),
            np.zeros((agents, capacity), np.intp),
            np.zeros((agents, capacity), np.float32),
            np.zeros((agents, capacity, width), np.float32),
        )

    def append(self, transitions: Transitions) -> None:
        """Write over the oldest transitions. The new ones get the agent's highest priority."""
        agents, count = transitions.actions.shape
        slots = np.arange(self.written, self.written + count) % self._capacity
        for stored, values in zip(self._memory, transitions, strict=True):
            stored[:, slots[-self._capacity :]] = np.asarray(values)[:, -self._capacity :]
        highest = self._maxima[:, 1:2] if self.written else np.full((agents, 1), _ONE)
        _set(self._sums, self._maxima, slots[None].repeat(agents, 0), highest.repeat(count, 1))
        self.written += count

    def sample(self, draws: NDArray[np.float64]) -> tuple[Slots, Transitions, Floats]:
        """One transition from each equal slice of the total priority, and its importance weight.

        Args:
            draws: uniform numbers from 0 to 1, shape (agents, batch size).
        """
        self._batches += 1
        slots, weights = _draw(self._sums, draws, min(_BETA + _BETA_GROWTH * self._batches, 1.0))
        return slots, Transitions(*_gather(slots, *self._memory)), weights

    def reprioritize(self, slots: Slots, errors: Floats) -> None:
        """Set the priorities of sampled transitions from their latest errors."""
        _set_from_errors(self._sums, self._maxima, slots, errors)


@njit("void(i8[:, ::1], i8[:, ::1], intp[:, ::1], i8[:, ::1])", cache=True)
def _set(sums: Trees, maxima: Trees, slots: Slots, priorities: NDArray[np.int64]) -> None:
    for agent in range(len(slots)):
        total, most = sums[agent], maxima[agent]
        for n in range(slots.shape[1]):
            node = len(total) // 2 + slots[agent, n]
            change = priorities[agent, n] - total[node]
            if change:
                total[node] = most[node] = priorities[agent, n]
                while node > 1:
                    node //= 2
                    total[node] += change
                    most[node] = max(most[2 * node], most[2 * node + 1])


@njit("void(i8[:, ::1], i8[:, ::1], intp[:, ::1], f4[:, ::1])", cache=True)
def _set_from_errors(sums: Trees, maxima: Trees, slots: Slots, errors: Floats) -> None:
    priorities = np.empty(errors.shape, np.int64)
    for agent in range(len(errors)):
        for n in range(errors.shape[1]):
            size = abs(errors[agent, n]) + _FLOOR
            priorities[agent, n] = size**_ALPHA * _ONE if size < 1 else _ONE
    _set(sums, maxima, slots, priorities)


@njit("(i8[:, ::1], f8[:, ::1], f8)", cache=True, error_model="numpy")
def _draw(sums: Trees, draws: NDArray[np.float64], beta: float) -> tuple[Slots, Floats]:
    size, leaves = draws.shape[1], sums.shape[1] // 2
    slots, weights = np.empty(draws.shape, np.intp), np.empty(draws.shape, np.float32)
    marks = np.empty(size, np.int64)
    for agent in range(len(draws)):
        total, nodes = sums[agent], slots[agent]
        for n in range(size):
            marks[n], nodes[n] = min(int((n + draws[agent, n]) / size * total[1]), total[1] - 1), 1
        # All marks descend a level together, so that their reads of memory overlap.
        while nodes[0] < leaves:
            for n in range(size):
                left = total[2 * nodes[n]]
                right = marks[n] >= left
                marks[n] -= left * right
                nodes[n] = 2 * nodes[n] + right
        least = _ONE
        for node in nodes:
            least = min(least, total[node])
        for n in range(size):
            share = least / total[nodes[n]]
            weights[agent, n] = share**beta if beta < 1 else share
            nodes[n] -= leaves
    return slots, weights


@njit("(intp[:, ::1], f4[:, :, ::1], intp[:, ::1], f4[:, ::1], f4[:, :, ::1])", cache=True)
def _gather(
    slots: Slots, states: Floats, actions: NDArray[np.intp], rewards: Floats, next_states: Floats
) -> tuple[Floats, NDArray[np.intp], Floats, Floats]:
    shape = len(slots), slots.shape[1], states.shape[2]
    before, after = np.empty(shape, np.float32), np.empty(shape, np.float32)
    taken, earned = np.empty(slots.shape, np.intp), np.empty(slots.shape, np.float32)
    for agent in range(shape[0]):
        for n in range(shape[1]):
            slot = slots[agent, n]
            taken[agent, n], earned[agent, n] = actions[agent, slot], rewards[agent, slot]
            for column in range(shape[2]):
                before[agent, n, column] = states[agent, slot, column]
                after[agent, n, column] = next_states[agent, slot, column]
    return before, taken, earned, after
