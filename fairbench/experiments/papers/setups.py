"""How an experiment is run: at which scale, on which tables, and where its runs are kept."""

import copy
import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import pandas as pd

import fairbench as fb
from fairbench.core.errors import InputError, briefly, show
from fairbench.core.paths import user_path
from fairbench.core.ranges import Choice
from fairbench.core.result import library_versions
from fairbench.core.run import Stopped
from fairbench.core.settings import checked
from fairbench.experiments.checkpoints import Checkpoint, StoreOrPath, opened
from fairbench.experiments.digests import digest
from fairbench.experiments.grid import Grid
from fairbench.experiments.papers.exhibits import Measurements
from fairbench.experiments.sweep import quiet_sweep
from fairbench.experiments.workers import Jobs

T = TypeVar("T")

SCALES = ("tiny", "quick", "paper")

_FILES = {"bank": "bank-full"}  # where a full table's file is not named as the bundled table is


@dataclass
class ExhibitUsage:
    """What an exhibit drew on: each table's rows in words, its cells, and those from the store."""

    tables: dict[str, str] = field(default_factory=dict)
    cells: int = 0
    reused: int = 0


class Setup:
    """What all of a paper's tables and figures share.

    It remembers each one's last run, beside which a run with other parameters then stands.

    Args:
        scale: `quick` runs a notebook in a few minutes, `paper` has the paper's own counts and
            repeats, and `tiny` only shows that the code runs.
        path: a folder of full tables, such as `census-encoded.csv`. A table that it lacks is
            taken from the bundled ones. Each exhibit says which it used.
        store: a Store or its path. Runs stay in it, and are reused while fairbench, its libraries,
            the tables and the parameters are the same. Each exhibit says how many were. Without a
            store, runs are kept for as long as this object lasts.
        n_jobs: processes, as for `sweep`.

    Example:
        >>> setup = Setup("quick")
        >>> setup.pick(tiny=1, quick=20, paper=200), len(setup.load("ricci"))
        (20, 118)
    """

    @briefly()
    @checked
    def __init__(
        self,
        scale: Annotated[str, Choice(*SCALES)] = "quick",
        *,
        path: str | os.PathLike[str] | None = None,
        store: StoreOrPath | None = None,
        n_jobs: Jobs = 1,
    ) -> None:
        if path is not None and not (
            isinstance(path, str | os.PathLike) and user_path(path).is_dir()
        ):
            raise InputError(
                f"There is no folder {show(str(path))}. Name the folder that holds the full "
                "tables, or leave it out to use the bundled ones."
            )
        self.scale, self.n_jobs, self.store = scale, n_jobs, opened(store)
        self.path = None if path is None else user_path(path)
        self.usage = ExhibitUsage()
        self.history: dict[object, list[Measurements]] = {}  # each experiment's last two runs
        self._scratch: fb.Store | None = None

    def __repr__(self) -> str:
        path = self.path and str(self.path)
        return f"Setup({self.scale!r}, path={path!r}, store={self.store!r}, n_jobs={self.n_jobs})"

    def pick(self, *, tiny: T, quick: T, paper: T) -> T:
        """The value for this scale."""
        return {"tiny": tiny, "quick": quick, "paper": paper}[self.scale]

    def load(self, name: str, **roles: Any) -> fb.Dataset:
        """As `fb.load`, from the folder of full tables if it has this one."""
        file = self.file(name)
        data = fb.load(name, path=file, **roles)
        self.note(name, len(data), file)
        return data

    def file(self, name: str) -> Path | None:
        """The file of this name, with any extension, in the folder of full tables."""
        files = sorted(self.path.iterdir()) if self.path else []
        stem = _FILES.get(name, name)
        return next((f for f in files if f.is_file() and f.name.split(".")[0] == stem), None)

    def note(self, name: str, rows: int, file: Path | None, among: int = 0) -> None:
        """Have the exhibit say that it used so many rows of a table, perhaps drawn `among` more."""
        count = f"{rows:,} of {among:,}" if among > rows else f"{rows:,}"
        self.usage.tables[name] = f"{count} rows, {f'from {file.name}' if file else 'bundled'}"

    def sweep(
        self, function: Callable[..., Any], grid: Grid, *, reuse: bool = True
    ) -> pd.DataFrame:
        """As `fb.sweep` with a version, but Stop or a failed cell raises. Ended cells are kept.

        Turn `reuse` off for cells that call code outside fairbench, whose edits go unnoticed.
        """
        checkpoint = Checkpoint(self._store(), _version(), on_reuse=lambda text: None)
        table = quiet_sweep(function, grid, checkpoint if reuse else None, n_jobs=self.n_jobs)
        if table.attrs["stopped_by"] == "user":
            raise Stopped
        for row, trace in table.attrs["tracebacks"].items():
            if f"InputError: {table['error'][row]}" in trace:
                raise InputError(table["error"][row])
            raise RuntimeError(f"A run failed. {table['error'][row]}\n{trace}")
        self.usage.cells += len(table)
        self.usage.reused += table.attrs["reused"]
        table.attrs = {}
        return table

    def for_one_exhibit(self) -> Self:
        """A copy that shares the runs, and has used nothing yet."""
        self._store()
        setup = copy.copy(self)
        setup.usage = ExhibitUsage()
        return setup

    def _store(self) -> fb.Store:
        """The user's store, or else a temporary one."""
        if self.store is not None:
            return self.store
        if self._scratch is None:
            folder = tempfile.mkdtemp(prefix="fairbench-")
            self._scratch = fb.Store(Path(folder) / "runs.db")
            weakref.finalize(self._scratch, shutil.rmtree, folder, ignore_errors=True)
        return self._scratch


@functools.cache
def _version() -> str:
    """Kept cells call only fairbench, so its source and its libraries make their version."""
    files = sorted(Path(fb.__file__).parent.rglob("*.py"))
    return digest([library_versions(), *(file.read_bytes() for file in files)])
