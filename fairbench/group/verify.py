"""`verify`: how do groups fare?"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, check_choice, check_count, check_number, show
from fairbench.core.interrupts import despite_interrupt
from fairbench.core.intervals import exact_interval
from fairbench.core.result import Guarantee
from fairbench.core.run import Run
from fairbench.core.settings import settings_of
from fairbench.core.wording import plural, series
from fairbench.group import metrics
from fairbench.group.auto import auto
from fairbench.group.counting import Tally, counted_rates, tally
from fairbench.group.findings import ERROR_RATES, Findings
from fairbench.group.fitted import Fitted
from fairbench.group.methods import name_of, resolve
from fairbench.group.populations import Inquiry, on_fitted, on_stated
from fairbench.group.result import GroupResult, position_of
from fairbench.group.stated import Population, Stated
from fairbench.group.task import Bounds, Subject, Verifier
from fairbench.models.adapter import Model
from fairbench.tables.dataset import Dataset, check_dataset, roles_of
from fairbench.tables.groups import Grouping

_RISK = 0.05
_FEW_ROWS = 30
_POPULATIONS = ("rows", "pooled", "independent", "network")


def verify(
    model: Any,
    data: Dataset,
    *,
    population: str | Population = "rows",
    method: str | Verifier = "auto",
    min_ratio: float = 0.8,
    min_rows: int = 1,
    reference: Any = None,
    max_seconds: float | None = 60,
    max_width: float | None = None,
    seed: int = 0,
) -> GroupResult:
    """Each group's probability of the favorable label, the group metrics, and a verdict.

    Groups are the combinations of protected values that occur.

    Args:
        model: None takes the Dataset's recorded `decisions`.
        population: who the rates are about. "rows" counts the table's own rows. People are drawn
            column by column from the whole table ("pooled") or from their group's rows
            ("independent"), from a Bayesian network fitted to those rows ("network"), or from a
            stated `Population`.
        method: a method's name or its settings object. "auto" computes the rates of trees, linear
            models and `Rules` directly, and samples any other model.
        min_ratio: the disparate impact that passes.
        min_rows: smaller groups are shown, but left out of the metrics.
        reference: a group with which `rates` compares each of the others.
        max_width: stop once each rate's bounds are this close. By default that is the method's
            choice; the baselines then stop at the verdict.
        seed: for the methods that sample.
    """
    clock = Run(max_seconds)
    check_dataset(data)
    verifier = resolve(method)
    kind = _kind(population, verifier)
    check_number("min_ratio", min_ratio, 0, 1)
    check_count("min_rows", min_rows)
    check_count("seed", seed, 0)
    if max_width is not None:
        check_number("max_width", max_width, 0, 1, strict=True)
    counting = kind == "rows" and verifier is auto
    if model is None and data.decisions is None:
        raise InputError("Pass a model, or name a column of recorded decisions with decisions=.")
    if model is None and not counting:
        raise InputError(
            "Recorded decisions can only be counted. Pass a model, or leave out population and "
            "method."
        )
    adapted = None if model is None else Model(model, data)
    grouping, interrupted = despite_interrupt(lambda: Grouping.of(data))
    baseline = None if reference is None else position_of(reference, grouping.keys)
    stated = None
    if adapted and isinstance(population, Population):
        try:
            stated = Stated.of(population, adapted, data, grouping.keys)
        except KeyboardInterrupt:
            interrupted = True

    counted = tally(adapted, data, clock, stopped=interrupted)
    sizes = grouping.count(counted.decided if counted.stopped_by == "done" else slice(None))
    compared, failure = sizes >= min_rows, counted.failure
    findings = None
    if adapted and not counting:
        ended = "user" if counted.interrupted else counted.stopped_by
        try:
            if failure is None and ended != "user":
                source = stated or Fitted.of(kind, data, grouping)
                rows = source.codes if isinstance(source, Fitted) else None
                independent = kind not in ("rows", "network")
                subject = Subject(
                    adapted, counted.favorable, source.columns, source.protected, rows, independent
                )
                inquiry = Inquiry(
                    verifier=verifier,
                    subject=subject,
                    keys=grouping.keys,
                    compared=compared,
                    width=max_width,
                    min_ratio=min_ratio,
                    clock=clock,
                    rng=np.random.default_rng(seed),
                    stopped_by=ended,
                )
                if isinstance(source, Fitted):
                    findings = on_fitted(inquiry, source, data)
                else:
                    findings = on_stated(inquiry, source)
        except KeyboardInterrupt:
            ended = "user"
        except InputError as error:
            ended, failure = "stall", error
        findings = findings or Findings({"everyone": Bounds.unknown(len(sizes), ended)})

    settings = adapted.settings() if adapted else {"decisions": data.decisions}
    settings |= roles_of(data, counted.favorable) | {"bands": data.bands}
    settings |= {"population": kind, "method": name_of(verifier), "min_ratio": min_ratio}
    settings |= {"min_rows": min_rows, "reference": reference, "max_seconds": max_seconds}
    if not counting:
        settings |= {"max_width": max_width} | settings_of(verifier)
    if isinstance(population, Population):
        settings |= {"distributions": population._description(), "shares": population.shares}

    def conclude() -> GroupResult:
        values = _conclusions(data, grouping, counted, compared, findings, baseline, settings)
        values["notes"] += (*data.notes, *(adapted.notes if adapted else ()))
        own_seed = None if counting else seed
        return GroupResult(
            settings=settings, seed=own_seed, data_hash=data.hash, seconds=clock.seconds, **values
        )

    result = despite_interrupt(conclude)[0]
    if failure is not None:
        failure.partial = result
        raise failure
    return result


def _conclusions(
    data: Dataset,
    grouping: Grouping,
    counted: Tally,
    compared: NDArray[np.bool_],
    findings: Findings | None,
    baseline: int | None,
    settings: dict[str, Any],
) -> dict[str, Any]:
    """The result's rates, metrics, verdict and notes, from the count and a verifier's findings."""
    kind, min_ratio = settings["population"], settings["min_ratio"]
    rates = counted_rates(counted, data, grouping)
    # Bonferroni: each group gets its part of the risk, so the intervals hold together.
    confidence = 1 - _RISK / max(compared.sum(), 1)
    lower, upper = exact_interval(rates["favored"], rates["rows"], confidence)
    for name, column in (("upper", upper), ("lower", lower), ("rate", rates["counted"])):
        rates.insert(1, name, column)
    found = _metrics(rates[compared], min_ratio)
    stopped_by, notes = counted.stopped_by, list(counted.notes)
    guarantee: Guarantee = "exact" if stopped_by == "done" and counted.repeatable else "estimated"
    found["verdict"] = _standing(found, guarantee, stopped_by)
    if findings is not None:
        rates = findings.beside(rates)
        if kind == "rows":  # the verdict allows for the table's size as well as the sample's
            rates["lower"] = np.minimum(rates["lower"], lower)
            rates["upper"] = np.maximum(rates["upper"], upper)
        by_count, found = found, _metrics(rates[compared], min_ratio)
        guarantee, stopped_by = findings.guarantee, findings.stopped_by
        if guarantee != "estimated" and not (rates["lower"][compared] > 0).any():
            found["disparate_impact"] = np.nan  # the middles of bounds from 0 make no ratio
        found["verdict"] = _standing(found, guarantee, stopped_by)
        notes += [*findings.notes, *_cautions(kind, data, stopped_by, found, by_count)]
        everyone = findings.bounds["everyone"]
        found |= {name: getattr(everyone, name) for name in ("confidence", "agreement", "formulas")}
    if baseline is not None:
        base = rates["rate"].iloc[baseline]
        rates["ratio_to_reference"] = rates["rate"] / (base or np.nan)
        rates["difference_to_reference"] = rates["rate"] - base
    notes += _remarks(rates, settings["min_rows"], kind)
    return found | {
        "rates": rates,
        "guarantee": guarantee,
        "stopped_by": stopped_by,
        "notes": tuple(notes),
    }


def _kind(population: Any, verifier: Verifier) -> str:
    """The population's name, once the method is known to take it."""
    if isinstance(population, Population):
        kind = "stated"
    else:
        check_choice("population", population, _POPULATIONS)
        kind = population
    taken = getattr(verifier, "populations", (*_POPULATIONS[1:], "stated"))
    if kind not in taken and verifier is not auto:
        options = ("a Population" if name == "stated" else show(name) for name in taken)
        raise InputError(
            f"The method {name_of(verifier)} cannot take the population {show(kind)}. "
            f"Pass {series(options, 'or')} as population=, or use method='auto'."
        )
    return kind


def _standing(found: dict[str, Any], guarantee: Guarantee, stopped_by: str) -> metrics.Verdict:
    """The verdict that may be given: none on a model's copy, and no pass on unfinished work."""
    verdict: metrics.Verdict = found["verdict"]
    unfinished = stopped_by != "done" or np.isnan(found["disparate_impact"])
    return "undecided" if guarantee == "none" or (unfinished and verdict == "passes") else verdict


def _cautions(
    kind: str, data: Dataset, stopped_by: str, found: dict[str, Any], by_count: dict[str, Any]
) -> list[str]:
    cautions = []
    if kind == "pooled":
        cautions.append(
            "In the pooled population groups differ in their protected values alone, so it cannot "
            "show discrimination through proxies."
        )
    if by_count["verdict"] == "fails" and found["verdict"] == "passes":
        cautions.append(
            f"The table's own rows fail, with a ratio of {by_count['disparate_impact']:.2f}: this "
            "population does not describe them well."
        )
    elif by_count["verdict"] != found["verdict"] != "undecided":
        cautions.append(
            "The verdict holds for this population, taken as given. On the table's own rows, "
            f"allowing for their number, it is “{by_count['verdict']}”."
        )
    if stopped_by != "done":
        cautions.append(
            "The verification ended early, with the bounds that it had reached. The metrics leave "
            "out any group that it did not get to."
        )
    if data.space.valid is not None and kind != "rows":
        cautions.append("The population may hold people whom the Dataset's valid= would reject.")
    return cautions


def _metrics(rates: pd.DataFrame, min_ratio: float) -> dict[str, Any]:
    found, rate = metrics.metrics_of(rates), rates["rate"].to_numpy()
    # A method that finds only the extreme groups leaves the others without bounds.
    bounds = metrics.ratio_bounds(*rates[["lower", "upper"]].dropna().to_numpy().T)
    defined = not np.isnan(rate).all()
    return found | {
        "disparate_impact_bounds": bounds,
        "most_favored": rates.index.tolist()[np.nanargmax(rate)] if defined else None,
        "least_favored": rates.index.tolist()[np.nanargmin(rate)] if defined else None,
        "verdict": metrics.verdict(found["disparate_impact"], bounds, min_ratio),
    }


def _remarks(rates: pd.DataFrame, min_rows: int, kind: str) -> list[str]:
    remarks = []
    compared = rates[rates["rows"] >= min_rows]
    if small := len(rates) - len(compared):
        remarks.append(
            f"Left out of the metrics for having fewer than {plural(min_rows, 'row')}: "
            f"{plural(small, 'group')}."
        )
    if kind == "stated":
        return remarks
    if few := int((compared["rows"] < _FEW_ROWS).sum()):
        remarks.append(
            f"The metrics include {plural(few, 'group')} of fewer than {_FEW_ROWS} rows, whose "
            "rates are uncertain; min_rows leaves such groups out."
        )
    prefix = "counted_" if "counted_precision" in rates else ""
    odds = compared.filter([prefix + name for name in ERROR_RATES[:2]])
    if kind != "pooled" and (undefined := int(odds.isna().any(axis=1).sum())):
        remarks.append(
            f"In {plural(undefined, 'group')} all true labels are of one kind, so one error rate "
            "is undefined there and left out of its gap."
        )
    return remarks
