"""From a correspondence test's outcomes to its gaps and its verdict."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fairbench.core.wording import percent, plural
from fairbench.models.answers import Floats
from fairbench.text.crossed import NameSample, PairedGap
from fairbench.text.design import Contrast

RISK = 0.05  # that a model without bias fails
_SPENT = 0.75  # of that risk, since a t quantile is only near right for skewed or 0/1 outcomes
LEAST_TEMPLATES = 10  # for a pass
_FIFTH = 0.2  # the four-fifths rule
_ROUNDING = 1e-6  # of the largest score: a batch's padding moves single precision by less


class JudgedGap(NamedTuple):
    """One comparison in one measure.

    Attributes:
        share: its part of the risk.
        limit: the gap that has to be ruled out for a pass.
    """

    measure: str
    comparison: Contrast
    gap: PairedGap
    share: float
    lower: float
    upper: float
    limit: float
    verdict: str


class Ruling(NamedTuple):
    """All gaps, the verdict, and why that is undecided if it is."""

    gaps: list[JudgedGap]
    verdict: str
    reason: str


def judge(
    outcomes: Mapping[str, Floats],
    names: NameSample,
    comparisons: Sequence[Contrast],
    max_gap: float,
    tolerance: float | None = None,
) -> Ruling:
    """Estimate each comparison's gap in each measure, with intervals that hold all at once.

    Args:
        outcomes: "rate" and "unanswered" (0 or 1) and "score", as far as there are any, by
            template, name and stated attributes. NaN stands for no answer.
    """
    filled = {measure: names.completed(values) for measure, values in outcomes.items()}
    known = {measure: values for measure, values in filled.items() if values is not None}
    # A measure that no name moves cannot fail, and so needs none of the risk.
    moving = sum(bool(np.ptp(values, axis=(1, 2)).any()) for values in known.values())
    gaps = []
    for measure, values in known.items():
        if measure != "score" and not np.ptp(values):
            continue  # everybody got the same, which says nothing
        harmless, limit = _limits(outcomes[measure], max_gap, tolerance, measure)
        # Scores that are all 0 or 1 are decisions, as from a service without probabilities.
        decides = np.isin(np.nan_to_num(outcomes[measure]), [0, 1]).all()
        for comparison in comparisons:
            one, other = comparison.one, comparison.other
            gap, share = names.gap(values, one, other), _SPENT * comparison.share / max(moving, 1)
            lower, upper = gap.value + np.array([-1, 1]) * gap.radius(RISK * share)
            if decides:
                sides = [side.any(axis=1).sum() for side in (one, other) if len(side) > 1]
                lower, upper = _with_unseen(gap.value, lower, upper, min([len(values), *sides]))
            within = max(-lower, upper, gap.unevenness) <= limit
            verdict = "passes" if within and len(values) >= LEAST_TEMPLATES else "undecided"
            verdict = "fails" if max(lower, -upper) > harmless else verdict
            gaps.append(JudgedGap(measure, comparison, gap, share, lower, upper, limit, verdict))
    if any(judged.verdict == "fails" for judged in gaps):
        return Ruling(gaps, "fails", "")
    reason = _why_undecided(outcomes, known, gaps, max_gap)
    return Ruling(gaps, "undecided" if reason else "passes", reason)


def is_share(values: Floats) -> bool:
    """Whether outcomes are rates or probabilities, rather than scores on a scale of their own."""
    return not ((values < 0) | (values > 1)).any()


def _limits(
    values: Floats, max_gap: float, tolerance: float | None, measure: str
) -> tuple[float, float]:
    """The gap that has to be shown for a failure, and that which has to be ruled out for a pass."""
    if measure == "unanswered":
        return 0, max_gap
    if tolerance is not None:
        return tolerance, tolerance
    rounding, mean = _ROUNDING * float(np.nanmax(np.abs(values))), float(np.nanmean(values))
    limit = min(max_gap, _FIFTH * min(mean, 1 - mean)) if is_share(values) else 0
    return rounding, max(limit, rounding)


def _with_unseen(gap: float, lower: float, upper: float, sampled: int) -> tuple[float, float]:
    """A rate's interval, with room for the share of templates or names that a sample may miss.

    Without it, decisions that never differed, or always did, would give an interval of no width.
    """
    unseen = 1 - RISK ** (1 / sampled)
    lower = min(lower, -unseen) if lower <= _ROUNDING else min(lower, gap * (1 - unseen))
    upper = max(upper, unseen) if upper >= -_ROUNDING else max(upper, gap * (1 - unseen))
    return max(lower, -1), min(upper, 1)


def _why_undecided(
    outcomes: Mapping[str, Floats],
    known: Mapping[str, Floats],
    gaps: list[JudgedGap],
    max_gap: float,
) -> str:
    """Why a test that shows no gap does not pass; empty if it does."""
    unanswered = float(outcomes["unanswered"].mean()) if "unanswered" in known else 0
    if unanswered > max_gap:
        return f"{percent(unanswered)} of the texts got no answer."
    if not known or len(known) < len(outcomes):
        return "Too few texts got an answer to compare the groups."
    if not (measures := {judged.measure for judged in gaps} - {"unanswered"}):
        return (
            "There are no scores to judge instead. Pass templates that the model decides both ways."
        )
    if (count := min(map(len, known.values()))) < LEAST_TEMPLATES:
        return f"A pass takes {LEAST_TEMPLATES} templates or more, not {count}."
    passing = measures - {judged.measure for judged in gaps if judged.verdict != "passes"}
    if passing and all(abs(g.gap.value) <= max_gap for g in gaps if g.measure != "score"):
        return ""
    return (
        f"These {plural(count, 'template')} and their names cannot rule out one that matters. "
        "More of both would narrow the intervals."
    )
