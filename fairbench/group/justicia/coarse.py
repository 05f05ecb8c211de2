"""The coarse linear model that the original Justicia verifies in place of the trained one."""

from collections.abc import Sequence

import numpy as np

from fairbench.models.structure.forms import WeightedSum
from fairbench.tables.columns import Codes, Column, as_numbers


def coarsened(
    model: WeightedSum, columns: Sequence[Column], rows: Codes, bins: int, scale: int
) -> WeightedSum:
    """Numbers in equal-width bins, each weighing its rows' mean, and weights cut to integers.

    As after min-max scaling, a numeric or two-valued column's first level weighs nothing. Missing
    values get their own bin. A tie is favorable, where the original gives it to class 1.
    """
    terms, offset = [], model.offset
    for column, term, codes in zip(columns, model.terms, rows.T, strict=True):
        if column.numeric or len(term) == 2:
            offset, term = offset + term[0], term - term[0]
        if column.numeric and len(term) > 2:
            values = as_numbers(column.levels)
            finite = np.isfinite(values)
            edges = np.histogram_bin_edges(values[finite], bins)[1:-1]
            which = np.where(finite, np.searchsorted(edges, values), bins)
            sizes = np.bincount(which[codes], minlength=bins + 1)
            term = (np.bincount(which[codes], term[codes], bins + 1) / np.maximum(sizes, 1))[which]
        terms.append(term)
    largest = max(abs(offset), *(np.abs(term).max() for term in terms)) or 1.0
    whole = [np.trunc(term / largest * scale) for term in terms]
    return WeightedSum(whole, float(np.trunc(offset / largest * scale)) + 0.5, 0.0, model.labels)
