"""How often the ratio's interval holds the truth, and how often `verify` errs, by simulation."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

import fairbench as fb
from benchmarks.common import Row
from fairbench.core.intervals import (
    difference_interval,
    exact_interval,
    gap_range,
    ratio_interval,
    ratio_range,
)
from fairbench.group.metrics import ratio_bounds

_DRAWS, _TABLES = 1000, 200
_RATES = (0.01, 0.05, 0.1, 0.2, 0.4, 0.5, 0.8, 0.95, 0.99)
_SIZES = (2, 5, 10, 30, 100, 400)


def run() -> Iterator[Row]:
    yield from _two_groups()
    for groups in (2, 3, 8, 20):
        yield _many_groups(groups)
    for rows in (4000, 20_000):
        yield from _inside_bands(rows)


def _two_groups() -> Iterator[Row]:
    """Coverage as a sum over all pairs of counts, which needs no draws."""
    found = []
    for n1, n2 in itertools.product(_SIZES, repeat=2):
        k1, k2 = np.meshgrid(range(n1 + 1), range(n2 + 1), sparse=True)
        counts: list[Any] = [*np.broadcast_arrays(k1, n1, k2, n2)]
        ratio, difference = ratio_interval(*counts), difference_interval(*counts)
        for p, q in itertools.product(_RATES, repeat=2):
            chances = binom.pmf(k1, n1, p) * binom.pmf(k2, n2, q)
            gap = "gap of up to 0.5" if abs(p - q) <= 0.5 else "gap of over 0.5"
            for name, (lower, upper), truth in ("ratio", ratio, p / q), (gap, difference, p - q):
                found.append((name, chances[(lower <= truth) & (truth <= upper)].sum()))
    for name, shares in pd.DataFrame(found).groupby(0)[1]:
        yield {
            "measure": f"Coverage of a {name} between two rates",
            "value": shares.min(),
            "detail": f"the least of {len(shares):,} settings; the median is {shares.median():.3f}",
        } | ({} if name == "gap of over 0.5" else {"at_least": 0.95})


def _many_groups(groups: int) -> Row:
    rng, covered, widths = np.random.default_rng(groups), [], []
    patterns = [1.0], [0.8, 1], [0.8] + [1] * groups, np.linspace(0.6, 1, groups).tolist()
    for pattern, top, sizes in itertools.product(patterns, (0.05, 0.5), ([2000], [30, 3000, 300])):
        rates, rows = top * np.resize(pattern, groups), np.resize(sizes, groups)
        draws = rng.binomial(rows, rates, (_DRAWS, groups))
        for interval, truth in (gap_range, np.ptp(rates)), (ratio_range, rates.min() / top):
            lower, upper = np.transpose([interval(k, rows) for k in draws])
            covered.append(np.mean((lower <= truth) & (truth <= upper)))
        ends = [ratio_bounds(*exact_interval(k, rows, 1 - 0.05 / groups)) for k in draws[:100]]
        widths.append(np.mean((upper - lower)[:100]) / np.diff(ends).mean())
    return {
        "measure": f"Coverage of the ratio and the gap of {groups} groups",
        "value": min(covered),
        "at_least": 0.936,  # 0.95 less two standard errors
        "detail": f"the least of {len(covered) // 2} settings of {_DRAWS:,} draws; the ratio's "
        f"width is {np.mean(widths):.2f} of that from the groups' simultaneous intervals",
    }


def _inside_bands(rows: int) -> Iterator[Row]:
    rng, alarms, passes = np.random.default_rng(rows), 0, 0
    for _ in range(_TABLES):
        frame = pd.DataFrame({"age": rng.integers(18, 81, rows), "x": rng.random(rows)})
        data = fb.Dataset(frame, protected="age", favorable=1)
        fair = [[("x", "<", 0.5)]]
        alarms += len(fb.verify(fb.Rules(fair), data).subgroups) > 0
        passes += fb.verify(fb.Rules([*fair, [("age", "!=", 65)]]), data).verdict == "passes"
    detail = f"{_TABLES} tables of {rows:,} rows"
    measure = "Fair models in which an age stands out"
    yield {"measure": measure, "value": alarms / _TABLES, "at_most": 0.01, "detail": detail}
    measure = "Models that refuse all aged 65, and pass"
    yield {"measure": measure, "value": passes / _TABLES, "at_most": 0, "detail": detail}
