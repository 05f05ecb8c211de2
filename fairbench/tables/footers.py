"""Rows that hold no person's data: units under the header, totals and notes at the end."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, show
from fairbench.core.messages import Message, Parameter
from fairbench.core.wording import plural

NO_ANSWER = ("none", "unknown", "missing", "na", "n/a", "nan", "null")

_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|totale?|totaal|sum|summe|somme|suma|gesamt|average|mean):?", re.I
)
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?")
_LEAST_ROWS = 3  # that are needed to tell whether another row is unusual
_SEEN_ROWS = 200


def data_rows(
    frame: pd.DataFrame,
    typed: Callable[[pd.DataFrame], pd.DataFrame],
    footer: int | None,
    notes: list[str],
) -> pd.DataFrame:
    """The rows that hold people, `typed`. It notes what it leaves out, and asks when in doubt.

    Args:
        footer: the rows that the user has cut from the end. With 0, the last rows stay.
    """
    if (repeats := _repeated_headers(frame)).any():
        notes.append(f"the header comes again in {plural(int(repeats.sum()), 'row')}, left out.")
        frame = frame[~repeats]
    if _starts_with_units(frame):
        notes.append("the row under the header has words for numbers, and is left out as units.")
        frame = frame.iloc[1:]
    if footer is None:
        _check_footnotes(frame)
    kept, certain = typed(frame), True
    while footer != 0 and ends_with_totals(kept):
        kept, certain = typed(frame.iloc[: len(kept) - 1]), _adds_up(kept)
    totals = len(frame) - len(kept)
    if not certain:  # of several such rows, only the first can be checked
        raise _doubtful_end("a row named like a total, which is no sum", totals + (footer or 0))
    if totals:
        left_out = f"it ends in {plural(totals, 'row')} of totals, left out. Keep every row with "
        notes.append(Message(left_out, Parameter("skipfooter", "0"), "."))
    return kept


def _repeated_headers(frame: pd.DataFrame) -> NDArray[np.bool_]:
    """Which rows hold the columns' names, as where files were joined."""
    same = np.full(len(frame), frame.shape[1] > 1)
    for name, column in frame.items():
        if same.any():
            same &= column.isin([str(name).strip()]).to_numpy()
    return same


def _starts_with_units(frame: pd.DataFrame) -> bool:
    """Whether the first row has words above several columns of numbers, and no usual value."""
    if len(frame) <= _LEAST_ROWS:
        return False
    above_numbers = 0
    for _, column in frame.items():
        if pd.isna(cell := column.iloc[0]):
            continue
        if not isinstance(cell, str) or is_number(cell) or cell.casefold() in NO_ANSWER:
            return False
        rest = column.iloc[1:_SEEN_ROWS].dropna()
        if _occurs(cell, column.iloc[1:]):
            return False
        above_numbers += len(rest) and rest.map(is_number).mean() > 0.5
    return above_numbers > 1


def ends_with_totals(frame: pd.DataFrame) -> bool:
    """Whether the last row seems to sum up the others: by its name, or by its numbers."""
    named, blank, _ = _last_row(frame)
    return (named and blank) or _adds_up(frame)


def _adds_up(frame: pd.DataFrame) -> bool:
    """Whether the last row's numbers show it to be the sums or the means of the others."""
    named, blank, numbers = _last_row(frame)
    with np.errstate(all="ignore"):
        summed = [_near(cell, rest.astype(float).sum()) for cell, rest in numbers]
    if named:
        return any(summed) or any(_near(cell, rest.mean()) for cell, rest in numbers)
    # A sum that is also a value of its column, such as 0 or 1, shows nothing.
    return all(summed) and sum(not _occurs(cell, rest) for cell, rest in numbers) + blank > 1


def _last_row(frame: pd.DataFrame) -> tuple[bool, bool, list[tuple[float, pd.Series]]]:
    """Whether it is named like a total, whether it lacks text, and its numbers with their columns.

    There is none of these if it shares a word with another row, as people do.
    """
    if len(frame) <= _LEAST_ROWS:
        return False, False, []
    named, blank, numbers = False, False, []
    for _, column in frame.items():
        cell, rest = column.iloc[-1], column.iloc[:-1]
        if pd.isna(cell):
            blank |= column.dtype.kind not in "fiu" and bool(rest.notna().mean() > 0.5)
        elif column.dtype.kind in "fiu":
            numbers.append((float(cell), rest))
        elif _occurs(cell, rest):
            return False, False, []
        else:
            named |= isinstance(cell, str) and _SUMMARY.fullmatch(cell.strip()) is not None
    return named, blank, numbers


def _check_footnotes(frame: pd.DataFrame) -> None:
    """Refuse last rows that hold one remark each. They would count as people without values."""
    tail = frame.iloc[-_SEEN_ROWS:]
    filled = tail.notna().sum(axis=1).to_numpy()
    if len(frame) <= _LEAST_ROWS or np.median(filled) < 3:
        return
    notes: list[str] = []
    while filled[-1 - len(notes)] == 1:
        row = tail.iloc[-1 - len(notes)].dropna()
        cell, others = row.iloc[0], frame[row.index[0]].iloc[: -1 - len(notes)].dropna()
        if not isinstance(cell, str) or is_number(cell) or _occurs(cell, others):
            break
        notes.append(cell)
    if notes:
        raise _doubtful_end(f"{show(notes[-1][:60])}, alone in its row like a note", len(notes))


def _doubtful_end(what: str, rows: int) -> InputError:
    """The question whether the last rows are people."""
    return InputError(
        f"it ends in {what}. Leave the last rows out with ",
        Parameter("skipfooter", str(rows)),
        ", or keep them with ",
        Parameter("skipfooter", "0"),
        ".",
    )


def is_number(cell: Any) -> bool:
    """Whether a cell is written as a number, with either decimal mark."""
    return _NUMBER.fullmatch(str(cell)) is not None


def _occurs(cell: Any, values: pd.Series) -> bool:
    return bool(values.iloc[-_SEEN_ROWS:].isin([cell]).any() or values.isin([cell]).any())


def _near(shown: float, exact: Any) -> bool:
    """Whether a cell shows a number, to the digits that a spreadsheet keeps."""
    return bool(pd.notna(exact) and np.isfinite(shown) and abs(shown - exact) <= 1e-4 * abs(shown))
