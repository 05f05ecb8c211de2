"""How a report opens: what was audited, what to keep in mind, and the findings in plain words."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Card, Caution, Facts, Heading
from fairbench.core.wording import percent, plural, series, words
from fairbench.group.result import ratio_text
from fairbench.individual.certify.result import Certificate, rounded_share
from fairbench.reporting.parts import AuditParts
from fairbench.reporting.redaction import Redaction
from fairbench.reporting.verdicts import Breakdown
from fairbench.tables.dataset import as_names

POPULATIONS = {
    "rows": "This table's rows",
    "near": "Inputs near the rows",
    "space": "The whole space",
}
ROWS, NEAR, SPACE = POPULATIONS.values()
TONES = {"fails": "bad", "passes": "good", "undecided": "open"}
_VERDICTS = {
    "fails": "the gap between groups is too wide",
    "passes": "the gap between groups is within the limit",
    "undecided": "the rows do not settle whether the gap is too wide",
}
_LARGE = 30  # rows in a group whose rate is more than chance
_REVEALS = 0.3  # a weaker proxy is said only to hint at an attribute
_LEANS = 0.001  # the least share of decisions that counts as leaning on a column
_ENDINGS = {
    "user": "The audit was stopped. This is what it had reached.",
    "time": "The time was up before every row was judged, so some rates are those of a sample.",
}


def opening(audit: AuditParts, redaction: Redaction) -> list[Block]:
    """The blocks before the first section."""
    blocks: list[Block] = [Heading("What was audited"), Facts(_facts(audit))]
    notes = [redaction.text(note) for note in audit.notes]
    sampled = any(part and part.stopped_by == "time" for part in (audit.groups, audit.flips))
    if audit.stopped_by == "user" or sampled:
        notes.insert(0, _ENDINGS[audit.stopped_by])
    if notes:
        blocks += [Heading("Keep in mind"), *map(Caution, notes)]
    groups = [group_card(audit, breakdown, redaction) for breakdown in audit.breakdowns]
    if audit.blind:
        others = [_proxies(audit), _blind(audit)]
    else:
        others = [write(audit) for write in (_flips, _rule, _search, _certificate, _proxies)]
    cards = [card for card in (*groups, *others) if card]
    return [*blocks, Heading("Findings"), *cards] if cards else blocks


def favorable(audit: AuditParts) -> str:
    """The favorable labels in words; empty if they are not known."""
    parts = (audit, audit.groups, audit.flips)
    known = [part.settings["favorable"] for part in parts if part is not None]
    return next((series(as_names(labels), "or") for labels in known if labels is not None), "")


def _facts(audit: AuditParts) -> list[tuple[str, str]]:
    settings, facts = audit.settings, {}
    if "model" in settings:
        facts["Model"] = settings["model"]
    else:
        facts["Decisions"] = f"recorded in the column {words(settings['decisions'])}"
    facts["Table"] = plural(settings["rows"], "row")
    if "features" in settings:
        facts["Table"] += f" and {plural(settings['features'], 'feature')}"
    if settings["target"] is not None:
        facts["Table"] += f", with the true labels in {words(settings['target'])}"
    column, labels = settings.get("decisions", settings["target"]), favorable(audit)
    if labels and column is not None:
        labels = f"{words(column)} = {labels}"
    facts["Favorable decision"] = labels or "not named"
    if "threshold" in settings:
        rule = f"{words(settings['pos_label'])} from a score of {words(settings['threshold'])}"
        facts["Threshold"] = rule
    elif "model" in settings:
        facts["Threshold"] = "none set: the model's own decisions were used"
    lines = list(facts.items())
    tried = settings.get("tried", dict.fromkeys(settings["protected"], ""))
    label = "Protected values tried" if "model" in settings else "Protected values"
    for place, (name, values) in enumerate(tried.items()):
        lines.append(("" if place else label, f"{words(name)}: {values}".rstrip(": ")))
    if audit.groups is not None:
        limit = f"the lowest group's rate is at least {settings['min_ratio']:g} times the highest"
        if settings["min_rows"] > 1:
            limit += f", among groups of {settings['min_rows']:,} rows or more"
        lines.append(("Passes if", limit))
    return lines


def group_card(audit: AuditParts, breakdown: Breakdown, redaction: Redaction) -> Card:
    """One way of grouping: its ratio, its two extreme groups, and its verdict."""
    needed = audit.settings["min_ratio"]
    ends, large = breakdown.extremes(), breakdown.extremes(_LARGE)
    if np.isnan(breakdown.impact):
        why = "Nobody gets the favorable decision." if len(ends) else "That takes two groups."
        title = f"By {breakdown.name}, no groups can be compared, so the verdict is undecided."
        return Card("–", "undecided", ROWS, title, why, "open")
    decision = f"favorable decision ({favorable(audit)})"
    small = ends["rows"][ends["rows"] < _LARGE]
    if len(large) and len(small):
        # A group of a few rows is often an extreme one by chance, and would hide the real gap.
        body = f"Among groups of {_LARGE} rows or more, the {decision} goes to "
        body += _rates_in_words(large, redaction)
        if highest := large["counted"].max():
            body += f", a ratio of {ratio_text(large['counted'].min() / highest, needed)}"
        body += f". With {series(redaction.group(*group) for group in small.items())}, the"
    else:
        body = f"The {decision} goes to {_rates_in_words(ends, redaction)}. The"
    impact, low, high = (ratio_text(r, needed) for r in (breakdown.impact, *breakdown.bounds))
    body += f" ratio is {impact} (allowing for chance, {low} to {high}), "
    if breakdown.verdict == "undecided":
        body += f"so whether it reaches the required {needed:g} is undecided."
    else:
        body += f"which {breakdown.verdict} the required {needed:g}."
    title = f"By {breakdown.name}, {_VERDICTS[breakdown.verdict]}."
    return Card(impact, f"ratio: {breakdown.verdict}", ROWS, title, body, TONES[breakdown.verdict])


def _rates_in_words(extremes: pd.DataFrame, redaction: Redaction) -> str:
    if extremes["counted"].nunique() == 1:
        return f"{percent(extremes['counted'].iloc[0])} of every compared group"
    return " and to ".join(
        f"{percent(row['counted'])} of {redaction.group(key, row['rows'])}"
        for key, row in extremes.iterrows()
    )


def _blind(audit: AuditParts) -> Card:
    names = series(audit.settings["protected"], "or")
    title = f"The model does not use {names}, which does not make it fair."
    body = f"Changing only {names} cannot change a decision, but other columns may stand in. "
    body += "Only the groups' rates show discrimination through such proxies."
    return Card("0", "flips", SPACE, title, body)


def _flips(audit: AuditParts) -> Card | None:
    flips, shares = audit.flips, audit.flip_shares
    if flips is None or not flips.tests:
        return None
    names = series(audit.settings["protected"], "or")
    people = f"{flips.tests:,} {'randomly chosen ' if flips.tests < flips.rows else ''}people"
    if not flips.found:
        title = f"None of {people} would get another decision if only their {names} changed."
        return Card("0", "flips", ROWS, title, "Other inputs still may.")
    title = f"{flips.found:,} of {people} would get another decision if only their {names} changed."
    body = "That is called a flip."
    if "gain" in flips.by_group:
        gain, lose = (int(flips.by_group[side].sum()) for side in ("gain", "lose"))
        body += f" {gain:,} would gain the favorable decision, and {lose:,} would lose it."
    if shares is not None and audit.implausible is not None and len(audit.implausible):
        (every, plausible), rare = shares["ratio"].iloc[:2], audit.implausible.iloc[0]
        body += f" Without implausible changes, such as to {words(rare['attribute'])} = "
        body += f"{rare['group']} where {rare['condition']}, "
        fewer = f"{percent(plausible)} flip rather than {percent(every)}."
        body += fewer if plausible < every else "just as many flip."
    return Card(percent(flips.ratio), "flip", ROWS, title, body, "bad")


def rule_card(rule: pd.Series, title: str = "{}") -> Card:
    """A rule with its measure, and who gains and loses by it."""
    noun = "row" if rule["population"] == "rows" else "input"
    body = (
        f"{percent(rule['ratio'])} flip, against {percent(rule['overall'])} overall "
        f"({rule['found']:,} of {plural(rule['tests'], f'held-out {noun}')}; 95% interval "
        f"{percent(rule['lower'])} to {percent(rule['upper'])}). "
        f"That is {percent(rule['share'])} of the flips."
    )
    if rule["favors"]:
        body += f" Better off: {rule['favors']}. Worse off: {rule['disfavors']}."
    elif rule["gain"] or rule["lose"]:
        body += " No group gains throughout."
    population = POPULATIONS[rule["population"]]
    return Card(percent(rule["ratio"]), "flip here", population, title.format(rule["rule"]), body)


def _rule(audit: AuditParts) -> Card | None:
    if audit.rules is None or audit.rules.empty:
        return None
    return rule_card(audit.rules.iloc[0], "Flips gather where {}.")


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


def proven_bounds(certificate: Certificate) -> str:
    """A certificate's bounds, rounded outward so that they still hold."""
    return _outward(certificate.at_least, certificate.at_most, certificate.size, digits=3)


def _outward(low: float, high: float, size: int, digits: int) -> str:
    ends = (low, ROUND_FLOOR), (high, ROUND_CEILING)
    return " to ".join(rounded_share(count, size, rounding, digits) for count, rounding in ends)


def _certificate(audit: AuditParts) -> Card | None:
    proof = audit.certificate
    if proof is None or proof.guarantee == "none":
        return None
    inputs = f"all {'valid' if proof.restricted else 'possible'} inputs would flip"
    if not proof.at_most:
        body = "That covers every combination of the values tried, and no other value."
        return Card("0", "proven", SPACE, f"Proven: none of {inputs}.", body, "good")
    body = "Every combination of values counts once here, though most resemble no real person."
    if proof.guarantee == "exact":
        share = rounded_share(proof.at_least, proof.size, ROUND_HALF_EVEN, 3)
        title = f"Counted exactly: {share} of {inputs}."
        return Card(_short(proof.upper), "exact", SPACE, title, body)
    proven = f"Proven: {proven_bounds(proof)}"
    if proof.estimate is not None and proof.interval is not None:
        figure, title = "0", "A random sample of the space holds no flip."
        if proof.estimate:
            share = percent(proof.estimate)
            figure, title = f"≈ {share}", f"An estimated {share} of {inputs}."
        interval = _outward(*proof.interval, size=1, digits=2)
        proven = "Nothing is proven" if proof.method == "sampling" else proven
        body = f"95% interval: {interval}, from {proof.sampled:,} random inputs. {proven}. {body}"
        return Card(figure, "in a sample", SPACE, title, body)
    figure = f"{np.floor(100 * proof.lower):.0f}–{np.ceil(100 * proof.upper):.0f}%"
    if proof.upper - proof.lower < 0.1 * proof.upper:
        figure = _short(proof.lower / 2 + proof.upper / 2, "≈ ")
    return Card(figure, "proven bounds", SPACE, f"{proven} of {inputs}.", body)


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
        title = "No single column reveals a protected attribute."
        return Card("0", "proxies", ROWS, title, "Several together still may.")
    first = table.iloc[0]
    body = f"By itself it tells the groups apart {percent(first.reveals)} of the way from "
    body += f"guessing to certainty ({first.clue})." if first.clue else "guessing to certainty."
    verb = "reveals" if first.reveals >= _REVEALS else "hints at"
    title, tone = f"The column {words(first.column)} {verb} {words(first.attribute)}", ""
    if first.leans >= _LEANS:
        title, tone = f"{title}, and the model leans on it", "open"
        body += f" If it looked alike in all groups, {percent(first.leans)} of the decisions "
        body += "would change."
    elif pd.notna(first.leans):
        body += " The model hardly leans on it."
    if len(others := table["column"][table["column"] != first.column].unique()):
        among = ", among more" if len(others) > 4 else ""
        body += f" Other revealing columns{among}: {series(others[:4])}."
    return Card(percent(first.reveals), "revealed", ROWS, f"{title}.", body, tone)
