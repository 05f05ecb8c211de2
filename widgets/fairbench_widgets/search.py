"""The Search widget."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as ui
import pandas as pd

from fairbench.core.budget import Budget
from fairbench.core.display import Lead, as_html, percent
from fairbench.core.errors import check_count
from fairbench.core.progress import Progress
from fairbench.individual.engine import Method, method_name
from fairbench.individual.methods import METHODS, resolve
from fairbench.individual.search import search
from fairbench.individual.search_result import SearchResult, draw_history
from fairbench.tables.dataset import Dataset
from fairbench_widgets import markup
from fairbench_widgets.pager import PairsPager
from fairbench_widgets.panel import Panel
from fairbench_widgets.subject import OWN, Subject, name_of

_TESTS = (1_000, 5_000, 20_000, 100_000, 1_000_000)
_SECONDS = (5, 30, 120, 600)
_ORIGIN = {"tests": 0, "found": 0, "regions": 0}


class Search(Panel[SearchResult]):
    """`fb.search` with controls: a live curve of the finds, and then the pairs.

    The arguments are the controls' first values.

    Args:
        model: a kind of model, which is trained on a split of the table; or your own model.
        data: a bundled table's name, or your own Dataset.
        method: a method's name, its settings object, or your own function.
        max_tests, max_seconds: the search ends at the first limit that it reaches.
        seed: the search's seed.
    """

    def __init__(
        self,
        model: Any = "lr",
        data: str | Dataset = "adult",
        method: str | Method = "frontier",
        *,
        max_tests: int | None = 20_000,
        max_seconds: float | None = 30,
        seed: int = 0,
    ) -> None:
        budget = Budget.of(max_tests, None, max_seconds)
        check_count("seed", seed, 0)
        self._given_method = method
        own_name = method_name(resolve(method))
        methods = [(getattr(make, "__name__", name), name) for name, make in METHODS.items()]
        if not isinstance(method, str):
            methods.insert(0, (f"your {own_name}", OWN))
        self._subject = Subject(model, data)
        chosen = method.lower() if isinstance(method, str) else OWN
        self._method = ui.Dropdown(options=methods, value=chosen)
        self._tests = _limit(_TESTS, budget.max_tests, "{:,}")
        self._seconds = _limit(_SECONDS, budget.max_seconds, "{:g} s")
        self._seed = ui.IntText(seed)
        self._name = own_name
        self._history: list[Mapping[str, float]] = []
        self._curve, self._figures, self._finding = ui.HTML(), ui.HTML(), ui.HTML()
        self._pairs = PairsPager()
        controls = {
            "Data": self._subject.table,
            "Model": self._subject.kind,
            "Method": self._method,
            "Tests": self._tests,
            "Time limit": self._seconds,
            "Seed": self._seed,
        }
        views = [markup.row("overview", [self._curve, self._figures]), self._finding, self._pairs]
        about = "for inputs whose decision changes when only a protected attribute does"
        super().__init__("Search", about, controls, views)
        self._update_controls()

    def _limits(self) -> dict[str, Any]:
        chosen = {"max_tests": self._tests.value, "max_seconds": self._seconds.value}
        return {name: limit for name, limit in chosen.items() if limit != math.inf}

    def _job(self) -> Callable[[], SearchResult]:
        check_count("The seed", self._seed.value, 0)
        method = resolve(self._given_method if self._method.value == OWN else self._method.value)
        subject, limits, seed = self._subject.job(), self._limits(), self._seed.value
        self._name = method_name(method)
        return lambda: search(*subject(), method, **limits, seed=seed)

    def _code(self) -> str:
        lines, subject = self._subject.code()
        chosen = self._method.value
        method = name_of(self._given_method, "method") if chosen == OWN else f'"{chosen}"'
        limits = [f"{name}={limit:_}" for name, limit in self._limits().items()]
        arguments = ", ".join([subject, method, *limits, f"seed={self._seed.value}"])
        return "\n".join(["import fairbench as fb", "", *lines, f"result = fb.search({arguments})"])

    def _update_controls(self) -> None:
        super()._update_controls()
        self._subject.restrict()

    def _note(self, progress: Progress) -> None:
        if progress.stage == "search":
            self._history.append(progress.counts)
            self._count(progress.counts)

    def _draw_live(self) -> None:
        if len(self._history) > 1:
            self._plot(pd.DataFrame(self._history))

    def _show(self, result: SearchResult | None) -> None:
        self._pairs.show(result)
        if result is None:
            self._history, self._finding.value = [_ORIGIN], ""
            self._count(_ORIGIN)
            self._plot(pd.DataFrame(self._history))
            return
        self._count(vars(result))
        self._plot(result.history)
        self._finding.value = as_html([Lead(result.headline), *result._meaning(), *result.notes])

    def _count(self, counts: Mapping[str, float]) -> None:
        tests, found = counts["tests"], counts["found"]
        self._figures.value = markup.figures(
            {
                "tests": f"{tests:,}",
                "found": f"{found:,}",
                "ratio": percent(found / tests) if tests else "–",
                "regions": f"{counts['regions']:,}",
                "queries": f"{counts.get('queries', 0):,}",
            }
        )

    def _plot(self, history: pd.DataFrame) -> None:
        def draw(ax: Any) -> None:
            draw_history(ax, history, self._name)
            ax.set_ylabel("Finds and their regions")

        self._curve.value = markup.chart(draw, "Finds and regions against tests", 7.0, 2.6)


def _limit(usual: tuple[int, ...], given: float | None, form: str) -> ui.Dropdown:
    """A choice among the usual limits and the given one, which alone can be no limit."""
    value = math.inf if given is None else given
    limits = sorted({*usual, value})
    options = [("none" if limit == math.inf else form.format(limit), limit) for limit in limits]
    return ui.Dropdown(options=options, value=value)
