"""Which of several twins to show for an input."""

import numpy as np
from numpy.typing import NDArray

from fairbench.tables.columns import Codes
from fairbench.tables.space import Space


def nearest_twin(space: Space, own: Codes, flipped: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each input, the flipped variant that changes the fewest attributes, by the least.

    Args:
        own: the inputs' protected codes, shape (n, protected columns).
        flipped: which of `space.variants` get another label than the input, shape (n, variants).
    """
    if flipped.shape[1] == 2 and (flipped[:, 0] != flipped[:, 1]).all():
        return flipped[:, 1].astype(np.intp)
    distance = np.where(flipped, 0.0, np.inf)
    for position, mine, theirs in zip(space.protected, own.T, space.variants.T, strict=True):
        steps = np.abs(mine[:, None] - theirs)
        distance += steps > 0
        if space.columns[position].numeric:
            distance += steps / (space.sizes[position] * len(space.protected))
    return np.asarray(distance.argmin(axis=1))
