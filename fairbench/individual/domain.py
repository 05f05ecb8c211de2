"""What an oracle needs to know about its inputs. Tables and texts each have a domain."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.arrays import Keys
from fairbench.individual.criterion import Criterion
from fairbench.models.adapter import Model


class Verdicts(NamedTuple):
    """What a domain says about a batch of inputs.

    Attributes:
        queries: what each input cost; 0 for an invalid one, which is not tested.
        hit: whether each input is discriminatory.
        signals: arrays that steer a search method, each with an entry for every input.
        finds: the domain's named tuple of arrays, each with an entry for every hit. Two of them
            are `label` and `twin_label`.
    """

    queries: NDArray[np.intp]
    hit: NDArray[np.bool_]
    signals: tuple[NDArray[Any], ...]
    finds: Any


class Domain(Protocol):
    """A model's inputs and their twins. A domain counts nothing and remembers no input.

    A batch of inputs is an array, with an input along its first axis.

    Attributes:
        model, criterion: whom it asks, and what it counts as discrimination.
        size: how many distinct inputs exist, if that is known.
        group_size: the most rows that an input and its twins make.
        row_width: the values or characters in one such row, which bounds the size of a batch.
        first_batch: the rows of the first model call, before the model's speed is known.
        no_verdicts: the verdicts on no input, which give each array its type.
    """

    model: Model
    criterion: Criterion
    size: int | None
    group_size: int
    row_width: int
    first_batch: int
    no_verdicts: Verdicts

    def cost(self, *, scored: bool = False) -> int:
        """The most queries that judging one input takes."""

    def keys(self, inputs: NDArray[Any]) -> Keys:
        """One number for each input, the same for inputs that count as one test."""

    def judge(self, inputs: NDArray[Any], *, scored: bool = False) -> Verdicts:
        """Ask about inputs and their twins in one model call, and apply the criterion."""

    def regions(self, finds: Any) -> Keys:
        """One number for each find, the same for finds that lie close together."""

    def frames(self, finds: Any) -> tuple[Any, Any]:
        """The finds and their twins, as the model takes them."""


def selected(finds: Any, which: slice | NDArray[np.intp]) -> Any:
    """Some of a domain's finds."""
    return type(finds)(*(array[which] for array in finds))
