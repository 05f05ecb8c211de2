"""The distribution of one group's people: a forest-shaped Bayesian network over their columns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.models.structure.forms import Floats, Positions
from fairbench.tables.columns import Column, frame_of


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
        bins = [np.broadcast_to(np.intp(0), len(marginal)) for marginal in marginals]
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
            ends, levels = self._cumulative[position]
            # The cap keeps a draw just under 1 from rounding into the parent's next bin.
            codes = levels[ends.searchsorted(above + rng.random(n).clip(0, 1 - 1e-12), "right")]
            if position in parents:
                bins[position] = self.bins[position][codes]
            arrays |= column.decode(codes)
        return frame_of(arrays, names)

    @cached_property
    def _cumulative(self) -> dict[int, tuple[Floats, Positions]]:
        """Each column's levels and where they end, from b to b + 1 given its parent's bin b."""
        tables = {}
        for position in set(range(len(self.columns))) - set(self.continuous):
            levels, bins, within = self.given_bin(position)
            ends = np.cumsum(self.given_parent(position)[:, bins] * within, axis=1)
            ends = ends / ends[:, -1:] + np.arange(len(ends))[:, None]
            tables[position] = ends.ravel(), np.tile(levels, len(ends))
        return tables


def cross_table(rows: Positions, columns: Positions, weights: Floats, height: int = 0) -> Floats:
    """The sum of the weights in each cell of a table, which has at least `height` rows."""
    shape = max(rows.max() + 1, height), columns.max() + 1
    cells = np.bincount(rows * shape[1] + columns, weights, shape[0] * shape[1])
    return np.asarray(cells, dtype=float).reshape(shape)


@dataclass(frozen=True, eq=False)
class TableRows:
    """People who are rows of the table, each as likely as the next."""

    frame: pd.DataFrame

    def sample(self, n: int, rng: np.random.Generator, names: Sequence[Hashable]) -> pd.DataFrame:
        """`n` people, in the table columns `names`."""
        drawn = self.frame[list(names)].take(rng.integers(len(self.frame), size=n))
        return drawn.reset_index(drop=True)
