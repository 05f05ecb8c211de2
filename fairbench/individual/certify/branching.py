"""Counting on an ensemble, by branch and bound.

A box is settled when the ranges of its scores fix two twins' labels as different, or all of them
as the same, or when it reaches no split on a protected column. Any other box is split, many at a
time, until its cells are few enough to be scored one by one. Boxes take their turn by their mass
for the work that they need.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.certify.cells import Table, rises
from fairbench.individual.certify.counts import Asker, Bounds
from fairbench.individual.certify.ranges import Ranges
from fairbench.individual.certify.scoring import count_cells
from fairbench.models.structure.forms import Mask

MOST_BYTES = 2**29  # of waiting boxes. Past that the lightest are given up, and stay unsettled
_SCORES = 23  # log2 of the scores that one box is given
_OVERHEAD = 20  # log2 of the scores that take as long as preparing a box
_BATCH = 2**20  # nodes times variants times boxes
_RANKS = 4  # to a factor of two in priority


class _Queue:
    """Boxes that wait, by their priority. Those of one rank are to be split, or to be scored."""

    def __init__(self, kinds: int) -> None:
        bits = ("bits", np.uint8, (-(-kinds // 8),))
        self._dtype = np.dtype([bits, ("test", np.int32), ("mass", np.float32)])
        self._kinds, self._bytes = kinds, 0
        self._ranks: dict[int, list[NDArray[Any]]] = {}

    def __bool__(self) -> bool:
        return bool(self._ranks)

    def put(
        self,
        boxes: Mask,
        tests: NDArray[Any],
        masses: NDArray[Any],
        work: NDArray[Any],
        small: Mask,
    ) -> None:
        """Add boxes. Masses and work are logarithms."""
        items = np.empty(len(tests), self._dtype)
        items["bits"], items["test"], items["mass"] = np.packbits(boxes, axis=0).T, tests, masses
        ranks = 2 * np.floor(_RANKS * (masses - work)).astype(np.intp) + small
        for rank in np.unique(ranks).tolist():
            self._ranks.setdefault(rank, []).append(own := items[ranks == rank])
            self._bytes += _held(own)
        while self._bytes > MOST_BYTES:
            self._bytes -= sum(map(_held, self._ranks.pop(min(self._ranks))))

    def take(self, most: int) -> tuple[Mask, NDArray[Any], bool]:
        """The best box if it is to be scored; else up to `most` good ones to be split."""
        ranks = sorted(self._ranks, reverse=True)
        small, taken = bool(ranks[0] % 2), []
        wanted = 1 if small else most
        for rank in (own for own in ranks if own % 2 == small and ranks[0] - own <= 8 * _RANKS):
            chunks = self._ranks[rank]
            while chunks and wanted:
                self._bytes -= _held(chunk := chunks.pop())
                taken.append(chunk[:wanted])
                if len(chunk) > wanted:
                    chunks.append(chunk[wanted:])
                    self._bytes += _held(chunks[-1])
                wanted -= len(taken[-1])
            if not chunks:
                del self._ranks[rank]
        items = np.concatenate(taken, dtype=self._dtype)
        return np.unpackbits(items["bits"].T, axis=0, count=self._kinds).view(bool), items, small


def _held(items: NDArray[Any]) -> int:
    return items.nbytes + 200  # with the array object


def count_boxes(ranges: Ranges, ask: Asker) -> Iterator[Bounds]:
    """Ever closer bounds. The last are exact, unless boxes were given up for lack of memory."""
    added = rises(ranges.ensemble)
    queue, bounds = _Queue(ranges.spans[-1].stop), Bounds(0, 0)
    depth = math.log2(ranges.variants * len(ranges.ensemble.base))
    boxes = np.ones((ranges.spans[-1].stop, 1), dtype=bool)
    while True:
        survey = ranges.survey(boxes)
        found, clean = (ranges.inputs_in(survey.levels[:, own]) for own in survey[:2])
        example = ranges.example(boxes[:, survey.found.argmax()]) if found else None
        yield (bounds := bounds.plus(Bounds(found, clean, example)))
        rest = ~(survey.found | survey.clean)
        masses, scores = np.log2(survey.levels[:, rest]).sum(axis=0), survey.cells[rest] + depth
        small = (scores <= _SCORES) | (survey.cells[rest] == 0)
        work = np.logaddexp2(np.minimum(scores, _SCORES), _OVERHEAD)
        queue.put(boxes[:, rest], survey.test[rest], masses, work, small)
        while True:
            if not queue:
                return
            boxes, items, scored = queue.take(max(_BATCH // (2 * ranges.cost), 1))
            tests = items["test"]
            if not scored:
                break
            table = Table(ranges, added, boxes[:, 0])
            if table.cells > 1 and (math.log2(table.cells) + depth > _SCORES + 1 or not table.fits):
                tests = tests if tests[0] in table.tests else table.tests[:1]
                break
            for part in count_cells(table, ask):
                yield (bounds := bounds.plus(part))
        boxes = ranges.halves(boxes, tests)
