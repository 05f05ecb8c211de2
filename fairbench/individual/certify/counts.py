"""What the ways of counting share. Counts are whole numbers of any size, so none is rounded."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.core.pacing import Pacer
from fairbench.core.run import Run
from fairbench.individual.judge import Judge, Verdicts
from fairbench.models.adapter import Model
from fairbench.models.confirmation import PAIRS, confirm_pairs
from fairbench.tables.columns import Codes
from fairbench.tables.space import Space


class Bounds(NamedTuple):
    """Inputs proven discriminatory, inputs proven not to be, and the codes of one of the first."""

    found: int
    clean: int
    example: NDArray[np.integer] | None = None

    def plus(self, other: "Bounds") -> "Bounds":
        """The bounds on two parts of the space together."""
        example = other.example if self.example is None else self.example
        return Bounds(self.found + other.found, self.clean + other.clean, example)


def count_type(most: int) -> Any:
    """The dtype for counts up to `most`: int64, or else Python's own integers."""
    return np.int64 if most < 2**63 else object


def inputs_in(levels: NDArray[np.integer], sizes: Sequence[int]) -> int:
    """The inputs in boxes with so many levels of each column, shape (columns, boxes)."""
    whole = np.ones(levels.shape[1], dtype=count_type(math.prod(sizes)))
    part, room = np.ones(levels.shape[1], dtype=np.int64), 1
    for own, size in zip(levels, sizes, strict=True):
        if room * size >= 2**63:
            whole, part, room = whole * part, np.ones_like(part), 1
        part, room = part * own, room * size
    return int((whole * part).sum())


class Asker:
    """Asks the model about inputs and all their twins, in batches that keep to the clock.

    The first pairs are asked about again, since a model that answers at random has no count.
    """

    def __init__(self, model: Model, space: Space, clock: Run) -> None:
        self._judge = Judge(model, space)
        self._pacer = Pacer(clock, len(space.columns))
        self._variants = len(space.variants)
        self._unconfirmed = 0 if model.deterministic else PAIRS

    @property
    def batch(self) -> int:
        """The inputs to ask about next."""
        return max(self._pacer.rows // self._variants, 1)

    def __call__(self, codes: NDArray[np.integer]) -> Verdicts:
        asked: Codes = codes.astype(np.int32)
        with self._pacer.timing(len(codes) * self._variants):
            verdicts = self._judge(asked, scored=False)
        if self._unconfirmed and len(found := np.flatnonzero(verdicts.hit)[: self._unconfirmed]):
            space, own = self._judge.space, Verdicts._make(part[found] for part in verdicts)
            people = space.decode(asked[found])
            pairs = (
                space.with_variants(people, which) for which in (own.variant, own.twin_variant)
            )
            confirm_pairs(self._judge.model, next(pairs), next(pairs), own.label, own.twin_label)
            self._unconfirmed -= len(found)
        return verdicts

    def slices(self, count: int) -> Iterator[slice]:
        """So many inputs, a batch at a time."""
        start = 0
        while start < count:
            yield slice(start, start := min(start + self.batch, count))
