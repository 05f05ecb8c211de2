"""Categories that a Pipeline's encoder does not know.

It may ignore them without any error, which hides a protected column from the classifier.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.models.lineage import input_positions, stock_name
from fairbench.tables.space import Space

_MOST_LEVELS = 256  # of one column that are compared


def unknown_categories(estimator: Any, names: Sequence[Hashable], space: Space) -> Iterator[str]:
    """Notes on the table's values that the estimator's encoders were not fitted on.

    A column whose values they know only under another spelling or type is refused.
    """
    places = {name: place for place, name in enumerate(space.names)}
    for name, categories in _encoded(estimator, list(names)):
        if name not in places:
            continue
        levels = space.columns[places[name]].levels.iloc[:_MOST_LEVELS].tolist()
        values, known = [value for value in levels if not pd.isna(value)], set(categories.tolist())
        if len(values) < len(levels) and "?" in known and not pd.isna(categories).any():
            yield (
                f"The model knows '?' in {show(name)}, but the table has missing values there, "
                "as which a file's '?' is read. To audit what it was fitted on, fillna('?')."
            )
        if not (unseen := [value for value in values if value not in known]):
            continue
        protected = places[name] in space.protected
        if len(unseen) == len(values):
            if protected or not {*map(_folded, known)}.isdisjoint(map(_folded, values)):
                raise InputError(
                    f"The model knows {show(name)} as {listing(categories, 4)}, but the table has "
                    f"{listing(values, 4)}. Give the column the spelling and type that the model "
                    "was fitted on."
                )
        elif protected:
            yield (
                f"The model was not fitted on the value {listing(unseen, 4)} of {show(name)}, so "
                "it decides that as an unknown category."
            )


def _encoded(step: Any, names: list[Hashable]) -> Iterator[tuple[Hashable, Any]]:
    """The columns that reach an encoder unchanged, each with the categories that it knows."""
    kind = stock_name(step)
    if kind == "Pipeline":
        for _, inner in step.steps:
            yield from _encoded(inner, names)
            imputes = stock_name(inner) == "SimpleImputer" and not inner.add_indicator
            if inner not in (None, "passthrough") and not imputes:
                break
    elif kind.endswith("SearchCV"):
        yield from _encoded(getattr(step, "best_estimator_", None), names)
    elif getattr(step, "n_features_in_", None) != len(names):
        return
    elif kind == "ColumnTransformer":
        taken = input_positions(step)
        for branch, inner, _ in step.transformers_:
            yield from _encoded(inner, [names[position] for position in taken[branch]])
    elif kind in ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"):
        yield from zip(names, step.categories_, strict=True)


def _folded(value: Any) -> str:
    return str(value).strip().casefold().removesuffix(".0").lstrip("0")
