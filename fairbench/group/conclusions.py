"""From the count and a verifier's findings to a result's rates, metrics, verdict and notes."""

from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.intervals import exact_interval
from fairbench.core.messages import Message, Parameter, bare
from fairbench.core.result import Guarantee
from fairbench.core.run import StoppedBy
from fairbench.core.wording import plural
from fairbench.group import metrics
from fairbench.group.counting import Decisions, counted_rates
from fairbench.group.findings import Findings
from fairbench.models.structure.forms import Mask
from fairbench.tables.dataset import Dataset
from fairbench.tables.groups import Grouping

_FEW_ROWS = 30


def conclusions(
    data: Dataset,
    grouping: Grouping,
    decisions: Decisions,
    findings: Findings | None,
    compared: Mask,
    reference: int | None,
    settings: dict[str, Any],
) -> dict[str, Any]:
    """The fields of a `GroupResult`. Without `findings`, the rates are the counted ones."""
    kind, min_ratio = settings["population"], settings["min_ratio"]
    rates = counted_rates(decisions, data, grouping)
    # Bonferroni: each group gets its part of the risk, so the intervals hold together.
    confidence = 1 - metrics.RISK / max(compared.sum(), 1)
    lower, upper = exact_interval(rates["favored"], rates["rows"], confidence)
    for name, column in (("upper", upper), ("lower", lower), ("rate", rates["counted"])):
        rates.insert(1, name, column)
    exact = decisions.stopped_by == "done" and decisions.repeatable
    guarantee: Guarantee = "exact" if exact else "estimated"
    found = by_count = _judged(rates[compared], min_ratio, guarantee, decisions.stopped_by)
    notes = list(decisions.notes)
    if findings is not None:
        rates = findings.beside(rates)
        if kind == "rows":  # the verdict allows for the table's size as well as the sample's
            rates["lower"] = np.minimum(rates["lower"], lower)
            rates["upper"] = np.maximum(rates["upper"], upper)
        compared_rates, guarantee = rates[compared], findings.guarantee
        # The middles of bounds that all start at 0 make no ratio.
        has_ratio = guarantee == "estimated" or (compared_rates["lower"] > 0).any()
        found = _judged(compared_rates, min_ratio, guarantee, findings.stopped_by, has_ratio)
        notes += [*findings.notes, *_population_notes(kind, data, found, by_count)]
        everyone = findings.bounds["everyone"]
        found |= {name: getattr(everyone, name) for name in ("confidence", "agreement", "formulas")}
    if reference is not None:
        base = rates["rate"].iloc[reference]
        rates["ratio_to_reference"] = rates["rate"] / (base or np.nan)
        rates["difference_to_reference"] = rates["rate"] - base
    notes += _group_notes(rates, settings["min_rows"], kind)
    return found | {"rates": rates, "notes": tuple(notes)}


def _judged(
    rates: pd.DataFrame,
    min_ratio: float,
    guarantee: Guarantee,
    stopped_by: StoppedBy,
    has_ratio: bool = True,
) -> dict[str, Any]:
    """The metrics and the verdict: none on a model's copy, and no pass on unfinished work."""
    found, rate = metrics.metrics_of(rates), rates["rate"].to_numpy()
    if not has_ratio:
        found["disparate_impact"] = np.nan
    # A method that finds only the extreme groups leaves the others without bounds.
    bounds = metrics.ratio_bounds(*rates[["lower", "upper"]].dropna().to_numpy().T)
    verdict = metrics.verdict(found["disparate_impact"], bounds, min_ratio)
    if guarantee == "none" or (verdict == "passes" and stopped_by != "done"):
        verdict = "undecided"
    defined = not np.isnan(rate).all()
    return found | {
        "disparate_impact_bounds": bounds,
        "most_favored": rates.index.tolist()[np.nanargmax(rate)] if defined else None,
        "least_favored": rates.index.tolist()[np.nanargmin(rate)] if defined else None,
        "verdict": verdict,
        "guarantee": guarantee,
        "stopped_by": stopped_by,
    }


def _population_notes(
    kind: str, data: Dataset, found: dict[str, Any], by_count: dict[str, Any]
) -> list[str]:
    notes = []
    if kind == "pooled":
        notes.append(
            "In the pooled population groups differ in their protected values alone, so it cannot "
            "show discrimination through proxies."
        )
    if by_count["verdict"] == "fails" and found["verdict"] == "passes":
        notes.append(
            f"The table's own rows fail, with a ratio of {by_count['disparate_impact']:.2f}: this "
            "population does not describe them well."
        )
    elif by_count["verdict"] != found["verdict"] != "undecided":
        notes.append(
            "The verdict holds for this population, taken as given. On the table's own rows, "
            f"allowing for their number, it is “{by_count['verdict']}”."
        )
    if found["stopped_by"] != "done":
        notes.append(
            "The verification ended early, with the bounds that it had reached. The metrics leave "
            "out any group that it did not get to."
        )
    if data.space.valid is not None and kind != "rows":
        start = "The population may hold people whom the table's "
        notes.append(Message(start, Parameter("valid"), " would reject."))
    return notes


def _group_notes(rates: pd.DataFrame, min_rows: int, kind: str) -> list[str]:
    notes = []
    compared = rates[rates["rows"] >= min_rows]
    if small := len(rates) - len(compared):
        notes.append(
            f"Left out of the metrics for having fewer than {plural(min_rows, 'row')}: "
            f"{plural(small, 'group')}."
        )
    if kind == "stated":
        return notes
    if few := int((compared["rows"] < _FEW_ROWS).sum()):
        start = f"The metrics include {plural(few, 'group')} of fewer than {_FEW_ROWS} rows, whose "
        notes.append(
            Message(start, "rates are uncertain; ", bare("min_rows"), " leaves such groups out.")
        )
    prefix = "counted_" if "counted_precision" in rates else ""
    odds = compared.filter([prefix + name for name in metrics.ERROR_RATES[:2]])
    if kind != "pooled" and (undefined := int(odds.isna().any(axis=1).sum())):
        notes.append(
            f"In {plural(undefined, 'group')} all true labels are of one kind, so one error rate "
            "is undefined there and left out of its gap."
        )
    return notes
