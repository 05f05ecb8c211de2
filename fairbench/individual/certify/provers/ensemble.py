"""Counting on an ensemble: branch and bound and the pairing of two sides, taking turns.

The first ends with an exact count, and is best for small models and rare discrimination. The
second narrows the bounds of a large model far sooner.
"""

import copy
import time
from collections.abc import Iterator

from fairbench.individual.certify.boxes.branching import count_boxes
from fairbench.individual.certify.boxes.pairing import can_pair, count_pairs
from fairbench.individual.certify.boxes.ranges import ScoreRanges
from fairbench.individual.certify.enumeration import Asker
from fairbench.individual.certify.prover import Proven, Prover
from fairbench.individual.certify.task import Task
from fairbench.individual.criterion import AnotherLabel, FurtherApart
from fairbench.individual.table_domain import TableDomain
from fairbench.models.structure import Ensemble

_LEAD = 10  # how many times as long the way with the narrower bounds runs
_PAIRING_DELAY = 0.03  # seconds, in which branch and bound finishes a small model


def count_ensemble(ensemble: Ensemble, task: Task) -> Iterator[Proven]:
    """The best counts that either way has reached."""
    # One input is asked about for a whole cell, whose other inputs may be valid if it is not.
    domain, run = task.domain, task.run
    all_valid = copy.copy(domain.space)
    all_valid.valid = None
    ask = Asker(TableDomain(domain.model, all_valid, domain.criterion), run)
    ranges = ScoreRanges(ensemble, task)
    ways, charged = [count_boxes(ranges, ask)], {0: 0.0}  # the way charged least time goes next
    if can_pair(ranges):
        ways.append(count_pairs(ranges, ask, run))
        charged[1] = _PAIRING_DELAY
    best, settled = Proven(), [0] * len(ways)
    while charged:
        turn, start = min(charged, key=charged.__getitem__), time.perf_counter()
        if (proven := next(ways[turn], None)) is None:
            del charged[turn]
            continue
        settled[turn] = max(settled[turn], proven.settled)
        # Pairing shows nothing until its first round ends, and leads until both show something.
        leads = settled[turn] == max(settled) if all(settled) else turn == len(ways) - 1
        charged[turn] += (time.perf_counter() - start) / (_LEAD if leads else 1)
        yield (best := best.best(proven))


PROVER = Prover(
    method="boxes",
    explanation="Counted from the model's structure, by branch and bound.",
    form=Ensemble,
    criterion=(AnotherLabel, FurtherApart),
    count=count_ensemble,
)
