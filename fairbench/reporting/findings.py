"""How a report opens: what was audited, what to keep in mind, and the findings in plain words."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairbench.core.display import Block, Heading, percent, plural, series, words
from fairbench.group.result import _beside
from fairbench.individual.certify import Certificate
from fairbench.reporting.blocks import Card, Caution, Facts
from fairbench.reporting.discretion import Discretion
from fairbench.reporting.parts import POPULATIONS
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
_LEANS = 0.001  # the least share of decisions that counts as leaning on a column
_ENDINGS = {
    "user": "The audit was stopped. This is what it had reached.",
    "time": "The time was up before every row was judged, so some rates are those of a sample.",
}


def opening(audit: "AuditResult", discretion: Discretion) -> list[Block]:
    """The blocks before the first section."""
    blocks: list[Block] = [Heading("What was audited"), Facts("", _facts(audit))]
    notes = [discretion.text(note) for note in audit.notes]
    sampled = any(own and own.stopped_by == "time" for own in (audit.groups, audit.flips))
    if audit.stopped_by == "user" or sampled:
        notes.insert(0, _ENDINGS[audit.stopped_by])
    if notes:
        blocks += [Heading("Keep in mind"), *map(Caution, notes)]
    groups = [group_card(audit, view, discretion) for view in audit._views]
    twins = [_blind(audit)] if audit._blind else [_flips(audit), _rule(audit), _search(audit)]
    proxies, space = _proxies(audit), None if audit._blind else _certificate(audit)
    order = [proxies, *twins] if audit._blind else [*twins, space, proxies]
    cards = [card for card in (*groups, *order) if card]
    return [*blocks, Heading("Findings"), *cards] if cards else blocks


def favorable(audit: "AuditResult") -> str:
    """The favorable labels in words; empty if they are not known."""
    parts = (audit, audit.groups, audit.flips)
    known = [own.settings["favorable"] for own in parts if own is not None]
    labels = next((own for own in known if own is not None), [])
    listed = list(labels) if pd.api.types.is_list_like(labels) else [labels]
    return series(listed, "or") if listed else ""


def _facts(audit: "AuditResult") -> pd.DataFrame:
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
    facts["Favorable decision"] = favorable(audit) or "not named"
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
    return pd.DataFrame(lines, columns=["", " "])


def group_card(audit: "AuditResult", view: View, discretion: Discretion) -> Card:
    """One way of grouping: its ratio, its two extreme groups, and its verdict."""
    needed, ends = audit.settings["min_ratio"], view.ends
    if np.isnan(view.impact):
        why = "Nobody gets the favorable decision." if len(ends) else "Two groups are needed."
        title = f"By {view.name}, no groups can be compared, so the verdict is undecided."
        return Card.of("–", "undecided", ROWS, title, why, "open")
    least, most = (
        f"{percent(row['counted'])} of {discretion.group(key, row['rows'])}"
        for key, row in ends.iterrows()
    )
    if view.impact == 1:
        least, most = f"{percent(ends['counted'].iloc[0])} of every compared group", ""
    impact, low, high = (_beside(own, needed) for own in (view.impact, *view.bounds))
    body = (
        f"The favorable decision ({favorable(audit)}) goes to {least}{most and f', and to {most}'}"
    )
    body += f". The ratio is {impact}; allowing for the number of rows, {low} to {high}. "
    if view.verdict == "undecided":
        body += f"Whether it reaches the required {needed:g} is undecided."
    else:
        body += f"It {view.verdict} the required {needed:g}."
    title = f"By {view.name}, {_VERDICTS[view.verdict]}."
    return Card.of(impact, f"ratio: {view.verdict}", ROWS, title, body, TONES[view.verdict])


def _blind(audit: "AuditResult") -> Card:
    names = series(audit.settings["protected"], "or")
    return Card.of(
        "0",
        "flips",
        SPACE,
        f"The model does not use {names}, which does not make it fair.",
        f"Changing only {names} cannot change a decision, so twins cannot reveal discrimination "
        "through proxies. The groups' rates show whether people fare alike.",
    )


def _flips(audit: "AuditResult") -> Card | None:
    flips, shares = audit.flips, audit.flip_shares
    if flips is None or not flips.tests:
        return None
    names = series(audit.settings["protected"], "or")
    people = f"{flips.tests:,} {'randomly chosen ' * (flips.tests < flips.rows)}people"
    if not flips.found:
        title = f"None of {people} would get another decision if only their {names} changed."
        return Card.of("0", "flips", ROWS, title, "Other inputs still may.")
    title = f"{flips.found:,} of {people} would get another decision if only their {names} changed."
    sentences = []
    if "gain" in flips.by_group:
        gain, lose = (int(flips.by_group[own].sum()) for own in ("gain", "lose"))
        sentences.append(f"{gain:,} would gain the favorable decision, and {lose:,} would lose it.")
    if shares is not None and audit.implausible is not None and len(audit.implausible):
        every, plausible = shares["ratio"].iloc[:2]
        sentences.append(
            f"Leaving out implausible twins, which resemble nobody in the table, "
            f"{percent(plausible)} flip rather than {percent(every)}."
            if plausible < every
            else "Leaving out implausible twins changes nothing."
        )
    return Card.of(percent(flips.ratio), "flip", ROWS, title, " ".join(sentences), "bad")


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
        body += f" Who gains: {rule['favors']}. Who loses: {rule['disfavors']}."
    elif rule["gain"] or rule["lose"]:
        body += " No group gains throughout."
    population = POPULATIONS[rule["population"]]
    return Card.of(
        percent(rule["ratio"]), "flip here", population, title.format(rule["rule"]), body
    )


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
    return Card.of(f"{search.found:,}", "found", NEAR, title, body)


def _certificate(audit: "AuditResult") -> Card | None:
    own = audit.certificate
    if own is None or own.guarantee == "none":
        return None
    title, _, body = own.headline.removeprefix(own.caveat).partition(" changed. ")
    if own.at_most:
        body += " Every combination of values counts once, though most resemble nobody."
    figure, unit = _share(own)
    title = title if title.endswith(" changed.") else f"{title} changed."
    tone = "" if own.at_most else "good"
    return Card.of(figure, unit, SPACE, title, body.strip(), tone)


def _share(own: Certificate) -> tuple[str, str]:
    def short(share: float) -> str:
        return (
            "< 0.001%" if 0 < share < 1e-5 else "> 99.99%" if 0.9999 < share < 1 else percent(share)
        )

    if own.guarantee == "exact":
        return short(own.upper), "exact" if own.at_most else "proven"
    if own.estimate is not None:
        return (f"≈ {short(own.estimate)}", "estimated") if own.estimate else ("0", "in a sample")
    if own.upper - own.lower < 0.001:
        return f"≈ {short(own.lower / 2 + own.upper / 2)}".replace("≈ <", "<"), "proven bounds"
    return f"{np.floor(100 * own.lower):.0f}–{np.ceil(100 * own.upper):.0f}%", "proven bounds"


def _proxies(audit: "AuditResult") -> Card | None:
    table = audit.proxies
    if table is None:
        return None
    if table.empty:
        title = "No single column reveals a protected attribute."
        return Card.of("0", "proxies", ROWS, title, "Several together still may.")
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
    title = f"{column} reveals {attribute}{', and the model leans on it' * bool(leans)}."
    return Card.of(percent(first["reveals"]), "revealed", ROWS, title, body, "open" * bool(leans))
