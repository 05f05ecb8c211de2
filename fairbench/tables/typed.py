"""The label or the column that typed text stands for, on the command line and in forms."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from fairbench.core.errors import unknown
from fairbench.core.wording import words


def label_for(text: str, labels: Sequence[Any], *, or_new: bool = False) -> Any:
    """One of `labels`; or one that they lack, if `or_new` or if there are fewer than two.

    >>> label_for("1", [False, True]), label_for("Yes", ["no", "yes"]), label_for("0", ["x"])
    (True, 'yes', '0')
    """
    value = _value(text)
    for matches in (
        [label for label in labels if words(label) == text],
        [label for label in labels if words(label).strip().casefold() == text.strip().casefold()],
        [label for label in labels if label == value],
    ):
        if len(matches) == 1:
            return matches[0]
    if len(labels) > 1 and not or_new:
        raise unknown("label", text, labels)
    return text if any(isinstance(label, str) for label in labels) else value


def _value(text: str) -> Any:
    if text.casefold() in ("true", "false"):
        return text.casefold() == "true"
    number = pd.to_numeric(text, errors="coerce")
    return text if pd.isna(number) else pd.Series(number).item()


def column_for(text: str, columns: Iterable[Any]) -> Any:
    """The column of that name, or the only one that has it in another letter case; else the text.

    >>> column_for("sex", ["SEX"]), column_for("sex", ["SEX", "Sex"]), column_for("2", [1, 2])
    ('SEX', 'sex', 2)
    """
    named = {str(column): column for column in columns}
    alike = [column for name, column in named.items() if name.casefold() == text.casefold()]
    return named.get(text, alike[0] if len(alike) == 1 else text)


def model_keywords(
    labels: Sequence[Any],
    features: Sequence[Any],
    model_labels: Sequence[Any] = (),
    *,
    classes: Sequence[str] | None,
    columns: Sequence[str] | None,
    pos_label: str | None,
) -> dict[str, Any]:
    """Those arguments of `Model` that were typed, for a table with these labels and features."""
    keywords: dict[str, Any] = {}
    if classes:
        keywords["classes"] = [label_for(text, labels) for text in classes]
    if columns:
        keywords["columns"] = [column_for(text, features) for text in columns]
    if pos_label:
        scored = keywords.get("classes") or model_labels or labels
        keywords["pos_label"] = label_for(pos_label, scored)
    return keywords
