"""Controls that hold a widget's settings, and the problems that are shown beside them."""

import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import ipywidgets as ui

from fairbench.core.configuration import configured, current_configuration
from fairbench.core.errors import InputError
from fairbench.core.messages import Message, Parameter, public, worded
from fairbench.core.progress import Listener
from fairbench.core.run import watching
from fairbench.core.wording import series
from fairbench_widgets import markup, settings
from fairbench_widgets.arguments import LABELS, spelling
from fairbench_widgets.controls import MoreOptions
from fairbench_widgets.privacy import screen_is_saved
from fairbench_widgets.settings import Choices


class PanelForm(ui.VBox):
    """The half of a `Panel` that knows nothing of results. It leaves the layout to the panel.

    Args:
        controls: by label.
        further: controls that are folded away at first.
    """

    def __init__(self, controls: Mapping[str, ui.Widget], further: Mapping[str, ui.Widget]) -> None:
        super().__init__()
        self._controls, self._more = {**controls, **further}, MoreOptions(further)
        self._spell = spelling(self._controls)
        self._status, self._problem = ui.HTML(), ui.HTML()
        self._viewing = threading.RLock()  # the run and the user's clicks both draw the views
        self._running = self._touched = False
        self._held: list[bool] | None = None  # the changes that are yet to be heard of
        # A problem goes when its cause changes: a view's own controls, or these values.
        self._view_problem, self._problem_values = "", list[Any]()
        self._error: BaseException | None = None
        self._configuration = current_configuration()
        self._screen_is_saved = screen_is_saved()
        for control in self._controls.values():
            control.observe(lambda _: self._hear(), "value")

    @property
    def settings(self) -> Choices:
        """Each control's choice under its label, ready for JSON. Assign some or all to set them."""
        return settings.read(self._controls)

    @settings.setter
    def settings(self, wanted: Mapping[str, Any]) -> None:
        if self._running:
            raise InputError("The widget is running. Call .stop() or .wait() first.")
        if refused := self._restore(wanted):
            raise InputError(f"The widget offers no such choice for {series(refused)}.")

    def _guarded(self, action: Callable[[], object]) -> Callable[..., None]:
        """A handler for a view's own controls, whose errors are shown in place."""

        def handler(*_: object) -> None:
            with self._viewing, self._as_in_a_cell(), self._as_one_change():
                try:
                    if self._problem.value == self._view_problem:
                        self._problem.value = ""
                    action()
                except Exception as error:  # Jupyter would only log it
                    self._explain(error)
                    self._view_problem = self._problem.value

        return handler

    def _explain(self, error: Exception) -> None:
        """Show bad input in the controls' words, and any other error with its traceback."""
        self._problem_values = self._values()
        if isinstance(error, InputError):
            error.args = (worded(error.message, self._spell),)  # `wait` raises it in those too
            shown = public(error.message) if self._screen_is_saved else error.message
            self._problem.value = markup.html("problem", worded(shown, self._spell))
            self._point_out(error.message)
        else:
            message = f"That ended with {type(error).__name__}: {error}"
            details = "".join(traceback.format_exception(error))
            self._problem.value = markup.html("problem", message, details)

    def _point_out(self, message: Message) -> None:
        """Mark the controls that a message names, and no others, and bring them into view."""
        names = (part.name for part in message.parts if isinstance(part, Parameter))
        labels = {LABELS.get(name, name) for name in names}
        for label, control in self._controls.items():
            (control.add_class if label in labels else control.remove_class)("fairbench-asked")
        self._more.reveal([self._controls[label] for label in labels if label in self._controls])

    def _clear_error(self) -> None:
        self._error, self._problem.value = None, ""
        self._point_out(Message())

    def _say(self, text: str, fraction: float | None) -> None:
        self._status.value = markup.html("status", text, fraction)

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

    def _update_controls(self) -> None:
        for control in self._controls.values():
            control.disabled = self._running

    def _values(self) -> list[Any]:
        return [control.value for control in self._controls.values()]

    def _hear(self) -> None:
        self._touched = True
        if self._held is None:
            self._changed()
        else:
            self._held.append(True)

    @contextmanager
    def _as_one_change(self) -> Iterator[None]:
        """Follow the controls once all have settled, since they pass through states on the way."""
        if self._held is not None:
            yield
            return
        self._held = held = list[bool]()
        try:
            yield
        finally:
            self._held = None
        if held:
            self._changed()

    def _changed(self) -> None:
        """Follow a change of the controls."""
        if self._problem.value and self._problem_values != self._values():
            self._clear_error()
        self._update_controls()

    def _restore(self, wanted: Mapping[str, Any]) -> list[str]:
        with self._viewing, self._as_one_change():
            touched, refused = self._touched, settings.restore(self._controls, wanted)
            if refused:  # a widget may offer further options once it has heard of the others
                self._touched = touched
                self._changed()
                refused = settings.restore(self._controls, wanted)
            self._touched = touched or not refused  # or the saved ones would be lost
        return refused
