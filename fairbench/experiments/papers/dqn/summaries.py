"""The exhibits' tables, from their runs."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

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
_INTERVAL = "95% interval"
_SHARES = ["accuracy", "ratio", "lowest", "highest"]
_WALKERS = {"dqn": "DQN", "staying walker": "staying", "random walker": "random"}
FORMATS = (
    dict.fromkeys([*_SHARES, *(f"{name}: ratio" for name in _WALKERS.values())], "{:.1%}")
    | dict.fromkeys(["tests", "found", "regions", "steps", "rows"], "{:,.0f}")
    | {f"{name}: regions": "{:,.0f}" for name in _WALKERS.values()}
    | {f"{name}, times": "{:.2f}" for name in _MULTIPLES.values()}
    | dict.fromkeys(["share", "lower", "upper", "variance"], "{:.2%}")
    | dict.fromkeys(["change", "staying: lead"], "{:+.1%}")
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


def margin(values: pd.Series) -> float:
    """Half the width of Student's 95% interval for the mean. NaN for a single value."""
    return float(stats.t.ppf(0.975, len(values) - 1) * values.sem())


def _interval(low: float, high: float, pattern: str) -> str:
    return "too few seeds" if np.isnan(low) else f"{pattern} to {pattern}".format(low, high)


def _change(ratios: pd.Series, reference: pd.Series) -> dict[str, object]:
    """The mean change of a ratio, seed by seed, since equal seeds start alike."""
    changes = ratios - reference
    mean, half = changes.mean(), margin(changes)
    return {"change": mean, _INTERVAL: _interval(mean - half, mean + half, "{:+.1%}")}


def _multiple_interval(ours: pd.Series, theirs: pd.Series) -> str:
    """Welch's interval for the logarithm of one mean over another, by the delta method."""
    if not (ours.mean() and theirs.mean()):
        return "none found"
    one, other = (values / values.mean() for values in (ours, theirs))
    if min(len(one), len(other)) < 2:
        return _interval(np.nan, np.nan, "")
    parts, freedom = np.array([one.sem(), other.sem()]) ** 2, np.array([len(one), len(other)]) - 1
    with np.errstate(invalid="ignore"):
        half = (
            stats.t.ppf(0.975, parts.sum() ** 2 / (parts**2 / freedom).sum()) * parts.sum() ** 0.5
        )
    low, high = ours.mean() / theirs.mean() * np.exp([-half, half])
    return _interval(low, high, "{:.2f}")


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


def multiples(runs: pd.DataFrame) -> pd.DataFrame:
    """DQN's mean of each measure, over that of the better baseline."""
    runs = measures(runs)
    names = [name for name in _MULTIPLES if name in runs]
    means = runs.groupby(["method", *PAIR], sort=False)[names].mean()
    best = means.drop("dqn").groupby(PAIR, sort=False).max()
    times = (means.xs("dqn") / best.replace(0, np.nan)).reindex(best.index)
    intervals = []
    for _, rows in runs.groupby(PAIR, sort=False):
        ratios = dict(list(rows.groupby("method")["ratio"]))
        ours = ratios.pop("dqn")
        intervals.append(_multiple_interval(ours, max(ratios.values(), key=pd.Series.mean)))
    times.insert(1, _INTERVAL, intervals)
    return times.rename(
        columns={k: f"{name}, times" for k, name in _MULTIPLES.items()}
    ).reset_index()


def gains(runs: Runs) -> pd.DataFrame:
    """Table V's multiples."""
    return beside(runs, PAIR, multiples, published.MULTIPLES)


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
        table = pd.concat(parts, axis=1).reset_index()
        ratios = frame.pivot(index=[*PAIR, "seed"], columns="method", values="ratio")
        pairs = (ratios.xs(tuple(pair)) for pair in table[PAIR].to_numpy())
        leads = pd.DataFrame(_change(pair["staying walker"], pair["dqn"]) for pair in pairs)
        return table.join(leads.rename(columns={"change": "staying: lead"}))

    return beside(runs, PAIR, wide)


def starts(runs: Runs) -> pd.DataFrame:
    """Table VI."""

    def summary(frame: pd.DataFrame) -> pd.DataFrame:
        groups = measures(frame).groupby("steps")
        ratios = groups["ratio"].agg(ratio="mean", variance="var", lowest="min", highest="max")
        return ratios.join(groups[["tests", "regions"]].mean()).reset_index()

    return beside(runs, ["steps"], summary, published.STARTS.rename(columns={"mean": "ratio"}))


def choices(runs: Runs) -> pd.DataFrame:
    """Each choice's ratio and regions, and its change from our reading."""
    return _against_the_first(runs, "choice", ["regions"])


def delays(runs: Runs) -> pd.DataFrame:
    """Each delay's ratio, regions and seconds, and its change from the first."""
    return _against_the_first(runs, "delay", ["regions", "seconds"]).drop(columns="seconds_std")


def _against_the_first(runs: Runs, arm: str, columns: list[str]) -> pd.DataFrame:
    def summary(frame: pd.DataFrame) -> pd.DataFrame:
        ends = at_the_end(frame)
        table = spread(ends, [arm], ["ratio"])
        ratios = ends.pivot(index="seed", columns=arm, values="ratio")
        first, *others = table[arm]
        changes = [{_INTERVAL: "none"}, *(_change(ratios[a], ratios[first]) for a in others)]
        table = table.join(pd.DataFrame(changes, columns=["change", _INTERVAL]))
        return table.merge(spread(ends, [arm], columns))

    return beside(runs, [arm], summary)
