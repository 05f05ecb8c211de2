"""Frontier, fairbench's own method: as many new regions per model query as it can reach."""

from dataclasses import dataclass

import numpy as np

from fairbench.core.errors import check_count
from fairbench.core.settings import setting
from fairbench.individual.oracle import Oracle


@dataclass(frozen=True, kw_only=True)
class Frontier:
    """Move found inputs into regions that have not been visited."""

    max_changes: int | None = setting(None, "Stay within this many changed columns of a real row")

    def __post_init__(self) -> None:
        if self.max_changes is not None:
            check_count("max_changes", self.max_changes, 0)

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        space = oracle.space
        while True:
            codes = oracle.rows[rng.integers(len(oracle.rows), size=1024)]
            for _ in range(3 if self.max_changes is None else self.max_changes):
                columns = rng.choice(space.unprotected, len(codes))
                codes[np.arange(len(codes)), columns] = rng.integers(space.sizes[columns])
            oracle.test(codes)
