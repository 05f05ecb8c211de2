"""Retraining on the pairs that a search finds.

Fan, Wei, Jin, Yang and Liu, "Explanation-Guided Fairness Testing through Genetic Algorithm",
ICSE 2022, which adds finds amounting to 10% of the table, and then checks earlier finds again.

The paper does not say how a find is labeled. Here an input and its twin get one label: the one
that the original model supports most, on average over all of the input's protected values.
Finds are checked again against all their twins, and those that were trained on are told apart
from the others.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import check_choice, check_count, check_number
from fairbench.core.ranges import Choice
from fairbench.core.run import report
from fairbench.core.settings import setting
from fairbench.individual.flips import flips
from fairbench.individual.methods import METHODS, resolve
from fairbench.individual.search import search
from fairbench.individual.search_result import SearchResult
from fairbench.mitigation.draft import Draft, Ended, Job, Repair
from fairbench.mitigation.rows import Mask, is_favorable, labels_of, with_rows
from fairbench.models.adapter import Labels, Model
from fairbench.tables.dataset import Dataset

_MOST_VARIANTS = 32  # averaged over for a label
ROUND_COLUMNS = ["added", "accuracy", "gone", "gone_unseen", "tests", "found", "ratio", "regions"]
RULES = {
    "average": "the one that the original model supports most, on average over the twins",
    "favorable": "the favorable one",
}


@dataclass(frozen=True, kw_only=True)
class Retrain(Repair):
    """Search, add found pairs to the training rows under one label each, and refit."""

    name = "retrain"

    search: Any = setting(  # noqa: RUF009
        "expga", "The search method: its name or its settings object", Choice(*METHODS)
    )
    rounds: int = setting(1, "How many times to search, add pairs and refit")
    share: float = setting(0.1, "Pairs added in a round, as a share of the training rows")
    max_tests: int = setting(20_000, "The budget of each search")
    label: str = setting(
        "average", "A pair's label: by the twins' average score, or favorable", Choice(*RULES)
    )
    attribute: Any = setting("gender", "For texts: gender, country, or pairs of words")  # noqa: RUF009
    neighbors: Any = setting(None, "For texts: the words that may replace others")  # noqa: RUF009

    def __post_init__(self) -> None:
        check_count("rounds", self.rounds, 1, 1000)
        check_number("share", self.share, 0, 100, strict=True)
        check_count("max_tests", self.max_tests)
        check_choice("label rule", self.label, RULES)

    def check(self, data: Dataset) -> None:
        resolve(self.search)

    def __call__(self, draft: Draft, job: Job) -> Draft:
        original, rng = draft.model, job.rng()
        first = latest = self._search(original, job, 0)
        trained_on = np.zeros(first.found, dtype=bool)
        log = [round_row(0, job.accuracy(original), trained_on, trained_on, first)]
        if not first.found:
            draft = draft.noting(f"The search found no pair to add in {first.tests:,} tests.")
        try:
            for number in range(1, self.rounds + 1):
                if not latest.found:
                    break
                report("repairing", (number - 1) / self.rounds)
                wanted = min(math.ceil(self.share * len(job.data)), latest.found)
                picked = np.sort(rng.choice(latest.found, wanted, replace=False))
                inputs, twins = latest.inputs.iloc[picked], latest.twins.iloc[picked]
                labels = self._labels(original, inputs, job)
                draft = _with_pairs(draft, job, inputs, twins, labels).noting(
                    f"Both twins of an added pair have one label: {RULES[self.label]}."
                )
                trained_on |= np.isin(_keys(first.inputs, job), _keys(inputs, job))
                log.append({"added": wanted, "accuracy": job.accuracy(draft.model)})
                gone = _gone(draft.model, first.inputs, job)
                log[-1] = round_row(wanted, log[-1]["accuracy"], gone, trained_on, None)
                latest = self._search(draft.model, job, number)
                log[-1] = round_row(wanted, log[-1]["accuracy"], gone, trained_on, latest)
        except (Ended, KeyboardInterrupt) as end:
            raise Ended(replace(draft, rounds=rounds_of(log))) from end
        return replace(draft, rounds=rounds_of(log))

    def _search(self, model: Model, job: Job, number: int) -> SearchResult:
        job.go_on()
        seconds = job.clock.passed_on
        limits: dict[str, Any] = {"max_tests": self.max_tests, "max_seconds": seconds}
        found = search(model, job.data, self.search, seed=job.seed + number, **limits)
        if found.stopped_by in ("user", "time"):
            raise Ended
        return found

    def _labels(self, model: Model, inputs: pd.DataFrame, job: Job) -> Labels:
        data, space = job.data, job.data.space
        if self.label == "favorable":
            known = pd.Series(labels_of(data))
            return np.repeat(known[job.deserving].mode().to_numpy()[:1], len(inputs))
        count = len(space.variants)
        variants = np.unique(np.linspace(0, count - 1, min(count, _MOST_VARIANTS)).round())
        classes = pd.Series(data.classes).to_numpy()
        total, asked = np.zeros((len(inputs), len(classes))), np.zeros(len(inputs))
        for frame in (space.with_variants(inputs, np.full(len(inputs), int(v))) for v in variants):
            job.go_on()
            if (valid := space.allows(frame)).any():
                total[valid] += support(model, frame[valid], classes)
                asked += valid
        if not asked.all():
            total[asked == 0] = support(model, inputs[asked == 0], classes)
        means = total / np.maximum(asked, 1)[:, None]
        return best_supported(means, classes, is_favorable(classes, data), model)


def support(model: Model, frame: pd.DataFrame, classes: Labels) -> Any:
    """The model's score for each of `classes`; without scores, 1 for its label."""
    labels, scores = model.answer(frame, scored=True)
    if scores is None:
        return (labels[:, None] == classes) * 1.0
    return pd.DataFrame(scores, columns=model.classes).reindex(columns=classes, fill_value=0).values


def best_supported(means: Any, classes: Labels, favorable: Mask, model: Any) -> Labels:
    """The label for mean scores, by the model's threshold if it has one. Ties are favorable."""
    if model.threshold is not None and model.pos_label in classes.tolist():
        place = classes.tolist().index(model.pos_label)
        means[:, place] = np.where(means[:, place] >= model.threshold, np.inf, -np.inf)
    return np.asarray(classes.take((means + 1e-12 * favorable).argmax(axis=1)))


def round_row(
    added: int, accuracy: float, gone: Mask, trained_on: Mask, fresh: Any
) -> dict[str, float]:
    """One row of `rounds`. `fresh` is the search on this round's model, if that was finished."""
    row = {"added": added, "accuracy": accuracy}
    for name, own in (("gone", gone), ("gone_unseen", gone[~trained_on])):
        row[name] = own.mean() if len(own) else np.nan
    return row | ({} if fresh is None else {n: getattr(fresh, n) for n in ROUND_COLUMNS[4:]})


def rounds_of(log: list[dict[str, float]]) -> pd.DataFrame:
    return pd.DataFrame(log, columns=ROUND_COLUMNS).rename_axis("round")


def _with_pairs(
    draft: Draft, job: Job, inputs: pd.DataFrame, twins: pd.DataFrame, labels: Labels
) -> Draft:
    features = pd.concat([draft.data.features, inputs, twins])
    data = with_rows(draft.data, features, np.concatenate([labels_of(draft.data), labels, labels]))
    weights = draft.weights
    if weights is not None:
        weights = np.append(weights, np.full(2 * len(labels), weights.mean()))
    return draft.refitted(job, data=data, weights=weights)


def _keys(inputs: pd.DataFrame, job: Job) -> Any:
    return job.data.space.keys(job.data.space.encode(inputs))


def _gone(model: Model, inputs: pd.DataFrame, job: Job) -> Mask:
    """Which of the inputs now get the same label as all their twins."""
    job.go_on()
    seconds = job.clock.passed_on
    left = flips(model, with_rows(job.data, inputs), max_seconds=seconds)
    if left.stopped_by != "done":
        raise Ended
    return ~np.isin(np.arange(len(inputs)), left.inputs.index)
