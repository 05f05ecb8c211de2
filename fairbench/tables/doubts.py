"""Signs that a table does not say what its author meant. Every result repeats them."""

from collections.abc import Iterator

import pandas as pd

from fairbench.core.errors import listing, show

_MOSTLY = 0.9
_MOST_VALUES = 10_000  # of one column that are looked at


def doubts(frame: pd.DataFrame) -> Iterator[str]:
    """A sentence for each column of text that looks mistyped."""
    for name, column in frame.items():
        if column.dtype.kind != "O":
            continue
        counts = column.value_counts().iloc[:_MOST_VALUES]
        counts = counts[[isinstance(value, str) and n > 0 for value, n in counts.items()]]
        if len(counts) < 2:
            continue
        values = pd.Series(list(counts.index), dtype=object)
        folded = values.str.normalize("NFKC").str.casefold().str.strip().str.rstrip(".")
        if folded.duplicated().any():
            alike = values[folded == folded[folded.duplicated()].iloc[0]]
            yield (
                f"Column {show(name)} holds {listing(alike)}, which count as different values. "
                "If they mean the same, give them one spelling."
            )
        words = pd.to_numeric(values, errors="coerce").isna().to_numpy()
        if words.any() and (~words).sum() > 1 and counts[~words].sum() >= _MOSTLY * counts.sum():
            yield (
                f"Column {show(name)} holds numbers and also {listing(values[words], 3)}, so all "
                "its values count as categories. If it is a quantity, correct or empty those cells."
            )
