"""Cleaning the cells that a reader left as text: padding, missing values and numbers."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd

from fairbench.core.errors import InputError, show
from fairbench.core.messages import Message, Parameter
from fairbench.tables.footers import data_rows

ONLY_EMPTY_IS_MISSING: dict[str, Any] = {"keep_default_na": False, "na_values": [""]}
# What a plain `pd.read_csv` takes for a missing value in any column, and `tidy` only among numbers.
PANDAS_MISSING = frozenset(
    {"NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "#N/A N/A", "NULL", "null", "None", "NaN", "nan"}
    | {"-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)

_MISSING_AMONG_NUMBERS = ["na", "n/a", "#n/a", "nan", "null", "<na>", "."]
_MISSING_AMONG_NUMBERS += ["#div/0!", "#value!", "#ref!", "#num!", "#name?"]  # as in a workbook
# Beside a few numbers these are answers ("none", 1, 2); only beside many are they missing.
_MISSING_AMONG_MANY, _MANY = ["none", "-"], 10
_SAY_WHICH = Message(
    "may mark decimals or thousands. Say which with ",
    Parameter("decimal", "','"),
    " or ",
    Parameter("decimal", "'.'"),
    ".",
)
_TRUTH = {"true": True, "false": False}
_SPACES = r"[ '’" + "\u00a0\u202f]"
# A number for each decimal mark; the other mark, or a space, may group the thousands.
_NUMBER = {
    mark: rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:\{other}|{_SPACES})\d{{3}})+)(?:\{mark}\d*)?"
    rf"|\{mark}\d+)(?:[eE][+-]?\d+)?|-?inf".replace(r"\d", "[0-9]")
    for mark, other in (".,", ",.")
}


def tidy(
    frame: pd.DataFrame, options: Mapping[str, Any], footer: int | None, notes: list[str]
) -> pd.DataFrame:
    """The frame as a clean file would have given it. Columns with a stated dtype keep it.

    Args:
        footer: the filled rows to leave out at the end. With 0, the last rows stay as they are.
        notes: gains a sentence for each kind of row that is left out unasked.
    """
    stated = options.get("dtype", {})
    texts = [
        name
        for name, dtype in frame.dtypes.items()
        if dtype.kind == "O" and isinstance(stated, Mapping) and name not in stated
    ]
    written = frame.copy(deep=False)
    for name in texts:
        frame[name] = _stripped(frame[name])
    filled = frame.notna().any(axis=1).to_numpy(copy=True)
    filled[~filled] = ["?" in str(row) for row in written[~filled].to_numpy().tolist()]  # a person
    kept = frame[filled].iloc[: -footer if footer else None]
    typed = data_rows(kept, lambda rows: _typed(rows, texts, options), footer, notes)
    if len(typed) < len(frame) and isinstance(stated, Mapping):
        for name in typed.select_dtypes(float):  # floats only for the dropped rows' empty cells
            whole = (typed[name] % 1 == 0) & (typed[name].abs() < 2**53)
            if name not in stated and whole.all():
                typed[name] = typed[name].astype("int64")
    if "index_col" not in options:
        typed = typed.reset_index(drop=True)
    unnamed = [n for n in typed if str(n).startswith("Unnamed: ") and typed[n].isna().all()]
    typed = typed.drop(columns=unnamed)
    if typed.columns.nlevels > 1 or not any(isinstance(name, str) for name in typed):
        return typed
    # A workbook's header may hold a number, and scikit-learn refuses names of mixed types.
    return typed.rename(columns=lambda name: str(name).strip())


def has_leading_zeros(column: pd.Series) -> bool:
    """Whether a column of text holds codes such as 007, which are no numbers."""
    return bool(column.str.fullmatch(r"\s*0\d+\s*").any())


def is_rounded(numbers: pd.Series) -> bool:
    """Whether floats are too large to keep every digit, as long ids are once one is missing."""
    return numbers.dtype.kind == "f" and bool((numbers.abs() >= 2**53).any())


def unrounded(numbers: pd.Series, written: pd.Series) -> pd.Series:
    """The numbers as nullable integers, if they are all written as digits."""
    if not written.dropna().str.fullmatch(r"\s*[0-9]+\s*").all():
        return numbers
    whole = [None if pd.isna(cell) else int(cell) for cell in written]
    fits = numbers.max() < 2**63
    return pd.Series(whole, numbers.index, "Int64" if fits else object)


def _typed(frame: pd.DataFrame, texts: Iterable[Any], options: Mapping[str, Any]) -> pd.DataFrame:
    """The frame with numbers and truth values in place of the `texts` that spell them."""
    frame = frame.copy(deep=False)
    marks = {name: _decimal_marks(frame[name]) for name in texts}
    # A column that reads under either mark takes the one that the rest of the file uses.
    evident = {fits[0] for fits in marks.values() if len(fits) == 1} | set(
        options.get("decimal", "")
    )
    for name, fits in marks.items():
        if len(fits) > 1 and len(evident) == 1:
            fits = list(evident)
        frame[name] = _numbers(frame[name], fits) if fits else _truths(frame[name])
    return frame


def check_points(frame: pd.DataFrame, as_written: Callable[[], pd.DataFrame]) -> None:
    """Refuse a column such as 12.000, whose point may mark decimals or thousands.

    It passes if the file has no decimal commas, and some other point cannot mark thousands.
    """
    floats = frame.select_dtypes(float)
    if not ((floats.abs() < 1000) | floats.isna()).all().any():
        return
    texts = (column.drop_duplicates() for _, column in frame.items() if column.dtype.kind == "O")
    commas = any(_decimal_marks(_stripped(text)) == [","] for text in texts)
    if not commas and ((floats.abs() < 1) & (floats != 0)).any(axis=None):
        return
    cells = [_stripped(as_written()[name].drop_duplicates()) for name in floats]
    marks = [_decimal_marks(column) for column in cells]
    if not commas and ["."] in marks:
        return
    for column, fits in zip(cells, marks, strict=True):
        if len(fits) > 1 and len(points := column[column.str.contains(".", regex=False, na=False)]):
            raise InputError(
                f"in column {show(column.name)}, the point of {show(points.iloc[0])} ", _SAY_WHICH
            )


def _stripped(column: pd.Series) -> pd.Series:
    stripped = column.astype(str).str.strip()
    return stripped.where(column.notna() & ~stripped.isin(["", "?"]))


def _without_missing_words(column: pd.Series) -> pd.Series:
    """A column of numbers as text, with its words for a missing value made missing."""
    words = _MISSING_AMONG_NUMBERS + _MISSING_AMONG_MANY * (column.nunique() > _MANY)
    return column.mask(column.str.lower().isin(words))


def _decimal_marks(column: pd.Series) -> list[str]:
    """The decimal marks under which every cell is a number."""
    distinct = _without_missing_words(column.drop_duplicates()).dropna()
    if distinct.empty or has_leading_zeros(distinct):
        return []
    return [mark for mark, pattern in _NUMBER.items() if distinct.str.fullmatch(pattern).all()]


def _numbers(column: pd.Series, marks: list[str]) -> pd.Series:
    written = _without_missing_words(column)
    if len(marks) > 1 and len(commas := written[written.str.contains(",", na=False)]):
        raise InputError(
            f"in column {show(column.name)}, the comma of {show(commas.iloc[0])} ", _SAY_WHICH
        )
    grouping = "," if marks[0] == "." else r"\."
    digits = written.str.replace(f"{grouping}|{_SPACES}", "", regex=True).str.replace(",", ".")
    numbers = pd.to_numeric(digits)
    return unrounded(numbers, digits) if is_rounded(numbers) else numbers


def _truths(column: pd.Series) -> pd.Series:
    """True and False in place of their words, if the column holds no others but NA and its like."""
    distinct = _without_missing_words(column.drop_duplicates()).dropna()
    return column.str.lower().map(_TRUTH) if set(distinct.str.lower()) == set(_TRUTH) else column
