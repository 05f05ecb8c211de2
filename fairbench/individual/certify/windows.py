"""Which sums are discriminatory, where a model has one sum and the twins add different amounts.

Only the worst twin and the best one matter, and they differ for the sums of one interval.
"""

import math
from typing import NamedTuple

from fairbench.models.structure.links import Link

LABELS, IDENTITY, LOGISTIC, EXP = range(4)
RULES = {"identity": IDENTITY, "logistic": LOGISTIC, "exp": EXP}


def window(rule: int, tolerance: float, worst: float, best: float) -> tuple[float, float]:
    """The ends of the sums s for which s + worst and s + best differ; the higher first if none do.

    Labels differ on the two sides of 0. Scores differ if they lie over `tolerance` apart.

    >>> window(LABELS, 0, -1, 2), round(window(LOGISTIC, 0.1, -1, 1)[1], 2)
    ((-2, 1), 3.01)
    """
    if rule == LABELS:
        return -best, -worst
    gap = best - worst
    if tolerance <= 0 or (rule == IDENTITY and gap > tolerance):
        return -math.inf, math.inf
    if rule == EXP and gap > 0:
        return math.log(tolerance / -math.expm1(-gap)) - best, math.inf
    if rule == LOGISTIC and gap > 0:
        # Around a middle m, they lie sinh(gap / 2) / (cosh(m) + cosh(gap / 2)) apart.
        small = math.exp(-gap)
        scaled = (-math.expm1(-gap) / tolerance - 1 - small) / 2  # cosh(m) / exp(gap / 2)
        if scaled > 0 and scaled**2 > small:
            beyond = math.log(scaled + math.sqrt(scaled**2 - small))
            return -best - beyond, -worst + beyond
    return math.inf, -math.inf


class Windows(NamedTuple):
    """Windows that allow for the error of a model's `link`, if it has one, and end at `size`."""

    link: Link | None
    tolerance: float
    size: float

    def sure(self, worst: float, best: float) -> tuple[float, float]:
        """Sums strictly inside are discriminatory, if the twins lie at least so far apart."""
        return self._window(1, worst, best)

    def possible(self, worst: float, best: float) -> tuple[float, float]:
        """Sums outside are not discriminatory, if the twins lie at most so far apart."""
        return self._window(-1, worst, best)

    @property
    def rule(self) -> int:
        return RULES[self.link.function] if self.link else LABELS

    @property
    def error(self) -> float:
        """Of a difference between two scores, and of `window`'s own arithmetic."""
        return 2 * self.link.error + 1e-13 * self.tolerance if self.link else 0.0

    def _window(self, side: int, worst: float, best: float) -> tuple[float, float]:
        low, high = window(self.rule, self.tolerance + side * self.error, worst, best)
        return min(max(low, -self.size), self.size), min(max(high, -self.size), self.size)
