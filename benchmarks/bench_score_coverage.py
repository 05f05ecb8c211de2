"""How often the intervals for scores hold the truth, by simulation."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.common import Row
from fairbench.group.score_gaps import mean_gap, mean_intervals, threshold_gap

_TABLES = 1000
_SCORES = {
    "normal": stats.norm(),
    "in ten grades": stats.binom(9, 0.3),
    "log-normal, σ = 0.5": stats.lognorm(0.5),
    "log-normal, σ = 1": stats.lognorm(1),
}
_SIZES = ([10, 10], [30, 1000], [300, 300], [30, 30, 100, 100, 300, 300])
_SHIFTS = (0, 0.25, 1)  # of the first group, in standard deviations


def run() -> Iterator[Row]:
    rng, found = np.random.default_rng(0), []
    for (name, law), sizes, step in itertools.product(_SCORES.items(), _SIZES, _SHIFTS):
        member, shift = np.repeat(range(len(sizes)), sizes), step * law.std()
        cuts = law.ppf(np.linspace(1e-6, 1 - 1e-6, 20_001))
        distance, held = (law.cdf(cuts) - law.cdf(cuts - shift)).max(), []
        for draws in law.rvs((_TABLES, len(member)), random_state=rng):
            scores = draws + shift * (member == 0)
            mean, below, above = mean_intervals(scores, member, len(sizes))[:, 0]
            means, across = mean_gap(scores, member), threshold_gap(scores, member)
            held.append(
                {
                    "a mean": mean - below <= law.mean() + shift <= mean + above,
                    "the gap in means": means.lower <= shift <= means.upper,
                    "the gap across thresholds": across.lower <= distance <= across.upper,
                }
            )
        shares = pd.DataFrame(held).mean().items()
        found += [(what, name, min(sizes), share) for what, share in shares]
    table = pd.DataFrame(found, columns=["what", "scores", "rows", "share"])
    for (what, name), cases in table.groupby(["what", "scores"], sort=False):
        least = cases.groupby("rows")["share"].min().items()
        yield {
            "measure": f"Coverage of {what}, scores {name}",
            "value": cases["share"].mean(),
            "at_least": 0.94,
            "detail": "least, by the smallest group: "
            + "; ".join(f"{n}: {s:.3f}" for n, s in least),
        }
