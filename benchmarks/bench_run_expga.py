"""`run_expga` on census beside the paper's figures, and how well it keeps a time limit."""

import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fairbench as fb
from benchmarks.common import Row

EXAMPLE = {"threshold_rank": 0.5, "max_global": 20_000, "max_local": 100}
PUBLISHED_SUR, PUBLISHED_DSS = 0.49, 0.2  # means over the paper's tables, models and attributes


def run() -> Iterator[Row]:
    for protected in ("sex", "age", "race"):
        _, metrics = fb.run_expga(fb.load("census-encoded", protected=protected), **EXAMPLE)
        name = f"census by {protected}, rf"
        yield {
            "measure": f"{name}: SUR",
            "value": metrics["SUR"],
            "detail": f"published mean {PUBLISHED_SUR}, of inputs and not pairs; "
            f"{metrics['DSN']:,} of {metrics['TSN']:,} pairs",
        }
        yield {
            "measure": f"{name}: DSS in seconds",
            "value": metrics["DSS"],
            "at_most": PUBLISHED_DSS,
            "detail": f"published mean {PUBLISHED_DSS}, on other hardware; "
            f"{metrics['total_time']:.1f} s with training",
        }

    data = fb.load("census-encoded")
    fb.train(fb.load("credit-encoded"), "mlp", epochs=1)  # loading torch cannot be cut short
    for kind in ("rf", "svm", "lr", "dt", "mlp"):
        for limit in (1, 4):
            yield _overshoot(data, kind, limit)
    with tempfile.TemporaryDirectory() as folder:
        yield _overshoot(data, "lr", 15, db_path=Path(folder) / "runs.db")


def _overshoot(data: fb.Dataset, kind: str, limit: float, **more: Any) -> Row:
    endless = EXAMPLE | {"max_local": 10**9, "model_type": kind, "max_runtime_seconds": limit}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = time.perf_counter()
        _, metrics = fb.run_expga(data, **endless, **more)
        seconds = time.perf_counter() - start
    said = (str(warning.message).partition(". Raise")[0] for warning in caught)
    return {
        "measure": f"{kind}{', stored' if more else ''}: seconds past a limit of {limit}",
        "value": seconds - limit,
        "at_most": 1,
        "detail": ". ".join([f"{metrics['TSN']:,} pairs", *said]),
    }
