"""The Search widget."""

from typing import Any

import ipywidgets as ui

from fairbench.core.blocks import Block, Lead
from fairbench.core.budget import Budget
from fairbench.core.detached import stoppable
from fairbench.core.errors import briefly
from fairbench.core.progress import Progress
from fairbench.core.run import report
from fairbench.individual.engine import Method
from fairbench.individual.methods import METHODS, resolve
from fairbench.individual.methods.dqn import DQN
from fairbench.individual.search import search
from fairbench.individual.search_result import SearchResult
from fairbench.tables.dataset import Dataset, Names
from fairbench_widgets import markup
from fairbench_widgets.arguments import Arguments
from fairbench_widgets.calls import Call
from fairbench_widgets.finds_map import FindsMap
from fairbench_widgets.method_form import MethodForm, search_again
from fairbench_widgets.pager import PairsPager
from fairbench_widgets.panel import Panel
from fairbench_widgets.privacy import screen_is_saved
from fairbench_widgets.run_record import RunRecord
from fairbench_widgets.search_traces import ORIGIN, WORKINGS, Traces, Workings, spelled
from fairbench_widgets.subject_form import SubjectForm
from fairbench_widgets.views import HtmlView, ResultView, Tabs

_OFFERED = {
    "max_tests": (1_000, 5_000, 20_000, 100_000, 1_000_000),
    "max_seconds": (5, 30, 120, 600),
}


class Search(Panel[SearchResult]):
    """`fb.search` with controls: live curves, runs side by side, and views of the finds.

    The arguments are the controls' first values.

    Args:
        model: a kind of model, which is trained on a split of the table; or your own model.
        data: a bundled table's name, or your own Dataset.
        method: a method's name, its settings object, or your own function.
        protected: the columns to tick, in place of the table's own.
        max_tests, max_seconds: the search ends at the first limit that it reaches. None lifts one.
        seed: the search's seed. The split and the training use 0.

    Example:
        >>> widget = Search("lr", "german", "themis", max_tests=500)  # shown as a cell's last value
        >>> widget.start().wait().tests
        500
    """

    @briefly()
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
        limits = {"max_tests": budget.max_tests, "max_seconds": budget.max_seconds}
        self._arguments = Arguments(search, offered=_OFFERED, **limits, seed=seed)
        if not isinstance(method, str):
            resolve(method)
        self._method = MethodForm("search method", method, METHODS, {"DQN, tuned": DQN.tuned})
        self._subject = SubjectForm(model, data, protected)
        controls = {
            "Data": self._subject.table,
            "Model": self._subject.kind,
            "Method": self._method.dropdown,
            **self._arguments.labeled(),
            "Protected": self._subject.protected,
            "Settings": self._method.settings,
        }
        self._traces = Traces(self._guarded, self._select)
        self._finds = {"Map": _OfFinds(FindsMap(self._guarded))}
        self._finds["Naturalness"] = _OfFinds(self._blocks_view(_naturalness))
        if people := not screen_is_saved():
            self._finds["Pairs"] = _OfFinds(PairsPager(self._guarded))
        workings = dict.fromkeys(WORKINGS.values(), Workings(self._traces, people=people))
        self._tabs = Tabs({"Curves": self._traces, **workings, **self._finds}, self._guarded)
        self._counts = HtmlView(lambda counts: markup.html("figures", spelled(counts)))
        self._finding = self._blocks_view(lambda r: [Lead(r.headline), *r.meaning(), *r.notes])
        about = "for inputs whose decision changes when only a protected attribute does"
        views: list[ResultView] = [self._traces.chooser, self._counts, self._tabs, self._finding]
        super().__init__("Search", about, controls, views)

    @property
    def runs(self) -> list[SearchResult]:
        """The results that are shown side by side, oldest first: the last six."""
        return self._traces.results

    def _call(self) -> Call:
        model, data, _ = self._subject.calls()
        return Call("fb.search", model, data, self._method.call(), **self._arguments.keywords())

    def _cut_short(self, call: Call, result: SearchResult) -> Call | None:
        return search_again(call, result)

    def _calling(self, *arguments: Any) -> None:
        report("loading the method")
        method = stoppable(lambda: resolve(arguments[2]))
        assert self._record is not None
        with self._viewing:
            self._traces.begin(self._record, method)
            self._offer_tabs()

    def _select(self, record: RunRecord[SearchResult]) -> None:
        """Show a run again, with its settings."""
        if not self._busy.locked():
            if record is not self._record:
                self._record = record
                self._restore(record.settings)
            self._present(record)

    def _note(self, progress: Progress) -> None:
        if progress.stage == "search" and self._traces.live is not None:
            self._traces.live.reports.append(progress.counts)
            self._counts.show(progress.counts)

    def _draw_live(self, progress: Progress) -> None:
        if progress.stage == "search" and self._traces.live is not None:
            self._traces.live.rounds = progress.table() if progress.table else None
            self._tabs.renew(None)

    def _show(self, result: SearchResult | None) -> None:
        self._traces.end(self._record)
        for view in self._finds.values():
            view.show(None)
        self._counts.show(ORIGIN if result is None else vars(result))
        self._finding.show(result)
        self._traces.chooser.show(result)
        if not self._running:
            self._offer_tabs()
        # The earlier curves stay while a run begins, since drawing them again would delay it.
        self._tabs.renew(result, at_once=not self._running)

    def _offer_tabs(self) -> None:
        """Offer the current method's workings, and put them in front during the first run."""
        trace = self._traces.current
        workings = [WORKINGS[trace.method]] if trace and trace.method in WORKINGS else []
        front = workings[0] if workings and not self.runs else None
        self._tabs.offer(["Curves", *workings, *self._finds], front)

    def _saved(self, result: SearchResult) -> list[Any]:
        drawn = *self._traces.figures(), *self._traces.comparison()
        return [Lead(result.headline), *drawn, *result.meaning(), *result.notes]


def _naturalness(result: SearchResult) -> list[Block]:
    return result.naturalness.blocks() if result.found else []


class _OfFinds(ui.VBox):
    """A view of a search's finds, or the reason that there are none."""

    def __init__(self, view: ResultView) -> None:
        self._reason, self._view = ui.HTML(), view
        super().__init__([self._reason, view])

    def show(self, result: SearchResult | None) -> None:
        reason = "This follows a run." if result is None else "This run found nothing."
        self._reason.value = "" if result and result.found else markup.text("empty", reason)
        self._view.show(result)
