"""What the retraining loop asks of a kind of data, and the answers for tables."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import pandas as pd

from fairbench.core.run import Stopped
from fairbench.individual.flips import flips
from fairbench.individual.search import search
from fairbench.mitigation.draft import Draft, Job
from fairbench.mitigation.rows import Bools, Positions, is_favorable, labels_of, with_rows
from fairbench.models.adapter import Model
from fairbench.models.answers import Labels

LABEL_RULES = {
    "average": "the one that the original model supports most, on average over the twins",
    "favorable": "the favorable one",
}
_MOST_VARIANTS = 32  # averaged over for a label


class PairSource(Protocol):
    """Finds, labels and adds pairs. `found` is a search's result.

    Attributes:
        rows: how many training inputs there are before any is added.
        most_added: the largest share of a search's finds that a round adds.
        label_note: how a pair is labeled, for the result's notes.
    """

    rows: int
    most_added: float
    label_note: str
    seed: int
    rng: np.random.Generator

    def search(self, model: Model, method: Any, **options: Any) -> Any: ...

    def accuracy(self, model: Model) -> float:
        """On the held-out inputs."""

    def refitted(self, draft: Draft, found: Any, picked: Positions) -> Draft:
        """The draft, trained also on the `picked` pairs."""

    def rechecker(self, found: Any) -> Callable[[Model], Bools]:
        """A function that tells which of the finds still flip under another model."""

    def are_among(self, inputs: Any, others: Any) -> Bools: ...


class TablePairs:
    """A table's `PairSource`. Pairs are labeled by one of `LABEL_RULES`."""

    most_added = 1.0

    def __init__(self, original: Model, job: Job, label_rule: str) -> None:
        self._original, self._job, self._label_rule = original, job, label_rule
        self.rows, self.seed, self.rng = len(job.data), job.seed, job.rng()
        self.label_note = f"Both twins of an added pair have one label: {LABEL_RULES[label_rule]}."

    def search(self, model: Model, method: Any, **options: Any) -> Any:
        return search(model, self._job.data, method, **options)

    def accuracy(self, model: Model) -> float:
        return self._job.accuracy(model)

    def refitted(self, draft: Draft, found: Any, picked: Positions) -> Draft:
        inputs, twins = found.inputs.iloc[picked], found.twins.iloc[picked]
        added, weights = np.tile(self._labels(inputs), 2), draft.weights
        if weights is not None:
            weights = np.append(weights, np.full(len(added), weights.mean()))
        features = pd.concat([draft.data.features, inputs, twins])
        data = with_rows(draft.data, features, np.concatenate([labels_of(draft.data), added]))
        return draft.refitted(self._job, data=data, weights=weights)

    def rechecker(self, found: Any) -> Callable[[Model], Bools]:
        run, finds = self._job.run, with_rows(self._job.data, found.inputs)

        def still_flip(model: Model) -> Bools:
            run.check()
            left = flips(model, finds, max_seconds=run.passed_on)
            if left.stopped_by != "done":
                raise Stopped(left.stopped_by)
            return np.isin(np.arange(len(finds)), left.inputs.index)

        return still_flip

    def are_among(self, inputs: Any, others: Any) -> Bools:
        space = self._job.data.space
        return np.isin(space.keys(space.encode(inputs)), space.keys(space.encode(others)))

    def _labels(self, inputs: pd.DataFrame) -> Labels:
        model, data = self._original, self._job.data
        if self._label_rule == "favorable":
            commonest = pd.Series(labels_of(data))[self._job.y_true].mode().to_numpy()[:1]
            return np.repeat(commonest, len(inputs))
        classes = pd.Series(data.classes).to_numpy()
        means = self._mean_scores(inputs, classes)
        if model.threshold is not None and model.pos_label in data.classes:
            place = data.classes.index(model.pos_label)
            means[:, place] = np.where(means[:, place] >= model.threshold, np.inf, -np.inf)
        tie_breaker = 1e-12 * is_favorable(classes, data)
        return np.asarray(classes.take((means + tie_breaker).argmax(axis=1)))

    def _mean_scores(self, inputs: pd.DataFrame, classes: Labels) -> Any:
        """Each input's scores, averaged over its valid combinations of protected values."""
        model, space = self._original, self._job.data.space
        count = len(space.variants)
        total, asked = np.zeros((len(inputs), len(classes))), np.zeros(len(inputs))
        for variant in np.unique(np.linspace(0, count - 1, min(count, _MOST_VARIANTS)).round()):
            self._job.run.check()
            frame = space.with_variants(inputs, np.full(len(inputs), int(variant)))
            if (valid := space.allows(frame)).any():
                total[valid] += _scores(model, frame[valid], classes)
                asked += valid
        if not asked.all():
            total[asked == 0] = _scores(model, inputs[asked == 0], classes)
        return total / np.maximum(asked, 1)[:, None]


def _scores(model: Model, frame: pd.DataFrame, classes: Labels) -> Any:
    """The model's score for each of `classes`; without scores, 1 for its label."""
    answer = model.answer(frame, scored=True)
    if answer.scores is None:
        return (answer.labels[:, None] == classes) * 1.0
    scores = pd.DataFrame(answer.scores, columns=model.classes)
    return scores.reindex(columns=classes, fill_value=0).to_numpy()
