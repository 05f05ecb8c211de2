"""A random forest's probabilities on several cores, without scikit-learn's fixed cost a call."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.models.pipelines import last_step, plain_numbers, transformed

_ROWS_PER_THREAD, _MOST_THREADS = 500, 8


def forest_scores(estimator: Any, rows: Any) -> NDArray[np.floating]:
    """`predict_proba` of a forest, or of a Pipeline that ends in one, the same to the bit.

    scikit-learn hands each tree to joblib, which for 100 trees takes 10 ms a call however few the
    rows. Sparse rows, gaps and anything that it would refuse are still left to it.
    """
    forest, rows = last_step(estimator), transformed(estimator, rows)
    if (numbers := plain_numbers(forest, rows, np.float32)) is None:
        return np.asarray(forest.predict_proba(rows))
    numbers = np.ascontiguousarray(numbers)
    parts = min(os.cpu_count() or 1, _MOST_THREADS, len(numbers) // _ROWS_PER_THREAD)
    if parts < 2:
        return _mean_vote(forest, numbers)
    first, *others = np.array_split(numbers, parts)
    with ThreadPoolExecutor(len(others)) as pool:
        votes = pool.map(partial(_mean_vote, forest), others)
        return np.concatenate([_mean_vote(forest, first), *votes])


def _mean_vote(forest: Any, numbers: NDArray[np.float32]) -> NDArray[np.floating]:
    total = np.zeros((len(numbers), forest.n_classes_))
    votes = np.empty_like(total)
    for tree in forest.estimators_:
        leaves = tree.tree_.apply(numbers)
        total += tree.tree_.value[:, 0].take(leaves, axis=0, out=votes, mode="clip")
    return total / len(forest.estimators_)
