"""Counting people rather than rows, so that a report names nothing that could point to a few.

Rows with the same `id` are one person's. Without an id each row counts as a person, and a column
that looks like names is kept back whole.
"""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import show
from fairbench.core.messages import public
from fairbench.tables.columns import Column
from fairbench.tables.dataset import Dataset

FEW_PEOPLE = 5  # what fewer people share is never named

_MANY_TEXTS, _MANY_TELLING_TEXTS = 50, 12
_STRING_LITERAL = re.compile(r"""(?<!\w)b?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")

Codes = NDArray[np.intp]


def shared_values(values: pd.Series, data: Dataset) -> pd.Index:
    """The values that enough people have. `values` has one for each of the table's rows."""
    if data.ids is not None:
        values = values[~pd.Index(_codes(values) * len(data) + _codes(data.ids)).duplicated()]
    counts = values.value_counts(dropna=False)
    return counts.index[counts.to_numpy() >= FEW_PEOPLE]


def public_values(column: Column, data: Dataset) -> pd.Index:
    """An attribute's `shared_values`; none if it is unprotected and looks like names."""
    values = column.values(data.frame)
    may_name = not column.numeric and column.name not in data.protected
    hidden = may_name and _are_names(_codes(values), column, data)
    return pd.Index([]) if hidden else shared_values(values, data)


def public_texts(texts: Iterable[str], data: Dataset | None) -> dict[str, str]:
    """Each text without its `Private` parts, and without the strings that `show` has quoted in it.

    The names of columns stay, and so do the labels and protected values that many people have.
    """
    allowed = {"'?'"}
    if data is not None:
        columns = [column.values(data.frame) for column in data.space.protected_columns]
        columns += [data.frame[name] for name in (data.target, data.decisions) if name is not None]
        shared = (value for column in columns for value in shared_values(column, data))
        allowed.update(map(show, [*data.frame.columns, *data.space.names, *shared]))

    def unquoted(text: str) -> str:
        return _STRING_LITERAL.sub(lambda match: match[0] if match[0] in allowed else "'…'", text)

    return {text: public(text, unquoted) for text in texts}


def least_rows(data: Dataset) -> int:
    """The size in rows from which any group is sure to hold `FEW_PEOPLE` different people."""
    if data.ids is None:
        return FEW_PEOPLE
    person, cell = _codes(data.ids), _protected_codes(data)
    members = np.bincount(np.unique(cell * len(data) + person) // len(data))
    sizes = np.bincount(person), np.bincount(cell)[members < FEW_PEOPLE]
    most = min(np.sort(rows)[1 - FEW_PEOPLE :].sum() for rows in sizes)
    return max(FEW_PEOPLE, int(most) + 1)


def naming_limit(data: Dataset) -> dict[str, int]:
    """For the settings of a result with groups: their `least_rows`, if the table has an id."""
    return {} if data.ids is None else {"least_rows": least_rows(data)}


def one_row_each(rows: Codes, data: Dataset) -> NDArray[np.bool_]:
    """Which of the rows at these positions are the first of their person."""
    if data.ids is None:
        return np.ones(len(rows), dtype=bool)
    return np.asarray(~data.ids.take(rows).duplicated())


def _are_names(texts: Codes, column: Column, data: Dataset) -> bool:
    """Whether a column of categories looks like people's names.

    It does if it has very many values. With fewer, its values must determine the protected ones,
    and either be rather many, or determine another varied column too.
    """
    if (count := texts.max() + 1) > _MANY_TEXTS:
        return True
    if count < FEW_PEOPLE or not _gives_away(texts, _protected_codes(data)):
        return False
    others = (_codes(c.values(data.frame)) for c in data.space.columns if c is not column)
    varied = (codes for codes in others if codes.max() + 1 >= FEW_PEOPLE)
    return count > _MANY_TELLING_TEXTS or any(_gives_away(texts, codes) for codes in varied)


def _gives_away(texts: Codes, codes: Codes) -> bool:
    """Whether nine in ten texts go with one code alone. Namesakes are the others."""
    example = np.empty(texts.max() + 1, dtype=np.intp)
    example[texts] = codes
    return 10 * len(np.unique(texts[example[texts] != codes])) <= len(example)


def _protected_codes(data: Dataset) -> Codes:
    cells = np.zeros(len(data), dtype=np.intp)
    for column in data.space.protected_columns:
        cells = _codes(cells * len(data) + _codes(column.values(data.frame)))
    return cells


def _codes(values: pd.Series | Codes) -> Codes:
    return np.asarray(pd.factorize(values, use_na_sentinel=False)[0])
