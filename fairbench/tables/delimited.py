"""Text with a separator between its cells: CSV, TSV and their like."""

import csv
import functools
import io
import math
import re
import statistics
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import Any
from unicodedata import normalize

import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Message, Parameter
from fairbench.tables.cells import (
    ONLY_EMPTY_IS_MISSING,
    check_points,
    has_leading_zeros,
    is_rounded,
    unrounded,
)
from fairbench.tables.layout import HEAD_ROWS, find_header, without_copies

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# The library's 0.2 suits prose. Cells such as £30k–£40k score 0.4 to 1.1, and Cyrillic or Chinese
# that is taken for Windows-1252 scores more.
_MOST_CHAOS = 1.5
_NOT_UNICODE = Message(
    "it is not in UTF-8, and is read as Windows-1252. If letters look wrong, name another, as in ",
    Parameter("encoding", "'cp1250'"),
    ".",
)


def decoded(raw: bytes, encoding: str | None, notes: list[str]) -> str:
    """A file's text, with each accent joined to its letter."""
    from charset_normalizer import from_bytes

    if encoding:
        text: str | None = raw.decode(encoding)
    else:
        # Not `best()`, which takes UTF-8 with rare characters for Windows-1252.
        matches = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=math.inf)
        match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)
        text = None if match is None else str(match)
        if match is not None and match.encoding == "cp1252":
            text = text if match.chaos < _MOST_CHAOS else None
            notes.append(_NOT_UNICODE)
    if text is None or "\0" in text[:4]:
        raise InputError(
            "it is not text in UTF-8, UTF-16 or Windows-1252. Name its encoding with ",
            Parameter("encoding"),
            ".",
        )
    return normalize("NFC", text.removeprefix("\ufeff"))


def read_delimited(
    content: str, given: Mapping[str, Any], footer: int | None, notes: list[str]
) -> pd.DataFrame:
    """The table as pandas reads it, once the separator, the quotes and the header are known."""
    text, options = io.StringIO(content, newline=None), dict(given)
    head = list(islice(text, HEAD_ROWS))
    if "sep" not in options and "delimiter" not in options:
        options["sep"] = _separator(head)
    sep = options.get("sep") or options.get("delimiter") or ""
    header: list[str] = []
    if len(sep) == 1:
        if '"' in content and not options.keys() & {"quoting", "quotechar", "escapechar"}:
            options["quoting"] = _quoting(text.getvalue().split("\n"), sep)
        plain = options.get("quoting") == csv.QUOTE_NONE
        rows = _rows(head, sep, quoting=csv.QUOTE_NONE if plain else csv.QUOTE_MINIMAL)
        header = find_header(list(rows), options, notes)
    if spaced := options.get("sep") == " ":
        options["sep"] = r"\s+"
    if "engine" not in options and (len(sep) == 1 or sep == r"\s+"):  # else it is the Python engine
        options.setdefault("low_memory", False)
    options = ONLY_EMPTY_IS_MISSING | {"skipinitialspace": True} | options

    def read(**more: Any) -> pd.DataFrame:
        text.seek(0)
        return pd.read_csv(text, **(options | more))

    frame = read()
    # Of rows that are too long, pandas makes the first cells an index, and so moves every value.
    numbered = frame.index.equals(pd.RangeIndex(len(frame))) and frame.iloc[:, -1].notna().any()
    if "index_col" not in options and not numbered:
        if frame.iloc[:, -frame.index.nlevels :].notna().any(axis=None):
            raise InputError(
                "its rows have more cells than there are names. Name every column in the file, or "
                "with ",
                *(Parameter("names"), " and ", Parameter("skiprows"), "."),
            )
        options["index_col"] = False  # each row ends in a separator
        frame = read()
    if spaced and frame.iloc[: len(frame) - (footer or 0), -1].isna().any():
        raise InputError(
            "a row lacks cells, and spaces do not show which. Write ? for a missing value, or "
            "leave out last rows with ",
            Parameter("skipfooter"),
            ".",
        )
    as_written = functools.cache(lambda: read(dtype=str))
    if isinstance(stated := options.get("dtype", {}), Mapping):
        zero_led = _has_zero_led_cell(text.getvalue(), sep)
        for name in frame.select_dtypes("number").columns.difference(list(stated), sort=False):
            if zero_led and has_leading_zeros(as_written()[name].drop_duplicates()):
                frame[name] = as_written()[name]  # codes such as 007, which pandas read as 7
            elif is_rounded(frame[name]):
                frame[name] = unrounded(frame[name], as_written()[name])
    if sep != "," and not options.keys() & {"decimal", "thousands"}:
        check_points(frame, as_written)
    return without_copies(frame, header, notes)


def _has_zero_led_cell(text: str, sep: str) -> bool:
    ends = rf'\n"{re.escape(sep)}'
    return re.search(rf"[{ends}] *0\d+ *(?![^{ends}])", "\n" + text) is not None


def _rows(lines: list[str], sep: str, **dialect: Any) -> Any:
    return csv.reader(lines, delimiter=sep, skipinitialspace=True, **dialect)


def _separator(head: list[str]) -> str:
    from clevercsv import Detector

    dialect = Detector().detect("".join(head)[:20_000], delimiters=list(",;\t|"))
    detected = dialect.delimiter if dialect and dialect.delimiter else ","
    # Texts have spaces too, so these separate only where they split the lines more evenly.
    (spaced_width, spaced), (width, even) = _evenness(head, " "), _evenness(head, detected)
    return " " if spaced >= 0.8 and spaced > even and spaced_width >= width else detected


def _evenness(head: list[str], sep: str) -> tuple[int, float]:
    """The usual number of cells in a row, and the share of rows with it; none if that is one."""
    widths = [len(row) for row in _rows([line.strip() for line in head], sep) if row] or [1]
    usual = statistics.mode(widths)
    return usual, widths.count(usual) / len(widths) if usual > 1 else 0


def _quoting(lines: list[str], sep: str) -> int:
    """Whether quotes enclose cells or are plain text. A stray one would merge rows into a cell."""
    table = [line for line in lines[:HEAD_ROWS] if sep in line] or [""]
    usual = statistics.mode(line.count(sep) for line in table)
    reader = _rows([f"{line}\n" for line in lines], sep, strict=True)
    broken: list[range] = []  # the lines of each row whose quotes break the rules
    long: list[range] = []  # and of each row of several lines
    while (start := reader.line_num) < len(lines):
        try:
            next(reader)
        except csv.Error:
            broken.append(range(start, reader.line_num))
        if reader.line_num > start + 1:
            long.append(range(start, reader.line_num))
    numbers = {number for row in (*broken, *long) for number in row}
    spanned = [lines[number].count(sep) for number in numbers if lines[number]]
    if broken and set(spanned) <= {usual} and sep == "\t" and '"' not in table[0]:
        return csv.QUOTE_NONE
    # In a ragged file, rows have other widths too. Lines of prose often have one comma by chance.
    plain = (line for n, line in enumerate(lines[:HEAD_ROWS]) if n not in numbers)
    widths = Counter(line.count(sep) for line in plain if sep in line and '"' not in line)
    like_rows = sum(width == usual or widths[width] > 1 for width in spanned)
    are_rows = like_rows >= (0.66 if usual > 1 else 0.9) * len(spanned)
    if doubtful := long if are_rows else sorted(set(long) & set(broken), key=min):
        raise InputError(
            f"a quote in line {doubtful[0][0] + 1:,} makes one row of {len(doubtful[0]):,} lines. "
            "Correct it, say that quotes are plain text with ",
            Parameter("quoting", "3"),
            ", or that they enclose cells with ",
            Parameter("quoting", "0"),
            ".",
        )
    return csv.QUOTE_MINIMAL
