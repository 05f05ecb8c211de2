"""The tables of exhibits: means and spreads over seeds, beside the published numbers."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.wording import words
from fairbench.experiments.latex import escaped, tabular

OURS, RECORDED, PUBLISHED = "this run", "recorded", "published"
SPREAD = "_std"

# Runs by their source: OURS, RECORDED or both, in that order.
Runs = Mapping[str, pd.DataFrame]


def spread(runs: pd.DataFrame, by: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """For each group, the mean of each column and, named `column_std`, its standard deviation."""
    groups = runs.groupby(list(by), sort=False, dropna=False)[list(columns)]
    both = groups.mean().join(groups.std().add_suffix(SPREAD))
    return both[[name + end for name in columns for end in ("", SPREAD)]].reset_index()


def matching(runs: Runs, by: Sequence[str], other: pd.DataFrame) -> pd.DataFrame:
    """The rows of `other` for the groups of the first source, so that a part shows as a part."""
    return next(iter(runs.values()))[list(by)].drop_duplicates().merge(other)


def alike(runs: Runs, by: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Of each source, only the groups that the first source has."""
    return {source: matching(runs, by, frame) for source, frame in runs.items()}


def beside(
    runs: Runs,
    by: Sequence[str],
    summarize: Sequence[str] | Callable[[pd.DataFrame], pd.DataFrame],
    published: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """A row for each group and `source`, a group's rows together.

    Args:
        summarize: the columns to `spread`, or a function from runs to a row for each group.
        published: a row for each group, with any of the summary's columns.
    """
    parts = {
        source: summarize(frame) if callable(summarize) else spread(frame, by, summarize)
        for source, frame in runs.items()
    }
    if published is not None:
        parts[PUBLISHED] = published
    table = pd.concat([part.assign(source=s) for s, part in parts.items()], ignore_index=True)
    places = [pd.factorize(table[name])[0] for name in reversed(by)]
    table = table.iloc[np.lexsort(places)] if by else table
    first = [*by, "source"]
    return table[[*first, *table.columns.drop(first)]].reset_index(drop=True)


def for_reading(table: pd.DataFrame, formats: Mapping[str, str]) -> pd.DataFrame:
    """Cells as text, with each spread after its mean and no key repeated from the row above."""
    cells = {}
    for name in table:
        if name.endswith(SPREAD) and name.removesuffix(SPREAD) in table:
            continue
        cells[name] = [_text(value, formats.get(name)) for value in table[name]]
        if name + SPREAD in table:
            spreads = [_text(value, formats.get(name)) for value in table[name + SPREAD]]
            pairs = zip(cells[name], spreads, strict=True)
            cells[name] = [f"{mean} ± {std}" if std else mean for mean, std in pairs]
    shown = pd.DataFrame(cells, dtype=object)
    keys = list(shown)[: list(shown).index("source")] if "source" in shown else []
    repeated = (shown[keys] == shown[keys].shift()).cummin(axis=1)
    shown[keys] = shown[keys].mask(repeated, "")
    return shown


def as_latex(shown: pd.DataFrame) -> str:
    """A table of text as a `tabular`, for a document that loads the package booktabs."""
    numbers = [shown[name].str.fullmatch(r"[-+\d.,%± ]*").all() for name in shown]
    alignment = "".join("r" if number else "l" for number in numbers)
    rows = [map(escaped, row) for row in shown.to_numpy()]
    return tabular(alignment, map(escaped, shown.columns), rows)


def _text(value: Any, pattern: str | None) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if not isinstance(value, Real) or isinstance(value, bool):
        return words(value)
    if pattern is not None:
        return pattern.format(value)
    number = float(value)
    whole = isinstance(value, Integral) or (math.isfinite(number) and abs(number) >= 100)
    return f"{number:,.0f}" if whole else f"{number:.3g}"
