"""What the papers' cells share."""

import time
from collections.abc import Callable
from typing import TypeVar

import fairbench as fb

T = TypeVar("T")
Rows = TypeVar("Rows", fb.Dataset, fb.text.Corpus)


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """What a call returns, and the CPU seconds that it took.

    Windows' CPU clock ticks every 16 ms. A call that it misses counts with its elapsed time.
    """
    start, elapsed = time.process_time(), time.perf_counter()
    value = call()
    return value, time.process_time() - start or time.perf_counter() - elapsed


def sampled(data: Rows, rows: int | None) -> Rows:
    """A sample of so many rows or texts; or all of them, if there are no more."""
    return data if rows is None or rows >= len(data) else data.split(rows / len(data))[1]
