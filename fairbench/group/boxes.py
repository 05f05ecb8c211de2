"""The probability of a tree's favorable leaves, by belief propagation along the network."""

from collections.abc import Iterator

import numpy as np

from fairbench.core.run import Run
from fairbench.group.bayesian_network import BayesianNetwork, cross_table
from fairbench.models.structure import Boxes

_BATCH_CELLS = 2**22


def box_bounds(
    boxes: Boxes, network: BayesianNetwork, width: float, run: Run
) -> Iterator[tuple[float, float]]:
    """The exact probability of the boxes that are labeled True, as both of its bounds."""
    kinds_given_bin = []  # for each column, shape (kinds, bins)
    for position, (kinds, allowed) in enumerate(zip(boxes.kinds, boxes.allowed, strict=True)):
        levels, bins, within = network.given_bin(position)
        kinds_given_bin.append(cross_table(kinds[levels], bins, within, allowed.shape[1]))
    batch = max(_BATCH_CELLS // sum(map(len, kinds_given_bin)), 1)
    masses = []
    for start in range(0, len(boxes.labels), batch):
        pairs = zip(boxes.allowed, kinds_given_bin, strict=True)
        inside = [allowed[start : start + batch] @ chances for allowed, chances in pairs]
        for child, parent in network.upward:  # each has the shape (boxes, bins)
            inside[parent] *= inside[child] @ network.given_parent(child).T
        roots = [inside[root] @ network.given_parent(root)[0] for root in network.roots]
        masses.append(np.prod(roots, axis=0))
    mass = np.concatenate(masses)
    # Dividing by the whole, which is 1 but for rounding, makes a sure decision exactly 0 or 1.
    favored = mass[boxes.labels].sum()
    rate = float(favored / (favored + mass[~boxes.labels].sum()))
    yield rate, rate
