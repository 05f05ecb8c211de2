"""The favored or the unfavored inputs of one group, as a region that boxes can be packed into.

Each column that matters is an *axis* of cells. In the formulas, which are SMT-LIB text, a box's
side on axis a runs from `la` to `ua`, measured in cumulative probability times `SCALE`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.group.bayesian_network import BayesianNetwork
from fairbench.models.structure import Boxes, WeightedSum
from fairbench.models.structure.forms import Mask, Positions

SCALE = 2**24
_TERM_SCALE = 2**40


def any_of(formulas: Iterable[str]) -> str:
    return f"(or false {' '.join(formulas)})"


class Region(ABC):
    """A box takes in the cells from `first` up to but not including `end`, on each axis.

    Attributes:
        masses: for each axis, the probability of each cell.
        marks: for each axis, where its cells begin and end in the formulas.
    """

    def __init__(self, masses: Sequence[NDArray[Any]]) -> None:
        self.masses = masses
        lengths = (np.ceil(mass * SCALE).astype(np.intp) for mass in masses)
        self.marks = [np.append(0, length.cumsum()) for length in lengths]

    @abstractmethod
    def inside(self, least_side: float) -> Iterator[str]:
        """Formulas that put the box inside: ∀x (l ≤ x ≤ u ⇒ φ), without its quantifier."""

    @abstractmethod
    def barred(self, axis: int, first: Positions, end: Positions) -> Mask:
        """The cells of one axis in which the box, as it is on the others, would stick out."""


class LeafRegion(Region):
    """The leaves of one label. A box is inside them when it misses every other leaf."""

    def __init__(self, boxes: Boxes, network: BayesianNetwork, label: bool) -> None:
        masses = [np.bincount(*pair) for pair in zip(boxes.kinds, network.marginals, strict=True)]
        sides = [kinds[:, mass > 0] for kinds, mass in zip(boxes.allowed, masses, strict=True)]
        others = (boxes.labels != label) & np.all([side.any(axis=1) for side in sides], axis=0)
        axes = [position for position, side in enumerate(sides) if not side[others].all()] or [0]
        super().__init__([masses[position][masses[position] > 0] for position in axes])
        self._sides = [sides[position][others] for position in axes]

    def inside(self, least_side: float) -> Iterator[str]:
        for leaf in zip(*self._sides, strict=True):
            yield any_of(
                f"(and (>= l{axis} {start}) (<= u{axis} {stop}))"
                for axis, (side, marks) in enumerate(zip(leaf, self.marks, strict=True))
                for start, stop in marks[np.diff(side, prepend=True, append=True)].reshape(-1, 2)
            )

    def barred(self, axis: int, first: Positions, end: Positions) -> Mask:
        met = np.ones(len(self._sides[0]), dtype=bool)
        for other, sides in enumerate(self._sides):
            if other != axis:
                met &= sides[:, first[other] : end[other]].any(axis=1)
        return np.asarray(self._sides[axis][met].any(axis=0))


class HalfSpace(Region):
    """One side of a linear model. A box is inside it when its worst corner is.

    Cells are in the order of their terms, and `ta` in the formulas is that corner's term on axis a.
    """

    def __init__(self, total: WeightedSum, network: BayesianNetwork, label: bool) -> None:
        sign, masses, terms = 1 if label else -1, [], []
        for position, marginal in enumerate(network.marginals):
            least = sign * total.terms[position] - total.radii.get(position, 0.0)
            values, cells = np.unique(least[marginal > 0], return_inverse=True)
            masses.append(np.bincount(cells, marginal[marginal > 0]))
            terms.append(values)
        # Whole numbers, rounded against the box, keep z3 and `barred` in exact agreement.
        unit = (sum(abs(term).max() for term in terms) + abs(total.offset) or 1.0) / _TERM_SCALE
        whole = [np.floor(term / unit).astype(np.intp) for term in terms]
        axes = [position for position, term in enumerate(whole) if len(term) > 1] or [0]
        super().__init__([masses[position] for position in axes])
        self._terms = [whole[position] - whole[position][0] for position in axes]
        needed = int(np.ceil((total.slack - sign * total.offset) / unit)) + 1
        self._needed = needed - sum(int(term[0]) for term in whole)

    def inside(self, least_side: float) -> Iterator[str]:
        for axis, (terms, marks) in enumerate(zip(self._terms, self.marks, strict=True)):
            # The term at the box's lower end, in steps fine enough for sides of this length.
            starts = np.unique(marks[:-1] // max(least_side / 8, 1), return_index=True)[1]
            for start, following in zip(starts, [*starts[1:], len(terms)], strict=True):
                yield f"(or (>= l{axis} {marks[following]}) (<= t{axis} {terms[start]}))"
        corner = " ".join(f"t{axis}" for axis in range(len(self._terms)))
        yield f"(>= (+ {max(-self._needed, 0)} {corner}) {max(self._needed, 0)})"

    def barred(self, axis: int, first: Positions, end: Positions) -> Mask:
        corner = [int(terms[start]) for terms, start in zip(self._terms, first, strict=True)]
        return np.asarray(self._terms[axis] + (sum(corner) - corner[axis]) < self._needed)


REGIONS: dict[type, Callable[..., Region]] = {Boxes: LeafRegion, WeightedSum: HalfSpace}
