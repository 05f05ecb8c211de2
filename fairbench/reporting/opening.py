"""How a report opens: the verdict, the table of checks, what was audited, and the cautions."""

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Caution, Facts, Footnote, Heading, Lead, PageTable
from fairbench.core.wording import amount, percent, plural, series, words
from fairbench.individual.criterion import another
from fairbench.models.provenance import provenance_facts
from fairbench.reporting.checks import (
    ABSOLUTE_ERROR,
    DECISION_FLIPS,
    FLIPS,
    MEAN_ERROR,
    REJECTIONS,
    SELECTION,
    THRESHOLD_GAP,
    Check,
    worst,
)
from fairbench.reporting.findings import findings
from fairbench.reporting.parts import AuditParts
from fairbench.reporting.redaction import Redaction
from fairbench.tables.columns import as_names

_FLIPS_IN_WORDS = "{} that change with protected values alone"
_MEANINGS = {
    SELECTION: "The selection ratio is the lowest group's rate of favorable decisions over the "
    "highest.",
    THRESHOLD_GAP: "The threshold gap is the most by which two groups' shares above any one "
    "score differ.",
    FLIPS: "Flips are the people who would get {} if only their protected values changed.",
    DECISION_FLIPS: "Decision flips are those who would get another decision.",
    MEAN_ERROR: "The mean-error gap is in standard deviations of the true values.",
    ABSOLUTE_ERROR: "So is the absolute-error gap, which compares the errors' size.",
    REJECTIONS: "The rejection ratio is the lowest group's rate of unfavorable decisions over "
    "the highest.",
    "true-positive gap": "The two gaps compare groups among people with the same true label.",
}
_ENDINGS = {
    "user": "The audit was stopped. This is what it had reached.",
    "time": "The time was up before every row was judged, so some rates are those of a sample.",
    "queries": "The model's queries were used up, so some rates are those of a sample.",
}


def opening(audit: AuditParts, checks: list[Check], redaction: Redaction) -> list[Block]:
    """The blocks before the first section."""
    blocks: list[Block] = [Lead(verdict_text(audit, checks)), *_checks_table(audit, checks)]
    blocks += [Heading("What was audited"), Facts(_facts(audit, redaction))]
    notes = [redaction.text(note) for note in audit.notes]
    counts = audit.groups, audit.scores, audit.flips, audit.decision_flips
    ends = [part.stopped_by for part in counts if part]
    ends = ["user"] if audit.stopped_by == "user" else ends
    notes[:0] = [text for end, text in _ENDINGS.items() if end in ends]
    if notes:
        blocks += [Heading("Keep in mind"), *map(Caution, notes)]
    return [*blocks, Heading("Findings"), *findings(audit, checks, redaction)]


def verdict_text(audit: AuditParts, checks: list[Check]) -> str:
    """The verdict, and the checks that set it, in a sentence."""
    verdict = worst(checks).verdict
    if verdict == "passes":
        text = f"Passes: each of {plural(len(checks), 'check')} is met."
        for check in checks:
            if check.check in (FLIPS, DECISION_FLIPS) and check.figure > 0:
                text += f" Even so, {check.detail[:-1]}, which is within the limit."
        return text
    names = dict.fromkeys(check.check for check in checks if check.verdict == verdict)
    flips = {DECISION_FLIPS: "decisions"}
    flips[FLIPS] = "scores" if "tolerance" in audit.settings else "decisions"
    which = series(_FLIPS_IN_WORDS.format(flips[n]) if n in flips else f"the {n}" for n in names)
    return f"Fails on {which}." if verdict == "fails" else f"Undecided on {which}. No check fails."


def _checks_table(audit: AuditParts, checks: list[Check]) -> list[Block]:
    rows = []
    for check in checks:
        figure, lower, upper = map(check.text, (check.figure, check.lower, check.upper))
        span = (
            "" if np.isnan(check.lower) else "counted" if lower == upper else f"{lower} to {upper}"
        )
        rows.append((check.check, check.groups, check.verdict, figure, check.allowed, span))
    frame = pd.DataFrame(
        rows, columns=["check", "by", "verdict", "figure", "limit", "95% interval"]
    )
    meanings = [
        text.format(another(audit.settings))
        for name, text in _MEANINGS.items()
        if name in set(frame["check"])
    ]
    if any(c.verdict == "passes" and c.lower < c.limit < c.upper for c in checks):
        meanings.append(
            "A check whose interval reaches past its limit passes if the groups do not differ "
            "significantly, and chance cannot hide a wide gap."
        )
    return [PageTable("Checks:", frame), Footnote(" ".join(meanings))]


def _facts(audit: AuditParts, redaction: Redaction) -> list[tuple[str, str]]:
    settings = audit.settings
    if "model" in settings:
        lines = [("Stand-in model" if settings.get("stand_in") else "Model", settings["model"])]
    else:
        lines = [
            (
                "Scores" if audit.of_scores else "Decisions",
                f"recorded in the column {words(settings['decisions'])}",
            )
        ]
    asked = {"base_url": "Endpoint", "system": "System message", "prompt": "Prompt"}
    lines += [(label, settings[name]) for name, label in asked.items() if name in settings]
    lines += [*provenance_facts(settings, "model"), *_accuracy(audit)]
    table = plural(settings["rows"], "row")
    if "features" in settings:
        table += f" and {plural(settings['features'], 'feature')}"
    if settings["target"] is not None:
        truth = "values" if audit.of_scores else "labels"
        table += f", with the true {truth} in {words(settings['target'])}"
    lines += [("Table", table), *provenance_facts(settings, "table")]
    facts = {"Favorable decision": _favorable(audit)}
    if audit.of_scores:
        facts = {"Threshold": "none set: groups are compared by their scores"}
    elif "threshold" in settings:
        rule = f"{words(settings['pos_label'])} from a score of {words(settings['threshold'])}"
        facts["Threshold"] = rule
    elif "model" in settings:
        facts["Threshold"] = "none set: the model's own decisions were used"
    elif "decision_threshold" in settings:
        facts["Threshold"] = f"1 from a recorded score of {words(settings['decision_threshold'])}"
    if "tolerance" in settings:
        facts["Tolerance"] = f"{settings['tolerance']:,.10g}, on the {settings['score']}"
    lines += facts.items()
    tried = settings.get("tried", dict.fromkeys(settings["protected"], ""))
    label = "Protected values tried" if "model" in settings else "Protected values"
    for place, (name, values) in enumerate(tried.items()):
        text = f"{words(name)}: {redaction.text(values, '')}"
        lines.append(("" if place else label, text.rstrip(": ")))
    if (settings["min_rows"] or 1) > 1:
        lines.append(("Groups compared", f"those of {settings['min_rows']:,} rows or more"))
    return lines


def _favorable(audit: AuditParts) -> str:
    settings = audit.settings
    known = (part.settings["favorable"] for part in (audit, audit.groups, audit.flips) if part)
    labels = next((series(as_names(named), "or") for named in known if named is not None), None)
    if labels is None:
        return "not stated"
    if (column := settings.get("decisions", settings["target"])) is not None:
        labels = f"{words(column)} = {labels}"
    return f"not stated; the rates are of {labels}" if settings.get("assumes_favorable") else labels


def _accuracy(audit: AuditParts) -> list[tuple[str, str]]:
    groups = audit.groups
    if audit.scores is not None and "error" in (means := audit.scores.means):
        error = (means["absolute_error"] * means["labeled"]).sum() / means["labeled"].sum()
        text = f"{amount(error)} on these rows, whose true values have a standard deviation of "
        return [("Mean absolute error", text + amount(audit.scores.target_spread))]
    if groups is None or np.isnan(groups.accuracy):
        return []
    text = f"{percent(groups.accuracy)} on these rows, against "
    text += f"{percent(groups.baseline_accuracy)} for always giving the commonest label"
    return [("Accuracy", text if np.isnan(groups.auc) else f"{text}; AUC {groups.auc:.3f}")]
