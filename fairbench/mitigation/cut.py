"""One threshold for everybody, so that a model favors as many people as the original did."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.mitigation.learner import at_threshold
from fairbench.mitigation.repaired import Scorer, Wrapper, limits_of
from fairbench.mitigation.rows import Floats
from fairbench.models.adapter import Model
from fairbench.models.answers import Answer
from fairbench.models.lineage import stock_name
from fairbench.tables.dataset import Dataset


class Cut(Wrapper):
    """A model that favors a row whose score is above `threshold`."""

    def __init__(self, scorer: Scorer, threshold: float) -> None:
        super().__init__(scorer.model, scorer.model.columns, scorer.classes.tolist())
        self._scorer, self.threshold = scorer, threshold

    def answer(self, frame: pd.DataFrame, *, scored: bool) -> Answer:
        scores, shares = self._scorer(frame)
        return self._scorer.answer(scores > self.threshold, scores, shares)


def possible_cuts(scores: Floats) -> Floats:
    """Halfway between scores that differ by more than rounding, which may vary with the batch."""
    distinct = np.unique(scores)
    between = (distinct[:-1] / 2 + distinct[1:] / 2)[np.diff(distinct) > 1e-9]
    return np.concatenate([[-np.inf], between, [np.inf]])


def rates_above(scores: Floats, cuts: Floats) -> Floats:
    """The share of the scores above each cut."""
    return np.asarray(1 - np.searchsorted(np.sort(scores), cuts, side="right") / len(scores))


def cut_for(scores: Floats, rates: list[float], preferred: float | None = None) -> float:
    """The cut that favors a share in the range of `rates`, or else nearest to it.

    Among several such cuts it is `preferred`, or else the nearest to that.
    """
    cuts = possible_cuts(scores)
    if preferred is not None:
        cuts = np.append(cuts, preferred)
    reached = rates_above(scores, cuts)
    misses = np.abs(reached - reached.clip(min(rates), max(rates)))
    best = cuts[misses <= misses.min() + 1e-12]
    return float(best[np.abs(best.clip(-1, 2) - (preferred or 0.5)).argmin()])


def at_cut(scorer: Scorer, cut: float, data: Dataset) -> Model:
    """The model that favors above `cut`, in the plainest form that decides `data` so."""
    general, base = Cut(scorer, cut).as_model(data), scorer.model
    if len(scorer.classes) == 2 and scorer.prior is None and scorer.scale is None:
        features = data.features
        decided = general.predict(features)
        known = limits_of(base)
        known.update(classes=base.stated_classes, columns=base.columns)
        for estimator, rule in _plain_forms(scorer, cut):
            with suppress(InputError):
                model = Model(estimator, data, missing=base.backend.missing, **known, **rule)
                if (model.predict(features) == decided).all():
                    return model
    return general


def _plain_forms(scorer: Scorer, cut: float) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Estimators, each with the arguments of `Model` that it needs."""
    from scipy.special import logit

    estimator, place = scorer.model.model, int(scorer.favorable.argmax())
    cut = float(np.nextafter(np.clip(cut, -1, 2), np.inf))  # these favor from the threshold on
    if stock_name(estimator) == "FixedThresholdClassifier":
        estimator = estimator.estimator_
    if hasattr(estimator, "__sklearn_tags__") and hasattr(estimator, "classes_"):
        raw = not hasattr(estimator, "predict_proba")
        threshold = float(logit(np.clip(cut, 0, 1))) if raw else cut
        yield at_threshold(estimator, threshold, estimator.classes_[place], raw=raw), {}
    yield estimator, {"threshold": cut, "pos_label": scorer.classes.tolist()[place]}
