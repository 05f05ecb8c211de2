"""A report's sections, each the evidence for some findings."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Chart, Mark, PageTable, PairTable, Section, Table
from fairbench.core.intervals import exact_interval
from fairbench.core.wording import percent, plural, series, words
from fairbench.individual.pairs import PairsResult, side_by_side
from fairbench.reporting.findings import favorable, proven_ends, rule_card
from fairbench.reporting.parts import PARTS
from fairbench.reporting.redaction import Discretion
from fairbench.reporting.scales import FEW_ROWS
from fairbench.reporting.verdicts import View

if TYPE_CHECKING:
    from fairbench.reporting.result import AuditResult

_PAIRS, _COLUMNS, _COMBINATIONS = 4, 40, 6
_ERROR_RATES = {
    "true_positive_rate": "true-positive rate",
    "false_positive_rate": "false-positive rate",
    "precision": "precision",
}
_SAMPLES = {
    "rows": "this table's rows",
    "near": "random inputs near the rows (rows with two columns redrawn), since the rows "
    "themselves bear out no rule",
    "space": "random inputs of the whole space, since neither the rows nor inputs near them bear "
    "out a rule",
}


def sections(audit: "AuditResult", discretion: Discretion) -> list[Section]:
    """Those that have something to say. Without protected inputs, twins have nothing."""
    writers = {
        "Groups": ("How do groups fare?", _groups),
        "People": ("Who would be decided otherwise?", _flips),
        "Nearby": ("Where else, near the table's rows?", _search),
        "Where": ("Where are the flips?", _rules),
        "Why": ("Why does one pair flip?", _explanation),
        "Proxies": ("Which columns stand in for protected ones?", _proxies),
        "Whole space": ("How much of the whole space is affected?", _certificate),
        "Not checked": ("What was not checked", _unchecked),
    }
    if audit.blind:
        del writers["People"], writers["Nearby"]
    written = (Section(n, title, list(f(audit, discretion))) for n, (title, f) in writers.items())
    return [section for section in written if section.blocks]


def _counts(values: Iterable[Any]) -> list[str]:
    return [f"{value:,}" for value in values]


def _spans(lower: Iterable[float], upper: Iterable[float]) -> list[str]:
    ends = zip(map(percent, lower), map(percent, upper), strict=True)
    return [low if low == high else f"{low} to {high}" for low, high in ends]


def _reach(values: Any) -> float:
    """A round end for an axis of shares."""
    top = float(np.fmax.reduce(np.ravel(values), initial=1e-9))
    unit = 10.0 ** math.floor(math.log10(top))
    return min(next(n * unit for n in (1, 2, 3, 4, 5, 6, 8, 10, 20) if n * unit >= top), 1.0)


def _groups(audit: "AuditResult", discretion: Discretion) -> Iterator[Block]:
    groups, network = audit.groups, audit.network
    if groups is None:
        return
    yield (
        f"How often each group of this table's rows gets the favorable decision "
        f"({favorable(audit)}). The verdicts rest on these counts, and are given only where they "
        "hold with 95% confidence."
    )
    if network is not None:
        yield (
            "Beside them stands the rate among people drawn from a Bayesian network fitted to each "
            f"group's rows. It is {'exact' if network.guarantee == 'exact' else 'proven'} for that "
            "population, from the model's structure, and has no part in the verdicts."
        )
    for view in audit.views:
        yield from _view(view, audit.settings["min_ratio"], discretion)
    name = audit.views[-1].name
    yield PageTable(f"Metrics on this table's rows, by {name}:", groups.metrics_table().frame)
    rates, remark = discretion.groups(groups.rates, "rows")
    if "precision" in rates and len(rates):
        table = {"group": list(map(words, rates.index))}
        table |= {title: list(map(percent, rates[own])) for own, title in _ERROR_RATES.items()}
        yield PageTable(
            f"Against the true labels of this table's rows{remark}:", pd.DataFrame(table)
        )


def _view(view: View, min_ratio: float, discretion: Discretion) -> Iterator[Block]:
    rates, remark = discretion.groups(view.rates, "rows", view.ends().index)
    if rates.empty:
        return
    names = zip(rates.index, rates["compared"], strict=True)
    table = {
        "group": [words(key) + " (not compared)" * (not compared) for key, compared in names],
        "rows": _counts(rates["rows"]),
        "favored": list(map(percent, rates["counted"])),
        "95% interval": _spans(rates["counted_lower"], rates["counted_upper"]),
    }
    legend, others = "Dot and line: the counted rate and its interval. ", [None] * len(rates)
    if "network_lower" in rates:
        table["network"] = _spans(rates["network_lower"], rates["network_upper"])
        others = list(rates["network_lower"] / 2 + rates["network_upper"] / 2)
        legend += "Diamond: the network's rate. "
    marks = [
        Mark(
            row.counted, (row.counted_lower, row.counted_upper), other, "faint" * (not row.compared)
        )
        for row, other in zip(rates.itertuples(), others, strict=True)
    ]
    line = None if np.isnan(view.impact) else min_ratio * view.ends()["counted"].iloc[-1]
    legend += "" if line is None else f"Dashes: {min_ratio:g} times the highest rate."
    high = _reach([*rates["counted_upper"], *(own or 0 for own in others), line or 0])
    title = f"By {view.name}: {view.verdict}{remark}"
    yield Chart(title, pd.DataFrame(table), marks, 0, high, line, True, legend.strip())


def _flips(audit: "AuditResult", discretion: Discretion) -> Iterator[Block]:
    flips = audit.flips
    if flips is None:
        return
    yield (
        f"A person's twins differ from them in {series(audit.settings['protected'], 'or')} only. "
        "A row flips if some twin gets another decision. " + flips.headline
    )
    if not flips.found:
        return
    groups, remark = discretion.groups(flips.by_group, "tests")
    table = {"group": list(map(words, groups.index)), "rows": _counts(groups["tests"])}
    table |= {"flip": _counts(groups["found"]), "share": list(map(percent, groups["ratio"]))}
    table |= {f"would {own}": _counts(groups[own]) for own in ("gain", "lose") if own in groups}
    marks, high = list(map(Mark, groups["ratio"])), _reach(groups["ratio"])
    legend = "Would gain or lose the favorable decision, as their nearest twin that flips."
    if len(groups):
        title, legend = f"This table's rows, by group{remark}:", legend * ("gain" in groups)
        yield Chart(title, pd.DataFrame(table), marks, 0, high, None, True, legend)
    yield from _implausible(audit, discretion)
    if discretion.examples:
        yield _pairs(flips, "this table's rows", audit.plausible.get("flips"), named=True)


def _implausible(audit: "AuditResult", discretion: Discretion) -> Iterator[Block]:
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
        few = f"under {FEW_ROWS}"
        table = {
            "group": [f"{words(a)} = {g}" for a, g in shown[["attribute", "group"]].to_numpy()],
            "with": shown["condition"],
            "rows seen": [
                n if discretion.examples or n >= FEW_ROWS else few for n in shown["seen"]
            ],
            "expected if unrelated": _counts(shown["expected"].round().astype(int)),
        }
        rest = f" ({len(rare) - len(shown):,} more not shown)" * (len(rare) > len(shown))
        yield PageTable(f"Implausible in this table{rest}:", pd.DataFrame(table))
    if len(shares) > 1:
        table = {"with": shares["twins"], "flip": _counts(shares["found"])}
        table["share"] = list(map(percent, shares["ratio"]))
        title = f"Flips among {plural(shares['tests'].iloc[0], 'row')} of this table:"
        marks, high = list(map(Mark, shares["ratio"])), _reach(shares["ratio"])
        yield Chart(title, pd.DataFrame(table), marks, 0, high, in_percent=True)


def _pairs(
    result: PairsResult, population: str, plausible: pd.Series | None, named: bool = False
) -> PairTable:
    """A few pairs from across a result, with plausible twins if it has any."""
    likely = np.ones(result.found, dtype=bool) if plausible is None else plausible.to_numpy()
    places = np.flatnonzero(likely if likely.any() else ~likely)
    places = places[np.linspace(0, len(places) - 1, min(_PAIRS, len(places))).astype(int)]
    pairs = result.pairs_at(places)
    if named:
        pairs.insert(2, "row", list(map(words, pairs.index)), allow_duplicates=True)
    remark = "" if likely.any() else "; their twins are implausible"
    if pairs.shape[1] > _COLUMNS:
        remark += f" ({plural(pairs.shape[1] - _COLUMNS, 'more column')} not shown)"
    return PairTable(f"Examples from {population}{remark}:", pairs.iloc[:, :_COLUMNS])


def _search(audit: "AuditResult", discretion: Discretion) -> Iterator[Block]:
    search = audit.search
    if search is None:
        return
    yield "Each input of this search lies within two changed columns of a row. " + search.headline
    yield from search.meaning()
    if search.found and discretion.examples:
        yield _pairs(search, "inputs near the rows", audit.plausible.get("search"))


def _rules(audit: "AuditResult", discretion: Discretion) -> Iterator[Block]:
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
    yield from (rule_card(rule) for _, rule in rules.iterrows())


def _explanation(audit: "AuditResult", discretion: Discretion) -> Iterator[Block]:
    if audit.explanation is not None and discretion.examples:
        yield f"{audit.explanation.settings.get('source', '')} {audit.explanation.headline}".strip()
        yield from audit.explanation.detail_blocks()


def _proxies(audit: "AuditResult", discretion: Discretion) -> Iterator[Block]:
    found = audit.proxies
    if found is None or found.empty:
        return
    asked = found["leans"].notna().any()
    yield (
        "A proxy is a column from which a protected attribute can be guessed. “Reveals” runs from "
        "0% for guessing to 100% for certainty, on rows that the guess was not fitted on. "
        + "“Leans” is the share of decisions that would change if the column looked alike in all "
        "groups. " * bool(asked) + "A proxy may still be a legitimate ground for a decision."
    )
    table = {"column": list(map(words, found["column"]))}
    table["stands in for"] = list(map(words, found["attribute"]))
    if any(found["clue"]):
        table["clue"] = list(found["clue"])
    if asked:
        table["leans"] = ["not reached" if np.isnan(n) else percent(n) for n in found["leans"]]
    table["reveals"] = list(map(percent, found["reveals"]))
    marks = list(map(Mark, found["reveals"]))
    yield Chart("In this table's rows:", pd.DataFrame(table), marks, in_percent=True)


def _certificate(audit: "AuditResult", discretion: Discretion) -> Iterator[Block]:
    own, flips = audit.certificate, audit.flips
    if own is None:
        return
    how, space = own.detail_blocks()
    assert isinstance(how, str)
    assert isinstance(space, Table)
    yield f"{own.headline.removeprefix(own.caveat)} {discretion.text(how)}"
    lines = []
    if own.method != "sampling" and own.at_most:
        kind = "exact" if own.guarantee == "exact" else "proven bounds"
        middle = own.upper if own.guarantee == "exact" else math.nan
        lines.append(("the whole space", kind, middle, own.lower, own.upper))
    if own.estimate is not None and own.interval is not None:
        lines.append(("the whole space", "sampled, 95% interval", own.estimate, *own.interval))
    if lines and flips is not None and flips.tests and own.upper > 1e-6:
        whole = flips.tests == flips.rows
        low, high = [flips.ratio] * 2 if whole else exact_interval(flips.found, flips.tests)
        kind = "counted" if whole else "sampled, 95% interval"
        lines.append(("this table's rows", kind, flips.ratio, float(low), float(high)))
    if len(lines) > 1:
        populations, kinds, values, lower, upper = zip(*lines, strict=True)
        shares = _spans(lower, upper)
        if kinds[0] == "proven bounds":
            shares[0] = " to ".join(proven_ends(own))
        table = {"population": populations, "how": kinds, "share": shares}
        marks = list(map(Mark, values, zip(lower, upper, strict=True)))
        yield Chart(
            "The share that flips:", pd.DataFrame(table), marks, 0, _reach(upper), in_percent=True
        )
    if audit.blind:
        return
    known = any(part is not None and part.found for part in (flips, audit.search))
    if discretion.examples and len(own.inputs) and not known:
        pair = side_by_side(own.inputs, own.twins, own.labels, own.twin_labels)
        yield PairTable("An example from the whole space:", pair)
    # A column's first categories and its two ends are some person's own.
    frame = space.frame if discretion.examples else space.frame.drop(columns="values")
    yield PageTable(space.title.replace(" in .space", " not shown"), frame)


def _unchecked(audit: "AuditResult", discretion: Discretion) -> Iterator[Block]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in audit.reasons.items():
        by_reason.setdefault(reason, []).append(PARTS[name])
    for reason, names in by_reason.items():
        yield f"{series(names).capitalize()}. {discretion.text(reason)}"
    limits = [f"Only {series(audit.settings['protected'])} counted as protected."]
    if audit.flips is not None:
        limits.append("Twins change nothing else, not even what would follow from the change.")
    if audit.settings["target"] is not None:
        limits.append("The true labels are taken as given, though they may carry bias themselves.")
    yield " ".join([*limits, "The audit measures differences; it does not say what justifies one."])
