"""Progress and stopping, without an argument for them on every call.

A front-end wraps a call in `watching`; whatever runs inside it, on that thread, calls `report`
and asks a `Clock` whether to go on.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from fairbench.core.errors import check_number


@dataclass(frozen=True)
class Progress:
    """One report: the stage's name, the share of it that is done, and its counts so far.

    `table` gives the rows so far of work that comes in rounds, such as episodes or a sweep's
    cells. Only the listener may call it, before it returns.
    """

    stage: str
    fraction: float | None = None
    counts: Mapping[str, float] = field(default_factory=dict)
    table: Callable[[], Any] | None = None


Listener = Callable[[Progress], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


@contextmanager
def watching(
    listener: Listener | None = None, stop: threading.Event | None = None
) -> Iterator[None]:
    """Send the progress of the calls inside to `listener`, and end them once `stop` is set."""
    tokens = _listener.set(listener), _stop.set(stop)
    try:
        yield
    finally:
        _listener.reset(tokens[0])
        _stop.reset(tokens[1])


def report(stage: str, fraction: float | None = None, **counts: float) -> None:
    """Tell the listener, if there is one. Listeners thin out reports that come too often."""
    listener = _listener.get()
    if listener is not None:
        listener(Progress(stage, fraction, counts))


def send(progress: Progress) -> None:
    """`report`, for a report that is already made."""
    if (listener := _listener.get()) is not None:
        listener(progress)


class Clock:
    """The time since a call began, and whether the call has to end."""

    def __init__(self, max_seconds: float | None = None) -> None:
        if max_seconds is not None:
            check_number("max_seconds", max_seconds, 0, strict=True)
        self.limit = max_seconds
        self._start = time.perf_counter()
        self._stop = _stop.get()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start

    @property
    def remaining(self) -> float:
        return (self.limit or math.inf) - self.seconds

    def ended(self) -> Literal["user", "time"] | None:
        """Why the call has to end now, or None to go on."""
        if self._stop is not None and self._stop.is_set():
            return "user"
        return "time" if self.remaining <= 0 else None
