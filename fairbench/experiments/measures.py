"""What a comparison measures, and its tables of means, tests and ranks."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from fairbench.core.wording import percent
from fairbench.experiments import statistics

HIGHER, LOWER = 1, -1
UNITS = {"tests": "tests", "queries": "queries", "time": "seconds"}  # by `stopped_by`
NATURALNESS = ("distance", "similarity", "detection")
REAL = [f"real_{name}" for name in NATURALNESS]


def number(value: float) -> str:
    """A mean for reading."""
    whole = abs(value) >= 100 or float(value).is_integer()
    return f"{value:,.0f}" if whole else f"{value:.1f}" if abs(value) >= 1 else f"{value:.2g}"


class Quantity(NamedTuple):
    """A column's heading, whether HIGHER or LOWER is `better` (0 for neither), and its format."""

    label: str
    better: int = HIGHER
    spell: Callable[[float], str] = number


MEASURES = {
    "tests": Quantity("tests", 0),
    "found": Quantity("found"),
    "ratio": Quantity("ratio", spell=percent),
    "regions": Quantity("regions"),
    "queries": Quantity("queries", LOWER),
    "seconds": Quantity("seconds", LOWER),
    "regions_per_1000_queries": Quantity("regions per 1,000 queries"),
    "found_per_second": Quantity("found per second"),
    "cpu_seconds": Quantity("CPU seconds", LOWER),
    "distance": Quantity("distance", LOWER, "{:.2f}".format),
    "similarity": Quantity("similarity", spell="{:.2f}".format),
    "detection": Quantity("detection", spell="{:.2f}".format),
}


def limit_of(settings: Mapping[str, Any]) -> str:
    """The `stopped_by` of a run that spent the budget at which the methods are compared."""
    return next(end for end, unit in UNITS.items() if settings[f"max_{unit}"] is not None)


def measures_of(settings: Mapping[str, Any]) -> dict[str, Quantity]:
    """The built-in measures and the user's. No method wins in what the budget holds equal."""
    unit = UNITS[limit_of(settings)]
    equal = (unit, f"cpu_{unit}")
    known = {name: m._replace(better=0) if name in equal else m for name, m in MEASURES.items()}
    better = settings.get("measures", {})
    return known | {name: Quantity(name, better[name], _figure) for name in better}


def _figure(value: float) -> str:
    return number(value) if abs(value) >= 100 else f"{value:.3g}"


def tabulated(
    runs: pd.DataFrame, failures: pd.DataFrame, settings: Mapping[str, Any]
) -> dict[str, pd.DataFrame]:
    """A Comparison's `summary` and `statistics`. Each subject is taken by itself."""
    if "subjects" not in settings:
        summary = _summary(runs, failures, settings)
        return {"summary": summary, "statistics": _statistics(runs, settings)}
    summaries, tests = {}, {}
    for name in settings["subjects"]:
        ran, failed = (rows[rows["subject"] == name] for rows in (runs, failures))
        summaries[name], tests[name] = _summary(ran, failed, settings), _statistics(ran, settings)
    tested = pd.concat(tests, names=["subject"]).reset_index("subject").reset_index(drop=True)
    return {"summary": pd.concat(summaries, names=["subject"]), "statistics": tested}


def mean_ranks(summary: pd.DataFrame, measures: Mapping[str, Quantity]) -> pd.DataFrame:
    """Each method's rank by its mean, 1 being best, averaged over the subjects.

    Tied methods share their ranks, and those without a value share the last ones. A subject on
    which no method has a value is left out.
    """
    signs = pd.Series({name: m.better for name, m in measures.items() if m.better})
    several = summary.index.nlevels > 1
    by_subject = (summary[signs.index] * signs).groupby(
        summary.index.get_level_values(0) if several else [0] * len(summary)
    )
    ranks = by_subject.rank(ascending=False, na_option="bottom")
    return ranks.where(by_subject.transform("count") > 0).groupby("method", sort=False).mean()


def _summary(runs: pd.DataFrame, failed: pd.DataFrame, settings: Mapping[str, Any]) -> pd.DataFrame:
    index = pd.Index(list(settings["methods"]), name="method")

    def count(rows: pd.DataFrame) -> pd.Series:
        return rows["method"].value_counts().reindex(index, fill_value=0)

    measures = list(measures_of(settings))
    grouped = runs[measures].astype(float).groupby(runs["method"])
    means, spreads = grouped.mean().reindex(index), grouped.std().reindex(index)
    columns = {"runs": count(runs)}
    for measure in measures:
        columns |= {measure: means[measure], f"{measure}_std": spreads[measure]}
    early = runs[runs["stopped_by"] != limit_of(settings)]
    return pd.DataFrame(columns | {"ended_early": count(early), "failed": count(failed)})


def _statistics(runs: pd.DataFrame, settings: Mapping[str, Any]) -> pd.DataFrame:
    rows, baseline = [], settings["baseline"]
    for measure in (name for name, m in measures_of(settings).items() if m.better):
        defined = runs.dropna(subset=measure).groupby("method", sort=False)[measure]
        values = {name: column.to_numpy(dtype=float) for name, column in defined}
        pairs = list(itertools.combinations(values, 2))
        if baseline is not None:
            pairs = [(name, baseline) for name in values if name != baseline and baseline in values]
        p_values = [statistics.mann_whitney(values[a], values[b]) for a, b in pairs]
        for (a, b), p, adjusted in zip(pairs, p_values, statistics.holm(p_values), strict=True):
            a12 = statistics.a12(values[a], values[b])
            significant = bool(adjusted <= statistics.ALPHA)
            rows.append((measure, a, b, a12, statistics.effect(a12), p, adjusted, significant))
    names = ["measure", "method", "other", "a12", "effect", "p", "p_holm", "significant"]
    kinds = dict.fromkeys(["a12", "p", "p_holm"], float) | {"significant": bool}
    return pd.DataFrame(rows, columns=names).astype(kinds)
