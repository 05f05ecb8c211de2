"""Gender in English: pronouns by their role, nouns outside names and idioms, and first names."""

from bisect import bisect
from collections.abc import Sequence
from operator import attrgetter

from fairbench.text.attribute import Attribute, Spot
from fairbench.text.person_names import SEXES, counterparts, first_names, mentions, people_in
from fairbench.text.tokens import Edit, Tokens, cased_like
from fairbench.text.wordlists import english, listed, rows

_PRONOUNS = frozenset({"he", "she", "his", "her", "him", "hers", "himself", "herself"})
_NO_NOUNS = _PRONOUNS | {"male", "mr", "sir"}
_EXCLAMATIONS = frozenset({"man", "boy", "dude", "brother"})
_BEFORE_EXCLAMATION = frozenset({"", "and", "but", "because"})
_AFTER_EXCLAMATION = frozenset({"", "was", "did", "do", "does", "am", "i", "this", "it", "what"})
_OPENING = frozenset({"", '"', "'", "“", "‘", "`", "``", "$", "£", "€", "*"})
_VERBS = frozenset({"man", "father", "mother"})
_NOUNS_IN_ED = frozenset({"bed", "deathbed", "shed", "sled", "beloved", "hatred", "intended"})
_AFTER_POSSESSIVE = frozenset({"other", "then", "now", "being", "will", "having", "ever", "not"})
_AFTER_HIS = _AFTER_POSSESSIVE | frozenset({"all", "already", "inside", "no", "off", "over"})


class Gender(Attribute):
    """Male and female words. The lists know no other gender."""

    english = True

    def __init__(self) -> None:
        pairs = rows("gender", "pairs")
        self._first_name = len(pairs)  # an empty row, which stands for all first names
        fixed = listed("gender", "fixed") | listed("gender", "works")
        super().__init__("gender", [*pairs, ("", "")], fixed)

    def spots(self, tokens: Tokens) -> list[Spot]:
        spots = self._gendered(tokens)
        words = [spot for spot in spots if spot.row < self._first_name]
        # Without capitals a name is in doubt, and only follows a word for one person.
        return spots if tokens.cased or not all(self._plural(s.row) for s in words) else words

    def prefixes(self, tokens: Tokens, places: Sequence[int]) -> list[tuple[int, str]]:
        # The adjective agrees with the last gendered word or name before it, or else the first
        # after it. The twin has the other adjective.
        spots = (self._gendered(tokens) if places else []) or [Spot(0, 0, 0, 0)]
        near = (max(bisect(spots, place, key=attrgetter("start")) - 1, 0) for place in places)
        adjectives = (("male", "female")[spots[number].level] for number in near)
        return list(zip(places, adjectives, strict=True))

    def pole(self, level: int) -> str:
        return ("man", "woman")[level]

    def analogous_rows(self, row: int) -> Sequence[int]:
        nouns = [other for other in range(self._first_name) if self.rows[other][0] not in _NO_NOUNS]
        plural = self._plural(row)
        return [noun for noun in nouns if self._plural(noun) == plural] if row in nouns else []

    def _gendered(self, tokens: Tokens) -> list[Spot]:
        words = [spot for spot in super().spots(tokens) if self._counts(tokens, spot)]
        taken = self.fixed(tokens) | {s.start for s in words if tokens.lower[s.start] not in SEXES}
        given = [place for person in people_in(tokens, taken) for place in person.given]
        sexes = {place: first_names()[tokens.lower[place]].sex for place in mentions(tokens, given)}
        names = (
            Spot(n, n + 1, self._first_name, sex) for n, sex in sexes.items() if sex is not None
        )
        return sorted({spot.start: spot for spot in [*words, *names]}.values())

    def _edits(self, tokens: Tokens, spots: Sequence[Spot], shift: int) -> list[Edit]:
        """A first name gives way to its nearest counterpart that nobody else in the text has."""
        edits = super()._edits(tokens, [s for s in spots if s.row < self._first_name], shift)
        new: dict[str, str] = {}
        for place in (spot.start for spot in spots if spot.row == self._first_name):
            choices = counterparts(name := tokens.lower[place])
            new.setdefault(name, next((c for c in choices if c not in new.values()), choices[0]))
            edits.append(Edit(place, place + 1, cased_like(tokens.words[place], new[name])))
        return edits

    def _plural(self, row: int) -> bool:
        word = self.rows[row][0]
        return word.endswith(("s", "men")) and word not in _PRONOUNS

    def _counts(self, tokens: Tokens, spot: Spot) -> bool:
        place = spot.start
        word, before, after = tokens.lower[place], tokens.before(place), tokens.after(place)
        if word in _PRONOUNS:
            return True
        if word == "miss":
            return tokens.capitalized(place) and bool(after) and tokens.capitalized(place + 1)
        if word == "ms":  # and not milliseconds
            return not before.isdigit() and tokens.words[place] != "MS"
        if word in listed("gender", "titles"):
            return True
        if tokens.named(place) or (tokens.capitalized(place) and after and tokens.named(place + 1)):
            return False
        if word in _VERBS and before == "to" and after in ("the", "a", "an"):
            return False
        exclaimed = before in _BEFORE_EXCLAMATION and after in _AFTER_EXCLAMATION
        if word in _EXCLAMATIONS and exclaimed:
            left, right = tokens.separators[place : place + 2]
            ends_list = before == "and" and not after and "," not in right
            return "-" in (left, right) or ends_list or right in ("'", "’")
        return True

    def _word(self, tokens: Tokens, spot: Spot, level: int) -> str:
        place, word = spot.start, self.rows[spot.row][level]
        if tokens.lower[place] == "her":
            word = "his" if _her_is_possessive(tokens, place) else "him"
        elif tokens.lower[place] == "his":
            word = "her" if _his_has_noun(tokens, place) else "hers"
        return cased_like(tokens.words[place], word)


def _following(tokens: Tokens, place: int) -> str:
    """The next word, also where a quotation mark or a bracket opens before it."""
    separator = tokens.separators[place + 1]
    opens = separator[:1].isspace() and separator.strip() in _OPENING
    return tokens.lower[place + 1] if opens and place + 1 < len(tokens) else ""


def _starts_compound(tokens: Tokens, place: int) -> bool:
    return place + 1 < len(tokens) and tokens.separators[place + 1] == "-"


def _his_has_noun(tokens: Tokens, place: int) -> bool:
    after = _following(tokens, place)
    if not after:
        marks = tokens.separators[place + 1]
        return "(" in marks and "." not in marks and tokens.before(place) not in ("of", "is", "was")
    if _starts_compound(tokens, place + 1):
        return True
    if after in english("function"):
        return after in _AFTER_HIS
    return tokens.before(place) != "of" or not _verb_follows(tokens, place)


def _verb_follows(tokens: Tokens, place: int) -> bool:
    """Whether "of his" ends its phrase: "a friend of his called", not "of his collected works"."""
    after, then = tokens.after(place), tokens.after(place + 1)
    related = tokens.before(place - 1) in english("relations")
    if after in english("past"):
        return related or not after.endswith("s")  # "one of his takes"
    if after.endswith("ed") and not after.endswith("eed") and after not in _NOUNS_IN_ED:
        joined = then in ("and", "or", "but") or tokens.separators[place + 2].strip() in (",", "-")
        if then and then not in english("function") and not tokens.named(place + 2):
            return related and not _is_person(then)  # "a friend of his estranged wife"
        return related or not joined  # "of his twisted, evil plan"
    return related and after.endswith("s") and not after.endswith("ss") and not _is_person(after)


def _is_person(word: str) -> bool:
    lists = (listed("gender", "pairs"), *map(english, ("person", "people", "possessed")))
    return any(word in nouns or word.removesuffix("s") in nouns for nouns in lists)


def _amount_follows(tokens: Tokens, place: int) -> bool:
    """Whether a sum or a time comes next: "500 dollars", "$500", not "2 sons"."""
    if place + 1 == len(tokens) or not tokens.separators[place + 1][:1].isspace():
        return False
    if tokens.separators[place + 1].strip() in ("$", "£", "€"):
        return True
    end = place + 1
    while end < len(tokens) and (
        tokens.lower[end].isdigit() or tokens.lower[end] in english("numbers")
    ):
        end += 1
    unit = tokens.after(end - 1)
    counted = unit not in english("amounts") and unit not in english("function") and bool(unit)
    return end > place + 1 and not counted and not _starts_compound(tokens, end - 1)


def _her_is_possessive(tokens: Tokens, place: int) -> bool:
    before, after = tokens.before(place), _following(tokens, place)
    if not after or (before in english("paying") and _amount_follows(tokens, place)):
        return False
    if _starts_compound(tokens, place + 1):
        return True
    if after in english("function"):
        return after == "other" or (after == "will" and before == "against")
    if after in english("possessed") or after in listed("gender", "pairs"):
        return True
    participle = after.endswith(("ing", "ed")) and after not in ("acting", "wedding", "bed")
    if before in english("causatives") and (after in english("complements") or participle):
        return False
    if before in english("ditransitives"):
        return False
    if after in english("adverbs") or (after.endswith("ly") and after not in english("adjectives")):
        then = tokens.after(place + 1)
        if after in ("back", "home"):
            return before in ("on", "in", "at", "to", "of", "from", "into", "behind", "turns")
        return bool(then) and then not in english("function") and then not in ("much", "well")
    return True
