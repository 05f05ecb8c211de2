"""`repair`: what does a fix change, and what does it cost?"""

from collections.abc import Sequence
from typing import Annotated, Any

import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.core.ranges import Count, Seconds
from fairbench.core.run import Run, long_call, report
from fairbench.core.settings import checked
from fairbench.mitigation.auto import REPAIRS, AutoRepair
from fairbench.mitigation.check import changes
from fairbench.mitigation.draft import Draft, RepairMethod
from fairbench.mitigation.learner import Refit
from fairbench.mitigation.methods import chain_of
from fairbench.mitigation.result import RepairResult
from fairbench.mitigation.table_task import TableTask
from fairbench.mitigation.text_task import TextTask
from fairbench.models.adapter import table_for
from fairbench.tables.dataset import Dataset
from fairbench.tables.people import public_texts
from fairbench.text import Corpus


@long_call("repairing")
@checked
def repair(
    model: Any,
    data: Dataset | Corpus,
    method: str | RepairMethod | Sequence[str | RepairMethod] = "auto",
    *,
    holdout: Dataset | Corpus,
    refit: Refit | None = None,
    seed: Annotated[int, Count(0, 2**31 - 1)] = 0,
    min_rows: Annotated[int | None, Count(1)] = None,
    max_seconds: Seconds = None,
    stand_in: bool = False,
) -> RepairResult:
    """Repair a model on `data`, and compare it with the original on `holdout`.

    By default that is a search for a less discriminatory alternative: one that favors as many
    people and, in cross-validation, has a smaller gap, loses at most a point of AUC, and widens no
    error-rate gap beyond noise. It may rely more on proxies; the headline then says so.

    Args:
        model: a fitted classifier, which stays as it is.
        data: the labeled rows that the model was trained on. For a `text.Corpus`, the one repair
            is retrain.
        method: auto, retrain, reweighing, optimized, unaware, reductions, group_thresholds, offset
            or mask; its settings object; or a list of them, which are applied in order.
        holdout: other labeled rows. They are only measured on, and no choice depends on them.
        refit: your own training, as a function from `X`, `y` and `sample_weight` to a new fitted
            model. By default a scikit-learn estimator is cloned and fitted. `X` has the model's
            columns less the dropped ones, and is an array if the model was fitted on one. If the
            function raises on fewer columns, it gets all, with the dropped ones constant. `y` has
            the table's labels, or under `Model(classes=)` the model's own. `sample_weight` is never
            None. A regressor cannot be refitted.
        seed: decides every random choice, and each `random_state` that the model leaves at None.
        min_rows: groups with fewer rows set no gap. By default 10, if that leaves two groups.
        max_seconds: no fit or search starts after this long. The last model that was finished is
            then checked and returned.
        stand_in: whether the model was trained only for this repair. The page's title then says so.

    Returns:
        A `RepairResult`: the repaired `.model`, and its accuracy, AUC, flips and group metrics
        beside the original's.

    Example:
        >>> import fairbench as fb
        >>> train, test = fb.load("german").split()
        >>> result = fb.repair(fb.train(train, "lr"), train, "unaware", holdout=test)
        >>> (result.comparison["flip_ratio"] > 0).to_dict()
        {'before': True, 'after': False}
    """
    run, chain = Run(max_seconds), chain_of(method, REPAIRS)
    if len(chain) > 1 and any(isinstance(step, AutoRepair) for step in chain):
        candidates = Parameter("candidates", python="fb.AutoRepair(candidates=...)")
        raise InputError("'auto' stands alone. List its choices as ", candidates, ".")
    data, holdout = (table_for(model, t) if isinstance(t, Dataset) else t for t in (data, holdout))
    given = (model, data, holdout, chain, seed, run)
    task: TextTask | TableTask
    if isinstance(data, Corpus):
        task = TextTask(*given, refit=refit)
    else:
        task = TableTask(*given, refit=refit, min_rows=min_rows)
    original = task.evaluate_original()
    report("repairing", 0)

    def concluded(draft: Draft, run: Run) -> RepairResult:
        before, after = task.compared(original, draft.model)
        measures = [before.measures(min_rows), after.measures(min_rows)]
        described = task.describe(draft, before, after)
        described["settings"]["stand_in"] = stand_in
        result = RepairResult(
            guarantee="estimated",
            stopped_by=run.stopped_by or "done",
            seed=seed,
            data_hash=data.hash,
            rows=len(before.data),
            changed=int((before.labels.astype(object) != after.labels.astype(object)).sum()),
            comparison=pd.DataFrame(measures, index=["before", "after"]),
            changes=changes(before, after, min_rows, seed),
            candidates=draft.candidates,
            rounds=draft.rounds,
            details=draft.details,
            redacted=public_texts(described["notes"], data if isinstance(data, Dataset) else None),
            **described,
            seconds=run.seconds,
        )
        return result.with_model(task.for_the_user(draft.model), draft.pick and picked)

    @long_call("repairing")
    def picked(name: str) -> RepairResult:
        assert isinstance(task, TableTask)
        again = Run()
        other = task.picked(repaired, name, again)
        return again.finish(lambda: concluded(other, again))

    repaired = task.repaired()
    return run.finish(lambda: concluded(repaired, run))
