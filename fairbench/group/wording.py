"""The words that the results about groups share."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fairbench.core.wording import series


def decision_words(settings: Mapping[str, Any]) -> str:
    """What a result's rates are of: "favorable decision (yes)", or "decision 1"."""
    labels = series(np.ravel(settings["favorable"]), "or")
    is_assumed = settings.get("assumes_favorable")
    return f"decision {labels}" if is_assumed else f"favorable decision ({labels})"


def points(difference: float, *, signed: bool = True) -> str:
    """A difference between two shares, in percentage points.

    >>> points(0.1234), points(-0.0001), points(0.05, signed=False)
    ('+12.3', '0.0', '5.0')
    """
    if math.isnan(difference):
        return "undefined"
    rounded = round(100 * difference, 1)
    return f"{rounded:{'+' if signed else ''}.1f}" if rounded else "0.0"


def points_span(lower: float, upper: float) -> str:
    """An interval in percentage points; empty if there is none."""
    return "" if math.isnan(lower) else f"{points(lower)} to {points(upper)}"
