"""Rewriting a set of clauses without changing its probability of satisfaction."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from operator import neg
from typing import NamedTuple

from fairbench.ssat.formula import Formula, Kind

Clause = frozenset[int]
ClauseSet = tuple[Clause, ...]  # without repeats, and in a tuple so that it can be a cache's key

# A pass over all clauses is cheap, and most cascades end within a few. A longer cascade of units
# goes through an index instead, and one of pure literals is left to the next node.
_PASSES = 6
_SLACK = 2  # resolvents that may be expected to hold trivially


class Prefix:
    """The variables, renumbered from 1 with the outermost block first.

    Attributes:
        original, kind, block_end: by new number. `block_end` is the last variable of its block.
        weight: the probability of each random literal.
        existential, universal: the literals of the ∃ and of the ∀ variables.
        inner_universal: whether a ∀ block follows another block.
        leading: the number of variables in a first block of ∃ or ∀.
        innermost: the first variable of a last block of ∃; beyond all variables if there is none.
    """

    def __init__(self, formula: Formula) -> None:
        self.original, self.block_end = [0], [0]
        self.kind: list[Kind] = ["random"]
        self.weight: dict[int, float] = {}
        self.existential: set[int] = set()
        self.universal: set[int] = set()
        for kind, block in groupby(formula.prefix, lambda q: q.kind):
            for _, variable, p in sorted(block):
                new = len(self.original)
                self.original.append(variable)
                self.kind.append(kind)
                if p is not None:
                    self.weight |= {new: p, -new: 1 - p}
                else:
                    (self.existential if kind == "exists" else self.universal).update((new, -new))
            self.block_end += [new] * (new + 1 - len(self.block_end))
        count = len(self.original) - 1
        self.inner_universal = any(v > self.block_end[1] for v in self.universal)
        self.leading = self.block_end[1] if count and self.kind[1] != "random" else 0
        self.innermost = self.block_end.index(count) if self.kind[-1] == "exists" else count + 1

    def renumbered(self, formula: Formula) -> list[Clause]:
        """The formula's clauses in the new numbers, without those that always hold."""
        new = {sign * old: sign * n for n, old in enumerate(self.original) for sign in (1, -1)}
        clauses = (frozenset(map(new.__getitem__, clause)) for clause in formula.clauses)
        return [clause for clause in clauses if clause.isdisjoint(map(neg, clause))]


class Residue(NamedTuple):
    """What is left after some literals are set: the value is `factor` times that of `clauses`."""

    factor: float
    literals: list[int]
    clauses: ClauseSet


def simplify(prefix: Prefix, clauses: Sequence[Clause], true: set[int]) -> Residue:
    """Set the literals `true`, and then all that unit clauses force or that are pure.

    A forced random literal costs its probability. `factor` is 0 after a conflict.
    """
    factor, unit_passes, pure_passes = 1.0, 0, 0
    literals: list[int] = []
    while True:
        if true:
            literals += true
            false = {-literal for literal in true}
            clauses = [
                c if false.isdisjoint(c) else c - false for c in clauses if true.isdisjoint(c)
            ]
        if prefix.universal:
            if lost := next(filter(prefix.universal.issuperset, filter(None, clauses)), None):
                return Residue(0.0, literals + [-literal for literal in lost], ())
            if prefix.inner_universal:
                clauses = [_reduced(prefix, clause) for clause in clauses]
        if short := [clause for clause in clauses if len(clause) < 2]:
            true = set().union(*short)
            if (unit_passes := unit_passes + 1) > _PASSES:
                true = _implied(prefix, clauses, true)
            if not all(short) or len(set(map(abs, true))) < len(true):
                return Residue(0.0, literals, ())
            for literal in true:
                factor *= prefix.weight.get(literal, 1.0)
            continue
        present = set().union(*clauses)
        pure = present.difference([-literal for literal in present])
        true = (pure & prefix.existential) | {-literal for literal in pure & prefix.universal}
        if not true or (pure_passes := pure_passes + 1) > _PASSES:
            return Residue(factor, literals, tuple(dict.fromkeys(clauses)))


def _reduced(prefix: Prefix, clause: Clause) -> Clause:
    """Universal reduction: a ∀ literal that is chosen after all others is chosen false."""
    if prefix.universal.isdisjoint(clause):
        return clause
    last = max(map(abs, clause - prefix.universal))
    return frozenset(literal for literal in clause if abs(literal) <= last)


def _implied(prefix: Prefix, clauses: Iterable[Clause], units: set[int]) -> set[int]:
    """The units and the literals that they force in turn, up to the first contradiction."""
    holding = _index(clauses)
    true, queue = set(units), list(units)
    open_literals: dict[Clause, int] = {}
    for literal in queue:
        for clause in holding[-literal]:
            open_literals[clause] = left = open_literals.get(clause, len(clause)) - 1
            if left == 1 and true.isdisjoint(clause):
                for last in clause:
                    if -last not in true and last not in prefix.universal:
                        true.add(last)
                        queue.append(last)
    return true


def _index(clauses: Iterable[Clause]) -> defaultdict[int, list[Clause]]:
    """For each literal, the clauses that hold it."""
    holding = defaultdict(list)
    for clause in dict.fromkeys(clauses):
        for literal in clause:
            holding[literal].append(clause)
    return holding


def components(clauses: ClauseSet) -> list[ClauseSet]:
    """The parts that share no variable, smallest first. Their values multiply."""
    if len(clauses) < 2:
        return [clauses] if clauses else []
    # Most sets are in one piece, which a few passes show.
    reached, rest = set(clauses[0]), list(clauses)
    for _ in range(_PASSES):
        reached.update([-literal for literal in reached])
        before, rest = rest, []
        for clause in before:
            if reached.isdisjoint(clause):
                rest.append(clause)
            else:
                reached |= clause
        if not rest:
            return [clauses]
        if len(rest) == len(before):
            break
    holding = _index(clauses)
    first_of: dict[Clause, Clause] = {}
    parts = defaultdict(list)
    for clause in clauses:
        if clause not in first_of:
            first_of[clause], queue = clause, [clause]
            for literal in chain.from_iterable(queue):
                for other in chain(holding.pop(literal, ()), holding.pop(-literal, ())):
                    if other not in first_of:
                        first_of[other] = clause
                        queue.append(other)
        parts[first_of[clause]].append(clause)
    return sorted(map(tuple, parts.values()), key=len)


def resolved(clauses: ClauseSet, counts: Counter[int], first: int) -> list[Clause] | None:
    """Eliminate innermost ∃ variables, from `first` on, by resolution where that adds no clause.

    None if there is no such variable.
    """
    few = [v for v, n in counts.items() if v >= first and n * counts[-v] <= n + counts[-v] + _SLACK]
    if not few:
        return None
    holding = _index(clauses)
    kept = dict.fromkeys(clauses)
    changed = False
    for variable in few:
        positive = [clause for clause in holding[variable] if clause in kept]
        negative = [clause for clause in holding[-variable] if clause in kept]
        if len(positive) * len(negative) > len(positive) + len(negative) + _SLACK:
            continue
        pivot = {variable, -variable}
        new = []
        for one in positive:
            opposite = {-literal for literal in one - pivot}
            new += [(one | other) - pivot for other in negative if opposite.isdisjoint(other)]
        if len(new) > len(positive) + len(negative):
            continue
        changed = True
        for clause in chain(positive, negative):
            kept.pop(clause, None)
        for clause in new:
            if clause not in kept:
                kept[clause] = None
                for literal in clause:
                    holding[literal].append(clause)
    return list(kept) if changed else None


def exclusive(clauses: ClauseSet, counts: Counter[int]) -> bool:
    """Whether no two clauses can fail together, as with the paths of a decision tree."""
    if sum(counts.get(-literal, 0) for literal in clauses[0]) < len(clauses) - 1:
        return False
    holding = dict.fromkeys(counts, 0)
    for place, clause in enumerate(clauses):
        clashing = 0
        for literal in clause:
            clashing |= holding.get(-literal, 0)
            holding[literal] |= 1 << place
        if clashing.bit_count() < place:
            return False
    return True


def narrow(formula: Formula, most: int) -> bool:
    """Whether at most so many variables share a clause with higher ones, across every cut."""
    by_last = defaultdict(list)
    for clause in formula.clauses:
        by_last[max(map(abs, clause), default=0)].append(clause)
    across: set[int] = set()
    for variable in sorted((q.variable for q in formula.prefix), reverse=True):
        across.update(map(abs, chain.from_iterable(by_last[variable])))
        across.discard(variable)
        if len(across) > most:
            return False
    return True
