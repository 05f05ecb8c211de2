"""The Pairs widget."""

from collections.abc import Callable
from typing import Any

import ipywidgets as ui
import numpy as np

from fairbench.core.detached import stoppable
from fairbench.core.display import Lead, as_html
from fairbench.core.errors import InputError, check_count, listing
from fairbench.individual.engine import Method
from fairbench.individual.flips import flips
from fairbench.individual.methods import METHODS, resolve
from fairbench.individual.pairs import PairsResult
from fairbench.individual.search import search
from fairbench.tables.dataset import Dataset, Names
from fairbench_widgets import markup, snapshot, source
from fairbench_widgets.controls import limit
from fairbench_widgets.method import MethodChoice
from fairbench_widgets.pager import PAGE, PairsPager
from fairbench_widgets.panel import Panel
from fairbench_widgets.person import PersonEditor
from fairbench_widgets.subject import Subject

_ABOUT = "that differ only in a protected attribute, and are decided differently"


class Pairs(Panel[PairsResult]):
    """Page, sort and filter discriminatory pairs; edit a person, and see each twin's decision.

    `Pairs(result)` shows a result's pairs, with no model to ask about an edited person.

    Args:
        model: a kind of model, which is trained on a split of the table; or your own model.
        data: a bundled table's name, or your own Dataset.
        finds: "flips" for the table's own rows, a search method, or a result that you have.
        protected: the columns to tick, in place of the table's own.
        max_tests, seed: for a search.
    """

    def __init__(
        self,
        model: Any = "lr",
        data: str | Dataset = "adult",
        finds: str | Method | PairsResult = "flips",
        *,
        protected: Names = None,
        max_tests: int = 20_000,
        seed: int = 0,
    ) -> None:
        check_count("max_tests", max_tests)
        check_count("seed", seed, 0)
        self._asked: tuple[Any, Dataset] | None = None
        self._given = next((own for own in (model, finds) if isinstance(own, PairsResult)), None)
        self._finding, self._editor = ui.HTML(), PersonEditor(self._guarded)
        self._pager = PairsPager(self._guarded, self._edit)
        controls: dict[str, ui.Widget] = {}
        if self._given is None:
            if not isinstance(finds, str):
                resolve(finds)  # type: ignore[arg-type]
            self._subject = Subject(model, data, protected)
            self._method = MethodChoice("source of finds", finds, {"flips": None} | METHODS)
            self._tests = limit((1_000, 20_000, 100_000, 1_000_000), max_tests, "{:,}")
            self._seed = ui.IntText(seed)
            controls = {
                "Data": self._subject.table,
                "Model": self._subject.kind,
                "Finds from": self._method.dropdown,
                "Tests": self._tests,
                "Seed": self._seed,
                "Protected": self._subject.protected,
                "Settings": self._method.settings,
            }
        elif self._given is not model:
            self._asked = _fitting(model, data, self._given)
        super().__init__("Pairs", _ABOUT, controls, [self._finding, self._pager, self._editor])
        if self._given is not None:
            self.result = self._given
            self._show(self.result)
            self._say("These are your result's pairs.", 1)

    @property
    def selection(self) -> Any:
        """The inputs that pass the filters, in the order shown; None without a result."""
        return None if self.result is None else self.result.inputs.iloc[self._pager.positions]

    @property
    def person(self) -> Any:
        """The person in the editor, as a frame of one row; None while there is none."""
        return self._editor.person

    def _keywords(self) -> dict[str, Any]:
        check_count("The seed", self._seed.value, 0)
        return {"max_tests": self._tests.value, "seed": self._seed.value}

    def _job(self) -> Callable[[], PairsResult]:
        if (given := self._given) is not None:
            return lambda: given
        subject, method, keywords = self._subject.job(), self._method.job(), self._keywords()
        own_rows = self._method.name == "flips"

        def job() -> PairsResult:
            chosen = stoppable(method)
            model, data, _ = subject()
            try:
                found = flips(model, data) if own_rows else search(model, data, chosen, **keywords)
            except InputError as error:
                self._asked = self._asked if error.partial is None else (model, data)
                raise
            self._asked = model, data
            return found

        return job

    def _code(self) -> str:
        if self._given is not None:
            return f"result = {source.name_of(self._given, 'result')}"
        lines, model, data = self._subject.code()
        call = source.call("fb.flips", model, data)
        if self._method.name != "flips":
            call = source.call("fb.search", model, data, self._method.code(), **self._keywords())
        return source.program([*lines, f"result = {call}"])

    def _update_controls(self) -> None:
        super()._update_controls()
        if self._given is None:
            self._subject.restrict()
            for control in (self._tests, self._seed):
                markup.visible(control, self._method.name != "flips")

    def _show(self, result: PairsResult | None) -> None:
        self._finding.value = "" if result is None else as_html([Lead(result.headline)])
        self._pager.show(result, editable=self._asked is not None)
        self._editor.hide()
        if result is not None and self._asked is not None and not self._stop.is_set():
            self._edit(0)

    def _edit(self, position: int) -> None:
        if self.result is None or self._asked is None:
            return
        model, data = self._asked
        person, heading = data.features.iloc[:1], "Edit the table's first person"
        if self.result.found:
            person = self.result.inputs.iloc[[position]]
            heading = f"Edit the person of pair {position + 1:,}"
        self._editor.show(model, data, person, heading)

    def _figure(self, result: PairsResult) -> tuple[Any, str]:
        if not result.found:
            return result.plot(), result.headline
        return snapshot.table(result._pairs_at(np.arange(result.found)[:PAGE])), result.headline


def _fitting(model: Any, data: Any, result: PairsResult) -> tuple[Any, Dataset]:
    """The model and the table that a given result came from, checked."""
    if isinstance(model, str) or not isinstance(data, Dataset):
        raise InputError(
            "With a result, pass the fitted model and the Dataset that gave it, as in "
            "Pairs(model, data, result); or the result alone, as in Pairs(result)."
        )
    if list(result.inputs.columns) != list(data.features.columns):
        raise InputError(
            f"The result has the columns {listing(result.inputs.columns)}, and the Dataset has "
            "others. Pass the Dataset that gave the result."
        )
    return model, data.with_protected(result.settings["protected"])
