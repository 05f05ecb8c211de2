"""The area under the ROC curve, and the interval of its change."""

import numpy as np

from fairbench.group.sufficiency import placements
from fairbench.mitigation.rows import Bools, Floats


def auc(scores: Floats, y_true: Bools) -> float:
    """The chance that a favorable row outscores an unfavorable one; NaN without both kinds."""
    if y_true.all() or not y_true.any():
        return np.nan
    return float(placements(scores, y_true)[0].mean())


def auc_interval(before: Floats, after: Floats, y_true: Bools) -> tuple[float, float]:
    """A 95% interval for the change of AUC on the same rows (DeLong et al., Biometrics, 1988)."""
    if min(y_true.sum(), (~y_true).sum()) < 2:
        return -1.0, 1.0
    pairs = zip(placements(before, y_true), placements(after, y_true), strict=True)
    moves = [new - old for old, new in pairs]
    reach = 1.96 * np.sqrt(sum(each.var(ddof=1) / len(each) for each in moves))
    return float(moves[0].mean() - reach), float(moves[0].mean() + reach)
