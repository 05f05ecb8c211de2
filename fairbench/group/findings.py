"""A verifier's answers for everyone and for each true label, as one table."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairbench.core.result import Guarantee
from fairbench.core.run import StoppedBy
from fairbench.group.metrics import precision
from fairbench.group.task import EXACT, Bounds, Given
from fairbench.models.structure.forms import Floats

ERROR_RATES = ("true_positive_rate", "false_positive_rate", "precision")


@dataclass(frozen=True)
class Findings:
    """A verifier's bounds for all of the table's groups, with NaN where a rate is undefined.

    Attributes:
        bounds: for everyone; and, where there are labels, for the positives and the negatives.
        positive_share: each group's share of people whose true label is favorable.
    """

    bounds: Mapping[Given, Bounds]
    positive_share: Floats | None = None

    @property
    def guarantee(self) -> Guarantee:
        """The weakest among the answers'."""
        answers = self.bounds.values()
        for guarantee in ("none", "estimated"):
            if any(bounds.guarantee == guarantee for bounds in answers):
                return guarantee
        apart = any((bounds.upper - bounds.lower > EXACT).any() for bounds in answers)
        return "bounded" if apart else "exact"

    @property
    def stopped_by(self) -> StoppedBy:
        """What ended the first answer that was cut short."""
        ends = (own.stopped_by for own in self.bounds.values() if own.stopped_by != "done")
        return next(ends, "done")

    @property
    def notes(self) -> list[str]:
        """The answers' notes, each once."""
        return list(dict.fromkeys(note for own in self.bounds.values() for note in own.notes))

    def beside(self, counted: pd.DataFrame) -> pd.DataFrame:
        """The table of counted rates with these in their place, and the counted ones beside."""
        rates = counted.rename(columns={name: f"counted_{name}" for name in ERROR_RATES})
        everyone = self.bounds["everyone"]
        rates = rates.assign(rate=everyone.rate, lower=everyone.lower, upper=everyone.upper)
        if (share := self.positive_share) is None:
            return rates
        true, false = self.bounds["positives"], self.bounds["negatives"]
        pairs = (true.rate, false.rate), (true.lower, false.upper), (true.upper, false.lower)
        precisions = np.array([precision(share, *pair) for pair in pairs])
        # Where the bounds allow that nobody is favored, they say nothing about the favored.
        vague = np.isnan(precisions[1:]) & ~np.isnan(precisions[0])
        precisions[1:] = np.where(vague, [[0], [1]], precisions[1:])
        # Where hardly anybody is favored, the bounds say nothing and their middle is no value.
        precisions[0, (precisions[1] <= 0) & (precisions[2] >= 1)] = np.nan
        if everyone.extremes_only and np.isnan(precisions).any():
            precisions[:] = np.nan  # the extremes of precision may be other groups'
        columns = [[own.rate, own.lower, own.upper] for own in (true, false)] + [list(precisions)]
        for name, (rate, lower, upper) in zip(ERROR_RATES, columns, strict=True):
            rates[name], rates[f"{name}_lower"], rates[f"{name}_upper"] = rate, lower, upper
        return rates
