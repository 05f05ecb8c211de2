"""Populations fitted to the table's rows: pooled, independent and network.

The network is the tree of greatest mutual information (Chow and Liu, "Approximating Discrete
Probability Distributions with Dependence Trees", 1968), with maximum-likelihood tables. A column
of many values takes part through bins, since every row would otherwise be its own case; within a
bin it keeps the values of the group's rows, so no column's own distribution is altered.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.group.bayesian_network import BayesianNetwork
from fairbench.models.structure.forms import Floats, Positions
from fairbench.tables.columns import Codes, Column, OneHotColumn, in_order
from fairbench.tables.dataset import Dataset
from fairbench.tables.groups import Grouping

MOST_BINS = 16


@dataclass(frozen=True, eq=False)
class Fitted:
    """A table as codes of every value that occurs in it, to which groups' people are fitted.

    Attributes:
        kind: pooled, independent or network; or rows, for a method that samples them.
        codes: shape (rows, columns).
    """

    kind: str
    columns: Sequence[Column]
    protected: Sequence[int]
    codes: Codes
    grouping: Grouping

    @classmethod
    def of(cls, kind: str, data: Dataset, grouping: Grouping) -> Self:
        columns, codes = zip(*(_actual(c, data.frame) for c in data.space.columns), strict=True)
        return cls(kind, columns, data.space.protected.tolist(), np.array(codes).T, grouping)

    def people(self, among: NDArray[np.bool_]) -> Callable[[int], BayesianNetwork]:
        """For each group, the distribution fitted to those of its rows that are `among`."""
        if self.kind == "pooled":
            return self._pooled(among)

        def own(group: int) -> BayesianNetwork:
            members = self._members[group]
            rows = members[among[members]]
            marginals = [self._marginal(position, rows) for position in range(len(self.columns))]
            if self.kind != "network":
                return BayesianNetwork.independent(self.columns, marginals)
            bins = [_bins(*pair) for pair in zip(self.columns, marginals, strict=True)]
            binned = np.array([b[codes[rows]] for b, codes in zip(bins, self.codes.T, strict=True)])
            return BayesianNetwork(self.columns, marginals, bins, _chow_liu(binned))

        return own

    def _pooled(self, among: NDArray[np.bool_]) -> Callable[[int], BayesianNetwork]:
        """All rows `among` supply each column; a protected one, those in the group's band."""
        shared = [self._marginal(position, among) for position in range(len(self.columns))]
        keys = self.grouping.keys
        bands = {
            position: pd.factorize(keys.get_level_values(level), use_na_sentinel=False)[0]
            for level, position in enumerate(self.protected)
        }

        @cache
        def within(position: int, band: int) -> Floats:
            rows = (bands[position] == band)[self.grouping.member]
            return self._marginal(position, rows & among if (rows & among).any() else rows)

        def own(group: int) -> BayesianNetwork:
            marginals = [
                within(p, bands[p][group]) if p in bands else m for p, m in enumerate(shared)
            ]
            return BayesianNetwork.independent(self.columns, marginals)

        return own

    def _marginal(self, position: int, rows: NDArray[Any]) -> Floats:
        codes = self.codes[:, position][rows]
        return np.bincount(codes, minlength=len(self.columns[position].levels)) / max(len(codes), 1)

    @cached_property
    def _members(self) -> list[Positions]:
        order = np.argsort(self.grouping.member, kind="stable")
        return np.split(order, np.cumsum(self.grouping.count())[:-1])


def _actual(column: Column, frame: pd.DataFrame) -> tuple[Column, Codes]:
    """The column with a level for each value in the table, and each row's code."""
    if isinstance(column, OneHotColumn):
        return column, column.find(frame)
    values = column.values(frame)
    which, distinct = pd.factorize(values)
    example = np.empty(len(distinct) + 1, dtype=np.intp)
    example[which] = np.arange(len(values))
    known = values.iloc[example[:-1]].reset_index(drop=True)
    order = known.argsort() if column.numeric else pd.Index(known).get_indexer(in_order(known))
    rank = np.append(np.argsort(np.asarray(order)), len(known)).astype(np.int32)
    rows = np.append(example[order], example[-1:] if (which < 0).any() else example[:0])
    levels = values.iloc[rows].reset_index(drop=True)
    return Column(column.name, levels, column.numeric), rank[which]


def _bins(column: Column, marginal: Floats) -> Positions:
    """Each level's bin. Every bin holds a level that occurs."""
    levels = np.flatnonzero(marginal)
    shares = marginal[levels]
    if len(levels) <= MOST_BINS:
        own = np.arange(len(levels))
    elif not column.numeric:  # the rarest categories share a bin
        own = np.minimum(np.argsort(np.argsort(-shares, kind="stable")), MOST_BINS - 1)
    else:
        # Bins of equal shares. A common value, such as the 0 of capital gains, counts for one
        # bin's share only, so that the other values are still told apart.
        capped = np.minimum(shares, _cap(shares))
        own = ((np.cumsum(capped) - capped / 2) / capped.sum() * MOST_BINS).astype(np.intp)
        own[-1] += pd.isna(column.levels.iloc[levels[-1]])  # a gap is a bin by itself
        own = np.cumsum(np.diff(own, prepend=own[0]) > 0)
    bins = np.zeros(len(marginal), dtype=np.intp)
    bins[levels] = own
    return bins


def _cap(shares: Floats) -> float:
    """The share of each bin, once the values that exceed it have had a bin each."""
    largest = -np.sort(np.partition(-shares, MOST_BINS)[:MOST_BINS])
    caps = (1 - np.cumsum(largest) + largest) / np.arange(MOST_BINS, 0, -1)
    return float(caps[np.argmax(largest <= caps)])


def _chow_liu(binned: Positions) -> dict[int, tuple[int, Floats]]:
    """The links of a maximum spanning forest by mutual information, found by Prim's algorithm.

    `binned` has the shape (columns, rows).
    """
    sizes, side = binned.max(axis=1) + 1, MOST_BINS + 1
    rows = binned.shape[1]
    outside = np.flatnonzero(sizes > 1)
    best, parents = np.zeros(len(sizes)), np.full(len(sizes), -1)
    joints = np.zeros((len(sizes), side, side))
    links = {}
    while len(outside):
        # Rounding makes equal informations equal, so that the first column wins a tie.
        node = int(outside[best[outside].round(12).argmax()])
        outside = outside[outside != node]
        if (parent := int(parents[node])) >= 0:
            links[node] = (parent, joints[node, : sizes[parent], : sizes[node]])
        first = binned[node] * side
        counts = [np.bincount(first + binned[other], minlength=side**2) for other in outside]
        joint = np.reshape(counts, (-1, side, side)) / rows
        apart = joint.sum(axis=2, keepdims=True) * joint.sum(axis=1, keepdims=True)
        ratios = np.divide(joint, apart, out=np.ones_like(joint), where=joint > 0)
        information = (joint * np.log(ratios)).sum(axis=(1, 2))
        better = information > best[outside] + 1e-12
        chosen = outside[better]
        best[chosen], parents[chosen], joints[chosen] = information[better], node, joint[better]
    return links
