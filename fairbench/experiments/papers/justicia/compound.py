"""Compound groups in Adult: the metrics as groups multiply, and the time of each encoding."""

import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd

from fairbench.core.errors import check_count
from fairbench.experiments.papers.exhibits import exhibit, scaled
from fairbench.experiments.papers.justicia import figures, subjects, summaries
from fairbench.experiments.papers.justicia.subjects import COMPOUND, first, listed, measured
from fairbench.experiments.papers.setups import Setup
from fairbench.tables.dataset import Dataset, as_names

_AGE_BANDS = 4
_GROUPINGS = scaled(tiny=COMPOUND[1:2], quick=COMPOUND, paper=COMPOUND)


def _grouped(data: Dataset, protected: Sequence[Any]) -> Dataset:
    """As in the paper, a protected age is cut into equally wide bands, also for the model."""
    if "age" not in protected:
        return data.with_protected(protected)
    frame = data.frame.assign(age=pd.cut(data.frame["age"], _AGE_BANDS, labels=False))
    roles = {"target": data.target, "favorable": data.favorable}
    return Dataset(frame, protected=protected, categorical=["age"], **roles)


def _verifier(data: Dataset, fold: int, depth: int) -> Callable[..., dict[str, Any]]:
    train, test = subjects.split(data, fold)
    tree = subjects.model(train, "dt", max_depth=depth)
    return partial(measured, tree, subjects.without_labels(test))


def _metrics(
    data: dict[str, Dataset], protected: str, variant: str, fold: int, *, depth: int, min_rows: int
) -> dict[str, Any]:
    found = _verifier(data[protected], fold, depth)(variant, min_rows=min_rows)
    return {name: found[name] for name in ("groups", "DI", "SP")}


def _times(
    data: dict[str, Dataset], protected: str, fold: int, *, depth: int, repeats: int
) -> dict[str, Any]:
    run = _verifier(data[protected], fold, depth)
    turns = [{variant: run(variant) for variant in summaries.ENCODINGS} for _ in range(repeats)]
    return {"groups": turns[0]["enum"]["groups"]} | {
        variant: statistics.median(turn[variant]["solving"] for turn in turns)
        for variant in summaries.ENCODINGS
    }


def _adult(setup: Setup, groupings: Sequence[Sequence[str]], depth: int) -> dict[str, Dataset]:
    check_count("depth", depth)
    columns, data = map(as_names, listed("groupings", groupings)), subjects.table(setup, "adult")
    return {", ".join(map(str, names)): _grouped(data, names) for names in columns}


@exhibit(
    "Compound groups: a tree on Adult, as more attributes are protected",
    table=summaries.compound_groups,
    figure=figures.compound_groups,
    formats={"groups": "{:.0f}", "DI": "{:.2f}", "SP": "{:.2f}"},
    note="Mean ± standard deviation over folds. A group with no held-out row is left out. The "
    "published values are read off plots.",
)
def compound_groups(
    setup: Setup,
    *,
    groupings: Sequence[Sequence[str]] = _GROUPINGS,
    depth: int = 5,
    min_rows: int = 1,
    folds: int = scaled(tiny=1, quick=3, paper=5),
) -> pd.DataFrame:
    """Disparate impact and statistical parity over the combinations of protected values.

    Args:
        groupings: for each point of the figure, the protected columns.
        min_rows: smaller groups are left out of the metrics.
    """
    check_count("min_rows", min_rows)
    data = _adult(setup, groupings, depth)
    grid = {"protected": list(data), "variant": ["enum", "cond", "counting"], "fold": first(folds)}
    return setup._sweep(partial(_metrics, data, depth=depth, min_rows=min_rows), grid)


@exhibit(
    "Encodings: seconds to write and solve the formulas, as groups multiply",
    table=summaries.encodings,
    figure=figures.encodings,
    formats={"groups": "{:.0f}", "enum / learn": "{:.1f}"}
    | dict.fromkeys(summaries.ENCODINGS, "{:.3f}"),
    note="Ours are CPU seconds, mean ± standard deviation over folds, without reading the model "
    "and counting the rows. The published values are read off a plot.",
)
def encodings(
    setup: Setup,
    *,
    groupings: Sequence[Sequence[str]] = _GROUPINGS,
    depth: int = 5,
    folds: int = scaled(tiny=1, quick=2, paper=5),
    repeats: int = scaled(tiny=1, quick=1, paper=3),
) -> pd.DataFrame:
    """The time of learn, enum and cond for a tree on Adult. They take turns `repeats` times."""
    check_count("repeats", repeats)
    data = _adult(setup, groupings, depth)
    grid = {"protected": list(data), "fold": first(folds)}
    return setup._sweep(partial(_times, data, depth=depth, repeats=repeats), grid)
