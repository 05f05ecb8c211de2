"""Bounds on the probability that a sum is positive, from its terms rounded to a grid.

On a grid, a column's message to its parent is a Fourier transform, and a sum is a product. What the
rounding drops lies between known limits, so totals that near to 0 are counted as unknown. Over many
columns, neither the sum nor what is dropped comes near its limits; Chernoff's bound, computed
exactly along the network, then gives closer ones, and its risk is counted as unknown too.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fairbench.core.run import Run
from fairbench.group.bayesian_network import BayesianNetwork, cross_table
from fairbench.models.structure import WeightedSum
from fairbench.models.structure.forms import Floats, Positions

_FIRST_GRID, _MOST_GRID = 512, 2**20
_MOST_GRID_CELLS = 2**23  # points of the grid times bins
_FOURIER_ERROR = 1e-11  # far above what the transforms lose
_MANY_COLUMNS = 20
_SUBSTEPS = 128


@dataclass(frozen=True)
class Term:
    """What a column adds to the sum, with an entry for each of its levels that occurs.

    Attributes:
        low, high: the least and the greatest that it adds at that level.
        bins, within: the level's bin in the network, and its probability within that bin.
    """

    low: Floats
    high: Floats
    bins: Positions
    within: Floats

    def table(self, places: Positions) -> Floats:
        """Given each level's place: the places' probabilities by bin, shape (bins, places)."""
        return cross_table(self.bins, places, self.within)

    @property
    def range(self) -> tuple[float, float]:
        return float(self.low.min()), float(self.high.max())


@dataclass(frozen=True)
class _RoundedSum:
    """The probability of each rounded sum. The true sum is from `least` to `most` above it.

    All of it holds but for an event of probability `risk`.
    """

    sums: Floats
    chances: Floats
    least: float
    most: float
    risk: float


def grid_bounds(
    terms: list[Term], network: BayesianNetwork, total: WeightedSum, width: float, run: Run
) -> Iterator[tuple[float, float]]:
    """Ever closer bounds from ever finer grids, each chosen to reach `width`."""
    least, most = np.sum([term.range for term in terms], axis=0) + total.offset
    if least > total.slack or most < -total.slack:
        yield (float(least > 0),) * 2
        return
    lower, upper, points = 0.0, 1.0, float(_FIRST_GRID)
    longest = min(_MOST_GRID, _MOST_GRID_CELLS // max(term.bins.max() + 1 for term in terms))
    while True:
        low, high, length = _on_grid(terms, network, total, points, width / 16, run)
        before, lower, upper = upper - lower, max(lower, low), min(upper, high)
        yield lower, upper
        if 1.5 * length > longest or upper - lower <= 4 * _FOURIER_ERROR or points > 2**40:
            return
        if upper - lower <= width:  # the caller wants more than it first asked for
            if upper - lower > 0.9 * before:
                return
            width = (upper - lower) / 4
        # The width falls about in proportion to the step.
        points *= min(max(1.15 * (upper - lower) / width, 1.5), longest / length)


def _on_grid(
    terms: list[Term],
    network: BayesianNetwork,
    total: WeightedSum,
    points: float,
    spare: float,
    run: Run,
) -> tuple[float, float, int]:
    """Bounds from steps of which `points` span the terms, and the length of grid that took.

    Outliers of mass `spare` count as unknown.
    """
    trim = spare / (2 * len(terms))
    terms = _clipped([_trimmed(term, network, p, trim) for p, term in enumerate(terms)], total)
    ranges = np.array([term.range for term in terms])
    step = np.diff(ranges).sum() / points or 1.0
    margin = total.slack + 1e-13 * (abs(total.offset) + abs(ranges).sum())  # our own float error
    low = high = _rounded(terms, [term.low for term in terms], network, step, spare / 4, run)
    if not all(np.array_equal(term.low, term.high) for term in terms):
        high = _rounded(terms, [term.high for term in terms], network, step, spare / 4, run)
    lower = low.chances[low.sums + low.least + total.offset > margin].sum() - low.risk
    upper = 1 - high.chances[high.sums + high.most + total.offset < -margin].sum() + high.risk
    return max(lower, 0.0), min(upper, 1.0), len(low.sums)


def _trimmed(term: Term, network: BayesianNetwork, position: int, mass: float) -> Term:
    """The term without its most extreme levels, of at most `mass` on each side."""
    chances = network.marginals[position]
    order = np.argsort(term.low)
    ends = np.cumsum(chances[chances > 0][order])
    kept = np.zeros(len(order), dtype=bool)
    kept[order[np.searchsorted(ends, mass) : np.searchsorted(ends, ends[-1] - mass) + 1]] = True
    low, high = term.low[kept].min(), term.high[kept].max()
    return Term(term.low.clip(low, high), term.high.clip(low, high), term.bins, term.within * kept)


def _clipped(terms: list[Term], total: WeightedSum) -> list[Term]:
    """Terms so large that they decide alone, cut down to a size at which they still do."""
    terms = list(terms)
    ranges = np.array([term.range for term in terms])
    spans = ranges[:, 1] - ranges[:, 0]
    room = 4 * total.slack + min(spans[spans > 0], default=1.0)
    for position in np.argsort(-spans):
        least, most = np.delete(ranges, position, axis=0).sum(axis=0) + total.offset
        ends = -most - abs(most) / 16 - room, -least + abs(least) / 16 + room
        term = terms[position]
        terms[position] = replace(term, low=term.low.clip(*ends), high=term.high.clip(*ends))
        ranges[position] = terms[position].range
    return terms


def _rounded(
    terms: list[Term],
    values: list[Floats],
    network: BayesianNetwork,
    step: float,
    risk: float,
    run: Run,
) -> _RoundedSum:
    """The sum of the terms at `values`, each rounded to a whole number of steps, its *place*."""
    from scipy import fft

    places = [np.rint((value - value.min()) / step).astype(np.intp) for value in values]
    rests = [value - step * place for value, place in zip(values, places, strict=True)]
    least, most = sum(rest.min() for rest in rests), sum(rest.max() for rest in rests)
    first, last = 0, sum(int(place.max()) for place in places)
    if len(terms) >= _MANY_COLUMNS:
        small = step / _SUBSTEPS
        fine = [((rest - rest.min()) / small).astype(np.intp) for rest in rests]
        low, high = _chernoff_range(terms, fine, network, risk)
        least, most = least + small * low, min(most, least + small * (high + len(terms)))
        first, last = _chernoff_range(terms, places, network, risk)
    else:
        risk = 0.0
    # The transform wraps around, so a sum outside that range lands at some place within it.
    size = fft.next_fast_len(last - first + 1, real=True)
    chances = _convolved(terms, [place % size for place in places], network, size, run)
    sums = step * (first + np.arange(size))
    # The risk counts thrice: for the sum's two limits, and for the one of the rests that is used.
    return _RoundedSum(sums, np.roll(chances, -first), least, most, 3 * risk + _FOURIER_ERROR)


def _convolved(
    terms: list[Term], places: list[Positions], network: BayesianNetwork, size: int, run: Run
) -> Floats:
    """The probability of each sum of places, modulo `size`."""
    from scipy import fft

    children: dict[int, list[int]] = {position: [] for position in range(-1, len(terms))}
    for position in range(len(terms)):
        children[network.links[position][0] if position in network.links else -1].append(position)
    # The roots hang from a node -1. Depth first, so that only one path holds spectra at a time.
    path: list[tuple[int, Floats | float]] = [(-1, 1.0)]
    while children[-1] or len(path) > 1:
        run.check()
        position, spectrum = path[-1]
        if children[position]:
            path.append((children[position].pop(), 1.0))
            continue
        table, given = terms[position].table(places[position]), network.given_parent(position)
        if np.ndim(spectrum) == 0:  # a leaf can be mixed over its bins before the transform
            sent = fft.rfft(given @ table, size)
        else:
            joined = fft.rfft(table, size)
            joined *= spectrum
            sent = (given @ joined.view(float)).view(complex)
        path.pop()
        path[-1] = (path[-1][0], path[-1][1] * sent)
    return np.asarray(fft.irfft(path[0][1], size)[0])


def _chernoff_range(
    terms: list[Term], places: list[Positions], network: BayesianNetwork, risk: float
) -> tuple[int, int]:
    """Limits that the sum of places passes with probability at most `risk` each.

    For any t, P(sum > a) ≤ E[exp(t sum)] / exp(t a), and that mean factors along the network.
    """
    spans = [int(place.max()) for place in places]
    if not any(spans):
        return 0, 0
    tilts = np.geomspace(1 / sum(spans), 300 / max(spans), 24)
    tilts = np.concatenate([-tilts, tilts])
    logs = np.zeros(len(tilts))  # of the mean; each message is scaled to 1, against overflow
    received: dict[int, Floats] = {}
    for position in (*reversed(list(network.links)), *network.roots):
        term = terms[position]
        distinct, which = np.unique(places[position], return_inverse=True)
        means = term.table(which) @ np.exp(np.outer(distinct, tilts))
        sent = network.given_parent(position) @ (means * received.pop(position, 1.0))
        sent = sent + 1e-300  # underflow must not make the mean smaller
        logs += np.log(sent.max(axis=0))
        if position in network.links:
            parent = network.links[position][0]
            joined = sent / sent.max(axis=0) * received.get(parent, 1.0) + 1e-150
            logs += np.log(joined.max(axis=0))
            received[parent] = joined / joined.max(axis=0)
    limits = (logs - math.log(risk)) / tilts
    first = max(math.floor(limits[tilts < 0].max()), 0)
    return first, max(min(math.ceil(limits[tilts > 0].min()), sum(spans)), first)
