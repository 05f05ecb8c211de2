"""A list of the files at hand, beside the field for a path."""

import itertools
from collections.abc import Callable, Iterable
from pathlib import Path

import ipywidgets as ui

from fairbench_widgets.controls import offer, path_in

_MOST = 200
_AGAIN = "/again"  # no relative path


class FileList(ui.Dropdown):
    """Offers the files of the working folder and of those in it. A choice goes into `path`.

    Args:
        wanted: whether a file or a folder is offered.
        bundled: names that are offered after them.
    """

    is_saved = False  # the path is

    def __init__(
        self, path: ui.Text, wanted: Callable[[Path], bool], bundled: Iterable[str] = ()
    ) -> None:
        super().__init__()
        self._path, self._wanted, self._bundled = path, wanted, list(bundled)
        self._listing = False
        self._list()
        self.observe(lambda _: self._chosen(), "value")
        path.observe(lambda _: self._list(), "value")

    def _list(self) -> None:
        files = list(itertools.islice(self._files(), _MOST))
        options = [("choose…", ""), *((file, file) for file in files)]
        options += [(f"{name} (bundled)", name) for name in self._bundled if name not in files]
        self._listing = True
        offer(self, [*options, ("↻ look for new files", _AGAIN)], path_in(self._path))
        self._listing = False

    def _files(self) -> Iterable[str]:
        here = _visible(Path())
        yield from (path.as_posix() for path in here if self._wanted(path))
        for folder in (path for path in here if path.is_dir() and not self._wanted(path)):
            yield from (path.as_posix() for path in _visible(folder) if self._wanted(path))

    def _chosen(self) -> None:
        if self._listing:
            return
        if self.value in ("", _AGAIN):
            self._list()
        else:
            self._path.value = self.value


def _visible(folder: Path) -> list[Path]:
    """Without hidden files, and those that Excel keeps while a workbook is open."""
    return sorted(path for path in folder.glob("*") if not path.name.startswith((".", "~$")))
