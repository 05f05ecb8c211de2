"""Keeping people's rows out of what is saved, unless the user asks for them."""

import sys
from collections.abc import Iterable
from typing import Any

import ipywidgets as ui
import pandas as pd
from IPython.core.getipython import get_ipython

from fairbench.core.blocks import Lead
from fairbench.core.messages import public
from fairbench.core.ranges import Flag
from fairbench.core.result import Result
from fairbench.tables.dataset import Dataset
from fairbench.tables.people import FEW_PEOPLE, public_texts
from fairbench_widgets import markup


def screen_is_saved() -> bool:
    """Whether all that a widget shows goes into the notebook's file.

    It does in Colab, and when nbconvert, papermill or a grader runs the notebook. Those tell the
    kernel that nobody is there to type.
    """
    kernel: Any = getattr(get_ipython(), "kernel", None)
    request = kernel.get_parent().get("content", {}) if kernel else {}
    return "google.colab" in sys.modules or not request.get("allow_stdin", True)


def least_named(result: Result) -> int:
    """The rows from which a group of this result has enough people to be named."""
    return int(result.settings.get("least_rows", FEW_PEOPLE))


def points_to_people(result: Result, *sizes: pd.Series | None) -> bool:
    """Whether any group of these sizes is so small that its name could point to a person."""
    most = least_named(result) - 1
    return any(rows is not None and rows.between(1, most).any() for rows in sizes)


def without_quotes(parts: Iterable[Any], result: Any, arguments: Iterable[Any]) -> list[Any]:
    """What is saved of a result, with its paragraphs cleared of the cells that they quote.

    Args:
        arguments: of the call that gave the result. Its table tells what many rows share.
    """
    data = next((argument for argument in arguments if isinstance(argument, Dataset)), None)
    parts = [Lead(public(part.text)) if isinstance(part, Lead) else part for part in parts]
    texts = [part for part in parts if isinstance(part, str) and isinstance(result, Result)]
    cleared = {text: rest for text, rest in public_texts(texts, data).items() if rest != text}
    return [cleared.get(part, part) if isinstance(part, str) else part for part in parts]


class ExamplesTick(ui.Checkbox):
    """The user's request for people's rows in what is saved. Without a result it takes no room."""

    def __init__(self, examples: bool, label: str) -> None:
        super().__init__(bool(Flag().check("examples", examples)), description=label, indent=False)
        self.add_class("fairbench-examples")
        self.screen_is_saved = screen_is_saved()

    @property
    def on_screen(self) -> bool:
        """Whether the live widget may show people."""
        return bool(self.value) or not self.screen_is_saved

    def show(self, result: object) -> None:
        markup.visible(self, result is not None)
