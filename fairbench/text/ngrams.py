"""The offline language model: interpolated trigrams of a corpus."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairbench.text.vectors import EDGE, RARE, Stream, marked_words


class _Frequencies:
    """How often each key occurs."""

    def __init__(self, keys: NDArray[np.int64]) -> None:
        self.keys, self.counts = np.unique(keys, return_counts=True)

    def __call__(self, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.counts[places], 0)


class Trigrams:
    """Absolute discounting by one whole count.

    What occurs once thus counts for nothing, and a text that the corpus holds is judged as if it
    did not.
    """

    name = "trigrams"
    reach = 2  # the words on either side of a change that matter

    def __init__(self, stream: Stream) -> None:
        self._number, self._size = stream.number, len(stream.words)
        self._shares = (stream.counts + 1) / (stream.counts + 1).sum()
        pairs = stream.numbers[:-1] * self._size + stream.numbers[1:]
        self._orders = []
        for grams in (pairs, pairs[:-1] * self._size + stream.numbers[2:]):
            counts = _Frequencies(grams)
            contexts = _Frequencies(grams // self._size)
            kinds = _Frequencies(counts.keys // self._size)
            self._orders.append((counts, contexts, kinds))

    def pairs(self, firsts: Sequence[str], seconds: Sequence[str]) -> NDArray[np.int64]:
        """How often each of `firsts` stands directly before its word of `seconds`."""
        one, other = (
            np.array([self._number.get(word, RARE) for word in words], np.int64)
            for words in (firsts, seconds)
        )
        counts = self._orders[0][0](one * self._size + other)
        return np.where((one == RARE) | (other == RARE), 0, counts)

    def losses(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """Each text's negative log probability, in nats."""
        words = [marked_words(text) for text in texts]
        flat = [self._number.get(word, RARE) for text in words for word in ("", "", *text)]
        lengths = np.array([len(text) + 2 for text in words])
        numbers = np.array(flat, dtype=np.int64)
        previous, earlier = np.append(EDGE, numbers[:-1]), np.append((EDGE, EDGE), numbers[:-2])
        chance = self._shares[numbers]
        for context, (counts, contexts, kinds) in zip(
            (previous, earlier * self._size + previous), self._orders, strict=True
        ):
            seen = contexts(context)
            kept = np.maximum(counts(context * self._size + numbers) - 1, 0)
            chance = np.where(seen, (kept + kinds(context) * chance) / np.maximum(seen, 1), chance)
        starts = lengths.cumsum() - lengths
        chance[starts] = chance[starts + 1] = 1
        return np.asarray(np.add.reduceat(-np.log(chance), starts))
