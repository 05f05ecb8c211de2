"""THEMIS: uniform sampling, which alone among the methods estimates the discriminatory share.

Galhotra, Brun and Meliou, "Fairness Testing: Testing Software for Discrimination", FSE 2017.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fairbench.core.ranges import Count, Number
from fairbench.core.settings import Settings, setting
from fairbench.individual.ledger import Counts
from fairbench.individual.oracle import Oracle

_LARGEST_BATCH = 16_384


@dataclass(frozen=True, kw_only=True)
class THEMIS(Settings):
    """Draw inputs uniformly until their discriminatory share is known to within `margin`.

    Deviations from its published code:

    - A test is a distinct input, as for every method here; THEMIS counts repeated draws too.
    - The stopping rule adds z²/2 hits and as many misses to the share (Agresti and Coull). With the
      bare share, a first sample without a hit has no spread and ends the search at once.
    - The rule is checked after each batch, and the interval reported is Clopper and Pearson's.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german")
        >>> result = fb.search(fb.train(data, "lr"), data, fb.THEMIS(margin=0.05))
        >>> result.stopped_by, result.guarantee
        ('done', 'estimated')
    """

    confidence: float = setting(
        0.999, "Confidence of the stopping rule and of the interval", Number(0.5, 1, strict=True)
    )
    margin: float = setting(
        0.0001, "Stop once the share is known to within this much", Number(0, 1)
    )
    min_tests: int = setting(10, "Tests before the stopping rule applies", Count())

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        oracle.declare_uniform(self.confidence)
        while True:
            counts = oracle.counts
            if counts.tests >= self.min_tests and self._error(counts) < self.margin:
                return
            # Batches grow with the sample, so the rule is overshot by a quarter at most.
            size = min(max(counts.proposals // 4, 64), _LARGEST_BATCH)
            oracle.test(oracle.space.sample(size, rng))

    def _error(self, counts: Counts) -> float:
        """The stopping rule's z * sqrt(p (1 - p) / n), with a one-sided z."""
        z = NormalDist().inv_cdf(self.confidence)
        n = counts.tests + z**2
        p = (counts.found + z**2 / 2) / n
        return z * math.sqrt(p * (1 - p) / n)
