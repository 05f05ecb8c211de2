"""The run context: what a call may spend, Stop, progress, and keeping what the call reached.

A kernel that can take long has this shape:

>>> @long_call("counting")
... def count(rows, max_seconds=None):
...     run, done = Run(max_seconds), 0
...     with run.until_failed():
...         while done < rows:
...             run.check()
...             report("counting", done / rows)
...             done += 1
...     return run.finish(lambda: (done, run.stopped_by or "done"))
>>> count(3)
(3, 'done')

Progress and Stop need no arguments. A front-end wraps the call in `watching`, and every run inside
it, on that thread, then reports to its listener and obeys its Stop:

>>> stop = threading.Event()
>>> with watching(lambda progress: stop.set(), stop):
...     count(3)
(1, 'user')
"""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, TypeVar

from fairbench.core.budget import Budget
from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.core.progress import Listener, Progress, ProgressBar

StoppedBy = Literal["done", "tests", "queries", "time", "stall", "user"]
T = TypeVar("T")


class Stopped(KeyboardInterrupt):
    """Leaves work that has to end, from however deep, for the nearest `Run.until_stopped`.

    To the code in between it is Ctrl-C, so that no `except Exception` swallows it.
    """

    def __init__(self, reason: StoppedBy = "user") -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass
class _Stop:
    """What all runs of one call share, so that none goes on after another was stopped."""

    button: threading.Event | None = None
    ctrl_c: bool = False
    untimed: float = 0.0  # the seconds spent `off_the_clock`


class Limits(Protocol):
    """What a model says about being asked. `samples` is the queries that one input takes."""

    @property
    def max_queries(self) -> int | None: ...
    @property
    def batch_size(self) -> int | None: ...
    @property
    def samples(self) -> int: ...


class Allowance:
    """The queries that one call may put to its model. They count for the calls around it too.

    Attributes:
        announced: whether the user has been told what the call may cost.
        run: the call's run, if it has a `Budget`, for work deep inside that has to obey its clock.
    """

    def __init__(self, outer: "Allowance | None" = None, limit: float = math.inf) -> None:
        self.limit, self.used, self.announced = limit, 0, False
        self.run: Run | None = None
        self.outermost: Allowance = outer.outermost if outer else self
        self._outer, self._answering = outer, False
        self.batch_size: float = outer.batch_size if outer else math.inf
        self.samples: int = outer.samples if outer else 1

    @property
    def left(self) -> float:
        return min((each.limit - each.used for each in self._chain()), default=math.inf)

    @property
    def rows(self) -> float:
        """The most inputs that the next batch may have."""
        return min(self.batch_size, self.left / self.samples)

    @property
    def stated_limit(self) -> float:
        """The limit of the outermost call that has one."""
        outer = self._outer.stated_limit if self._outer else math.inf
        return self.limit if outer == math.inf else outer

    def hold_to(self, model: Limits) -> None:
        """Take on a model's limits, unless the call has one of its own."""
        if not self._answering:
            self.batch_size, self.samples = model.batch_size or math.inf, model.samples
            if model.max_queries and self.limit == math.inf:
                self.limit = self.used + model.max_queries

    def _chain(self) -> Iterator["Allowance"]:
        """The allowances that a query is charged to: none while one model asks another."""
        each: Allowance | None = self
        while each is not None and not each._answering:  # noqa: SLF001
            yield each
            each = each._outer  # noqa: SLF001

    @contextmanager
    def spending(self, queries: int, model: Limits) -> Iterator[None]:
        """Count the queries of the block, or raise `Stopped` if there are not so many left."""
        if not in_a_call():  # the model is asked directly
            with limited(), allowance().spending(queries, model):
                yield
            return
        self.hold_to(model)
        if queries > self.left:
            raise Stopped("queries")
        for each in self._chain():
            each.used += queries
        before, self._answering = self._answering, True
        try:
            yield
        finally:
            self._answering = before


_allowance: ContextVar[Allowance | None] = ContextVar("allowance", default=None)
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_stop: ContextVar[_Stop | None] = ContextVar("stop", default=None)


class Run:
    """One call's budget and clock, and why it ended.

    Args:
        budget: its limits, or just the one on seconds. Whoever counts tests and queries holds
            them to `budget.left`, and gets no more queries than the `allowance` has.

    Attributes:
        stopped_by: why work in `until_stopped` or `until_failed` last ended early, if any did.
        failure: the error that ended work in `until_failed`, which `finish` raises.
    """

    def __init__(self, budget: Budget | float | None = None) -> None:
        self.budget = budget if isinstance(budget, Budget) else Budget(max_seconds=budget)
        if isinstance(budget, Budget):
            allowance().run = self
            if (left := allowance().left) < budget.left(0, 0)[1]:
                self.budget = replace(budget, max_queries=max(int(left), 1))
        self.max_seconds = self.budget.max_seconds
        self.stopped_by: StoppedBy | None = None
        self.failure: InputError | None = None
        self._stop = _stop.get() or _Stop()
        self._start = time.perf_counter() - self._stop.untimed

    @property
    def seconds(self) -> float:
        """The time since the run began."""
        return time.perf_counter() - self._stop.untimed - self._start

    @property
    def remaining(self) -> float:
        """The seconds that are left; inf without a limit."""
        return (self.max_seconds or math.inf) - self.seconds

    @property
    def passed_on(self) -> float | None:
        """The seconds that are left, as `max_seconds` for a call inside this one."""
        return None if self.max_seconds is None else max(self.remaining, 1e-3)

    @property
    def has_stop_button(self) -> bool:
        """Whether another thread can stop the run, which unlike Ctrl-C interrupts nothing."""
        return self._stop.button is not None

    def share(self, fraction: float) -> "Run":
        """A run for one part of this one, with a fraction of the seconds that are left."""
        return Run(None if self.max_seconds is None else max(fraction * self.remaining, 1e-9))

    def ended(self) -> Literal["user", "time"] | None:
        """Why the run has to end now, or None to go on."""
        if self._stop.ctrl_c or (self._stop.button is not None and self._stop.button.is_set()):
            return "user"
        return "time" if self.remaining <= 0 else None

    def check(self) -> None:
        """Raise `Stopped` if the run has to end."""
        if reason := self.ended():
            raise Stopped(reason)

    @contextmanager
    def until_stopped(self) -> Iterator[None]:
        """Leave the block at `Stopped` or Ctrl-C, and note why in `stopped_by`."""
        try:
            yield
        except KeyboardInterrupt as interrupt:
            self.stopped_by = self._reason(interrupt)

    @contextmanager
    def until_failed(self) -> Iterator[None]:
        """As `until_stopped`, and hold back an `InputError` until `finish` has a result for it."""
        try:
            with self.until_stopped():
                yield
        except InputError as error:
            if error.voids_result:
                raise
            self.stopped_by, self.failure = "stall", error

    def insist(self, step: Callable[[], T]) -> T:
        """The value of a short step that no result can do without.

        Ctrl-C starts the step over, so it must change nothing, and ends the work that follows it.
        A second Ctrl-C raises.
        """
        try:
            return step()
        except KeyboardInterrupt as interrupt:
            self._reason(interrupt)
            return step()

    def finish(self, conclude: Callable[[], T]) -> T:
        """The result that `conclude` puts together; after a failure, that error's `partial`."""
        result = self.insist(conclude)
        if self.failure is not None:
            self.failure.partial = result
            raise self.failure
        return result

    def _reason(self, interrupt: KeyboardInterrupt) -> StoppedBy:
        if isinstance(interrupt, Stopped):
            return interrupt.reason
        self._stop.ctrl_c = True
        return "user"


def in_a_call() -> bool:
    """Whether a public call, such as `flips`, is under way."""
    return _allowance.get() is not None


def allowance() -> Allowance:
    """The allowance of the call under way; outside a call, one without a limit."""
    return _allowance.get() or Allowance()


@contextmanager
def limited(queries: float = math.inf) -> Iterator[None]:
    """Give the block an `Allowance`. Work that runs out of it with no result is an error."""
    mine = Allowance(_allowance.get(), queries)
    try:
        with _setting(_allowance, mine):
            yield
    except Stopped as stopped:
        if stopped.reason != "queries":
            raise
        raise InputError(
            f"That takes more of the model's queries than are left of {mine.stated_limit:,}. "
            "Allow more with ",
            Parameter("max_queries"),
            ".",
        ) from None


@contextmanager
def off_the_clock() -> Iterator[None]:
    """Count the block's time for no run of this call. For work done only once, as compiling is."""
    stop, start = _stop.get() or _Stop(), time.perf_counter()
    try:
        yield
    finally:
        stop.untimed += time.perf_counter() - start


def report(stage: str, fraction: float | None = None, **counts: float) -> None:
    """Report progress to the listener, if any. Listeners thin out reports that come too often."""
    if (listener := _listener.get()) is not None:
        listener(Progress(stage, fraction, counts))


def send(progress: Progress) -> None:
    """`report`, for a report that is already made."""
    if (listener := _listener.get()) is not None:
        listener(progress)


@contextmanager
def watching(
    listener: Listener | None = None, stop: threading.Event | None = None
) -> Iterator[None]:
    """Send the progress of the calls inside to `listener`, and end them once `stop` is set.

    Without arguments, the calls inside are silent, and an earlier Stop does not end them.
    """
    with reporting_to(listener), _setting(_stop, _Stop(stop)):
        yield


@contextmanager
def reporting_to(listener: Listener | None) -> Iterator[None]:
    """Send the progress of the calls inside to `listener`, and leave their Stop as it is."""
    with _setting(_listener, listener):
        yield


@contextmanager
def long_call(stage: str) -> Iterator[None]:
    """Decorates a public call that can take long. If nobody is `watching`, it gets a bar."""
    if _stop.get() is not None:
        with limited():
            yield
        return
    with ProgressBar(stage) as bar, watching(bar), limited():
        yield


@contextmanager
def ctrl_c_as_stop(*, interrupt: bool) -> Iterator[None]:
    """Let Ctrl-C end the runs that begin inside, even if foreign code swallows its exception.

    Args:
        interrupt: whether the first Ctrl-C also raises. If not, work ends in order, as after Stop,
            and the second one raises.
    """
    stop, earlier = _stop.get() or _Stop(), signal.getsignal(signal.SIGINT)
    if not callable(earlier) or threading.current_thread() is not threading.main_thread():
        yield  # Ctrl-C is ignored, or goes to another thread
        return

    def press(number: int, frame: Any) -> None:
        again, stop.ctrl_c = stop.ctrl_c, True
        if interrupt or again:
            earlier(number, frame)

    signal.signal(signal.SIGINT, press)
    try:
        with _setting(_stop, stop):
            yield
    finally:
        signal.signal(signal.SIGINT, earlier)


@contextmanager
def _setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
