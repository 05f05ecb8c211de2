"""Giving an estimator a table's values as it was fitted on them.

A file loses dtypes, and two readers differ on padding and on what is missing. An encoder may then
ignore a value without any error, which hides a protected column from the classifier.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Message, Parameter, Private
from fairbench.models.booster_files import xgboost_categories
from fairbench.models.estimators import derives_from
from fairbench.models.lineage import input_positions, stock_name, unwrap
from fairbench.tables.cells import PANDAS_MISSING
from fairbench.tables.dataset import Dataset
from fairbench.tables.spelling import folded

_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")


class _Expected(NamedTuple):
    """What a fitted step takes a column for: one of `categories`, or else a number."""

    name: Hashable
    categories: list[Any] | None = None
    as_dtype: bool = False  # whether the categories must be the column's dtype


@dataclass(frozen=True, eq=False)
class Cast:
    """How one column becomes what the model was fitted on.

    Attributes:
        renamed: the model's value for each one that the table writes otherwise. The key None
            stands for a missing value.
        categories: the dtype's categories, if the model needs that dtype.
    """

    renamed: dict[Any, Any]
    categories: list[Any] | None = None

    def __call__(self, values: pd.Series) -> pd.Series:
        codes, distinct = pd.factorize(values)  # a missing value has the code -1, the last
        given = [self.renamed.get(value, value) for value in distinct.tolist()]
        given.append(self.renamed.get(None, np.nan))
        if self.categories is None:
            cells = pd.Series(np.array(given, dtype=object)[codes], values.index, dtype=object)
            return cells if any(isinstance(each, str) for each in given) else cells.infer_objects()
        codes = pd.Index(self.categories, dtype=object).get_indexer(given)[codes]
        return pd.Series(pd.Categorical.from_codes(codes, self.categories), values.index)


def fitted_values(
    estimator: Any, names: Sequence[Hashable], data: Dataset
) -> tuple[dict[Hashable, Cast], list[str]]:
    """The casts that the estimator's columns need, and notes on values that it has never seen.

    A column that it knows only by other values is refused.
    """
    casts, notes = {}, []
    protected = {part for column in data.space.protected_columns for part in column.parts}
    levels = {column.name: column.levels for column in data.space.columns}
    for name, categories, as_dtype in _expected(estimator, list(names), data):
        column = data.frame[name]
        if categories is None and column.dtype.kind != "O":
            continue
        values = list(dict.fromkeys([*column.unique().tolist(), *levels.get(name, ())]))
        if categories is None:
            renamed = _numbers(values)
        else:
            renamed = _renamed(values, categories)
            given = [renamed.get(value, value) for value in values if not pd.isna(value)]
            notes += _unseen(name, given, categories, protected=name in protected)
        if renamed or as_dtype:
            casts[name] = Cast(renamed, categories if as_dtype else None)
    return casts, notes


def _numbers(values: list[Any]) -> dict[Any, Any]:
    """Numbers for a column of text, if each value is one, or is a word for a missing one."""
    numbers = {value: _number(value) for value in values if not pd.isna(value)}
    unread = {value for value, number in numbers.items() if np.isnan(number)}
    return numbers if unread <= PANDAS_MISSING else {}


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan


def _renamed(values: list[Any], categories: list[Any]) -> dict[Any, Any]:
    """The known category for each value that differs from it only by how a file was read."""
    held, known = ({each for each in side if not pd.isna(each)} for side in (values, categories))
    spare: dict[Any, list[Any]] = {}
    for category in known - held:
        spare.setdefault(_as_read(category), []).append(category)
    renamed = {}
    for value in held - known:
        if len(alike := spare.get(_as_read(value), [])) == 1:
            renamed[value] = alike[0]
        elif _as_read(value) is None:
            renamed[value] = np.nan
    if any(map(pd.isna, values)) and not any(map(pd.isna, categories)):
        words = [word for word in spare.get(None, []) if word not in renamed.values()]
        renamed |= {None: words[0]} if len(words) == 1 else {}
    return renamed


def _as_read(value: Any) -> Any:
    """A value without what depends on the file's reader; None for a word that means missing."""
    text = (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
    if text in PANDAS_MISSING or text == "?":
        return None
    return text if np.isnan(number := _number(text)) else number


def _unseen(name: Hashable, values: list[Any], known: list[Any], *, protected: bool) -> list[str]:
    values = [value for value in values if not pd.isna(value)]
    unseen = list(pd.Index(values, dtype=object).difference(known, sort=False))
    if unseen and len(unseen) == len(set(values)):
        if protected or not {*map(folded, known)}.isdisjoint(map(folded, values)):
            raise InputError(
                f"The model knows {show(name)} as ",
                Private(listing(known, 4)),
                ", but the table has ",
                Private(listing(pd.Series(values).sort_values(key=lambda s: s.map(str)), 4)),
                ". Give the column the spelling and type that the model was fitted on.",
            )
    elif unseen and protected:
        value = Private(listing(unseen, 4))
        rest = f" of {show(name)}, so it decides that as an unknown category."
        return [Message("The model was not fitted on the value ", value, rest)]
    return []


def _expected(model: Any, names: list[Hashable], data: Dataset) -> Iterator[_Expected]:
    """What the first step to read each column expects of it, as far as that step says."""
    steps, final, _ = unwrap(model)
    for step in (*steps, final):
        kind = stock_name(step)
        if kind in ("Pipeline", "FrozenEstimator"):
            yield from _expected(step, names, data)
        elif (categories := _booster_categories(step, names, data)) is not None:
            yield from (_Expected(name, categories.get(name), name in categories) for name in names)
        elif getattr(step, "n_features_in_", None) != len(names):
            return
        elif kind == "ColumnTransformer":
            taken = input_positions(step)
            for branch, inner, _ in step.transformers_:
                yield from _expected(inner, [names[place] for place in taken[branch]], data)
        elif kind in _ENCODERS:
            yield from map(_Expected, names, (known.tolist() for known in step.categories_))
        elif kind in _SCALERS or (kind == "SimpleImputer" and step.strategy in ("mean", "median")):
            yield from map(_Expected, names)
        elif kind == "SimpleImputer" and not step.add_indicator:
            continue  # it passes its columns on as they are
        return


def _booster_categories(
    model: Any, names: list[Hashable], data: Dataset
) -> dict[Hashable, list[Any]] | None:
    """The categories of each column that XGBoost or LightGBM took as such; else None."""
    if derives_from(model, "xgboost", "XGBModel"):
        model = model.get_booster()
    elif derives_from(model, "lightgbm", "LGBMModel"):
        model = model.booster_
    if derives_from(model, "xgboost", "Booster"):
        return _xgboost_categories(model, names, data.frame)
    if derives_from(model, "lightgbm", "Booster"):
        return _lightgbm_categories(model, names, data)
    return None


def _xgboost_categories(
    booster: Any, names: list[Hashable], frame: pd.DataFrame
) -> dict[Hashable, list[Any]]:
    places = [place for place, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    stored, categories = xgboost_categories(booster), {}
    for place in places:
        name, column = names[place], frame[names[place]]
        if place in stored:
            categories[name] = stored[place]
        elif isinstance(column.dtype, pd.CategoricalDtype):
            categories[name] = column.cat.categories.tolist()
        elif column.dtype.kind == "O":
            raise InputError(
                f"The model numbers the categories of {show(name)}, but does not keep their names. "
                "Give that column the category dtype that it was fitted on; Parquet keeps it."
            )
    return categories


def _lightgbm_categories(
    booster: Any, names: list[Hashable], data: Dataset
) -> dict[Hashable, list[Any]]:
    """LightGBM keeps the categories in the order of their columns, but not which those were."""
    if not (stored := booster.pandas_categorical):
        return {}
    dtypes, settings = data.frame.dtypes, booster.params
    typed = {name for name in names if isinstance(dtypes[name], pd.CategoricalDtype)}
    coded = {each.name for each in data.space.columns if not each.numeric and each.name in dtypes}
    coded = {name for name in coded if dtypes[name].kind != "b"}
    declared = settings.get("categorical_column") or settings.get("categorical_feature") or ()
    split_so = {names[place] for place in declared if isinstance(place, int)}
    for chosen in (split_so, typed, split_so | coded, coded):
        if len(columns := [name for name in names if name in chosen]) == len(stored):
            return dict(zip(columns, stored, strict=True))
    raise InputError(
        f"The model was fitted on {len(stored)} columns of categories, and does not say which. "
        "Name those that hold numbers with ",
        Parameter("categorical", "[...]"),
        ".",
    )
