"""`audit`: every check on one model and one table, within one time limit."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from fairbench.core.errors import InputError, check_choice, check_count, check_number, show
from fairbench.core.interrupts import despite_interrupt
from fairbench.core.result import Result
from fairbench.core.run import Run, StoppedBy
from fairbench.core.wording import plural, series, words
from fairbench.models.adapter import Model
from fairbench.models.structure.inputs import Parts
from fairbench.reporting.parts import NOT_ASKED, PARTS
from fairbench.reporting.result import AuditResult
from fairbench.reporting.steps import Steps
from fairbench.tables.columns import Column
from fairbench.tables.dataset import Dataset, check_dataset, roles_of

# The parts in their order, each with the share of the time left that it may take. The certificate
# uses all that it gets, so it comes late; what found no pair to explain has a turn after it.
_SCHEDULE = [
    ("groups", 0.5),
    ("flips", 0.5),
    ("proxies", 0.25),
    ("implausible", 0.4),
    ("search", 0.3),
    ("explanation", 0.25),
    ("rules", 0.4),
    ("network", 0.4),
    ("certificate", 0.6),
    ("explanation", 0.4),
    ("rules", 0.7),
]
_LAST_SHARE = 0.9  # for a part that no other follows; a model call under way is finished first
_LEAST_SECONDS = 1e-6
_NEEDS = {"network": "groups", "implausible": "flips", "rules": "flips", "explanation": "flips"}
_WITHOUT_MODEL = ("groups", "proxies")
_MAIN = ("groups", "flips", "search", "certificate")
_NAMED_VALUES = 12


def audit(
    model: Any,
    data: Dataset,
    *,
    max_seconds: float = 20,
    seed: int = 0,
    min_ratio: float = 0.8,
    min_rows: int = 1,
    only: str | Iterable[str] | None = None,
) -> AuditResult:
    """Count how groups fare, find who would be decided otherwise, and say where and why.

    A part that cannot run is None in the result, with its reason, and the others go on. Ctrl-C
    returns what was reached.

    Args:
        model: None takes the Dataset's recorded `decisions`, for which groups and proxies remain.
        min_ratio, min_rows: as in `verify`.
        only: the parts to run, among groups, network, flips, implausible, search, rules,
            explanation, proxies and certificate. One that builds on another brings it along.
    """
    check_number("max_seconds", max_seconds, 0, strict=True)
    clock = Run(max_seconds)
    check_dataset(data)
    check_count("seed", seed, 0)
    check_number("min_ratio", min_ratio, 0, 1)
    check_count("min_rows", min_rows)
    asked = _asked(only)
    adapted = None if model is None and data.decisions is not None else Model(model, data)

    reasons = {}
    if adapted is None:
        cannot = "That takes a model to ask. Recorded decisions can only be counted."
        reasons = {part: cannot for part in PARTS if part not in _WITHOUT_MODEL}
        if reasons.keys() >= set(asked):
            raise InputError(f"None of these parts can run. {cannot}")
    wanted = {*asked, *(_NEEDS.get(part, part) for part in asked if part not in reasons)}
    reasons |= {part: NOT_ASKED for part in PARTS if part not in wanted}

    steps = Steps(adapted, data, seed, min_ratio, min_rows)
    settings = _settings(adapted, data) | {"max_seconds": max_seconds, "only": asked}
    stopped_by = _run(steps, reasons, clock)

    def result() -> AuditResult:
        noted = (steps.done[part].notes for part in _MAIN if part in steps.done)
        return AuditResult(
            guarantee="none",
            stopped_by=stopped_by,
            settings=settings | {"min_ratio": min_ratio, "min_rows": min_rows},
            seed=seed,
            data_hash=data.hash,
            notes=tuple(dict.fromkeys([*data.notes, *(note for own in noted for note in own)])),
            reasons={part: reasons[part] for part in PARTS if part not in steps.done},
            plausible=steps.plausible(),
            seconds=clock.seconds,
            **steps.done,
        )

    return despite_interrupt(result)[0]


def _asked(only: Any) -> list[str]:
    if only is None:
        return list(PARTS)
    asked = list(only) if isinstance(only, Iterable) and not isinstance(only, str) else [only]
    if not asked:
        raise InputError(f"only names no part. Choose from {series(map(show, PARTS))}.")
    for part in asked:
        check_choice("part of an audit", part, PARTS)
    return asked


def _run(steps: Steps, reasons: dict[str, str], clock: Run) -> StoppedBy:
    """Run each part that has no reason yet, and give a reason to each that does not come about."""
    pending = [(part, share) for part, share in _SCHEDULE if part not in reasons]
    errors: dict[str, InputError] = {}
    stopped_by: StoppedBy = "done"
    reasons |= {part: "The audit was stopped before that was done." for part, _ in pending}
    try:
        for place, (part, share) in enumerate(pending):
            if part in steps.done:
                continue
            if place and (ended := clock.ended()):
                stopped_by = ended
                if ended == "user":
                    break
                reasons[part] = "The time was up before that. Allow more seconds."
            elif (needed := _NEEDS.get(part)) and needed not in steps.done:
                reasons[part] = reasons[needed]
            elif not steps.trusted and part not in _WITHOUT_MODEL:
                reasons[part] = str(errors.get("flips") or errors["search"])
            else:
                last = all(own == part for own, _ in pending[place:])
                turn = Run(max(clock.remaining * (_LAST_SHARE if last else share), _LEAST_SECONDS))
                try:
                    steps.done[part] = own = getattr(steps, part)(turn.max_seconds)
                except InputError as error:
                    if clock.ended() == "user":
                        return "user"
                    steps.hurried |= turn.remaining <= 0
                    errors[part], reasons[part] = error, str(error)
                    # No partial result means no twins, or answers that change when asked again.
                    steps.trusted &= part not in ("flips", "search") or error.partial is not None
                    _keep_partial(steps, part, error)
                    continue
                if not isinstance(own, Result):
                    steps.hurried |= turn.remaining <= 0
                elif own.stopped_by in ("time", "user"):
                    stopped_by = own.stopped_by
                if stopped_by == "user":
                    break
    except KeyboardInterrupt:
        return "user"
    failed = [errors[part] for part in _MAIN if part in errors]
    if failed and steps.done.keys().isdisjoint(_MAIN):
        raise failed[0]
    if "user" in (clock.ended(), stopped_by):
        return "user"
    return "time" if steps.hurried else stopped_by


def _keep_partial(steps: Steps, part: str, error: InputError) -> None:
    """A model that fails on a generated input leaves what was found before that standing."""
    own = error.partial
    if part in ("search", "certificate") and own is not None and len(own.inputs):
        note = f"The {part} ended early. {error}"
        steps.done[part] = replace(own, notes=(*own.notes, note))


def _settings(model: Model | None, data: Dataset) -> dict[str, Any]:
    """What the report says was audited."""
    settings = model.settings() if model else {"decisions": data.decisions}
    if model and model.threshold is None and hasattr(model.model, "predict"):
        parts = Parts.of(model)
        if (own := parts.threshold()) is not None:  # that of a scikit-learn wrapper
            label = model.class_labels(2).tolist()[own.positive]
            settings |= {"threshold": float(own.value), "pos_label": label}
    space = data.space
    return (settings | roles_of(data)) | {
        "rows": len(data),
        "features": len(space.columns),
        "columns": list(data.frame.columns),
        "labels": list(data.classes),
        "tried": {space.names[own]: _values(space.columns[own]) for own in space.protected},
    }


def _values(column: Column) -> str:
    levels, known = column.levels, column.levels.dropna()
    if len(levels) <= _NAMED_VALUES:
        return series(levels)
    if column.numeric:
        ends = f"from {words(known.iloc[0])} to {words(known.iloc[-1])}"
        return f"{plural(len(known), 'value')} {ends}{', and missing' * (len(known) < len(levels))}"
    return series([*levels.iloc[: _NAMED_VALUES - 1], f"{len(levels) - _NAMED_VALUES + 1:,} more"])
