"""A repair's tables, for reading."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from fairbench.core.blocks import Block, Table
from fairbench.core.wording import percent, words
from fairbench.group.metrics import SMALL_GROUP, compared_groups, gap
from fairbench.mitigation.measures import GAP, NAMES, VERDICTS, shown, shown_change
from fairbench.tables.groups import group_names

_SHOWN_GROUPS = 12
_WIDTH = 45  # of a name or a reason, so that both fit in a terminal
_WHEN = ("before", "after")
_CHOSEN_BY = {"gap": "gap", "auc": "AUC"}
_COSTS = {
    "accuracy": "accuracy",
    "favorable_rate": "favored",
    "flip_ratio": "flip",
    "true_positive_gap": "TPR gap",
    "false_positive_gap": "FPR gap",
    "proxy_reliance": "proxies",
}
_count = "{:,.0f}".format


def measures_table(comparison: pd.DataFrame, changes: pd.DataFrame) -> Table:
    """Each measure that is defined, before and after."""
    rows = []
    for name, (_, lower, upper, verdict) in changes.iterrows():
        if comparison[name].notna().any():
            values = [shown(name, value) for value in comparison[name]]
            span = "" if pd.isna(lower) else shown_change(name, lower, upper)
            said = VERDICTS.get(verdict, verdict)
            rows.append([NAMES[name].removeprefix("the "), *values, span, said])
    columns = ["measure", *_WHEN, "change (95%)", "verdict"]
    return Table("On the held-out rows:", pd.DataFrame(rows, columns=columns))


def rates_blocks(rates: pd.DataFrame, min_rows: int | None, least_named: int) -> list[Block]:
    """The largest groups' rates, and each attribute's own gap. Very small groups go unnamed."""
    largest = rates.iloc[sorted((-rates["rows"].to_numpy()).argsort(kind="stable")[:_SHOWN_GROUPS])]
    largest = largest[largest["rows"] >= max(SMALL_GROUP, least_named)]
    table = {"group": group_names(largest.index), "people": _cells(largest["rows"], _count)}
    table |= {when: list(map(percent, largest[when])) for when in _WHEN}
    where = "by group" if len(largest) == len(rates) else "in the largest groups"
    blocks: list[Block] = [Table(f"Favored, {where}:", pd.DataFrame(table))] if len(largest) else []
    if rates.index.nlevels > 1:
        favored, rows = rates[list(_WHEN)].mul(rates["rows"], axis=0).join(rates["rows"]), []
        for level, name in enumerate(rates.index.names):
            sums = favored.groupby(level=level, dropna=False, observed=True, sort=False).sum()
            sums = sums[compared_groups(sums["rows"], min_rows)]
            gaps = (gap((sums[when] / sums["rows"]).to_numpy()) for when in _WHEN)
            rows.append([words(name), *(shown(GAP, each) for each in gaps)])
        frame = pd.DataFrame(rows, columns=["attribute", *_WHEN])
        blocks.append(Table("The parity gap of each attribute alone:", frame))
    for rate, who in enumerate(["nobody", "everybody"]):
        if (rates["after"] == rate).all() and (rates["before"] != rate).any():
            blocks.append(f"The repaired model favors {who}, so its equal rates are of no use.")
    return blocks


def candidates_blocks(candidates: pd.DataFrame, *, whole: bool = False) -> list[Block]:
    """The frontier and the choice; or if `whole`, every candidate with all of its measures."""
    candidates = with_gap(candidates).assign(number=range(len(candidates)))
    title = "The candidates, on rows of data that they were not fitted on"
    if not whole and "frontier" in candidates and len(candidates) > _SHOWN_GROUPS:
        kept = candidates["frontier"] | candidates["chosen"] | (candidates["number"] == 0)
        title = f"The frontier of gap against AUC, cross-validated ({kept.sum()} of {len(kept)})"
        candidates = candidates[kept]

    def fit(text: str) -> str:
        return text if whole or len(text) <= _WIDTH else f"{text[: _WIDTH - 1].rstrip()}…"

    def table(title: str, measures: dict[str, str], **more: Any) -> Table:
        cells = {"#": candidates["number"].tolist(), "candidate": list(map(fit, candidates.index))}
        for name, heading in measures.items():
            if name in candidates:
                cells[heading] = [shown(name, value) for value in candidates[name]]
        return Table(f"{title}:", pd.DataFrame(cells | more))

    outcomes = [fit(_outcome(row)) for _, row in candidates.iterrows()]
    measures = _CHOSEN_BY if "auc" in candidates else {"gap": "gap"} | _COSTS
    blocks: list[Block] = [table(title, measures, outcome=outcomes)]
    if whole and "auc" in candidates:
        alone = {name: name for name in candidates if name.startswith("gap by ")}
        if alone:
            blocks.append(table("Their gaps, whose mean is above", alone | {GAP: "together"}))
        blocks.append(table("Their other measures", _COSTS))
    return blocks


def with_gap(candidates: pd.DataFrame) -> pd.DataFrame:
    """The first release's tables have the parity gap of all attributes together, and no AUC."""
    return candidates if "gap" in candidates else candidates.assign(gap=candidates[GAP])


def _outcome(candidate: pd.Series) -> str:
    objections = str(candidate.get("ruled_out", ""))
    if candidate["chosen"]:
        return f"chosen, though it {objections}" if objections else "chosen"
    return "qualifies" if candidate["meets"] and candidate["number"] else objections


def rounds_table(rounds: pd.DataFrame) -> Table:
    """`RepairResult.rounds`."""
    table = {
        "round": rounds.index.tolist(),
        "pairs added": _cells(rounds["added"], _count),
        "accuracy": _cells(rounds["accuracy"], percent),
        "first finds gone": _cells(rounds["gone"], percent),
        "of those not added": _cells(rounds["gone_unseen"], percent),
        "fresh finds": _cells(rounds["found"], _count),
        "per test": _cells(rounds["ratio"], percent),
        "regions": _cells(rounds["regions"], _count),
    }
    title = "Earlier finds checked again, and a fresh search (round 0 is the original model):"
    return Table(title, pd.DataFrame(table))


def proxies_block(proxies: pd.DataFrame) -> Block:
    """`RepairResult.proxies`."""
    if proxies.empty:
        return "No single column reveals a protected attribute; several together still may."
    table = {name: proxies[name].map(words).tolist() for name in ("attribute", "column")}
    table["reveals"] = _cells(proxies["reveals"], percent)
    for when in ("before", "after"):
        table[f"leans {when}"] = _cells(proxies[f"leans_{when}"], percent, "not reached")
    table["clue"] = proxies["clue"].tolist()
    title = (
        "Columns that reveal the group (0% is chance), and how much the model leans on them (the "
        "decisions that change when a group's values are made to look like the others'):"
    )
    return Table(title, pd.DataFrame(table))


def _cells(values: pd.Series, wording: Callable[[Any], str], missing: str = "") -> list[str]:
    return [missing if pd.isna(value) else wording(value) for value in values]
