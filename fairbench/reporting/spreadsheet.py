"""Pairs as a CSV file that a spreadsheet opens as data, never as formulas."""

import csv
import re
from typing import Any

import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.wording import words
from fairbench.individual.flips import FlipResult
from fairbench.reporting.parts import WITH_PAIRS, AuditParts

_ANSWERS = ("decision", "twin decision", "score", "twin score", "difference")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def pairs_csv(audit: AuditParts) -> str:
    """A row for each pair of each part, with the twin's values where any twin's differ."""
    parts = {name: getattr(audit, name) for name in WITH_PAIRS}
    sources = {name: dict(vars(part)) for name, part in parts.items() if part is not None}
    if not sources:
        raise InputError("The audit has no pairs to write. ", audit.reasons["flips"])
    for name, fields in sources.items():
        fields["source"] = [name] * len(fields["inputs"])
        fields["plausible"] = audit.plausible.get(name)
        if isinstance(parts[name], FlipResult):
            fields["row"] = list(map(words, fields["inputs"].index))
        if name == "certificate":
            fields |= audit.certificate_person
        labels, twin_labels = fields["labels"], fields["twin_labels"]
        if "tolerance" in audit.settings and name != "decision_flips":
            differences = twin_labels.to_numpy() - labels.to_numpy()
            fields |= {"score": labels, "twin score": twin_labels, "difference": differences}
        else:
            fields |= {"decision": labels, "twin decision": twin_labels}

    def joined(field: str) -> pd.Series:
        """A field of all parts, with empty cells for a part that lacks it."""
        cells: list[Any] = []
        for fields in sources.values():
            values = fields.get(field)
            cells += [None] * len(fields["inputs"]) if values is None else list(values)
        return pd.Series(cells, dtype=object)

    inputs, twins = (
        pd.concat([fields[name] for fields in sources.values()], ignore_index=True)
        for name in ("inputs", "twins")
    )
    origin = joined("real").map({True: "real", False: "generated"})
    columns: list[tuple[Any, pd.Series]] = [("source", joined("source")), ("origin", origin)]
    if ids := [fields["ids"] for fields in sources.values() if fields.get("ids") is not None]:
        columns.append((ids[0].name, joined("ids")))
    answers = (name for name in _ANSWERS if any(name in fields for fields in sources.values()))
    columns += [(name, joined(name)) for name in ("row", *answers)]
    columns += [("twin is plausible", joined("plausible")), *inputs.items()]
    columns += [(f"twin {words(n)}", twins[n]) for n in twins if not twins[n].equals(inputs[n])]
    table = pd.DataFrame(dict(enumerate(_guarded(cells) for _, cells in columns)))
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
