"""`certify` on Adult by sex: how close its bounds get, and how soon; and on many columns."""

import resource
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import fairbench as fb
from benchmarks.common import Row, race, subject


def run() -> Iterator[Row]:
    for kind, width, seconds in (("dt", 0, 2), ("lr", 0.001, 2), ("gb", 0.05, 60), ("rf", 1, 10)):
        model, data = subject("adult", kind)
        result = fb.certify(model, data, max_seconds=max(seconds, 10))
        detail = f"{result.lower:.5f} to {result.upper:.5f}"
        if result.interval:
            detail += "; sampled: {:.4f} to {:.4f}".format(*result.interval)
        gap = {"value": result.upper - result.lower, "detail": detail}
        target = {"at_most": width} if width < 1 else {}
        yield {"measure": f"Width of the bounds, {kind}"} | gap | target
        yield _timed(kind, model, data, result) | ({"at_most": 2} if seconds == 2 else {})
        if kind == "gb":
            yield {"measure": "The same width, against the aim", "at_most": 0.01} | gap
            yield {"measure": "Its lower bound", "value": result.lower, "at_least": 1 / result.size}
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
            yield {"measure": "The process's peak so far, MB", "value": megabytes, "at_most": 2000}
    roles = {"protected": "sex", "target": data.target, "ignore": data.ignore}
    blind = fb.train(fb.Dataset(data.frame.assign(sex="Male"), **roles), "rf")
    proof = fb.certify(blind, data)
    yield _timed(f"a forest blind to sex, upper bound {proof.upper:g}", blind, data, proof)
    before, after = race(*(partial(fb.certify, *_linear(count)) for count in (10, 100)), repeats=3)
    detail = f"{before:.2f} s, then {after:.2f} s"
    yield {"measure": "lr, 10x columns", "value": after / before, "at_most": 12, "detail": detail}


def _linear(columns: int) -> tuple[Any, fb.Dataset]:
    """A logistic regression in which each of so many columns of 20 levels matters."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(20, size=(5000, columns))).add_prefix("x")
    merit = (frame - 10) @ rng.normal(size=columns) * 2 / columns**0.5 + rng.normal(0, 8, 5000)
    frame["sex"] = rng.integers(2, size=5000)
    data = fb.Dataset(frame.assign(y=merit + 3 * frame["sex"] > 0), target="y", protected="sex")
    return fb.train(data, "lr"), data


def _timed(name: str, model: Any, data: fb.Dataset, result: Any) -> Row:
    rows = data.space.decode(data.space.sample(10_000, np.random.default_rng(0)))
    (predict,) = race(lambda: model.predict(rows), repeats=3)
    detail = f"as long as predicting {result.seconds / predict * len(rows):,.0f} rows"
    return {"measure": f"Seconds, {name}", "value": result.seconds, "detail": detail}
