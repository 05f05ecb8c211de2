"""Counting a box exactly, from the scores of all its cells.

Rows of the table that one label covers are skipped, and the others are scored in float32. Cells
that are too close to call are scored again in float64, and those still tied are put to the model.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.certify.cells import Side, Table
from fairbench.individual.certify.counts import Asker, Bounds, count_type
from fairbench.models.structure.ensembles import UNSURE, Decision
from fairbench.models.structure.forms import Mask, Positions

_CHUNK = 2**17  # scores at once: they stay in the processor's cache
_SINGLE = float(np.finfo(np.float32).eps)


def count_cells(table: Table, ask: Asker) -> Iterator[Bounds]:
    """Counts of disjoint parts, which together make up the box."""
    decision, cells = table.ranges.ensemble.decision, _Cells(table)
    left, right = table.factors(cells.rows, cells.across)
    low, high, size = right.min(axis=1), right.max(axis=1), abs(left)
    middle, spread = (low + high) / 2 @ left, (high - low) / 2 @ size
    rough = float(table.slack + (len(right) + 3) * _SINGLE * (np.maximum(-low, high) @ size).max())
    labels = decision(middle - spread - rough, middle + spread + rough)
    rows = np.flatnonzero(((labels == UNSURE) | (labels != labels[0])).any(axis=0))

    thin = np.ascontiguousarray(left[..., rows].transpose(0, 1, 3, 2), dtype=np.float32)
    flat, width = right.astype(np.float32), right.shape[1]
    step = max(_CHUNK // (width * left.shape[0] * left.shape[1]), 16)
    hits, close = [np.empty(0, dtype=np.intp)], [np.empty(0, dtype=np.intp)]
    for start in range(0, len(rows), step):
        hit, unsure = _sorted_out(decision, thin[:, :, start : start + step] @ flat, rough)
        hits.append(hit + start * width)
        close.append(unsure + start * width)
    hit, unsure = (np.concatenate(own) for own in (hits, close))
    row, place = np.divmod(hit, width)
    sure = cells.found(rows[row], place)
    row, place = np.divmod(unsure, width)
    row = rows[row]
    yield sure._replace(clean=cells.whole - sure.found - cells.mass(row, place))

    step = max(16 * _CHUNK // left[..., 0].size, 1)
    for start in range(0, len(row), step):
        own_row, own_place = row[start : start + step], place[start : start + step]
        scores = (left[..., own_row] * right[:, own_place]).sum(axis=2)
        hit, tied = _sorted_out(decision, scores, table.slack)
        flipped = np.isin(np.arange(len(own_row)), hit)
        clear = np.delete(np.arange(len(own_row)), tied)
        yield cells.judged(own_row[clear], own_place[clear], flipped[clear])
        for batch in ask.slices(len(tied)):
            asked = own_row[tied[batch]], own_place[tied[batch]]
            yield cells.judged(*asked, ask(cells.codes(*asked)).hit)


def _sorted_out(
    decision: Decision, scores: NDArray[np.floating], slack: float
) -> tuple[Positions, Positions]:
    """The discriminatory cells and the unsure ones, from an array (scores, variants, ...)."""
    scores = scores.reshape(*scores.shape[:2], -1)
    if len(scores) == 1:  # most cells are ruled out by two comparisons
        near = np.flatnonzero((scores[0] <= slack).any(axis=0) & (scores[0] >= -slack).any(axis=0))
        own = scores[0].take(near, axis=1)
        hit = (own < -slack).any(axis=0) & (own > slack).any(axis=0)
        return near[hit], near[~hit]
    labels = decision(scores - slack, scores + slack)
    known = labels != UNSURE
    hit = (known & (labels != labels.max(axis=0))).any(axis=0)
    return np.flatnonzero(hit), np.flatnonzero(~hit & ~known.all(axis=0))


class _Cells:
    """A table's cells, each named by its row and its place in the row. Rows come in order."""

    def __init__(self, table: Table) -> None:
        self.rows, self.across = (Side(table, positions) for positions in table.dealt())
        self._first = table.ranges.example(table.box)
        self._each = math.prod(int(own[0]) for _, own in table.parts.values() if len(own) == 1)
        inputs = int(self.rows.counts.sum()) * int(self.across.counts.sum())
        self._weights = self.rows.counts.astype(count_type(inputs))
        self.whole = self._each * inputs

    def codes(self, row: Positions, place: Positions) -> Positions:
        codes = np.tile(self._first, (len(row), 1))
        for side, picks in ((self.rows, row), (self.across, place)):
            for position, levels in side.levels.items():
                codes[:, position] = levels[picks]
        return codes

    def mass(self, row: Positions, place: Positions) -> int:
        """The inputs in these cells."""
        starts = np.flatnonzero(np.diff(row, prepend=-1))
        sums = np.add.reduceat(self.across.counts[place], starts)
        return self._each * int((self._weights[row[starts]] * sums).sum())

    def found(self, row: Positions, place: Positions) -> Bounds:
        example = self.codes(row[:1], place[:1])[0] if len(row) else None
        return Bounds(self.mass(row, place), 0, example)

    def judged(self, row: Positions, place: Positions, hit: Mask) -> Bounds:
        clean = self.mass(row[~hit], place[~hit])
        return self.found(row[hit], place[hit])._replace(clean=clean)
