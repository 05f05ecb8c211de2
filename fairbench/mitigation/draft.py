"""What a repair is given and what it returns: a model with the rows that it was fitted on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd

from fairbench.core.detached import stoppable
from fairbench.core.run import Run, StoppedBy
from fairbench.mitigation.learner import Learner
from fairbench.mitigation.rows import Floats, Mask, is_favorable, labels_of
from fairbench.models.adapter import Model
from fairbench.tables.dataset import Dataset
from fairbench.tables.groups import Grouping

T = TypeVar("T")

RESAMPLED = (
    "The model's final step takes no sample weights, so the rows were resampled in proportion to "
    "the weights instead."
)


class Ended(Exception):
    """The time is up, or the user pressed Stop. `draft` is the last model that was finished."""

    def __init__(self, draft: "Draft | None" = None, why: StoppedBy | None = None) -> None:
        self.draft, self.why = draft, why


@dataclass(frozen=True, eq=False)
class Job:
    """The user's labeled rows, and the limits of the call.

    Attributes:
        accuracy: a model's accuracy on the held-out rows, to report and never to choose by.
        cache: work that several of `auto`'s candidates share.
    """

    data: Dataset
    seed: int
    clock: Run
    accuracy: Callable[[Model], float] = lambda model: np.nan
    cache: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping.of(self.data)

    @cached_property
    def deserving(self) -> Mask:
        """Whose true label is favorable."""
        return is_favorable(labels_of(self.data), self.data)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def go_on(self) -> None:
        """Raise `Ended` if the call has to end."""
        if self.clock.ended():
            raise Ended

    def run(self, work: Callable[[], T]) -> T:
        """Do long work, unless the call has to end. Stop does not wait for it."""
        self.go_on()
        return stoppable(work)

    def fit(self, learner: Learner, data: Dataset, weights: Floats | None = None) -> Model:
        return self.run(lambda: learner.fit(data, weights, self.seed))


@dataclass(frozen=True, eq=False)
class Draft:
    """A model, after some repairs or none.

    Attributes:
        data, weights: what the next refit trains on.
        own_fit: whether `model` is `learner` as fitted here on those, with nothing around it.
        details: what the repairs computed, such as their weights or thresholds.
        rounds, candidates, chosen: what `retrain` and `auto` add to the result.
    """

    model: Model
    learner: Learner | None
    data: Dataset
    weights: Floats | None = None
    own_fit: bool = False
    notes: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)
    rounds: pd.DataFrame | None = None
    candidates: pd.DataFrame | None = None
    chosen: str | None = None

    def refitted(self, job: Job, **changes: Any) -> Self:
        """The draft with another learner, data or weights, and the model that they give."""
        draft = replace(self, **changes)
        assert draft.learner is not None
        model = job.fit(draft.learner, draft.data, draft.weights)
        if draft.weights is not None and draft.learner.weight_argument is None:
            draft = draft.noting(RESAMPLED)
        return replace(draft, model=model, own_fit=True)

    def wrapped(self, wrapper: Any) -> Self:
        """The draft with a model that decides on top of the present one."""
        return replace(self, model=Model(wrapper, self.data), own_fit=False)

    def noting(self, *notes: str, **details: Any) -> Self:
        said = tuple(dict.fromkeys([*self.notes, *notes]))
        return replace(self, notes=said, details=self.details | details)


class Repair:
    """A repair's settings. Called with a draft and the job, it returns the next draft.

    Attributes:
        refits: whether it needs a model that can be fitted again.
        last_fit: whether a later refit would undo it.
        two_labels: whether it takes only tables with two labels.
    """

    name: ClassVar[str]
    refits: ClassVar[bool] = True
    last_fit: ClassVar[bool] = False
    two_labels: ClassVar[bool] = False

    def check(self, data: Dataset) -> None:
        """Refuse settings that do not suit the table, before any long work."""

    def __call__(self, draft: Draft, job: Job) -> Draft:
        raise NotImplementedError
