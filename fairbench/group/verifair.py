"""VeriFair: sample each group until a bound that holds at every sample size settles the question.

Bastani, Zhang and Solar-Lezama, "Probabilistic Verification of Fairness Properties via
Concentration", OOPSLA 2019.

Deviations from its published code:
- People are drawn from each group directly, not by rejection, and go to the model in batches. The
  bound holds for all sample sizes at once, so looking after each batch is as sound.
- Any number of groups is compared, by the lowest rate over the highest. The ratio's interval comes
  from the ends of the rates' intervals, which is never wider than the paper's symmetric one.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fairbench.core.errors import check_count, check_number
from fairbench.core.run import StoppedBy
from fairbench.core.settings import setting
from fairbench.group.sampling import Draws
from fairbench.group.task import Bounds, Task

_FIRST_BATCH = 1024
_GROWTH = 1.25  # so a verdict is overshot by a quarter at most


@dataclass(frozen=True, kw_only=True)
class VeriFair:
    """Sample until the verdict is clear, or until the bounds are as close as `max_width`."""

    populations: ClassVar[tuple[str, ...]] = ("rows", "pooled", "independent", "network", "stated")

    delta: float = setting(5e-11, "The chance that one group's bounds are wrong")
    max_samples: int = setting(10_000_000, "The most people drawn from one group")

    def __post_init__(self) -> None:
        check_number("delta", self.delta, 0, 1, strict=True)
        check_count("max_samples", self.max_samples)

    def __call__(self, task: Task) -> Bounds:
        draws, size = Draws(task), 0
        enough = self.samples_for(task.baseline_width)
        stopped_by: StoppedBy | None = None
        while True:
            size = min(max(int(size * _GROWTH), size + _FIRST_BATCH), enough)
            stopped_by = draws.extend(np.full(len(task.keys), size))
            radii, shares = np.array([self.radius(n) for n in draws.drawn]), draws.shares
            lower, upper = np.fmax(shares - radii, 0), np.fmin(shares + radii, 1)
            if stopped_by or task.settled(lower, upper):
                break
            if size == enough:
                stopped_by = "queries" if size == self.max_samples else "done"
                break
        return Bounds(
            lower=lower,
            upper=upper,
            estimate=shares,
            guarantee="estimated",
            confidence=max(1 - self.delta * len(task.keys), 0.0),
            stopped_by=stopped_by or "done",
        )

    def radius(self, n: int) -> float:
        """How far the mean of n draws may be from the rate (Zhao et al., NeurIPS 2016).

        >>> round(VeriFair().radius(1000), 5), round(VeriFair().radius(10_000), 5)
        (0.13237, 0.04206)
        """
        if n == 0:
            return math.inf
        looks = math.log(math.log(n) / math.log(1.1) + 1)
        return math.sqrt((0.6 * looks + math.log(24 / self.delta) / 1.8) / n)

    def samples_for(self, width: float | None) -> int:
        """The fewest draws whose bounds are within `width` of each other, up to `max_samples`."""
        if width is None:
            return self.max_samples
        sizes = range(1, self.max_samples)
        return 1 + bisect_left(sizes, True, key=lambda n: 2 * self.radius(n) <= width)
