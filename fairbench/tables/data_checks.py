"""Signs that a table does not say what its author meant. Every result repeats them."""

import re
from collections.abc import Collection, Hashable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import listing, show
from fairbench.core.messages import Message, Parameter, Private
from fairbench.core.wording import percent
from fairbench.tables.columns import as_numbers, is_numeric
from fairbench.tables.footers import ends_with_totals
from fairbench.tables.spelling import folded

_IGNORE = Parameter("ignore", "[...]")
_MOSTLY = 0.9
_MOST_VALUES = 10_000  # of one column that are looked at
_SAMPLE = 2000  # rows on which a column is held against the target
_LEAST_ROWS = 30  # fewer may differ, or follow the target, by chance
_MOST_LABELS = 100
_ID = re.compile(r"(?i:(.*[\W_])?(id|index|key|no|nr|number|row)|unnamed: \d+)|.*[a-z]I[dD]")
_WITH_UNIT = r"^([$€£¥]\s?)?[-+]?\d[\d.,]*(\s?[^\d\s.,][^\d]{0,7})?$"


def table_notes(
    frame: pd.DataFrame,
    features: Collection[Hashable],
    protected: Collection[Hashable],
    categorical: Collection[Hashable],
    target: Hashable,
) -> Iterator[str]:
    """A sentence for each column or row that looks mistyped, or out of place."""
    sample = frame.iloc[:: -(-len(frame) // _SAMPLE)]
    sample = sample if target is None else sample[sample[target].notna().to_numpy()]
    labels = None if target is None else pd.factorize(sample[target])[0]
    for name, column in frame.items():
        if column.dtype.kind in "OU":
            declared = name in categorical or isinstance(column.dtype, pd.CategoricalDtype)
            merged = name in protected or name not in features
            yield from _mistyped(column, merged, maybe_quantity=name in features and not declared)
        if name not in features or name in protected:
            continue
        if _is_id(column, sample[name]):
            yield Message(
                f"Column {show(name)} has another value in every row, like an id. If it is no "
                "feature, leave it out with ",
                _IGNORE,
                ", and fit the model without it.",
            )
        elif labels is not None and (right := _leaked_share(sample[name], labels)):
            yield Message(
                f"Column {show(name)} alone gives the target away, in {percent(right)} of the rows "
                "tried. If it is not known before the decision, leave it out with ",
                _IGNORE,
                ".",
            )
    if ends_with_totals(frame):
        yield "The last row looks like the totals of the others, yet counts as a person. Drop it."


def _mistyped(column: pd.Series, merged: bool, *, maybe_quantity: bool) -> Iterator[str]:
    name, counts = show(column.name), column.value_counts().iloc[:_MOST_VALUES]
    counts = counts[counts.to_numpy() > 0]
    if len(counts) < 2:
        return
    values = pd.Series(list(counts.index), dtype=object)
    texts = values.map(str).astype(object)
    keys = values.map(folded)
    if keys.duplicated().any():
        alike = values[keys == keys[keys.duplicated()].iloc[0]]
        count = "count as one value here, though" if merged else "count as different values, and"
        yield Message(
            f"Column {name} holds ",
            Private(listing(alike)),
            f", which {count} a model gets them as written. If they mean the same, give them one "
            "spelling.",
        )
    if (keys == "(missing)").any() and column.isna().any():
        yield (
            f"Column {name} holds missing values and the text '(missing)', which show alike but "
            "differ."
        )
    words = pd.to_numeric(texts, errors="coerce").isna().to_numpy()
    if words.any() and (~words).sum() > 1 and counts[~words].sum() >= _MOSTLY * counts.sum():
        yield Message(
            f"Column {name} holds numbers and also ",
            Private(listing(values[words], 3)),
            ", so all its values count as categories. If it is a quantity, correct or empty those "
            "cells.",
        )
    elif maybe_quantity and len(values) > 10 and (not words.any() or _share_a_unit(texts)):
        yield Message(
            f"Column {name} holds numbers as text, such as ",
            Private(show(values.iloc[0])),
            ", so they count as categories. If it is a quantity, make plain numbers of them; if "
            "they are codes, say so with ",
            Parameter("categorical", "[...]"),
            ".",
        )


def _share_a_unit(texts: pd.Series) -> bool:
    if not re.match(_WITH_UNIT, texts.iloc[0]):
        return False
    units = texts.str.extract(_WITH_UNIT).fillna("").sum(axis=1)
    return bool(units.iloc[0] and (units == units.iloc[0]).mean() >= _MOSTLY)


def _is_id(column: pd.Series, sample: pd.Series) -> bool:
    """Whether no value repeats, and the values are text, a running number or named like an id."""
    if len(column) < _LEAST_ROWS or column.dtype.kind not in "OUiu" or not sample.is_unique:
        return False
    if not column.is_unique or column.isna().any():
        return False
    if column.dtype.kind in "OU" or _ID.fullmatch(str(column.name)):
        return True
    return int(column.max()) - int(column.min()) == len(column) - 1


def _leaked_share(values: pd.Series, labels: NDArray[np.intp]) -> float:
    """The share of labels that one column predicts, if that is suspiciously high; else 0.

    It is, if it removes 90% of the errors of always guessing the commonest label.
    """
    rows, kinds = len(labels), labels.max(initial=0) + 1
    guess_errors = rows - np.bincount(labels, minlength=1).max()
    if rows < _LEAST_ROWS or guess_errors < 10 or kinds > _MOST_LABELS:
        return 0
    ordered = is_numeric(values)
    codes, distinct = pd.factorize(as_numbers(values) if ordered else values, sort=ordered)
    cells = np.bincount((codes + 1) * kinds + labels, minlength=(len(distinct) + 1) * kinds)
    table, right = cells.reshape(-1, kinds), 0
    if 5 * len(distinct) <= rows:  # a label for each value, unless values are too rare to tell
        right = table.max(axis=1).sum()
    if ordered:  # one label up to a cut, and one above it
        below = table.cumsum(axis=0)
        right = max(right, (below.max(axis=1) + (below[-1] - below).max(axis=1)).max())
    return float(right / rows) if rows - right <= (1 - _MOSTLY) * guess_errors else 0
