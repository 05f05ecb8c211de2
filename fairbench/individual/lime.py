"""LIME for tables, for many inputs at once.

Ribeiro, Singh and Guestrin, "'Why Should I Trust You?': Explaining the Predictions of Any
Classifier", KDD 2016.

This is the `lime` package's `LimeTabularExplainer` without discretizing or feature selection. That
explainer draws its sample from the table's statistics, whatever the input; only the sample's
weights depend on the input. So one sample, answered once, serves any number of inputs here.

Deviations from the package:
- The model is asked about the nearest levels to each draw, never about values between or beyond.
- A gap in a numeric column counts as the column's mean, and is never drawn.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.tables.columns import Codes, as_numbers
from fairbench.tables.space import Space

Floats = NDArray[np.float64]

_KERNEL_WIDTH = 0.75  # times the square root of the number of columns
_RIDGE = 1.0
_BLOCK_CELLS = 2**17  # as many as stay in the processor's cache


class Sample(NamedTuple):
    """Draws, shape (n, columns): as points for the fit, and as codes for the model."""

    points: Floats
    codes: Codes


class Lime:
    """Local linear explanations over a space. The caller asks the model.

    A *point* has, for a numeric column, its distance from the table's mean in standard deviations,
    and for any other column its code.

    Args:
        rows: the table's rows as codes, which give each column its distribution.
    """

    def __init__(self, space: Space, rows: Codes) -> None:
        self._rows = rows
        self._numeric = np.zeros(len(space.columns), dtype=bool)
        self._places: list[Floats] = []  # by column and code; NaN for a gap
        for position, column in enumerate(space.columns):
            places = np.arange(len(column.levels), dtype=float)
            if column.numeric:
                levels = as_numbers(column.levels)
                levels = np.where(np.isfinite(levels), levels, np.nan)
                values = levels[rows[:, position]]
                if len(values := values[~np.isnan(values)]):
                    self._numeric[position] = True
                    spread = values.std() if np.ptp(values) else 1.0
                    places = (levels - values.mean()) / spread
            self._places.append(places)

    def points(self, codes: Codes) -> Floats:
        """Inputs as points."""
        columns = [places[own] for places, own in zip(self._places, codes.T, strict=True)]
        return np.nan_to_num(np.column_stack(columns))

    def sample(self, n: int, rng: np.random.Generator) -> Sample:
        """Draw numbers from a normal with their column's moments, and categories by frequency."""
        points = np.empty((n, len(self._places)))
        codes = np.empty(points.shape, dtype=np.int32)
        for position, places in enumerate(self._places):
            if self._numeric[position]:
                points[:, position] = rng.standard_normal(n)
                known = np.flatnonzero(~np.isnan(places))
                midpoints = (places[known[:-1]] + places[known[1:]]) / 2
                codes[:, position] = known[midpoints.searchsorted(points[:, position])]
            else:
                points[:, position] = codes[:, position] = rng.choice(self._rows[:, position], n)
        return Sample(points, codes)

    def weights(self, inputs: Codes, own: Floats, points: Floats, scores: Floats) -> Floats:
        """Each column's weight in the score of each input's top class, shape (inputs, columns).

        A number's weight is per standard deviation; a category's is that of keeping its value.

        Args:
            own: the model's scores for `inputs`, shape (inputs, classes).
            points, scores: a sample and the model's scores for it. For a model that gives only
                labels, the scores are 1 for its label and 0 for the others.
        """
        weights = np.empty(inputs.shape)
        origins, top = self.points(inputs), own.argmax(axis=1)
        points, scores = np.ascontiguousarray(points.T), np.ascontiguousarray(scores.T)
        block = max(_BLOCK_CELLS // max(points.size, 1), 1)
        for start in range(0, len(inputs), block):
            part = slice(start, start + block)
            changes = scores[top[part]] - own[part].max(axis=1, keepdims=True)
            weights[part] = self._fit(origins[part], points, changes)
        return weights

    def _fit(self, origins: Floats, points: Floats, changes: Floats) -> Floats:
        """Weighted ridge regressions of `changes` (inputs, n) on `points` (columns, n)."""
        count, (width, n) = len(origins), points.shape
        # Everything is measured from the input, which is thus a row of zeros with a weight of 1.
        # That keeps the precision for a far-off input, all of whose other weights are tiny.
        table = np.empty((count, width + 2, n))
        offsets = np.subtract(points, origins[:, :, None], out=table[:, :width])
        for position in np.flatnonzero(~self._numeric):
            np.subtract(offsets[:, position] == 0, 1.0, out=offsets[:, position])
        table[:, -2], table[:, -1] = changes, 1.0
        distances = np.einsum("icn,icn->in", offsets, offsets)
        table *= np.exp(distances / (-4 * _KERNEL_WIDTH**2 * width))[:, None]  # the weights' roots
        moments = table @ table.transpose(0, 2, 1)
        sums, total = moments[:, :-1, -1:], moments[:, -1:, -1:] + 1
        centered = moments[:, :-1, :-1] - sums * sums.transpose(0, 2, 1) / total
        gram = centered[:, :-1, :-1] + _RIDGE * np.eye(width)
        return np.asarray(np.linalg.solve(gram, centered[:, :-1, -1:])[:, :, 0], dtype=float)


def ranks(weights: Floats) -> NDArray[np.intp]:
    """Each column's place by absolute weight, from 1. Columns that tie share their last place."""
    sizes = np.abs(weights)
    return np.asarray((sizes[:, None, :] >= sizes[:, :, None]).sum(axis=2))
