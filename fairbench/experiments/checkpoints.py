"""Which of a sweep's cells a store keeps, and when it hands them back.

Without a version, a cell's key covers the function and the whole grid, and the cells are deleted
when the sweep ends. So only a sweep that was stopped or killed leaves any. With a version, a key
covers the version, the function and the cell's own parameters, and the cells stay.
"""

import inspect
import logging
import os
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Parameter, bare
from fairbench.core.result import library_versions
from fairbench.experiments.digests import digest
from fairbench.experiments.grid import Cell
from fairbench.experiments.store import Store
from fairbench.experiments.store.writer import Document

StoreOrPath = Store | str | os.PathLike[str]

# Not a warning, which Python shows only once, and which many notebooks turn off altogether.
announce: Callable[[str], None] = logging.getLogger("fairbench").warning

# What each call keeps, and the changes that its keys do not cover.
_WORDS = {
    "sweep": ("cells", "data, globals or other code that it uses have"),
    "comparison": ("runs", "a file, array, list or dict that a method reads has"),
}


def opened(store: StoreOrPath | None) -> Store | None:
    """The store at a path, or what was given."""
    return store if store is None or isinstance(store, Store) else Store(store)


class Checkpoint:
    """One sweep's cells in a store, by their position in the grid. Without a store it keeps none.

    Args:
        on_reuse: takes the sentence that says how many cells came from the store.
        call: "sweep" or "comparison", for the messages.
    """

    def __init__(
        self,
        store: StoreOrPath | None,
        version: str | None,
        on_reuse: Callable[[str], None] = announce,
        call: str = "sweep",
    ) -> None:
        if version is not None and not (isinstance(version, str) and version):
            raise InputError(bare("version"), f" must be text, such as 'v1', not {show(version)}.")
        if version is not None and store is None:
            raise InputError(
                bare("version"), " names the cells in a store. Pass ", Parameter("store"), " too."
            )
        self._store, self._version, self._on_reuse = opened(store), version, on_reuse
        self._call, (self._noun, self._unnoticed) = call, _WORDS[call]
        self._keys: dict[int, str] = {}
        self._warned: set[str] = set()

    def resume(self, function: Callable[..., Any], cells: Sequence[Cell]) -> dict[int, Any]:
        """Begin a sweep, and return the values of those cells that need not run."""
        if self._store is None:
            return {}
        try:
            self._keys = dict(enumerate(_keys(function, cells, self._version)))
        except Exception as error:  # pickle passes on whatever an object raises
            self._warn(
                f"No {self._noun} are stored, as this {self._call} cannot be told from another "
                f"({error}). Create any lock or connection inside your function. Define that in a "
                "file or a notebook; or else use def, not lambda, and pass version=."
            )
        kept, oldest = self._store.load_cells(self._keys.values())
        if kept:
            if self._version is None:
                why = f"left by an interrupted {self._call}"
                remedy = "run it once more after it has ended"
            else:
                why, remedy = f"kept under version {self._version!r}", "give another version"
            self._on_reuse(
                f"Reused {len(kept):,} of {len(cells):,} {self._noun} from "
                f"{self._store.path.name}, {why} (the oldest from {oldest:%Y-%m-%d %H:%M} UTC). "
                f"If {self._unnoticed} changed since, {remedy}."
            )
        return {number: kept[key] for number, key in self._keys.items() if key in kept}

    def keep(self, number: int, value: Any) -> None:
        """Store a cell's value, if it would come back whole."""
        if self._store is None or not self._keys:
            return
        document = Document(value)
        if lost := listing(sorted(document.models | document.foreign)):
            self._warn(f"Cells that return a {lost} are not stored. Return numbers or tables.")
            return
        try:
            self._store.save_cell(self._keys[number], document)
        except InputError as error:
            self._warn(f"Some {self._noun} were not stored. {error}")

    def finish(self) -> None:
        """Every cell has ended, with a value or an error, so nothing is left to resume."""
        if self._store is not None and self._version is None:
            try:
                self._store.delete_cells(self._keys.values())
            except InputError as error:
                self._warn(f"The finished {self._noun} could not be deleted. {error}")

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            warnings.warn(text, stacklevel=depth_of_caller())


def _keys(function: Callable[..., Any], cells: Sequence[Cell], version: str | None) -> list[str]:
    known: dict[int, str] = {}  # a table may be a parameter of every cell

    def digest_once(value: Any) -> str:
        if id(value) not in known:
            known[id(value)] = digest(value, needs_source=version is None)
        return known[id(value)]

    parameters = [tuple((name, digest_once(cell[name])) for name in sorted(cell)) for cell in cells]
    study = digest([digest_once(function), version or (parameters, library_versions())])
    keys, seen = [], Counter[Any]()
    for cell in parameters:
        seen[cell] += 1  # a cell that the grid repeats is measured, and kept, each time
        keys.append(digest([study, cell, seen[cell]]))
    return keys


def depth_of_caller() -> int:
    """The `stacklevel` of the user's call."""
    package = Path(__file__).parents[1]
    files = [Path(frame.filename) for frame in inspect.stack(0)]
    ours = [file.is_relative_to(package) or file.name == "contextlib.py" for file in files]
    return [*ours, False].index(False)
