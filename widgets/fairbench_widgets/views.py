"""The parts of a widget that show its result."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import ipywidgets as ui

from fairbench_widgets import markup
from fairbench_widgets.controls import Guarded


class ResultView(Protocol):
    """A widget that shows a result, or empties itself for None."""

    def show(self, result: Any) -> None: ...


class HtmlView(ui.HTML):
    """The HTML that a function makes of a result."""

    def __init__(self, html_of: Callable[[Any], str]) -> None:
        super().__init__()
        self._html_of = html_of

    def show(self, result: Any) -> None:
        self.value = "" if result is None else self._html_of(result)


class Tabs(ui.VBox):
    """Views of which one is in front. Only that one is drawn, and only when it is out of date."""

    def __init__(self, views: Mapping[str, ResultView], guarded: Guarded) -> None:
        self._views, self._drawn = dict(views), set[str]()
        self._result: Any = None
        self.bar = ui.ToggleButtons(options=list(views)).add_class("fairbench-tabs")
        super().__init__([self.bar, *dict.fromkeys(views.values())])
        self.bar.observe(guarded(self._switch), "value")

    def offer(self, names: Sequence[str], front: str | None = None) -> None:
        """Show only these tabs, and if they are new, this one in front."""
        if list(self.bar.options) != list(names):
            kept = front or self.bar.value
            self.bar.options = names
            self.bar.value = kept if kept in names else names[0]

    def show(self, result: Any) -> None:
        """As `renew`, but without a result the tabs take no room."""
        markup.visible(self, result is not None)
        self.renew(result)

    def renew(self, result: Any, *, at_once: bool = True) -> None:
        """Show a result in each view when it comes to the front, and `at_once` in the one there."""
        self._result = result
        self._drawn.clear()
        if at_once:
            self._switch()

    def _switch(self) -> None:
        front = self._views.get(self.bar.value)
        if front is not None and self.bar.value not in self._drawn:
            front.show(self._result)
            self._drawn.add(self.bar.value)
        for view in self._views.values():
            markup.visible(view, view is front)
