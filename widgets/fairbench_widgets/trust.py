"""The user's consent to run the code in a model file."""

import hashlib

import ipywidgets as ui

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.core.paths import user_path
from fairbench_widgets.controls import path_in


class Trust(ui.Dropdown):
    """Yes holds for the file that `file` names when it is chosen, with the content it has then."""

    value: bool
    is_saved = False  # a notebook's file cannot give consent

    def __init__(self, file: ui.Text) -> None:
        super().__init__(options=[("no", False), ("yes, let it run code", True)])
        self._file, self._trusted = file, ""
        self.observe(lambda _: self._note(), "value")
        file.observe(lambda _: setattr(self, "value", False), "value")

    def holds(self) -> bool:
        """Whether the file is trusted as it is now."""
        return bool(self.value) and _digest(path_in(self._file)) == self._trusted

    def confirmed(self) -> bool:
        """As `holds`, but if the file has changed, the user is asked again."""
        if self.value and not self.holds():
            self.value = False
            raise InputError(
                f"{path_in(self._file)} has changed since you trusted it. If you trust the new "
                "content too, allow that with ",
                Parameter("trust", "True"),
                ".",
            )
        return bool(self.value)

    def _note(self) -> None:
        self._trusted = _digest(path_in(self._file)) if self.value else ""


def _digest(path: str) -> str:
    """Of a file's content; nothing if it cannot be read."""
    try:
        with user_path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""
