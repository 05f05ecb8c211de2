"""Files that state their columns' names and types, so that nothing has to be detected."""

import io
import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from fairbench.core.errors import InputError, listing, show

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.I | re.M)
_CELL = re.compile(rf"(?:^|,)\s*({_QUOTED}|[^,]*)")
_NUMERIC = ("numeric", "real", "integer")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}


def _spss(file: Path, **options: Any) -> pd.DataFrame:
    if find_spec("pyreadstat") is None:
        raise InputError("an SPSS file needs pyreadstat. Run: pip install pyreadstat")
    return pd.read_spss(file, **options)


def _sas_transport(file: Path, **options: Any) -> pd.DataFrame:
    # pandas decodes this format's zero as the least number that it can hold.
    return pd.read_sas(file, **({"encoding": "utf-8"} | options)).replace(16.0**-65, 0.0)


def _sas(file: Path, **options: Any) -> pd.DataFrame:
    return pd.read_sas(file, **({"encoding": "infer"} | options))


_ARROW: dict[str, Callable[..., pd.DataFrame]] = {
    ".parquet": pd.read_parquet,
    ".pq": pd.read_parquet,
    ".feather": pd.read_feather,
}
READERS = _ARROW | {".dta": pd.read_stata, ".sav": _spss, ".sas7bdat": _sas, ".xpt": _sas_transport}


def read_with_types(file: Path, suffix: str, options: dict[str, Any]) -> pd.DataFrame:
    """The table as pandas reads it, with text in place of bytes."""
    if file.is_dir():  # the default fails on a subfolder for the rows without a value
        from pyarrow.dataset import HivePartitioning

        options = {"partitioning": HivePartitioning.discover()} | options
    frame = READERS[suffix](file, **options)
    for name, column in frame.items():
        if column.dtype.kind == "O":
            frame[name] = column = bytes_as_text(column)
            if suffix not in _ARROW:  # the statistics packages have no other missing text
                frame[name] = column.mask(column == "")
    return frame


def bytes_as_text(column: pd.Series) -> pd.Series:
    """A column with its bytes decoded, unless they are not UTF-8, as an image's are not."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.rename_categories(bytes_as_text(pd.Series(column.cat.categories)).array)
    try:
        return column.str.decode("utf-8") if pd.api.types.infer_dtype(column) == "bytes" else column
    except UnicodeDecodeError:
        return column


def is_arff(text: str) -> bool:
    """Whether a text starts as Weka's and OpenML's format does."""
    lines = (line.strip() for line in io.StringIO(text[:1_000_000], newline=None))
    return next((line for line in lines if line[:1] not in "%"), "").lower().startswith("@relation")


def read_arff(text: str) -> pd.DataFrame:
    """The table, with nominal attributes as categories. SciPy reads no strings or accents."""
    text = io.StringIO(text, newline=None).read()
    head, *data = re.split(r"(?im)^[ \t]*@data\b.*", text, maxsplit=1)
    attributes = [(_unquoted(name), kind.strip()) for name, kind in _ATTRIBUTE.findall(head)]
    if not data or not attributes:
        raise InputError("this ARFF file lacks its @attribute or @data lines. Is it cut short?")
    rows = []
    for number, line in enumerate(map(str.strip, data[0].split("\n")), head.count("\n") + 1):
        if line[:1] in "%":
            continue
        rows.append(_CELL.findall(line) if "'" in line or '"' in line else line.split(","))
        if line[0] == "{":
            raise InputError("sparse ARFF is not read. Save the table as CSV, or as dense ARFF.")
        if len(rows[-1]) != len(attributes):
            raise InputError(
                f"line {number:,} has {len(rows[-1])} values for {len(attributes)} ARFF "
                "attributes. Correct it; a value with a comma needs quotes."
            )
    cells = pd.DataFrame(rows, columns=range(len(attributes)), dtype=object)
    columns = [_attribute(cells[n].rename(name), kind) for n, (name, kind) in enumerate(attributes)]
    return pd.concat(columns, axis=1)


def _attribute(cells: pd.Series, kind: str) -> pd.Series:
    values = cells.map({cell: _unquoted(cell) for cell in cells.unique() if cell.strip() != "?"})
    if kind.lower().startswith(_NUMERIC):
        return pd.to_numeric(values)
    if kind[0] != "{":
        return values
    stated = [_unquoted(value) for value in _CELL.findall(kind[1 : kind.rindex("}")])]
    if others := sorted(set(values.dropna()) - set(stated)):
        raise InputError(
            f"ARFF attribute {show(cells.name)} holds {listing(others)}, and declares only "
            f"{listing(stated)}. Correct one of them."
        )
    codes = all(re.fullmatch("0|-?[1-9][0-9]*", value) for value in stated)
    categories = values.astype("category")
    return categories.cat.rename_categories(int) if codes else categories


def _unquoted(word: str) -> str:
    if not re.fullmatch(_QUOTED, word := word.strip()):
        return word
    return re.sub(r"\\(.)", lambda match: _ESCAPED.get(match[1], match[1]), word[1:-1])
