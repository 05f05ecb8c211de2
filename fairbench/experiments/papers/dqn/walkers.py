"""The staying walker, a control that has DQN's start and moves and learns nothing.

It needs each verdict before its next step, and a model call on two rows is nearly all overhead. So
it steers by a copy of the model's weights, and the model itself judges its whole path afterwards.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import fairbench as fb
from fairbench.core.run import Run
from fairbench.tables.columns import Codes

_STRETCH = 500  # steps that are drawn at once, and between which Stop is obeyed


class Weights:
    """A two-class `lr` or `mlp` of `fb.train` as bare matrices, for a table of integer ranges."""

    def __init__(self, pipeline: Any, data: fb.Dataset) -> None:
        space, fitted = data.space, pipeline[-1]
        if hasattr(fitted, "coef_"):
            center, spread = pipeline["scale"].mean_, pipeline["scale"].scale_
            layers = [(fitted.coef_.T, fitted.intercept_)]
        else:
            center, spread = fitted.center_, fitted.spread_
            linear = [layer for layer in fitted.network_ if hasattr(layer, "weight")]
            layers = [(n.weight.double().numpy().T, n.bias.double().numpy()) for n in linear]
            layers[-1] = np.diff(layers[-1][0]), np.diff(layers[-1][1])
        (weights, biases), *self._later = layers
        weights = weights / spread[:, None]
        # The first layer takes codes, and has a bias for each value of the protected column.
        corners = np.zeros((len(space.variants), len(space.sizes)), dtype=np.int32)
        corners[:, space.protected] = space.variants
        self._biases = (space.decode(corners).to_numpy() - center) @ weights + biases
        weights[space.protected] = 0
        self._weights = weights

    def hits(self, codes: Codes) -> NDArray[np.bool_]:
        """Which inputs are discriminatory."""
        signals = ((codes @ self._weights)[:, None] + self._biases).reshape(
            -1, self._weights.shape[1]
        )
        for weights, biases in self._later:
            signals = np.maximum(signals, 0) @ weights + biases
        # An input is discriminatory if some of its variants are favored, but not all.
        favored = np.add.reduce(signals.reshape(len(codes), -1) > 0, axis=1)
        return np.asarray(favored % len(self._biases) > 0)


def staying_paths(model: Any, data: fb.Dataset, steps: int, repeats: int) -> NDArray[np.integer]:
    """For each seed, the inputs that a walker tries: shape (repeats, steps, columns).

    It moves at random, takes back every step off a discriminatory input, and never starts over.
    """
    weights, space, run = Weights(model, data), data.space, Run()
    rngs, rows = [np.random.default_rng(seed) for seed in range(repeats)], space.encode(data.frame)
    places = np.concatenate([rows[rng.integers(len(rows), size=1)] for rng in rngs])
    ups = np.eye(len(space.sizes), dtype=np.int32)[space.unprotected]
    moves, highest = np.concatenate([-ups, ups]), space.sizes - 1
    paths = np.empty((repeats, steps, len(highest)), space.small_dtype)
    held = np.zeros(repeats, dtype=bool)
    for first in range(0, steps, _STRETCH):
        run.check()
        actions = [rng.integers(len(moves), size=min(_STRETCH, steps - first)) for rng in rngs]
        for step, move in enumerate(moves[np.column_stack(actions)], first):
            paths[:, step] = tried = np.minimum(np.maximum(places + move, 0), highest)
            hit = weights.hits(tried)
            places = np.where((held & ~hit)[:, None], places, tried)
            held |= hit
    return paths
