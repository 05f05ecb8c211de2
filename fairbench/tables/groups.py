"""The groups of a table: the combinations of protected values that occur."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, listing
from fairbench.core.wording import words
from fairbench.tables.columns import in_order
from fairbench.tables.dataset import Dataset
from fairbench.tables.limits import MOST_GROUPS
from fairbench.tables.spelling import folded

_ANSWERS = ("yes", "no", "y", "n", "true", "false", "none", "other", "unknown", "low", "high")


@dataclass(frozen=True)
class Grouping:
    """Which group each row is in.

    Attributes:
        keys: the groups, as `groupby` would index them. A missing value forms a group too.
        member: for each row, the position of its group in `keys`.
    """

    keys: pd.Index
    member: NDArray[np.intp]

    @classmethod
    def of(cls, data: Dataset) -> Self:
        values = data.groups.reset_index(drop=True)
        # An index cannot hold half-precision floats.
        values = values.astype(dict.fromkeys(values.select_dtypes("float16"), "float32"))
        member = np.zeros(len(values), dtype=np.intp)
        for _, column in values.items():
            which, distinct = pd.factorize(column)
            rank = pd.Index(in_order(pd.Series(distinct))).get_indexer(distinct)
            combined = member * (len(rank) + 1) + np.append(rank, len(rank)).take(which)
            member = pd.factorize(combined, sort=True)[0]
        if (count := member.max() + 1) > MOST_GROUPS:
            raise InputError(
                f"The values of {listing(data.protected)} form {count:,} groups; the limit is "
                f"{MOST_GROUPS:,}. Protect fewer columns at once, or columns of fewer values."
            )
        example = np.empty(count, dtype=np.intp)
        example[member] = np.arange(len(member))
        keys = values.take(example)
        one = keys.shape[1] == 1
        return cls(pd.Index(keys.iloc[:, 0]) if one else pd.MultiIndex.from_frame(keys), member)

    def count(self, rows: NDArray[Any] | slice = slice(None)) -> NDArray[Any]:
        """How many of `rows`, given as positions or as a mask, are in each group."""
        return np.bincount(self.member[rows], minlength=len(self.keys))


def group_names(keys: pd.Index) -> list[str]:
    """Groups for reading. A value stands without its column only if it is alone and says enough.

    >>> group_names(pd.MultiIndex.from_tuples([("yes", "no")], names=["married", "veteran"]))
    ['married=yes, veteran=no']
    >>> group_names(pd.Index(["Female", None], name="sex"))
    ['Female', 'sex=(missing)']
    """

    def named(column: Any, value: Any) -> str:
        text = words(value)
        is_word = isinstance(value, str) and text.strip()[:1].isalpha()
        is_word = is_word and folded(text) not in _ANSWERS and not any(map(str.isdigit, text))
        text = f"“{text}”" if ", " in text and not alone else text
        is_dummy = text.startswith(f"{column}_")
        return text if column is None or is_dummy or (is_word and alone) else f"{column}={text}"

    alone = keys.nlevels == 1
    rows = zip(*map(keys.get_level_values, range(keys.nlevels)), strict=True)
    return [", ".join(map(named, keys.names, row)) for row in rows]
