"""Training rows: swapping them into a Dataset, and choosing some without losing a category."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.tables.columns import is_numeric
from fairbench.tables.dataset import Dataset, favorable_labels
from fairbench.tables.splitting import by_person

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Positions = NDArray[np.intp]

_MOST_CODES = 32  # a numeric column of so few values may be one-hot encoded by the user's steps


def with_rows(data: Dataset, features: pd.DataFrame, labels: Any = None) -> Dataset:
    """Other rows, numbered from 0, under the space, bands and favorable label of `data`."""
    other = copy.copy(data)
    vars(other).pop("hash", None)
    other.frame = features.reset_index(drop=True)
    vars(other).pop("_target_as_given", None)
    other.ignore, other.decisions = [], None
    if labels is None:
        other.target = None
    else:
        other.frame[data.target] = np.asarray(labels)
    return other


def labels_of(data: Any) -> NDArray[Any]:
    """The labels of a Dataset or Corpus in a plain array, as scikit-learn takes them."""
    return np.asarray(pd.Series(data.labels.tolist()).to_numpy())


def labeled(data: Dataset) -> Dataset:
    """The rows that have a label: their features, labels and ids."""
    known = data.with_rows(data.frame[data.target].notna().to_numpy())
    rows = with_rows(data, known.features, labels_of(known))
    if known.ids is not None:
        rows.frame[data.id], rows.ignore = known.ids.to_numpy(), [data.id]
    return rows


def is_favorable(labels: Any, data: Dataset) -> Bools:
    """Which of the labels are favorable."""
    return np.asarray(pd.Series(labels).isin(favorable_labels(data)).to_numpy(dtype=bool))


def last_of_their_kind(data: Dataset, kept: Bools) -> Bools:
    """A row for each category and label that the `kept` rows lack.

    An encoder that never saw a category may refuse it later, so these rows are trained on too.
    """
    needed = np.zeros(len(data), dtype=bool)
    for _, column in data.frame.drop(columns=data.ignore).items():
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        if not is_numeric(column) or len(distinct) <= _MOST_CODES:
            if 2 * len(distinct) > len(data) > 2 * _MOST_CODES:  # names or free text
                continue
            first = np.unique(codes, return_index=True)[1]
            needed[first[np.bincount(codes[kept | needed], minlength=len(distinct)) == 0]] = True
    return needed


def resampled(data: Dataset, weights: Floats, rng: np.random.Generator) -> Positions:
    """Rows repeated in proportion to their weights, by systematic sampling.

    Each row, and each set of rows of equal weight, gets its exact share to within one copy.
    """
    order = rng.permutation(len(data))
    order = order[np.argsort(weights[order], kind="stable")]
    reached = np.floor(np.cumsum(weights[order] / weights.mean()) + rng.random()).astype(np.intp)
    copies = np.empty(len(data), dtype=np.intp)
    copies[order] = np.diff(reached, prepend=0)
    copies += last_of_their_kind(data, copies > 0)
    return rng.permutation(np.repeat(np.arange(len(data)), copies))


def folds(strata: NDArray[Any], count: int, rng: np.random.Generator) -> Positions:
    """Each row's fold, with every stratum spread evenly over the folds."""
    order = rng.permutation(len(strata))
    fold = np.empty(len(strata), dtype=np.intp)
    fold[order[np.argsort(strata[order], kind="stable")]] = np.arange(len(strata)) % count
    return fold


def folds_by_person(
    data: Dataset, strata: NDArray[Any], count: int, rng: np.random.Generator
) -> Positions:
    """As `folds`, with the rows of one id in one fold."""
    first, person = by_person(data.ids, len(data))
    if len(first) < count:
        problem = f"{count} folds take as many people, and data has {len(first)}. Check "
        raise InputError(problem, Parameter("id"), ".")
    return folds(strata[first], count, rng)[person]
