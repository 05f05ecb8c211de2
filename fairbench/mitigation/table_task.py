"""The steps of `repair` for a table. `TextTask` has the same ones for texts."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Message, Parameter, bare
from fairbench.core.run import Run
from fairbench.core.settings import settings_of
from fairbench.core.wording import percent, plural
from fairbench.group.counting import favorable_needed
from fairbench.group.metrics import FEW_ROWS, SMALL_GROUP, compared_groups
from fairbench.individual.twin_limit import check_twins
from fairbench.mitigation.auto import AutoRepair
from fairbench.mitigation.check import Evaluation, are_correct, evaluate, reversals
from fairbench.mitigation.draft import Draft, Job
from fairbench.mitigation.learner import Learner, Refit, is_cut_regressor
from fairbench.mitigation.methods import Chain, apply, check_chain, name_of
from fairbench.mitigation.narrowing import picks_its_columns
from fairbench.mitigation.plain_refit import check_plain_refit
from fairbench.mitigation.proxies import Proxies
from fairbench.mitigation.repaired import Wrapper, limits_of
from fairbench.mitigation.rows import is_favorable, labeled
from fairbench.models.adapter import Model
from fairbench.models.backends import Estimator
from fairbench.models.provenance import provenance, versions_of
from fairbench.tables.dataset import Dataset, check_dataset, favorable_labels, roles_of
from fairbench.tables.people import least_rows

_SAMPLE = 2000  # training rows that are asked about, to see whether the model memorized them


class TableTask:
    """One call of `repair` on a Dataset. Making it refuses bad input, before any long work."""

    def __init__(
        self,
        model: Any,
        data: Any,
        holdout: Any,
        chain: Chain,
        seed: int,
        run: Run,
        *,
        refit: Refit | None,
        min_rows: int | None,
    ) -> None:
        _check_tables(data, holdout)
        check_twins(max(data, holdout, key=len))
        if refit is not None and not callable(refit):
            problem = f" must be a function of X, y and sample_weight, not {show(refit)}."
            raise InputError(bare("refit"), problem)
        self._data, self._holdout, self._chain = data, holdout, chain
        self.original = Model(model, data)
        if refit is not None and is_cut_regressor(self.original, data):
            problem = " would be given labels of 0 and 1, not the amounts that a regressor learns. "
            raise InputError(bare("refit"), problem, "Leave it out, or repair a classifier.")
        self._job = Job(labeled(data), seed, run, partial(_accuracy, data=holdout), min_rows)
        self._start = Draft(self.original, Learner.of(self.original, seed, refit), self._job.data)
        self._refit_notes: list[str] = []
        check_chain(chain, self._start)

    def evaluate_original(self) -> Evaluation:
        """The original model on the held-out rows, or on as many as the run has time for."""
        return evaluate(self.original, self._holdout, self._job.run)

    def repaired(self) -> Draft:
        learner, is_auto = self._start.learner, isinstance(self._chain[0], AutoRepair)
        if learner and (is_auto or (self._refits and not learner.is_ours)):
            with self._job.run.until_stopped():
                self._refit_notes = check_plain_refit(self._start, self._job)
        return apply(self._chain, self._start, self._job)

    def picked(self, draft: Draft, name: str, run: Run) -> Draft:
        """Another of the candidates of `auto`'s draft, in a run of its own."""
        assert draft.pick is not None
        self._job = replace(self._job, run=run)
        return draft.pick(name, self._job)

    def compared(self, before: Evaluation, model: Model) -> tuple[Evaluation, Evaluation]:
        """Both models on the same held-out rows, with their reliance on proxies."""

        def with_swaps(evaluation: Evaluation, model: Model) -> Evaluation:
            run = Run(self._job.run.passed_on)
            return replace(evaluation, swaps=self._proxies.changes(model, run))

        if model is self.original:
            return (before := with_swaps(before, model)), before
        after = evaluate(model, before.data)
        return with_swaps(before, self.original), with_swaps(after, model)

    @cached_property
    def _proxies(self) -> Proxies:
        """Those of the held-out rows, and those that `auto` has tried to do without."""
        return Proxies(self._holdout, self._job.seed, self._job.cache.get("proxies"))

    @property
    def _refits(self) -> bool:
        return any(step.refits for step in self._chain)

    def describe(self, draft: Draft, before: Evaluation, after: Evaluation) -> dict[str, Any]:
        """The fields of the result that differ between tables and texts."""
        rates = before.rates[["rows", "rate"]].rename(columns={"rate": "before"})
        rates["after"] = after.rates["rate"].to_numpy()
        settings = self.original.settings() | roles_of(self._data)
        settings |= provenance(self.original, self._data)
        if self._holdout.file not in (None, self._data.file):
            settings["holdout_file"] = self._holdout.file
        settings |= {"holdout_hash": self._holdout.hash, "least_named": least_rows(self._holdout)}
        settings["method"] = [{"name": step.name} | settings_of(step) for step in self._chain]
        settings |= {"min_rows": self._job.min_rows, "max_seconds": self._job.run.max_seconds}
        assert before.swaps is not None
        assert after.swaps is not None
        revealing = self._proxies.table.assign(
            leans_before=np.mean(before.swaps, axis=0), leans_after=np.mean(after.swaps, axis=0)
        )
        cautions = [*reversals(before, after), *self._holdout_cautions(before)]
        cautions += self._model_cautions(draft, before)
        return {
            "method": draft.chosen or name_of(self._chain),
            "settings": settings,
            "versions": versions_of(settings),
            "notes": (*draft.notes, *cautions, *self.original.notes, *self._data.notes),
            "rates": rates,
            "proxies": revealing,
        }

    def for_the_user(self, model: Model) -> Any:
        """The bare estimator, if its `predict` takes the table and gives the table's labels."""
        estimator, backend = model.model, model.backend
        if estimator is not self.original.model and isinstance(backend, Estimator):
            with suppress(AttributeError):  # a later repair then knows why a refit differs
                estimator.repaired_by_fairbench = True
        if model.threshold is not None or model.stated_classes is not None or limits_of(model):
            return model
        if not isinstance(backend, Estimator) or not hasattr(estimator, "feature_names_in_"):
            return model
        if self._data.features.columns.tolist() == model.columns or isinstance(estimator, Wrapper):
            return model if backend.takes_array else estimator
        return estimator if picks_its_columns(estimator) else model

    def _holdout_cautions(self, before: Evaluation) -> Iterator[str]:
        checked, rows, sizes = len(before.data), len(self._holdout), before.rates["rows"]
        compared = sizes[compared_groups(sizes, self._job.min_rows)]
        if checked < rows:
            yield f"The check ended early, on {checked:,} random rows of {rows:,}."
        if len(compared) < 2:
            yield "Fewer than two groups are compared, so the group metrics are undefined."
        if small := len(sizes) - len(compared):
            least = plural(self._job.min_rows or SMALL_GROUP, "row")
            yield (
                f"Left out of the group metrics for having fewer than {least}: "
                f"{plural(small, 'group')}."
            )
        if few := int((compared < FEW_ROWS).sum()):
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
        yield from self._refit_notes
        refitted = self._refits or draft.candidates is not None
        if refitted and self._start.learner and not self._start.is_unrepaired:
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


def _overlap(data: Dataset, holdout: Dataset) -> bool:
    """Whether held-out rows occur in `data` far more often than the rows of `data` repeat."""
    training = pd.util.hash_pandas_object(data.features, index=False)
    held = pd.util.hash_pandas_object(holdout.features[data.features.columns], index=False)
    shared, repeated = held.isin(training).mean(), training.duplicated(keep=False).mean()
    identical = data.features.equals(holdout.features.reset_index(drop=True))
    return bool(identical or (shared > 0.95 and repeated < 0.8))
