"""ExpGA step by step, on a table small enough to draw."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, check_choice, check_count
from fairbench.individual.methods.expga import ExpGA, cross, fitness_of, mutate, select
from fairbench.individual.oracle import Oracle
from fairbench.individual.search import search
from fairbench.individual.search_result import SearchResult
from fairbench.models.adapter import Model
from fairbench.tables.columns import Codes
from fairbench.tables.dataset import Dataset, check_dataset

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STEPS = ("space", "seeds", "generation", "evolution")

_MOST_GENERATIONS = 1000
_MOST_MEMBERS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """What ExpGA did. Members are numbered from 0, in the population's order.

    Attributes:
        space: every input, with its twins' scores, their `gap`, and whether it is a `hit`.
        candidates: the rows that LIME explained, with its weights, the protected column's `rank`,
            and whether they `passed`.
        populations: a frame for each generation, the seeds first, with the columns of `space`,
            each member's `fitness` and its `chance` at one spin of the wheel.
        breeding: the first generation: each child's `parent`, and its inputs after each step.
        result: the search's counts.
    """

    space: pd.DataFrame
    candidates: pd.DataFrame
    populations: list[pd.DataFrame]
    breeding: pd.DataFrame
    result: SearchResult

    def __repr__(self) -> str:
        seeds, *later = self.populations
        return f"<Trace of {len(seeds)} seeds, to generation {len(later)}>"

    def plot(self, step: str = "generation") -> "Figure":
        """Draw the `space`, the choice of `seeds`, the first `generation`, or the `evolution`."""
        from fairbench.experiments.papers.expga import trace_figures

        check_choice("step", step, STEPS)
        figure: Figure = getattr(trace_figures, step)(self)
        return figure


def trace(
    model: Any, data: Dataset, settings: ExpGA, *, generations: int = 1, seed: int = 0
) -> Trace:
    """Run one population of ExpGA as `fb.search` does, and keep every step.

    The table has two numeric columns and a protected one, and the model scores two classes.
    """
    adapter = Model(model, _checked(data))
    check_count("generations", generations, 1, _MOST_GENERATIONS)
    if not isinstance(settings, ExpGA) or settings.seeding != "lime":
        raise InputError("trace takes settings that use LIME, such as fb.ExpGA(population=6).")
    check_count("A traced population", settings.population, 2, _MOST_MEMBERS)
    settings, space = replace(settings, islands=1), data.space
    plane = _plane(adapter, data)
    axes = list(plane)[:2]
    populations: list[pd.DataFrame] = []
    steps: dict[str, pd.DataFrame] = {}
    explained: list[pd.DataFrame] = []

    def points(codes: Codes) -> pd.DataFrame:
        return space.decode(codes)[axes]

    def expga(oracle: Oracle, rng: np.random.Generator) -> None:
        kind = settings._fitness_for(oracle)
        candidates = settings.draw_candidates(oracle, rng)
        explained.append(space.decode(candidates))
        seeds = settings.select_seeds(candidates, oracle, rng)
        members = np.resize(seeds, (settings.population, seeds.shape[1]))
        while True:
            fitness = fitness_of(oracle.test(members, scored=kind == "gap"), kind)
            chance = fitness / fitness.sum() if fitness.any() else 1 / len(fitness)
            scored = points(members).merge(plane, how="left")
            populations.append(scored.assign(fitness=fitness, chance=chance))
            if len(populations) > generations:
                return
            parents = select(fitness, rng)
            crossed = cross(members[parents], space, settings.crossover, rng)
            children = mutate(crossed, space, settings.mutation, rng)
            if not steps:
                steps["selected"] = points(members[parents]).assign(parent=parents)[
                    ["parent", *axes]
                ]
                steps["crossed"], steps["mutated"] = points(crossed), points(children)
            members = children

    result = search(adapter, data, expga, max_tests=space.size + 1, seed=seed)
    if result.stopped_by == "user":
        raise KeyboardInterrupt
    if len(populations) < 2:
        raise InputError("The first generation used up the space. Trace a smaller population.")
    weights = result.details["weights"].add_prefix("weight of ")
    candidates = pd.concat(
        [explained[0], weights, result.details["candidates"]], axis=1, join="inner"
    )
    breeding = pd.concat(steps, axis=1).rename_axis("child")
    return Trace(plane, candidates, populations, breeding, result)


def _checked(data: Dataset) -> Dataset:
    check_dataset(data)
    space = data.space
    free = [space.columns[position] for position in space.unprotected]
    plain = all(c.numeric and len(c.levels) > 1 and c.levels.notna().all() for c in free)
    if len(free) != 2 or not plain or len(space.variants) != 2 or space.valid is not None:
        raise InputError(
            "A trace is drawn on a plane. Pass a table of two numeric columns without gaps and a "
            "protected one with two values, and no valid=. For any other, see the details of "
            "fb.search(model, data, 'expga')."
        )
    return data


def _plane(model: Model, data: Dataset) -> pd.DataFrame:
    """Every input of the space, with the last class's score for each protected value."""
    space = data.space
    codes = np.zeros((space.size, len(space.columns)), dtype=np.int32)
    sizes = space.sizes[space.unprotected].tolist()
    codes[:, space.unprotected] = np.indices(sizes).reshape(2, -1).T
    inputs = space.decode(codes)
    twins = [space.with_variants(inputs, np.full(len(inputs), which)) for which in (0, 1)]
    scores = [model.scores(twin) for twin in twins]
    if scores[0].shape[1] != 2:
        raise InputError("A trace needs a model with two classes.")
    name = space.names[space.protected[0]]
    plane = inputs[[space.names[position] for position in space.unprotected]].copy()
    for twin, own in zip(twins, scores, strict=True):
        plane[f"score if {twin[name].iloc[0]}"] = own[:, 1]
    hit = model.predict(twins[0]) != model.predict(twins[1])
    return plane.assign(gap=np.abs(scores[0] - scores[1])[:, 1], hit=hit)
