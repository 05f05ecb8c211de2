"""What commands share: exit statuses, printing, progress, Ctrl-C and output paths."""

import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self, TextIO

from fairbench.core.errors import InputError
from fairbench.core.paths import user_path
from fairbench.core.progress import Progress, progress_text

OK, GATE_MET, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130

_TERMINAL_SECONDS, _LOG_SECONDS = 0.1, 3.0


def write_json(path: str | None, text: str) -> None:
    """Write the file that --json names, if it names one."""
    if path is None or path == "-":
        return
    try:
        user_path(path).write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
    say(f"Wrote {path}")


def say(text: str) -> None:
    """Print a message on standard error."""
    _write(sys.stderr, text + "\n")


def show(text: str) -> None:
    """Print a result on standard output."""
    _write(sys.stdout, text + "\n")


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    if not "→".encode(encoding, "ignore"):
        text = text.replace("→", "->")
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class ProgressLine:
    """A listener that shows progress on standard error, for as long as its `with` block lasts.

    A terminal gets one line that is redrawn and finally erased. A log gets a line for each stage
    and then one every few seconds. The time runs on during a stage that makes no reports.
    """

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._start = time.monotonic()
        self._latest: Progress | None = None
        self._width = 0
        self._lock, self._over = threading.Lock(), threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def __enter__(self) -> Self:
        self._ticker.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._over.set()
        self._ticker.join()
        if self._terminal:
            _write(sys.stderr, f"\r{' ' * (self._width + len('^C'))}\r")

    def __call__(self, progress: Progress) -> None:
        earlier, self._latest = self._latest, progress
        if earlier is None or earlier.stage != progress.stage:
            self._draw()

    def _tick(self) -> None:
        while not self._over.wait(_TERMINAL_SECONDS if self._terminal else _LOG_SECONDS):
            self._draw()

    def _draw(self) -> None:
        with self._lock:
            if self._latest is None:
                return
            line = f"[{time.monotonic() - self._start:5.1f} s] {progress_text(self._latest)}"
            if not self._terminal:
                say(line)
                return
            line = line[: shutil.get_terminal_size().columns - 3]
            _write(sys.stderr, "\r" + line.ljust(self._width))
            self._width = len(line)


@contextmanager
def stop_on_interrupt() -> Iterator[threading.Event]:
    """An event that the first Ctrl-C sets, so that work ends in order. A second one interrupts."""
    stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():  # only that one gets signals
        yield stop
        return

    def interrupt(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, before)


def check_outputs(outputs: Mapping[str, Path], inputs: Mapping[str, Path]) -> None:
    """Refuse paths, keyed by flag, that cannot be written or would overwrite another one."""
    taken = {os.path.realpath(path): flag for flag, path in inputs.items()}
    for flag, path in outputs.items():
        real = os.path.realpath(path)
        if real in taken:
            raise InputError(f"{flag} would overwrite {taken[real]}, {path}. Choose another path.")
        taken[real] = flag
        if os.path.isdir(path):
            raise InputError(f"{flag} takes a file's path, and {path} is a folder. Add a name.")
        if not os.path.isdir(path.parent):
            raise InputError(f"There is no folder {path.parent} for {flag}. Create it first.")
        if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
            raise InputError(f"You may not write {path}. Choose another path for {flag}.")
