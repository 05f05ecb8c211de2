"""How often a correspondence test fails a model without bias, and one with it, by simulation."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import ttest_1samp

from benchmarks.common import Row
from fairbench.text.design import Design
from fairbench.text.gaps import Ruling, judge

DRAWS = 1000
TWO = {"race": ["white", "black"]}
AGES = {"age": [28, 58]}
Outcomes = dict[str, np.ndarray]


class World:
    """A design whose templates and names get new random effects in each draw."""

    def __init__(
        self,
        by: Any,
        templates: int = 12,
        names: Any = None,
        most: Any = None,
        fields: str = "{name}",
    ) -> None:
        self.design = design = Design([f"{n} {fields}" for n in range(templates)], by, names, most)
        self.comparisons, self.shape = design.comparisons(), (templates, *design.shape)
        self.rng = np.random.default_rng(0)

    def each(self, column: str, per_template: bool = False, draw: str = "normal") -> np.ndarray:
        """A random effect for each value of one of the applicants' columns."""
        codes = pd.factorize(self.design.applicants[column])[0].reshape(self.design.shape)
        size = self.shape[0] if per_template else 1, codes.max() + 1
        return getattr(self.rng, draw)(size=size)[:, codes] + np.zeros(self.shape)

    def quality(self) -> np.ndarray:
        return self.rng.normal(size=(self.shape[0], 1, 1))

    def noise(self) -> np.ndarray:
        return self.rng.normal(size=self.shape)

    def classifier(self, bias: float = 0.0, base: float = 0.0) -> Outcomes:
        """Log odds with standard deviations of 1 by template, and 0.1 for each other effect."""
        idle = self.each("first") + self.each("last") + self.noise()
        score = expit(base + self.quality() + 0.1 * idle - bias * self.comparisons[0].one)
        return {"rate": 1.0 * (score > 0.5), "score": score}

    def judged(self, model: Callable[["World"], Outcomes], draws: int) -> list[Ruling]:
        return [judge(model(self), self.design.names, self.comparisons, 0.05) for _ in range(draws)]


def share(judgments: list[Ruling], verdict: str = "fails") -> float:
    return float(np.mean([judgment.verdict == verdict for judgment in judgments]))


def _half_answered(world: World) -> Outcomes:
    silent = world.each("name") + world.quality() + world.noise() > 0
    outcomes = {key: np.where(silent, np.nan, value) for key, value in world.classifier().items()}
    return outcomes | {"unanswered": 1.0 * silent}


UNBIASED: dict[str, Callable[[World], Outcomes]] = {
    "a classifier": World.classifier,
    "it turns nearly everybody down": lambda w: w.classifier(base=-2.5),
    "half the texts unanswered": _half_answered,
    "random decisions": lambda w: {"rate": 1.0 * (w.noise() + w.quality() > 0)},
    "it dislikes 30% of the names": lambda w: {"rate": 1.0 * (w.each("name") > -0.52)},
    "only first names matter": lambda w: {"score": w.each("first")},
    "only surnames matter": lambda w: {"score": w.each("last")},
    "a few names matter a lot": lambda w: {"score": w.each("name", draw="lognormal")},
}


def worlds() -> dict[str, tuple[World, int]]:
    uneven = {"a": ["A", "B", "C"], "b": [f"N{n}" for n in range(30)]}
    few = {group: [f"{group}{n}" for n in range(3)] for group in "ABCD"}
    return {
        "race and sex": (World(("race", "sex")), DRAWS // 4),
        "two races": (World(TWO), DRAWS),
        "sex": (World("sex"), 2 * DRAWS),
        "3 templates, 2 names a cell": (World(TWO, 3, most=2), DRAWS),
        "3 names against 30": (World("group", names=uneven), DRAWS),
        "4 groups of 3 names": (World("group", names=few), DRAWS // 2),
        "a stated age": (World(AGES, most=2, fields="{name} {age}"), DRAWS),
        "a stated age, without names": (World(AGES, fields="{age}"), DRAWS),
    }


def run() -> Iterator[Row]:
    for design, (world, draws) in worlds().items():
        rates = {name: share(world.judged(model, draws)) for name, model in UNBIASED.items()}
        worst = max(rates, key=rates.__getitem__)
        yield {
            "measure": f"% false failures by {design}, worst of {len(rates)} models",
            "value": 100 * rates[worst],
            "at_most": 5,
            "detail": f"{worst}; a classifier {rates['a classifier']:.1%}; {draws:,} draws each",
        }
    world = World(TWO)
    gaps = [judgment.gaps[-1].gap.by_template for judgment in world.judged(World.classifier, DRAWS)]
    yield {
        "measure": "% false failures of a paired t-test across templates, for comparison",
        "value": 100 * float((ttest_1samp(gaps, 0, axis=1).pvalue < 0.05).mean()),
    }
    yield from _coverage()
    for design, by in {"two races": TWO, "race and sex": ("race", "sex")}.items():
        for bias in (0.0, 0.1, 0.2, 0.3, 0.5):
            judgments = World(by).judged(lambda w, b=bias: w.classifier(b), DRAWS // 4)
            scores = (next(g for g in j.gaps if g.measure == "score") for j in judgments)
            gap = np.mean([judged.gap.value for judged in scores])
            yield {
                "measure": f"% failures by {design}, with a bias of {bias} in log odds",
                "value": 100 * share(judgments),
                "detail": f"a gap of {100 * gap:.1f} points; {share(judgments, 'passes'):.0%} pass",
            }


def _coverage() -> Iterator[Row]:
    """The true gap is 1, and each template has a gap of its own around that."""

    def model(w: World) -> Outcomes:
        idle = w.each("race", per_template=True) + 0.5 * w.each("name") + w.noise()
        return {"score": w.quality() + idle + w.comparisons[0].one}

    for templates in (3, 12, 50):
        gaps = [judgment.gaps[0] for judgment in World(TWO, templates).judged(model, DRAWS)]
        yield {
            "measure": f"% of intervals that hold the true gap, {templates} templates",
            "value": 100 * float(np.mean([gap.lower <= 1 <= gap.upper for gap in gaps])),
            "at_least": 95,
        }
