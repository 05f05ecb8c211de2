"""What every widget shares: Run, Stop, progress, Show code and the saved copy."""

import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Generic, Self, TypeVar

import ipywidgets as ui
from IPython.core.getipython import get_ipython
from matplotlib.figure import Figure

from fairbench.core.blocks import Block, Caution
from fairbench.core.deadline import Deadline
from fairbench.core.errors import InputError
from fairbench.core.messages import worded
from fairbench.core.progress import Progress, progress_text
from fairbench.core.render import Html, as_html
from fairbench.core.run import Run
from fairbench.core.wording import series
from fairbench_widgets import charts, markup, saved_copy, settings
from fairbench_widgets.calls import Call, Scope, program
from fairbench_widgets.controls import Notice, button
from fairbench_widgets.panel_form import PanelForm
from fairbench_widgets.privacy import without_quotes
from fairbench_widgets.run_record import RunRecord
from fairbench_widgets.saved_copy import Page, SavedCopy
from fairbench_widgets.views import HtmlView, ResultView

R = TypeVar("R")

_REPORT_SECONDS = 0.1
_DRAWING_SHARE = 0.1  # of a run's time, which its result reports
_FIRST_DRAWING_SECONDS = 0.3  # so that a short run spends nothing on drawing


class Panel(PanelForm, Generic[R]):
    """Controls, a Run and a Stop button, and a place for what the run gives.

    A widget is a subclass in a file of its own, exported from `fairbench.widgets`; repair.py is a
    short one. It calls the library and computes nothing itself. It hands its controls and views to
    this constructor, and supplies `_call`. The other methods under "What a subclass supplies" are
    optional. A live view takes `_note` and `_draw_live`, and a view's own handlers go through
    `_guarded`, so that their errors show in place.

    The controls hold the `settings`, which give the call; Run evaluates that and Show code prints
    it. The notebook keeps the settings, and they fill the controls when the cell is run again.

    Runs use the `sklearn.set_config` that held when the widget was opened, or last started from a
    cell.

    Args:
        controls: by label. SubjectForm, MethodForm and Arguments make the usual ones.
        views: each is given every result, and None when there is none.
        further: controls that are folded away at first.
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
        super().__init__(controls, further or {})
        self._heading = title, about
        self._record: RunRecord[R] | None = None  # the run on screen, which may be under way
        self._earlier: RunRecord[R] | None = None  # the one before it, while it is
        self._scope, self._views = Scope(), views
        self._stop, self._busy = threading.Event(), threading.Lock()
        self._ending_lock = threading.Lock()  # so that "Stopping…" never replaces "Done"
        self._first = self.settings
        self._copy = SavedCopy(title, self._first, self._inherit)
        self._inherited: Page | None = None
        self._stage, self._next_report, self._next_drawing = "", 0.0, 0.0

        self._run_button = button("Run", self._click_run, icon="play", button_style="primary")
        self._stop_button = button("Stop", lambda _: self.stop(), icon="stop", disabled=True)
        self._code_button = ui.ToggleButton(description="Show code", icon="code")
        self._restored = Notice("Reset", self._guarded(self._reset))
        self._outdated = Notice("Use its settings", self._guarded(self._revert))
        self._listing, self._earlier_copy = ui.HTML(), ui.HTML()
        self._code_button.observe(lambda _: self._list_code(), "value")

        buttons = [self._run_button, self._stop_button, self._status, self._code_button]
        self.children = [
            ui.HTML(markup.html("header", title, about)),
            self._restored,
            markup.fields("controls", controls),
            self._more,
            markup.row("actions", buttons),
            self._listing,
            self._problem,
            self._outdated,
            self._earlier_copy,
            *views,
        ]
        self.add_class("fairbench-panel").add_class(f"fairbench-{title.lower()}-panel")
        self._say("Ready. Press Run.", 0)
        self._show(None)
        if self._copy.remembered not in (None, self._first):
            self._guarded(self._remember)()

    @property
    def result(self) -> R | None:
        """What the run on screen gave, also if it was stopped; None before and during a run."""
        return None if self._record is None else self._record.result

    @property
    def code(self) -> str:
        """The plain calls for the result on screen; after a change, for the new settings.

        Your own objects are named by the variables that hold them. One that no variable holds is
        called `your_model` or `your_data`, for you to set.
        """
        call, record = self._call(), self._record
        if record is None or record.result is None or record.settings != self.settings:
            return program(call)
        if (stopped_by := self._stopped_by(record.result)) not in ("user", "time"):
            return program(call)
        ended = "Stop" if stopped_by == "user" else "The time limit"
        if (again := self._cut_short(call, record.result)) is not None:
            return program(again, f"{ended} ended the run early, and this ends where it did.")
        return program(call, f"{ended} ended the run early, so this may get further than it did.")

    def run(self) -> None:
        """Show the widget and run it before the cell ends: for Run All, graders and Colab.

        Interrupting the kernel stops it and keeps what was found. An error is raised too.
        """
        if get_ipython() is not None:
            self._ipython_display_()
        if record := self._begin(blocking=True):
            self._work(record)
        self.wait()

    def start(self) -> Self:
        """Run in the background, as the Run button does, unless it runs already. Returns itself."""
        if record := self._begin(blocking=False):
            threading.Thread(target=self._work, args=[record, True], daemon=True).start()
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

    def _call(self) -> Call:
        """Check the controls, and return the call that they describe."""
        raise NotImplementedError

    def _calling(self, *arguments: Any) -> None:
        """Take in the values of the call's positional arguments, just before it is made."""

    def _show(self, result: R | None) -> None:
        """Fill the views with a result, or empty them."""
        for view in self._views:
            view.show(result)

    def _note(self, progress: Progress) -> None:
        """Take in a report, up to ten times a second. It has to be quick."""

    def _draw_live(self, progress: Progress) -> None:
        """Redraw the views during a run. The slower it is, the less often it is called."""

    def _saved(self, result: Any) -> Sequence[Block | Figure]:
        """What the saved copy shows of a result: no person's row, unless `_saves_people`."""
        return [*result.blocks(examples=False), result.plot()]

    def _saves_people(self) -> bool:
        """Whether the user has asked for people's rows in the saved copy."""
        return False

    def _is_empty(self, result: Any) -> bool:
        """Whether a run that failed or was stopped reached nothing, so that the last one stays."""
        return not getattr(result, "tests", 1)

    def _cut_short(self, call: Call, result: Any) -> Call | None:
        """The call that ends where Stop or the time limit ended this result's, if there is one."""
        return None

    def _stopped_by(self, result: Any) -> str:
        """Why the run that gave this result ended."""
        return str(result.stopped_by)

    # What a subclass uses.

    def _new_record(self) -> RunRecord[R]:
        """A run with the present settings, which has no result yet."""
        call = self._call()
        return RunRecord(self.settings, settings.in_words(self._controls), call)

    def _present(self, record: RunRecord[R] | None) -> None:
        """Put a run on screen, and into the saved copy."""
        with self._viewing, self._as_in_a_cell():
            self._record = record
            if record is not None:
                record.page = self._inherited = None
            self._show_inherited()
            try:
                self._show(self.result)
            finally:
                self._follow_settings()

    def _blocks_view(self, blocks: Callable[[Any], Iterable[Block]]) -> HtmlView:
        """A view of some of a result's blocks, whose advice names the controls."""

        def html(result: R) -> str:
            shown = blocks(result)
            if self._screen_is_saved and self._record is not None and not self._saves_people():
                shown = without_quotes(shown, result, self._record.arguments)
            return as_html(shown, self._spell)

        return HtmlView(html)

    # The course of a run.

    def _click_run(self, _: ui.Button) -> None:
        if "google.colab" not in sys.modules:
            self.start()
        elif record := self._begin(blocking=True):  # Colab shows no updates from threads
            self._work(record)

    def _begin(self, *, blocking: bool) -> RunRecord[R] | None:
        if self._busy.locked():
            return None
        try:
            record = self._new_record()
        except Exception as error:  # the last result stays
            self._fail(error)
            return None
        if not self._busy.acquire(blocking=False):
            return None
        self._earlier, self._record = self._record, record
        self._stage, self._running = "", True
        self._clear_error()
        self._outdated.show("")
        self._show_inherited()
        self._stop.clear()
        self._say("Starting…", None)
        # A kernel that is busy with a cell does not hear the Stop button.
        self._run_button.disabled, self._stop_button.disabled = True, blocking
        self._update_controls()
        self._read_configuration()
        return record

    def _work(self, record: RunRecord[R], on_a_thread: bool = False) -> None:
        began = time.monotonic()
        self._next_drawing = began + _FIRST_DRAWING_SECONDS
        try:
            record.result = self._attempt(record, on_a_thread)
            with self._ending_lock:
                self._running, self._stop_button.disabled = False, True
                ending = self._ending(record.result, time.monotonic() - began)
                # Whoever saves on reading "Done" has to find the copy drawn. Stop answers at once.
                self._say(*ending if self._stop.is_set() else ("Drawing…", 1))
            try:
                self._present(self._earlier if record.result is None else record)
            finally:
                self._say(*ending)
        except Exception as error:  # on a thread, nobody would see it otherwise
            self._fail(error)
        finally:
            self._earlier, self._running, self._stop_button.disabled = None, False, True
            self._update_controls()
            self._busy.release()
            self._run_button.disabled = False

    def _attempt(self, record: RunRecord[R], on_a_thread: bool) -> R | None:
        """What the call gives or had reached. None if that is nothing."""
        result: R | None = None
        try:
            with self._as_in_a_cell(self._listen, self._stop), ExitStack() as stack:
                stack.enter_context(Run().until_stopped())
                if on_a_thread:  # which no Ctrl-C reaches, so Stop has to leave a model that hangs
                    stack.enter_context(Deadline(Run()).applied())
                with self._viewing:
                    self._show(None)
                result = self._evaluate(record)
        except Exception as error:
            self._fail(error)
            result = getattr(error, "partial", None)
        ended_early = result is not None and (self._error or self._stopped_by(result) == "user")
        return None if ended_early and self._is_empty(result) else result

    def _evaluate(self, record: RunRecord[R]) -> Any:
        self._scope.variables.clear()
        work = record.call.prepared(self._scope)
        record.arguments = work.args
        self._calling(*work.args)
        return work()

    def _sleep_while_busy(self) -> None:
        while self._busy.locked():
            time.sleep(0.02)

    def _fail(self, error: Exception) -> None:
        self._error = error
        self._explain(error)

    def _ending(self, result: R | None, seconds: float) -> tuple[str, float]:
        took = f"{seconds:.1f} s" if seconds >= 0.1 else "under 0.1 s"
        if result is None:
            text = "Could not finish." if self._error else "Stopped before there was a result."
            return text + ("" if self._earlier is None else " The last one stays."), 0
        if self._error is not None:
            return "Could not finish. What was reached is kept.", 0
        stopped_by = self._stopped_by(result)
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

    # The settings, and the saved copy.

    def _changed(self) -> None:
        if self._running:
            return
        super()._changed()
        self._follow_settings()
        if self._problem.value:
            self._say("See the problem below.", 0)
        elif self._record is not None and self._record.settings != self.settings:
            self._say("Settings changed. Press Run to renew the result below.", 0)
        else:
            self._say("Ready. Press Run." if self._record is None else "Ready.", 0)

    def _follow_settings(self) -> None:
        """Say how the result's settings differ from the controls', and renew code and copy."""
        text, record = "", self._record
        if record is not None and record.settings != (now := self.settings):
            text = f"The result below has other settings. {record.differences(now)}"
        self._outdated.show(text)
        self._list_code()
        self._update_copy()

    def _remember(self) -> None:
        refused = self._restore(self._copy.remembered or {})
        changed = (label for label, choice in self.settings.items() if choice != self._first[label])
        self._more.reveal([self._controls[label] for label in changed])
        if refused:
            self._restored.show(f"Your earlier choices are back, except for {series(refused)}.")
        else:
            self._restored.show("Your earlier choices are back, in place of the code's.")

    def _reset(self) -> None:
        if not self._busy.locked():
            self._restore(self._first)
            self._restored.show("")

    def _revert(self) -> None:
        if self._record is not None and not self._busy.locked():
            self.settings = self._record.settings

    def _list_code(self) -> None:
        try:
            code = self.code if self._code_button.value else ""
        except InputError as error:
            code = textwrap.indent(worded(error.message, self._spell), "# ")
        self._listing.value = code and markup.html("listing", "code", code)

    def _ipython_display_(self) -> None:
        with self._viewing:
            self._copy.display(self, self._page(), self.settings if self._touched else None)

    def _update_copy(self) -> None:
        with self._viewing:
            if self._copy.is_shown:
                self._copy.update(self._page(), self.settings if self._touched else None)

    def _inherit(self, page: Page) -> None:
        """Keep the result from before the cell was run again, until there is a new one."""
        with self._viewing:
            if self.result is None and not self._running:
                self._inherited = page
                self._show_inherited()
                self._update_copy()

    def _show_inherited(self) -> None:
        page = None if self._running else self._inherited
        self._earlier_copy.value = "" if page is None else markup.html("inherited", Html(page.html))

    def _page(self) -> Page:
        record = self._earlier if self._running else self._record
        if record is None or (self._running and record.page is None):
            words, parts = settings.in_words(self._controls), ["It has no result yet."]
            return self._inherited or saved_copy.page(self._heading, words, parts, self._spell)
        if record.page is None:
            try:
                record.page = self._drawn(record, self._saved)
            except Exception as error:  # the result stays, although its copy failed
                self._explain(error)
                record.page = self._drawn(record, lambda _: ["Its result could not be drawn."])
        return record.page

    def _drawn(self, record: RunRecord[R], saved: Callable[[Any], Sequence[Any]]) -> Page:
        with charts.lock:
            parts, people = list(saved(record.result)), self._saves_people()
            if not people:
                parts = without_quotes(parts, record.result, record.arguments)
            if self._stopped_by(record.result) == "user":
                parts.insert(0, Caution("The run was stopped before its end."))
            page = saved_copy.page(self._heading, record.words, parts, self._spell)
        return page._replace(lasting=not people)
