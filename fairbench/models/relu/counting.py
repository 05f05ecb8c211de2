"""The serial work on each box, compiled by numba: counting under a table, and halving.

A box has the shape (2, axes): its first and its last kind on each axis, as places in
`Axes.weights`. Plain loops stand in for NumPy's functions, which take far longer to compile.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fairbench.models.structure.forms import Floats, Positions

Boxes = NDArray[np.int32]

ROUNDING = 1e-11  # of a box's weight: more than a convolution's float error
_FEWEST_STEPS, _MOST_STEPS = 16, 2**14
_CUTS = 16  # tried on an axis


@njit(cache=True, nogil=True)
def summaries(boxes: Boxes, values: Floats, weights: Floats, lines: int) -> tuple[Floats, Floats]:
    """The weight of each box, and the mean of each input in it."""
    totals, means = np.empty(len(boxes)), np.empty((len(boxes), lines + len(weights) - len(values)))
    for n in range(len(boxes)):
        totals[n], means[n] = 1.0, 0.0
        for axis in range(boxes.shape[2]):
            total, first, end = 0.0, boxes[n, 0, axis], boxes[n, 1, axis] + 1
            for k in range(first, end):
                total += weights[k]
            totals[n] *= total
            for k in range(first, end):
                if axis < lines:
                    means[n, axis] += values[k] * weights[k] / total
                else:  # only a kind that is alone has the mean 1
                    means[n, lines + k - len(values)] = (
                        weights[k] / total * (1 - 1e-15 * (end - first - 1))
                    )
    return totals, means


@njit(cache=True, nogil=True, error_model="numpy")
def positive_shares(
    tables: Floats, knots: Floats, boxes: Boxes, losses: Floats, values: Floats, weights: Floats
) -> Floats:
    """For each box, a lower bound on the share of its weight on which its table is positive.

    The terms are rounded to a grid and convolved, and what the rounding drops counts against the
    bound. The grid is chosen so that this takes about `losses` off the share.
    """
    shares, axes, (_, points, lines) = np.empty(len(boxes)), boxes.shape[2], knots.shape
    terms, chances = np.empty(len(weights)), np.empty(len(weights))
    spans, grids = np.empty(axes), np.empty((4, _MOST_STEPS + 2 * axes + 2))
    for n in range(len(boxes)):
        table, box, shares[n] = tables[n], boxes[n], 0.0
        if table[-1] == -np.inf:
            continue
        least, size, span, mean, variance, varying = table[-1], abs(table[-1]), 0.0, 0.0, 0.0, 0
        for axis in range(axes):  # each axis's terms, from 0 up
            low, high, total, first, end = np.inf, -np.inf, 0.0, box[0, axis], box[1, axis] + 1
            knot, start, slope, base = 0, 0.0, 0.0, 0.0
            for k in range(first, end):
                if axis >= lines:
                    term = table[points * lines + k - len(values)]
                else:
                    while knot == 0 or (knot < points - 1 and values[k] > knots[n, knot, axis]):
                        start, base = knots[n, knot, axis], table[knot * lines + axis]
                        knot += 1
                        length = knots[n, knot, axis] - start
                        slope = (table[knot * lines + axis] - base) / length if length else 0.0
                        size += abs(base)
                    term = base + slope * (values[k] - start)
                terms[k], low, high = term, min(low, term), max(high, term)
                total += weights[k]
            middle, square, scale = 0.0, 0.0, 1 / total
            for k in range(first, end):
                terms[k], chances[k] = terms[k] - low, weights[k] * scale
                middle += chances[k] * terms[k]
                square += chances[k] * terms[k] * terms[k]
            spans[axis], least, size = high - low, least + low, size + max(high, -low)
            span, mean, variance = span + high - low, mean + middle, variance + square - middle**2
            varying += high > low
        needed = 1e-15 * (axes + 8) * size - least
        if not 0 <= needed < span:
            shares[n] = needed < 0
            continue
        # Only the nearer tail is convolved, measured from its end.
        upper = needed > span / 2
        reach = span - needed if upper else needed
        for axis in range(axes if upper else 0):
            for k in range(box[0, axis], box[1, axis] + 1):
                terms[k] = spans[axis] - terms[k]
        variance = max(variance, 1e-4 * span * span, 1e-300)
        density = math.exp(-((needed - mean) ** 2) / (2 * variance)) / math.sqrt(6 * variance)
        steps = min(max(0.4 * varying * density * reach / losses[n], _FEWEST_STEPS), _MOST_STEPS)
        tail = _tail(terms, chances, box, spans, max(reach, 1e-290) / steps, reach, upper, grids)
        shares[n] = max((tail if upper else 1 - tail) - ROUNDING - 1e-15 * len(weights), 0.0)
    return shares


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _tail(
    terms: Floats,
    chances: Floats,
    box: Boxes,
    spans: Floats,
    step: float,
    reach: float,
    lower_bound: bool,
    grids: Floats,
) -> float:
    """A lower bound on P(sum < reach), or an upper bound on P(sum ≤ reach). It spends `spans`.

    The axes are dealt into two halves, whose sums are convolved apart and then matched. Those
    with the least span for each kind go first, while the halves are short.
    """
    limit, scale, axes = reach / step, 1 / step, len(spans)
    beyond = limit + axes + 2.0
    for axis in range(axes):
        worst, spans[axis] = 0.0, 0.0
        for k in range(box[0, axis], box[1, axis] + 1):
            exact = min(terms[k] * scale, beyond)
            terms[k] = math.floor(exact + 0.5)
            worst = max(worst, exact - terms[k]) if lower_bound else min(worst, exact - terms[k])
            spans[axis] = max(spans[axis], terms[k])
        limit -= worst
    last = math.floor(limit - 1e-6 if lower_bound else limit + 1e-6)
    # Each half has two rows of `grids`, which take turns. The shorter half is kept first.
    row, length, other_row, other_length = 0, 1, 2, 1
    grids[0, 0] = grids[2, 0] = 1.0
    while last >= 0:
        axis, sparsest = -1, np.inf
        for each in range(axes):
            sparseness = spans[each] / (box[1, each] - box[0, each] + 1)
            if 0 < sparseness < sparsest:
                axis, sparsest = each, sparseness
        if axis < 0:
            break
        longer, end = min(length + int(spans[axis]), last + 1), box[1, axis] + 1
        before, after, chance, spans[axis] = grids[row], grids[row ^ 1], 0.0, 0.0
        for place in range(longer):
            after[place] = 0.0
        for k in range(box[0, axis], end):
            chance += chances[k]
            if k + 1 == end or terms[k + 1] != terms[k]:
                shifted = after[min(int(terms[k]), longer) : longer]
                for place in range(min(length, len(shifted))):
                    shifted[place] += chance * before[place]
                chance = 0.0
        row, length = row ^ 1, longer
        if length > other_length:
            row, length, other_row, other_length = other_row, other_length, row, length
    total, below = 0.0, 0.0
    for place in range(last + 1):
        if place < length:
            below += grids[row, place]
        if last - place < other_length:
            total += below * grids[other_row, last - place]
    return total


@njit(cache=True, nogil=True, error_model="numpy")
def best_cuts(
    boxes: Boxes, blame: Floats, values: Floats, running: Floats, lines: int, cuts: Positions
) -> None:
    """Put each box's axis in `cuts`, and the last kind of its first half, unless it is one input.

    A cut gains the axis's blame, times the share by which the range around an input shrinks.
    `running` is the running sum of the weights, from 0.
    """
    for n in range(len(boxes)):
        best = -np.inf
        for axis in range(boxes.shape[2]):
            first, last = boxes[n, 0, axis], boxes[n, 1, axis]
            tries = min(last - first, _CUTS + 1) if blame[n, axis] >= best else 0
            total = running[last + 1] - running[first] + 1e-300
            for i in range(tries):
                cut = first + i * (last - first - 1) // max(tries - 1, 1)
                if axis < lines:
                    left, right = values[cut] - values[first], values[last] - values[cut + 1]
                    whole = values[last] - values[first]
                else:
                    left, right = math.sqrt(cut - first), math.sqrt(last - cut - 1)
                    whole = math.sqrt(last - first)
                share = (running[cut + 1] - running[first]) / total
                gain = blame[n, axis] * (
                    1 - (share * left + (1 - share) * right) / (whole + 1e-300)
                )
                if gain > best:
                    best, cuts[n, 0], cuts[n, 1] = gain, axis, cut
