"""A scikit-learn decision tree, as its leaves' boxes or as its nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbench.models.estimators import method_owner
from fairbench.models.lineage import Features, Unreadable, stock_name
from fairbench.models.structure.ensembles import Decision, Nodes, SingleTree
from fairbench.models.structure.forms import Boxes, Floats, Mask
from fairbench.models.structure.inputs import Inputs, Parts
from fairbench.models.structure.reader import Columns, Reader
from fairbench.models.structure.splits import (
    FittedTree,
    Splits,
    float32_splits,
    over_levels,
    split_on,
)

MOST_CELLS = 2**28  # leaves times kinds


def is_tree(classifier: Any) -> bool:
    """Whether a classifier predicts as a scikit-learn decision tree does."""
    return method_owner(classifier, "predict") == "sklearn:BaseDecisionTree.predict"


def _boxes(parts: Parts, columns: Columns) -> Boxes:
    kinds, lefts, nodes, _ = over_levels(_splits(parts, columns), columns, MOST_CELLS)
    return Boxes(kinds, _leaf_boxes(lefts, nodes)[0])


def _single_tree(parts: Parts, columns: Columns) -> SingleTree:
    kinds, lefts, nodes, roots = over_levels(_splits(parts, columns), columns)
    allowed, leaves = _leaf_boxes(lefts, nodes)
    leaf_labels = parts.labels(columns, *Boxes(kinds, allowed).inputs_to_label())
    nodes.value[leaves], labels = pd.factorize(leaf_labels, sort=parts.model.as_scores)
    adds_to, base = np.zeros(1, dtype=np.intp), np.zeros(1)
    return SingleTree(kinds, lefts, nodes, roots, adds_to, base, Decision(), labels)


def _splits(parts: Parts, columns: Columns) -> Splits:
    tree = parts.classifier.tree_
    unlabeled = FittedTree.of(tree, np.full(tree.node_count, np.nan))
    return float32_splits([unlabeled], Inputs.of(parts, columns))


def _leaf_boxes(lefts: Sequence[Mask], nodes: Nodes) -> tuple[list[Mask], list[int]]:
    """`Boxes.allowed` for the leaves that some combination of levels reaches, and those leaves."""
    count = np.count_nonzero(nodes.test < 0)
    if count * sum(tests.shape[1] for tests in lefts) > MOST_CELLS:
        raise Unreadable(f"its {count:,} leaves are too many to hold as boxes")
    tests = [(column, side) for column, sides in enumerate(lefts) for side in sides]
    test, left, right = nodes.test.tolist(), nodes.left.tolist(), nodes.right.tolist()
    leaves: list[int] = []
    boxes: list[Sequence[Mask]] = []
    pending = [(0, [np.ones(sides.shape[1], dtype=bool) for sides in lefts])]
    while pending:
        node, box = pending.pop()
        if test[node] < 0:
            leaves.append(node)
            boxes.append(box)
            continue
        column, goes_left = tests[test[node]]
        for child, goes in ((right[node], ~goes_left), (left[node], goes_left)):
            if (narrowed := box[column] & goes).any():
                pending.append((child, [*box[:column], narrowed, *box[column + 1 :]]))
    return [np.array(sides) for sides in zip(*boxes, strict=True)], leaves


def _used(parts: Parts, columns: Columns) -> Features:
    features = parts.features(columns)
    return [features[number] for number in split_on([parts.classifier.tree_])]


def _along(parts: Parts, columns: Columns, position: int) -> Features:
    tree, features = parts.classifier.tree_, parts.features(columns)
    return [
        features[number].cut(_switch_points(tree.threshold[tree.feature == number]))
        for number in split_on([tree])
        if features[number].column == position
    ]


def _switch_points(thresholds: Floats) -> Floats:
    """The real numbers past which an input, once rounded to float32, exceeds each threshold."""
    finite = thresholds[np.isfinite(thresholds)]
    nearest = finite.astype(np.float32)
    last_left = np.where(nearest > finite, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    first_right = np.nextafter(last_left, np.float32(np.inf))
    return np.asarray(last_left.astype(float) / 2 + first_right / 2)


READER = Reader(
    "single tree",
    recognizes=lambda parts: bool(stock_name(parts.classifier)) and is_tree(parts.classifier),
    forms={Boxes: _boxes, SingleTree: _single_tree},
    used=_used,
    along=_along,
    ranks=lambda parts, columns: _splits(parts, columns).ranks(),
)
