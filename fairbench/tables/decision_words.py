"""How a model's decisions read, wherever they are shown."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from fairbench.core.wording import amount, words
from fairbench.tables.dataset import Dataset, favorable_labels, renumbered


@dataclass(frozen=True)
class DecisionWords:
    """Gives a decision in words, with the favorable one marked. No number stands alone.

    Attributes:
        favorable: the answers that a person wants; none if that is unknown.
        assumed: whether the user left them unstated.
        scored: whether they are scores, which have no favorable one.

    >>> print(DecisionWords(["yes"]).change("yes", "no"), DecisionWords([1]).change(1, 0), sep="; ")
    yes (favorable) → no; 1 (favorable) → 0 (unfavorable)
    >>> print(DecisionWords([1], assumed=True).change(0, 1), DecisionWords().change(0, 1), sep="; ")
    label 0 → label 1 (assumed favorable); label 0 → label 1
    """

    favorable: Collection[Any] = ()
    assumed: bool = False
    scored: bool = False

    @classmethod
    def of(cls, result: Any) -> Self:
        """For a result with the field `favorable`."""
        assumed = result.settings.get("assumes_favorable", False)
        return cls(result.favorable, assumed, result.settings.get("tolerance") is not None)

    def __call__(self, label: Any) -> str:
        if self.scored:
            return amount(label)
        text, wanted = words(label), label in self.favorable
        if self.favorable and not self.assumed:
            unwanted = "" if isinstance(label, str) else " (unfavorable)"
            return text + (" (favorable)" if wanted else unwanted)
        noun = "label " if text.lstrip("-").isdecimal() else ""
        return noun + text + " (assumed favorable)" * wanted

    def change(self, label: Any, twin_label: Any) -> str:
        """An input's decision, and its twin's."""
        by = f" ({amount(twin_label - label, signed=True)})" if self.scored else ""
        return f"{self(label)} → {self(twin_label)}{by}"


def favorable_answers(data: Dataset, *answers: Any) -> tuple[Any, ...]:
    """Which of a model's answers a person wants; none unless they are on the table's scale."""
    seen = {answer for some in answers for answer in pd.Series(some).unique()}
    favorable = favorable_labels(data, seen)
    on_scale = seen.intersection(favorable) or seen.issubset(data.classes)
    return tuple(favorable) if on_scale and not renumbered(seen, data) else ()
