"""How much generated inputs look like the table's rows, by the three measures of LIMI.

Xiao, Liu, Li and Liu, "Latent Imitator: Generating Natural Individual Discriminatory Instances
for Black-Box Fairness Testing", ISSTA 2023. Unlike the paper, these measures

- leave out protected columns, since an input and its twins count once;
- count the columns in which two rows differ, in place of a Euclidean distance;
- take one sample of the finds, and not the mean over ten;
- scale numbers for the detector by their standard deviation, and not by their quartiles.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.blocks import Block, Table
from fairbench.core.render import as_html, as_text
from fairbench.core.wording import plural
from fairbench.individual.arrays import Positions
from fairbench.tables.columns import Column, as_numbers
from fairbench.tables.dataset import Dataset

MEASURES = {
    "distance": "columns from the nearest real row",
    "similarity": "of the distributions; 1 is alike",
    "detection": "1 if a classifier cannot tell them from rows",
}

_SAMPLE, _LEAST_SAMPLE = 1000, 100
_MOST_COMPARISONS = 2 * 10**9  # of cells; the sample for the distance shrinks to stay within it
_MOST_ROWS = 10_000  # that stand for the table's distribution
_MOST_COLUMNS, _MOST_PAIRS = 100, 1000  # for similarity and detection
_FEWEST_TO_DETECT = 10
_BINS = 10

Floats = NDArray[np.float64]


@dataclass(frozen=True, repr=False)
class Naturalness:
    """How much finds look like people, beside what real rows score against the rest of the table.

    Each figure is estimated from a fixed sample of up to 1,000, on the unprotected columns. It is
    NaN without finds, and `detection` with under ten. Of over 100 columns, `similarity` and
    `detection` take a sample too.

    Attributes:
        distance: the mean number of columns whose level differs from the nearest real row's.
        similarity: LIMI's ATN, which compares the distribution of each column and of each pair
            of columns with the table's. 1 is alike.
        detection: 2 - 2 AUC for a logistic regression that tells finds from rows. 1 means that it
            cannot, and 0 that it always can.
        real_distance, real_similarity, real_detection: the same for real rows.
        columns: the number of unprotected columns, which is the greatest distance.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german")
        >>> result = fb.search(lambda rows: rows["sex"] == "male", data, "themis", max_tests=200)
        >>> result.naturalness.distance > result.naturalness.real_distance
        True
    """

    distance: float
    similarity: float
    detection: float
    real_distance: float
    real_similarity: float
    real_detection: float
    columns: int

    def to_frame(self) -> pd.DataFrame:
        """A row for each measure, with the columns `finds` and `real rows`."""
        rows = [(getattr(self, name), getattr(self, f"real_{name}")) for name in MEASURES]
        return pd.DataFrame(rows, pd.Index(MEASURES, name="measure"), ["finds", "real rows"])

    def blocks(self) -> list[Block]:
        """The figures for reading."""
        shown = self.to_frame().map(lambda value: "–" if np.isnan(value) else f"{value:.2f}")
        title = f"Naturalness over {plural(self.columns, 'unprotected column')}, from a sample:"
        return [Table(title, shown.assign(meaning=list(MEASURES.values())).reset_index())]

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


def naturalness_of(inputs: pd.DataFrame, data: Dataset) -> Naturalness:
    """Measure `inputs`, which have the columns of `data.features`, against the table."""
    if not len(data.space.unprotected):
        return Naturalness(np.nan, np.nan, np.nan, np.nan, np.nan, np.nan, 0)
    if data not in _REFERENCES:
        _REFERENCES[data] = _Reference(data)
    table = _REFERENCES[data]
    finds = inputs.take(np.random.default_rng(1).permutation(len(inputs))[:_SAMPLE])
    distance = _distance(table.codes(finds.iloc[: table.compared]), table.rows)
    # A small sample scores worse by chance alone, so finds and held-out rows are equally many.
    size = min(len(finds) or _SAMPLE, len(data) // 2)
    if size not in table.held_out:
        table.held_out[size] = table.scores(table.shuffled.iloc[:size], size)
    scores = table.scores(finds.iloc[:size], size)
    return Naturalness(distance, *scores, table.distance, *table.held_out[size], len(table.columns))


class _Reference:
    """A table as all its searches are measured against it.

    Attributes:
        compared: how many inputs have their distance measured.
        distance: that of real rows.
        held_out: by a sample's size, the similarity and detection of real rows.
    """

    def __init__(self, data: Dataset) -> None:
        self._dtype = data.space.small_dtype
        self.columns = [data.space.columns[position] for position in data.space.unprotected]
        self.rows = rows = self.codes(data.frame)
        self.compared = int(np.clip(_MOST_COMPARISONS // rows.size, _LEAST_SAMPLE, _SAMPLE))
        order = np.random.default_rng(0).permutation(len(data))
        self.shuffled = data.frame.take(order[: _SAMPLE + _MOST_ROWS])
        self.distance = _distance(rows[:, order[: self.compared]], rows, order)
        self.held_out: dict[int, tuple[float, float]] = {}

    def codes(self, frame: pd.DataFrame) -> NDArray[Any]:
        """The nearest levels, shape (columns, rows)."""
        return np.array([column.nearest(frame) for column in self.columns], dtype=self._dtype)

    def scores(self, sample: pd.DataFrame, held: int) -> tuple[float, float]:
        """Similarity and detection, against the rows but for the first `held`."""
        rest = self.shuffled.iloc[held : held + _MOST_ROWS]
        some = np.sort(np.random.default_rng(0).permutation(len(self.columns))[:_MOST_COLUMNS])
        both = [_Stacked.of(self.columns[position], sample, rest) for position in some]
        return _similarity(both), _detection(both)


_REFERENCES = WeakKeyDictionary[Dataset, _Reference]()


def _distance(inputs: NDArray[Any], rows: NDArray[Any], skipped: Positions | None = None) -> float:
    """The mean Hamming distance to the nearest row, other than each input's `skipped`."""
    if not inputs.shape[1] or (skipped is not None and rows.shape[1] < 2):
        return np.nan
    nearest, counter = [], np.min_scalar_type(len(rows))
    for number, codes in enumerate(inputs.T):
        changes = (rows != codes[:, None]).view(np.uint8).sum(axis=0, dtype=counter)
        if skipped is not None:
            changes[skipped[number]] = len(rows)
        nearest.append(changes.min())
    return float(np.mean(nearest))


class _Stacked(NamedTuple):
    """One column of a sample, followed by that column of real rows.

    Attributes:
        size: the sample's.
        cells: each value's category, or bin; a missing value has its own.
        numbers: the values, NaN where missing or infinite. None for categories.
    """

    size: int
    cells: Positions
    numbers: Floats | None

    @classmethod
    def of(cls, column: Column, sample: pd.DataFrame, rows: pd.DataFrame) -> "_Stacked":
        parts = [column.values(frame) for frame in (sample, rows)]
        if not column.numeric:
            values = np.concatenate([part.to_numpy(dtype=object) for part in parts])
            return cls(len(sample), pd.factorize(values)[0] + 1, None)
        numbers = np.concatenate([as_numbers(part) for part in parts])
        numbers[np.isinf(numbers)] = np.nan
        real = pd.Series(numbers[len(sample) :])
        bins = np.linspace(real.min(), real.max(), _BINS + 1).searchsorted(numbers, "right")
        return cls(len(sample), np.where(np.isnan(numbers), _BINS + 2, bins), numbers)


def _similarity(columns: list[_Stacked]) -> float:
    """The mean of two scores: that of the columns' shapes, and that of the pairs' trends."""
    if not (size := columns[0].size):
        return np.nan
    shapes = [_shape(column) for column in columns]
    pairs = np.random.default_rng(0).permutation(np.transpose(np.triu_indices(len(columns), 1)))
    trends = [_trend(columns[a], columns[b], size) for a, b in pairs[:_MOST_PAIRS]]
    return float(pd.Series([pd.Series(s, dtype=float).mean() for s in (shapes, trends)]).mean())


def _shape(column: _Stacked) -> float:
    """1 minus the Kolmogorov-Smirnov statistic; for categories, minus the total variation."""
    if column.numbers is not None:
        sides = [np.sort(s[~np.isnan(s)]) for s in np.split(column.numbers, [column.size])]
        if all(map(len, sides)):
            ours, theirs = (s.searchsorted(np.concatenate(sides), "right") / len(s) for s in sides)
            return float(1 - abs(ours - theirs).max())
    return _overlap(column.cells, column.size)


def _trend(a: _Stacked, b: _Stacked, size: int) -> float:
    """1 minus half the difference of correlations, NaN for a constant; else the joint overlap."""
    if a.numbers is None or b.numbers is None:
        return _overlap(pd.factorize(a.cells * (b.cells.max() + 1) + b.cells)[0], size)
    ours, theirs = map(_correlation, np.split(np.array([a.numbers, b.numbers]), [size], axis=1))
    return 1 - abs(ours - theirs) / 2


def _correlation(pair: Floats) -> float:
    pair = pair.compress(~np.isnan(pair).any(axis=0), axis=1)
    varies = pair.size and np.ptp(pair, axis=1).all()
    return float(np.corrcoef(pair).flat[1]) if varies else np.nan


def _overlap(cells: Positions, size: int) -> float:
    shares = (np.bincount(s, minlength=cells.max() + 1) / len(s) for s in np.split(cells, [size]))
    return float(np.minimum(*shares).sum())


def _detection(columns: list[_Stacked]) -> float:
    """The mean of 2 - 2 max(AUC, 0.5) over three folds, against as many rows as the sample has."""
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    if (size := columns[0].size) < _FEWEST_TO_DETECT:
        return np.nan
    places, parts = np.arange(2 * size), []
    for _, cells, numbers in columns:
        if numbers is None:
            parts.append(sparse.csr_matrix((np.ones(2 * size), (places, cells[places]))))
        else:
            values = pd.Series(numbers[places])
            scaled = ((values - values.mean()) / values.std()).fillna(0)
            parts.append(sparse.csr_matrix(np.column_stack([scaled, values.isna()])))
    features, is_real, scores = sparse.hstack(parts, "csr"), places >= size, []
    for fold in range(3):
        held = places % 3 == fold
        detector = LogisticRegression(solver="liblinear", random_state=0)
        detector.fit(features[~held], is_real[~held])
        auc = roc_auc_score(is_real[held], detector.decision_function(features[held]))
        scores.append(2 - 2 * max(auc, 0.5))
    return float(np.mean(scores))
