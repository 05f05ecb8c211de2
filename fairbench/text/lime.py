"""LIME for texts.

Ribeiro, Singh and Guestrin, "'Why Should I Trust You?': Explaining the Predictions of Any
Classifier", KDD 2016.

`by_package` is the `lime` package's `LimeTextExplainer` on a bag of words, without feature
selection. `sample` and `weights` do the same in two steps, so that one model call serves many
texts. They deviate in one way: words that differ only in case are one feature.
"""

from collections.abc import Callable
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


def by_package(
    text: str, ask: Callable[[list[str]], NDArray[np.float64]], draws: int, rng: np.random.Generator
) -> tuple[dict[str, float], float]:
    """The `lime` package's weight for each word, the strongest first, and the R² of its line.

    Args:
        ask: gives the scores of the draws, or of as many of the first ones as there is time for.
    """
    from lime.lime_text import LimeTextExplainer

    answered = np.zeros(draws, dtype=bool)

    def scores(texts: list[str]) -> NDArray[np.float64]:
        known = ask(texts)
        answered[: len(known)] = True
        return np.pad(known - known[0], (0, draws - len(known)))[:, None]

    explanation = LimeTextExplainer(
        kernel_width=100 * _KERNEL_WIDTH,
        kernel=lambda distances, kernel_width: (
            answered * np.exp(-0.5 * (distances / kernel_width) ** 2)
        ),
        feature_selection="none",
        split_expression=r"[^\w\u0300-\u036f]+",  # what lies between words
        random_state=int(rng.integers(2**32)),
    ).explain_instance(text, scores, labels=[0], num_samples=draws)
    return {str(word): weight for word, weight in explanation.as_list(0)}, explanation.score
