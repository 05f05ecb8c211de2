"""Counting on an ensemble: branch and bound and the pairing of two sides, taking turns.

The first ends with an exact count, and is best for small models and rare discrimination. The
second narrows the bounds of a large model far sooner.
"""

import time
from collections.abc import Iterator

from fairbench.core.run import Run
from fairbench.individual.certify.branching import count_boxes
from fairbench.individual.certify.counts import Asker, Bounds
from fairbench.individual.certify.pairing import count_pairs, suits
from fairbench.individual.certify.ranges import Ranges
from fairbench.models.structure.ensembles import Ensemble
from fairbench.tables.space import Space

_LEAD = 10  # how many times as long the way with the narrower bounds runs


def count_ensemble(ensemble: Ensemble, space: Space, ask: Asker, clock: Run) -> Iterator[Bounds]:
    """The best bounds that either way has reached."""
    ranges = Ranges(ensemble, space)
    ways = [count_boxes(ranges, ask)]
    if suits(ranges):
        ways.append(count_pairs(ranges, ask, clock))
    reached = [Bounds(0, 0) for _ in ways]
    # The second way starts as the leader, since it shows nothing until its first round ends.
    charged = dict(enumerate([0.0, 0.03][: len(ways)]))
    example = None
    while charged:
        turn, start = min(charged, key=charged.__getitem__), time.perf_counter()
        if (bounds := next(ways[turn], None)) is None:
            del charged[turn]
            continue
        reached[turn] = bounds
        settled = [own.found + own.clean for own in reached]
        leads = settled[turn] == max(settled) if all(settled) else turn == len(ways) - 1
        charged[turn] += (time.perf_counter() - start) / (_LEAD if leads else 1)
        example = bounds.example if example is None else example
        found, clean = max(own.found for own in reached), max(own.clean for own in reached)
        yield Bounds(found, clean, example)
