"""Pairing a Series with rows by its index, as pandas does, rather than by position."""

from typing import Any

import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter


def aligned(values: Any, index: pd.Index, what: str | Parameter) -> Any:
    """A Series or DataFrame in the order of `index`; anything else as it is.

    If its index is the default 0 to n-1 and does not match the rows', it is taken by position. One
    of another length is returned as it is, for the caller to refuse. Give a user's function rows
    with the default index, so that its answer reads the same by index and by position.

    Args:
        values: one for each row.
        index: the rows' index.
        what: the values' name, to begin an error with.

    Example:
        >>> aligned(pd.Series({"b": 2, "a": 1}), pd.Index(["a", "b"]), "labels").tolist()
        [1, 2]
    """
    if not isinstance(values, pd.Series | pd.DataFrame) or len(values) != len(index):
        return values
    if values.index.equals(index):
        return values
    if values.index.is_unique and index.is_unique and values.index.nlevels == index.nlevels:
        positions = values.index.get_indexer(index)
        if (positions >= 0).all():
            return values.take(positions)
    if values.index.equals(pd.RangeIndex(len(index))):
        return values
    raise InputError(
        what,
        " has an index that does not match the rows' one to one. Keep the rows' index, or, if the "
        "order is the same, use .to_numpy().",
    )
