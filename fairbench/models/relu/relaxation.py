"""Bounds on a ReLU network's outputs within boxes, by back-substitution.

A ReLU whose input z ranges from l < 0 to u > 0 is *unstable*. It lies below its chord, and above
both 0 and z. Going backward, each coefficient takes the line that lowers the bound: that is CROWN
(Zhang et al., NeurIPS 2018). It gives forms around the neurons that neither interval arithmetic nor
the parent box shows to be stable, and from those their l and u.

A count depends on a bound's usual distance from the truth, not its greatest, and the chord is
furthest off in the middle of a box. So for the outputs, a ReLU is instead written as 0 + relu(z) or
as z + relu(-z), and the last part is bounded by a table: the `hinged` one of z's form.

Float error, the model's and ours, is bounded for each neuron from the sizes of its terms, and is
treated as an unknown addition to its bias.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from fairbench.models.lineage import Unreadable
from fairbench.models.relu.axes import Axes
from fairbench.models.relu.batch import FLAT, BoxBatch, row_sums
from fairbench.models.structure.forms import Floats
from fairbench.models.structure.networks import Affine, ReluNetwork

_CACHED, _ON_A_GPU = 2**16, 2**24  # numbers in one tensor


class _Layer(NamedTuple):
    weights: Tensor
    bias: Tensor
    error_weights: Tensor
    error_bias: Tensor


class _Lines(NamedTuple):
    """The lines around a layer's ReLUs, with a row for each box and twin.

    Attributes:
        weights: of the neurons that are alive in any of the rows.
        slope, offset: the lower line's. The offset takes in the bias and the error.
        steeper, higher: by how much the upper line's are greater.
    """

    weights: Tensor
    slope: Tensor
    offset: Tensor
    steeper: Tensor
    higher: Tensor

    @classmethod
    def of(
        cls, weights: Tensor, bias: Tensor, error: Tensor, lower: Tensor, upper: Tensor, gap: Tensor
    ) -> "_Lines":
        steeper = upper - lower
        return cls(weights, lower, lower * bias - error, steeper, steeper * bias + gap + 2 * error)


class _Relaxed(NamedTuple):
    """A layer's ReLUs within some boxes.

    Attributes:
        chords: the lines for the neurons that follow.
        hinges: the lines for the outputs. An unstable ReLU may exceed its upper one by its table.
        rows, neurons: the unstable ReLUs.
        blame: each axis's part in the distance between an unstable ReLU's bounds.
    """

    chords: _Lines
    hinges: _Lines
    rows: Tensor
    neurons: Tensor
    tables: Tensor
    blame: Tensor


class _Sums(NamedTuple):
    """A layer's weighted sums, with a row for each box and twin. `error` is their float error."""

    weights: Tensor
    bias: Tensor
    error: Tensor
    low: Tensor
    high: Tensor


class Relaxation:
    """Lower bounds on some combinations of a network's outputs, shape (objectives, outputs).

    Attributes:
        like: a tensor of the type and the device to compute in.
        neurons: the number of hidden ones.
        work: about how many multiplications a box takes at most.
    """

    def __init__(self, network: ReluNetwork, axes: Axes, objectives: Floats, like: Tensor) -> None:
        if not _multiplies_in_full():
            raise Unreadable("torch is set to multiply float32 with fewer digits")
        *hidden, last = axes.first, *network.layers[1:]
        last = Affine(
            objectives @ last.weights,
            last.bias @ objectives.T,
            abs(objectives) @ last.gross_weights,
            last.gross_bias @ abs(objectives).T,
            last.roundings + 2,
        )
        layers, self._layers, self.like = [*hidden, last], [], like
        unit = max(torch.finfo(like.dtype).eps / 2, 2**-40)  # which covers the events' arithmetic
        for layer in layers:
            roundings = sum(layer.weights.shape) + 2 * len(layers) + 24
            parts = layer.weights, layer.bias, *layer.error(network.eps, unit * roundings)
            self._layers.append(_Layer(*map(like.new_tensor, parts)))
        widths, sizes = np.array([(len(each.weights), each.weights.size) for each in layers]).T
        self.twins, self.neurons = len(axes.first.bias), int(widths[:-1].sum())
        self.work = self.twins * int(widths @ (sizes.cumsum() - sizes + sizes[0] // widths[0] + 1))
        self._cells = _CACHED if like.device.type == "cpu" else _ON_A_GPU

    def bound(self, batch: BoxBatch, states: Tensor) -> tuple[Tensor, Tensor]:
        """Tables below the objectives, and each axis's blame for the distance to their values.

        Args:
            states: shape (boxes, twins, neurons): 1 for a neuron that is known to be active, -1
                for a dead one, and otherwise 0. It is updated.

        Returns:
            The shapes (boxes, twins, objectives, entries) and (boxes, axes).
        """
        (count, twins), states = states.shape[:2], states.flatten(0, 1)
        center, radius = (t.repeat_interleave(twins, dim=0) for t in (batch.center, batch.radius))
        relaxed: list[_Relaxed] = []
        alive = torch.arange(center.shape[1], device=center.device)
        for layer in self._layers:
            weights, shape = layer.weights[:, alive], (count, twins, len(layer.weights))
            bias, least = (t.expand(shape).flatten(0, 1) for t in (layer.bias, layer.error_bias))
            error = torch.addmm(least, center.abs() + radius, layer.error_weights[:, alive].T)
            if layer is self._layers[-1]:
                break
            middle = torch.addmm(bias, center, weights.T)
            reach = torch.addmm(error, radius, weights.abs().T)
            sums = _Sums(weights, bias.contiguous(), error, middle - reach, middle + reach)
            known, states = states[:, : len(weights)], states[:, len(weights) :]
            alive, low, high = self._relax(batch, relaxed, sums, known)
            center, radius = (high + low) / 2, (high - low) / 2

        factors: list[Tensor] = []
        rows, hinges = torch.arange(len(bias), device=bias.device), [r.hinges for r in relaxed]
        objectives = weights[:, None].expand(-1, len(rows), -1)
        slopes, constants = _substituted(hinges, objectives, None, factors)
        means, drops = batch.form_drops(slopes, rows // twins)
        entries = batch.tabulated(slopes, rows // twins)
        blame = 1e-3 * drops.sum(dim=0)  # for a box without unstable neurons
        for each, factor in zip(relaxed, factors[::-1], strict=True):
            pulls = factor.flatten(1).index_select(1, each.rows * factor.shape[2] + each.neurons)
            starts = torch.searchsorted(each.rows, rows)
            for objective, pull in zip(entries, pulls, strict=True):
                objective += _run_sums(each.tables, starts, pull.clamp(max=0))
            blame += _run_sums(each.blame, starts, pulls.abs().sum(dim=0))
        tables = torch.cat([entries, (means + constants + (bias - error).T)[..., None]], dim=2)
        tables = torch.unflatten(tables.transpose(0, 1), 0, (count, twins))
        return tables.double().contiguous(), torch.unflatten(blame, 0, (count, twins)).sum(dim=1)

    def _relax(
        self, batch: BoxBatch, relaxed: list[_Relaxed], sums: _Sums, known: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Add a layer to `relaxed`. Returns its living neurons, and their outputs' range."""
        weights, bias, error, low, high = sums
        state = known.to(low.dtype)
        rows, neurons = (state.abs() + (low.sign() + high.sign()).abs() == 0).nonzero().unbind(1)
        slopes, means, drops = self._around(batch, relaxed, weights, rows, neurons)
        places = rows * len(weights) + neurons
        shift = bias.take(places)
        means += torch.stack([shift, -shift]) - error.take(places)
        falls = row_sums(drops)
        low.put_(places, low.take(places).maximum(means[0] - falls[0]))
        high.put_(places, high.take(places).minimum(falls[1] - means[1]))
        known[:] = state = (state + (low.sign() + high.sign()) / 2).trunc_().sign_()

        kept, living = (state.take(places) == 0).nonzero()[:, 0], state.amax(dim=0) >= 0
        rows, neurons = rows[kept], (living.cumsum(0) - 1)[neurons[kept]]
        if len(alive := living.nonzero()[:, 0]) < len(living):
            whole, weights = (state, low, high, bias, error), weights[alive]
            state, low, high, bias, error = (t.gather(1, alive.expand(len(t), -1)) for t in whole)
        lives = (state + 1).clamp_(max=1)
        high, under = high.clamp_(min=0) * lives, (-low).clamp_(min=0) * (1 - state.abs())
        length = (high + under).clamp_(min=1e-35)
        upper = (high / length).maximum(state)
        lower, gap, error = upper.round(), upper * under, error * lives
        chords = _Lines.of(weights, bias, error, lower.clone(), upper, gap)

        # Of z and -z, take the one whose lower form is the higher, and hinge that form's negative.
        places, active = rows * len(alive) + neurons, (means[0] > means[1])[kept]
        sides = kept + means.shape[1] * ~active
        mean, rise, gaps = -means.take(sides), falls.take(sides), gap.take(places)
        form, rises = (t.flatten(0, 1).index_select(0, sides) for t in (slopes, drops))
        tables = batch.hinged(batch.tabulated(-form, rows // self.twins), mean, rises)
        # Where the form is loose, the chord is nearer on average.
        usual = torch.where(mean < rise, (mean + rise) ** 2 / (4 * rise), mean)
        chord_height = torch.where(active, under.take(places), high.take(places))
        hinged = (2 * usual < chord_height) & (rise > FLAT)
        tables *= hinged[:, None] * (1 + 2**-22 * len(alive))  # for the rounding of their sum
        lower.put_(places, active.to(lower.dtype))
        upper.put_(places, torch.where(hinged, active, upper.take(places)))
        hinges = _Lines.of(weights, bias, error, lower, upper, gap.put_(places, gaps * ~hinged))
        blame = (drops[0] + drops[1]).index_select(0, kept) * (gaps / length.take(places))[:, None]
        relaxed.append(_Relaxed(chords, hinges, rows, neurons, tables, blame))
        return alive, low.clamp_(min=0) * lives, high

    def _around(
        self,
        batch: BoxBatch,
        relaxed: list[_Relaxed],
        weights: Tensor,
        rows: Tensor,
        neurons: Tensor,
    ) -> list[Tensor]:
        """The slopes, means and drops of forms below these neurons' sums and their negatives."""
        chords = [each.chords for each in relaxed]
        widest = max(1, weights.shape[1], *(each.weights.shape[1] for each in chords))
        size, parts = self._cells // widest + 1, []
        for some_rows, some in zip(
            torch.split(rows, size), torch.split(neurons, size), strict=True
        ):
            factors = weights.index_select(0, some)
            slopes, constants = _substituted(chords, torch.stack([factors, -factors]), some_rows)
            means, drops = batch.form_drops(slopes, some_rows // self.twins)
            parts.append((slopes, means + constants, drops))
        return [torch.cat(each, dim=1) for each in zip(*parts, strict=True)]


def _multiplies_in_full() -> bool:
    try:
        return torch.get_float32_matmul_precision() == "highest"
    except RuntimeError:  # it was lowered for one backend
        return False


def _substituted(
    layers: list[_Lines], factors: Tensor, rows: Tensor | None, passed: list[Tensor] | None = None
) -> tuple[Tensor, Tensor]:
    """The slopes and constants of forms below sums of the last layer's ReLUs.

    Args:
        factors: shape (sums, rows, neurons).
        rows: those of the layers' rows that are meant; None for all.
        passed: receives each layer's factors, from the last layer to the first.
    """
    constants = factors.new_zeros(factors.shape[:2])
    for weights, *lines in reversed(layers):
        slope, offset, steeper, higher = (
            t if rows is None else t.index_select(0, rows) for t in lines
        )
        if passed is not None:
            passed.append(factors)
        negative = factors.clamp(max=0)
        constants += row_sums((factors * offset).addcmul_(negative, higher))
        factors = (factors * slope).addcmul_(negative, steeper) @ weights
    return factors, constants


def _run_sums(values: Tensor, starts: Tensor, factors: Tensor) -> Tensor:
    """The weighted sum of each run of rows."""
    if not values.numel():
        return values.new_zeros(len(starts), values.shape[1])
    rows = torch.arange(len(values), device=values.device)
    return embedding_bag(rows, values, starts, mode="sum", per_sample_weights=factors)
