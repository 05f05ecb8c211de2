"""VeriFair: sample each group until a bound that holds at every sample size settles the question.

Bastani, Zhang and Solar-Lezama, "Probabilistic Verification of Fairness Properties via
Concentration", OOPSLA 2019.

Deviations from its published code:
- People are drawn from each group directly, not by rejection, and go to the model in batches. The
  bound holds for all sample sizes at once, so looking after each batch is as sound.
- Any number of groups is compared, by the lowest rate over the highest. The ratio's interval comes
  from the ends of the rates' intervals, which is never wider than the paper's symmetric one.
- On the population "rows", the bounds are widened to the counted intervals.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fairbench.core.ranges import Count, Number
from fairbench.core.settings import Settings, setting
from fairbench.group.populations import POPULATIONS
from fairbench.group.sampling import FIRST_SAMPLE, GroupSamples
from fairbench.group.task import RateBounds, Task
from fairbench.models.structure.forms import Floats

_GROWTH = 1.25  # so a verdict is overshot by a quarter at most


@dataclass(frozen=True, kw_only=True)
class VeriFair(Settings):
    """A method for `verify` that samples any model until the verdict is clear, or to `max_width`.

    Example:
        >>> import fairbench as fb
        >>> data, method = fb.load("ricci"), fb.VeriFair(delta=1e-6)
        >>> result = fb.verify(fb.train(data, "dt"), data, population="network", method=method)
        >>> result.verdict, result.guarantee
        ('fails', 'estimated')
    """

    populations: ClassVar[tuple[str, ...]] = tuple(POPULATIONS)

    delta: float = setting(
        5e-11, "The chance that one group's bounds are wrong", Number(0, 1, strict=True)
    )
    max_samples: int = setting(10_000_000, "The most people drawn from one group", Count(1))

    def __call__(self, task: Task) -> RateBounds:
        samples, size, settled = GroupSamples(task), 0, False
        enough = self.samples_for(task.baseline_width)
        with task.run.until_stopped():
            while not settled and size < enough:
                size = min(max(int(size * _GROWTH), size + FIRST_SAMPLE), enough)
                samples.extend(size)
                settled = task.settled(*self._intervals(samples))
        lower, upper = self._intervals(samples)
        ran_out = not settled and size == self.max_samples
        return RateBounds(
            lower=lower,
            upper=upper,
            estimate=samples.rates,
            guarantee="estimated",
            confidence=max(1 - self.delta * len(task.keys), 0.0),
            stopped_by=task.run.stopped_by or ("queries" if ran_out else "done"),
        )

    def _intervals(self, samples: GroupSamples) -> tuple[Floats, Floats]:
        radii = np.array([self.radius(n) for n in samples.drawn])
        return np.fmax(samples.rates - radii, 0), np.fmin(samples.rates + radii, 1)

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
