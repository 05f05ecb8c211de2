"""Frontier's ratio and regions at 100,000 tests, against every other method."""

from collections.abc import Iterator
from typing import Any

import fairbench as fb
from benchmarks.common import Row, subject

TESTS = 100_000
BUDGET = {"max_tests": TESTS, "max_seconds": 40}  # some methods crawl once a small space fills
OTHERS = {
    "themis": "themis",
    "expga": "expga",
    "dqn tuned": fb.DQN.tuned(),
}


def run() -> Iterator[Row]:
    for table in ("census-encoded", "adult", "german", "compas"):
        for kind in ("mlp", "lr", "rf"):
            model, data = subject(table, kind)
            ours = fb.search(model, data, max_tests=TESTS)
            others = {name: fb.search(model, data, m, **BUDGET) for name, m in OTHERS.items()}
            name = f"{table}, {kind}"
            if table == "census-encoded":
                yield {"measure": f"{name}: ratio", "value": ours.ratio, "at_least": 0.6}
                yield {"measure": f"{name}: regions", "value": ours.regions, "at_least": TESTS / 2}
            runs = {"frontier": ours} | others
            yield {
                "measure": f"{name}: regions / the next method's",
                "value": ours.regions / max(other.regions for other in others.values()),
                "at_least": 1,
                "detail": "; ".join(f"{n} {_figures(r)}" for n, r in runs.items()),
            }


def _figures(result: Any) -> str:
    early = f" ({result.tests:,} tests, {result.stopped_by})" if result.tests < TESTS else ""
    return f"{result.ratio:.0%} in {result.regions:,}{early}"
