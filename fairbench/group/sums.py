"""The probability that a weighted sum is positive, by passing partial sums up the network.

Each column sends its parent the distribution of its subtree's sum, given the parent's bin. While
those sums are few they are listed, and the answer is exact. Otherwise `grid` rounds them.
FVGM (Ghosh, Basu and Meel, AAAI 2022) also counts partial sums, but of a rounded model, and it
enumerates the network.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fairbench.core.run import Run
from fairbench.group.bayesian_network import BayesianNetwork
from fairbench.group.grid import Term, on_grids
from fairbench.models.structure import WeightedSum
from fairbench.models.structure.forms import Floats

_MOST_LISTED = 2**19  # partial sums times bins


@dataclass(frozen=True)
class _Listed:
    """Partial sums in ascending order, and their probabilities, shape (bins, sums)."""

    sums: Floats
    chances: Floats

    @classmethod
    def merged(cls, sums: Floats, chances: Floats) -> "_Listed":
        order = np.argsort(sums)
        starts = np.flatnonzero(np.diff(sums[order], prepend=-np.inf))
        return cls(sums[order[starts]], np.add.reduceat(chances[:, order], starts, axis=1))

    def plus(self, other: "_Listed") -> "_Listed":
        if self.chances.size * len(other.sums) > _MOST_LISTED:
            raise _TooMany
        both = self.chances[:, :, None] * other.chances[:, None, :]
        return self.merged(np.add.outer(self.sums, other.sums).ravel(), both.reshape(len(both), -1))


class _TooMany(Exception):
    """The partial sums are too many to list."""


def positive_mass(
    total: WeightedSum, people: BayesianNetwork, width: float, clock: Run
) -> Iterator[tuple[float, float]]:
    """Ever closer bounds on the probability of a positive total, aiming at `width`."""
    normals = {
        position: people.laws[position]
        for position in total.slopes
        if people.laws[position].dist.name == "norm"
    }
    variance = sum((total.slopes[p] * law.std()) ** 2 for p, law in normals.items())
    terms = [_term(total, people, position) for position in range(len(people.columns))]
    if all(p in normals or not radii.any() for p, radii in total.radii.items()):
        # Normal columns add up to one normal variable, whose tail is known.
        means = {p: _mean_term(total, people, p) for p in normals}
        try:
            listed = [means.get(position, term) for position, term in enumerate(terms)]
            yield _exactly(listed, people, total, math.sqrt(variance))
            return
        except _TooMany:
            pass
    yield from on_grids(terms, people, total, width, clock)


def _term(total: WeightedSum, people: BayesianNetwork, position: int) -> Term:
    levels, bins, within = people.given_bin(position)
    middle = total.terms[position][levels]
    radii = total.radii[position][levels] if position in total.radii else 0.0
    return Term(middle - radii, middle + radii, bins, within)


def _mean_term(total: WeightedSum, people: BayesianNetwork, position: int) -> Term:
    law, levels = people.laws[position], people.columns[position].levels.to_numpy()
    near = abs(levels - law.mean()).argmin()
    mean = total.terms[position][[near]] + total.slopes[position] * (law.mean() - levels[near])
    return Term(mean, mean, np.zeros(1, dtype=np.intp), np.ones(1))


def _exactly(
    terms: list[Term], people: BayesianNetwork, total: WeightedSum, deviation: float
) -> tuple[float, float]:
    """List the partial sums of two halves of the columns, and match one half to the other."""
    from scipy.special import ndtr

    sizes = [math.log(len(np.unique(term.low))) for term in terms]
    room = 2 * math.log(_MOST_LISTED / max(term.bins.max() + 1 for term in terms))
    if total.slack and sum(sizes) > room:  # only whole weights make many sums coincide
        raise _TooMany
    people = _centered(people, sizes)
    factors = [[_listed(term)] for term in terms]
    for child, (parent, _) in reversed(list(people.links.items())):
        factors[parent].append(_passed_up(factors[child], people.given_parent(child)))
    # The largest tree's root stays open, and the other trees join it as factors.
    top = max(people.roots, key=lambda root: math.prod(len(own.sums) for own in factors[root]))
    weights = people.given_parent(top)[0]
    for root in people.roots:
        if root != top:
            own = _passed_up(factors[root], people.given_parent(root))
            factors[top].append(replace(own, chances=own.chances.repeat(len(weights), axis=0)))
    halves = [_Listed(np.array([start]), np.ones((len(weights), 1))) for start in (total.offset, 0)]
    for factor in sorted(factors[top], key=lambda own: -len(own.sums)):
        halves.sort(key=lambda half: len(half.sums))
        halves[0] = halves[0].plus(factor)
    first, second = halves
    if deviation:
        whole = first.plus(second)
        rate = float(weights @ whole.chances @ ndtr(whole.sums / deviation))
        return min(rate, 1.0), min(rate, 1.0)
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


def _listed(term: Term) -> _Listed:
    sums, which = np.unique(term.low, return_inverse=True)
    if (term.bins.max() + 1) * len(sums) > _MOST_LISTED:
        raise _TooMany
    return _Listed(sums, term.table(which))


def _passed_up(factors: list[_Listed], given_parent: Floats) -> _Listed:
    whole = factors[0]
    for factor in factors[1:]:
        whole = whole.plus(factor)
    return _Listed(whole.sums, given_parent @ whole.chances)


def _centered(people: BayesianNetwork, weights: list[float]) -> BayesianNetwork:
    """The same network, with each tree rooted where no subtree holds over half of its weight."""
    below, links = list(weights), dict(people.links)
    for child, (parent, _) in reversed(list(links.items())):
        below[parent] += below[child]
    for root in people.roots:
        node, half = root, below[root] / 2
        while heavy := [c for c, (p, _) in people.links.items() if p == node and below[c] > half]:
            links = {node: (heavy[0], links.pop(heavy[0])[1].T)} | links
            node = heavy[0]
    return replace(people, links=links)
