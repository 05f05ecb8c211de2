"""What a verifier is asked, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.result import Guarantee
from fairbench.core.run import Run, StoppedBy
from fairbench.group import metrics
from fairbench.group.bayesian_network import BayesianNetwork, Rows
from fairbench.models.adapter import Model
from fairbench.models.structure import (
    Boxes,
    Clauses,
    Structure,
    Unreadable,
    WeightedSum,
    read_structure,
)
from fairbench.models.structure.forms import MOST_BOXES, Floats
from fairbench.ssat import Formula
from fairbench.tables.columns import Column

Given = Literal["everyone", "positives", "negatives"]

EXACT = 1e-9  # bounds this close are one number, blurred by float arithmetic
_CLOSE = 0.01


@dataclass(frozen=True, eq=False)
class Subject:
    """The model over the population's columns.

    Attributes:
        columns: every feature, with the levels that the population gives it.
        protected: positions of the protected columns.
        rows: the table's rows as codes of `columns`, where the population was fitted to them.
        independent: whether the population draws each column by itself.
    """

    model: Model
    favorable: Sequence[Any]
    columns: Sequence[Column]
    protected: Sequence[int]
    rows: NDArray[np.int32] | None = None
    independent: bool = False

    @property
    def structure(self) -> Structure:
        """The model's checked structure, labeled True where favorable. Raises `Unreadable`."""
        if isinstance(self.reading, Unreadable):
            raise self.reading
        return self.reading

    @property
    def boxes_or_sum(self) -> Boxes | WeightedSum:
        """The structure, with a rule's clauses split into boxes. Raises `Unreadable`."""
        if not isinstance(self.structure, Clauses):
            return self.structure
        if self._split is None:
            raise Unreadable(f"its clauses come to more than {MOST_BOXES:,} boxes")
        return self._split

    @cached_property
    def _split(self) -> Boxes | None:
        assert isinstance(self.structure, Clauses)
        return self.structure.as_boxes()

    @cached_property
    def reading(self) -> Structure | Unreadable:
        """The structure, or why there is none."""
        try:
            return read_structure(self.model, self.columns, self.rows).favoring(self.favorable)
        except Unreadable as unreadable:
            return unreadable


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """Find the probability of the favorable label in each of some groups.

    Attributes:
        given: whether these are all of each group's people, or those whose true label is
            favorable (positives) or not (negatives).
        keys: the groups. Those that have no such people are not among them.
        people: gives the distribution of the group at a position of `keys`. It is fitted anew on
            each call, so that many groups need little memory.
        compared: which groups count in the metrics.
        width: bounds this close are enough. None leaves that to the method.
        min_ratio: the verdict's threshold; None where no verdict rests on these rates.
        reached: the widest bounds of everyone's rates, once those are known.
    """

    subject: Subject
    given: Given
    keys: pd.Index
    people: Callable[[int], BayesianNetwork]
    compared: NDArray[np.bool_]
    width: float | None
    min_ratio: float | None
    reached: float | None
    clock: Run
    rng: np.random.Generator
    rows: Callable[[int], Rows] | None = None  # in place of `people`, for population="rows"

    def decided(self, lower: Floats, upper: Floats) -> bool:
        """Whether closer bounds could not change the verdict."""
        if self.min_ratio is None or self.compared.sum() < 2 or not upper[self.compared].any():
            return True
        least, greatest = metrics.ratio_bounds(lower[self.compared], upper[self.compared])
        return metrics.reaches(least, self.min_ratio) == metrics.reaches(greatest, self.min_ratio)

    @property
    def baseline_width(self) -> float | None:
        """The width at which a method that runs to a verdict stops; None to run to the verdict.

        Error rates bear on no verdict, and are taken as far as everyone's rates were.
        """
        if self.width is not None or self.min_ratio is not None:
            return self.width
        return max(self.reached or 0.0, _CLOSE)

    def settled(self, lower: Floats, upper: Floats) -> bool:
        """Whether a method that runs to a verdict, or to `baseline_width`, is done."""
        if self.baseline_width is None:
            return self.decided(lower, upper)
        return bool((upper - lower <= self.baseline_width).all())


@dataclass(frozen=True, kw_only=True, eq=False)
class Bounds:
    """A verifier's answer, with one entry per group of the task.

    Attributes:
        lower, upper: 0 and 1 for a group that was not reached.
        estimate: the best guess, if that is not the middle of the bounds.
        guarantee: bounded becomes exact by itself where all bounds meet.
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
    def unknown(cls, groups: int, stopped_by: StoppedBy) -> Self:
        return cls(lower=np.zeros(groups), upper=np.ones(groups), stopped_by=stopped_by)

    @property
    def rate(self) -> Floats:
        """The number to show; NaN where nothing is known."""
        if self.estimate is not None:
            return self.estimate
        return np.where(self.upper - self.lower < 1, self.lower / 2 + self.upper / 2, np.nan)


# A verifier may say which populations it takes, in a class attribute `populations`: a tuple of
# "rows", "pooled", "independent", "network" and "stated". Without it, it takes all but "rows".
Verifier = Callable[[Task], Bounds]
