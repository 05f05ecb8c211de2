"""How a report opens: the verdict, what was audited, and the findings in plain words."""

from decimal import ROUND_HALF_EVEN

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Card, Caution, Facts, Footnote, Heading, Lead, PageTable
from fairbench.core.wording import amount, percent, plural, series, words
from fairbench.group.alike_blocks import surest
from fairbench.group.wording import points
from fairbench.individual.certify.result import Certificate, outward, proven_bounds, rounded_share
from fairbench.individual.criterion import another
from fairbench.models.provenance import provenance_facts
from fairbench.reporting.checks import (
    ACROSS,
    DECISION_FLIPS,
    FLIPS,
    MEAN_ERROR,
    REJECTIONS,
    SELECTION,
    Check,
    worst,
)
from fairbench.reporting.parts import AuditParts
from fairbench.reporting.redaction import Redaction
from fairbench.tables.columns import as_names

POPULATIONS = {
    "rows": "This table's rows",
    "near": "Inputs near the rows",
    "space": "The whole space",
}
ROWS, NEAR, SPACE = POPULATIONS.values()
TONES = {"fails": "bad", "passes": "good", "undecided": "open"}
_TITLES = {
    "fails": "{} is too wide",
    "passes": "{} is within the limit",
    "undecided": "the rows do not settle whether {} is too wide",
}
_FLIPS_IN_WORDS = "{} that change with protected values alone"
_GAPS = {SELECTION: "the gap between groups", REJECTIONS: "the gap in rejections"}
_MEANINGS = {
    SELECTION: "The selection ratio is the lowest group's rate of favorable decisions over the "
    "highest.",
    ACROSS: "The threshold gap is the most by which two groups' shares above any one score differ.",
    FLIPS: "Flips are the people who would get {} if only their protected values changed.",
    DECISION_FLIPS: "Decision flips are those who would get another decision.",
    MEAN_ERROR: "The mean-error gap is in standard deviations of the true values.",
    REJECTIONS: "The rejection ratio is the lowest group's rate of rejections over the highest.",
    "true-positive gap": "The two gaps compare groups among people with the same true label.",
}
_REVEALS = 0.3  # a weaker proxy is said only to hint at an attribute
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
    cards: list[Card | None] = []
    for name in dict.fromkeys(check.check for check in checks):
        kind = [check for check in checks if check.check == name]
        if name in (SELECTION, ACROSS):
            cards += map(_check_card, kind)
        elif name == FLIPS:
            cards.append(None if audit.blind else _flips(audit, kind[0]))
        elif name == DECISION_FLIPS:
            cards.append(_decision_flips(kind[0]))
        elif (audit.groups or audit.scores) and worst(kind).verdict != "passes":
            cards.append(_check_card(worst(kind)))
    cards += _causes(audit)
    if audit.blind:
        cards += [_proxies(audit), _blind(audit)]
    else:
        cards += [] if "max_flip_share" in audit.settings else [_flips(audit, None)]
        cards += [
            _rule(audit),
            _search(audit),
            *(_certificate(proof, redaction) for proof in (audit.pooled, audit.certificate)),
            _proxies(audit),
        ]
    return [*blocks, Heading("Findings"), *filter(None, cards)]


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


def _check_card(check: Check) -> Card:
    """A check of the groups."""
    gap = _GAPS.get(check.check, f"the {check.check}")
    title = f"By {check.groups}, {_TITLES[check.verdict].format(gap)}."
    figure = check.text(check.figure)
    if np.isnan(check.figure):
        figure = "–"
        if check.verdict == "undecided":
            title = f"By {check.groups}, the {check.check} is not known."
    unit = f"{check.check.split()[-1]}: {check.verdict}"
    return Card(figure, unit, ROWS, title, check.detail, TONES[check.verdict])


def _blind(audit: AuditParts) -> Card:
    names = series(audit.settings["protected"], "or")
    title = f"The model does not use {names}, which does not make it fair."
    body = f"Changing only {names} cannot change a decision, but other columns may stand in. "
    body += "Only the groups' rates show discrimination through such proxies."
    return Card("0", "flips", SPACE, title, body)


def _flips(audit: AuditParts, check: Check | None) -> Card | None:
    """`check` is None in an audit of an earlier version, which set no limit on flips."""
    flips, shares = audit.flips, audit.flip_shares
    if flips is None or not flips.tests:
        if check is None or check.verdict == "passes":
            return None
        return Card("–", "flips: undecided", ROWS, "Who flips is not known.", check.detail, "open")
    title, verdict = (flips.headline, "") if check is None else (check.detail, check.verdict)
    unit, tone = f"flip: {verdict}".rstrip(": "), TONES.get(verdict, "")
    if not flips.found:
        return Card(
            "0", unit, ROWS, title, f"Other inputs still may. {flips.size_text}".strip(), tone
        )
    body = f"Such a change is called a flip. {flips.size_text}".strip()
    if flips.tolerance is not None:
        higher, lower = (int(flips.by_group[side].sum()) for side in ("higher", "lower"))
        body += f" Of those who flip, {higher:,} would score higher, and {lower:,} lower."
    if "gain" in flips.by_group:
        gain, lose = (int(flips.by_group[side].sum()) for side in ("gain", "lose"))
        body += f" {gain:,} would gain the favorable decision, and {lose:,} would lose it."
    body += flips.one_sided_text
    if shares is not None and audit.implausible is not None and len(audit.implausible):
        (every, plausible), rare = shares["ratio"].iloc[:2], audit.implausible.iloc[0]
        body += f" Without implausible changes, such as to {words(rare['attribute'])} = "
        body += f"{rare['group']} where {rare['condition']}, "
        fewer = f"{percent(plausible)} flip rather than {percent(every)}."
        body += fewer if plausible < every else "just as many flip."
    return Card(percent(flips.ratio), unit, ROWS, title, body, tone)


def _decision_flips(check: Check) -> Card | None:
    if not check.figure > 0:
        return None
    body = "A decision can change within the tolerance. The other findings on twins go by scores."
    unit, tone = f"decisions: {check.verdict}", TONES[check.verdict]
    return Card(percent(check.figure), unit, ROWS, check.detail, body, tone)


def rule_card(audit: AuditParts, rule: pd.Series, title: str = "{}") -> Card:
    """A rule with its measure, and who gains and loses by it."""
    noun = "row" if rule["population"] == "rows" else "input"
    body = (
        f"{percent(rule['ratio'])} flip, against {percent(rule['overall'])} overall "
        f"({rule['found']:,} of {plural(rule['tests'], f'held-out {noun}')}; 95% interval "
        f"{percent(rule['lower'])} to {percent(rule['upper'])}). "
        f"That is {percent(rule['share'])} of the flips."
    )
    if rule["favors"]:
        up, down = (
            ("Higher", "Lower") if "tolerance" in audit.settings else ("Better off", "Worse off")
        )
        body += f" {up}: {rule['favors']}. {down}: {rule['disfavors']}."
    elif rule["gain"] or rule["lose"]:
        body += " No group gains throughout."
    population = POPULATIONS[rule["population"]]
    return Card(percent(rule["ratio"]), "flip here", population, title.format(rule["rule"]), body)


def _rule(audit: AuditParts) -> Card | None:
    if audit.rules is None or audit.rules.empty:
        return None
    return rule_card(audit, audit.rules.iloc[0], "Flips gather where {}.")


def _search(audit: AuditParts) -> Card | None:
    search = audit.search
    if search is None or not search.tests:
        return None
    tests = plural(search.tests, "test")
    if search.found:
        title = f"A search found {plural(search.found, 'input')} with a flip, in {tests}."
        body = "It steers toward them, so the count does not say how many people are affected."
    else:
        title = f"A search found no flip in {tests}."
        body = "" if search.exhaustive else "That does not show that there are none."
    return Card(f"{search.found:,}", "found", NEAR, title, body)


def _certificate(proof: Certificate | None, redaction: Redaction) -> Card | None:
    if proof is None or proof.guarantee == "none":
        return None
    flip = "move beyond the tolerance" if "tolerance" in proof.settings else "flip"
    inputs = f"all {'valid' if proof.restricted else 'possible'} inputs would {flip}"
    where, pooled = SPACE, proof.population == "pooled"
    if pooled:
        where = "The pooled population"
        inputs = f"{'valid ' * proof.restricted}inputs made of the table's values would {flip}"
    if proof.proves_none:
        body = "That covers the table's rows, and every value within each column's range."
        return Card("0", "proven", where, f"Proven: none of {inputs}.", body, "good")
    if not proof.at_most:
        values = "the table's values" if pooled else "the values tried"
        title = f"No combination of {values} would {flip}."
        body = redaction.text(proof.uncovered) or "Other values are not covered."
        return Card("0", "counted", where, title, body)
    body = "Every combination of values counts once here, though most resemble no real person."
    if pooled:
        body = "Each column's values are as common here as in the table, and mixed at random."
    if proof.guarantee == "exact":
        share = rounded_share(proof.at_least, proof.size, ROUND_HALF_EVEN, 3)
        title = f"Counted exactly: {share} of {inputs}."
        return Card(_short(proof.upper), "exact", where, title, body)
    proven = f"Proven: {proven_bounds(proof)}"
    if proof.estimate is not None and proof.interval is not None:
        figure, title = "0", "A random sample of inputs holds no flip."
        if proof.estimate:
            share = percent(proof.estimate)
            figure, title = f"≈ {share}", f"An estimated {share} of {inputs}."
        interval = outward(*proof.interval, size=1, digits=2)
        proven = "Nothing is proven" if proof.method == "sampling" else proven
        body = f"95% interval: {interval}, from {proof.sampled:,} random inputs. {proven}. {body}"
        return Card(figure, "in a sample", where, title, body)
    figure = f"{np.floor(100 * proof.lower):.0f}–{np.ceil(100 * proof.upper):.0f}%"
    if proof.upper - proof.lower < 0.1 * proof.upper:
        figure = _short(proof.lower / 2 + proof.upper / 2, "≈ ")
    return Card(figure, "proven bounds", where, f"{proven} of {inputs}.", body)


def _short(share: float, before: str = "") -> str:
    """A share that fits a card."""
    if share < 1e-5:
        return "< 0.001%"
    return "> 99.99%" if 0.9999 < share < 1 else before + percent(share)


def _proxies(audit: AuditParts) -> Card | None:
    table = audit.proxies
    if table is None:
        return None
    if table.empty:
        title = "No single column was found to tell any two groups apart."
        return Card("0", "proxies", ROWS, title, "Several together still may.")
    table = proxies_with_parts(audit)
    first = table.iloc[0]
    body = f"By itself it tells two of the groups apart {percent(first.reveals)} of the way from "
    body += f"guessing to certainty ({first.clue})." if first.clue else "guessing to certainty."
    verb = "reveals" if first.reveals >= _REVEALS else "hints at"
    title, tone = f"The column {words(first.column)} {verb} {words(first.attribute)}", ""
    if first.widens:
        title, tone = (
            f"{title}, and has a part of {points(first.part, signed=False)} points in the gap",
            "open",
        )
    if len(others := table["column"][table["column"] != first.column].unique()):
        among = ", among more" if len(others) > 4 else ""
        body += f" Other revealing columns{among}: {series(others[:4])}."
    return Card(percent(first.reveals), "revealed", ROWS, f"{title}.", body, tone)


def proxies_with_parts(audit: AuditParts) -> pd.DataFrame:
    """The proxies, each with its `part` in the gap. Those that it `widens` beyond chance lead."""
    assert audit.proxies is not None
    parts = {
        (name, row.column): (row.contribution, row.lower > 0)
        for name, gap in (audit.causes or {}).items()
        for row in gap.contributions.itertuples()
    }
    pairs = zip(audit.proxies["attribute"], audit.proxies["column"], strict=True)
    part, widens = np.array([parts.get(pair, (np.nan, False)) for pair in pairs], float).T
    table = audit.proxies.assign(part=part, widens=widens > 0)
    return table.take(np.argsort(-np.where(widens, part, 0), kind="stable"))


def _causes(audit: AuditParts) -> list[Card | None]:
    """Where each gap that is beyond chance comes from, and what is left of it under controls."""
    cards: list[Card | None] = []
    for name, gap in (audit.causes or {}).items():
        if gap.gap_bounds[0] > 0 and len(sure := gap.beyond_chance()):
            column, part = sure.iloc[0][["column", "contribution"]]
            figure, unit = (points(share, signed=False) for share in (part, gap.gap))
            title = f"By {words(name)}, {figure} points of the gap come from {words(column)}."
            cards.append(Card(figure, f"of {unit} points", ROWS, title, gap.headline))
    if (groups := audit.groups) is not None and groups.controlled is not None:
        gap_row = surest(groups)
        figure = "–" if gap_row is None else points(abs(gap_row["difference"]), signed=False)
        is_clear = gap_row is not None and not gap_row["lower"] <= 0 <= gap_row["upper"]
        title = "A gap remains" if is_clear else "The rows show no gap beyond chance"
        title = f"{title if gap_row is not None else 'No gap is known'} among people who are alike."
        cards.append(Card(figure, "points", ROWS, title, groups.controlled_text, "open" * is_clear))
    return cards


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
