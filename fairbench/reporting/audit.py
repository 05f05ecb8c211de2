"""`audit`: every check on one model and one table, within one time limit."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Annotated, Any

import pandas as pd

from fairbench.core.deadline import Deadline
from fairbench.core.errors import InputError, show
from fairbench.core.messages import Message, Parameter, bare
from fairbench.core.ranges import Choice, Count, Number, Seed, Share, Tolerance
from fairbench.core.result import Result
from fairbench.core.run import Run, Stopped, StoppedBy, allowance, limited, long_call
from fairbench.core.settings import checked
from fairbench.core.wording import plural, series, words
from fairbench.group.controls import control_columns
from fairbench.group.metrics import MAX_THRESHOLD_GAP, MIN_REJECTION_RATIO
from fairbench.models.adapter import Limit, Model, gives_scores, table_for
from fairbench.models.provenance import provenance, versions_of
from fairbench.models.record import ASKED_ABOUT
from fairbench.models.structure import Parts
from fairbench.reporting.parts import PARTS
from fairbench.reporting.redaction import reason_for
from fairbench.reporting.result import AuditResult
from fairbench.reporting.steps import Steps
from fairbench.tables.columns import Column
from fairbench.tables.dataset import Dataset, Names, check_dataset, favorable_decisions, roles_of
from fairbench.tables.people import least_rows, public_texts, shared_values

# The parts in their order, each with the share of the time left that it may take. The certificate
# uses all that it gets, so it comes late. Explanation and rules get a second turn after it, in
# case it found the only pair.
_TURNS = [
    ("groups", 0.5),
    ("flips", 0.5),
    ("decision_flips", 0.5),
    ("proxies", 0.25),
    ("implausible", 0.4),
    ("search", 0.3),
    ("explanation", 0.25),
    ("rules", 0.4),
    ("network", 0.4),
    ("certificate", 0.6),
    ("causes", 0.5),
    ("explanation", 0.4),
    ("rules", 0.7),
]
# The share of the queries that are left, where that is not the time's share.
_QUERY_SHARES = {"flips": 0.8, "decision_flips": 0.8}
_LAST_SHARE = 0.9  # for a part that no other follows; a model call under way is finished first
_NEEDS = {"network": "groups", "implausible": "flips", "rules": "flips", "explanation": "flips"}
_NEEDS |= {"causes": "groups", "decision_flips": "flips"}
_WITHOUT_MODEL = ("groups", "proxies")
_MAIN = ("groups", "flips", "search", "certificate")
_NAMED_VALUES = 12
# An error that names one of these asks what the model's answers mean, on which every part rests.
_QUESTIONS = ("classes", "pos_label", "threshold", "columns", "missing")
_TIME_UP = "The time was up before that. Allow more seconds."
_NO_ANSWER = "The model did not answer in time, and the audit did not wait for it."


@long_call("auditing")
@checked
def audit(
    model: Any,
    data: Dataset,
    *,
    tolerance: Tolerance = None,
    max_seconds: Annotated[float, Number(0, strict=True)] = 20,
    max_queries: Limit = None,
    seed: Seed = 0,
    min_ratio: Share = 0.8,
    max_flip_share: Share = 0.01,
    max_error_gap: Share = 0.1,
    min_rejection_ratio: Share = MIN_REJECTION_RATIO,
    max_threshold_gap: Share = MAX_THRESHOLD_GAP,
    min_rows: Annotated[int | None, Count(1)] = None,
    controls: Names = (),
    only: str | Iterable[str] | None = None,
    stand_in: bool = False,
) -> AuditResult:
    """Count how groups fare, find who would be decided otherwise, and say where and why.

    Args:
        model: anything that `Model` takes. None audits the table's recorded `decisions`, for
            which only groups and proxies can run.
        data: the table, with its protected attributes.
        tolerance: compare twins by their scores, as in `flips`. A regressor needs this or a
            threshold. Without a threshold, its groups are compared by their scores too. A model
            that decides is still checked for decisions that flip.
        max_seconds: the time for all parts together. A model call that is still under way two
            seconds after that is given up.
        max_queries: the most rows that all parts together may give the model, in place of the
            model's own limit.
        seed: for the search and all samples.
        min_ratio: the least ratio of the lowest group's rate to the highest that passes.
        max_flip_share: the greatest share of the table's people who may get another decision when
            only their protected values change.
        max_error_gap: the greatest gap between groups in true-positive or false-positive rates.
            For scores, the greatest gap in mean errors and in mean absolute errors, in standard
            deviations of the target.
        min_rejection_ratio: as `min_ratio`, for the rates of unfavorable decisions.
        max_threshold_gap: for scores, the greatest gap between groups across all thresholds.
        min_rows: the least size of a group that is compared. By default groups of fewer than 10
            rows set no figure, but can fail on conclusive evidence.
        controls: columns that may justify a difference. The report then also gives the gap among
            people who are alike in them, which has no part in the verdict.
        only: the parts to run, among groups, network, causes, flips, implausible, search, rules,
            explanation, proxies and certificate. One that builds on another brings it along.
        stand_in: whether the model was trained only for this audit. The title then says so.

    Each part may take a share of the time that is left: half for the groups, the flips and the
    causes, 60% for the certificate, and 25% to 40% for the others. A foreign model, such as a
    function, is called on a second thread, so that a call that hangs can be left behind. One that
    fails there, as with a sqlite3 connection, is called on yours and waited for. Reading a model's
    structure is not interrupted.

    Returns:
        The `checks` and their `verdict`, every part that ran, and the reason for each that did
        not. After Stop or Ctrl-C, the parts that were reached.

    Raises:
        InputError: if it is unclear what the model's answers mean, or no main part can run.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german", protected="sex")
        >>> result = fb.audit(fb.train(data, "lr"), data, only=["groups", "flips"])
        >>> result.verdict, result.checks.query("verdict == 'fails'")["check"].tolist()
        ('fails', ['flips'])
    """
    run = Run(max_seconds)
    check_dataset(data)
    asked = _asked(only)
    has_model = model is not None or data.decisions is None
    data = table_for(model, data)
    limits = {"min_ratio": min_ratio, "min_rows": min_rows}
    names = [column.name for column in control_columns(controls, data)]
    of_groups = {"min_rejection_ratio": min_rejection_ratio, "controls": names}
    of_groups["max_threshold_gap"] = max_threshold_gap
    steps, deadline = Steps(data, seed, limits, of_groups), Deadline(run)
    steps.tolerance = tolerance
    _check_scores(model, data, tolerance, asked, names)
    left_out = _left_out(asked, has_model=has_model)
    if tolerance is None or "flips" in left_out or gives_scores(model, data):
        left_out["decision_flips"] = ""
    schedule = _Schedule(steps, left_out, run)
    with deadline.applied():
        stopped_by = schedule.work(lambda: steps.adapt(model, max_queries))
    if deadline.missed:
        schedule.drop_empty_count()
    settings: dict[str, Any]
    settings = {"model": type(model).__name__} if has_model else {"decisions": data.decisions}
    settings |= limits | {"max_flip_share": max_flip_share, "max_error_gap": max_error_gap}
    settings |= {"min_rejection_ratio": min_rejection_ratio, "max_seconds": max_seconds}
    settings |= {"only": asked, "max_queries": steps.model and steps.model.max_queries}
    settings |= {"controls": names, "stand_in": stand_in} | provenance(steps.model, data)
    if steps.of_scores:
        settings |= {"of_scores": True, "max_threshold_gap": max_threshold_gap}
    if tolerance is not None:
        scoring = next((steps.done[p] for p in _MAIN[1:] if p in steps.done), None)
        named = scoring.settings.get("score", "score") if scoring else "score"
        settings |= {"tolerance": tolerance, "score": named}

    def result() -> AuditResult:
        notes = [note for part in _MAIN if part in steps.done for note in steps.done[part].notes]
        recounts = [note for note in notes if note.startswith(ASKED_ABOUT)]  # one for each part
        notes = [note for note in notes if note not in recounts or note == recounts[0]]
        notes = list(dict.fromkeys([*[_NO_ANSWER] * deadline.missed, *data.notes, *notes]))
        reasons = {part: schedule.reasons[part] for part in PARTS if part not in steps.done}
        tried, shared = _levels_tried(data)
        parts = {
            "scores" if steps.of_scores and p == "groups" else p: r for p, r in steps.done.items()
        }
        return AuditResult(
            guarantee="none",
            stopped_by=stopped_by,
            settings=settings | _subject(steps.model, data) | {"tried": tried},
            seed=seed,
            versions=versions_of(settings),
            data_hash=data.hash,
            notes=tuple(notes),
            reasons=reasons,
            redacted=public_texts([*notes, *reasons.values(), *steps.remarks()], data) | shared,
            plausible=steps.plausible(),
            seconds=run.seconds,
            **parts,
        )

    return run.finish(result)


def _asked(only: Any) -> list[str]:
    if only is None:
        return list(PARTS)
    asked = list(only) if isinstance(only, Iterable) and not isinstance(only, str) else [only]
    if not asked:
        raise InputError(bare("only"), f" names no part. Choose from {series(map(show, PARTS))}.")
    return [Choice(*PARTS, noun="part of an audit").check("only", part) for part in asked]


def _check_scores(
    model: Any, data: Dataset, tolerance: float | None, asked: list[str], controls: list[Any]
) -> None:
    """Refuse what cannot be done with scores, or without them."""
    if model is None and data.decisions is None:
        Model(model, data)  # which says what a model is
    owner = "fb.Dataset(..., " if data.target_is_score else "fb.Model(model, data, "
    threshold = Parameter("threshold", python=f"{owner}threshold=...)")
    if model is None and tolerance is not None:
        raise InputError(bare("tolerance"), " is about twins, which take a model. Leave it out.")
    if not gives_scores(model, data):
        return
    if controls:
        advice = " is about decisions. Leave it out, or give the scores a "
        raise InputError(bare("controls"), advice, Parameter("threshold"), ".")
    if model is not None and tolerance is None and not set(asked) <= set(_WITHOUT_MODEL):
        advice = "The model gives scores. Say how far apart those of twins may lie, with "
        raise InputError(
            advice, Parameter("tolerance"), ", or where it decides, with ", threshold, "."
        )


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
        self._out_of_queries = False
        self.reasons = dict.fromkeys(PARTS, "The audit was stopped before that was done.")
        self.reasons |= left_out

    def work(self, adapt: Callable[[], None]) -> StoppedBy:
        """Run the parts, and say why that ended. If all main parts fail, raise the first error."""
        steps, run = self._steps, self._run
        with run.until_stopped():
            adapt()  # which may already ask the model
            for place, (part, share) in enumerate(self._turns):
                if part in steps.done:
                    continue
                ended = run.ended() if place else None  # the first part always gets its turn
                if ended == "user":
                    break
                if ended == "time":
                    steps.out_of_time = True
                    self.reasons[part] = _TIME_UP
                elif obstacle := self._obstacle(part):
                    self.reasons[part] = obstacle
                else:
                    is_last = all(later == part for later, _ in self._turns[place:])
                    queries = allowance().left * (1 if is_last else _QUERY_SHARES.get(part, share))
                    self._take_turn(part, run.share(_LAST_SHARE if is_last else share), queries)
        if "user" in (run.stopped_by, run.ended()):
            return "user"
        if run.stopped_by == "time":  # a call of the model was given up
            steps.out_of_time = True
            self.reasons |= {part: _TIME_UP for part, _ in self._turns if part not in self._errors}
        failed = [self._errors[part] for part in _MAIN if part in self._errors]
        if failed and steps.done.keys().isdisjoint(_MAIN):
            raise failed[0]
        return "time" if steps.out_of_time else "queries" if self._out_of_queries else "done"

    def drop_empty_count(self) -> None:
        """Take the groups as not reached, if the model has not decided a single row."""
        groups = self._steps.done.get("groups")
        if groups and not (groups.means if self._steps.of_scores else groups.rates)["rows"].any():
            del self._steps.done["groups"]
            self.reasons["groups"] = _NO_ANSWER

    def _obstacle(self, part: str) -> str | None:
        """Why an earlier part's failure keeps this one from running, if it does."""
        if part in _NEEDS and _NEEDS[part] not in self._steps.done:
            return self.reasons[_NEEDS[part]]
        if not self._steps.trusted and part not in _WITHOUT_MODEL:
            return self.reasons["flips" if "flips" in self._errors else "search"]
        return None

    def _take_turn(self, part: str, turn: Run, queries: float) -> None:
        steps, result = self._steps, None
        try:
            with limited(queries):
                steps.done[part] = result = getattr(steps, part)(turn)
        except InputError as error:
            if self._run.ended() != "user":
                self._note_failure(part, error)
        ended = result.stopped_by if isinstance(result, Result) else turn.ended()
        if ended == "user":
            raise Stopped
        steps.out_of_time |= ended == "time"
        self._out_of_queries |= ended == "queries"

    def _note_failure(self, part: str, error: InputError) -> None:
        if part == "groups" and error.parameter in _QUESTIONS:
            raise error
        self._errors[part], self.reasons[part], partial = error, reason_for(error), error.partial
        self._out_of_queries |= error.parameter == "max_queries"
        if part in ("flips", "search") and partial is None:
            # There are no twins, or the model's answers change when it is asked again.
            self._steps.trusted = False
        elif partial is not None and _stands(part, partial):
            note = Message(f"The {part} ended early. ", self.reasons[part])
            self._steps.done[part] = replace(partial, notes=(*partial.notes, note))


def _stands(part: str, partial: Any) -> bool:
    """Whether what a part reached before the model failed is worth keeping."""
    return bool(partial.tests) if part == "flips" else part in _MAIN[2:] and len(partial.inputs) > 0


def _subject(model: Model | None, data: Dataset) -> dict[str, Any]:
    """What the report says was audited."""
    settings = model.settings() if model else {}
    decides = model and not model.as_scores and model.threshold is None
    if model and decides and (wrapped := Parts.of(model).threshold()) is not None:
        label = model.class_labels(2).tolist()[wrapped.positive]  # in a scikit-learn wrapper
        settings |= {"threshold": float(wrapped.value), "pos_label": label}
    settings |= roles_of(data, () if model else favorable_decisions(data))
    size = {"rows": len(data), "features": len(data.space.columns), "least_rows": least_rows(data)}
    shared = set() if data.labels is None else set(shared_values(data.labels, data))
    labels = [label for label in data.classes if label in shared]
    return settings | size | {"columns": list(data.frame.columns), "labels": labels}


def _levels_tried(data: Dataset) -> tuple[dict[Any, str], dict[str, str]]:
    """Each protected column's levels in words; and for each such text, one without rare values."""
    tried, shared = {}, {}
    for column in data.space.protected_columns:
        is_shared = column.levels.isin(shared_values(column.values(data.frame), data))
        tried[column.name] = text = _levels_in_words(column, column.levels)
        shared[text] = _levels_in_words(column, column.levels[is_shared.to_numpy()])
    return tried, shared


def _levels_in_words(column: Column, named: pd.Series) -> str:
    """The `named` levels, and how many others there are."""
    count, known = len(column.levels), named.dropna()
    if column.numeric and len(named) > _NAMED_VALUES:
        ends = f"from {words(known.iloc[0])} to {words(known.iloc[-1])}"
        missing = ", and missing" if len(known) < len(named) else ""
        rare = f", and {count - len(named):,} more" if len(named) < count else ""
        return f"{plural(len(known), 'value')} {ends}{missing}{rare}"
    listed = list(named.iloc[: _NAMED_VALUES - (count > _NAMED_VALUES)])
    if not listed:
        return plural(count, "value")
    return series([*listed, *[f"{count - len(listed):,} more"] * (len(listed) < count)])
