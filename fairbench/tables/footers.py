"""Rows that hold no person's data: units under the header, totals and notes at the end."""

import re
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, show
from fairbench.core.messages import Parameter

_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|totale?|totaal|sum|summe|somme|suma|gesamt|average|mean):?", re.I
)
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?")
_ANSWERS = ("none", "unknown", "missing", "na", "n/a", "nan", "null")  # never units
_LEAST_ROWS = 3  # that are needed to tell whether another row is unusual
_SEEN_ROWS = 200


def starts_with_units(frame: pd.DataFrame) -> bool:
    """Whether the first row has words above several columns of numbers, and no usual value."""
    if len(frame) <= _LEAST_ROWS:
        return False
    above_numbers = 0
    for _, column in frame.items():
        if pd.isna(cell := column.iloc[0]):
            continue
        if not isinstance(cell, str) or _is_number(cell) or cell.casefold() in _ANSWERS:
            return False
        rest = column.iloc[1:_SEEN_ROWS].dropna()
        if len(rest) and rest.map(_is_number).mean() > 0.5:
            above_numbers += 1
        elif _occurs(cell, column.iloc[1:]):
            return False
    return above_numbers > 1


def ends_with_totals(frame: pd.DataFrame) -> bool:
    """Whether the last row sums up the others: by its name, or by its numbers."""
    if len(frame) <= _LEAST_ROWS:
        return False
    named, blank, numbers = False, False, []
    for _, column in frame.items():
        cell, rest = column.iloc[-1], column.iloc[:-1]
        if pd.isna(cell):
            blank |= column.dtype.kind not in "fiu" and bool(rest.notna().mean() > 0.5)
        elif column.dtype.kind in "fiu":
            numbers.append((float(cell), rest))
        elif _occurs(cell, rest):
            return False
        else:
            named |= isinstance(cell, str) and _SUMMARY.fullmatch(cell.strip()) is not None
    if named and (blank or any(_near(cell, rest.mean()) for cell, rest in numbers)):
        return True
    with np.errstate(all="ignore"):
        summed = [_near(cell, rest.astype(float).sum()) for cell, rest in numbers]
    if named:
        return any(summed)
    # A sum that is also a value of its column, such as 0 or 1, shows nothing.
    return all(summed) and sum(not _occurs(cell, rest) for cell, rest in numbers) + blank > 1


def check_footnotes(frame: pd.DataFrame) -> None:
    """Refuse last rows that hold one remark each. They would count as people without values."""
    tail = frame.iloc[-_SEEN_ROWS:]
    filled = tail.notna().sum(axis=1).to_numpy()
    if len(frame) <= _LEAST_ROWS or np.median(filled) < 3:
        return
    notes: list[str] = []
    while filled[-1 - len(notes)] == 1:
        row = tail.iloc[-1 - len(notes)].dropna()
        cell, others = row.iloc[0], frame[row.index[0]].iloc[: -1 - len(notes)].dropna()
        if not isinstance(cell, str) or _is_number(cell) or _occurs(cell, others):
            break
        notes.append(cell)
    if notes:
        raise InputError(
            f"it ends in {show(notes[-1][:60])}, alone in its row like a note. Leave the "
            "last rows out with ",
            Parameter("skipfooter", str(len(notes))),
            ", or keep them with ",
            Parameter("skipfooter", "0"),
            ".",
        )


def _is_number(cell: Any) -> bool:
    return _NUMBER.fullmatch(str(cell)) is not None


def _occurs(cell: Any, values: pd.Series) -> bool:
    return bool(values.iloc[-_SEEN_ROWS:].isin([cell]).any() or values.isin([cell]).any())


def _near(shown: float, exact: Any) -> bool:
    """Whether a cell shows a number, to the digits that a spreadsheet keeps."""
    return bool(pd.notna(exact) and np.isfinite(shown) and abs(shown - exact) <= 1e-4 * abs(shown))
