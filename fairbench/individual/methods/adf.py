"""ADF: follow the gradient to a discriminatory input, then walk where the gradient is small.

Zhang, Wang, Sun, Dong, Wang, Wang, Dong and Dai, "White-box Fairness Testing through Adversarial
Sampling", ICSE 2020.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.ranges import Count, Number
from fairbench.core.settings import Settings, setting
from fairbench.individual.methods.walks import Walks, draw, movable, starts_in_groups
from fairbench.individual.oracle import Oracle
from fairbench.individual.table_domain import every_variant
from fairbench.tables.columns import Codes
from fairbench.tables.space import Space

Floats = NDArray[np.floating]


@dataclass(frozen=True, kw_only=True)
class ADF(Settings):
    """Search along a model's gradients. It takes torch modules, mlps and linear models.

    A result's `details` has the numbers of "seeds" and "walks".

    Deviations from the paper and its code:

    - Seeds go in groups, as many as the budget would about pay for, and a group moves in lock-step.
    - Seeds go on past the paper's 1,000: through all the rows, and then uniform draws.
    - Every probe of the global phase is a test, and every gradient a query.
    - A column without any gradient weighs as much as the one with the least, rather than
      infinitely.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german")
        >>> result = fb.search(fb.train(data, "lr"), data, fb.ADF(seeds=20, steps=10))
        >>> result.details["seeds"], result.stopped_by
        (20, 'done')
    """

    seeds: int | None = setting(
        None, "Seeds to start from; by default, until the budget is spent", Count()
    )
    clusters: int = setting(
        4, "The k-means clusters that seeds are taken from in turn", Count(1, 1000)
    )
    moves: int = setting(10, "The most moves of a seed in the global phase", Count(0))
    steps: int = setting(1000, "Steps of each walk in the local phase", Count(0))
    stray: float = setting(
        math.exp(-1), "The chance to keep a step from a hit to a miss", Number(0, 1)
    )

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        oracle.gradients(oracle.rows[:0])  # refuses a model that has none
        plan = self.seeds, self.clusters, self.steps
        for starts in starts_in_groups(self.search_globally, *plan, oracle, rng):
            self.search_locally(starts, contrasting_twins(starts, oracle, other_label), oracle, rng)

    def search_globally(self, inputs: Codes, oracle: Oracle, rng: np.random.Generator) -> Codes:
        """Move each input toward the decision boundary. Returns the hits that were reached."""
        hits = []
        for move in range(self.moves + 1):
            hit = oracle.test(inputs).hit
            hits.append(inputs[hit])
            inputs = inputs[~hit]
            if move == self.moves or not len(inputs):
                break
            twins = contrasting_twins(inputs, oracle, score_gap)
            at_input, at_twin = _gradients(inputs, twins, oracle)
            moved = inputs + shared_direction(at_input, at_twin, oracle.space, rng)
            inputs = np.clip(moved, 0, oracle.space.sizes - 1)
        return np.concatenate(hits)

    def search_locally(
        self, starts: Codes, twins: Codes, oracle: Oracle, rng: np.random.Generator
    ) -> None:
        """Walk from each hit, mostly along columns that matter little to it and to its twin."""
        walks, columns = Walks(oracle, starts, self.stray), movable(oracle.space)
        weights = np.empty((len(starts), len(columns)))
        moved = np.ones(len(starts), dtype=bool)
        for _ in range(self.steps):
            at_input, at_twin = _gradients(walks.places[moved], twins[moved], oracle)
            weights[moved] = inverse_sizes((np.abs(at_input) + np.abs(at_twin))[:, columns])
            down = rng.random(len(starts)) < 0.5
            _hit, moved = walks.step(columns[draw(weights, rng)], down, rng)


def shared_direction(
    at_input: Floats, at_twin: Floats, space: Space, rng: np.random.Generator
) -> Codes:
    """The gradient's sign in unprotected columns where the twin's agrees, or in a random one."""
    columns, signs = movable(space), np.sign(at_input).astype(np.int32)
    direction = np.zeros_like(signs)
    direction[:, columns] = np.where(signs == np.sign(at_twin), signs, 0)[:, columns]
    stuck = np.flatnonzero(~direction.any(axis=1))
    drawn = stuck, rng.choice(columns, len(stuck))
    direction[drawn] = np.where(signs[drawn], signs[drawn], rng.choice([-1, 1], len(stuck)))
    return direction


def inverse_sizes(sizes: Floats) -> Floats:
    """Weights in proportion to 1 / size, row by row. A 0 counts as the least other size."""
    least = np.where(sizes > 0, sizes, np.finfo(float).max).min(axis=1, keepdims=True)
    return np.asarray(least / np.maximum(sizes, least))


def _gradients(inputs: Codes, twins: Codes, oracle: Oracle) -> tuple[Floats, Floats]:
    """The gradients at `inputs`, and at those with the protected codes `twins`; 0 if invalid."""
    both = np.concatenate([inputs, inputs])
    both[len(inputs) :, oracle.space.protected] = twins
    gradients = oracle.gradients(both)
    gradients[~np.isfinite(gradients)] = 0
    return gradients[: len(inputs)], gradients[len(inputs) :]


def contrasting_twins(
    inputs: Codes, oracle: Oracle, contrast: Callable[[Oracle, Codes, NDArray[np.intp]], Any]
) -> Codes:
    """The protected codes of each input's twin that is in the greatest contrast to it."""
    space, variants = oracle.space, oracle.space.variants
    variant = space.variant_of(inputs[:, space.protected])
    if len(variants) == 2 or not len(inputs):  # there is no choice, so no query is needed
        return np.asarray(variants[1 - variant])
    places = np.repeat(np.arange(len(inputs)) * len(variants) + variant, len(variants))
    contrasts = np.nan_to_num(contrast(oracle, every_variant(inputs, space), places), nan=-1)
    contrasts[places] = -2
    return np.asarray(variants[contrasts.reshape(len(inputs), -1).argmax(axis=1)])


def score_gap(oracle: Oracle, codes: Codes, originals: NDArray[np.intp]) -> Any:
    """How far each row's scores lie from those of the row at its place in `originals`."""
    scores = oracle.scores(codes)
    return np.abs(scores - scores[originals]).max(axis=1)


def other_label(oracle: Oracle, codes: Codes, originals: NDArray[np.intp]) -> Any:
    """Whether each row makes a discriminatory pair with its original; NaN if it is invalid."""
    labels = oracle.predict(codes)
    return np.where(pd.isna(labels), np.nan, oracle.criterion.differs(labels[originals], labels))
