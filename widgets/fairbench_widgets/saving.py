"""Saving a report beside the notebook, under names that are not taken."""

import base64
import itertools
import json
import mimetypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets as ui

from fairbench.core.errors import InputError
from fairbench.core.paths import write_text
from fairbench.experiments.store import Store
from fairbench.reporting.parts import WITH_PAIRS
from fairbench.reporting.result import AuditResult
from fairbench_widgets import markup, source
from fairbench_widgets.controls import Guarded, button
from fairbench_widgets.privacy import ExamplesTick

_MOST_LINKED_BYTES = 5_000_000


class Saver(ui.VBox):
    """A name, and a button for each kind of file. Without a result it takes no room."""

    def __init__(self, guarded: Guarded, examples: ExamplesTick, name: str = "audit") -> None:
        self._result: Any = None
        self._name = ui.Text(name, description="Save as", continuous_update=False)
        self._saved, self._hint = ui.HTML(), ""

        def saves(what: str, about: str, save: Callable[[str], Path]) -> ui.Button:
            clicked = guarded(lambda: self._offer(save))
            return button(f"Save {what}", clicked, icon="save", tooltip=about)

        self._buttons = [
            saves("report", "One offline page", lambda name: self.report(name, examples.value)),
            saves("pairs", "A CSV file of all pairs, with people's rows", self.pairs),
            saves("result", "JSON for programs", lambda name: self.result(name, examples.value)),
        ]
        row = markup.row("saving", [self._name, *self._buttons, examples])
        super().__init__([row, self._saved])

    def show(self, result: Any) -> None:
        """Offer to save this result."""
        self._result, self._saved.value = result, ""
        markup.visible(self, result is not None)
        parts = (getattr(result, name, None) for name in WITH_PAIRS)
        markup.visible(self._buttons[1], any(part and len(part.inputs) for part in parts))

    def report(self, name: str, examples: bool) -> Path:
        """Write the page."""
        result, path = self._free(name, ".html")
        result.to_html(path, examples=examples)
        return path

    def pairs(self, name: str) -> Path:
        """Write the pairs."""
        result, path = self._free(f"{_stem(name)}-pairs", ".csv")
        result.to_csv(path)
        return path

    def result(self, name: str, examples: bool) -> Path:
        """Write the JSON. With `examples`, also add to the store, which holds every pair."""
        result, path = self._free(name, ".json")
        write_text(path, json.dumps(result.to_dict(examples=examples), indent=2))
        if examples:
            store = f"{_stem(name)}.db"
            key = Store(store).save(result)
            loading = f"fb.Store({source.literal(store)}).load({source.literal(key)})"
            self._hint = f" {loading} gives all of it back."
        return path

    def _free(self, name: str, suffix: str) -> tuple[AuditResult, Path]:
        if self._result is None:
            raise InputError("There is no result to save yet. Run the audit first.")
        stem = _stem(name)
        paths = (Path(f"{stem}{f'-{n}' * (n > 1)}{suffix}") for n in itertools.count(1))
        return self._result, next(path for path in paths if not os.path.lexists(path))

    def _offer(self, save: Callable[[str], Path]) -> None:
        """Save, and offer a small file for download too."""
        self._saved.value = self._hint = ""
        path = save(self._name.value)
        linked = path.stat().st_size <= _MOST_LINKED_BYTES
        content = base64.b64encode(path.read_bytes()).decode() if linked else ""
        kind = mimetypes.types_map[path.suffix]
        message = f"Saved {path}.{self._hint}"
        self._saved.value = markup.html("saved", message, path.name, kind, content)


def _stem(name: str) -> str:
    stem = os.path.expanduser(name.strip())
    for suffix in (".html", ".csv", ".json"):
        stem = stem.removesuffix(suffix)
    if not os.path.basename(stem):
        raise InputError("Type a name to save under, such as audit.")
    return stem
