"""Paths as users type them."""

import os
from pathlib import Path


def user_path(path: str | os.PathLike[str]) -> Path:
    """`path` with ~ as the home folder. Unlike `Path.expanduser`, it takes a file named ~x.csv."""
    return Path(os.path.expanduser(path))
