"""The choice of a method, with controls generated from its settings and their help."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as ui

from fairbench.core.errors import InputError, check_choice
from fairbench.core.run import report
from fairbench.core.settings import settings_of
from fairbench.core.wording import plural
from fairbench_widgets import markup, source
from fairbench_widgets.controls import Composite, field, replace_children

OWN = "own"  # a dropdown's value for the object that the user passed

_FIRST = 4  # settings in view until all are asked for


class Settings(Composite):
    """A control for each field of a settings object that can be typed."""

    def __init__(self) -> None:
        self._fields: list[dataclasses.Field[Any]] = []
        self._first: dict[str, Any] = {}
        self._usual = self._first
        self._grid = markup.row("grid", [])
        self._all = ui.ToggleButton().add_class("fairbench-link")
        self._all.observe(lambda _: self._fold(), "value")
        super().__init__([self._grid, self._all])

    def show(self, kind: Any, values: Mapping[str, Any], *, preset: bool = False) -> None:
        """Build the controls of a class or an object, with `values` in place of its own.

        Those of a `preset` go without saying: they stay folded away, and out of the summary.
        """
        known = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        self._first = {f.name: getattr(kind, f.name, dataclasses.MISSING) for f in known if f.init}
        values = self._first | dict(values)
        self._usual = values if preset else self._first
        self._fields = [f for f in known if f.init and source.is_literal(values[f.name])]
        self._adopt((_control(f, values[f.name]) for f in self._fields), self._read)
        pairs = zip(self._fields, self.inputs, strict=True)
        self._untouched = {(f.name, control.value): values[f.name] for f, control in pairs}
        cells = [
            ui.VBox([control, ui.HTML(markup.text("help", f.metadata.get("help", "")))])
            for f, control in zip(self._fields, self.inputs, strict=True)
        ]
        replace_children(self._grid, cells)
        markup.visible(self, cells)
        self._read()
        self._fold()

    def changes(self) -> dict[str, Any]:
        """The settings that differ from those of the class or object."""
        return source.unusual(self._values(), **self._first)

    def summary(self) -> str:
        changed = source.unusual(self._values(), **self._usual)
        return ", ".join(f"{name}={source.literal(own)}" for name, own in changed.items())

    def _values(self) -> dict[str, Any]:
        return {f.name: self._value(f, c) for f, c in zip(self._fields, self.inputs, strict=True)}

    def _value(self, setting: dataclasses.Field[Any], control: ui.Widget) -> Any:
        first = self._first[setting.name]
        if (setting.name, control.value) in self._untouched:
            return self._untouched[setting.name, control.value]
        if not isinstance(control, ui.Text):
            return control.value
        if isinstance(first, str):
            return control.value.strip()
        values = source.typed(setting.name, control.value)
        if len(values) == 1 and isinstance(values[0], list | tuple):
            return tuple(values[0])
        if isinstance(first, list | tuple) or len(values) > 1:
            return type(first)(values) if isinstance(first, list) else tuple(values)
        return values[0] if values else None

    def _read(self) -> None:
        self.value = tuple(control.value for control in self.inputs)

    def _fold(self) -> None:
        hidden = 0
        for number, cell in enumerate(self._grid.children):
            setting = self._fields[number]
            try:
                usual = self._value(setting, self.inputs[number]) == self._usual[setting.name]
            except InputError:
                usual = False
            hidden += (folded := number >= _FIRST and usual)
            markup.visible(cell, self._all.value or not folded)
        more = plural(hidden, "more setting")
        self._all.description = "Fewer settings" if self._all.value else more
        markup.visible(self._all, hidden)


def _control(setting: dataclasses.Field[Any], value: Any) -> ui.Widget:
    if value in (choices := getattr(setting.metadata.get("allowed"), "options", ())):
        control = ui.Dropdown(options=choices, value=value)
    elif isinstance(value, bool):
        control = ui.Dropdown(options=[("yes", True), ("no", False)], value=value)
    elif isinstance(value, str):
        control = field(value)
    else:
        values = value if isinstance(value, list | tuple) else [] if value is None else [value]
        control = field(source.as_typed(values), "None")
    return markup.labeled(setting.name, control)


class MethodChoice:
    """A dropdown of methods, and the settings of the chosen one.

    Args:
        given: a name among `known`, a settings object, or the user's own function.
        known: each method's class by its name. Anything but a class has no settings.
        presets: further options, each a function that gives a settings object.
    """

    def __init__(
        self,
        what: str,
        given: Any,
        known: Mapping[str, Any],
        presets: Mapping[str, Callable[[], Any]] | None = None,
    ) -> None:
        self._given, self._known, self._presets = given, known, presets or {}
        options = [(c.__name__ if isinstance(c, type) else name, name) for name, c in known.items()]
        options += [(name, name) for name in self._presets]
        names = (name for name, kind in known.items() if kind is given or kind is type(given))
        self._first = given.lower() if isinstance(given, str) else next(names, OWN)
        if self._first == OWN and not isinstance(given, str):
            options.insert(0, (f"your {getattr(given, '__name__', type(given).__name__)}", OWN))
        else:
            check_choice(what, self._first, known)
        self.dropdown, self.settings = ui.Dropdown(options=options, value=self._first), Settings()
        self.dropdown.observe(lambda _: self._show(), "value")
        self._show()

    @property
    def name(self) -> str:
        """The chosen method's name among the known ones, or OWN."""
        return next((name for name, kind in self._known.items() if kind is self.kind), OWN)

    def job(self) -> Callable[[], Any]:
        """The work that gives the method. Checking some settings loads torch, which takes long."""
        kind, name, changes = self.kind, self.name, self._changes()

        def job() -> Any:
            report("loading the method")
            if name == OWN:
                return dataclasses.replace(kind, **changes) if changes else kind
            return kind(**changes) if isinstance(kind, type) else name

        return job

    def code(self, **further: str) -> str:
        """Python for the method. `further` gives settings as Python, in place of their controls."""
        changes = {name: own for name, own in self._changes().items() if name not in further}
        spelled = [f"{name}={own}" for name, own in further.items()]
        if self.name == OWN:
            own = source.name_of(self._given, "method")
            changed = source.call("dataclasses.replace", own, *spelled, **changes)
            return changed if changes or spelled else own
        if not changes and not spelled:
            return source.literal(self.name)
        return source.call(source.exported(self.kind), *spelled, **changes)

    def _changes(self) -> dict[str, Any]:
        """Settings that have no control, such as a function, are handed on as they came."""
        return self._untyped | self.settings.changes()

    def _show(self) -> None:
        chosen, values = self.dropdown.value, None
        if chosen in self._presets:
            values = self._presets[chosen]()
        elif chosen == self._first != OWN and not isinstance(self._given, str | type):
            values = self._given
        self.kind = self._known.get(chosen, self._given if values is None else type(values))
        given = settings_of(values)
        self._untyped = {
            name: value
            for name, value in given.items()
            if not source.is_literal(value) and value != getattr(self.kind, name, None)
        }
        self.settings.show(self.kind, given, preset=chosen in self._presets)
