"""A variant of LIMI: draw lifelike inputs on the decision boundary, in a generator's latent space.

Xiao, Liu, Li and Liu, "Latent Imitator: Generating Natural Individual Discriminatory Instances for
Black-Box Fairness Testing", ISSTA 2023.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.ranges import Count, Number
from fairbench.core.settings import Settings, setting
from fairbench.individual.oracle import Oracle
from fairbench.tables.columns import Codes

Floats = NDArray[np.float64]
Decoder = Callable[[Floats], Codes]

_LEAST_SAMPLE = 100
_SMALLEST_BLOCK, _LARGEST_BLOCK = 16, 8192


@dataclass(frozen=True, kw_only=True)
class LIMI(Settings):
    """A variant of LIMI, with a Gaussian copula for its generator. Its finds resemble the table.

    A result's `details` has in "agreement" the boundary's accuracy on its sample.

    Deviations from the paper:

    - The generator is a Gaussian copula, which is fitted in milliseconds. The paper trains CTGAN
      for minutes on a GPU. That makes this a variant; a subclass can give another `generator`.
    - The boundary is fitted to all labels if the model has no scores, or is sure of one class only.
    - The boundary's sample is smaller than the paper's million, its queries are counted, and it has
      at most half as many rows as tests are left. Fresh vectors are projected, not the sample's.
    - `step` is the same for every model. The published code has 0.1 for forests and SVMs.
    - Of more than two classes, the commonest stands against the others. While the sample has only
      one, the generator's draws are tested as they are.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german")
        >>> result = fb.search(fb.train(data, "lr"), data, fb.LIMI(step=0.1), max_tests=1000)
        >>> result.details["agreement"] > 0.7
        True
    """

    samples: int = setting(
        10_000,
        "Draws that the boundary is fitted to; in this variant, from a copula",
        Count(2, 10**6),
    )
    step: float = setting(0.3, "How far either side of the boundary is probed", Number(0))
    confidence: float = setting(
        0.7, "The boundary is fitted to the vectors that are scored above this", Number(0, 1)
    )

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        dimensions, decode = self.generator(oracle, rng)
        size = min(self.samples, max(oracle.tests_left / 2, _LEAST_SAMPLE))
        normal, offset = self.boundary(rng.standard_normal((int(size), dimensions)), decode, oracle)
        while True:
            # Blocks shrink with the budget, so that it does not end in one block's first wave.
            size = np.clip(oracle.tests_left / 6, _SMALLEST_BLOCK, _LARGEST_BLOCK)
            vectors = rng.standard_normal((int(size), dimensions))
            vectors -= np.outer(vectors @ normal + offset, normal)
            for step in (0, self.step, -self.step) if self.step and normal.any() else (0,):
                outcome = oracle.test(decode(vectors + step * normal))
                vectors = vectors[~(outcome.hit & outcome.new)]

    def generator(self, oracle: Oracle, rng: np.random.Generator) -> tuple[int, Decoder]:
        """The latent dimensions, and a function from standard normal vectors to codes."""
        return len(oracle.space.sizes), Copula(oracle.rows)

    def boundary(self, vectors: Floats, decode: Decoder, oracle: Oracle) -> tuple[Floats, float]:
        """The unit normal and offset of the plane between the model's labels; zeros if none."""
        from sklearn.svm import LinearSVC

        if oracle.has_scores:
            scores = oracle.scores(decode(vectors))
            labels, kept = oracle.decided(scores), ~np.isnan(scores).any(axis=1)
            sure = scores[np.arange(len(labels)), labels] > self.confidence
            kept = sure if len(np.unique(labels[sure])) > 1 else kept
        else:
            labels = pd.factorize(oracle.predict(decode(vectors)))[0]
            kept = labels >= 0
        vectors, labels = vectors[kept], labels[kept]
        side = labels == np.bincount(labels, minlength=1).argmax()
        if side.all():
            return np.zeros(vectors.shape[1]), 0.0
        # Balanced weights are the paper's oversampling of both classes to one size.
        svm = LinearSVC(class_weight="balanced", dual=False, random_state=0).fit(vectors, side)
        oracle.record("agreement", svm.score(vectors, side))
        length = np.linalg.norm(svm.coef_)
        return svm.coef_[0] / length, svm.intercept_[0] / length


class Copula:
    """Turns standard normal vectors into codes with the rows' shares and rank correlations."""

    def __init__(self, rows: Codes) -> None:
        from scipy.special import ndtri

        self._cuts, normal = [], np.empty(rows.shape)
        for position, codes in enumerate(rows.T):
            counts = np.bincount(codes)
            up_to = counts.cumsum()
            self._cuts.append(ndtri(up_to[:-1] / len(rows)))
            normal[:, position] = ndtri((up_to - counts / 2) / len(rows))[codes]
        normal -= normal.mean(axis=0)
        lengths = np.linalg.norm(normal, axis=0)
        normal /= np.where(lengths > 0, lengths, 1)
        values, axes = np.linalg.eigh(normal.T @ normal)
        self._root = axes * np.sqrt(values.clip(0)) @ axes.T

    def __call__(self, vectors: Floats) -> Codes:
        by_column = zip(self._cuts, self._root @ vectors.T, strict=True)
        return np.stack([cuts.searchsorted(v) for cuts, v in by_column], axis=1, dtype=np.int32)
