"""How a `GroupResult` shows its rates and its metrics."""

from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Table
from fairbench.core.messages import Message, Parameter
from fairbench.core.wording import percent, plural, series, words
from fairbench.group.evidence import ratio_text
from fairbench.group.metrics import MEANINGS, metrics_of
from fairbench.group.task import EXACT
from fairbench.tables.groups import group_names

GUARANTEES = {"exact": "exact", "bounded": "proven", "estimated": "sampled", "none": "unproven"}
_SHOWN_CLASSES = 12


def rate_blocks(result: Any) -> list[Block]:
    """The rates and the metrics as they are shown."""
    rates = result.rates.iloc[result.shown_groups()]
    table = {
        "group": group_names(rates.index),
        "rows": rates["rows"].map("{:,}".format).tolist(),
    }
    if "no_decision" in rates:
        table["more without a decision"] = rates["no_decision"].map("{:,}".format).tolist()
    favored = f"with the {result.decision}" if result.assumes_favorable else "favored"
    if not result.is_counted:
        heading = "middle" if result.has_wide_bounds else _heading(result)
        table[heading] = ["-" if np.isnan(r) else percent(r) for r in rates["rate"]]
        if result.guarantee != "exact":
            table["bounds"] = _ranges(rates["lower"], rates["upper"])
    table[favored if result.is_counted else "counted"] = rates["counted"].map(percent).tolist()
    table["95% interval"] = _ranges(rates["counted_lower"], rates["counted_upper"])
    if "ratio_to_reference" in rates:
        name = f"ratio to {words(result.settings['reference'])}"
        table[name] = rates["ratio_to_reference"].map(_decimal).tolist()
    title = "Counted" if result.is_counted else "In this population, and counted"
    title += f" in the table's rows, by {series(result.settings['protected'])}"
    if len(rates) < len(result.rates):
        shown = f" ({len(rates)} of {plural(len(result.rates), 'group')}; "
        title = Message(title, shown, Parameter("rates", python="all are in .rates"), ")")
    blocks: list[Block] = [] if result.is_counted else [_assurance(result)]
    blocks += [Table(Message(title, ":"), pd.DataFrame(table)), *class_tables(result)]
    return [*blocks, metrics_table(result), *metrics_notes(result)]


def class_tables(result: Any) -> list[Table]:
    """`class_rates` as it is shown; no table if there are none."""
    if result.class_rates is None:
        return []
    rates = result.class_rates.iloc[result.shown_groups()]
    commonest = np.argsort(-rates.mean().to_numpy(), kind="stable")[:_SHOWN_CLASSES]
    table = rates.iloc[:, np.sort(commonest)].map(percent).rename(columns=words)
    table.insert(0, "group", group_names(rates.index), allow_duplicates=True)
    some = f"the {_SHOWN_CLASSES} commonest decisions"
    which = some if rates.shape[1] > _SHOWN_CLASSES else "each decision"
    return [Table(f"The share of the table's rows with {which}:", table)]


def metrics_notes(result: Any) -> list[str]:
    """What is said under the metrics: the ratio's interval, and why any is undefined."""
    notes = []
    if result.is_counted and not np.isnan(result.disparate_impact):
        ends = (ratio_text(b, result.settings["min_ratio"]) for b in result.disparate_impact_bounds)
        notes.append(f"The 95% interval of disparate impact is {' to '.join(ends)}.")
    by_reason: dict[str, list[str]] = {}
    for name, reason in result.undefined.items():
        if name in _shown_metrics(result):
            by_reason.setdefault(reason, []).append(name.replace("_", " "))
    return notes + [f"Undefined, as {why}: {series(names)}." for why, names in by_reason.items()]


def metrics_table(result: Any) -> Table:
    """The metrics as they are shown, with those of the counted rates beside a population's."""
    names = _shown_metrics(result)
    table = {"metric": [name.replace("_", " ") for name in names]}
    heading = "at the middles" if result.has_wide_bounds else _heading(result)
    table["value" if result.is_counted else heading] = [_decimal(getattr(result, n)) for n in names]
    if not result.is_counted:
        counted = result.compared.filter(regex="^counted")
        counted.columns = [name.removeprefix("counted_") for name in counted.columns]
        by_count = metrics_of(counted.rename(columns={"counted": "rate"}))
        table["counted"] = [_decimal(by_count[name]) for name in names]
    table["meaning"] = [MEANINGS[name].format(decision=result.decision) for name in names]
    return Table("Metrics:", pd.DataFrame(table))


def _shown_metrics(result: Any) -> list[str]:
    has_labels = result.settings["target"] is not None or "precision" in result.rates
    return list(MEANINGS)[: None if has_labels else 2]


def _heading(result: Any) -> str:
    """What a table calls the population's numbers."""
    return "verified" if result.guarantee in ("exact", "bounded") else GUARANTEES[result.guarantee]


def _assurance(result: Any) -> str:
    """What the verified rates can be relied on for."""
    population, method = result.settings["population"], result.settings["method"]
    text = f"Population: {population}. Method: {method}. "
    if result.rates["lower"].isna().any():
        text += "It finds only the most and the least favored group. "
    if result.guarantee == "estimated":
        risk = 1 - (result.confidence or 0)
        odds = f"a chance of {risk:.2g}" if risk < 1e-3 else f"a {percent(risk)} chance"
        text += f"The rates are estimated from samples, with at most {odds} that any lies "
        return text + "outside its bounds."
    if result.guarantee == "none":
        return text + "Nothing is proven about the model itself."
    text += "The rates are exact" if result.guarantee == "exact" else "The bounds are proven"
    return text + " for this population, which is not the table: compare the counted rates."


def _ranges(lower: pd.Series, upper: pd.Series) -> list[str]:
    def text(low: float, high: float) -> str:
        return "exact" if high - low <= EXACT else f"{percent(low)} to {percent(high)}"

    return ["-" if np.isnan(ends[0]) else text(*ends) for ends in zip(lower, upper, strict=True)]


def _decimal(value: float) -> str:
    return "undefined" if np.isnan(value) else f"{value:.3f}"
