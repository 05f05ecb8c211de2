"""A map of a search's finds by two columns."""

from functools import partial

import ipywidgets as ui

from fairbench.core.wording import words
from fairbench.individual.pair_filters import Browser, draw_map
from fairbench.individual.search_result import SearchResult
from fairbench_widgets import charts, markup
from fairbench_widgets.controls import Guarded, offer

_NOTE = "Where this search went and found something. A blank cell may hold some too."


class FindsMap(ui.VBox):
    """Two columns to choose, and the map. Without finds it takes no room."""

    def __init__(self, guarded: Guarded) -> None:
        self._browser: Browser | None = None
        self._axes = [ui.Dropdown(description=name) for name in ("Across", "Up")]
        self._chart = ui.HTML()
        for axis in self._axes:
            axis.observe(guarded(self._draw), "value")
        super().__init__([markup.row("pager", self._axes), self._chart])

    def show(self, result: SearchResult | None) -> None:
        """Keep the chosen columns. The first are unprotected ones, numbers before categories."""
        self._browser, self._chart.value = None, ""
        markup.visible(self, result is not None and result.found)
        if result is None or not result.found:
            return
        browser, protected = Browser(result), result.settings["protected"]
        options = [(words(name), number) for number, name in enumerate(browser.columns)]
        dtypes = result.inputs.dtypes.items()
        kinds = [(name in protected, dtype.kind not in "iuf") for name, dtype in dtypes]
        best = sorted(range(len(options)), key=kinds.__getitem__)
        for axis, first in zip(self._axes, best * 2, strict=False):
            offer(axis, options, dict(options).get(axis.label, first))
        self._browser = browser
        self._draw()

    def _draw(self) -> None:
        if (browser := self._browser) is not None:
            counts = browser.map(*(browser.columns[axis.value] for axis in self._axes))
            chart = charts.chart([partial(draw_map, counts=counts)], "Where the finds lie", 3.9)
            self._chart.value = chart + markup.text("help", _NOTE)
