"""The bundled tables, each with its usual roles."""

import os
import string
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Message, Parameter
from fairbench.core.ranges import Choice
from fairbench.core.run import long_call
from fairbench.core.settings import checked
from fairbench.resources import data_path
from fairbench.tables import encodings
from fairbench.tables.columns import as_names
from fairbench.tables.dataset import Dataset, Names
from fairbench.tables.reading import origin_of, read_table


@dataclass(frozen=True)
class _Bundled:
    file: str
    target: str
    favorable: Any
    protected: tuple[str, ...]
    ignore: tuple[str, ...] = ()
    prepare: Callable[[pd.DataFrame], pd.DataFrame] = lambda frame: frame
    encoding: encodings.Encoding | None = None
    note: str | None = None  # holds for the bundled file, not for the user's own copy


def _with_sex(german: pd.DataFrame) -> pd.DataFrame:
    women = german["personal_status"].isin(["A92", "A95"])
    return german.assign(sex=np.where(women, "female", "male"))


def _with_pass(ricci: pd.DataFrame) -> pd.DataFrame:
    return ricci.assign(Passed=(ricci["Combine"] >= 70).astype("int64"))


def _encoded(table: _Bundled, encoding: encodings.Encoding) -> _Bundled:
    return replace(table, favorable=1, protected=table.protected[:1], ignore=(), encoding=encoding)


_SAMPLE = Message(
    "The bundled bank table is a 10% sample; ",
    Parameter("path", python="load(..., path=)"),
    " takes a copy of the whole.",
)
_COMPAS_LEAKS = ("is_recid", "decile_score", "score_text")
_RAW = {
    "adult": _Bundled("adult.csv.gz", "income-per-year", ">50K", ("sex", "race")),
    "compas": _Bundled("compas.csv.gz", "two_year_recid", 0, ("sex", "race"), _COMPAS_LEAKS),
    "german": _Bundled("german.csv", "credit", 1, ("sex",), ("personal_status",), _with_sex),
    "titanic": _Bundled("titanic.csv", "survived", 1, ("sex",)),
    "bank": _Bundled("bank-sample.csv.gz", "y", "yes", ("age",), note=_SAMPLE),
    "ricci": _Bundled("ricci.csv", "Passed", 1, ("Race",), ("Combine",), _with_pass),
}
TABLES = _RAW | {
    "census-encoded": _encoded(_RAW["adult"], encodings.CENSUS),
    "credit-encoded": _encoded(_RAW["german"], encodings.CREDIT),
    "bank-encoded": _encoded(_RAW["bank"], encodings.BANK),
    "compas-encoded": replace(_encoded(_RAW["compas"], encodings.COMPAS), favorable=0),
}


@long_call("reading")
@checked
def load(
    name: Annotated[str, Choice(*TABLES, noun="bundled table")],
    *,
    protected: Names = None,
    path: str | os.PathLike[str] | None = None,
    **roles: Any,
) -> Dataset:
    """Load a bundled table, with the columns that leak its target ignored.

    Those are `is_recid` and COMPAS's own `decile_score` and `score_text`, and ricci's `Combine`, of
    which 70 or more passes. In german, `sex` is taken from `personal_status`, which is ignored too.
    An encoded table protects only the first of its raw table's protected columns.

    Args:
        name: adult, compas, german, titanic, bank or ricci; or census-encoded, credit-encoded
            or bank-encoded, the testing papers' integer forms with their published bounds; or
            compas-encoded, in their manner.
        protected: columns to protect in place of the usual ones.
        path: the user's own copy of the table. For an encoded table it may be the raw table,
            or the published integer file, whose columns are named a, b, c and so on.
        roles: other arguments of `Dataset`, in place of the table's usual ones.

    Returns:
        The table as a `Dataset`.

    Example:
        >>> data = load("german", protected="age")
        >>> len(data), data.target, data.bands
        (1000, 'credit', {'age': [27, 33, 42]})
    """
    table = TABLES[name]
    as_read = _read_bundled(table.file) if path is None else _read(path)
    frame, file = as_read.copy(), origin_of(as_read)
    protected = table.protected if protected is None else protected
    apart = [roles.get("target", table.target), roles.get("decisions"), roles.get("id")]
    ignore = [name for name in table.ignore if name not in (*apart, *as_names(protected))]
    usual: dict[str, Any] = {"target": table.target, "ignore": ignore}
    if roles.get("target", table.target) == table.target:
        usual["favorable"] = table.favorable
    if table.encoding and list(frame) == list(string.ascii_lowercase[: len(table.encoding)]):
        frame.columns = list(table.encoding)
    else:
        if path is not None:
            frame = _as_bundled(frame, table, path)
        frame = table.prepare(frame)
        if table.encoding:
            frame = pd.DataFrame({c: rule.encode(frame[c]) for c, rule in table.encoding.items()})
    if table.encoding:
        dropped = [*apart, *as_names(roles.get("ignore"))]
        rules = {name: rule for name, rule in table.encoding.items() if name not in dropped}
        bounds = {name: range(rule.low, rule.high + 1) for name, rule in rules.items()}
        roles["levels"] = bounds | dict(roles.get("levels") or {})
    frame.attrs = {}
    data = Dataset(frame, protected=protected, **(usual | roles))
    data.file = file
    if table.note and path is None:
        data.notes += (table.note,)
    return data


@cache
def _read_bundled(file: str) -> pd.DataFrame:
    return read_table(data_path(file))


def _read(path: str | os.PathLike[str]) -> pd.DataFrame:
    try:
        return read_table(path)
    except InputError as error:
        if error.parameter is None:
            raise
        raise InputError(
            f"{error} Only fb.read_table takes that: save its frame with to_csv(index=False), and "
            "pass that file."
        ) from None


def _as_bundled(frame: pd.DataFrame, table: _Bundled, path: str | os.PathLike[str]) -> pd.DataFrame:
    """The bundled table's columns, taken from the user's copy in whatever letter case."""
    wanted = pd.read_csv(data_path(table.file), nrows=0).columns
    frame = frame.rename(columns=lambda name: str(name).casefold())
    if absent := [name for name in wanted if name.casefold() not in frame]:
        raise InputError(
            f"{path} lacks the columns {listing(absent)}. Pass a copy with the bundled table's "
            "header, or read it with fb.read_table and build a Dataset yourself."
        )
    return frame[wanted.str.casefold()].set_axis(wanted, axis=1)
