"""What a verifier is asked, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from fairbench.core.result import Guarantee
from fairbench.core.run import Run, StoppedBy
from fairbench.group import metrics
from fairbench.group.bayesian_network import BayesianNetwork, TableRows
from fairbench.models.adapter import Model
from fairbench.models.structure import (
    Boxes,
    Clauses,
    ReluNetwork,
    Structure,
    Unreadable,
    WeightedSum,
    read_structure,
)
from fairbench.models.structure.forms import MOST_BOXES, Floats, Mask
from fairbench.ssat import Formula
from fairbench.tables.columns import Codes, Column

# Whose rate is meant. The positives are those whose true label is favorable.
Given = Literal["everyone", "positives", "negatives"]

EXACT = 1e-9  # bounds this close are one number, up to float rounding
_CLOSEST_ERROR_RATES = 0.01


@dataclass(eq=False)
class Subject:
    """The model over the population's columns. Its structure is read once, when first needed.

    Attributes:
        columns: every feature, with the levels that the population gives it.
        codes: the table's rows as codes of `columns`, where the population was fitted to them.
        population: its kind, a key of `POPULATIONS`.
        proof_too_slow: whether a network's brief proof fell short, so that no other is tried.
    """

    model: Model
    favorable: Sequence[Any]
    columns: Sequence[Column]
    codes: Codes | None
    population: str
    proof_too_slow: bool = False

    @cached_property
    def relu_network(self) -> ReluNetwork:
        """The model's checked layers. Raises `Unreadable`."""
        network = read_structure(self.model, self.columns, self.codes, forms=[ReluNetwork])
        assert isinstance(network, ReluNetwork)
        return network

    @cached_property
    def reading(self) -> Structure | Unreadable:
        """The model's checked structure, labeled True where favorable; or why there is none."""
        try:
            return read_structure(self.model, self.columns, self.codes).favoring(self.favorable)
        except Unreadable as unreadable:
            return unreadable

    @property
    def structure(self) -> Structure:
        """The structure. Raises `Unreadable`."""
        if isinstance(self.reading, Unreadable):
            raise self.reading
        return self.reading

    @property
    def boxes_or_sum(self) -> Boxes | WeightedSum:
        """The structure, with a rule's clauses split into boxes. Raises `Unreadable`."""
        if self._split is None:
            raise Unreadable(f"its clauses come to more than {MOST_BOXES:,} boxes")
        return self._split

    @cached_property
    def _split(self) -> Boxes | WeightedSum | None:
        return self.structure.as_boxes() if isinstance(self.structure, Clauses) else self.structure


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """Find the probability of the favorable label in each of some groups.

    A verifier works inside `task.run.until_stopped()`, and then returns the bounds that it has.

    Attributes:
        keys: the groups, without those that have no people of the `given` kind.
        network: gives the distribution of the group at a position of `keys`. It is fitted anew on
            each call, so that many groups need little memory.
        rows: takes the place of `network` for population="rows".
        compared: which groups count in the metrics.
        width: bounds this close are enough. None leaves that to the method.
        min_ratio: the verdict's threshold; None where no verdict rests on these rates.
        either_way: whether a pass needs the other label's ratio to reach it too.
        reached: the width of the widest bounds in the call's first task; 0 in that task.
    """

    subject: Subject
    given: Given
    keys: pd.Index
    network: Callable[[int], BayesianNetwork]
    rows: Callable[[int], TableRows] | None
    compared: Mask
    width: float | None
    min_ratio: float | None
    either_way: bool
    reached: float
    run: Run
    rng: np.random.Generator

    @property
    def stopped_by(self) -> StoppedBy:
        """What ended the work in `run.until_stopped`, or "done"."""
        return self.run.stopped_by or "done"

    def decided(self, lower: Floats, upper: Floats) -> bool:
        """Whether closer bounds could not change the verdict. Groups at NaN are passed over."""
        compared = self.compared & ~np.isnan(lower)
        if self.min_ratio is None:
            return True
        lower, upper = lower[compared], upper[compared]
        least, greatest = metrics.ratio_bounds(lower, upper)
        if self.either_way and metrics.reaches(least, self.min_ratio):
            least, greatest = metrics.ratio_bounds(1 - upper, 1 - lower)
        return metrics.reaches(least, self.min_ratio) == metrics.reaches(greatest, self.min_ratio)

    @property
    def baseline_width(self) -> float | None:
        """The width at which a method that runs to a verdict stops; None to run to the verdict.

        Error rates bear on no verdict, and are taken as far as everyone's rates were.
        """
        if self.width is not None or self.min_ratio is not None:
            return self.width
        return max(self.reached, _CLOSEST_ERROR_RATES)

    def settled(self, lower: Floats, upper: Floats) -> bool:
        """Whether a method that runs to a verdict, or to `baseline_width`, is done."""
        if self.baseline_width is None:
            return self.decided(lower, upper)
        return bool((upper - lower <= self.baseline_width).all())


@dataclass(frozen=True, kw_only=True, eq=False)
class RateBounds:
    """A verifier's answer, with one entry per group of the task.

    Attributes:
        lower, upper: 0 and 1 for a group that was not reached.
        estimate: the best guess, if that is not the middle of the bounds.
        guarantee: "bounded" is reported as "exact" where all bounds meet.
        confidence: for an estimate, the probability that all bounds hold together.
        extremes_only: all is NaN but for two different compared groups, whose bounds are those of
            the highest and of the lowest rate.
        formulas: by a group's position, the formula of its rate, or those of its two bounds.
        agreement: where a copy of the model was verified, the share of rows that it decides alike.
    """

    lower: Floats
    upper: Floats
    estimate: Floats | None = None
    guarantee: Guarantee = "bounded"
    confidence: float | None = None
    stopped_by: StoppedBy = "done"
    notes: tuple[str, ...] = ()
    extremes_only: bool = False
    formulas: Mapping[int, tuple[Formula, ...]] = field(default_factory=dict)
    agreement: float | None = None

    @classmethod
    def unknown(cls, groups: int, stopped_by: StoppedBy | None) -> Self:
        """The answer of a verifier that has not begun."""
        return cls(lower=np.zeros(groups), upper=np.ones(groups), stopped_by=stopped_by or "done")

    @property
    def rate(self) -> Floats:
        """The number to show; NaN where nothing is known."""
        if self.estimate is not None:
            return self.estimate
        return np.where(self.upper - self.lower < 1, self.lower / 2 + self.upper / 2, np.nan)


Verifier = Callable[[Task], RateBounds]
