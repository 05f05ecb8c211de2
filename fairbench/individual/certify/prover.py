"""What a prover provides, and what it yields."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.certify.task import CountingTask
from fairbench.individual.criterion import Criterion
from fairbench.models.structure import Form

T = TypeVar("T")


class Proven(NamedTuple):
    """Counts of inputs by their weights, as whole numbers of any size, so that none is rounded.

    Attributes:
        found: at least so many are discriminatory.
        clean: at least so many are not.
        example: the codes of a discriminatory one, which a positive `found` must come with.
    """

    found: int = 0
    clean: int = 0
    example: NDArray[np.integer] | None = None

    @property
    def settled(self) -> int:
        return self.found + self.clean

    def plus(self, other: "Proven") -> "Proven":
        """What follows from proofs about two disjoint parts of the space."""
        example = other.example if self.example is None else self.example
        return Proven(self.found + other.found, self.clean + other.clean, example)

    def best(self, other: "Proven") -> "Proven":
        """What follows from two proofs about the same inputs."""
        example = other.example if self.example is None else self.example
        return Proven(max(self.found, other.found), max(self.clean, other.clean), example)


PAUSE = Proven()  # yielded in the middle of long work, so that the time can be checked
Work = Generator[Proven, None, T]  # a part of a proof that pauses, and then returns a value


@dataclass(frozen=True, kw_only=True)
class Prover:
    """A way to bound the number of discriminatory inputs from a model's structure.

    Attributes:
        method: its name in `Certificate.method`.
        explanation: the sentence in which a certificate says how it was counted.
        form: the form of model that it counts on.
        criterion: the kind or kinds of criterion that its counts are valid for.
        count: from the structure and the task, counts out of its `size` that are each valid for
            the whole space without regard to `valid`. The best are kept, and the run can end at
            any yield, so one is due several times a second. It may raise `Unreadable`.
        ends_exact: whether `count` ends with all inputs settled, unless it had to give up.
        one_thread: whether BLAS is kept to one thread while it counts.
    """

    method: str
    explanation: str
    form: type[Form]
    criterion: type[Criterion] | tuple[type[Criterion], ...]
    count: Callable[[Any, CountingTask], Iterator[Proven]]
    ends_exact: bool = True
    one_thread: bool = True


def count_type(most: int) -> Any:
    """The dtype for counts up to `most`: int64, or else Python's own integers."""
    return np.int64 if most < 2**63 else object
