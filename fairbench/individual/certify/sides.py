"""The unprotected columns dealt into two sides, and an ensemble's terms sorted by side.

A term is *inner* if all its literals are on the first side, and *outer* otherwise.
"""

from collections import defaultdict
from collections.abc import Generator, Sequence

import numpy as np

from fairbench.core.run import Run
from fairbench.individual.certify.terms import Clause, Cutter, Terms

FINER = 32  # boxes for the inner terms, in each box of the first side
_TRIAL = 2**11  # boxes on a side, when a deal is tried
_DEALING = 0.08  # of the time
_MOST_DEALING = 10.0  # seconds


class Sides:
    """One deal.

    Attributes:
        positions: the columns of each side.
        first, second: cut each side to suit the outer terms.
        fine: cuts the first side further, to suit the inner terms.
        inner: the inner terms' weights, in the order of `fine`'s clauses.
        outer: for each outer term, its clause and its parts on the two sides.
    """

    def __init__(self, terms: Terms, first: Sequence[int], second: Sequence[int]) -> None:
        self.terms, self.positions = terms, (first, second)
        self.outer: list[tuple[Clause, Clause, Clause]] = []
        inner: dict[Clause, float] = {}
        stakes: list[dict[Clause, float]] = [defaultdict(float, {frozenset(): 0.0}) for _ in "12"]
        for clause, weight in terms.weights.items():
            mine, theirs = terms.within(clause, first), terms.within(clause, second)
            if mine == clause:
                inner[clause] = weight
            else:
                self.outer.append((clause, mine, theirs))
                stakes[0][mine] += abs(weight) * terms.chance(theirs)
                stakes[1][theirs] += abs(weight) * terms.chance(mine)
        self.inner = np.array(list(inner.values()))
        self.fine = Cutter(terms, first, {clause: abs(own) for clause, own in inner.items()})
        self.first, self.second = Cutter(terms, first, stakes[0]), Cutter(terms, second, stakes[1])

    def doubt(self) -> Generator[None, None, float]:
        """How wide the range of a score will be on average, judging by its fall over a trial."""
        total = 0.0
        for cutter in (self.second, self.first):
            few = yield from cutter.cut(cutter.whole, _TRIAL // 4)
            many = yield from cutter.cut(few, _TRIAL)
            before, after = cutter.doubt(few), cutter.doubt(many)
            total += after * (after / before) ** 2 if after else 0.0
        some = many.at(slice(None, None, 32))
        fine = yield from self.fine.cut(some, FINER * len(some.masses))
        return total + self.fine.doubt(fine) / 8


def deal(terms: Terms, positions: Sequence[int], clock: Run) -> Generator[None, None, Sides]:
    """Start with the weightiest columns on the first side, and move one at a time if it helps."""
    effects = dict.fromkeys(positions, 0.0)
    for clause, weight in terms.weights.items():
        for position in {terms.columns[literal] for literal in clause} & effects.keys():
            effects[position] += abs(weight) * terms.chance(clause)
    used = sorted((p for p in positions if len(terms.shares[p]) > 1), key=lambda p: -effects[p])
    until = clock.seconds + min(_DEALING * clock.remaining, _MOST_DEALING)

    def dealt(first: set[int]) -> Sides:
        return Sides(terms, sorted(first), sorted(set(used) - first))

    half = (len(used) + 1) // 2
    best = dealt(set(used[:half]))
    least = yield from best.doubt()
    for place in sorted(range(len(used)), key=lambda place: abs(place + 0.5 - half)):
        if clock.seconds > until or not least:
            break
        other = dealt(set(best.positions[0]) ^ {used[place]})
        if (doubt := (yield from other.doubt())) < least:
            best, least = other, doubt
    return best
