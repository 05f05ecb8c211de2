"""A model taken apart: its final classifier, and that classifier's inputs level by level."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.models.adapter import Model
from fairbench.models.backends import Estimator, method_owner
from fairbench.models.structure.forms import Unreadable
from fairbench.models.structure.rules import Rules
from fairbench.models.structure.steps import Feature, Features, trace
from fairbench.tables.columns import Column, decode

Form = Literal["tree", "forest", "boosting", "histogram", "linear", "rules"]

LINEAR = ("sklearn:LinearClassifierMixin.predict", "sklearn:_RidgeClassifierMixin.predict")

_BATCH_CELLS = 2**22
_ENSEMBLES: dict[str, Form] = {
    "RandomForestClassifier": "forest",
    "ExtraTreesClassifier": "forest",
    "GradientBoostingClassifier": "boosting",
    "HistGradientBoostingClassifier": "histogram",
}
_THRESHOLDED = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")


class Threshold(NamedTuple):
    """The class at position `positive` is decided from a score of `value`.

    The score is the decision value if `raw`, and otherwise the probability.
    """

    value: Any
    positive: int
    raw: bool


@dataclass(frozen=True, eq=False)
class Parts:
    """An estimator without its Pipelines and wrappers.

    Attributes:
        steps: the transformers, in their order.
        classifier: what decides on their output.
        thresholder: the scikit-learn wrapper that moves the classifier's threshold, if any.
    """

    model: Model
    steps: Sequence[Any]
    classifier: Any
    thresholder: Any = None

    @classmethod
    def of(cls, model: Model) -> Self:
        """Raises `Unreadable` for a function or a torch module."""
        if not isinstance(model.backend, Estimator):
            raise Unreadable("it is a function or a network, and no tree, linear model or Rules")
        steps: list[Any] = []
        inner, thresholder = model.model, None
        while type(inner).__module__.startswith("sklearn."):
            name = type(inner).__name__
            if name == "Pipeline":
                steps += [step for _, step in inner.steps[:-1] if step not in (None, "passthrough")]
                inner = inner.steps[-1][1]
            elif name.endswith("SearchCV"):
                inner = inner.best_estimator_
            elif name == "FrozenEstimator":
                inner = inner.estimator
            elif name in _THRESHOLDED and thresholder is None:
                thresholder, inner = inner, getattr(inner, "estimator_", inner.estimator)
            else:
                break
        return cls(model, steps, inner, thresholder)

    @property
    def form(self) -> Form | None:
        """What the classifier is, if that can be read. A subclass may override anything."""
        kind, predict = type(self.classifier), method_owner(self.classifier, "predict")
        if kind is Rules and not self.steps:
            return "rules"
        if not kind.__module__.startswith("sklearn."):
            return None
        if predict == "sklearn:BaseDecisionTree.predict":
            return "tree"
        if predict == "sklearn:BaseSVC.predict" and self.classifier.kernel == "linear":
            return "linear"
        return "linear" if predict in LINEAR else _ENSEMBLES.get(kind.__name__)

    def threshold(self) -> Threshold | None:
        """The threshold of `fb.Model` or of the wrapper; None where the classifier decides."""
        model, classifier, wrapper = self.model, self.classifier, self.thresholder
        if model.threshold is not None:
            classes = model.class_labels(len(classifier.classes_)).tolist()
            return Threshold(model.threshold, classes.index(model.pos_label), False)
        if wrapper is None:
            return None
        value = getattr(wrapper, "best_threshold_", getattr(wrapper, "threshold", None))
        label = wrapper._get_curve_scorer()._get_pos_label() if hasattr(wrapper, "cv") else None
        label = getattr(wrapper, "pos_label", label)
        positive = 1 if label is None else classifier.classes_.tolist().index(label)
        raw = wrapper.response_method == "decision_function"
        raw = raw or not hasattr(classifier, "predict_proba")
        return Threshold((0.0 if raw else 0.5) if isinstance(value, str) else value, positive, raw)

    def features(self, columns: Sequence[Column]) -> Features:
        """The classifier's inputs, each traced to one of `columns`. Raises `Unreadable`."""
        names, first = self.model.columns, [*self.steps, self.classifier][0]
        if list(getattr(first, "feature_names_in_", names)) != names:  # lineage goes by position
            raise Unreadable("it was fitted on other columns, or on these in another order")
        owner = {part: place for place, column in enumerate(columns) for part in column.parts}
        features: Features = [Feature(owner[name]) for name in names]
        for step in self.steps:
            features = trace(step, features)
        return features

    def transform(self, frame: pd.DataFrame) -> Any:
        """The classifier's inputs for some rows, as a dense or a sparse array.

        Dense ones are float32 where a classifier with float32 weights would compute in that.
        """
        from scipy import sparse

        assert isinstance(self.model.backend, Estimator)
        values = self.model.backend._input(frame)
        try:
            for step in self.steps:
                values = step.transform(values)
            if sparse.issparse(values):
                return sparse.csc_array(values)
            if isinstance(values, pd.DataFrame):
                return values.to_numpy(dtype=_float_type(values.dtypes), na_value=np.nan)
            values = np.asarray(values)
            return values.astype(_float_type([values.dtype]), copy=False)
        except (ValueError, TypeError) as error:
            raise Unreadable(f"its steps refuse one of the columns' values ({error})") from error


@dataclass(frozen=True, eq=False)
class Inputs:
    """The value of each of a classifier's inputs, at each level of the column it comes from.

    Attributes:
        features: the lineage of each input.
        owned: for each column, the numbers of the inputs that come from it.
        blocks: for each column, their values, shape (levels, its inputs); dense or sparse.
    """

    features: Features
    owned: Sequence[NDArray[np.intp]]
    blocks: Sequence[Any]

    @classmethod
    def of(cls, parts: Parts, columns: Sequence[Column]) -> Self:
        """Run the steps on a frame in which every column runs through its levels."""
        from scipy import sparse

        features = parts.features(columns)
        sources = np.array([feature.column for feature in features], dtype=np.intp)
        owned = [np.flatnonzero(sources == position) for position in range(len(columns))]
        sizes = np.array([len(column.levels) for column in columns])
        pieces: list[list[Any]] = [[] for _ in columns]
        longest, batch = sizes[sources].max(initial=1), max(_BATCH_CELLS // len(features), 256)
        for start in range(0, longest, batch):
            codes = np.minimum(np.arange(start, min(start + batch, longest))[:, None], sizes - 1)
            values = parts.transform(decode(columns, codes, parts.model.columns))
            if values.shape[1] != len(features):
                raise Unreadable("its steps give more or fewer outputs than were traced")
            for own, size, collected in zip(owned, sizes, pieces, strict=True):
                if start < size and len(own):
                    collected.append(values[: size - start][:, own])
        stack = (lambda own: sparse.vstack(own, "csc")) if sparse.issparse(values) else np.vstack
        pairs = zip(pieces, sizes, strict=True)
        return cls(features, owned, [stack(p) if p else np.empty((n, 0)) for p, n in pairs])

    def values(self, number: int) -> NDArray[np.floating]:
        """One input's value at each level of its column."""
        column = self.features[number].column
        own = self.blocks[column][:, [int(np.searchsorted(self.owned[column], number))]]
        return dense(own).ravel()


def dense(values: Any) -> NDArray[np.floating]:
    """A dense or a sparse array as a dense one."""
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values)


def _float_type(dtypes: Iterable[Any]) -> type:
    """NumPy keeps a float32 that meets truth values or short integers."""
    narrow = all(isinstance(own, np.dtype) and np.can_cast(own, np.float32) for own in dtypes)
    return np.float32 if narrow else float
