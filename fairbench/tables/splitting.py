"""Choosing the test rows of a table or a corpus."""

from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.ranges import Number
from fairbench.tables.labels import are_amounts, distinct_labels

HeldShare = Annotated[float, Number(0, 1, strict=True)]


def held_out(count: int, labels: pd.Series | None, share: float, seed: int) -> NDArray[np.bool_]:
    """A mask of `share` of so many rows, each label in proportion; never none or all of them."""
    if count < 2:
        raise InputError("One row cannot be split. Pass more.")
    order = np.random.default_rng(seed).permutation(count)
    # Amounts are mostly unique, and sorting by them would undo the shuffle.
    if labels is not None and not are_amounts(distinct_labels(labels)):
        order = order[np.argsort(pd.factorize(labels)[0][order], kind="stable")]
    size = min(max(round(share * count), 1), count - 1)
    held = np.zeros(count, dtype=bool)
    held[order[((np.arange(size) + 0.5) * count / size).astype(int)]] = True  # evenly spaced
    return held


def by_person(ids: pd.Series | None, count: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each person's first row, and each row's person. A row without an id is a person of its own.

    A model that is trained on some of a person's rows would be flattered by a test on the others.
    """
    codes = np.full(count, -1) if ids is None else pd.factorize(ids)[0]
    person = pd.factorize(np.where(codes < 0, -1 - np.arange(count), codes))[0]
    return np.unique(person, return_index=True)[1], person
