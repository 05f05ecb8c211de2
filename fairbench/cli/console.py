"""What commands share: exit statuses, printing, progress and output paths."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TextIO

from fairbench.core.errors import InputError
from fairbench.core.messages import Spelling
from fairbench.core.page import pages_spelled
from fairbench.core.paths import user_path, write_text
from fairbench.core.progress import Listener, Progress, ProgressBar, progress_text
from fairbench.core.render import as_text
from fairbench.core.result import Result

OK, GATE_MET, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130

_LOG_SECONDS = 3.0


def deliver(result: Result, spell: Spelling, json_path: str | None, **keywords: Any) -> None:
    """Print a result, and write the file that --json names. For -, print the JSON in its place.

    Args:
        keywords: for the result's `blocks` and `to_dict`.
    """
    as_json = json.dumps(result.to_dict(**keywords), indent=2) if json_path else ""
    show(as_json if json_path == "-" else as_text(result.blocks(**keywords), spell))
    if json_path and json_path != "-":
        write_text(json_path, as_json + "\n")
        say(f"Wrote {json_path}")


def write_html(write: Callable[[str], None], path: str | None, spell: Spelling) -> None:
    """Write the page that --html names, if any, with flags in place of Python's parameters."""
    if path:
        with pages_spelled(spell):
            write(path)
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


def progress_display(stage: str) -> AbstractContextManager[Listener]:
    """A listener for a `with` block: a bar if standard error is a terminal, else lines of a log."""
    return ProgressBar(stage) if sys.stderr.isatty() else _progress_log(stage)


@contextmanager
def _progress_log(stage: str) -> Iterator[Listener]:
    """A line for each stage, and one every few seconds, also during a fit that reports nothing."""
    start, latest, over = time.monotonic(), Progress(stage), threading.Event()

    def log() -> None:
        say(f"[{time.monotonic() - start:5.1f} s] {progress_text(latest)}")

    def listen(progress: Progress) -> None:
        nonlocal latest
        earlier, latest = latest, progress
        if progress.stage != earlier.stage:
            log()

    def repeat() -> None:
        while not over.wait(_LOG_SECONDS):
            log()

    log()
    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield listen
    finally:
        over.set()
        thread.join()


def output_folder(path: str) -> Path:
    """The folder that --out names, which is made if it is not there."""
    folder = user_path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"Cannot make the folder {folder}: {error.strerror}. Change --out."
        raise InputError(message) from None
    return folder


def check_outputs(outputs: Mapping[str, Any], inputs: Mapping[str, Any]) -> None:
    """Refuse paths, keyed by flag, that cannot be written or would overwrite another one."""

    def files(given: Mapping[str, Any]) -> list[tuple[str, Path]]:
        return [(flag, user_path(path)) for flag, path in given.items() if path not in (None, "-")]

    taken = {os.path.realpath(path): flag for flag, path in files(inputs)}
    for flag, path in files(outputs):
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
