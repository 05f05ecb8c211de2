"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.parsers import expat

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
        if frame.isna().any(axis=None) and (above := _rows_above(options)) is not None:
            if file.suffix.lower() == ".ods":
                merged = _merged_in_ods(file, sheet)
            else:
                loaded = book.book.get_sheet_by_name(sheet, load_merged_cells=True)
                merged = loaded.merged_cell_ranges or []
            _fill_merged(frame, merged, above)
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


def _merged_in_ods(file: Path, sheet: str) -> list[Any]:
    """The first and last cell of each downward merge, which calamine does not read here."""
    ranges, name = [], None
    row = next_row = column = 0

    def start(tag: str, given: dict[str, str]) -> None:
        nonlocal name, row, next_row, column
        if tag == "table:table":
            name, next_row = given.get("table:name"), 0
        elif tag == "table:table-row":
            row, column = next_row, 0
            next_row += int(given.get("table:number-rows-repeated", 1))
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            if name == sheet and (rows := int(given.get("table:number-rows-spanned", 1))) > 1:
                ranges.append(((row, column), (row + rows - 1, column)))
            column += int(given.get("table:number-columns-repeated", 1))

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with zipfile.ZipFile(file) as book, book.open("content.xml") as content:
        parser.ParseFile(content)
    return ranges


def _fill_merged(frame: pd.DataFrame, ranges: list[Any], above: int) -> None:
    """Give each row of a merged cell its value, which the file holds in the first one only."""
    for (top, column), (bottom, _) in ranges:
        if 0 <= top - above < len(frame) and column < frame.shape[1]:
            frame.iloc[top - above : bottom - above + 1, column] = frame.iat[top - above, column]
