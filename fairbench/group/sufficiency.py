"""Whether a score means the same in every group: calibration, and how well it ranks."""

from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.intervals import exact_interval
from fairbench.group.counting import Decisions, true_labels
from fairbench.group.matching import matched_differences
from fairbench.group.metrics import gap, share
from fairbench.group.ranking import auc, auc_with_interval
from fairbench.models.structure.forms import Floats, Mask, Positions
from fairbench.tables.dataset import Dataset
from fairbench.tables.groups import Grouping

_BINS = 10
_MOST_STRATA, _ROWS_PER_STRATUM = 200, 20


def sufficiency(
    decisions: Decisions, data: Dataset, grouping: Grouping, compared: Mask, reference: int
) -> dict[str, Any]:
    """The fields of a `GroupResult` that take scores and true labels; none without those."""
    if decisions.scores is None or not (labeled := true_labels(data)):
        return {}
    known = decisions.decided & (labeled["positives"] | labeled["negatives"])
    if not known.any():
        return {}
    order = np.flatnonzero(known)
    order = order[np.argsort(decisions.scores[order])]
    scores, y_true = decisions.scores[order], labeled["positives"][order]
    rows = Grouping(grouping.keys, grouping.member[order])
    predicted = scores if decisions.probabilities else np.full(len(scores), np.nan)

    sizes = rows.count()
    members = np.split(np.argsort(rows.member, kind="stable"), sizes.cumsum()[:-1])
    aucs = [auc_with_interval(scores[group], y_true[group]) for group in members]
    table = pd.DataFrame(aucs, grouping.keys, ["auc", "auc_lower", "auc_upper"])
    table.insert(0, "rows", sizes)
    table["predicted"] = share(np.bincount(rows.member, predicted, len(sizes)), sizes)
    table["observed"] = share(rows.count(y_true), sizes)
    strata = _bins(scores, int(np.clip(sizes[reference] // _ROWS_PER_STRATUM, _BINS, _MOST_STRATA)))
    # Scores still differ within a stratum. Comparing residuals, not labels, allows for that.
    alike = matched_differences(y_true - np.nan_to_num(predicted), strata, rows, reference)
    table["matched"], table["calibration_gap"] = alike["matched"], alike["difference"]
    table["calibration_gap_lower"], table["calibration_gap_upper"] = alike["lower"], alike["upper"]
    gaps = table["calibration_gap"][compared].abs()
    return {
        "scores": table,
        "calibration": _calibration(_bins(scores, _BINS), predicted, y_true, rows),
        "auc": auc(scores, y_true),
        "auc_difference": gap(table["auc"].to_numpy()[compared]),
        "calibration_difference": float(gaps.max()),
    }


def _bins(scores: Floats, most: int) -> Positions:
    """For sorted scores, bins of about equal size. Equal scores share one."""
    distinct = np.cumsum(np.append(False, scores[1:] != scores[:-1]))
    if distinct[-1] < most:
        return distinct
    middles = (scores.searchsorted(scores) + scores.searchsorted(scores, "right")) / 2
    bins = (middles * most / len(scores)).astype(np.intp)
    return np.cumsum(np.append(False, bins[1:] != bins[:-1]))


def _calibration(bins: Positions, predicted: Floats, y_true: Mask, rows: Grouping) -> pd.DataFrame:
    cells, which = np.unique(rows.member * _BINS + bins, return_inverse=True)
    sizes, positives = np.bincount(which), np.bincount(which, y_true)
    table = {"bin": cells % _BINS, "rows": sizes}
    table |= {"predicted": np.bincount(which, predicted) / sizes, "observed": positives / sizes}
    table["lower"], table["upper"] = exact_interval(positives, sizes)
    return pd.DataFrame(table, rows.keys[cells // _BINS])
