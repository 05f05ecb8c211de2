"""How many rows to hand a model at once."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fairbench.core.run import Run, allowance

_PROMPT_SECONDS = 0.3
_MOST_CELLS = 2**21


class Pacer:
    """Batches large enough to be fast, and short enough for a time limit or Stop to be obeyed.

    The size grows while calls are quick, or while most of their time is the model's fixed cost.
    It keeps to the model's own batch size, and to the queries that are left.
    """

    def __init__(self, run: Run, columns: int, first: int = 64) -> None:
        self._run = run
        self._most = max(_MOST_CELLS // columns, 1)
        self._size = min(first, self._most)
        self._quickest = math.inf
        self._rate = math.inf

    @property
    def rows(self) -> int:
        """The size of the next batch."""
        in_time = self._rate * max(self._run.remaining, self._quickest)
        return max(int(min(self._size, in_time, allowance().rows)), 1)

    @contextmanager
    def timing(self, rows: int) -> Iterator[None]:
        """Learn from a model call on so many rows."""
        start = time.perf_counter()
        yield
        seconds = max(time.perf_counter() - start, 1e-9)
        self._quickest = min(self._quickest, seconds)
        if 2 * rows <= self._size:
            return
        self._rate = rows / seconds
        if seconds < _PROMPT_SECONDS / 4:
            self._size = min(self._size * 8, self._most)
        elif seconds < max(_PROMPT_SECONDS, 1.5 * self._quickest):
            self._size = min(self._size * 2, self._most)
