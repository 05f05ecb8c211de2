"""Compound groups in Adult: the metrics as groups multiply, and the time of each encoding."""

import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

import pandas as pd

import fairbench as fb
from fairbench.core.ranges import Count
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.justicia import figures, subjects, summaries
from fairbench.experiments.papers.justicia.subjects import COMPOUND, Folds, measured
from fairbench.experiments.papers.parameters import Listed, Repetitions, scaled
from fairbench.experiments.papers.reruns import Measure
from fairbench.experiments.papers.setups import Setup
from fairbench.tables.columns import as_names

Groupings = Annotated[Sequence[Sequence[str]], Listed(), "the protected columns at each point"]
Depth = Annotated[int | None, Count(), "of the tree; None takes the best from 2 to 9"]

_AGE_BANDS = 4
_GROUPINGS = scaled(tiny=COMPOUND[1:2], quick=COMPOUND, paper=COMPOUND)


def _grouped(data: fb.Dataset, protected: Sequence[Any]) -> fb.Dataset:
    """As in the paper, a protected age is cut into equally wide bands, also for the model."""
    if "age" not in protected:
        return data.with_protected(protected)
    frame = data.frame.assign(age=pd.cut(data.frame["age"], _AGE_BANDS, labels=False))
    roles = {"target": data.target, "favorable": data.favorable}
    return fb.Dataset(frame, protected=protected, categorical=["age"], **roles)


def _verifier(data: fb.Dataset, fold: int, depth: int | None) -> Callable[..., dict[str, Any]]:
    train, test = subjects.split(data, fold)
    tree = subjects.model(train, "dt", max_depth=depth)
    return partial(measured, tree, subjects.without_labels(test))


def _metrics(
    data: dict[str, fb.Dataset],
    protected: str,
    variant: str,
    fold: int,
    *,
    depth: int | None,
    min_rows: int,
) -> dict[str, Any]:
    found = _verifier(data[protected], fold, depth)(variant, min_rows=min_rows)
    return {name: found[name] for name in ("groups", "DI", "SP")}


def _times(
    data: dict[str, fb.Dataset], protected: str, fold: int, *, depth: int | None, repeats: int
) -> dict[str, Any]:
    verify = _verifier(data[protected], fold, depth)
    turns = [{variant: verify(variant) for variant in summaries.ENCODINGS} for _ in range(repeats)]
    return {"groups": turns[0]["enum"]["groups"]} | {
        variant: statistics.median(turn[variant]["solving"] for turn in turns)
        for variant in summaries.ENCODINGS
    }


def _adult(setup: Setup, groupings: Sequence[Sequence[str]]) -> dict[str, fb.Dataset]:
    columns, data = map(as_names, groupings), subjects.table(setup, "adult")
    return {", ".join(map(str, names)): _grouped(data, names) for names in columns}


@exhibit(
    "Compound groups: a tree on Adult, as more attributes are protected",
    table=summaries.compound_groups,
    figure=figures.compound_groups,
    formats={"groups": "{:.0f}", "DI": "{:.2f}", "SP": "{:.2f}"},
    measure=Measure("DI", ["variant", "protected"]),
    note="Mean ± standard deviation over folds. A group with no held-out row is left out. The "
    "published values are read off plots.",
)
def compound_groups(
    setup: Setup,
    *,
    groupings: Groupings = _GROUPINGS,
    depth: Depth = None,
    min_rows: Annotated[int, Count(), "smaller groups are left out of the metrics"] = 1,
    folds: Folds = scaled(tiny=1, quick=5, paper=5),
) -> pd.DataFrame:
    """Disparate impact and statistical parity over the combinations of protected values."""
    data = _adult(setup, groupings)
    grid = {"protected": list(data), "variant": ["enum", "cond", "counting"], "fold": range(folds)}
    return setup.sweep(partial(_metrics, data, depth=depth, min_rows=min_rows), grid)


@exhibit(
    "Encodings: seconds to write and solve the formulas, as groups multiply",
    table=summaries.encodings,
    figure=figures.encodings,
    formats={"groups": "{:.0f}", "enum / learn": "{:.1f}"}
    | dict.fromkeys(summaries.ENCODINGS, "{:.3f}"),
    measure=Measure("enum", ["protected"]),
    note="Ours are CPU seconds, mean ± standard deviation over folds, without reading the model "
    "and counting the rows. The published values are read off a plot.",
)
def encodings(
    setup: Setup,
    *,
    groupings: Groupings = _GROUPINGS,
    depth: Depth = None,
    folds: Folds = scaled(tiny=1, quick=2, paper=5),
    repeats: Annotated[int, Repetitions(), "turns of each; the median counts"] = scaled(
        tiny=1, quick=1, paper=3
    ),
) -> pd.DataFrame:
    """The time of learn, enum and cond for a tree on Adult. They take turns."""
    data = _adult(setup, groupings)
    grid = {"protected": list(data), "fold": range(folds)}
    return setup.sweep(partial(_times, data, depth=depth, repeats=repeats), grid)
