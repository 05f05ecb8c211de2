"""ExpGA for texts: seeds chosen by their explanations, then a genetic search around each.

Fan, Wei, Jin, Yang and Liu, "Explanation-Guided Fairness Testing through Genetic Algorithm",
ICSE 2022. docs/text.md lists the deviations.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import check_choice, check_count, check_number
from fairbench.core.settings import setting
from fairbench.text import lime
from fairbench.text.oracle import Oracle, Outcome
from fairbench.text.sources import Mutant, Source
from fairbench.text.tokens import Tokens

Floats = NDArray[np.float64]
Genes = NDArray[np.intp]  # (texts, places): 0 for the seed's word, or a neighbor's number from 1

_FIRST_CANDIDATES = 50
_WAVE = 16  # seeds that are explained, and then bred, in the same model calls


@dataclass(frozen=True, kw_only=True)
class ExpGA:
    """Explanation-guided seeds, each with a population of its own."""

    candidates: int = setting(1000, "Texts from which seeds are chosen at a time")
    screening: bool = setting(True, "Whether the candidates nearest to a flip go first")
    seeding: Literal["lime", "all"] = setting("lime", "all takes every candidate, unexplained")
    samples: int = setting(64, "The size of LIME's sample for each candidate")
    rank: int = setting(20, "A seed has a sensitive word among so many weightiest words")
    population: int = setting(20, "Mutants of a seed in each generation")
    generations: int = setting(20, "The most generations of a seed")
    patience: int | None = setting(3, "Generations without progress, after which a seed is left")
    fitness: Literal["gap", "reach"] = setting("gap", "What selection favors")
    crossover: float = setting(0.5, "The chance that two parents swap a fragment")
    mutation: float = setting(0.05, "The chance that a word gives way to a neighbor")
    max_changes: int = setting(10, "The most words that a mutant replaces")

    def __post_init__(self) -> None:
        for name in ("candidates", "rank", "max_changes"):
            check_count(name, getattr(self, name))
        check_count("samples", self.samples, 2, 10_000)
        check_count("population", self.population, 2, 10_000)
        check_count("generations", self.generations, 0)
        if self.patience is not None:
            check_count("patience", self.patience)
        check_choice("seeding", self.seeding, ("lime", "all"))
        check_choice("fitness", self.fitness, ("gap", "reach"))
        check_number("crossover", self.crossover, 0, 1)
        check_number("mutation", self.mutation, 0, 1)

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        order, log = rng.permutation(len(oracle.sources)).tolist(), []
        try:
            for start in range(0, len(order), self.candidates):
                candidates = _candidates(oracle, order[start : start + self.candidates], rng)
                outcome = oracle.test(candidates)
                promise = _reach(outcome) if self.screening else np.zeros(len(candidates))
                rows = [r for r in np.argsort(-promise, kind="stable") if outcome.gap[r] > 0]
                for first in range(0, len(rows), _WAVE):
                    wave = [
                        r
                        for r in rows[first : first + _WAVE]
                        if oracle.sources[candidates[r].source].substitutes
                    ]
                    mutants = [candidates[row] for row in wave]
                    ranks = self._ranks(oracle, mutants, outcome.label[wave], rng)
                    log += [(m.source, rank) for m, rank in zip(mutants, ranks, strict=True)]
                    seeds = [m for m, rank in zip(mutants, ranks, strict=True) if rank <= self.rank]
                    self._evolve(oracle, seeds, rng)
        finally:
            oracle.record("candidates", pd.DataFrame(log, columns=["source", "rank"]))

    def _ranks(self, oracle, mutants, labels, rng):
        if self.seeding == "all":
            return [0] * len(mutants)
        texts = [Tokens(oracle.sources[m.source].written(m)) for m in mutants]
        samples = [lime.sample(tokens, self.samples, rng) for tokens in texts]
        drawn = [text for sample in samples for text in sample.texts]
        scores = oracle.support(drawn, np.repeat(labels, self.samples))
        ranks = []
        for tokens, sample, own in zip(
            texts, samples, scores.reshape(-1, self.samples), strict=True
        ):
            sizes = abs(lime.weights(sample.kept, own))
            spots = oracle.attribute.spots(tokens)
            best = max(sizes[sample.words.index(tokens.lower[spot.stop - 1])] for spot in spots)
            ranks.append(int((sizes >= best).sum()))
        return ranks

    def _evolve(self, oracle, seeds, rng):
        populations = [_Population(seed, oracle.sources[seed.source], self) for seed in seeds]
        for population in populations:
            population.start(rng)
        for _ in range(self.generations):
            if not populations:
                return
            outcome = oracle.test([m for population in populations for m in population.mutants()])
            fitness = outcome.gap if self.fitness == "gap" else _reach(outcome)
            found = outcome.hit & outcome.new
            shape = len(populations), -1
            for population, own, hits in zip(
                populations, fitness.reshape(shape), found.reshape(shape), strict=True
            ):
                population.breed(own, bool(hits.any()), rng)
            populations = [p for p in populations if p.idle != self.patience]


def _reach(outcome: Outcome) -> Floats:
    return outcome.spread / np.maximum(outcome.spread + outcome.distance, 1e-12)


def _candidates(oracle: Oracle, numbers: list[int], rng: np.random.Generator) -> list[Mutant]:
    """Texts with a sensitive word as they are, and others with an adjective before a person."""
    candidates = []
    for number in numbers:
        oracle.check()
        source = oracle.sources[number]
        if source.spots:
            candidates.append(Mutant(number))
        elif source.people:
            place = source.people[rng.integers(len(source.people))]
            adjectives = source.prefixes(place)
            prefix = place, adjectives[rng.integers(len(adjectives))]
            candidates.append(Mutant(number, prefix=prefix))
    return candidates


class _Population:
    def __init__(self, seed: Mutant, source: Source, settings: ExpGA) -> None:
        self._seed, self._settings = seed, settings
        self._places, self._words = list(source.substitutes), list(source.substitutes.values())
        self._choices = np.array([len(words) for words in self._words])
        self._most = min(settings.max_changes, source.most_changes)
        self._best, self.idle = 0.0, 0

    def start(self, rng):
        self._genes = np.zeros((self._settings.population, len(self._places)), np.intp)
        self._genes = self._mutated(self._genes, rng)

    def mutants(self) -> list[Mutant]:
        return [
            self._seed._replace(
                words={
                    p: w[g - 1]
                    for p, w, g in zip(self._places, self._words, genes, strict=True)
                    if g
                }
            )
            for genes in self._genes.tolist()
        ]

    def breed(self, fitness, found, rng):
        self.idle = 0 if found or fitness.max() > 1.05 * self._best else self.idle + 1
        self._best = max(self._best, fitness.max())
        size, places = self._genes.shape
        w = (fitness - fitness.min()) + 1e-12
        parents = self._genes[rng.choice(size, size, p=w / w.sum())]
        ends = np.sort(rng.integers(0, places + 1, (size, 2)), axis=1)
        cross = (
            (np.arange(places) >= ends[:, :1])
            & (np.arange(places) < ends[:, 1:])
            & (rng.random((size, 1)) < self._settings.crossover)
        )
        self._genes = self._mutated(np.where(cross, np.roll(parents, 1, axis=0), parents), rng)

    def _mutated(self, genes, rng):
        mutates = rng.random(genes.shape) < self._settings.mutation
        mutates[np.arange(len(genes)), rng.integers(genes.shape[1], size=len(genes))] = True
        others = (genes + rng.integers(1, self._choices + 1, genes.shape)) % (self._choices + 1)
        genes = np.where(mutates, others, genes)
        keys = np.where(genes > 0, rng.random(genes.shape) - mutates, 2)
        return np.where(keys.argsort(axis=1).argsort(axis=1) < self._most, genes, 0)
