"""An RBF support vector machine's decision values by matrix products, where libsvm loops."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.core.threads import one_blas_thread
from fairbench.models.answers import Floats

_BLOCK_ROWS, _BLOCK_CELLS = 64, 2**16  # kernel values that stay in the processor's cache
_MOST_VARIANTS = 128
_TORCH_FROM = 1000  # support vectors; with fewer, loading torch costs more than its exp2 saves
_LEAST_EXPONENT = -500.0  # so that no product of two kernel values is subnormal, which is slow
_MOST_EXPONENT = 1e6  # beyond it, expanding the squares loses too many digits


class RadialKernel:
    """`decision_function` of a two-class RBF `SVC` that was fitted on dense rows."""

    def __init__(self, svc: Any) -> None:
        self._svc = svc
        self._fitted: Any = None  # the support vectors that were prepared; a refit replaces them

    def _prepare(self) -> None:
        """Center and scale the support vectors, so that the kernel is 2 ** -distance²."""
        self._fitted = vectors = self._svc.support_vectors_
        gamma = vars(self._svc)["_gamma"]  # the number behind gamma="scale" has no public name
        self._center, self._unit = vectors.mean(axis=0), math.sqrt(gamma / math.log(2))
        self._vectors = (vectors - self._center) * self._unit
        self._reach = np.square(self._vectors).sum(axis=1).max()
        self._mass = np.abs(self._svc.dual_coef_).sum() + abs(self._svc.intercept_[0])
        self._varied = np.zeros(0, dtype=bool)

    @one_blas_thread()
    def decision_values(self, numbers: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """libsvm's values to rounding, and which of them rounding may have given another sign."""
        if self._fitted is not self._svc.support_vectors_:
            self._prepare()
        points = (numbers - self._center) * self._unit
        exponents = np.square(points).sum(axis=1) + self._reach
        points[exponents > _MOST_EXPONENT] = 0

        varied, starts, variants, variant = _twin_structure(points)
        if not np.array_equal(varied, self._varied):
            self._varied = varied
            self._sides = [_columns_of(self._vectors[:, mask]) for mask in (varied, ~varied)]

        weights = self._kernel(_rows_of(variants), self._sides[0]) * self._svc.dual_coef_
        inputs = _rows_of(points[starts][:, ~varied])
        sums = np.zeros((len(inputs), len(variants)))
        height = max(min(len(inputs), _BLOCK_ROWS), _BLOCK_CELLS // len(self._vectors))
        width = _BLOCK_CELLS // height
        for top in range(0, len(inputs), height):
            for left in range(0, len(self._vectors), width):
                rows, part = slice(top, top + height), slice(left, left + width)
                kernel = self._kernel(inputs[rows], self._sides[1][:, part])
                sums[rows] += kernel @ weights[:, part].T
        values = sums[starts.cumsum() - 1, variant] + self._svc.intercept_[0]

        # A bound on the rounding: of the sum over the vectors, and of each expanded square.
        steps = len(self._vectors) + 4 * (points.shape[1] + 2) * exponents
        error = 2 * np.finfo(float).eps * self._mass * steps
        return values, (np.abs(values) <= error) | (exponents > _MOST_EXPONENT)

    def _kernel(self, rows: Floats, columns: Floats) -> Floats:
        powers = rows @ columns
        if 2 * (rows[:, -2].min() - self._reach) < _LEAST_EXPONENT:
            np.maximum(powers, _LEAST_EXPONENT, out=powers)
        if len(self._vectors) < _TORCH_FROM:
            return np.asarray(np.exp2(powers, out=powers))
        import torch

        from fairbench.models.torch_setup import one_thread

        with one_thread():
            torch.from_numpy(powers).exp2_()
        return powers


def _twin_structure(points: Floats) -> tuple[Any, Any, Floats, Any]:
    """The columns in which twins differ, the rows at which a new input starts, the distinct values
    in those columns (variants), and each row's variant.

    The kernel is a product over columns. An input and its twins are neighbors in a batch, and share
    the factor of their other columns, which is most of the work.
    """
    varied = points[0] != points[min(1, len(points) - 1)]
    starts = _run_starts(points[:, ~varied])
    if 3 * starts.sum() <= 2 * len(points):
        variants, variant = np.unique(points[:, varied], axis=0, return_inverse=True)
        if len(variants) <= _MOST_VARIANTS:
            return varied, starts, variants, variant.ravel()
    varied[:] = False  # too little is shared, so all rows count as one variant
    return varied, _run_starts(points), np.zeros((1, 0)), np.zeros(len(points), dtype=np.intp)


def _run_starts(rows: Floats) -> NDArray[np.bool_]:
    """Which rows differ from the one before."""
    return np.append(True, (rows[1:] != rows[:-1]).any(axis=1))


def _rows_of(points: Floats) -> Floats:
    """`_rows_of(a) @ _columns_of(b)` is minus the squared distances between a's and b's rows."""
    return np.column_stack([2 * points, -np.square(points).sum(axis=1), -np.ones(len(points))])


def _columns_of(points: Floats) -> Floats:
    return np.vstack([points.T, np.ones(len(points)), np.square(points).sum(axis=1)])
