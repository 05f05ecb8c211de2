"""Intervals and tests for a gap, when both the templates and the names are samples.

Every name stands in every template, so the answers are not independent: a model may dislike one
name throughout, or treat a group worse in one template. A gap's variance is estimated once across
templates and once across names. Both hold the noise of single answers, so that is taken off once,
as in the quasi-F test of Clark, "The Language-as-Fixed-Effect Fallacy", 1973.

Deviations, each of which can only widen an interval:
- Each part has its own t quantile, as in Banerjee's interval, where Clark pools their degrees of
  freedom. Those of the names are the smaller group's.
- No interval is narrower than that across templates alone, or across names alone.
- Names that share a first name or a surname count as a cluster.
- The variance across names is at least the pooled one, since a few names may agree by chance.
- No p-value is below the chance that a coin, tossed for each name, tells the groups apart.
- Where nobody is named, no p-value for decisions is below that of a sign test across templates.

The error rates are not proven but simulated, by `python -m benchmarks correspondence`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.models.answers import Floats

Codes = NDArray[np.intp]

_LEAST_P = 1e-12


class PairedGap(NamedTuple):
    """A difference of two means, with the parts of its variance.

    Attributes:
        by_template: the difference within each template.
        names, noise: its variance across names, and what that shares with `templates`.
        least_p: the smallest p-value that so few names or decisions can give.
    """

    by_template: Floats
    names: float
    noise: float
    names_df: float
    least_p: float

    @property
    def value(self) -> float:
        return float(self.by_template.mean())

    @property
    def templates(self) -> float:
        """Its variance across templates."""
        return float(self.by_template.var(ddof=1)) / len(self.by_template)

    @property
    def unevenness(self) -> float:
        """The standard deviation of the templates' own gaps, beyond noise."""
        return math.sqrt(max(self.templates - self.noise, 0) * len(self.by_template))

    def radius(self, risk: float) -> float:
        """Half the width of the interval that misses the true gap with this probability."""
        from scipy.special import stdtrit

        quantiles = stdtrit([len(self.by_template) - 1, self.names_df], risk / 2) ** 2
        parts = quantiles * [self.templates, self.names]
        radius = math.sqrt(max(parts.sum() - quantiles.min() * self.noise, *parts))
        return radius if risk >= self.least_p else max(radius, abs(self.value))

    def p_value(self) -> float:
        """The risk at which the interval just reaches 0."""
        from scipy.optimize import brentq

        def excess(log_risk: float) -> float:
            return abs(self.value) - self.radius(math.exp(log_risk))

        if excess(0) <= 0:
            return 1.0
        least = math.log(max(self.least_p, _LEAST_P)) + 1e-9
        return math.exp(least if excess(least) > 0 else brentq(excess, least, 0, xtol=1e-6))


class NameSample:
    """How the names were sampled.

    Args:
        cells: each name's combination of groups, numbered from 0. Each has two names or more,
            unless there is one name in all.
        shared: for the first names and for the surnames, a number that is equal where they are.
    """

    def __init__(self, cells: Codes, shared: Sequence[Codes]) -> None:
        self.cells, self.sizes = cells, np.bincount(cells)[cells]
        self._members = np.eye(cells.max() + 1)[cells]
        self._codes = [np.arange(len(cells)), *shared]
        # Deviations from a cell's mean show only (k - 1) / k of the variance of its k clusters.
        self._shown = []
        for codes in self._codes:
            clusters = np.bincount(np.unique([cells, codes], axis=1)[0])
            self._shown.append(1 - 1 / clusters[cells])

    def usable(self, values: Floats) -> NDArray[np.bool_]:
        """The templates that show a gap: those with any outcome, or all where nobody is named."""
        enough = np.any if len(self.cells) > 1 else np.all
        return np.asarray(enough(~np.isnan(values), axis=(1, 2)))

    def completed(self, values: Floats) -> Floats | None:
        """Outcomes by template, name and stated attributes, with none missing (NaN).

        A missing one is its template's mean plus its group's mean deviation. The others then
        stand for it, so their own deviations grow. Only `usable` templates are kept.

        Returns:
            None if some group has outcomes for fewer than two templates or names.
        """
        values = values[self.usable(values)]
        seen = ~np.isnan(values)
        if seen.all():
            return values if len(values) > 1 else None
        templates = np.einsum("tns,nc->tcs", seen, self._members).astype(bool).sum(axis=0)
        if (templates < 2).any() or (self._cell_sums(seen.any(axis=0).T) < 2).any():
            return None
        answered = self._cell_sums(seen.sum(axis=0).T).T
        group = np.zeros(values.shape[1:])
        for _ in range(20):  # each mean in turn, which converges to the least-squares fit
            template = np.nanmean(values - group, axis=(1, 2), keepdims=True)
            group = self._cell_sums(np.nansum(values - template, axis=0).T).T / answered
        scale = len(values) * self.sizes[:, None] / answered
        return np.asarray(template + group + np.nan_to_num(values - template - group) * scale)

    def gap(self, values: Floats, one: NDArray[np.bool_], other: NDArray[np.bool_]) -> PairedGap:
        """The mean of `one` minus that of `other`, in which all cells weigh the same.

        Args:
            values: outcomes by template, name and stated attributes.
            one, other: which names and stated attributes belong to each side.
        """
        plus, minus = (side / self.sizes[:, None] for side in (one, other))
        weights = plus / plus.sum() - minus / minus.sum()
        single_decisions = len(self.cells) == 1 and np.isin(values, [0, 1]).all()
        values = values - values[:, :1, :1]  # so that equal outcomes give exactly 0
        terms = np.einsum("tns,ns->tn", values, weights)
        deviations = terms - self._cell_sums(terms) / self.sizes
        parts, freedom = [], []
        least_p = _sign_test(terms.sum(axis=1)) if single_decisions else 0.0
        sides = one.any(axis=1), other.any(axis=1)
        for codes, shown in zip(self._codes, self._shown, strict=True):
            scaled = deviations / np.sqrt(np.where(shown, shown, 1))
            sums = np.array([np.bincount(codes, row) for row in scaled])
            parts.append([(sums.mean(axis=0) ** 2).sum(), sums.var(axis=0, ddof=1).sum()])
            mine, theirs = (set(codes[side].tolist()) for side in sides)
            a, b = len(mine), len(theirs)
            freedom += [a * shown[sides[0]].mean(), b * shown[sides[1]].mean()]
            if mine.isdisjoint(theirs) and min(a, b) > 1:
                least_p = max(least_p, 2 * (a / (a + b)) ** a * (b / (a + b)) ** b)
        single, first, last = np.array(parts)
        names, noise = np.max([first + last - single, first, last], axis=0)
        size = np.abs(weights).sum(axis=1)
        if (used := (size > 0) & (self.sizes > 1)).any():
            squares = (deviations.mean(axis=0)[used] / size[used]) ** 2 / self._shown[0][used]
            names = max(names, squares.mean() * (size**2).sum())
        names_df = min((df for df in freedom if df), default=math.inf)
        return PairedGap(
            terms.sum(axis=1), float(names), float(noise) / len(values), names_df, least_p
        )

    def _cell_sums(self, values: Any) -> Floats:
        """For each name, along the last axis, the sum over its cell."""
        return np.asarray((values @ self._members)[..., self.cells])


def _sign_test(gaps: Floats) -> float:
    """The two-sided mid-p-value that a gap is as likely to go either way, as in McNemar's test."""
    from scipy.special import bdtr

    fewer, more = sorted(int(np.count_nonzero(way * gaps > 1e-9)) for way in (-1, 1))
    below = bdtr(fewer - 1, fewer + more, 0.5) if fewer else 0
    return float(bdtr(fewer, fewer + more, 0.5) + below)
