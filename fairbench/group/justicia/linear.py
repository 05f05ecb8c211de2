"""A linear model as a pseudo-Boolean constraint, and that as CNF.

Each column draws one value, which is worth a whole number of points. Binary adders sum the points,
scaled so that the decision is favorable just when the sum overflows. Points are rounded down in one
formula and up in another, so the two values bound the real model's rate; Justicia solves one
formula, for a model that it has binned and truncated.
"""

import itertools
import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.core.wording import words
from fairbench.group.justicia.builder import FALSE, TRUE, Builder, ladder
from fairbench.models.structure.forms import Floats, Positions, WeightedSum
from fairbench.tables.columns import Column

FINEST = 44  # bits; a double has 53

# The solver meets every pair of a partial sum and a value of the next column.
_FIRST_PAIRS, _MOST_PAIRS = 2**17, 2**21
_FIRST_VALUES, _MOST_VALUES = 1024, 8192
_CHUNK = 32  # steps of a ladder that one set of digits reads


class _Addend(NamedTuple):
    """What a column adds beyond its least, for the levels that occur, in rising order."""

    column: int
    levels: Positions
    amounts: Floats


class Inequality:
    """That a total is surely positive (for a lower bound) or possibly so (for an upper bound)."""

    def __init__(
        self,
        model: WeightedSum,
        columns: Sequence[Column],
        marginals: Sequence[Sequence[Floats]],
        *,
        upper: bool,
    ) -> None:
        self._columns, self._marginals, self._upper = columns, marginals, upper
        sign = 1 if upper else -1
        terms, least, size = [], [model.offset, sign * model.slack], abs(model.offset)
        for c, by_level in enumerate(model.terms):
            levels = np.flatnonzero(sum(group[c] for group in marginals))
            amounts = (by_level + sign * model.radii.get(c, 0.0))[levels]
            order = np.argsort(amounts, kind="stable")
            terms.append(_Addend(c, levels[order], amounts[order] - amounts.min()))
            least.append(amounts.min())
            size += np.abs(amounts).max()
        # What the amounts must add up to, with a margin for the rounding of floats in this class.
        self._need = -math.fsum(least) - sign * 4 * math.ulp(size)
        self._reachable = math.fsum(term.amounts[-1] for term in terms) >= self._need

        def rank(term: _Addend) -> tuple[bool, float]:
            """Narrow terms keep the first sums few, and groups share sums until they differ."""
            first, *others = (group[term.column] for group in marginals)
            return any(not np.array_equal(first, other) for other in others), term.amounts[-1]

        self._terms = sorted((term for term in terms if term.amounts[-1]), key=rank)

    def digits(self) -> tuple[int, int]:
        """The number of binary digits to try first, and the most that can be afforded."""
        if self._need <= 0 or not self._reachable:
            return FINEST, FINEST
        if self._fits(FINEST, _FIRST_PAIRS, _FIRST_VALUES):
            # With 256 points to each possible sum, it is rare that rounding moves one across.
            sums = math.prod(len(np.unique(self._points(term, FINEST))) for term in self._terms)
            return sums.bit_length() + 8, FINEST

        def most(pairs: int, values: int) -> int:
            more = range(2, FINEST)
            return 1 + bisect_left(more, True, key=lambda n: not self._fits(n, pairs, values))

        return most(_FIRST_PAIRS, _FIRST_VALUES), most(_MOST_PAIRS, _MOST_VALUES)

    def write(self, builder: Builder, digits: int) -> None:
        """Add the clauses, with the needed amount as 2 ** digits points."""
        if self._need <= 0 or not self._reachable:
            builder.require(TRUE if self._reachable else FALSE)
            return
        total = [FALSE] * (digits + 1)
        for term in self._terms:
            name = self._columns[term.column].name
            total = _sum(builder, f"sum to {name}", total, self._drawn(builder, term, digits))
        builder.require(total[-1])

    def _points(self, term: _Addend, digits: int) -> NDArray[np.int64]:
        """Each level's amount in whole points, rounded to this bound's side."""
        exact = np.minimum(term.amounts, self._need) / self._need * 2**digits
        return np.asarray((np.ceil if self._upper else np.floor)(exact), dtype=np.int64)

    def _fits(self, digits: int, most_pairs: int, most_values: int) -> bool:
        """Whether the solver's work with so many digits stays within these limits."""
        sums, reach, values = 1, 0, 0
        for term in self._terms:
            points = self._points(term, digits)
            distinct = 1 + int(np.count_nonzero(np.diff(points)))
            values, reach = values + distinct, reach + int(points[-1])
            if sums * distinct > most_pairs or values > most_values:
                return False
            sums = min(sums * distinct, reach + 1, 2 ** (digits + 1))
        return True

    def _drawn(self, builder: Builder, term: _Addend, digits: int) -> list[int]:
        """The binary digits of a column's points, lowest first. The last one is an overflow."""
        column = self._columns[term.column]
        points, starts = np.unique(self._points(term, digits), return_index=True)
        masses = np.array(
            [np.add.reduceat(group[term.column][term.levels], starts) for group in self._marginals]
        )
        examples = column.levels.iloc[term.levels[starts]]
        names = [f"w({column.name}) ≥ w({words(level)})" for level in examples]
        steps = ladder(builder, term.column, masses, names)
        bits = (points[:, None] >> np.arange(digits + 1) & 1).T.tolist()
        number = [TRUE if bit[0] else FALSE for bit in bits]
        for start in range(1, len(points), _CHUNK):
            chunk = list(itertools.islice(steps, _CHUNK))
            stop = start + len(chunk)
            part = "" if stop == len(points) else f", up to w({words(examples.iloc[stop - 1])})"
            for place, bit in enumerate(bits):
                # The digit stays as it was, unless the value gets to a step where it changes.
                changes = [k for k in range(start, stop) if bit[k] != bit[k - 1]]
                if not changes:
                    continue
                digit = builder.gate(f"digit {place} of w({column.name}){part}")
                edges = [*(chunk[k - start] for k in changes), FALSE]
                builder.require(edges[0], -number[place], digit)
                builder.require(edges[0], number[place], -digit)
                for k, (step, beyond) in zip(changes, itertools.pairwise(edges), strict=True):
                    builder.require(-step, beyond, digit if bit[k] else -digit)
                number[place] = digit
        return number


def _sum(builder: Builder, name: str, one: list[int], other: list[int]) -> list[int]:
    """A ripple-carry adder, whose last digit stays set once anything has overflowed."""
    total, carry = [], FALSE
    for place, pair in enumerate(zip(one[:-1], other[:-1], strict=True)):
        inputs = [literal for literal in (*pair, carry) if literal != FALSE]
        if len(inputs) < 2:
            total.append(inputs[0] if inputs else FALSE)
            carry = FALSE
            continue
        digit = builder.gate(f"digit {place} of the {name}")
        for signs in itertools.product((1, -1), repeat=len(inputs)):
            unless = (-sign * literal for sign, literal in zip(signs, inputs, strict=True))
            builder.require(*unless, digit if signs.count(1) % 2 else -digit)
        total.append(digit)
        addends, carry = (*pair, carry), builder.gate(f"carry {place} of the {name}")
        for a, b in itertools.combinations(addends, 2):
            builder.require(-a, -b, carry)
            builder.require(a, b, -carry)
    inputs = [literal for literal in (one[-1], other[-1], carry) if literal != FALSE]
    if len(inputs) < 2:
        return [*total, *(inputs or [FALSE])]
    enough = builder.gate(f"the {name} is enough")
    builder.require(-enough, *inputs)
    for literal in inputs:
        builder.require(-literal, enough)
    return [*total, enough]
