"""Comparing each person with the people of a reference group who are in the same stratum.

This is exact matching with replacement. Its variance is that of Abadie and Imbens ("Large Sample
Properties of Matching Estimators for Average Treatment Effects", 2006).
"""

import numpy as np
import pandas as pd

from fairbench.group.metrics import RISK, share
from fairbench.models.structure.forms import Floats, Positions
from fairbench.tables.groups import Grouping


def matched_differences(
    outcome: Floats,
    strata: Positions,
    grouping: Grouping,
    reference: int,
    expected: Floats | None = None,
) -> pd.DataFrame:
    """Each group's mean outcome, against that of the reference group's people who are alike.

    Args:
        outcome: for each row, within a range of about 1; NaN leaves the row out.
        expected: for each row, the outcome of those alike, if not their stratum's mean.

    Returns:
        For each group, its `matched` rows: those whose stratum holds somebody of the reference
        group. Their mean outcome `rate`, the `reference_rate`, and the `difference`, with intervals
        from `lower` to `upper` that hold together with 95% confidence. NaN without a match.
    """
    from scipy.special import ndtri

    member, count, known = grouping.member, len(grouping.keys), ~np.isnan(outcome)
    is_reference, length = known & (member == reference), strata.max() + 1
    sizes, sums, squares = (
        np.bincount(strata[is_reference], outcome[is_reference] ** power, length)
        for power in range(3)
    )
    means = share(sums, sizes)
    kept = known & (sizes[strata] > 0) & (member != reference)
    member, strata, outcome = member[kept], strata[kept], outcome[kept]
    expected = means[strata] if expected is None else expected[kept]
    matched = np.bincount(member, minlength=count)

    def mean(values: Floats) -> Floats:
        return share(np.bincount(member, values, count), matched)

    rate, reference_rate = mean(outcome), mean(expected)
    difference = rate - reference_rate
    residuals = outcome - expected - difference[member]
    # People of one group and stratum have the same matches, so their errors are not independent.
    cell, cells = pd.factorize(member * length + strata)
    others = np.bincount(cell)[cell] - 1
    spread = share(squares - sums * means, np.maximum(sizes - 1, 0))[strata]
    lone = np.bincount(cell, (outcome - means[strata]) ** 2, len(cells))[cell] / (others + 1)
    shared = others * np.where(sizes[strata] > 1, np.maximum(spread, 0), lone) / sizes[strata]
    # As in Agresti and Caffo's interval, two made-up rows on each side allow for rare outcomes.
    unseen = (
        share(np.ones(count), matched) ** 2
        + share(mean((others + 1) / sizes[strata]), matched) ** 2
    )
    variance = share(mean(residuals**2 + shared), matched) + 2 * unseen
    margin = ndtri(1 - RISK / 2 / max(int(np.count_nonzero(matched)), 1)) * np.sqrt(variance)
    table = {"matched": matched, "rate": rate, "reference_rate": reference_rate}
    table |= {"difference": difference, "lower": (difference - margin).clip(-1, 1)}
    return pd.DataFrame(table | {"upper": (difference + margin).clip(-1, 1)}, grouping.keys)
