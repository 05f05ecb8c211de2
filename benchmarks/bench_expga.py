"""ExpGA on census-encoded by sex, against the same search asking one row at a time."""

import numpy as np
import pandas as pd

import fairbench as fb

# One row at a time is slow, so the searches are short. Each pair is the very same search.
TESTS = {"mlp": 5000, "rf": 500}
SAMPLES = {"mlp": 5000, "rf": 500}


def run() -> list[dict]:
    data, _ = fb.load("census-encoded", protected="sex").split()
    return [_against_single_rows(data, kind) for kind in TESTS]


def _against_single_rows(data: fb.Dataset, kind: str) -> dict:
    model = fb.train(data, kind)

    def batched(frame: pd.DataFrame) -> np.ndarray:
        return model.predict_proba(frame)

    def singly(frame: pd.DataFrame) -> np.ndarray:
        return np.concatenate([batched(frame.iloc[i : i + 1]) for i in range(len(frame))])

    def search(function):
        return fb.search(function, data, fb.ExpGA(samples=SAMPLES[kind]), max_tests=TESTS[kind])

    fast = sorted((search(batched) for _ in range(3)), key=lambda result: result.seconds)[1]
    slow = search(singly)
    return {
        "measure": f"ExpGA on {kind}: found per second, batched / one row at a time",
        "value": fast.found_per_second / slow.found_per_second,
        "at_least": 50.0,
        "detail": f"{fast.found:,} found in {fast.seconds:.2f} s (median of 3), against "
        f"{slow.found:,} in {slow.seconds:.1f} s; {fast.tests:,} tests, {fast.queries:,} queries, "
        f"LIME sample of {SAMPLES[kind]:,}",
    }
