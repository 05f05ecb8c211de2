"""From a table's features, and what the user says of them, to the attributes of its space."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from fairbench.core.errors import InputError, show, unknown
from fairbench.core.messages import bare
from fairbench.tables.columns import (
    Column,
    as_names,
    check_single_values,
    observed_column,
    one_hot_column,
    stated_column,
)
from fairbench.tables.dummies import dummy_sets


def attributes(
    features: pd.DataFrame,
    protected: Collection[Hashable],
    categorical: Sequence[Hashable],
    levels: Mapping[Any, Iterable[Any]],
    one_hot: Mapping[Any, Sequence[Hashable]] | None,
) -> list[Column]:
    """The attributes, in the order of their first columns. With `one_hot=None`, one a column."""
    sets = {name: as_names(parts) for name, parts in (one_hot or {}).items()}
    for name in sets:
        if name in features:
            raise InputError(
                bare("one_hot"), f" names {show(name)}, which is also a column. Choose a new name."
            )
    rest = features.drop(columns=[part for parts in sets.values() for part in parts])
    for role, names in (("categorical", categorical), ("levels", levels)):
        for name in names:
            if name not in rest:
                raise unknown(f"feature for {role} named", name, rest)
    for _, values in rest.items():
        check_single_values(values)
    if one_hot is not None:
        for name, parts in dummy_sets(rest, protected).items():
            if name not in sets and not any(part in levels for part in parts):
                sets[name] = parts

    def attribute(name: Hashable) -> Column:
        if name in sets:
            return one_hot_column(features, name, sets[name])
        if name in levels:
            return stated_column(features[name], levels[name], categorical=name in categorical)
        return observed_column(features[name], categorical=name in categorical)

    owner = {part: name for name, parts in sets.items() for part in parts}
    return [attribute(name) for name in dict.fromkeys(owner.get(part, part) for part in features)]


def attributes_named(names: Iterable[Hashable], columns: Sequence[Column]) -> list[Hashable]:
    """The attributes that some names stand for: their own, or that of one of their columns."""
    owner = {part: column.name for column in columns for part in (*column.parts, column.name)}
    for name in names:
        if not pd.api.types.is_hashable(name) or name not in owner:
            raise unknown("protected column", name, owner)
    return list(dict.fromkeys(owner[name] for name in names))
