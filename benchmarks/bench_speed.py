"""What `search` and `flips` cost beyond the model's own predict, in time and in memory."""

import subprocess
import sys
from collections.abc import Iterator

import pandas as pd

import fairbench as fb
from benchmarks.common import Row, race, subject

_MILLION_TESTS = """
import resource, fairbench as fb
data = fb.load("census-encoded")
result = fb.search(fb.train(data, "mlp", epochs=3), data, max_tests=1_000_000)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, result.found, result.seconds)
"""


def run() -> Iterator[Row]:
    yield _million_tests()  # first, since a child's peak starts at its parent's
    yield _search("rf", 7) | {"at_most": 1.2}
    yield _search("mlp", 41) | {"at_most": 2}
    for kind in ("lr", "rf"):
        yield _flips(kind) | {"at_most": 1.3}


def _search(kind: str, repeats: int) -> Row:
    model, data = subject("census-encoded", kind)
    result = fb.search(model, data, max_tests=100_000)
    # As many rows as the search asked about, of the same sort: its own pairs, twin beside twin.
    pairs = pd.concat([result.inputs, result.twins]).sort_index(kind="stable")
    rows = pd.concat([pairs] * (1 + result.queries // len(pairs)), ignore_index=True)
    rows = rows.iloc[: result.queries].copy()
    ours, bare = race(
        lambda: fb.search(model, data, max_tests=100_000),
        lambda: model.predict(rows),
        repeats=repeats,
    )
    detail = f"{ours:.3f} s against {bare:.3f} s for {len(rows):,} rows"
    return {"measure": f"Frontier / predict, {kind}", "value": ours / bare, "detail": detail}


def _flips(kind: str) -> Row:
    model, data = subject("adult", kind)
    twins = [data.features.assign(sex=sex) for sex in ("Female", "Male")]
    rows = pd.concat(twins).sort_index(kind="stable")
    assert len(rows) == fb.flips(model, data).queries
    ours, bare = race(lambda: fb.flips(model, data), lambda: model.predict(rows))
    detail = f"{ours:.3f} s against {bare:.3f} s for {len(rows):,} rows of adult"
    return {"measure": f"flips / predict, {kind} Pipeline", "value": ours / bare, "detail": detail}


def _million_tests() -> Row:
    printed = subprocess.check_output([sys.executable, "-c", _MILLION_TESTS], text=True)
    peak, found, seconds = map(float, printed.split())
    gigabytes = peak / 1e9 * (1 if sys.platform == "darwin" else 1024)
    detail = f"the whole process, torch included; {found:,.0f} found in {seconds:.1f} s"
    return {"measure": "GB for a million tests", "value": gigabytes, "at_most": 1, "detail": detail}
