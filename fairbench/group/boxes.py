"""The probability of boxes, by passing each column's share of them up the network."""

import numpy as np

from fairbench.group.bayesian_network import BayesianNetwork
from fairbench.models.structure import Boxes
from fairbench.models.structure.forms import Floats

_BATCH_CELLS = 2**22


def favored_mass(boxes: Boxes, people: BayesianNetwork) -> float:
    """The probability of the boxes that are labeled True."""
    spreads: list[Floats] = []  # for each column, the probability of each kind given each bin
    for position, (kinds, allowed) in enumerate(zip(boxes.kinds, boxes.allowed, strict=True)):
        levels, bins, within = people.given_bin(position)
        shape = allowed.shape[1], bins.max() + 1
        cells = np.bincount(kinds[levels] * shape[1] + bins, within, shape[0] * shape[1])
        spreads.append(cells.reshape(shape).astype(float))
    batch = max(_BATCH_CELLS // sum(map(len, spreads)), 1)
    masses = []
    for start in range(0, len(boxes.labels), batch):
        pairs = zip(boxes.allowed, spreads, strict=True)
        masses.append(_masses([sides[start : start + batch] @ own for sides, own in pairs], people))
    mass = np.concatenate(masses)
    # Dividing by the whole, which is 1 but for rounding, makes a sure decision exactly 0 or 1.
    favored = mass[boxes.labels].sum()
    return float(favored / (favored + mass[~boxes.labels].sum()))


def _masses(inside: list[Floats], people: BayesianNetwork) -> Floats:
    """Each box's probability, from each column's chance to be inside it, shape (boxes, bins)."""
    for child, (parent, _) in reversed(list(people.links.items())):
        inside[parent] *= inside[child] @ people.given_parent(child).T
    roots = [inside[root] @ people.given_parent(root)[0] for root in people.roots]
    return np.asarray(np.prod(roots, axis=0))
