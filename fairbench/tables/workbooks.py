"""Excel and OpenDocument workbooks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from fairbench.core.errors import InputError, listing, show, unknown
from fairbench.core.messages import Parameter
from fairbench.tables.cells import ONLY_EMPTY_IS_MISSING
from fairbench.tables.layout import HEAD_ROWS, find_header, without_copies


def read_workbook(file: Path, given: Mapping[str, Any], notes: list[str]) -> pd.DataFrame:
    """The sheet that `given` names, or else the only one with a table."""
    options = dict(given)
    if "names" in options:  # as for a CSV file, where pandas would drop a sheet's first row
        options.setdefault("header", None)
    with pd.ExcelFile(file, engine="calamine") as book:
        sheet, head = _sheet(book, options.pop("sheet_name", None), notes)
        header = find_header(head.fillna("").to_numpy().tolist(), options, notes)
        # As objects, since pandas would make a number of a text cell such as 007.
        frame = pd.read_excel(book, sheet, **(ONLY_EMPTY_IS_MISSING | {"dtype": object} | options))
        # calamine does not read OpenDocument's merged cells.
        may_have_merged = file.suffix.lower() != ".ods" and frame.isna().any(axis=None)
        if may_have_merged and (above := _rows_above(options)) is not None:
            _fill_merged(frame, book.book.get_sheet_by_name(sheet).merged_cell_ranges or [], above)
    return without_copies(frame if "dtype" in options else frame.infer_objects(), header, notes)


def _sheet(book: pd.ExcelFile, chosen: Any, notes: list[str]) -> tuple[str, pd.DataFrame]:
    """A sheet's name and its first rows."""
    names = book.sheet_names
    if chosen is not None:
        if chosen not in names and chosen not in range(len(names)):
            raise unknown("sheet", chosen, names)
        names = [chosen if chosen in names else names[chosen]]
    heads = pd.read_excel(
        book, names, header=None, nrows=HEAD_ROWS, dtype=str, **ONLY_EMPTY_IS_MISSING
    )
    filled = [name for name in names if not heads[name].empty] or names[:1]
    # A "Read me" has lines of text, and not two rows with two cells each.
    tables = [name for name in filled if (heads[name].count(axis=1) > 1).sum() > 1] or filled
    if len(tables) > 1:
        raise InputError(
            f"it has the sheets {listing(filled)}. Choose one with ", Parameter("sheet_name"), "."
        )
    if len(filled) > 1:
        notes.append(f"of the sheets {listing(filled)}, only {show(tables[0])} holds a table.")
    return tables[0], heads[tables[0]]


def _rows_above(options: Mapping[str, Any]) -> int | None:
    """The sheet's rows above the frame's first, if the frame is a plain block of the sheet."""
    skipped, header = options.get("skiprows", 0), options.get("header", 0)
    plain = isinstance(skipped, int) and isinstance(header, int | None)
    if not plain or options.keys() & {"usecols", "index_col"}:
        return None
    return int(skipped + (0 if header is None else header + 1))


def _fill_merged(frame: pd.DataFrame, ranges: list[Any], above: int) -> None:
    """Give each row of a merged cell its value, which the file holds in the first one only."""
    for (top, column), (bottom, _) in ranges:
        if 0 <= top - above < len(frame) and column < frame.shape[1]:
            frame.iloc[top - above : bottom - above + 1, column] = frame.iat[top - above, column]
