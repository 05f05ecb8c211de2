"""Numbers and values as they stand in a sentence."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd


def percent(share: float) -> str:
    """A share for reading. One that is not 0 or 1 never rounds to 0% or 100%."""
    if math.isnan(share):
        return "undefined"
    if share in (0, 1):
        return f"{share:.0%}"
    nearest_end = min(abs(share), abs(1 - share))
    decimals = max(1, -math.floor(math.log10(nearest_end * 100)))
    return f"{share:.{decimals}%}"


def plural(count: int, noun: str) -> str:
    """A count with its noun: "1 test", "2,000 tests"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def words(value: Any) -> str:
    """A cell or a group's key for reading, with a missing value spelled the same everywhere."""
    if isinstance(value, tuple):
        # A part with a comma is quoted, so that ("a, b", "c") and ("a", "b, c") read apart.
        parts = [words(part) for part in value]
        return ", ".join(f"“{part}”" if ", " in part and len(parts) > 1 else part for part in parts)
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "(missing)"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def series(values: Iterable[Any], conjunction: str = "and") -> str:
    """Values in a sentence: "a, b and c"."""
    *first, last = (words(value) for value in values)
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def amount(value: float, *, signed: bool = False) -> str:
    """A score for reading: three digits, or the whole number.

    >>> amount(6567.4), amount(0.04567), amount(12.04, signed=True)
    ('6,567', '0.0457', '+12')
    """
    if math.isnan(value):
        return "undefined"
    return format(
        value + 0.0, "+" * bool(signed and value) + (",.0f" if abs(value) >= 100 else ".3g")
    )
