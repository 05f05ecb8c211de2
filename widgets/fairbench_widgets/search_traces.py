"""Searches side by side: their curves, their counts, and the workings of the latest."""

from collections.abc import Mapping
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
from fairbench_widgets.controls import Guarded, link

ORIGIN = dict.fromkeys(("seconds", "tests", "found", "regions", "queries"), 0)
WORKINGS = {"dqn": "Rewards and learning", "expga": "Seeds and generations"}

_MOST_RUNS = len(style.COLORS)
_HEIGHT = 2.5


@dataclass
class SearchTrace:
    """What is drawn of one search, under way or ended.

    Attributes:
        choices: the controls' values in words, for the table that compares searches.
        rewards: DQN's, and none for another method.
        reports: the counts so far, until there is a result.
        rounds: its episodes or generations.
    """

    name: str
    choices: Mapping[str, str]
    method: str
    color: str
    rewards: tuple[float, ...]
    reports: list[Mapping[str, float]] = field(default_factory=lambda: [ORIGIN])
    rounds: pd.DataFrame | None = None
    result: SearchResult | None = None

    def curve(self) -> search_plots.Curve:
        """Its counts so far."""
        history = pd.DataFrame(self.reports) if self.result is None else self.result.history
        return search_plots.Curve(history, style.literal(self.name), self.color)

    def drawings(self) -> list[charts.Drawing]:
        """The plots that belong to its method."""
        rounds, rewards = self.rounds, self.rewards
        if rounds is None or rounds.empty or self.method not in WORKINGS:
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

    Attributes:
        live: the search that is under way.
    """

    def __init__(self, guarded: Guarded) -> None:
        self.live: SearchTrace | None = None
        self._ended: list[SearchTrace] = []
        self._begun = 0
        self._legend, self._chart, self._table = ui.HTML(), ui.HTML(), ui.HTML()
        self._against = ui.Dropdown(options=["tests", "queries", "seconds"], description="Against")
        self._against.observe(guarded(self.show), "value")
        self._forget = link("Clear earlier runs", guarded(self._clear))
        self._tools = markup.row("pager", [self._legend, self._forget, self._against])
        super().__init__([self._tools, self._chart, self._table])

    @property
    def results(self) -> list[SearchResult]:
        """Those of the ended searches, oldest first."""
        return [trace.result for trace in self._ended if trace.result is not None]

    @property
    def latest(self) -> SearchTrace | None:
        """The search under way, or else the last."""
        return next(reversed(self._shown()), None)

    def begin(self, name: str, choices: Mapping[str, str], method: Method) -> None:
        """Add a search, in its method's color unless an earlier one has that."""
        self._begun += 1
        kind, taken = method_name(method), [trace.color for trace in self._ended[1 - _MOST_RUNS :]]
        color = next(c for c in (style.method_color(kind), *style.COLORS) if c not in taken)
        rewards = method.rewards if isinstance(method, DQN) else ()
        self.live = SearchTrace(f"{self._begun}. {name}", choices, kind, color, rewards)

    def end(self, result: SearchResult | None) -> None:
        """Keep the search under way, unless it gave no result of its own."""
        trace, self.live = self.live, None
        if trace is not None and result is not None and all(r is not result for r in self.results):
            trace.result = result
            trace.rounds = result.details.get("episodes", result.details.get("generations"))
            self._ended = [*self._ended, trace][-_MOST_RUNS:]

    def show(self, result: object = None) -> None:
        """Draw the searches that `begin` and `end` have noted."""
        shown, about = self._shown(), f"Finds and regions against {self._against.value}"
        markup.visible(self._tools, shown)
        self._legend.value = charts.legend((trace.name, trace.color) for trace in shown)
        if shown:
            self._chart.value = charts.chart(self._curve_drawings(), about, _HEIGHT)
        else:
            self._chart.value = markup.text("empty", "Each run draws its curves here.")
        rows = [_row(trace, trace.result) for trace in self._ended if trace.result is not None]
        markup.visible(self._forget, len(rows) > 1)
        self._table.value = as_html([Table("", self._compared(rows))]) if len(rows) > 1 else ""

    def figure(self) -> Figure:
        """The curves and the last search's workings, for the saved picture."""
        draws = self._curve_drawings()
        if workings := self._ended[-1].drawings():
            draws = [draws[0], *workings[-2:]]
        figure = charts.figure_of(draws, 2.9)
        figure.axes[0].legend(frameon=False, loc="upper left")
        return figure

    def _shown(self) -> list[SearchTrace]:
        return [*self._ended, *([self.live] if self.live else [])][-_MOST_RUNS:]

    def _compared(self, rows: list[dict[str, str]]) -> pd.DataFrame:
        """The runs' counts, and of what was chosen for them only that which differs."""
        choices = pd.DataFrame([trace.choices for trace in self._ended])
        return pd.DataFrame(rows).join(choices.loc[:, choices.nunique() > 1])

    def _clear(self) -> None:
        self._ended = self._ended[-1:]
        self.show()

    def _curve_drawings(self) -> list[charts.Drawing]:
        curves, against = [trace.curve() for trace in self._shown()], self._against.value
        draw = partial(search_plots.draw_runs, runs=curves, against=against)
        return [partial(draw, count=count) for count in ("found", "regions")]


class Workings(ui.HTML):
    """The plots that belong to the latest search's method."""

    def __init__(self, traces: Traces) -> None:
        super().__init__()
        self._traces = traces

    def show(self, result: object) -> None:
        if (trace := self._traces.latest) is None or not (draws := trace.drawings()):
            self.value = markup.text("empty", "No round has ended yet.")
            return
        page = charts.chart(draws, WORKINGS[trace.method], _HEIGHT + 0.3)
        if trace.result is not None and (seeds := trace.result.details.get("seeds")) is not None:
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
