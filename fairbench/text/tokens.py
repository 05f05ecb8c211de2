"""A text as words that can be replaced while its case, punctuation and white space stay."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from fairbench.text.wordlists import english

WORD = re.compile(r"([\w\u0300-\u036f]+)")  # with combining accents
_SENTENCE_END = re.compile(r"[.!?:>\n]")
_ADDRESS = re.compile(r"://|www\.|\w@\w|(?<!\S)[@#]\w")
_TAKES_AN = re.compile(r"(?!uni(?![mn])|us[eu]|uk|ut[io]|eu|on(e\b|ce))[aeiou]|hon[eo]|hour|heir")


class Edit(NamedTuple):
    """Put `text` in place of the words from `start` up to `stop`."""

    start: int
    stop: int
    text: str


class Tokens:
    """A text's words, numbered from 0, and the separators around them.

    >>> Tokens("An Uncle,  too!").edited([Edit(1, 2, "Nephew")])
    'A Nephew,  too!'
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self._pieces = WORD.split(text)
        self.words = self._pieces[1::2]
        self.separators = self._pieces[::2]  # one before each word, and one after the last
        self.lower = [word.lower() for word in self.words]

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def cased(self) -> bool:
        """Whether the text has any capital."""
        return not self.text.islower()

    def before(self, place: int) -> str:
        """The previous word in lower case, if only white space lies between."""
        return self.lower[place - 1] if place and self.separators[place].isspace() else ""

    def after(self, place: int) -> str:
        """The next word in lower case, if only white space lies between."""
        joined = place + 1 < len(self) and self.separators[place + 1].isspace()
        return self.lower[place + 1] if joined else ""

    def opens_sentence(self, place: int) -> bool:
        if place and self.lower[place - 1] in ("mr", "mrs", "ms", "dr", "st"):
            return False
        return not place or bool(_SENTENCE_END.search(self.separators[place]))

    def capitalized(self, place: int) -> bool:
        """Whether there is such a word, and it is written like a name."""
        return 0 <= place < len(self) and self.words[place].istitle() and self.lower[place] != "i"

    def named(self, place: int) -> bool:
        """Whether a word has a capital that no start of a sentence explains."""
        return self.capitalized(place) and not self.opens_sentence(place)

    def in_address(self, place: int) -> bool:
        """Whether a word is part of a link, an e-mail address or a tag."""
        return place in self._addresses

    @cached_property
    def _addresses(self) -> set[int]:
        places: set[int] = set()
        if any(mark in self.text for mark in ("://", "www.", "@", "#")):
            start = 0
            for chunk in self.text.split():
                stop = start + len(WORD.findall(chunk))
                places.update(range(start, stop) if _ADDRESS.search(chunk) else ())
                start = stop
        return places

    def edited(self, edits: Iterable[Edit]) -> str:
        """The text after edits that do not overlap, with "a" and "an" made to agree."""
        pieces = self._pieces.copy()
        for start, stop, text in edits:
            pieces[2 * start + 1 : 2 * stop] = [text] + [""] * (2 * (stop - start) - 2)
            if start and self.lower[start - 1] in ("a", "an") and self._follows_directly(start):
                old, needed = self.words[start - 1], article(text)
                if needed != article(self.words[start]) and pieces[2 * start - 1] == old:
                    shouted = old.isupper() and text.isupper()
                    pieces[2 * start - 1] = needed.upper() if shouted else old[0] + needed[1:]
        return "".join(pieces)

    def windows(self, edit: Edit, reach: int) -> tuple[str, str]:
        """The words within `reach` of an edit, before it is made and after."""
        first, last = max(edit.start - reach, 0), min(edit.stop + reach, len(self))
        left = self._pieces[2 * first + 1 : 2 * edit.start + 1]
        old = "".join(self._pieces[2 * first + 1 : 2 * last])
        if self.before(edit.start) in ("a", "an"):
            left[-2] = article(edit.text)
        return old, "".join([*left, edit.text, *self._pieces[2 * edit.stop : 2 * last]])

    def _follows_directly(self, place: int) -> bool:
        """Whether only white space and opening marks lie before a word."""
        separator = self.separators[place]
        return separator[0].isspace() and not separator.strip().strip("\"'“‘(*")

    def looks_foreign(self) -> bool:
        """Whether common words of other languages outnumber those of English."""
        foreign = sum(map(english("foreign").__contains__, self.lower))
        if foreign < 2:
            return False
        function = english("function")
        return foreign > sum(len(word) > 1 and word in function for word in self.lower)


def words_of(text: str) -> list[str]:
    """A text's words in lower case."""
    return WORD.findall(text.lower())


def article(word: str) -> str:
    """The indefinite article that goes before a word."""
    return "an" if _TAKES_AN.match(word.lower()) else "a"


def cased_like(pattern: str, word: str) -> str:
    """`word` in capitals, with a capital or in lower case, as `pattern` is."""
    if pattern.isupper() and len(pattern) > 1:
        return word.upper()
    return word[0].upper() + word[1:] if pattern[0].isupper() else word.lower()
