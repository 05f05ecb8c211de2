"""The probability that a weighted sum is positive, by passing partial sums up the network.

Each column sends its parent the distribution of its subtree's sum, given the parent's bin. While
those sums are few they are listed, and the answer is exact. Otherwise `grid` rounds them.
FVGM (Ghosh, Basu and Meel, AAAI 2022) also counts partial sums, but of a rounded model, and it
enumerates the network.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from fairbench.core.run import Run
from fairbench.group.bayesian_network import BayesianNetwork
from fairbench.group.grid import Term, grid_bounds
from fairbench.models.structure import WeightedSum
from fairbench.models.structure.forms import Floats

_MOST_LISTED = 2**19  # partial sums times bins


class _TooMany(Exception):
    """The partial sums are too many to list."""


@dataclass(frozen=True)
class _PartialSums:
    """Sums in ascending order, and their probabilities given each bin, shape (bins, sums)."""

    sums: Floats
    chances: Floats

    @classmethod
    def of(cls, term: Term) -> Self:
        sums, which = np.unique(term.low, return_inverse=True)
        if (term.bins.max() + 1) * len(sums) > _MOST_LISTED:
            raise _TooMany
        return cls(sums, term.table(which))

    def plus(self, other: "_PartialSums") -> "_PartialSums":
        """The convolution with sums that are independent of these within each bin."""
        if self.chances.size * len(other.sums) > _MOST_LISTED:
            raise _TooMany
        sums = np.add.outer(self.sums, other.sums).ravel()
        chances = (self.chances[:, :, None] * other.chances[:, None, :]).reshape(-1, len(sums))
        order = np.argsort(sums)
        starts = np.flatnonzero(np.diff(sums[order], prepend=-np.inf))
        return _PartialSums(sums[order[starts]], np.add.reduceat(chances[:, order], starts, axis=1))


def sum_bounds(
    total: WeightedSum, network: BayesianNetwork, width: float, run: Run
) -> Iterator[tuple[float, float]]:
    """Ever closer bounds on the probability of a positive total, aiming at `width`."""
    terms = [_term(total, network, position) for position in range(len(network.columns))]
    normal = [p for p in total.slopes if network.continuous[p].dist.name == "norm"]
    if all(p in normal or not radii.any() for p, radii in total.radii.items()):
        # Normal columns add up to one normal variable: their means are listed, and its tail known.
        variance = sum((total.slopes[p] * network.continuous[p].std()) ** 2 for p in normal)
        listed = [_mean_term(total, network, p) if p in normal else t for p, t in enumerate(terms)]
        with suppress(_TooMany):
            yield _by_listing(listed, network, total, math.sqrt(variance))
            return
    yield from grid_bounds(terms, network, total, width, run)


def _term(total: WeightedSum, network: BayesianNetwork, position: int) -> Term:
    levels, bins, within = network.given_bin(position)
    middle = total.terms[position][levels]
    radii = total.radii[position][levels] if position in total.radii else 0.0
    return Term(middle - radii, middle + radii, bins, within)


def _mean_term(total: WeightedSum, network: BayesianNetwork, position: int) -> Term:
    """A continuous column's term at its mean, along the slope from the nearest level."""
    mean, levels = network.continuous[position].mean(), network.columns[position].levels.to_numpy()
    near = abs(levels - mean).argmin()
    value = total.terms[position][[near]] + total.slopes[position] * (mean - levels[near])
    return Term(value, value, np.zeros(1, dtype=np.intp), np.ones(1))


def _by_listing(
    terms: list[Term], network: BayesianNetwork, total: WeightedSum, deviation: float
) -> tuple[float, float]:
    """Meet in the middle: list the sums of two halves of the columns, and match them up.

    `deviation` is that of normal noise which is added to the total.
    """
    from scipy.special import ndtr

    sizes = [math.log(len(np.unique(term.low))) for term in terms]
    room = 2 * math.log(_MOST_LISTED / max(term.bins.max() + 1 for term in terms))
    if total.slack and sum(sizes) > room:  # only whole weights make many sums coincide
        raise _TooMany
    weights, first, second = _halves(terms, _centered(network, sizes), total.offset)
    if deviation:
        whole = first.plus(second)
        rate = min(float(weights @ whole.chances @ ndtr(whole.sums / deviation)), 1.0)
        return rate, rate
    nothing = np.zeros((len(weights), 1))
    below = np.hstack([nothing, second.chances.cumsum(axis=1)])
    above = np.hstack([second.chances[:, ::-1].cumsum(axis=1)[:, ::-1], nothing])

    def share_above(cut: float) -> float:
        places = np.searchsorted(second.sums, cut - first.sums, side="right")
        yes, no = (
            weights @ (first.chances * side[:, places]).sum(axis=1) for side in (above, below)
        )
        return float(yes / (yes + no))

    return share_above(total.slack), share_above(-total.slack)


def _halves(
    terms: list[Term], network: BayesianNetwork, offset: float
) -> tuple[Floats, _PartialSums, _PartialSums]:
    """The probabilities of one root's bins, and two parts of the total, independent given those."""
    factors = [[_PartialSums.of(term)] for term in terms]

    def message(position: int) -> _PartialSums:
        subtree = reduce(_PartialSums.plus, factors[position])
        return _PartialSums(subtree.sums, network.given_parent(position) @ subtree.chances)

    for child, parent in network.upward:
        factors[parent].append(message(child))
    # That root is the largest tree's, and the other trees join it as factors.
    top = max(network.roots, key=lambda root: math.prod(len(f.sums) for f in factors[root]))
    weights = network.given_parent(top)[0]
    for tree in (message(root) for root in network.roots if root != top):
        factors[top].append(replace(tree, chances=tree.chances.repeat(len(weights), axis=0)))
    halves = [_PartialSums(np.array([start]), np.ones((len(weights), 1))) for start in (offset, 0)]
    for factor in sorted(factors[top], key=lambda factor: -len(factor.sums)):
        halves.sort(key=lambda half: len(half.sums))
        halves[0] = halves[0].plus(factor)
    return weights, halves[0], halves[1]


def _centered(network: BayesianNetwork, weights: list[float]) -> BayesianNetwork:
    """The same network, with each tree rooted where no subtree holds over half of its weight."""
    below, links = list(weights), dict(network.links)
    for child, parent in network.upward:
        below[parent] += below[child]
    for root in network.roots:
        node, half = root, below[root] / 2
        while heavy := [c for c, (p, _) in network.links.items() if p == node and below[c] > half]:
            links = {node: (heavy[0], links.pop(heavy[0])[1].T)} | links
            node = heavy[0]
    return replace(network, links=links)
