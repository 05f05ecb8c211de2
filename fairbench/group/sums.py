"""The probability that a weighted sum is positive, by passing partial sums up the network.

Each column sends its parent the distribution of its subtree's sum, given the parent's bin. While
those sums are few they are listed, and the answer is exact. Otherwise the terms are rounded to a
grid, where a sum of terms is a product of Fourier transforms, and the rounding becomes bounds.
FVGM (Ghosh, Basu and Meel, AAAI 2022) also counts partial sums, but of a rounded model, and it
enumerates the network.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fairbench.group.people import People
from fairbench.models.structure import WeightedSum
from fairbench.models.structure.forms import Floats, Positions

_MOST_LISTED = 2**19  # partial sums times bins
_FIRST_GRID, _MOST_GRID = 512, 2**20
_MOST_GRID_CELLS = 2**24  # points of the grid times bins
_FOURIER_ERROR = 1e-11  # far above what the transforms lose


@dataclass(frozen=True)
class _Term:
    """A column's term: its least and greatest value in each case, with the bin of that case and
    its probability within the bin."""

    low: Floats
    high: Floats
    bins: Positions
    within: Floats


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
    total: WeightedSum, people: People, width: float
) -> Iterator[tuple[float, float]]:
    """Ever closer bounds on the probability of a positive total, the second near `width`."""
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
    lower, upper, points = 0.0, 1.0, _FIRST_GRID
    most = min(_MOST_GRID, _MOST_GRID_CELLS // max(term.bins.max() + 1 for term in terms))
    while True:
        found = _on_grid(terms, people, total, points, width / 16)
        before, lower, upper = upper - lower, max(lower, found[0]), min(upper, found[1])
        yield lower, upper
        if upper == lower or points >= most:
            return
        if upper - lower <= width:  # the caller wants more than it first asked for
            if upper - lower > 0.9 * before:
                return
            width = (upper - lower) / 4
        points = min(int(points * max(1.15 * (upper - lower) / width, 1.5)), most)


def _term(total: WeightedSum, people: People, position: int) -> _Term:
    levels, bins, within = people.given_bin(position)
    middle = total.terms[position][levels]
    radii = total.radii[position][levels] if position in total.radii else 0.0
    return _Term(middle - radii, middle + radii, bins, within)


def _mean_term(total: WeightedSum, people: People, position: int) -> _Term:
    law, levels = people.laws[position], people.columns[position].levels.to_numpy()
    near = abs(levels - law.mean()).argmin()
    mean = total.terms[position][[near]] + total.slopes[position] * (law.mean() - levels[near])
    return _Term(mean, mean, np.zeros(1, dtype=np.intp), np.ones(1))


def _exactly(
    terms: list[_Term], people: People, total: WeightedSum, deviation: float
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


def _listed(term: _Term) -> _Listed:
    sums, which = np.unique(term.low, return_inverse=True)
    shape = term.bins.max() + 1, len(sums)
    if shape[0] * shape[1] > _MOST_LISTED:
        raise _TooMany
    cells = np.bincount(term.bins * len(sums) + which, term.within, shape[0] * shape[1])
    return _Listed(sums, cells.reshape(shape))


def _passed_up(factors: list[_Listed], given_parent: Floats) -> _Listed:
    whole = factors[0]
    for factor in factors[1:]:
        whole = whole.plus(factor)
    return _Listed(whole.sums, given_parent @ whole.chances)


def _centered(people: People, weights: list[float]) -> People:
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


def _on_grid(
    terms: list[_Term], people: People, total: WeightedSum, points: int, spare: float
) -> tuple[float, float]:
    """Bounds from a grid of about so many points. Outliers of mass `spare` count as unknown."""
    least, most = (sum(ends) for ends in zip(*map(_range, terms), strict=True))
    if least + total.offset > total.slack or most + total.offset < -total.slack:
        return (float(least + total.offset > 0),) * 2
    trim = spare / (2 * len(terms))
    terms = [_trimmed(term, people, p, trim) for p, term in enumerate(terms)]
    terms = _clipped(terms, total)
    step = sum(high - low for low, high in map(_range, terms)) / points or 1.0
    size = abs(total.offset) + abs(np.array([_range(term) for term in terms])).sum()
    margin = total.slack + 1e-13 * size  # for this function's own float error
    rounded = _rounded(terms, people, step, upward=False)
    same = all(np.array_equal(term.low, term.high) for term in terms)
    chances, shift, _ = rounded
    lower = chances[step * np.arange(len(chances)) + shift + total.offset > margin].sum()
    chances, _, shift = rounded if same else _rounded(terms, people, step, upward=True)
    upper = 1 - chances[step * np.arange(len(chances)) + shift + total.offset < -margin].sum()
    return max(lower - _FOURIER_ERROR, 0.0), min(upper + _FOURIER_ERROR, 1.0)


def _range(term: _Term) -> tuple[float, float]:
    return float(term.low.min()), float(term.high.max())


def _trimmed(term: _Term, people: People, position: int, mass: float) -> _Term:
    """The term without its most extreme cases, of at most `mass` on each side."""
    chances = people.marginals[position]
    order = np.argsort(term.low)
    ends = np.cumsum(chances[chances > 0][order])
    kept = np.zeros(len(order), dtype=bool)
    kept[order[np.searchsorted(ends, mass) : np.searchsorted(ends, ends[-1] - mass) + 1]] = True
    low, high = term.low[kept].min(), term.high[kept].max()
    return _Term(term.low.clip(low, high), term.high.clip(low, high), term.bins, term.within * kept)


def _clipped(terms: list[_Term], total: WeightedSum) -> list[_Term]:
    """Terms so large that they decide alone, cut down to a size at which they still do."""
    terms = list(terms)
    ranges = np.array([_range(term) for term in terms])
    spans = ranges[:, 1] - ranges[:, 0]
    room = 4 * total.slack + min(spans[spans > 0], default=1.0)
    for position in np.argsort(-spans):
        least, most = np.delete(ranges, position, axis=0).sum(axis=0) + total.offset
        ends = -most - abs(most) / 16 - room, -least + abs(least) / 16 + room
        term = terms[position]
        terms[position] = replace(term, low=term.low.clip(*ends), high=term.high.clip(*ends))
        ranges[position] = _range(terms[position])
    return terms


def _rounded(
    terms: list[_Term], people: People, step: float, *, upward: bool
) -> tuple[Floats, float, float]:
    """The probability of each number of steps, and the least and the most that the true sum
    exceeds those steps by."""
    from scipy import fft

    places, least, most = [], 0.0, 0.0
    for term in terms:
        values = term.high if upward else term.low
        places.append(np.rint((values - values.min()) / step).astype(np.intp))
        rest = values - step * places[-1]
        least, most = least + rest.min(), most + rest.max()
    length = sum(int(own.max()) for own in places) + 1
    size = fft.next_fast_len(length, real=True)
    children: dict[int, list[int]] = {position: [] for position in range(-1, len(terms))}
    for position in range(len(terms)):
        children[people.links[position][0] if position in people.links else -1].append(position)

    # Depth first, so that only the columns on one path hold a spectrum at a time.
    path: list[tuple[int, Floats | float]] = [(-1, 1.0)]
    while children[-1] or len(path) > 1:
        position, spectrum = path[-1]
        if children[position]:
            path.append((children[position].pop(), 1.0))
            continue
        term, own = terms[position], places[position]
        shape = term.bins.max() + 1, own.max() + 1
        cells = np.bincount(term.bins * shape[1] + own, term.within, shape[0] * shape[1])
        given = people.given_parent(position)
        if np.ndim(spectrum) == 0:  # a leaf can be mixed over its bins before the transform
            sent = fft.rfft(given @ cells.reshape(shape), size)
        else:
            joined = fft.rfft(cells.reshape(shape), size)
            joined *= spectrum
            sent = (given @ joined.view(float)).view(complex)
        path.pop()
        path[-1] = (path[-1][0], path[-1][1] * sent)
    return fft.irfft(path[0][1], size)[0, :length], least, most
