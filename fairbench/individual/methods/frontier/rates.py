"""The running averages by which Frontier learns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.arrays import Positions

_FADING = 0.8  # the weight that all earlier rounds keep after one more
_PRIOR_TRIES = 4
_QUANTILES = 32  # a power of 2

Floats = NDArray[np.floating]


class Rates:
    """For each slot of a table, a sum of amounts over a sum of tries. Old rounds fade."""

    def __init__(self, slots: int) -> None:
        self._amounts, self._tries = np.zeros((2, slots))

    def add(
        self, slots: Positions, amounts: NDArray[Any], tries: NDArray[Any] | None = None
    ) -> None:
        """Take in a round. Each entry counts as one try, unless `tries` says otherwise."""
        count = len(self._tries)
        self._amounts = _FADING * self._amounts + np.bincount(slots, amounts, count)
        self._tries = _FADING * self._tries + np.bincount(slots, tries, count)

    def estimate(self, prior: NDArray[np.floating] | float) -> NDArray[np.float64]:
        """Each slot's rate, drawn toward `prior` while it has had few tries."""
        return np.asarray((self._amounts + _PRIOR_TRIES * prior) / (self._tries + _PRIOR_TRIES))


def draw(
    options: Positions, weights: NDArray[np.floating], n: int, rng: np.random.Generator
) -> Positions:
    """`n` of the options, sorted, drawn by their weights."""
    return np.repeat(options, rng.multinomial(n, _shares(weights)))


def draw_by_row(
    weights: NDArray[np.floating], rows: Positions, rng: np.random.Generator
) -> Positions:
    """For each of `rows`, a column of `weights`, drawn by that row's weights.

    Each row is first boiled down to evenly spaced quantiles, so that a draw is one look-up.
    """
    quantiles = (np.arange(_QUANTILES) + rng.uniform(0.001, 0.999)) / _QUANTILES
    odds = np.ascontiguousarray(_shares(weights).cumsum(axis=1).T)
    columns = (odds[:, :, None] < quantiles).sum(axis=0)
    picks = np.frombuffer(rng.bytes(len(rows)), dtype=np.uint8) & (_QUANTILES - 1)
    return np.asarray(columns.take(rows * _QUANTILES + picks))


def _shares(weights: NDArray[np.floating]) -> NDArray[np.floating]:
    """Shares along the last axis. A twentieth is spread evenly, so that learning goes on."""
    floored = weights + 1e-300
    return np.asarray(
        0.95 * floored / floored.sum(axis=-1, keepdims=True) + 0.05 / weights.shape[-1]
    )


def one_of_each(slots: Positions) -> NDArray[np.bool_]:
    """A mask of the last of each value, made without sorting. It drops a few others by chance."""
    places, positions = slots & (2**17 - 1), np.arange(len(slots), dtype=np.int32)
    keeper = np.empty(2**17, dtype=np.int32)
    keeper[places] = positions
    return np.asarray(keeper.take(places) == positions)
