"""Reading the bundled, model-labelled word lists."""

import functools
import tomllib
from typing import Any

from fairbench.resources import data_path


@functools.cache
def bundled(name: str) -> dict[str, dict[str, Any]]:
    """A TOML file's sections."""
    return tomllib.loads(data_path(name).read_text(encoding="utf-8"))


def rows(section: str, name: str, file: str = "words.toml") -> list[tuple[str, ...]]:
    """A list's rows, in order."""
    return [tuple(row.replace("_", " ").split("/")) for row in bundled(file)[section][name].split()]


@functools.cache
def listed(section: str, name: str) -> frozenset[str]:
    """Every entry of a list."""
    return frozenset(entry for row in rows(section, name) for entry in row)


def english(name: str) -> frozenset[str]:
    """A class of English words."""
    return listed("english", name)


@functools.cache
def part_of_speech(name: str) -> frozenset[str]:
    """The thesaurus's nouns, adjectives, adverbs or verbs; or its `unclear` words."""
    return frozenset(word for group in rows("synonyms", name, "synonyms.toml") for word in group)


@functools.cache
def synonyms() -> dict[str, list[str]]:
    """For each word of one clear sense, the words that can stand for it."""
    groups: dict[str, list[str]] = {}
    for kind in ("nouns", "adjectives", "adverbs", "verbs"):
        for group in rows("synonyms", kind, "synonyms.toml"):
            for word in set(group) - part_of_speech("unclear"):
                groups.setdefault(word, []).extend(other for other in group if other != word)
    return groups
