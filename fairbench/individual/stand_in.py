"""A tolerance as a classifier, so that methods made for labels can search scores unchanged."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.table_domain import TableDomain, excess
from fairbench.models.answers import Floats
from fairbench.tables.columns import Codes


class StandIn:
    """Decides 1 for the highest-scored variants of a discriminatory input, and otherwise 0.

    So an input's twins get another label just when their scores lie too far apart, and the
    decision boundary is the edge of the discriminatory region. Every variant's probability of 1
    rises with the width of its input's scores.
    """

    def __init__(self, domain: TableDomain) -> None:
        self._domain, self._space = domain, domain.space

    def scores(self, codes: Codes) -> Floats:
        """The probabilities of 0 and 1."""
        chance = 0.5 + 0.75 * self._margins(codes, self._domain.variant_scores(codes))
        return np.column_stack([1 - chance, chance])

    def labels(self, codes: Codes) -> NDArray[np.intp]:
        return (self._margins(codes, self._domain.variant_scores(codes)) > 0).astype(np.intp)

    def gradients(self, of_score: Callable[[Codes], Floats], codes: Codes) -> Floats:
        """The gradient of the scores' width; negated for label 1, which a narrower one loses."""
        scores = self._domain.variant_scores(codes)
        ends = np.concatenate([codes, codes])
        extremes = np.concatenate([np.nanargmax(scores, axis=1), np.nanargmin(scores, axis=1)])
        ends[:, self._space.protected] = self._space.variants[extremes]
        highest, lowest = np.split(of_score(ends), 2)
        return np.where(self._margins(codes, scores)[:, None] > 0, -1, 1) * (highest - lowest)

    def _margins(self, codes: Codes, scores: Floats) -> Floats:
        """From -2/3 to 1/2, and above 0 for label 1."""
        variant = self._space.variant_of(codes[:, self._space.protected])
        high, low = np.fmax.reduce(scores, axis=1), np.fmin.reduce(scores, axis=1)
        below = (high - scores[np.arange(len(codes)), variant]) / np.maximum(high - low, 1e-300)
        return np.asarray(excess(high - low, self._domain.criterion.limit) - below / 2)
