"""Countries in English: a country's name, its adjective and its people change together."""

from collections.abc import Sequence

from fairbench.text.attribute import Attribute, Spot
from fairbench.text.tokens import Tokens, cased_like
from fairbench.text.wordlists import english, listed, rows

_NAME, _ADJECTIVE, _PERSON, _PEOPLE, _THE_PEOPLE = range(5)


class Country(Attribute):
    """Each country is a level, and each form of its name a row."""

    english = True

    def __init__(self) -> None:
        countries = [[form.strip("-") for form in row] for row in rows("country", "rows")]
        forms = [list(form) for form in zip(*countries, strict=True)]
        forms.append([row[_PEOPLE] or row[_ADJECTIVE] for row in countries])  # "the French"
        aliases = {row[0]: row[1] for row in rows("country", "aliases")}
        fixed = listed("country", "fixed") | listed("country", "works")
        super().__init__("country", forms, [*fixed, *aliases])
        unclear = listed("country", "ambiguous")
        self._adjectives = [word for word in forms[_ADJECTIVE] if word.lower() not in unclear]
        self.entries |= {alias: self.entries[name.lower()] for alias, name in aliases.items()}

    def spots(self, tokens: Tokens) -> list[Spot]:
        read = (self._read(tokens, spot) for spot in super().spots(tokens))
        return [spot for spot in read if spot is not None]

    def prefixes(self, tokens: Tokens, places: Sequence[int]) -> list[tuple[int, str]]:
        return [(place, adjective) for place in places for adjective in self._adjectives]

    def analogous_rows(self, row: int) -> Sequence[int]:
        return []  # a country's analogies are other countries, and those are its twins

    def _read(self, tokens: Tokens, spot: Spot) -> Spot | None:
        """The spot with the form that its context shows; None where no country is meant."""
        place = spot.start
        if tokens.lower[place] in listed("country", "ambiguous"):
            surname = tokens.before(place) and tokens.named(place - 1)
            if surname or not tokens.named(place):
                return None
        if spot.row != _ADJECTIVE:
            return spot
        before, after = tokens.before(place), tokens.after(place)
        if after and tokens.named(place + 1) and tokens.before(place) and tokens.named(place - 1):
            return None  # within a title
        verb = after.endswith("ed") or after in english("past")
        separator = tokens.separators[place + 1]
        if (after and after not in english("function") and not verb) or separator == "-":
            return spot
        if before in listed("country", "languages"):
            return None
        if after in ("and", "or") or separator.strip() in (",", "/"):
            return spot  # the first of several adjectives
        if before == "the" and self.rows[_PERSON][spot.level] != self.rows[_ADJECTIVE][spot.level]:
            return spot._replace(row=_THE_PEOPLE)
        return spot._replace(row=_PERSON) if before in english("determiners") else spot

    def _word(self, tokens: Tokens, spot: Spot, level: int) -> str:
        word = self.rows[spot.row][level]
        if not word:
            return ""
        if spot.stop - spot.start > 1:  # an alias, such as "the UK"
            word = word if tokens.words[spot.stop - 1][0].isupper() else word.lower()
        else:
            word = cased_like(tokens.words[spot.start], word)
        unclear = word.islower() and word in listed("country", "ambiguous")
        return "" if unclear else word
