"""Paths as users type them."""

import os
from pathlib import Path

from fairbench.core.errors import InputError


def user_path(path: str | os.PathLike[str]) -> Path:
    """`path` with ~ as the home folder. Unlike `Path.expanduser`, it takes a file named ~x.csv."""
    return Path(os.path.expanduser(path))


def write_text(path: str | os.PathLike[str], text: str, encoding: str = "utf-8") -> None:
    """Write a file that the user named, or say why that cannot be done."""
    try:
        user_path(path).write_bytes(text.encode(encoding, "backslashreplace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
