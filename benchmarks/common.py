"""The tables, models and stopwatch that the benchmarks share."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import fairbench as fb

Row = dict[str, Any]


@functools.cache
def subject(table: str, kind: str) -> tuple[Any, fb.Dataset]:
    """A default model trained on 70% of a table, and the whole table, by sex (bank: by age)."""
    data = fb.load(table, protected=None if table.startswith("bank") else "sex")
    return fb.train(data.split()[0], kind), data


def race(*calls: Callable[[], object], repeats: int = 7) -> list[float]:
    """Each call's median seconds. They take turns, after one turn to warm up."""
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(repeats + 1):
        for call, own in zip(calls, seconds, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in seconds]
