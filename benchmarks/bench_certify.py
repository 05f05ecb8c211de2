"""`certify` on Adult by sex: how close its bounds get, and how soon; and on many columns."""

import resource
import sys
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import fairbench as fb
from benchmarks.common import Row, race, subject
from fairbench.core.progress import Progress
from fairbench.core.run import watching


def run() -> Iterator[Row]:
    for kind, width in (("dt", 0), ("lr", 0.001)):
        model, data = subject("adult", kind)
        result = fb.certify(model, data)
        yield _width(kind, result) | {"at_most": width}
        yield _timed(kind, model, data, result) | {"at_most": 2}
    yield from ensembles()
    roles = {"protected": "sex", "target": data.target, "ignore": data.ignore}
    blind = fb.train(fb.Dataset(data.frame.assign(sex="Male"), **roles), "rf")
    proof = fb.certify(blind, data)
    yield _timed(f"a forest blind to sex, upper bound {proof.upper:g}", blind, data, proof)
    before, after = race(*(partial(fb.certify, *_linear(count)) for count in (10, 100)), repeats=3)
    detail = f"{before:.2f} s, then {after:.2f} s"
    yield {"measure": "lr, 10x columns", "value": after / before, "at_most": 12, "detail": detail}


def ensembles() -> Iterator[Row]:
    """The bounds after so many CPU seconds, with the kernels compiled."""
    boosted, data = subject("adult", "gb")
    rows = data.split()[0]
    forest = fb.train(rows, "rf", n_estimators=50, max_depth=8)
    _within(boosted, data, "space", 600, close=0.03)
    for name, model, population, seconds in (
        ("100 boosted trees of depth 3", boosted, "space", 60),
        ("100 boosted trees of depth 3", boosted, "pooled", 5),
        ("50 trees of depth 8", forest, "space", 60),
        ("50 trees of depth 8", forest, "pooled", 10),
    ):
        row = _width(
            f"{name}, {population}, {seconds} s", _within(model, data, population, seconds)
        )
        yield row | ({"at_most": 0.003} if model is boosted and seconds == 60 else {})
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    yield {"measure": "The process's peak so far, MB", "value": megabytes, "at_most": 2000}


def _within(model: Any, data: fb.Dataset, population: str, seconds: float, close: float = 0) -> Any:
    """The certificate after so many CPU seconds, or once its bounds are so `close`."""
    stop, end = threading.Event(), time.process_time() + seconds

    def listen(progress: Progress) -> None:
        width = progress.counts.get("upper", 1) - progress.counts.get("lower", 0)
        if time.process_time() > end or width < close:
            stop.set()

    with watching(listen, stop):
        return fb.certify(model, data, population=population, max_seconds=None)


def _width(name: str, result: Any) -> Row:
    detail = f"{result.lower:.5f} to {result.upper:.5f}"
    if result.interval:
        detail += "; sampled: {:.4f} to {:.4f}".format(*result.interval)
    return {"measure": f"Width, {name}", "value": result.upper - result.lower, "detail": detail}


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
