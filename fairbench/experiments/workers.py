"""Calling a function on many cells, here or through joblib, so that a failure costs one cell."""

import functools
import io
import os
import sys
import sysconfig
import threading
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from fairbench.core.configuration import configured, current_configuration
from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.core.ranges import Range
from fairbench.core.run import Run, Stopped
from fairbench.experiments.grid import Cell

INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))

_POLL_SECONDS = 0.05
_CACHED_FUNCTION = type(functools.cache(len))


class Processes(Range):
    """joblib's `n_jobs`, which counts back from the number of cores if it is negative."""

    def __repr__(self) -> str:
        return "a number of processes, or -1 for one per core"

    def __contains__(self, value: Any) -> bool:
        return isinstance(value, Integral) and not isinstance(value, bool) and bool(value)


Jobs = Annotated[int, Processes()]


@dataclass(frozen=True)
class CellOutcome:
    """What a cell returned, or else why it failed."""

    value: Any = None
    error: str | None = None
    trace: str = ""


def attempt(call: Callable[[], Any]) -> CellOutcome:
    """The call's value or its error."""
    try:
        return CellOutcome(call())
    except (Exception, SystemExit) as error:
        return _failure(error)


def _failure(error: BaseException) -> CellOutcome:
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return CellOutcome(error=text, trace="".join(traceback.format_exception(error)))


def on_workers(
    function: Callable[[Cell], Any], cells: Mapping[int, Cell], n_jobs: int, run: Run
) -> Generator[tuple[int, CellOutcome], None, None]:
    """Each cell's position and outcome, as it arrives."""
    import cloudpickle
    import joblib

    try:
        sent = _packed((function, current_configuration()))
        # A model or a table that many cells share is packed, and sent, once.
        values = {id(value): value for cell in cells.values() for value in cell.values()}
        packed = {key: _packed(value) for key, value in values.items()}
        waiting = {
            number: [list(cell), *(packed[id(value)] for value in cell.values())]
            for number, cell in cells.items()
        }
    except Exception as error:
        raise InputError(
            f"The work cannot be sent to other processes ({error}). Create that object inside the "
            "function, or pass ",
            Parameter("n_jobs", "1"),
            ".",
        ) from error
    work = joblib.delayed(_work)
    # joblib keeps its processes from call to call, with the modules that they have imported, but
    # starts new ones when their initializer's arguments change. So they run a module as edited.
    options = {"initializer": int, "initargs": (_last_edit(),), "batch_size": 1}
    # It also replaces a worker that has grown, as by loading torch. That costs no cell.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="joblib")
    suspects: list[int] = []
    while waiting:
        run.check()
        # A worker that dies takes all running cells along. They run again alone, to find the one.
        batch = [suspects.pop(0)] if suspects else list(waiting)
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", **options)
        try:
            with _ended_by(run, parallel):
                tasks = [work(n, sent, *waiting[n]) for n in batch]
                for number, answer in (answers := parallel(tasks)):
                    del waiting[number]
                    loaded = attempt(functools.partial(cloudpickle.loads, answer))
                    try:
                        yield number, loaded.value or loaded
                    except GeneratorExit:
                        with run.until_stopped():  # joblib then ends its workers without a warning
                            answers.throw(Stopped)
                        raise
        except Exception as error:
            run.check()
            if len(batch) == 1:
                waiting.pop(batch[0], None)
                yield batch[0], _failure(error)
            else:
                suspects = list(waiting)[: 2 * joblib.effective_n_jobs(n_jobs)]


def _last_edit() -> int:
    """When the file of an imported module last changed, installed packages aside."""
    latest = 0
    for module in list(sys.modules.values()):
        with suppress(KeyError, TypeError, AttributeError, OSError):  # it has no file
            if not (file := vars(module)["__file__"]).startswith(INSTALLED):
                latest = max(latest, os.stat(file).st_mtime_ns)
    return latest


def _packed(work: Any) -> NDArray[np.uint8]:
    """A pickle as an array, which joblib hands to each worker once if it is large.

    Plain pickle would send a notebook's cached function by a name that no worker knows.
    """
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, _CACHED_FUNCTION) and value.__module__ == "__main__":
                return _cached, (value.__wrapped__, value.cache_parameters())
            return super().reducer_override(value)

    Pickler(file := io.BytesIO()).dump(work)
    return np.frombuffer(file.getvalue(), np.uint8)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


@contextmanager
def _ended_by(run: Run, parallel: Any) -> Iterator[None]:
    """joblib has no call to cancel with, but it does read its timeout while it waits."""
    over = threading.Event()

    def watch() -> None:
        while not over.wait(_POLL_SECONDS):
            if run.ended():
                parallel.timeout = 0

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _work(number: int, sent: Any, names: list[str], *values: Any) -> tuple[int, bytes]:
    """Runs on a worker. Unpickling there can fail too, and then costs only this cell."""
    import cloudpickle

    def call() -> bytes:
        function, configuration = cloudpickle.loads(sent)
        with configured(configuration):
            cell = dict(zip(names, map(cloudpickle.loads, values), strict=True))
            return bytes(cloudpickle.dumps(CellOutcome(function(cell))))

    outcome = attempt(call)
    return number, outcome.value or cloudpickle.dumps(outcome)
