"""How an experiment is run: at which scale, on which tables, and where its runs are kept."""

import copy
import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import pandas as pd

from fairbench.core.errors import InputError, check_choice, check_count, show
from fairbench.core.paths import user_path
from fairbench.core.run import Run
from fairbench.experiments.cells import StoreOrPath
from fairbench.experiments.store import Store
from fairbench.experiments.sweep import sweep
from fairbench.experiments.workers import Cell
from fairbench.models.training import train
from fairbench.tables.bundled import load
from fairbench.tables.dataset import Dataset

T = TypeVar("T")

SCALES = ("tiny", "quick", "paper")

_FILES = {"bank": "bank-full"}  # where a full table's file is not named as the bundled table is
_KEPT_MODELS = 32
_models: dict[str, Any] = {}


class Setup:
    """What all of a paper's tables and figures share.

    Args:
        scale: `quick` runs a notebook in a few minutes, `paper` has the paper's own counts and
            repeats, and `tiny` only shows that the code runs.
        path: a folder of full tables, such as `census-encoded.csv`. A table that it lacks is
            taken from the bundled ones. Each exhibit says which it used.
        store: a Store or its path, from which an interrupted experiment resumes. Without one,
            runs are kept for as long as this object lasts.
        n_jobs: processes, as for `sweep`.
    """

    def __init__(
        self,
        scale: str = "quick",
        *,
        path: str | os.PathLike[str] | None = None,
        store: StoreOrPath | None = None,
        n_jobs: int = 1,
    ) -> None:
        check_choice("scale", scale, SCALES)
        if n_jobs != -1:
            check_count("The number of jobs, unless -1 for one per core,", n_jobs)
        if path is not None and not (
            isinstance(path, str | os.PathLike) and user_path(path).is_dir()
        ):
            raise InputError(
                f"There is no folder {show(str(path))}. Name the folder that holds the full "
                "tables, or leave it out to use the bundled ones."
            )
        self.scale, self.n_jobs = scale, n_jobs
        self.path = None if path is None else user_path(path)
        self.store = store if store is None or isinstance(store, Store) else Store(store)
        self._used: dict[str, str] = {}

    def __repr__(self) -> str:
        path = self.path and str(self.path)
        return f"Setup({self.scale!r}, path={path!r}, store={self.store!r}, n_jobs={self.n_jobs})"

    def pick(self, *, tiny: T, quick: T, paper: T) -> T:
        """The value for this scale.

        >>> Setup("quick").pick(tiny=1, quick=20, paper=200)
        20
        """
        return {"tiny": tiny, "quick": quick, "paper": paper}[self.scale]

    def load(self, name: str, **roles: Any) -> Dataset:
        """As `fb.load`, from the folder of full tables if it has this one."""
        file = self._file(name)
        data = load(name, path=file, **roles)
        self._note(name, len(data), file)
        return data

    def _file(self, name: str) -> Path | None:
        """The file of this name, with any extension, in the folder of full tables."""
        files = sorted(self.path.iterdir()) if self.path else []
        stem = _FILES.get(name, name)
        return next((f for f in files if f.is_file() and f.name.split(".")[0] == stem), None)

    def _note(self, name: str, rows: int, file: Path | None) -> None:
        """Have the exhibit say that it used these rows."""
        self._used[name] = f"{rows:,} rows, {f'from {file.name}' if file else 'bundled'}"

    def _sweep(
        self, function: Callable[..., Any], grid: Mapping[str, Iterable[Any]] | Sequence[Cell]
    ) -> pd.DataFrame:
        """As `fb.sweep`, but a table with gaps is never returned. What has ended is kept."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The sweep was stopped|.* cells failed")
            table = sweep(function, grid, n_jobs=self.n_jobs, store=self._store)
        if table.attrs["stopped_by"] == "user":
            raise KeyboardInterrupt
        for row, trace in table.attrs["tracebacks"].items():
            if f"InputError: {table['error'][row]}" in trace:
                raise InputError(table["error"][row])
            raise RuntimeError(f"A run failed. {table['error'][row]}\n{trace}")
        table.attrs = {}
        return table

    def _for_one_exhibit(self) -> Self:
        """A copy that shares the store, and has used no table yet."""
        own = copy.copy(self)
        own.store, own._used = self._store, {}
        return own

    @property
    def _store(self) -> Store:
        return self._scratch if self.store is None else self.store

    @cached_property
    def _scratch(self) -> Store:
        folder = tempfile.mkdtemp(prefix="fairbench-")
        store = Store(Path(folder) / "runs.db")
        weakref.finalize(store, shutil.rmtree, folder, ignore_errors=True)
        return store


def trained(data: Dataset, kind: str, **settings: Any) -> Any:
    """As `fb.train`, but a process trains each model once. Callers must not change the model."""
    roles = data.target, list(data.features), [column.numeric for column in data.space.columns]
    key = repr([data.hash, roles, kind, sorted(settings.items())])
    if key not in _models:
        model = train(data, kind, **settings)
        if Run().ended():  # Stop leaves a network half trained
            raise KeyboardInterrupt
        if len(_models) == _KEPT_MODELS:
            del _models[next(iter(_models))]
        _models[key] = model
    return _models[key]
