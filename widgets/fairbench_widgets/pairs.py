"""The Pairs widget."""

from collections.abc import Callable
from typing import Any

import ipywidgets as ui
import numpy as np

from fairbench.core.blocks import Lead
from fairbench.core.errors import InputError, check_count
from fairbench.core.render import as_html
from fairbench.individual.pairs import PairsResult
from fairbench.tables.dataset import Names
from fairbench_widgets import markup, snapshot, source
from fairbench_widgets.controls import limit
from fairbench_widgets.finders import Asked, TableFinder, TextFinder, are_texts, asked_for
from fairbench_widgets.method import Settings
from fairbench_widgets.pager import PAGE, PairsPager
from fairbench_widgets.panel import Panel, reached
from fairbench_widgets.person import PersonEditor, TextEditor

_ABOUT = "that differ only in a protected attribute, and are decided differently"


class Pairs(Panel[PairsResult]):
    """Page, sort and filter discriminatory pairs; edit a person, and see each twin's decision.

    `Pairs(result)` shows a result's pairs, with no model to ask about an edited person.

    Args:
        model: a kind of model, which is trained on a split of the data; or your own model.
        data: a bundled table's or corpus's name, your own Dataset, or your own texts.
        finds: "flips" for a table's own rows, a search method, or a result that you have.
            Texts are searched by ExpGA unless another method is named.
        protected: for a table, the columns to tick in place of its own.
        attribute: for texts, as in `fb.text.search`.
        max_tests, seed: for a search.
    """

    def __init__(
        self,
        model: Any = "lr",
        data: Any = "adult",
        finds: Any = "flips",
        *,
        protected: Names = None,
        attribute: Any = "gender",
        max_tests: int = 20_000,
        seed: int = 0,
    ) -> None:
        check_count("max_tests", max_tests)
        check_count("seed", seed, 0)
        self._asked: Asked | None = None
        self._given = next((own for own in (model, finds) if isinstance(own, PairsResult)), None)
        self._finding, self._pager = ui.HTML(), PairsPager(self._guarded, self._edit)
        self._editor, self._text_editor = PersonEditor(self._guarded), TextEditor(self._guarded)
        controls: dict[str, ui.Widget] = {}
        if self._given is None:
            if texts := are_texts(data):
                self._texts = TextFinder(
                    model, data, "expga" if finds == "flips" else finds, attribute
                )
                self._table = TableFinder("lr", "german", "flips", None)
            else:
                self._table = TableFinder(model, data, finds, protected)
                self._texts = TextFinder("lr", "sst", "expga", attribute)
            self._inputs = ui.Dropdown(options=["people", "texts"], index=int(texts))
            self._tests = limit((1_000, 20_000, 100_000, 1_000_000), max_tests, "{:,}")
            self._seed = ui.IntText(seed)
            controls = {"Inputs": self._inputs} | self._table.first | self._texts.first
            controls |= {"Tests": self._tests, "Seed": self._seed}
            controls |= self._table.last | self._texts.last
        elif self._given is not model:
            self._asked = asked_for(model, data, self._given)
        views = [self._finding, self._pager, self._editor, self._text_editor]
        super().__init__("Pairs", _ABOUT, controls, views)
        if self._given is not None:
            self.result = self._given
            self._guarded(lambda: self._show(self.result))()
            self._say("These are your result's pairs.", 1)

    @property
    def selection(self) -> Any:
        """The inputs that pass the filters, in the order shown; None without a result."""
        return None if self.result is None else self.result.inputs.iloc[self._pager.positions]

    @property
    def person(self) -> Any:
        """What the editor holds: a frame of one row, or a text. None while it is closed."""
        return self._text_editor.text if self._editor.person is None else self._editor.person

    @property
    def _finder(self) -> TableFinder | TextFinder:
        return self._texts if self._inputs.value == "texts" else self._table

    def _keywords(self) -> dict[str, Any]:
        check_count("The seed", self._seed.value, 0)
        return {"max_tests": self._tests.value, "seed": self._seed.value}

    def _job(self) -> Callable[[], PairsResult]:
        if (given := self._given) is not None:
            return lambda: given
        prepare = self._finder.job(self._keywords())

        def job() -> PairsResult:
            asked, find = prepare()
            try:
                found = find()
            except InputError as error:
                self._asked = self._asked if reached(error) is None else asked
                raise
            self._asked = asked
            return found

        return job

    def _code(self) -> str:
        if self._given is not None:
            return f"result = {source.name_of(self._given, 'result')}"
        return source.program(self._finder.code(self._keywords()))

    def _update_controls(self) -> None:
        super()._update_controls()
        if self._given is not None:
            return
        self._table.subject.restrict()
        for finder in (self._table, self._texts):
            for control in (finder.first | finder.last).values():
                empty = isinstance(control, Settings) and not control.inputs
                markup.visible(control, finder is self._finder and not empty)
        for control in (self._tests, self._seed):
            markup.visible(control, self._finder.searches)

    def _show(self, result: PairsResult | None) -> None:
        self._finding.value = "" if result is None else as_html([Lead(result.headline)])
        self._pager.show(result, editable=self._asked is not None)
        self._editor.hide()
        self._text_editor.hide()
        if not self._stop.is_set() and self._error is None:  # neither should wait for the model
            self._edit(0)

    def _edit(self, position: int) -> None:
        if (result := self.result) is None or self._asked is None:
            return
        model, data = self._asked
        which = f"of pair {position + 1:,}"
        if data is None:
            text = result.inputs.iloc[position] if result.found else ""
            heading = f"Edit the text {which}" if result.found else "Type a text"
            self._text_editor.show(model, result.settings, text, heading)
        elif result.found:
            person = result.inputs.iloc[[position]]
            self._editor.show(model, data, person, f"Edit the person {which}")
        else:
            self._editor.show(model, data, data.features.iloc[:1], "Edit the table's first person")

    def _figure(self, result: PairsResult) -> tuple[Any, str]:
        if not result.found:
            return result.plot(), result.headline
        shown = result.pairs_at(np.arange(min(result.found, PAGE)))
        return snapshot.table(shown), result.headline
