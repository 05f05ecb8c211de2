"""Are the numbers right? The Accuracy table, and the same question on real tables."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from fairbench.core.errors import check_count, check_number
from fairbench.experiments.papers.exhibits import exhibit, scaled
from fairbench.experiments.papers.justicia import subjects, summaries
from fairbench.experiments.papers.justicia.subjects import MODELS, TABLES, chosen, first, measured
from fairbench.experiments.papers.setups import Setup
from fairbench.group.stated import Population
from fairbench.models.structure import Rules
from fairbench.tables.dataset import Dataset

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


def _people(deviation: float) -> Population:
    from scipy.stats import norm

    groups: dict[str, Any] = {
        name: {"fitness": norm(fitness, deviation), "income": norm(income, deviation)}
        for name, (fitness, income) in _MEANS.items()
    }
    return Population(groups, protected="age")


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
        rule = Rules(
            [
                [("fitness", "<", _FIT), ("income", ">=", _LOW)],
                [("fitness", ">=", _FIT), ("income", ">=", _HIGH)],
            ]
        )
        variant, options = verifier.removesuffix(_MISREAD), dict[str, Any]()
        if variant in ("FairSquare", "VeriFair"):
            stated = _people(deviation if variant == verifier else math.sqrt(deviation))
            options = {"population": stated, "max_width": width, "seed": seed}
        found = measured(rule, _people(deviation).sample(rows, seed), variant, **options)
    errors = {f"{name} error": abs(found[name] - exact[name]) for name in exact}
    return {name: found[name] for name in exact} | errors


@exhibit(
    "Accuracy: the insurance example by each verifier",
    table=summaries.accuracy,
    formats=dict.fromkeys(["DI", "SP", "DI error", "SP error"], "{:.3f}"),
    note="Mean ± standard deviation over seeds. An error is the absolute difference from the "
    "closed form. cond (Justicia), enum and counting (AIF360 in the paper) see a sample of rows; "
    "FairSquare and VeriFair are given the distributions. The last two verifiers are given wrong "
    "ones on purpose.",
)
def accuracy(
    setup: Setup,
    *,
    deviation: float = 0.1,
    rows: int = scaled(tiny=500, quick=10_000, paper=10_000),
    width: float = scaled(tiny=0.2, quick=0.01, paper=0.01),
    repeats: int = scaled(tiny=1, quick=5, paper=20),
) -> pd.DataFrame:
    """Disparate impact and statistical parity where a closed form gives the truth.

    Args:
        deviation: of fitness and of income, within a group.
        rows: in the sample. The paper does not give its size.
        width: the baselines stop when each rate's bounds are this close.
    """
    check_number("deviation", deviation, 0.01, 100)
    check_count("rows", rows, 2)
    check_number("width", width, 0, 1, strict=True)
    check_count("repeats", repeats)
    cells = [
        {"verifier": verifier, "seed": seed}
        for verifier in _VERIFIERS
        for seed in range(1 if verifier.startswith(("exact", "FairSquare")) else repeats)
    ]
    return setup._sweep(partial(_insurance, deviation=deviation, rows=rows, width=width), cells)


def _real(
    data: dict[str, Dataset], table: str, model: str, variant: str, fold: int
) -> dict[str, Any]:
    train, test = subjects.split(data[table], fold)
    found = measured(subjects.model(train, model), subjects.without_labels(test), variant)
    return {"DI": found["DI"]}


@exhibit(
    "Disparate impact on real tables, by the population assumed (not in the paper)",
    table=summaries.populations,
    formats=dict.fromkeys(subjects.VARIANTS, "{:.2f}"),
    note="Mean ± standard deviation over folds. All columns are for the same model and the same "
    "held-out rows. “cond, 4 bins” verifies a coarse copy of a linear model, as the original does.",
)
def populations(
    setup: Setup,
    *,
    tables: Sequence[str] = scaled(tiny=("titanic",), quick=TABLES[2:], paper=TABLES[2:]),
    models: Sequence[str] = scaled(tiny=("dt",), quick=MODELS, paper=MODELS),
    folds: int = scaled(tiny=1, quick=2, paper=5),
) -> pd.DataFrame:
    """How far each population's disparate impact is from that of the rows it was fitted to."""
    grid = {
        "table": (names := chosen("table", tables, TABLES)),
        "model": chosen("model", models, MODELS),
        "variant": ["counting", "enum", "cond", "cond, 4 bins", "network"],
        "fold": first(folds),
    }
    return setup._sweep(partial(_real, {name: subjects.table(setup, name) for name in names}), grid)
