"""How a report opens: what was audited, what to keep in mind, and the findings in plain words."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Card, Caution, Facts, Heading
from fairbench.core.wording import percent, plural, series, words
from fairbench.group.result import ratio_text
from fairbench.individual.certify.result import Certificate, rounded_share
from fairbench.reporting.parts import POPULATIONS
from fairbench.reporting.redaction import Discretion
from fairbench.reporting.verdicts import View

if TYPE_CHECKING:
    from fairbench.reporting.result import AuditResult

ROWS, NEAR, SPACE = POPULATIONS.values()
TONES = {"fails": "bad", "passes": "good", "undecided": "open"}
_VERDICTS = {
    "fails": "the gap between groups is too wide",
    "passes": "the gap between groups is within the limit",
    "undecided": "the rows do not settle whether the gap is too wide",
}
_LARGE = 30  # rows
_REVEALS = 0.3  # a weaker proxy only hints
_LEANS = 0.001  # the least share of decisions that counts as leaning on a column
_ENDINGS = {
    "user": "The audit was stopped. This is what it had reached.",
    "time": "The time was up before every row was judged, so some rates are those of a sample.",
}


def opening(audit: "AuditResult", discretion: Discretion) -> list[Block]:
    """The blocks before the first section."""
    blocks: list[Block] = [Heading("What was audited"), Facts(_facts(audit))]
    notes = [discretion.text(note) for note in audit.notes]
    sampled = any(own and own.stopped_by == "time" for own in (audit.groups, audit.flips))
    if audit.stopped_by == "user" or sampled:
        notes.insert(0, _ENDINGS[audit.stopped_by])
    if notes:
        blocks += [Heading("Keep in mind"), *map(Caution, notes)]
    groups = [group_card(audit, view, discretion) for view in audit.views]
    twins = [_blind(audit)] if audit.blind else [_flips(audit), _rule(audit), _search(audit)]
    proxies, space = _proxies(audit), None if audit.blind else _certificate(audit)
    order = [proxies, *twins] if audit.blind else [*twins, space, proxies]
    cards = [card for card in (*groups, *order) if card]
    return [*blocks, Heading("Findings"), *cards] if cards else blocks


def favorable(audit: "AuditResult") -> str:
    """The favorable labels in words; empty if they are not known."""
    parts = (audit, audit.groups, audit.flips)
    known = [own.settings["favorable"] for own in parts if own is not None]
    labels: Any = next((own for own in known if own is not None), [])
    listed = list(labels) if pd.api.types.is_list_like(labels) else [labels]
    return series(listed, "or") if listed else ""


def _facts(audit: "AuditResult") -> list[tuple[str, str]]:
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
    column = settings.get("decisions", settings["target"])
    named = favorable(audit) and column is not None
    facts["Favorable decision"] = f"{words(column)} = " * bool(named) + (
        favorable(audit) or "not named"
    )
    if "threshold" in settings:
        rule = f"{words(settings['pos_label'])} from a score of {words(settings['threshold'])}"
        facts["Threshold"] = rule
    elif "model" in settings:
        facts["Threshold"] = "none set: the model's own decisions were used"
    lines = list(facts.items())
    tried = settings.get("tried", dict.fromkeys(settings["protected"], ""))
    label = "Protected values" + " tried" * ("model" in settings)
    for place, (name, values) in enumerate(tried.items()):
        lines.append(("" if place else label, f"{words(name)}: {values}".rstrip(": ")))
    if audit.groups is not None:
        limit = f"the lowest group's rate is at least {settings['min_ratio']:g} times the highest"
        if settings["min_rows"] > 1:
            limit += f", among groups of {settings['min_rows']:,} rows or more"
        lines.append(("Passes if", limit))
    return lines


def group_card(audit: "AuditResult", view: View, discretion: Discretion) -> Card:
    """One way of grouping: its ratio, its two extreme groups, and its verdict."""
    needed, ends, large = audit.settings["min_ratio"], view.ends(), view.ends(_LARGE)
    if np.isnan(view.impact):
        why = "Nobody gets the favorable decision." if len(ends) else "That takes two groups."
        title = f"By {view.name}, no groups can be compared, so the verdict is undecided."
        return Card("–", "undecided", ROWS, title, why, "open")
    # A group of a few rows is often an extreme one by chance, and would hide the real gap.
    apart = len(large) > 0 and ends["rows"].min() < _LARGE
    named = large if apart else ends
    shares = " and to ".join(
        f"{percent(row['counted'])} of {discretion.group(key, row['rows'])}"
        for key, row in named.iterrows()
    )
    if named["counted"].nunique() == 1:
        shares = f"{percent(named['counted'].iloc[0])} of every compared group"
    impact, low, high = (ratio_text(own, needed) for own in (view.impact, *view.bounds))
    body = f"Among groups of {_LARGE} rows or more, the" if apart else "The"
    body += f" favorable decision ({favorable(audit)}) goes to {shares}"
    if apart:
        if highest := large["counted"].max():
            body += f", a ratio of {ratio_text(large['counted'].min() / highest, needed)}"
        few = ends[ends["rows"] < _LARGE]["rows"]
        body += f". With {series(discretion.group(*own) for own in few.items())}, the"
    else:
        body += ". The"
    body += f" ratio is {impact} (allowing for chance, {low} to {high}), "
    if view.verdict == "undecided":
        body += f"so whether it reaches the required {needed:g} is undecided."
    else:
        body += f"which {view.verdict} the required {needed:g}."
    title = f"By {view.name}, {_VERDICTS[view.verdict]}."
    return Card(impact, f"ratio: {view.verdict}", ROWS, title, body, TONES[view.verdict])


def _blind(audit: "AuditResult") -> Card:
    names = series(audit.settings["protected"], "or")
    return Card(
        "0",
        "flips",
        SPACE,
        f"The model does not use {names}, which does not make it fair.",
        f"Changing only {names} cannot change a decision, but other columns may stand in. "
        "Only the groups' rates show discrimination through such proxies.",
    )


def _flips(audit: "AuditResult") -> Card | None:
    flips, shares = audit.flips, audit.flip_shares
    if flips is None or not flips.tests:
        return None
    names = series(audit.settings["protected"], "or")
    people = f"{flips.tests:,} {'randomly chosen ' * (flips.tests < flips.rows)}people"
    if not flips.found:
        title = f"None of {people} would get another decision if only their {names} changed."
        return Card("0", "flips", ROWS, title, "Other inputs still may.")
    title = f"{flips.found:,} of {people} would get another decision if only their {names} changed."
    body = "That is called a flip."
    if "gain" in flips.by_group:
        gain, lose = (int(flips.by_group[own].sum()) for own in ("gain", "lose"))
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


def _rule(audit: "AuditResult") -> Card | None:
    if audit.rules is None or audit.rules.empty:
        return None
    return rule_card(audit.rules.iloc[0], "Flips gather where {}.")


def _search(audit: "AuditResult") -> Card | None:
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


def proven_ends(own: Certificate) -> list[str]:
    """A certificate's bounds, rounded outward so that they still hold."""
    ends = (own.at_least, ROUND_FLOOR), (own.at_most, ROUND_CEILING)
    return [rounded_share(count, own.size, rounding, 3) for count, rounding in ends]


def _certificate(audit: "AuditResult") -> Card | None:
    own = audit.certificate
    if own is None or own.guarantee == "none":
        return None
    inputs = f"all {'valid' if own.restricted else 'possible'} inputs would flip"
    if not own.at_most:
        body = "That covers every combination of the values tried, and no other value."
        return Card("0", "proven", SPACE, f"Proven: none of {inputs}.", body, "good")
    low, high = proven_ends(own)
    body = "Every combination of values counts once here, though most resemble nobody."
    if own.guarantee == "exact":
        share = rounded_share(own.at_least, own.size, ROUND_HALF_EVEN, 3)
        title = f"Counted exactly: {share} of {inputs}."
        return Card(_short(own.upper), "exact", SPACE, title, body)
    proven = "Nothing is proven." if own.method == "sampling" else f"Proven: {low} to {high}."
    if own.estimate is not None and own.interval is not None:
        figure = f"≈ {percent(own.estimate)}" if own.estimate else "0"
        title = f"An estimated {percent(own.estimate)} of {inputs}."
        title = title if own.estimate else "A random sample of the space holds no flip."
        lower, upper = map(
            rounded_share, own.interval, (1, 1), (ROUND_FLOOR, ROUND_CEILING), (2, 2)
        )
        body = (
            f"95% interval: {lower} to {upper}, from {own.sampled:,} random inputs. {proven} {body}"
        )
        return Card(figure, "in a sample", SPACE, title, body)
    figure = f"{np.floor(100 * own.lower):.0f}–{np.ceil(100 * own.upper):.0f}%"
    if own.upper - own.lower < 0.1 * own.upper:
        figure = f"≈ {_short(own.lower / 2 + own.upper / 2)}".replace("≈ <", "<").replace(
            "≈ >", ">"
        )
    return Card(figure, "proven bounds", SPACE, f"Proven: {low} to {high} of {inputs}.", body)


def _short(share: float) -> str:
    return "< 0.001%" if share < 1e-5 else "> 99.99%" if 0.9999 < share < 1 else percent(share)


def _proxies(audit: "AuditResult") -> Card | None:
    table = audit.proxies
    if table is None:
        return None
    if table.empty:
        title = "No single column reveals a protected attribute."
        return Card("0", "proxies", ROWS, title, "Several together still may.")
    first = table.iloc[0]
    column, attribute = words(first["column"]), words(first["attribute"])
    body = f"By itself it tells the groups apart {percent(first['reveals'])} of the way from "
    body += f"guessing to certainty{first['clue'] and f' ({first.clue})'}."
    leans = first["leans"] >= _LEANS
    if leans:
        body += f" If it looked alike in all groups, {percent(first['leans'])} of the decisions "
        body += "would change."
    elif pd.notna(first["leans"]):
        body += " The model hardly leans on it."
    if len(others := table["column"][table["column"] != first["column"]].unique()):
        body += (
            f" Other revealing columns{', among more' * (len(others) > 4)}: {series(others[:4])}."
        )
    verb = "reveals" if first["reveals"] >= _REVEALS else "hints at"
    title = f"The column {column} {verb} {attribute}{', and the model leans on it' * bool(leans)}."
    return Card(percent(first["reveals"]), "revealed", ROWS, title, body, "open" * bool(leans))
