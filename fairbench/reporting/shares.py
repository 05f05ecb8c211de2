"""Counts and shares as a report's tables and charts show them."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Chart, Mark
from fairbench.core.wording import percent


def count_texts(values: Iterable[Any]) -> list[str]:
    return [f"{value:,}" for value in values]


def interval_texts(lower: Iterable[float], upper: Iterable[float]) -> list[str]:
    ends = zip(map(percent, lower), map(percent, upper), strict=True)
    return [low if low == high else f"{low} to {high}" for low, high in ends]


def share_chart(
    title: str, table: dict[str, Any], marks: list[Mark], values: Any, **options: Any
) -> Chart:
    """A chart of shares, on an axis from 0 to a round number that none of `values` exceeds."""
    top = float(np.fmax.reduce(np.ravel(values), initial=1e-9))
    unit = 10.0 ** math.floor(math.log10(top))
    high = min(next(n * unit for n in (1, 2, 3, 4, 5, 6, 8, 10, 20) if n * unit >= top), 1.0)
    return Chart(title, pd.DataFrame(table), marks, high=high, in_percent=True, **options)
