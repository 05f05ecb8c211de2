"""The tables and figures of the exhibits, from their runs."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from fairbench.experiments.papers.expga import published
from fairbench.experiments.papers.frames import PUBLISHED, SPREAD, Runs, beside, spread

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHARES = (
    "ratio early_ratio ratio_before ratio_after left left_by_chance accuracy_before accuracy_after"
)
_COUNTS = "tests found regions queries regions_before regions_after added draws"
_OWN_FORMATS = dict.fromkeys([*_SHARES.split(), "accuracy", "of_rows", "of_space"], "{:.1%}")
_OWN_FORMATS |= dict.fromkeys(_COUNTS.split(), "{:,.0f}")
FORMATS = {
    prefix + name: pattern
    for name, pattern in _OWN_FORMATS.items()
    for prefix in ("", "recorded ", "published ")
}

_SEARCH = ["model", "subject", "method"]
_RATIO = {"ratio": "Found / tests"}
_REGIONS = {"regions": "Regions"}
_RATE = {"found_per_second": "Found per second"}
_ALL_SEARCHES = pd.concat([published.TABULAR, published.TEXT], ignore_index=True)
_ALL_REPAIRS = pd.concat([published.RETRAINING, published.TEXT_RETRAINING], ignore_index=True)


def _alike(frames: Mapping[str, pd.DataFrame], by: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Of each source, only the groups that the first source has."""
    groups = next(iter(frames.values()))[list(by)].drop_duplicates()
    return {source: groups.merge(own) for source, own in frames.items()}


def _with_rates(runs: Runs) -> dict[str, pd.DataFrame]:
    return {
        source: own.assign(found_per_second=own["found"] / own["cpu_seconds"])
        for source, own in _alike(runs, _SEARCH).items()
    }


def searches_table(runs: Runs) -> pd.DataFrame:
    """A row for each model, subject and method: the first source in full, then the others."""
    (_, first), *others = _with_rates(runs).items()
    table = spread(first, _SEARCH, ["tests", "found", "ratio", "regions", "found_per_second"])
    table = table.drop(columns=[name + SPREAD for name in ("tests", "found", "found_per_second")])
    parts = {
        source: spread(own, _SEARCH, ["tests", "ratio", "regions"]).drop(
            columns=["tests" + SPREAD, "regions" + SPREAD]
        )
        for source, own in others
    }
    parts[PUBLISHED] = _ALL_SEARCHES[[*_SEARCH, "found", "ratio"]]
    for source, part in parts.items():
        table = table.join(part.set_index(_SEARCH).add_prefix(f"{source} "), on=_SEARCH)
    return table


def searches_figure(runs: Runs) -> "Figure":
    """Ratio, regions and rate, with a band of panels for each model."""
    from fairbench.experiments.papers.expga.dots import dot_figure

    sources = _alike(_with_rates(runs) | {PUBLISHED: _ALL_SEARCHES}, _SEARCH)
    return dot_figure(sources, "model", "subject", _RATIO | _REGIONS | _RATE, series="method")


def models_table(runs: Runs) -> pd.DataFrame:
    """A row for each model and subject, with the recorded and the published beside it."""
    by = ["model", "subject"]
    (_, table), *others = _alike(runs, by).items()
    parts = {source: own.drop(columns="training_rows") for source, own in others}
    accuracy = published.RETRAINING["accuracy_before"]
    parts[PUBLISHED] = published.RETRAINING[["subject"]].assign(model="mlp", accuracy=accuracy)
    for source, part in parts.items():
        table = table.join(part.set_index(by).add_prefix(f"{source} "), on=by)
    return table


def _over_subjects(runs: Runs) -> dict[str, pd.DataFrame]:
    """For each source, model, arm and seed, the means over the subjects."""
    columns = ["tests", "early_ratio", "ratio", "regions", "queries"]
    return {
        source: own.groupby(["model", "arm", "seed"], sort=False)[columns].mean().reset_index()
        for source, own in _alike(runs, ["model", "subject", "arm"]).items()
    }


def ablation_table(runs: Runs) -> pd.DataFrame:
    """A row for each model, arm and source."""
    columns = ["tests", "early_ratio", "ratio", "regions", "queries"]
    table = beside(_over_subjects(runs), ["model", "arm"], columns)
    return table.drop(columns=["tests" + SPREAD, "queries" + SPREAD])


def ablation_figure(runs: Runs) -> "Figure":
    """Each arm's ratio and regions, as means over the subjects."""
    from fairbench.experiments.papers.expga.dots import dot_figure

    return dot_figure(_over_subjects(runs), "model", "arm", _RATIO | _REGIONS)


_REPAIR = [
    *("ratio_before", "ratio_after", "regions_before", "regions_after"),
    *("left", "left_by_chance", "accuracy_before", "accuracy_after"),
]


def repairs_table(runs: Runs) -> pd.DataFrame:
    """A row for each subject and source."""
    *ours, (_, theirs) = _alike({**runs, PUBLISHED: _ALL_REPAIRS}, ["subject"]).items()
    columns = [name for name in _REPAIR if name in ours[0][1]]
    table = beside(dict(ours), ["subject"], columns, theirs.dropna(axis=1, how="all"))
    steady = ("regions_before", "regions_after", "accuracy_before", "accuracy_after")
    return table.drop(columns=[name + SPREAD for name in steady])


def repairs_figure(runs: Runs) -> "Figure":
    """The old finds that are left, and a fresh search before and after."""
    from fairbench.experiments.papers.expga.dots import dot_figure

    long = {}
    for source, own in _alike({**runs, PUBLISHED: _ALL_REPAIRS}, ["subject"]).items():
        own = own.reindex(columns=["subject", *_REPAIR])
        moments = {
            "before": {"ratio": "ratio_before", "regions": "regions_before"},
            "after": {"ratio": "ratio_after", "regions": "regions_after", "left": "left"},
            "another seed": {"left": "left_by_chance"},
        }
        long[source] = pd.concat(
            own.assign(model="", moment=when, **{new: own[old] for new, old in names.items()})[
                ["model", "subject", "moment", *names]
            ]
            for when, names in moments.items()
            if own[list(names.values())].notna().any(axis=None)
        )
    measures = {"left": "Old finds still discriminatory", "ratio": "A search's found / tests"}
    return dot_figure(long, "model", "subject", measures | _REGIONS, series="moment")
