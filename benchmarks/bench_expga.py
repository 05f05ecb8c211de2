"""ExpGA on census-encoded by sex, against the very same search asking one row at a time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import fairbench as fb
from benchmarks.common import Row, subject


def run() -> Iterator[Row]:
    yield _against_single_rows("default", fb.ExpGA(), 100_000)
    yield _against_single_rows("islands=1", fb.ExpGA(islands=1), 20_000)


def _against_single_rows(name: str, method: fb.ExpGA, tests: int) -> Row:
    model, data = subject("census-encoded", "mlp")

    def singly(frame: pd.DataFrame) -> np.ndarray:
        rows = (frame.iloc[i : i + 1] for i in range(len(frame)))
        return np.concatenate([model.predict_proba(row) for row in rows])

    runs = [fb.search(model.predict_proba, data, method, max_tests=tests) for _ in range(3)]
    fast = sorted(runs, key=lambda result: result.seconds)[1]
    slow = fb.search(singly, data, method, max_tests=tests)
    return {
        "measure": f"ExpGA, {name}: found per second, batched / one row at a time",
        "value": fast.found_per_second / slow.found_per_second,
        "at_least": 50,
        "detail": f"mlp, {tests:,} tests: {fast.found:,} in {fast.seconds:.2f} s against "
        f"{slow.found:,} in {slow.seconds:.1f} s",
    }
