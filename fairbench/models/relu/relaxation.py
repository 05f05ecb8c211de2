"""Linear bounds on a ReLU network's outputs within boxes, by back-substitution.

This is CROWN (Zhang et al., NeurIPS 2018). A ReLU whose input z ranges from l < 0 to u > 0 is
*unstable*. It lies below its chord, and above both 0 and z. Going backward, each coefficient takes
the line that lowers the bound. The same gives l and u, for the neurons that neither interval
arithmetic nor the parent box shows to be stable.

Float error, the model's and ours, is bounded for each neuron from the sizes of its terms, and is
treated as an unknown addition to its bias.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fairbench.models.relu.axes import Axes
from fairbench.models.relu.batch import BoxBatch
from fairbench.models.structure.forms import Floats
from fairbench.models.structure.networks import Affine, ReluNetwork

_CACHED, _ON_A_GPU = 2**16, 2**24  # numbers in one tensor
DT = [torch.float32]


class _Layer(NamedTuple):
    weights: Tensor
    bias: Tensor
    error_weights: Tensor
    error_bias: Tensor


class _Relaxed(NamedTuple):
    """A layer within some boxes, with a row for each box and twin.

    Attributes:
        weights: of the neurons that are alive in any of them.
        lines: the lower line's slope and constant, each followed by how much greater the upper
            line's is. The constants take in the bias.
        gaps: the greatest distance between the two lines, over the length of the neuron's range.
        unstable, drops: the rows and neurons that were bounded by forms, and each axis's part in
            their ranges.
    """

    weights: Tensor
    lines: tuple[Tensor, Tensor, Tensor, Tensor]
    gaps: Tensor
    unstable: tuple[Tensor, Tensor] | None
    drops: Tensor | None


class Relaxation:
    """Lower bounds on some combinations of a network's outputs, shape (objectives, outputs).

    Attributes:
        neurons: the number of hidden ones.
        work: about how many multiplications a box takes at most.
    """

    def __init__(
        self, network: ReluNetwork, axes: Axes, objectives: Floats, device: torch.device
    ) -> None:
        layers = [axes.first, *network.layers[1:]]
        self._dtype = DT[0]
        self._cells = _CACHED if device.type == "cpu" else _ON_A_GPU

        def tensors(layer: Affine) -> _Layer:
            roundings = sum(layer.weights.shape) + 2 * len(layers) + 16
            ours = 0.51 * torch.finfo(self._dtype).eps * roundings + 1e-13
            parts = layer.weights, layer.bias, *layer.error(network.eps, ours)
            return _Layer(*(torch.tensor(p, dtype=self._dtype, device=device) for p in parts))

        *hidden, last = layers
        last = Affine(
            objectives @ last.weights,
            last.bias @ objectives.T,
            abs(objectives) @ last.gross_weights,
            last.gross_bias @ abs(objectives).T,
            last.roundings + 2,
        )
        self._layers = [tensors(layer) for layer in (*hidden, last)]
        self.twins, widths = len(axes.first.bias), [len(each.weights) for each in (*hidden, last)]
        self.neurons, sizes = sum(widths[:-1]), [layer.weights.size for layer in layers]
        self.work = self.twins * int(
            np.dot(widths, np.cumsum([sizes[0] // widths[0], *sizes[:-1]]))
        )

    def bound(self, batch: BoxBatch, states: Tensor) -> tuple[Tensor, Tensor]:
        """The objectives' lower forms, and each axis's blame for the distance to their values.

        Args:
            states: shape (boxes, twins, neurons): 1 for a neuron that is known to be active, -1
                for a dead one, and otherwise 0. It is updated.

        Returns:
            The shapes (boxes, twins, objectives, inputs + 1) and (boxes, axes).
        """
        count, twins = states.shape[:2]
        states = states.view(count * twins, -1)
        center, radius = (each[:, :-1].to(self._dtype) for each in (batch.center, batch.radius))
        relaxed: list[_Relaxed] = []
        alive: Tensor | slice = slice(None)
        for layer in self._layers:
            weights = layer.weights[:, alive]
            middle, reach = center @ weights.T, radius @ weights.abs().T
            error = (center.abs() + radius) @ layer.error_weights[:, alive].T
            if not relaxed:
                middle, reach, error = (
                    t.repeat_interleave(twins, 0) for t in (middle, reach, error)
                )
                bias, least = layer.bias.repeat(count, 1), layer.error_bias.repeat(count, 1)
            else:
                bias, least = layer.bias.expand_as(middle), layer.error_bias
            error += least
            if layer is self._layers[-1]:
                break
            state, states = states[:, : len(weights)], states[:, len(weights) :]
            middle, reach = middle + bias, reach + error
            low, high = middle - reach, middle + reach
            unstable, drops = None, None
            if relaxed or batch.choices:
                rows, neurons = unstable = (
                    ((state == 0) & (low < 0) & (high > 0)).nonzero().unbind(1)
                )
                signed = torch.stack([weights, -weights], dim=1)
                lows, drops = self._least(batch, relaxed, signed, rows, neurons)
                shift, margin = bias[unstable], error[unstable]
                low[unstable] = low[unstable].maximum(shift - margin + lows[:, 0])
                high[unstable] = high[unstable].minimum(shift + margin - lows[:, 1])
            state += (state == 0) * ((low >= 0).char() - (high < 0).char())
            alive = (state >= 0).any(dim=0)
            if unstable is not None and drops is not None:
                kept = state[unstable] == 0
                unstable, drops = (rows[kept], (alive.cumsum(0) - 1)[neurons[kept]]), drops[kept]
            alive = alive.nonzero()[:, 0]
            state, low, high, bias, error = (
                each.index_select(1, alive) for each in (state, low, high, bias, error)
            )
            state = state.to(self._dtype)
            lives = (state + 1).clamp_(max=1)
            high = high.clamp_(min=0) * lives
            under = (-low).clamp_(min=0) * (1 - state.abs())
            length = (high + under).clamp_(min=1e-35)
            upper = (high / length).maximum(state)
            lower, gaps, error = upper.round(), upper * under, error * lives
            steeper = upper - lower
            lines = lower, steeper, lower * bias - error, steeper * bias + gaps + 2 * error
            relaxed.append(_Relaxed(weights[alive], lines, gaps / length, unstable, drops))
            center = (high + low.clamp_(min=0) * lives) / 2
            radius = high - center

        pulls: list[Tensor] = []
        forms = _substituted(relaxed, weights.expand(len(bias), -1, -1), slice(None), pulls)
        forms[..., -1] += bias - error
        forms = forms.view(count, twins, len(weights), -1)
        return forms.double(), self._blame(batch, relaxed, pulls[::-1], forms)

    def _least(
        self,
        batch: BoxBatch,
        relaxed: list[_Relaxed],
        signed: Tensor,
        rows: Tensor,
        neurons: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The least of each listed neuron's input and of its negative, and each axis's part."""
        widest = max(1, *signed.shape[2:], *(each.weights.shape[1] for each in relaxed))
        size, lows, drops = self._cells // widest + 1, [], []
        for some_rows, some in zip(rows.split(size), neurons.split(size), strict=True):
            forms = _substituted(relaxed, signed.index_select(0, some), some_rows)
            least, by_axis = batch.least(forms, some_rows // self.twins)
            lows.append(least)
            drops.append(by_axis[:, 0] + by_axis[:, 1])
        return torch.cat(lows), torch.cat(drops)

    def _blame(
        self, batch: BoxBatch, relaxed: list[_Relaxed], pulls: list[Tensor], forms: Tensor
    ) -> Tensor:
        """Each unstable neuron's gap, shared among the axes as its range is."""
        blame = 1e-3 * batch.least(forms.flatten(1, 2))[1].sum(dim=1)  # where there is none
        for layer, pull in zip(relaxed, pulls, strict=True):
            gaps = layer.gaps * pull
            if layer.unstable is None or layer.drops is None:
                gaps = gaps.unflatten(0, (-1, self.twins)).sum(dim=1)
                blame += 2 * (gaps @ layer.weights.abs()) * batch.radius[:, :-1]
            else:
                boxes = layer.unstable[0] // self.twins
                blame.index_add_(0, boxes, layer.drops * gaps[layer.unstable][:, None])
        return blame


def _substituted(
    relaxed: list[_Relaxed],
    factors: Tensor,
    rows: Tensor | slice,
    pulls: list[Tensor] | None = None,
) -> Tensor:
    """Forms below sums of the last relaxed layer's neurons, shape (rows, sums, neurons).

    `pulls` receives each layer's absolute coefficients, from the last layer to the first.
    """
    constant = factors.new_zeros(factors.shape[:2])
    for layer in reversed(relaxed):
        slope, steeper, offset, higher = (
            (line[rows] if isinstance(rows, slice) else line.index_select(0, rows))[:, None]
            for line in layer.lines
        )
        if pulls is not None:
            pulls.append(factors.abs().sum(dim=1))
        negative = factors.clamp(max=0)
        constant += (factors * offset).addcmul_(negative, higher).sum(dim=2)
        factors = (factors * slope).addcmul_(negative, steeper) @ layer.weights
    return torch.cat([factors, constant[..., None]], dim=2)
