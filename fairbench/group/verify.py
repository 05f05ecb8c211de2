"""`verify`: how do groups fare?"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from fairbench.core.errors import InputError, show
from fairbench.core.messages import Message, Parameter, Private, bare
from fairbench.core.ranges import Choice, Count, Number, Seconds, Seed, Share
from fairbench.core.result import Result
from fairbench.core.run import Run, long_call
from fairbench.core.settings import checked, settings_of
from fairbench.core.wording import series
from fairbench.group.auto import auto
from fairbench.group.conclusions import conclusions
from fairbench.group.controls import control_columns, controlled_population, controlled_rows
from fairbench.group.counting import accuracy, ask_scores, decide, true_labels
from fairbench.group.findings import Findings, Verification
from fairbench.group.fitted import FittedPopulation
from fairbench.group.gap import explain_gap
from fairbench.group.methods import resolve
from fairbench.group.metrics import MAX_THRESHOLD_GAP, compared_groups
from fairbench.group.populations import FROM_OWN_ROWS, POPULATIONS
from fairbench.group.result import GroupResult, position_of
from fairbench.group.scores import ScoreLimits, verify_scores
from fairbench.group.stated import Population, StatedPopulation
from fairbench.group.sufficiency import sufficiency
from fairbench.group.task import RateBounds, Subject, Verifier
from fairbench.models.adapter import Model, gives_scores, table_for
from fairbench.models.confirmation import is_steady
from fairbench.models.deciders import ScoresError
from fairbench.tables.columns import as_names
from fairbench.tables.dataset import Dataset, Names, check_dataset, roles_of
from fairbench.tables.groups import Grouping
from fairbench.tables.people import naming_limit

_NAMED = Choice(*(kind for kind in POPULATIONS if kind != "stated"))


@long_call("groups")
@checked
def verify(
    model: Any,
    data: Dataset,
    *,
    population: str | Population = "rows",
    method: str | Verifier = "auto",
    min_ratio: Share = 0.8,
    min_rejection_ratio: Annotated[float | None, Number(0, 1)] = None,
    min_rows: Annotated[int | None, Count(1)] = None,
    reference: Any = None,
    controls: Names = (),
    explain: bool = False,
    max_seconds: Seconds = 60,
    max_width: Annotated[float | None, Number(0, 1, strict=True)] = None,
    seed: Seed = 0,
    max_threshold_gap: Share = MAX_THRESHOLD_GAP,
) -> GroupResult | Any:  # or a ScoreResult, which a caller with decisions need not rule out
    """Each group's probability of the favorable label, the group metrics, and a verdict.

    Groups are the combinations of protected values that occur. The verdict is on disparate impact,
    the lowest group's rate over the highest. It also looks inside bands that were not stated; and
    unless the Dataset states `favorable`, a pass needs both labels to pass.

    Scores without a threshold, a regressor's or recorded ones, give a `ScoreResult`: each group's
    mean and errors on the table's rows, and a verdict on the gap across all thresholds.

    Args:
        model: a fitted model or a function. None takes the table's recorded `decisions`.
        data: the table, with its protected columns.
        population: who the rates are about. "rows" counts the table's own rows. People are drawn
            column by column from the whole table ("pooled") or from their group's rows
            ("independent"), from a Bayesian network fitted to those rows ("network"), or from a
            stated `Population`.
        method: "auto", "enumeration", "learning", "fairsquare", "verifair" or "relu", or a
            settings object. "auto" computes the rates of trees, linear models, `Rules` and small
            ReLU networks, and samples any other.
        min_ratio: the disparate impact that passes. Scores pass only if their top and bottom
            shares are spread over the groups in that ratio too.
        min_rejection_ratio: list in `rejection_subgroups` those whose rate of other decisions
            stands out by this ratio, as the audit does. It has no part in this verdict.
        min_rows: smaller groups are shown, but left out of the metrics and the verdict. By default
            groups of under 10 rows set no metric, and still fail on conclusive evidence.
        reference: a group with which `rates` compares each of the others. `controlled` and `scores`
            always have one: by default the largest group.
        controls: columns that may justify a difference. `controlled` then has the gap among people
            who are alike in them. It has no part in the verdict.
        explain: also give `explain_gap` as `explanation`, unless the decisions are recorded ones.
        max_seconds: a time limit.
        max_width: stop once each rate's bounds are this close. By default that is the method's
            choice; FairSquare and VeriFair then stop at the verdict.
        seed: for the methods that sample.
        max_threshold_gap: for scores, the widest gap that passes between two groups' shares at or
            above any threshold.

    Returns:
        A `GroupResult`: the rates with their bounds, the metrics and the verdict. After a time-out,
        Stop or Ctrl-C it has the bounds reached so far, and never passes.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("ricci")
        >>> result = fb.verify(fb.train(data, "dt"), data, population="network")
        >>> round(result.disparate_impact, 2), result.verdict, result.guarantee
        (0.48, 'fails', 'exact')
    """
    run = Run(max_seconds)
    check_dataset(data)
    verifier = resolve(method)
    name = getattr(verifier, "__name__", type(verifier).__name__).lower()
    kind = _kind(population, verifier, name)
    counting = kind == "rows" and verifier is auto
    if model is None:
        _check_recorded(data, counting)

    for_decisions = {"population": kind != "rows", "method": verifier is not auto}
    for_decisions |= {"min_rejection_ratio": bool(min_rejection_ratio), "explain": explain}
    for_decisions |= {"reference": reference is not None, "controls": bool(as_names(controls))}

    def of_scores() -> Result:
        if name := next((name for name, is_set in for_decisions.items() if is_set), ""):
            advice = " is about decisions. Leave it out, or say from which score on the decision "
            raise InputError(bare(name), advice, "changes, with ", Parameter("threshold"), ".")
        scorer = None if model is None else Model(model, data, as_scores=True)
        return verify_scores(scorer, data, run, ScoreLimits(max_threshold_gap, min_ratio, min_rows))

    if gives_scores(model, data):
        return of_scores()
    data = table_for(model, data)
    adapted = None if model is None else Model(model, data)
    grouping = run.insist(lambda: Grouping.of(data))
    reference_group = None if reference is None else position_of(reference, grouping.keys)
    columns = control_columns(controls, data)
    names, stated, verification = [column.name for column in columns], None, None
    if adapted and isinstance(population, Population):
        with run.until_stopped():
            stated = StatedPopulation(population, adapted, data, grouping.keys)

    try:
        decisions = decide(adapted, data, run)
    except ScoresError as error:
        if any(for_decisions.values()):
            raise
        if data.target is not None:  # whose labels the model may be meant to give
            wrapped = Parameter("as_scores", python="fb.Model(model, data, as_scores=True)")
            raise InputError(
                error.message, " To compare groups' scores, pass ", wrapped, "."
            ) from None
        run.failure = run.stopped_by = None
        return of_scores()
    if kind not in FROM_OWN_ROWS:
        min_rows = min_rows or 1
    sizes = grouping.count(decisions.decided)
    compared, findings = compared_groups(sizes, min_rows), None
    if adapted and not counting:
        # Out of time, the tasks are still listed, so that the result has all of its columns.
        if run.stopped_by in (None, "time", "queries"):
            with run.until_failed():
                source = stated or FittedPopulation(kind, data, grouping)
                subject = Subject(adapted, decisions.favorable, source.columns, source.codes, kind)
                verification = Verification(
                    verifier=verifier,
                    subject=subject,
                    keys=grouping.keys,
                    compared=compared,
                    width=max_width,
                    min_ratio=min_ratio,
                    either_way=data.assumes_favorable,
                    run=run,
                    rng=np.random.default_rng(seed),
                )
                findings = source.findings(verification)
                if not run.stopped_by:  # again, since a sample's batches may be the largest yet
                    decisions = replace(decisions, repeatable=is_steady(adapted, data))
        if findings is None:
            findings = Findings({"everyone": RateBounds.unknown(len(sizes), run.stopped_by)})

    largest = stated.largest if stated else int(sizes.argmax())
    base = largest if reference_group is None else reference_group
    further: dict[str, Any] = {"reference": grouping.keys.tolist()[base]}
    notes: list[str] = []
    # None of these bears on the verdict, which therefore stands if they cannot be finished.
    if names and run.failure is None:
        with _optional("gap among people alike", run, notes):
            if stated and verification and stated.states(names):
                found = controlled_population(names, stated, verification, base)
            else:
                found = controlled_rows(
                    columns, adapted, data, grouping, decisions, base, run, seed
                )
            further["controlled"], further["matching"] = found
    if adapted and adapted.passes == 2 and true_labels(data) and run.failure is None:
        with _optional("scores by group", run, notes):
            decisions = ask_scores(decisions, adapted, data, run)
    if explain and adapted and run.failure is None:
        with _optional("columns' parts in the gap", run, notes):
            run.check()
            further["explanation"] = explain_gap(
                adapted, data, min_rows=min_rows, max_seconds=run.passed_on, seed=seed
            )

    settings = adapted.settings() if adapted else {"decisions": data.decisions}
    settings |= roles_of(data, decisions.favorable) | {"bands": data.bands} | naming_limit(data)
    settings |= {"population": kind, "method": name, "min_ratio": min_ratio}
    settings |= {"min_rows": min_rows, "reference": reference, "max_seconds": max_seconds}
    if min_rejection_ratio:
        settings["min_rejection_ratio"] = min_rejection_ratio
    if names:
        settings["controls"] = names
    if not counting:
        settings |= {"max_width": max_width} | settings_of(verifier)
    if isinstance(population, Population):
        settings |= {"distributions": population.description(), "shares": population.shares}

    def conclude() -> GroupResult:
        found = conclusions(data, grouping, decisions, findings, reference_group, settings)
        found |= further | sufficiency(decisions, data, grouping, compared, base)
        found["accuracy"], found["baseline_accuracy"] = accuracy(decisions, data)
        found["notes"] += (*notes, *data.notes, *(adapted.notes if adapted else ()))
        found["seed"] = None if counting and not names else seed
        return GroupResult(settings=settings, data_hash=data.hash, seconds=run.seconds, **found)

    return run.finish(conclude)


@contextmanager
def _optional(what: str, run: Run, notes: list[str]) -> Iterator[None]:
    """Leave the block with a note, if the run ends or the model fails."""
    try:
        yield
    except InputError as error:
        notes.append(Message(f"Left out: the {what}. ", Private(str(error))))
    except KeyboardInterrupt as interrupt:
        with run.until_stopped():
            raise interrupt
        notes.append(f"The work ended before the {what} could be given.")


def _kind(population: Any, verifier: Verifier, method: str) -> str:
    """The population's kind, once the method is known to take it."""
    stated = isinstance(population, Population)
    kind: str = "stated" if stated else _NAMED.check("population", population)
    default = [kind for kind in POPULATIONS if kind != "rows" or verifier is auto]
    if kind not in (taken := getattr(verifier, "populations", default)):
        options = ("a Population" if name == "stated" else show(name) for name in taken)
        raise InputError(
            f"The method {method} cannot take the population {show(kind)}. "
            f"Pass {series(options, 'or')} as ",
            Parameter("population"),
            ", or use ",
            Parameter("method", "'auto'"),
            ".",
        )
    return kind


def _check_recorded(data: Dataset, counting: bool) -> None:
    if data.decisions is None:
        advice = "Pass a model, or name a column of recorded decisions with "
        raise InputError(advice, Parameter("decisions"), ".")
    if not counting:
        advice = "Recorded decisions can only be counted. Pass a model, or leave out "
        raise InputError(advice, bare("population"), " and ", bare("method"), ".")
