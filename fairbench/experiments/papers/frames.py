"""The tables of exhibits: means and spreads over seeds, beside the published numbers."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.wording import words
from fairbench.experiments.latex import escaped, tabular

OURS, EARLIER, RECORDED, PUBLISHED = "this run", "earlier run", "recorded", "published"
SPREAD = "_std"
_LINE = 116  # characters, beyond which the renderer leaves columns out

# Runs by their source: any of OURS, EARLIER and RECORDED, in that order.
Runs = Mapping[str, pd.DataFrame]


def spread(runs: pd.DataFrame, by: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """For each group, the mean of each column and, named `column_std`, its standard deviation."""
    groups = runs.groupby(list(by), sort=False, dropna=False)[list(columns)]
    both = groups.mean().join(groups.std().add_suffix(SPREAD))
    return both[[name + end for name in columns for end in ("", SPREAD)]].reset_index()


def mean_interval(runs: pd.DataFrame, by: Sequence[str], column: str) -> pd.DataFrame:
    """For each group, a column's mean and its 95% t interval over the seeds, or folds.

    A seed's runs in a group, such as those on several subjects, are averaged first.
    """
    from scipy.special import stdtrit

    seeds = runs.groupby([*by, "seed" if "seed" in runs else "fold"], sort=False)[column].mean()
    groups = seeds.groupby(list(by), sort=False)
    mean, margin = groups.mean(), groups.sem() * stdtrit(groups.count() - 1, 0.975)
    return pd.DataFrame({column: mean, "lower": mean - margin, "upper": mean + margin})


def matching(runs: Runs, by: Sequence[str], other: pd.DataFrame) -> pd.DataFrame:
    """The rows of `other` for the groups of the first source, so that a part shows as a part."""
    return next(iter(runs.values()))[list(by)].drop_duplicates().merge(other)


def alike(runs: Runs, by: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Of each source, only the groups that the first source has. One with none is left out."""
    shared = {source: matching(runs, by, frame) for source, frame in runs.items()}
    return {source: frame for source, frame in shared.items() if len(frame)}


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


def keys_of(table: pd.DataFrame) -> list[str]:
    """The columns that name a row: those up to `source`, or else the text at the table's left."""
    if "source" in table:
        return list(table.loc[:, :"source"])
    return list(takewhile(lambda name: not pd.api.types.is_numeric_dtype(table[name]), table))


def for_reading(
    table: pd.DataFrame,
    formats: Mapping[str, str],
    blanks: Mapping[str, str],
    unlike: Mapping[str, pd.Series],
) -> pd.DataFrame:
    """Cells as text, with each spread after its mean and no key repeated from the row above.

    A source is named in the column `source`, or else begins the names of its columns.

    Args:
        blanks: why a column lacks a value; under "published NAME", why the paper's does.
        unlike: for a source, the rows in which its values get an asterisk.
    """
    sources = table.get("source", pd.Series(OURS, table.index))
    cells = {}
    for name in table:
        if name.endswith(SPREAD) and name.removesuffix(SPREAD) in table:
            continue
        whose = next((s for s in ("earlier", RECORDED, PUBLISHED) if name.startswith(f"{s} ")), "")
        measure = name.removeprefix(whose).strip()
        text = partial(number, pattern=formats.get(measure))
        shown = table[name].astype(object).map(text)
        if name + SPREAD in table:
            spreads = table[name + SPREAD].map(text)
            shown = shown.where(spreads == "", shown + " ± " + spreads)
        for source, rows in unlike.items():
            theirs = sources == source if name == "source" else whose == source
            shown = shown.mask(rows & theirs & (shown != ""), shown + "*")
        ours = blanks.get(measure, "not run" if whose else "undefined")
        papers = blanks.get(f"{PUBLISHED} {measure}", "not given")
        why = np.where((sources == PUBLISHED) | (whose == PUBLISHED), papers, ours)
        cells[name] = shown.where(shown != "", why)
    readable = pd.DataFrame(cells, dtype=object)
    keys = keys_of(table)[:-1]
    repeated = (readable[keys] == readable[keys].shift()).cummin(axis=1)
    readable[keys] = readable[keys].mask(repeated, "")
    return readable


def in_bands(shown: pd.DataFrame, keys: list[str]) -> list[pd.DataFrame]:
    """A table of text, cut into as many as it takes to fit a terminal. Each has the keys."""
    widths = {name: 2 + max([len(name), *map(len, shown[name])]) for name in shown}
    bands: list[list[str]] = [keys]
    for name in shown.columns.drop(keys):
        if sum(widths[each] for each in [*bands[-1], name]) > _LINE and bands[-1] != keys:
            bands.append(keys)
        bands[-1] = [*bands[-1], name]
    return [shown[band] for band in bands]


def as_latex(shown: pd.DataFrame) -> str:
    """A table of text as a `tabular`, for a document that loads the package booktabs."""
    numbers = [shown[name].str.fullmatch(r"[-+\d.,%± *]+").any() for name in shown]
    alignment = "".join("r" if numeric else "l" for numeric in numbers)
    rows = [map(escaped, row) for row in shown.to_numpy()]
    return tabular(alignment, map(escaped, shown.columns), rows)


def number(value: Any, pattern: str | None) -> str:
    """A cell as text; a missing one is empty."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if not isinstance(value, Real) or isinstance(value, bool):
        return words(value)
    if pattern is not None:
        return pattern.format(value)
    real = float(value)
    whole = isinstance(value, Integral) or (math.isfinite(real) and abs(real) >= 100)
    return f"{real:,.0f}" if whole else f"{real:.3g}"
