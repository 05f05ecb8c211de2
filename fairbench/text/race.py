"""Race, as far as a name suggests it in the United States."""

import zlib
from collections.abc import Sequence

from fairbench.text.attribute import Attribute, Spot
from fairbench.text.person_names import (
    RACES,
    SEXES,
    Person,
    first_names,
    mentions,
    people_in,
    surnames,
)
from fairbench.text.tokens import Edit, Tokens, cased_like
from fairbench.text.wordlists import rows


class Race(Attribute):
    """A twin gives each person a first name and a surname of another group, and keeps their sex.

    The new names are those of a correspondence test. Someone whose name suggests no group counts
    as of the last, and so is tried at the other three.
    """

    def __init__(self) -> None:
        super().__init__("race", [[""] * len(RACES)])
        self._applicants = [rows("applicants", race, "correspondence.toml") for race in RACES]

    def spots(self, tokens: Tokens) -> list[Spot]:
        return [Spot(place, place + 1, 0, 0) for place in self._renamed(tokens, 1)]

    def covered(self, tokens: Tokens) -> set[int]:
        return set(self._renamed(tokens, 1))

    def analogous_rows(self, row: int) -> Sequence[int]:
        return []

    def _edits(self, tokens: Tokens, spots: Sequence[Spot], shift: int) -> list[Edit]:
        renamed = self._renamed(tokens, shift).items()
        return [Edit(n, n + 1, cased_like(tokens.words[n], name)) for n, name in renamed]

    def _renamed(self, tokens: Tokens, shift: int) -> dict[int, str]:
        """The new word for each place of a name. The same name always gets the same one."""
        new: dict[str, str] = {}
        places, levels = list[int](), dict[str, int]()
        # Full names first, so that "Mr. Lee" and "Ann" follow "Ann Lee".
        for person in sorted(people_in(tokens), key=lambda p: not p.given or p.surname is None):
            parts = [(place, 2 - _sex(tokens, place)) for place in person.given]
            parts += [] if person.surname is None else [(person.surname, 0)]
            spelled = [tokens.lower[place] for place, _ in parts]
            level = next((levels[w] for w in spelled if w in levels), _race(tokens, person))
            others = self._applicants[(level + shift) % len(RACES)]
            start = zlib.crc32(spelled[-1].encode()) % len(others)
            for (place, part), word in zip(parts, spelled, strict=True):
                choices = [row[part] for row in others[start:] + others[:start]]
                unused = (name for name in choices if name not in new.values())
                new.setdefault(word, next(unused, choices[0]))
                levels.setdefault(word, level)
                places.append(place)
        return {place: new[tokens.lower[place]] for place in mentions(tokens, places)}


def _sex(tokens: Tokens, place: int) -> int:
    """A first name's own, or for a name of both sexes that of the text's first pronoun or title."""
    name = first_names()[tokens.lower[place]]
    if name.sex is not None:
        return name.sex
    telling = SEXES | {"he": 0, "his": 0, "she": 1, "her": 1}
    return next((telling[word] for word in tokens.lower if word in telling), round(name.female))


def _race(tokens: Tokens, person: Person) -> int:
    """The group of the first name if that is a minority's, and otherwise of a listed surname."""
    first = first_names()[tokens.lower[person.given[0]]].race if person.given else None
    last = None if person.surname is None else surnames().get(tokens.lower[person.surname])
    return next((race for race in (first or None, last, first) if race is not None), len(RACES) - 1)
