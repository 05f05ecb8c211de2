"""How well a model ranks people: one score a row for the favorable labels, and its AUC.

The intervals take the variance of DeLong, DeLong and Clarke-Pearson (Biometrics, 1988).
"""

import numpy as np

from fairbench.core.intervals import exact_interval
from fairbench.models.answers import Scores
from fairbench.models.structure.forms import Floats, Mask

_Z = 1.959964  # the normal distribution's 97.5% quantile


def are_probabilities(by_class: Scores) -> bool:
    """Whether each row of scores is a distribution over the classes."""
    return bool(by_class.min() >= 0 and np.allclose(by_class.sum(axis=1), 1, atol=1e-3))


def margins_of(by_class: Scores, favorable: Mask) -> Floats:
    """Each row's best score among the `favorable` classes, less its best among the others."""
    best, other = (by_class[:, side].max(axis=1) for side in (favorable, ~favorable))
    return np.asarray(best - other, dtype=float)


def favorable_scores(by_class: Scores, favorable: Mask) -> Floats | None:
    """One score a row that rises with the `favorable` classes.

    None if the classes are all of one kind, or if every score is 0 or 1. Such scores only repeat
    the decisions, and rank nobody within them.
    """
    if favorable.all() or not favorable.any() or ((by_class == 0) | (by_class == 1)).all():
        return None
    if are_probabilities(by_class):
        return np.asarray(by_class[:, favorable].sum(axis=1), dtype=float)
    return margins_of(by_class, favorable)


def auc(scores: Floats, y_true: Mask) -> float:
    """The chance that a positive outscores a negative, with a tie as half. NaN without both.

    >>> auc(np.array([0.1, 0.35, 0.4, 0.8]), np.array([False, True, False, True]))
    0.75
    """
    if y_true.all() or not y_true.any():
        return np.nan
    return float(_placements(scores, y_true)[0].mean())


def auc_with_interval(scores: Floats, y_true: Mask) -> tuple[float, ...]:
    """The AUC, and the two ends of its 95% interval, which is normal on the logit scale.

    Without a variance, it is the exact interval of a share of the rows with the rarer label.
    """
    from scipy.special import expit, logit

    if not (fewer := int(min(y_true.sum(), (~y_true).sum()))):
        return np.nan, np.nan, np.nan
    placements = _placements(scores, y_true)
    value = float(placements[0].mean())
    variance = sum(each.var() / max(len(each) - 1, 1) for each in placements)
    if not variance or fewer == 1:
        return value, *map(float, exact_interval(value * fewer, fewer))
    margin = _Z * np.sqrt(variance) / (value * (1 - value))
    return value, *map(float, expit(logit(value) + np.array([-margin, margin])))


def auc_change_interval(before: Floats, after: Floats, y_true: Mask) -> tuple[float, float]:
    """A 95% interval for the change of AUC between two scores of the same rows."""
    if min(y_true.sum(), (~y_true).sum()) < 2:
        return -1.0, 1.0
    pairs = zip(_placements(before, y_true), _placements(after, y_true), strict=True)
    moves = [new - old for old, new in pairs]
    margin = _Z * np.sqrt(sum(each.var(ddof=1) / len(each) for each in moves))
    return float(moves[0].mean() - margin), float(moves[0].mean() + margin)


def _placements(scores: Floats, y_true: Mask) -> tuple[Floats, Floats]:
    """Each positive's share of negatives below it, and each negative's of positives above it."""

    def below(values: Floats, others: Floats) -> Floats:
        others = np.sort(others)
        places = np.searchsorted(others, values) + np.searchsorted(others, values, "right")
        return np.asarray(places / (2 * len(others)))

    return below(scores[y_true], scores[~y_true]), 1 - below(scores[~y_true], scores[y_true])
