"""What the Sweep widget sweeps: the user's function, or a search method's settings."""

import functools
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as ui
import pandas as pd

from fairbench.core.budget import Budget
from fairbench.core.detached import stoppable
from fairbench.core.errors import InputError, show, unknown
from fairbench.core.ranges import Choice, Count, Range
from fairbench.core.wording import series
from fairbench.experiments.grid import axis_values, check_function, combinations
from fairbench.experiments.sweep import quiet_sweep
from fairbench.individual.methods import METHODS, resolve
from fairbench.individual.search import search
from fairbench_widgets import source
from fairbench_widgets.arguments import Arguments
from fairbench_widgets.calls import Call, Given, Piece, Scope, Script
from fairbench_widgets.controls import disable_while, field, offer
from fairbench_widgets.method_form import MethodForm, declared_settings
from fairbench_widgets.subject_form import SubjectForm

Grid = dict[str, list[Any]]

_NONE = ""  # the second dropdown's value while one parameter is swept
_MOST_TYPED = 200
_SEEDS = Count(1, 1000)
_TESTS = [1_000, 5_000, 20_000]
_FIRST_GRIDS: dict[str, Grid] = {
    "expga": {"mutation": [0.01, 0.05, 0.1, 0.2, 0.4], "crossover": [0.0, 0.9]},
    "dqn": {"rewards": [(100, -3, -4), (1, 0, 0), (1, -1, -1)]},
    "frontier": {"max_changes": [1, 2, 4, 8]},
}


class FunctionGrid:
    """The user's function, with a field for each parameter whose values can be typed.

    Like SearchGrid it has `controls` and `further` ones, the `grid` that they state, and the
    `call` that sweeps it.
    """

    def __init__(self, function: Callable[..., Any], grid: Any) -> None:
        self._function, self._given = function, grid
        self._first = _listed(grid)
        check_function(function, combinations(self._first)[:1])
        self._fields = {
            name: field(source.as_typed(values))
            for name, values in self._first.items()
            if source.is_literal(values) and len(values) <= _MOST_TYPED
        }
        self.controls: dict[str, ui.Widget] = dict(self._fields)
        self.further: dict[str, ui.Widget] = {}

    def grid(self) -> Grid:
        return self._first | {n: source.typed(n, text.value) for n, text in self._fields.items()}

    def call(self, grid: Grid) -> Call:
        def swept(function: Callable[..., Any], grid: Grid) -> pd.DataFrame:
            @functools.wraps(function)
            def cell(**parameters: Any) -> Any:
                return stoppable(lambda: function(**parameters))  # it may never look at Stop

            return quiet_sweep(cell, grid)

        typed = {name: grid[name] for name in self._fields}
        values = grid if len(typed) == len(grid) else _Merged(self._given, typed, grid)
        return Call("fb.sweep", Given(self._function, "function"), values).run_as(swept)


class _Merged(Piece):
    """The user's grid, of which some values cannot be typed, with those that were."""

    def __init__(self, given: Any, typed: Grid, whole: Grid) -> None:
        self._given, self._typed, self._whole = given, typed, whole

    def value(self, scope: Scope) -> Grid:
        return self._whole

    def python(self, script: Script) -> str:
        return f"{{**{script.given(self._given, 'grid')}, **{script.python(self._typed)}}}"


class _Parameter(Piece):
    def __init__(self, name: str) -> None:
        self._name = name

    def value(self, scope: Scope) -> Any:
        raise NotImplementedError  # a cell is computed with plain values in these places

    def python(self, script: Script) -> str:
        return self._name


class _Cell(Piece):
    """A function of a grid's parameters, which makes the call that `search` gives for them."""

    def __init__(self, grid: Grid, search: Callable[..., Call]) -> None:
        self._grid, self._search = grid, search

    def value(self, scope: Scope) -> Callable[..., Any]:
        for cell in combinations(self._grid | {"seed": [0]}):
            self._search(**cell).prepared(scope)  # trains, and refuses bad values before any search
        return lambda **cell: self._search(**cell).value(scope)

    def python(self, script: Script) -> str:
        body = self._search(**{name: _Parameter(name) for name in self._grid}).python(script)
        name = script.free("cell")
        head = f"def {name}({', '.join(self._grid)}):"
        script.lines += ["", head, textwrap.indent(f"return {body}", "    "), ""]
        return name


class SearchGrid:
    """A search for each combination of one or two of a method's settings, and each seed."""

    def __init__(
        self, subject: SubjectForm, method: Any, grid: Any, max_tests: int, seeds: int
    ) -> None:
        if not isinstance(method, str):
            resolve(method)
        self._subject, self._method = subject, MethodForm("search method", method, METHODS)
        first = Budget.of(max_tests, None, None).max_tests
        tests = Arguments(search, offered={"max_tests": [*_TESTS, 100_000]}, max_tests=first)
        self._tests = tests["max_tests"]
        self._seeds = ui.IntText(_SEEDS.check("seeds", seeds), tooltip=repr(_SEEDS))
        self._axes = [(ui.Dropdown(), field().add_class("fairbench-long")) for _ in range(2)]
        for name, values in self._axes:
            name.observe(lambda change, values=values: self._suggest(change.new, values), "value")
        self._method.dropdown.observe(lambda _: self._offer(None), "value")
        self._offer(None if grid is None else _listed(grid))
        disable_while(self._axes[1][1], self._axes[1][0], _NONE)
        self.further = {"Other settings": self._method.settings}
        self.controls = {
            "Data": subject.table,
            "Model": subject.kind,
            "Method": self._method.dropdown,
            "Tests": self._tests,
            "Seeds": self._seeds,
            "Protected": subject.protected,
            "Parameter": self._axes[0][0],
            "Values": self._axes[0][1],
            "Second parameter": self._axes[1][0],
            "Its values": self._axes[1][1],
        }

    def grid(self) -> Grid:
        _SEEDS.check("seeds", self._seeds.value)
        axes = [(name.value, values.value) for name, values in self._axes if name.value]
        if len(dict(axes)) < len(axes):
            raise InputError(f"Both parameters are {axes[0][0]}. Change one.")
        grid = {name: source.typed(name, text) for name, text in axes}
        return grid | {"seed": list(range(self._seeds.value))}

    def call(self, grid: Grid) -> Call:
        (model, data, _), tests = self._subject.calls(), self._tests.value
        for budget in grid.get("max_tests", ()):
            Budget.of(budget, None, None)  # refuses a bad one before any search

        def cell(seed: Any, max_tests: Any = tests, **settings: Any) -> Call:
            method = self._method.call(**settings)
            return Call("fb.search", model, data, method, max_tests=max_tests, seed=seed)

        return Call("fb.sweep", _Cell(grid, cell), grid).run_as(quiet_sweep)

    def _offer(self, grid: Grid | None) -> None:
        names = [*declared_settings(self._method.kind), "max_tests"]
        grid = dict(grid or _FIRST_GRIDS.get(self._method.name, {names[0]: []}))
        if "seed" in grid:
            raise InputError("Say how many seeds to run with seeds=, and leave them out of grid.")
        for name, values in grid.items():
            if name not in names:
                raise unknown("setting", name, names)
            if not source.is_literal(values):
                raise InputError(f"The values of {show(name)} must be numbers, texts or tuples.")
        options = [(name, name) for name in names]
        wanted = [*grid, _NONE]
        for (name, values), first, choices in zip(
            self._axes, wanted, (options, [("none", _NONE), *options]), strict=False
        ):
            offer(name, choices, first)
            self._suggest(first, values)
            values.value = source.as_typed(grid[first]) if grid.get(first) else values.value

    def _suggest(self, name: str | None, control: ui.Text) -> None:
        """Fill in values to begin with: the choices, or some around the default."""
        setting = declared_settings(self._method.kind).get(name or "")
        values: Any = _TESTS if name == "max_tests" else []
        if name and setting:
            values = _around(getattr(self._method.kind, name, None), setting.allowed)
        control.value = source.as_typed(values)
        control.tooltip = setting.help if setting else ""


def _listed(grid: Any) -> Grid:
    if not isinstance(grid, Mapping) or not grid:
        raise InputError("grid must give each parameter its values, as in {'depth': [2, 4]}.")
    return {name: axis_values(name, values) for name, values in grid.items()}


def varied(grid: Grid) -> list[str]:
    """The one or two parameters to draw."""
    names = [name for name in grid if name != "seed"]
    several = [name for name in names if len(grid[name]) > 1]
    if len(several) > 2:
        raise InputError(
            f"A picture has room for two parameters, and {series(several)} all have several "
            "values. Give the others one value, or call fb.sweep."
        )
    return several or names[:1] or ["seed"]


def _around(usual: Any, allowed: Range | None) -> list[Any]:
    if isinstance(allowed, Choice):
        return list(allowed.options)
    if isinstance(usual, bool):
        return [False, True]
    values = [None, 1, 2] if usual is None else [0.0, 0.25, 0.5] if usual == 0 else [usual]
    if isinstance(usual, int | float) and usual:
        values = list(dict.fromkeys([type(usual)(usual / 2) or usual, usual, usual * 2]))
    if allowed is not None and isinstance(usual, float) and usual / 2 not in allowed:
        values = [round(usual * 0.9, 2), round(usual * 0.95, 2), usual]  # as for a confidence
    return [value for value in values if value == usual or allowed is None or value in allowed]
