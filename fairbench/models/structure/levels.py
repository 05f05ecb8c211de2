"""More levels for a column, from among the values that its type holds within its range.

A *step* is the way from one level to the next. It is *open* if the column's type has a value in
between: any float for a column of floats, and otherwise a whole number or a tick of the clock.
Categories have no open steps, and nor has a column of just 0 and 1.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import show
from fairbench.models.lineage import Unreadable
from fairbench.models.structure.forms import Mask, Positions
from fairbench.tables.columns import Column, in_order

MOST_LEVELS = 2**20
_MOST_FILLED = 2**16
_PARTS = 8  # into which a step is divided


def open_steps(column: Column) -> Mask:
    """Whether each step is open. One to a missing level is not."""
    steps = np.zeros(len(column.levels) - 1, dtype=bool)
    if column.numeric and (numbers := _numbers(column)).tolist() not in ([], [0, 1]):
        steps[: len(numbers) - 1] = _beside(numbers[:-1], 1) < numbers[1:]
    return steps


def with_levels(column: Column, values: pd.Series) -> Column:
    """The column with these values among its levels. It is the same object if they are already."""
    levels = pd.concat([column.levels, values], ignore_index=True)
    known, missing = levels.dropna().drop_duplicates(), levels[levels.isna()].iloc[:1]
    if len(known) + len(missing) == len(column.levels):
        return column
    if len(known) > MOST_LEVELS:
        raise Unreadable(f"it tells too many values of {show(column.name)} apart")
    levels = pd.concat([in_order(known) if column.numeric else known, missing], ignore_index=True)
    return Column(column.name, levels, column.numeric)


def divided(column: Column, steps: Positions) -> Column:
    """The column with levels in each of these open steps, evenly spaced."""
    numbers, parts = _numbers(column), np.arange(1, _PARTS)[:, None]
    low, high = numbers[steps], numbers[steps + 1]
    if numbers.dtype == object:
        return _with_numbers(column, low + (high - low) * parts // _PARTS)
    with np.errstate(over="ignore"):
        if not np.isfinite(lengths := high.astype(float) - low).all():
            raise Unreadable(f"the range of {show(column.name)} has no end")
    return _with_numbers(column, (low + lengths * (parts / _PARTS)).astype(numbers.dtype))


def around(column: Column, points: Iterable[float]) -> Column:
    """The column with levels at these points, on both sides of each, and between each two."""
    numbers, points = _numbers(column), np.unique(list(points))
    points = np.append(points, points[:-1] / 2 + points[1:] / 2)
    points = points[(points >= numbers[0]) & (points <= numbers[-1])]
    near = np.array(list(map(int, points)), object) if numbers.dtype == object else points
    near = near.astype(numbers.dtype)
    near = np.concatenate([_beside(near, -1), near, _beside(near, 1)])
    return _with_numbers(column, near.clip(numbers[0], numbers[-1]))


def filled(column: Column) -> Column:
    """The column with every value as a level, if those are whole and few. Otherwise as it is."""
    numbers = _numbers(column)
    if numbers.dtype != object or numbers[-1] - numbers[0] >= _MOST_FILLED:
        return column
    return _with_numbers(column, np.array(range(numbers[0], numbers[-1] + 1), dtype=object))


def _numbers(column: Column) -> NDArray[Any]:
    """The known levels: floats of the column's own width, or integers that never overflow."""
    known, dtype = column.levels.dropna(), column.levels.dtype
    if dtype.kind == "f":
        return np.asarray(known.to_numpy(dtype=getattr(dtype, "numpy_dtype", dtype)))
    return np.array(known.astype(_whole_type(dtype)).tolist(), dtype=object)


def _with_numbers(column: Column, numbers: NDArray[Any]) -> Column:
    dtype = column.levels.dtype
    values = pd.Series(numbers.ravel(), dtype=None if dtype.kind == "f" else _whole_type(dtype))
    return with_levels(column, values.astype(dtype))


def _whole_type(dtype: Any) -> Any:
    """The integer type in which a column of whole numbers or of times counts."""
    if dtype.kind in "iu":
        return dtype
    return f"int{8 * dtype.itemsize}[pyarrow]" if isinstance(dtype, pd.ArrowDtype) else "int64"


def _beside(numbers: NDArray[Any], direction: int) -> NDArray[Any]:
    if numbers.dtype == object:
        return np.asarray(numbers + direction)
    return np.asarray(np.nextafter(numbers, numbers.dtype.type(direction * np.inf)))
