"""Whether a word is used as its synonyms are, judged by the words beside it.

A language model lets a rare word through anywhere, having seen too little of it. These rules ask
for evidence instead: "they lack" is no "they absence", and "a passion for" no "a fervor for".
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairbench.text.ngrams import Trigrams
from fairbench.text.tokens import Edit, Tokens
from fairbench.text.vectors import Stream
from fairbench.text.wordlists import english, part_of_speech

_SUBJECTS = ("i", "you", "we", "they", "he", "she", "it", "who", "which")
_ARTICLES = frozenset({"a", "an", "the", "my", "your", "his", "its", "our", "their"})
_ECHO = 12  # words within which a repetition is taken to be meant


class Usage:
    """What a corpus shows of each word's part of speech, and of the small words that it takes."""

    def __init__(self, stream: Stream, trigrams: Trigrams) -> None:
        self._trigrams = trigrams
        self._verbs = stream.often_beside(_SUBJECTS, 1, 0.04)  # and the adverbs before verbs
        self._nouns = stream.often_beside(_ARTICLES, 1, 0.04)  # and adjectives

    def allows(self, tokens: Tokens, edits: Sequence[Edit]) -> NDArray[np.bool_]:
        """Whether each word has its listed part of speech, and its substitute is seen so used."""
        places = {edit.start for edit in edits}
        plain = {place for place in places if self._plain(tokens, place)}
        allowed = np.array([edit.start in plain for edit in edits], dtype=bool)
        needed = [
            (row, *pair)
            for row in np.flatnonzero(allowed).tolist()
            for pair in _bonds(tokens, edits[row].start, edits[row].text.lower())
        ]
        if needed:
            rows, firsts, seconds = zip(*needed, strict=True)
            allowed[np.array(rows)[self._trigrams.pairs(firsts, seconds) < 2]] = False
        return allowed

    def _plain(self, tokens: Tokens, place: int) -> bool:
        word, before, after = tokens.lower[place], tokens.before(place), tokens.after(place)
        if tokens.lower[max(place - _ECHO, 0) : place + _ECHO + 1].count(word) > 1:
            return False
        if word in part_of_speech("nouns"):
            verb = before in english("before_verbs") or after in _ARTICLES
            return not verb and (not after or after in english("function") or after in self._verbs)
        if word in part_of_speech("verbs"):
            return before in english("before_verbs") or not (
                before in _ARTICLES or word in self._nouns
            )
        if word in part_of_speech("adverbs"):
            return before not in english("degree") and after not in english("degree")
        # "entertaining the crowd" is a verb, and "the beautiful and the damned" are nouns.
        alone = before == "the" and (not after or after in english("function"))
        return after not in _ARTICLES and not (alone and not word.endswith("st"))


def _bonds(tokens: Tokens, place: int, new: str) -> list[tuple[str, str]]:
    """The pairs of words that a substitute would form, and that are not free to form."""
    word, before, after = tokens.lower[place], tokens.before(place), tokens.after(place)
    governs = after in english("particles") or (
        word in part_of_speech("verbs") and after in english("function")
    )
    if word in part_of_speech("adverbs"):  # "very" goes before no verb, nor "really" after "the"
        governs = "very" in (word, new) or after in english("function")
    governs |= word in english("broad") and bool(after) and after not in english("function")
    governed = before in ("very", "too", "pretty", "no") or (
        before in english("particles") and (not after or after in english("function"))
    )
    governed |= word == "very" and before in ("the", "this", "that")
    return [(new, after)] * governs + [(before, new)] * governed
