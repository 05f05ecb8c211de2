"""From the count and a verifier's findings to a result's rates, metrics, verdict and notes."""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.intervals import exact_interval
from fairbench.core.messages import Message, Parameter, Private, bare
from fairbench.core.wording import plural, series
from fairbench.group import metrics
from fairbench.group.counting import Decisions, class_rates, counted_rates
from fairbench.group.evidence import Judgment, count_doubt, judge_counts
from fairbench.group.findings import Findings
from fairbench.group.metrics import FEW_ROWS, SMALL_GROUP, Ratio
from fairbench.group.populations import FROM_OWN_ROWS
from fairbench.group.subgroups import inside_bands
from fairbench.models.confirmation import CAUSE
from fairbench.tables.dataset import Dataset
from fairbench.tables.groups import Grouping, group_names

_NAMED_GROUPS = 8


def conclusions(
    data: Dataset,
    grouping: Grouping,
    decisions: Decisions,
    findings: Findings | None,
    reference: int | None,
    settings: dict[str, Any],
) -> dict[str, Any]:
    """The fields of a `GroupResult`. Without `findings`, the rates are the counted ones."""
    kind = settings["population"]
    rates = counted_rates(decisions, data, grouping)
    by_count, rejections = _judge_count(rates, data, grouping, decisions, settings)
    judgment, compared = by_count, by_count.compared
    # Bonferroni: each group gets its part of the risk, so the intervals hold together.
    confidence = 1 - metrics.RISK / max((rates["rows"] >= (settings["min_rows"] or 1)).sum(), 1)
    lower, upper = exact_interval(rates["favored"], rates["rows"], confidence)
    for name, column in (("upper", upper), ("lower", lower), ("rate", rates["counted"])):
        rates.insert(1, name, column)
    exact = decisions.stopped_by == "done" and decisions.repeatable
    found: dict[str, Any] = {"guarantee": "exact" if exact else "estimated"}
    stopped_by, notes = decisions.stopped_by, list(decisions.notes)
    if findings is not None:
        rates, stopped_by = findings.beside(rates), findings.stopped_by
        judgment = _judge_findings(rates[compared], findings, by_count, kind)
        if kind == "rows":  # the bounds allow for the table's size as well as the sample's
            rates["lower"] = np.minimum(rates["lower"], lower)
            rates["upper"] = np.maximum(rates["upper"], upper)
        everyone = findings.bounds["everyone"]
        found = {name: getattr(everyone, name) for name in ("confidence", "agreement", "formulas")}
        found["guarantee"] = findings.guarantee
        if not decisions.repeatable and findings.guarantee in ("exact", "bounded"):
            found["guarantee"] = "estimated"
    verdict, reason = judgment.verdict, judgment.reason
    # There is no verdict on a model's copy, and no pass on unfinished work.
    if found["guarantee"] == "none" or (verdict == "passes" and stopped_by != "done"):
        verdict, reason = "undecided", ""
    if findings is not None:
        notes += [*findings.notes, *_population_notes(kind, data, verdict, by_count, stopped_by)]
    if not decisions.repeatable:
        notes.append(
            f"Asked again about some rows, the model changed its answers. {CAUSE}, so these counts "
            "are one draw, and another run will give others."
        )
    if data.assumes_favorable and decisions.favorable:
        notes.append(_assumption_note(decisions.favorable))
    if reference is not None:
        base = rates["rate"].iloc[reference]
        rates["ratio_to_reference"] = rates["rate"] / (base or np.nan)
        rates["difference_to_reference"] = rates["rate"] - base
    notes += _group_notes(rates, compared, settings)
    known = rates["rate"][compared].dropna()
    is_ranked = len(known) and not data.assumes_favorable
    return (
        found
        | metrics.metrics_of(rates[compared])
        | {
            "disparate_impact": judgment.ratio,
            "disparate_impact_bounds": judgment.bounds,
            "most_favored": known.index.tolist()[known.argmax()] if is_ranked else None,
            "least_favored": known.index.tolist()[known.argmin()] if is_ranked else None,
            "verdict": verdict,
            "reason": reason,
            "subgroups": judgment.subgroups,
            "rejection_subgroups": rejections,
            "class_rates": class_rates(decisions, data, grouping),
            "stopped_by": stopped_by,
            "rates": rates,
            "notes": tuple(notes),
        }
    )


def _judge_count(
    rates: pd.DataFrame,
    data: Dataset,
    grouping: Grouping,
    decisions: Decisions,
    settings: dict[str, Any],
) -> tuple[Judgment, pd.DataFrame]:
    """The judgment of the favorable decisions, and the subgroups that stand out by the others."""
    min_rows = settings["min_rows"]
    among = decisions.decided & (rates["rows"].to_numpy() >= (min_rows or 1))[grouping.member]
    least_rows = max(min_rows or 1, SMALL_GROUP)
    further = [
        runs
        for name in data.default_bands
        for runs in inside_bands(data.frame[name], grouping, decisions.favored, among, least_rows)
    ]
    favored, rows = rates["favored"], rates["rows"]
    judge = partial(judge_counts, min_rows=min_rows, either_way=data.assumes_favorable)
    judgment = judge(favored, rows, min_ratio=settings["min_ratio"], further=further)
    rejections = judgment.subgroups.iloc[:0]
    if limit := settings.get("min_rejection_ratio"):
        rejected = [kind._replace(favored=kind.rows - kind.favored) for kind in further]
        rejections = judge(rows - favored, rows, min_ratio=limit, further=rejected).subgroups
    doubt = count_doubt(rates, settings, repeatable=decisions.repeatable)
    return judgment._replace(doubt=doubt), rejections.rename(columns={"favored": "rejected"})


def _judge_findings(
    rates: pd.DataFrame, findings: Findings, by_count: Judgment, kind: str
) -> Judgment:
    """The judgment with the population's ratio in place of the counted one."""
    # A method that finds only the extreme groups leaves the others without bounds.
    lower, upper = rates[["lower", "upper"]].dropna().to_numpy().T

    def ratio(rate: pd.Series, low: Any, high: Any, counted: tuple[float, float]) -> Ratio:
        least, greatest = metrics.ratio_bounds(low, high)
        if kind == "rows":
            least, greatest = np.minimum(least, counted[0]), np.maximum(greatest, counted[1])
        # The middles of bounds that all start at 0 make no ratio.
        is_known = findings.guarantee == "estimated" or (low > 0).any()
        value = metrics.ratio(rate.to_numpy()) if is_known else np.nan
        return Ratio(value, (float(least), float(greatest)))

    value, bounds = ratio(rates["rate"], lower, upper, by_count.bounds)
    opposite, subgroups = by_count.opposite, by_count.subgroups
    opposite = opposite and ratio(1 - rates["rate"], 1 - upper, 1 - lower, opposite.bounds)
    if kind == "stated":
        subgroups = subgroups.iloc[:0]
    elif kind not in FROM_OWN_ROWS:  # what the rows show is then no proof about the population
        subgroups = subgroups.assign(verdict="undecided")
    return by_count._replace(ratio=value, bounds=bounds, opposite=opposite, subgroups=subgroups)


def _assumption_note(favorable: list[Any]) -> str:
    return Message(
        f"The favorable label was not stated. The figures are for {series(favorable, 'or')}, and "
        "only a model that is fair by both labels can pass. Name the one that a person wants with ",
        Parameter("favorable"),
        ".",
    )


def _population_notes(
    kind: str, data: Dataset, verdict: str, by_count: Judgment, stopped_by: str
) -> list[str]:
    notes = []
    if kind == "pooled":
        notes.append(
            "In the pooled population groups differ in their protected values alone, so it cannot "
            "show discrimination through proxies."
        )
    if by_count.verdict == "fails" and verdict == "passes":
        notes.append(
            f"The table's own rows fail, with a ratio of {by_count.ratio:.2f}: this "
            "population does not describe them well."
        )
    elif by_count.verdict != verdict != "undecided":
        notes.append(
            "The verdict holds for this population, taken as given. On the table's own rows, "
            f"allowing for their number, it is “{by_count.verdict}”."
        )
    if stopped_by != "done":
        notes.append(
            "The verification ended early, with the bounds that it had reached. The metrics leave "
            "out any group that it did not get to."
        )
    if data.space.valid is not None and kind != "rows":
        start = "The population may hold people whom the table's "
        notes.append(Message(start, Parameter("valid"), " would reject."))
    return notes


def _group_notes(rates: pd.DataFrame, compared: Any, settings: dict[str, Any]) -> list[str]:
    kind, min_rows = settings["population"], settings["min_rows"]
    notes: list[str] = []
    if len(small := rates.index[~compared]):
        least = min_rows or (SMALL_GROUP if rates["rows"][~compared].any() else 1)
        more = len(small) - _NAMED_GROUPS
        names = "; ".join(group_names(small[:_NAMED_GROUPS])) + f"; {more:,} more" * (more > 0)
        start = f"Left out of the metrics for having fewer than {plural(least, 'row')}: "
        end = "" if min_rows else " Such groups fail on conclusive evidence, alone or together."
        notes.append(Message(start, plural(len(small), "group"), " (", Private(names), ").", end))
    if kind == "stated":
        return notes
    values = rates.index.to_frame(index=False).dropna()
    possible = math.prod(values.nunique().tolist())
    if empty := possible - len(values):
        notes.append(
            f"Of the {possible:,} combinations of {series(values.columns)}, {empty:,} "
            f"{'has' if empty == 1 else 'have'} no rows, and cannot be judged."
        )
    if few := int((rates["rows"][compared] < FEW_ROWS).sum()):
        start = f"The metrics include {plural(few, 'group')} of fewer than {FEW_ROWS} rows, whose "
        notes.append(
            Message(start, "rates are uncertain; ", bare("min_rows"), " leaves such groups out.")
        )
    labels = rates[compared].filter(["positives", "negatives"])
    lacking = (labels == 0).sum(axis=1)
    if unlabeled := int((lacking == 2).sum()):
        notes.append(f"In {plural(unlabeled, 'group')} no row has a true label, or an error rate.")
    if kind != "pooled" and (undefined := int((lacking == 1).sum())):
        notes.append(
            f"In {plural(undefined, 'group')} all true labels are of one kind, so one error rate "
            "is undefined there and left out of its gap."
        )
    return notes
