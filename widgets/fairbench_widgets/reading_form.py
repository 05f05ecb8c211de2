"""The controls that say how a file is read, where that cannot be told from the file."""

import csv
from contextlib import ExitStack
from typing import Any

import ipywidgets as ui

from fairbench.core.ranges import Count
from fairbench.tables.reading import sheet_names
from fairbench_widgets import markup, source
from fairbench_widgets.arguments import LABELS
from fairbench_widgets.controls import divider, field, offer

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "spaces": " "}
_QUOTING = {"enclose cells": csv.QUOTE_MINIMAL, "are plain text": csv.QUOTE_NONE}


class ReadingForm:
    """A control for each option of `read_table`. One that is left empty passes nothing.

    Attributes:
        controls: by the name of their option.
        sheet: the one of them that lists a workbook's sheets, if it has several.
    """

    def __init__(self) -> None:
        self._turned_to: tuple[str, object] | None = None
        self.heading, self.sheet = divider(), _choice({})
        self.controls = {
            "sep": _choice(_SEPARATORS),
            "decimal": _choice({"point": ".", "comma": ","}),
            "quoting": _choice(_QUOTING),
            "encoding": field(placeholder="detect"),
            "sheet_name": self.sheet,
            "skiprows": field(placeholder="detect"),
            "skipfooter": field(placeholder="detect"),
            "header": _choice({"none": "none"}),
            "names": field(placeholder="for a file without a header, with commas"),
        }
        self.controls["names"].add_class("fairbench-long")

    def turn_to(self, file: str, version: object) -> None:
        """Show the controls if there is a file. What was said of another file is dropped."""
        earlier, self._turned_to = self._turned_to, (file, version)
        if earlier == self._turned_to:
            return
        for control in (self.heading, *self.controls.values()):
            markup.visible(control, file)
        if earlier is None or earlier[0] != file:
            # Held back, so that the new file is never read with only some of them dropped.
            with ExitStack() as held:
                for control in self.controls.values():
                    held.enter_context(control.hold_trait_notifications())
                    control.value = ""
        sheets = sheet_names(file)
        # The quotes show a space at a name's end.
        offer(self.sheet, [("detect", ""), *((f"“{n}”", n) for n in sheets)], self.sheet.value)
        markup.visible(self.sheet, len(sheets) > 1)

    def options(self) -> dict[str, Any]:
        """The keywords for reading the file."""
        options = {}
        for name, control in self.controls.items():
            value = control.value.strip() if isinstance(control, ui.Text) else control.value
            if value == "":
                continue
            if name in ("skiprows", "skipfooter"):
                value = Count(0).check(name, source.typed_value(LABELS[name], value))
            elif name == "names":
                value = source.typed_texts(value)
            options[name] = None if name == "header" else value
        return options


def _choice(options: dict[str, Any]) -> ui.Dropdown:
    return ui.Dropdown(options=[("detect", ""), *options.items()])
