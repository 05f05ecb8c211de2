"""Are the numbers right? The Accuracy table, and the same question on real tables."""

import math
from functools import partial
from typing import Annotated, Any

import pandas as pd

import fairbench as fb
from fairbench.core.ranges import Count, Number
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.justicia import subjects, summaries
from fairbench.experiments.papers.justicia.subjects import (
    MODELS,
    TABLES,
    Folds,
    Models,
    Tables,
    Width,
    measured,
)
from fairbench.experiments.papers.parameters import Repeats, scaled
from fairbench.experiments.papers.reruns import Measure
from fairbench.experiments.papers.setups import Setup

SampleRows = Annotated[int, Count(2), "in the sample, whose size the paper does not give"]

_FIT, _LOW, _HIGH = 0.61, 0.29, 0.69
_MEANS = {"under 40": (0.7, 0.4), "40 and over": (0.3, 0.6)}  # of fitness and income
_MISREAD = ", deviation as variance"
_VERIFIERS = (
    "exact",
    "cond",
    "FairSquare",
    "VeriFair",
    "counting",
    "enum",
    f"FairSquare{_MISREAD}",
    f"VeriFair{_MISREAD}",
)


def _population(deviation: float) -> fb.Population:
    from scipy.stats import norm

    groups: dict[str, Any] = {
        name: {"fitness": norm(fitness, deviation), "income": norm(income, deviation)}
        for name, (fitness, income) in _MEANS.items()
    }
    return fb.Population(groups, protected="age", favorable=1)


def _closed_form(deviation: float) -> dict[str, float]:
    """The fit are accepted from the lower income on, and the others from the higher."""

    def above(threshold: float, mean: float) -> float:
        return math.erfc((threshold - mean) / deviation / math.sqrt(2)) / 2

    low, high = sorted(
        above(_FIT, fitness) * above(_LOW, income)
        + (1 - above(_FIT, fitness)) * above(_HIGH, income)
        for fitness, income in _MEANS.values()
    )
    return {"DI": low / high, "SP": high - low}


def _insurance(
    verifier: str, seed: int, *, deviation: float, rows: int, width: float
) -> dict[str, Any]:
    exact = found = _closed_form(deviation)
    if verifier != "exact":
        rule = fb.Rules(
            [
                [("fitness", "<", _FIT), ("income", ">=", _LOW)],
                [("fitness", ">=", _FIT), ("income", ">=", _HIGH)],
            ]
        )
        variant, options = verifier.removesuffix(_MISREAD), dict[str, Any]()
        if variant in ("FairSquare", "VeriFair"):
            stated = _population(deviation if variant == verifier else math.sqrt(deviation))
            options = {"population": stated, "max_width": width, "seed": seed}
        found = measured(rule, _population(deviation).sample(rows, seed), variant, **options)
    errors = {f"{name} error": abs(found[name] - exact[name]) for name in exact}
    return {name: found[name] for name in exact} | errors


@exhibit(
    "Accuracy: the insurance example by each verifier",
    table=summaries.accuracy,
    formats=dict.fromkeys(["DI", "SP", "DI error", "SP error"], "{:.3f}"),
    measure=Measure("DI error", ["verifier"]),
    note="Mean ± standard deviation over seeds. An error is the absolute difference from the "
    "closed form. cond (Justicia), enum and counting (AIF360 in the paper) see a sample of rows; "
    "FairSquare and VeriFair are given the distributions. The last two verifiers are given wrong "
    "ones on purpose.",
)
def accuracy(
    setup: Setup,
    *,
    deviation: Annotated[float, Number(0.01, 100), "of fitness and income in a group"] = 0.1,
    rows: SampleRows = scaled(tiny=500, quick=10_000, paper=10_000),
    width: Width = scaled(tiny=0.2, quick=0.01, paper=0.01),
    repeats: Repeats = scaled(tiny=1, quick=20, paper=20),
) -> pd.DataFrame:
    """Disparate impact and statistical parity where a closed form gives the truth."""
    cells = [
        {"verifier": verifier, "seed": seed}
        for verifier in _VERIFIERS
        for seed in range(1 if verifier.startswith(("exact", "FairSquare")) else repeats)
    ]
    return setup.sweep(partial(_insurance, deviation=deviation, rows=rows, width=width), cells)


def _real(
    data: dict[str, fb.Dataset], table: str, model: str, variant: str, fold: int
) -> dict[str, Any]:
    train, test = subjects.split(data[table], fold)
    found = measured(subjects.model(train, model), subjects.without_labels(test), variant)
    return {"DI": found["DI"]}


@exhibit(
    "Disparate impact on real tables, by the population assumed (not in the paper)",
    table=summaries.populations,
    formats=dict.fromkeys(subjects.VARIANTS, "{:.2f}"),
    measure=Measure("DI", ["table", "model", "variant"]),
    note="Mean ± standard deviation over folds. All columns are for the same model and the same "
    "held-out rows. “cond, 4 bins” verifies a coarse copy of a linear model, as the original does.",
)
def populations(
    setup: Setup,
    *,
    tables: Tables = scaled(tiny=("titanic",), quick=TABLES[2:], paper=TABLES[2:]),
    models: Models = scaled(tiny=("dt",), quick=MODELS, paper=MODELS),
    folds: Folds = scaled(tiny=1, quick=2, paper=5),
) -> pd.DataFrame:
    """How far each population's disparate impact is from that of the rows it was fitted to."""
    grid = {
        "table": tables,
        "model": models,
        "variant": ["counting", "enum", "cond", "cond, 4 bins", "network"],
        "fold": range(folds),
    }
    return setup.sweep(partial(_real, {name: subjects.table(setup, name) for name in tables}), grid)
