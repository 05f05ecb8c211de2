"""Obeying Stop during a call that never looks at a clock, such as scikit-learn's `fit`."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

from fairbench.core.configuration import configured, current_configuration
from fairbench.core.progress import Progress
from fairbench.core.run import Run, send, watching

T = TypeVar("T")

_POLL_SECONDS = 0.05


class Detached(Generic[T]):
    """A call on a thread of its own. Whoever waits for it can be stopped, and wait again later."""

    def __init__(self, call: Callable[[], T]) -> None:
        self._future: Future[T] = Future()
        self._cancelled = threading.Event()
        self._latest: Progress | None = None
        self._configuration = current_configuration()
        threading.Thread(target=self._work, args=[call], daemon=True).start()

    @property
    def failed(self) -> bool:
        """Whether the call has ended with an error."""
        return self._future.done() and self._future.exception() is not None

    def result(self) -> T:
        """The call's value or error, passing its progress on. Stop raises `Stopped`."""
        run, sent = Run(), None
        while not wait([self._future], _POLL_SECONDS).done:
            run.check()
            if (latest := self._latest) is not None and latest is not sent:
                send(sent := latest)
        return self._future.result()

    def cancel(self) -> None:
        """Press the call's own Stop, for one that does look at a clock. Its value is then void."""
        self._cancelled.set()

    def _work(self, call: Callable[[], T]) -> None:
        try:
            with (
                configured(self._configuration),
                watching(lambda progress: setattr(self, "_latest", progress), self._cancelled),
            ):
                self._future.set_result(call())
        except BaseException as error:
            self._future.set_exception(error)


def stoppable(call: Callable[[], T]) -> T:
    """`call()`, or `Stopped` as soon as Stop is pressed; the call then ends unobserved."""
    run = Run()
    if not run.has_stop_button:
        return call()
    run.check()
    detached = Detached(call)
    try:
        return detached.result()
    finally:
        detached.cancel()
