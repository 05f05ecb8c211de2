"""The Sweep widget."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets as ui
import pandas as pd

from fairbench.core import style
from fairbench.core.blocks import Table
from fairbench.core.errors import check_count
from fairbench.core.progress import Progress
from fairbench.core.render import as_html
from fairbench.core.wording import plural, series, words
from fairbench.experiments import surfaces
from fairbench.experiments.sweep import _combinations, quiet_sweep
from fairbench.experiments.sweep import troubles as troubles_of
from fairbench.individual.engine import Method
from fairbench.individual.methods import resolve
from fairbench.tables.dataset import Dataset, Names
from fairbench_widgets import markup, source
from fairbench_widgets.controls import Tabs, offer
from fairbench_widgets.grids import OwnFunction, Searches, varied
from fairbench_widgets.panel import Panel
from fairbench_widgets.subject import Subject

_SHOWN_ROWS = 50
_KEY = {"Heat map": "hidden", "Table": "hidden"}  # the curves' legend, by tab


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
        self._work_of: OwnFunction | Searches
        if function is None:
            if not isinstance(method, str):
                resolve(method)
            self._work_of = Searches(
                Subject(model, data, protected), method, grid, max_tests, seeds
            )
        else:
            self._work_of = OwnFunction(function, grid)
        varied(self._work_of.grid())
        self._wanted, self._filling = measure or "ratio", False
        self._shown: pd.DataFrame | None = None
        self._curves, self._heat, self._rows, self.notes = (ui.HTML() for _ in range(4))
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
        views = [self._tabs, self.notes]
        super().__init__("Sweep", about, self._work_of.controls, views, self._work_of.further)

    def _job(self) -> Callable[[], pd.DataFrame]:
        grid = self._work_of.grid()
        _combinations(grid)
        varied(grid)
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
        self.notes.value = "".join(map(markup.problem, notes))

    def _fill(self, table: pd.DataFrame | None) -> None:
        self._shown = table
        markup.visible(self._tabs, table is not None)
        if table is None:
            return
        self._filling = True
        measures = [(words(name), name) for name in surfaces.measures(table, self._grid)]
        offer(self._measure, measures, self._wanted)
        offer(self._across, [(name, name) for name in varied(self._grid)], self._across.value)
        markup.visible(self._across, len(self._across.options) > 1)
        self._filling = False
        self._tabs.renew()

    def _redraw(self) -> None:
        if not self._filling:
            self._wanted = self._measure.value
            self._tabs.renew()

    def _parameters(self) -> list[str]:
        return sorted(varied(self._grid), key=lambda name: name != self._across.value)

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


def _rounded(value: Any) -> Any:
    if isinstance(value, float) and math.isfinite(value):
        return float(f"{value:.4g}") if abs(value) < 1000 else round(value)
    return "" if value is None else str(value) if isinstance(value, tuple) else value
