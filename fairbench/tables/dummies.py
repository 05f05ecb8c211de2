"""Finding dummy columns: 0/1 columns that together hold one attribute.

A set's columns never have two 1s in a row. In a *full* set every row has one; otherwise a level
was dropped, as by `drop_first=True`. Rare flags also seldom meet, so a set needs more evidence:
a shared prefix, as `get_dummies` gives, or rows enough that chance does not explain it.
"""

import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

_SEPARATOR = r"[\W_]"
_NO_ATTRIBUTE = ("is", "has", "was", "had")  # is_male and is_pregnant never meet, yet are two
# How seldom chance may explain a set: all columns of a prefix, or a run that was picked from many.
_CHANCE_OF_PREFIX, _CHANCE_OF_RUN = 1e-2, 1e-8
_MOST_CODES = 10  # a column of more numbers is a quantity


def dummy_sets(features: pd.DataFrame, protected: Collection[Any]) -> dict[Hashable, list[Any]]:
    """The attributes that are spread over several columns, each with those columns.

    An attribute that is also there as one column, `sex` beside `sex_M`, has that column's name.
    """
    flags = _Flags(features)
    found: dict[Hashable, list[Any]] = {}
    for prefix, names in _by_prefix(flags.ones).items():
        free = [name for name in names if name in flags.ones]
        if free and prefix in features and (parts := _dummies_of(features, prefix, free)):
            found[prefix] = [prefix, *flags.claim(parts)]
            flags.claim([prefix])
        elif len(free) > 1 and flags.are_one(free, _CHANCE_OF_PREFIX):
            found[_name(free, {*features, *found})] = flags.claim(free)
    # What is left may lack a prefix, or share it with other columns, but stands side by side.
    rest = [name for name, ones in flags.ones.items() if 0 < ones.bit_count() < len(features)]
    while rest:
        run = list(flags.leading_run(rest))
        if len(run) > 1 and flags.are_one(run, _CHANCE_OF_RUN, protected):
            found[_name(run, {*features, *found})] = run
            del rest[: len(run)]
        else:
            del rest[0]
    return found


class _Flags:
    """A table's 0/1 columns that no set has claimed, each as one integer with a bit a row."""

    def __init__(self, features: pd.DataFrame) -> None:
        self._rows = len(features)
        self.ones = {
            name: int.from_bytes(np.packbits(column.to_numpy(dtype=bool)).tobytes())
            for name, column in features.items()
            if _is_flag(column)
        }

    def claim(self, names: list[Any]) -> list[Any]:
        for name in names:
            self.ones.pop(name, None)
        return names

    def leading_run(self, names: Sequence[Any]) -> Iterator[Any]:
        """The first columns, for as long as no row has two 1s."""
        taken = 0
        for name in names:
            if taken & self.ones[name]:
                return
            taken |= self.ones[name]
            yield name

    def are_one(self, names: Sequence[Any], chance: float, protected: Collection[Any] = ()) -> bool:
        """Whether the columns hold one attribute, with a risk under `chance` of a coincidence."""
        if len(list(self.leading_run(names))) < len(names):
            return False
        counts = [self.ones[name].bit_count() for name in names]
        full, prefix = sum(counts) == self._rows, _prefix(names)
        if full and prefix:
            return True
        named = prefix and prefix.casefold() not in _NO_ATTRIBUTE
        related = full or named or all(name in protected for name in names)
        return bool(related) and self._chance(counts) < chance

    def _chance(self, counts: Sequence[int]) -> float:
        """The probability that independent columns with so many 1s never meet in a row."""
        free, log_chance = self._rows, 0.0
        for count in counts:
            log_chance += _log_arrangements(free, count) - _log_arrangements(self._rows, count)
            free -= count
        return math.exp(log_chance)


def _log_arrangements(rows: int, ones: int) -> float:
    return math.lgamma(rows + 1) - math.lgamma(rows - ones + 1)


def _is_flag(column: pd.Series) -> bool:
    if column.dtype.kind not in "biuf" and column.dtype != object:
        return False
    values = column.to_numpy()
    if values.dtype == object:
        return bool(column.iloc[:1].isin([0, 1]).all() and column.isin([0, 1]).all())
    return bool(((values == 0) | (values == 1)).all())


def _by_prefix(names: Collection[Any]) -> dict[str, list[str]]:
    """The names under each of their beginnings that a separator ends, the shortest first."""
    groups = defaultdict(list)
    for name in (name for name in names if isinstance(name, str)):
        for separator in re.finditer(_SEPARATOR, name):
            groups[name[: separator.start()]].append(name)
    return {prefix: groups[prefix] for prefix in sorted(groups, key=len) if prefix}


def _prefix(names: Sequence[Any]) -> str:
    """The words that all names begin with: "race" for race_White, race=White or R's raceWhite."""
    if not all(isinstance(name, str) for name in names):
        return ""
    shared: str = os.path.commonprefix(names)  # noqa: RUF071 - these are no paths
    if shared[-1:].islower() and all(name[len(shared) :][:1].isupper() for name in names):
        return shared
    whole_words = re.match(rf"(?s)(.*[^\W_]){_SEPARATOR}", shared)
    return whole_words[1] if whole_words else ""


def _name(parts: Sequence[Any], taken: Collection[Any]) -> str:
    prefix = _prefix(parts)
    fitting = prefix and prefix.casefold() not in _NO_ATTRIBUTE
    name = prefix if fitting else "/".join(map(str, parts))
    while name in taken:
        name += "*"
    return name


def _dummies_of(features: pd.DataFrame, source: str, names: Sequence[str]) -> list[str]:
    """Those of some 0/1 columns that are 1 for just one value of the column `source`."""
    column = features[source]
    codes, values = pd.factorize(column, use_na_sentinel=False)
    if len(values) > (_MOST_CODES if column.dtype.kind in "iufmM" else len(column) // 2):
        return []
    flags = {name: features[name].to_numpy(dtype=bool) for name in names}
    return [name for name, ones in flags.items() if (ones == (codes == codes[ones.argmax()])).all()]
