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
from fairbench.mitigation.draft import RepairMethod
from fairbench.mitigation.methods import chain_of
from fairbench.mitigation.result import RepairResult
from fairbench.mitigation.table_task import TableTask
from fairbench.mitigation.text_task import TextTask
from fairbench.tables.dataset import Dataset
from fairbench.text import Corpus


@long_call("repairing")
@checked
def repair(
    model: Any,
    data: Dataset | Corpus,
    method: str | RepairMethod | Sequence[str | RepairMethod] = "auto",
    *,
    holdout: Dataset | Corpus,
    seed: Annotated[int, Count(0, 2**31 - 1)] = 0,
    min_rows: Annotated[int, Count(1)] = 1,
    max_seconds: Seconds = None,
) -> RepairResult:
    """Repair a model on `data`, and compare it with the original on `holdout`.

    Args:
        model: a fitted classifier, which stays as it is.
        data: the labeled rows that the model was trained on. For a `text.Corpus`, the one repair
            is retrain.
        method: auto, retrain, reweighing, optimized, unaware, reductions, group_thresholds, offset
            or mask; its settings object; or a list of them, which are applied in order.
        holdout: other labeled rows. They are only measured on, and no choice depends on them.
        seed: decides every random choice, and each `random_state` that the model leaves at None.
        min_rows: groups with fewer held-out rows are left out of the group metrics.
        max_seconds: no fit or search starts after this long. The last model that was finished is
            then checked and returned.

    Returns:
        A `RepairResult`: the repaired `.model`, and its accuracy, flips and group metrics beside
        the original's.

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
    kind = TextTask if isinstance(data, Corpus) else TableTask
    task = kind(model, data, holdout, chain, seed, run)
    before = task.evaluate_original()
    report("repairing", 0)
    draft = task.repaired()

    def conclude() -> RepairResult:
        after = before if draft.model is task.original else task.evaluate(draft.model, before.data)
        measures = [before.measures(min_rows), after.measures(min_rows)]
        return RepairResult(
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
            **task.describe(draft, before, after, min_rows),
            seconds=run.seconds,
        )

    return run.finish(conclude).with_model(task.for_the_user(draft.model))
