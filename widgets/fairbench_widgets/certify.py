"""The Certify widget."""

import time
from functools import partial
from typing import Any

import pandas as pd

from fairbench.core.blocks import Lead
from fairbench.core.errors import briefly
from fairbench.core.progress import Progress
from fairbench.core.wording import percent
from fairbench.individual.certify import Certificate, certify
from fairbench.individual.certify.plot import draw
from fairbench.individual.certify.result import proven_bounds
from fairbench.tables.dataset import Dataset, Names
from fairbench_widgets import charts, markup, source
from fairbench_widgets.arguments import Arguments
from fairbench_widgets.calls import Call
from fairbench_widgets.controls import dropdown
from fairbench_widgets.panel import Panel
from fairbench_widgets.subject_form import SubjectForm
from fairbench_widgets.views import HtmlView

_OFFERED = {"max_seconds": (5, 20, 60, 600)}
_POPULATIONS = {
    "pooled": "pooled: values as common as in the table",
    "space": "space: every combination once",
}
_CHART = "The proven bounds over time", 3.4


class Certify(Panel[Certificate]):
    """`fb.certify` with controls: the proven bounds on the discriminatory share, as they close.

    The arguments are the controls' first values. Stop keeps the bounds that were reached.

    Args:
        model: a kind of model, which is trained on a split of the table; or your own model.
        data: a bundled table's name or a Dataset.
        protected: the columns to tick, in place of the table's own.
        population, tolerance, max_seconds, seed: as in `fb.certify`.

    Example:
        >>> print(Certify("dt", "german").code)
        import fairbench as fb
        <BLANKLINE>
        train, test = fb.load("german").split()
        model = fb.train(train, "dt")
        result = fb.certify(model, test, population="pooled", max_seconds=20)
    """

    @briefly()
    def __init__(
        self,
        model: Any = "gb",
        data: str | Dataset = "adult",
        *,
        protected: Names = None,
        population: str = "pooled",
        tolerance: float | None = None,
        max_seconds: float | None = 20,
        seed: int = 0,
    ) -> None:
        self._arguments = Arguments(
            certify, offered=_OFFERED, max_seconds=max_seconds, tolerance=tolerance, seed=seed
        )
        self._arguments["tolerance"].placeholder = "none: labels"
        self._population = dropdown("population", population, _POPULATIONS, "")
        self._subject = SubjectForm(model, data, protected, scores=True)
        controls = {
            "Data": self._subject.table,
            "Model": self._subject.kind,
            "Population": self._population,
            **self._arguments.labeled(),
            "Protected": self._subject.protected,
        }
        self._history: list[tuple[float, float, float]] = []
        self._began = 0.0
        self._bounds = HtmlView(_bounds)
        finding = self._blocks_view(lambda result: [Lead(result.headline)])
        details = self._blocks_view(
            lambda result: result.blocks(examples=not self._screen_is_saved)[1:]
        )
        about = "how much of a model's input is discriminatory, with proof"
        super().__init__("Certify", about, controls, [self._bounds, finding, details])

    def _call(self) -> Call:
        model, data, _ = self._subject.calls()
        population = source.unusual({"population": self._population.value}, population="space")
        return Call("fb.certify", model, data, **population, **self._arguments.keywords())

    def _calling(self, *arguments: Any) -> None:
        self._history, self._began = [(0.0, 0.0, 1.0)], time.monotonic()

    def _note(self, progress: Progress) -> None:
        if "upper" in (counts := progress.counts):
            self._history.append((time.monotonic() - self._began, counts["lower"], counts["upper"]))

    def _draw_live(self, progress: Progress) -> None:
        if "upper" in progress.counts:
            _, lower, upper = self._history[-1]
            history = pd.DataFrame(self._history, columns=["seconds", "lower", "upper"])
            drawing = partial(draw, history=history, population=self._population.value)
            figures = {"proven so far": f"about {percent(lower)} to {percent(upper)}"}
            self._bounds.value = markup.html("figures", figures) + charts.chart([drawing], *_CHART)

    def _is_empty(self, result: Certificate) -> bool:
        return result.guarantee == "none"


def _bounds(result: Certificate) -> str:
    figures = {}
    if result.guarantee == "exact":
        figures["counted exactly"] = percent(result.upper)
    elif result.guarantee == "bounded":
        figures["proven"] = proven_bounds(result)
    if result.estimate is not None:
        figures[f"in a sample of {result.sampled:,}"] = f"≈ {percent(result.estimate)}"
    return markup.html("figures", figures) + charts.chart([result.draw], *_CHART)
