"""The causes of a gap: how often the intervals hold the truth, and what the calls cost."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

import fairbench as fb
from benchmarks.common import Row

_TABLES = 200
# The groups' sizes, and where the model decides: it favors about half, or a few in a hundred.
_SETTINGS = (((1000, 1000), 0.5), ((30, 1000), 0.5), ((300, 300), 2.5))
# The protected group b lives in the north less often, and the model favors the north and a.
_NORTH, _BONUS = {"a": 0.7, "b": 0.3}, {"a": 0.4, "b": 0.0}


def run() -> Iterator[Row]:
    yield from _costs()
    yield from _planted()
    for sizes, cut in _SETTINGS:
        found = pd.DataFrame([_covered(sizes, cut, seed) for seed in range(_TABLES)])
        for name, share in found.mean().items():
            detail = f"{_TABLES} tables with groups of {sizes} rows, deciding at {cut}"
            yield {"measure": f"Coverage of {name}", "value": share, "detail": detail}


def _table(sizes: tuple[int, int], seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([seed, *sizes])
    frame = pd.DataFrame({"g": np.repeat(["b", "a"], sizes), "merit": rng.normal(size=sum(sizes))})
    return frame.assign(north=rng.random(len(frame)) < frame["g"].map(_NORTH))


def _covered(sizes: tuple[int, int], cut: float, seed: int) -> dict[str, bool]:
    def score(rows: pd.DataFrame) -> Any:
        return norm.cdf(rows["merit"] + rows["north"] + rows["g"].map(_BONUS) - cut)

    def rate(north_as: str, bonus_as: str) -> float:
        lives = np.array([1 - _NORTH[north_as], _NORTH[north_as]])
        return float(lives @ norm.sf(cut - np.arange(2) - _BONUS[bonus_as]))

    frame = _table(sizes, seed)
    frame["y"] = (np.random.default_rng(seed).random(len(frame)) < score(frame)).astype(int)
    data = fb.Dataset(frame, protected="g", target="y", favorable=1)
    model = fb.Model(score, data, threshold=0.5, classes=[0, 1])
    north = (rate("a", "a") - rate("b", "a") + rate("a", "b") - rate("b", "b")) / 2
    gap = fb.explain_gap(model, data, between=["a", "b"], walks=4000, seed=seed)
    parts = gap.contributions.set_index("column")
    direct = rate("b", "b") - rate("b", "a")
    exact, cut_up = (
        fb.verify(model, data, controls=controls, reference="a", seed=seed)
        for controls in ("north", ["north", "merit"])
    )
    # By quadrature: the AUC of b's scores, of which the labels are draws.
    x = np.linspace(-7, 8, 3001)
    density = (1 - _NORTH["b"]) * norm.pdf(x) + _NORTH["b"] * norm.pdf(x - 1)
    good, bad = (d / d.sum() for d in (density * norm.cdf(x - cut), density * norm.sf(x - cut)))
    scores = exact.scores.loc["b"] if exact.scores is not None else {}
    ends = ["lower", "upper"]
    assert exact.controlled is not None
    assert cut_up.controlled is not None
    truths = {
        "a proxy's part": (north, parts.loc["north", ends]),
        "an innocent column's part": (0, parts.loc["merit", ends]),
        "a gap with a category controlled": (direct, exact.controlled.loc["b", ends]),
        "a gap with a number controlled too": (direct, cut_up.controlled.loc["b", ends]),
        "the AUC": (good @ (bad.cumsum() - bad / 2), [scores[f"auc_{end}"] for end in ends]),
        "the calibration gap": (0, [scores[f"calibration_gap_{end}"] for end in ends]),
    }
    # An undefined interval claims nothing.
    return {name: not (t < low or t > high) for name, (t, (low, high)) in truths.items()}


def _planted() -> Iterator[Row]:
    """Adult, with a made-up column that agrees with sex in nine rows of ten and takes its place."""
    adult, first = fb.load("adult", protected="sex"), []
    frame = adult.frame.drop(columns=["relationship", "marital-status"])
    for seed, kind in enumerate(["lr", "dt", "lr", "dt", "lr"]):
        noise = np.random.default_rng(seed).random(len(frame)) < 0.1
        planted = frame.assign(club=(frame["sex"] == "Male") ^ noise)
        roles: dict[str, Any] = {"target": adult.target, "favorable": ">50K"}
        train, _ = fb.Dataset(planted, protected="race", ignore="sex", **roles).split(seed=seed)
        _, test = fb.Dataset(planted, protected="sex", **roles).split(seed=seed)
        parts = fb.explain_gap(fb.train(train, kind), test).contributions
        first.append(parts["column"][0] == "club")
    yield {
        "measure": "Splits of 5 in which a planted proxy is first",
        "value": sum(first),
        "at_least": 5,
    }


def _costs() -> Iterator[Row]:
    train, test = fb.load("adult", protected="sex").split()
    model = fb.train(train, "lr")
    calls: dict[str, Callable[[], Any]] = {
        "predict": lambda: model.predict(test.features),
        "verify": lambda: fb.verify(model, test),
        "verify with controls": lambda: fb.verify(model, test, controls=["age", "education"]),
        "explain_gap": lambda: fb.explain_gap(model, test),
    }
    for name, call in calls.items():
        call()
        start = time.process_time()
        call()
        yield {"measure": f"CPU seconds on Adult: {name}", "value": time.process_time() - start}
