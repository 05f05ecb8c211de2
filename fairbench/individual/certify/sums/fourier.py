"""Bounds on the chance that a sum of independent terms lies in a window, from its spectrum.

Rounding terms to a grid errs by half a step for each column, so more columns need a finer grid as
well as more additions. Here nothing is rounded, and the work grows only as the columns do.

1. By Hoeffding's inequality, the sum S all but surely lies within R of its mean. Take a period of
   just over 2 R as the unit, so that the window [a, b] can be repeated in every period.
2. Its indicator is b - a + s(S - b) + s(a - S), for the sawtooth s(x) = x - floor(x) - 1/2.
3. By Vaaler's lemma, s differs from -sum J(k / K) sin(2 pi k x) / (pi k) by at most
   (1/2 + sum (1 - k / K) cos(2 pi k x)) / K. The sums are over 0 < k < K, and
   J(t) = pi t (1 - t) cot(pi t) + t. That holds at a jump too, whichever side is counted.
4. The mean of each wave is the product of its means over the columns. No factor exceeds 1, so a
   frequency is dropped once its product has all but vanished. After a few columns, few are left.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.certify.prover import PAUSE, Work
from fairbench.models.structure.forms import Floats, Positions

_BEYOND = 1e-12  # the chance of a sum further than R from the mean
_VANISHED = 1e-10
_ROWS, _ROW = 256, 512  # a table's rows, and the frequencies in each: they stay in the cache
_LEVELS = 1024  # at once
_EPS = float(np.finfo(float).eps)


class Spectrum:
    """The mean of each wave of a sum, once `compute` has run.

    Args:
        columns: for each column, its terms and their chances.
        frequencies: K, at least. The bounds lie about 20 / K apart.
    """

    def __init__(self, columns: Sequence[tuple[Floats, Floats]], frequencies: int) -> None:
        means = [float(chances @ values) for values, chances in columns]
        self._mean, self._count = sum(map(Fraction, means)), _ROW * math.ceil(frequencies / _ROW)
        spans = np.array([np.ptp(values) for values, _ in columns])
        radius = min(math.hypot(*spans) * math.sqrt(math.log(2 / _BEYOND) / 2), spans.sum())
        # The second part is for the rounding of the means.
        radius += sum(_EPS * (len(values) + 2) * abs(values).max() for values, _ in columns)
        self._period = max(2.01 * radius, 1e-200)
        self._columns = [
            ((columns[place][0] - means[place]) / self._period, columns[place][1])
            for place in np.argsort(-spans)
        ]
        # A phase 2 pi k x goes through six roundings, and a column's mean through a few for each
        # level. The window's end counts as one more column, with x = 1/2. While the errors add up
        # to less than 1, the product's is at most twice their sum.
        errors = (
            20 * self._count * abs(terms).max() + 4 * (len(terms) + 8) for terms, _ in self._columns
        )
        self._wave_error = _VANISHED + 2 * _EPS * (sum(errors) + 20 * self._count)

    def compute(self) -> Work[None]:
        """Step 4, a table of frequencies at a time."""
        rows, tables = np.arange(0, self._count, _ROW), []
        for start in range(0, len(rows), _ROWS):
            tables.append((yield from self._table(rows[start : start + _ROWS])))
        frequencies, means = map(np.concatenate, zip(*tables, strict=True))
        self._frequencies, self._means = frequencies[1:], means[1:]

    def _table(self, rows: Positions) -> Work[tuple[Positions, NDArray[np.complex128]]]:
        """The frequency of row r and place p is r + p, so a column takes one matrix product."""
        places = np.arange(_ROW)
        table = np.ones((len(rows), _ROW), dtype=complex)
        for terms, chances in self._columns:
            means = np.zeros_like(table)
            for start in range(0, len(terms), _LEVELS):
                phases = 2j * np.pi * terms[start : start + _LEVELS]
                weighted = np.exp(np.outer(rows, phases)) * chances[start : start + _LEVELS]
                means += weighted @ np.exp(np.outer(phases, places))
                yield PAUSE
            table *= means
            alive = abs(table) > _VANISHED
            in_row, in_place = alive.any(axis=1), alive.any(axis=0)
            table, rows, places = table[in_row][:, in_place], rows[in_row], places[in_place]
            if not table.size:
                break
        return np.add.outer(rows, places).ravel(), table.ravel()

    def chance(self, low: float, high: float) -> tuple[float, float]:
        """Bounds on the chance of a sum from `low` to `high`, with or without those two."""
        if low > high:
            return 0.0, 0.0
        ends = (float(Fraction(end) - self._mean) / self._period for end in (low, high))
        start, end = (min(max(each, -0.499), 0.499) for each in ends)
        k, t = self._frequencies, self._frequencies / self._count
        at_start, at_end = (self._means * np.exp(-2j * np.pi * k * each) for each in (start, end))
        damping = np.pi * t * (1 - t) / np.tan(np.pi * t) + t
        middle = end - start + (damping / (np.pi * k)) @ (at_start - at_end).imag
        doubt = (1 + (1 - t) @ (at_start + at_end).real) / self._count
        # The coefficients' magnitudes add up to less than 2 + log K.
        doubt += (2 + math.log(self._count)) * self._wave_error + _BEYOND
        return max(float(middle - doubt), 0.0), min(float(middle + doubt), 1.0)
