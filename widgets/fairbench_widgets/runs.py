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
from fairbench_widgets import markup
from fairbench_widgets.controls import Guarded

ORIGIN = dict.fromkeys(("seconds", "tests", "found", "regions", "queries"), 0)
WORKINGS = {"dqn": "Rewards and learning", "expga": "Seeds and generations"}

_MOST_RUNS = len(style.COLORS)
_HEIGHT = 2.5


@dataclass
class Run:
    """A search, under way or ended, and how it is told from the others."""

    name: str
    about: Mapping[str, str]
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

    def drawings(self) -> list[markup.Drawing]:
        """The plots that belong to its method."""
        rounds, rewards = self.rounds, self.rewards
        if rounds is None or rounds.empty or self.method not in WORKINGS:
            return []
        draws: list[markup.Drawing] = [
            partial(search_plots.draw_moves, rounds=rounds, rewards=rewards)
        ]
        if rewards:
            return [*draws, partial(search_plots.draw_learning, episodes=rounds, rewards=rewards)]
        if self.result is not None and "candidates" in (details := self.result.details):
            draws.insert(0, partial(search_plots.draw_seeds, candidates=details["candidates"]))
        return [*draws, partial(search_plots.draw_fitness, generations=rounds)]


class Runs:
    """The last few searches, with a view of their `curves` and one of the latest's `workings`.

    Attributes:
        live: the search that is under way.
    """

    def __init__(self, guarded: Guarded) -> None:
        self.live: Run | None = None
        self._ended: list[Run] = []
        self._begun = 0
        self._legend, self._chart, self._table, self.workings = (ui.HTML() for _ in range(4))
        self._against = ui.Dropdown(options=["tests", "queries", "seconds"], description="Against")
        self._forget = ui.Button(description="Clear earlier runs").add_class("fairbench-link")
        self._against.observe(guarded(self.draw_curves), "value")
        self._forget.on_click(guarded(self._clear))
        self._tools = markup.row("pager", [self._legend, self._forget, self._against])
        self.curves = ui.VBox([self._tools, self._chart, self._table])

    @property
    def results(self) -> list[SearchResult]:
        """Those of the ended searches, oldest first."""
        return [run.result for run in self._ended if run.result is not None]

    @property
    def latest(self) -> Run | None:
        """The search under way, or else the last."""
        return next(reversed(self._shown()), None)

    def begin(self, name: str, about: Mapping[str, str], method: Method) -> None:
        """Add a search, in its method's color unless an earlier one has that."""
        self._begun += 1
        kind, taken = method_name(method), [run.color for run in self._ended[1 - _MOST_RUNS :]]
        color = next(c for c in (style.method_color(kind), *style.COLORS) if c not in taken)
        rewards = method.rewards if isinstance(method, DQN) else ()
        self.live = Run(f"{self._begun}. {name}", about, kind, color, rewards)

    def end(self, result: SearchResult | None) -> None:
        """Keep the search under way, unless it gave no result of its own."""
        run, self.live = self.live, None
        if run is not None and result is not None and all(r is not result for r in self.results):
            run.result = result
            run.rounds = result.details.get("episodes", result.details.get("generations"))
            self._ended = [*self._ended, run][-_MOST_RUNS:]

    def draw_curves(self) -> None:
        """Renew `curves`."""
        shown, about = self._shown(), f"Finds and regions against {self._against.value}"
        markup.visible(self._tools, shown)
        self._legend.value = markup.legend((run.name, run.color) for run in shown)
        if shown:
            self._chart.value = markup.chart(self._curve_drawings(), about, _HEIGHT)
        else:
            self._chart.value = markup.text("empty", "Each run draws its curves here.")
        rows = [_row(run, run.result) for run in self._ended if run.result is not None]
        markup.visible(self._forget, len(rows) > 1)
        self._table.value = as_html([Table("", self._compared(rows))]) if len(rows) > 1 else ""

    def draw_workings(self) -> None:
        """Renew `workings`."""
        if (run := self.latest) is None or not (draws := run.drawings()):
            self.workings.value = markup.text("empty", "No round has ended yet.")
            return
        page = markup.chart(draws, WORKINGS[run.method], _HEIGHT + 0.3)
        if run.result is not None and (seeds := run.result.details.get("seeds")) is not None:
            title = f"The first of {plural(len(seeds), 'seed')}:"
            page += as_html([Table(title, seeds.head(3))])
        self.workings.value = page

    def figure(self) -> Figure:
        """The curves and the last search's workings, for the saved picture."""
        draws = self._curve_drawings()
        if own := self._ended[-1].drawings():
            draws = [draws[0], *own[-2:]]
        figure = markup.figure_of(draws, 2.9)
        figure.axes[0].legend(frameon=False, loc="upper left")
        return figure

    def _shown(self) -> list[Run]:
        return [*self._ended, *([self.live] if self.live else [])][-_MOST_RUNS:]

    def _compared(self, rows: list[dict[str, str]]) -> pd.DataFrame:
        """The runs' counts, and of what was chosen for them only that which differs."""
        about = pd.DataFrame([run.about for run in self._ended])
        return pd.DataFrame(rows).join(about.loc[:, about.nunique() > 1])

    def _clear(self) -> None:
        self._ended = self._ended[-1:]
        self.draw_curves()

    def _curve_drawings(self) -> list[markup.Drawing]:
        curves, against = [run.curve() for run in self._shown()], self._against.value
        draw = partial(search_plots.draw_runs, runs=curves, against=against)
        return [partial(draw, count=count) for count in ("found", "regions")]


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


def _row(run: Run, result: SearchResult) -> dict[str, str]:
    ending = {"seconds": f"{result.seconds:.1f}", "ended by": result.stopped_by}
    return {"run": run.name} | spelled(vars(result)) | ending
