"""Calling a function on many cells, here or through joblib, so that a failure costs one cell."""

import functools
import importlib
import importlib.util
import io
import os
import signal
import sys
import threading
import traceback
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairbench.core.errors import InputError
from fairbench.core.run import Run
from fairbench.experiments.fingerprint import source_digest

Cell = Mapping[str, Any]

_POLL_SECONDS = 0.05
# The defaults of those settings of scikit-learn that change what a Pipeline does.
_CONFIG = {"transform_output": "default", "enable_metadata_routing": False}
_IMPORT = uuid.uuid4().hex
_loading = threading.Lock()
_loaded: dict[str, str] = {}  # in a worker: the user's modules, as their files were when imported


@dataclass(frozen=True)
class Outcome:
    """What a cell returned, or else why it failed."""

    value: Any = None
    error: str | None = None
    trace: str = ""


class Interruption:
    """Whether the user has pressed Stop or Ctrl-C.

    A search answers either by returning early, so its caller cannot tell from an exception.
    """

    def __init__(self) -> None:
        self.pressed = False
        self.clock = Run()

    def __bool__(self) -> bool:
        return self.pressed or self.clock.ended() is not None

    @contextmanager
    def noticed(self) -> Iterator[None]:
        """Note every Ctrl-C in the block, and end the block at one that reaches it."""
        earlier = signal.getsignal(signal.SIGINT)
        ours = callable(earlier) and threading.current_thread() is threading.main_thread()

        def note(number: int, frame: Any) -> None:
            self.pressed = True
            earlier(number, frame)  # type: ignore[misc, operator]

        if ours:
            signal.signal(signal.SIGINT, note)
        try:
            yield
        except KeyboardInterrupt:
            self.pressed = True
        finally:
            if ours:
                signal.signal(signal.SIGINT, earlier)


def attempt(call: Callable[[], Any]) -> Outcome:
    """The call's value or its error."""
    try:
        return Outcome(call())
    except (Exception, SystemExit) as error:
        return _failure(error)


def _failure(error: BaseException) -> Outcome:
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return Outcome(error=text, trace="".join(traceback.format_exception(error)))


def on_workers(
    function: Callable[[Cell], Any],
    cells: Mapping[int, Cell],
    n_jobs: int,
    sources: Mapping[str, str],
    stop: Interruption,
) -> Generator[tuple[int, Outcome], None, None]:
    """Each cell's outcome as it arrives. `sources` are the user's modules that workers import."""
    import cloudpickle
    import joblib

    try:
        # joblib hands a large array to each worker once, but bytes anew with every cell.
        sent = np.frombuffer(_packed(_as_configured(function)), np.uint8)
        waiting = {number: _packed(cell) for number, cell in cells.items()}
    except Exception as error:
        raise InputError(
            f"The work cannot be sent to other processes ({error}). Create that object inside the "
            "function, or pass n_jobs=1."
        ) from error
    work = joblib.delayed(_work)
    suspects: list[int] = []
    while waiting and not stop:
        # A worker that dies takes all running cells along. They run again alone, to find the one.
        batch = [suspects.pop(0)] if suspects else list(waiting)
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        try:
            with _ended_by(stop, parallel):
                tasks = [work(n, sent, waiting[n], dict(sources), _process()) for n in batch]
                for number, answer in (answers := parallel(tasks)):
                    del waiting[number]
                    try:
                        yield number, cloudpickle.loads(answer)
                    except GeneratorExit:
                        with suppress(KeyboardInterrupt):  # joblib then ends its workers quietly
                            answers.throw(KeyboardInterrupt)
                        raise
        except Exception as error:
            if stop:
                return
            if len(batch) == 1:
                waiting.pop(batch[0], None)
                yield batch[0], _failure(error)
            else:
                suspects = list(waiting)[: 2 * joblib.effective_n_jobs(n_jobs)]


def _as_configured(function: Callable[[Cell], Any]) -> Callable[[Cell], Any]:
    """A worker starts from scikit-learn's defaults, whatever `set_config` has said here."""
    config = sys.modules["sklearn"].get_config() if "sklearn" in sys.modules else {}
    changed = {name: own for name, own in config.items() if own != _CONFIG.get(name, own)}
    return functools.partial(_under, changed, function) if changed else function


def _under(config: dict[str, Any], function: Callable[[Cell], Any], cell: Cell) -> Any:
    import sklearn

    with sklearn.config_context(**config):
        return function(cell)


def _packed(work: Any) -> bytes:
    """Pickle would send a notebook's cached function by a name that no worker knows."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, functools._lru_cache_wrapper) and value.__module__ == "__main__":
                return _cached, (value.__wrapped__, value.cache_parameters())
            return super().reducer_override(value)

    Pickler(file := io.BytesIO()).dump(work)
    return file.getvalue()


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


@contextmanager
def _ended_by(stop: Interruption, parallel: Any) -> Iterator[None]:
    """joblib has no call to cancel with, but it does read its timeout while it waits."""
    over = threading.Event()

    def watch() -> None:
        while not over.wait(_POLL_SECONDS):
            if stop:
                parallel.timeout = 0

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _process() -> tuple[str, int]:
    return _IMPORT, os.getpid()


def _work(
    number: int, function: Any, cell: bytes, sources: dict[str, str], sender: tuple[str, int]
) -> tuple[int, bytes]:
    import cloudpickle

    def call() -> bytes:
        with _loading:
            if sender != _process():
                _refresh(sources)
            loaded, arguments = cloudpickle.loads(function), cloudpickle.loads(cell)
        return bytes(cloudpickle.dumps(Outcome(loaded(arguments))))

    outcome = attempt(call)
    return number, outcome.value or cloudpickle.dumps(outcome)


def _refresh(sources: dict[str, str]) -> None:
    """Workers outlive a sweep, and would go on running a module as it was before an edit."""
    if sources.items() <= _loaded.items():
        return
    for name in {*sources, *_loaded}:
        sys.modules.pop(name, None)
    _loaded.clear()
    importlib.invalidate_caches()
    for name, digest in sources.items():
        with suppress(ModuleNotFoundError):  # a function that is sent whole needs no module
            spec = importlib.util.find_spec(name)
            if spec and spec.origin and source_digest(spec.origin) != digest:
                raise InputError(
                    f"A worker's copy of the module {name} is not the one that the sweep began "
                    "with. Give all workers the same file, and run the sweep again."
                )
    _loaded.update(sources)
