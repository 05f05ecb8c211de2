"""A scikit-learn tree's leaves, as boxes over the levels of the user's columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.models.structure.forms import (
    Floats,
    Mask,
    Positions,
    Unreadable,
    first_levels,
    kinds_of,
)
from fairbench.models.structure.inputs import Inputs

MOST_CELLS = 2**28  # leaves times kinds


def leaf_boxes(tree: Any, inputs: Inputs) -> tuple[list[Positions], list[Mask], Positions]:
    """The `kinds` and `allowed` of a fitted `tree_`, and the node of each box.

    Leaves that no combination of levels reaches are left out.
    """
    feature, threshold, gaps_left = tree.feature, tree.threshold, tree.missing_go_to_left
    # The tree rounds its inputs to float32, and compares them with float64 thresholds.
    values = {
        number: inputs.values(number).astype(np.float32).astype(float)
        for number in np.unique(feature[feature >= 0]).tolist()
    }

    def side(number: int) -> NDArray[np.intp]:
        passed = np.searchsorted(np.unique(threshold[feature == number]), values[number])
        return np.where(np.isnan(values[number]), -1, passed)

    kinds = [
        kinds_of([side(number) for number in own.tolist() if number in values], block.shape[0])
        for own, block in zip(inputs.owned, inputs.blocks, strict=True)
    ]
    examples = [first_levels(own) for own in kinds]
    if tree.n_leaves * sum(map(len, examples)) > MOST_CELLS:
        raise Unreadable(f"its {tree.n_leaves:,} leaves are too many to hold as boxes")
    values = {n: own[examples[inputs.features[n].column]] for n, own in values.items()}

    left, right = tree.children_left.tolist(), tree.children_right.tolist()
    leaves: list[int] = []
    boxes: list[Sequence[Mask]] = []
    pending = [(0, [np.ones(len(own), dtype=bool) for own in examples])]
    while pending:
        node, box = pending.pop()
        if left[node] < 0:
            leaves.append(node)
            boxes.append(box)
            continue
        own, column = values[feature[node]], inputs.features[feature[node]].column
        goes_left = ~(own > threshold[node]) if gaps_left[node] else own <= threshold[node]
        for child, goes in ((right[node], ~goes_left), (left[node], goes_left)):
            if (narrowed := box[column] & goes).any():
                pending.append((child, [*box[:column], narrowed, *box[column + 1 :]]))
    return kinds, [np.array(sides) for sides in zip(*boxes, strict=True)], np.array(leaves)


def switch_points(thresholds: Floats) -> Floats:
    """The real numbers past which an input, once rounded to float32, exceeds each threshold."""
    nearest = thresholds[np.isfinite(thresholds)].astype(np.float32)
    above = nearest > thresholds[np.isfinite(thresholds)]
    last = np.where(above, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    return np.asarray(last.astype(float) / 2 + np.nextafter(last, np.float32(np.inf)) / 2)
