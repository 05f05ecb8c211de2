"""`verify`: how do groups fare?"""

from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.display import plural, words
from fairbench.core.errors import InputError, check_choice, check_count, check_number, unknown
from fairbench.core.intervals import exact_interval
from fairbench.core.progress import Clock
from fairbench.group import metrics
from fairbench.group.counting import counted_rates, tally
from fairbench.group.result import GroupResult
from fairbench.models.adapter import Model
from fairbench.tables.dataset import Dataset, check_dataset, roles_of
from fairbench.tables.groups import Grouping

_RISK = 0.05
_FEW_ROWS = 30


def verify(
    model: Any,
    data: Dataset,
    *,
    population: str = "rows",
    method: str = "auto",
    min_ratio: float = 0.8,
    min_rows: int = 1,
    reference: Any = None,
    max_seconds: float | None = 60,
) -> GroupResult:
    """Each group's probability of the favorable label, the group metrics, and a verdict.

    Groups are the combinations of protected values that occur.

    Args:
        model: None takes the Dataset's recorded `decisions`.
        population: who the rates are about. "rows" counts the table's own rows.
        min_ratio: the disparate impact that passes.
        min_rows: smaller groups are shown, but left out of the metrics.
        reference: a group with which `rates` compares each of the others.
    """
    clock = Clock(max_seconds)
    check_dataset(data)
    check_choice("population", population, ["rows"])
    check_choice("verification method", method, ["auto"])
    check_number("min_ratio", min_ratio, 0, 1)
    check_count("min_rows", min_rows)
    if model is None and data.decisions is None:
        raise InputError("Pass a model, or name a column of recorded decisions with decisions=.")
    adapted = None if model is None else Model(model, data)
    grouping = Grouping.of(data)
    baseline = None if reference is None else _position(reference, grouping.keys)

    counted = tally(adapted, data, clock)
    rates = counted_rates(counted, data, grouping)
    compared = (grouping.count() if counted.stopped_by != "done" else rates["rows"]) >= min_rows
    # Bonferroni: each group gets its part of the risk, so the intervals hold together.
    confidence = 1 - _RISK / max(compared.sum(), 1)
    lower, upper = exact_interval(rates["favored"], rates["rows"], confidence)
    for name, column in (("upper", upper), ("lower", lower), ("rate", rates["counted"])):
        rates.insert(1, name, column)
    if baseline is not None:
        base = rates["rate"].iloc[baseline]
        rates["ratio_to_reference"] = rates["rate"] / (base or np.nan)
        rates["difference_to_reference"] = rates["rate"] - base

    settings = adapted._settings() if adapted else {"decisions": data.decisions}
    settings |= roles_of(data, counted.favorable) | {"bands": data.bands}
    settings |= {"population": population, "method": method, "min_ratio": min_ratio}
    settings |= {"min_rows": min_rows, "reference": reference, "max_seconds": max_seconds}
    found = _metrics(rates[np.asarray(compared)], min_ratio)
    if counted.stopped_by != "done" and found["verdict"] == "passes":
        found["verdict"] = "undecided"
    return GroupResult(
        guarantee="exact" if counted.stopped_by == "done" else "estimated",
        stopped_by=counted.stopped_by,
        settings=settings,
        data_hash=data.hash,
        notes=(*counted.notes, *_remarks(rates, min_rows), *data.notes),
        rates=rates,
        seconds=clock.seconds,
        **found,
    )


def _metrics(rates: pd.DataFrame, min_ratio: float) -> dict[str, Any]:
    def gap(name: str) -> float:
        return metrics.gap(rates[name].to_numpy()) if name in rates else np.nan

    rate = rates["rate"].to_numpy()
    impact = metrics.ratio(rate)
    bounds = metrics.ratio_bounds(rates["lower"].to_numpy(), rates["upper"].to_numpy())
    defined = not np.isnan(rate).all()
    return {
        "disparate_impact": impact,
        "disparate_impact_bounds": bounds,
        "statistical_parity_difference": gap("rate"),
        "equalized_odds_difference": float(
            np.maximum(gap("true_positive_rate"), gap("false_positive_rate"))
        ),
        "equal_opportunity_difference": gap("true_positive_rate"),
        "predictive_parity_difference": gap("precision"),
        "most_favored": rates.index.tolist()[np.nanargmax(rate)] if defined else None,
        "least_favored": rates.index.tolist()[np.nanargmin(rate)] if defined else None,
        "verdict": metrics.verdict(impact, bounds, min_ratio),
    }


def _remarks(rates: pd.DataFrame, min_rows: int) -> list[str]:
    remarks = []
    compared = rates[rates["rows"] >= min_rows]
    if small := len(rates) - len(compared):
        remarks.append(
            f"Left out of the metrics for having fewer than {plural(min_rows, 'row')}: "
            f"{plural(small, 'group')}."
        )
    if few := int((compared["rows"] < _FEW_ROWS).sum()):
        remarks.append(
            f"The metrics include {plural(few, 'group')} of fewer than {_FEW_ROWS} rows, whose "
            "rates are uncertain; min_rows leaves such groups out."
        )
    odds = compared.filter(["true_positive_rate", "false_positive_rate"])
    if undefined := int(odds.isna().any(axis=1).sum()):
        remarks.append(
            f"In {plural(undefined, 'group')} all true labels are of one kind, so one error rate "
            "is undefined there and left out of its gap."
        )
    return remarks


def _position(reference: Any, keys: pd.Index) -> int:
    wanted = tuple(reference) if isinstance(reference, list) else reference

    def parts(key: Any) -> list[str]:
        return [words(part) for part in (key if isinstance(key, tuple) else [key])]

    spelled = [parts(key) for key in keys]
    if parts(wanted) not in spelled:
        raise unknown("group", wanted, keys)
    return spelled.index(parts(wanted))
