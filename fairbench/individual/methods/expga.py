"""ExpGA: seeds chosen by their explanations, then a genetic search.

Fan, Wei, Jin, Yang and Liu, "Explanation-Guided Fairness Testing through Genetic Algorithm",
ICSE 2022.
"""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.core.ranges import Choice, Count, Number
from fairbench.core.settings import Settings, setting
from fairbench.individual.lime import Floats, Lime, ranks
from fairbench.individual.oracle import Oracle, Outcome
from fairbench.individual.rounds import Rounds
from fairbench.tables.columns import Codes
from fairbench.tables.space import Space

# The paper sets its rank threshold so that about a fifth of 100 rows pass.
_PILOT = 100
_PASSING = 0.2
_GROWTH = 100  # of the queries so far, in one batch for LIME
_MOST = 1_000_000
_TESTS_PER_ISLAND, _MOST_ISLANDS = 25_000, 4


@dataclass(frozen=True, kw_only=True)
class ExpGA(Settings):
    """Breed inputs whose explanations give weight to a protected column.

    `fitness` is one of:
        gap: the paper's, the largest difference in score among an input and its twins.
        hit: the published code's, 3 for a discriminatory input and 1 for any other.
        new: 3 for a discriminatory input that was not found before, and 0 for any other.
        flat: the same for all, so that nothing is selected for.
        auto: `gap` for a model with scores, else `hit`.

    The result's `details` have the `seeds`, by candidate number; the `generations`; and the
    `rank`, `samples`, `fitness` and `islands` that were used. If any candidate was explained,
    `candidates` has each one's rank and whether it passed, and `weights` has LIME's weights.

    Deviations from the paper:

    - One LIME sample serves all candidates, and its queries are counted. `seeding="lime-package"`
      has the `lime` package draw one for each, as in the paper.
    - The model is asked about the nearest levels to LIME's draws, and not about those that fail
      `valid`. Without scores, LIME explains whether the label stays the same.
    - Seed selection ends once it has spent `seed_share` of the budget.
    - Too few seeds are repeated to fill the population. With none, the best-ranked ones serve.
    - Crossover works on the selected population, which the paper's Algorithm 2 sets aside.
    - A large budget is shared by a few independent populations, one model call serving them all.
      `islands=1` is the paper's single one.
    - A child that fails the Dataset's `valid` gives way to its parent.

    Unlike in the published code, crossover swaps both ways and its run is never empty; mutation
    reaches every level and spares protected columns; and a seed counts as found only once tested.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german")
        >>> result = fb.search(fb.train(data, "lr"), data, fb.ExpGA(samples=500, generations=3))
        >>> result.details["generations"]["generation"].tolist()
        [0, 1, 2, 3]
    """

    seeding: str = setting(
        "lime",
        "How seeds are picked; lime-package draws a sample for each candidate",
        Choice("lime", "lime-package", "random"),
    )
    source: str = setting("rows", "Where candidates come from", Choice("rows", "uniform"))
    candidates: int = setting(1000, "The most candidates to explain", Count(1, _MOST))
    samples: int = setting(5000, "The size of LIME's sample", Count(1, _MOST))
    rank: int | None = setting(
        None,
        "A seed has a protected column within this rank; by default, so that a fifth pass",
        Count(),
    )
    seed_share: float = setting(
        0.25, "The most of the budget that seed selection may spend", Number(0, 1, strict=True)
    )
    population: int = setting(100, "Inputs in each generation, and the most seeds", Count(1, _MOST))
    islands: int | None = setting(
        None,
        "Independent populations; by default one for each 25,000 tests, and at most 4",
        Count(),
    )
    generations: int | None = setting(
        None, "Generations after the seeds; by default, no limit", Count(0)
    )
    fitness: str = setting(
        "auto", "What selection favors", Choice("auto", "gap", "hit", "new", "flat")
    )
    crossover: float = setting(
        0.9, "The chance that two parents swap a run of columns", Number(0, 1)
    )
    mutation: float = setting(
        0.05, "The chance that an unprotected column is drawn afresh", Number(0, 1)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.islands is not None:
            Count(1, _MOST // self.population).check("islands", self.islands)

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        space, kind = oracle.space, self.fitness_for(oracle)
        oracle.record("fitness", kind)
        islands = self.islands or int(
            np.clip(oracle.tests_left / _TESTS_PER_ISLAND, 1, _MOST_ISLANDS)
        )
        oracle.record("islands", islands)
        seeds = self.select_seeds(self.draw_candidates(oracle, rng), oracle, rng)
        seeds = np.resize(seeds, (self.population, len(space.sizes)))
        population = children = np.tile(seeds, (islands, 1))
        fitness = np.zeros(len(population))
        members = [
            slice(start, start + len(seeds)) for start in range(0, len(population), len(seeds))
        ]

        generations = Rounds(oracle, "generation", first=0)
        try:
            for generation in itertools.count():
                outcome = oracle.test(children, scored=kind == "gap")
                valid = ~np.isnan(outcome.low)
                population = np.where(valid[:, None], children, population)
                fitness = np.where(valid, fitness_of(outcome, kind), fitness)
                generations.close(fitness=float(fitness.mean()))
                if generation == self.generations:
                    return
                parents = np.concatenate(
                    [island.start + select(fitness[island], rng) for island in members]
                )
                population, fitness = population[parents], fitness[parents]
                children = np.concatenate(
                    [cross(population[island], space, self.crossover, rng) for island in members]
                )
                children = mutate(children, space, self.mutation, rng)
        finally:
            oracle.record("generations", generations.frame(fitness=math.nan))

    def draw_candidates(self, oracle: Oracle, rng: np.random.Generator) -> Codes:
        """The inputs among which seeds are sought, in random order."""
        if self.source == "rows":
            return oracle.rows[rng.permutation(len(oracle.rows))[: self.candidates]]
        return oracle.space.sample(self.candidates, rng)

    def select_seeds(self, candidates: Codes, oracle: Oracle, rng: np.random.Generator) -> Codes:
        """Up to `population` candidates in whose explanation a protected column ranks high."""
        space = oracle.space
        if (valid := space.allows(space.decode(candidates))).any():
            candidates = candidates[valid]

        chosen = np.arange(len(candidates))
        if self.seeding != "random" and valid.any():
            weights, places, threshold = self._explain(candidates, oracle, rng)
            if len(places):
                passed = places <= threshold
                chosen = np.flatnonzero(passed) if passed.any() else places.argsort(kind="stable")
                oracle.record("rank", threshold)
                oracle.record("candidates", pd.DataFrame({"rank": places, "passed": passed}))
                oracle.record("weights", pd.DataFrame(weights, columns=space.names))
        chosen = chosen[: self.population]
        oracle.record("seeds", space.decode(candidates[chosen]).set_axis(chosen))
        return candidates[chosen]

    def _explain(
        self, candidates: Codes, oracle: Oracle, rng: np.random.Generator
    ) -> tuple[Floats, NDArray[np.intp], int]:
        """Explain candidates in turn, until enough pass or their share of the budget is spent.

        Returns their weights, the best rank of a protected column in each, and the threshold.
        """
        explain = self._explain_together if self.seeding == "lime" else self._explain_by_package
        weights, places = [np.empty((0, candidates.shape[1]))], np.empty(0, dtype=np.intp)
        threshold = self.rank or 0
        for batch in explain(candidates, oracle, rng):
            weights.append(batch)
            places = np.append(places, ranks(batch)[:, oracle.space.protected].min(axis=1))
            threshold = threshold or _usual_threshold(places)
            if np.count_nonzero(places <= threshold) >= self.population:
                break
        return np.concatenate(weights), places, threshold

    def _explain_together(
        self, candidates: Codes, oracle: Oracle, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """The weights of one batch of candidates after another, all from one sample."""
        lime, ask = Lime(oracle.space, oracle.rows), _Scorer(oracle)
        sample = lime.sample(self.samples, rng)
        valid = oracle.space.allows(oracle.space.decode(sample.codes))
        scores = ask.within(sample.codes[valid], 0.75 * self.seed_share)
        points = sample.points[valid][: len(scores)]
        oracle.record("samples", len(scores))
        while len(scores) and len(answers := ask.within(candidates[:_PILOT], self.seed_share)):
            batch, candidates = np.split(candidates, [len(answers)])
            yield lime.weights(batch, answers, points, ask.widened(scores))

    def _explain_by_package(
        self, candidates: Codes, oracle: Oracle, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """The same from the `lime` package. The last sample is cut where `seed_share` ends."""
        ask, space = _Scorer(oracle), oracle.space

        def top_scores(codes: Codes) -> Floats:
            valid = np.flatnonzero(space.allows(space.decode(codes)))
            top = np.full(len(codes), np.nan)
            if len(scores := ask.within(codes[valid], self.seed_share)) < 2:
                raise _ShareSpentError
            top[valid[: len(scores)]] = scores[:, scores[0].argmax()]
            return top

        explain = Lime(space, oracle.rows).by_package(top_scores, self.samples, rng)
        oracle.record("samples", self.samples)
        for start in range(0, len(candidates), _PILOT):
            weights = []
            with suppress(_ShareSpentError):
                for candidate in candidates[start : start + _PILOT]:
                    weights.append(explain(candidate))
            if weights:
                yield np.array(weights)
            if len(weights) < _PILOT:
                return

    def fitness_for(self, oracle: Oracle) -> str:
        """The kind of fitness that this model gets."""
        if self.fitness == "auto":
            return "gap" if oracle.has_scores else "hit"
        if self.fitness == "gap" and not oracle.has_scores:
            raise InputError(
                Parameter("fitness", "'gap'"),
                " needs scores, and this model gives only labels. Pass ",
                Parameter("fitness", "'hit'"),
                ".",
            )
        return self.fitness


def _usual_threshold(places: NDArray[np.intp]) -> int:
    """The rank, among those that occur, that the nearest to a fifth of `places` are within."""
    occurring, counts = np.unique(places, return_counts=True)
    return int(occurring[np.abs(counts.cumsum() / len(places) - _PASSING).argmin()])


def fitness_of(outcome: Outcome, kind: str) -> Floats:
    """The fitness of each tested input, as `ExpGA` defines the kinds."""
    if kind == "gap":
        return (outcome.high - outcome.low).astype(float)
    if kind == "hit":
        return np.where(outcome.hit, 3.0, 1.0)
    if kind == "new":
        return np.where(outcome.hit & outcome.new, 3.0, 0.0)
    return np.ones(len(outcome.hit))


def select(fitness: Floats, rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw as many parents, with replacement, in proportion to fitness; evenly if all have none."""
    wheel = np.cumsum(fitness if fitness.any() else np.ones(len(fitness)))
    return np.asarray(wheel[:-1].searchsorted(rng.random(len(wheel)) * wheel[-1], side="right"))


def cross(parents: Codes, space: Space, rate: float, rng: np.random.Generator) -> Codes:
    """Let each two neighbors swap a run of unprotected columns, with the chance `rate`.

    `select` leaves parents in random order, so a neighbor is a random partner.
    """
    pairs, width = len(parents) // 2, len(space.unprotected)
    # Two different cuts among the width + 1, so that every run is as likely and none is empty.
    cut = rng.integers(width + 1, size=(pairs, 1))
    other = (cut + rng.integers(1, width + 1, size=(pairs, 1))) % (width + 1)
    run = (np.arange(width) >= cut) != (np.arange(width) >= other)
    swapped = np.zeros((pairs, parents.shape[1]), dtype=bool)
    swapped[:, space.unprotected] = run & (rng.random((pairs, 1)) < rate)

    children = parents.copy()
    left, right = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
    np.copyto(children[left], parents[right], where=swapped)
    np.copyto(children[right], parents[left], where=swapped)
    return children


def mutate(inputs: Codes, space: Space, rate: float, rng: np.random.Generator) -> Codes:
    """Draw each unprotected column afresh from all its levels, with the chance `rate`."""
    redrawn = rng.random(inputs.shape) < rate
    redrawn[:, space.protected] = False
    return np.where(redrawn, space.sample(len(inputs), rng), inputs)


class _ShareSpentError(Exception):
    """Leaves the `lime` package when no sample can be answered."""


class _Scorer:
    """The model's scores for LIME. Labels stand in for them as one 0/1 column each."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle = oracle
        self._labels: dict[object, int] = {}

    def within(self, codes: Codes, share: float) -> Floats:
        """Scores for as many of the first `codes` as keep the budget's use within `share`."""
        oracle = self._oracle
        parts: list[Floats] = []
        done = 0
        while done < len(codes):
            # The queries so far tell what one costs. The cap covers a model's uneven timing.
            asked, spent = oracle.counts.queries, oracle.spent
            if not asked:
                size = int(spent < share)
            else:
                size = int(asked * min(share / spent - 1 if spent else math.inf, _GROWTH))
            if size < 1:
                break
            parts.append(self._ask(codes[done : done + size]))
            done += size
        return np.concatenate([self.widened(part) for part in parts]) if parts else np.empty((0, 0))

    def widened(self, scores: Floats) -> Floats:
        """Earlier scores, with a column for each label that has turned up since."""
        missing = len(self._labels) - scores.shape[1]
        return np.pad(scores, ((0, 0), (0, missing))) if missing > 0 else scores

    def _ask(self, codes: Codes) -> Floats:
        if self._oracle.has_scores:
            return self._oracle.scores(codes)
        labels = self._oracle.predict(codes)
        columns = [self._labels.setdefault(label, len(self._labels)) for label in labels]
        return np.equal.outer(columns, np.arange(len(self._labels))).astype(float)
