"""Cutting a column into a few bins."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.tables.columns import Column, as_numbers


def binned(column: Column, frame: pd.DataFrame, most: int) -> NDArray[np.intp]:
    """Each row's bin, from 0 to under `most`; a missing number has the extra bin `most`.

    Numbers are cut at quantiles, in order. A value that fills several quantiles, as 0 does among
    capital gains, takes one bin and leaves the rest to the other values. Of categories, the
    commonest have a bin each and the others share the last.
    """
    values = column.values(frame)
    if not column.numeric:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        rank = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
        return np.asarray(np.minimum(rank[codes], most - 1))
    numbers = as_numbers(values)
    distinct, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    cuts, start = [], 0
    for left in range(most, 1, -1):
        if len(distinct) - start < 2:
            break
        reached = np.cumsum(counts[start:])
        nearest = int(np.abs(reached[:-1] - reached[-1] / left).argmin())
        start += 1 if len(reached) <= left else nearest + 1
        cuts.append(distinct[start])
    return np.where(np.isnan(numbers), most, np.searchsorted(cuts, numbers, side="right"))
