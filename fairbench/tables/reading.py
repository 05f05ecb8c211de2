"""Reading a table from a file as people save it."""

import gzip
import io
import os
import warnings
import weakref
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Message, bare
from fairbench.core.paths import file_record, user_path
from fairbench.core.ranges import Count
from fairbench.core.run import long_call
from fairbench.core.settings import checked
from fairbench.tables import formats
from fairbench.tables.cells import tidy
from fairbench.tables.delimited import decoded, read_delimited
from fairbench.tables.limits import MOST_FILE_BYTES
from fairbench.tables.workbooks import read_workbook

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
_TEXT_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".txt", ".data", ".dat", ".arff")
SUFFIXES = (*_TEXT_SUFFIXES, *EXCEL_SUFFIXES, *formats.READERS)

_NOT_READ = (".json", ".jsonl", ".xml", ".html", ".pkl", ".rds", ".rdata", ".zip", ".bz2", ".xz")
_FOR_TEXT = ("sep", "quoting", "encoding")
_FOR_LAYOUT = ("skiprows", "skipfooter", "header", "names", "decimal")

_serials: dict[int, bytes] = {}  # by the id of each living Arrow array that `_digest` has met


def read_table(
    path: str | os.PathLike[str],
    *,
    skipfooter: Annotated[int | None, Count(0)] = None,
    **options: Any,
) -> pd.DataFrame:
    """Read a CSV, TSV, ARFF, Excel, Parquet, Feather, Stata, SPSS or SAS file.

    The separator and the encoding are detected, padding is dropped, and decimal commas are read.
    An empty cell or `?` is missing; so are NA and its like among numbers, while a category "NA" or
    "None" stays. Codes with leading zeros stay text. A title, a row of units and a row of totals
    are left out, each with a warning. Where a row may be a person, an `InputError` asks.

    "None" and "-" are missing only among more than 10 different numbers. In a text file, an accent
    is joined to its letter, and the stray quotes of a TSV whose lines are whole rows are text.

    The other formats keep their types. ARFF must be dense, and its nominal attributes become
    categories. In a Parquet folder, a subfolder such as `sex=F` gives a column. Stata's and SPSS's
    value labels replace their codes; SAS keeps those in another file, which is not read.

    Args:
        path: the file, or a folder of Parquet files. Its suffix says which kind it is. Any
            unknown one is text, and text may be gzipped.
        skipfooter: the filled rows to leave out at the end of a CSV or Excel file. With 0, a row
            of totals stays.
        options: arguments of pandas' reader, which override what is detected: `sep`, `encoding`,
            `decimal`, `names`, `skiprows`, `quoting`, `sheet_name`, `dtype` and the rest.

    Returns:
        A DataFrame with one row per person.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = Path(folder, "staff.csv").write_text("sex;pay\\nF;1,5\\nM;?\\n")
        ...     read_table(Path(folder, "staff.csv")).to_dict("list")
        {'sex': ['F', 'M'], 'pay': [1.5, nan]}
    """
    frame, notes = read_with_notes(path, skipfooter=skipfooter, **options)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return frame


@long_call("reading")
@checked
def read_with_notes(
    path: str | os.PathLike[str],
    *,
    skipfooter: Annotated[int | None, Count(0)] = None,
    **options: Any,
) -> tuple[pd.DataFrame, list[Message]]:
    """`read_table` for a front-end: the frame, and what it warns of. No note holds a cell."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"read_table takes a file's path, not a {type(path).__name__}.")
    file = user_path(path)
    if not is_table(file):
        if file.is_dir():
            raise InputError(f"{path} is a folder without Parquet files. Name a file in it.")
        raise InputError(f"There is no file {path}. Check the path and the working folder.")
    if skipfooter is not None:
        options["skipfooter"] = skipfooter
    suffix = ".parquet" if file.is_dir() else file.suffix.lower()
    notes: list[str] = []
    try:
        frame = _read(file, suffix, options, notes)
    except InputError as error:
        raise InputError(f"{file.name}: ", error.message) from None
    except Exception as error:  # the readers raise a dozen kinds for a damaged file
        cause = f"{file.name} could not be read as a table: {str(error).strip().rstrip('.')}. "
        if suffix in (*EXCEL_SUFFIXES, *formats.READERS):
            raise InputError(cause, "Save it again, or as CSV.") from error
        raise InputError(
            f"{cause}Correct the file, or say how to read it with ",
            *(bare("sep"), ", ", bare("encoding"), " or ", bare("skiprows"), "."),
        ) from error
    if frame.empty:
        raise InputError(f"{file.name} has no rows under its header. Check that it is the table.")
    frame.attrs["fairbench_file"] = file_record(file) | {"cells": _digest(frame)}
    return frame, [Message(f"{file.name}: ", note) for note in notes]


def sheet_names(path: str | os.PathLike[str]) -> list[str]:
    """A workbook's sheets. There are none for another file, or a damaged one."""
    if (file := user_path(path)).suffix.lower() in EXCEL_SUFFIXES:
        with suppress(Exception), pd.ExcelFile(file, engine="calamine") as book:
            return list(book.sheet_names)
    return []


def origin_of(frame: pd.DataFrame) -> dict[str, str] | None:
    """The `name` of the file that a frame was read from; and its `sha256`, if it is as read."""
    if (record := frame.attrs.get("fairbench_file")) is None:
        return None
    unchanged = record.get("cells") == _digest(frame) != ""
    return {key: record[key] for key in ("name", "sha256")[: 1 + unchanged]}


def _digest(frame: pd.DataFrame) -> str:
    """A checksum of the names, types and cells; empty if some cells are containers."""
    checksum = zlib.crc32(repr(list(frame.dtypes.items())).encode())
    try:
        for _, column in frame.items():
            checksum = zlib.crc32(_bytes_for(column), checksum)
    except TypeError:
        return ""
    return f"{checksum:08x}"


def _bytes_for(column: pd.Series) -> Any:
    """Bytes that change with the cells. Arrow's arrays never change, so a serial number will do."""
    if isinstance(column.array, pd.arrays.ArrowExtensionArray):
        if id(array := column.array.__arrow_array__()) not in _serials:
            _serials[id(array)] = os.urandom(8)
            weakref.finalize(array, _serials.pop, id(array), None)
        return _serials[id(array)]
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.ascontiguousarray(column)
    return pd.util.hash_pandas_object(column, index=False).to_numpy()


def is_table(path: Path) -> bool:
    """Whether a path is a file, or a folder that holds a table as Parquet files."""
    parts = (part for depth in ("*", "*=*/**/*") for part in path.glob(depth))
    return path.is_file() or any(part.suffix.lower() in PARQUET_SUFFIXES for part in parts)


def _read(file: Path, suffix: str, options: dict[str, Any], notes: list[str]) -> pd.DataFrame:
    if suffix in _NOT_READ:
        raise InputError(f"{suffix} files are not read. Unpack the table, or save it as CSV.")
    _check_bytes(sum(part.stat().st_size for part in (file, *file.rglob("*"))))
    if suffix in formats.READERS:
        _refuse(options, ("sep", "quoting", "sheet_name", *_FOR_LAYOUT))
        return formats.read_with_types(file, suffix, options)
    if suffix in EXCEL_SUFFIXES:
        _refuse(options, _FOR_TEXT)
        footer = options.pop("skipfooter", None)
        return tidy(read_workbook(file, options, notes), options, footer, notes)
    _refuse(options, ("sheet_name",))
    text = decoded(_bytes(file), options.pop("encoding", None), notes)
    if formats.is_arff(text):
        _refuse(options, tuple(options))
        return formats.read_arff(text)
    footer = options.pop("skipfooter", None)
    return tidy(read_delimited(text, options, footer, notes), options, footer, notes)


def _refuse(options: dict[str, Any], names: tuple[str, ...]) -> None:
    for name in names:
        if name in options:
            raise InputError(bare(name), " is not for this kind of file. Leave it out.")


def _check_bytes(count: int) -> None:
    if count > MOST_FILE_BYTES:
        raise InputError(
            f"it holds more than the limit of {MOST_FILE_BYTES >> 30} GiB. Save a sample of its "
            "rows, and read that."
        )


def _bytes(file: Path) -> bytes:
    if file.suffix.lower() != ".gz":
        return file.read_bytes()
    unpacked = io.BytesIO()
    with gzip.open(file) as packed:
        while block := packed.read(2**20):
            _check_bytes(unpacked.tell() + unpacked.write(block))
    return unpacked.getvalue()
