"""Replies on disk, so that none is paid for twice. Of a prompt, only a hash is kept."""

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.core.paths import user_path
from fairbench.models.prompted.replies import Reply


def default_folder() -> Path:
    return user_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "fairbench"


def key_of(*request: Any) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()


class Cache:
    """Replies by key, in memory and in a folder if one is given. Threads and processes share it."""

    def __init__(self, folder: Path | None) -> None:
        self._file = None if folder is None else folder / "replies.sqlite"
        self._kept: dict[str, tuple[Reply, float]] = {}

    def get(self, keys: list[str]) -> dict[str, tuple[Reply, float]]:
        """Those of the replies that it has, each with the time at which it was given."""
        if self._file and (absent := [key for key in keys if key not in self._kept]):
            with self._opened(self._file) as table:
                for key in absent:
                    query = "SELECT reply, time FROM replies WHERE key = ?"
                    for reply, when in table.execute(query, [key]):
                        self._kept[key] = Reply(*json.loads(reply)), when
        return {key: self._kept[key] for key in keys if key in self._kept}

    def put(self, key: str, reply: Reply) -> None:
        self._kept[key] = reply, time.time()
        if self._file:
            with self._opened(self._file) as table:
                row = key, json.dumps(reply), time.time()
                table.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", row)

    @staticmethod
    @contextmanager
    def _opened(file: Path) -> Iterator[sqlite3.Connection]:
        try:
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            # A reply may quote its prompt. Closing a file would drop other threads' locks on it.
            if not file.exists():
                file.touch(0o600)
            with closing(sqlite3.connect(file, timeout=60)) as table, table:
                table.execute(
                    "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply, time)"
                )
                yield table
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"The cache {file} cannot be used: {error}. Delete it, or name another folder: ",
                Parameter("cache"),
                ".",
            ) from None
