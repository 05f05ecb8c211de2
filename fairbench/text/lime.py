"""LIME for texts.

Ribeiro, Singh and Guestrin, "'Why Should I Trust You?': Explaining the Predictions of Any
Classifier", KDD 2016.

This is the `lime` package's `LimeTextExplainer` on a bag of words, without feature selection. It
deviates in one way: words that differ only in case are one feature.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.core.threads import one_blas_thread
from fairbench.text.tokens import WORD, Tokens

_KERNEL_WIDTH = 0.25  # in cosine distance


class WordSample(NamedTuple):
    """A text's distinct words; which of them each draw keeps, the first all; and the draws."""

    words: list[str]
    kept: NDArray[np.bool_]
    texts: list[str]


def sample(tokens: Tokens, draws: int, rng: np.random.Generator) -> WordSample:
    """The text itself, and copies that each lack a random number of its words."""
    numbers: dict[str, int] = {}
    features = [numbers.setdefault(word, len(numbers)) for word in tokens.lower]
    removed = rng.integers(1, len(numbers), draws, endpoint=True)
    removed[0] = 0
    kept = rng.permuted(np.arange(len(numbers)) >= removed[:, None], axis=1)
    pieces = WORD.split(tokens.text)
    shown = np.ones((draws, len(pieces)), dtype=bool)
    shown[:, 1::2] = kept[:, features]
    return WordSample(
        list(numbers), kept, ["".join(compress(pieces, row.tolist())) for row in shown]
    )


@one_blas_thread()
def weights(kept: NDArray[np.bool_], scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each word's slope in a ridge regression of the scores, with near draws weighted most."""
    from sklearn.linear_model import Ridge

    distances = 1 - np.sqrt(kept.mean(axis=1))
    kernel = np.exp(-0.5 * (distances / _KERNEL_WIDTH) ** 2)
    # The first score is taken off, so that a constant score has weights of just 0.
    return np.asarray(Ridge().fit(kept.astype(float), scores - scores[0], kernel).coef_)
