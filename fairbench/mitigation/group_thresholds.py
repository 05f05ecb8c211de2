"""A threshold on the score for each group, found by Fairlearn's ThresholdOptimizer.

Hardt, Price and Srebro, "Equality of Opportunity in Supervised Learning", NeurIPS 2016.

Fairlearn draws at random between thresholds. Here a group gets the one threshold that comes
nearest to the rates of that draw. Where none comes within `tolerance`, as with tied scores or
equalized odds, the draw stays and a hash of the row's unprotected values makes it. Small groups
are pooled, and a group that the training rows lack gets the pooled threshold.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.ranges import Choice, Count, Number
from fairbench.core.settings import setting
from fairbench.core.wording import plural
from fairbench.mitigation.cut import possible_cuts, rates_above
from fairbench.mitigation.draft import Draft, Job, RepairMethod, setting_of
from fairbench.mitigation.folding import folded
from fairbench.mitigation.repaired import Scorer, Wrapper, protected_parts, row_draws, unprotected
from fairbench.mitigation.rows import Bools, Floats, Positions
from fairbench.models.answers import Answer
from fairbench.tables.bands import banded

CONSTRAINTS = {  # each with its class in fairlearn.reductions
    "demographic_parity": "DemographicParity",
    "equalized_odds": "EqualizedOdds",
    "true_positive_rate_parity": "TruePositiveRateParity",
}

Mixture = list[tuple[float, float]]  # thresholds, each with its chance


@dataclass(frozen=True, kw_only=True)
class GroupThresholds(RepairMethod):
    """Equalize the groups' rates by giving each group a threshold. It needs no refit.

    Example:
        >>> import fairbench as fb
        >>> train, test = fb.load("german", protected="sex").split()
        >>> result = fb.repair(fb.train(train, "lr"), train, fb.GroupThresholds(), holdout=test)
        >>> result.details["thresholds"].index.tolist()
        ['female', 'male']
    """

    name = "group_thresholds"
    refits = False
    undone_by_refit = True
    uses_scores = True
    sets_rates = True

    constraint: str = setting("demographic_parity", "The rates to make equal", Choice(*CONSTRAINTS))
    tolerance: float = setting(
        0.01, "How far one threshold may miss the rates of Fairlearn's draw", Number(0, 1)
    )
    min_rows: int = setting(20, "Smaller groups share one threshold", Count())

    def __call__(self, draft: Draft, job: Job) -> Draft:
        scorer, member, y_true = Scorer.of(draft.model, job.data), job.grouping.member, job.y_true
        scores, sizes = scorer(job.data.features)[0], job.grouping.count()
        positives, large = job.grouping.count(y_true), sizes >= self.min_rows
        # Fairlearn refuses a group with one kind of label.
        usable = (large & (positives > 0) & (positives < sizes))[member]
        if not usable.any():
            raise InputError(
                f"No group has {plural(self.min_rows, 'row')} with both favorable and unfavorable "
                "labels. Protect fewer columns, or lower ",
                setting_of(self, "min_rows"),
                ".",
            )
        drawn = self._fairlearn(scores[usable], y_true[usable], member[usable])
        expected = np.zeros(len(scores))
        for group, mixture in drawn.items():
            rows = member == group
            expected[rows] = sum(chance * (scores[rows] > cut) for cut, chance in mixture)
        parts = compared_sets(self.constraint, y_true)
        targets = [expected[usable & part].mean() for part in parts]

        shared = [(_nearest(scores, parts, targets)[0], 1.0)]
        mixtures = [shared] * len(sizes)
        for group in np.flatnonzero(large):
            rows = member == group
            cut, missed = _nearest(scores[rows], [part[rows] for part in parts], targets)
            single = missed <= max(self.tolerance, 0.5 / sizes[group]) or group not in drawn
            mixtures[group] = [(cut, 1.0)] if single else drawn[group]

        counts = [len(mixture) for mixture in mixtures]
        table = pd.DataFrame(
            [pair for mixture in mixtures for pair in mixture],
            index=job.grouping.keys.repeat(counts),
            columns=["threshold", "chance"],
        )
        notes = _notes(sum(count > 1 for count in counts), int((~large).sum()), self.min_rows)
        model = Thresholded(scorer, [*mixtures, shared], job)
        if max(counts) == 1:
            cuts = dict(zip(job.grouping.keys, table["threshold"], strict=True))
            features, pipeline = job.data.features, folded(scorer, cuts, shared[0][0], job.data)
            if pipeline and (pipeline.predict(features) == model.predict(features)).all():
                model = pipeline
        return draft.with_model(model).noting(*notes, thresholds=table)

    def _fairlearn(self, scores: Floats, y_true: Bools, member: Positions) -> dict[Any, Mixture]:
        from fairlearn.postprocessing import ThresholdOptimizer
        from sklearn.linear_model import LinearRegression

        identity = LinearRegression()  # Fairlearn asks an estimator for the scores
        identity.coef_, identity.intercept_ = np.ones(1), 0.0
        optimizer = ThresholdOptimizer(
            estimator=identity, constraints=self.constraint, prefit=True, predict_method="predict"
        ).fit(scores[:, None], y_true.astype(int), sensitive_features=member)
        mixtures = {}
        for group, rule in optimizer.interpolated_thresholder_.interpolation_dict.items():
            ignored, constant = rule.get("p_ignore", 0.0), rule.get("prediction_constant", 0.0)
            mixture = [
                (rule.operation0.threshold, rule.p0 * (1 - ignored)),
                (rule.operation1.threshold, rule.p1 * (1 - ignored)),
                (-np.inf, ignored * constant),
                (np.inf, ignored * (1 - constant)),
            ]
            mixtures[group] = [(float(cut), float(p)) for cut, p in mixture if p > 0]
        return mixtures


def compared_sets(constraint: str, y_true: Bools) -> list[Bools]:
    """The sets of people in which a constraint compares the groups' rates."""
    if constraint == "demographic_parity":
        return [np.ones(len(y_true), dtype=bool)]
    return [y_true, ~y_true] if constraint == "equalized_odds" else [y_true]


def _nearest(scores: Floats, parts: list[Bools], targets: list[float]) -> tuple[float, float]:
    """The threshold whose rates are nearest to the targets, and by how much it misses them."""
    cuts = possible_cuts(scores)
    misses = 1e-12 * np.minimum(np.abs(cuts - 0.5), 1)
    for part, target in zip(parts, targets, strict=True):
        if part.any():
            misses = np.maximum(misses, np.abs(rates_above(scores[part], cuts) - target))
    return float(cuts[misses.argmin()]), float(misses.min())


def _notes(drawing: int, small: int, min_rows: int) -> list[str]:
    notes = ["In place of Fairlearn's random draw, each group has the nearest single threshold."]
    if drawing:
        notes = [
            f"In {plural(drawing, 'group')} no single threshold reaches the rates. A hash of the "
            "row's unprotected values picks one of Fairlearn's, in place of its random draw: the "
            "same on every call, but arbitrary between people of equal score."
        ]
    if small:
        notes.append(
            f"{plural(small, 'group')} of fewer than {plural(min_rows, 'row')} got the "
            "threshold that suits all rows together, as does any group that data lacks."
        )
    return notes


class Thresholded(Wrapper):
    """A model that favors a row whose score is above its group's threshold."""

    def __init__(self, scorer: Scorer, mixtures: list[Mixture], job: Job) -> None:
        data, base = job.data, scorer.model
        super().__init__(base, [*base.columns, *protected_parts(data)], scorer.classes.tolist())
        self._scorer, self._seed, self._hashed = scorer, job.seed, unprotected(base, data)
        self._attributes = [data.space.columns[place] for place in data.space.protected]
        self._bands = dict(data.bands)
        keys = job.grouping.keys.to_frame(index=False)
        self._places = {key: place for place, key in enumerate(_keys(keys))}
        # One row for each group, and a last one for the groups that were never seen.
        most = max(map(len, mixtures))
        padded = np.array([mix + [(mix[-1][0], 1.0)] * (most - len(mix)) for mix in mixtures])
        self._cuts, self._reached = padded[:, :, 0], padded[:, :-1, 1].cumsum(axis=1)

    def _groups(self, frame: pd.DataFrame) -> Positions:
        values = {}
        for column in self._attributes:
            cells, cuts = column.values(frame), self._bands.get(column.name)
            values[column.name] = banded(cells, cuts) if cuts else cells
        table = pd.DataFrame(values)
        codes = np.column_stack([pd.factorize(cells)[0] for cells in values.values()])
        _, first, which = np.unique(codes, axis=0, return_index=True, return_inverse=True)
        places = [self._places.get(key, -1) for key in _keys(table.take(first))]
        return np.array(places, dtype=np.intp)[which.ravel()]

    def answer(self, frame: pd.DataFrame, *, scored: bool) -> Answer:
        (scores, shares), group = self._scorer(frame), self._groups(frame)
        pick: Any = 0
        if self._reached.shape[1]:
            draw = row_draws(frame[self._hashed], self._seed)
            pick = (draw[:, None] >= self._reached[group]).sum(axis=1)
        cut = self._cuts[group, pick]
        favored, cut = scores > cut, cut.clip(0, 1)
        # The odds are shifted, so that each threshold comes to lie at one half.
        above, below = scores * (1 - cut), (1 - scores) * cut
        shifted = np.divide(above, above + below, out=favored * 1.0, where=above + below > 0)
        return self._scorer.answer(favored, shifted, shares)


def _keys(groups: pd.DataFrame) -> list[tuple[Any, ...]]:
    rows = groups.astype(object).to_numpy()
    return [tuple(None if pd.isna(value) else value for value in row) for row in rows]
