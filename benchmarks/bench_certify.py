"""`certify` on Adult by sex: how close its bounds get, and how soon."""

import resource
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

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


def _timed(name: str, model: Any, data: fb.Dataset, result: Any) -> Row:
    rows = data.space.decode(data.space.sample(10_000, np.random.default_rng(0)))
    (predict,) = race(lambda: model.predict(rows), repeats=3)
    detail = f"as long as predicting {result.seconds / predict * len(rows):,.0f} rows"
    return {"measure": f"Seconds, {name}", "value": result.seconds, "detail": detail}
