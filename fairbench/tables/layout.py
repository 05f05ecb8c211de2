"""Where a table starts in a text file or a sheet, and whether it has a header."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Message, Parameter
from fairbench.core.wording import plural
from fairbench.tables.footers import NO_ANSWER, is_number

HEAD_ROWS = 200
_USUAL_NAME = re.compile(
    r"(\w+[ _])?(text|sentence|review|comment|tweet|template|prompt|title|description|name|e-?mail"
    r"|id|label|group|sex|gender|race)s?",
    re.IGNORECASE,
)


def find_header(
    head: Sequence[Sequence[str]], options: dict[str, Any], notes: list[str]
) -> list[str]:
    """The header's cells, with the rows above it put into `options` to be skipped.

    There are none if the user has placed the header, or named the columns.
    """
    rows = [[cell.strip() for cell in row] for row in head]
    filled = [number for number, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError("it is empty. Check that it is the table.")
    if "names" in options and "usecols" not in options:
        _check_names(options["names"], rows)
    if options.keys() & {"skiprows", "header", "names"}:
        return []
    # A title fills fewer cells than the rows of the table; a header may leave one unnamed.
    usual = statistics.median_high(_count(rows[number]) for number in filled)
    least = usual if usual < 4 else usual - 1
    first = next(number for number in filled if _count(rows[number]) >= least)
    if _holds_values(rows, first):
        # Above an index, pandas leaves the header's first cells empty.
        above = max((number for number in filled if number < first), default=first)
        unnamed = next(place for place, cell in enumerate(rows[above]) if cell)
        if unnamed + _count(rows[above]) < usual or _holds_values(rows, above):
            raise _no_header(first)
        first = above
    if titles := filled.index(first):
        notes.append(
            Message(
                f"it has a title of {plural(titles, 'row')}, left out. If the header is not row "
                f"{first + 1}, count the rows above it in ",
                Parameter("skiprows"),
                ".",
            )
        )
    options["skiprows"] = first
    return rows[first]


def without_copies(frame: pd.DataFrame, header: Sequence[str], notes: list[str]) -> pd.DataFrame:
    """The frame with one column for each name that the header repeats, if they are the same.

    A copy would stay a feature when its original is protected or ignored.
    """
    for name in (name for name, count in Counter(header).items() if name and count > 1):
        numbered = re.compile(rf"\s*{re.escape(name)}\s*(\.\d+)?")  # as pandas tells them apart
        alike = [c for c in frame if numbered.fullmatch(str(c))]
        first, *copies = (c for c in alike if str(c).strip() not in set(header) - {name})
        if not all(frame[copy].equals(frame[first]) for copy in copies):
            raise InputError(
                f"its header has {show(name)} more than once, above different values. Rename one, "
                f"or have them numbered, as in {show(f'{name}.1')}: count the rows above the "
                "header, as in ",
                Parameter("skiprows", "0"),
                ".",
            )
        notes.append(f"column {show(name)} is there more than once, and only one copy is kept.")
        frame = frame.drop(columns=copies)
    return frame


def _count(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _holds_values(rows: Sequence[Sequence[str]], number: int) -> bool:
    """Whether a row reads as one more of the rows below it, and not as their names."""
    row, below = rows[number], rows[number + 1 :]
    words_above_numbers = new_categories = repeated_words = 0
    numbers: list[tuple[str, bool]] = []  # each with whether its column has it again
    texts: list[tuple[str, Counter[str]]] = []  # each with the other texts of its column
    for cell, *cells in zip_longest(row, *below, fillvalue=""):
        counts = Counter(filter(None, cells))
        if not cell or not counts:
            continue
        if 2 * sum(n for value, n in counts.items() if is_number(value)) > counts.total():
            if is_number(cell):
                numbers.append((cell, cell in counts))
            elif cell.casefold() not in (*NO_ANSWER, "?", "-", "."):
                words_above_numbers += 1
        elif cell in counts:
            repeated_words += 1
        elif 2 * len(counts) <= counts.total() and sum(n == 1 for n in counts.values()) <= 1:
            new_categories += 1  # a column of a few categories, and this is none of them
        else:
            texts.append((cell, counts))
    name_like = words_above_numbers + new_categories
    if name_like and list(row) in below:  # files joined with their headers
        return False
    # pandas names an array's columns 0, 1, 2 and so on, in the file's first row.
    counts_up = all(cell == str(place) for place, (cell, _) in enumerate(numbers))
    numbered = counts_up and not any(map(any, rows[:number]))
    recurring = [again for _, again in numbers]
    if any(recurring) and not numbered and not words_above_numbers:
        return True  # a person may well have a rare category
    if name_like or repeated_words:
        return repeated_words >= name_like
    if numbers:
        return all(recurring) or not numbered
    return bool(texts) and not any(_looks_like_a_name(cell, others) for cell, others in texts)


def _looks_like_a_name(cell: str, below: Counter[str]) -> bool:
    """Whether a text that its column does not repeat is more likely its name than a value."""
    most_recur = 2 * sum(count for count in below.values() if count > 1) > below.total()
    alone_in_lower_case = cell.islower() and not any(map(str.islower, below))
    stands_out = cell.isidentifier() and (most_recur or alone_in_lower_case)
    return stands_out or _USUAL_NAME.fullmatch(cell) is not None


def _no_header(row: int) -> InputError:
    skip = Parameter("skiprows", str(row))
    return InputError(
        f"it seems to have no header, since row {row + 1} holds values like those below it. Name "
        "the columns with ",
        *(Parameter("names"), ", or number them with ", Parameter("header", "None")),
        *((", in either case with ", skip) if row else ()),
        *(". If that row is the header, say so with ", skip, " alone."),
    )


def _check_names(names: Any, rows: Sequence[Sequence[str]]) -> None:
    """pandas would fill the columns of too many names with missing values."""
    if names is not None and len(names) > (width := max(map(len, rows))):
        raise InputError(
            f"its rows have {plural(width, 'cell')}, and there are {len(names)} in ",
            Parameter("names"),
            f": {listing(names)}. Give one name for each column.",
        )
