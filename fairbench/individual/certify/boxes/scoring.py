"""Counting a box exactly, from the scores of all its cells.

Rows of the table that one label covers are skipped, and the others are scored in float32. Cells
that are too close to call are scored again in float64, and those still tied are put to the model.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.certify.boxes.cells import Axis, CellTable
from fairbench.individual.certify.boxes.ranges import SINGLE_EPS, ScoreRanges
from fairbench.individual.certify.enumeration import BatchJudge
from fairbench.individual.certify.prover import Proven, count_type
from fairbench.models.structure.forms import Floats, Mask, Positions

_CHUNK = 2**17  # scores at once: they stay in the processor's cache


def count_cells(table: CellTable, ask: BatchJudge) -> Iterator[Proven]:
    """Counts of disjoint parts, which together make up the box."""
    ranges, counter = table.ranges, _CellCounter(table)
    left, right = table.factors(counter.rows, counter.across)
    hits, close = _in_float32(ranges, left, right, table.slack)
    sure = counter.found(hits)
    yield sure._replace(clean=counter.whole - sure.found - counter.inputs_in(close))

    step = max(16 * _CHUNK // left[..., 0].size, 1)
    for start in range(0, len(close), step):
        cells = close[start : start + step]
        rows, places = np.divmod(cells, right.shape[1])
        scores = (left[..., rows] * right[:, places]).sum(axis=2)
        hit, tied = _sorted_out(ranges, scores, table.slack)
        clear = np.delete(np.arange(len(cells)), tied)
        yield counter.judged(cells[clear], np.isin(clear, hit))
        for batch in ask.slices(len(tied)):
            asked = cells[tied[batch]]
            yield counter.judged(asked, ask(counter.codes(asked)).hit)


def _in_float32(
    ranges: ScoreRanges, left: Floats, right: Floats, slack: float
) -> tuple[Positions, Positions]:
    """The cells that are surely discriminatory, and those too close to call. The rest are clean."""
    low, high, magnitudes = right.min(axis=1), right.max(axis=1), abs(left)
    # A float32 sum of n products errs by less than (n + 3) eps of their magnitudes.
    size = (np.maximum(-low, high) @ magnitudes).max()
    error = float(slack + (len(right) + 3) * SINGLE_EPS * size)
    middle, spread = (low + high) / 2 @ left, (high - low) / 2 @ magnitudes  # of each row's scores
    rows = np.flatnonzero(~ranges.compare(middle - spread - error, middle + spread + error)[1])

    thin = np.ascontiguousarray(left[..., rows].transpose(0, 1, 3, 2), dtype=np.float32)
    flat, width = right.astype(np.float32), right.shape[1]
    step = max(_CHUNK // (width * left.shape[0] * left.shape[1]), 16)
    hits, close = [np.empty(0, dtype=np.intp)], [np.empty(0, dtype=np.intp)]
    skipped = (rows - np.arange(len(rows))) * width  # before each row that is scored
    for start in range(0, len(rows), step):
        sorted_out = _sorted_out(ranges, thin[:, :, start : start + step] @ flat, error)
        for collected, cells in zip((hits, close), sorted_out, strict=True):
            cells += start * width
            collected.append(cells + skipped[cells // width])
    return np.concatenate(hits), np.concatenate(close)


def _sorted_out(
    ranges: ScoreRanges, scores: NDArray[np.floating], slack: float
) -> tuple[Positions, Positions]:
    """The discriminatory cells and the unsure ones, from an array (scores, variants, ...)."""
    scores = scores.reshape(*scores.shape[:2], -1)
    if len(scores) == 1 and not ranges.tolerance:  # most cells are ruled out by two comparisons
        near = np.flatnonzero((scores[0] <= slack).any(axis=0) & (scores[0] >= -slack).any(axis=0))
        twins = scores[0].take(near, axis=1)
        hit = (twins < -slack).any(axis=0) & (twins > slack).any(axis=0)
        return near[hit], near[~hit]
    found, clean = ranges.compare(scores - slack, scores + slack)
    return np.flatnonzero(found), np.flatnonzero(~found & ~clean)


class _CellCounter:
    """Counts the inputs in a table's cells, which are numbered row by row and given in order."""

    def __init__(self, table: CellTable) -> None:
        self.rows, self.across = (Axis(table, positions) for positions in table.axes())
        self._first = table.ranges.example(table.box)
        uncut = (counts for _, counts in table.parts.values() if len(counts) == 1)
        self._uncut_inputs = math.prod(int(counts[0]) for counts in uncut)
        inputs = int(self.rows.counts.sum()) * int(self.across.counts.sum())
        self._row_counts = self.rows.counts.astype(count_type(inputs))
        self.whole = self._uncut_inputs * inputs

    def codes(self, cells: Positions) -> Positions:
        """An input in each cell."""
        codes = np.tile(self._first, (len(cells), 1))
        both = np.divmod(cells, len(self.across.counts))
        for axis, picks in zip((self.rows, self.across), both, strict=True):
            for position, levels in axis.levels.items():
                codes[:, position] = levels[picks]
        return codes

    def inputs_in(self, cells: Positions) -> int:
        rows, places = np.divmod(cells, len(self.across.counts))
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        sums = np.add.reduceat(self.across.counts[places], starts)
        return self._uncut_inputs * int((self._row_counts[rows[starts]] * sums).sum())

    def found(self, cells: Positions) -> Proven:
        return Proven(self.inputs_in(cells), 0, self.codes(cells[:1])[0] if len(cells) else None)

    def judged(self, cells: Positions, hit: Mask) -> Proven:
        return self.found(cells[hit])._replace(clean=self.inputs_in(cells[~hit]))
