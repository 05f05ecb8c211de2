"""What a scikit-learn Pipeline takes in: the columns that it keeps, the categories that it knows.

Both can hide a protected column from the classifier without any error.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.tables.space import Space

if TYPE_CHECKING:
    from fairbench.models.adapter import Model

_MOST_LEVELS = 256  # of one column that are compared


def kept_columns(model: "Model") -> set[Hashable]:
    """The model's columns, less those that its steps are known to drop."""
    from fairbench.models.structure.forms import Unreadable
    from fairbench.models.structure.inputs import Parts
    from fairbench.models.structure.steps import Feature, Features, trace

    names = model.columns
    features: Features = [Feature(position) for position in range(len(names))]
    step = None
    try:
        for step in _flat(Parts.of(model).steps):
            features = trace(step, features)
    except Unreadable:  # from here on, any column may count
        if _is(step, "ColumnTransformer"):
            features = [features[position] for _, taken in _branches(step) for position in taken]
    return {names[feature.column] for feature in features}


def unknown_categories(estimator: Any, names: Sequence[Hashable], space: Space) -> Iterator[str]:
    """Doubts about values that an encoder does not know, and so would pass over in silence.

    A column whose values it knows under another spelling or type only is refused.
    """
    places = {name: place for place, name in enumerate(space.names)}
    for name, categories in _encoded(estimator, list(names)):
        if name not in places:
            continue
        levels = space.columns[places[name]].levels.iloc[:_MOST_LEVELS].tolist()
        values, known = [value for value in levels if not pd.isna(value)], set(categories.tolist())
        if len(values) < len(levels) and "?" in known and not pd.isna(categories).any():
            yield (
                f"The model knows '?' in {show(name)} and no gaps, but the table has gaps there, "
                "as which a file's '?' is read. To audit what it was fitted on, fillna('?')."
            )
        if not (strange := [value for value in values if value not in known]):
            continue
        protected = places[name] in space.protected
        if len(strange) == len(values):
            if protected or not {*map(_folded, known)}.isdisjoint(map(_folded, values)):
                raise InputError(
                    f"The model knows {show(name)} as {listing(categories, 4)}, but the table has "
                    f"{listing(values, 4)}. Give the column the spelling and type that the model "
                    "was fitted on."
                )
        elif protected:
            yield (
                f"The model was not fitted on the value {listing(strange, 4)} of {show(name)}, so "
                "it decides that as an unknown category."
            )


def _encoded(step: Any, names: list[Hashable]) -> Iterator[tuple[Hashable, Any]]:
    """The columns that reach an encoder unchanged, each with the categories that it knows."""
    if _is(step, "Pipeline"):
        first, *later = [own for _, own in step.steps if own not in (None, "passthrough")] or [None]
        yield from _encoded(first, names)
        imputed = _is(first, "SimpleImputer") and not first.add_indicator
        if imputed and later and _is(later[0], "OneHotEncoder", "OrdinalEncoder"):
            yield from _encoded(later[0], names)
    elif _is(step, "GridSearchCV", "RandomizedSearchCV"):
        yield from _encoded(getattr(step, "best_estimator_", None), names)
    elif getattr(step, "n_features_in_", None) != len(names):
        return
    elif _is(step, "ColumnTransformer"):
        for inner, taken in _branches(step):
            yield from _encoded(inner, [names[position] for position in taken])
    elif _is(step, "OneHotEncoder", "OrdinalEncoder", "TargetEncoder"):
        yield from zip(names, step.categories_, strict=True)


def _branches(step: Any) -> Iterator[tuple[Any, Sequence[int]]]:
    """A ColumnTransformer's transformers, each with the positions of the columns that it takes."""
    for name, inner, _ in step.transformers_:
        if not (isinstance(inner, str) and inner == "drop"):
            yield inner, step._transformer_to_input_indices[name]


def _flat(steps: Sequence[Any]) -> Iterator[Any]:
    for step in steps:
        yield from _flat([inner for _, inner in step.steps]) if _is(step, "Pipeline") else [step]


def _is(step: Any, *kinds: str) -> bool:
    return type(step).__name__ in kinds and type(step).__module__.startswith("sklearn.")


def _folded(value: Any) -> str:
    return str(value).strip().casefold().removesuffix(".0").lstrip("0")
