"""Asking a verifier for everyone's rates and for the error rates, and its answers as one table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairbench.core.result import Guarantee
from fairbench.core.run import Run, StoppedBy
from fairbench.group.bayesian_network import BayesianNetwork, TableRows
from fairbench.group.metrics import ERROR_RATES, precision
from fairbench.group.task import EXACT, Given, RateBounds, Subject, Task, Verifier
from fairbench.models.structure.forms import Floats, Mask, Positions


@dataclass(kw_only=True)
class Verification:
    """A verifier, and what all its tasks in one call share; see `Task`."""

    verifier: Verifier
    subject: Subject
    keys: pd.Index
    compared: Mask
    width: float | None
    min_ratio: float
    either_way: bool
    run: Run
    rng: np.random.Generator
    _first_width: float | None = None

    def ask(
        self,
        given: Given,
        groups: Positions,
        network: Callable[[int], BayesianNetwork],
        rows: Callable[[int], TableRows] | None = None,
    ) -> RateBounds:
        """The verifier's answer for some groups; 0 to 1 once the run has ended."""
        task = Task(
            subject=self.subject,
            given=given,
            keys=self.keys[groups],
            network=network,
            rows=rows,
            compared=self.compared[groups],
            width=self.width,
            min_ratio=self.min_ratio if given == "everyone" else None,
            either_way=self.either_way,
            reached=self._first_width or 0.0,
            run=self.run,
            rng=self.rng,
        )
        if len(groups) and not self.run.stopped_by:
            with self.run.until_stopped():  # also outside the verifier's loop, as the model is read
                self.run.check()
                bounds = self.verifier(task)
                if self._first_width is None:
                    self._first_width = float(np.fmax.reduce(bounds.upper - bounds.lower))
                if bounds.stopped_by in ("time", "user"):  # its other limits end this task alone
                    self.run.stopped_by = bounds.stopped_by
                return bounds
        return RateBounds.unknown(len(groups), self.run.stopped_by)


@dataclass(frozen=True)
class Findings:
    """A verifier's bounds for all of the table's groups, with NaN where a rate is undefined.

    Attributes:
        bounds: for everyone; and, where there are labels, for the positives and the negatives.
        base_rate: each group's share of people whose true label is favorable.
    """

    bounds: Mapping[Given, RateBounds]
    base_rate: Floats | None = None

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
        ends = (bounds.stopped_by for bounds in self.bounds.values())
        return next((end for end in ends if end != "done"), "done")

    @property
    def notes(self) -> list[str]:
        """The answers' notes, each once."""
        return list(dict.fromkeys(note for bounds in self.bounds.values() for note in bounds.notes))

    def beside(self, counted: pd.DataFrame) -> pd.DataFrame:
        """`GroupResult.rates`: these rates, beside the counted ones under names that say so."""
        rates = counted.rename(columns={name: f"counted_{name}" for name in ERROR_RATES})
        everyone = self.bounds["everyone"]
        rates = rates.assign(rate=everyone.rate, lower=everyone.lower, upper=everyone.upper)
        if self.base_rate is not None:
            tpr, fpr = self.bounds["positives"], self.bounds["negatives"]
            columns = [(bounds.rate, bounds.lower, bounds.upper) for bounds in (tpr, fpr)]
            columns.append(_precision_bounds(self.base_rate, tpr, fpr, everyone.extremes_only))
            for name, (rate, lower, upper) in zip(ERROR_RATES, columns, strict=True):
                rates[name], rates[f"{name}_lower"], rates[f"{name}_upper"] = rate, lower, upper
        return rates


def _precision_bounds(
    base_rate: Floats, tpr: RateBounds, fpr: RateBounds, extremes_only: bool
) -> tuple[Floats, Floats, Floats]:
    """Each group's precision and its bounds, from its true-positive and false-positive rates."""
    pairs = (tpr.rate, fpr.rate), (tpr.lower, fpr.upper), (tpr.upper, fpr.lower)
    rate, lower, upper = values = np.array([precision(base_rate, *pair) for pair in pairs])
    # Where the bounds allow that nobody is favored, they say nothing about the favored.
    lower[np.isnan(lower) & ~np.isnan(rate)] = 0
    upper[np.isnan(upper) & ~np.isnan(rate)] = 1
    rate[(lower <= 0) & (upper >= 1)] = np.nan
    if extremes_only and np.isnan(values).any():
        values[:] = np.nan  # the extremes of precision may be other groups'
    return rate, lower, upper
