"""Fairness algorithms before and after, and how a repaired model's metrics vary between samples."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Annotated, Any

import pandas as pd

import fairbench as fb
from fairbench.core.ranges import Choice, Number
from fairbench.core.run import Stopped
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.justicia import figures, published, subjects, summaries
from fairbench.experiments.papers.justicia.subjects import (
    ATTRIBUTES,
    COARSE_TABLES,
    MODELS,
    Folds,
    Models,
    measured,
)
from fairbench.experiments.papers.parameters import Listed, Names, Repetitions, scaled
from fairbench.experiments.papers.reruns import Measure
from fairbench.experiments.papers.setups import Setup
from fairbench.mitigation.reweighing import Reweighing

# With 9 bins, each category of the coarse tables is a bin by itself.
_REPAIRS = {"original": None, "RW": Reweighing(), "OP": fb.Optimized(bins=9)}
_TABLES = scaled(tiny=COARSE_TABLES[1:], quick=COARSE_TABLES, paper=COARSE_TABLES)
_PROTECTED = scaled(tiny=ATTRIBUTES[:1], quick=ATTRIBUTES, paper=ATTRIBUTES)
_MODELS = scaled(tiny=MODELS[:1], quick=MODELS[::-1], paper=MODELS[::-1])
_FOLDS = scaled(tiny=1, quick=2, paper=5)

Tables = Annotated[Sequence[str], Names(*COARSE_TABLES, noun="table"), "in their coarse form"]
Protected = Annotated[Sequence[str], Names(*ATTRIBUTES, noun="protected attribute"), "each alone"]
Fractions = Annotated[Sequence[float], Listed(Number(0, 1, strict=True)), "of the rows, to sample"]
Samples = Annotated[int, Repetitions(2), "of each size; the paper does not give their number"]


@lru_cache(maxsize=1)
def repaired(data: fb.Dataset, kind: str, algorithm: str, fold: int) -> tuple[Any, fb.Dataset]:
    """The model after an algorithm, and the held-out fold."""
    train, test = subjects.split(data, fold)
    fitted = subjects.model(train, kind, class_weight=None)  # the repairs do the weighing
    if (method := _REPAIRS[algorithm]) is None:
        return fitted, test
    few = test.split(0.02)[1]  # for repair's own check, which has no effect on its model
    result = fb.repair(fitted, train, method, holdout=few, seed=fold)
    if result.stopped_by == "user":
        raise Stopped
    return result.model, test


def _after(
    data: dict[str, fb.Dataset],
    table: str,
    protected: str,
    model: str,
    algorithm: str,
    fold: int,
    variant: str,
) -> dict[str, Any]:
    found = measured(*repaired(data[f"{table} {protected}"], model, algorithm, fold), variant)
    return {name: found[name] for name in subjects.METRICS.values()}


def _before_and_after(
    setup: Setup, names: Sequence[str], protected: Sequence[str], models: Sequence[str], folds: int
) -> pd.DataFrame:
    grid = {
        "model": models,
        "table": names,
        "protected": protected,
        "algorithm": list(_REPAIRS),
        "fold": range(folds),
        "variant": ["enum", "cond", "counting"],
    }
    data = {
        f"{name} {column}": subjects.coarse_table(setup, name, column)
        for name in names
        for column in protected
    }
    return setup.sweep(partial(_after, data), grid)


@exhibit(
    "Fairness algorithms: the original model, reweighing (RW) and optimized preprocessing (OP)",
    table=summaries.algorithms,
    figure=figures.algorithms,
    formats=dict.fromkeys(summaries.BEFORE_AND_AFTER, "{:.2f}"),
    measure=Measure("DI", [*summaries.CASE, "algorithm", "variant"]),
    note="The table has cond's means over folds, and the figure their range. The "
    "paper does not say which encoding it used. As there, COMPAS's rates are of predicted "
    "reoffending.",
)
def algorithms(
    setup: Setup,
    *,
    tables: Tables = _TABLES,
    protected: Protected = _PROTECTED,
    models: Models = _MODELS,
    folds: Folds = _FOLDS,
) -> pd.DataFrame:
    """Three metrics before and after two repairs, by enum, by cond and by counting."""
    return _before_and_after(setup, tables, protected, models, folds)


@exhibit(
    "The cases in which each algorithm improves each metric",
    table=summaries.improvements,
    note="A case is a table, a protected attribute and a model. Means over folds are compared at "
    "two decimals, as they were published.",
)
def improvements(
    setup: Setup,
    *,
    tables: Tables = _TABLES,
    protected: Protected = _PROTECTED,
    models: Models = _MODELS,
    folds: Folds = _FOLDS,
) -> pd.DataFrame:
    """The runs of `algorithms`, as counts of the cases that got better."""
    runs = _before_and_after(setup, tables, protected, models, folds)
    keys = ["model", "table", "protected", "algorithm", "variant"]
    return runs.drop(columns="fold").groupby(keys, sort=False, as_index=False).mean()


def _on_sample(
    data: fb.Dataset, fraction: float, seed: int, variant: str, *, model: str, algorithm: str
) -> dict[str, Any]:
    sample = data if fraction == 1 else data.split(fraction, seed)[1]
    fitted, _ = repaired(data, model, algorithm, 0)
    found = measured(fitted, subjects.without_labels(sample), variant)
    return {"DI": found["DI"], "SP": found["SP"]}


@exhibit(
    "Robustness: how the metrics vary between samples of a table, and how far off they are",
    table=summaries.robustness,
    figure=figures.robustness,
    formats={"fraction": "{:g}"} | dict.fromkeys(summaries.STABILITY, "{:.4f}"),
    measure=Measure("DI", ["variant", "fraction"], of=lambda runs: runs[runs["fraction"] < 1]),
    note="The table is for the smallest fraction. A spread is the standard deviation over "
    "samples; an error is the root mean square difference from counting all rows. The published "
    f"spreads at the smallest fractions, read off a plot, are {published.ROBUSTNESS}.",
)
def robustness(
    setup: Setup,
    *,
    fractions: Fractions = scaled(
        tiny=(0.05, 0.2), quick=(0.05, 0.1, 0.2, 0.5), paper=(0.05, 0.1, 0.2, 0.5, 0.8)
    ),
    repeats: Samples = scaled(tiny=2, quick=10, paper=20),
    table: Annotated[str, Choice(*COARSE_TABLES), "to sample"] = scaled(
        tiny="compas", quick="adult", paper="adult"
    ),
    protected: Annotated[str, Choice(*ATTRIBUTES), "the attribute"] = "race",
    model: Annotated[str, Choice(*MODELS), "its kind"] = scaled(tiny="dt", quick="lr", paper="lr"),
    algorithm: Annotated[str, Choice(*_REPAIRS), "what was done to the model"] = "RW",
) -> pd.DataFrame:
    """One model's metrics on random parts of a table, and once on all of it."""
    cells = [
        {"fraction": fraction, "seed": seed, "variant": variant}
        for fraction in [*sorted(fractions), 1.0]
        for seed in range(repeats if fraction < 1 else 1)
        for variant in ("counting", "enum", "cond")
    ]
    data = subjects.coarse_table(setup, table, protected)
    return setup.sweep(partial(_on_sample, data, model=model, algorithm=algorithm), cells)
