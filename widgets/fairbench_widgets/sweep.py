"""The Sweep widget."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets as ui
import pandas as pd

from fairbench.core import style
from fairbench.core.detached import stoppable
from fairbench.core.display import Table, as_html, plural, series, words
from fairbench.core.errors import InputError, check_count, show, unknown
from fairbench.core.progress import Progress
from fairbench.experiments import surfaces
from fairbench.experiments.sweeping import _axis, _check_function, _combinations, quiet_sweep
from fairbench.experiments.sweeping import troubles as troubles_of
from fairbench.individual.engine import Method
from fairbench.individual.methods import METHODS, resolve
from fairbench.individual.search import search
from fairbench.tables.dataset import Dataset, Names
from fairbench_widgets import markup, source
from fairbench_widgets.controls import Tabs, field, limit, offer
from fairbench_widgets.method import MethodChoice
from fairbench_widgets.panel import Panel
from fairbench_widgets.subject import Subject

Grid = dict[str, list[Any]]

_NONE = ""
_FIRST_GRIDS: dict[str, Grid] = {
    "expga": {"mutation": [0.01, 0.05, 0.1, 0.2, 0.4], "crossover": [0.0, 0.9]},
    "dqn": {"rewards": [(100, -3, -4), (1, 0, 0), (1, -1, -1)]},
    "frontier": {"max_changes": [1, 2, 4, 8]},
}
_SHOWN_ROWS = 50
_KEY = {"Heat map": "hidden", "Table": "hidden"}  # the curves' legend, by tab


class _OwnFunction:
    """The user's function, with a field for each parameter's values."""

    def __init__(self, function: Callable[..., Any], grid: Any) -> None:
        self._function, self._given = function, grid
        self._first = _listed(grid)
        _check_function(function, _combinations(self._first)[:1])
        self._fields = {
            name: field(source.as_typed(values))
            for name, values in self._first.items()
            if source.is_literal(values) and len(values) <= 200
        }
        self.controls: dict[str, ui.Widget] = dict(self._fields)
        self.further: dict[str, ui.Widget] = {}

    def grid(self) -> Grid:
        return self._first | {n: source.typed(n, own.value) for n, own in self._fields.items()}

    def job(self, grid: Grid) -> Callable[[], Callable[..., Any]]:
        @functools.wraps(self._function)
        def cell(**parameters: Any) -> Any:
            return stoppable(lambda: self._function(**parameters))

        return lambda: cell

    def code(self, grid: Grid) -> list[str]:
        given = source.name_of(self._given, "grid")
        spelled = source.literal({name: grid[name] for name in self._fields})
        if len(self._fields) < len(grid):
            spelled = f"{{**{given}, **{spelled}}}"
        return [
            "result = "
            + source.call("fb.sweep", source.name_of(self._function, "function"), spelled)
        ]

    def restrict(self) -> None:
        pass


class _Searches:
    """A search for each combination of one or two of a method's settings, and each seed."""

    def __init__(
        self, subject: Subject, method: Any, grid: Any, max_tests: int, seeds: int
    ) -> None:
        self._subject = subject
        self._method = MethodChoice("search method", method, METHODS)
        self._tests = limit((1_000, 5_000, 20_000, 100_000), max_tests, "{:,}")
        self._seeds = ui.IntText(seeds)
        self._axes = [(ui.Dropdown(), field().add_class("fairbench-long")) for _ in range(2)]
        for name, values in self._axes:
            name.observe(lambda change, values=values: self._suggest(change.new, values), "value")
        self._method.dropdown.observe(lambda _: self._offer(None), "value")
        self._offer(None if grid is None else _listed(grid))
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
        check_count("The number of seeds", self._seeds.value, 1, 1000)
        axes = [(name.value, values.value) for name, values in self._axes if name.value]
        if len(dict(axes)) < len(axes):
            raise InputError(f"Both parameters are {axes[0][0]}. Change one.")
        grid = {name: source.typed(name, text) for name, text in axes}
        return grid | {"seed": list(range(self._seeds.value))}

    def job(self, grid: Grid) -> Callable[[], Callable[..., Any]]:
        subject, method, tests = self._subject.job(), self._method.job(), self._tests.value
        names = [name for name in grid if name not in ("seed", "max_tests")]
        for budget in grid.get("max_tests", ()):
            check_count("max_tests", budget)

        def checked() -> Method:
            usual: Any = resolve(method())
            for values in itertools.product(*(grid[name] for name in names)) if names else ():
                dataclasses.replace(usual, **dict(zip(names, values, strict=True)))
            return resolve(usual)

        def job() -> Callable[..., Any]:
            usual: Any = stoppable(checked)
            model, data, _ = subject()

            def cell(seed: int, max_tests: int = tests, **settings: Any) -> Any:
                chosen = dataclasses.replace(usual, **settings) if settings else usual
                return search(model, data, chosen, max_tests=max_tests, seed=seed)

            return cell

        return job

    def code(self, grid: Grid) -> list[str]:
        lines, model, data = self._subject.code()
        method = self._method.code(**{n: n for n in grid if n not in ("seed", "max_tests")})
        tests = "max_tests" if "max_tests" in grid else source.literal(self._tests.value)
        return [
            *lines,
            "",
            f"def cell({', '.join(grid)}):",
            "    method = " + method.replace("\n", "\n    "),
            f"    return fb.search({model}, {data}, method, max_tests={tests}, seed=seed)",
            "",
            "result = " + source.call("fb.sweep", "cell", source.literal(grid)),
        ]

    def restrict(self) -> None:
        self._subject.restrict()
        self._axes[1][1].disabled |= not self._axes[1][0].value

    def _settings(self) -> dict[str, dataclasses.Field[Any]]:
        kind = self._method.kind
        return (
            {f.name: f for f in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else {}
        )

    def _offer(self, grid: Grid | None) -> None:
        names = [*self._settings(), "max_tests"]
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
        for (name, values), first, own in zip(
            self._axes, wanted, (options, [("none", _NONE), *options]), strict=False
        ):
            offer(name, own, first)
            self._suggest(first, values)
            values.value = source.as_typed(grid[first]) if grid.get(first) else values.value

    def _suggest(self, name: str | None, control: ui.Text) -> None:
        """Fill in values to begin with: the choices, or some around the default."""
        setting = self._settings().get(name or "")
        values: Any = [1_000, 5_000, 20_000] if name == "max_tests" else []
        if setting is not None:
            usual = getattr(self._method.kind, setting.name, None)
            values = setting.metadata.get("choices") or _around(usual)
        control.value = source.as_typed(values)
        control.tooltip = setting.metadata.get("help", "") if setting else ""


class Sweep(Panel[pd.DataFrame]):
    """`fb.sweep` with controls: one or two parameters, as curves or a heat map.

    Without a function it sweeps a search method's settings. A parameter `seed` is averaged over.

    Args:
        function, grid: as in `fb.sweep`, with the grid as a dict.
        model, data, method, protected, max_tests: without a function, as in `Search`.
        seeds: without a function, the searches for each combination.
        measure: the column to show first.
    """

    def __init__(
        self,
        function: Callable[..., Any] | None = None,
        grid: Mapping[str, Iterable[Any]] | None = None,
        *,
        model: Any = "lr",
        data: str | Dataset = "census-encoded",
        method: str | Method = "expga",
        protected: Names = None,
        max_tests: int = 5_000,
        seeds: int = 3,
        measure: str | None = None,
    ) -> None:
        check_count("max_tests", max_tests)
        check_count("seeds", seeds, 1, 1000)
        self._work_of: _OwnFunction | _Searches
        if function is None:
            if not isinstance(method, str):
                resolve(method)
            self._work_of = _Searches(
                Subject(model, data, protected), method, grid, max_tests, seeds
            )
        else:
            self._work_of = _OwnFunction(function, grid)
        _varied(self._work_of.grid())
        self._wanted, self._filling = measure or "ratio", False
        self._shown: pd.DataFrame | None = None
        self._curves, self._heat, self._rows, self._notes = (ui.HTML() for _ in range(4))
        self._measure, self._across = (
            ui.Dropdown(description="Show"),
            ui.Dropdown(description="Across"),
        )
        self._legend = ui.HTML()
        self._tabs = Tabs(
            {
                "Curves": (self._curves, self._draw_curves),
                "Heat map": (self._heat, self._draw_heat),
                "Table": (self._rows, self._tabulate),
            },
            self._guarded,
        )
        for control in (self._measure, self._across):
            control.observe(self._guarded(self._redraw), "value")
        self._tabs.bar.observe(
            lambda tab: self._legend.layout.set_trait("visibility", _KEY.get(tab.new)), "value"
        )
        tools = markup.row("pager", [self._legend, self._measure, self._across])
        self._tabs.children = (self._tabs.bar, tools, *self._tabs.children[1:])
        about = "one or two parameters, and see what they change"
        views = [self._tabs, self._notes]
        super().__init__("Sweep", about, self._work_of.controls, views, self._work_of.further)

    def _job(self) -> Callable[[], pd.DataFrame]:
        grid = self._work_of.grid()
        _combinations(grid)
        _varied(grid)
        prepare = self._work_of.job(grid)

        def job() -> pd.DataFrame:
            cell = prepare()
            self._grid = grid
            return quiet_sweep(cell, grid)

        return job

    def _code(self) -> str:
        return source.program(self._work_of.code(self._work_of.grid()))

    def _update_controls(self) -> None:
        super()._update_controls()
        self._work_of.restrict()

    def _stopped_by(self, result: pd.DataFrame) -> str:
        return str(result.attrs["stopped_by"])

    def _draw_live(self, progress: Progress) -> None:
        if progress.stage == "sweeping" and progress.table is not None:
            self._fill(progress.table())

    def _show(self, result: pd.DataFrame | None) -> None:
        self._fill(result)
        notes = [] if result is None else list(troubles_of(result))
        if result is not None and not notes and not self._measure.options:
            notes = ["The function returned no number, so there is nothing to draw."]
        self._notes.value = "".join(map(markup.problem, notes))

    def _fill(self, table: pd.DataFrame | None) -> None:
        self._shown = table
        markup.visible(self._tabs, table is not None)
        if table is None:
            return
        self._filling = True
        measures = [(words(name), name) for name in surfaces.measures(table, self._grid)]
        offer(self._measure, measures, self._wanted)
        offer(self._across, [(name, name) for name in _varied(self._grid)], self._across.value)
        markup.visible(self._across, len(self._across.options) > 1)
        self._filling = False
        self._tabs.renew()

    def _redraw(self) -> None:
        if not self._filling:
            self._wanted = self._measure.value
            self._tabs.renew()

    def _parameters(self) -> list[str]:
        return sorted(_varied(self._grid), key=lambda name: name != self._across.value)

    def _measures(self, table: pd.DataFrame) -> list[Any]:
        """The chosen measure. A ratio is easy to inflate, so the regions stand beside it."""
        chosen = [] if self._measure.value is None else [self._measure.value]
        return [*chosen, "regions"] if chosen == ["ratio"] and "regions" in table else chosen

    def _drawings(self, draw: Callable[..., None]) -> list[markup.Drawing]:
        if (table := self._shown) is None:
            return []
        draw = functools.partial(draw, table=table, parameters=self._parameters())
        return [functools.partial(draw, measure=measure) for measure in self._measures(table)]

    def _caption(self, *, band: bool = False) -> str:
        seeds = 1 if "seed" in self._parameters() else len(self._grid.get("seed", [0]))
        text = f"The mean of {seeds:,} seeds" if seeds > 1 else "One run for each combination"
        return text + (", in a band from the lowest to the highest." if band and seeds > 1 else ".")

    def _draw_curves(self) -> None:
        _, *second = self._parameters()
        values = dict.fromkeys(map(surfaces.value_name, self._grid[second[0]])) if second else ()
        names = (f"{second[0]} = {value}" for value in values)
        self._legend.value = markup.legend(zip(names, itertools.cycle(style.COLORS)))
        draws = self._drawings(surfaces.draw_curves)
        chart = markup.chart(draws, "Curves over the parameter", 3.0) if draws else ""
        self._curves.value = chart + markup.text("help", self._caption(band=True))

    def _draw_heat(self) -> None:
        draws = self._drawings(surfaces.draw_heat)
        height = 1.7 if len(self._parameters()) < 2 else 3.0
        chart = markup.chart(draws, "A heat map over the parameters", height) if draws else ""
        self._heat.value = chart + markup.text("help", self._caption())

    def _tabulate(self) -> None:
        if (table := self._shown) is not None:
            rows = table.head(_SHOWN_ROWS).map(_rounded)
            title = f"{len(rows):,} of {plural(len(table), 'row')}; all are in .result:"
            self._rows.value = as_html([Table(title if len(rows) < len(table) else "", rows)])

    def _figure(self, result: pd.DataFrame) -> tuple[Any, str]:
        if not (draws := self._drawings(surfaces.draw_curves)):
            return None, " ".join(troubles_of(result)) or "The function returned no number."
        figure, (first, *second) = markup.figure_of(draws, 3.0), self._parameters()
        if second:
            figure.axes[0].legend(title=style.literal(second[0]), frameon=False, fontsize=8)
        shown = f"Shown: {series(self._measures(result))} against {series([first, *second])}."
        return figure, " ".join([shown, self._caption(band=True), *troubles_of(result)])


def _listed(grid: Any) -> Grid:
    if not isinstance(grid, Mapping) or not grid:
        raise InputError("grid must give each parameter its values, as in {'depth': [2, 4]}.")
    return {name: _axis(name, values) for name, values in grid.items()}


def _varied(grid: Grid) -> list[str]:
    """The one or two parameters to draw."""
    names = [name for name in grid if name != "seed"]
    varied = [name for name in names if len(grid[name]) > 1]
    if len(varied) > 2:
        raise InputError(
            f"A picture has room for two parameters, and {series(varied)} all have several values. "
            "Give the others one value, or call fb.sweep."
        )
    return varied or names[:1] or ["seed"]


def _around(usual: Any) -> list[Any]:
    if isinstance(usual, bool):
        return [False, True]
    if isinstance(usual, int | float) and usual:
        values = [type(usual)(usual / 2) or usual, usual, usual * 2]
        share = isinstance(usual, float) and usual <= 1
        return list(dict.fromkeys(own for own in values if own < 1 or own == usual or not share))
    return [None, 1, 2] if usual is None else [0.0, 0.25, 0.5] if usual == 0 else [usual]


def _rounded(value: Any) -> Any:
    if isinstance(value, float) and math.isfinite(value):
        return float(f"{value:.4g}") if abs(value) < 1000 else round(value)
    return "" if value is None else str(value) if isinstance(value, tuple) else value
