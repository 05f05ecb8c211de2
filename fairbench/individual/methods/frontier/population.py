"""What Frontier knows of the table: which levels are common, and which go together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.arrays import Positions
from fairbench.tables.columns import Codes
from fairbench.tables.space import RUNS, Space

_MOST_BINS, _ALL_BINS = 48, 2048  # of one column, and of all together
_FEW_LEVELS, _QUANTILES = 16, 10  # for pairs, a number with more levels is cut into its quantiles
_MOST_RELATED = 64  # columns that a change is checked against
_MOST_PAIRS = 10**7  # of cells, that are counted
_PRIOR_ROWS = 0.5
_USUAL_LIFT = 0.25  # two levels go together if they meet this often, as a share of chance
_RARITY = 0.1  # a change loses this power of its level's share, against the commonest level's


class FittedLevels:
    """How often the table's rows have each level, and each pair of levels.

    Levels are numbered through all columns, as in `Space.first_levels`, and so are bins. A *bin*
    is a level, or some neighboring levels of a column that has many.

    Attributes:
        column_of, code_of, run_of, bin_of: by level.
        shares: each level's share of the rows, which is never quite 0.
        bin_count: the number of bins.
    """

    def __init__(self, space: Space, rows: Codes, rng: np.random.Generator) -> None:
        self._first_levels, width = space.first_levels, len(space.sizes)
        self.column_of = column = np.repeat(np.arange(width), space.sizes)
        self.code_of = np.arange(len(column)) - space.first_levels[column]
        self.run_of = self.code_of * RUNS // space.sizes[column]
        counts = np.minimum(space.sizes, np.clip(_ALL_BINS // width, RUNS, _MOST_BINS), dtype=int)
        first_bin, self.bin_count = (counts.cumsum() - counts)[column], int(counts.sum())
        self.bin_of = first_bin + self.code_of * counts[column] // space.sizes[column]

        self._related = np.r_[space.protected, rng.permutation(space.unprotected)][:_MOST_RELATED]
        most = max(_MOST_PAIRS // (width * len(self._related)), 100)
        rows = rows[rng.choice(len(rows), min(most, len(rows)), replace=False)]
        seen = np.bincount((rows + space.first_levels).ravel(), minlength=len(column))
        self.shares = (seen + 1 / space.sizes[column]) / (len(rows) + 1)
        commonest = np.maximum.reduceat(self.shares, space.first_levels)[column]
        self._commonness = _RARITY * np.log(self.shares / commonest)

        # Pairs are counted by class, since those of single numbers would be too sparse to tell by.
        fine = np.array([c.numeric for c in space.columns]) & (space.sizes > _FEW_LEVELS)
        below = (seen.cumsum() - seen - column * len(rows)) / (len(rows) + 1)
        quantile = (below * np.minimum(counts, _QUANTILES)[column]).astype(np.intp)
        self._class_of = np.where(fine[column], first_bin + quantile, self.bin_of)
        related = np.unique(self._class_of[np.isin(column, self._related)])
        self._place_of = related.searchsorted(self._class_of)
        ones = self.indicators(self._class_of.take(rows + space.first_levels))
        alone = ones.sum(axis=0)
        together = (ones.T @ ones[:, related]).toarray()
        by_chance = np.outer(alone, alone[related] / len(rows))
        lift = (together + _PRIOR_ROWS) / (by_chance + _PRIOR_ROWS)
        self._fit = np.log(np.minimum(lift / _USUAL_LIFT, 1), dtype=np.float32)

    def bins(self, codes: Codes) -> Positions:
        """The bin of each code."""
        return np.asarray(self.bin_of.take(codes + self._first_levels))

    def indicators(self, bins: Positions) -> Any:
        """A sparse matrix with a row for each input, and a 1 for each of its bins."""
        from scipy import sparse

        parts = np.ones(bins.size), bins.ravel(), np.arange(len(bins) + 1) * bins.shape[1]
        return sparse.csr_array(parts, (len(bins), self.bin_count))

    def plausibility(self, codes: Codes, rows: Codes) -> NDArray[np.floating]:
        """How likely each input is, from 0 to 1, where 1 is the row that it was made from.

        Each changed level costs by its rarity, and by the level of the input that suits it least.
        """
        which, column = np.nonzero(codes != rows)
        levels = codes[which, column] + self._first_levels.take(column)
        others = self._place_of.take((codes + self._first_levels).T[self._related])
        places = self._class_of.take(levels) * self._fit.shape[1] + others.take(which, axis=1)
        fit = self._fit.take(places).min(axis=0)
        return np.exp(np.bincount(which, fit + self._commonness.take(levels), len(codes)))
