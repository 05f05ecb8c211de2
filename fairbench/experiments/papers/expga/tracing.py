"""ExpGA step by step, on a table small enough to draw."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pandas as pd

import fairbench as fb
from fairbench.core.messages import Parameter
from fairbench.core.ranges import Count, Seed
from fairbench.core.run import Stopped
from fairbench.core.settings import checked
from fairbench.experiments.papers.expga.trace_result import Trace
from fairbench.individual.criterion import ANOTHER_LABEL
from fairbench.individual.methods.expga import cross, fitness_of, mutate, select
from fairbench.individual.oracle import Oracle
from fairbench.tables.columns import Codes
from fairbench.tables.dataset import check_dataset

_MOST_MEMBERS = 1000


@checked
def trace(
    model: Any,
    data: fb.Dataset,
    settings: fb.ExpGA,
    *,
    generations: Annotated[int, Count(1, 1000)] = 1,
    seed: Seed = 0,
) -> Trace:
    """Run one population of ExpGA as `fb.search` does, and keep every step.

    Args:
        model: one that scores two classes.
        data: a table of two numeric columns and a protected one with two values.
        settings: ExpGA's, with LIME's seeds.
        generations: how many to breed.
        seed: of the search.

    Returns:
        A Trace, with a table and a picture of each step.

    Example:
        >>> frame = fb.load("ricci").frame[["Oral", "Written", "Position"]].round()
        >>> frame["passed"] = frame["Oral"] > 70
        >>> data = fb.Dataset(frame, protected="Position", target="passed")
        >>> trace(fb.train(data, "lr"), data, fb.ExpGA(population=6, rank=3, samples=100))
        <Trace of 6 seeds, to generation 1>
    """
    adapter = fb.Model(model, _drawable(data))
    if not isinstance(settings, fb.ExpGA) or settings.seeding != "lime":
        raise fb.InputError("trace takes settings that use LIME, such as fb.ExpGA(population=6).")
    Count(2, _MOST_MEMBERS).check("A traced population", settings.population)
    settings, space = replace(settings, islands=1), data.space
    plane = _plane(adapter, data)
    axes = list(plane)[:2]
    populations: list[pd.DataFrame] = []
    steps: dict[str, pd.DataFrame] = {}
    explained: list[pd.DataFrame] = []

    def points(codes: Codes) -> pd.DataFrame:
        return space.decode(codes)[axes]

    def expga(oracle: Oracle, rng: np.random.Generator) -> None:
        kind = settings.fitness_for(oracle)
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
                steps["selected"] = points(members[parents])
                steps["selected"].insert(0, "parent", parents)
                steps["crossed"], steps["mutated"] = points(crossed), points(children)
            members = children

    result = fb.search(adapter, data, expga, max_tests=space.size + 1, seed=seed)
    if result.stopped_by == "user":
        raise Stopped
    if len(populations) < 2:
        raise fb.InputError("The first generation used up the space. Trace a smaller population.")
    weights = result.details["weights"].add_prefix("weight of ")
    candidates = pd.concat(
        [explained[0], weights, result.details["candidates"]], axis=1, join="inner"
    )
    breeding = pd.concat(steps, axis=1).rename_axis("child")
    return Trace(plane, candidates, populations, breeding, result)


def _drawable(data: fb.Dataset) -> fb.Dataset:
    check_dataset(data)
    space = data.space
    free = [space.columns[position] for position in space.unprotected]
    plain = all(c.numeric and len(c.levels) > 1 and c.levels.notna().all() for c in free)
    if len(free) != 2 or not plain or len(space.variants) != 2 or space.valid is not None:
        raise fb.InputError(
            "A trace is drawn on a plane. Pass a table of two numeric columns without missing "
            "values and a protected one with two values, and no ",
            Parameter("valid"),
            ". For any other, see the details of fb.search(model, data, 'expga').",
        )
    return data


def _plane(model: fb.Model, data: fb.Dataset) -> pd.DataFrame:
    """Every input of the space, with the last class's score for each protected value."""
    space = data.space
    codes = np.zeros((space.size, len(space.columns)), dtype=np.int32)
    sizes = space.sizes[space.unprotected].tolist()
    codes[:, space.unprotected] = np.indices(sizes).reshape(2, -1).T
    inputs = space.decode(codes)
    twins = [space.with_variants(inputs, np.full(len(inputs), which)) for which in (0, 1)]
    scores = [model.scores(twin) for twin in twins]
    if scores[0].shape[1] != 2:
        raise fb.InputError("A trace needs a model with two classes.")
    name = space.names[space.protected[0]]
    plane = inputs[[space.names[position] for position in space.unprotected]].copy()
    for twin, score in zip(twins, scores, strict=True):
        plane[f"score if {twin[name].iloc[0]}"] = score[:, 1]
    hit = ANOTHER_LABEL.differs(model.predict(twins[0]), model.predict(twins[1]))
    return plane.assign(gap=np.abs(scores[0] - scores[1])[:, 1], hit=hit)
