"""The Sweep widget."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets as ui
import pandas as pd

from fairbench.core import style
from fairbench.core.blocks import Caution, Table
from fairbench.core.errors import briefly
from fairbench.core.messages import public
from fairbench.core.progress import Progress
from fairbench.core.render import as_html
from fairbench.core.wording import plural, series, words
from fairbench.experiments import surfaces
from fairbench.experiments.grid import combinations
from fairbench.experiments.sweep import troubles
from fairbench.individual.engine import Method
from fairbench.tables.dataset import Dataset, Names
from fairbench_widgets import charts, markup
from fairbench_widgets.calls import Call
from fairbench_widgets.controls import offer
from fairbench_widgets.panel import Panel
from fairbench_widgets.subject_form import SubjectForm
from fairbench_widgets.sweep_forms import FunctionGrid, Grid, SearchGrid, varied
from fairbench_widgets.views import HtmlView, Tabs

_SHOWN_ROWS = 50


class Sweep(Panel[pd.DataFrame]):
    """`fb.sweep` with controls: one or two parameters, as curves or a heat map.

    Without a function it sweeps a search method's settings. A parameter `seed` is averaged over.

    Args:
        function, grid: as in `fb.sweep`, with the grid as a dict.
        model, data, method, protected, max_tests: without a function, as in `Search`.
        seeds: without a function, the searches for each combination.
        measure: the column to show first.

    Example:
        >>> widget = Sweep(lambda side: {"area": side**2}, {"side": [2, 3]})
        >>> widget.start().wait()["area"].tolist()
        [4, 9]
    """

    @briefly()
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
        self._form: FunctionGrid | SearchGrid
        if function is None:
            subject = SubjectForm(model, data, protected)
            self._form = SearchGrid(subject, method, grid, max_tests, seeds)
        else:
            self._form = FunctionGrid(function, grid)
        varied(self._form.grid())
        self._wanted = measure or "ratio"
        self._table: pd.DataFrame | None = None  # the result, or during a run the rows so far
        self._measure = ui.Dropdown(description="Show")
        self._across = ui.Dropdown(description="Across")
        self._scale = ui.Dropdown(options=["linear", "log"], description="Scale")
        for control in (self._measure, self._across, self._scale):
            control.observe(self._guarded(self._redraw), "value")
        self._legend = ui.HTML()
        tabs = {"Curves": self._curves, "Heat map": self._heat_map, "Table": self._rows}
        self._tabs = Tabs({name: HtmlView(html) for name, html in tabs.items()}, self._guarded)
        self._tabs.bar.observe(lambda tab: self._place_legend(tab.new), "value")
        tools = markup.row("pager", [self._legend, self._measure, self._across, self._scale])
        self._tabs.children = (self._tabs.bar, tools, *self._tabs.children[1:])
        self._notes = HtmlView(self._problems)
        about = "one or two parameters, and see what they change"
        form = self._form
        super().__init__("Sweep", about, form.controls, [self._tabs, self._notes], form.further)

    @property
    def _grid(self) -> Grid:
        """That of the run on screen."""
        assert self._record is not None
        grid: Grid = self._record.arguments[1]
        return grid

    def _call(self) -> Call:
        grid = self._form.grid()
        combinations(grid)
        varied(grid)
        return self._form.call(grid)

    def _cut_short(self, call: Call, result: pd.DataFrame) -> Call | None:
        function, grid = call.arguments
        if not isinstance(grid, dict):
            return None
        return call.changed(function, list(itertools.compress(combinations(grid), _ended(result))))

    def _is_empty(self, result: pd.DataFrame) -> bool:
        return not _ended(result).any()

    def _stopped_by(self, result: pd.DataFrame) -> str:
        return str(result.attrs["stopped_by"])

    def _draw_live(self, progress: Progress) -> None:
        if progress.stage == "sweeping" and progress.table is not None:
            self._fill(progress.table())

    def _show(self, result: pd.DataFrame | None) -> None:
        self._fill(result)
        self._notes.show(result)

    def _problems(self, table: pd.DataFrame) -> str:
        notes = [public(note) if self._screen_is_saved else note for note in troubles(table)]
        if not notes and not self._measure.options:
            notes = ["The function returned no number, so there is nothing to draw."]
        return "".join(markup.html("problem", note) for note in notes)

    def _fill(self, table: pd.DataFrame | None) -> None:
        self._table = None  # or offering the axes would draw each that is passed on the way
        if table is not None:
            measures = [(words(name), name) for name in surfaces.measures(table, self._grid)]
            offer(self._measure, measures, self._wanted)
            offer(self._across, [(name, name) for name in varied(self._grid)], self._across.value)
            markup.visible(self._across, len(self._across.options) > 1)
        self._table = table
        self._tabs.show(table)

    def _redraw(self) -> None:
        if self._table is not None:
            self._wanted = self._measure.value
            if self._running:
                self._tabs.show(self._table)
            else:
                self._present(self._record)

    def _place_legend(self, tab: str) -> None:
        for part in (self._legend, self._scale):
            part.layout.visibility = None if tab == "Curves" else "hidden"

    def _parameters(self) -> list[str]:
        return sorted(varied(self._grid), key=lambda name: name != self._across.value)

    def _measures(self, table: pd.DataFrame) -> list[Any]:
        """The chosen measure. A ratio is easy to inflate, so the regions stand beside it."""
        chosen = [] if self._measure.value is None else [self._measure.value]
        return [*chosen, "regions"] if chosen == ["ratio"] and "regions" in table else chosen

    def _drawings(self, draw: Callable[..., None], table: pd.DataFrame) -> list[charts.Drawing]:
        draw = functools.partial(draw, table=table, parameters=self._parameters())
        return [functools.partial(draw, measure=measure) for measure in self._measures(table)]

    def _curve_drawings(self, table: pd.DataFrame) -> list[charts.Drawing]:
        draws = self._drawings(surfaces.draw_curves, table)
        return list(map(charts.logarithmic, draws)) if self._scale.value == "log" else draws

    def _caption(self, table: pd.DataFrame, *, band: bool = False) -> str:
        """How many runs stand behind each mean. Cells that failed or were not reached do not."""
        if self._measure.value is None:
            return ""
        counts = surfaces.summary(table, self._parameters(), self._measure.value)["count"]
        least, most = counts[counts > 0].min(), counts.max()
        if most < 2:
            return "One run for each point."
        seeds = f"{most:,}" if least == most else f"{least:,} to {most:,}"
        return f"The mean of {seeds} seeds{', in a band from the lowest to the highest' * band}."

    def _curves(self, table: pd.DataFrame) -> str:
        _, *second = self._parameters()
        values = dict.fromkeys(map(surfaces.value_name, self._grid[second[0]])) if second else ()
        names = (f"{second[0]} = {value}" for value in values)
        self._legend.value = charts.legend(zip(names, itertools.cycle(style.COLORS)))
        draws = self._curve_drawings(table)
        chart = charts.chart(draws, "Curves over the parameter", 3.0) if draws else ""
        return chart + markup.text("help", self._caption(table, band=True))

    def _heat_map(self, table: pd.DataFrame) -> str:
        draws = self._drawings(surfaces.draw_heat, table)
        height = 1.7 if len(self._parameters()) < 2 else 3.0
        chart = charts.chart(draws, "A heat map over the parameters", height) if draws else ""
        return chart + markup.text("help", self._caption(table))

    def _rows(self, table: pd.DataFrame) -> str:
        rows = table.head(_SHOWN_ROWS).map(_rounded)
        if self._screen_is_saved:  # a model's error shows the row that it failed on
            rows = rows.drop(columns="error", errors="ignore")
        title = f"{len(rows):,} of {plural(len(table), 'row')}; all are in .result:"
        return as_html([Table(title if len(rows) < len(table) else "", rows)])

    def _saved(self, result: pd.DataFrame) -> list[Any]:
        cautions = [Caution(public(note)) for note in troubles(result)]
        if not (draws := self._curve_drawings(result)):
            return [*cautions] or ["The function returned no number."]
        figures, (first, *second) = charts.figures(draws, 3.0), self._parameters()
        if second:
            figures[0].axes[0].legend(title=style.literal(second[0]), frameon=False, fontsize=8)
        shown = f"{series(self._measures(result))} against {series([first, *second])}."
        return [*figures, f"Shown: {shown} {self._caption(result, band=True)}", *cautions]


def _ended(table: pd.DataFrame) -> pd.Series:
    """Which cells gave a value or failed, as opposed to not being reached."""
    errors = table.get("error", pd.Series(None, table.index, dtype=object))
    return errors.isna() | table.index.isin(table.attrs["tracebacks"])


def _rounded(value: Any) -> Any:
    if isinstance(value, float) and math.isfinite(value):
        return float(f"{value:.4g}") if abs(value) < 1000 else round(value)
    return "" if value is None else str(value) if isinstance(value, tuple) else value
