"""A network's columns as axes, on each of which a box is a range of kinds.

An axis is a *line* if it gives the network one number, by which its kinds are sorted. Any other is
a *choice*, with an indicator for each kind. A linear form has a coefficient for each line, then one
for each indicator, and last a constant.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.models.structure.forms import Floats, Positions, first_levels
from fairbench.models.structure.inputs import dense
from fairbench.models.structure.networks import Affine, ReluNetwork


class _Axis(NamedTuple):
    """A column's position, and for each kind a level and its weight. A choice has no `values`."""

    position: int
    levels: Positions
    weights: Floats
    values: Floats | None
    slopes: Floats  # into the first layer, shape (its inputs, neurons)
    gross: Floats


class Axes:
    """The columns that vary within boxes, and the first layer over them.

    Args:
        weights: by a column's position, the weight of each of its levels.
        twins: the codes of each twin, shape (twins, columns), for the columns without `weights`.

    Attributes:
        lines: how many of the axes are lines. They come first.
        starts: where each axis begins in `values` and `weights`, and where the last one ends.
        values: each kind's number on a line.
        weights: each kind's, scaled by a power of two so that an axis weighs from 1 to 2 or so.
        unit: what the weight 1 of an input has become by that.
        first: the first layer, with a bias for each twin.
    """

    def __init__(
        self, network: ReluNetwork, weights: Mapping[int, NDArray[np.number]], twins: Positions
    ) -> None:
        layer, inputs = network.layers[0], network.inputs
        bias, gross_bias = (np.tile(b, (len(twins), 1)) for b in (layer.bias, layer.gross_bias))
        axes, self._columns = [], len(inputs.blocks)
        for position, (block, numbers) in enumerate(zip(inputs.blocks, inputs.owned, strict=True)):
            slopes, gross = layer.weights[:, numbers].T, layer.gross_weights[:, numbers].T
            if position not in weights:
                bias += block[twins[:, position]] @ slopes
                gross_bias += abs(block[twins[:, position]]) @ gross
                continue
            kinds = inputs.kinds(position) * gross.any()
            totals = np.bincount(kinds, weights[position]).astype(float)
            levels, totals = first_levels(kinds)[totals > 0], totals[totals > 0]
            if len(numbers) == 1:
                order = np.argsort(values := dense(block[levels]).ravel().astype(float))
                axes.append(
                    _Axis(position, levels[order], totals[order], values[order], slopes, gross)
                )
                continue
            slopes, gross = block[levels] @ slopes, abs(block[levels]) @ gross
            if len(levels) <= 2:  # a line from one kind to the other
                bias, gross_bias = bias + slopes[0], gross_bias + gross[0]
                slopes, gross = slopes[-1:] - slopes[:1], gross.sum(axis=0, keepdims=True)
                values = np.arange(len(levels), dtype=float)
                axes.append(_Axis(position, levels, totals, values, slopes, gross))
                continue
            # Heavy kinds come first, and those of equal weight by their first principal component.
            along = np.linalg.svd(slopes - slopes.mean(axis=0), full_matrices=False)[0][:, 0]
            order = np.lexsort((along, -totals))
            axes.append(
                _Axis(position, levels[order], totals[order], None, slopes[order], gross[order])
            )
        axes.sort(key=lambda axis: axis.values is None)
        self._axes, self.lines = axes, sum(axis.values is not None for axis in axes)
        self.starts = np.cumsum([0, *(len(axis.levels) for axis in axes)])
        self.values = np.hstack([[], *(a.values for a in axes if a.values is not None)])
        logs = np.cumsum([0.0, *(np.log2(axis.weights.sum()) for axis in axes)]).astype(int)
        scaled = (np.ldexp(a.weights, -n) for a, n in zip(axes, np.diff(logs), strict=True))
        self.weights, self.unit = np.hstack([[], *scaled]), float(np.ldexp(1.0, -logs[-1]))
        nothing = np.empty((0, len(layer.bias)))
        slopes = np.vstack([nothing, *(axis.slopes for axis in axes)]).T
        gross = np.vstack([nothing, *(axis.gross for axis in axes)]).T
        self.first = Affine(slopes, bias, gross, gross_bias, layer.roundings)

    def sample(self, box: NDArray[np.integer], n: int, rng: np.random.Generator) -> Positions:
        """The codes of `n` inputs from a box, by weight. The twins' columns have the code 0."""
        codes = np.zeros((n, self._columns), dtype=np.intp)
        for axis, first, last in zip(self._axes, *(box - self.starts[:-1]), strict=True):
            weights = axis.weights[first : last + 1]
            levels = axis.levels[first : last + 1]
            codes[:, axis.position] = rng.choice(levels, n, p=weights / weights.sum())
        return codes

    def first_inputs(self, boxes: NDArray[np.integer]) -> Positions:
        """The codes of each box's first input."""
        codes = np.zeros((len(boxes), self._columns), dtype=np.intp)
        for axis, first in zip(self._axes, (boxes[:, 0] - self.starts[:-1]).T, strict=True):
            codes[:, axis.position] = axis.levels[first]
        return codes
