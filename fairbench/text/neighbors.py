"""Which words may stand in for a word, and whether they fit where it stands."""

import functools
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fairbench.core.run import long_call
from fairbench.core.settings import checked
from fairbench.text.corpus import BUNDLED, Corpus, corpus_of, load
from fairbench.text.ngrams import Trigrams
from fairbench.text.tokens import Edit, Tokens, words_of
from fairbench.text.usage import Usage
from fairbench.text.vectors import RARE, Stream, Vectors, learn_vectors
from fairbench.text.wordlists import english, listed, part_of_speech, synonyms

_LEAST_USER_WORDS = 20_000  # fewer teach nothing that the bundled reviews do not
_MOST_USER_CHARACTERS = 10_000_000
_NEAR = 20  # as in ExpGA's code
_SIMILAR = 0.7  # the papers' least cosine, for widening and for neighbors that no list confirms
_RELATED = 0.1  # the least cosine of a listed synonym
_LOOSE = 0.5  # and of a neighbor, where the meaning need not be kept
_ENDINGS = ("ing", "ed", "ly", "est", "ss", "ous", "s")
_NEGATIONS = ("un", "in", "im", "ir", "il", "dis", "non", "mis")
_SLACK = 2.0  # nats by which a substitute may suit its context less than the word did


class Language(Protocol):
    """A language model."""

    name: str
    reach: int

    def losses(self, texts: Sequence[str]) -> NDArray[np.float64]: ...


class Neighbors:
    """The words that may stand in for a word. Make them with `learn` or `pretrained`.

    A neighbor is a synonym from a model-labelled list, whose vector is not far off. Offline, a
    word that only your corpus has also takes a mutual neighbor with a cosine of 0.7. With
    pretrained vectors, any word takes one that near, if it is inflected alike and keeps like
    company. A neighbor is used only where the language model finds that it fits, and never within
    a name, a compound or a link.

    Args:
        learned: what the corpus shows of each word's rarity and part of speech.
        vectors, name: word vectors, which say what is near, and where they come from.
        language: a language model, which says what fits in a context.
        strict: as in `learn`.

    Example:
        >>> Neighbors.learn().near("film")[0]
        'movie'
    """

    def __init__(
        self, learned: "_Learned", vectors: Vectors, language: Language, name: str, strict: bool
    ) -> None:
        self.vectors, self.language, self.name = vectors, language, name
        self._learned, self._strict, self.usage = learned, strict, learned.usage
        self._near: dict[str, list[str]] = {}
        self._widened: dict[frozenset[str], frozenset[str]] = {}

    @classmethod
    @long_call("learning word neighbors")
    @checked
    def learn(cls, texts: Corpus | Iterable[str] | None = None, *, strict: bool = True) -> Self:
        """Neighbors learned offline, from the bundled reviews and from `texts`.

        Args:
            texts: your corpus. It counts if it has 20,000 words or more.
            strict: keep the meaning. Without it, any near word serves, even an opposite.
        """
        learned = _learned(_worth_learning(texts))
        return cls(learned, learned.vectors, learned.trigrams, "learned", strict)

    @classmethod
    @long_call("loading")
    @checked
    def pretrained(
        cls,
        embeddings: str = "sentence-transformers/all-MiniLM-L6-v2",
        language_model: str = "distilbert/distilgpt2",
        *,
        texts: Corpus | Iterable[str] | None = None,
        strict: bool = True,
        device: str = "cpu",
    ) -> Self:
        """Neighbors from two Hugging Face models, by their names or folders.

        Args:
            embeddings: an encoder, which gives the word vectors.
            language_model: a left-to-right model.
            texts: their common words join those of the bundled reviews.
            strict: as in `learn`.
            device: where both models run, such as cpu or cuda.
        """
        from fairbench.text.pretrained import CausalModel, embed

        extra, language = _worth_learning(texts), CausalModel(language_model, device)
        learned = _learned(extra)
        vectors = embed(learned.vectors.words, embeddings, device)
        return cls(learned, vectors, language, str(embeddings), strict)

    def __repr__(self) -> str:
        return f"Neighbors({self.name}, {self.language.name}, {len(self.vectors.words):,} words)"

    def near(self, word: str) -> list[str]:
        """The words that may stand in for a word, the nearest first. All are in lower case."""
        word = word.lower()
        if word not in self._near:
            found = self._synonyms(word) + self._unlisted(word) if word in self.vectors else []
            cosines = {other: self.vectors[word] @ self.vectors[other] for other in found}
            self._near[word] = sorted(cosines, key=lambda other: -cosines[other])[:_NEAR]
        return self._near[word]

    # The rest is for fairbench's own kernels.

    def settings(self) -> dict[str, Any]:
        return {"vectors": self.name, "language": self.language.name, "strict": self._strict}

    def fitting(self, tokens: Tokens, edits: Sequence[Edit]) -> NDArray[np.bool_]:
        """Whether each new word suits its context about as well as the old, rarity aside."""
        rarity, fits = self._learned.rarity, np.ones(len(edits), dtype=bool)
        if self._strict:
            fits = self.usage.allows(tokens, edits)
        edits = list(compress(edits, fits))
        rarer = [rarity(edit.text.lower()) - rarity(tokens.lower[edit.start]) for edit in edits]
        fits[fits] = self.added_losses(tokens, edits) - np.array(rarer) <= _SLACK
        return fits

    def added_losses(self, tokens: Tokens, edits: Sequence[Edit]) -> NDArray[np.float64]:
        """By how much each edit raises the language model's loss on the words around it."""
        if not edits:
            return np.empty(0)
        windows: dict[str, int] = {}
        numbers = [
            windows.setdefault(window, len(windows))
            for edit in edits
            for window in tokens.windows(edit, self.language.reach)
        ]
        losses = self.language.losses(list(windows))[numbers]
        return losses[1::2] - losses[::2]

    def widened(self, words: frozenset[str]) -> frozenset[str]:
        """The words, and those of the corpus that are near one of them."""
        if words not in self._widened:
            near = (self.vectors.nearest(word, _NEAR, _SIMILAR) for word in words)
            self._widened[words] = words.union(*near) - (english("function") - words)
        return self._widened[words]

    @functools.cached_property
    def people(self) -> frozenset[str]:
        """Nouns for people: the listed ones, and their neighbors that "who" is seen to follow."""
        nouns = english("person") | english("people")
        near = (self.vectors.nearest(word, _NEAR, _LOOSE) for word in nouns)
        return nouns | (frozenset[str]().union(*near) & self._learned.take_who)

    def _synonyms(self, word: str) -> list[str]:
        vectors = self.vectors
        known = [other for other in synonyms().get(word, ()) if other in vectors]
        return [other for other in known if vectors[word] @ vectors[other] >= _RELATED]

    def _unlisted(self, word: str) -> list[str]:
        if word in english("function") or not word.isalpha() or len(word) < 3:
            return []
        if self._strict and word in part_of_speech("unclear"):
            return []
        learned = self._learned.vectors
        if not self._strict:
            near = self.vectors.nearest(word, _NEAR, _LOOSE)
        elif self.vectors is not learned:
            # An encoder knows what is meant, and the corpus what is of the same part of speech.
            near = self.vectors.nearest(word, 3, _SIMILAR)
            near = [other for other in near if learned[word] @ learned[other] >= _LOOSE]
            near = [other for other in near if _alike(word, other) and not _exact(word, other)]
        elif word in self._learned.new_words:
            near = learned.nearest(word, 3, _SIMILAR)
            near = [other for other in near if word in learned.nearest(other, 3)]
        else:
            near = []  # company alone does not tell good from bad, nor comedy from thriller
        return [other for other in near if other.isalpha() and other not in english("function")]


def _alike(word: str, other: str) -> bool:
    """Whether two words are inflected alike, and neither is a form or a negation of the other."""
    endings = [next((end for end in _ENDINGS if each.endswith(end)), "") for each in (word, other)]
    short, long = sorted((word, other), key=len)
    related = long.startswith(short[: min(4, len(short) - 1)])
    negated = any(long == negation + short for negation in _NEGATIONS)
    return endings[0] == endings[1] and not related and not negated


def _exact(*words: str) -> bool:
    """Whether a word is a number, a relative or the like, whose neighbors are its siblings."""
    return any(word in english("exact") or word in listed("gender", "pairs") for word in words)


class _Learned:
    """What the bundled reviews and the user's `extra` texts teach.

    Attributes:
        new_words: the common words that only the extra texts have.
        take_who: the nouns that "who" often follows.
    """

    def __init__(self, extra: tuple[str, ...]) -> None:
        stream = Stream([*_bundled(), *extra])
        self.vectors, self.trigrams = learn_vectors(stream), Trigrams(stream)
        self._number = stream.number
        self._rarity = (-np.log((stream.counts + 1) / stream.counts.sum())).tolist()
        known = set(words_of(" ".join(_bundled()))) if extra else set(stream.words)
        self.new_words = set(self.vectors.words) - known
        self.usage = Usage(stream, self.trigrams)
        self.take_who = stream.often_beside(["who"], -1, 0.05) & stream.often_beside(
            ["a", "an", "the"], 1, 0.1
        )

    def rarity(self, word: str) -> float:
        return float(self._rarity[self._number.get(word, RARE)])


_learned = functools.lru_cache(maxsize=3)(_Learned)


@functools.cache
def _bundled() -> dict[str, None]:
    return dict.fromkeys(text for name in BUNDLED for text in load(name))


def _worth_learning(texts: Corpus | Iterable[str] | None) -> tuple[str, ...]:
    """The user's texts that are worth learning from."""
    given = {} if texts is None else dict.fromkeys(corpus_of(texts))
    extra = [text for text in given if text not in _bundled()]
    extra = extra[: np.cumsum([len(text) for text in extra]).searchsorted(_MOST_USER_CHARACTERS)]
    return tuple(extra) if sum(len(text.split()) for text in extra) >= _LEAST_USER_WORDS else ()
