"""The Pairs widget."""

from typing import Any

import ipywidgets as ui

from fairbench.core.blocks import Block, Lead
from fairbench.core.budget import Budget
from fairbench.core.errors import briefly
from fairbench.individual.flips import FlipResult
from fairbench.individual.pairs import PairsResult
from fairbench.individual.search import search
from fairbench.individual.search_result import SearchResult
from fairbench.tables.dataset import Dataset, Names
from fairbench_widgets import markup, source
from fairbench_widgets.arguments import Arguments
from fairbench_widgets.calls import Call, Given
from fairbench_widgets.method_form import SettingsGrid, search_again
from fairbench_widgets.pager import PairsPager
from fairbench_widgets.pairs_forms import TableFinder, TextFinder, are_texts, examined_for
from fairbench_widgets.panel import Panel
from fairbench_widgets.person import PersonEditor, TextEditor
from fairbench_widgets.privacy import ExamplesTick, points_to_people

_ABOUT = "that differ only in a protected attribute, and are decided differently"
_OFFERED = {"max_tests": (1_000, 20_000, 100_000, 1_000_000)}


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
        examples: whether the saved notebook may hold the pairs in view, which may be real people.

    Example:
        >>> widget = Pairs("lr", "german")
        >>> result = widget.start().wait()
        >>> len(widget.selection) == result.found
        True
    """

    @briefly()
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
        examples: bool = False,
    ) -> None:
        first = Budget.of(max_tests, None, None).max_tests
        self._arguments = Arguments(search, offered=_OFFERED, max_tests=first, seed=seed)
        self._given_subject: tuple[Any, ...] = ()
        self._given = next((r for r in (model, finds) if isinstance(r, PairsResult)), None)
        self._finding = self._blocks_view(_finding)
        self._pager = PairsPager(self._guarded, self._edit)
        self._editor, self._text_editor = PersonEditor(self._guarded), TextEditor(self._guarded)
        self._examples = ExamplesTick(examples, "People's rows in the saved notebook")
        self._examples.observe(self._guarded(self._examples_changed), "value")
        controls: dict[str, ui.Widget] = {}
        if self._given is None:
            if texts := are_texts(data):
                method = "expga" if finds == "flips" else finds
                self._texts = TextFinder(model, data, method, attribute)
                self._table = TableFinder("lr", "german", "flips", None)
            else:
                self._table = TableFinder(model, data, finds, protected)
                self._texts = TextFinder("lr", "sst", "expga", attribute)
            self._inputs = ui.Dropdown(options=["people", "texts"], index=int(texts))
            controls = {"Inputs": self._inputs} | self._table.first | self._texts.first
            controls |= self._arguments.labeled() | self._table.last | self._texts.last
            self._show_controls()
        elif self._given is not model:
            self._given_subject = examined_for(model, data, self._given)
        views: list[Any] = [self._finding, self._pager, self._editor, self._text_editor]
        super().__init__("Pairs", _ABOUT, controls, [*views, self._examples])
        if self._given is not None:
            record = self._new_record()
            record.result = self._evaluate(record)
            self._guarded(lambda: self._present(record))()
            self._say("These are your result's pairs.", 1)

    @property
    def selection(self) -> Any:
        """The inputs that pass the filters, in the order shown; None without a result."""
        if self.result is None:
            return None
        return self.result.inputs.iloc[
            self._pager.positions if self._examples.on_screen else slice(None)
        ]

    @property
    def person(self) -> Any:
        """What the editor holds: a frame of one row, or a text. None while it is closed."""
        return self._text_editor.text if self._editor.person is None else self._editor.person

    @property
    def code(self) -> str:
        if self._given is None:
            return super().code
        return f"result = {source.name_of(self._given, 'result')}"

    @property
    def _examined(self) -> tuple[Any, ...]:
        """The model that gave the pairs on screen, and its data; nothing if they are unknown."""
        return () if self._record is None else self._record.arguments[:2]

    @property
    def _finder(self) -> TableFinder | TextFinder:
        return self._texts if self._inputs.value == "texts" else self._table

    def _call(self) -> Call:
        if self._given is not None:
            return Call(Given(lambda *_: self._given, "result"), *self._given_subject)
        return self._finder.call(self._arguments.keywords())

    def _cut_short(self, call: Call, result: PairsResult) -> Call | None:
        return search_again(call, result) if isinstance(result, SearchResult) else None

    def _changed(self) -> None:
        self._show_controls()
        super()._changed()

    def _show_controls(self) -> None:
        """Show those for people or those for texts."""
        for finder in (self._table, self._texts):
            for control in (finder.first | finder.last).values():
                empty = isinstance(control, SettingsGrid) and not control.inputs
                markup.visible(control, finder is self._finder and not empty)
        for control in self._arguments.labeled().values():
            markup.visible(control, self._finder.searches)

    def _show(self, result: PairsResult | None) -> None:
        self._finding.show(result)
        self._examples.show(result)
        people = self._examples.on_screen
        self._pager.show(result if people else None, editable=bool(self._examined))
        self._editor.hide()
        self._text_editor.hide()
        if people and not self._stop.is_set() and self._error is None:  # it asks the model again
            self._edit(0)

    def _examples_changed(self) -> None:
        if self._examples.screen_is_saved:
            self._show(self.result)
        if self._record is not None:
            self._record.page = None
        self._update_copy()

    def _edit(self, position: int) -> None:
        if (result := self.result) is None or not self._examined:
            return
        model, data = self._examined
        which = f"of pair {position + 1:,}"
        if not isinstance(data, Dataset):
            text = result.inputs.iloc[position] if result.found else ""
            heading = f"Edit the text {which}" if result.found else "Type a text"
            self._text_editor.show(model, result.settings, text, heading)
        elif result.found:
            person = result.inputs.iloc[[position]]
            generated = result.real is not None and not result.real.iloc[position]
            who = "generated input" if generated else "person"
            self._editor.show(model, data, person, f"Edit the {who} {which}")
        else:
            self._editor.show(model, data, data.features.iloc[:1], "Edit the table's first person")

    def _saves_people(self) -> bool:
        return bool(self._examples.value)

    def _saved(self, result: PairsResult) -> list[Any]:
        if self._saves_people():
            return [*result.blocks()]
        if isinstance(result, FlipResult) and points_to_people(result, result.by_group["tests"]):
            return [*_finding(result)]
        lead, *cautions = _finding(result)
        return [lead, result.plot(), *cautions]


def _finding(result: PairsResult) -> list[Block]:
    meaning = result.meaning() if isinstance(result, SearchResult) else []
    return [Lead(result.headline), *meaning, *result.notes]
