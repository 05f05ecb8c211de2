"""Asking the model itself: for the labels of boxes, and to check what was read."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.models.adapter import Model
from fairbench.models.structure.forms import Mask, Positions, Unreadable, first_levels
from fairbench.tables.columns import Column, decode

_CHECKED = 1024  # inputs of each sort: real rows, shuffled rows, random levels


def probes_for(columns: Sequence[Column], rows: NDArray[np.integer] | None) -> NDArray[np.integer]:
    """Inputs to check a structure on, as codes: random ones, and some made of real `rows`."""
    rng = np.random.default_rng(0)
    probes = [rng.integers([len(c.levels) for c in columns], size=(_CHECKED, len(columns)))]
    if rows is not None:
        real = rows[rng.choice(len(rows), min(len(rows), _CHECKED), replace=False)]
        probes += [real, rng.permuted(real, axis=0)]
    return np.vstack(probes)


def one_in_each_box(kinds: Sequence[Positions], allowed: Sequence[Mask]) -> Positions:
    """An input inside each box, as codes.

    The model's label for it settles ties, thresholds and the classes' names as the model does.
    """
    pairs = zip(kinds, allowed, strict=True)
    return np.column_stack([first_levels(own)[sides.argmax(axis=1)] for own, sides in pairs])


def own_labels(
    model: Model, columns: Sequence[Column], codes: NDArray[np.integer]
) -> NDArray[np.generic]:
    """The model's label for each input. Raises `Unreadable` if it refuses one."""
    try:
        return model.predict(decode(columns, codes, model.columns))
    except InputError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0].rstrip(".")
        raise Unreadable(f"it refuses some combination of values ({cause})") from error


def check_agreement(wrong: Mask) -> None:
    """Raise `Unreadable` if what was read is wrong about any of the probes."""
    if wrong.any():
        raise Unreadable(
            f"what was read differs from its own predictions on {wrong.sum():,} of "
            f"{len(wrong):,} inputs"
        )
