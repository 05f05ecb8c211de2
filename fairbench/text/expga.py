"""ExpGA for texts: seeds chosen by their explanations, then a genetic search around each.

Fan, Wei, Jin, Yang and Liu, "Explanation-Guided Fairness Testing through Genetic Algorithm",
ICSE 2022.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.ranges import Choice, Count, Number
from fairbench.core.settings import Settings, setting
from fairbench.text import lime
from fairbench.text.oracle import TextOracle, TextOutcome
from fairbench.text.population import GenePool
from fairbench.text.sources import Mutant
from fairbench.text.tokens import Tokens

_TEXTS_A_CALL = 100
_WAVE = 32  # candidates that are explained, and then bred, in the same model calls
_PROMISING = 0.3  # the reach below which a candidate waits until all texts have been screened
_SAMPLES_A_WORD, _MOST_SAMPLES = 2, 500


class _Candidate(NamedTuple):
    mutant: Mutant
    label: Any
    reach: float


class _Question(NamedTuple):
    tokens: Tokens
    label: Any
    draws: int


@dataclass(frozen=True, kw_only=True)
class ExpGA(Settings):
    """Explanation-guided seeds, each with a population of its own.

    A text's *reach* is how much of the way to another label its twins cover, from 0 to 1: their
    gap over that gap plus the distance to a flip, in log odds. The result's
    `details["candidates"]` gives each candidate's `reach` and `rank`, and whether it `passed`.

    Deviations from the paper:

    - Word lists, widened by embedding neighbors, stand in for its knowledge graph.
    - Candidates are tested first, and those nearest to a flip are explained and bred first.
    - LIME is not asked where its answer cannot matter, or costs more than testing all of a
      candidate's mutants. Its sample is small, and its queries count.
    - The adjective before a noun for a person is one more gene.
    - Fitness is by default the reach, and selection goes by what it is above the population's
      least. A child that would be a repeat mutates again, and a seed without progress is left.
    - The population is that of the paper's code, where its text has 20.

    The nearest to the paper is `ExpGA(seeding="lime-package", screening=False, evident=None,
    patience=None, fitness="gap", population=20)`.

    Example:
        >>> import fairbench as fb
        >>> def model(texts):
        ...     return ["She" in text and "movie" in text for text in texts]
        >>> texts, method = ["She said that the film was fine."], fb.text.ExpGA(patience=None)
        >>> fb.text.search(model, texts, method).inputs[0]
        'She said that the movie was fine.'
    """

    candidates: int = setting(1000, "The most texts from which seeds are chosen at a time", Count())
    seed_share: float = setting(
        0.5,
        "The most of the budget left that testing candidates spends",
        Number(0, 1, strict=True),
    )
    screening: bool = setting(True, "Whether the candidates nearest to a flip go first")
    seeding: str = setting(
        "lime",
        "lime-package explains one candidate at a time; all takes every one, unexplained",
        Choice("lime", "lime-package", "all"),
    )
    evident: float | None = setting(
        0.5, "The reach from which a candidate needs no explanation", Number(0, 1)
    )
    samples: int | None = setting(
        None, "LIME's sample for a candidate; by default 2 for each word", Count(2, 10_000)
    )
    rank: int = setting(
        20, "A seed has a sensitive word among so many of its weightiest words", Count()
    )
    population: int = setting(10, "Mutants of a seed in each generation", Count(2, 10_000))
    generations: int = setting(20, "The most generations of a seed", Count(0))
    patience: int | None = setting(
        2, "Generations without progress, after which a seed is left", Count()
    )
    fitness: str = setting(
        "reach", "What selection favors; gap is the paper's", Choice("reach", "gap")
    )
    crossover: float = setting(0.5, "The chance that two parents swap a fragment", Number(0, 1))
    mutation: float = setting(0.05, "The chance that a word gives way to a neighbor", Number(0, 1))
    max_changes: int = setting(10, "The most words that a mutant replaces", Count())

    def __call__(self, oracle: TextOracle, rng: np.random.Generator) -> None:
        log = []
        try:
            for wave in self._waves(oracle, rng):
                ranks = self._ranks(oracle, wave, rng)
                seeds = []
                for candidate, rank in zip(wave, ranks, strict=True):
                    passed = rank is None or rank <= self.rank
                    seeds += [candidate.mutant] if passed else []
                    source = oracle.sources[candidate.mutant.source].text
                    log.append((source, candidate.reach, np.nan if rank is None else rank, passed))
                self._evolve(oracle, seeds, rng)
        finally:
            columns = ["source", "reach", "rank", "passed"]
            oracle.record("candidates", pd.DataFrame(log, columns=columns))

    def _waves(self, oracle: TextOracle, rng: np.random.Generator) -> Iterator[list[_Candidate]]:
        """Tested candidates that can mutate, a few at a time, the most promising first."""
        waiting = rng.permutation(len(oracle.sources)).tolist()
        pool: list[_Candidate] = []
        while waiting:
            pool += self._screen(oracle, waiting, rng)
            pool.sort(key=lambda candidate: -candidate.reach * self.screening)
            least = _PROMISING if waiting and self.screening else 0
            ready = [candidate for candidate in pool if candidate.reach >= least]
            del pool[: len(ready)]
            evident = [candidate for candidate in ready if self._is_evident(candidate)]
            others = [candidate for candidate in ready if not self._is_evident(candidate)]
            for candidates, size in ((evident, _WAVE), (others, _WAVE // 4)):
                for start in range(0, len(candidates), size):
                    yield [c for c in candidates[start : start + size] if _can_mutate(oracle, c)]

    def _is_evident(self, candidate: _Candidate) -> bool:
        return self.evident is not None and candidate.reach >= self.evident

    def _screen(
        self, oracle: TextOracle, waiting: list[int], rng: np.random.Generator
    ) -> list[_Candidate]:
        """Take texts off the list and test them, until there are enough candidates."""
        candidates: list[_Candidate] = []
        until = oracle.spent + self.seed_share * (1 - oracle.spent)
        while True:
            affordable = max(self.seed_share * oracle.tests_left / 4, 1)
            count = int(min(_TEXTS_A_CALL, self.candidates - len(candidates), affordable))
            starts = [_start(oracle, waiting.pop(), rng) for _ in waiting[:count]]
            if mutants := [mutant for mutant in starts if mutant is not None]:
                outcome = oracle.test(mutants)
                tested = map(_Candidate, mutants, outcome.label, _reach(outcome))
                candidates += compress(tested, outcome.new)
            if not waiting or len(candidates) >= self.candidates or oracle.spent >= until:
                return candidates

    def _ranks(
        self, oracle: TextOracle, wave: list[_Candidate], rng: np.random.Generator
    ) -> list[int | None]:
        """The best place of a sensitive word in each candidate's explanation, where it matters."""
        asked, cost = {}, oracle.domain.cost()
        for number, candidate in enumerate(wave if self.seeding != "all" else ()):
            oracle.check()
            source = oracle.sources[candidate.mutant.source]
            tokens = Tokens(source.written(candidate.mutant))
            words = len(set(tokens.lower))
            draws = self.samples or min(_SAMPLES_A_WORD * words, _MOST_SAMPLES)
            cheap = self.evident is not None and source.most_mutants * cost <= draws
            if not (cheap or self._is_evident(candidate)) and words > self.rank:
                asked[number] = _Question(tokens, candidate.label, draws)

        explain = _explain_together if self.seeding == "lime" else _explain_by_package
        explanations = explain(oracle, list(asked.values()), rng)
        ranks: list[int | None] = [None] * len(wave)
        for (number, (tokens, _, _)), weights in zip(asked.items(), explanations, strict=True):
            sensitive = {tokens.lower[spot.stop - 1] for spot in oracle.attribute.spots(tokens)}
            best = max(abs(weight) for word, weight in weights.items() if word.lower() in sensitive)
            ranks[number] = sum(int(abs(weight) >= best) for weight in weights.values())
        return ranks

    def _evolve(self, oracle: TextOracle, seeds: list[Mutant], rng: np.random.Generator) -> None:
        """Breed each seed's population. A generation of all of them is one request."""
        populations = [
            GenePool(seed, oracle.sources[seed.source], self.population, self.max_changes)
            for seed in seeds
        ]
        for _ in range(self.generations):
            if not populations:
                return
            for population in populations:
                population.mutate(self.mutation, rng)
            outcome = oracle.test(mutant for pool in populations for mutant in pool.mutants())
            fitness = outcome.gap if self.fitness == "gap" else _reach(outcome)
            fitness = fitness.reshape(-1, self.population)
            found = (outcome.hit & outcome.new).reshape(-1, self.population)
            for population, values, hits in zip(populations, fitness, found, strict=True):
                population.select(values, bool(hits.any()), rng)
                population.cross(self.crossover, rng)
            populations = [pool for pool in populations if pool.idle != self.patience]


def _explain_together(
    oracle: TextOracle, questions: list[_Question], rng: np.random.Generator
) -> Iterator[dict[str, float]]:
    """The weights of each text's words, from one request for all samples."""
    samples = [lime.sample(tokens, draws, rng) for tokens, _, draws in questions]
    texts = [text for sample in samples for text in sample.texts]
    labels = [label for _, label, draws in questions for _ in range(draws)]
    scores = oracle.support(texts, labels) if texts else np.empty(0)
    for sample in samples:
        sample_scores, scores = np.split(scores, [len(sample.texts)])
        yield dict(zip(sample.words, lime.weights(sample.kept, sample_scores), strict=True))


def _explain_by_package(
    oracle: TextOracle, questions: list[_Question], rng: np.random.Generator
) -> Iterator[dict[str, float]]:
    """The same from the `lime` package, with a request for each text."""
    for tokens, label, draws in questions:
        ask = partial(oracle.support, labels=[label] * draws)
        yield lime.by_package(tokens.text, ask, draws, rng)[0]


def _start(oracle: TextOracle, number: int, rng: np.random.Generator) -> Mutant | None:
    """A text with a sensitive word as it is, and another with an adjective before a person."""
    source = oracle.sources[number]
    oracle.check()
    if source.spots:
        return Mutant(number)
    if source.people:
        return Mutant(number, prefix=source.prefixes[rng.integers(len(source.prefixes))])
    return None


def _can_mutate(oracle: TextOracle, candidate: _Candidate) -> bool:
    oracle.check()
    source = oracle.sources[candidate.mutant.source]
    taken = 0 if source.spots else 1  # a seed without a sensitive word has one of the prefixes
    return bool(source.substitutes) or len(source.prefixes) > taken


def _reach(outcome: TextOutcome) -> NDArray[np.float64]:
    """How much of the way to a flip the twins' gap covers, in log odds: from 0, to 1 for a hit."""
    reach = outcome.spread / np.maximum(outcome.spread + outcome.distance, 1e-12)
    return np.where(outcome.hit, 1.0, reach)
