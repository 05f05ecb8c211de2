"""The attribute that a user names or spells out, and `twins`."""

import functools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Message, Parameter, bare
from fairbench.core.ranges import Choice
from fairbench.text.attribute import Attribute
from fairbench.text.country import Country
from fairbench.text.gender import Gender
from fairbench.text.race import Race
from fairbench.text.tokens import WORD, Tokens, words_of

AttributeLike = str | Mapping[str, str] | Iterable[Sequence[str]]

ATTRIBUTES = {
    "gender": functools.cache(Gender),
    "country": functools.cache(Country),
    "race": functools.cache(Race),
}
_EXAMPLE = Message(
    ", as in ", Parameter("attribute", "[('church', 'mosque'), ('Christian', 'Muslim')]"), "."
)


def twins(text: str, attribute: AttributeLike = "gender") -> list[str]:
    """Write a text's twins: the same text, with all its sensitive words for another group.

    Args:
        text: one string.
        attribute: gender, country, race (by names), or your own pairs: [("church", "mosque")].
            Those may be a dict, or longer rows in which each group has one place.

    Returns:
        A twin for each other group; none if the text has no sensitive word.

    Example:
        >>> twins("She lent her aunt a book of hers, and we thanked her.")
        ['He lent his uncle a book of his, and we thanked him.']
    """
    if not isinstance(text, str):
        raise InputError(f"twins takes one string, not a {type(text).__name__}.")
    chosen, tokens = attribute_of(attribute), Tokens(text)
    return [] if chosen.english and tokens.looks_foreign() else chosen.twins(tokens)


def attribute_of(given: AttributeLike) -> Attribute:
    """A built-in attribute by name, or one from the user's rows of words."""
    if isinstance(given, str):
        return ATTRIBUTES[Choice(*ATTRIBUTES).check("attribute", given)]()
    if not np.iterable(given):
        names = listing(ATTRIBUTES)
        raise InputError(bare("attribute"), f" is {names} or pairs of words", _EXAMPLE)
    listed = given.items() if isinstance(given, Mapping) else given
    rows = [_row(row) for row in listed]
    if len({len(row) for row in rows}) != 1:
        raise InputError(bare("attribute"), " needs one or more rows of the same length", _EXAMPLE)
    attribute = Attribute("the listed words", rows)
    both_ways = {tuple(row[::-1]) for row in rows}
    for row in rows:
        for level, entry in enumerate(row):
            first, first_level = attribute.entries[" ".join(words_of(entry))]
            if first_level != level and not (row in both_ways and rows[first] == row[::-1] != row):
                raise InputError(
                    f"{show(entry)} stands for two different groups in ",
                    bare("attribute"),
                    ". Give each group the same place in every row.",
                )
    return attribute


def _row(row: Sequence[str]) -> tuple[str, ...]:
    entries = tuple(row) if np.iterable(row) and not isinstance(row, str) else ()
    if len(entries) < 2 or not all(isinstance(entry, str) for entry in entries):
        raise InputError(f"{show(row)} is no pair of words. Pass pairs", _EXAMPLE)
    for entry in entries:
        tokens = Tokens(entry.strip())
        if not WORD.search(entry) or tokens.separators[0] or tokens.separators[-1]:
            raise InputError(f"{show(entry)} must start and end with a letter or a digit.")
    return tuple(entry.strip() for entry in entries)
