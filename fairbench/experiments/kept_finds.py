"""A search's result in about a byte for each find and column, since a study keeps hundreds."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.result import plain
from fairbench.individual.search_result import SearchResult

_LABELS = ("labels", "twin_labels")


def packed(result: SearchResult) -> dict[str, Any]:
    """The result without its `details`, in values that a store can hold."""
    inputs = result.inputs
    changed = [column for name, column in result.twins.items() if not column.equals(inputs[name])]
    parts = {
        "inputs": [_coded(column) for _, column in inputs.items()],
        "twins": [_coded(column) for column in changed],
        "labels": [_coded(getattr(result, name)) for name in _LABELS],
    }
    # The index is kept, and a copy, so that no slice holds on to the rows.
    bare: dict[str, Any] = dict.fromkeys(["twins", *_LABELS]) | {"inputs": inputs[[]].copy()}
    settings = result.settings | {"method": plain(result.settings["method"])}
    return parts | {"rest": replace(result, **bare, settings=settings, details={})}


def unpacked(kept: dict[str, Any]) -> SearchResult:
    """The result that was `packed`."""
    rest: SearchResult = kept["rest"]
    columns, changed, labels = (
        [values.take(codes).set_axis(rest.inputs.index) for values, codes in kept[part]]
        for part in ("inputs", "twins", "labels")
    )
    inputs = pd.concat(columns, axis=1)
    twins = inputs.copy()
    for column in changed:
        twins[column.name] = column
    return replace(rest, inputs=inputs, twins=twins, labels=labels[0], twin_labels=labels[1])


def _coded(column: pd.Series) -> tuple[pd.Series, Any]:
    """The distinct values, in their own dtype, and each cell's position among them."""
    codes, _ = pd.factorize(column, use_na_sentinel=False)  # numbered as they first appear
    first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return column.take(first).reset_index(drop=True), codes.astype(np.min_scalar_type(len(first)))
