"""The distribution of one group's people: a forest-shaped Bayesian network over their columns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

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
            and the joint probabilities of their bins, shape (parent's bins, its bins).
        continuous: for continuous columns, by position, the scipy distribution behind the cells.
    """

    columns: Sequence[Column]
    marginals: Sequence[Floats]
    bins: Sequence[Positions]
    links: Mapping[int, tuple[int, Floats]] = field(default_factory=dict)
    continuous: Mapping[int, Any] = field(default_factory=dict)

    @classmethod
    def independent(
        cls,
        columns: Sequence[Column],
        marginals: Sequence[Floats],
        continuous: Mapping[int, Any] | None = None,
    ) -> Self:
        """A network without links."""
        bins = [_one_bin(len(marginal)) for marginal in marginals]
        return cls(columns, marginals, bins, {}, continuous or {})

    @property
    def roots(self) -> list[int]:
        """The columns without a parent."""
        return [position for position in range(len(self.columns)) if position not in self.links]

    @property
    def upward(self) -> list[tuple[int, int]]:
        """The links as (child, parent), each after those of the child's own children."""
        return [(child, parent) for child, (parent, _) in reversed(list(self.links.items()))]

    def given_parent(self, position: int) -> Floats:
        """The probability of a column's bins given its parent's, shape (parent's, its)."""
        if position not in self.links:
            return np.array([np.bincount(self.bins[position], self.marginals[position])], float)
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
            if position in self.continuous:
                arrays[column.name] = self.continuous[position].rvs(size=n, random_state=rng)
                continue
            above = bins[self.links[position][0]] if position in self.links else 0
            codes = self._samplers[position].draw(above, rng.random(n))
            if position in parents:
                bins[position] = self.bins[position][codes]
            arrays |= column.decode(codes)
        return frame_of(arrays, names)

    @cached_property
    def _samplers(self) -> dict[int, "_LevelSampler"]:
        samplers = {}
        for position in set(range(len(self.columns))) - set(self.continuous):
            levels, bins, within = self.given_bin(position)
            samplers[position] = _LevelSampler(
                levels, self.given_parent(position)[:, bins] * within
            )
        return samplers


def cross_table(rows: Positions, columns: Positions, weights: Floats, height: int = 0) -> Floats:
    """The sum of the weights in each cell of a table, which has at least `height` rows."""
    shape = max(rows.max() + 1, height), columns.max() + 1
    cells = np.bincount(rows * shape[1] + columns, weights, shape[0] * shape[1])
    return np.asarray(cells, dtype=float).reshape(shape)


@lru_cache(maxsize=1024)
def _one_bin(levels: int) -> Positions:
    return np.broadcast_to(np.intp(0), levels)


@dataclass(frozen=True, eq=False)
class TableRows:
    """People who are rows of the table, each as likely as the next."""

    frame: pd.DataFrame

    def sample(self, n: int, rng: np.random.Generator, names: Sequence[Hashable]) -> pd.DataFrame:
        """`n` people, in the table columns `names`."""
        drawn = self.frame[list(names)].take(rng.integers(len(self.frame), size=n))
        return drawn.reset_index(drop=True)


class _LevelSampler:
    """Draws a column's levels by inverse transform. `chances` has a row for each parent's bin.

    A guide table (Chen and Asau, 1974) answers most draws with one look-up.
    """

    def __init__(self, levels: Positions, chances: Floats) -> None:
        ends = np.cumsum(chances, axis=1)
        self._ends = ((ends / ends[:, -1:] + np.arange(len(ends))[:, None]) * _GUIDE).ravel()
        self._levels = np.tile(levels, len(ends))
        slots = np.arange(len(ends) * _GUIDE)
        first = np.searchsorted(self._ends, slots, side="right")
        self._guide = np.where(self._ends[first] >= slots + 1, self._levels[first], -1)

    def draw(self, rows: Positions | int, uniform: Floats) -> Positions:
        # The cap keeps a draw just under 1 from rounding into the next row.
        points = (rows + np.minimum(uniform, 1 - 1e-12)) * _GUIDE
        codes = self._guide.take(points.astype(np.intp))
        unsure = np.flatnonzero(codes < 0)
        codes[unsure] = self._levels[np.searchsorted(self._ends, points[unsure], side="right")]
        return np.asarray(codes)
