"""FairSIFT: evolve a population of inputs, crossing each with a remembered hit.

Mamman, "Scalable Individual Fairness Testing via Batch Inference", 2025. It is written from the
published code, hmamman/SBFTID, and was not checked against the text.
"""

from dataclasses import dataclass

import numpy as np

from fairbench.core.ranges import Count, Number
from fairbench.core.settings import Settings, setting
from fairbench.individual.oracle import Oracle
from fairbench.tables.columns import Codes
from fairbench.tables.space import Space


@dataclass(frozen=True, kw_only=True)
class FairSIFT(Settings):
    """An evolutionary search with a memory of hits. It needs only labels.

    A result's `details` has the number of "generations".

    Deviations from the published code:

    - An input and its twins are one test. The code counts each protected value apart.
    - The first parents are uniform over the levels. The code truncates real numbers, and so never
      starts at a column's top level.
    - Parents of equal fitness are chosen at random. The code leaves that to an unstable sort.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german")
        >>> result = fb.search(fb.train(data, "lr"), data, fb.FairSIFT(memory=50), max_tests=600)
        >>> result.tests, result.details["generations"]
        (600, 3)
    """

    population: int = setting(200, "Parents, each with one child a generation", Count(1, 100_000))
    memory: int = setting(200, "The most hits that are remembered", Count(1, 100_000))
    recall: float = setting(0.7, "The chance that a child copies a remembered hit", Number(0, 1))
    changes: int | None = setting(
        None, "Columns that a child changes; by default a tenth, and at least 3", Count()
    )

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        parents = oracle.space.sample(self.population, rng)
        memory, generations = parents[:0], 0
        while True:
            children = self.breed(parents, memory, oracle.space, rng)
            hit = oracle.test(children).hit
            oracle.record("generations", generations := generations + 1)
            memory = self.remember(memory, children[hit], rng)
            fittest = rng.permutation(np.concatenate([memory, children[hit]]))
            parents = np.concatenate([fittest, rng.permutation(children[~hit])])[: self.population]

    def breed(self, parents: Codes, memory: Codes, space: Space, rng: np.random.Generator) -> Codes:
        """A child for each parent: a copy of it, or of a hit, with some of its columns moved."""
        n, width = parents.shape
        chosen = rng.random((n, width)).argsort(axis=1) < (self.changes or max(3, width // 10))
        copies, steps = parents.copy(), rng.choice([-1, 1], (n, width))
        if len(memory):
            recalling = np.flatnonzero(rng.random(n) < self.recall)
            copies[recalling] = rng.choice(memory, len(recalling))
            steps[recalling] = rng.integers(-1, 2, (len(recalling), width))
        return np.where(chosen, np.clip(parents + steps, 0, space.sizes - 1), copies)

    def remember(self, memory: Codes, hits: Codes, rng: np.random.Generator) -> Codes:
        """The memory with these hits. Once it is full, each takes a random slot."""
        memory, later = np.split(np.concatenate([memory, hits]), [self.memory])
        memory[rng.integers(self.memory, size=len(later))] = later
        return np.asarray(memory)
