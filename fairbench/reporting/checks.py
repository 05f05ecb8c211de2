"""The checks whose worst is an audit's verdict.

A check fails if its whole 95% interval lies beyond its limit, and passes if all of it lies within.
Rejections and errors are counted among few rows, so their intervals are wide. Those checks also
pass if the groups do not differ significantly, and the interval rules out a wide gap: 4 points
between rejection rates, or twice the limit between error rates. The counted gap in errors must
then be within the limit too.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.intervals import exact_interval, gap_range, ratio_range
from fairbench.core.messages import Message, bare
from fairbench.core.wording import percent, plural, series
from fairbench.group import metrics
from fairbench.group.evidence import ratio_text
from fairbench.group.metrics import SMALL_GROUP, Verdict, compared_groups
from fairbench.group.result import GroupResult
from fairbench.group.score_result import THRESHOLD
from fairbench.individual.criterion import another
from fairbench.individual.flips import FlipResult
from fairbench.reporting.breakdowns import Breakdown, doubt_on, extremes
from fairbench.reporting.parts import AuditParts
from fairbench.reporting.redaction import Redaction

SELECTION, FLIPS, REJECTIONS = "selection ratio", "flips", "rejection ratio"
THRESHOLD_GAP, MEAN_ERROR, DECISION_FLIPS = "threshold gap", "mean-error gap", "decision flips"
ABSOLUTE_ERROR = "absolute-error gap"
_SCORE_MEASURES = {THRESHOLD_GAP: THRESHOLD, MEAN_ERROR: "error", ABSOLUTE_ERROR: "absolute error"}
WORST_FIRST: tuple[Verdict, ...] = ("fails", "undecided", "passes")
_ERRORS = {
    "true-positive gap": ("true_positives", "positives"),
    "false-positive gap": ("false_positives", "negatives"),
}
_LIMITS = {SELECTION: "min_ratio", FLIPS: "max_flip_share", REJECTIONS: "min_rejection_ratio"}
_LIMITS |= dict.fromkeys(_ERRORS, "max_error_gap")
# The widest gap that chance may hide in a pass: between rejection rates, and in limits for errors.
_HIDDEN_REJECTIONS, _HIDDEN_LIMITS = 0.04, 2
LARGE = 30  # rows in a group whose rate is more than chance
_SMALL_FAILS = f"But a group with fewer than {SMALL_GROUP} such rows is surely beyond the limit."


class Check(NamedTuple):
    """A row of `AuditResult.checks`."""

    check: str
    groups: str
    figure: float
    lower: float
    upper: float
    limit: float
    verdict: Verdict
    detail: str

    def text(self, value: float) -> str:
        """A figure of this check, with enough decimals to stay on its side of the limit."""
        if math.isnan(value):
            return "undefined"
        if self.check in (SELECTION, REJECTIONS):
            return ratio_text(value, self.limit)
        blurred = value != self.limit and percent(value) == percent(self.limit)
        return f"{100 * value:.6g}%" if blurred else percent(value)

    @property
    def allowed(self) -> str:
        """The limit in words."""
        is_ratio = self.check in (SELECTION, REJECTIONS)
        return f"at least {self.limit:g}" if is_ratio else f"at most {100 * self.limit:g}%"


def worst(checks: Iterable[Check]) -> Check:
    """The first of those with the worst verdict."""
    return min(checks, key=lambda check: WORST_FIRST.index(check.verdict))


def checks_of(audit: AuditParts, redaction: Redaction) -> list[Check]:
    """Every check that applies. An audit of an earlier version has limits for fewer."""
    settings, groups = audit.settings, audit.groups
    limits = {check: settings[name] for check, name in _LIMITS.items() if name in settings}
    if audit.of_scores:
        limits = {THRESHOLD_GAP: settings["max_threshold_gap"], FLIPS: limits[FLIPS]}
        limits[MEAN_ERROR] = limits[ABSOLUTE_ERROR] = settings["max_error_gap"]
    if "model" not in settings:
        limits.pop(FLIPS, None)
    if settings["target"] is None:
        limits = {check: limit for check, limit in limits.items() if check not in _ERRORS}
    checks = []
    for name, limit in limits.items():
        if name == FLIPS:
            checks.append(_flips(FLIPS, audit.flips, audit, limit, redaction))
            if "tolerance" in settings and not audit.of_scores:
                checks.append(_flips(DECISION_FLIPS, audit.decision_flips, audit, limit, redaction))
        elif audit.of_scores:
            checks += _of_scores(name, limit, audit, redaction)
        elif groups is None:
            checks.append(_not_run(name, limit, audit, redaction.text(audit.reasons["groups"])))
        else:
            checks += _of_groups(name, limit, groups, audit.breakdowns, redaction)
    return checks


def _not_run(name: str, limit: float, audit: AuditParts, reason: str) -> Check:
    """Undecided, unless the limit allows any figure."""
    allows_all = limit == (0 if name in (SELECTION, REJECTIONS) else 1)
    verdict: Verdict = "passes" if allows_all else "undecided"
    detail = Message(f"The check of the {name} did not run. ", reason)
    protected = series(audit.settings["protected"])
    return Check(name, protected, np.nan, np.nan, np.nan, limit, verdict, detail)


def _flips(
    name: str, flips: FlipResult | None, audit: AuditParts, limit: float, redaction: Redaction
) -> Check:
    """The flips are a fact about the table's people, so a whole count needs no interval."""
    protected, reason = audit.settings["protected"], audit.reasons.get("flips")
    if flips is None or not flips.tests:
        reason = redaction.text(reason) if reason else "No row was reached."
        return _not_run(name, limit, audit, reason)
    lower = upper = share = flips.ratio
    if sampled := flips.tests < flips.rows:
        lower, upper = map(float, exact_interval(flips.found, flips.tests))
    people = f"{flips.tests:,} {'randomly chosen ' if sampled else ''}people"
    detail = f"{f'{flips.found:,}' if flips.found else 'None'} of {people} would get "
    detail += f"{another(flips.settings)} if only their {series(protected, 'or')} changed."
    verdict: Verdict = "fails" if lower > limit else "passes"
    is_settled = flips.guarantee == "exact" or limit == 1 or audit.blind
    if flips.unanswered:  # any of them may hide a flip
        upper, detail = min(upper + flips.unanswered / flips.tests, 1), detail + flips.open_text
        is_settled &= upper <= limit
    if verdict == "passes" and not is_settled:
        verdict, detail = "undecided", f"{detail} But that count is not finished or not certain."
        if flips.stopped_by == "time":
            detail = Message(detail, " Raise ", bare("max_seconds"), ".")
        if flips.stopped_by == "queries":
            detail = Message(detail, " Raise ", bare("max_queries"), ".")
    return Check(name, series(protected), share, lower, upper, limit, verdict, detail)


def _of_scores(name: str, limit: float, audit: AuditParts, redaction: Redaction) -> Iterator[Check]:
    """Errors are in standard deviations of the target, and are checked only where there are any."""
    if (scores := audit.scores) is None:
        if name == THRESHOLD_GAP:
            yield _not_run(name, limit, audit, redaction.text(audit.reasons["groups"]))
        return
    gaps = scores.gaps[scores.gaps["measure"] == _SCORE_MEASURES[name]]
    if name == THRESHOLD_GAP and gaps.empty:
        yield _not_run(name, limit, audit, scores.headline.removeprefix("Undecided: ").capitalize())
    unseen = 0
    if name != THRESHOLD_GAP and "labeled" in scores.means:
        is_compared = compared_groups(scores.means["rows"], audit.settings["min_rows"])
        unseen = _unseen(scores.means[is_compared], scores.means["labeled"][is_compared])
        if gaps.empty:
            yield _not_run(name, limit, audit, "Fewer than two groups have true values.")
    for _, gap in gaps.iterrows():
        detail, verdict = scores.sentence(gap, redaction.least_rows), gap["verdict"]
        unit = 1.0 if name == THRESHOLD_GAP else scores.target_spread or 1.0
        figure, lower, upper = (float(gap[end]) / unit for end in ("figure", "lower", "upper"))
        if name != THRESHOLD_GAP:
            detail += f" That is {percent(figure)} of the true values' standard deviation."
            alike = lower == 0 and figure <= limit and upper <= _HIDDEN_LIMITS * limit
            passes = (upper <= limit or alike) and scores.guarantee == "exact"
            verdict = "fails" if lower > limit else "passes" if passes else "undecided"
            if verdict == "passes" and limit < 1 and unseen:
                verdict = "undecided"
                detail += f" But in {plural(unseen, 'group')} too few rows have a true value."
        yield Check(name, gap["by"], figure, lower, upper, limit, verdict, detail)


def _of_groups(
    name: str, limit: float, groups: GroupResult, breakdowns: list[Breakdown], redaction: Redaction
) -> Iterator[Check]:
    for breakdown in breakdowns:
        if name == SELECTION:
            yield selection(groups, breakdown, redaction)
            continue
        judge = _rejections if name == REJECTIONS else _errors
        for check in judge(name, limit, groups, breakdown, redaction):
            if check.verdict == "passes" and (doubt := doubt_on(groups, breakdown.rates)):
                yield check._replace(verdict="undecided", detail=f"{check.detail} {doubt}")
            else:
                yield check


def selection(groups: GroupResult, breakdown: Breakdown, redaction: Redaction) -> Check:
    """The verdict of `verify` on one way of grouping, in words that the redaction allows."""
    figures = breakdown.impact, *breakdown.bounds, groups.settings["min_ratio"]
    check = Check(SELECTION, breakdown.name, *figures, breakdown.verdict, "")
    ends, large = breakdown.extremes(), breakdown.extremes(LARGE)
    if ends.empty:
        detail = "There are not two groups to compare."
    elif np.isnan(check.figure):
        detail = f"Nobody in the compared groups gets the {groups.decision}."
    else:
        detail = f"The {groups.decision} goes to {_rates(ends, redaction)}. {_interval(check)}"
        # A group of a few rows is often an extreme one by chance, and would hide the real gap.
        if len(large) and ends["rows"].min() < LARGE:
            detail += f" Among groups of {LARGE} rows or more, it goes to "
            detail += f"{_rates(large, redaction)}."
    reason = breakdown.reason
    if not redaction.examples and len(subgroups := breakdown.subgroups):
        first = subgroups.iloc[0]
        if not redaction.named(first["rows"]) and first["group"] in reason:
            reason = f"But a group of fewer than {redaction.least_rows} rows differs from all "
            reason += "others by more than chance explains."
    return check._replace(detail=f"{detail} {reason}".strip())


def _rejections(
    name: str, limit: float, groups: GroupResult, breakdown: Breakdown, redaction: Redaction
) -> Iterator[Check]:
    """Where the favorable label is only assumed, either label may be the rejection."""
    rates, settings = breakdown.rates, groups.settings

    standing_out = groups.rejection_subgroups
    if len(standing_out) and rates.index.nlevels < len(settings["protected"]):
        standing_out = standing_out[standing_out["by"] == breakdown.name]

    def judged(rejected: pd.Series, what: str, hidden: pd.DataFrame) -> Check:
        counts = _Counts(rejected, rates["rows"], rates, settings)
        lower, upper = ratio_range(*counts.compared)
        figure = metrics.ratio(counts.ends["rate"].to_numpy())
        check = Check(name, breakdown.name, figure, lower, upper, limit, "undecided", "")
        if counts.ends.empty:
            return check._replace(detail="There are not two groups to compare.")
        verdict = metrics.verdict(figure, (lower, upper), limit) if limit else "passes"
        detail = f"{what} goes to {_rates(counts.ends, redaction)}. {_interval(check)}".strip()
        if verdict != "fails" and ratio_range(*counts.everyone)[1] < limit:
            verdict, detail = "fails", f"{detail} {_SMALL_FAILS}"
        elif verdict == "undecided" and counts.is_alike(_HIDDEN_REJECTIONS):
            verdict, detail = "passes", f"{detail} {counts.likeness}"
        if len(hidden) and WORST_FIRST.index(hidden.iloc[0]["verdict"]) < WORST_FIRST.index(
            verdict
        ):
            first = hidden.iloc[0]
            who = first["group"] if redaction.named(first["rows"]) else "a few people"
            verdict = first["verdict"]
            detail += f" But among {who} it goes to {percent(first['rate'])}, against "
            detail += f"{percent(first['others_rate'])} of all others: too far apart for chance."
        return check._replace(verdict=verdict, detail=detail)

    others = rates["rows"] - rates["favored"]
    if not groups.assumes_favorable:
        yield judged(others, "A rejection", standing_out)
    else:
        other = judged(others, f"Another than the {groups.decision}", standing_out)
        yield worst([other, judged(rates["favored"], f"The {groups.decision}", standing_out[:0])])


def _errors(
    name: str, limit: float, groups: GroupResult, breakdown: Breakdown, redaction: Redaction
) -> Iterator[Check]:
    """No check if the table has no true label of the kind, since no group can then have a rate."""
    rates, (hits, trials) = breakdown.rates, _ERRORS[name]
    if trials not in rates or (groups.stopped_by == "done" and not rates[trials].any()):
        return
    counts = _Counts(rates[hits], rates[trials], rates, groups.settings)
    lower, upper = gap_range(*counts.compared)
    figure = metrics.gap(counts.ends["rate"].to_numpy())
    check = Check(name, breakdown.name, figure, lower, upper, limit, "undecided", "")
    label = series(np.ravel(groups.settings["favorable"]), "or")
    label = label if groups.assumes_favorable else "favorable"
    among = f"whose true label is {'' if trials == 'positives' else 'not '}{label}"
    detail = f"Among people {among}, the {groups.decision} goes to "
    if counts.ends.empty:
        detail = f"The gap is undefined, since there are not two groups with people {among}."
    else:
        detail += f"{_rates(counts.ends, redaction)}. {_interval(check)}"
    if few := len(counts.everyone[1]) - len(counts.compared[1]):
        detail += f" That leaves out {plural(few, 'group')} with fewer than {SMALL_GROUP} of them."
    verdict: Verdict = "undecided"
    if lower > limit:
        verdict = "fails"
    elif gap_range(*counts.everyone)[0] > limit:
        verdict, detail = "fails", f"{detail} {_SMALL_FAILS}"
    elif upper <= limit or limit == 1:
        verdict = "passes"
    elif figure <= limit and counts.is_alike(_HIDDEN_LIMITS * limit):
        verdict, detail = "passes", f"{detail} {counts.likeness}"
    compared = rates[rates["compared"]]
    unseen = _unseen(compared, compared["positives"] + compared["negatives"])
    if verdict == "passes" and limit < 1 and unseen:
        verdict = "undecided"
        detail += f" But in {plural(unseen, 'group')} too few rows have a true label."
    yield check._replace(verdict=verdict, detail=detail)


def _unseen(groups: pd.DataFrame, labeled: pd.Series) -> int:
    """How many groups have rows enough to be judged, but too few that are `labeled`."""
    return int(((labeled < SMALL_GROUP) & (groups["rows"] >= labeled + SMALL_GROUP)).sum())


class _Counts:
    """Each group's hits among its trials. By default, a group of few trials sets no figure.

    Attributes:
        compared, everyone: the hits and the trials of the groups that set the figure, and of those
            that can fail.
        ends: the `extremes` of the former.
    """

    def __init__(
        self, hits: pd.Series, trials: pd.Series, groups: pd.DataFrame, settings: Mapping[str, Any]
    ) -> None:
        if settings["min_rows"] is None:
            kept, compared = trials > 0, compared_groups(trials, None)
        else:
            kept = compared = (trials > 0) & groups["compared"]
        self.compared, self.everyone = ((hits[m], trials[m]) for m in (compared, kept))
        self.ends = extremes(groups[compared], hits[compared] / trials[compared])
        self._least_gap, self._greatest_gap = gap_range(*self.compared)

    def is_alike(self, widest: float) -> bool:
        """Whether the rates do not differ significantly, and are at most so far apart."""
        return self._least_gap == 0 and self._greatest_gap <= widest

    @property
    def likeness(self) -> str:
        """What `is_alike` found, in a sentence."""
        points = plural(math.ceil(100 * self._greatest_gap), "point")
        return f"The groups do not differ significantly, and by at most {points}."


def _rates(ends: pd.DataFrame, redaction: Redaction) -> str:
    if ends["rate"].nunique() == 1:
        return f"{percent(ends['rate'].iloc[0])} of every compared group"
    named = zip(ends["rate"], redaction.group_phrases(ends), strict=True)
    return " and to ".join(f"{percent(rate)} of {group}" for rate, group in named)


def _interval(check: Check) -> str:
    """A figure against its limit, in a sentence; empty if it is undefined."""
    if math.isnan(check.figure):
        return ""
    figure, lower, upper = map(check.text, (check.figure, check.lower, check.upper))
    return (
        f"The {check.check.split()[-1]} is {figure} (allowing for chance, {lower} to {upper}), "
        f"and must be {check.allowed}."
    )
