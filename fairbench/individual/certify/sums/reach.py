"""Whether one interval of each column can be chosen so that their sum meets a window.

Taking a column's intervals from the window leaves the sums that the other columns must make. Those
are again intervals, and stay few, since all that overlap are merged.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairbench.individual.certify.prover import PAUSE, Work
from fairbench.models.structure import Unreadable
from fairbench.models.structure.forms import Floats

_MOST_SUMS = 2**23


class Intervals(NamedTuple):
    """Closed intervals, by their ends."""

    low: Floats
    high: Floats

    def merged(self, apart: float = 0.0) -> "Intervals":
        """Disjoint ones in ascending order, with the holes up to the width `apart` filled."""
        order = np.argsort(self.low, kind="stable")
        low, high = self.low[order], np.maximum.accumulate(self.high[order])
        hole = low[1:] - high[:-1] > apart
        return Intervals(low[np.append(True, hole)], high[np.append(hole, True)])

    @property
    def widest_hole(self) -> float:
        return float((self.low[1:] - self.high[:-1]).max(initial=0))


def reach(columns: Sequence[Intervals], low: float, high: float) -> Work[list[int] | None]:
    """An interval of each column, the narrowest that will do; None if no sum meets the window.

    Raises `Unreadable` if the sums are too many.
    """
    if low > high:
        return None
    # A hole that is narrower than the window changes nothing.
    merged = [column.merged(high - low) for column in columns]
    order = sorted(range(len(columns)), key=lambda place: merged[place].widest_hole)
    ends = np.array([(0, 0), *((merged[n].low[0], merged[n].high[-1]) for n in reversed(order))])
    wanted, before = Intervals(np.array([low]), np.array([high])), []
    for place, (least, most) in zip(order, ends.cumsum(axis=0)[-2::-1], strict=True):
        before.append(wanted)
        if len(wanted.low) * len(merged[place].low) > _MOST_SUMS:
            raise Unreadable("its weights make too many different sums")
        lows = np.subtract.outer(wanted.low, merged[place].high).ravel()
        highs = np.subtract.outer(wanted.high, merged[place].low).ravel()
        if not (kept := (highs >= least) & (lows <= most)).any():
            return None
        wanted = Intervals(lows[kept], highs[kept]).merged()
        yield PAUSE

    chosen, low, high = [0] * len(columns), 0.0, 0.0  # the sum of the intervals chosen so far
    for place, wanted in zip(reversed(order), reversed(before), strict=True):
        lows, highs = low + columns[place].low, high + columns[place].high
        nearest = np.minimum(np.searchsorted(wanted.high, lows), len(wanted.high) - 1)
        # Rounding may leave none that meets a wanted sum, and then the one that misses least does.
        miss = np.maximum(wanted.low[nearest] - highs, lows - wanted.high[nearest]).clip(0)
        chosen[place] = best = int(np.lexsort((columns[place].high - columns[place].low, miss))[0])
        low, high = lows[best], highs[best]
    return chosen
