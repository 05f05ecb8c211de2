"""The interface of a repair: it takes a `Draft` and a `Job`, and returns the next draft."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd

from fairbench.core.detached import stoppable
from fairbench.core.errors import InputError, show
from fairbench.core.messages import Parameter
from fairbench.core.run import Run
from fairbench.core.settings import Settings, declared, settings_of
from fairbench.core.wording import plural
from fairbench.mitigation.learner import Learner
from fairbench.mitigation.repaired import Wrapper
from fairbench.mitigation.rows import Bools, Floats, is_favorable, labels_of
from fairbench.models.adapter import Model
from fairbench.tables.dataset import Dataset
from fairbench.tables.groups import Grouping

T = TypeVar("T")

RESAMPLED = (
    "The model's final step takes no sample weights, so the rows were resampled in proportion to "
    "the weights instead."
)


@dataclass(frozen=True, eq=False)
class Job:
    """What stays the same from one repair to the next: the labeled rows, the seed and the run.

    Attributes:
        accuracy: a model's accuracy on the held-out rows, to report and never to choose by.
        min_rows: smaller groups set no gap, as in `verify`.
        cache: work that several of `auto`'s candidates share.
    """

    data: Dataset
    seed: int
    run: Run
    accuracy: Callable[[Model], float] = lambda model: np.nan
    min_rows: int | None = None
    cache: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping.of(self.data)

    @cached_property
    def y_true(self) -> Bools:
        """Whether each row's true label is favorable."""
        return is_favorable(labels_of(self.data), self.data)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def compute(self, work: Callable[[], T]) -> T:
        """Start long work, unless the run has to end. Stop does not wait for it."""
        self.run.check()
        return stoppable(work)

    def fit(self, learner: Learner, data: Dataset, weights: Floats | None = None) -> Model:
        return self.compute(lambda: learner.fit(data, weights, self.seed))


@dataclass(frozen=True, eq=False)
class Draft:
    """A model, after some repairs or none.

    Attributes:
        learner: what refits a table's model; None if nothing can.
        data, weights: the Dataset or Corpus that the next refit trains on, and its rows' weights.
        is_plain_fit: whether `model` is `learner` as fitted here on those, with nothing around it.
        details: what the repairs computed, such as their weights or thresholds.
        rounds, candidates, chosen: what `retrain` and `auto` add to the result.
        pick: after `auto`, what fits any of its candidates, given its name.
    """

    model: Model
    learner: Learner | None
    data: Any
    weights: Floats | None = None
    is_plain_fit: bool = False
    notes: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)
    rounds: pd.DataFrame | None = None
    candidates: pd.DataFrame | None = None
    chosen: str | None = None
    pick: "Callable[[str, Job], Draft] | None" = None

    @property
    def is_unrepaired(self) -> bool:
        """Whether `model` is the learner's original, with no repair in it or around it."""
        if self.learner is None or self.learner.original is not self.model:
            return False
        return not hasattr(self.model.model, "repaired_by_fairbench")

    def refitted(self, job: Job, **changes: Any) -> Self:
        """The draft with another learner, data or weights, and the model that they give."""
        draft = replace(self, **changes)
        assert draft.learner is not None
        model = job.fit(draft.learner, draft.data, draft.weights)
        if draft.weights is not None and not draft.learner.takes_weights:
            draft = draft.noting(RESAMPLED)
        return replace(draft, model=model, is_plain_fit=True)

    def with_model(self, model: Any) -> Self:
        """The draft with a model that `refitted` did not make, such as a wrapper of this one."""
        model = model.as_model(self.data) if isinstance(model, Wrapper) else Model(model, self.data)
        return replace(self, model=model, is_plain_fit=False)

    def noting(self, *notes: str, **details: Any) -> Self:
        """The draft with further notes and details for the result."""
        distinct = tuple(dict.fromkeys([*self.notes, *notes]))
        return replace(self, notes=distinct, details=self.details | details)


class RepairMethod(Settings):
    """A repair's settings. Called with a draft and the job, it returns the next draft.

    When the run has to end, `Job.fit` raises `Stopped` and the earlier draft stands. A repair with
    something to show by then works inside `job.run.until_stopped()`, and returns that.

    Attributes:
        refits: whether it needs a model that can be fitted again.
        undone_by_refit: whether it must come after every repair that refits.
        uses_scores: whether it is fitted to the model's scores on the training rows.
        sets_rates: whether it sets the groups' rates, which another threshold would undo.
        two_labels: whether it takes only tables with two labels.
    """

    name: ClassVar[str]
    refits: ClassVar[bool] = True
    undone_by_refit: ClassVar[bool] = False
    uses_scores: ClassVar[bool] = False
    sets_rates: ClassVar[bool] = False
    two_labels: ClassVar[bool] = False

    @property
    def title(self) -> str:
        """Its name, with the settings that are not the defaults."""
        settings, declarations = settings_of(self).items(), declared(self)
        changed = [f"{k}={show(v)}" for k, v in settings if v != declarations[k].default]
        return f"{self.name}({', '.join(changed)})" if changed else self.name

    def check(self, data: Dataset) -> None:
        """Refuse settings that do not suit the table, before any long work."""

    def __call__(self, draft: Draft, job: Job) -> Draft:
        raise NotImplementedError


class FitChange(RepairMethod):
    """A repair that changes the learner or the weights. Several in a row share one fit."""

    def changed(self, draft: Draft, job: Job) -> Draft:
        """The draft with its new learner or weights, and still with its old model."""
        raise NotImplementedError

    def __call__(self, draft: Draft, job: Job, *following: "FitChange") -> Draft:
        new = draft
        for step in (self, *following):
            new = step.changed(new, job)
        is_same = new.learner is draft.learner and new.weights is draft.weights
        return new if is_same else new.refitted(job)


def check_group_count(method: RepairMethod, count: int, min_rows: int, most: int | None) -> None:
    """Refuse a table with fewer than two groups of `min_rows` rows, or more than `most`."""
    if count < 2 or (most and count > most):
        raise InputError(
            f"{show(method.name)} takes {f'from 2 to {most}' if most else '2 or more'} groups of "
            f"at least {plural(min_rows, 'row')}, not {count:,}. Protect other columns, or change ",
            setting_of(method, "min_rows"),
            ".",
        )


def setting_of(method: RepairMethod, name: str) -> Parameter:
    """A repair's setting in a message, told apart from `repair`'s parameter of the same name."""
    return Parameter(f"method.{name}", python=f"fb.{type(method).__name__}({name}=...)")
