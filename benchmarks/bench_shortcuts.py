"""What the shortcuts for `fb.train`'s forests and SVMs gain over scikit-learn's own `predict`.

Times are CPU seconds, so the forest's threads gain nothing here. The batches are twins, as a search
asks about them: Aequitas and ExpGA send about 128 rows a call, and Frontier 500 to 4,000.
"""

import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import fairbench as fb
from benchmarks.common import Row

_TRAINING_ROWS = 4000


def _seconds(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, timer=time.process_time, repeat=7, number=1))


def run() -> Iterator[Row]:
    for table in ("census-encoded", "german"):
        data = fb.load(table)
        train = data.with_rows(np.arange(len(data)) < _TRAINING_ROWS)
        for kind in ("rf", "svm"):
            pipeline = fb.train(train, kind)
            model = fb.Model(pipeline, data)
            for size in (128, 1024, 4096):
                codes = data.space.sample(size // 2, np.random.default_rng(0)).repeat(2, axis=0)
                rows = data.space.with_variants(data.space.decode(codes), np.arange(size) % 2)
                theirs, ours = (_seconds(partial(each.predict, rows)) for each in (pipeline, model))
                yield {
                    "measure": f"scikit-learn / shortcut: {kind} on {table}, {size:,} rows",
                    "value": theirs / ours,
                    "detail": f"{theirs * 1000:.1f} ms against {ours * 1000:.1f} ms",
                }
