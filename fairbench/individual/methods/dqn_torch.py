"""`QNetworks` for a GPU, stacked so that one torch call serves all agents.

Backpropagation and RMSProp are written out, which takes far fewer calls than autograd and an
optimizer.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairbench.individual.methods.dqn_network import DECAY, LEAST_SQUARE, first_layers
from fairbench.individual.methods.dqn_replay import Floats, Transitions

Layers = list[tuple[Tensor, Tensor]]  # weights (agents, before, after), biases (agents, 1, after)

_LANES = 64  # with whole vectors only, every agent's parameters are rounded by the same code


class TorchQNetworks:
    """As `QNetworks`, on a torch device."""

    def __init__(
        self,
        widths: Sequence[int],
        gammas: Sequence[float],
        rates: Sequence[float],
        rngs: Sequence[np.random.Generator],
        device: str,
    ) -> None:
        self._device = torch.device(device)
        self._shapes = [
            (len(rngs), rows, after) for before, after in pairwise(widths) for rows in (before, 1)
        ]
        self._parameters, self.layers = self._allocate()
        self._gradient, self.gradients = self._allocate()
        self._rates, rate_layers = self._allocate()
        self._squares, _ = self._allocate()
        _, self.targets = self._allocate()
        self._gammas = self._tensor(np.array(gammas, np.float32)).view(-1, 1, 1)
        firsts = zip(*(first_layers(widths, rng) for rng in rngs), strict=True)
        for (weights, biases), first in zip(self.layers, firsts, strict=True):
            weights[:], biases[:] = torch.split(self._tensor(np.array(first)), weights.shape[1], 1)
        for layer in rate_layers:
            for part in layer:
                part.copy_(self._tensor(np.array(rates, np.float32)).view(-1, 1, 1))
        self.update_targets(np.ones(len(rngs), dtype=bool))

    def values(self, states: Floats) -> Floats:
        """The value of each action in each state. States are (agents, n, width)."""
        return np.asarray(_forward(self.layers, self._tensor(states))[-1].numpy(force=True))

    def learn(self, batch: Transitions, importance: Floats) -> Floats:
        """Take one step of RMSProp, and return the errors before it."""
        states, next_states = self._tensor(batch.states), self._tensor(batch.next_states)
        weights = importance * np.float32(2 / importance.shape[1])
        actions, rewards, scale = (
            self._tensor(part[:, :, None]) for part in (batch.actions, batch.rewards, weights)
        )
        best = _forward(self.targets, next_states)[-1].amax(dim=2, keepdim=True)
        wanted = best.mul_(self._gammas).add_(rewards)
        *inputs, values = _forward(self.layers, states)
        errors = values.gather(2, actions).sub_(wanted)

        slope = values.zero_().scatter_(2, actions, errors * scale)
        for depth in reversed(range(len(self.layers))):
            of_weights, of_biases = self.gradients[depth]
            torch.bmm(inputs[depth].mT, slope, out=of_weights)
            torch.sum(slope, dim=1, keepdim=True, out=of_biases)
            if depth:
                slope = torch.bmm(slope, self.layers[depth][0].mT).mul_(inputs[depth].sign_())

        gradient, squares = self._gradient, self._squares
        squares.lerp_(gradient * gradient, 1 - DECAY).clamp_min_(LEAST_SQUARE)
        self._parameters.addcdiv_(gradient * self._rates, squares.sqrt(), value=-1)
        return np.ascontiguousarray(errors.numpy(force=True)[:, :, 0])

    def update_targets(self, due: NDArray[np.bool_]) -> None:
        """Copy the networks of these agents to their targets."""
        mask = self._tensor(due[:, None, None])
        for layer, target in zip(self.layers, self.targets, strict=True):
            for part, copy in zip(layer, target, strict=True):
                torch.where(mask, part, copy, out=copy)

    def _allocate(self) -> tuple[Tensor, Layers]:
        """Zeros for every parameter: as one flat tensor, and as views of it by layer."""
        sizes = [agents * rows * columns for agents, rows, columns in self._shapes]
        sizes.append(-sum(sizes) % _LANES)
        flat = torch.zeros(sum(sizes), dtype=torch.float32, device=self._device)
        pieces = torch.split(flat, sizes)[:-1]
        parts = [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
        return flat, list(zip(parts[::2], parts[1::2], strict=True))

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self._device)


def _forward(layers: Layers, states: Tensor) -> list[Tensor]:
    """Each layer's input, and last the actions' values."""
    signals = [states]
    for depth, (weights, biases) in enumerate(layers, 1):
        sums = torch.baddbmm(biases, signals[-1], weights)
        signals.append(sums.relu_() if depth < len(layers) else sums)
    return signals
