"""`sweep`: one function over a grid of parameters."""

import functools
import inspect
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Message, Private
from fairbench.core.result import Result
from fairbench.core.run import Stopped, long_call
from fairbench.core.settings import checked
from fairbench.experiments.cells import EndedCells, run_cells
from fairbench.experiments.checkpoints import Checkpoint, StoreOrPath
from fairbench.experiments.grid import Cell, Grid, check_function, combinations
from fairbench.experiments.workers import CellOutcome, Jobs

_NOT_RUN = CellOutcome(error="Not run: the sweep was stopped.")


@checked
def sweep(
    function: Callable[..., Any],
    grid: Grid,
    *,
    n_jobs: Jobs = 1,
    store: StoreOrPath | None = None,
    version: str | None = None,
) -> pd.DataFrame:
    """Call `function` on each combination in `grid`, and return one row for each.

    Args:
        function: takes the parameters as keywords. It returns a dict of numbers, a fairbench
            result (whose numbers are taken), or one value, for the column `value`. A Series, named
            tuple or dataclass counts as a dict, and entries may be tables or results too. One that
            has a parameter's name and another value gets the suffix `_returned`.
        grid: each parameter's values; or a list of dicts, which are the combinations. There may
            be 100,000 of those. Each cell gets its own copy of its parameters.
        n_jobs: processes; -1 for one per core. Inside `joblib.parallel_config(backend="dask")`,
            any number but 1 sends the cells to the cluster.
        store: a Store or its path. If the sweep is stopped or killed, the next one with the same
            function source and grid takes the cells that had ended from there, and says how many.
        version: a name under which cells stay in the store after the sweep, for later ones to
            reuse. Change it whenever data or code that the function uses has changed. A function
            counts by its source, defaults and closure, and a callable object by its `__call__` and
            its state. Nothing is stored, with a warning, if such a value cannot be pickled, or
            the source cannot be read; under a version, the name of a `def` stands in for that.
            A cell that returns a model is not stored either.

    Returns:
        A DataFrame of the parameters and what was returned for them. If a cell fails, or Stop or
        Ctrl-C comes first, a warning says so and there is a column `error`. Its `attrs` hold
        `stopped_by`, the number of cells `reused`, and `tracebacks` by row.

    Example:
        >>> sweep(lambda a, b: {"sum": a + b}, {"a": [1, 2], "b": [10]})
           a   b  sum
        0  1  10   11
        1  2  10   12
    """
    table = quiet_sweep(function, grid, Checkpoint(store, version), n_jobs=n_jobs)
    for text in troubles(table):
        warnings.warn(text, stacklevel=3)
    return table


@long_call("sweeping")
def quiet_sweep(
    function: Callable[..., Any],
    grid: Grid,
    checkpoint: Checkpoint | None = None,
    *,
    n_jobs: int = 1,
) -> pd.DataFrame:
    """`sweep`, for a front-end that shows the table's `troubles` in its own way."""
    cells = combinations(grid)
    check_function(function, cells)

    def arranged(ended: EndedCells) -> pd.DataFrame:
        outcomes = [ended.outcomes.get(number, _NOT_RUN) for number in range(len(cells))]
        table = _table(cells, outcomes)
        table.attrs = {
            "stopped_by": "user" if len(ended.outcomes) < len(cells) else "done",
            "reused": ended.reused,
            "tracebacks": {row: cell.trace for row, cell in enumerate(outcomes) if cell.trace},
        }
        return table

    call, checkpoint = functools.partial(_row, function), checkpoint or Checkpoint(None, None)
    ended = run_cells(call, cells, checkpoint, n_jobs=n_jobs, stage="sweeping", table=arranged)
    return arranged(ended)


def troubles(table: pd.DataFrame) -> Iterator[str]:
    """A sentence on a sweep's failed cells, and one on those that it did not get to."""
    if failed := table.attrs["tracebacks"]:
        row = next(iter(failed))
        text = f"{len(failed):,} of {len(table):,} cells failed; see the column 'error'. "
        yield Message(f"{text}Row {row}: ", Private(table["error"][row]))
    if table.attrs["stopped_by"] == "user":
        missing = table["error"].notna().sum() - len(failed)
        yield f"The sweep was stopped with {missing:,} of {len(table):,} cells to go."


def _row(function: Callable[..., Any], cell: Cell) -> dict[Any, Any]:
    value = function(**cell)
    if isinstance(value, Result):
        if value.stopped_by == "user":
            raise Stopped
        return _numbers(value)
    if isinstance(value, Mapping | pd.Series):
        return dict(value.items())
    if is_dataclass(value):
        return {item.name: getattr(value, item.name) for item in fields(value)}
    return dict(value._asdict()) if hasattr(value, "_asdict") else {"value": value}


def _numbers(result: Result) -> dict[str, Any]:
    properties = inspect.getmembers(type(result), lambda member: isinstance(member, property))
    names = [*(item.name for item in fields(result)), *(name for name, _ in properties)]
    values = {}
    for name in names:
        if name[0] != "_" and name != "seed":
            with suppress(InputError):  # it does not apply, as differences without a tolerance
                values[name] = getattr(result, name)
    numbers = {k: v for k, v in values.items() if isinstance(v, Real) and not isinstance(v, bool)}
    return numbers | {"stopped_by": result.stopped_by}


def _table(cells: list[Cell], outcomes: list[CellOutcome]) -> pd.DataFrame:
    def names(rows: Iterable[Cell]) -> list[Any]:
        return list(dict.fromkeys(itertools.chain.from_iterable(rows)))

    columns = {name: _column([cell.get(name) for cell in cells]) for name in names(cells)}
    rows = [outcome.value or {} for outcome in outcomes]
    for name in names(rows):
        values = [row.get(name) for row in rows]
        echoed = all(
            _same(r[name], c.get(name)) for r, c in zip(rows, cells, strict=True) if name in r
        )
        if name in columns and echoed:  # a parameter that was returned as it was given
            continue
        while name in columns or name == "error":
            name = f"{name}_returned"
        columns[name] = _column(values, returned=True)
    if any(outcome.error for outcome in outcomes):
        columns["error"] = _column([outcome.error for outcome in outcomes], returned=True)
    return pd.DataFrame(columns)


def _same(returned: Any, given: Any) -> bool:
    if isinstance(given, tuple | list) and type(returned) is type(given):
        return len(returned) == len(given) and all(map(_same, returned, given))
    plain = all(value is None or np.isscalar(value) for value in (returned, given))
    return plain and bool(returned == given)


def _column(values: list[Any], *, returned: bool = False) -> pd.Series:
    """In what was `returned`, None is a missing number or text. Among parameters it is a value."""
    if returned and all(value is None or np.isscalar(value) for value in values):
        return pd.Series(values)
    column = pd.Series(np.fromiter(values, object, len(values)), dtype=object)
    inferred = column.infer_objects()
    if inferred.dtype.kind == "f":  # 1 and 1.0 are two settings of max_features
        whole = {int(value) for value in values if isinstance(value, Integral)}
        floats = {value for value in values if not isinstance(value, Integral)}
        if whole & floats or any(float(value) != value for value in whole):
            return column
    return column if any(value is None for value in values) else inferred
