"""How far apart the scores of groups lie: in the mean, and across all thresholds.

Each gap is the widest among all pairs of groups. Its lower bound is too high if any pair's is, so
the pairs share that risk. Its upper bound is too low only if that of the truly widest pair is.
`python -m benchmarks score_coverage` simulates how often the intervals hold the truth.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.models.structure.forms import Floats, Positions

_TAIL, _Z = 0.025, 1.96


class WidestGap(NamedTuple):
    """The widest gap with its 95% interval, and its two groups by position, each with its figure.

    Attributes:
        threshold: where it is widest, for a gap across thresholds.
    """

    figure: float
    lower: float
    upper: float
    highest: int
    lowest: int
    high: float
    low: float
    threshold: float = math.nan


def mean_intervals(
    values: Floats, member: Positions, groups: int, tail: float = _TAIL
) -> NDArray[np.float64]:
    """Each group's mean, and how far its interval reaches below and above it; shape (3, groups).

    On each side that is the further of Student's interval and Hall's (JRSS B, 1992), which allows
    for skew. A group of one row has an infinite interval, and one of none is NaN.
    """
    from scipy.special import stdtrit

    rows = np.bincount(member, minlength=groups)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.bincount(member, values, groups) / rows
        centered = values - mean[member]
        spread = np.sqrt(np.bincount(member, centered**2, groups) / (rows - 1))
        skew = np.nan_to_num(np.bincount(member, centered**3, groups) / rows / spread**3)
        t = stdtrit(rows - 1, 1 - tail) / np.sqrt(rows)
        shifted = np.array([t, -t]) - skew / (6 * rows)
        root = np.cbrt(1 + skew * shifted)
        hall = np.abs(3 * shifted / (1 + root + root**2))  # 3 (root - 1) / skew, also for no skew
    reach = np.where(rows == 1, np.inf, spread * np.maximum(t, hall))
    return np.vstack([mean, reach])


def mean_gap(values: Floats, member: Positions) -> WidestGap:
    """The highest mean minus the lowest, of groups that are numbered from 0 and have rows."""
    groups = int(member.max()) + 1
    mean, below, above = mean_intervals(values, member, groups)
    _, far_below, far_above = mean_intervals(values, member, groups, _TAIL / math.comb(groups, 2))
    lower = upper = 0.0
    for group in range(groups):
        others, apart = np.arange(groups) != group, mean[group] - mean
        lower = max(lower, (apart - np.hypot(far_below[group], far_above))[others].max())
        upper = max(upper, (apart + np.hypot(above[group], below))[others].max())
    lowest, *_, highest = np.argsort(mean, kind="stable")
    high, low = mean[highest], mean[lowest]
    return WidestGap(float(high - low), float(lower), float(upper), highest, lowest, high, low)


def threshold_gap(scores: Floats, member: Positions) -> WidestGap:
    """The widest gap between two groups' shares at or above a threshold, over all thresholds.

    That is the Kolmogorov-Smirnov distance, whose test gives the lower bound. The upper bound
    allows for chance at the one threshold that is truly widest, where a share's variance is at
    most that of a half.

    >>> gap = threshold_gap(np.array([1.0, 2, 3, 4, 3, 4, 5, 6]), np.repeat([0, 1], 4))
    >>> gap.figure, gap.highest, gap.threshold
    (0.5, 1, 3.0)
    """
    order = np.lexsort([scores, member])
    scores, member, rows = scores[order], member[order], np.bincount(member)
    starts = rows.cumsum() - rows
    by_group = np.split(scores, starts[1:])
    reached = np.concatenate([share_from(mine, mine) for mine in by_group])
    critical = math.sqrt(math.log(2 * math.comb(len(rows), 2) / _TAIL) / 2)
    lower, upper, widest = 0.0, 0.0, (-1.0, 0, 0, 0.0)
    for group, theirs in enumerate(by_group):
        # Another group is furthest ahead of this one at one of its own scores.
        ahead = np.where(member == group, -np.inf, reached - share_from(theirs, scores))
        by_other, chance = np.maximum.reduceat(ahead, starts), np.sqrt(1 / rows + 1 / rows[group])
        lower = max(lower, (by_other - critical * chance).max())
        upper = max(upper, (by_other + _Z / 2 * chance).max())
        if ahead[best := int(ahead.argmax())] > widest[0]:
            widest = float(ahead[best]), best, group, float(reached[best])
    figure, best, lowest, high = widest
    ends = int(member[best]), lowest, high, max(high - figure, 0.0)
    return WidestGap(figure, float(lower), min(float(upper), 1.0), *ends, float(scores[best]))


def share_from(ordered: Floats, thresholds: Floats) -> Floats:
    """The share of some sorted scores that is at or above each threshold."""
    return np.asarray((len(ordered) - ordered.searchsorted(thresholds)) / len(ordered))
