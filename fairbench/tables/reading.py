"""Reading a table from a file as people save it."""

import csv
import functools
import gzip
import io
import os
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated, Any
from unicodedata import normalize

import pandas as pd

from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Parameter, bare
from fairbench.core.paths import user_path
from fairbench.core.ranges import Count
from fairbench.core.run import long_call
from fairbench.core.settings import checked
from fairbench.tables.cells import check_points, has_leading_zeros, tidy
from fairbench.tables.limits import MOST_FILE_BYTES

_HEAD_ROWS = 200
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
_ONLY_EMPTY_IS_MISSING = {"keep_default_na": False, "na_values": [""]}  # `tidy` judges the rest
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@long_call("reading")
@checked
def read_table(
    path: str | os.PathLike[str],
    *,
    skipfooter: Annotated[int | None, Count(0)] = None,
    **options: Any,
) -> pd.DataFrame:
    """Read a CSV, TSV (either may be gzipped), Excel or Parquet file.

    The separator and the encoding are detected. Titles above the header, a row of units or of
    totals, empty rows and padding are dropped, and decimal commas are read. An empty cell or `?` is
    missing; so are NA and its like among numbers, while a category "NA" or "None" stays. Codes
    with leading zeros stay text.

    Args:
        path: the file. Its suffix says which kind it is.
        skipfooter: the filled rows to leave out at the end of a CSV or Excel file. With 0, a row
            of totals stays.
        options: arguments of pandas' reader, which override what is detected: `sep`, `encoding`,
            `decimal`, `thousands`, `skiprows`, `sheet_name`, `dtype` and the rest.

    Returns:
        A DataFrame with one row per person.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = Path(folder, "staff.csv").write_text("sex;pay\\nF;1,5\\nM;?\\n")
        ...     read_table(Path(folder, "staff.csv")).to_dict("list")
        {'sex': ['F', 'M'], 'pay': [1.5, nan]}
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"read_table takes a file's path, not a {type(path).__name__}.")
    file = user_path(path)
    if not file.is_file():
        raise InputError(f"There is no file {path}. Check the path and the working folder.")
    try:
        _check_bytes(file.stat().st_size)
        if file.suffix.lower() in PARQUET_SUFFIXES:
            if skipfooter is not None:
                raise InputError(bare("skipfooter"), " is not for Parquet files. Leave it out.")
            return pd.read_parquet(file, **options)
        read = _read_excel if file.suffix.lower() in EXCEL_SUFFIXES else _read_text
        frame = tidy(read(file, dict(options)), options, skipfooter)
    except InputError as error:
        raise InputError(f"{file.name}: ", error.message) from None
    except Exception as error:  # the readers raise a dozen kinds for a damaged file
        raise InputError(
            f"{file.name} could not be read as a table: {str(error).strip().rstrip('.')}. "
            "Correct the file, or say how to read it with ",
            *(bare("sep"), ", ", bare("encoding"), " or ", bare("skiprows"), "."),
        ) from error
    if frame.empty:
        raise InputError(f"{file.name} has no rows under its header. Check that it is the table.")
    return frame


def _check_bytes(count: int) -> None:
    if count > MOST_FILE_BYTES:
        raise InputError(
            f"it holds more than the limit of {MOST_FILE_BYTES >> 30} GiB. Pass a sample of its "
            "rows, or read it with pandas."
        )


def _bytes(file: Path) -> bytes:
    if file.suffix.lower() != ".gz":
        return file.read_bytes()
    unpacked = io.BytesIO()
    with gzip.open(file) as packed:
        while block := packed.read(2**20):
            _check_bytes(unpacked.tell() + unpacked.write(block))
    return unpacked.getvalue()


def _read_text(file: Path, options: dict[str, Any]) -> pd.DataFrame:
    from charset_normalizer import from_bytes
    from clevercsv import Detector

    raw = _bytes(file)
    encoding = options.pop("encoding", None)
    decoded = raw.decode(encoding) if encoding else from_bytes(raw, cp_isolation=_ENCODINGS).best()
    if decoded is None:
        raise InputError(
            "it is not text in UTF-8, UTF-16 or Windows-1252. Name its encoding with ",
            Parameter("encoding"),
            ".",
        )
    text = io.StringIO(normalize("NFC", str(decoded).removeprefix("\ufeff")), newline=None)
    head = list(islice(text, _HEAD_ROWS))
    if "sep" not in options and "delimiter" not in options:
        dialect = Detector().detect("".join(head)[:20_000], delimiters=list(",;\t|"))
        options["sep"] = dialect.delimiter if dialect and dialect.delimiter else ","
    sep = options.get("sep") or options.get("delimiter") or ""
    if len(sep) == 1:
        options = _layout(csv.reader(head, delimiter=sep, skipinitialspace=True), options)
    text.seek(0)
    fixed = _ONLY_EMPTY_IS_MISSING | {"skipinitialspace": True}
    frame = pd.read_csv(text, **(fixed | {"low_memory": False} | options))
    if "index_col" not in options and not frame.index.equals(pd.RangeIndex(len(frame))):
        raise InputError("its rows have more cells than its header. Give every column a name.")

    @functools.cache
    def as_written() -> pd.DataFrame:
        text.seek(0)
        return pd.read_csv(text, **(fixed | options | {"dtype": str}))

    stated, ends = options.get("dtype", {}), rf'\n"{re.escape(sep)}'
    zero_led_cell = rf"[{ends}] *0\d+ *(?![^{ends}])"  # a code such as 007, which pandas read as 7
    if isinstance(stated, Mapping) and re.search(zero_led_cell, text.getvalue()):
        for name in frame.select_dtypes("number"):
            if name not in stated and has_leading_zeros(as_written()[name].drop_duplicates()):
                frame[name] = as_written()[name]
    if sep != "," and not options.keys() & {"decimal", "thousands"}:
        check_points(frame, as_written)
    return frame


def _read_excel(file: Path, options: dict[str, Any]) -> pd.DataFrame:
    with pd.ExcelFile(file, engine="calamine") as book:
        fixed = _ONLY_EMPTY_IS_MISSING
        sheets = [options["sheet_name"]] if "sheet_name" in options else book.sheet_names
        heads = pd.read_excel(book, sheets, header=None, nrows=_HEAD_ROWS, dtype=str, **fixed)
        filled = [name for name, head in heads.items() if not head.empty] or sheets[:1]
        if len(filled) > 1:
            raise InputError(
                f"it has the sheets {listing(filled)}. Choose one with ",
                Parameter("sheet_name"),
                ".",
            )
        options = _layout(heads[filled[0]].fillna("").to_numpy().tolist(), options)
        # As objects, since pandas would make a number of a text cell such as 007.
        chosen = fixed | {"dtype": object} | options | {"sheet_name": filled[0]}
        frame = pd.read_excel(book, **chosen)
        return frame if "dtype" in options else frame.infer_objects()


def _layout(rows: Iterable[Sequence[str]], options: dict[str, Any]) -> dict[str, Any]:
    """`options` with the rows above the header skipped, unless the user has placed the header."""
    if options.keys() & {"skiprows", "header", "names"}:
        return options
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    widths = [len(row) for row in filled if row]
    if not widths:
        raise InputError("it is empty. Check that it is the table.")
    # A title fills fewer cells than the rows of the table; a header may leave one unnamed.
    usual = statistics.median_high(widths)
    least = usual if usual < 4 else usual - 1
    header = next(number for number, row in enumerate(filled) if len(row) >= least)
    names = filled[header]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"its header, row {header + 1}, has {listing(repeated)} more than once. "
            "Give the table a header row with one name for each column."
        )
    return options | {"skiprows": header}
