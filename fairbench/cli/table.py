"""From a TABLE argument and its flags to a Dataset."""

import argparse
import csv
import os
from collections.abc import Callable, Mapping, Sequence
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
from fairbench.tables.labels import (
    are_amounts,
    are_scores,
    check_decisions,
    distinct_labels,
    read_decisions,
)
from fairbench.tables.reading import is_table, read_with_notes
from fairbench.tables.typed import column_for, label_for

_READING = ["sep", "encoding", "decimal", "quoting", "sheet_name"]
_READING += ["skiprows", "skipfooter", "header", "names"]
_SEPARATORS = {r"\t": "\t", "tab": "\t", "spaces": " "}
_QUOTING = {"enclose": csv.QUOTE_MINIMAL, "text": csv.QUOTE_NONE}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare TABLE, the roles of its columns, and how its file is read."""
    parser.add_argument(
        "table",
        metavar="TABLE",
        help="a CSV, TSV, ARFF, Excel, Parquet, Feather, Stata, SPSS or SAS file, a folder of "
        f"Parquet files, or a bundled table: {', '.join(TABLES)}",
    )
    add = parser.add_argument_group("columns (a bundled table brings its own)").add_argument
    several = partial(add, action="append", default=[], metavar="COL")
    add("--target", metavar="COL", help="the true labels")
    several("--protected", help="what decisions should not depend on; repeat for several")
    about = "a label that people want; COL=VALUE for one column; repeat for several"
    several("--favorable", metavar="VALUE", help=about)
    add("--id", metavar="COL", help="names each person in pairs, and is no feature")
    several("--ignore", help="a column that is no feature; repeat for several")
    several("--categorical", help="a numeric column that holds codes; repeat for several")
    about = "do not take a set of dummy columns as one attribute"
    add("--no-one-hot", dest="one_hot", action="store_const", const=False, help=about)

    add = parser.add_argument_group("reading the file (detected unless given)").add_argument
    add("--sep", metavar="CHAR", help="the separator, or the word tab or spaces")
    add("--encoding", metavar="NAME", help="such as utf-8 or cp1250")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--quotes", dest="quoting", choices=_QUOTING, help="they enclose cells, or are plain text")
    add("--sheet", dest="sheet_name", metavar="NAME", help="the sheet of an Excel file")
    add("--skiprows", type=int, metavar="N", help="rows above the header; 0 if it is the first")
    add("--skipfooter", type=int, metavar="N", help="rows to leave out at the end; 0 keeps totals")
    about = "the file has no header; its columns are 0, 1, 2 and so on"
    add("--no-header", dest="header", action="store_const", const=True, help=about)
    add(
        "--names", nargs="+", metavar="NAME", help="the columns' names, for a file without a header"
    )


def dataset(args: argparse.Namespace, model_labels: Sequence[Any] = ()) -> Dataset:
    """The Dataset that the flags describe. `model_labels` serve when it has no labels."""
    is_bundled = args.table in TABLES and not is_table(user_path(args.table))
    frame, build = _bundled(args) if is_bundled else _from_file(args)
    roles = _roles(args, frame)
    if is_bundled:
        roles = _with_usual_roles(args.table, roles)
    labels = {}
    if (target := roles["target"]) is not None:
        labels[target] = distinct_labels(_column(frame, "target", target))
        if args.threshold is not None and not args.decisions and are_amounts(labels[target]):
            labels[target], roles["threshold"] = [0, 1], args.threshold
    if (decisions := roles["decisions"]) is not None:
        column = _column(frame, "decisions", decisions)
        known = distinct_labels(read_decisions(column, args.threshold, None))
        blank = None if args.blank is None else label_for(args.blank, known, or_new=True)
        recorded = read_decisions(column, args.threshold, blank)
        labels[decisions] = distinct_labels(recorded)
        roles |= {"threshold": args.threshold, "blank": blank}
        named = any(text.startswith(f"{args.decisions}=") for text in args.favorable)
        if target is not None and not named and are_scores(labels[decisions], [], labels[target]):
            del labels[decisions]  # a favorable label is then the target's
    usual = {}
    if is_bundled and (table := TABLES[args.table]).target in labels:
        usual = {table.target: table.favorable}
    if args.favorable or usual:
        try:
            roles["favorable"] = _favorable(args.favorable, labels, usual, model_labels)
        except InputError:
            if decisions is not None:  # if these are scores, that is the question to ask
                check_decisions(recorded, distinct_labels(recorded), [], labels.get(target, []))
            raise
    return build(**roles)


def _roles(args: argparse.Namespace, frame: pd.DataFrame) -> dict[str, Any]:
    roles: dict[str, Any] = {"one_hot": args.one_hot}
    for role in ("target", "decisions", "id"):
        roles[role] = None if (text := getattr(args, role)) is None else column_for(text, frame)
    for role in ("protected", "ignore", "categorical"):
        roles[role] = [column_for(text, frame) for text in getattr(args, role)]
    return roles


def _column(frame: pd.DataFrame, role: str, name: Any) -> pd.Series:
    if name not in frame:
        raise unknown(f"{role} column", name, frame.columns)
    return frame[name]


def _favorable(
    texts: Sequence[str],
    labels: Mapping[Any, list[Any]],
    usual: Mapping[Any, Any],
    model_labels: Sequence[Any] = (),
) -> Any:
    """Labels, or labels by column. One that is not typed as COL=VALUE serves the other columns.

    Args:
        labels: those of the target and of the decisions.
        usual: a bundled table's favorable label, by its column.

    >>> labels = {"income": ["<=50K", ">50K"], "risk": [1, 2, 3]}
    >>> _favorable(["<=50K"], labels, {}), _favorable(["<=50K", "risk=1", "risk=2"], labels, {})
    ('<=50K', {'income': '<=50K', 'risk': [1, 2]})
    """

    def chosen(typed: Sequence[str], known: Sequence[Any]) -> Any:
        found = [label_for(text, known) for text in typed]
        return found[0] if len(found) == 1 else found

    known = list(dict.fromkeys(label for column in labels.values() for label in column))
    by_column: dict[Any, list[str]] = {}
    rest = []
    for text in texts:
        name, equals, value = text.partition("=")
        if equals and text not in known and (column := column_for(name, labels)) in labels:
            by_column.setdefault(column, []).append(value)
        else:
            rest.append(text)
    if len(labels) > 1 or not texts:  # the usual label says nothing about another column
        by_column = {name: [words(label)] for name, label in usual.items()} | by_column
    if not by_column:
        return chosen(rest, known or model_labels)
    if rest and len(by_column) == len(labels):
        raise InputError(f"--favorable {rest[0]} is for no column. Write it as COL={rest[0]}.")
    if not rest and (others := [name for name in labels if name not in by_column]):
        raise InputError(
            f"Name a favorable label for each column. Add --favorable {others[0]}=VALUE."
        )
    found = {name: chosen(by_column.get(name, rest), labels[name]) for name in labels}
    return found if len(found) > 1 else found.popitem()[1]


def _from_file(args: argparse.Namespace) -> tuple[pd.DataFrame, Callable[..., Dataset]]:
    if not os.path.exists(user_path(args.table)):
        raise InputError(
            f"There is no file {args.table}. Check the path and the working folder, or name a "
            f"bundled table: {series(TABLES, 'or')}."
        )
    options = _reading_options(args)
    if "skiprows" in options:  # pandas also takes lists and functions, so read_table has no range
        Count(0).check("skiprows", args.skiprows)
    frame, notes = read_with_notes(args.table, **options)
    if not args.protected:
        raise InputError(
            f"Name a protected column with --protected. The table has {series(frame.columns)}."
        )

    def build(**roles: Any) -> Dataset:
        data = Dataset(frame, **roles)
        data.notes = (*notes, *data.notes)
        return data

    return frame, build


def _reading_options(args: argparse.Namespace) -> dict[str, Any]:
    meanings: dict[str, Any] = {"sep": _SEPARATORS, "quoting": _QUOTING, "header": {True: None}}
    given = {name: value for name in _READING if (value := getattr(args, name)) is not None}
    return {
        name: meanings[name].get(value, value) if name in meanings else value
        for name, value in given.items()
    }


def _bundled(args: argparse.Namespace) -> tuple[pd.DataFrame, Callable[..., Dataset]]:
    if given := list(map(flag, _reading_options(args))):
        raise InputError(f"{args.table} is a bundled table, not a file. Drop {series(given)}.")
    return load(args.table).frame, partial(load, args.table)


def _with_usual_roles(table: str, roles: dict[str, Any]) -> dict[str, Any]:
    """A column that a flag names loses its usual role. The other leaking columns stay ignored."""
    usual = TABLES[table]
    flagged = {roles["target"], roles["decisions"], roles["id"]}
    flagged.update(roles["protected"], roles["ignore"])
    return roles | {
        "protected": roles["protected"] or [n for n in usual.protected if n not in flagged],
        "ignore": [*roles["ignore"], *(name for name in usual.ignore if name not in flagged)],
        "target": roles["target"] or (None if usual.target in flagged else usual.target),
    }
