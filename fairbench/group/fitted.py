"""Populations fitted to the table's rows: pooled, independent and network.

The network is the tree of greatest mutual information (Chow and Liu, "Approximating Discrete
Probability Distributions with Dependence Trees", 1968), with maximum-likelihood tables. A column
of many values takes part through bins, since every row would otherwise be its own case; within a
bin it keeps the values of the group's rows, so no column's own distribution is altered. There
are 16 bins of equal share; rare categories share one, and missing numbers get a further one.

Nothing is smoothed, rounded or thinned, and a column is one variable however many inputs a Pipeline
makes of it. For the error rates, the population is fitted again to the rows with a favorable true
label and to the others. Precision follows by Bayes' rule.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.group.bayesian_network import BayesianNetwork, TableRows
from fairbench.group.counting import true_labels
from fairbench.group.findings import Findings, Verification
from fairbench.group.metrics import share
from fairbench.group.task import Given, RateBounds
from fairbench.models.structure.forms import Floats, Mask, Positions
from fairbench.tables.columns import Codes, Column, in_order
from fairbench.tables.dataset import Dataset
from fairbench.tables.groups import Grouping

MOST_BINS = 16


class FittedPopulation:
    """A table, to whose rows each group's distribution is fitted.

    Attributes:
        kind: pooled, independent or network; or rows, for a method that samples them.
        columns: the features, with a level for every value that occurs.
        codes: the rows in those levels, shape (rows, columns).
    """

    def __init__(self, kind: str, data: Dataset, grouping: Grouping) -> None:
        self.kind, self._data, self._grouping = kind, data, grouping
        encoded = [_encoded(column, data.frame) for column in data.space.columns]
        self.columns = [column for column, _ in encoded]
        self.codes = np.array([codes for _, codes in encoded]).T

    def findings(self, verification: Verification) -> Findings:
        """Everyone's rates; then the error rates, with a fit to the rows of each true label."""
        everyone = np.ones(len(self._data), dtype=bool)
        y_true = true_labels(self._data)
        selections: dict[Given, Mask] = {"everyone": everyone, **y_true}
        found = {
            given: verification.run.insist(partial(self._ask, verification, given, among))
            for given, among in selections.items()
        }
        if not y_true:
            return Findings(found)
        positives, negatives = map(self._sizes, y_true.values())
        return Findings(found, share(positives, positives + negatives))

    def _ask(self, verification: Verification, given: Given, among: Mask) -> RateBounds:
        """Bounds from the rows `among`; NaN for a group that has none of them."""
        groups, network = np.flatnonzero(self._sizes(among)), self.networks(among)

        def rows(place: int) -> TableRows:
            return TableRows(self._data.features[among & (self._grouping.member == groups[place])])

        bounds = verification.ask(
            given,
            groups,
            lambda place: network(groups[place]),
            rows if self.kind == "rows" else None,
        )
        lower, upper, rate = values = np.full((3, len(self._grouping.keys)), np.nan)
        values[:, groups] = bounds.lower, bounds.upper, bounds.rate
        return replace(bounds, lower=lower, upper=upper, estimate=rate)

    def _sizes(self, among: Mask) -> Positions:
        """How many of the rows `among` each group is fitted to."""
        sizes = self._grouping.count(among)
        return np.full_like(sizes, sizes.sum()) if self.kind == "pooled" else sizes

    def networks(self, among: Mask) -> Callable[[int], BayesianNetwork]:
        """For each group, the distribution fitted to those of its rows that are `among`."""
        if self.kind == "pooled":
            return self._pooled(among)

        def fit(group: int) -> BayesianNetwork:
            members = self._members[group]
            rows = members[among[members]]
            marginals = [self._marginal(position, rows) for position in range(len(self.columns))]
            if self.kind != "network":
                return BayesianNetwork.independent(self.columns, marginals)
            bins = [_bins(*pair) for pair in zip(self.columns, marginals, strict=True)]
            binned = np.array([b[codes[rows]] for b, codes in zip(bins, self.codes.T, strict=True)])
            return BayesianNetwork(self.columns, marginals, bins, _chow_liu(binned))

        return fit

    def _pooled(self, among: Mask) -> Callable[[int], BayesianNetwork]:
        """All rows `among` supply each column; a protected one, those in the group's band."""
        shared = [self._marginal(position, among) for position in range(len(self.columns))]
        keys = self._grouping.keys
        bands = {
            position: pd.factorize(keys.get_level_values(level), use_na_sentinel=False)[0]
            for level, position in enumerate(self._data.space.protected.tolist())
        }

        @cache
        def within(position: int, band: int) -> Floats:
            rows = (bands[position] == band)[self._grouping.member]
            return self._marginal(position, rows & among if (rows & among).any() else rows)

        def fit(group: int) -> BayesianNetwork:
            marginals = [
                within(p, bands[p][group]) if p in bands else m for p, m in enumerate(shared)
            ]
            return BayesianNetwork.independent(self.columns, marginals)

        return fit

    def _marginal(self, position: int, rows: NDArray[Any]) -> Floats:
        codes = self.codes[:, position][rows]
        return np.bincount(codes, minlength=len(self.columns[position].levels)) / max(len(codes), 1)

    @cached_property
    def _members(self) -> list[Positions]:
        order = np.argsort(self._grouping.member, kind="stable")
        return np.split(order, np.cumsum(self._grouping.count())[:-1])


def _encoded(column: Column, frame: pd.DataFrame) -> tuple[Column, Codes]:
    """The column with a level for each value in the table, and each row's code."""
    if column.parts != [column.name]:
        return column, column.find(frame)
    values = column.values(frame)
    which, distinct = pd.factorize(values)
    example = np.empty(len(distinct) + 1, dtype=np.intp)  # a row of each value; missing ones last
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
        numbers = np.arange(len(levels))
    elif not column.numeric:  # the rarest categories share a bin
        numbers = np.minimum(np.argsort(np.argsort(-shares, kind="stable")), MOST_BINS - 1)
    else:
        # Bins of equal shares. A common value, such as the 0 of capital gains, counts for one
        # bin's share only, so that the other values are still told apart.
        capped = np.minimum(shares, _cap(shares))
        numbers = ((np.cumsum(capped) - capped / 2) / capped.sum() * MOST_BINS).astype(np.intp)
        numbers[-1] += pd.isna(column.levels.iloc[levels[-1]])  # missing values get their own bin
        numbers = np.cumsum(np.diff(numbers, prepend=numbers[0]) > 0)
    bins = np.zeros(len(marginal), dtype=np.intp)
    bins[levels] = numbers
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
    # For each column outside the forest: its most informative neighbor inside, and their joint.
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
        product = joint.sum(axis=2, keepdims=True) * joint.sum(axis=1, keepdims=True)
        ratios = np.divide(joint, product, out=np.ones_like(joint), where=joint > 0)
        information = (joint * np.log(ratios)).sum(axis=(1, 2))
        better = information > best[outside] + 1e-12
        chosen = outside[better]
        best[chosen], parents[chosen], joints[chosen] = information[better], node, joint[better]
    return links
