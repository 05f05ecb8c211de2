"""`sweep`: one function over a grid of parameters."""

import functools
import inspect
import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.core.result import Result
from fairbench.experiments.cells import Outcomes, StoreOrPath, run_cells
from fairbench.experiments.workers import Cell, Outcome

MOST_CELLS = 100_000

_NOT_RUN = Outcome(error="Not run: the sweep was stopped.")


def sweep(
    function: Callable[..., Any],
    grid: Mapping[str, Iterable[Any]] | Sequence[Cell],
    *,
    n_jobs: int = 1,
    store: StoreOrPath | None = None,
) -> pd.DataFrame:
    """Call `function` on each combination in `grid`, and return one row for each.

    Args:
        function: takes the parameters as keywords. It returns a dict of numbers, a fairbench
            result (whose numbers are taken), or one value, for the column `value`.
        grid: each parameter's values; or a list of dicts, which are the combinations.
        n_jobs: processes; -1 for one per core. Inside `joblib.parallel_config(backend="dask")`,
            any number but 1 sends the cells to the cluster.
        store: a Store or its path. Each cell is kept as it ends, and is reused for as long as
            the function, all that it uses and the cell's parameters stay the same.

    If a cell fails, or Stop or Ctrl-C comes first, a warning says so and the table gets a column
    `error`. Its `attrs` hold `stopped_by`, the number of cells `reused`, and `tracebacks` by row.

    >>> sweep(lambda a, b: {"sum": a + b}, {"a": [1, 2], "b": [10]})
       a   b  sum
    0  1  10   11
    1  2  10   12
    """
    table = quiet_sweep(function, grid, n_jobs=n_jobs, store=store)
    for text in troubles(table):
        warnings.warn(text, stacklevel=2)
    return table


def quiet_sweep(
    function: Callable[..., Any],
    grid: Mapping[str, Iterable[Any]] | Sequence[Cell],
    *,
    n_jobs: int = 1,
    store: StoreOrPath | None = None,
) -> pd.DataFrame:
    """`sweep`, for a front-end that shows the table's `troubles` in its own way."""
    cells = _combinations(grid)
    _check_function(function, cells)

    def arranged(outcomes: Outcomes) -> pd.DataFrame:
        table = _table(cells, [outcomes.ended.get(n, _NOT_RUN) for n in range(len(cells))])
        table.attrs = {
            "stopped_by": "user" if len(outcomes.ended) < len(cells) else "done",
            "reused": outcomes.reused,
            "tracebacks": {n: own.trace for n, own in sorted(outcomes.ended.items()) if own.error},
        }
        return table

    call = functools.partial(_row, function)
    outcomes = run_cells(call, cells, n_jobs=n_jobs, store=store, stage="sweeping", table=arranged)
    return arranged(outcomes)


def troubles(table: pd.DataFrame) -> Iterator[str]:
    """A sentence on a sweep's failed cells, and one on those that it did not get to."""
    if failed := table.attrs["tracebacks"]:
        row = next(iter(failed))
        text = f"{len(failed):,} of {len(table):,} cells failed; see the column 'error'. "
        yield f"{text}Row {row}: {table['error'][row]}"
    if table.attrs["stopped_by"] == "user":
        missing = table["error"].notna().sum() - len(failed)
        yield f"The sweep was stopped with {missing:,} of {len(table):,} cells to go."


def _combinations(grid: Any) -> list[Cell]:
    if isinstance(grid, Mapping) and grid:
        axes = [_axis(name, values) for name, values in grid.items()]
        count = math.prod(map(len, axes))
        cells: Iterable[Cell] = (dict(zip(grid, v, strict=True)) for v in itertools.product(*axes))
    elif isinstance(grid, list | tuple) and grid and all(isinstance(c, Mapping) for c in grid):
        count, cells = len(grid), map(dict, grid)
    else:
        raise InputError(
            "grid must give each parameter its values, as in {'depth': [2, 4], 'seed': range(5)}, "
            "or be a list of dicts, one for each combination."
        )
    if count > MOST_CELLS:
        raise InputError(
            f"The grid has more than {MOST_CELLS:,} combinations, which is the limit. Use fewer "
            "values, or loop over some of them inside the function."
        )
    return list(cells)


def _axis(name: Any, values: Any) -> list[Any]:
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


def _check_function(function: Any, cells: list[Cell]) -> None:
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


def _row(function: Callable[..., Any], cell: Cell) -> dict[Any, Any]:
    value = function(**cell)
    if isinstance(value, Result):
        if value.stopped_by == "user":
            raise KeyboardInterrupt
        return _numbers(value)
    if isinstance(value, Mapping | pd.Series):
        return dict(value.items())
    if is_dataclass(value):
        return {item.name: getattr(value, item.name) for item in fields(value)}
    return dict(value._asdict()) if hasattr(value, "_asdict") else {"value": value}


def _numbers(result: Result) -> dict[str, Any]:
    properties = inspect.getmembers(type(result), lambda member: isinstance(member, property))
    names = [*(item.name for item in fields(result)), *(name for name, _ in properties)]
    values = {name: getattr(result, name) for name in names if name[0] != "_" and name != "seed"}
    numbers = {k: v for k, v in values.items() if isinstance(v, Real) and not isinstance(v, bool)}
    return numbers | {"stopped_by": result.stopped_by}


def _table(cells: list[Cell], ended: list[Outcome]) -> pd.DataFrame:
    def names(rows: Iterable[Cell]) -> list[Any]:
        return list(dict.fromkeys(itertools.chain.from_iterable(rows)))

    columns = {name: _column([cell.get(name) for cell in cells]) for name in names(cells)}
    rows = [outcome.value or {} for outcome in ended]
    for name in names(rows):
        values = [row.get(name) for row in rows]
        echoed = all(
            _same(r[name], c.get(name)) for r, c in zip(rows, cells, strict=True) if name in r
        )
        if name in columns and echoed:
            continue
        while name in columns or name == "error":
            name = f"{name}_returned"
        columns[name] = _column(values, gaps=True)
    if any(outcome.error for outcome in ended):
        columns["error"] = _column([outcome.error for outcome in ended], gaps=True)
    return pd.DataFrame(columns)


def _same(returned: Any, given: Any) -> bool:
    if isinstance(given, tuple | list) and type(returned) is type(given):
        return len(returned) == len(given) and all(map(_same, returned, given))
    plain = all(value is None or np.isscalar(value) for value in (returned, given))
    return plain and bool(returned == given)


def _column(values: list[Any], *, gaps: bool = False) -> pd.Series:
    """With `gaps`, None is a missing number or text. Among parameters it is a value."""
    if gaps and all(value is None or np.isscalar(value) for value in values):
        return pd.Series(values)
    column = pd.Series(np.fromiter(values, object, len(values)), dtype=object)
    inferred = column.infer_objects()
    if inferred.dtype.kind == "f":  # 1 and 1.0 are two settings of max_features
        whole = {int(value) for value in values if isinstance(value, Integral)}
        floats = {value for value in values if not isinstance(value, Integral)}
        if whole & floats or any(float(value) != value for value in whole):
            return column
    return column if any(value is None for value in values) else inferred
