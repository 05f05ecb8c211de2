"""What XGBoost and LightGBM share: how a table reaches their trees, and their `Reader`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairbench.models.estimators import package_of
from fairbench.models.lineage import Features, Unreadable
from fairbench.models.structure.ensembles import Ensemble
from fairbench.models.structure.forms import Floats
from fairbench.models.structure.inputs import Inputs, Parts
from fairbench.models.structure.links import Link
from fairbench.models.structure.reader import Columns, Reader
from fairbench.models.structure.readers.sums import summed
from fairbench.models.structure.splits import FittedTree, Splits, check_nodes, split_on
from fairbench.tables.columns import decode


class Boosted(NamedTuple):
    """A booster's trees, and all that `summed` takes.

    Attributes:
        sets: the categories that go left at each split by a set, in the order of its numbers.
        categorical: the features that are split by sets.
        categories: from a frame, the categories that it numbers for each column of that dtype.
        seen: from a feature's number and `Inputs`, its values as the trees compare them.
        missing: for some features, the number that counts as missing.
        whole: how it makes a category of a number.
        narrowed: the kinds of dtype of which it makes float32, if they are an array's.
        sparse_missing: whether the zeros that a sparse matrix leaves out are missing to it.
    """

    trees: Sequence[FittedTree]
    sets: Sequence[Collection[int]]
    categorical: Collection[int]
    categories: Callable[[pd.DataFrame], Mapping[Any, Sequence[Any]]]
    seen: Callable[[int, Inputs], Floats]
    missing: Mapping[int, float]
    base: Floats
    link: Link
    adds_to: Any = None
    scale: float = 1.0
    error: float = 0.0
    whole: Callable[[Floats], Floats] = np.floor
    narrowed: str = "iu"
    sparse_missing: bool = False


def library_reader(package: str, read: Callable[[Parts], Boosted]) -> Reader:
    """The reader of a library's estimators and its Booster. A subclass may override anything."""

    def ensemble(parts: Parts, columns: Columns) -> Ensemble:
        boosted = read(parts)
        more = {"adds_to": boosted.adds_to, "scale": boosted.scale, "error": boosted.error}
        splits = _splits(boosted, parts, columns)
        return summed(parts, columns, splits, boosted.base, boosted.link, **more)

    return Reader(
        "gradient boosting",
        recognizes=lambda parts: package_of(parts.classifier) == package,
        forms={Ensemble: ensemble},
        used=lambda parts, columns: _used(read(parts), parts, columns),
        ranks=lambda parts, columns: _splits(read(parts), parts, columns).ranks(),
    )


def _splits(boosted: Boosted, parts: Parts, columns: Columns) -> Splits:
    if not boosted.trees:
        raise Unreadable("it has no trees")
    check_nodes(sum(len(tree.feature) for tree in boosted.trees))
    categorical = list(boosted.categorical)
    if sum(np.isin(tree.feature, categorical).sum() for tree in boosted.trees) != len(boosted.sets):
        raise Unreadable("only some of its trees take a column for categories")
    inputs = Inputs.of(replace(parts, taken=partial(_numbered, boosted)), columns)
    # Categories may be any whole numbers. Those that no split names share one last place.
    named = pd.Index(sorted(set().union(*boosted.sets)), dtype=float)
    sets = np.zeros((len(boosted.sets), len(named) + 1), dtype=bool)
    for row, categories in zip(sets, boosted.sets, strict=True):
        row[named.get_indexer(list(categories))] = True
    values = {}
    for number in split_on(boosted.trees):
        seen = boosted.seen(number, inputs)
        seen[seen == boosted.missing.get(number)] = np.nan
        if number in boosted.categorical:
            places = named.get_indexer(boosted.whole(seen) + 0.0) % (len(named) + 1)
            seen = np.where(np.isnan(seen), np.nan, places)
        values[number] = inputs.features[number].column, seen
    return Splits(boosted.trees, values, sets, frozenset(categorical))


def _numbered(boosted: Boosted, values: Any) -> Any:
    """A frame with codes in place of its categories. Some arrays become float32."""
    if isinstance(values, np.ndarray) and values.dtype.kind in boosted.narrowed:
        return values.astype(np.float32)
    if isinstance(values, pd.DataFrame):
        values = values.copy(deep=False)
        for name, categories in boosted.categories(values).items():
            codes = values[name].cat.set_categories(categories).cat.codes
            values[name] = codes.where(codes >= 0).astype(np.float32)
    return values


def _used(boosted: Boosted, parts: Parts, columns: Columns) -> Features:
    """The features that are split on. A category and the missing number are values apart."""
    features, used = parts.features(columns), []
    casts = {} if parts.steps else parts.estimator.casts
    ends = {end for categories in boosted.sets for each in categories for end in (each, each + 1)}
    ends.add(-1)
    zero = 0 if boosted.sparse_missing and _is_given_sparse(parts, columns) else None
    for number in split_on(boosted.trees) if boosted.trees else ():
        apart = [boosted.missing.get(number), zero]
        apart += ends if number in boosted.categorical else ()
        if casts and (cast := casts.get(parts.model.columns[number])):
            apart += cast.categories or ()
        used.append(features[number].turning(apart))
    return used


def _is_given_sparse(parts: Parts, columns: Columns) -> bool:
    row = decode(columns, np.zeros((1, len(columns)), dtype=np.intp), parts.model.columns)
    return bool(parts.steps) and not isinstance(parts.transform(row), np.ndarray)


def category_columns(frame: pd.DataFrame) -> list[Any]:
    """The names of the columns whose dtype is category."""
    return [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
