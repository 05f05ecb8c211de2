"""`repair`: what does a fix change, and what does it cost?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, check_count, listing
from fairbench.core.interrupts import despite_interrupt
from fairbench.core.run import Run, StoppedBy, report
from fairbench.core.settings import settings_of
from fairbench.core.wording import percent, plural
from fairbench.group.counting import favorable_needed
from fairbench.mitigation.auto import AutoRepair
from fairbench.mitigation.check import FEW_ROWS, Outcomes, are_correct, changes, outcomes
from fairbench.mitigation.draft import Draft, Ended, Job, Repair
from fairbench.mitigation.learner import Learner
from fairbench.mitigation.methods import METHODS, Chain, apply, chain_of, check_chain, name_of
from fairbench.mitigation.proxies import proxies
from fairbench.mitigation.repaired import Wrapper
from fairbench.mitigation.result import RepairResult
from fairbench.mitigation.retrain import Retrain
from fairbench.mitigation.retrain_text import retrain_text
from fairbench.mitigation.rows import is_favorable, labeled
from fairbench.models.adapter import Model
from fairbench.tables.dataset import Dataset, check_dataset, favorable_labels, roles_of
from fairbench.text import Corpus


def repair(
    model: Any,
    data: Dataset | Corpus,
    method: str | Repair | Sequence[str | Repair] = "auto",
    *,
    holdout: Dataset | Corpus,
    seed: int = 0,
    min_rows: int = 1,
    max_seconds: float | None = None,
) -> RepairResult:
    """Repair a model on `data`, and compare it with the original on `holdout`.

    The model that is passed stays as it is; the repaired one is the result's `.model`.

    Args:
        data: the rows that the model was trained on. A `text.Corpus` can be retrained on.
        method: auto, retrain, reweighing, optimized, unaware, reductions, group_thresholds, offset
            or mask; its settings object; or a list of them, which are applied in order.
        holdout: other rows. They are only measured on, and no choice depends on them.
        min_rows: groups with fewer held-out rows are left out of the group metrics.
        max_seconds: no fit or search starts after this long. The last model that was finished is
            then checked and returned.
    """
    clock = Run(max_seconds)
    chain = chain_of(method, {"auto": AutoRepair} | METHODS)
    if len(chain) > 1 and any(isinstance(step, AutoRepair) for step in chain):
        raise InputError("'auto' stands alone. List its choices as fb.AutoRepair(candidates=...).")
    check_count("seed", seed, 0, 2**31 - 1)
    check_count("min_rows", min_rows)
    if isinstance(data, Corpus):
        if len(chain) > 1 or not isinstance(chain[0], Retrain | AutoRepair):
            raise InputError("Texts have no groups, so their one repair is 'retrain'. Pass that.")
        only = chain[0] if isinstance(chain[0], Retrain) else Retrain()
        return retrain_text(model, data, only, holdout, seed, clock)
    holdout = _checked_holdout(data, holdout)
    original, training = Model(model, data), labeled(data)
    start = Draft(original, Learner.of(original, seed), training)
    check_chain(chain, start)
    before = outcomes(original, holdout, clock)

    def accuracy(other: Model) -> float:
        return float(are_correct(other.predict(holdout.features), holdout).mean())

    stopped_by: StoppedBy = "done"
    report("repairing", 0)
    try:
        draft = apply(chain, start, Job(training, seed, clock, accuracy))
    except Ended as ended:
        draft, stopped_by = ended.draft or start, ended.why or clock.ended() or "user"
    untouched = draft.model is original

    def checked() -> RepairResult:
        after = before if untouched else outcomes(draft.model, before.data)
        revealing = _proxies(original, draft.model, holdout, clock, seed)
        rates = before.rates()[["rows", "rate"]].rename(columns={"rate": "before"})
        rates["after"] = after.rates()["rate"].to_numpy()
        measures = [each.measures(min_rows) for each in (before, after)]
        notes = [*draft.notes, *_cautions(chain, start, draft, before, min_rows, holdout)]
        settings = original.settings() | roles_of(data) | {"holdout_hash": holdout.hash}
        settings |= {"method": [{"name": step.name} | settings_of(step) for step in chain]}
        return RepairResult(
            guarantee="estimated",
            stopped_by=stopped_by,
            settings=settings | {"min_rows": min_rows, "max_seconds": max_seconds},
            seed=seed,
            data_hash=data.hash,
            notes=(*notes, *original.notes, *data.notes),
            method=draft.chosen or name_of(chain),
            rows=len(before.data),
            changed=int((before.labels.astype(object) != after.labels.astype(object)).sum()),
            comparison=pd.DataFrame(measures, index=["before", "after"]),
            changes=changes(before, after, min_rows, seed),
            rates=rates,
            proxies=revealing,
            candidates=draft.candidates,
            rounds=draft.rounds,
            details=draft.details,
            seconds=clock.seconds,
        )

    return despite_interrupt(checked)[0]._holding(_for_the_user(draft.model, data))


def _checked_holdout(data: Dataset, holdout: Any) -> Dataset:
    check_dataset(data)
    if not isinstance(holdout, Dataset):
        raise InputError(
            f"holdout must be a Dataset of other rows, not {type(holdout).__name__}. "
            "Get one with train, test = data.split()."
        )
    for name, table in (("data", data), ("holdout", holdout)):
        if table.labels is None or table.labels.isna().all():
            raise InputError(f"A repair needs true labels in {name}. Name them with target=.")
        if table.favorable is None:
            raise favorable_needed(table.classes)
    for what, ours, theirs in (
        ("features", data.features.columns, holdout.features.columns),
        ("protected columns", data.protected, holdout.protected),
        ("favorable labels", favorable_labels(data), favorable_labels(holdout)),
    ):
        if set(ours) != set(theirs):
            raise InputError(
                f"data and holdout differ in their {what}: {listing(set(ours) ^ set(theirs))}. "
                "Build both alike, or split one Dataset with .split()."
            )
    if len(set(is_favorable(data.frame[data.target].dropna(), data))) < 2:
        raise InputError(
            "A repair learns from favorable and unfavorable labels, and data has only one kind. "
            "Check favorable=, or pass more rows."
        )
    return holdout


def _for_the_user(model: Model, data: Dataset) -> Any:
    """The bare estimator where its own `predict` takes the table and speaks its labels."""
    plain = model.threshold is None and model.stated_classes is None
    estimator = model.model
    if plain and isinstance(estimator, Wrapper):
        return estimator
    if not plain or not hasattr(estimator, "feature_names_in_"):
        return model
    first = estimator
    while hasattr(first, "steps"):
        first = first.steps[0][1]
    selects = type(first).__name__ in ("ColumnTransformer", "Blank")
    return estimator if selects or model.columns == data.features.columns.tolist() else model


def _proxies(before: Model, after: Model, data: Dataset, clock: Run, seed: int) -> pd.DataFrame:
    def measured(model: Model) -> pd.DataFrame:
        if clock.ended():
            return proxies(None, data, seed=seed)
        seconds = clock.passed_on
        return proxies(model, data, max_seconds=seconds, seed=seed)

    table = measured(before)
    table["leans_after"] = (table if after is before else measured(after))["leans"]
    return table.rename(columns={"leans": "leans_before"})


def _cautions(
    chain: Chain, start: Draft, draft: Draft, before: Outcomes, min_rows: int, holdout: Dataset
) -> list[str]:
    cautions = []
    if len(before.data) < len(holdout):
        cautions.append(
            f"The check ended early, on {len(before.data):,} random rows of {len(holdout):,}."
        )
    sizes = before.rates()["rows"]
    if (sizes >= min_rows).sum() < 2:
        cautions.append("Fewer than two groups are compared, so the group metrics are undefined.")
    if small := int((sizes < min_rows).sum()):
        cautions.append(
            f"Left out of the group metrics for having fewer than {plural(min_rows, 'row')}: "
            f"{plural(small, 'group')}."
        )
    if few := int(sizes.between(min_rows, FEW_ROWS - 1).sum()):
        cautions.append(
            f"The group metrics include {plural(few, 'group')} of fewer than {FEW_ROWS} held-out "
            "rows, whose rates are uncertain; min_rows leaves such groups out."
        )
    if _overlap(start.data, holdout):
        cautions.append(
            "Nearly all held-out rows also occur in data. If they are the same people, these "
            "figures flatter the repair: get separate rows with data.split()."
        )
    if draft.model is start.model:
        return cautions
    refitted = any(step.refits for step in chain) or draft.candidates is not None
    if refitted and start.learner is not None and isinstance(start.model.model, Wrapper):
        cautions.append("The refit started from the model under the earlier repair, without it.")
    if draft.model.blind:
        cautions.append(
            "The repaired model is given no protected column, so nobody can flip. It can still "
            "treat people differently through the columns that reveal their group."
        )
    if not refitted and any(step.name != "mask" for step in chain):
        sample = start.data.with_rows(np.arange(len(start.data)) % -(-len(start.data) // 2000) == 0)
        seen = are_correct(start.model.predict(sample.features), sample).mean()
        unseen = before.correct.mean() if len(before.correct) else 1.0
        if seen - unseen > 0.05 + 1 / np.sqrt(min(len(sample), len(before.data))):
            cautions.append(
                f"The model is right on {percent(seen)} of data but {percent(unseen)} of the "
                "holdout, so its scores on data mislead this repair. Pass as data rows that the "
                "model was not trained on."
            )
    return cautions


def _overlap(data: Dataset, holdout: Dataset) -> bool:
    """Whether held-out rows occur in `data` far more often than its own rows repeat."""
    ours = pd.util.hash_pandas_object(data.features, index=False)
    theirs = pd.util.hash_pandas_object(holdout.features[data.features.columns], index=False)
    shared, repeated = theirs.isin(ours).mean(), ours.duplicated(keep=False).mean()
    return data.features.equals(holdout.features.reset_index(drop=True)) or bool(
        shared > 0.95 and repeated < 0.8
    )
