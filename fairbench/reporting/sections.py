"""A report's sections, each the evidence for some findings."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Chart, Footnote, Mark, PageTable, PairTable, Section, Table
from fairbench.core.intervals import exact_interval
from fairbench.core.messages import Message, Parameter
from fairbench.core.wording import amount, percent, plural, series, words
from fairbench.group.alike_blocks import controlled_blocks, score_blocks
from fairbench.group.metrics import SMALL_GROUP
from fairbench.group.rate_blocks import class_tables, metrics_notes, metrics_table
from fairbench.group.result import GroupResult
from fairbench.group.score_result import THRESHOLD, ScoreResult
from fairbench.group.wording import points
from fairbench.individual.certify.result import WEIGHTS, proven_bounds
from fairbench.individual.criterion import another
from fairbench.individual.flips import FlipResult
from fairbench.individual.pairs import PairsResult
from fairbench.reporting.findings import proxies_with_parts, rule_card
from fairbench.reporting.parts import PARTS, AuditParts
from fairbench.reporting.redaction import Redaction
from fairbench.reporting.verdicts import Breakdown
from fairbench.tables.groups import group_names

_PAIRS, _COLUMNS, _COMBINATIONS = 4, 40, 6  # the most that are shown
_ERROR_RATES = {
    "true_positive_rate": "true-positive rate",
    "false_positive_rate": "false-positive rate",
    "precision": "precision",
}
_SAMPLES = {
    "rows": "this table's rows",
    "near": "random inputs near the rows (rows with two columns redrawn), since no rule "
    "holds on the rows themselves",
    "space": "random inputs of the whole space, since no rule holds on the rows or near them",
}


def sections(audit: AuditParts, redaction: Redaction) -> list[Section]:
    """The sections that are not empty. A model without protected inputs gets none on twins."""
    writers = {
        "Groups": ("How do groups fare?", _groups),
        "Causes": ("Where does the gap come from?", _causes),
        "People": ("Who would be decided otherwise?", _flips),
        "Nearby": ("Where else, near the table's rows?", _search),
        "Where": ("Where are the flips?", _rules),
        "Why": ("Why does one pair flip?", _explanation),
        "Proxies": ("Which columns stand in for protected ones?", _proxies),
        "Whole space": ("How much of the whole space is affected?", _certificate),
        "Not checked": ("What was not checked", _unchecked),
    }
    if "tolerance" in audit.settings:
        writers["People"] = "Whose score would change?", _flips
    if audit.blind:
        del writers["People"], writers["Nearby"]
    return [
        Section(name, title, blocks)
        for name, (title, write) in writers.items()
        if (blocks := list(write(audit, redaction)))
    ]


def _counts(values: Iterable[Any]) -> list[str]:
    return [f"{value:,}" for value in values]


def _spans(lower: Iterable[float], upper: Iterable[float]) -> list[str]:
    ends = zip(map(percent, lower), map(percent, upper), strict=True)
    return [low if low == high else f"{low} to {high}" for low, high in ends]


def _share_chart(
    title: str, table: dict[str, Any], marks: list[Mark], values: Any, **options: Any
) -> Chart:
    """A chart of shares, on an axis from 0 to a round number that none of `values` exceeds."""
    top = float(np.fmax.reduce(np.ravel(values), initial=1e-9))
    unit = 10.0 ** math.floor(math.log10(top))
    high = min(next(n * unit for n in (1, 2, 3, 4, 5, 6, 8, 10, 20) if n * unit >= top), 1.0)
    return Chart(title, pd.DataFrame(table), marks, high=high, in_percent=True, **options)


def _groups(audit: AuditParts, redaction: Redaction) -> Iterator[Block]:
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
    yield _share_chart("The share at or above each threshold:", table, marks, 1.0, legend=legend)


def _listed(groups: GroupResult, redaction: Redaction) -> tuple[Any, int]:
    """The positions of the groups that may be listed, and the least rows behind a figure."""
    places = groups.rates.assign(place=range(len(groups.rates)))
    return redaction.groups(places, "rows")[0]["place"], max(redaction.least_rows, 1)


def _on_page(blocks: list[Block]) -> list[Block]:
    return [PageTable(b.title, b.frame) if isinstance(b, Table) else b for b in blocks]


def _causes(audit: AuditParts, redaction: Redaction) -> Iterator[Block]:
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
        "rows": _counts(rates["rows"]),
        heading: list(map(percent, rates["counted"])),
        "95% interval": _spans(rates["counted_lower"], rates["counted_upper"]),
    }
    if "no_decision" in rates:
        table["more without a decision"] = [
            f"{n:,}" if not n or redaction.named(n) else str(redaction.count(n))
            for n in rates["no_decision"].astype(int)
        ]
    legend, others = "Dot and line: the counted rate and its interval. ", [None] * len(rates)
    if "network_lower" in rates:
        table["network"] = _spans(rates["network_lower"], rates["network_upper"])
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
    yield _share_chart(title, table, marks, drawn, line=line, legend=legend.strip())


def _flips(audit: AuditParts, redaction: Redaction) -> Iterator[Block]:
    flips = audit.flips
    if flips is None:
        return
    yield (
        f"A person's twins differ from them in {series(audit.settings['protected'], 'or')} only. "
        f"A row flips if some twin gets {another(flips.settings)}. " + flips.headline
    )
    if not flips.found and not flips.size_text:
        return
    groups, remark = redaction.groups(flips.by_group, "tests")
    table = {"group": group_names(groups.index), "rows": _counts(groups["tests"])}
    table |= {"flip": _counts(groups["found"]), "share": list(map(percent, groups["ratio"]))}
    legend = ""
    table |= flips.moves_in_words(groups)
    if "gain" in groups:
        legend = "Would gain or lose the favorable decision, as their nearest twin that flips."
    elif flips.tolerance is not None:
        legend = "A change is a twin's score minus the row's, over all rows of the group."
    if len(groups):
        title, marks = f"This table's rows, by group{remark}:", list(map(Mark, groups["ratio"]))
        yield _share_chart(title, table, marks, groups["ratio"], legend=legend)
    yield from _implausible(audit, redaction) if flips.found else ()
    if redaction.examples and flips.found:
        yield _pairs(flips, "Real people of this table", audit.plausible.get("flips"))


def _implausible(audit: AuditParts, redaction: Redaction) -> Iterator[Block]:
    rare, shares = audit.implausible, audit.flip_shares
    if rare is None or shares is None:
        return
    if rare.empty:
        yield "No twin is implausible, as far as this table's rows can tell."
        shares = shares.drop(index=1)
    else:
        yield (
            "A twin is implausible if it joins a group and a value that the table all but lacks "
            "together. Rare is not impossible, so the flips are given with and without such twins."
        )
        shown = rare.head(_COMBINATIONS)
        table = {
            "group": [f"{words(a)} = {g}" for a, g in shown[["attribute", "group"]].to_numpy()],
            "with": shown["condition"],
            "rows seen": list(map(redaction.count, shown["seen"])),
            "expected if unrelated": _counts(shown["expected"].round().astype(int)),
        }
        rest = f" ({len(rare) - len(shown):,} more not shown)" if len(rare) > len(shown) else ""
        yield PageTable(f"Implausible in this table{rest}:", pd.DataFrame(table))
    if len(shares) > 1:
        table = {"with": shares["twins"], "flip": _counts(shares["found"])}
        table["share"] = list(map(percent, shares["ratio"]))
        title = f"Flips among {plural(shares['tests'].iloc[0], 'row')} of this table:"
        yield _share_chart(title, table, list(map(Mark, shares["ratio"])), shares["ratio"])


def _pairs(result: PairsResult, title: str, plausible: pd.Series | None) -> PairTable:
    """A few pairs from across a result, with plausible twins if it has any.

    Those of a search leave out the table's own rows, which are shown with the flips.
    """
    is_flips = isinstance(result, FlipResult)
    kept = (
        np.ones(result.found, bool) if is_flips or result.real is None else ~result.real.to_numpy()
    )
    likely = kept if plausible is None else kept & plausible.to_numpy()
    places = np.flatnonzero(likely if likely.any() else kept)
    if result.tolerance is not None:
        order, title = result.by_size(), f"{title}, the largest first"
        places = order[np.isin(order, places)][: max(len(places) // 2, _PAIRS)]
    places = places[np.linspace(0, len(places) - 1, min(_PAIRS, len(places))).astype(int)]
    pairs = (result if is_flips else replace(result, real=None, ids=None)).pairs_at(places)
    if is_flips:
        pairs.insert(2, "row", list(map(words, pairs.index)), allow_duplicates=True)
    remark = "" if likely.any() else "; their twins are implausible"
    if pairs.shape[1] > _COLUMNS:
        remark += f" ({plural(pairs.shape[1] - _COLUMNS, 'more column')} not shown)"
    return PairTable(f"{title}{remark}:", pairs.iloc[:, :_COLUMNS])


def _search(audit: AuditParts, redaction: Redaction) -> Iterator[Block]:
    search = audit.search
    if search is None:
        return
    yield "Each input of this search lies within two changed columns of a row. " + search.headline
    yield from search.meaning()
    if search.found and redaction.examples and (search.real is None or not search.real.all()):
        yield _pairs(search, "Generated inputs near the rows", audit.plausible.get("search"))


def _rules(audit: AuditParts, redaction: Redaction) -> Iterator[Block]:
    rules = audit.rules
    if rules is None:
        return
    if rules.empty:
        yield (
            "No short rule held up on inputs that were not used to find it. The flips may be too "
            "rare in a random sample, or spread evenly."
        )
        return
    yield (
        f"The rules were found on one half of {_SAMPLES[rules['population'].iloc[0]]}. They are "
        "measured on the other half. They may overlap, and show where flips lie, not their causes."
    )
    yield from (rule_card(audit, rule) for _, rule in rules.iterrows())


def _explanation(audit: AuditParts, redaction: Redaction) -> Iterator[Block]:
    if audit.explanation is not None and redaction.examples:
        yield f"{audit.explanation.settings.get('source', '')} {audit.explanation.headline}".strip()
        yield from audit.explanation.detail_blocks()


def _proxies(audit: AuditParts, redaction: Redaction) -> Iterator[Block]:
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


def _certificate(audit: AuditParts, redaction: Redaction) -> Iterator[Block]:
    proof = audit.certificate
    if proof is None:
        return
    proof = redaction.certificate(proof)
    how, space = proof.detail_blocks()
    assert isinstance(how, str)
    assert isinstance(space, Table)
    if audit.pooled is not None and audit.pooled.guarantee != "none":
        pooled = redaction.certificate(audit.pooled)
        yield Message(pooled.headline.removeprefix(pooled.caveat), " ", WEIGHTS["pooled"])
    yield Message(proof.headline.removeprefix(proof.caveat), " ", how)
    yield from _flip_shares(audit)
    if audit.blind:
        return
    shown_before = any(part is not None and part.found for part in (audit.flips, audit.search))
    if redaction.examples and len(proof.inputs) and not shown_before:
        pair = proof.example(**audit.certificate_person)
        yield PairTable("An example from the whole space:", pair)
    # A column's first categories, and its least and greatest value, belong to single people.
    frame = space.frame if redaction.examples else space.frame.drop(columns="values")
    rest = len(proof.space) - len(frame)
    remark = f" ({plural(rest, 'more column')} not shown)" if rest else ""
    yield PageTable(f"The space{remark}:", frame)


def _flip_shares(audit: AuditParts) -> Iterator[Block]:
    """The shares that flip in each population, if there are two to compare."""
    lines: list[tuple[str, str, float, float, float]] = []
    sampled, flips, bounds = "sampled, 95% interval", audit.flips, dict[int, str]()
    proofs = {"pooled population": audit.pooled, "the whole space": audit.certificate}
    for name, proof in proofs.items():
        if proof is not None and proof.method != "sampling" and proof.at_most:
            exact = proof.guarantee == "exact"
            kind, value = ("exact", proof.upper) if exact else ("proven bounds", math.nan)
            bounds |= {} if exact else {len(lines): proven_bounds(proof)}
            lines.append((name, kind, value, proof.lower, proof.upper))
        if proof is not None and proof.estimate is not None and proof.interval is not None:
            lines.append((name, sampled, proof.estimate, *proof.interval))
    if flips is not None and flips.tests and any(line[-1] > 1e-6 for line in lines):
        whole = flips.tests == flips.rows
        low, high = [flips.ratio] * 2 if whole else exact_interval(flips.found, flips.tests)
        kind = "counted" if whole else sampled
        lines.append(("this table's rows", kind, flips.ratio, float(low), float(high)))
    if len(lines) > 1:
        populations, kinds, values, lower, upper = zip(*lines, strict=True)
        shares = [bounds.get(place, span) for place, span in enumerate(_spans(lower, upper))]
        table = {"population": populations, "how": kinds, "share": shares}
        marks = list(map(Mark, values, zip(lower, upper, strict=True)))
        yield _share_chart("The share that flips:", table, marks, upper)


def _unchecked(audit: AuditParts, redaction: Redaction) -> Iterator[Block]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in audit.reasons.items():
        by_reason.setdefault(reason, []).append(PARTS[name])
    for reason, names in by_reason.items():
        yield Message(f"{series(names).capitalize()}. ", redaction.text(reason))
    limits = [f"Only {series(audit.settings['protected'])} counted as protected."]
    if audit.flips is not None:
        limits.append("Twins change nothing else, not even what would follow from the change.")
    if audit.settings["target"] is not None:
        limits.append("The true labels are taken as given, though they may carry bias themselves.")
    if not redaction.examples:
        request = Parameter("examples", "True", "audit.report(examples=True)")
        yield Footnote(
            f"People's rows and groups of under {redaction.least_rows} are left out; see ",
            request,
            ".",
        )
    yield " ".join([*limits, "The audit measures differences; it does not say what justifies one."])
