"""EIDIG: ADF with momentum in the global phase, and few gradients in the local one.

Zhang, Zhang and Zhang, "Efficient White-Box Fairness Testing through Gradient Search", ISSTA 2021.
It is written from the published code, LingfengZhang98/EIDIG, and was not checked against the text.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairbench.core.ranges import Count, Number
from fairbench.core.settings import Settings, setting
from fairbench.individual.methods.walks import draw, movable, starts_in_groups
from fairbench.individual.oracle import Oracle
from fairbench.individual.table_domain import every_variant
from fairbench.tables.columns import Codes

Floats = NDArray[np.floating]

_EPSILON = 1e-6


@dataclass(frozen=True, kw_only=True)
class EIDIG(Settings):
    """Search along a model's gradients, with momentum. It takes the models that ADF takes.

    The published runs are `seeds=1000, patience=None`, and EIDIG-∞ adds `interval=None`. A result's
    `details` has the numbers of "seeds" and "walks".

    Deviations from the published code:

    - Seeds go in groups, as many as the budget would about pay for, and a group moves in lock-step.
    - Seeds are drawn without replacement, and go on through all the rows, and then uniform draws.
    - An input and its twins are one test. Every score and every gradient is a query.
    - A walk ends after `patience` steps without a new input. The code spends its steps on repeats.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german")
        >>> result = fb.search(fb.train(data, "lr"), data, fb.EIDIG(seeds=20, steps=10))
        >>> result.details["seeds"], result.stopped_by
        (20, 'done')
    """

    decay: float = setting(0.5, "The share of a seed's momentum that outlasts a move", Number(0, 1))
    interval: int | None = setting(
        5, "Hits in a row before a walk takes new gradients; None for never", Count()
    )
    seeds: int | None = setting(
        None, "Seeds to start from; by default, until the budget is spent", Count()
    )
    clusters: int = setting(
        4, "The k-means clusters that seeds are taken from in turn", Count(1, 1000)
    )
    moves: int = setting(9, "The most moves of a seed in the global phase", Count(0))
    steps: int = setting(1000, "Steps of each walk in the local phase", Count(0))
    patience: int | None = setting(50, "A walk ends after so many repeats in a row", Count())

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        self.check_model(oracle)
        plan = self.seeds, self.clusters, self.steps
        for starts in starts_in_groups(self.search_globally, *plan, oracle, rng):
            self.search_locally(starts, oracle, rng)

    def search_globally(self, inputs: Codes, oracle: Oracle, rng: np.random.Generator) -> Codes:
        """Move each input toward the decision boundary. Returns the hits that are new."""
        hits, momentum = [], np.zeros((2, *inputs.shape))  # of each input, and of its twin
        for move in range(self.moves + 1):
            outcome = oracle.test(inputs)
            hits.append(inputs[outcome.hit & outcome.new])
            inputs, momentum = inputs[~outcome.hit], momentum[:, ~outcome.hit]
            if move == self.moves or not len(inputs):
                break
            gradients = self.at_input_and_twin(inputs, oracle)
            momentum = self.decay * momentum + gradients
            signs = np.sign(momentum).astype(np.int32)
            moved = np.clip(inputs - signs[0] * (signs[0] == signs[1]), 0, oracle.space.sizes - 1)
            # A seed that stands still while its momentum follows its gradient never moves again.
            alive = (moved != inputs).any(axis=1) | (signs != np.sign(gradients)).any(axis=(0, 2))
            inputs, momentum = moved[alive], momentum[:, alive]
        return np.concatenate(hits)

    def search_locally(self, starts: Codes, oracle: Oracle, rng: np.random.Generator) -> None:
        """Walk from each hit along columns that matter little. A miss sends a walk back there."""
        columns, top = movable(oracle.space), oracle.space.sizes - 1

        def weigh(gradients: Floats) -> Floats:
            return np.asarray(1 / (np.abs(gradients).sum(axis=0)[:, columns] + _EPSILON))

        first_weights = weigh(self.at_input_and_twin(starts, oracle))
        places, weights = starts.copy(), first_weights.copy()
        streak, repeats = np.zeros((2, len(starts)), dtype=int)
        walking = np.arange(len(starts))
        for _ in range(self.steps):
            if len(due := walking[streak[walking] == self.interval]):
                weights[due] = weigh(self.at_input_and_twin(places[due], oracle, rng))
                streak[due] = 0
            column = columns[draw(weights[walking], rng)]
            moved = places[walking, column] + rng.choice([-1, 1], len(walking))
            places[walking, column] = np.clip(moved, 0, top[column])
            outcome = oracle.test(places[walking])
            streak[walking] += 1
            back = walking[~outcome.hit]
            places[back], weights[back], streak[back] = starts[back], first_weights[back], 0
            repeats[walking] = np.where(outcome.new, 0, repeats[walking] + 1)
            if not len(walking := walking[repeats[walking] != self.patience]):
                break

    def at_input_and_twin(
        self, inputs: Codes, oracle: Oracle, rng: np.random.Generator | None = None
    ) -> Floats:
        """The gradients at each input and at a twin, shape (2, n, columns); 0 where unknown.

        The twin is the one whose scores differ most, or with `rng` a random one of another label.
        """
        space, count = oracle.space, len(oracle.space.variants)
        every = every_variant(inputs, space)
        scores, firsts = oracle.scores(every), np.arange(len(inputs)) * count
        originals = firsts + space.variant_of(inputs[:, space.protected])
        labels, original_of = oracle.decided(scores), originals.repeat(count)
        contrast = np.abs(scores - scores[original_of]).max(axis=1)
        if rng is not None:  # the product keeps the NaN of an invalid twin
            contrast = 0 * contrast + (labels != labels[original_of]) + rng.random(len(every))
        contrast = np.nan_to_num(contrast, nan=-1)
        contrast[originals] = -2
        both = np.concatenate([originals, firsts + contrast.reshape(-1, count).argmax(axis=1)])
        gradients = self.gradients(every[both], labels[both], scores[both, labels[both]], oracle)
        gradients[:, space.protected] = 0
        return np.nan_to_num(gradients, posinf=0, neginf=0).reshape(2, *inputs.shape)

    def check_model(self, oracle: Oracle) -> None:
        """Refuse a model that has no gradients."""
        oracle.gradients(oracle.rows[:0])

    def gradients(
        self, codes: Codes, labels: NDArray[np.intp], chances: Floats, oracle: Oracle
    ) -> Floats:
        """How `chances`, the probabilities of the decided classes `labels`, grow per level."""
        return np.asarray(-chances[:, None] * oracle.gradients(codes))
