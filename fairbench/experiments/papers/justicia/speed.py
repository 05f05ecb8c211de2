"""The Scalability table, as the paper times it and with one task for all three verifiers."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import pandas as pd

import fairbench as fb
from fairbench.core.ranges import Number
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.justicia import figures, published, subjects, summaries
from fairbench.experiments.papers.justicia.subjects import (
    MODELS,
    TABLES,
    Folds,
    Models,
    Tables,
    Width,
    measured,
)
from fairbench.experiments.papers.parameters import scaled
from fairbench.experiments.papers.reruns import Measure
from fairbench.experiments.papers.setups import Setup

Limit = Annotated[float, Number(0, strict=True), "the CPU seconds that a run may take"]

_FORMATS = dict.fromkeys(summaries.VERIFIERS.values(), "{:.2f}")
_SECONDS = Measure("seconds", ["table", "model", "variant"])
_CUT = "A run that was cut short counts with the seconds that it was given."

_warm: set[tuple[str, str]] = set()


def _timed(
    data: dict[str, fb.Dataset],
    table: str,
    model: str,
    variant: str,
    fold: int,
    *,
    limit: float,
    width: float | None,
) -> dict[str, Any]:
    train, test = subjects.split(data[table], fold)
    verify = partial(measured, subjects.model(train, model), subjects.without_labels(test), variant)
    if (model, variant) not in _warm:  # so that no timing includes loading a library
        verify(max_width=0.9, limit=limit)
        _warm.add((model, variant))
    found = verify(limit=limit, max_width=width, seed=fold)
    return {name: found[name] for name in ("seconds", "width", "verdict", "stopped_by")}


def _race(
    setup: Setup,
    tables: Sequence[str],
    models: Sequence[str],
    folds: int,
    limit: float,
    width: float | None,
) -> pd.DataFrame:
    grid = {
        "table": tables,
        "model": models,
        "variant": list(summaries.VERIFIERS),
        "fold": range(folds),
    }
    data = {name: subjects.table(setup, name) for name in tables}
    return setup.sweep(partial(_timed, data, limit=limit, width=width), grid)


@exhibit(
    "Scalability: seconds for Justicia's rates, and for the baselines' verdicts",
    table=summaries.scalability,
    figure=partial(figures.seconds, theirs=published.SCALABILITY),
    formats=_FORMATS,
    measure=_SECONDS,
    blanks={"published FairSquare": "over 900"},
    note=f"Ours are CPU seconds, mean ± standard deviation over folds. {_CUT} The published "
    "seconds are those of other programs on another machine, so they cannot be held against ours.",
)
def scalability(
    setup: Setup,
    *,
    tables: Tables = scaled(tiny=("ricci",), quick=TABLES, paper=TABLES),
    models: Models = MODELS,
    folds: Folds = scaled(tiny=1, quick=2, paper=5),
    limit: Limit = scaled(tiny=0.5, quick=10, paper=10),
) -> pd.DataFrame:
    """The time that each verifier takes, on each group's own distribution of each column."""
    return _race(setup, tables, models, folds, limit, None)


@exhibit(
    "Seconds until each group's rate is known to the same width (not in the paper)",
    table=summaries.equal_width,
    figure=figures.seconds,
    formats=_FORMATS,
    measure=_SECONDS,
    note=f"CPU seconds, mean ± standard deviation over folds. {_CUT}",
)
def equal_width(
    setup: Setup,
    *,
    width: Width = scaled(tiny=0.2, quick=0.01, paper=0.01),
    tables: Tables = scaled(tiny=("ricci",), quick=TABLES[3:], paper=TABLES),
    models: Models = scaled(tiny=("dt",), quick=MODELS, paper=MODELS),
    folds: Folds = scaled(tiny=1, quick=2, paper=2),
    limit: Limit = scaled(tiny=0.5, quick=5, paper=5),
) -> pd.DataFrame:
    """As `scalability`, but every verifier goes on until its bounds are `width` apart."""
    return _race(setup, tables, models, folds, limit, width)
