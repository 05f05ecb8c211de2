"""Weighted counting of a circuit, for all of its inputs at once.

Where the ∃ variables are gates, each fixed by the random variables and by lower gates, the value
is a weighted count. It is taken here by dynamic programming in the order of the gates (bucket
elimination, on sparse tables): a table lists the joint values of the variables that later
clauses still read, each row with its probability. That pays when few are read at a time, as in
adders and counters, where a search would visit every row by itself.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.ssat.bitsets import as_bits, as_masks
from fairbench.ssat.clauses import Clause, ClauseSet, Prefix

MOST_ROWS = 2**22
_FEW_ROWS = 512
_MOST_CELLS = 2**27  # in one table, and in all that are remembered


class _Factor(NamedTuple):
    """A table of some variables' joint values, with the probability of each row."""

    variables: tuple[int, ...]
    values: NDArray[np.bool_]  # (variables, rows)
    weights: NDArray[np.float64]


class _Stage(NamedTuple):
    """Join some tables, compute gates and drop rows that break a clause, keep some variables."""

    tables: tuple[int, ...]  # by their numbers; a random variable's is minus the variable
    gates: tuple[tuple[int, ClauseSet], ...]  # each with the clauses in which it is the highest
    kept: tuple[int, ...]


class Sweeper:
    """Counts components. Tables are remembered, so that circuits which start alike share them."""

    def __init__(self, prefix: Prefix) -> None:
        self._prefix = prefix
        self._numbers: dict[_Stage, int] = {}
        self._tables: dict[int, _Factor] = {}
        self._cells = 0

    def count(self, clauses: ClauseSet, ended: Callable[[], object]) -> float | None:
        """The value of clauses on random and innermost ∃ variables.

        None if an ∃ variable is no gate, a table would be too large, or the call has to end.
        """
        if self._cells > _MOST_CELLS:
            self._numbers, self._tables, self._cells = {}, {}, 0
        value = 1.0
        waiting: dict[int, _Factor] = {}
        for number, stage in self._stages(clauses):
            joined = [waiting.pop(n) if n >= 0 else self._coin(-n) for n in stage.tables]
            table = self._tables.get(number)
            if table is None:
                if ended() or (table := self._computed(stage, joined)) is None:
                    return None
                if self._cells <= _MOST_CELLS:
                    self._tables[number] = table
                    self._cells += table.values.size + table.weights.nbytes
            if not len(table.weights):
                return 0.0
            if stage.kept:
                waiting[number] = table
            else:
                value *= float(table.weights.sum())
        return min(value, 1.0)

    def _stages(self, clauses: ClauseSet) -> Iterator[tuple[int, _Stage]]:
        """The gates in order. A stage ends when its tables are used up, or another is needed."""
        by_gate: dict[int, list[Clause]] = defaultdict(list)
        for clause in clauses:
            by_gate[max(map(abs, clause))].append(clause)
        reads = {g: set(map(abs, set().union(*by_gate[g]))) for g in sorted(by_gate)}
        last_read = {variable: gate for gate, read in reads.items() for variable in read}
        table_of: dict[int, int] = {}  # the latest table that has a variable
        held: dict[int, tuple[int, ...]] = {}  # the variables of the tables not yet joined
        # The open stage: its tables, its gates, its variables, and the last gate to read an input.
        tables: list[int] = []
        gates: list[tuple[int, ClauseSet]] = []
        present: set[int] = set()
        inputs_end = 0

        def finish() -> tuple[int, _Stage]:
            kept = tuple(sorted(v for v in present if last_read[v] > gates[-1][0]))
            stage = _Stage(tuple(tables), tuple(gates), kept)
            if stage not in self._numbers:
                self._cells += 200 * sum(len(defining) for _, defining in gates) + 8 * len(kept)
            number = self._numbers.setdefault(stage, len(self._numbers))
            table_of.update(dict.fromkeys(kept, number))
            held[number] = kept
            return number, stage

        for gate, read in reads.items():
            inputs = read - {gate} if gate >= self._prefix.innermost else read
            if not gates or not inputs <= present or gate > inputs_end:
                if gates:
                    yield finish()
                tables = sorted({table_of.get(variable, -variable) for variable in inputs})
                present = set(chain.from_iterable(held.pop(n, (-n,)) for n in tables))
                gates, inputs_end = [], max(map(last_read.__getitem__, present), default=0)
            gates.append((gate, tuple(by_gate[gate])))
            present.add(gate)
        yield finish()

    def _coin(self, variable: int) -> _Factor:
        # An ∃ variable gets here if no clause can define it, and its empty table says so.
        weights = [
            self._prefix.weight[v] for v in (variable, -variable) if v in self._prefix.weight
        ]
        return _Factor((variable,), np.array([[True, False]]), np.array(weights))

    def _computed(self, stage: _Stage, tables: list[_Factor]) -> _Factor | None:
        """A stage's table; None if it is too large, or its clauses leave a gate open."""
        rows = math.prod(len(table.weights) for table in tables)
        width = sum(len(table.variables) for table in tables) + len(stage.gates)
        if not 0 < rows <= MOST_ROWS or rows * width > 2 * _MOST_CELLS:
            return None
        variables, values, weights = _joined(tables, rows)
        place = dict(zip(variables, range(len(variables)), strict=True))
        # A column is one integer with a bit for each row, so a clause takes a few operations.
        alive = all_rows = (1 << rows) - 1
        false_in: dict[int, int] = {}
        for gate, clauses in stage.gates:
            # A clause forces its gate's literal in the rows where all its other literals are false.
            forced = {gate: 0, -gate: 0}
            for clause in clauses:
                others_false = alive
                for literal in clause:
                    if literal in forced:
                        output = literal
                        continue
                    if literal not in false_in:
                        true = as_bits(values[place[abs(literal)]])
                        false_in |= {abs(literal): all_rows ^ true, -abs(literal): true}
                    others_false &= false_in[literal]
                forced[output] |= others_false
            if gate in place:  # a random variable, which its clauses only constrain
                true = as_bits(values[place[gate]])
            elif alive & ~(forced[gate] | forced[-gate]):
                return None
            else:
                true = forced[gate]
            alive &= ~((forced[-gate] & true) | (forced[gate] & ~true))
            false_in |= {gate: all_rows ^ true, -gate: true}
        old = [v for v in stage.kept if v in place]
        new = [v for v in stage.kept if v not in place]
        computed = as_masks([alive, *(false_in[-v] for v in new)], rows)
        values = np.concatenate([values[[place[v] for v in old]], computed[1:]])
        if alive != all_rows:
            values, weights = values.compress(computed[0], axis=1), weights[computed[0]]
        return _merged(_Factor((*old, *new), values, weights))


def _joined(tables: list[_Factor], rows: int) -> _Factor:
    """Every combination of the tables' rows. The tables share no variable."""
    variables = tuple(chain.from_iterable(table.variables for table in tables))
    values, weights = np.empty((len(variables), rows), dtype=bool), np.ones(1)
    for table in sorted(tables, key=lambda table: len(table.weights)):
        start = variables.index(table.variables[0])
        columns = values[start : start + len(table.variables)]
        spread = columns.reshape(len(columns), len(weights), len(table.weights), -1)
        spread[:] = table.values[:, None, :, None]
        weights = np.outer(weights, table.weights).ravel()
    return _Factor(variables, values, weights)


def _merged(table: _Factor) -> _Factor:
    """With equal rows as one, their probabilities added."""
    variables, values, weights = table
    if not len(weights):
        return table
    which = _distinct(values)
    summed = np.bincount(which, weights)
    example = np.empty(len(summed), dtype=np.intp)
    example[which] = np.arange(len(which))
    return _Factor(variables, values.take(example, axis=1), summed.astype(float))


def _distinct(values: NDArray[np.bool_]) -> NDArray[np.intp]:
    """A number from 0 for each row, the same for equal rows."""
    if len(values) >= 64:
        packed = np.ascontiguousarray(np.packbits(values, axis=0).T)
        return np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
    if values.shape[1] <= _FEW_ROWS:
        keys = (1 << np.arange(len(values), dtype=np.int64)) @ values
    else:
        keys = np.zeros(values.shape[1], dtype=np.int64)
        for start in range(0, len(values), 8):
            byte = np.zeros(len(keys), dtype=np.uint8)
            for column in values[start : start + 8]:
                byte += byte + column.view(np.uint8)
            keys |= byte.astype(np.int64) << start
    return np.asarray(pd.factorize(keys)[0])
