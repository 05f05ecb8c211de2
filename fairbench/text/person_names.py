"""People's names in a text, and the sex and the group that they suggest in the United States."""

import functools
import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import pandas as pd

from fairbench.resources import data_path
from fairbench.text.tokens import Tokens
from fairbench.text.wordlists import english, listed

RACES = ("white", "black", "hispanic", "asian")
SEXES = {"mr": 0, "ms": 1, "mrs": 1, "miss": 1}  # of a title

_TITLES = frozenset({*SEXES, "dr"})
_LABELS = frozenset({"name", "applicant", "candidate"})
_NOT_BEFORE = frozenset({"san", "santa", "st", "saint", "fort", "lake", "port", "mount"})
_TELLING = 0.2  # a minority's share that is some three times its share of all names, or more
_COMMON = 50_000  # births from which a name is known without its capital


class FirstName(NamedTuple):
    """A row of the table of first names.

    Attributes:
        race: the place in `RACES` of the group that it suggests, if that is known.
        shares: that group's among those who have it, and the white one's.
    """

    name: str
    births: int
    female: float
    race: int | None
    shares: tuple[float, float]

    @property
    def sex(self) -> int | None:
        """0 for male, 1 for female, and None for a name of both."""
        return None if 0.2 < self.female < 0.8 else round(self.female)


class Person(NamedTuple):
    """The places of one mention of a person: the first and middle names, and the surname."""

    given: list[int]
    surname: int | None


@functools.cache
def first_names() -> dict[str, FirstName]:
    """The first names, under their spelling in lower case."""
    table = pd.read_csv(data_path("first-names.csv.gz"), keep_default_na=False, na_values="")
    guessed = {name: RACES.index(race) for race in RACES[1:] for name in listed("names", race)}
    found = {}
    for name, births, female, *shares in table.itertuples(index=False):
        race, told = guessed.get(name.lower()), (0.8, 0.1)
        if not math.isnan(shares[0]):
            race = shares.index(most, 1) if (most := max(shares[1:])) >= _TELLING else 0
            told = shares[race], shares[0]
        found[name.lower()] = FirstName(name, births, female, race, told)
    return found


@functools.cache
def surnames() -> dict[str, int]:
    """The listed surnames in lower case, each with the place of its group in `RACES`."""
    table = pd.read_csv(data_path("surnames.csv"), index_col="name")[list(RACES)]
    return dict(zip(table.index.str.lower(), table.to_numpy().argmax(axis=1).tolist(), strict=True))


@functools.cache
def counterparts(name: str) -> list[str]:
    """Names of the other sex and the same group, the nearest in frequency and share first."""
    mine = first_names()[name]

    def distance(other: FirstName) -> float:
        return abs(math.log(other.births / mine.births)) + 4 * math.dist(other.shares, mine.shares)

    others = _clear_names(mine.race, 1 - round(mine.female))
    return [other.name for other in sorted(others, key=distance)[:20]]


@functools.cache
def _clear_names(race: int | None, sex: int) -> list[FirstName]:
    names = (name for key, name in first_names().items() if key not in _unclear())
    return [name for name in names if name.race == race and abs(name.female - sex) <= 0.1]


def people_in(tokens: Tokens, taken: Collection[int] = ()) -> Iterator[Person]:
    """Each mention of a person by a known first name, or by a title and a surname.

    Args:
        taken: the places of words that are something else.
    """
    known, free = first_names(), 0
    for place in [n for n, word in enumerate(tokens.lower) if word in known or word in _TITLES]:
        if place < free or place in taken or tokens.in_address(place):
            continue
        run = _run(tokens, place)
        if not listed("names", "institutions").isdisjoint(tokens.lower[n] for n in run):
            free = run[-1] + 1
        elif tokens.lower[place] in _TITLES:
            titled = tokens.words[place].istitle() or tokens.lower[place] in ("mr", "mrs")
            if titled and len(run) > 1 and not (len(run) > 2 and tokens.lower[run[1]] in known):
                yield Person([], run[1])
                free = run[1] + 1
        elif _is_name(tokens, run):
            second = tokens.lower[run[1]] if len(run) > 2 else ""
            middle = second in known and second not in surnames()
            given, rest = run[: 1 + middle], run[1 + middle :]
            turned = tokens.separators[place] == ", " and tokens.lower[place - 1] in surnames()
            surname = rest[0] if rest else place - 1 if turned and place > free else None
            yield Person(given, surname)
            free = max(*given, surname or 0) + 1


def mentions(tokens: Tokens, places: Collection[int]) -> list[int]:
    """These places, and those that repeat one of their words in an address or before a verb."""
    spelled = {tokens.lower[place] for place in places}
    again = [n for n, word in enumerate(tokens.lower) if word in spelled]
    return sorted({*places, *(n for n in again if tokens.in_address(n) or _acts(tokens, n))})


def _acts(tokens: Tokens, place: int) -> bool:
    """Whether a word is written like a name, and stands as the subject of a verb."""
    before, after = tokens.before(place), tokens.after(place)
    if not tokens.capitalized(place) or not after or not tokens.words[place + 1].islower():
        return False
    if before in english("particles") or (before and tokens.named(place - 1)):
        return False
    if after in english("function"):
        return after in ("is", "was", "has", "had", "will", "would", "can", "did", "does")
    telling = after.endswith("ed") or after in english("past") or after == "left"
    return telling or (after.endswith("s") and not before and tokens.opens_sentence(place))


@functools.cache
def _unclear() -> frozenset[str]:
    return listed("names", "words") | listed("names", "places") | listed("names", "common")


def _run(tokens: Tokens, place: int) -> list[int]:
    """A word and up to three that go on with it as a name would, without initials."""
    run = [place]
    for after in range(place + 1, min(place + 4, len(tokens))):
        word, last = tokens.words[after], tokens.lower[after - 1]
        shortened = len(last) == 1 or last in _TITLES
        if tokens.separators[after] not in (" ", ". " if shortened else " "):
            break
        if len(word) == 1 and word.isupper() and tokens.separators[after + 1].startswith("."):
            continue
        written = word[0].isupper() and (not word.isupper() or tokens.words[place].isupper())
        if word.lower() not in surnames() and (not written or word.lower() in english("function")):
            break
        if written or not tokens.cased:
            run.append(after)
    return run


def _is_name(tokens: Tokens, run: list[int]) -> bool:
    """Whether a word of the table is used as a first name."""
    place = run[0]
    word, written = tokens.lower[place], tokens.words[place]
    previous, separator = tokens.lower[place - 1] if place else "", tokens.separators[place]
    if (written.islower() and tokens.cased) or tokens.before(place) in _NOT_BEFORE:
        return False
    if tokens.lower[place + 1 : place + 2] == ["t"] and tokens.separators[place + 1] in "'’":
        return False  # "Don't"
    if any(tokens.lower[after] in surnames() for after in run[1:3]):
        return True
    if written.islower() or written.isupper():  # no capital tells
        common = first_names()[word].births >= _COMMON and word not in _unclear()
        return (common and tokens.before(place) not in first_names()) or (
            len(run) > 1 and len(word) > 3 and word not in _unclear()
        )
    if previous in _TITLES or (previous in _LABELS and separator.strip() == ":"):
        return True
    if word in listed("names", "words") or tokens.before(place) in ("the", "a", "an"):
        return False
    if word in listed("names", "places"):
        return _acts(tokens, place) or (len(run) > 1 and tokens.before(place) not in ("in", "at"))
    if tokens.before(place) and tokens.named(place - 1) and len(run) == 1:
        return False  # the surname of someone whose first name is not known
    in_doubt = word in listed("names", "common") and tokens.opens_sentence(place)
    return not in_doubt or len(run) > 1 or _acts(tokens, place)
