"""ExpGA against MT-NLP on held-out texts, at equal queries and at equal time.

MT-NLP has no search, so it runs to its end, and ExpGA then gets as many queries, or as long.
Time is processor time, so that other work on the machine does not decide the outcome.
"""

import functools
import gc
import time
from collections.abc import Iterator
from itertools import product
from typing import Any
from unittest import mock

import fairbench as fb
from benchmarks.common import Row

PUBLISHED_EFFICIENCY, PUBLISHED_SUCCESS = 5, 2
TEXTS = {"imdb": 500, "sst": 2500}


@functools.cache
def subject(corpus: str, kind: str) -> tuple[Any, list[str]]:
    """A default model trained on 70% of a corpus, and texts from the rest."""
    train, test = fb.text.load(corpus).split()
    return fb.text.train(train, kind), list(test)[: TEXTS[corpus]]


def run() -> Iterator[Row]:
    for corpus, kind, attribute in product(("imdb", "sst"), ("cnn", "lr"), ("gender", "country")):
        yield from rows(f"{corpus}, {kind}, {attribute}", *subject(corpus, kind), attribute)
    # A sentence has few mutants that keep its meaning. The papers take any near word.
    loose = fb.text.Neighbors.learn(strict=False)
    for kind, attribute in product(("cnn", "lr"), ("gender", "country")):
        name = f"sst, {kind}, {attribute}, with the papers' loose neighbors"
        yield from rows(name, *subject("sst", kind), attribute, loose)


def rows(
    name: str, model: Any, texts: list[str], attribute: str, neighbors: Any = None
) -> Iterator[Row]:
    def search(method: str, **budget: float) -> Any:
        gc.collect()  # a full collection would take much of a budget under a second
        with mock.patch("time.perf_counter", time.process_time):
            return fb.text.search(
                model, texts, method, attribute=attribute, neighbors=neighbors, **budget
            )

    for method in ("mtnlp", "expga"):  # so that neither pays for what both use
        search(method, max_tests=100)
    baseline = search("mtnlp")
    by_queries = search("expga", max_queries=baseline.queries)
    by_time = search("expga", max_seconds=baseline.seconds)
    against = f"against {_counts(baseline)}"
    yield {
        "measure": f"{name}: ratio at equal queries, ExpGA / MT-NLP",
        "value": by_queries.ratio / baseline.ratio,
        "at_least": PUBLISHED_SUCCESS,
        "detail": f"{_counts(by_queries)} {against}; {baseline.queries:,} queries, in "
        f"{by_queries.seconds:.1f} and {baseline.seconds:.1f} processor seconds",
    }
    yield {
        "measure": f"{name}: found in equal time, ExpGA / MT-NLP",
        "value": by_time.found / baseline.found,
        "at_least": PUBLISHED_EFFICIENCY,
        "detail": f"{_counts(by_time)} {against}; {baseline.seconds:.1f} processor seconds",
    }


def _counts(result: Any) -> str:
    return f"{result.found:,} · {result.ratio:.1%} · {result.regions}"
