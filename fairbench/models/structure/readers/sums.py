"""What all sums of trees share: from their sums to a decision, or to the score that is compared."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.models.structure.ensembles import Decision, Ensemble
from fairbench.models.structure.forms import Floats
from fairbench.models.structure.inputs import Parts, Threshold
from fairbench.models.structure.links import Link
from fairbench.models.structure.reader import Columns
from fairbench.models.structure.splits import Splits, over_levels


def summed(
    parts: Parts,
    columns: Columns,
    splits: Splits,
    base: Floats,
    link: Link,
    *,
    adds_to: Any = None,
    scale: float = 1.0,
    error: float = 0.0,
) -> Ensemble:
    """A model whose score is `link` of `scale` times the sum of `base` and a leaf of each tree.

    With a single sum, a classifier's score is the probability of its second class.

    Args:
        adds_to: for each tree, the sum that it adds to. By default they take turns.
        error: how far `base` may be off.
    """
    adds_to = np.arange(len(splits.trees)) % len(base) if adds_to is None else np.array(adds_to)
    kinds, lefts, nodes, roots = over_levels(splits, columns)
    nodes, model = nodes._replace(value=scale * nodes.value), parts.model
    trees = Ensemble(kinds, lefts, nodes, roots, adds_to, scale * base, Decision(), np.empty(0))
    # The model adds in its own float type, and no partial sum exceeds `size`.
    error += link.eps / 2 * (np.bincount(adds_to).max() + 8) * trees.size + link.slack(trees.size)
    if model.as_scores:
        classes = scored_classes(parts, max(len(base), 2)) if link.error else ()
        sign = -1 if link.function == "logistic" and classes == (0,) else 1
        trees = replace(
            trees, nodes=nodes._replace(value=sign * nodes.value), base=sign * trees.base
        )
        return replace(trees, decision=replace(link, classes=classes), error=error)
    threshold = parts.threshold()
    if len(base) > 1:
        labels = model.class_labels(len(base))
        margin = 2 * link.error * len(base)
        rule = Decision(threshold.value, threshold.positive, margin) if threshold else Decision()
        return replace(trees, decision=rule, labels=labels, error=error + margin)
    threshold, labels = of_one_sum(parts, threshold or Threshold(0.5, 1, False))
    if threshold.raw:
        cuts = [scale * (threshold.value if threshold.positive else -threshold.value)] * 2
    else:
        score = threshold.value if threshold.positive else 1 - threshold.value
        cuts = [link.inverse(score + side * link.error) for side in (-1, 1)]
    low, high = np.clip(cuts, -trees.size - 1, trees.size + 1)
    shifted = trees.base - (low + high) / 2
    return replace(trees, base=shifted, labels=labels, error=error + (high - low) / 2)


def of_one_sum(parts: Parts, threshold: Threshold) -> tuple[Threshold, NDArray[Any]]:
    """The threshold, and the labels of a low sum and a high one.

    A lone score is that of the threshold's label, which so becomes the second.
    """
    labels = parts.model.class_labels(2)
    if parts.model.backend.lone_score and not threshold.positive:
        return threshold._replace(positive=1), labels[::-1]
    return threshold, labels


def scored_classes(parts: Parts, count: int) -> tuple[int, ...]:
    """The positions of the classes whose scores are compared; none for a lone score."""
    if (chosen := parts.model.decider.score_classes) is None:
        return ()
    labels = parts.model.class_labels(count).tolist()
    return tuple(position for position, label in enumerate(labels) if label in chosen)
