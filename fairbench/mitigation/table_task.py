"""The steps of `repair` for a table. `TextTask` has the same ones for texts."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Message, Parameter, bare
from fairbench.core.run import Run
from fairbench.core.settings import settings_of
from fairbench.core.wording import percent, plural
from fairbench.group.counting import favorable_needed
from fairbench.individual.twin_limit import check_twins
from fairbench.mitigation.check import Evaluation, are_correct, evaluate
from fairbench.mitigation.draft import Draft, Job
from fairbench.mitigation.learner import Learner
from fairbench.mitigation.measures import FEW_ROWS
from fairbench.mitigation.methods import Chain, apply, check_chain, name_of
from fairbench.mitigation.proxies import proxies
from fairbench.mitigation.repaired import Wrapper
from fairbench.mitigation.rows import is_favorable, labeled
from fairbench.models.adapter import Model
from fairbench.tables.dataset import Dataset, check_dataset, favorable_labels, roles_of

_SAMPLE = 2000  # training rows that are asked about, to see whether the model memorized them


class TableTask:
    """One call of `repair` on a Dataset. Making it refuses bad input, before any long work."""

    evaluate = staticmethod(evaluate)

    def __init__(self, model: Any, data: Any, holdout: Any, chain: Chain, seed: int, run: Run):
        _check_tables(data, holdout)
        check_twins(max(data, holdout, key=len))
        self._data, self._holdout, self._chain = data, holdout, chain
        self.original = Model(model, data)
        self._job = Job(labeled(data), seed, run, lambda model: _accuracy(model, holdout))
        self._start = Draft(self.original, Learner.of(self.original, seed), self._job.data)
        check_chain(chain, self._start)

    def evaluate_original(self) -> Evaluation:
        """The original model on the held-out rows, or on as many as the run has time for."""
        return evaluate(self.original, self._holdout, self._job.run)

    def repaired(self) -> Draft:
        return apply(self._chain, self._start, self._job)

    def describe(
        self, draft: Draft, before: Evaluation, after: Evaluation, min_rows: int
    ) -> dict[str, Any]:
        """The fields of the result that differ between tables and texts."""
        rates = before.rates[["rows", "rate"]].rename(columns={"rate": "before"})
        rates["after"] = after.rates["rate"].to_numpy()
        settings = self.original.settings() | roles_of(self._data)
        settings["holdout_hash"] = self._holdout.hash
        settings["method"] = [{"name": step.name} | settings_of(step) for step in self._chain]
        revealing = _proxies(self.original, draft.model, self._holdout, self._job)
        cautions = [*self._holdout_cautions(before, min_rows), *self._model_cautions(draft, before)]
        return {
            "method": draft.chosen or name_of(self._chain),
            "settings": settings | {"min_rows": min_rows, "max_seconds": self._job.run.max_seconds},
            "notes": (*draft.notes, *cautions, *self.original.notes, *self._data.notes),
            "rates": rates,
            "proxies": revealing,
        }

    def for_the_user(self, model: Model) -> Any:
        """The bare estimator, if its `predict` takes the table and gives the table's labels."""
        estimator = first = model.model
        if model.threshold is not None or model.stated_classes is not None:
            return model
        if isinstance(estimator, Wrapper):
            return estimator
        if not hasattr(estimator, "feature_names_in_"):
            return model
        while hasattr(first, "steps"):
            first = first.steps[0][1]
        selects_columns = type(first).__name__ in ("ColumnTransformer", "Blank")
        takes_all = model.columns == self._data.features.columns.tolist()
        return estimator if selects_columns or takes_all else model

    def _holdout_cautions(self, before: Evaluation, min_rows: int) -> Iterator[str]:
        checked, rows, sizes = len(before.data), len(self._holdout), before.rates["rows"]
        if checked < rows:
            yield f"The check ended early, on {checked:,} random rows of {rows:,}."
        if (sizes >= min_rows).sum() < 2:
            yield "Fewer than two groups are compared, so the group metrics are undefined."
        if small := int((sizes < min_rows).sum()):
            yield (
                f"Left out of the group metrics for having fewer than {plural(min_rows, 'row')}: "
                f"{plural(small, 'group')}."
            )
        if few := int(sizes.between(min_rows, FEW_ROWS - 1).sum()):
            yield Message(
                f"The group metrics include {plural(few, 'group')} of fewer than {FEW_ROWS} "
                "held-out rows, whose rates are uncertain; ",
                bare("min_rows"),
                " leaves such groups out.",
            )
        if _overlap(self._job.data, self._holdout):
            yield (
                "Nearly all held-out rows also occur in data. If they are the same people, these "
                "figures flatter the repair: get separate rows with data.split()."
            )

    def _model_cautions(self, draft: Draft, before: Evaluation) -> Iterator[str]:
        if draft.model is self.original:
            return
        refitted = any(step.refits for step in self._chain) or draft.candidates is not None
        if refitted and self._start.learner and isinstance(self.original.model, Wrapper):
            yield "The refit started from the model under the earlier repair, without it."
        if draft.model.blind:
            yield (
                "The repaired model is given no protected column, so nobody can flip. It can still "
                "treat people differently through the columns that reveal their group."
            )
        if not refitted and any(step.uses_scores for step in self._chain):
            rows = len(self._job.data)
            sample = self._job.data.with_rows(np.arange(rows) % math.ceil(rows / _SAMPLE) == 0)
            seen = _accuracy(self.original, sample)
            unseen = before.correct.mean() if len(before.correct) else 1.0
            if seen - unseen > 0.05 + 1 / np.sqrt(min(len(sample), len(before.data))):
                yield (
                    f"The model is right on {percent(seen)} of data but {percent(unseen)} of the "
                    "holdout, so its scores on data mislead this repair. Pass as data rows that "
                    "the model was not trained on."
                )


def _check_tables(data: Dataset, holdout: Any) -> None:
    check_dataset(data)
    if not isinstance(holdout, Dataset):
        raise InputError(
            bare("holdout"),
            f" must be a Dataset of other rows, not {type(holdout).__name__}. "
            "Get one with train, test = data.split().",
        )
    for name, table in (("data", data), ("holdout", holdout)):
        if table.labels is None or table.labels.isna().all():
            problem = f"A repair needs true labels in {name}. Name them with "
            raise InputError(problem, Parameter("target"), ".")
        if table.assumes_favorable:
            raise favorable_needed(table.classes)
    for what, in_data, in_holdout in (
        ("features", data.features.columns, holdout.features.columns),
        ("protected columns", data.protected, holdout.protected),
        ("favorable labels", favorable_labels(data), favorable_labels(holdout)),
    ):
        if differing := set(in_data) ^ set(in_holdout):
            raise InputError(
                f"data and holdout differ in their {what}: {listing(differing)}. "
                "Build both alike, or split one table with .split()."
            )
    if len(set(is_favorable(data.frame[data.target].dropna(), data))) < 2:
        raise InputError(
            "A repair learns from favorable and unfavorable labels, and data has only one kind. "
            "Check ",
            Parameter("favorable"),
            ", or pass more rows.",
        )


def _accuracy(model: Model, data: Dataset) -> float:
    return float(are_correct(model.predict(data.features), data).mean())


def _proxies(before: Model, after: Model, data: Dataset, job: Job) -> pd.DataFrame:
    def measured(model: Model) -> pd.DataFrame:
        asked = None if job.run.ended() else model
        return proxies(asked, data, max_seconds=job.run.passed_on, seed=job.seed)

    table = measured(before)
    table["leans_after"] = (table if after is before else measured(after))["leans"]
    return table.rename(columns={"leans": "leans_before"})


def _overlap(data: Dataset, holdout: Dataset) -> bool:
    """Whether held-out rows occur in `data` far more often than the rows of `data` repeat."""
    training = pd.util.hash_pandas_object(data.features, index=False)
    held = pd.util.hash_pandas_object(holdout.features[data.features.columns], index=False)
    shared, repeated = held.isin(training).mean(), training.duplicated(keep=False).mean()
    identical = data.features.equals(holdout.features.reset_index(drop=True))
    return bool(identical or (shared > 0.95 and repeated < 0.8))
