"""Pairs as a CSV file that a spreadsheet opens as data, never as formulas."""

import csv
import re
from typing import Any

import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.wording import words
from fairbench.reporting.parts import AuditParts

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def pairs_csv(audit: AuditParts) -> str:
    """A row for each pair of each part, with the twin's values where any twin's differ."""
    parts = {name: getattr(audit, name) for name in ("flips", "search", "certificate")}
    sources = {name: vars(part) for name, part in parts.items() if part is not None}
    if not sources:
        raise InputError("The audit has no pairs to write. ", audit.reasons["flips"])
    for name, fields in sources.items():
        rows = list(map(words, fields["inputs"].index)) if name == "flips" else None
        added = {"source": [name] * len(fields["inputs"]), "row": rows}
        added["plausible"] = audit.plausible.get(name)
        sources[name] = fields | added | (audit.certificate_person if name == "certificate" else {})

    def joined(field: str) -> list[Any]:
        """A field of all parts, with empty cells for a part that lacks it."""
        cells: list[Any] = []
        for fields in sources.values():
            values = fields.get(field)
            cells += [None] * len(fields["inputs"]) if values is None else list(values)
        return cells

    inputs, twins, labels, twin_labels = (
        pd.concat([fields[name] for fields in sources.values()], ignore_index=True)
        for name in ("inputs", "twins", "labels", "twin_labels")
    )
    origin = [None if real is None else "real" if real else "generated" for real in joined("real")]
    columns: list[tuple[Any, Any]] = [("source", joined("source")), ("origin", origin)]
    if ids := [fields["ids"] for fields in sources.values() if fields.get("ids") is not None]:
        columns.append((ids[0].name, pd.Series(joined("ids"), dtype=object)))
    noun = "score" if "tolerance" in audit.settings else "decision"
    columns += [("row", joined("row")), (noun, labels), (f"twin {noun}", twin_labels)]
    columns += [("difference", twin_labels - labels)] if noun == "score" else []
    columns += [("twin is plausible", joined("plausible")), *inputs.items()]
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
    return pd.Series(list(map(defused, values)), dtype=object)  # `map` would round long ids
