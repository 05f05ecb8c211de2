"""Pairs as a CSV file that a spreadsheet opens as data, never as formulas."""

import csv
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from fairbench.core.wording import words

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def pairs_csv(sources: Mapping[str, Any], plausible: Mapping[str, pd.Series]) -> str:
    """A row for each pair of each result, with the twin's values where any twin's differ."""
    inputs, twins, labels, twin_labels = (
        pd.concat([getattr(part, name) for part in sources.values()], ignore_index=True)
        for name in ("inputs", "twins", "labels", "twin_labels")
    )
    source, row, flags = list[str](), list[str | None](), list[bool | None]()
    for name, part in sources.items():
        count = len(part.inputs)
        source += [name] * count
        row += map(words, part.inputs.index) if name == "flips" else [None] * count
        flags += list(plausible[name]) if name in plausible else [None] * count
    leading = {"source": source, "row": row, "decision": labels, "twin decision": twin_labels}
    columns = [*leading.items(), ("twin is plausible", flags), *inputs.items()]
    columns += [(f"twin {words(n)}", twins[n]) for n in twins if not twins[n].equals(inputs[n])]
    table = pd.DataFrame(dict(enumerate(_guarded(pd.Series(cells)) for _, cells in columns)))
    header = [defused(words(name)) for name, _ in columns]
    # Quotes keep a text in one cell where the spreadsheet expects another separator.
    quoting = csv.QUOTE_NONNUMERIC
    return str(table.to_csv(index=False, header=header, quoting=quoting, lineterminator="\r\n"))


def defused(value: Any) -> Any:
    """Text that would be read as a formula, behind the apostrophe that prevents it.

    >>> [defused(value) for value in ("=1+1", " @sum", "-3", "<=50K", -3)]
    ["'=1+1", "' @sum", '-3', '<=50K', -3]
    """
    text = str(value)
    risky = not pd.api.types.is_number(value) and _FORMULA.match(text)
    return f"'{text}" if risky and not _NUMBER.fullmatch(text) else value


def _guarded(values: pd.Series) -> pd.Series:
    if values.dtype.kind in "iufbM":
        return values
    return values.astype(object).map(defused, na_action="ignore")
