"""The Search widget."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import ipywidgets as ui

from fairbench.core.blocks import Lead
from fairbench.core.budget import Budget
from fairbench.core.detached import stoppable
from fairbench.core.errors import check_count
from fairbench.core.progress import Progress
from fairbench.core.render import as_html
from fairbench.individual.engine import Method
from fairbench.individual.methods import METHODS, resolve
from fairbench.individual.methods.dqn import DQN
from fairbench.individual.search import search
from fairbench.individual.search_result import SearchResult
from fairbench.tables.dataset import Dataset, Names
from fairbench_widgets import markup, source
from fairbench_widgets.controls import Tabs, limit, limit_of
from fairbench_widgets.finds_map import FindsMap
from fairbench_widgets.method import MethodChoice
from fairbench_widgets.pager import PairsPager
from fairbench_widgets.panel import Panel
from fairbench_widgets.runs import ORIGIN, WORKINGS, Runs, spelled
from fairbench_widgets.subject import Subject

_TESTS = (1_000, 5_000, 20_000, 100_000, 1_000_000)
_SECONDS = (5, 30, 120, 600)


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
        return self._runs.results

    def _views(self) -> list[ui.Widget]:
        self._figures, self._finding, self._no_finds = ui.HTML(), ui.HTML(), ui.HTML()
        self._runs = runs = Runs(self._guarded)
        self._map, self._pairs = FindsMap(self._guarded), PairsPager(self._guarded)
        views = {"Curves": (runs.curves, runs.draw_curves)}
        views |= dict.fromkeys(WORKINGS.values(), (runs.workings, runs.draw_workings))
        for name, view in (("Map", self._map), ("Pairs", self._pairs)):
            views[name] = ui.VBox([self._no_finds, view]), partial(self._open, view)
        self._tabs = Tabs(views, self._guarded)
        return [self._figures, self._tabs, self._finding]

    def _keywords(self) -> dict[str, Any]:
        check_count("The seed", self._seed.value, 0)
        limits = {"max_tests": limit_of(self._tests), "max_seconds": limit_of(self._seconds)}
        return source.unusual(limits, max_tests=None, max_seconds=None) | {"seed": self._seed.value}

    def _job(self) -> Callable[[], SearchResult]:
        subject, method, keywords = self._subject.job(), self._method.job(), self._keywords()
        about = {"seed": str(self._seed.value), "settings": self._method.settings.summary()}
        name, about = self._method.dropdown.label, self._subject.summary() | about

        def job() -> SearchResult:
            chosen = resolve(stoppable(method))
            model, data, _ = subject()
            with self._viewing:
                self._runs.begin(name, about, chosen)
                self._offer_tabs()
            return search(model, data, chosen, **keywords)

        return job

    def _code(self) -> str:
        lines, model, data = self._subject.code()
        call = source.call("fb.search", model, data, self._method.code(), **self._keywords())
        return source.program([*lines, f"result = {call}"])

    def _update_controls(self) -> None:
        super()._update_controls()
        self._subject.restrict()

    def _offer_tabs(self) -> None:
        run = self._runs.latest
        own = [WORKINGS[run.method]] if run and run.method in WORKINGS else []
        self._tabs.offer(
            ["Curves", *own, "Map", "Pairs"], own[0] if own and not self.runs else None
        )

    def _note(self, progress: Progress) -> None:
        if progress.stage == "search" and self._runs.live is not None:
            self._runs.live.reports.append(progress.counts)
            self._count(progress.counts)

    def _draw_live(self, progress: Progress) -> None:
        if progress.stage == "search" and self._runs.live is not None:
            self._runs.live.rounds = progress.table() if progress.table else None
            self._tabs.renew()

    def _show(self, result: SearchResult | None) -> None:
        self._runs.end(result)
        for view in (self._map, self._pairs):
            view.show(None)
        self._count(ORIGIN if result is None else vars(result))
        self._finding.value = ""
        if result is not None:
            blocks = [Lead(result.headline), *result.meaning(), *result.notes]
            self._finding.value = as_html(blocks)
        if not self._running:
            self._offer_tabs()
        # The earlier curves stay while a run begins, since drawing them again would delay it.
        if not self._running or self._tabs.bar.value in ("Map", "Pairs"):
            self._tabs.renew()

    def _count(self, counts: Mapping[str, float]) -> None:
        self._figures.value = markup.figures(spelled(counts))

    def _open(self, view: FindsMap | PairsPager) -> None:
        result = self.result
        why = "This follows a run." if result is None else "This run found nothing."
        self._no_finds.value = "" if result and result.found else markup.text("empty", why)
        view.show(result)

    def _figure(self, result: SearchResult) -> tuple[Any, str]:
        return self._runs.figure(), result.headline
