"""A result's pairs, a page at a time."""

import ipywidgets as ui

from fairbench.core.display import Table, as_html
from fairbench.individual.pairs import PairsResult
from fairbench_widgets import markup

_PAGE = 6


class PairsPager(ui.VBox):
    """Only the page in view is formatted and sent to the browser, however many pairs there are."""

    def __init__(self) -> None:
        self._result: PairsResult | None = None
        self._start = 0
        self._place, self._table = ui.HTML(), ui.HTML()
        self._back, self._forward = ui.Button(description="Previous"), ui.Button(description="Next")
        self._back.on_click(lambda _: self._turn(self._start - _PAGE))
        self._forward.on_click(lambda _: self._turn(self._start + _PAGE))
        bar = markup.row("pager", [self._place, self._back, self._forward])
        super().__init__([bar, self._table])

    def show(self, result: PairsResult | None) -> None:
        """Begin at a result's first page. Without pairs, the pager takes no room."""
        self._result = result
        self._table.value = ""
        self.layout.display = None if result is not None and result.found else "none"
        self._turn(0)

    def _turn(self, start: int) -> None:
        result = self._result
        if result is None or not 0 <= start < result.found:
            return
        self._start, end = start, min(start + _PAGE, result.found)
        self._back.disabled, self._forward.disabled = start == 0, end == result.found
        self._place.value = f"Pairs {start + 1:,} to {end:,} of {result.found:,}"
        self._table.value = as_html([Table("", result.pairs(_PAGE, start))])
