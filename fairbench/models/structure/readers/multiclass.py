"""A scikit-learn linear classifier of more than two classes, which are no half-spaces."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fairbench.models.lineage import Unreadable
from fairbench.models.structure.ensembles import PROBABILITY_ERROR, Decision, Ensemble, NodeList
from fairbench.models.structure.forms import (
    MOST_BOXES,
    Boxes,
    Floats,
    Margin,
    Mask,
    WeightedSum,
    first_levels,
)
from fairbench.models.structure.inputs import Inputs, Parts, dense
from fairbench.models.structure.links import Link
from fairbench.models.structure.reader import Columns, Reader
from fairbench.models.structure.readers import linear
from fairbench.models.structure.readers.sums import scored_classes
from fairbench.models.structure.splits import MOST_NODES


def _boxes(parts: Parts, columns: Columns) -> Boxes:
    """One box for each distinct input of the classifier, if those are few."""
    inputs = Inputs.of(parts, columns)
    kinds = [inputs.kinds(position) for position in range(len(columns))]
    sizes = [int(kind_of_level.max()) + 1 for kind_of_level in kinds]
    if math.prod(sizes) > MOST_BOXES:
        raise Unreadable(
            f"it is a linear model of more than two classes, on more than {MOST_BOXES:,} inputs"
        )
    numbers, strides = np.arange(math.prod(sizes)), np.cumprod([1, *sizes[:-1]])
    allowed = [
        (numbers // stride % size)[:, None] == np.arange(size)
        for size, stride in zip(sizes, strides, strict=True)
    ]
    return Boxes(kinds, allowed)


def _ensemble(parts: Parts, columns: Columns) -> Ensemble:
    """For each column and class, a tree that looks up what the column adds to the class's score."""
    classifier, threshold = parts.classifier, parts.threshold()
    if linear.is_libsvm(classifier):
        raise Unreadable("its classes are voted on in pairs")
    if (threshold is not None or parts.model.as_scores) and not _is_softmax(classifier):
        raise Unreadable(linear.NOT_LOGISTIC)
    inputs, weights = Inputs.of(parts, columns), dense(classifier.coef_)
    kinds = [inputs.kinds(position) for position in range(len(columns))]
    lefts: list[Mask] = []
    made, roots = NodeList(), []
    for block, numbers, kind_of_level in zip(inputs.blocks, inputs.owned, kinds, strict=True):
        examples = first_levels(kind_of_level)
        if len(examples) ** 2 > MOST_NODES:
            raise Unreadable("it has more than two classes, and a column has too many levels")
        terms = np.asarray(block @ weights[:, numbers].T.astype(float))[examples]
        roots += [_search_tree(made, values, sum(map(len, lefts))) for values in terms.T]
        lefts.append(np.tri(len(examples) - 1, len(examples), dtype=bool))
    decision: Decision | Link = Decision()
    if parts.model.as_scores:
        eps = float(np.finfo(linear.arithmetic_type(classifier, inputs)).eps)
        decision = Link("softmax", eps, scored_classes(parts, len(weights)))
    elif threshold:
        decision = Decision(threshold.value, threshold.positive, PROBABILITY_ERROR)
    base = np.broadcast_to(classifier.intercept_, len(weights)).astype(float)
    trees = made.nodes, np.array(roots), np.arange(len(roots)) % len(weights)
    labels = parts.model.class_labels(len(weights))
    return Ensemble(kinds, lefts, *trees, base, decision, labels, _error(classifier, inputs))


def _error(classifier: Any, inputs: Inputs) -> float:
    """As `Ensemble.slack`, for a sum over the classifier's inputs in the model's own float type."""
    weights, size = dense(classifier.coef_), float(np.abs(classifier.intercept_).max())
    for block, numbers in zip(inputs.blocks, inputs.owned, strict=True):
        size += float((abs(block) @ abs(weights[:, numbers].T)).max())
    if not math.isfinite(size):
        raise Unreadable(linear.NOT_FINITE)
    eps = float(np.finfo(linear.arithmetic_type(classifier, inputs)).eps)
    return float(4 * (weights.shape[1] + 8) * eps * (size + 1))


def _margins(parts: Parts, columns: Columns) -> Iterator[Margin]:
    """Twins get two classes only if the margin between those two changes its sign."""
    classifier = parts.classifier
    if parts.model.as_scores:
        raise Unreadable("its score is that of some of more than two classes")
    if parts.threshold() is not None:
        raise Unreadable("it has a threshold on one of more than two classes")
    inputs, weights = Inputs.of(parts, columns), dense(classifier.coef_).astype(float)
    base = np.broadcast_to(classifier.intercept_, len(weights)).astype(float)
    labels, slack = parts.model.class_labels(len(weights)), 2 * _error(classifier, inputs)

    def margin(first: int, second: int) -> Margin:
        lead = weights[second] - weights[first]
        pairs = zip(inputs.blocks, inputs.owned, strict=True)
        terms = [np.asarray(block @ lead[numbers]) for block, numbers in pairs]
        total = WeightedSum(terms, base[second] - base[first], slack, labels[[first, second]])
        return Margin(total, [inputs.swings(position, lead) for position in range(len(columns))])

    def always_leads(margin: Margin) -> bool:
        total, swings = margin
        least = [
            np.append(terms, (terms[1:] + terms[:-1] - swing) / 2).min()
            for terms, swing in zip(total.terms, swings, strict=True)
        ]
        return bool(total.offset + sum(least) > 2 * total.slack)

    classes = range(len(weights))
    possible = [n for n in classes if not any(always_leads(margin(n, other)) for other in classes)]
    return itertools.starmap(margin, itertools.combinations(possible, 2))


def _search_tree(made: NodeList, values: Floats, first_test: int) -> int:
    """The root of a tree with these leaves. Test `first_test` + i sends leaves up to i left."""
    if len(values) == 1:
        return made.leaf(values[0])
    half = len(values) // 2
    left = _search_tree(made, values[:half], first_test)
    right = _search_tree(made, values[half:], first_test + half)
    return made.split(first_test + half - 1, left, right)


def _is_softmax(classifier: Any) -> bool:
    """Before scikit-learn 1.8, a logistic regression could also fit each class against the rest."""
    if not type(classifier).__name__.startswith("LogisticRegression"):
        return False
    return classifier.solver != "liblinear" and getattr(classifier, "multi_class", None) != "ovr"


def _refuse_continuous(parts: Parts, columns: Columns, position: int) -> Any:
    raise Unreadable("it is a linear model of more than two classes")


READER = Reader(
    "linear model",
    recognizes=lambda parts: linear.linear_classes(parts) > 2,
    forms={Boxes: _boxes, Ensemble: _ensemble},
    used=linear.with_a_weight,
    along=_refuse_continuous,
    margins=_margins,
)
