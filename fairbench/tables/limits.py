"""The largest table that is taken. Past these, a call refuses before it copies or counts."""

from fairbench.core.errors import InputError

MOST_ROWS = 50_000_000
MOST_COLUMNS = 10_000
MOST_CELLS = 1_000_000_000
MOST_GROUPS = 100_000
MOST_FILE_BYTES = 2**31


def check_size(rows: int, columns: int) -> None:
    """Refuse a table of too many rows, columns or cells."""
    sample = "Pass a sample, as in frame.sample(1_000_000)."
    for count, most, what, remedy in (
        (rows, MOST_ROWS, "rows", sample),
        (columns, MOST_COLUMNS, "columns", "Keep those that the model is given."),
        (rows * columns, MOST_CELLS, "cells", sample),
    ):
        if count > most:
            raise InputError(f"The table has {count:,} {what}; the limit is {most:,}. {remedy}")
