"""`audit`: every check on one model and one table, within one time limit."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any

from fairbench.core.errors import InputError, show
from fairbench.core.messages import Message, bare
from fairbench.core.ranges import Choice, Count, Number, Seed, Share
from fairbench.core.result import Result
from fairbench.core.run import Run, Stopped, StoppedBy, long_call
from fairbench.core.settings import checked
from fairbench.core.wording import plural, series, words
from fairbench.models.adapter import Model
from fairbench.models.structure import Parts
from fairbench.reporting.parts import PARTS
from fairbench.reporting.result import AuditResult
from fairbench.reporting.steps import Steps
from fairbench.tables.columns import Column
from fairbench.tables.dataset import Dataset, check_dataset, roles_of

# The parts in their order, each with the share of the time left that it may take. The certificate
# uses all that it gets, so it comes late. Explanation and rules get a second turn after it, in
# case it found the only pair.
_TURNS = [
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
_NEEDS = {"network": "groups", "implausible": "flips", "rules": "flips", "explanation": "flips"}
_WITHOUT_MODEL = ("groups", "proxies")
_MAIN = ("groups", "flips", "search", "certificate")
_NAMED_VALUES = 12


@long_call("auditing")
@checked
def audit(
    model: Any,
    data: Dataset,
    *,
    max_seconds: Annotated[float, Number(0, strict=True)] = 20,
    seed: Seed = 0,
    min_ratio: Share = 0.8,
    min_rows: Annotated[int, Count(1)] = 1,
    only: str | Iterable[str] | None = None,
) -> AuditResult:
    """Count how groups fare, find who would be decided otherwise, and say where and why.

    Args:
        model: anything that `Model` takes. None audits the table's recorded `decisions`, for
            which only groups and proxies can run.
        data: the table, with its protected attributes.
        max_seconds: the time for all parts together.
        seed: for the search and all samples.
        min_ratio: the least ratio of the lowest group's rate to the highest that passes.
        min_rows: the least size of a group that is compared.
        only: the parts to run, among groups, network, flips, implausible, search, rules,
            explanation, proxies and certificate. One that builds on another brings it along.

    Returns:
        Every part that ran, and the reason for each that did not. After Stop or Ctrl-C, the parts
        that were reached.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german", protected="sex")
        >>> result = fb.audit(fb.train(data, "dt"), data, only=["groups", "flips"])
        >>> result.verdict, result.flips.tests
        ('undecided', 1000)
    """
    run = Run(max_seconds)
    check_dataset(data)
    asked = _asked(only)
    adapted = None if model is None and data.decisions is not None else Model(model, data)
    limits = {"min_ratio": min_ratio, "min_rows": min_rows}
    steps = Steps(adapted, data, seed, limits)
    schedule = _Schedule(steps, _left_out(asked, has_model=adapted is not None), run)
    settings = _settings(adapted, data) | {"max_seconds": max_seconds, "only": asked}
    stopped_by = schedule.work()

    def result() -> AuditResult:
        notes = [note for part in _MAIN if part in steps.done for note in steps.done[part].notes]
        return AuditResult(
            guarantee="none",
            stopped_by=stopped_by,
            settings=settings | limits,
            seed=seed,
            data_hash=data.hash,
            notes=tuple(dict.fromkeys([*data.notes, *notes])),
            reasons={part: schedule.reasons[part] for part in PARTS if part not in steps.done},
            plausible=steps.plausible(),
            seconds=run.seconds,
            **steps.done,
        )

    return run.finish(result)


def _asked(only: Any) -> list[str]:
    if only is None:
        return list(PARTS)
    asked = list(only) if isinstance(only, Iterable) and not isinstance(only, str) else [only]
    if not asked:
        raise InputError(bare("only"), f" names no part. Choose from {series(map(show, PARTS))}.")
    return [Choice(*PARTS, noun="part of an audit").check("only", part) for part in asked]


def _left_out(asked: list[str], *, has_model: bool) -> dict[str, str]:
    """The parts that get no turn, each with the reason."""
    reasons = {}
    if not has_model:
        cannot = "That takes a model to ask. Recorded decisions can only be counted."
        reasons = {part: cannot for part in PARTS if part not in _WITHOUT_MODEL}
        if reasons.keys() >= set(asked):
            raise InputError(f"None of these parts can run. {cannot}")
    wanted = {*asked, *(_NEEDS.get(part, part) for part in asked if part not in reasons)}
    return reasons | {part: "That was not asked for." for part in PARTS if part not in wanted}


class _Schedule:
    """Gives each part its share of one run's time. A part that fails does not end the others.

    Attributes:
        reasons: why each part is missing, unless it is done by now.
    """

    def __init__(self, steps: Steps, left_out: dict[str, str], run: Run) -> None:
        self._steps, self._run = steps, run
        self._turns = [(part, share) for part, share in _TURNS if part not in left_out]
        self._errors: dict[str, InputError] = {}
        self.reasons = dict.fromkeys(PARTS, "The audit was stopped before that was done.")
        self.reasons |= left_out

    def work(self) -> StoppedBy:
        """Run the parts, and say why that ended. If all main parts fail, raise the first error."""
        steps, run = self._steps, self._run
        with run.until_stopped():
            for place, (part, share) in enumerate(self._turns):
                if part in steps.done:
                    continue
                ended = run.ended() if place else None  # the first part always gets its turn
                if ended == "user":
                    break
                if ended == "time":
                    steps.out_of_time = True
                    self.reasons[part] = "The time was up before that. Allow more seconds."
                elif obstacle := self._obstacle(part):
                    self.reasons[part] = obstacle
                else:
                    is_last = all(later == part for later, _ in self._turns[place:])
                    self._take_turn(part, run.share(_LAST_SHARE if is_last else share))
        if "user" in (run.stopped_by, run.ended()):
            return "user"
        failed = [self._errors[part] for part in _MAIN if part in self._errors]
        if failed and steps.done.keys().isdisjoint(_MAIN):
            raise failed[0]
        return "time" if steps.out_of_time else "done"

    def _obstacle(self, part: str) -> str | None:
        """Why an earlier part's failure keeps this one from running, if it does."""
        if part in _NEEDS and _NEEDS[part] not in self._steps.done:
            return self.reasons[_NEEDS[part]]
        if not self._steps.trusted and part not in _WITHOUT_MODEL:
            return (self._errors.get("flips") or self._errors["search"]).message
        return None

    def _take_turn(self, part: str, turn: Run) -> None:
        steps, result = self._steps, None
        try:
            steps.done[part] = result = getattr(steps, part)(turn)
        except InputError as error:
            if self._run.ended() != "user":
                self._note_failure(part, error)
        ended = result.stopped_by if isinstance(result, Result) else turn.ended()
        if ended == "user":
            raise Stopped
        steps.out_of_time |= ended == "time"

    def _note_failure(self, part: str, error: InputError) -> None:
        self._errors[part], self.reasons[part], partial = error, error.message, error.partial
        if part in ("flips", "search") and partial is None:
            # There are no twins, or the model's answers change when it is asked again.
            self._steps.trusted = False
        elif part in ("search", "certificate") and partial is not None and len(partial.inputs):
            # The model failed on a generated input, and what was found before that stands.
            note = Message(f"The {part} ended early. ", error.message)
            self._steps.done[part] = replace(partial, notes=(*partial.notes, note))


def _settings(model: Model | None, data: Dataset) -> dict[str, Any]:
    """What the report says was audited."""
    settings = model.settings() if model else {"decisions": data.decisions}
    if model and model.threshold is None and (wrapped := Parts.of(model).threshold()) is not None:
        label = model.class_labels(2).tolist()[wrapped.positive]  # in a scikit-learn wrapper
        settings |= {"threshold": float(wrapped.value), "pos_label": label}
    protected = [data.space.columns[position] for position in data.space.protected]
    return (settings | roles_of(data)) | {
        "rows": len(data),
        "features": len(data.space.columns),
        "columns": list(data.frame.columns),
        "labels": list(data.classes),
        "tried": {column.name: _levels_in_words(column) for column in protected},
    }


def _levels_in_words(column: Column) -> str:
    levels, known = column.levels, column.levels.dropna()
    if len(levels) <= _NAMED_VALUES:
        return series(levels)
    if column.numeric:
        ends = f"from {words(known.iloc[0])} to {words(known.iloc[-1])}"
        missing = ", and missing" if len(known) < len(levels) else ""
        return f"{plural(len(known), 'value')} {ends}{missing}"
    return series([*levels.iloc[: _NAMED_VALUES - 1], f"{len(levels) - _NAMED_VALUES + 1:,} more"])
