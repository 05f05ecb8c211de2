"""What counts as discrimination: when the model's answers for an input and its twin differ.

Whatever compares an input with a twin asks a `Criterion`, so a new notion is one new subclass.
A domain takes it as `criterion`, and compares the input as it was proposed with each twin.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.models.answers import Labels


class Criterion(ABC):
    """Says which part of a model's answer is compared, and when two such values are unequal."""

    needs_scores = False

    @abstractmethod
    def values(self, labels: Labels, scores: NDArray[np.floating] | None) -> NDArray[Any]:
        """The value that is compared, one for each row of a model's answer."""

    @abstractmethod
    def differs(self, values: NDArray[Any], twin_values: NDArray[Any]) -> NDArray[np.bool_]:
        """Which pairs of values are discriminatory. The arrays broadcast."""


class AnotherLabel(Criterion):
    """An input is discriminatory when a twin gets another label.

    >>> ANOTHER_LABEL.differs(np.array(["yes", "no"]), np.array(["no", "no"])).tolist()
    [True, False]
    """

    def values(self, labels: Labels, scores: NDArray[np.floating] | None) -> NDArray[Any]:
        return labels

    def differs(self, values: NDArray[Any], twin_values: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(values != twin_values)


ANOTHER_LABEL = AnotherLabel()
