"""A report's sections in their order, and those of them that are about twins."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Footnote, Mark, PageTable, PairTable, Section, Table
from fairbench.core.intervals import exact_interval
from fairbench.core.messages import Message, Parameter
from fairbench.core.wording import percent, plural, series, words
from fairbench.individual.certify.result import WEIGHTS, proven_bounds
from fairbench.individual.criterion import another
from fairbench.individual.flips import FlipResult
from fairbench.individual.pairs import PairsResult
from fairbench.reporting.findings import rule_card
from fairbench.reporting.group_sections import causes_section, groups_section, proxies_section
from fairbench.reporting.parts import PARTS, AuditParts
from fairbench.reporting.redaction import Redaction
from fairbench.reporting.shares import count_texts, interval_texts, share_chart
from fairbench.tables.groups import group_names

_PAIRS, _COLUMNS, _COMBINATIONS = 4, 40, 6  # the most that are shown
_SAMPLES = {
    "rows": "this table's rows",
    "near": "random inputs near the rows (rows with two columns redrawn), since no rule "
    "holds on the rows themselves",
    "space": "random inputs of the whole space, since no rule holds on the rows or near them",
}


def sections(audit: AuditParts, redaction: Redaction) -> list[Section]:
    """The sections that are not empty. A model without protected inputs gets none on twins."""
    writers = {
        "Groups": ("How do groups fare?", groups_section),
        "Causes": ("Where does the gap come from?", causes_section),
        "People": ("Who would be decided otherwise?", _flips),
        "Nearby": ("Where else, near the table's rows?", _search),
        "Where": ("Where are the flips?", _rules),
        "Why": ("Why does one pair flip?", _explanation),
        "Proxies": ("Which columns stand in for protected ones?", proxies_section),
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
    table = {"group": group_names(groups.index), "rows": count_texts(groups["tests"])}
    table |= {"flip": count_texts(groups["found"]), "share": list(map(percent, groups["ratio"]))}
    legend = ""
    table |= flips.moves_in_words(groups)
    if "gain" in groups:
        legend = "Would gain or lose the favorable decision, as their nearest twin that flips."
    elif flips.tolerance is not None:
        legend = "A change is a twin's score minus the row's, over all rows of the group."
    if len(groups):
        title, marks = f"This table's rows, by group{remark}:", list(map(Mark, groups["ratio"]))
        yield share_chart(title, table, marks, groups["ratio"], legend=legend)
    yield from _implausible(audit, redaction) if flips.found else ()
    titles = {"flips": "Real people of this table", "decision_flips": "People whose decision flips"}
    for name, title in titles.items():
        if redaction.examples and (part := getattr(audit, name)) is not None and part.found:
            yield _pairs(part, title, audit.plausible.get(name))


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
            "expected if unrelated": count_texts(shown["expected"].round().astype(int)),
        }
        rest = f" ({len(rare) - len(shown):,} more not shown)" if len(rare) > len(shown) else ""
        yield PageTable(f"Implausible in this table{rest}:", pd.DataFrame(table))
    if len(shares) > 1:
        table = {"with": shares["twins"], "flip": count_texts(shares["found"])}
        table["share"] = list(map(percent, shares["ratio"]))
        title = f"Flips among {plural(shares['tests'].iloc[0], 'row')} of this table:"
        yield share_chart(title, table, list(map(Mark, shares["ratio"])), shares["ratio"])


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
        shares = [
            bounds.get(place, span) for place, span in enumerate(interval_texts(lower, upper))
        ]
        table = {"population": populations, "how": kinds, "share": shares}
        marks = list(map(Mark, values, zip(lower, upper, strict=True)))
        yield share_chart("The share that flips:", table, marks, upper)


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
