"""The choice of a method, with controls generated from its settings and their help."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as ui

from fairbench.core.detached import stoppable
from fairbench.core.errors import InputError
from fairbench.core.settings import Declaration, declared, settings_of
from fairbench.core.wording import plural
from fairbench.individual.search_result import SearchResult
from fairbench_widgets import markup, source
from fairbench_widgets.calls import Call, Given, Piece
from fairbench_widgets.controls import USERS, Composite, dropdown, field, replace_children
from fairbench_widgets.settings import Choices, read, restore

_FIRST = 4  # settings in view until all are asked for
_A_DAY = 86_400


def declared_settings(kind: Any) -> dict[str, Declaration]:
    """The settings of a class or an object. Anything but a dataclass has none."""
    return declared(kind) if dataclasses.is_dataclass(kind) else {}


class SettingsGrid(Composite):
    """A control for each setting that can be typed, labeled with its name, over its help.

    While `folded`, only the first few and those with unusual values are in view.
    """

    def __init__(self, *, folded: bool = True) -> None:
        self._folded = folded
        self._grid = markup.row("grid", [])
        self._all = ui.ToggleButton().add_class("fairbench-link")
        self._all.observe(lambda _: self._fold(), "value")
        super().__init__([self._grid, self._all])

    def show(self, kind: Any, values: Mapping[str, Any], *, preset: bool = False) -> None:
        """Build the controls of a class or an object, with `values` in place of its defaults.

        The values of a `preset` count as usual: they stay folded away, and out of the summary.
        """
        settings = declared_settings(kind)
        defaults = {name: getattr(kind, name, dataclasses.MISSING) for name in settings}
        self.show_declared(settings, defaults, values, preset=preset)

    def show_declared(
        self,
        settings: Mapping[str, Declaration],
        defaults: dict[str, Any],
        values: Mapping[str, Any] | None = None,
        *,
        preset: bool = False,
    ) -> None:
        """As `show`, for parameters that belong to no class."""
        self._defaults = defaults
        self._given = given = defaults | dict(values or {})
        self._usual = given if preset else self._defaults
        self._controls = {
            name: markup.labeled(name, _control(declaration, given[name]))
            for name, declaration in settings.items()
            if source.is_literal(given[name])
        }
        self._first_shown = {name: control.value for name, control in self._controls.items()}
        self._adopt(self._controls.values(), self._read)
        cells = [
            ui.VBox([control, ui.HTML(markup.text("help", settings[name].help))])
            for name, control in self._controls.items()
        ]
        replace_children(self._grid, cells)
        markup.visible(self, cells)
        self._read()
        self._fold()

    def changes(self) -> dict[str, Any]:
        """The settings that differ from those of the class or object."""
        return source.unusual(self._values(), **self._defaults)

    def summary(self) -> str:
        changed = source.unusual(self._values(), **self._usual)
        return ", ".join(f"{name}={source.literal(value)}" for name, value in changed.items())

    def saved(self) -> Choices:
        return read(self._controls)

    def restore(self, choice: Choices) -> None:
        restore(self._controls, choice)
        self._fold()

    def _values(self) -> dict[str, Any]:
        return {name: self._value(name) for name in self._controls}

    def _value(self, name: str) -> Any:
        control, default = self._controls[name], self._defaults[name]
        if control.value == self._first_shown[name]:  # as text, it may have lost its type
            return self._given[name]
        if not isinstance(control, ui.Text):
            return control.value
        if isinstance(default, str):
            return control.value.strip()
        values = source.typed(name, control.value)
        if len(values) == 1 and isinstance(values[0], list | tuple):
            return tuple(values[0])
        if isinstance(default, list | tuple) or len(values) > 1:
            return values if isinstance(default, list) else tuple(values)
        return values[0] if values else None

    def _read(self) -> None:
        self.value = tuple(control.value for control in self.inputs)

    def _fold(self) -> None:
        """Hide the later settings that have their usual values, unless all are asked for."""
        cells = list(zip(self._controls, self._grid.children, strict=True))
        folded = [cell for name, cell in cells[_FIRST:] if self._folded and self._is_usual(name)]
        for _, cell in cells:
            markup.visible(cell, self._all.value or cell not in folded)
        more = plural(len(folded), "more setting")
        self._all.description = "Fewer settings" if self._all.value else more
        markup.visible(self._all, folded)

    def _is_usual(self, name: str) -> bool:
        try:
            return bool(self._value(name) == self._usual[name])
        except InputError:
            return False


def _control(declaration: Declaration, value: Any) -> ui.Widget:
    allowed = declaration.allowed
    if value in (options := getattr(allowed, "options", ())):
        return ui.Dropdown(options=options, value=value)
    if isinstance(value, bool):
        return ui.Dropdown(options=[("yes", True), ("no", False)], value=value)
    if isinstance(value, str):
        return field(value)
    values = value if isinstance(value, list | tuple) else [] if value is None else [value]
    control = field(source.as_typed(values), "None")
    control.tooltip = allowed and repr(allowed)
    return control


class MethodForm:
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
        labels = {n: kind.__name__ if isinstance(kind, type) else n for n, kind in known.items()}
        labels |= {name: name for name in self._presets}
        names = (name for name, kind in known.items() if kind is given or kind is type(given))
        first = given.lower() if isinstance(given, str) else next(names, given)
        users = f"your {getattr(given, '__name__', type(given).__name__)}"
        self.dropdown, self.settings = dropdown(what, first, labels, users), SettingsGrid()
        self._first = self.dropdown.value
        self._typed: dict[str, Choices] = {}  # for the methods that were chosen before
        self.dropdown.observe(lambda change: self._turn(change.old), "value")
        self._show()

    @property
    def name(self) -> str:
        """The chosen method's name among the known ones, or USERS."""
        return next((name for name, kind in self._known.items() if kind is self.kind), USERS)

    def call(self, **further: Any) -> Piece | str:
        """The method, or only its name. `further` settings take the place of their controls."""
        changes = self._changes() | further
        given = Given(self._given, "method")
        if not changes:
            return given if self.name == USERS else self.name
        if self.name == USERS:
            call, make = Call("dataclasses:replace", given, **changes), dataclasses.replace
        else:
            kind = make = self.kind
            name = source.exported(kind) or f"{kind.__module__}:{kind.__name__}"
            call = Call(name, **changes)

        def made(*arguments: Any, **settings: Any) -> Any:
            try:
                return stoppable(lambda: make(*arguments, **settings))  # a check may load torch
            except InputError as error:
                # It names a setting's control, even if another control sets a parameter so named.
                raise InputError(str(error)) from None

        return call.run_as(made)

    def _changes(self) -> dict[str, Any]:
        """Settings that have no control, such as a function, are handed on as they came."""
        return self._untyped | self.settings.changes()

    def _turn(self, last_method: str) -> None:
        self._typed[last_method] = self.settings.saved()
        self._show()
        self.settings.restore(self._typed.get(self.dropdown.value, {}))

    def _show(self) -> None:
        chosen, values = self.dropdown.value, None
        if chosen in self._presets:
            values = self._presets[chosen]()
        elif chosen == self._first != USERS and not isinstance(self._given, str | type):
            values = self._given
        self.kind = self._known.get(chosen, self._given if values is None else type(values))
        given = settings_of(values)
        self._untyped = {
            name: value
            for name, value in given.items()
            if not source.is_literal(value) and value != getattr(self.kind, name, None)
        }
        self.settings.show(self.kind, given, preset=chosen in self._presets)


def search_again(call: Call, result: SearchResult) -> Call:
    """The search that ends after the same tests as this result's, however fast the machine is."""
    if call.keywords.get("max_seconds") is not None:
        # With no limit at all, the method would plan for the default budget.
        call = call.changed(max_seconds=None if call.keywords.get("max_tests") else _A_DAY)
    return call.changed(stop_after=max(result.tests, 1))
