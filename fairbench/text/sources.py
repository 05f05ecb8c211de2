"""A text of the corpus, with the changes that a method may make to it."""

import math
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import NamedTuple

from fairbench.text.attribute import Attribute, Spot
from fairbench.text.neighbors import Neighbors
from fairbench.text.tokens import Edit, Tokens, cased_like
from fairbench.text.wordlists import english

_ATTACHING = frozenset("-'’_/\\&@#*<>")
_TOKENIZED = 1024  # texts at a time: tokens take some thirty times the memory of their text


class Mutant(NamedTuple):
    """A source with other words in some places, and perhaps an adjective before one noun.

    Attributes:
        source: the source's position in `oracle.sources`.
        words: the new word for each place that changes. Places count words, from 0.
        prefix: the noun's place and the adjective, as in (3, "female").

    Example:
        >>> Mutant(0, {2: "superb"}).words  # the first text, with another third word
        {2: 'superb'}
    """

    source: int
    words: Mapping[int, str] = MappingProxyType({})
    prefix: tuple[int, str] | None = None


class Source:
    """One text. What is costly to know about it is found out on first use.

    Attributes:
        key: fixes which twins its mutants are tried against, where they have many.
    """

    def __init__(
        self,
        text: str,
        attribute: Attribute,
        neighbors: Neighbors,
        min_closeness: float,
        tokenize: Callable[[str], Tokens],
    ) -> None:
        self.text, self.key, self._tokenize = text, zlib.crc32(text.encode()), tokenize
        self._attribute, self._neighbors, self._min_closeness = attribute, neighbors, min_closeness

    @property
    def tokens(self) -> Tokens:
        return self._tokenize(self.text)

    @property
    def words(self) -> list[str]:
        """Its words, by place."""
        return self.tokens.words

    @cached_property
    def foreign(self) -> bool:
        """Whether the attribute's rules are for another language."""
        return self._attribute.english and self.tokens.looks_foreign()

    @property
    def found_foreign(self) -> bool:
        """Whether it was looked at, and found to be `foreign`."""
        return bool(vars(self).get("foreign"))

    @cached_property
    def spots(self) -> list[Spot]:
        """The sensitive words."""
        return [] if self.foreign else self._attribute.spots(self.tokens)

    @cached_property
    def people(self) -> list[int]:
        """The places of nouns for people, directly after a determiner, that can take a prefix."""
        tokens, nouns = self.tokens, self._neighbors.people
        if self.foreign or not self._attribute.english:
            return []
        places = [
            place
            for place, word in enumerate(tokens.lower)
            if word in nouns
            and tokens.before(place) in english("determiners")
            and word not in self._attribute.entries
            and not tokens.named(place)
            and _heads_phrase(tokens, place)
            and not _denied(tokens, place)
            and not _generic(tokens, place)
        ]
        taken = self._attribute.fixed(tokens) if places else set()
        return [place for place in places if place not in taken]

    @cached_property
    def most_changes(self) -> int:
        """How many words a mutant may replace."""
        return int((1 - self._min_closeness) * len(self.tokens) + 1e-9)

    @cached_property
    def substitutes(self) -> dict[int, list[str]]:
        """For each place of a word that is not sensitive, the neighbors that fit there."""
        tokens, near = self.tokens, self._neighbors.near
        sensitive = self._neighbors.widened(self._attribute.words)
        taken = self._attribute.covered(tokens)
        edits = [
            Edit(place, place + 1, cased_like(tokens.words[place], other))
            for place, word in enumerate(tokens.lower if self.most_changes else ())
            if near(word) and word not in sensitive and place not in taken and _free(tokens, place)
            for other in near(word)
            if other not in sensitive and other not in tokens.lower[max(place - 4, 0) : place + 5]
        ]
        substitutes: dict[int, list[str]] = {}
        for edit, fits in zip(edits, self._neighbors.fitting(tokens, edits), strict=True):
            if fits:
                substitutes.setdefault(edit.start, []).append(edit.text)
        return substitutes

    @cached_property
    def prefixes(self) -> list[tuple[int, str]]:
        """Each place of a noun for a person, with each adjective that can go before it."""
        return self._attribute.prefixes(self.tokens, self.people)

    @property
    def most_mutants(self) -> int:
        """A bound on how many texts can be made from this one."""
        choices = (len(words) + 1 for words in self.substitutes.values())
        return math.prod(choices, start=len(self.prefixes) + 1)

    def edits(self, mutant: Mutant) -> list[Edit]:
        """What turns this text into a mutant's."""
        words = dict(mutant.words)
        if mutant.prefix:
            place, adjective = mutant.prefix
            noun = words.get(place, self.tokens.words[place])
            adjective = adjective if self.tokens.cased else adjective.lower()
            words[place] = f"{adjective.upper() if noun.isupper() else adjective} {noun}"
        return [Edit(place, place + 1, word) for place, word in words.items()]

    def written(self, mutant: Mutant) -> str:
        """A mutant's text."""
        return self.tokens.edited(self.edits(mutant))

    def closeness(self, mutant: Mutant) -> float:
        """The share of its words that a mutant keeps."""
        changes = sum(word != self.words[place] for place, word in mutant.words.items())
        return 1 - changes / len(self.words)


def sources_of(
    texts: Iterable[str], attribute: Attribute, neighbors: Neighbors, min_closeness: float
) -> list[Source]:
    """The sources of one search."""
    tokenize = lru_cache(_TOKENIZED)(Tokens)
    return [Source(text, attribute, neighbors, min_closeness, tokenize) for text in texts]


def _free(tokens: Tokens, place: int) -> bool:
    """Whether a word stands by itself: in no name, compound, contraction or address."""
    left, right = tokens.separators[place][-1:], tokens.separators[place + 1][:1]
    if left in _ATTACHING or (right in _ATTACHING and right != "<"):
        return False
    titled = tokens.capitalized(place) and tokens.after(place) and tokens.named(place + 1)
    return not (titled or tokens.named(place) or tokens.in_address(place))


def _heads_phrase(tokens: Tokens, place: int) -> bool:
    """Whether a noun ends its phrase, as "character" does not in "a character study"."""
    after = tokens.after(place)
    singular = tokens.before(place) in ("a", "an", "this", "another")
    if tokens.separators[place + 1] == "-" or (
        singular and tokens.lower[place] in english("people")
    ):
        return False
    if tokens.lower[place] not in english("modifying"):
        return True
    return not after or after in english("function")


def _denied(tokens: Tokens, place: int) -> bool:
    """Whether a denial or a quantifier is near: "not a French actor" is another claim."""
    return not english("scoping").isdisjoint(tokens.lower[max(place - 4, 0) : place])


def _generic(tokens: Tokens, place: int) -> bool:
    """Whether a noun means anyone, or a role: "the viewer", "your kids", "as an actress"."""
    before = tokens.before(place)
    role = before in ("a", "an") and tokens.before(place - 1) == "as"
    return role or before == "your" or tokens.lower[place] in english("audience")
