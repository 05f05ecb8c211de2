"""What every widget shares: Run, Stop, progress, errors, Show code and the saved picture."""

import sys
import textwrap
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

import ipywidgets as ui
from IPython.core.getipython import get_ipython

from fairbench.core.blocks import Block
from fairbench.core.configuration import configured, current_configuration
from fairbench.core.deadline import Deadline
from fairbench.core.errors import InputError
from fairbench.core.messages import Message, Parameter, worded
from fairbench.core.progress import Listener, Progress, progress_text
from fairbench.core.render import as_html
from fairbench.core.run import Run, watching
from fairbench_widgets import markup
from fairbench_widgets.arguments import LABELS, spelling
from fairbench_widgets.controls import MoreOptions, button
from fairbench_widgets.snapshot import Snapshot
from fairbench_widgets.views import HtmlView, ResultView

R = TypeVar("R")

_REPORT_SECONDS = 0.1
_DRAWING_SHARE = 0.1  # of a run's time, which its result reports
_FIRST_DRAWING_SECONDS = 0.3  # so that a short run spends nothing on drawing


def reached(error: Exception) -> Any:
    """What a run had reached when it failed; None if that was before its first test."""
    partial = getattr(error, "partial", None)
    return partial if getattr(partial, "tests", 1) else None


def _leavable(job: Callable[[], R]) -> Callable[[], R]:
    """The job for a thread, which no Ctrl-C reaches: Stop ends it even if its model hangs."""

    def work() -> R:
        with Deadline(Run()).applied():
            return job()

    return work


class Panel(ui.VBox, Generic[R]):
    """Controls, a Run and a Stop button, and a place for what the run gives.

    A widget is a subclass in a file of its own, exported from `fairbench.widgets`; repair.py is a
    short one. It calls the library and computes nothing itself. It hands its controls and views to
    this constructor, and supplies `_job` and `_code`. The other methods under "What a subclass
    supplies" are optional.

    Args:
        controls: by label. SubjectForm, MethodForm and Arguments make the usual ones.
        views: each is given every result, and None when there is none.
        further: controls that are folded away at first.

    Attributes:
        result: what the last run gave, also if it was stopped; None before that and during a run.
    """

    _TIME_UP = "Time was up after {}."

    def __init__(
        self,
        title: str,
        about: str,
        controls: Mapping[str, ui.Widget],
        views: Sequence[ResultView],
        further: Mapping[str, ui.Widget] | None = None,
    ) -> None:
        further = further or {}
        self.result: R | None = None
        self._controls, self._views = {**controls, **further}, views
        self._spell = spelling(self._controls)
        self._stop, self._busy = threading.Event(), threading.Lock()
        self._viewing = threading.RLock()  # the run and the user's clicks both draw the views
        self._ending_lock = threading.Lock()  # so that "Stopping…" never replaces "Done"
        self._running = False
        # The last problems with a view and with the settings. Each goes when its cause changes.
        self._view_problem = self._refusal = ""
        self._error: BaseException | None = None
        self._configuration = current_configuration()
        self._snapshot = Snapshot(f"{title} {about}", self._controls, self._pictured)
        self._stage, self._next_report, self._next_drawing = "", 0.0, 0.0

        self._run_button = button("Run", self._click_run, icon="play", button_style="primary")
        self._stop_button = button("Stop", lambda _: self.stop(), icon="stop", disabled=True)
        self._code_button = ui.ToggleButton(description="Show code", icon="code")
        self._more = MoreOptions(further)
        self._status, self._problem, self._listing = ui.HTML(), ui.HTML(), ui.HTML()
        self._code_button.observe(lambda _: self._list_code(), "value")
        for control in self._controls.values():
            control.observe(lambda _: self._changed(), "value")

        buttons = [self._run_button, self._stop_button, self._status, self._code_button]
        super().__init__(
            [
                ui.HTML(markup.html("header", title, about)),
                markup.fields("controls", controls),
                self._more,
                markup.row("actions", buttons),
                self._listing,
                self._problem,
                *views,
            ]
        )
        self.add_class("fairbench-panel").add_class(f"fairbench-{title.lower()}-panel")
        self._say("Ready. Press Run.", 0)
        self._show(None)

    @property
    def code(self) -> str:
        """The plain calls that do what Run does with the present settings."""
        return self._code()

    def run(self) -> None:
        """Show the widget and run it before the cell ends: for Run All, graders and Colab.

        Interrupting the kernel stops it and keeps what was found. An error is raised too.
        """
        if get_ipython() is not None:
            self._snapshot.display(self, blank=True)
        if job := self._begin(blocking=True):
            self._work(job)
        else:
            self._update_snapshot()
        self.wait()

    def start(self) -> Self:
        """Run in the background, as the Run button does, unless it runs already. Returns itself."""
        if job := self._begin(blocking=False):
            threading.Thread(target=self._work, args=[_leavable(job)], daemon=True).start()
        return self

    def stop(self) -> None:
        """End the run, and keep what it has reached."""
        with self._ending_lock:
            if self._running:
                self._stop.set()
                self._say("Stopping…", None)

    def wait(self) -> R | None:
        """Wait for the run to end, and return its result or raise its error."""
        if not self._stop.is_set():  # the first interrupt is a Stop, and the next one raises
            run = Run()
            with run.until_stopped():
                self._sleep_while_busy()
            if run.stopped_by:
                self.stop()
        self._sleep_while_busy()
        if self._error is not None:
            raise self._error
        return self.result

    def close(self) -> None:
        """Remove the widget, and end its run."""
        if hasattr(self, "_stop"):  # ipywidgets also closes a widget whose arguments were refused
            self._stop.set()
            super().close()

    def __repr__(self) -> str:
        return f"{type(self).__name__} widget: run this cell in Jupyter to use its controls."

    # What a subclass supplies.

    def _job(self) -> Callable[[], R]:
        """Check the controls, and return the work that they describe. It reads no control."""
        raise NotImplementedError

    def _code(self) -> str:
        """Python that does the same work."""
        raise NotImplementedError

    def _show(self, result: R | None) -> None:
        """Fill the views with a result, or empty them."""
        for view in self._views:
            view.show(result)

    def _note(self, progress: Progress) -> None:
        """Take in a report, up to ten times a second. It has to be quick."""

    def _draw_live(self, progress: Progress) -> None:
        """Redraw the views during a run. The slower it is, the less often it is called."""

    def _figure(self, result: Any) -> tuple[Any, str]:
        """A result's figure and caption, for the saved picture."""
        return result.plot(), result.headline

    def _stopped_by(self, result: Any) -> str:
        """Why the run that gave this result ended."""
        return str(result.stopped_by)

    # What a subclass uses.

    def _guarded(self, action: Callable[[], object]) -> Callable[..., None]:
        """A handler for a view's own controls, whose errors are shown in place."""

        def handler(*_: object) -> None:
            with self._viewing, self._as_in_a_cell():
                try:
                    if self._problem.value == self._view_problem:
                        self._problem.value = ""
                    action()
                except Exception as error:  # Jupyter would only log it
                    self._explain(error)
                    self._view_problem = self._problem.value

        return handler

    def _blocks_view(self, blocks: Callable[[Any], Iterable[Block]]) -> HtmlView:
        """A view of some of a result's blocks, whose advice names the controls."""
        return HtmlView(lambda result: as_html(blocks(result), self._spell))

    def _explain(self, error: Exception) -> None:
        """Show bad input in the controls' words, and any other error with its traceback."""
        if isinstance(error, InputError):
            error.args = (worded(error.message, self._spell),)  # `wait` raises it in those too
            self._problem.value = markup.html("problem", str(error))
            self._point_out(error.message)
        else:
            message = f"That ended with {type(error).__name__}: {error}"
            details = "".join(traceback.format_exception(error))
            self._problem.value = markup.html("problem", message, details)

    def _point_out(self, message: Message) -> None:
        """Mark the controls that a message names, and no others, and bring them into view."""
        labels = {LABELS.get(part.name) for part in message.parts if isinstance(part, Parameter)}
        for label, control in self._controls.items():
            (control.add_class if label in labels else control.remove_class)("fairbench-asked")
        self._more.reveal([self._controls[label] for label in labels if label in self._controls])

    def _clear_error(self) -> None:
        self._error, self._problem.value = None, ""
        self._point_out(Message())

    def _say(self, text: str, fraction: float | None) -> None:
        self._status.value = markup.html("status", text, fraction)

    # The course of a run.

    def _click_run(self, _: ui.Button) -> None:
        if "google.colab" not in sys.modules:
            self.start()
        elif job := self._begin(blocking=True):  # Colab shows no updates from threads
            self._work(job)

    def _begin(self, *, blocking: bool) -> Callable[[], R] | None:
        if self._busy.locked():
            return None
        try:
            job = self._job()
        except Exception as error:  # the last result stays
            self._fail(error)
            self._refusal = self._problem.value
            return None
        if not self._busy.acquire(blocking=False):
            return None
        self._earlier, self.result = self.result, None
        self._stage, self._running = "", True
        self._clear_error()
        self._stop.clear()
        self._say("Starting…", None)
        # A kernel that is busy with a cell does not hear the Stop button.
        self._run_button.disabled, self._stop_button.disabled = True, blocking
        self._update_controls()
        self._read_configuration()
        return job

    def _work(self, job: Callable[[], R]) -> None:
        began = time.monotonic()
        self._next_drawing = began + _FIRST_DRAWING_SECONDS
        try:
            self.result = self._attempt(job)
            with self._ending_lock:
                self._running, self._stop_button.disabled = False, True
                self._say(*self._ending(time.monotonic() - began))
            with self._viewing, self._as_in_a_cell():
                self._show(self.result)
            self._update_snapshot()
        except Exception as error:  # on a thread, nobody would see it otherwise
            self._fail(error)
        finally:
            self._earlier, self._running, self._stop_button.disabled = None, False, True
            self._update_controls()
            self._busy.release()
            self._run_button.disabled = False

    def _attempt(self, job: Callable[[], R]) -> R | None:
        """What the job gives or had reached. If that is nothing, the result before it."""
        partial: R | None = None
        try:
            with self._as_in_a_cell(self._listen, self._stop), Run().until_stopped():
                with self._viewing:
                    self._show(None)
                return job()
        except Exception as error:
            self._fail(error)
            partial = reached(error)
        return self._earlier if partial is None else partial

    @contextmanager
    def _as_in_a_cell(
        self, listener: Listener | None = None, stop: threading.Event | None = None
    ) -> Iterator[None]:
        """Give any thread the notebook's scikit-learn configuration, but no progress bars."""
        self._read_configuration()
        with configured(self._configuration), watching(listener, stop):
            yield

    def _read_configuration(self) -> None:
        if threading.current_thread() is threading.main_thread():  # a click may arrive on another
            self._configuration = current_configuration()

    def _sleep_while_busy(self) -> None:
        while self._busy.locked():
            time.sleep(0.02)

    def _fail(self, error: Exception) -> None:
        self._error = error
        self._explain(error)

    def _ending(self, seconds: float) -> tuple[str, float]:
        took = f"{seconds:.1f} s" if seconds >= 0.1 else "under 0.1 s"
        if self.result is self._earlier:
            text = "Could not finish." if self._error else "Stopped before there was a result."
            return text + ("" if self.result is None else " The last one stays."), 0
        if self._error is not None:
            return "Could not finish. What was reached is kept.", 0
        stopped_by = self._stopped_by(self.result)
        if stopped_by == "user":
            return f"Stopped after {took}. What was reached is kept.", 0
        return (self._TIME_UP if stopped_by == "time" else "Done in {}.").format(took), 1

    def _listen(self, progress: Progress) -> None:
        now = time.monotonic()
        with self._ending_lock:
            early = now < self._next_report and progress.stage == self._stage
            if early or self._stop.is_set():
                return
            self._stage, self._next_report = progress.stage, now + _REPORT_SECONDS
            hint = " (interrupt the kernel to stop)" if self._stop_button.disabled else ""
            self._say(progress_text(progress) + hint, progress.fraction)
        with self._viewing:
            self._note(progress)
            if now >= self._next_drawing:
                self._draw_live(progress)
                self._next_drawing = now + min((time.monotonic() - now) / _DRAWING_SHARE, 5)

    def _update_controls(self) -> None:
        for control in self._controls.values():
            control.disabled = self._running

    def _changed(self) -> None:
        if self._problem.value == self._refusal:  # it was about the settings before
            self._problem.value = ""
            self._point_out(Message())
        self._update_controls()
        self._list_code()
        if self.result is not None:
            self._say("Settings changed. Press Run to renew the result below.", 0)

    def _list_code(self) -> None:
        try:
            code = self.code if self._code_button.value else ""
        except InputError as error:
            code = textwrap.indent(worded(error.message, self._spell), "# ")
        self._listing.value = code and markup.html("listing", "code", code)

    def _ipython_display_(self) -> None:
        self._snapshot.display(self)

    def _update_snapshot(self) -> None:
        with self._viewing:
            try:
                self._snapshot.update()
            except Exception as error:  # the result stays, although its picture failed
                self._explain(error)

    def _pictured(self) -> tuple[Any, str]:
        if self.result is None:
            return None, "Run this cell to use the controls."
        return self._figure(self.result)
