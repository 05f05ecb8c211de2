"""The Q-networks of several agents, with backpropagation and RMSProp compiled by numba.

The networks are so small that a library's calls would take a hundred times as long as their
arithmetic. Every sum is taken in a fixed order, so a seed learns the same on any processor.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fairbench.individual.methods.dqn_replay import Floats, Transitions

Integers = NDArray[np.intp]

DECAY = 0.9  # of RMSProp's mean square
LEAST_SQUARE = 1e-16  # guards the division, and keeps dead units clear of slow subnormal numbers
_FIRST_SPREAD, _FIRST_BIAS = 0.3, 0.1


def first_layers(widths: Sequence[int], rng: np.random.Generator) -> list[Floats]:
    """An untrained network. A layer is a row of weights for each input, and a row of biases."""
    return [
        np.vstack([rng.normal(0, _FIRST_SPREAD, shape), np.full(shape[1], _FIRST_BIAS)], dtype="f")
        for shape in pairwise(widths)
    ]


class QNetworks:
    """For each agent, a ReLU network from a state to the value of each action, and its target copy.

    Args:
        widths: of the state, each hidden layer, and the actions.
        gammas, rates, rngs: each agent's discount, learning rate and generator.

    Attributes:
        parameters: a row for each agent, which holds its layers one after another.
    """

    def __init__(
        self,
        widths: Sequence[int],
        gammas: Sequence[float],
        rates: Sequence[float],
        rngs: Sequence[np.random.Generator],
    ) -> None:
        self._widths = np.array(widths, np.intp)
        self._gammas, self._rates = np.array([gammas, rates], np.float32)
        layers = [first_layers(widths, rng) for rng in rngs]
        self.parameters = np.array([np.concatenate(network, axis=None) for network in layers])
        self._targets, self._squares = self.parameters.copy(), np.zeros_like(self.parameters)

    def values(self, states: Floats) -> Floats:
        """The value of each action in each state. States are (agents, n, width)."""
        return _values(self.parameters, self._widths, states)

    def learn(self, batch: Transitions, importance: Floats) -> Floats:
        """Take one step down the mean of importance * (Q(s, a) - r - γ max Q'(s', ·))².

        Returns the errors before the step, shape (agents, batch size).
        """
        states, actions, rewards, next_states = batch
        wanted = _wanted(self._targets, self._widths, self._gammas, rewards, next_states)
        errors, gradients = _gradients(
            self.parameters, self._widths, states, actions, wanted, importance
        )
        _rmsprop(self.parameters, self._squares, gradients, self._rates)
        return errors

    def update_targets(self, due: NDArray[np.bool_]) -> None:
        """Copy the networks of these agents to their targets."""
        self._targets[due] = self.parameters[due]


@njit("void(f4[:, :], f4[:, ::1], f4[:, ::1])", cache=True)
def _multiply(a: Floats, b: Floats, out: Floats) -> None:
    """out = a @ b. Four terms at a time make it twice as fast."""
    terms = a.shape[1]
    for row in range(len(a)):
        for n in range(b.shape[1]):
            out[row, n] = a[row, terms - 1] * b[terms - 1, n]
        for k in range(0, terms - 4, 4):
            a0, a1, a2, a3 = a[row, k], a[row, k + 1], a[row, k + 2], a[row, k + 3]
            for n in range(b.shape[1]):
                out[row, n] += a0 * b[k, n] + a1 * b[k + 1, n] + a2 * b[k + 2, n] + a3 * b[k + 3, n]
        for k in range((terms - 1) // 4 * 4, terms - 1):
            a0 = a[row, k]
            for n in range(b.shape[1]):
                out[row, n] += a0 * b[k, n]


@njit("f4[:, ::1](f4[::1], intp[::1], intp)", cache=True)
def _layer(network: Floats, widths: Integers, depth: int) -> Floats:
    start = 0
    for earlier in range(depth):
        start += (widths[earlier] + 1) * widths[earlier + 1]
    rows, columns = widths[depth] + 1, widths[depth + 1]
    return network[start : start + rows * columns].reshape(rows, columns)


@njit("(f4[::1], intp[::1], f4[:, ::1], intp)", cache=True)
def _forward(network: Floats, widths: Integers, states: Floats, layers: int) -> list[Floats]:
    """The states, and the outputs of so many layers: a row for each unit, and a row of ones."""
    signals = [np.ones((widths[depth] + 1, len(states)), np.float32) for depth in range(layers + 1)]
    inputs = signals[0]
    for n in range(len(states)):
        for column in range(widths[0]):
            inputs[column, n] = states[n, column]
    for depth in range(layers):
        _multiply(_layer(network, widths, depth).T, signals[depth], signals[depth + 1])
        if depth + 2 < len(widths):
            sums = signals[depth + 1].reshape(-1)
            for n in range(len(sums)):
                sums[n] = max(sums[n], np.float32(0))
    return signals


@njit("(f4[:, ::1], intp[::1], f4[:, :, ::1])", cache=True)
def _values(networks: Floats, widths: Integers, states: Floats) -> Floats:
    values = np.empty((len(states), states.shape[1], widths[-1]), np.float32)
    for agent in range(len(states)):
        outputs = _forward(networks[agent], widths, states[agent], len(widths) - 1)[-1]
        for n in range(states.shape[1]):
            for action in range(widths[-1]):
                values[agent, n, action] = outputs[action, n]
    return values


@njit("(f4[:, ::1], intp[::1], f4[::1], f4[:, ::1], f4[:, :, ::1])", cache=True)
def _wanted(
    targets: Floats, widths: Integers, gammas: Floats, rewards: Floats, next_states: Floats
) -> Floats:
    """The Bellman equation's r + γ max Q'(s', ·)."""
    wanted = np.empty(rewards.shape, np.float32)
    for agent in range(len(targets)):
        values = _forward(targets[agent], widths, next_states[agent], len(widths) - 1)[-1]
        best = values[0]
        for action in range(1, widths[-1]):
            for n in range(len(best)):
                best[n] = max(best[n], values[action, n])
        for n in range(len(best)):
            wanted[agent, n] = rewards[agent, n] + gammas[agent] * best[n]
    return wanted


@njit("(f4[:, ::1], intp[::1], f4[:, :, ::1], intp[:, ::1], f4[:, ::1], f4[:, ::1])", cache=True)
def _gradients(
    networks: Floats,
    widths: Integers,
    states: Floats,
    actions: Integers,
    wanted: Floats,
    importance: Floats,
) -> tuple[Floats, Floats]:
    """The errors, and the gradient of their weighted mean square."""
    errors, gradients = np.empty(wanted.shape, np.float32), np.zeros(networks.shape, np.float32)
    size, last = wanted.shape[1], len(widths) - 2
    for agent in range(len(networks)):
        network, gradient = networks[agent], gradients[agent]
        signals = _forward(network, widths, states[agent], last)

        # Of the last layer, a transition involves only the action that was taken.
        inputs, weights = signals[last], _layer(network, widths, last)
        of_weights = _layer(gradient, widths, last)
        slopes = np.empty((size, widths[last]), np.float32)
        for n in range(size):
            action, value = actions[agent, n], np.float32(0)
            for unit in range(len(inputs)):
                value += inputs[unit, n] * weights[unit, action]
            errors[agent, n] = value - wanted[agent, n]
            slope = np.float32(2 / size) * importance[agent, n] * errors[agent, n]
            for unit in range(len(inputs)):
                of_weights[unit, action] += slope * inputs[unit, n]
            for unit in range(widths[last]):
                slopes[n, unit] = slope * weights[unit, action]

        for depth in range(last - 1, -1, -1):
            outputs = signals[depth + 1]
            for n in range(size):
                for unit in range(slopes.shape[1]):
                    slopes[n, unit] *= np.float32(outputs[unit, n] > 0)
            _multiply(signals[depth], slopes, _layer(gradient, widths, depth))
            if depth:
                later, slopes = slopes, np.empty((size, widths[depth]), np.float32)
                _multiply(later, _layer(network, widths, depth)[:-1].T.copy(), slopes)
    return errors, gradients


@njit("void(f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[::1])", cache=True, error_model="numpy")
def _rmsprop(networks: Floats, squares: Floats, gradients: Floats, rates: Floats) -> None:
    for agent in range(len(networks)):
        rate = rates[agent]
        for n in range(networks.shape[1]):
            slope = gradients[agent, n]
            square = np.float32(DECAY) * squares[agent, n] + np.float32(1 - DECAY) * slope * slope
            squares[agent, n] = square = max(square, np.float32(LEAST_SQUARE))
            networks[agent, n] -= rate * slope / np.sqrt(square)
