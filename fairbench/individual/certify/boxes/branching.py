"""Counting on an ensemble, by branch and bound.

A box is settled when the ranges of its scores fix two twins' labels as different, or all of them as
the same, or when it reaches no split on a protected column. Any other box is split, many at a time,
until its cells are few enough to be scored one by one. The box with the most inputs for the work
that it needs goes first.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.certify.boxes.cells import CellTable, increments
from fairbench.individual.certify.boxes.ranges import ScoreRanges, Survey
from fairbench.individual.certify.boxes.scoring import count_cells
from fairbench.individual.certify.enumeration import BatchJudge
from fairbench.individual.certify.prover import Proven
from fairbench.models.structure.forms import Mask

MOST_BYTES = 2**29  # of waiting boxes. Past that the lightest are given up, and stay unsettled
_SCORES = 23  # log2 of the scores that one box is given
_OVERHEAD = 20  # log2 of the scores that take as long as preparing a box
_BATCH = 2**20  # nodes times variants times boxes
_RANKS = 4  # to a factor of two in priority
_BATCHED_RANKS = 16  # how far below the best one a box may rank, to be split along with it


class _BoxQueue:
    """Boxes that wait, packed as bits, with the test to split each at.

    They are kept by (rank, small): their rounded priority, and whether they are small enough to
    be scored rather than split.
    """

    def __init__(self, ranges: ScoreRanges) -> None:
        bits = ("bits", np.uint8, (math.ceil(ranges.kinds / 8),))
        self._dtype = np.dtype([bits, ("test", np.int32)])
        self._kinds, self._depth, self._bytes = ranges.kinds, _log_scores_per_cell(ranges), 0
        self._chunks: dict[tuple[int, bool], list[NDArray[Any]]] = {}

    def __bool__(self) -> bool:
        return bool(self._chunks)

    def put_unsettled(self, boxes: Mask, survey: Survey) -> None:
        rest = ~(survey.found | survey.clean)
        log_inputs = np.log2(survey.levels[:, rest]).sum(axis=0)
        log_scores = survey.cells[rest] + self._depth
        log_work = np.logaddexp2(np.minimum(log_scores, _SCORES), _OVERHEAD)
        small = (log_scores <= _SCORES) | (survey.cells[rest] == 0)
        keys = 2 * np.floor(_RANKS * (log_inputs - log_work)).astype(np.intp) + small
        items = np.empty(len(keys), self._dtype)
        items["bits"], items["test"] = np.packbits(boxes[:, rest], axis=0).T, survey.test[rest]
        for key in np.unique(keys).tolist():
            self._push((key // 2, bool(key % 2)), items[keys == key])
        while self._bytes > MOST_BYTES:
            self._bytes -= sum(map(_bytes_held, self._chunks.pop(min(self._chunks))))

    def take(self, most: int) -> tuple[Mask, NDArray[Any], bool]:
        """The best box if it is small, or else up to `most` good ones; their tests; and which."""
        keys = sorted(self._chunks, reverse=True)
        (best, small), taken = keys[0], []
        wanted = 1 if small else most
        for key in (key for key in keys if key[1] == small and key[0] >= best - _BATCHED_RANKS):
            chunks = self._chunks[key]
            while chunks and wanted:
                self._bytes -= _bytes_held(chunk := chunks.pop())
                taken.append(chunk[:wanted])
                if len(chunk) > wanted:
                    self._push(key, chunk[wanted:])
                wanted -= len(taken[-1])
            if not chunks:
                del self._chunks[key]
        items = np.concatenate(taken, dtype=self._dtype)
        boxes = np.unpackbits(items["bits"].T, axis=0, count=self._kinds).view(bool)
        return boxes, items["test"], small

    def _push(self, key: tuple[int, bool], chunk: NDArray[Any]) -> None:
        self._chunks.setdefault(key, []).append(chunk)
        self._bytes += _bytes_held(chunk)


def _bytes_held(chunk: NDArray[Any]) -> int:
    return chunk.nbytes + 200  # with the array object


def _log_scores_per_cell(ranges: ScoreRanges) -> float:
    return math.log2(ranges.variants * len(ranges.ensemble.base))


def count_boxes(ranges: ScoreRanges, ask: BatchJudge) -> Iterator[Proven]:
    """Ever closer counts. The last are exact, unless boxes were given up for lack of memory."""
    added, queue = increments(ranges.ensemble), _BoxQueue(ranges)

    def settle(boxes: Mask) -> Proven:
        """What a survey proves of these boxes. The others join the queue."""
        survey = ranges.survey(boxes)
        queue.put_unsettled(boxes, survey)
        found = ranges.inputs_in(survey.levels[:, survey.found])
        example = ranges.example(boxes[:, survey.found.argmax()]) if found else None
        return Proven(found, ranges.inputs_in(survey.levels[:, survey.clean]), example)

    yield (proven := settle(np.ones((ranges.kinds, 1), dtype=bool)))
    while queue:
        boxes, tests, small = queue.take(max(_BATCH // (2 * ranges.cost), 1))
        if small:  # by the survey's guess
            table = CellTable(ranges, added, boxes[:, 0])
            log_scores = math.log2(table.cells) + _log_scores_per_cell(ranges)
            if table.cells == 1 or (log_scores <= _SCORES + 1 and table.fits):
                for part in count_cells(table, ask):
                    yield (proven := proven.plus(part))
                continue
            tests = tests if tests[0] in table.tests else table.tests[:1]
        yield (proven := proven.plus(settle(ranges.halves(boxes, tests))))
