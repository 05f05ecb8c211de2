"""`Store`: the SQLite file, its tables and its transactions."""

import os
import sqlite3
import threading
import uuid
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import pandas as pd

from fairbench.core.errors import InputError, listing, show, unknown
from fairbench.core.messages import Parameter, bare
from fairbench.core.paths import user_path
from fairbench.core.result import Result
from fairbench.experiments.store.reader import read
from fairbench.experiments.store.records import NAMES
from fairbench.experiments.store.writer import Document

FORMAT = 1

_SQLITE, _APPLICATION = b"SQLite format 3\0", b"FrBn"
_WAIT_SECONDS = 120
_SCHEMA = (
    "CREATE TABLE documents (number INTEGER PRIMARY KEY, json TEXT NOT NULL)",
    """CREATE TABLE blobs (
        document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
        position INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (document, position))""",
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY NOT NULL, type TEXT NOT NULL, saved TEXT NOT NULL, method TEXT,
        seed TEXT, data_hash TEXT NOT NULL, guarantee TEXT NOT NULL, stopped_by TEXT NOT NULL,
        seconds REAL, headline TEXT NOT NULL,
        document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE)""",
    """CREATE TABLE cells (
        key TEXT PRIMARY KEY NOT NULL, saved TEXT NOT NULL,
        document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE)""",
    f"PRAGMA application_id = {int.from_bytes(_APPLICATION)}",
    f"PRAGMA user_version = {FORMAT}",
)
_LISTED = "id, type, saved, method, seed, data_hash, guarantee, stopped_by, seconds, headline"
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError)

# On POSIX, closing a file drops all the process's locks on it. So no thread may read a header
# while another is in a transaction.
_turn = threading.RLock()


class Store:
    """Results in one SQLite file, which is made if it does not exist. It never keeps models.

    A save is all or nothing, and several processes may share a store. Loading runs no code from
    the file. Nothing stays open between calls. An empty file becomes a store.

    A model or a function in a result comes back as an `Omitted`, with its type and name. So does an
    object of a foreign class, with a warning and its text. Other mappings and named tuples come
    back as dicts and tuples, time zones as `zoneinfo` zones, and a date index on a custom calendar
    without its `freq`. One column can take up to 1 GB once compressed, which is SQLite's limit.

    Args:
        path: the file.

    Attributes:
        path: the file, as an absolute path.

    Example:
        >>> import tempfile
        >>> import fairbench as fb
        >>> result = fb.ssat.solve(fb.ssat.Formula([(0.25, "x")], [["x"]]))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     store = fb.Store(f"{folder}/runs.db")
        ...     store.save(result, "first"), store.load("first").probability
        ('first', 0.25)
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike) or os.fspath(path) in ("", ":memory:"):
            raise InputError(f"A store needs a file's path, such as 'runs.db', not {show(path)}.")
        self.path = user_path(path).absolute()
        with self._transaction(creating=True) as db:
            made = _format(db) > 0
        if not made:
            with self._transaction(writing=True, creating=True) as db:
                for statement in () if _format(db) else _SCHEMA:
                    db.execute(statement)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def __contains__(self, id: object) -> bool:
        with self._transaction() as db:
            return _document_of(db, id) is not None

    def save(self, result: Result, id: str | None = None, *, overwrite: bool = False) -> str:
        """Keep a result.

        Args:
            result: what one of fairbench's calls returned.
            id: its name in the store; by default a new one.
            overwrite: replace the result that has this id, which is otherwise refused.

        Returns:
            The id.
        """
        if type(result) not in NAMES or not isinstance(result, Result):
            raise InputError(
                f"A store keeps fairbench's own results, such as that of fb.search, and not a "
                f"{type(result).__name__}."
            )
        if id is None:
            id = f"{NAMES[type(result)]}-{uuid.uuid4().hex[:12]}"
        if not _is_id(id):
            raise InputError(bare("id"), f" must be text that is not empty, not {show(id)}.")
        document = Document(result)
        if document.foreign:
            warnings.warn(
                f"A store cannot rebuild objects of type {listing(sorted(document.foreign))}, so "
                "it keeps only their text. Use text or numbers in their place.",
                stacklevel=2,
            )
        method = getattr(result, "method", None) or result.settings.get("method")
        about = (
            *(id, NAMES[type(result)], _now(), _text(method) if isinstance(method, str) else None),
            *(None if result.seed is None else str(result.seed), result.data_hash),
            *(result.guarantee, result.stopped_by, float(result.seconds), _text(result.headline)),
        )
        with self._transaction(writing=True) as db:
            if (earlier := _document_of(db, id)) is not None and not overwrite:
                raise InputError(
                    f"{self.path} already has a run {show(id)}. Choose another id, or replace "
                    "that run with ",
                    Parameter("overwrite", "True", "Store.save(..., overwrite=True)"),
                    ".",
                )
            db.execute("DELETE FROM documents WHERE number = ?", (earlier,))
            db.execute(
                f"INSERT INTO runs ({_LISTED}, document) VALUES ({'?, ' * len(about)}?)",
                (*about, _insert(db, document)),
            )
        return id

    def load(self, id: str) -> Any:
        """The result that was saved under `id`."""
        with self._transaction() as db:
            if (number := _document_of(db, id)) is None:
                ids = [row[0] for row in db.execute("SELECT id FROM runs ORDER BY document")]
                empty = InputError(f"There is no run {show(id)}: {self.path} has none yet.")
                raise unknown("run", id, ids) if ids else empty
            parts = _select(db, number)
        return self._value(f"The run {show(id)}", parts)

    def runs(self) -> pd.DataFrame:
        """One row for each saved result, oldest first. No result is loaded for it."""
        with self._transaction() as db:
            rows = db.execute(f"SELECT {_LISTED} FROM runs ORDER BY document").fetchall()
        table = pd.DataFrame(rows, columns=_LISTED.split(", "))
        seeds = pd.array([None if pd.isna(seed) else int(seed) for seed in table["seed"]])
        return table.assign(saved=pd.to_datetime(table["saved"], utc=True), seed=seeds)

    def load_cells(self, keys: Iterable[str]) -> tuple[dict[str, Any], datetime | None]:
        """For `sweep`: the values of those cells that are here, and when the oldest was saved."""
        query = "SELECT key, saved, document FROM cells WHERE key = ?"
        with self._transaction() as db:
            rows = [row for key in keys for row in db.execute(query, (key,))]
            found = {key: _select(db, number) for key, _, number in rows}
        oldest = min((datetime.fromisoformat(saved) for _, saved, _ in rows), default=None)
        return {key: self._value("A sweep's cell", parts) for key, parts in found.items()}, oldest

    def save_cell(self, key: str, document: Document) -> None:
        """For `sweep`: keep a cell, unless another process has just done so."""
        with self._transaction(writing=True) as db:
            if not db.execute("SELECT 1 FROM cells WHERE key = ?", (key,)).fetchone():
                row = key, _now(), _insert(db, document)
                db.execute("INSERT INTO cells (key, saved, document) VALUES (?, ?, ?)", row)

    def delete_cells(self, keys: Iterable[str]) -> None:
        """For `sweep`: remove those of these cells that are here."""
        query = "DELETE FROM documents WHERE number = (SELECT document FROM cells WHERE key = ?)"
        with self._transaction(writing=True) as db:
            # Without it, the cascade from each document would scan all cells.
            db.execute("CREATE INDEX IF NOT EXISTS cells_by_document ON cells (document)")
            db.executemany(query, ((key,) for key in keys))

    def _value(self, what: str, parts: tuple[str, list[bytes]]) -> Any:
        try:
            return read(*parts)
        except InputError:
            raise
        except (*_DAMAGE, OSError, zlib.error) as error:
            raise InputError(
                f"{what} in {self.path} is damaged ({error}). Restore the file from a copy."
            ) from error

    @contextmanager
    def _transaction(
        self, *, writing: bool = False, creating: bool = False
    ) -> Iterator[sqlite3.Connection]:
        address = f"{sqlite_uri(self.path)}?mode={'rwc' if creating else 'rw'}"
        try:
            with _turn:
                self._check_header()
                db = sqlite3.connect(address, _WAIT_SECONDS, isolation_level=None, uri=True)
                with closing(db):  # which undoes whatever was not committed
                    db.execute("PRAGMA trusted_schema = OFF")
                    db.execute("PRAGMA foreign_keys = ON")
                    db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                    self._check_format(_format(db))
                    yield db
                    db.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_CORRUPT"):
                raise InputError(
                    f"{self.path} is damaged ({error}). Restore the file from a copy."
                ) from error
            raise InputError(
                f"Cannot {'write to' if writing else 'open'} the store {self.path}: {error}. Check "
                "the folder, its permissions and its free space, or choose another path."
            ) from error

    def _check_header(self) -> None:
        """Refuse a foreign file before SQLite opens it, and perhaps replays its journal."""
        if not self.path.is_file():
            return
        with self.path.open("rb") as file:
            header = file.read(72)
        if header and (header[:16], header[68:]) != (_SQLITE, _APPLICATION):
            raise InputError(
                f"{self.path} is no fairbench store, and was left as it is. Choose another path."
            )
        self._check_format(int.from_bytes(header[60:64]))

    def _check_format(self, version: int) -> None:
        if version > FORMAT:
            raise InputError(
                f"{self.path} is a store of format {version}, and this version of fairbench reads "
                f"up to format {FORMAT}. It was left as it is. Upgrade fairbench."
            )


def sqlite_uri(path: os.PathLike[str]) -> str:
    """Unlike `Path.as_uri`, it names no host for a Windows share, which SQLite would refuse."""
    return f"file:{quote(os.fsencode(path), safe='')}"


def _format(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _text(text: str) -> str:
    """Without lone surrogates, which SQLite refuses."""
    return text.encode(errors="backslashreplace").decode()


def _is_id(id: object) -> bool:
    return isinstance(id, str) and id != "" and _text(id) == id


def _document_of(db: sqlite3.Connection, id: object) -> int | None:
    row = _is_id(id) and db.execute("SELECT document FROM runs WHERE id = ?", (id,)).fetchone()
    return row[0] if row else None


def _insert(db: sqlite3.Connection, document: Document) -> int | None:
    number = db.execute("INSERT INTO documents (json) VALUES (?)", (document.json,)).lastrowid
    rows = ((number, position, blob) for position, blob in enumerate(document.blobs))
    db.executemany("INSERT INTO blobs (document, position, content) VALUES (?, ?, ?)", rows)
    return number


def _select(db: sqlite3.Connection, number: int) -> tuple[str, list[bytes]]:
    row = db.execute("SELECT json FROM documents WHERE number = ?", (number,)).fetchone()
    blobs = db.execute("SELECT content FROM blobs WHERE document = ? ORDER BY position", (number,))
    return row[0] if row else "", [content for (content,) in blobs]
