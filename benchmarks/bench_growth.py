"""How much longer each call takes with ten times the rows, columns, tests or groups."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import fairbench as fb
from benchmarks.common import Row, race

_BASE = {"rows": 50_000, "columns": 10, "groups": 2, "tests": 50_000}
_MOST = 12  # linear, with room for noise

_CALLS: dict[str, Callable[[Any, fb.Dataset, int], object]] = {
    "flips": lambda model, data, _: fb.flips(model, data),
    "search": lambda model, data, tests: fb.search(model, data, max_tests=tests),
    "verify": lambda model, data, _: fb.verify(model, data),
    "verify, network": lambda model, data, _: fb.verify(model, data, population="network"),
    "certify": lambda model, data, _: fb.certify(model, data),
}


def run() -> Iterator[Row]:
    small = _job(**_BASE)
    for what, size in _BASE.items():
        large = _job(**_BASE | {what: 10 * size})
        for name in ["search"] if what == "tests" else _CALLS:
            before, after = race(
                *(partial(_CALLS[name], *job) for job in (small, large)), repeats=3
            )
            yield {
                "measure": f"{name}, 10x {what}",
                "value": after / before,
                "at_most": _MOST,
                "detail": f"{before:.3f} s, then {after:.3f} s",
            }


def _job(rows: int, columns: int, groups: int, tests: int) -> tuple[Any, fb.Dataset, int]:
    """A tree of depth 6 on columns of 20 levels, whose labels favor every second group."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(20, size=(rows, columns))).add_prefix("x")
    frame["group"] = rng.integers(groups, size=rows)
    merit = frame.iloc[:, :4].sum(axis=1) + 12 * (frame["group"] % 2) + rng.normal(0, 4, rows)
    frame["label"] = (merit > 44).astype(int)
    data = fb.Dataset(frame, target="label", protected="group", categorical=["group"])
    return fb.train(data, "dt", max_depth=6), data, tests
