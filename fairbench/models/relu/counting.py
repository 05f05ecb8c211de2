"""The serial work on each box, compiled by numba: counting under a linear form, and halving.

A box has the shape (2, axes): its first and its last kind on each axis, as places in
`Axes.weights`.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fairbench.models.structure.forms import Floats, Positions

Boxes = NDArray[np.int32]

ROUNDING = 1e-11  # of a box's weight: more than the float error of any sum of weights here
_FEWEST_STEPS, _MOST_STEPS = 16, 2**14
_CUTS = 16  # tried on an axis


@njit(cache=True, nogil=True)
def box_weights(boxes: Boxes, weights: Floats) -> Floats:
    """The weight of each box."""
    totals = np.ones(len(boxes))
    for n, box in enumerate(boxes):
        for axis in range(box.shape[1]):
            totals[n] *= weights[box[0, axis] : box[1, axis] + 1].sum()
    return totals


@njit(cache=True, nogil=True)
def positive_shares(
    forms: Floats, boxes: Boxes, losses: Floats, values: Floats, weights: Floats, lines: int
) -> Floats:
    """For each box, a lower bound on the share of its weight on which its form is positive.

    The terms are rounded to a grid and convolved, and what the rounding drops counts against the
    bound. The grid is chosen so that this takes about `losses` off the share.
    """
    shares, axes = np.zeros(len(boxes)), boxes.shape[2]
    terms, chances = np.empty(len(weights)), np.empty(len(weights))
    spans, grids = np.empty(axes), np.empty((4, _MOST_STEPS + 2 * axes + 2))
    for n in range(len(boxes)):
        form, box = forms[n], boxes[n]
        least, size, mean, variance, varying = form[-1], abs(form[-1]), 0.0, 0.0, 0
        for axis in range(axes):  # each axis's terms, from 0 up
            low, high, total, first, end = np.inf, -np.inf, 0.0, box[0, axis], box[1, axis] + 1
            for k in range(first, end):
                term = form[axis] * values[k] if axis < lines else form[lines + k - len(values)]
                terms[k], low, high = term, min(low, term), max(high, term)
                total += weights[k]
            middle, square, scale = 0.0, 0.0, 1 / total
            for k in range(first, end):
                terms[k], chances[k] = terms[k] - low, weights[k] * scale
                middle += chances[k] * terms[k]
                square += chances[k] * terms[k] ** 2
            spans[axis], least, size = high - low, least + low, size + max(high, -low)
            mean, variance = mean + middle, variance + square - middle**2
            varying += high > low
        needed, span = 1e-15 * (axes + 8) * size - least, spans.sum()
        if not 0 <= needed < span:
            shares[n] = needed < 0
            continue
        # Only the nearer tail is convolved, measured from its end.
        upper = needed > span / 2
        reach = span - needed if upper else needed
        if upper:
            for axis in range(axes):
                for k in range(box[0, axis], box[1, axis] + 1):
                    terms[k] = spans[axis] - terms[k]
        variance = max(variance, 1e-4 * span**2, 1e-300)
        density = math.exp(-((needed - mean) ** 2) / (2 * variance)) / math.sqrt(6 * variance)
        steps = min(max(0.4 * varying * density * reach / losses[n], _FEWEST_STEPS), _MOST_STEPS)
        tail = _tail(terms, chances, box, spans, max(reach, 1e-290) / steps, reach, upper, grids)
        shares[n] = max((tail if upper else 1 - tail) - ROUNDING, 0.0)
    return shares


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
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
    """A lower bound on P(sum < reach), or an upper bound on P(sum ≤ reach).

    The axes are dealt into two halves, whose sums are convolved apart and then matched.
    """
    limit, scale = reach / step, 1 / step
    beyond = limit + len(spans) + 2.0
    for axis in range(len(spans)):
        worst = 0.0
        for k in range(box[0, axis], box[1, axis] + 1):
            exact = min(terms[k] * scale, beyond)
            terms[k] = np.rint(exact)
            worst = max(worst, exact - terms[k]) if lower_bound else min(worst, exact - terms[k])
        limit -= worst
    last = math.floor(limit - 1e-6 if lower_bound else limit + 1e-6)
    if last < 0:
        return 0.0
    rows, lengths, half = np.array([0, 2]), np.ones(2, np.intp), 0
    grids[0, 0] = grids[2, 0] = 1.0
    for axis in np.argsort(spans):
        if spans[axis] == 0:
            continue
        half, first, end = 1 - half, box[0, axis], box[1, axis] + 1
        before, after, length = grids[rows[half]], grids[rows[half] ^ 1], lengths[half]
        longer = min(length + int(terms[first:end].max()), last + 1)
        after[:longer] = 0.0
        chance = 0.0
        for k in range(first, end):
            chance += chances[k]
            if k + 1 < end and terms[k + 1] == terms[k]:
                continue
            shifted = after[min(int(terms[k]), longer) : longer]
            for place in range(min(length, len(shifted))):
                shifted[place] += chance * before[place]
            chance = 0.0
        rows[half], lengths[half] = rows[half] ^ 1, longer
    one, other, total, below = grids[rows[0]], grids[rows[1]], 0.0, 0.0
    for place in range(last + 1):
        if place < lengths[1]:
            below += other[place]
        if last - place < lengths[0]:
            total += below * one[last - place]
    return total


@njit(cache=True, nogil=True)
def best_cuts(
    boxes: Boxes, blame: Floats, values: Floats, running: Floats, lines: int
) -> Positions:
    """For each box, an axis and the last kind of its first half; -1 for a box of one input.

    A cut gains the axis's blame, times the share by which the range around an input shrinks.
    `running` is the running sum of the weights, from 0.
    """
    cuts = np.full((len(boxes), 2), -1)
    for n, box in enumerate(boxes):
        best = -1.0
        for axis in range(box.shape[1]):
            first, last = box[0, axis], box[1, axis]
            tries = min(last - first, _CUTS + 1)
            if not tries or blame[n, axis] < best:
                continue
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
                gain = blame[n, axis] * (1 - (share * left + (1 - share) * right) / whole)
                if gain > best:
                    best, cuts[n, 0], cuts[n, 1] = gain, axis, cut
    return cuts
