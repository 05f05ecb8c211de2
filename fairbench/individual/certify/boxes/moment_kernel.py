"""The search of `moments`, compiled: depth first, with the terms that are still open in a box."""

import math
from typing import Any, NamedTuple

import numpy as np

from fairbench.individual.certify.boxes.compiling import compiled, entry_point, window
from fairbench.individual.certify.windows import LABELS, LOGISTIC

_DEPTH = 64
_LISTS = 8  # room for the open terms of all boxes on the way down, in lists of all terms
_SURE = 1 - 1e-10  # a literal that can fail is less likely than this, since weights are below 2^24
_MEAN, _OFF, _RANGE, _APART = 0, 1, 2, 4  # the columns of `Moments.scores`
_ROUNDING = 1 + 1e-5  # far more than a deviation is off in float64


class Stack(NamedTuple):
    """A box at each depth, with its open terms and their open literals, box after box.

    Attributes:
        shares: each kind's probability within its column in the box.
        spans: for each column, the first kind in the box, and the one after the last.
        constants: what the terms that surely hold add, for each variant, and last for all alike.
        parting: how many of the terms that part twins may still hold.
        ends: where the box's terms begin, and where its literals do.
        terms, lengths: each open term's number, and how many of its literals are open.
        literals, chances: each open literal's number, and its probability in the box.
    """

    shares: Any
    spans: Any
    constants: Any
    parting: Any
    ends: Any
    terms: Any
    lengths: Any
    literals: Any
    chances: Any


class Path(NamedTuple):
    """The way down to a box, by depth.

    Attributes:
        cuts, kept: the column that is cut there, and its kinds in the half that is searched.
        masses: the box's share of the first one.
        second: whether that half is the second.
    """

    cuts: Any
    kept: Any
    masses: Any
    second: Any


class Moments(NamedTuple):
    """Of one box. Rows are for the terms of each variant, and last for those of all alike.

    Attributes:
        means, ranges: the mean of a row's terms, and the least and the most that they can add.
        effects: by kind, what a column adds to the mean (step 2).
        joint: by two columns, a bound on the deviation of the rest (step 3).
        slopes: by literal, how much its row's mean depends on it.
        stakes: by literal, about how much deviation a cut there removes.
        used: the open literals.
        roots: by literal: its probability p, 1 / p, and the roots of p (1 - p) and of p.
        heights: by kind, for choosing a cut.
        scores: by variant: its score's mean, deviation, least and greatest value, and the
            deviations of its distance from the worst variant and from the best.
    """

    means: Any
    ranges: Any
    effects: Any
    joint: Any
    slopes: Any
    stakes: Any
    used: Any
    roots: Any
    heights: Any
    scores: Any


@compiled
def _narrow(table: Any, stack: Any, depth: int, column: int, kept: Any, known: Any) -> None:
    """Fill `depth` with the box above it, where `column` is cut down to `kept`; all if it is -1."""
    shares, spans, constants, parting, ends, terms, lengths, literals, chances = stack
    for kind in range(shares.shape[1]):
        shares[depth, kind] = shares[depth - 1, kind]
    for row in range(constants.shape[1]):
        constants[depth, row] = constants[depth - 1, row]
    for other in range(spans.shape[1]):
        first, last, whole = spans[depth - 1, other, 0], spans[depth - 1, other, 1], 0.0
        spans[depth, other, 0], spans[depth, other, 1] = first, last
        if column < 0 or column == other:
            for kind in range(first, last):
                shares[depth, kind] *= kept[kind]
                whole += shares[depth, kind]
            for kind in range(first, last):
                shares[depth, kind] /= whole
            spans[depth, other, 0] = last
            for kind in range(first, last):
                if shares[depth, kind]:
                    spans[depth, other, 0] = min(spans[depth, other, 0], kind)
                    spans[depth, other, 1] = kind + 1
    known[:], parting[depth], twins = -1, parting[depth - 1], table.twins
    columns, offsets, masks = table.columns, table.offsets, table.masks
    place, entry, read = ends[depth, 0], ends[depth, 1], ends[depth - 1, 1]
    for old in range(ends[depth - 1, 0], ends[depth, 0]):
        begun, chance = entry, 1.0
        for each in range(read, read + lengths[old]):
            literal, chance = literals[each], chances[each]
            if column < 0 or column == columns[literal]:
                if known[literal] < 0:
                    kept_share, at, cut = 0.0, offsets[literal], columns[literal]
                    for kind in range(spans[depth, cut, 0], spans[depth, cut, 1]):
                        kept_share += masks[at + kind] * shares[depth, kind]
                    known[literal] = kept_share
                chance = known[literal]
                if not chance:
                    break
            literals[entry], chances[entry] = literal, chance
            entry += chance < _SURE
        read, term = read + lengths[old], terms[old]
        if not chance:
            entry = begun
            parting[depth] -= not twins[term, twins.shape[1] - 1]
        elif entry > begun:
            terms[place], lengths[place] = term, entry - begun
            place += 1
        else:
            for row in range(constants.shape[1]):
                constants[depth, row] += table.weights[term] * table.twins[term, row]
    ends[depth + 1, 0], ends[depth + 1, 1] = place, entry


@compiled
def _measure(table: Any, stack: Any, depth: int, moments: Any) -> int:
    """Steps 2 and 3. Returns the number of open literals."""
    means, ranges, effects, joint, slopes, stakes, used, roots, _, _ = moments
    _, spans, constants, _, ends, terms, lengths, literals, chances = stack
    weights, twins, _, _, columns, offsets, masks, _, _ = table
    rows, count = len(means), 0
    joint[:] = 0
    for row in range(rows):
        means[row] = ranges[row, 0] = ranges[row, 1] = constants[depth, row]
        for column in range(spans.shape[1]):
            for kind in range(spans[depth, column, 0], spans[depth, column, 1]):
                effects[row, kind] = 0
    stakes[:] = -1
    for entry in range(ends[depth, 1], ends[depth + 1, 1]):
        literal = literals[entry]
        if stakes[literal] < 0:
            p, used[count], stakes[literal], count = chances[entry], literal, 0, count + 1
            roots[literal, 0], roots[literal, 1] = p, 1 / p
            roots[literal, 2], roots[literal, 3] = math.sqrt(p * (1 - p)), math.sqrt(p)
            for row in range(rows):
                slopes[literal, row] = 0
    end = ends[depth, 1]
    for place in range(ends[depth, 0], ends[depth + 1, 0]):
        start, end, term, root = end, end + lengths[place], terms[place], 1.0
        for entry in range(start, end):
            root *= roots[literals[entry], 3]
        weight = weights[term]
        for row in range(rows - 1 if twins[term, rows - 1] else 0, rows):
            if not twins[term, row]:
                continue
            means[row] += weight * root**2
            ranges[row, int(weight > 0)] += weight
            before, after = abs(weight), root
            for entry in range(start, end):
                one = literals[entry]
                slopes[one, row] += weight * root**2 * roots[one, 1]
                stakes[one] += abs(weight) * root * roots[one, 2] * roots[one, 3] * roots[one, 1]
                after *= roots[one, 3] * roots[one, 1]
                part = before * roots[one, 2] * after
                for later in range(entry + 1, end):
                    other = literals[later]
                    part *= roots[other, 3] * roots[other, 1]
                    joint[row, columns[one], columns[other]] += part * roots[other, 2]
                    part *= roots[other, 0]
                before *= roots[one, 0]
    for literal in used[:count]:
        column, at, p = columns[literal], offsets[literal], roots[literal, 0]
        for row in range(rows):
            slope = slopes[literal, row]
            if slope != 0:
                for kind in range(spans[depth, column, 0], spans[depth, column, 1]):
                    effects[row, kind] += slope * (masks[at + kind] - p)
    return count


@compiled
def _deviation(stack: Any, depth: int, moments: Any, one: int, other: int, sign: int) -> float:
    """A bound on the standard deviation of one row's terms plus `sign` times another's."""
    effects, joint, spans, shares = moments.effects, moments.joint, stack.spans, stack.shares
    variance = 0.0
    for column in range(spans.shape[1]):
        for kind in range(spans[depth, column, 0], spans[depth, column, 1]):
            effect = effects[one, kind] + sign * effects[other, kind]
            variance += shares[depth, kind] * effect**2
        for later in range(column + 1, spans.shape[1]):
            variance += (joint[one, column, later] + joint[other, column, later]) ** 2
    return math.sqrt(variance) * _ROUNDING


@compiled
def _beyond(distance: float, deviation: float, reach: float) -> float:
    """Step 4: the chance of a value at least so far above the mean, which none is past `reach`."""
    if distance > reach:
        return 0.0
    return deviation**2 / (deviation**2 + distance**2) if distance > 1e-150 else 1.0


@compiled
def _any_beyond(scores: Any, first: int, last: int, sign: int, level: float) -> float:
    """Step 5: the chance that `sign` times the score of some variant in a range reaches `level`."""
    side, best = (sign + 1) // 2, first
    for row in range(first, last):
        best = row if sign * scores[row, _MEAN] > sign * scores[best, _MEAN] else best
    mean, off, reach, either = sign * scores[best, _MEAN], scores[best, _OFF], -np.inf, 0.0
    for row in range(first, last):
        reach = max(reach, sign * scores[row, _RANGE + side])
        ahead = sign * (scores[row, _RANGE + side] - scores[row, _MEAN])
        chance = _beyond(level - sign * scores[row, _MEAN], scores[row, _OFF], ahead)
        if row != best:
            lag, apart = abs(scores[best, _MEAN] - scores[row, _MEAN]), scores[row, _APART + side]
            apart += scores[best, _APART + side]
            chance = min(chance, _beyond(lag, apart, np.inf))
            mean, off = mean + (math.hypot(lag, apart) - lag) / 2, off + apart
        either += chance
    return min(either, _beyond(level - mean, off, reach - mean))


@compiled
def _bound(stack: Any, depth: int, moments: Any, rule: Any) -> tuple[float, float]:
    """The least and the most discriminatory share of a box."""
    means, ranges, scores, slack = moments.means, moments.ranges, moments.scores, rule.slack
    # A plain number as an argument would have numba compile a function once more for it.
    count, everyone, up, down = len(scores), np.int64(0), np.int64(1), np.int64(-1)
    best: Any = everyone
    worst: Any = everyone
    for row in range(count):
        best = row if means[row] > means[best] else best
        worst = row if means[row] <= means[worst] else worst
    for row in range(count):
        scores[row, _MEAN] = means[row] + means[count]
        scores[row, _OFF] = _deviation(stack, depth, moments, row, count, up)
        for side in range(2):
            other = best if side else worst
            apart = _deviation(stack, depth, moments, row, other, down) if row != other else 0.0
            scores[row, _RANGE + side] = ranges[row, side] + ranges[count, side]
            scores[row, _APART + side] = apart
    if rule.kind == LABELS:
        missed = _any_beyond(scores, best, best + 1, down, -slack)
        missed += _any_beyond(scores, worst, worst + 1, up, -slack)
        above = _any_beyond(scores, everyone, count, up, -slack)
        return max(1 - missed, 0.0), min(above, _any_beyond(scores, everyone, count, down, -slack))

    # Some gaps are tried: twins lie further apart by some chance, and otherwise have its window.
    mean, off = means[best] - means[worst], scores[worst, _APART + 1]
    least = 4 * math.atanh(min(rule.tolerance, 0.999)) if rule.kind == LOGISTIC else rule.tolerance
    lower, upper = 0.0, 1.0
    for steps in (-16, -6, -2, -1, 1, 2, 6, 16):
        gap = mean + steps * (off + slack)
        if abs(steps) == 1:  # around the least gap that has a window
            gap = least + steps * (3 * slack + 1e-4 * least)
        start, end = window(rule.kind, rule.tolerance + rule.error, 0.0, gap - 2 * slack)
        missed = _beyond(mean - gap, off, mean - ranges[best, 0] + ranges[worst, 1])
        missed += _any_beyond(scores, worst, worst + 1, down, -start - slack)
        missed += _any_beyond(scores, worst, worst + 1, up, end - slack)
        start, end = window(rule.kind, rule.tolerance - rule.error, 0.0, gap + 2 * slack)
        inside = _any_beyond(scores, worst, worst + 1, up, start - slack)
        inside = min(inside, _any_beyond(scores, everyone, count, down, -end - slack))
        for row in range(count):
            for twin in range(count):
                lead, most = means[row] - means[twin], ranges[row, 1] - ranges[twin, 0]
                apart = scores[row, _APART] + scores[twin, _APART]
                inside += _beyond(gap - lead, apart, most - lead) if row != twin else 0.0
        lower, upper = max(lower, 1 - missed), min(upper, inside)
    return lower, upper


@compiled
def _choose(table: Any, stack: Any, depth: int, moments: Any, count: int, kept: Any) -> int:
    """The column with the most variance. `kept` gets the kinds on one side of its cut."""
    shares, spans, effects, joint = stack.shares, stack.spans, moments.effects, moments.joint
    masks, column, most = table.masks, 0, -1.0
    for one in range(spans.shape[1]):
        variance = 0.0
        for row in range(len(effects)):
            for kind in range(spans[depth, one, 0], spans[depth, one, 1]):
                variance += shares[depth, kind] * effects[row, kind] ** 2
            for other in range(spans.shape[1]):
                variance += (joint[row, one, other] + joint[row, other, one]) ** 2
        if variance > most:
            column, most = one, variance
    # Each literal is a step away from the first kind. The cut is at the mean height of the steps.
    first, last, mean = spans[depth, column, 0], spans[depth, column, 1], 0.0
    heights = moments.heights
    heights[:] = 0
    for literal in moments.used[:count]:
        if table.columns[literal] == column:
            at, stake = table.offsets[literal], moments.stakes[literal]
            for kind in range(first, last):
                heights[kind] += stake * (masks[at + kind] != masks[at + first])
    for kind in range(first, last):
        mean += heights[kind] * shares[depth, kind]
    for kind in range(len(kept)):
        kept[kind] = heights[kind] <= mean
    return column if mean > 0 else -1


def descend(
    table: Any, rule: Any, box: Any, enough: float, most: int
) -> tuple[float, float, int, Any]:
    """Bounds on a box's discriminatory share, the boxes looked at, and one half of the first cut.

    A part is cut until it leaves at most the share `enough` open, or `most` have been looked at.
    """
    kinds, columns, rows = len(box), len(table.starts) - 1, table.twins.shape[1]
    count, entries, literals = len(table.weights), len(table.literals), len(table.columns)
    stack = Stack(
        np.empty((_DEPTH, kinds)),
        np.empty((_DEPTH, columns, 2), np.uint32),
        np.zeros((_DEPTH, rows)),
        np.zeros(_DEPTH, np.int64),
        np.zeros((_DEPTH + 1, 2), np.int64),
        np.empty(_LISTS * (entries + 1024), np.uint32),
        np.empty(_LISTS * (entries + 1024), np.int32),
        np.empty(_LISTS * (entries + 1024), np.uint32),
        np.empty(_LISTS * (entries + 1024)),
    )
    moments = Moments(
        np.empty(rows),
        np.empty((rows, 2)),
        np.empty((rows, kinds)),
        np.empty((rows, columns, columns)),
        np.empty((literals, rows)),
        np.empty(literals),
        np.empty(literals, np.uint32),
        np.empty((literals, 4)),
        np.empty(kinds),
        np.empty((rows - 1, 6)),
    )
    stack.shares[0], stack.ends[1] = table.shares, (count, entries)
    stack.spans[0, :, 0], stack.spans[0, :, 1] = table.starts[:-1], table.starts[1:]
    stack.terms[:count], stack.lengths[:count] = np.arange(count), np.diff(table.ends)
    stack.literals[:entries], stack.parting[0] = table.literals, count - table.twins[:, -1].sum()
    kept = np.ones((_DEPTH, kinds), bool)
    kept[0] = box
    path = Path(np.full(_DEPTH, -1), kept, np.ones(_DEPTH), np.ones(_DEPTH, bool))
    return *_descend(table, rule, stack, moments, path, np.empty(literals), enough, most), kept[1]


@entry_point
def _descend(
    table: Any, rule: Any, stack: Any, moments: Any, path: Any, known: Any, enough: float, most: int
) -> tuple[float, float, int]:
    cuts, kept, masses, second = path
    lower, upper, looked, depth = 0.0, 0.0, 0, np.int64(0)
    while depth >= 0:
        masses[depth + 1] = masses[depth]
        if depth:
            share, span = 0.0, stack.spans[depth, cuts[depth]]
            for kind in range(span[0], span[1]):
                share += stack.shares[depth, kind] * kept[depth, kind]
            masses[depth + 1] *= share
        depth, looked = depth + 1, looked + 1
        _narrow(table, stack, depth, cuts[depth - 1], kept[depth - 1], known)
        open_literals = _measure(table, stack, depth, moments)
        low, high = _bound(stack, depth, moments, rule) if stack.parting[depth] else (0.0, 0.0)
        needed = 2 * stack.ends[depth + 1, 1] - stack.ends[depth, 1]
        room = depth + 1 < _DEPTH and needed < len(stack.chances)
        if masses[depth] * (high - low) > enough and open_literals and room and looked < most:
            cuts[depth] = _choose(table, stack, depth, moments, open_literals, kept[depth])
            second[depth] = False
            if cuts[depth] >= 0:
                continue
        lower, upper = lower + masses[depth] * low, upper + masses[depth] * high
        depth -= 1
        while depth >= 0 and second[depth]:
            depth -= 1
        if depth >= 0:
            second[depth] = True
            for kind in range(table.starts[cuts[depth]], table.starts[cuts[depth] + 1]):
                kept[depth, kind] = not kept[depth, kind]
    return lower, upper, looked
