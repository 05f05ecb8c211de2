"""From a TABLE argument and its flags to a Dataset."""

import argparse
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import pandas as pd

from fairbench.cli.flags import flag
from fairbench.core.errors import InputError, unknown
from fairbench.core.paths import user_path
from fairbench.core.ranges import Count
from fairbench.core.wording import series, words
from fairbench.tables.bundled import TABLES, load
from fairbench.tables.dataset import Dataset
from fairbench.tables.reading import read_table

_READING = ("sep", "encoding", "decimal", "skiprows", "skipfooter", "sheet_name")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare TABLE, the roles of its columns, and how its file is read."""
    parser.add_argument(
        "table",
        metavar="TABLE",
        help=f"a CSV, TSV, Excel or Parquet file, or a bundled table: {', '.join(TABLES)}",
    )
    add = parser.add_argument_group("columns (a bundled table brings its own)").add_argument
    several = partial(add, action="append", default=[], metavar="COL")
    add("--target", metavar="COL", help="the true labels")
    several("--protected", help="what decisions should not depend on; repeat for several")
    several("--favorable", metavar="VALUE", help="a label that people want (default: 1 or True)")
    several("--ignore", help="a column that is no feature, such as an id; repeat for several")
    several("--categorical", help="a numeric column that holds codes; repeat for several")
    add = parser.add_argument_group("reading the file (detected unless given)").add_argument
    add("--sep", metavar="CHAR", help=r"the separator; \t for a tab")
    add("--encoding", metavar="NAME", help="such as utf-8 or cp1250")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--skiprows", type=int, metavar="N", help="rows above the header")
    add("--skipfooter", type=int, metavar="N", help="rows to leave out at the end; 0 keeps totals")
    add("--sheet", dest="sheet_name", metavar="NAME", help="the sheet of an Excel file")


def dataset(args: argparse.Namespace, model_labels: Sequence[Any] = ()) -> Dataset:
    """The Dataset that the flags describe. `model_labels` serve when it has no labels."""
    is_file = os.path.isfile(user_path(args.table))
    build = _from_file(args) if is_file else _bundled(args)
    data = build()
    if not args.favorable:
        return data
    labels = labels_of(data) or list(model_labels)
    favorable = [label_for(text, labels) for text in args.favorable]
    return build(favorable=favorable if len(favorable) > 1 else favorable[0])


def labels_of(data: Dataset) -> list[Any]:
    """The labels in the target column, and among the recorded decisions."""
    recorded = [] if data.decisions is None else data.frame[data.decisions].dropna().unique()
    return list(dict.fromkeys([*data.classes, *recorded]))


def label_for(text: str, labels: Sequence[Any]) -> Any:
    """The label that typed text stands for.

    >>> label_for("1", [False, True]), label_for("Yes", ["no", "yes"])
    (True, 'yes')
    """
    value = _value(text)
    for matches in (
        [label for label in labels if words(label) == text],
        [label for label in labels if words(label).strip().casefold() == text.strip().casefold()],
        [label for label in labels if label == value],
    ):
        if len(matches) == 1:
            return matches[0]
    if len(labels) > 1:
        raise unknown("label", text, labels)
    return value  # the table may hold only the other label


def _value(text: str) -> Any:
    if text.casefold() in ("true", "false"):
        return text.casefold() == "true"
    number = pd.to_numeric(text, errors="coerce")
    return text if pd.isna(number) else number


def _from_file(args: argparse.Namespace) -> Callable[..., Dataset]:
    options = {name: value for name in _READING if (value := getattr(args, name)) is not None}
    if "skiprows" in options:  # pandas also takes lists and functions, so read_table has no range
        Count(0).check("skiprows", args.skiprows)
    if options.get("sep") == r"\t":
        options["sep"] = "\t"
    frame = read_table(args.table, **options)
    columns = {str(name): name for name in frame.columns}  # a sheet's header may hold numbers
    if not args.protected:
        raise InputError(
            f"Name a protected column with --protected. The table has {series(columns)}."
        )

    def named(texts: Iterable[str | None]) -> list[Any]:
        return [text and _column_for(text, columns) for text in texts]

    target, decisions = named([args.target, args.decisions])
    roles: dict[str, Any] = {"target": target, "decisions": decisions}
    roles |= {role: named(getattr(args, role)) for role in ("protected", "ignore", "categorical")}
    return partial(Dataset, frame, **roles)


def _column_for(text: str, columns: dict[str, Any]) -> Any:
    """The column of that name, or the only one that has it in another letter case.

    >>> _column_for("sex", {"SEX": "SEX"}), _column_for("sex", {"SEX": "SEX", "Sex": "Sex"})
    ('SEX', 'sex')
    """
    alike = [column for name, column in columns.items() if name.casefold() == text.casefold()]
    return columns.get(text, alike[0] if len(alike) == 1 else text)


def _bundled(args: argparse.Namespace) -> Callable[..., Dataset]:
    if args.table not in TABLES:
        raise InputError(
            f"There is no file {args.table}. Check the path and the working folder, or name a "
            f"bundled table: {series(TABLES, 'or')}."
        )
    if given := [flag(name) for name in _READING if getattr(args, name) is not None]:
        raise InputError(f"{args.table} is a bundled table, not a file. Drop {series(given)}.")
    usual = TABLES[args.table]
    # A column that a flag names loses its usual role. The other leaking columns stay ignored.
    flagged = {args.target, args.decisions, *args.protected, *args.ignore}
    roles: dict[str, Any] = {
        "protected": args.protected or [name for name in usual.protected if name not in flagged],
        "ignore": [*args.ignore, *(name for name in usual.ignore if name not in flagged)],
        "target": args.target or (None if usual.target in flagged else usual.target),
        "decisions": args.decisions,
        "categorical": args.categorical,
    }
    if args.decisions is not None:  # so that an encoded table states no levels for it
        roles["ignore"].append(args.decisions)
    if args.decisions == usual.target:
        roles["favorable"] = usual.favorable
    return partial(load, args.table, **roles)
