"""The unprotected columns dealt into two sides, and an ensemble's terms sorted by side.

A term is *inner* if all its literals are on the first side, and *outer* otherwise.
"""

from collections import defaultdict
from collections.abc import Sequence

from fairbench.core.run import Run
from fairbench.individual.certify.boxes.terms import ALWAYS, Conjunction, Cutter, Terms
from fairbench.individual.certify.prover import Work

_FINER = 32  # boxes for the inner terms in each box of the first side, when a deal is tried
_TRIAL = 2**11  # boxes on a side, when a deal is tried
_DEALING = 0.08  # of the time
_MOST_DEALING = 10.0  # seconds


class Sides:
    """One deal of the columns.

    Attributes:
        positions: the columns of each side.
        first, second: cut each side to suit the outer terms.
        fine: cuts the first side further, to suit the inner terms.
        inner: the inner terms' conditions, the heaviest first, as in `fine`.
        outer: for each outer term, its condition and that condition's parts on the two sides.
    """

    def __init__(self, terms: Terms, first: Sequence[int], second: Sequence[int]) -> None:
        self.terms, self.positions = terms, (first, second)
        self.outer: list[tuple[Conjunction, Conjunction, Conjunction]] = []
        inner: dict[Conjunction, float] = {}
        first_stakes, second_stakes = (defaultdict(float, {ALWAYS: 0.0}) for _ in range(2))
        for condition, weight in terms.weights.items():
            on_first, on_second = terms.within(condition, first), terms.within(condition, second)
            if on_first == condition:
                inner[condition] = weight
            else:
                self.outer.append((condition, on_first, on_second))
                first_stakes[on_first] += abs(weight) * terms.chance(on_second)
                second_stakes[on_second] += abs(weight) * terms.chance(on_first)
        self.inner = sorted(inner, key=lambda condition: -abs(inner[condition]))
        self.fine = Cutter(terms, first, {key: abs(inner[key]) for key in self.inner})
        self.first = Cutter(terms, first, first_stakes)
        self.second = Cutter(terms, second, second_stakes)

    def expected_width(self) -> Work[float]:
        """A guess at a score's mean range in the end, from its fall as the boxes grow fourfold."""
        total = 0.0
        for cutter in (self.second, self.first):
            few = yield from cutter.cut(cutter.whole, _TRIAL // 4)
            many = yield from cutter.cut(few, _TRIAL)
            before, after = cutter.width(few), cutter.width(many)
            total += after * (after / before) ** 2 if after else 0.0
        some = many.at(slice(None, None, 32))
        fine = yield from self.fine.cut(some, _FINER * len(some.masses))
        return total + self.fine.width(fine) / 8


def deal(terms: Terms, run: Run) -> Work[Sides]:
    """Start with the weightiest columns on the first side, and move one at a time if it helps.

    Every deal gives valid bounds. A good one only makes them narrow sooner.
    """
    effects = dict.fromkeys(terms.positions, 0.0)
    for condition, weight in terms.weights.items():
        for position in {terms.columns[literal] for literal in condition} & effects.keys():
            effects[position] += abs(weight) * terms.chance(condition)
    used = sorted(terms.positions, key=lambda p: -effects[p])
    until = run.seconds + min(_DEALING * run.remaining, _MOST_DEALING)

    def dealt(first: set[int]) -> Sides:
        return Sides(terms, sorted(first), sorted(set(used) - first))

    half = (len(used) + 1) // 2
    best = dealt(set(used[:half]))
    least = yield from best.expected_width()
    for place in sorted(range(len(used)), key=lambda place: abs(place + 0.5 - half)):
        if run.seconds > until or not least:
            break
        other = dealt(set(best.positions[0]) ^ {used[place]})
        if (width := (yield from other.expected_width())) < least:
            best, least = other, width
    return best
