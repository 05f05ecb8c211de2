"""What a prover is asked to count: a domain, and a whole weight for each of its levels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fairbench.core.run import Run
from fairbench.individual.table_domain import TableDomain
from fairbench.tables.columns import Codes, Column, OneHotColumn
from fairbench.tables.dataset import Dataset
from fairbench.tables.space import Space

Weights = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class CountingTask:
    """An input counts as often as the product of its unprotected levels' weights.

    Attributes:
        weights: for each column, each level's weight, which is at least 1.
        population: "space" if all weights are 1, and "pooled" if they count a table's rows.
        device: where a prover that uses torch runs.
    """

    domain: TableDomain
    run: Run
    weights: Sequence[Weights]
    population: str = "space"
    device: str = "cpu"

    @classmethod
    def uniform(cls, domain: TableDomain, run: Run, device: str = "cpu") -> Self:
        """Every input counts once."""
        weights = [np.ones(size, dtype=np.int64) for size in domain.space.sizes]
        return cls(domain, run, weights, "space", device)

    @classmethod
    def pooled(cls, domain: TableDomain, data: Dataset, run: Run, device: str = "cpu") -> Self:
        """A level weighs as many as the rows that are nearest to it, and is dropped if none is."""
        space = domain.space
        columns, weights = list(space.columns), list(cls.uniform(domain, run).weights)
        for position in space.unprotected.tolist():
            column = columns[position]
            # A category that the stated levels leave out is near to none of them.
            codes = column.nearest(data.features) if column.numeric else column.find(data.features)
            if (rows := np.bincount(codes[codes >= 0], minlength=len(column.levels))).any():
                columns[position], weights[position] = _only(column, rows > 0), rows[rows > 0]
        space = Space(columns, data.protected, data.features.columns, space.valid)
        domain = TableDomain(domain.model, space, domain.criterion)
        return cls(domain, run, weights, "pooled", device)

    @property
    def space(self) -> Space:
        return self.domain.space

    @cached_property
    def size(self) -> int:
        """The weight of all inputs, of which a prover's counts are parts."""
        return math.prod(int(self.weights[position].sum()) for position in self.space.unprotected)

    @cached_property
    def shares(self) -> list[NDArray[np.float64]]:
        """For each column, each level's probability."""
        return [weights / weights.sum() for weights in self.weights]

    def of_kinds(self, kinds: Sequence[NDArray[np.intp]]) -> list[Weights]:
        """For each column, the weight of each kind, given the kind of each level."""
        pairs = zip(kinds, self.weights, strict=True)
        return [np.bincount(kind, weights).astype(np.int64) for kind, weights in pairs]

    def sample(self, n: int, rng: np.random.Generator) -> Codes:
        """`n` inputs, drawn independently by their weights."""
        if self.population == "space":
            return self.space.sample(n, rng)
        draws = zip(self.weights, rng.random((n, len(self.weights))).T, strict=True)
        codes = [w.cumsum().searchsorted(draw * w.sum(), side="right") for w, draw in draws]
        return np.column_stack(codes).astype(np.int32)


def _only(column: Column, kept: NDArray[np.bool_]) -> Column:
    if isinstance(column, OneHotColumn):
        column = replace(column, patterns=column.patterns[kept].reset_index(drop=True))
    return replace(column, levels=column.levels[kept].reset_index(drop=True))
