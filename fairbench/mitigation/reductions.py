"""Fairness constraints during training, by Fairlearn's reductions to weighted classification.

Agarwal, Beygelzimer, Dudík, Langford and Wallach, "A Reductions Approach to Fair Classification",
ICML 2018.

The exponentiated gradient ends in a random draw among several fitted models. Here the most
accurate of them whose group rates are within `tolerance` of the draw's is taken alone. If there is
none, the draw stays and a hash of the row's unprotected values makes it.
"""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.core.ranges import Choice, Count, Number
from fairbench.core.run import report
from fairbench.core.settings import setting
from fairbench.core.wording import plural
from fairbench.mitigation.draft import RESAMPLED, Draft, Job, RepairMethod, check_group_count
from fairbench.mitigation.group_thresholds import CONSTRAINTS, compared_sets
from fairbench.mitigation.repaired import Wrapper, row_draws, unprotected
from fairbench.mitigation.rows import Bools, Floats, Positions, is_favorable, labels_of, with_rows
from fairbench.models.adapter import Model
from fairbench.models.answers import Answer
from fairbench.tables.dataset import Dataset
from fairbench.tables.groups import Grouping

_ALGORITHMS = ("exponentiated_gradient", "grid")
_MOST_GROUPS = 50


@dataclass(frozen=True, kw_only=True)
class Reductions(RepairMethod):
    """Refit many times, with weights and labels that push the groups' rates together.

    Example:
        >>> import fairbench as fb
        >>> train, test = fb.load("german", protected="sex").split()
        >>> method = fb.Reductions(algorithm="grid", steps=3)
        >>> fb.repair(fb.train(train, "dt"), train, method, holdout=test).details["chances"]
        [1.0]
    """

    name = "reductions"
    undone_by_refit = True
    sets_rates = True
    two_labels = True

    constraint: str = setting("demographic_parity", "The rates to make equal", Choice(*CONSTRAINTS))
    algorithm: str = setting("exponentiated_gradient", "Fairlearn's search", Choice(*_ALGORITHMS))
    bound: float = setting(0.01, "How far a group's rate may lie from everybody's", Number(0, 1))
    steps: int = setting(20, "The most iterations, or the size of the grid", Count(2, 1000))
    tolerance: float = setting(
        0.01, "How far one model may miss the rates of Fairlearn's draw", Number(0, 1)
    )
    min_rows: int = setting(20, "Smaller groups are constrained together", Count())

    def check(self, data: Dataset) -> None:
        check_group_count(self, self._groups(data).max() + 1, self.min_rows, _MOST_GROUPS)

    def __call__(self, draft: Draft, job: Job) -> Draft:
        assert draft.learner is not None
        member, y_true = self._groups(draft.data), is_favorable(labels_of(draft.data), job.data)
        parts, rows = compared_sets(self.constraint, y_true), np.arange(len(member))[:, None]

        def rates(favored: Any) -> Floats:
            means = [pd.Series(favored[part]).groupby(member[part]).mean() for part in parts]
            return np.asarray(pd.concat(means, axis=1).to_numpy(dtype=float))

        def error(favored: Bools) -> float:
            return float((favored != y_true).mean())

        def error_plus_gap(fit: _Fit) -> float:
            by_group = rates(fit.favored)
            gaps = np.nanmax(by_group, axis=0) - np.nanmin(by_group, axis=0)
            return error(fit.favored) + float(gaps.max())

        fits: list[_Fit] = []
        search = self._fairlearn(_Fit(draft, job, fits))
        with job.run.until_stopped(), warnings.catch_warnings():
            # Fairlearn's use of pandas is no user's concern.
            warnings.filterwarnings("ignore", category=DeprecationWarning, module="fairlearn")
            search.fit(rows, y_true.astype(int), sensitive_features=member)
        if job.run.stopped_by and not fits:
            return draft
        if not draft.learner.takes_weights:
            draft = draft.noting(RESAMPLED)
        if job.run.stopped_by:
            note = f"Of {plural(len(fits), 'finished fit')}, this has the least error plus gap."
            return draft.with_model(min(fits, key=error_plus_gap).model).noting(note)

        weights = {search.best_idx_: 1.0} if self.algorithm == "grid" else search.weights_
        drawn = [(search.predictors_[i], chance) for i, chance in weights.items() if chance > 1e-9]
        models = [_model_of(predictor, draft) for predictor, _ in drawn]
        favored = [predictor.predict(rows) == 1 for predictor, _ in drawn]
        chances = np.array([chance for _, chance in drawn])
        expected = rates(chances @ np.array(favored))
        misses = np.array([np.nanmax(np.abs(rates(each) - expected)) for each in favored])
        draft = draft.noting(fits=len(fits), chances=chances.tolist())
        if near := np.flatnonzero(misses <= self.tolerance + 1e-6).tolist():
            draft = draft.with_model(models[min(near, key=lambda place: error(favored[place]))])
            note = "In place of Fairlearn's random draw, one of its models decides, at its rates."
            return draft.noting(note) if len(drawn) > 1 else draft
        return draft.with_model(Drawn(draft.model, models, chances, job)).noting(
            f"Fairlearn's answer is a random draw among {len(models)} models. A hash of the row's "
            "unprotected values makes that draw: the same on every call, but arbitrary between "
            "similar people."
        )

    def _fairlearn(self, learner: "_Fit") -> Any:
        from fairlearn import reductions

        moment = getattr(reductions, CONSTRAINTS[self.constraint])(difference_bound=self.bound)
        if self.algorithm == "grid":
            return reductions.GridSearch(learner, moment, grid_size=self.steps)
        return reductions.ExponentiatedGradient(learner, moment, max_iter=self.steps)

    def _groups(self, data: Dataset) -> Positions:
        """Small groups form one; if that is small too, it joins the largest."""
        grouping = Grouping.of(data)
        sizes = grouping.count()
        small = sizes < self.min_rows
        pooled = len(sizes) if sizes[small].sum() >= self.min_rows else sizes.argmax()
        merged = np.where(small[grouping.member], pooled, grouping.member)
        return np.asarray(np.unique(merged, return_inverse=True)[1])


def _two_labels(data: Dataset) -> Any:
    """The unfavorable label and the favorable one."""
    classes = pd.Series(data.classes).to_numpy()
    return classes[np.argsort(is_favorable(classes, data))]


class _Fit:
    """The user's learner as Fairlearn sees it: on row numbers, with 1 for the favorable label."""

    model: Model
    favored: Bools

    def __init__(self, draft: Draft, job: Job, finished: list["_Fit"]) -> None:
        self._draft, self._job, self._finished = draft, job, finished

    def __deepcopy__(self, memo: Any) -> "_Fit":
        return _Fit(self._draft, self._job, self._finished)

    def fit(self, rows: Any, favored: Any, sample_weight: Any) -> Self:
        draft, features = self._draft, self._draft.data.features
        assert draft.learner is not None
        report("repairing", fits=len(self._finished))
        data = with_rows(draft.data, features, _two_labels(draft.data).take(np.asarray(favored)))
        weights = np.asarray(sample_weight) * (1 if draft.weights is None else draft.weights)
        self.model = self._job.fit(draft.learner, data, weights)
        self.favored = is_favorable(self.model.predict(features), data)
        self._finished.append(self)
        return self

    def predict(self, rows: Any) -> Any:
        return self.favored.astype(int)


def _model_of(predictor: Any, draft: Draft) -> Model:
    """Fairlearn puts a constant in the learner's place when all labels come out alike."""
    if isinstance(predictor, _Fit):
        return predictor.model
    label = _two_labels(draft.data)[int(predictor.constant)]
    return Model(Constant(draft.model, label, draft.data), draft.data)


class Constant(Wrapper):
    """A model that gives everybody one label."""

    def __init__(self, base: Model, label: Any, data: Dataset) -> None:
        super().__init__(base, base.columns, data.classes)
        self._place = data.classes.index(label)

    def answer(self, frame: pd.DataFrame, *, scored: bool) -> Answer:
        places = np.full(len(frame), self._place)
        return Answer(self.classes_.take(places), np.eye(len(self.classes_))[places])


class Drawn(Wrapper):
    """Several models, of which a hash of the row picks one."""

    def __init__(self, base: Model, models: list[Model], chances: Floats, job: Job) -> None:
        sample = job.data.features.iloc[:2]
        scored = all(model.answer(sample, scored=True).scores is not None for model in models)
        super().__init__(base, base.columns, job.data.classes, scored=scored)
        self._models, self._reached = models, np.cumsum(chances / chances.sum())[:-1]
        self._hashed, self._seed = unprotected(base, job.data), job.seed

    def answer(self, frame: pd.DataFrame, *, scored: bool) -> Answer:
        pick = np.searchsorted(self._reached, row_draws(frame[self._hashed], self._seed), "right")
        labels = np.empty(len(frame), dtype=self.classes_.dtype)
        scores = np.empty((len(frame), len(self.classes_)))
        for place in np.unique(pick):
            model, rows = self._models[place], pick == place
            answer = model.answer(frame[rows].reset_index(drop=True), scored=scored)
            labels[rows] = answer.labels
            if scored and answer.scores is not None:
                order = [(model.classes or []).index(label) for label in self.classes_.tolist()]
                scores[rows] = answer.scores[:, order]
        return Answer(labels, scores if scored else None)
