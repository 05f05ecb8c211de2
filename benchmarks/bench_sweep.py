"""A sweep of searches on two workers against one, and what a store costs."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

import fairbench as fb
from benchmarks.common import Row, race, subject

GRID = {"method": ["frontier", "expga", "aequitas", "themis"], "seed": range(6)}


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def run() -> Iterator[Row]:
    model, data = subject("census-encoded", "rf")

    def cell(method: str, seed: int) -> dict[str, int]:
        result = fb.search(model, data, method, max_queries=100_000, seed=seed)
        return {"found": result.found, "regions": result.regions}

    tables = []
    cold, warm = (timed(lambda: tables.append(fb.sweep(cell, GRID, n_jobs=2))) for _ in range(2))
    with threadpool_limits(1):
        one = timed(lambda: tables.append(fb.sweep(cell, GRID)))
    assert all(table.equals(tables[0]) and "error" not in table for table in tables)
    for name, two in (("starting the workers included", cold), ("workers running", warm)):
        yield {
            "measure": f"{len(tables[0])} searches, one worker / two, {name}",
            "value": one / two,
            "at_least": 1.6,
            "detail": f"{one:.1f} s against {two:.1f} s",
        }

    with tempfile.TemporaryDirectory() as folder:
        store = fb.Store(Path(folder) / "runs.db")
        model, data = subject("adult", "lr")
        result = fb.search(model, data, max_tests=200_000)
        id = store.save(result)
        megabytes = store.path.stat().st_size / 1e6
        seconds = race(lambda: store.save(result), lambda: store.load(id), repeats=1)
    for name, own in zip(("saving", "loading"), seconds, strict=True):
        yield {
            "measure": f"{name} a search / running it",
            "value": own / result.seconds,
            "detail": f"{result.found:,} pairs, {megabytes:.0f} MB, {own:.2f} s",
        }
