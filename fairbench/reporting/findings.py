"""A report's findings in plain words, a card for each."""

from decimal import ROUND_HALF_EVEN

import numpy as np
import pandas as pd

from fairbench.core.blocks import Card
from fairbench.core.wording import percent, plural, series, words
from fairbench.group.alike_blocks import surest
from fairbench.group.wording import points
from fairbench.individual.certify.result import Certificate, outward, proven_bounds, rounded_share
from fairbench.reporting.checks import (
    DECISION_FLIPS,
    FLIPS,
    REJECTIONS,
    SELECTION,
    THRESHOLD_GAP,
    Check,
    worst,
)
from fairbench.reporting.parts import AuditParts
from fairbench.reporting.redaction import Redaction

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
_GAPS = {SELECTION: "the gap between groups", REJECTIONS: "the gap in rejections"}
_REVEALS = 0.3  # a weaker proxy is said only to hint at an attribute


def findings(audit: AuditParts, checks: list[Check], redaction: Redaction) -> list[Card]:
    """The checks' cards come first, and then those on where and why."""
    cards: list[Card | None] = []
    for name in dict.fromkeys(check.check for check in checks):
        kind = [check for check in checks if check.check == name]
        if name in (SELECTION, THRESHOLD_GAP):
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
    return list(filter(None, cards))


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
