"""A result's pairs, filtered, sorted, and shown a page at a time."""

from collections.abc import Callable
from typing import Any

import ipywidgets as ui
import numpy as np
import pandas as pd

from fairbench.core.blocks import Table
from fairbench.core.render import as_html
from fairbench.core.wording import words
from fairbench.individual.arrays import Positions
from fairbench.individual.pair_filters import RELATIONS, Browser, Filter
from fairbench.individual.pairs import PairsResult
from fairbench.text.result import TextSearchResult
from fairbench_widgets import markup
from fairbench_widgets.controls import Guarded, button, link, offer

PAGE = 6
_MOST_OFFERED = 200


class PairsPager(ui.VBox):
    """Only the page in view is formatted and sent to the browser, however many pairs there are.

    Args:
        guarded: the panel's wrapper for handlers.
        pick: called with a pair's position when its Edit button is pressed.

    Attributes:
        positions: the pairs that pass the filters, in the chosen order.
    """

    def __init__(self, guarded: Guarded, pick: Callable[[int], None] | None = None) -> None:
        self.positions: Positions = np.arange(0)
        self._result: PairsResult | None = None
        self._start, self._setting_up = 0, False
        self._kept: list[Filter] = []
        self._pick = pick
        self.change, self.decision, self.sort_by, self.column = (ui.Dropdown() for _ in range(4))
        self.order = ui.Dropdown(options=[("rising", False), ("falling", True)])
        self.relation = ui.Dropdown(options=RELATIONS)
        self.text = ui.Combobox(placeholder="any", continuous_update=False)
        tools = {
            "Change": self.change,
            "Decision": self.decision,
            "Where": self.column,
            "Test": self.relation,
            "Value": self.text,
            "Sort by": self.sort_by,
            "Order": self.order,
        }
        self.column.observe(guarded(self._offer_values), "value")
        for control in tools.values():
            control.observe(guarded(self._select), "value")

        def picker(row: int) -> ui.Button:
            return link("Edit", guarded(lambda: self._picked(row)))

        self._keep = link("Add another test", guarded(self._keep_test))
        self._clear = link("Clear filters", guarded(self._clear_filters))
        self._turners = [
            button("First", guarded(lambda: self._turn(0))),
            button("Previous", guarded(lambda: self._turn(self._start - PAGE))),
            button("Next", guarded(lambda: self._turn(self._start + PAGE))),
            button("Last", guarded(lambda: self._turn(len(self.positions) - 1))),
        ]
        self.page = ui.IntText(1, description="Page")
        self.page.observe(guarded(self._jump), "value")
        self._place, self._table = ui.HTML(), ui.HTML()
        self._pickers = ui.VBox([picker(row) for row in range(PAGE if pick else 0)])
        self._rows = markup.row("rows", [self._pickers, self._table])
        self._lines = [markup.row("line", [picker(row), ui.HTML()]) for row in range(PAGE)]
        bar = [self._place, self._keep, self._clear, *self._turners[:2], self.page]
        super().__init__(
            [
                markup.fields("tools", tools),
                markup.row("pager", [*bar, *self._turners[2:]]),
                self._rows,
                *self._lines,
            ]
        )

    def show(self, result: PairsResult | None, *, editable: bool = False) -> None:
        """Begin at a result's first page. Without pairs, the pager takes no room."""
        self._result = result if result is not None and result.found else None
        self._table.value, self.positions = "", np.arange(0)
        markup.visible(self, self._result is not None)
        markup.visible(self._pickers, editable)
        if self._result is None:
            self.__dict__.pop("_browser", None)  # which holds the last result
            return
        self._browser = browser = Browser(self._result)
        texts = isinstance(self._result.inputs, pd.Series)
        markup.visible(self._rows, not texts)
        for line in self._lines:
            markup.visible(line, texts)
            markup.visible(line.children[0], editable)
        columns = [(words(name), number) for number, name in enumerate(browser.keys)]
        self._setting_up, self._kept = True, []
        offer(self.change, _by_count(browser.changes))
        offer(self.decision, _by_count(browser.decisions))
        offer(self.column, columns)
        offer(self.sort_by, [("order found", -1), *columns])
        markup.visible(self.column, not texts)
        markup.visible(self.change, len(self.change.options) > 1)
        self.relation.value = "contains" if texts else "is"
        self.text.value, self.order.value, self._setting_up = "", False, False
        self._offer_values()
        self._select()

    def _filters(self) -> list[Filter]:
        name, text = self._browser.keys[self.column.value], self.text.value.strip()
        return [*self._kept, *([Filter(name, self.relation.value, text)] if text else [])]

    def _offer_values(self) -> None:
        if self._result is not None and not self._setting_up:
            values = self._browser.values(self._browser.keys[self.column.value])
            self._quietly(self.text, "")
            markup.suggest(
                self.text, list(map(words, values)) if len(values) <= _MOST_OFFERED else []
            )

    def _select(self) -> None:
        if self._result is None or self._setting_up:
            return
        key = self.sort_by.value
        self.positions = self._browser.select(
            self._filters(),
            change=self.change.value or None,
            decision=self.decision.value or None,
            sort_by=None if key < 0 else self._browser.keys[key],
            descending=self.order.value,
        )
        markup.visible(self._keep, self.text.value.strip())
        markup.visible(self._clear, self._filters() or self.change.value or self.decision.value)
        self._turn(0)

    def _keep_test(self) -> None:
        self._select()  # a test that is refused is not kept
        self._kept, self.text.value = self._filters(), ""

    def _clear_filters(self) -> None:
        self._kept = []
        for control in (self.change, self.decision, self.text):
            self._quietly(control, "")
        self._select()

    def _jump(self) -> None:
        if not self._setting_up:
            self._turn((self.page.value - 1) * PAGE)

    def _turn(self, start: int) -> None:
        if (result := self._result) is None:
            return
        count = len(self.positions)
        self._start = start = max(min(start, count - 1), 0) // PAGE * PAGE
        end = min(start + PAGE, count)
        for turner, off in zip(self._turners, [start == 0] * 2 + [end == count] * 2, strict=True):
            turner.disabled = off
        for row, picker in enumerate(self._pickers.children):
            markup.visible(picker, start + row < end)
        self._quietly(self.page, start // PAGE + 1)
        place = f"Pairs {start + 1:,} to {end:,} of {count:,}" if count else "No pair passes"
        if count < result.found:
            place += f" (filtered from {result.found:,})"
        if self._kept:
            place += ", where " + " and ".join(" ".join(map(words, test)) for test in self._kept)
        self._place.value = markup.text("place", place)
        shown = self.positions[start:end]
        if not isinstance(result, TextSearchResult):
            self._table.value = as_html([Table("", result.pairs_at(shown))]) if count else ""
            return
        for row, line in enumerate(self._lines):
            markup.visible(line, row < len(shown))
            line.children[1].value = as_html([result.marked_pairs(shown[row : row + 1])])

    def _picked(self, row: int) -> None:
        if self._pick is not None and self._start + row < len(self.positions):
            self._pick(int(self.positions[self._start + row]))

    def _quietly(self, control: ui.Widget, value: Any) -> None:
        self._setting_up, control.value, self._setting_up = True, value, False


def _by_count(kinds: pd.Series) -> list[tuple[str, str]]:
    counts = kinds.value_counts().iloc[:_MOST_OFFERED]
    return [("any", ""), *((f"{kind} ({n:,})", kind) for kind, n in counts.items() if kind)]
