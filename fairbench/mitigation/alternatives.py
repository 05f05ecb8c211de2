"""The steps that only `auto` takes, on its search for a less discriminatory alternative."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.wording import series, words
from fairbench.mitigation.draft import Draft, FitChange, Job, RepairMethod
from fairbench.mitigation.learner import Learner, final_step
from fairbench.mitigation.mask import commonest
from fairbench.mitigation.repaired import Masked
from fairbench.mitigation.reweighing import reweighed
from fairbench.tables.columns import Column, as_numbers
from fairbench.tables.dataset import Dataset


@dataclass(frozen=True)
class Drop(FitChange):
    """Refit without some proxies."""

    name = "drop"
    columns: tuple[Column, ...]

    @property
    def title(self) -> str:
        return f"drop({', '.join(words(column.name) for column in self.columns)})"

    def changed(self, draft: Draft, job: Job) -> Draft:
        assert draft.learner is not None
        learner = draft.learner.without(_typical(self.columns, job.data))
        return replace(draft, learner=learner).noting(dropped=[c.name for c in self.columns])


@dataclass(frozen=True)
class Hold(RepairMethod):
    """Hold some proxies at a typical value, for a model that cannot be refitted."""

    name = "hold"
    refits = False
    columns: tuple[Column, ...]

    @property
    def title(self) -> str:
        return f"hold({', '.join(words(column.name) for column in self.columns)})"

    def __call__(self, draft: Draft, job: Job) -> Draft:
        masked = Masked(draft.model, _typical(self.columns, job.data), job.data)
        names = series(column.name for column in self.columns)
        return draft.with_model(masked).noting(f"Everybody is given a typical {names}.")


@dataclass(frozen=True)
class Reweigh(FitChange):
    """Reweighing's weights, raised to a power."""

    name = "reweighing"
    strength: float

    @property
    def title(self) -> str:
        return f"reweighing({self.strength:.0%})"

    def changed(self, draft: Draft, job: Job) -> Draft:
        return reweighed(draft, self.strength)


@dataclass(frozen=True)
class Reduce(FitChange):
    """Agarwal et al.'s reduction of parity to weighted classification, at one multiplier.

    That is one point of Fairlearn's `GridSearch`: a single fit, and no random draw. Favoring a
    person costs up to `multiplier` errors, in proportion to the lead of their group's true rate
    over everybody's. Below 1, no label changes.
    """

    name = "reductions"
    multiplier: float

    @property
    def title(self) -> str:
        return f"reductions({self.multiplier:g})"

    def changed(self, draft: Draft, job: Job) -> Draft:
        sizes, rate = job.grouping.count(), job.y_true.mean()
        # A few people's rate says little, so it is drawn toward everybody's.
        lead = (job.grouping.count(job.y_true) - rate * sizes) / (sizes + 30)
        lead -= lead @ sizes / sizes.sum()
        costs = self.multiplier * lead / (np.abs(lead).max() or 1)
        weights = 1 - np.where(job.y_true, 1, -1) * costs[job.grouping.member]
        table = pd.DataFrame({"cost": costs}, index=job.grouping.keys)
        return replace(draft, weights=weights).noting(costs=table)


@dataclass(frozen=True)
class Simpler(FitChange):
    """The same learner, with a setting of its final step that makes it less flexible."""

    name = "simpler"
    setting: str
    value: float

    @property
    def title(self) -> str:
        return f"{self.setting}={self.value:g}"

    def changed(self, draft: Draft, job: Job) -> Draft:
        from sklearn.base import clone

        assert draft.learner is not None
        estimator = clone(draft.learner.estimator)
        final_step(estimator).set_params(**{self.setting: self.value})
        return replace(draft, learner=replace(draft.learner, estimator=estimator))


def simpler(learner: Learner) -> list[Simpler]:
    """Up to two simpler settings of a learner, by the first of its settings that is known."""
    if learner.estimator is None:
        return []
    settings = final_step(learner.estimator).get_params(deep=False)
    if "max_depth" in settings:
        depth = settings["max_depth"]
        if depth is None or depth < 1:  # boosters are then held by their leaves, or by a default
            depth = 6 if "learning_rate" in settings else 16
        depths = dict.fromkeys([depth * 2 // 3, depth // 3])
        return [Simpler("max_depth", each) for each in depths if each]
    for name, factors in (("C", (0.1, 0.01)), ("alpha", (10, 100)), ("n_neighbors", (3, 9))):
        if isinstance(value := settings.get(name), int | float) and 0 < value < np.inf:
            return [Simpler(name, value * factor) for factor in factors]
    return []


def _typical(columns: tuple[Column, ...], data: Dataset) -> pd.DataFrame:
    """One row with the median of each number, and the commonest of each category."""

    def typical(column: Column) -> Any:
        values = data.features[column.parts]
        numbers = as_numbers(values.iloc[:, 0]) if column.numeric else None
        if numbers is None:
            return commonest(values)
        middle = np.argsort(numbers)[(~np.isnan(numbers)).sum() // 2]
        return values.iloc[[middle]].reset_index(drop=True)

    return pd.concat(map(typical, columns), axis=1)
