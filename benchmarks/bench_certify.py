"""`certify` on Adult by sex: its bounds, its time, and that time in the model's own predictions."""

import resource
import sys
import time
from collections.abc import Iterator

import numpy as np

import fairbench as fb
from benchmarks.common import Row, race, subject


def run() -> Iterator[Row]:
    for kind, seconds in (("dt", 60), ("lr", 60), ("gb", 60), ("rf", 10), ("blind rf", 10)):
        model, data = subject("adult", kind.removeprefix("blind "))
        if kind == "blind rf":
            roles = {"protected": "sex", "target": data.target, "ignore": data.ignore}
            model = fb.train(fb.Dataset(data.frame.assign(sex="Male"), **roles), "rf")
        rows = data.space.decode(data.space.sample(10_000, np.random.default_rng(0)))
        (predict,) = race(lambda model=model, rows=rows: model.predict(rows), repeats=3)
        start = time.process_time()
        result = fb.certify(model, data, max_seconds=seconds)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        yield {
            "model": kind,
            "lower": result.lower,
            "upper": result.upper,
            "estimate": result.estimate,
            "seconds": result.seconds,
            "CPU seconds": time.process_time() - start,
            "as long as predicting rows": round(result.seconds / predict * len(rows)),
            "process peak, MB": peak // (2**20 if sys.platform == "darwin" else 2**10),
        }
