"""The exhibits' tables, from their runs."""

import pandas as pd

from fairbench.experiments.papers.expga import published
from fairbench.experiments.papers.frames import PUBLISHED, SPREAD, Runs, alike, beside, spread

_SHARES = (
    "ratio early_ratio ratio_before ratio_after left left_by_chance accuracy_before accuracy_after"
)
_COUNTS = "tests found regions queries regions_before regions_after added draws"
_UNPREFIXED = dict.fromkeys([*_SHARES.split(), "accuracy", "of_rows", "of_space"], "{:.1%}")
_UNPREFIXED |= dict.fromkeys(_COUNTS.split(), "{:,.0f}")
FORMATS = {
    prefix + name: pattern
    for name, pattern in _UNPREFIXED.items()
    for prefix in ("", "recorded ", "published ")
}

SEARCH = ["model", "subject", "method"]
ALL_SEARCHES = pd.concat([published.TABULAR, published.TEXT], ignore_index=True)
ALL_REPAIRS = pd.concat([published.RETRAINING, published.TEXT_RETRAINING], ignore_index=True)


def with_rates(runs: Runs) -> dict[str, pd.DataFrame]:
    return {
        source: frame.assign(found_per_second=frame["found"] / frame["cpu_seconds"])
        for source, frame in alike(runs, SEARCH).items()
    }


def searches(runs: Runs) -> pd.DataFrame:
    """A row for each model, subject and method: the first source in full, then the others."""
    (_, first), *others = with_rates(runs).items()
    table = spread(first, SEARCH, ["tests", "found", "ratio", "regions", "found_per_second"])
    table = table.drop(columns=[name + SPREAD for name in ("tests", "found", "found_per_second")])
    parts = {
        source: spread(frame, SEARCH, ["tests", "ratio", "regions"]).drop(
            columns=["tests" + SPREAD, "regions" + SPREAD]
        )
        for source, frame in others
    }
    parts[PUBLISHED] = ALL_SEARCHES[[*SEARCH, "found", "ratio"]]
    for source, part in parts.items():
        table = table.join(part.set_index(SEARCH).add_prefix(f"{source} "), on=SEARCH)
    return table


def models(runs: Runs) -> pd.DataFrame:
    """A row for each model and subject, with the recorded and the published beside it."""
    by = ["model", "subject"]
    (_, table), *others = alike(runs, by).items()
    parts = {source: frame.drop(columns="training_rows") for source, frame in others}
    accuracy = published.RETRAINING["accuracy_before"]
    parts[PUBLISHED] = published.RETRAINING[["subject"]].assign(model="mlp", accuracy=accuracy)
    for source, part in parts.items():
        table = table.join(part.set_index(by).add_prefix(f"{source} "), on=by)
    return table


def over_subjects(runs: Runs) -> dict[str, pd.DataFrame]:
    """For each source, model, arm and seed, the means over the subjects."""
    columns = ["tests", "early_ratio", "ratio", "regions", "queries"]
    return {
        source: frame.groupby(["model", "arm", "seed"], sort=False)[columns].mean().reset_index()
        for source, frame in alike(runs, ["model", "subject", "arm"]).items()
    }


def ablation(runs: Runs) -> pd.DataFrame:
    """A row for each model, arm and source."""
    columns = ["tests", "early_ratio", "ratio", "regions", "queries"]
    table = beside(over_subjects(runs), ["model", "arm"], columns)
    return table.drop(columns=["tests" + SPREAD, "queries" + SPREAD])


REPAIR = [
    *("ratio_before", "ratio_after", "regions_before", "regions_after"),
    *("left", "left_by_chance", "accuracy_before", "accuracy_after"),
]


def repairs(runs: Runs) -> pd.DataFrame:
    """A row for each subject and source."""
    *ours, (_, theirs) = alike({**runs, PUBLISHED: ALL_REPAIRS}, ["subject"]).items()
    columns = [name for name in REPAIR if name in ours[0][1]]
    table = beside(dict(ours), ["subject"], columns, theirs.dropna(axis=1, how="all"))
    steady = ("regions_before", "regions_after", "accuracy_before", "accuracy_after")
    return table.drop(columns=[name + SPREAD for name in steady])
