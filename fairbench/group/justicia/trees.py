"""A decision tree as CNF: one clause for each unfavorable leaf, its path with every test negated.

Justicia tosses an independent coin for each test, so x ≥ 5 can hold while x ≥ 3 fails. Here a
test's coin has its probability *given the path's earlier tests of that column*. A person follows
one path, and along it the coins narrow down one value of each column.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairbench.group.justicia.builder import Builder, GroupLiteral, chance_of, negation
from fairbench.group.justicia.names import condition
from fairbench.models.structure.forms import Boxes, Floats, Mask
from fairbench.ssat.bitsets import as_bits, as_masks
from fairbench.tables.columns import Column

Path = tuple[tuple[int, bool], ...]  # tests by position, each with its outcome


class _Split(NamedTuple):
    """Among the kinds of a column that get this far, those that pass and those that fail."""

    column: int
    passing: Mask
    failing: Mask
    name: str


class TreeEncoding:
    """The tests and the unfavorable paths of a tree, recovered from its leaves' boxes."""

    def __init__(self, boxes: Boxes, columns: Sequence[Column]) -> None:
        self._kinds, self._columns = boxes.kinds, columns
        self._tests: list[_Split] = []
        self._positions: dict[tuple[int, int, int], int] = {}
        self._paths: list[Path] = []
        # A set of kinds is an integer with a bit for each.
        sides = {
            column: [as_bits(row) for row in allowed]
            for column, allowed in enumerate(boxes.allowed)
            if not allowed.all()
        }
        favored = boxes.labels.tolist()
        pending: list[tuple[Sequence[int], Path]] = [(range(len(favored)), ())]
        while pending:
            leaves, path = pending.pop()
            labels = {favored[leaf] for leaf in leaves}
            if labels == {False}:
                self._paths.append(path)
            elif labels != {True}:
                column, failing, passing = _cut(sides, leaves)
                test = self._test(column, failing, passing)
                for outcome, kinds in ((False, failing), (True, passing)):
                    below = [leaf for leaf in leaves if sides[column][leaf] & kinds]
                    pending.append((below, (*path, (test, outcome))))
        self._by_column = {}
        for column in {test.column for test in self._tests}:
            tests = [place for place, test in enumerate(self._tests) if test.column == column]
            masks = [(self._tests[place].passing, self._tests[place].failing) for place in tests]
            self._by_column[column] = tests, np.array(masks)

    def write(self, builder: Builder, marginals: Sequence[Sequence[Floats]]) -> None:
        """Add the clauses, for groups with these probabilities of each column's levels."""
        chances = np.empty((len(self._tests), len(marginals)))
        for column, (tests, sides) in self._by_column.items():
            masses = [np.bincount(self._kinds[column], group[column]) for group in marginals]
            chances[tests] = chance_of(*np.einsum("tsk,gk->stg", sides, masses))
        violated: dict[tuple[int, bool], GroupLiteral] = {}
        for position, test in enumerate(self._tests):
            coin = builder.coin(position, test.name, chances[position])
            violated[position, False], violated[position, True] = coin, negation(coin)
        for path in self._paths:
            builder.require(*map(violated.__getitem__, path))

    def _test(self, position: int, failing: int, passing: int) -> int:
        if (position, failing, passing) not in self._positions:
            self._positions[position, failing, passing] = len(self._tests)
            column, kinds = self._columns[position], self._kinds[position]
            passed, failed = as_masks([passing, failing], int(kinds.max()) + 1)
            reached = (passed | failed)[kinds]
            name = condition(column, passed[kinds], reached)
            if not reached.all():
                name += f" given {condition(column, reached)}"
            self._tests.append(_Split(position, passed, failed, name))
        return self._positions[position, failing, passing]


def _cut(sides: dict[int, list[int]], leaves: Sequence[int]) -> tuple[int, int, int]:
    """A column and two sets of its kinds, such that no leaf takes in kinds of both."""
    for column, by_leaf in sides.items():
        blocks: list[int] = []
        for side in set(map(by_leaf.__getitem__, leaves)):
            touched = [block for block in blocks if block & side]
            blocks = [block for block in blocks if not block & side] + [side | sum(touched)]
        if len(blocks) > 1:
            blocks.sort(key=lambda block: block & -block)
            half = len(blocks) // 2
            return column, sum(blocks[:half]), sum(blocks[half:])
    raise AssertionError("The test at the top of a tree parts its leaves.")
