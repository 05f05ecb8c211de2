"""ExpGA on census-encoded by sex, against the same search asking one row at a time."""

import numpy as np
import pandas as pd

import fairbench as fb

# The model, the tests, and changes to the default settings. Both sides run the very same search.
# A forest takes so long over single rows that its LIME sample is cut.
CASES = [("mlp", 5000, {}), ("mlp", 5000, {"population": 500}), ("rf", 500, {"samples": 500})]


def run() -> list[dict]:
    data, _ = fb.load("census-encoded", protected="sex").split()
    models = {kind: fb.train(data, kind) for kind in ("mlp", "rf")}
    return [_against_single_rows(models[case[0]], data, *case) for case in CASES]


def _against_single_rows(model, data: fb.Dataset, kind: str, tests: int, changes: dict) -> dict:
    def batched(frame: pd.DataFrame) -> np.ndarray:
        return model.predict_proba(frame)

    def singly(frame: pd.DataFrame) -> np.ndarray:
        return np.concatenate([batched(frame.iloc[i : i + 1]) for i in range(len(frame))])

    def search(function):
        return fb.search(function, data, fb.ExpGA(**changes), max_tests=tests)

    fast = sorted((search(batched) for _ in range(3)), key=lambda result: result.seconds)[1]
    slow = search(singly)
    settings = ", ".join(f"{name}={value}" for name, value in changes.items())
    return {
        "measure": f"ExpGA({settings}) on {kind}: found per second, batched / one row at a time",
        "value": fast.found_per_second / slow.found_per_second,
        "at_least": 50.0,
        "detail": f"{fast.found:,} found in {fast.seconds:.2f} s (median of 3), against "
        f"{slow.found:,} in {slow.seconds:.1f} s; {fast.tests:,} tests, {fast.queries:,} queries",
    }
