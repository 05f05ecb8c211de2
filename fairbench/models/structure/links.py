"""The function by which a sum of terms or leaves becomes the score that a model gives."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Function = Literal["identity", "logistic", "exp", "softmax"]
Numbers = NDArray[np.floating]


@dataclass(frozen=True)
class Link:
    """A rising function of one sum, or the softmax of several.

    Attributes:
        eps: that of the float type in which the model computes it.
        classes: for a softmax, those whose probabilities add up to the score.
    """

    function: Function = "identity"
    eps: float = float(np.finfo(float).eps)
    classes: tuple[int, ...] = ()

    @property
    def error(self) -> float:
        """How far a probability may be off. Other functions err by a share of their value."""
        return 8 * self.eps if self.function in ("logistic", "softmax") else 0.0

    def slack(self, size: float) -> float:
        """That share, as an error in a sum of at most `size`."""
        return 8 * self.eps * (size + 1) if self.function in ("identity", "exp") else 0.0

    def __call__(self, low: Numbers, high: Numbers) -> tuple[Numbers, Numbers]:
        """The least and the greatest score, for sums from `low` to `high`, shape (sums, ...)."""
        from scipy.special import expit, logsumexp

        low, high, error = low.astype(float), high.astype(float), self.error * len(low)
        if self.function == "softmax":
            chosen = np.isin(np.arange(len(low)), self.classes)
            low, high = (
                logsumexp(ours[chosen], 0, keepdims=True) - logsumexp(theirs[~chosen], 0)
                for ours, theirs in ((low, high), (high, low))
            )
        function: Any = {"identity": np.asarray, "exp": np.exp}.get(self.function, expit)
        return function(low[0]) - error, function(high[0]) + error

    def misses(self, low: Numbers, high: Numbers, scores: NDArray[Any]) -> NDArray[np.bool_]:
        """Which scores do not come from sums between `low` and `high`."""
        least, most = self(low, high)
        return np.asarray((scores < least) | (scores > most))

    def inverse(self, score: float) -> float:
        """The sum that gives a score; infinite if none does."""
        if self.function == "identity":
            return score
        if score <= 0 or (score >= 1 and self.function == "logistic"):
            return math.copysign(math.inf, score - 0.5)
        return math.log(score) - (math.log1p(-score) if self.function == "logistic" else 0)
