"""How often twins of a model that answers at random are found, and what that costs in queries."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import fairbench as fb
from benchmarks.common import Row
from fairbench.individual.flips import FlipResult

PEOPLE, FAIR_CALLS, BIASED_CALLS = 100, 150, 10
DATA = fb.Dataset(pd.DataFrame({"sex": ["f", "m"] * 50, "n": range(PEOPLE)}), protected="sex")


def flips(women: float, men: float, seed: int) -> FlipResult:
    """For a model that says yes with these chances."""
    rng = np.random.default_rng(seed)

    def model(rows: pd.DataFrame) -> np.ndarray:
        return rng.random(len(rows)) < np.where(rows["sex"] == "f", women, men)

    return fb.flips(fb.Model(model, DATA, random=True), DATA)


def _cost(results: list[FlipResult]) -> str:
    return f"{np.mean([result.queries for result in results]) / PEOPLE:.1f} queries a person"


def run() -> Iterator[Row]:
    for chance in (0.02, 0.5):
        results = [flips(chance, chance, seed) for seed in range(FAIR_CALLS)]
        seeming = np.mean([result.unsettled for result in results])
        yield {
            "measure": f"% of calls with a find, when all get a yes with chance {chance}",
            "value": 100 * np.mean([result.found > 0 for result in results]),
            "at_most": 1,
            "detail": f"{seeming:.0f} of {PEOPLE} people differ at first; {_cost(results)}",
        }
    for women, men in ((0, 1), (0.1, 0.9), (0.2, 0.8), (0.3, 0.7), (0.4, 0.6)):
        results = [flips(women, men, seed) for seed in range(BIASED_CALLS)]
        yield {
            "measure": f"% of people found, at chances of {women} and {men}",
            "value": 100 * np.mean([result.ratio for result in results]),
            "detail": _cost(results),
        }
