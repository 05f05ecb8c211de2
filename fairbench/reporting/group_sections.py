"""A report's sections on groups: their rates, the causes of the gap, and the proxies."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Chart, Footnote, Mark, PageTable, Table
from fairbench.core.wording import amount, percent, words
from fairbench.group.alike_blocks import controlled_blocks, score_blocks
from fairbench.group.metrics import SMALL_GROUP
from fairbench.group.rate_blocks import class_tables, metrics_notes, metrics_table
from fairbench.group.result import GroupResult
from fairbench.group.score_result import THRESHOLD, ScoreResult
from fairbench.group.wording import points
from fairbench.reporting.breakdowns import Breakdown
from fairbench.reporting.findings import proxies_with_parts
from fairbench.reporting.parts import AuditParts
from fairbench.reporting.redaction import Redaction
from fairbench.reporting.shares import count_texts, interval_texts, share_chart
from fairbench.tables.groups import group_names

_ERROR_RATES = {
    "true_positive_rate": "true-positive rate",
    "false_positive_rate": "false-positive rate",
    "precision": "precision",
}


def groups_section(audit: AuditParts, redaction: Redaction) -> Iterator[Block]:
    groups, network = audit.groups, audit.network
    if (scores := audit.scores) is not None:
        yield "Each group's scores on this table's rows. The intervals allow for chance."
        yield from scores.tables(*redaction.groups(scores.means, "rows"), redaction.least_rows)
        yield from _thresholds(scores, redaction)
    if groups is None:
        return
    yield (
        f"How often each group of this table's rows gets the {groups.decision}. The checks of the "
        "groups rest on these counts, and allow for chance."
    )
    if network is not None:
        yield (
            "Beside them stands the rate among people drawn from a Bayesian network fitted to each "
            f"group's rows. It is {'exact' if network.guarantee == 'exact' else 'proven'} for that "
            "population, from the model's structure, and has no part in the verdicts."
        )
    for breakdown in audit.breakdowns:
        yield from _breakdown(breakdown, groups, redaction)
    name = audit.breakdowns[-1].name
    yield PageTable(f"Metrics on this table's rows, by {name}:", metrics_table(groups).frame)
    yield from metrics_notes(groups)
    if (groups.compared.filter(["positives", "negatives"]) < SMALL_GROUP).any(axis=None):
        yield Footnote(
            f"These gaps include error rates that rest on fewer than {SMALL_GROUP} people. By "
            "default the checks leave those out of their figures."
        )
    rates, remark = redaction.groups(groups.rates, "rows")
    if groups.class_rates is not None and len(rates):
        shown = groups.class_rates[groups.rates.index.isin(rates.index)]
        for classes in class_tables(replace(groups, rates=rates, class_rates=shown)):
            yield PageTable(f"{classes.title.removesuffix(':')}{remark}:", classes.frame)
    if "precision" in rates and len(rates):
        table = {"group": group_names(rates.index)}
        table |= {title: list(map(percent, rates[key])) for key, title in _ERROR_RATES.items()}
        title = f"Against the true labels of this table's rows{remark}:"
        yield PageTable(title, pd.DataFrame(table))
        if rates[list(_ERROR_RATES)].isna().any(axis=None):
            yield Footnote(
                "An error rate is undefined where nobody in the group has that true label, and "
                f"precision where nobody gets the {groups.decision}."
            )
    yield from _on_page(score_blocks(groups, *_listed(groups, redaction)))


def _thresholds(scores: ScoreResult, redaction: Redaction) -> Iterator[Block]:
    """The two groups of the widest gap, at that threshold and at every tenth of the rows."""
    gap, curves = scores.gap(THRESHOLD), scores.curves
    if np.isnan(scores.threshold_gap) or not redaction.named(gap["rows"]):
        return
    curves = curves.set_axis(group_names(curves.index)).loc[[gap["highest"], gap["lowest"]]]
    tenths = np.linspace(0, curves.shape[1] - 1, 11).round().astype(int)[1:-1]
    cuts = np.unique([*curves.columns[tenths], gap["threshold"]])
    high, low = curves[cuts].to_numpy()
    table = {"threshold": list(map(amount, cuts))}
    table |= {f"“{name}”": list(map(percent, shares)) for name, shares in curves[cuts].iterrows()}
    table["gap"] = list(map(percent, high - low))
    tones = np.where(cuts == gap["threshold"], "warm", "")
    marks = list(map(Mark, high, zip(low, high, strict=True), low, tones))
    legend = f"Dot: “{gap['highest']}”. Diamond: “{gap['lowest']}”."
    yield share_chart("The share at or above each threshold:", table, marks, 1.0, legend=legend)


def _listed(groups: GroupResult, redaction: Redaction) -> tuple[Any, int]:
    """The positions of the groups that may be listed, and the least rows behind a figure."""
    places = groups.rates.assign(place=range(len(groups.rates)))
    return redaction.groups(places, "rows")[0]["place"], max(redaction.least_rows, 1)


def _on_page(blocks: list[Block]) -> list[Block]:
    return [PageTable(b.title, b.frame) if isinstance(b, Table) else b for b in blocks]


def causes_section(audit: AuditParts, redaction: Redaction) -> Iterator[Block]:
    if audit.causes:
        yield (
            "A column has a part in the gap if it differs between the groups and the model acts on "
            "that. The parts are Shapley values, and add up to the gap. They say what the model "
            "acts on, not whether that is justified."
        )
    for name, gap in (audit.causes or {}).items():
        yield gap.headline
        yield from gap.chart(f"By {words(name)}: each column's part in the gap, in points:")
    if (groups := audit.groups) is not None and groups.controlled is not None:
        yield groups.controlled_text
        yield from _on_page(controlled_blocks(groups, *_listed(groups, redaction)))


def _breakdown(breakdown: Breakdown, groups: GroupResult, redaction: Redaction) -> Iterator[Block]:
    rates, remark = redaction.groups(breakdown.rates, "rows", breakdown.extremes().index)
    if rates.empty:
        return
    names = zip(group_names(rates.index), rates["compared"], strict=True)
    min_ratio = groups.settings["min_ratio"]
    heading = f"with the {groups.decision}" if groups.assumes_favorable else "favored"
    table = {
        "group": [name + ("" if compared else " (not compared)") for name, compared in names],
        "rows": count_texts(rates["rows"]),
        heading: list(map(percent, rates["counted"])),
        "95% interval": interval_texts(rates["counted_lower"], rates["counted_upper"]),
    }
    if "no_decision" in rates:
        table["more without a decision"] = [
            f"{n:,}" if not n or redaction.named(n) else str(redaction.count(n))
            for n in rates["no_decision"].astype(int)
        ]
    legend, others = "Dot and line: the counted rate and its interval. ", [None] * len(rates)
    if "network_lower" in rates:
        table["network"] = interval_texts(rates["network_lower"], rates["network_upper"])
        others = list(rates["network_lower"] / 2 + rates["network_upper"] / 2)
        legend += "Diamond: the network's rate. "
    spans = zip(rates["counted_lower"], rates["counted_upper"], strict=True)
    tones = ["" if compared else "faint" for compared in rates["compared"]]
    marks, line = list(map(Mark, rates["counted"], spans, others, tones)), None
    if not np.isnan(breakdown.impact):
        line = min_ratio * breakdown.extremes()["counted"].iloc[-1]
        legend += f"Dashes: {min_ratio:g} times the highest rate."
    drawn = [*rates["counted_upper"], *(value or 0 for value in (*others, line))]
    title = f"By {breakdown.name}: {breakdown.verdict}{remark}"
    yield share_chart(title, table, marks, drawn, line=line, legend=legend.strip())


def proxies_section(audit: AuditParts, redaction: Redaction) -> Iterator[Block]:
    if audit.proxies is None or audit.proxies.empty:
        return
    found = proxies_with_parts(audit)
    yield (
        "A proxy is a column from which a protected attribute can be guessed. “Reveals” runs from "
        "0% for guessing to 100% for certainty, on rows that the guess was not fitted on. "
        "A proxy may still be a legitimate ground for a decision."
    )
    table = {"column": list(map(words, found["column"]))}
    table["stands in for"] = list(map(words, found["attribute"]))
    if any(found["clue"]):
        table["clue"] = list(found["clue"])
    if found["part"].notna().any():
        table["part in the gap, points"] = list(map(points, found["part"]))
    table["reveals"] = list(map(percent, found["reveals"]))
    marks = list(map(Mark, found["reveals"]))
    yield Chart("In this table's rows:", pd.DataFrame(table), marks, in_percent=True)
