"""The editor of one person, and a card for each of their twins."""

import math
from collections.abc import Mapping
from typing import Any

import ipywidgets as ui
import pandas as pd

from fairbench.core.blocks import Lead
from fairbench.core.render import as_html
from fairbench.core.wording import words
from fairbench.individual.person import Twins, choices, edited, twins_of, with_number
from fairbench.reporting.explain import explain
from fairbench.tables.dataset import Dataset
from fairbench.text.explanation import explain as explain_text
from fairbench.text.single_text import twins_of_text
from fairbench_widgets import markup
from fairbench_widgets.controls import Guarded, NumberSlider, Sheets, link

_MOST_CARDS = 200
_EXPLAINING_SECONDS = 10
_WHY = "Why? Explain with LIME"


class PersonEditor(ui.VBox):
    """A control for each column. Every change asks the model about the person and all twins.

    Attributes:
        person: the person as edited, a frame of one row; None while the editor is hidden.
    """

    def __init__(self, guarded: Guarded) -> None:
        self.person: Any = None
        self._guarded = guarded
        self._heading, self._cards, self._sheets = ui.HTML(), ui.HTML(), Sheets(20)
        why, self._explanation = link(_WHY, guarded(self._explain)), ui.HTML()
        super().__init__([self._heading, self._sheets, self._cards, why, self._explanation])
        self.add_class("fairbench-person")
        self.hide()

    def hide(self) -> None:
        """Close the editor."""
        self.person, self._cards.value = None, ""
        markup.visible(self, False)

    def show(self, model: Any, data: Dataset, person: pd.DataFrame, heading: str) -> None:
        """Begin with this one-row frame."""
        self._subject, self.person = (model, data), person
        self._heading.value = markup.text("subtitle", heading)
        self._sheets.show(len(data.space.columns), "Columns", self._control)
        markup.visible(self, True)
        self._ask()

    def _control(self, position: int) -> ui.Widget:
        space = self._subject[1].space
        column, first = choices(space.columns[position], self.person)
        levels, label = column.levels, words(column.name)
        control: ui.Widget
        if slides := column.numeric and len(levels) > 1 and levels.dtype.kind in "iuf":
            numbers = levels.to_numpy(dtype=float, na_value=math.nan)
            control = NumberSlider(label, numbers, numbers[first], live=False)
        else:
            options = [(words(level), code) for code, level in enumerate(levels)]
            control = markup.labeled(label, ui.Dropdown(options=options, value=first))

        def change() -> None:
            if slides:
                self.person = with_number(self.person, column, control.value)
            else:
                self.person = edited(self.person, column, int(control.value))
            self._ask()

        control.observe(self._guarded(change), "value")
        return control.add_class("fairbench-protected") if position in space.protected else control

    def _ask(self) -> None:
        page = self._explanation.value = ""
        try:
            page = cards(twins_of(*self._subject, self.person))
        finally:  # a model's error must not leave the last person's decisions
            self._cards.value = page

    def _explain(self) -> None:
        explanation = explain(*self._subject, self.person, max_seconds=_EXPLAINING_SECONDS)
        self._explanation.value = as_html(explanation.blocks())


class TextEditor(ui.VBox):
    """A text to edit. Every change asks the model about it and all its twins."""

    def __init__(self, guarded: Guarded) -> None:
        self._heading, self._cards = ui.HTML(), ui.HTML()
        self._field = markup.labeled("Text", ui.Textarea(rows=3))
        self._field.observe(guarded(self._ask), "value")
        why, self._explanation = link(_WHY, guarded(self._explain)), ui.HTML()
        super().__init__([self._heading, self._field, self._cards, why, self._explanation])
        self.add_class("fairbench-person")
        self.hide()

    @property
    def text(self) -> str | None:
        """The text as edited; None while none is shown."""
        return None if self._subject is None else str(self._field.value)

    def hide(self) -> None:
        """Close the editor."""
        self._subject: tuple[Any, Any, float | None] | None = None
        self._field.value = self._cards.value = ""
        markup.visible(self, False)

    def show(self, model: Any, settings: Mapping[str, Any], text: str, heading: str) -> None:
        """Begin with this text, under the attribute and the threshold of a search's settings."""
        self._subject, self._field.value = None, text
        self._subject = model, settings["attribute"], settings["threshold"]
        self._heading.value = markup.text("subtitle", heading)
        markup.visible(self, True)
        self._ask()

    def _ask(self) -> None:
        page = self._explanation.value = ""
        try:
            if self._subject is not None and self._field.value.strip():
                model, attribute, threshold = self._subject
                page = cards(twins_of_text(model, self._field.value, attribute, threshold))
        finally:
            self._cards.value = page

    def _explain(self) -> None:
        if self._subject is not None:
            model, attribute, threshold = self._subject
            given = {"attribute": attribute, "threshold": threshold}
            why = explain_text(model, self._field.value, max_seconds=_EXPLAINING_SECONDS, **given)
            self._explanation.value = as_html(why.blocks())


def cards(twins: Twins) -> str:
    """The headline, and each twin's decision. Those that differ from the person's stand out."""
    shown = list(range(len(twins.labels)))
    if len(shown) > _MOST_CARDS:
        shown = sorted(shown, key=lambda n: n > 0 and not twins.differs[n])[:_MOST_CARDS]
    bars = twins.scores is not None and all(0 <= score <= 1 for score in twins.scores)
    notes = [f"The first card is the {twins.noun}."]
    if twins.scores is not None:
        notes.append(f"The number is the model's score for {twins.said(twins.scored)}.")
    if len(shown) < len(twins.labels):
        notes.append(f"Of {len(twins.labels) - 1:,} twins, those decided otherwise come first.")
    if not twins.valid:
        notes.append("The table's valid= rejects this person.")
    page = as_html([Lead(twins.headline)]) + markup.html("cards", twins, shown, bars)
    return page + markup.text("help", " ".join(notes))
