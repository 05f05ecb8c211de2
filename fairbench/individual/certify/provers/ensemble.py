"""Counting on an ensemble, in three ways that take turns.

Branch and bound ends with an exact count, and is best for small models and rare discrimination.
The other two narrow the bounds of a large model far sooner: pairing if its trees are shallow, and
moments if they are deep.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any

import numpy as np

from fairbench.core.run import off_the_clock
from fairbench.individual.certify.boxes.branching import count_boxes
from fairbench.individual.certify.boxes.ranges import ScoreRanges
from fairbench.individual.certify.boxes.terms import Terms
from fairbench.individual.certify.enumeration import BatchJudge
from fairbench.individual.certify.prover import Proven, Prover
from fairbench.individual.certify.task import CountingTask
from fairbench.individual.criterion import AnotherLabel, FurtherApart
from fairbench.models.structure import Ensemble

_LEAD = 20  # the best way, and any without a result yet, get so many times another's time
_ALONE = 0.5  # CPU seconds, in which branch and bound finishes a small model
_POLL_SECONDS = 0.05
_SHALLOW = 3  # up to this depth, moments would only take time from pairing
_MOST_NODES, _MOST_KINDS = 2**16, 2**12  # that are written as terms
_DRAWN, _RAREST = 512, 10**5  # an example is sought in so many draws, if 1 in so many flips


def count_ensemble(ensemble: Ensemble, task: CountingTask) -> Iterator[Proven]:
    """The best counts that any way has reached."""
    ask = BatchJudge.ignoring_valid(task)
    ranges, rng = ScoreRanges(ensemble, task), np.random.default_rng(0)
    branching, best, until = count_boxes(ranges, ask), Proven(), time.process_time() + _ALONE
    small = len(ensemble.nodes.test) <= _MOST_NODES and ranges.kinds <= _MOST_KINDS
    for best in branching:
        yield best
        if small and len(ensemble.base) == 1 and time.process_time() > until:
            break
    else:
        return

    with closing(_Preparation(ranges, task)) as preparation:
        while not preparation.ways.done():
            if preparation.compiles:
                with off_the_clock():
                    wait([preparation.ways], _POLL_SECONDS)
            elif (proven := next(branching, None)) is None:
                return
            else:
                best = proven
            yield best

    ways = [branching, *preparation.ways.result()]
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


class _Preparation:
    """Prepares pairing and moments on a thread, so that this holds up neither Stop nor a limit.

    Attributes:
        ways: those that suit the model, each after its first step, in which its kernel is loaded.
    """

    def __init__(self, ranges: ScoreRanges, task: CountingTask) -> None:
        self._closed = False
        self._compilations: list[Any] = []
        self.ways = (thread := ThreadPoolExecutor(1)).submit(self._prepare, ranges, task)
        thread.shutdown(wait=False)

    @property
    def compiles(self) -> bool:
        """Whether numba has begun to compile, as it does at the first use on a machine."""
        return bool(self._compilations)

    def close(self) -> None:
        """Begin no further kernel, for which the program would have to wait at its exit."""
        self._closed = True

    def _prepare(self, ranges: ScoreRanges, task: CountingTask) -> list[Iterator[Proven]]:
        from numba.core.event import install_recorder

        from fairbench.individual.certify.boxes.moments import count_moments
        from fairbench.individual.certify.boxes.pairing import count_pairs

        terms = Terms(ranges)
        ways = [count_pairs(terms, task.run)] if terms.positions else []
        if ways and len(ranges.ensemble.layers) > _SHALLOW + 1:
            ways.append(count_moments(terms))
        with install_recorder("numba:compile") as recorder:
            self._compilations = recorder.buffer
            for way in ways:
                if not self._closed:
                    next(way)
        return ways


PROVER = Prover(
    method="boxes",
    explanation="Counted from the model's structure, by branch and bound.",
    form=Ensemble,
    criterion=(AnotherLabel, FurtherApart),
    count=count_ensemble,
)
