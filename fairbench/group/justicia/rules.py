"""A rule in CNF: its own clauses, with each condition read off a many-valued variable."""

import functools
from collections.abc import Sequence

import numpy as np

from fairbench.group.justicia.builder import FALSE, TRUE, Builder, ladder
from fairbench.group.justicia.names import condition
from fairbench.models.structure.forms import Clauses, Floats
from fairbench.tables.columns import Column


class RuleEncoding:
    """A rule's clauses. If it is their failure that is favorable, the rule is negated."""

    def __init__(self, rule: Clauses, columns: Sequence[Column]) -> None:
        self._rule, self._columns = rule, columns

    def write(self, builder: Builder, marginals: Sequence[Sequence[Floats]]) -> None:
        """Add the clauses, for groups with these probabilities of each column's levels."""
        if_failed, if_held = self._rule.labels.tolist()
        if if_failed == if_held:
            builder.require(TRUE if if_held else FALSE)
            return
        clauses: list[list[int]] = [[] for _ in self._rule.satisfying[0]]
        for position in range(len(self._columns)):
            by_clause = self._conditions(builder, position, [m[position] for m in marginals])
            for clause, literals in zip(clauses, by_clause, strict=True):
                clause += literals
        if if_held:
            for clause in clauses:
                builder.require(*clause)
            return
        failures = []
        for number, clause in enumerate(clauses, 1):
            failures.append(fails := builder.gate(f"clause {number} fails"))
            builder.require(fails, *clause)
            for literal in clause:
                builder.require(-fails, -literal)
        builder.require(*failures)

    def _conditions(
        self, builder: Builder, position: int, marginals: Sequence[Floats]
    ) -> list[list[int]]:
        """For each clause, literals of which one holds just when this column satisfies it."""
        column, kinds = self._columns[position], self._rule.kinds[position]
        masses = np.array([np.bincount(kinds, marginal) for marginal in marginals], dtype=float)
        names = ["", *(condition(column, kinds >= k) for k in range(1, masses.shape[1]))]
        steps = [TRUE, *ladder(builder, position, masses, names), FALSE]

        @functools.cache
        def between(start: int, stop: int) -> int:
            name = condition(column, (start <= kinds) & (kinds < stop))
            return builder.both(name, steps[start], -steps[stop])

        runs = (
            np.flatnonzero(np.diff(satisfying, prepend=False, append=False)).reshape(-1, 2).tolist()
            for satisfying in self._rule.satisfying[position]
        )
        return [[between(start, stop) for start, stop in spans] for spans in runs]
