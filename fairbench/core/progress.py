"""A report of progress, its wording, and the bar that shows it in terminals and notebooks."""

import contextvars
import math
import os
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from fairbench.core.wording import percent, plural

_STAGES = {
    "loading": "Loading the model",
    "reading": "Reading the table",
    "training": "Training the model",
    "groups": "Counting the groups",
    "verifying": "Verifying the groups",
    "flips": "Asking about each row's twins",
    "search": "Searching",
    "certify": "Counting the space",
    "causes": "Splitting the gap among the columns",
    "proxies": "Looking for proxies",
    "twins": "Looking into the flips",
    "rules": "Looking for rules",
    "explaining": "Explaining a pair",
}
_QUIET_SECONDS = 1.5  # a call that ends sooner shows no bar
_REDRAW_SECONDS = 0.2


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


def progress_text(progress: Progress) -> str:
    """A report for reading.

    >>> progress_text(Progress("search", 0.25, {"tests": 5000, "found": 1200}))
    'Searching, 25%: 1,200 found in 5,000 tests'
    >>> progress_text(Progress("sweeping", 0, {"done": 0, "total": 2}))
    'Sweeping: 0 of 2 cells done'
    """
    text, counts = _STAGES.get(progress.stage, progress.stage.capitalize()), progress.counts
    if progress.fraction:
        text += f", {math.floor(100 * progress.fraction)}%"
    if {"found", "tests"} <= counts.keys():
        text += f": {counts['found']:,} found in {plural(int(counts['tests']), 'test')}"
    if {"done", "total"} <= counts.keys() and progress.stage == "sweeping":
        text += f": {counts['done']:,} of {plural(int(counts['total']), 'cell')} done"
    if {"lower", "upper"} <= counts.keys() and progress.stage == "certify":
        text += f": between {percent(counts['lower'])} and {percent(counts['upper'])}"
    return text


class ProgressBar:
    """A listener that shows the latest report as a tqdm bar, and erases it when its block ends.

    It draws on a thread of its own, so that the time runs on during a fit that reports nothing.
    A log gets no bar, and neither does a process with TQDM_DISABLE in its environment.
    """

    def __init__(self, stage: str) -> None:
        self._latest = Progress(stage)
        self._over = threading.Event()
        self._thread: threading.Thread | None = None

    def __call__(self, progress: Progress) -> None:
        self._latest = progress

    def __enter__(self) -> Self:
        if _has_a_screen() and not os.environ.get("TQDM_DISABLE"):
            from tqdm.auto import tqdm

            # A Jupyter kernel tells from the context which cell an output belongs to.
            in_context = contextvars.copy_context().run
            self._thread = threading.Thread(target=in_context, args=[self._draw, tqdm], daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._over.set()
        if self._thread is not None:
            self._thread.join()

    def _draw(self, tqdm: Any) -> None:
        if self._over.wait(_QUIET_SECONDS):
            return
        is_widget = "display" in tqdm.__init__.__code__.co_varnames
        options = {"display": False} if is_widget else {"dynamic_ncols": True}
        with tqdm(total=1, leave=False, bar_format="{bar:24} {elapsed} {desc}", **options) as bar:
            bar.start_t -= _QUIET_SECONDS
            output = _displayed(bar) if is_widget else None
            while not self._over.is_set():
                bar.n = self._latest.fraction or 0
                bar.set_description_str(progress_text(self._latest))
                self._over.wait(_REDRAW_SECONDS)
            bar.n = 1  # or a notebook keeps the bar, in red
        if output is not None:
            # A closed widget would stay in the saved notebook, and reopen as "model not found".
            output.update({"text/plain": ""}, raw=True)


def _has_a_screen() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") or bool(sys.stderr and sys.stderr.isatty())


def _displayed(bar: Any) -> Any:
    """Put a notebook's bar in an output that can be emptied later, and return its handle."""
    from IPython.display import DisplayHandle

    output: Any = DisplayHandle()  # type: ignore[no-untyped-call]
    output.display(bar.container)
    bar.displayed = True
    return output
