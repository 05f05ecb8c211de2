"""The exhibits' tables, from their runs."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fairbench.core.intervals import exact_interval
from fairbench.experiments.papers.dqn import published
from fairbench.experiments.papers.frames import Runs, beside, spread

OUR_READING = "our reading"
PAIR = ["table", "model"]

_MULTIPLES = {
    "ratio": "ratio",
    "found_per_second": "found per second",
    "found_per_query": "found per query",
    "regions_per_test": "regions per test",
}
_SHARES = ["accuracy", "ratio", "lowest", "highest"]
_WALKERS = {"dqn": "DQN", "staying walker": "staying", "random walker": "random"}
FORMATS = (
    dict.fromkeys([*_SHARES, *(f"{name}: ratio" for name in _WALKERS.values())], "{:.1%}")
    | dict.fromkeys(["tests", "found", "regions", "steps", "rows"], "{:,.0f}")
    | {f"{name}: regions": "{:,.0f}" for name in _WALKERS.values()}
    | {f"{name}, times": "{:.2g}" for name in _MULTIPLES.values()}
    | dict.fromkeys(["share", "lower", "upper", "variance"], "{:.2%}")
    | {"domain size": "{:.2e}"}
)


def measures(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs with the measures that follow from their counts."""
    runs = runs.rename(columns={"cpu_seconds": "seconds"})
    quotients = {
        "ratio": ("found", "tests"),
        "duplicates": ("refound", "steps"),
        "found_per_second": ("found", "seconds"),
        "found_per_query": ("found", "queries"),
        "regions_per_test": ("regions", "tests"),
    }
    known = {name: (a, b) for name, (a, b) in quotients.items() if a in runs and b in runs}
    return runs.assign(**{name: runs[a] / runs[b] for name, (a, b) in known.items()})


def at_the_end(runs: pd.DataFrame) -> pd.DataFrame:
    """The measures of each run, without the points on its way."""
    return measures(runs[runs["episode"] == runs["episode"].max()] if "episode" in runs else runs)


def tables(runs: Runs) -> pd.DataFrame:
    """Table I."""
    return beside(runs, ["table"], lambda frame: frame, published.TABLES)


def models(runs: Runs) -> pd.DataFrame:
    """Table II."""

    def summary(frame: pd.DataFrame) -> pd.DataFrame:
        lower, upper = exact_interval(frame["found"].to_numpy(), frame["tests"].to_numpy(), 0.95)
        share = frame["found"] / frame["tests"]
        return frame[[*PAIR, "accuracy"]].assign(share=share, lower=lower, upper=upper)

    return beside(runs, PAIR, summary, published.MODELS)


def method_table(theirs: pd.DataFrame) -> Callable[[Runs], pd.DataFrame]:
    """Table III, IV or V, given its published counts."""

    def table(runs: Runs) -> pd.DataFrame:
        columns = ["tests", "found", "ratio", "regions", "seconds", "found_per_second"]
        ends = {source: at_the_end(frame) for source, frame in runs.items()}
        both = beside(ends, PAIR, columns, measures(theirs))
        plain = ["tests_std", "found_std", "seconds_std", "found_per_second_std"]
        return both.drop(columns=plain).rename(columns={"found_per_second": "found per second"})

    return table


def published_runs() -> pd.DataFrame:
    """Tables III to V as published, in the form of the runs of `gains`."""
    parts = {"aequitas": published.AEQUITAS, "sg": published.SG, "dqn": published.DQN}
    return pd.concat([part.assign(method=name) for name, part in parts.items()], ignore_index=True)


def gains(runs: Runs) -> pd.DataFrame:
    """DQN's mean of each measure, over that of the better baseline."""

    def multiples(frame: pd.DataFrame) -> pd.DataFrame:
        frame = measures(frame)
        names = [name for name in _MULTIPLES if name in frame]
        means = frame.groupby(["method", *PAIR], sort=False)[names].mean()
        best = means.drop("dqn").groupby(PAIR, sort=False).max()
        times = means.xs("dqn") / best.replace(0, np.nan)
        return times.rename(columns=lambda name: f"{_MULTIPLES[name]}, times").reset_index()

    return beside(runs, PAIR, multiples, multiples(published_runs()))


def controls(runs: Runs) -> pd.DataFrame:
    """Each walker's ratio and regions, in a row for each model."""

    def wide(frame: pd.DataFrame) -> pd.DataFrame:
        frame = measures(frame)
        parts = [
            spread(frame[frame["method"] == method], PAIR, ["ratio", "regions"])
            .set_index(PAIR)
            .drop(columns="regions_std")
            .add_prefix(f"{name}: ")
            for method, name in _WALKERS.items()
        ]
        return pd.concat(parts, axis=1).reset_index()

    return beside(runs, PAIR, wide)


def starts(runs: Runs) -> pd.DataFrame:
    """Table VI."""

    def summary(frame: pd.DataFrame) -> pd.DataFrame:
        groups = measures(frame).groupby("steps")
        ratios = groups["ratio"].agg(ratio="mean", variance="var", lowest="min", highest="max")
        return ratios.join(groups[["tests", "regions"]].mean()).reset_index()

    return beside(runs, ["steps"], summary, published.STARTS.rename(columns={"mean": "ratio"}))


def choices(runs: Runs) -> pd.DataFrame:
    """Each choice's ratio and regions, and on how many seeds it beats our reading."""

    def summary(frame: pd.DataFrame) -> pd.DataFrame:
        ends = at_the_end(frame)
        table = spread(ends, ["choice"], ["ratio", "regions"]).set_index("choice")
        ratios = ends.pivot(index="seed", columns="choice", values="ratio")
        wins = ratios.gt(ratios[OUR_READING], axis=0).sum().drop(OUR_READING)
        table.insert(2, "higher", wins.map(lambda count: f"{count} of {len(ratios)}"))
        return table.join(ends.groupby("choice")[["found"]].mean()).reset_index()

    return beside(runs, ["choice"], summary)
