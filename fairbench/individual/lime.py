"""LIME for tables, for many inputs at once.

Ribeiro, Singh and Guestrin, "'Why Should I Trust You?': Explaining the Predictions of Any
Classifier", KDD 2016.

This is the `lime` package's `LimeTabularExplainer` without discretizing or feature selection. That
explainer draws its sample from the table's statistics, whatever the input; only the sample's
weights depend on the input. So one sample, answered once, serves any number of inputs here.
`Lime.by_package` calls the package itself, with a sample for each input.

Deviations from the package:
- The model is asked about the nearest levels to each draw, never about values between or beyond.
- A missing number counts as the column's mean, and is never drawn.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.core.threads import one_blas_thread
from fairbench.tables.columns import Codes, as_numbers
from fairbench.tables.space import Space

Floats = NDArray[np.float64]

KERNEL_WIDTH = 0.75  # times the square root of the number of columns
_RIDGE = 1.0
_BLOCK_INPUTS = 100
_BLOCK_CELLS = 2**15  # as many as stay in the processor's cache
_LEAST_DRAWS = 128


class LimeSample(NamedTuple):
    """Draws, shape (n, columns): as points for the fit, and as codes for the model."""

    points: Floats
    codes: Codes


class Lime:
    """Local linear explanations over a space. The caller asks the model.

    A *point* has, for a numeric column, its distance from the table's mean in standard deviations,
    and for any other column its code.

    Args:
        rows: the table's rows as codes, which give each column its distribution.

    Attributes:
        numeric: whether each column is taken as a number.
    """

    def __init__(self, space: Space, rows: Codes) -> None:
        self._rows = rows
        self.numeric = np.zeros(len(space.columns), dtype=bool)
        self._places: list[Floats] = []  # by column and code; NaN for a missing value
        for position, column in enumerate(space.columns):
            places = np.arange(len(column.levels), dtype=float)
            if column.numeric:
                levels = as_numbers(column.levels)
                levels = np.where(np.isfinite(levels), levels, np.nan)
                values = levels[rows[:, position]]
                if len(values := values[~np.isnan(values)]):
                    self.numeric[position] = True
                    spread = values.std() if np.ptp(values) else 1.0
                    places = (levels - values.mean()) / spread
            self._places.append(places)

    def points(self, codes: Codes) -> Floats:
        """Inputs as points."""
        columns = [places[levels] for places, levels in zip(self._places, codes.T, strict=True)]
        return np.asarray(np.nan_to_num(np.column_stack(columns)))

    def sample(self, n: int, rng: np.random.Generator) -> LimeSample:
        """Draw numbers from a normal with their column's moments, and categories by frequency."""
        points = np.empty((n, len(self._places)))
        for position, numeric in enumerate(self.numeric):
            rows = self._rows[:, position]
            points[:, position] = rng.standard_normal(n) if numeric else rng.choice(rows, n)
        return LimeSample(points, self._nearest(points))

    def _nearest(self, points: Floats) -> Codes:
        codes = points.astype(np.int32)
        for position in np.flatnonzero(self.numeric):
            places = self._places[position]
            known = np.flatnonzero(~np.isnan(places))
            midpoints = (places[known[:-1]] + places[known[1:]]) / 2
            codes[:, position] = known[midpoints.searchsorted(points[:, position])]
        return codes

    def by_package(
        self, ask: Callable[[Codes], Floats], draws: int, rng: np.random.Generator
    ) -> Callable[[Codes], Floats]:
        """A function from one input to its columns' weights, as the `lime` package finds them.

        Args:
            ask: gives a score for each draw, the input first; NaN for a draw that is left out.
        """
        from lime.lime_tabular import LimeTabularExplainer

        answered = np.zeros(draws + 1, dtype=bool)
        explainer = LimeTabularExplainer(
            self.points(self._rows),
            mode="regression",
            categorical_features=np.flatnonzero(~self.numeric).tolist(),
            kernel=lambda distances, kernel_width: (
                answered * np.exp(-0.5 * (distances / kernel_width) ** 2)
            ),
            feature_selection="none",
            discretize_continuous=False,
            random_state=int(rng.integers(2**32)),
        )

        def explain(codes: Codes) -> Floats:
            def scores(points: Floats) -> Floats:
                known = ask(np.vstack([codes, self._nearest(points[1:])]))
                answered[:] = ~np.isnan(known)
                return np.asarray(np.nan_to_num(known - known[0]))

            (point,) = self.points(codes[None])
            found = explainer.explain_instance(point, scores, num_samples=draws + 1)
            return np.array([weight for _, weight in sorted(found.as_map()[1])])

        return explain

    @one_blas_thread()
    def weights(self, inputs: Codes, answers: Floats, points: Floats, scores: Floats) -> Floats:
        """Each column's weight in the score of each input's top class, shape (inputs, columns).

        A number's weight is per standard deviation; a category's is that of keeping its value.

        Args:
            answers: the model's scores for `inputs`, shape (inputs, classes).
            points, scores: a sample and the model's scores for it. For a model that gives only
                labels, the scores are 1 for its label and 0 for the others.
        """
        weights = np.empty(inputs.shape)
        order = np.argsort(self.numeric, kind="stable")  # categories first
        origins, points = self.points(inputs)[:, order], points[:, order]
        categories = int(np.count_nonzero(~self.numeric))
        for start in range(0, len(inputs), _BLOCK_INPUTS):
            part = slice(start, start + _BLOCK_INPUTS)
            classes, top = np.unique(answers[part].argmax(axis=1), return_inverse=True)
            base = scores[0, classes]  # taken off, so that a constant score has weights of just 0
            moments = _moments(
                np.hstack([origins[part], answers[part, classes] - base]),
                np.hstack([points, scores[:, classes] - base]),
                categories,
                len(order),
            )
            weights[part, order] = _ridge(moments, len(order), top)
        return weights


def _moments(origins: Floats, draws: Floats, categories: int, width: int) -> Floats:
    """For each origin, the weighted sums of products of the draws' offsets from it, and of a 1.

    Rows of `origins` and `draws` hold `width` columns, categories first, and then scores. A
    category's offset is 0 where it is the origin's, and else -1. Only those offsets need forming
    for each origin: the sums for all other columns come from one matrix product.
    """
    count, size = len(origins), origins.shape[1] + 1
    first, second = np.triu_indices(size - categories)
    places = origins[:, categories:width]
    moments, pair_sums = np.zeros((count, size, size)), np.zeros((count, len(first)))
    step = max(_BLOCK_CELLS // max(len(first), count * (categories + 1)), _LEAST_DRAWS)
    for start in range(0, len(draws), step):
        block = np.ascontiguousarray(draws[start : start + step].T)
        numbers = np.vstack([block[categories:], np.ones(block.shape[1])])
        distances = (-2 * places) @ block[categories:width]  # squared
        distances += np.square(block[categories:width]).sum(axis=0)
        distances += np.square(places).sum(axis=1, keepdims=True)
        differs = (block[:categories] != origins[:, :categories, None]).astype(float)
        if categories:
            distances += differs.sum(axis=1)
        kernel = np.exp(distances * (-0.5 / (KERNEL_WIDTH**2 * width)))
        pair_sums += kernel @ (numbers[first] * numbers[second]).T
        weighted = differs * kernel[:, None]
        moments[:, :categories, :categories] += weighted @ differs.mT
        moments[:, :categories, categories:] -= weighted @ numbers.T
    moments[:, first + categories, second + categories] = pair_sums
    moments = np.triu(moments) + np.triu(moments, 1).mT

    shift = np.tile(np.eye(size), (count, 1, 1))
    shift[:, categories:-1, -1] = -origins[:, categories:]
    return np.asarray(shift @ moments @ shift.mT)


def _ridge(moments: Floats, width: int, top: NDArray[np.intp]) -> Floats:
    """The slopes of each origin's `top` score on the first `width` columns, with an intercept."""
    # The origin joins the sample as a row of zeros with a weight of 1. Measuring from it keeps the
    # precision for a far-off input, all of whose other weights are tiny.
    sums, total = moments[:, :, -1:], moments[:, -1:, -1:] + 1
    centered = moments - sums * sums.mT / total
    gram = centered[:, :width, :width] + _RIDGE * np.eye(width)
    wanted = centered[np.arange(len(top)), width + top, :width, None]
    return np.asarray(np.linalg.solve(gram, wanted)[:, :, 0], dtype=float)


def ranks(weights: Floats) -> NDArray[np.intp]:
    """Each column's place by absolute weight, from 1. Columns that tie share their last place."""
    sizes = np.abs(weights)
    return np.asarray((sizes[:, None, :] >= sizes[:, :, None]).sum(axis=2))
