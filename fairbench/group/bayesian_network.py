"""The distribution of one group's people: a forest-shaped Bayesian network over their columns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.models.structure.forms import Floats, Positions
from fairbench.tables.columns import Column, frame_of

_GUIDE = 4096


@dataclass(frozen=True, eq=False)
class BayesianNetwork:
    """Each column's levels fall into bins. A column's bin depends on its parent's bin alone,
    and its level on its own bin alone.

    Attributes:
        marginals: for each column, the probability of each level.
        bins: for each column, the bin of each level.
        links: for each column that has a parent, parents before children: the parent's position
            and the joint probabilities of their bins, shape (parent's bins, own bins).
        laws: for continuous columns, by position, the scipy distribution behind the cells.
    """

    columns: Sequence[Column]
    marginals: Sequence[Floats]
    bins: Sequence[Positions]
    links: Mapping[int, tuple[int, Floats]] = field(default_factory=dict)
    laws: Mapping[int, Any] = field(default_factory=dict)

    @classmethod
    def independent(
        cls,
        columns: Sequence[Column],
        marginals: Sequence[Floats],
        laws: Mapping[int, Any] | None = None,
    ) -> Self:
        """People whose columns are drawn one by one."""
        bins = [_one_bin(len(marginal)) for marginal in marginals]
        return cls(columns, marginals, bins, {}, laws or {})

    @property
    def roots(self) -> list[int]:
        """The columns without a parent."""
        return [position for position in range(len(self.columns)) if position not in self.links]

    def given_parent(self, position: int) -> Floats:
        """The probability of a column's bins given its parent's, shape (parent's, own)."""
        if position not in self.links:
            return np.asarray(np.bincount(self.bins[position], self.marginals[position]), float)[
                None
            ]
        joint = self.links[position][1]
        return np.asarray(joint / joint.sum(axis=1, keepdims=True))

    def given_bin(self, position: int) -> tuple[Positions, Positions, Floats]:
        """A column's levels that occur, the bin of each, and its probability within that bin."""
        levels = np.flatnonzero(self.marginals[position])
        bins, chances = self.bins[position][levels], self.marginals[position][levels]
        return levels, bins, chances / np.bincount(bins, chances)[bins]

    def sample(self, n: int, rng: np.random.Generator, names: Sequence[Hashable]) -> pd.DataFrame:
        """`n` people, in the table columns `names`."""
        arrays: dict[Hashable, Any] = {}
        bins: dict[int, Positions] = {}
        parents = {parent for parent, _ in self.links.values()}
        for position in (*self.roots, *self.links):
            column = self.columns[position]
            if position in self.laws:
                arrays[column.name] = self.laws[position].rvs(size=n, random_state=rng)
                continue
            above = bins[self.links[position][0]] if position in self.links else 0
            codes = self._wheels[position].spin(above, rng.random(n))
            if position in parents:
                bins[position] = self.bins[position][codes]
            arrays |= column.decode(codes)
        return frame_of(arrays, names)

    @cached_property
    def _wheels(self) -> dict[int, "_Wheel"]:
        wheels = {}
        for position in set(range(len(self.columns))) - set(self.laws):
            levels, bins, within = self.given_bin(position)
            wheels[position] = _Wheel(levels, self.given_parent(position)[:, bins] * within)
        return wheels


@lru_cache(maxsize=1024)
def _one_bin(levels: int) -> Positions:
    return np.broadcast_to(np.intp(0), levels)


@dataclass(frozen=True, eq=False)
class Rows:
    """People who are rows of the table, each as likely as the next."""

    frame: pd.DataFrame

    def sample(self, n: int, rng: np.random.Generator, names: Sequence[Hashable]) -> pd.DataFrame:
        """`n` people, in the table columns `names`."""
        drawn = self.frame[list(names)].take(rng.integers(len(self.frame), size=n))
        return drawn.reset_index(drop=True)


class _Wheel:
    """Draws levels by inverting each row's cumulative probabilities.

    A guide table (Chen and Asau, 1974) answers most draws with one look-up.
    """

    def __init__(self, levels: Positions, chances: Floats) -> None:
        ends = np.cumsum(chances, axis=1)
        self._ends = ((ends / ends[:, -1:] + np.arange(len(ends))[:, None]) * _GUIDE).ravel()
        self._levels = np.tile(levels, len(ends))
        slots = np.arange(len(ends) * _GUIDE)
        first = np.searchsorted(self._ends, slots, side="right")
        self._guide = np.where(self._ends[first] >= slots + 1, self._levels[first], -1)

    def spin(self, rows: Positions | int, uniform: Floats) -> NDArray[np.intp]:
        # The cap keeps a draw just under 1 from rounding into the next row.
        points = (rows + np.minimum(uniform, 1 - 1e-12)) * _GUIDE
        codes = self._guide.take(points.astype(np.intp))
        unsure = np.flatnonzero(codes < 0)
        codes[unsure] = self._levels[np.searchsorted(self._ends, points[unsure], side="right")]
        return np.asarray(codes)
