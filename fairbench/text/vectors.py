"""Word vectors, and learning them from the company that words keep.

Levy, Goldberg and Dagan, "Improving Distributional Similarity with Lessons Learned from Word
Embeddings", TACL 2015: positive pointwise mutual information, smoothed, then a truncated SVD. A
context is a word together with its offset, so that near words are of one part of speech.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.threads import one_blas_thread
from fairbench.text.tokens import WORD

EDGE, RARE = 0, 1  # the numbers of a phrase's end, and of every word outside the vocabulary
_MOST_WORDS = 20_000
_LEAST_COUNT = 3
_LEAST_FOR_VECTOR = 8
_CONTEXT_WORDS = 2000
_DIMENSIONS = 80
_WORD_OR_END = re.compile(WORD.pattern + r"|[.!?,;:()]+")


class Stream:
    """A corpus as one array of word numbers. Commoner words have lower numbers."""

    def __init__(self, texts: Iterable[str]) -> None:
        codes, distinct = pd.factorize(np.array(marked_words(".".join(["", *texts, ""])), object))
        counts = np.where(distinct == "", 0, np.bincount(codes))
        common = np.argsort(-counts, kind="stable")[:_MOST_WORDS]
        common = common[counts[common] >= _LEAST_COUNT]
        numbers = np.where(distinct == "", EDGE, RARE)
        numbers[common] = np.arange(len(common)) + 2
        self.words: list[str] = ["", "?", *distinct[common]]
        self.number = {word: number for number, word in enumerate(self.words)}
        self.numbers = numbers[codes].astype(np.int64)
        self.counts = np.bincount(self.numbers, minlength=len(self.words))

    @property
    def common(self) -> list[str]:
        """The words that occur often enough to tell what they are like."""
        return self.words[2 : 2 + np.count_nonzero(self.counts[2:] >= _LEAST_FOR_VECTOR)]

    def often_beside(self, words: Iterable[str], offset: int, share: float) -> frozenset[str]:
        """The words that stand `offset` places after one of `words` in this share of their uses."""
        where = np.isin(self.numbers, [self.number[word] for word in words if word in self.number])
        seen = np.bincount(np.roll(self.numbers, -offset)[where], minlength=len(self.words))
        often = np.flatnonzero(seen >= np.maximum(share * self.counts, 2))
        return frozenset(self.words[number] for number in often.tolist())


class Vectors:
    """A vector of length 1 for each word."""

    def __init__(self, words: Sequence[str], matrix: NDArray[Any]) -> None:
        self.words = words
        self.number = {word: number for number, word in enumerate(words)}
        lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
        self.matrix = (matrix / np.maximum(lengths, 1e-12)).astype(np.float32)

    def __contains__(self, word: str) -> bool:
        return word in self.number

    def __getitem__(self, word: str) -> NDArray[np.float32]:
        vector: NDArray[np.float32] = self.matrix[self.number[word]]
        return vector

    def cosines(self, vector: NDArray[np.float32]) -> NDArray[np.float32]:
        """Every word's cosine with a vector."""
        cosines: NDArray[np.float32] = np.einsum("wd,d->w", self.matrix, vector)
        return cosines / np.float32(np.linalg.norm(vector) or 1)

    def nearest(self, word: str, count: int, least: float = -1) -> list[str]:
        """Up to `count` other words, by falling cosine, down to a cosine of `least`."""
        if word not in self:
            return []
        cosines = self.cosines(self[word])
        near = np.flatnonzero(cosines >= least)
        near = near[np.argsort(-cosines[near], kind="stable")[: count + 1]]
        others = (self.words[number] for number in near.tolist())
        return [other for other in others if other != word][:count]


def marked_words(text: str) -> list[str]:
    """A text's words in lower case, with an empty one wherever a phrase ends."""
    return _WORD_OR_END.findall(text.lower().replace("<br />", "."))


@one_blas_thread()
def learn_vectors(stream: Stream) -> Vectors:
    """Vectors for the common words of a corpus."""
    from scipy import sparse
    from sklearn.utils.extmath import randomized_svd

    words, numbers, blocks = stream.common, stream.numbers, []
    for offset in (-2, -1, 1, 2):
        context = np.roll(numbers, -offset)
        kept = (numbers > RARE) & (numbers < len(words) + 2) & (context < _CONTEXT_WORDS)
        cells = np.ones(kept.sum(), np.float32), (numbers[kept] - 2, context[kept])
        blocks.append(sparse.csr_array(cells, shape=(len(words), _CONTEXT_WORDS)))
    counts = sparse.hstack(blocks).tocoo()
    contexts = counts.sum(axis=0) ** 0.75
    expected = counts.sum(axis=1)[counts.row] * contexts[counts.col] / contexts.sum()
    counts.data = np.maximum(np.log(counts.data / expected), 0).astype(np.float32)
    left, values, _ = randomized_svd(counts.tocsr(), _DIMENSIONS, n_iter=2, random_state=0)
    return Vectors(words, (left * np.sqrt(values))[:, 1:])  # the first only tells how common
