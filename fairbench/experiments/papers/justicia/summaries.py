"""The tables of Justicia's exhibits, made from their runs."""

from itertools import product

import numpy as np
import pandas as pd

from fairbench.experiments.papers.frames import (
    PUBLISHED,
    SPREAD,
    Runs,
    alike,
    beside,
    matching,
    spread,
)
from fairbench.experiments.papers.justicia import published

VERIFIERS = {"cond": "Justicia", "FairSquare": "FairSquare", "VeriFair": "VeriFair"}
ENCODINGS = ("learn", "enum", "cond")
ALGORITHMS = ("original", "RW", "OP")
CASE = ["model", "table", "protected"]
BEFORE_AND_AFTER = [f"{metric} {name}" for metric in ("DI", "SP", "EO") for name in ALGORITHMS]
STABILITY = [f"{metric} {kind}" for kind in ("spread", "error") for metric in ("DI", "SP")]

_CELL = ["table", "model"]


def _by_variant(runs: pd.DataFrame, value: str) -> pd.DataFrame:
    """For each table and model, the mean and spread of `value` in a column for each variant."""
    wide = runs.set_index([*_CELL, "fold", "variant"])[value].unstack()
    folds = runs[[*_CELL, "fold"]].drop_duplicates().join(wide, on=[*_CELL, "fold"])
    return spread(folds, _CELL, list(runs["variant"].unique()))


def accuracy(runs: Runs) -> pd.DataFrame:
    return beside(
        runs, ["verifier"], ["DI", "SP", "DI error", "SP error"], published.ACCURACY
    ).drop(columns=[f"DI error{SPREAD}", f"SP error{SPREAD}"])


def populations(runs: Runs) -> pd.DataFrame:
    return beside(alike(runs, _CELL), _CELL, lambda frame: _by_variant(frame, "DI"))


def _seconds(runs: pd.DataFrame) -> pd.DataFrame:
    runs = runs.assign(variant=runs["variant"].map(VERIFIERS), cut=runs["stopped_by"] != "done")
    table = _by_variant(runs, "seconds")
    counts = runs.groupby([*_CELL, "variant"])["cut"].agg(["sum", "size"])
    table["cut short"] = [
        ", ".join(
            f"{name} ({cut} of {size})"
            for name, cut, size in counts.loc[cell].itertuples(name=None)
            if cut
        )
        or "none"
        for cell in table[_CELL].itertuples(index=False, name=None)
    ]
    return table


def scalability(runs: Runs) -> pd.DataFrame:
    theirs = matching(runs, _CELL, published.SCALABILITY)
    theirs["cut short"] = np.where(theirs["FairSquare"].isna(), "FairSquare", "none")
    return beside(alike(runs, _CELL), _CELL, _seconds, theirs)


def equal_width(runs: Runs) -> pd.DataFrame:
    return beside(alike(runs, _CELL), _CELL, _seconds)


def compound_groups(runs: Runs) -> pd.DataFrame:
    keys = ["variant", "protected"]
    theirs = matching(runs, keys, published.COMPOUND_GROUPS)
    table = beside(alike(runs, keys), keys, ["groups", "DI", "SP"], theirs)
    return table.drop(columns=f"groups{SPREAD}")


def encodings(runs: Runs) -> pd.DataFrame:
    keys = ["protected"]
    theirs = matching(runs, keys, published.ENCODINGS)
    table = beside(alike(runs, keys), keys, ["groups", *ENCODINGS], theirs)
    table["enum / learn"] = table["enum"] / table["learn"]
    return table.drop(columns=f"groups{SPREAD}")


def case_name(model: str, table: str, protected: str) -> str:
    return f"{model}, {table} by {protected}"


def _before_and_after(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each case, with the mean of each metric after each algorithm."""
    means = runs.groupby([*CASE, "algorithm"])[["DI", "SP", "EO"]].mean().unstack()
    means.columns = [" ".join(names) for names in means.columns]
    table = runs[CASE].drop_duplicates().join(means[BEFORE_AND_AFTER], on=CASE)
    names = [case_name(*case) for case in table[CASE].itertuples(index=False)]
    return table.drop(columns=CASE).assign(case=names)


def algorithms(runs: Runs) -> pd.DataFrame:
    theirs = _before_and_after(matching(runs, CASE, published.ALGORITHMS))
    return beside(
        alike(runs, CASE),
        ["case"],
        lambda frame: _before_and_after(frame[frame["variant"] == "cond"]),
        theirs,
    )


def improved_cases(runs: pd.DataFrame) -> dict[str, int]:
    """For each algorithm and metric, the cases in which it beats the original model."""
    table = _before_and_after(runs).round(2)
    counts = {"cases": len(table)}
    for name, (metric, sign) in product(ALGORITHMS[1:], [("DI", 1), ("SP", -1), ("EO", -1)]):
        gain = sign * (table[f"{metric} {name}"] - table[f"{metric} original"])
        counts[f"{name} on {metric}"] = int((gain > 0).sum())
    return counts


def improvements(runs: Runs) -> pd.DataFrame:
    def counts(frame: pd.DataFrame) -> pd.DataFrame:
        parts = frame.groupby("variant", sort=False)
        return pd.DataFrame([{"variant": name} | improved_cases(part) for name, part in parts])

    theirs = matching(runs, CASE, published.ALGORITHMS).assign(variant="not stated")
    return beside({**alike(runs, CASE), PUBLISHED: theirs}, ["variant"], counts)


def stability(runs: pd.DataFrame) -> pd.DataFrame:
    """For each variant and fraction: the spread over samples, and the error from the full count."""
    whole = runs["fraction"] == 1
    truth = runs[whole & (runs["variant"] == "counting")][["DI", "SP"]].iloc[0]
    samples = runs[~whole].set_index(["variant", "fraction"])[["DI", "SP"]]
    by = {"level": ["variant", "fraction"], "sort": False}
    spreads = samples.groupby(**by).std().add_suffix(" spread")
    errors = (((samples - truth) ** 2).groupby(**by).mean() ** 0.5).add_suffix(" error")
    return spreads.join(errors).reset_index()


def robustness(runs: Runs) -> pd.DataFrame:
    def smallest(frame: pd.DataFrame) -> pd.DataFrame:
        table = stability(frame)
        return table[table["fraction"] == table["fraction"].min()]

    return beside(runs, ["variant"], smallest)
