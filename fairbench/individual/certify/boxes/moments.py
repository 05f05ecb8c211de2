"""Bounds on an ensemble of one score, from the mean and the variance of its scores in each box.

Deep trees leave a score a wide range in any box, but their terms seldom all err one way. So a box
that no range settles still has most of its inputs far from a decision.

The proof, for one box, in which the columns are independent:

1. A term's mean is its weight times the product of its open literals' probabilities.
2. A score is its mean plus parts that are orthogonal: an *effect* of each column alone, which is
   tabulated by kind, and for each two columns all that depends on those and on later ones.
3. The deviation of one term's share in such a part has a closed form. Their sum bounds the part's.
4. By Cantelli's inequality, a score lies t above its mean with a chance of at most
   variance / (variance + t^2), and likewise below.
5. An input is surely discriminatory if the variants with the greatest and the least mean differ.
   It can be only if the highest score and the lowest do. The highest is the first variant's plus
   at most the positive part of each other's lead, whose mean and deviation follow from step 3.

The search is depth first, and keeps nothing. It is repeated from a list of boxes, to smaller parts.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fairbench.individual.certify.boxes.moment_kernel import descend
from fairbench.individual.certify.boxes.terms import Terms
from fairbench.individual.certify.prover import PAUSE, Proven, Work
from fairbench.models.structure.forms import Mask

_LAST_PART = 2.0**-34  # of the space: what a part may leave open
_FINER = 4  # from one round to the next
_LOOKS = 2**10  # parts of a listed box that are expected, beyond which it is listed as two


class _Searched(NamedTuple):
    """A box, bounds on the share of the space that is discriminatory in it, and its parts."""

    box: Mask
    lower: float
    upper: float
    looks: int


def count_moments(terms: Terms) -> Iterator[Proven]:
    """Ever closer counts. They come without an example."""
    table = terms.table(terms.weights, terms.positions)
    starts, widths = table.starts[:-1].astype(np.intp), np.diff(table.starts).astype(np.intp)

    def search(box: Mask, part: float, expected: int) -> Work[list[_Searched]]:
        """The box, or its pieces if it takes too many looks for one call."""
        mass = max(float(np.add.reduceat(table.shares * box, starts).prod()), 1e-300)
        most = 2 if expected > _LOOKS else 8 * _LOOKS  # two looks give the first cut
        low, high, looks, half = descend(table, terms.rule, box, part / mass, most)
        yield PAUSE
        if looks < most:
            return [_Searched(box, mass * low, mass * high, looks)]
        other = half ^ np.repeat(~np.logical_and.reduceat(half, starts), widths)
        first = yield from search(box & half, part, expected // 2)
        return first + (yield from search(box & other, part, expected // 2))

    part = 1.0
    listed = yield from search(np.ones(len(table.shares), dtype=bool), part, 1)
    lower, upper = Fraction(listed[0].lower), Fraction(listed[0].upper)
    yield terms.proven(lower, upper)
    while part > _LAST_PART:
        part, earlier, listed = part / _FINER, listed, []
        for old in sorted(earlier, key=lambda each: (each.lower - each.upper) / each.looks):
            if old.upper - old.lower <= part:
                listed.append(old)
                continue
            for new in (yield from search(old.box, part, _FINER * old.looks)):
                listed.append(new)
                lower, upper = lower + Fraction(new.lower), upper + Fraction(new.upper)
            lower, upper = lower - Fraction(old.lower), upper - Fraction(old.upper)
            yield terms.proven(lower, upper)
