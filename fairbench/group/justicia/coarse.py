"""The coarse linear model that the original Justicia verifies in place of the trained one."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairbench.models.structure.forms import WeightedSum
from fairbench.tables.columns import Column, as_numbers


def coarsened(
    model: WeightedSum, columns: Sequence[Column], rows: NDArray[np.int32], bins: int, scale: int
) -> WeightedSum:
    """Numbers in equal-width bins, each weighing its rows' mean, and weights cut to integers.

    As after min-max scaling, a numeric or two-valued column's first level weighs nothing. A gap is
    a bin of its own. A tie is favorable, where the original gives it to class 1.
    """
    terms, offset = [], model.offset
    for column, own, codes in zip(columns, model.terms, rows.T, strict=True):
        if column.numeric or len(own) == 2:
            offset, own = offset + own[0], own - own[0]
        if column.numeric and len(own) > 2:
            values = as_numbers(column.levels)
            finite = np.isfinite(values)
            edges = np.histogram_bin_edges(values[finite], bins)[1:-1]
            which = np.where(finite, np.searchsorted(edges, values), bins)
            sizes = np.bincount(which[codes], minlength=bins + 1)
            own = (np.bincount(which[codes], own[codes], bins + 1) / np.maximum(sizes, 1))[which]
        terms.append(own)
    largest = max(abs(offset), *(np.abs(own).max() for own in terms)) or 1.0
    whole = [np.trunc(own / largest * scale) for own in terms]
    return WeightedSum(whole, float(np.trunc(offset / largest * scale)) + 0.5, 0.0, model.labels)
