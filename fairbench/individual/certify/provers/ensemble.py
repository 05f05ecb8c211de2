"""Counting on an ensemble, in three ways that take turns.

Branch and bound ends with an exact count, and is best for small models and rare discrimination.
The other two narrow the bounds of a large model far sooner: pairing if its trees are shallow, and
moments if they are deep.
"""

import copy
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fairbench.individual.certify.boxes.branching import count_boxes
from fairbench.individual.certify.boxes.ranges import ScoreRanges
from fairbench.individual.certify.boxes.terms import Terms
from fairbench.individual.certify.enumeration import Asker
from fairbench.individual.certify.prover import Proven, Prover
from fairbench.individual.certify.task import CountingTask
from fairbench.individual.criterion import AnotherLabel, FurtherApart
from fairbench.individual.table_domain import TableDomain
from fairbench.models.structure import Ensemble

_LEAD = 20  # how many times as long the best way runs, and one that has no result yet
_ALONE = 0.5  # CPU seconds, in which branch and bound finishes a small model
_SHALLOW = 3  # up to this depth, moments would only take time from pairing
_MOST_NODES, _MOST_KINDS = 2**16, 2**12  # that are written as terms
_DRAWN, _RAREST = 512, 10**5  # inputs among which an example is sought, if one in so many is one


def count_ensemble(ensemble: Ensemble, task: CountingTask) -> Iterator[Proven]:
    """The best counts that any way has reached."""
    # One input is asked about for a whole cell, whose other inputs may be valid if it is not.
    all_valid = copy.copy(task.space)
    all_valid.valid = None
    ask = Asker(TableDomain(task.domain.model, all_valid, task.domain.criterion), task.run)
    ranges, rng = ScoreRanges(ensemble, task), np.random.default_rng(0)
    best, until = Proven(), time.process_time() + _ALONE
    branching = count_boxes(ranges, ask)
    small = len(ensemble.nodes.test) <= _MOST_NODES and ranges.kinds <= _MOST_KINDS
    loading = None
    for best in branching:
        yield best
        if loading and loading.done():
            break
        if small and len(ensemble.base) == 1 and not loading and time.process_time() > until:
            # The first use on a machine compiles them, which must not hold up Stop or a limit.
            loading = (thread := ThreadPoolExecutor(1)).submit(_compiled_ways, ranges, task)
            thread.shutdown(wait=False)
    else:
        return

    ways = [branching, *loading.result()]
    charged, spent = dict.fromkeys(range(len(ways)), 0.0), [_ALONE, 0.0, 0.0]
    widths = {0: 1 - best.settled / task.size}
    while charged:  # the way that has been charged least time goes next
        turn, start = min(charged, key=charged.__getitem__), time.perf_counter()
        if (proven := next(ways[turn], None)) is None:
            del charged[turn]
            continue
        spent[turn] += (seconds := time.perf_counter() - start)
        if proven.settled:
            widths[turn] = min(widths.get(turn, 1), (task.size - proven.settled) / task.size)
        # A way that has had less time is excused a wider result, or an early lead would last.
        leader = min(widths, key=lambda way: widths[way] * (spent[way] + 0.1) ** 0.25)
        charged[turn] += seconds / (_LEAD if turn == leader or turn not in widths else 1)
        best = best.best(proven)
        if best.example is None and best.found * _RAREST > task.size:
            hit = ask(drawn := task.sample(_DRAWN, rng)).hit
            best = best._replace(example=drawn[hit.argmax()] if hit.any() else None)
        yield best._replace(found=0) if best.example is None else best


def _compiled_ways(ranges: ScoreRanges, task: CountingTask) -> list[Iterator[Proven]]:
    """Each after its first step, in which its kernel is loaded."""
    from fairbench.individual.certify.boxes.moments import count_moments
    from fairbench.individual.certify.boxes.pairing import count_pairs

    terms = Terms(ranges)
    ways = [count_pairs(terms, task.run)] if terms.positions else []
    if ways and len(ranges.ensemble.layers) > _SHALLOW + 1:
        ways.append(count_moments(terms))
    for way in ways:
        next(way)
    return ways


PROVER = Prover(
    method="boxes",
    explanation="Counted from the model's structure, by branch and bound.",
    form=Ensemble,
    criterion=(AnotherLabel, FurtherApart),
    count=count_ensemble,
)
