"""MAFT: EIDIG for any model with scores, whose gradients it estimates by finite differences.

Wang, Zhang, Yang, Shao and Zhang, "MAFT: Efficient Model-Agnostic Fairness Testing for Deep Neural
Networks via Zero-Order Gradient Search", ICSE 2024. It is written from the published code,
wangzh1998/MAFT, and was not checked against the text.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.core.ranges import Count
from fairbench.core.settings import setting
from fairbench.individual.methods.eidig import EIDIG, Floats
from fairbench.individual.methods.walks import movable
from fairbench.individual.oracle import Oracle
from fairbench.tables.columns import Codes

_MOST_CELLS = 2**22  # of the probes that are asked about at once


@dataclass(frozen=True, kw_only=True)
class MAFT(EIDIG):
    """EIDIG with gradients that are estimated from scores, so that it takes any model with them.

    Deviations from the published code, beyond those of `EIDIG`:

    - Every probe is a query. Protected columns are not probed, since their estimates go unused.
    - Where the level above does not exist or is invalid, the one below is probed. The code leaves
      the column's bounds.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german")
        >>> result = fb.search(fb.train(data, "dt"), data, fb.MAFT(seeds=20, steps=10))
        >>> result.details["seeds"], result.stopped_by
        (20, 'done')
    """

    probe: int = setting(1, "The levels by which a probe raises a column", Count(1, 10**6))

    def check_model(self, oracle: Oracle) -> None:
        """Refuse a model that has no scores."""
        if not oracle.has_scores:
            raise InputError(
                "This method needs scores, and the model gives only labels. Give it predict_proba, "
                "or choose a method that needs only labels, such as ",
                Parameter("method", "'frontier'", "'frontier'"),
                ".",
            )

    def gradients(
        self, codes: Codes, labels: NDArray[np.intp], chances: Floats, oracle: Oracle
    ) -> Floats:
        """How `chances`, the probabilities of the decided classes `labels`, change at a probe."""
        slopes, size = np.zeros(codes.shape), max(_MOST_CELLS // codes.shape[1], 1)
        slopes[np.ix_(np.isfinite(chances), movable(oracle.space))] = np.nan
        up = np.minimum(self.probe, oracle.space.sizes - 1 - codes)
        down = -np.minimum(self.probe, codes)
        for steps in (np.where(up, up, down), np.where(up, down, 0)):  # the second, if invalid
            cells = np.argwhere(np.isnan(slopes) & (steps != 0))
            for start in range(0, len(cells), size):
                row, column = cells[start : start + size].T
                probes, each = codes[row], np.arange(len(row))
                probes[each, column] += steps[row, column]
                change = oracle.scores(probes)[each, labels[row]] - chances[row]
                slopes[row, column] = change / steps[row, column]
        return slopes
