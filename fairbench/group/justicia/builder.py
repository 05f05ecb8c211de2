"""Writing one formula for one group or for several.

The prefix is: selectors that pick the group (∃ or ∀), coins that draw a person (R), and gates (∃),
which the others determine. Every setting of the selectors picks a real group, so none needs ruling
out, and ∀ cannot win by an invalid one.
"""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.core.wording import plural, words
from fairbench.group.justicia.names import among
from fairbench.models.structure.forms import Floats
from fairbench.ssat.formula import MOST_LITERALS, Formula, Kind, Literals, Quantifier

TRUE = 2**62
FALSE = -TRUE

# A literal, TRUE or FALSE; or where groups differ, one of those for each group.
GroupLiteral = int | tuple[int, ...]


def negation(literal: GroupLiteral) -> GroupLiteral:
    return -literal if isinstance(literal, int) else tuple(-x for x in literal)


class _Fork(NamedTuple):
    """A node of the decision tree by which the selectors pick a group, given by its position."""

    selector: int
    if_true: "_Fork | int"
    if_false: "_Fork | int"


class Builder:
    """A growing formula over the groups `keys`."""

    def __init__(self, keys: pd.Index) -> None:
        self._keys, self._spelled = keys, [words(key) for key in keys]
        self._names: dict[int, str] = {}
        self._taken: set[str] = set()
        self._selectors: dict[Hashable, int] = {}
        self._coins: dict[tuple[Hashable, float], int] = {}
        self._gates: list[int] = []
        self._clauses: list[Literals] = []
        self._size = 0
        self._guarded: dict[tuple[GroupLiteral, ...], list[Literals]] = {}
        self._choice = self._forks() if len(keys) > 1 else 0

    def coin(self, identity: Hashable, name: str, chances: Floats) -> GroupLiteral:
        """A random variable with a probability for each group. Groups that agree share a coin."""
        each: list[float] = chances.tolist()
        literals = {p: TRUE if p else FALSE for p in each}
        uncertain = [p for p in literals if 0 < p < 1]
        for p in uncertain:
            if (identity, p) not in self._coins:
                whose = ""
                if len(literals) > 1:
                    others = each.count(p) - 1
                    whose = f" for {self._spelled[each.index(p)]}"
                    whose += f" and {others} more" if others else ""
                self._coins[identity, p] = self._variable(name + whose)
            literals[p] = self._coins[identity, p]
        return literals[each[0]] if len(literals) == 1 else tuple(map(literals.__getitem__, each))

    def gate(self, name: str) -> int:
        """A new ∃ variable, for clauses on it and on earlier variables to determine."""
        self._gates.append(self._variable(name))
        return self._gates[-1]

    def both(self, name: str, one: GroupLiteral, other: GroupLiteral) -> int:
        """The conjunction of two literals."""
        if FALSE in (one, other):
            return FALSE
        if isinstance(one, int) and isinstance(other, int) and TRUE in (one, other):
            return min(one, other)
        gate = self.gate(name)
        self.require(-gate, one)
        self.require(-gate, other)
        self.require(gate, negation(one), negation(other))
        return gate

    def require(self, *literals: GroupLiteral) -> None:
        """Add a clause. Where groups differ, each version is guarded by its groups' selectors."""
        if TRUE in literals:
            return
        common = tuple(x for x in literals if isinstance(x, int) and x != FALSE)
        if varying := tuple(x for x in literals if not isinstance(x, int)):
            if varying not in self._guarded:
                self._guarded[varying] = _versions(self._choice, list(zip(*varying, strict=True)))
            clauses = [version + common for version in self._guarded[varying]]
        else:
            clauses = [common]
        self._clauses += clauses
        self._size += sum(map(len, clauses))
        if self._size > MOST_LITERALS:
            raise InputError(
                f"The formula for {plural(len(self._keys), 'group')} would have more than "
                f"{MOST_LITERALS:,} literals, which is the limit. Use ",
                Parameter("method", "'auto'"),
                ".",
            )

    def formula(self, kind: Kind = "exists") -> Formula:
        """The formula, with the selectors quantified as `kind`."""
        used = set(map(abs, set(itertools.chain.from_iterable(self._clauses))))
        prefix = [Quantifier(kind, v) for v in self._selectors.values()]
        prefix += (Quantifier("random", v, p) for (_, p), v in self._coins.items() if v in used)
        prefix += (Quantifier("exists", v) for v in self._gates)
        return Formula.unchecked(prefix, self._clauses, self._names)

    def selected(self, assignment: Mapping[int, bool]) -> int:
        """The position in `keys` of the group that the selectors' values pick."""
        choice = self._choice
        while isinstance(choice, _Fork):
            choice = choice.if_true if assignment[choice.selector] else choice.if_false
        return choice

    def _variable(self, name: str) -> int:
        number = len(self._names) + 1
        while name in self._taken:
            name += f" #{number}"
        self._taken.add(name)
        self._names[number] = name
        return number

    def _forks(self) -> _Fork | int:
        """Halve each protected attribute's values in turn, until one group is left."""
        keys = self._keys
        levels = map(keys.get_level_values, range(keys.nlevels))
        factors = [pd.factorize(level, use_na_sentinel=False) for level in levels]
        codes, values = ([array.tolist() for array in side] for side in zip(*factors, strict=True))

        def fork(groups: Sequence[int], attribute: int, span: range) -> _Fork | int:
            if len(groups) == 1:
                return groups[0]
            if len(span) == 1:
                return fork(groups, attribute + 1, range(len(values[attribute + 1])))
            low, high = span[: len(span) // 2], span[len(span) // 2 :]
            above = [g for g in groups if codes[attribute][g] >= high.start]
            below = [g for g in groups if codes[attribute][g] < high.start]
            if not above or not below:
                return fork(groups, attribute, high if above else low)
            if (attribute, span) not in self._selectors:
                name = among(keys.names[attribute], values[attribute][high.start : high.stop])
                self._selectors[attribute, span] = self._variable(name)
            selector = self._selectors[attribute, span]
            return _Fork(selector, fork(above, attribute, high), fork(below, attribute, low))

        return fork(range(len(keys)), 0, range(len(values[0])))


def _versions(choice: _Fork | int, by_group: Sequence[Literals]) -> list[Literals]:
    """Clauses that reduce to a group's clause once it is picked, with no needless selector."""
    if not isinstance(choice, _Fork):
        clause = by_group[choice]
        return [] if TRUE in clause else [tuple(x for x in clause if x != FALSE)]
    if_true, if_false = _versions(choice.if_true, by_group), _versions(choice.if_false, by_group)
    if if_true == if_false:
        return if_true
    sides = ((-choice.selector, if_true), (choice.selector, if_false))
    return [(guard, *clause) for guard, clauses in sides for clause in clauses]


def chance_of(part: Floats, rest: Floats) -> Floats:
    """part / (part + rest), and 0 where both are 0."""
    whole = part + rest
    return np.asarray(part / np.where(whole > 0, whole, 1))


def ladder(builder: Builder, column: int, masses: Floats, names: Sequence[str]) -> Iterator[int]:
    """A many-valued variable, as the literals "its value is at position k or later", from k = 1.

    A step holds if the one before does and its own coin comes up, so exactly one value is drawn.
    `masses` has each group's probability of each value.
    """
    from_here = np.cumsum(masses[:, ::-1], axis=1)[:, ::-1]
    onward = chance_of(from_here[:, 1:], masses[:, :-1])
    step = TRUE
    for k in range(1, masses.shape[1]):
        name = names[k] if k == 1 else f"{names[k]} given {names[k - 1]}"
        step = builder.both(names[k], step, builder.coin((column, k), name, onward[:, k - 1]))
        yield step
