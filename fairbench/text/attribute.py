"""A protected attribute as words: where they stand in a text, and the text's twins."""

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fairbench.text.tokens import Edit, Tokens, cased_like, words_of


class Spot(NamedTuple):
    """A sensitive word or phrase in a text: `rows[row][level]`, from word `start` up to `stop`."""

    start: int
    stop: int
    row: int
    level: int


class Phrases:
    """Finds words and phrases in a text, the longest first."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._by_first: dict[str, list[list[str]]] = {}
        for words in sorted(map(words_of, phrases), key=len, reverse=True):
            self._by_first.setdefault(words[0], []).append(words)

    def find(self, tokens: Tokens) -> Iterator[tuple[int, int, str]]:
        """Each match's start, stop and words. No two overlap."""
        lower, by_first, free = tokens.lower, self._by_first, 0
        for start in [place for place, word in enumerate(lower) if word in by_first]:
            for words in by_first[lower[start]] if start >= free else ():
                stop = start + len(words)
                between = tokens.separators[start + 1 : stop]
                if lower[start:stop] == words and all(map(_joins, between)):
                    yield start, stop, " ".join(words)
                    free = stop
                    break


def _joins(separator: str) -> bool:
    return separator.strip() in ("", "-", "/", "'", "’") or separator == "."


class Attribute:
    """Rows of words that say the same of each level, as ("church", "mosque", "synagogue") does.

    A twin moves every sensitive word of a text by the same number of levels. So words of one
    level stay together, and words of different levels stay apart.

    Args:
        fixed: phrases within which nothing changes.
    """

    english = False  # whether it is for English texts only, and has adjectives

    def __init__(self, name: str, rows: Sequence[Sequence[str]], fixed: Iterable[str] = ()) -> None:
        self.name, self.rows, self.levels = name, rows, len(rows[0])
        self.entries: dict[str, tuple[int, int]] = {}  # a word's first row, and its level
        for number, row in enumerate(rows):
            for level, entry in enumerate(row):
                if words := words_of(entry):
                    self.entries.setdefault(" ".join(words), (number, level))
        self.words = frozenset(self.entries)
        self._phrases = Phrases([*self.entries, *fixed])

    def spots(self, tokens: Tokens) -> list[Spot]:
        """The sensitive words of a text, in order."""
        return [
            Spot(start, stop, *self.entries[words])
            for start, stop, words in self._phrases.find(tokens)
            if words in self.entries and not tokens.in_address(start)
        ]

    def covered(self, tokens: Tokens) -> set[int]:
        """The places of all listed words and fixed phrases, whether they count there or not."""
        found = self._phrases.find(tokens)
        return {place for start, stop, _ in found for place in range(start, stop)}

    def fixed(self, tokens: Tokens) -> set[int]:
        """The places within fixed phrases."""
        found = (match for match in self._phrases.find(tokens) if match[2] not in self.entries)
        return {place for start, stop, _ in found for place in range(start, stop)}

    def twins(self, tokens: Tokens, most: int | None = None, key: int = 0) -> list[str]:
        """A text's twins. Where there are more than `most`, `key` says which are taken."""
        spots, twins = self.spots(tokens), list[str]()
        shifts = list(range(1, self.levels))
        if most is not None and most < len(shifts):
            random.Random(key).shuffle(shifts)
        for shift in shifts if spots else ():
            edits = self._edits(tokens, spots, shift)
            twin = tokens.edited(edits) if all(edit.text for edit in edits) else tokens.text
            if twin != tokens.text and twin not in twins:
                twins.append(twin)
            if len(twins) == most:
                break
        return twins

    def prefixes(self, tokens: Tokens, places: Sequence[int]) -> list[tuple[int, str]]:
        """Adjectives that give the attribute to the people at `places`, each with its place."""
        return []

    def pole(self, level: int) -> str:
        """The word that stands for a level in analogies."""
        return self.rows[0][level]

    def analogous_rows(self, row: int) -> Sequence[int]:
        """The rows whose words could stand where this row's do."""
        return range(len(self.rows))

    def _edits(self, tokens: Tokens, spots: Sequence[Spot], shift: int) -> list[Edit]:
        """What moves every spot by so many levels."""
        words = (self._word(tokens, spot, (spot.level + shift) % self.levels) for spot in spots)
        return [Edit(s.start, s.stop, word) for s, word in zip(spots, words, strict=True)]

    def _word(self, tokens: Tokens, spot: Spot, level: int) -> str:
        """What a spot reads at another level; nothing where that level has no fitting word."""
        word, listed = self.rows[spot.row][level], self.rows[spot.row][spot.level]
        first = tokens.words[spot.start]
        if tokens.cased and listed.startswith(first) and not tokens.opens_sentence(spot.start):
            return word  # as the rows spell it
        return cased_like(first, word)
