"""`flips` and `verify` on a table of 50 columns, at 100,000 and at 1,000,000 rows.

Each size runs in a process of its own, so that the peak memory is its own: the user's frame, the
Dataset and both calls. Times are CPU seconds.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import fairbench as fb
from benchmarks.common import Row

SIZES = 100_000, 1_000_000


def table(rows: int) -> pd.DataFrame:
    """20 columns of floats, 20 of integers, 8 of text, a protected one and the target."""
    rng = np.random.default_rng(0)

    def text(*values: str) -> pd.Series:
        return pd.Series(values).take(rng.integers(len(values), size=rows)).reset_index(drop=True)

    columns = {f"x{n}": rng.normal(size=rows) for n in range(20)}
    columns |= {f"k{n}": rng.integers(100, size=rows) for n in range(20)}
    columns |= {f"c{n}": text("north", "east", "south", "west") for n in range(8)}
    frame = pd.DataFrame(columns | {"sex": text("F", "M")}, copy=False)
    merit = frame["x0"] + frame["k0"] / 50 + (frame["sex"] == "M") / 2 + rng.normal(size=rows)
    return frame.assign(approved=(merit > 1) * 1)


def measure(rows: int) -> dict[str, float]:
    roles = {"protected": "sex", "target": "approved"}
    small = fb.Dataset(table(5000), **roles)
    model = fb.train(small, "lr")
    fb.flips(model, small), fb.verify(model, small)  # libraries load on first use
    frame, figures = table(rows), {}
    start = time.process_time()
    data = fb.Dataset(frame, **roles)
    figures["Dataset"] = time.process_time() - start
    for name, call in (("flips", fb.flips), ("verify", fb.verify)):
        vars(data).pop("hash", None)  # each call pays for the table's fingerprint
        start = time.process_time()
        result = call(model, data, max_seconds=None)
        figures[name] = time.process_time() - start
        assert result.stopped_by == "done"
    unit = 1 if sys.platform == "darwin" else 1024
    return figures | {"bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit}


def run() -> Iterator[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as one:
        small, large = one.map(measure, SIZES)
    for name in ("Dataset", "flips", "verify"):
        yield {
            "measure": f"{name}: time of 1,000,000 rows over that of 100,000",
            "value": large[name] / small[name],
            "detail": f"{large[name]:.2f} s and {small[name]:.2f} s",
        } | ({} if name == "Dataset" else {"at_most": 12})
    yield {
        "measure": "Peak memory at 1,000,000 rows, GB",
        "value": large["bytes"] / 1e9,
        "at_most": 4,
        "detail": f"{small['bytes'] / 1e9:.2f} GB at 100,000",
    }
