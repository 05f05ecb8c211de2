"""Unawareness: the same learner, fitted without the protected columns."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fairbench.core.errors import InputError
from fairbench.mitigation.draft import Draft, Job, RepairMethod
from fairbench.mitigation.learner import Learner
from fairbench.mitigation.mask import commonest, nothing_to_hide
from fairbench.mitigation.repaired import unprotected
from fairbench.models.lineage import input_positions
from fairbench.models.structure import Parts, Unreadable
from fairbench.tables.dataset import Dataset


@dataclass(frozen=True, kw_only=True)
class Unaware(RepairMethod):
    """Refit without the protected columns. Nobody flips afterwards, but proxies remain."""

    name = "unaware"

    def __call__(self, draft: Draft, job: Job) -> Draft:
        from sklearn.pipeline import Pipeline

        from fairbench.mitigation.blank import Blank

        if note := nothing_to_hide(draft.model, job.data):
            return draft.noting(note)
        learner = draft.learner
        assert learner is not None
        kept = unprotected(learner.original, job.data)
        if kept == learner.columns:  # only an earlier repair, around the learner, saw them
            return draft.refitted(job)
        if (narrowed := _without_columns(learner, kept, job.data)) is not None:
            with suppress(InputError):  # some setting counts on the columns, as categories= does
                return draft.refitted(job, learner=learner.given(narrowed, kept))
        # Steps may name a protected column or count positions, so it stays, as a constant.
        blank = Blank(learner.columns, commonest(job.data), learner.array)
        blanked = Pipeline([("unaware", blank), ("model", learner.estimator)])
        return draft.refitted(job, learner=learner.given(blanked, kept))


def _without_columns(learner: Learner, kept: list[Any], data: Dataset) -> Any:
    """The estimator for the `kept` columns, of scikit-learn's own steps; None if that is unsafe.

    A tree or a linear model then stays readable, and a network keeps its gradients.
    """
    from sklearn.base import clone
    from sklearn.compose import ColumnTransformer
    from sklearn.pipeline import Pipeline

    parts = Parts.of(learner.original)
    simple = any(hasattr(parts.classifier, name) for name in ("coef_", "tree_", "network_"))
    if not simple or not all(isinstance(name, str) for name in learner.columns):
        return None
    try:
        parts.features(data.space.columns)
    except Unreadable:
        return None

    def selectors(estimator: Any) -> list[Any]:
        inner = estimator.get_params().values()
        return [step for step in inner if isinstance(step, ColumnTransformer)]

    estimator = clone(learner.estimator)
    if not selectors(estimator):
        keep = ColumnTransformer([("kept", "passthrough", kept)], verbose_feature_names_out=False)
        return Pipeline([("unaware", keep.set_output(transform="pandas")), ("model", estimator)])
    first = parts.steps[0]
    while isinstance(first, Pipeline):
        first = first[0]
    if len(selectors(estimator)) > 1 or not isinstance(first, ColumnTransformer):
        return None
    (selector,) = selectors(estimator)
    given = input_positions(first)
    selector.transformers = [
        (name, step, [learner.columns[i] for i in given[name] if learner.columns[i] in kept])
        for name, step, _ in selector.transformers
    ]
    return estimator
