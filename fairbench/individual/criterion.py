"""What counts as discrimination: when the model's answers for an input and its twin differ.

Whatever compares an input with a twin asks a `Criterion`, so a new notion is one new subclass.
A domain takes it as `criterion`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.models.adapter import Model
from fairbench.models.answers import Labels


class Criterion(ABC):
    """Says which part of a model's answer is compared, and when two such values are unequal."""

    needs_scores = False
    tolerance: float | None = None

    @property
    def limit(self) -> float:
        """The tolerance and a billionth of it, so that 0.4 - 0.3 does not exceed 0.1."""
        return (self.tolerance or 0) * (1 + 1e-9)

    def settings(self) -> dict[str, Any]:
        """What a result records of it."""
        return {} if self.tolerance is None else {"tolerance": self.tolerance}

    def values(self, labels: Labels, scores: NDArray[np.floating] | None) -> NDArray[Any]:
        """The value that is compared, one for each row of a model's answer."""
        return labels

    @abstractmethod
    def differs(self, values: NDArray[Any], twin_values: NDArray[Any]) -> NDArray[np.bool_]:
        """Which pairs of values are discriminatory. The arrays broadcast."""


class AnotherLabel(Criterion):
    """An input is discriminatory when a twin gets another label.

    >>> ANOTHER_LABEL.differs(np.array(["yes", "no"]), np.array(["no", "no"])).tolist()
    [True, False]
    """

    def differs(self, values: NDArray[Any], twin_values: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(values != twin_values)


@dataclass(frozen=True)
class FurtherApart(Criterion):
    """An input is discriminatory when a twin's score differs from its own by over `tolerance`.

    Its model answers `as_scores`, so that the scores stand in the place of labels.

    >>> FurtherApart(100).differs(np.array([500, 500]), np.array([400, 399])).tolist()
    [False, True]
    """

    tolerance: float = field()

    def differs(self, values: NDArray[Any], twin_values: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(np.abs(values - twin_values) > self.limit)


ANOTHER_LABEL = AnotherLabel()


def criterion_for(model: Model, tolerance: float | None) -> Criterion:
    """The criterion of a call's `tolerance`, for a model that answers `as_scores` if it has one."""
    if tolerance is None:
        return ANOTHER_LABEL
    model.precision = tolerance / 50
    return FurtherApart(tolerance)


def another(settings: Mapping[str, Any], noun: str = "decision") -> str:
    """What a discriminatory twin gets, in a sentence, by a result's settings.

    >>> another({}), another({"score": "score", "tolerance": 1500})
    ('another decision', 'a score that differs by more than 1,500')
    """
    if settings.get("tolerance") is None:
        return f"another {noun}"
    return f"a {settings['score']} that differs by more than {settings['tolerance']:,.10g}"


def uncounted_decisions(settings: Mapping[str, Any]) -> str:
    """What a headline adds where a classifier's scores were compared in place of its decisions."""
    if settings.get("tolerance") is None or settings["score"] == "score":
        return ""
    return " Twins within the tolerance are not counted here, even if their decisions differ."
