"""The Search widget."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ipywidgets as ui
import pandas as pd

from fairbench.core import style
from fairbench.core.budget import Budget
from fairbench.core.detached import stoppable
from fairbench.core.display import Lead, Table, as_html, percent, plural, words
from fairbench.core.errors import check_count
from fairbench.core.progress import Progress
from fairbench.individual import workings
from fairbench.individual.browsing import Browser, draw_map
from fairbench.individual.engine import Method, method_name
from fairbench.individual.methods import METHODS, resolve
from fairbench.individual.methods.dqn import DQN
from fairbench.individual.search import search
from fairbench.individual.search_result import SearchResult
from fairbench.tables.dataset import Dataset, Names
from fairbench_widgets import markup, source
from fairbench_widgets.controls import Tabs, limit, limit_of, offer
from fairbench_widgets.method import MethodChoice
from fairbench_widgets.pager import PairsPager
from fairbench_widgets.panel import Panel
from fairbench_widgets.subject import Subject

_TESTS = (1_000, 5_000, 20_000, 100_000, 1_000_000)
_SECONDS = (5, 30, 120, 600)
_ORIGIN = dict.fromkeys(("seconds", "tests", "found", "regions", "queries"), 0)
_MOST_RUNS = len(style.COLORS)
_OWN_TABS = {"dqn": "Rewards and learning", "expga": "Seeds and generations"}
_HEIGHT = 2.5


@dataclass
class _Run:
    """A search, under way or ended, and how it is told from the others."""

    name: str
    subject: str
    method: str = ""
    color: str = style.BLUE
    rewards: tuple[float, ...] = ()
    reports: list[Mapping[str, float]] = field(default_factory=lambda: [_ORIGIN])
    rounds: pd.DataFrame | None = None
    result: SearchResult | None = None

    def curve(self) -> workings.Curve:
        history = pd.DataFrame(self.reports) if self.result is None else self.result.history
        return workings.Curve(history, style.literal(self.name), self.color)


class Search(Panel[SearchResult]):
    """`fb.search` with controls: live curves, runs side by side, a map of the finds, and pairs.

    The arguments are the controls' first values.

    Args:
        model: a kind of model, which is trained on a split of the table; or your own model.
        data: a bundled table's name, or your own Dataset.
        method: a method's name, its settings object, or your own function.
        protected: the columns to tick, in place of the table's own.
        max_tests, max_seconds: the search ends at the first limit that it reaches.
        seed: the search's seed.
    """

    def __init__(
        self,
        model: Any = "lr",
        data: str | Dataset = "adult",
        method: str | Method = "frontier",
        *,
        protected: Names = None,
        max_tests: int | None = 20_000,
        max_seconds: float | None = 30,
        seed: int = 0,
    ) -> None:
        budget = Budget.of(max_tests, None, max_seconds)
        check_count("seed", seed, 0)
        if not isinstance(method, str):
            resolve(method)
        self._method = MethodChoice("search method", method, METHODS, {"DQN, tuned": DQN.tuned})
        self._subject = Subject(model, data, protected)
        self._tests = limit(_TESTS, budget.max_tests, "{:,}")
        self._seconds = limit(_SECONDS, budget.max_seconds, "{:g} s")
        self._seed = ui.IntText(seed)
        self._runs: list[_Run] = []
        self._live: _Run | None = None
        self._begun = 0
        controls = {
            "Data": self._subject.table,
            "Model": self._subject.kind,
            "Method": self._method.dropdown,
            "Tests": self._tests,
            "Time limit": self._seconds,
            "Seed": self._seed,
            "Protected": self._subject.protected,
            "Settings": self._method.settings,
        }
        about = "for inputs whose decision changes when only a protected attribute does"
        super().__init__("Search", about, controls, self._views())

    @property
    def runs(self) -> list[SearchResult]:
        """The results that are shown side by side, oldest first: the last six."""
        return [run.result for run in self._runs if run.result is not None]

    def _views(self) -> list[ui.Widget]:
        self._figures, self._finding = ui.HTML(), ui.HTML()
        self._curves, self._table, self._workings, self._map = (ui.HTML() for _ in range(4))
        self._against = ui.Dropdown(options=["tests", "queries", "seconds"], description="Against")
        self._across, self._down = ui.Dropdown(description="Across"), ui.Dropdown(description="Up")
        self._forget = ui.Button(description="Clear earlier runs").add_class("fairbench-link")
        self._legend, self._no_pairs = ui.HTML(), ui.HTML()
        self._pairs = PairsPager(self._guarded)
        self._browser: Browser | None = None
        self._against.observe(self._guarded(self._plot), "value")
        self._forget.on_click(self._guarded(self._clear_runs))
        for axis in (self._across, self._down):
            axis.observe(self._guarded(self._draw_map), "value")
        self._axes = markup.row("pager", [self._across, self._down])
        tools = markup.row("pager", [self._legend, self._forget, self._against])
        views = {"Curves": (ui.VBox([tools, self._curves, self._table]), self._plot)}
        views |= dict.fromkeys(_OWN_TABS.values(), (self._workings, self._draw_workings))
        views["Map"] = ui.VBox([self._axes, self._map]), self._open_map
        views["Pairs"] = ui.VBox([self._no_pairs, self._pairs]), self._open_pairs
        self._tabs = Tabs(views, self._guarded)
        return [self._figures, self._tabs, self._finding]

    def _keywords(self) -> dict[str, Any]:
        check_count("The seed", self._seed.value, 0)
        limits = {"max_tests": limit_of(self._tests), "max_seconds": limit_of(self._seconds)}
        return source.unusual(limits, max_tests=None, max_seconds=None) | {"seed": self._seed.value}

    def _job(self) -> Callable[[], SearchResult]:
        subject, method, keywords = self._subject.job(), self._method.job(), self._keywords()
        changes = ", ".join(filter(None, [self._method.settings.summary(), self._seed_note()]))
        label = self._method.dropdown.label
        run = _Run(label, f"{self._subject.summary()}{changes and '; '}{changes}")

        def job() -> SearchResult:
            chosen = resolve(stoppable(method))
            model, data, _ = subject()
            self._begin_run(run, chosen)
            return search(model, data, chosen, **keywords)

        return job

    def _seed_note(self) -> str:
        return f"seed {self._seed.value}" if self._seed.value else ""

    def _code(self) -> str:
        lines, model, data = self._subject.code()
        call = source.call("fb.search", model, data, self._method.code(), **self._keywords())
        return source.program([*lines, f"result = {call}"])

    def _update_controls(self) -> None:
        super()._update_controls()
        self._subject.restrict()

    def _begin_run(self, run: _Run, method: Method) -> None:
        with self._viewing:
            self._begun += 1
            run.name, run.method = f"{self._begun}. {run.name}", method_name(method)
            run.rewards = method.rewards if isinstance(method, DQN) else ()
            taken = [own.color for own in self._runs[1 - _MOST_RUNS :]]
            run.color = next(
                c for c in (style.method_color(run.method), *style.COLORS) if c not in taken
            )
            self._live = run
            self._offer_tabs(run)

    def _offer_tabs(self, run: _Run | None) -> None:
        own = [_OWN_TABS[run.method]] if run and run.method in _OWN_TABS else []
        self._tabs.offer(
            ["Curves", *own, "Map", "Pairs"], own[0] if own and not self._runs else None
        )

    def _note(self, progress: Progress) -> None:
        if progress.stage == "search" and self._live is not None:
            self._live.reports.append(progress.counts)
            self._count(progress.counts)

    def _draw_live(self, progress: Progress) -> None:
        if progress.stage == "search" and self._live is not None:
            self._live.rounds = progress.table() if progress.table else None
            self._tabs.renew()

    def _show(self, result: SearchResult | None) -> None:
        run, self._live, self._browser = self._live, None, None
        self._pairs.show(None)
        if result is None:
            self._finding.value = ""
            self._count(_ORIGIN)
            if not self._begun and not self._running:
                self._offer_tabs(None)
            if not self._running or self._tabs.bar.value in ("Map", "Pairs"):
                self._tabs.renew()
            return
        if run is not None and not any(own is result for own in self.runs):
            run.result = result
            run.rounds = result.details.get("episodes", result.details.get("generations"))
            self._runs = [*self._runs, run][-_MOST_RUNS:]
        self._count(vars(result))
        self._finding.value = as_html([Lead(result.headline), *result._meaning(), *result.notes])
        self._offer_tabs(self._runs[-1])
        self._tabs.renew()

    def _count(self, counts: Mapping[str, float]) -> None:
        self._figures.value = markup.figures(_counts(counts))

    def _shown_runs(self) -> list[_Run]:
        return [*self._runs, *([self._live] if self._live else [])][-_MOST_RUNS:]

    def _clear_runs(self) -> None:
        self._runs = self._runs[-1:]
        self._plot()

    def _curve_drawings(self) -> list[markup.Drawing]:
        curves, against = [run.curve() for run in self._shown_runs()], self._against.value
        draw = partial(workings.draw_runs, runs=curves, against=against)
        return [partial(draw, count=count) for count in ("found", "regions")]

    def _plot(self) -> None:
        self._legend.value = markup.legend((run.name, run.color) for run in self._shown_runs())
        about = f"Finds and regions against {self._against.value}"
        self._curves.value = markup.chart(self._curve_drawings(), about, _HEIGHT)
        rows = [
            {"run": run.name} | _counts(vars(run.result)) | _ending(run, run.result)
            for run in self._runs
            if run.result is not None
        ]
        markup.visible(self._forget, len(rows) > 1)
        self._table.value = as_html([Table("", pd.DataFrame(rows))]) if len(rows) > 1 else ""

    def _draw_workings(self) -> None:
        run = next(reversed(self._shown_runs()), None)
        if run is None or not (draws := _workings(run)):
            self._workings.value = markup.text("empty", "No round has ended yet.")
            return
        page = markup.chart(draws, _OWN_TABS[run.method], _HEIGHT + 0.3)
        if run.result is not None and (seeds := run.result.details.get("seeds")) is not None:
            title = f"The first of {plural(len(seeds), 'seed')}:"
            page += as_html([Table(title, seeds.head(3))])
        self._workings.value = page

    def _open_map(self) -> None:
        result = self.result
        markup.visible(self._axes, result is not None and result.found)
        self._map.value = markup.text("empty", self._why_empty())
        if result is None or not result.found:
            return
        browser, protected = Browser(result), result.settings["protected"]
        options = [(words(name), number) for number, name in enumerate(browser.columns)]
        # At first, two unprotected columns, and numbers before categories.
        kinds = [
            (name in protected, own.dtype.kind not in "iuf") for name, own in result.inputs.items()
        ]
        best = sorted(range(len(options)), key=kinds.__getitem__)
        self._browser = None
        for axis, first in zip((self._across, self._down), best * 2, strict=False):
            offer(axis, options, dict(options).get(axis.label, first))
        self._browser = browser
        self._draw_map()

    def _draw_map(self) -> None:
        if (browser := self._browser) is not None:
            counts = browser.map(*(browser.columns[a.value] for a in (self._across, self._down)))
            chart = markup.chart([partial(draw_map, counts=counts)], "Where the finds lie", 3.9)
            note = "Where this search went and found something. A blank cell may hold some too."
            self._map.value = chart + markup.text("help", note)

    def _open_pairs(self) -> None:
        found = self.result is not None and self.result.found
        self._no_pairs.value = "" if found else markup.text("empty", self._why_empty())
        self._pairs.show(self.result)

    def _why_empty(self) -> str:
        return "This follows a run." if self.result is None else "This run found nothing."

    def _figure(self, result: SearchResult) -> tuple[Any, str]:
        draws = self._curve_drawings()
        if own := _workings(self._runs[-1]):
            draws = [draws[0], *own[:2]]
        figure = markup.figure_of(draws, 2.9)
        figure.axes[0].legend(frameon=False, loc="upper left")
        return figure, result.headline


def _counts(counts: Mapping[str, float]) -> dict[str, str]:
    tests, found = counts["tests"], counts["found"]
    return {
        "tests": f"{tests:,}",
        "found": f"{found:,}",
        "ratio": percent(found / tests) if tests else "–",
        "regions": f"{counts['regions']:,}",
        "queries": f"{counts['queries']:,}",
    }


def _ending(run: _Run, result: SearchResult) -> dict[str, str]:
    return {"seconds": f"{result.seconds:.1f}", "ended by": result.stopped_by, "": run.subject}


def _workings(run: _Run) -> list[markup.Drawing]:
    """The plots that belong to the run's method."""
    if run.rounds is None or run.rounds.empty or run.method not in _OWN_TABS:
        return []
    moves = partial(workings.draw_moves, rounds=run.rounds, rewards=run.rewards)
    if run.rewards:
        return [moves, partial(workings.draw_learning, episodes=run.rounds, rewards=run.rewards)]
    draws: list[markup.Drawing] = [moves, partial(workings.draw_fitness, generations=run.rounds)]
    if run.result is not None and "candidates" in run.result.details:
        draws.insert(0, partial(workings.draw_seeds, candidates=run.result.details["candidates"]))
    return draws
