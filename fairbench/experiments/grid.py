"""A sweep's grid: its cells, and whether a function takes them."""

import inspect
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import bare

Cell = Mapping[str, Any]  # one combination of parameters
Grid = Mapping[str, Iterable[Any]] | Sequence[Cell]

MOST_CELLS = 100_000


def combinations(grid: Grid) -> list[Cell]:
    """The cells of a grid, the last parameter changing fastest."""
    if isinstance(grid, Mapping) and grid:
        axes = [axis_values(name, values) for name, values in grid.items()]
        count = math.prod(map(len, axes))
        cells: Iterable[Cell] = (dict(zip(grid, v, strict=True)) for v in itertools.product(*axes))
    elif isinstance(grid, list | tuple) and grid and all(isinstance(c, Mapping) for c in grid):
        count, cells = len(grid), map(dict, grid)
    else:
        raise InputError(
            bare("grid"),
            " must give each parameter its values, as in {'depth': [2, 4], 'seed': range(5)}, "
            "or be a list of dicts, one for each combination.",
        )
    if count > MOST_CELLS:
        raise InputError(
            f"The grid has more than {MOST_CELLS:,} combinations, which is the limit. Use fewer "
            "values, or loop over some of them inside the function."
        )
    return list(cells)


def axis_values(name: Any, values: Any) -> list[Any]:
    """One parameter's values, as a list that is not empty."""
    if isinstance(values, str | bytes | Mapping | pd.DataFrame) or not np.iterable(values):
        raise InputError(
            f"The values of {show(name)} must be a list, not a {type(values).__name__}. Put a "
            "single value in brackets."
        )
    listed = list(itertools.islice(values, MOST_CELLS + 1))
    if not listed:
        raise InputError(f"The grid has no values for {show(name)}. Give it at least one.")
    # A set's order differs from one process to the next.
    return sorted(listed, key=repr) if isinstance(values, set | frozenset) else listed


def check_function(function: Any, cells: Sequence[Cell]) -> None:
    """Refuse a function that cannot be called with these cells as keywords."""
    if not callable(function):
        raise InputError(f"sweep takes a function first, not a {type(function).__name__}.")
    for names in dict.fromkeys(map(tuple, cells)):
        if not all(isinstance(name, str) for name in names) or "error" in names:
            raise InputError(
                f"Name parameters by text other than 'error'. The grid has {listing(names)}."
            )
        try:
            inspect.signature(function).bind(**dict.fromkeys(names))
        except TypeError as error:
            raise InputError(
                f"The function cannot be called with the grid's {listing(names)}: {error}. Give "
                "the grid and the function the same parameters."
            ) from None
        except ValueError:  # a built-in that does not tell its parameters
            pass
