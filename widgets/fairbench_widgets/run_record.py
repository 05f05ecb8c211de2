"""What a widget keeps of one run."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from fairbench_widgets.calls import Call
from fairbench_widgets.saved_copy import Page
from fairbench_widgets.settings import Choices

R = TypeVar("R")


@dataclass(eq=False)
class RunRecord(Generic[R]):
    """One run. Its result is never shown or saved under other settings than its own.

    Attributes:
        words: the settings for reading.
        arguments: the values of the call's positional arguments, once they are computed.
        page: its saved copy, once that is drawn.
    """

    settings: Choices
    words: dict[str, str]
    call: Call
    arguments: tuple[Any, ...] = ()
    result: R | None = None
    page: Page | None = None

    def differences(self, now: Choices) -> str:
        """Those of its settings that are not these, for reading."""
        others = (label for label, choice in self.settings.items() if choice != now.get(label))
        return " · ".join(f"{label}: {self.words.get(label, '–')[:80]}" for label in others)
