"""The score minus λ times the probability of the group, as the other columns suggest it.

For a model that sees no protected column, this is the form of the most accurate rule with equal
rates that sees none either. It closes the gap through proxies, and on purpose.

A row is favored if s(x) - Σ λ_g (P(g | x) / P(g) - 1) is above the model's threshold. P(g | x) is
a boosted model of the unprotected columns that the model reads. λ is fitted on probabilities from
the other folds, and on such scores too if the model was refitted here.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.ranges import Count, Number
from fairbench.core.settings import setting
from fairbench.mitigation.draft import Draft, Job, RepairMethod, check_group_count
from fairbench.mitigation.repaired import Scorer, Wrapper, read_columns
from fairbench.mitigation.rows import (
    Floats,
    Positions,
    folds_by_person,
    is_favorable,
    last_of_their_kind,
)
from fairbench.models.answers import Answer
from fairbench.tables.columns import Column, as_numbers
from fairbench.tables.dataset import Dataset
from fairbench.tables.groups import Grouping

_FOLDS = 3
_MOST_GROUPS = 50
_MOST_CATEGORIES = 64


@dataclass(frozen=True, kw_only=True)
class Offset(RepairMethod):
    """Narrow the parity gap without looking at protected columns. It needs no refit.

    Example:
        >>> import fairbench as fb
        >>> train, test = fb.load("german", protected="sex").split()
        >>> model, methods = fb.train(train, "lr"), ["mask", fb.Offset(max_gap=0.02)]
        >>> fb.repair(model, train, methods, holdout=test).method
        'mask + offset(max_gap=0.02)'
    """

    name = "offset"
    refits = False
    undone_by_refit = True
    uses_scores = True
    sets_rates = True

    max_gap: float = setting(
        0.01, "The parity gap that may remain on the training rows", Number(0, 1)
    )
    min_rows: int = setting(30, "Smaller groups get no offset", Count(10))

    def check(self, data: Dataset) -> None:
        count = (Grouping.of(data).count() >= self.min_rows).sum()
        check_group_count(self, count, self.min_rows, _MOST_GROUPS)

    def __call__(self, draft: Draft, job: Job) -> Draft:
        large = job.grouping.count() >= self.min_rows
        member = np.where(large, np.cumsum(large) - 1, -1)[job.grouping.member]
        read, space = set(read_columns(draft.model)), job.data.space
        columns = [space.columns[place] for place in space.unprotected]
        if not (columns := [column for column in columns if read.issuperset(column.parts)]):
            raise InputError(
                "'offset' needs a model that reads unprotected columns. Use 'group_thresholds'."
            )
        if (key := (self.min_rows, *(column.name for column in columns))) not in job.cache:
            groups = GroupModel(columns, job.data.features)
            job.cache[key] = groups, groups.cross_fit(member, job)
        groups, lifts = job.cache[key]
        scorer = Scorer.of(draft.model, job.data)
        cut = _decision_cut(scorer, job.data)
        if draft not in job.cache:
            job.cache[draft] = _out_of_fold_scores(draft, scorer, job)
        known = member >= 0
        lambdas = _lambdas(job.cache[draft][known] - cut, lifts[known], member[known], self.max_gap)
        if not lambdas.any():
            return draft.noting("No offset was applied: none was needed, or none narrows the gap.")
        table = pd.DataFrame({"lambda": lambdas}, index=job.grouping.keys[large])
        return draft.with_model(Shifted(scorer, cut, groups, lambdas)).noting(
            "The offset guesses each person's group from the other columns and moves the score by "
            "that guess, so it uses proxies on purpose.",
            offsets=table,
        )


class GroupModel:
    """P(group | unprotected columns) / P(group) - 1: the *lift* of each group."""

    def __init__(self, columns: list[Column], features: pd.DataFrame) -> None:
        self.columns = columns
        self._categories = {
            column.name: pd.Index(
                column.values(features).astype(object).value_counts().index[:_MOST_CATEGORIES],
                dtype=object,
            )
            for column in self.columns
            if not column.numeric
        }

    def cross_fit(self, member: Positions, job: Job) -> Floats:
        """Fit on all rows whose group is not -1. Returns each row's lifts by a fit without it."""
        inputs, known = self._inputs(job.data.features), member >= 0
        fold = folds_by_person(job.data, member, _FOLDS, job.rng())
        self._prior = np.bincount(member[known]) / known.sum()
        lifts = np.empty((len(member), len(self._prior)))
        for held in (fold == number for number in range(_FOLDS)):
            # A group that is one person has all its rows in one fold, and no fit may lack it.
            rows = known & (~held | ~np.isin(member, member[~held]))
            self._fit(inputs[rows], member[rows], job)
            lifts[held] = self._lifts(inputs[held])
        self._fit(inputs[known], member[known], job)
        return lifts

    def __call__(self, frame: pd.DataFrame) -> Floats:
        return self._lifts(self._inputs(frame))

    def _fit(self, inputs: Floats, member: Positions, job: Job) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        self._used = ~np.isnan(inputs).all(axis=0)
        kinds = np.array([not column.numeric for column in self.columns])
        booster = HistGradientBoostingClassifier(
            max_iter=40,
            learning_rate=0.15,
            max_leaf_nodes=16 if len(member) > 3000 else 4,
            l2_regularization=5.0,
            early_stopping=False,
            categorical_features=kinds[self._used],
            random_state=job.seed,
        )
        self._booster = job.compute(lambda: booster.fit(inputs[:, self._used], member))

    def _lifts(self, inputs: Floats) -> Floats:
        return np.asarray(self._booster.predict_proba(inputs[:, self._used]) / self._prior - 1)

    def _inputs(self, frame: pd.DataFrame) -> Floats:
        inputs = np.empty((len(frame), len(self.columns)))
        for place, column in enumerate(self.columns):
            if column.numeric:
                inputs[:, place] = as_numbers(column.values(frame))
                continue
            which, distinct = pd.factorize(column.values(frame))
            codes = self._categories[column.name].get_indexer(pd.Index(distinct, dtype=object))
            inputs[:, place] = np.append(np.where(codes < 0, np.nan, codes), np.nan).take(which)
        return inputs


class Shifted(Wrapper):
    """A model whose score is moved by the groups' lifts."""

    def __init__(self, scorer: Scorer, cut: float, groups: GroupModel, lambdas: Floats) -> None:
        super().__init__(scorer.model, scorer.model.columns, scorer.classes.tolist())
        self._scorer, self._cut, self._groups, self._lambdas = scorer, cut, groups, lambdas

    def answer(self, frame: pd.DataFrame, *, scored: bool) -> Answer:
        scores, shares = self._scorer(frame)
        margins = scores - self._cut - (self._groups(frame) * self._lambdas).sum(axis=1)
        return self._scorer.answer(margins > 0, (0.5 + margins).clip(0, 1), shares)


def _decision_cut(scorer: Scorer, data: Dataset) -> float:
    """The support above which the model favors, or else the one that keeps its favorable rate."""
    sample = data.features.iloc[:: -(-len(data) // 5000)]
    scores, favored = scorer(sample)[0], is_favorable(scorer.model.predict(sample), data)
    threshold = scorer.model.threshold or 0.5
    for cut in (threshold - 1e-12, 1 - threshold, 0.5):
        if ((scores > cut) == favored).all():
            return cut
    ends = np.concatenate([[0.0], np.sort(scores), [1.0]])
    return float(ends[(~favored).sum() :][:2].mean())


def _out_of_fold_scores(draft: Draft, scorer: Scorer, job: Job) -> Floats:
    """Each row's support by a fit without it; by the model itself if its fit is not repeatable."""
    features = job.data.features
    if not draft.is_plain_fit or draft.data is not job.data or draft.learner is None:
        return scorer(features)[0]
    scores, fold = np.empty(len(features)), folds_by_person(job.data, job.y_true, _FOLDS, job.rng())
    for held in (fold == number for number in range(_FOLDS)):
        rows = ~held | last_of_their_kind(job.data, ~held)
        weights = None if draft.weights is None else draft.weights[rows]
        model = job.fit(draft.learner, job.data.with_rows(rows), weights)
        scores[held] = Scorer.of(model, job.data)(features[held])[0]
    return scores


def _lambdas(margins: Floats, lifts: Floats, member: Positions, max_gap: float) -> Floats:
    """The λ that level the groups' rates, scaled down as far as `max_gap` allows."""
    from scipy.optimize import least_squares
    from scipy.special import expit

    sizes = np.bincount(member)
    shares = sizes / len(member)

    def rates(favored: Any) -> Floats:
        return np.asarray(np.bincount(member, favored) / sizes)

    def residuals(steps: Floats, width: float) -> Floats:
        favored = expit((margins - lifts @ (steps * shares)) / width)
        # The last term keeps λ small for a group that the columns say little about.
        return np.concatenate([rates(favored) - favored.mean(), 0.005 * steps])

    steps = np.zeros(len(sizes))
    for width in (0.2, 0.05, 0.01):  # decisions are smoothed, less and less
        steps = least_squares(residuals, steps, args=[width], max_nfev=20, xtol=1e-4).x
    shift, strengths = lifts @ (steps * shares), np.linspace(0, 1.25, 251)
    gaps = np.array([np.ptp(rates(margins > strength * shift)) for strength in strengths])
    enough = gaps <= max(max_gap, gaps.min() + 0.002)
    return np.asarray(strengths[enough.argmax()] * steps * shares)
