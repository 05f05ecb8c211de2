"""Controls that several widgets use. Each has a `value` and can be `disabled`, as Panel expects."""

import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import ipywidgets as ui
import numpy as np
import traitlets

from fairbench.core.errors import unknown
from fairbench.core.ranges import Choice
from fairbench.core.wording import words
from fairbench_widgets import markup

# A panel's wrapper for handlers, which shows their errors in place.
Guarded = Callable[[Callable[[], None]], Callable[..., None]]

USERS = "user's"  # a dropdown's value for the object that the user passed

_MOST_BOXES = 40
_SEVERAL = "Ctrl-click for several"


class Composite(ui.VBox):
    """Several inputs that act as one control, across the panel's width.

    For the panel's settings, a subclass gives its choice in JSON's types as `saved()`, and takes
    that back in `restore(choice)`.
    """

    value = traitlets.Any(())
    disabled = traitlets.Bool(False)
    description = traitlets.Unicode("")

    def __init__(self, children: Sequence[ui.Widget]) -> None:
        self.inputs: list[ui.Widget] = []
        super().__init__(children)
        self.add_class("fairbench-wide")
        self.observe(lambda _: self._pass_disabled(), "disabled")

    def summary(self) -> str:
        """The value in words, for a saved copy."""
        return ", ".join(map(words, self.value))

    def _adopt(self, inputs: Iterable[ui.Widget], changed: Callable[[], None]) -> None:
        self.inputs = list(inputs)
        for control in self.inputs:
            control.observe(lambda _: changed(), "value")
        self._pass_disabled()

    def _pass_disabled(self) -> None:
        for control in self.inputs:
            control.disabled = self.disabled


class Ticks(Composite):
    """A tick box for each option; for very many, a list. `value` is in the order of ticking.

    While `folded`, only the ticked boxes are in view, before a link to the others.
    """

    def __init__(self, *, folded: bool = False) -> None:
        self.options: list[Any] = []
        self._names: list[str] | None = None
        self._syncing = False
        self._label, self._boxes = ui.HTML(), markup.row("ticks", [])
        self._unfold = link("", lambda _: self.remove_class("fairbench-folded"))
        super().__init__([self._label, self._boxes, self._unfold])
        if folded:
            self.add_class("fairbench-folded")
        self.observe(lambda _: self._tick(), "value")
        traitlets.dlink(
            (self, "description"), (self._label, "value"), partial(markup.text, "label")
        )

    def offer(
        self, options: Iterable[Any], ticked: Iterable[Any] = (), name: Callable[[Any], str] = words
    ) -> None:
        """Replace the options, each of which is shown as its `name`."""
        self.options = list(options)
        names = list(map(name, self.options))
        if names != self._names:  # a click may be on its way to the boxes that are there
            if len(names) > _MOST_BOXES:
                numbered = [(text, n) for n, text in enumerate(names)]
                inputs = [ui.SelectMultiple(options=numbered, rows=6, tooltip=_SEVERAL)]
            else:
                inputs = [markup.described(ui.Checkbox(indent=False), text) for text in names]
            self._adopt(inputs, self._read)
            replace_children(self._boxes, inputs)
        self._names = names
        self.value = tuple(option for option in ticked if option in self.options)
        self._tick()

    def saved(self) -> list[str]:
        return list(map(words, self.value))

    def restore(self, choice: list[Any]) -> None:
        options = {words(option): option for option in self.options}
        self.value = tuple(options[name] for name in map(str, choice) if name in options)

    def _tick(self) -> None:
        self._unfold.description = "Choose others…" if self.value else "Choose…"
        self._syncing = True
        ticked = [option in self.value for option in self.options]
        if len(self.options) > _MOST_BOXES:
            self.inputs[0].value = tuple(n for n, is_ticked in enumerate(ticked) if is_ticked)
        else:
            for box, is_ticked in zip(self.inputs, ticked, strict=True):
                box.value = is_ticked
        self._syncing = False

    def _read(self) -> None:
        if self._syncing:
            return
        if len(self.options) > _MOST_BOXES:
            now = [self.options[n] for n in self.inputs[0].value]
        else:
            now = [o for o, box in zip(self.options, self.inputs, strict=True) if box.value]
        self.value = tuple(dict.fromkeys([*(kept for kept in self.value if kept in now), *now]))


class ColumnChoice(ui.Dropdown):
    """One of a table's columns, or none. `value` is its position, since a name may be anything."""

    def __init__(self, none: str) -> None:
        self._none, self._columns = (none, -1), list[Any]()
        super().__init__(options=[self._none])

    @property
    def column(self) -> Any:
        """The chosen column's name, or None."""
        return self._columns[self.value] if self.index else None

    def offer_columns(self, columns: Iterable[Any]) -> None:
        """Replace the columns. A chosen one of the same name stays."""
        self._columns = list(columns)
        options = [self._none, *((words(name), n) for n, name in enumerate(self._columns))]
        offer(self, options, dict(options).get(self.label))

    def choose(self, role: str, name: Any) -> None:
        """Choose a column that the user named."""
        if name not in self._columns:
            raise unknown(f"{role} column", name, self._columns)
        self.value = self._columns.index(name)


class Sheets(ui.VBox):
    """A grid of inputs, one sheet at a time, so that a thousand columns cost no more than a few."""

    def __init__(self, size: int) -> None:
        self._size, self._count = size, 0
        self._make: Callable[[int], ui.Widget] = lambda _: ui.HTML()
        self._sheet, self.grid = ui.Dropdown(), markup.row("grid", [])
        self._sheet.observe(lambda _: self._fill(), "index")
        super().__init__([self._sheet, self.grid])

    def show(self, count: int, noun: str, make: Callable[[int], ui.Widget]) -> None:
        """Offer so many inputs, each made when its sheet is first looked at."""
        starts = range(0, count, self._size)
        names = [f"{noun} {n + 1:,} to {min(n + self._size, count):,} of {count:,}" for n in starts]
        self._count = 0
        offer(self._sheet, [(name, name) for name in names], self._sheet.value)
        self._count, self._make = count, make
        markup.visible(self._sheet, len(names) > 1)
        self._fill()

    def _fill(self) -> None:
        start = (self._sheet.index or 0) * self._size
        numbers = range(start, min(start + self._size, self._count))
        replace_children(self.grid, [self._make(number) for number in numbers])


class MoreOptions(ui.VBox):
    """Controls that are folded away behind a link. Without any, it takes no room."""

    def __init__(self, controls: Mapping[str, ui.Widget]) -> None:
        self._link = ui.ToggleButton().add_class("fairbench-link")
        self._controls = markup.fields("controls", controls)
        super().__init__([self._link, self._controls])
        self.add_class("fairbench-more")
        self._link.observe(lambda _: self._unfold(), "value")
        self._unfold()
        markup.visible(self, controls)

    def reveal(self, controls: Collection[ui.Widget]) -> None:
        """Unfold, if any of these controls is here."""
        self._link.value |= any(control in controls for control in self._controls.children)

    def _unfold(self) -> None:
        self._link.description = "Fewer options" if self._link.value else "More options"
        markup.visible(self._controls, self._link.value)


class Notice(ui.HBox):
    """A line of text before a link. Without text it takes no room."""

    def __init__(self, label: str, clicked: Callable[..., None]) -> None:
        super().__init__([ui.HTML(), link(label, clicked)])
        self.add_class("fairbench-notice")
        self.show("")

    def show(self, text: str) -> None:
        self.children[0].value = text and markup.html("label", text)
        markup.visible(self, text)


class NumberSlider(ui.VBox):
    """A number to type, or to slide among some levels. The slider never rounds what was typed."""

    value = traitlets.Float()

    def __init__(self, label: str, levels: Sequence[float], value: float, *, live: bool) -> None:
        self._levels = np.asarray(levels, dtype=float)  # rising; a missing value comes last
        self._number = markup.described(field(), label)
        self._slider = ui.IntSlider(max=len(levels) - 1, readout=False, continuous_update=live)
        super().__init__([self._number, self._slider], value=value)
        self.add_class("fairbench-number")
        self._follow()
        self._number.observe(lambda _: self._read_number(), "value")
        self._slider.observe(lambda _: self._read_slider(), "value")
        self.observe(lambda _: self._follow(), "value")

    @property
    def disabled(self) -> bool:
        return bool(self._number.disabled)

    @disabled.setter
    def disabled(self, disabled: bool) -> None:
        self._number.disabled = self._slider.disabled = disabled

    def _text(self) -> str:
        return "" if math.isnan(self.value) else words(float(self.value))

    def _nearest(self) -> int:
        """The nearest level's position. Beside a missing value, that is the missing one."""
        apart = np.isnan(self._levels) != math.isnan(self.value)
        return int(np.where(apart, np.inf, np.nan_to_num(abs(self._levels - self.value))).argmin())

    def _follow(self) -> None:
        self._number.value, self._slider.value = self._text(), self._nearest()

    def _read_slider(self) -> None:
        if self._slider.value != self._nearest():
            self.value = float(self._levels[self._slider.value])

    def _read_number(self) -> None:
        """Take the typed number. Anything else gives way to the one that holds."""
        if self._number.value != self._text():
            with suppress(ValueError):
                if math.isfinite(typed := float(self._number.value)):
                    self.value = typed
            self._follow()


def divider() -> ui.Widget:
    """Stands among controls, where its label is the heading of those after it."""
    return ui.HTML().add_class("fairbench-wide").add_class("fairbench-divider")


def button(label: str, clicked: Callable[..., object], **look: Any) -> ui.Button:
    """A button with its handler."""
    made = ui.Button(description=label, **look)
    made.on_click(clicked)
    return made


def link(label: str, clicked: Callable[..., object]) -> ui.Button:
    """A button that looks like a link."""
    return button(label, clicked).add_class("fairbench-link")


def disable_while(control: ui.Widget, other: ui.Widget, value: Any) -> None:
    """Keep a control disabled while another has this value, also when its panel enables all."""

    def hold(*_: object) -> None:
        control.disabled |= other.value == value

    control.observe(hold, "disabled")
    other.observe(hold, "value")
    hold()


def dropdown(noun: str, given: Any, known: Mapping[str, str], users: str) -> ui.Dropdown:
    """A choice among `known` names, each shown as its label, which begins at the `given` one.

    Anything but a name is the user's object, which is offered first: as USERS, labeled `users`.
    """
    options = [(label, name) for name, label in known.items()]
    if isinstance(given, str):
        return ui.Dropdown(options=options, value=Choice(*known).check(noun, given))
    return ui.Dropdown(options=[(users, USERS), *options])


def offer(control: ui.Dropdown, options: Sequence[tuple[str, Any]], wanted: Any = None) -> None:
    """Replace a dropdown's options, and choose `wanted` if it is among them, else the first."""
    values = [value for _, value in options]
    if list(control.options) != list(options):
        control.options = options
    if values:
        control.index = values.index(wanted) if wanted in values else 0


def field(value: str = "", placeholder: str = "") -> ui.Text:
    """A line of text that reports when it is left. Keystrokes could arrive after a click on Run."""
    return ui.Text(value, placeholder=placeholder, continuous_update=False)


def path_in(control: ui.Text) -> str:
    """The typed path without stray spaces, unless they belong to a file's name."""
    typed = str(control.value)
    return typed if os.path.exists(os.path.expanduser(typed)) else typed.strip()


def replace_children(box: ui.Box, children: Sequence[ui.Widget]) -> None:
    """Give a box new children, and free the old ones in the kernel and in the page."""

    def close(widget: ui.Widget) -> None:
        for child in getattr(widget, "children", ()):
            close(child)
        for part in (widget, widget.layout, getattr(widget, "style", None)):
            if part is not None:
                part.close()

    old, box.children = box.children, children
    for widget in old:
        close(widget)
