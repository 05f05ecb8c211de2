"""The paper's open problem: the true share, and how each tester compares with the ideal."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import fairbench as fb
from fairbench.core import style
from fairbench.core.ranges import Choice, Count, Number
from fairbench.experiments.compare import is_built_in, named_methods
from fairbench.experiments.papers.dqn.comparisons import Repeats
from fairbench.experiments.papers.dqn.subjects import Recipe, model_of, recipe_of, table_of
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.frames import Runs, alike, beside
from fairbench.experiments.papers.parameters import Listed, scaled
from fairbench.experiments.papers.plots import grid_of, marked, with_legend
from fairbench.experiments.papers.reruns import Measure
from fairbench.experiments.papers.setups import Setup
from fairbench.individual.certify.result import outward
from fairbench.individual.engine import Method

_SUBJECTS = {"lr": "logistic regression", "dt": "decision tree", "mlp": "the paper's network"}
_METHODS = ("themis", "aequitas", "sg", "dqn", "expga", "frontier")
_QUICK = tuple(name for name in _METHODS if name != "sg")
_MEASURES = ["ratio", "of ideal", "regions", "recall", "recall at most"]

Models = Annotated[Sequence[str], Listed(Choice(*_SUBJECTS, noun="model")), "under test"]
Seconds = Annotated[
    float, Number(0, strict=True), "for each model's proof; more narrows its bounds"
]
Methods = Annotated[Sequence[Any], Listed(), "the testers: names, settings objects or functions"]


def _near(find: pd.Series, data: fb.Dataset) -> fb.Dataset:
    """The part of the space in which each column is within two levels of a find's."""
    levels: dict[Any, Any] = {}
    for column in data.space.columns:
        if column.name not in data.protected:
            at = column.levels.tolist().index(find[column.name])
            levels[column.name] = column.levels.tolist()[max(at - 2, 0) : at + 3]
    roles = {"protected": data.protected, "target": data.target, "favorable": data.favorable}
    return fb.Dataset(data.frame, levels=levels, ignore=data.ignore, **roles)


def _graded(
    data: fb.Dataset,
    recipe: Recipe,
    methods: Mapping[str, Method],
    tests: int,
    seconds: float,
    repeats: int,
) -> pd.DataFrame:
    model = model_of(data, recipe)
    truth = fb.certify(model, data, max_seconds=seconds)
    runs = [
        fb.search(model, data, method, max_tests=tests, seed=seed)
        for method in methods.values()
        for seed in range(repeats)
    ]
    grades, lower = truth.grade(*runs), truth.lower
    # A deep network's lower bound rises slowly, but what is proven of a part holds for the whole.
    if lower < truth.upper / 10 and (finds := [run.inputs.iloc[0] for run in runs if run.found]):
        part = fb.certify(model, _near(finds[0], data), max_seconds=seconds / 4)
        lower = max(lower, part.at_least / truth.size)
    table = grades[["method", "tests", "found", "ratio", "regions"]].assign(
        method=[name for name in methods for _ in range(repeats)],
        seed=[run.seed for run in runs],
        inputs=float(truth.size),
        lower=lower,
        upper=truth.upper,
        recall=grades["recall_lower"],
    )
    return table.assign(**{"of ideal": grades["of_ideal_lower"]})


def _table(runs: Runs) -> pd.DataFrame:
    def means(frame: pd.DataFrame) -> pd.DataFrame:
        fewest = np.maximum(frame["lower"] * frame["inputs"], frame["found"])
        frame = frame.assign(**{"recall at most": frame["found"] / fewest})
        groups = frame.groupby(["model", "method"], sort=False)
        return groups[["tests", *_MEASURES]].mean().reset_index()

    # The sources' models are trained apart, so each has its own share.
    table = beside(runs, ["model", "method"], means)
    shares = {source: _shares(frame) for source, frame in runs.items()}
    pairs = zip(table["source"], table["model"], strict=True)
    table.insert(3, "true share", [shares[source][kind] for source, kind in pairs])
    return table


def _shares(runs: pd.DataFrame) -> dict[str, str]:
    """Each model's proven share, or its bounds."""
    firsts = runs.groupby("model")[["lower", "upper"]].first()
    return {
        kind: f"{upper:.2%}" if lower == upper else outward(lower, upper, 1, digits=3)
        for kind, lower, upper in firsts.itertuples()
    }


def _figure(runs: Runs) -> Figure:
    runs = alike(runs, ["model"])
    kinds = list(next(iter(runs.values()))["model"].unique())
    figure, grid = grid_of(len(runs), len(kinds), 3.3, 2.8, sharey="row")
    for axes, (source, frame) in zip(grid, runs.items(), strict=True):
        shares = _shares(frame)
        for ax, kind in zip(axes, kinds, strict=True):
            if (rows := frame[frame["model"] == kind]).empty:  # the earlier run had fewer models
                ax.set_axis_off()
                continue
            means = rows.groupby("method", sort=False)["ratio"].mean()
            colors = [style.method_color(name) for name in means.index]
            ax.barh(means.index, means, color=colors, height=0.6)
            ax.plot(rows["ratio"], rows["method"], label=f"a seed, {source}", **marked(source))
            tests = rows["tests"].max()
            ideal = np.minimum(rows["upper"] * rows["inputs"] / tests, 1).iloc[0]
            bounds = rows[["lower", "upper"]].iloc[0]
            ax.axvspan(
                *bounds, color=style.BLACK, alpha=0.25, zorder=0, label="true share, bounded"
            )
            ax.axvline(ideal, color=style.BLACK, ls="--", lw=1, label="ideal tester")
            ax.set(xlim=(0, 1.04), xlabel=f"Ratio, with at most {tests:,} tests")
            ax.set_ylim(len(means) - 0.5, -0.5)
            ax.set_title(f"{_SUBJECTS[kind]}\nshare: {shares[kind]}", size=10)
            ax.xaxis.set_major_formatter(PercentFormatter(1))
            ax.grid(False, axis="y")
        axes[0].set_ylabel(f"Tester, {source}")
    return with_legend(figure)


@exhibit(
    "The testers against the ideal, on census by sex",
    table=_table,
    figure=_figure,
    formats={"ratio": "{:.1%}", "of ideal": "{:.1%}", "regions": "{:,.0f}"}
    | dict.fromkeys(["recall", "recall at most"], "{:.2g}"),
    note="The true share of the whole space is proven, exactly or between bounds. The ideal tester "
    "wastes no test while a discriminatory input is left. Recall is found / all discriminatory "
    "inputs; it and 'of ideal' use the share's upper bound, and 'recall at most' its lower bound. "
    "Means over seeds.",
    measure=Measure("ratio", ["model", "method"]),
)
def against_ideal(
    setup: Setup,
    *,
    models: Models = scaled(tiny=("dt",), quick=tuple(_SUBJECTS), paper=tuple(_SUBJECTS)),
    methods: Methods = scaled(tiny=("themis", "frontier"), quick=_QUICK, paper=_METHODS),
    tests: Annotated[int, Count(), "of each run"] = scaled(tiny=200, quick=10_000, paper=10_000),
    seconds: Seconds = 20,
    repeats: Repeats = scaled(tiny=1, quick=1, paper=3),
) -> pd.DataFrame:
    """Each tester's finds, graded by `certify`."""
    named = named_methods(methods)
    shared = {"data": table_of(setup, "census"), "methods": named, "tests": tests}
    recipes = [(kind, {}) if kind == "dt" else recipe_of(setup, kind) for kind in models]
    grid = [
        shared | {"recipe": recipe, "seconds": seconds, "repeats": repeats} for recipe in recipes
    ]
    graded = setup.sweep(_graded, grid, reuse=all(map(is_built_in, named.values())))
    frames = dict(zip(models, graded["value"], strict=True))
    return pd.concat(frames, names=["model"]).reset_index("model").reset_index(drop=True)
