"""Bands: the ranges into which a numeric protected column is cut to form groups."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Parameter, bare
from fairbench.core.wording import words
from fairbench.tables.columns import Column

MOST_UNBANDED_VALUES = 10


def band_cuts(
    frame: pd.DataFrame, protected: Sequence[Column], stated: Mapping[Any, Iterable[Any]]
) -> dict[Hashable, list[Any]]:
    """The cuts of each numeric protected column that has any: as stated, or else the quartiles."""
    numeric = [column.name for column in protected if column.numeric]
    if others := [name for name in stated if name not in numeric]:
        raise InputError(
            bare("bands"),
            f" cuts numeric protected columns, and {listing(others)} is not one. Leave it out, or "
            "protect it.",
        )
    by_name = {name: _quartile_cuts(frame[name]) for name in numeric if name not in stated}
    by_name |= {name: _stated_cuts(frame[name], cuts) for name, cuts in stated.items()}
    return {name: cuts for name, cuts in by_name.items() if cuts}


def _quartile_cuts(values: pd.Series) -> list[Any]:
    """Observed values at the quartiles, or none for a column with few values."""
    known = values.dropna().sort_values()
    distinct = known.drop_duplicates()
    if len(distinct) <= MOST_UNBANDED_VALUES:
        return []
    cuts = known.iloc[[len(known) * quarter // 4 for quarter in (1, 2, 3)]]
    # A cut at the smallest value would leave its band empty, so it moves to the next one.
    return list(cuts.clip(lower=distinct.iloc[1]).drop_duplicates())


def _stated_cuts(values: pd.Series, cuts: Iterable[Any]) -> list[Any]:
    """The user's cuts, checked and in order."""
    try:
        ordered = sorted(set(cuts))
        banded(values.iloc[:1], ordered)
    except (TypeError, ValueError, IndexError):
        ordered = []
    if not ordered or pd.isna(ordered).any():
        raise InputError(
            Parameter("bands", python=f"bands[{show(values.name)}]"),
            f" must be a list of values to cut the column at, such as [25, 40], not {show(cuts)}.",
        )
    return ordered


def banded(values: pd.Series, cuts: Sequence[Any]) -> pd.Series:
    """Each value's band, as ordered categories. A cut belongs to the band above it."""
    between = [f"{words(low)} to under {words(high)}" for low, high in pairwise(cuts)]
    names = [f"under {words(cuts[0])}", *between, f"{words(cuts[-1])} and over"]
    above = np.sum([(values >= cut).to_numpy(dtype=bool, na_value=False) for cut in cuts], axis=0)
    bands = pd.Categorical.from_codes(np.where(values.isna(), -1, above), names, ordered=True)
    return pd.Series(bands, index=values.index, name=values.name)
