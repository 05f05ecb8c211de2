"""What the labs' checks share: hints, reading an answer's values, and a model with a budget."""

import contextlib
import functools
import math
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, ParamSpec

import numpy as np
import pandas as pd
from numpy.typing import NDArray

P = ParamSpec("P")
Function = Callable[..., Any]


class Hint(AssertionError):
    """An answer is not right yet. The message says what was seen, and what to think about."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows: the hint, without the check's own code around it."""
        return [_wrapped(f"Not yet. {self}")]


def check(function: Callable[P, str]) -> Callable[P, None]:
    """Make a check of a function that raises a Hint, or returns a remark on the right answer."""

    @functools.wraps(function)
    def checked(*args: P.args, **keywords: P.kwargs) -> None:
        try:
            # nbgrader's Validate fails a cell that writes to stderr, as any warning does.
            with contextlib.redirect_stderr(sys.stdout):
                remark = function(*args, **keywords)
        except NotImplementedError:
            raise Hint(
                "This exercise, or one that it calls, is still to be written. Replace the line "
                "`raise NotImplementedError()` with your code, and run that cell again."
            ) from None
        print(_wrapped(f"Passed. {remark}"))

    return checked


def need(condition: Any, hint: str) -> None:
    """Stop the check with `hint` unless `condition` holds."""
    if not condition:
        raise Hint(hint)


def close(got: Any, wanted: Any, within: float = 1e-6) -> bool:
    """Whether numbers, or arrays of one shape, agree."""
    return bool(np.allclose(got, wanted, rtol=0, atol=within))


def number(value: Any, what: str) -> float:
    """`value` as a finite float."""
    if isinstance(value, np.ndarray):
        value = value[()]  # np.where makes an array without axes of a number
    need(
        isinstance(value, Real | Decimal | np.bool_),
        f"{what} should be one number, but {seen(value)}",
    )
    need(math.isfinite(value), f"{what} is {value}. Did you divide by zero?")
    return float(value)


def array(value: Any, shape: tuple[int, ...], what: str) -> NDArray[Any]:
    """`value` as an array of finite numbers of this shape."""
    hint = f"{what} should be an array of numbers with the shape {shape}, but {seen(value)}"
    try:
        values = np.asarray(value)
        if values.dtype == object:  # as pandas holds numbers that were filled in one by one
            values = np.array(values.tolist())
    except ValueError:
        raise Hint(hint) from None
    need(values.shape == shape and values.dtype.kind in "biuf", hint)
    need(np.isfinite(values).all(), f"{what} holds NaN or infinity. Did you divide by zero?")
    return values


def entries(value: Any, keys: Sequence[Any], what: str) -> dict[Any, float]:
    """The numbers that a dict or Series has under `keys`."""
    need(isinstance(value, Mapping | pd.Series), f"{what} should be a dict, but {seen(value)}")
    for key in keys:
        need(key in value, f"{what} has no entry {key!r}. It needs {list(keys)}.")
    return {key: number(value[key], f"The entry {key!r}") for key in keys}


def two(value: Any, what: str) -> tuple[Any, Any]:
    """The halves of a returned pair."""
    if isinstance(value, np.ndarray | pd.Series):
        value = value.tolist()
    need(
        isinstance(value, tuple | list) and len(value) == 2,
        f"Return two things, {what}. As it stands, {seen(value)}",
    )
    return value[0], value[1]


def seen(value: Any) -> str:
    """The end of a sentence about a value of the wrong kind."""
    if value is None:
        return "it is None. Is a `return` missing?"
    if getattr(value, "shape", ()):
        return f"it has the shape {value.shape}."
    return f"it is {textwrap.shorten(repr(value), 120)} ({type(value).__name__})."


class BudgetedModel:
    """A model that counts its calls and rows, and gives `hint` when asked about too many rows."""

    def __init__(self, predict: Function, max_queries: int, hint: str) -> None:
        self._predict, self._max_queries, self._hint = predict, max_queries, hint
        self.calls = self.queries = 0

    def __call__(self, frame: pd.DataFrame) -> Any:
        need(isinstance(frame, pd.DataFrame), f"The model takes a DataFrame, but {seen(frame)}")
        self.calls += 1
        self.queries += len(frame)
        self.check_budget()
        return self._predict(frame)

    def check_budget(self) -> None:
        """Give the hint if the budget was passed."""
        need(
            self.queries <= self._max_queries,
            f"The model was asked about more than {self._max_queries:,} rows. {self._hint}",
        )


def _wrapped(text: str) -> str:
    return "\n".join(textwrap.fill(line, 88) for line in text.split("\n"))
