"""Reading the bundled, model-labelled word lists."""

import functools
import tomllib

from fairbench.resources import data_path


@functools.cache
def _file(name: str) -> dict[str, dict[str, str]]:
    return tomllib.loads(data_path(name).read_text(encoding="utf-8"))


def rows(section: str, name: str, file: str = "words.toml") -> list[tuple[str, ...]]:
    """A list's rows, in order."""
    return [tuple(row.replace("_", " ").split("/")) for row in _file(file)[section][name].split()]


@functools.cache
def listed(section: str, name: str) -> frozenset[str]:
    """Every entry of a list."""
    return frozenset(entry for row in rows(section, name) for entry in row)


def english(name: str) -> frozenset[str]:
    """A class of English words."""
    return listed("english", name)
