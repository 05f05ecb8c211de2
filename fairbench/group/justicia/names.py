"""Variables' names, in the user's columns and values."""

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np

from fairbench.core.wording import words
from fairbench.models.structure.forms import Cells, Mask
from fairbench.tables.columns import Column

_LISTED = 4


def among(name: Hashable, values: Collection[Any], signs: str = "=∈") -> str:
    """That a column has one of some values."""
    spelled = [words(value) for value, _ in zip(values, range(_LISTED), strict=False)]
    if len(values) == 1:
        return f"{name} {signs[0]} {spelled[0]}"
    rest = f" and {len(values) - _LISTED:,} more" if len(values) > _LISTED else ""
    return f"{name} {signs[1]} {{{', '.join(spelled)}{rest}}}"


def condition(column: Column, chosen: Mask, within: Mask | None = None) -> str:
    """That a column has a chosen level, when it is known to have one of those `within`."""
    within = np.ones_like(chosen) if within is None else within
    levels, name = column.levels, column.name
    missing = levels.isna().to_numpy()
    known = np.flatnonzero(within & ~missing)
    places = np.flatnonzero(chosen[known])
    if not column.numeric or not len(places) or places[-1] - places[0] >= len(places):
        others = within & ~chosen
        if others.sum() < chosen.sum():
            return among(name, levels[others], "≠∉")
        return among(name, levels[chosen])
    first, last = known[places[[0, -1]]]
    if isinstance(column, Cells):
        low, high = (f"{edge:.6g}" for edge in column.edges[[first, last + 1]])
    else:
        low, high = words(levels.iloc[first]), words(levels.iloc[last])
    text = {
        (True, True): f"{name} = {low}" if low == high else f"{low} ≤ {name} ≤ {high}",
        (True, False): f"{name} ≥ {low}",
        (False, True): f"{name} ≤ {high}",
        (False, False): f"{name} is not missing",
    }[bool(first > known[0]), bool(last < known[-1])]
    return f"{text} or missing" if (chosen & missing).any() else text
