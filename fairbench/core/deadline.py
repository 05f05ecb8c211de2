"""Giving up on a user's function that does not return.

Python cannot end such a call. So it runs on a daemon thread, which is left behind.
"""

import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

from fairbench.core.configuration import configured, current_configuration
from fairbench.core.run import Run, Stopped

T = TypeVar("T")

GRACE_SECONDS = 2.0  # that calls may still take once their run has ended
_POLL_SECONDS = 0.05


class Deadline:
    """Makes calls one after the other on one thread, and waits for them until a run has ended.

    Attributes:
        missed: whether a call was given up.
    """

    def __init__(self, run: Run) -> None:
        self.missed = False
        self._run, self._give_up_at = run, math.inf
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._works_there: bool | None = None

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Hold each `in_time` inside to this deadline."""
        token = _deadline.set(self)
        try:
            threading.Thread(target=self._work, args=[current_configuration()], daemon=True).start()
            yield
        finally:
            self._calls.put(None)
            _deadline.reset(token)

    def call(self, call: Callable[[], T]) -> T:
        """`call()`, or `Stopped` if it is given up."""
        if self._works_there is None:
            # What is tied to its thread, as a sqlite3 connection is, fails at once on another.
            try:
                value = self._wait_for(call)
            except Exception:
                value, self._works_there = call(), False
            else:
                self._works_there = True
            return value
        return self._wait_for(call) if self._works_there else call()

    def _wait_for(self, call: Callable[[], T]) -> T:
        future, context = Future[T](), contextvars.copy_context()
        context.run(_deadline.set, None)  # a call inside this one would wait for itself
        self._calls.put((lambda: context.run(call), future))
        try:
            while not wait([future], _POLL_SECONDS).done:
                if reason := self._run.ended():
                    self._give_up_at = min(self._give_up_at, time.monotonic() + GRACE_SECONDS)
                    if time.monotonic() >= self._give_up_at:
                        self.missed = True
                        raise Stopped(reason)
        finally:
            future.cancel()  # if it has not begun, it never will
        return future.result()

    def _work(self, configuration: dict[str, Any]) -> None:
        with configured(configuration):
            for call, future in iter(self._calls.get, None):
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(call())
                    except BaseException as error:
                        future.set_exception(error)


_deadline = contextvars.ContextVar[Deadline | None]("deadline", default=None)


def in_time(call: Callable[[], T]) -> T:
    """`call()`. Where a `Deadline` is applied, one that outlasts it raises `Stopped`."""
    deadline = _deadline.get()
    return call() if deadline is None else deadline.call(call)
