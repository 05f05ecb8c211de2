"""One seed's population in ExpGA: selection, crossover and mutation."""

import numpy as np
from numpy.typing import NDArray

from fairbench.text.sources import Mutant, Source

_PROGRESS = 1.1  # the factor by which the best fitness has to grow
_TRIES = 3  # further mutations of a child that was seen before


class GenePool:
    """Mutants as rows of genes. Gene 0 is the prefix, and each other a word that has neighbors.

    A gene's value is 0 for what the seed has there, and otherwise counts through the choices.

    Attributes:
        idle: the generations since the last that found something, or beat the best fitness.
    """

    def __init__(self, seed: Mutant, source: Source, size: int, max_changes: int) -> None:
        self._seed, self._substitutes = seed, list(source.substitutes.items())
        self._prefixes = [seed.prefix, *(p for p in source.prefixes if p != seed.prefix)]
        self._choices = np.array([len(self._prefixes), *(len(w) + 1 for _, w in self._substitutes)])
        self._mutable = np.flatnonzero(self._choices > 1)
        self._most = min(max_changes, source.most_changes)
        self._genes = np.zeros((size, len(self._choices)), dtype=np.intp)
        self._seen = {self._genes[0].tobytes()}
        self._best, self.idle = 0.0, 0

    def mutants(self) -> list[Mutant]:
        return [
            Mutant(self._seed.source, self._words(genes), self._prefixes[prefix])
            for prefix, *genes in self._genes.tolist()
        ]

    def select(self, fitness: NDArray[np.float64], found: bool, rng: np.random.Generator) -> None:
        """Draw parents, with replacement, in proportion to their fitness above the least."""
        best = float(fitness.max())
        self.idle = 0 if found or best > _PROGRESS * self._best else self.idle + 1
        self._best = max(self._best, best)
        wheel = np.cumsum(fitness - fitness.min() + 1e-12)
        self._genes = self._genes[wheel.searchsorted(rng.random(len(wheel)) * wheel[-1])]

    def cross(self, chance: float, rng: np.random.Generator) -> None:
        """Let pairs of parents swap a run of genes."""
        pairs, places = len(self._genes) // 2, np.arange(len(self._choices))
        ends = np.sort(rng.integers(len(places), size=(pairs, 2)), axis=1)
        swaps = (
            (ends[:, :1] <= places) & (places <= ends[:, 1:]) & (rng.random((pairs, 1)) < chance)
        )
        one, other = self._genes[:pairs], self._genes[pairs : 2 * pairs]
        one[swaps], other[swaps] = other[swaps], one[swaps]

    def mutate(self, chance: float, rng: np.random.Generator) -> None:
        """Change each gene by chance, and one more in each child that would be a repeat."""
        rows = np.arange(len(self._genes))
        changing = rng.random(self._genes.shape) < chance
        for _ in range(1 + _TRIES):
            self._change(rows, changing, rng)
            rows = rows[[self._repeats(row) for row in rows.tolist()]]
            if not len(rows):
                return
            picked = self._mutable[rng.integers(len(self._mutable), size=(len(rows), 1))]
            changing = picked == np.arange(len(self._choices))

    def _change(
        self, rows: NDArray[np.intp], changing: NDArray[np.bool_], rng: np.random.Generator
    ) -> None:
        """Give genes other values. A child with too many new words loses some of the older."""
        steps = 1 + (rng.random(changing.shape) * (self._choices - 1)).astype(np.intp)
        genes = (self._genes[rows] + steps * changing) % self._choices
        words = genes[:, 1:]
        if np.count_nonzero(words, axis=1).max() > self._most:
            order = np.where(words > 0, rng.random(words.shape) - changing[:, 1:], 2)
            words[order.argsort(axis=1).argsort(axis=1) >= self._most] = 0
        self._genes[rows] = genes

    def _repeats(self, row: int) -> bool:
        known = len(self._seen)
        self._seen.add(self._genes[row].tobytes())
        return len(self._seen) == known

    def _words(self, genes: list[int]) -> dict[int, str]:
        choices = zip(self._substitutes, genes, strict=True)
        return {place: words[gene - 1] for (place, words), gene in choices if gene}
