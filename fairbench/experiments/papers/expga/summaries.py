"""The exhibits' tables, from their runs."""

import pandas as pd

from fairbench.experiments.papers.expga import published
from fairbench.experiments.papers.frames import (
    PUBLISHED,
    SPREAD,
    Runs,
    alike,
    beside,
    matching,
    spread,
)
from fairbench.experiments.papers.reruns import Measure

_SHARES = (
    "ratio early_ratio ratio_before ratio_after left left_by_chance accuracy_before accuracy_after"
)
_COUNTS = "tests found regions queries regions_before regions_after added training_rows"
FORMATS = dict.fromkeys([*_SHARES.split(), "accuracy", "of_rows", "of_space"], "{:.1%}")
FORMATS |= dict.fromkeys(_COUNTS.split(), "{:,.0f}")
_ABLATION = ["tests", "early_ratio", "ratio", "regions", "queries"]

SEARCH = ["model", "subject", "method"]
RATIO = Measure("ratio", SEARCH)
ALL_SEARCHES = pd.concat([published.TABULAR, published.TEXT], ignore_index=True)
ALL_REPAIRS = pd.concat([published.RETRAINING, published.TEXT_RETRAINING], ignore_index=True)


def _side_by_side(parts: dict[str, pd.DataFrame], by: list[str]) -> pd.DataFrame:
    """The first source's rows, with the others' values right after each of its columns."""
    (_, first), *others = parts.items()
    table, order = first, []
    for source, part in others:
        named = source.removesuffix(" run")
        table = table.join(part.set_index(by).add_prefix(f"{named} "), on=by)
    for name in first:
        order += [each for each in table if name in (each, each.partition(" ")[2])]
    return table[order]


def searches(runs: Runs) -> pd.DataFrame:
    """A row for each model, subject and method."""
    parts: dict[str, pd.DataFrame] = {}
    for source, frame in alike(runs, SEARCH).items():
        frame = frame.assign(found_per_second=frame["found"] / frame["cpu_seconds"])
        # Only the first source shows all its counts, so that the table fits a page.
        counts = ["regions"] if parts else ["found", "tests", "regions", "found_per_second"]
        means = spread(frame, SEARCH, ["ratio", *counts])
        parts[source] = means[[*SEARCH, "ratio", "ratio" + SPREAD, *counts]]
    return _side_by_side(parts | {PUBLISHED: ALL_SEARCHES[[*SEARCH, "ratio", "found"]]}, SEARCH)


def models(runs: Runs) -> pd.DataFrame:
    """A row for each model, subject and source."""
    by, theirs = ["model", "subject"], published.RETRAINING
    theirs = theirs[["subject"]].assign(model="mlp", accuracy=theirs["accuracy_before"])
    columns = ["training_rows", "accuracy", "of_rows", "of_space"]
    table = beside(alike(runs, by), by, columns, matching(runs, by, theirs))
    return table.drop(columns="training_rows" + SPREAD)


def over_subjects(runs: Runs) -> dict[str, pd.DataFrame]:
    """For each source, model, arm and seed, the means over the subjects."""
    return {
        source: frame.groupby(["model", "arm", "seed"], sort=False)[_ABLATION].mean().reset_index()
        for source, frame in alike(runs, ["model", "subject", "arm"]).items()
    }


def ablation(runs: Runs) -> pd.DataFrame:
    """A row for each model, arm and source."""
    table = beside(over_subjects(runs), ["model", "arm"], _ABLATION)
    return table.drop(columns=["tests" + SPREAD, "queries" + SPREAD])


REPAIR = [
    *("ratio_before", "ratio_after", "regions_before", "regions_after"),
    *("left", "left_by_chance", "accuracy_before", "accuracy_after"),
]
REPAIRED = Measure("ratio_after", ["subject"])
NO_FINDS = dict.fromkeys(["left", "left_by_chance"], "no finds")


def repairs(runs: Runs) -> pd.DataFrame:
    """A row for each subject and source."""
    *ours, (_, theirs) = alike({**runs, PUBLISHED: ALL_REPAIRS}, ["subject"]).items()
    columns = [name for name in REPAIR if name in ours[0][1]]
    table = beside(dict(ours), ["subject"], columns, theirs.dropna(axis=1, how="all"))
    steady = ("regions_before", "regions_after", "accuracy_before", "accuracy_after")
    return table.drop(columns=[name + SPREAD for name in steady])
