"""Reading a model as an `Ensemble`, and checking that against the model's own predictions.

Forests and gradient boosting are sums of trees by nature. A single tree, `Rules` and a linear
model of many classes are written as such sums.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fairbench.models.adapter import Model
from fairbench.models.backends import method_owner
from fairbench.models.structure.ensembles import UNSURE, Decision, Ensemble, Nodes
from fairbench.models.structure.forms import (
    Floats,
    Mask,
    Positions,
    Unreadable,
    first_levels,
    kinds_of,
)
from fairbench.models.structure.inputs import Form, Inputs, Parts, dense
from fairbench.models.structure.linear import least_positive
from fairbench.models.structure.probing import (
    check_agreement,
    one_in_each_box,
    own_labels,
    probes_for,
)
from fairbench.models.structure.reading import read_clauses
from fairbench.models.structure.splits import (
    Fitted,
    Splits,
    histogram_splits,
    over_levels,
    plain_splits,
    with_own_encoder,
)
from fairbench.models.structure.trees import leaf_boxes
from fairbench.tables.columns import Column

MOST_NODES = 2**22
_WALKED = 2**20  # trees times inputs at once


def form_of(parts: Parts) -> Form:
    """The classifier's form. Raises `Unreadable` if it has none."""
    if parts.form is None:
        name = type(parts.classifier).__name__
        raise Unreadable(f"{name} is no tree, forest, gradient boosting, linear model or Rules")
    return parts.form


def columns_used(model: Model, columns: Sequence[Column]) -> set[int]:
    """The positions of all columns that the model may depend on, as far as a glance tells."""
    names = set(model.columns)
    given = {place for place, column in enumerate(columns) if names.intersection(column.parts)}
    try:
        parts = Parts.of(model)
        form = parts.form  # even an unknown classifier needs the steps to pass a column on
        parts = with_own_encoder(parts) if form == "histogram" else parts
        features = parts.features(columns)
    except Unreadable:
        return given
    classifier, numbers = parts.classifier, np.arange(len(features))
    if form == "linear" and not hasattr(classifier, "support_vectors_"):
        numbers = np.flatnonzero(np.atleast_2d(dense(classifier.coef_)).any(axis=0))
    elif form == "histogram":
        every = [each.nodes for stage in classifier._predictors for each in stage]
        numbers = np.concatenate([nodes["feature_idx"][nodes["is_leaf"] == 0] for nodes in every])
    elif form in ("tree", "forest") or (form == "boosting" and _starts_level(classifier)):
        numbers = np.concatenate([each.tree_.feature for each in _trees(classifier)])
    used = np.flatnonzero(np.bincount(numbers[numbers >= 0]))
    return {features[number].column for number in used.tolist()}


def read_ensemble(model: Model, columns: Sequence[Column]) -> Ensemble:
    """The model over the levels of `columns`. Raises `Unreadable`, which gives the reason.

    A single tree's leaves hold the positions of their labels, and NaN if no input reaches them.
    """
    parts = Parts.of(model)
    form = form_of(parts)
    ensemble = _READERS[form](parts, columns)
    # Every kind of level occurs, however rare it is.
    firsts = [first_levels(kinds) for kinds in ensemble.kinds]
    each_kind = np.column_stack([np.resize(own, max(map(len, firsts))) for own in firsts])
    probes = np.vstack([probes_for(columns, None), each_kind])
    batch = max(_WALKED // len(ensemble.roots), 1)
    scores = np.hstack(
        [ensemble.scores(probes[s : s + batch]) for s in range(0, len(probes), batch)]
    )
    if form == "tree":
        read = scores[0].astype(np.intp)
    else:
        read = ensemble.decision(scores - ensemble.slack, scores + ensemble.slack)
    differs = ensemble.labels[read] != own_labels(model, columns, probes)
    check_agreement((read != UNSURE) & differs)
    return ensemble


def _trees(classifier: Any) -> list[Any]:
    """The trees of a forest or of boosting, stage by stage, or the one tree."""
    estimators = getattr(classifier, "estimators_", [classifier])
    return list(estimators.ravel() if isinstance(estimators, np.ndarray) else estimators)


def _check_nodes(count: int) -> None:
    if count > MOST_NODES:
        raise Unreadable(f"its {count:,} nodes are more than the limit of {MOST_NODES:,}")


def _tree(parts: Parts, columns: Sequence[Column]) -> Ensemble:
    """Each leaf gets the label that the model gives to an input inside it."""
    tree, inputs = parts.classifier.tree_, Inputs.of(parts, columns)
    kinds, allowed, leaves = leaf_boxes(tree, inputs)
    inside = one_in_each_box(kinds, allowed)
    labels = parts.model.class_labels(len(parts.classifier.classes_))
    values = np.full(tree.node_count, np.nan)
    values[leaves] = (own_labels(parts.model, columns, inside)[:, None] == labels).argmax(axis=1)
    read = over_levels(plain_splits([Fitted.of(tree, values)], inputs), columns)
    return Ensemble(*read, np.zeros(1, dtype=np.intp), np.zeros(1), Decision(), labels)


def _forest(parts: Parts, columns: Sequence[Column]) -> Ensemble:
    """A forest averages its leaves' probabilities. The scores here are their sums."""
    forest, stated = parts.classifier, parts.threshold()
    if forest.n_outputs_ != 1:
        raise Unreadable("it predicts several targets")
    trees, count = [each.tree_ for each in forest.estimators_], len(forest.classes_)
    scored = [1] if count == 2 else list(range(count))
    _check_nodes(len(scored) * sum(tree.node_count for tree in trees))
    fitted = [Fitted.of(tree, tree.value[:, 0, score]) for score in scored for tree in trees]
    # With pure leaves the sums are whole and exact, so a small shift settles every tie.
    pure = all((tree.value[tree.feature < 0] % 1 == 0).all() for tree in fitted)
    n, decision, base = len(trees), Decision(), np.zeros(len(scored))
    if count == 2 and pure:
        shares = np.arange(n + 1) / n
        if stated is None:
            second = shares > shares[::-1]
        else:
            second = shares >= stated.value if stated.positive else shares[::-1] < stated.value
        base[0] = 0.5 - np.count_nonzero(~second)
    elif count == 2:
        cut = 0.5 if stated is None else stated.value if stated.positive else 1 - stated.value
        base[0] = -n * cut
    elif stated is not None:
        decision = Decision(n * stated.value, stated.positive)
    elif pure:
        base = -np.arange(count) / count  # the first class wins a tie
    read = over_levels(plain_splits(fitted, Inputs.of(parts, columns)), columns)
    adds_to = np.repeat(np.arange(len(scored)), n)
    return Ensemble(*read, adds_to, base, decision, parts.model.class_labels(count))


def _starts_level(boosting: Any) -> bool:
    """Whether boosting starts from the same score for every input."""
    start = boosting.init_
    dummy = method_owner(start, "predict_proba") == "sklearn:DummyClassifier.predict_proba"
    return isinstance(start, str) or (dummy and start.strategy != "stratified")


def _boosting(parts: Parts, columns: Sequence[Column]) -> Ensemble:
    boosting = parts.classifier
    if not _starts_level(boosting):
        raise Unreadable("its init estimator may give each input a score of its own")
    trees = [each.tree_ for each in _trees(boosting)]
    _check_nodes(sum(tree.node_count for tree in trees))
    fitted = [Fitted.of(tree, boosting.learning_rate * tree.value[:, 0, 0]) for tree in trees]
    base = boosting._raw_predict_init(np.zeros((1, boosting.n_features_in_), dtype=np.float32))
    return _boosted(parts, columns, plain_splits(fitted, Inputs.of(parts, columns)), base)


def _histogram(parts: Parts, columns: Sequence[Column]) -> Ensemble:
    boosting = parts.classifier
    _check_nodes(sum(len(each.nodes) for stage in boosting._predictors for each in stage))
    splits = histogram_splits(boosting, Inputs.of(with_own_encoder(parts), columns))
    return _boosted(parts, columns, splits, boosting._baseline_prediction)


def _boosted(parts: Parts, columns: Sequence[Column], splits: Splits, start: Floats) -> Ensemble:
    """Each stage has a tree for each class, or a single one for two classes."""
    base, stated, decision = np.ravel(start).astype(float), parts.threshold(), Decision()
    if stated is not None and len(base) > 1:
        decision = Decision(stated.value, stated.positive, softmax=True)
    elif stated is not None:
        threshold, positive, raw = stated

        def second(value: float) -> bool:
            loss = parts.classifier._loss
            scores = (-value, value) if raw else loss.predict_proba(np.array([value]))[0]
            return bool(scores[positive] >= threshold) == bool(positive)

        size = abs(base[0]) + sum(abs(tree.value).max() for tree in splits.trees)
        base = base - least_positive(second, size)
    adds_to = np.arange(len(splits.trees)) % len(base)
    labels = parts.model.class_labels(max(len(base), 2))
    return Ensemble(*over_levels(splits, columns), adds_to, base, decision, labels)


class _Grower:
    """Nodes made one at a time, children first."""

    def __init__(self) -> None:
        self._rows: list[tuple[int, int, int, float]] = []

    def add(self, test: int = -1, left: int = -1, right: int = -1, value: float = 0.0) -> int:
        self._rows.append((test, left, right, value))
        return len(self._rows) - 1

    def halving(self, values: Floats, first_test: int, start: int = 0) -> int:
        """A tree with these leaves, where test `first_test` + i sends kinds up to i left."""
        if len(values) == 1:
            return self.add(value=values[0])
        half = len(values) // 2
        left = self.halving(values[:half], first_test, start)
        right = self.halving(values[half:], first_test, start + half)
        return self.add(first_test + start + half - 1, left, right)

    @property
    def nodes(self) -> Nodes:
        return Nodes(*map(np.array, zip(*self._rows, strict=True)))


def _rules(parts: Parts, columns: Sequence[Column]) -> Ensemble:
    """Each clause is a tree that takes 1 from a score of a half when no column satisfies it."""
    rule, grower, roots = read_clauses(parts.classifier, parts.model, columns), _Grower(), []
    count = len(rule.satisfying[0])
    for clause in range(count):
        node = grower.add(value=-1.0)
        for position, satisfying in enumerate(rule.satisfying):
            if satisfying[clause].any():
                node = grower.add(position * count + clause, grower.add(), node)
        roots.append(node)
    trees = grower.nodes, np.array(roots), np.zeros(count, dtype=np.intp)
    return Ensemble(rule.kinds, rule.satisfying, *trees, np.array([0.5]), Decision(), rule.labels)


def _is_softmax(classifier: Any) -> bool:
    """Before scikit-learn 1.8, a logistic regression could also fit each class against the rest."""
    if not type(classifier).__name__.startswith("LogisticRegression"):
        return False
    return classifier.solver != "liblinear" and getattr(classifier, "multi_class", None) != "ovr"


def _linear(parts: Parts, columns: Sequence[Column]) -> Ensemble:
    """For three or more classes. A tree looks up what one column adds to one class's score."""
    classifier, stated = parts.classifier, parts.threshold()
    if hasattr(classifier, "support_vectors_"):
        raise Unreadable("its classes are voted on in pairs")
    if stated is not None and not _is_softmax(classifier):
        raise Unreadable("its threshold is on probabilities that are not logistic")
    inputs, weights = Inputs.of(parts, columns), dense(classifier.coef_)
    all_kinds: list[Positions] = []
    lefts: list[Mask] = []
    grower, roots, size = _Grower(), [], 0.0
    for block, own in zip(inputs.blocks, inputs.owned, strict=True):
        kinds = kinds_of([inputs.values(number) for number in own], block.shape[0])
        examples = first_levels(kinds)
        if len(examples) ** 2 > MOST_NODES:
            raise Unreadable("it has more than two classes, and a column has too many levels")
        terms = np.asarray(block @ weights[:, own].T.astype(float))[examples]
        size += float((abs(block) @ abs(weights[:, own].T)).max())
        roots += [grower.halving(values, sum(map(len, lefts))) for values in terms.T]
        all_kinds.append(kinds)
        lefts.append(np.tri(len(examples) - 1, len(examples), dtype=bool))
    if not np.isfinite(size):
        raise Unreadable("some value of a column gives it a gap or an infinite input")
    dtypes = (block.dtype for block in inputs.blocks if block.shape[1])
    eps = np.finfo(np.result_type(np.float32, weights.dtype, *dtypes)).eps
    decision = Decision() if stated is None else Decision(stated.value, stated.positive, True)
    base = np.broadcast_to(classifier.intercept_, len(weights)).astype(float)
    trees = grower.nodes, np.array(roots), np.arange(len(roots)) % len(weights)
    slack = 4 * (weights.shape[1] + 8) * float(eps) * (size + abs(base).max() + 1)
    labels = parts.model.class_labels(len(weights))
    return Ensemble(all_kinds, lefts, *trees, base, decision, labels, slack)


_READERS: dict[Form, Callable[[Parts, Sequence[Column]], Ensemble]] = {
    "tree": _tree,
    "forest": _forest,
    "boosting": _boosting,
    "histogram": _histogram,
    "rules": _rules,
    "linear": _linear,
}
