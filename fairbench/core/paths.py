"""Paths as users type them."""

import hashlib
import os
from pathlib import Path

from fairbench.core.errors import InputError, show
from fairbench.core.messages import bare


def user_path(path: str | os.PathLike[str]) -> Path:
    """`path` with ~ as the home folder. Unlike `Path.expanduser`, it takes a file named ~x.csv."""
    return Path(os.path.expanduser(path))


def file_record(path: Path) -> dict[str, str]:
    """A file's `name` and `sha256`. A folder's covers its files, in the order of their paths."""
    digest = hashlib.sha256()
    for file in filter(Path.is_file, [path, *sorted(path.rglob("*"))]):
        with file.open("rb") as stream:
            while block := stream.read(2**20):
                digest.update(block)
    return {"name": path.absolute().name, "sha256": digest.hexdigest()}


def write_text(path: str | os.PathLike[str], text: str, encoding: str = "utf-8") -> None:
    """Write a file that the user named, or say why that cannot be done."""
    if not isinstance(path, str | os.PathLike):
        wanted = f" must be a file's path, such as 'report.html', not {show(path)}."
        raise InputError(bare("path"), wanted)
    try:
        user_path(path).write_bytes(text.encode(encoding, "backslashreplace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
