"""Searches side by side: their curves, their counts, and the workings of the one on screen."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import ipywidgets as ui
import pandas as pd
from matplotlib.figure import Figure

from fairbench.core import style
from fairbench.core.blocks import Table
from fairbench.core.render import as_html
from fairbench.core.wording import percent, plural
from fairbench.individual import search_plots
from fairbench.individual.engine import Method, method_name
from fairbench.individual.methods.dqn import DQN
from fairbench.individual.search_result import SearchResult
from fairbench_widgets import charts, markup
from fairbench_widgets.controls import Guarded, link, offer
from fairbench_widgets.run_record import RunRecord

ORIGIN = dict.fromkeys(("seconds", "tests", "found", "regions", "queries"), 0)
WORKINGS = {"dqn": "Rewards and learning", "expga": "Seeds and generations"}

_MOST_RUNS = len(style.COLORS)
_HEIGHT = 2.5


@dataclass(eq=False)
class SearchTrace:
    """What is drawn of one search, under way or ended.

    Attributes:
        rewards: DQN's, and none for another method.
        reports: the counts so far, until there is a result.
        rounds: its episodes or generations.
    """

    name: str
    record: RunRecord[SearchResult]
    method: str
    color: str
    rewards: tuple[float, ...]
    reports: list[Mapping[str, float]] = field(default_factory=lambda: [ORIGIN])
    rounds: pd.DataFrame | None = None

    @property
    def result(self) -> SearchResult | None:
        return self.record.result

    def curve(self) -> search_plots.Curve:
        """Its counts so far."""
        history = pd.DataFrame(self.reports) if self.result is None else self.result.history
        return search_plots.Curve(history, style.literal(self.name), self.color)

    def drawings(self) -> list[charts.Drawing]:
        """The plots that belong to its method."""
        rounds, rewards = self.rounds, self.rewards
        if self.method not in WORKINGS or rounds is None or rounds.empty:
            return []
        draws: list[charts.Drawing] = [
            partial(search_plots.draw_moves, rounds=rounds, rewards=rewards)
        ]
        if rewards:
            return [*draws, partial(search_plots.draw_learning, episodes=rounds, rewards=rewards)]
        if self.result is not None and "candidates" in (details := self.result.details):
            draws.insert(0, partial(search_plots.draw_seeds, candidates=details["candidates"]))
        return [*draws, partial(search_plots.draw_fitness, generations=rounds)]


class Traces(ui.VBox):
    """The curves of the last few searches, and a table that compares them.

    Args:
        select: puts an ended search on screen.

    Attributes:
        live: the search that is under way.
        chooser: a view with the list of the ended ones.
    """

    def __init__(self, guarded: Guarded, select: Callable[[RunRecord[SearchResult]], None]) -> None:
        self.live: SearchTrace | None = None
        self._ended: list[SearchTrace] = []
        self._selected: SearchTrace | None = None
        self._begun, self._select = 0, select
        self._legend, self._chart, self._table = ui.HTML(), ui.HTML(), ui.HTML()
        self._against = ui.Dropdown(options=["tests", "queries", "seconds"], description="Against")
        self._scale = ui.Dropdown(options=["linear", "log"], description="Scale")
        for control in (self._against, self._scale):
            control.observe(guarded(self._again), "value")
        self._run = ui.Dropdown(description="Run shown")
        self._run.observe(guarded(self._choose), "value")
        removers = {"Remove this run": self._remove, "Remove the others": self._remove_others}
        links = [link(label, guarded(action)) for label, action in removers.items()]
        self.chooser = _Chooser([self._run, *links], self._ended)
        self._tools = markup.row("pager", [self._legend, self._against, self._scale])
        super().__init__([self._tools, self._chart, self._table])

    @property
    def results(self) -> list[SearchResult]:
        """Those of the ended searches, oldest first."""
        return [trace.result for trace in self._ended if trace.result is not None]

    @property
    def current(self) -> SearchTrace | None:
        """The search under way, or else the one on screen."""
        return self.live or self._selected

    def begin(self, record: RunRecord[SearchResult], method: Method) -> None:
        """Add a search, in its method's color unless an earlier one has that."""
        self._begun += 1
        kind, taken = method_name(method), [trace.color for trace in self._ended[1 - _MOST_RUNS :]]
        color = next(c for c in (style.method_color(kind), *style.COLORS) if c not in taken)
        rewards = method.rewards if isinstance(method, DQN) else ()
        name = f"{self._begun}. {record.words['Method']}"
        self.live = SearchTrace(name, record, kind, color, rewards)

    def end(self, on_screen: RunRecord[SearchResult] | None) -> None:
        """Keep the search under way, unless it gave no result."""
        trace, self.live = self.live, None
        if trace is not None and (result := trace.result) is not None:
            trace.rounds = result.details.get("episodes", result.details.get("generations"))
            self._ended[:] = [*self._ended, trace][-_MOST_RUNS:]
        self._selected = None  # or offering the runs would select each that is passed on the way
        if selected := next((t for t in self._ended if t.record is on_screen), None):
            offer(self._run, [(trace.name, trace.name) for trace in self._ended], selected.name)
        self._selected = selected

    def show(self, result: object = None) -> None:
        """Draw the searches that `begin` and `end` have noted."""
        shown, about = self._shown(), f"Finds and regions against {self._against.value}"
        markup.visible(self._tools, shown)
        self._legend.value = charts.legend(
            (trace.name, trace.color)
            for trace in [*self._ended, self.live]
            if trace and trace in shown
        )
        if shown:
            self._chart.value = charts.chart(self._curve_drawings(), about, _HEIGHT)
        else:
            self._chart.value = markup.text("empty", "Each run draws its curves here.")
        self._table.value = as_html(tables) if (tables := self.comparison()) else ""

    def figures(self) -> list[Figure]:
        """The curves and the current search's workings, for the saved copy."""
        draws = self._curve_drawings()
        if self.current and (workings := self.current.drawings()):
            draws = [draws[0], *workings[-2:]]
        figures = charts.figures(draws, 2.9)
        figures[0].axes[0].legend(frameon=False)
        return figures

    def comparison(self) -> list[Table]:
        """Of several runs: their counts, and of their settings those that differ."""
        rows = [_row(trace, trace.result) for trace in self._ended if trace.result is not None]
        words = pd.DataFrame([trace.record.words for trace in self._ended]).fillna("")
        words = words.rename(columns=str.lower).rename(columns={"tests": "budget"})
        differing = [name for name in words if name != "method" and words[name].nunique() > 1]
        return [Table("", pd.DataFrame(rows).join(words[differing]))] if len(rows) > 1 else []

    def _shown(self) -> list[SearchTrace]:
        """The current one comes last, and so is drawn boldest."""
        traces = [*self._ended, *([self.live] if self.live else [])][-_MOST_RUNS:]
        return sorted(traces, key=lambda trace: trace is self.current)

    def _again(self) -> None:
        if self._selected is None:
            self.show()
        else:
            self._select(self._selected.record)

    def _choose(self) -> None:
        if self._selected is not None:
            self._select(self._ended[self._run.index].record)

    def _remove(self) -> None:
        if self._selected is not None and len(self._ended) > 1:
            self._ended.remove(self._selected)
            self._select(self._ended[-1].record)

    def _remove_others(self) -> None:
        if self._selected is not None:
            self._ended[:] = [self._selected]
            self._again()

    def _curve_drawings(self) -> list[charts.Drawing]:
        curves, against = [trace.curve() for trace in self._shown()], self._against.value
        draw = partial(search_plots.draw_runs, runs=curves, against=against)
        draws: list[charts.Drawing] = [partial(draw, count=name) for name in ("found", "regions")]
        return list(map(charts.logarithmic, draws)) if self._scale.value == "log" else draws


class _Chooser(ui.HBox):
    """Controls that are in view while there are several runs, and none is under way."""

    def __init__(self, controls: list[ui.Widget], runs: list[SearchTrace]) -> None:
        super().__init__(controls)
        self._runs = runs
        self.add_class("fairbench-pager")

    def show(self, result: object) -> None:
        markup.visible(self, result is not None and len(self._runs) > 1)


class Workings(ui.HTML):
    """The plots that belong to the current search's method, and if `people` its first seeds."""

    def __init__(self, traces: Traces, *, people: bool) -> None:
        super().__init__()
        self._traces, self._people = traces, people

    def show(self, result: object) -> None:
        if (trace := self._traces.current) is None or not (draws := trace.drawings()):
            self.value = markup.text("empty", "No round has ended yet.")
            return
        page = charts.chart(draws, WORKINGS[trace.method], _HEIGHT + 0.3)
        seeds = None if trace.result is None else trace.result.details.get("seeds")
        if self._people and seeds is not None:
            title = f"The first of {plural(len(seeds), 'seed')}:"
            page += as_html([Table(title, seeds.head(3))])
        self.value = page


def spelled(counts: Mapping[str, float]) -> dict[str, str]:
    """A search's counts for reading."""
    tests, found = counts["tests"], counts["found"]
    return {
        "tests": f"{tests:,}",
        "found": f"{found:,}",
        "ratio": percent(found / tests) if tests else "–",
        "regions": f"{counts['regions']:,}",
        "queries": f"{counts['queries']:,}",
    }


def _row(trace: SearchTrace, result: SearchResult) -> dict[str, str]:
    ending = {"seconds": f"{result.seconds:.1f}", "ended by": result.stopped_by}
    return {"run": trace.name} | spelled(vars(result)) | ending
