"""A model taken apart: its final classifier, and that classifier's inputs level by level."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.messages import Private
from fairbench.models.adapter import Model
from fairbench.models.backends import Estimator
from fairbench.models.backends.numeric import Numeric
from fairbench.models.backends.regressor import Regressor
from fairbench.models.estimators import package_of
from fairbench.models.lineage import Feature, Features, Unreadable, trace, unwrap
from fairbench.models.structure.forms import Floats, Positions, kinds_of
from fairbench.tables.columns import Column, decode

_BATCH_CELLS = 2**22


class Threshold(NamedTuple):
    """The class at position `positive` is decided from a score of `value`.

    The score is the decision value if `raw`, and otherwise the probability.
    """

    value: Any
    positive: int
    raw: bool


@dataclass(frozen=True, eq=False)
class Parts:
    """A model without its Pipelines and wrappers.

    Attributes:
        steps: the transformers, in their order.
        classifier: what decides on their output. A function or a torch module is all classifier.
        thresholder: the scikit-learn wrapper that moves the classifier's threshold, if any.
        taken: what the classifier itself does to the steps' output, column by column.
    """

    model: Model
    steps: Sequence[Any]
    classifier: Any
    thresholder: Any = None
    taken: Callable[[Any], Any] | None = None

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(model, *unwrap(model.model))

    @property
    def estimator(self) -> Estimator:
        """The backend that prepares an estimator's or a Booster's columns."""
        backend = self.model.backend
        backend = backend.owner if isinstance(backend, Regressor) else backend
        assert isinstance(backend, Estimator)
        return backend

    def threshold(self) -> Threshold | None:
        """The threshold of `fb.Model` or of the wrapper; None where the classifier decides."""
        model, classifier, wrapper = self.model, self.classifier, self.thresholder
        if model.threshold is not None:
            classes = list(model.decider.likely_classes(2))  # type: ignore[union-attr]
            return Threshold(model.threshold, classes.index(model.pos_label), False)
        if wrapper is None:
            return None
        value = getattr(wrapper, "best_threshold_", getattr(wrapper, "threshold", None))
        label = getattr(wrapper, "pos_label", None)
        if hasattr(wrapper, "cv"):  # a tuned threshold is on the label that its scorer names
            label = wrapper._get_curve_scorer()._get_pos_label()  # noqa: SLF001
        positive = 1 if label is None else classifier.classes_.tolist().index(label)
        raw = wrapper.response_method == "decision_function"
        raw = raw or not hasattr(classifier, "predict_proba")
        return Threshold((0.0 if raw else 0.5) if isinstance(value, str) else value, positive, raw)

    def features(self, columns: Sequence[Column]) -> Features:
        """The classifier's inputs, each traced to one of `columns`. Raises `Unreadable`."""
        names, first = self.model.columns, [*self.steps, self.classifier][0]
        # Lineage goes by position. So do the boosting libraries, which respell the names.
        by_name = package_of(first) not in ("xgboost", "lightgbm")
        if by_name and list(getattr(first, "feature_names_in_", names)) != names:
            raise Unreadable("it was fitted on other columns, or on these in another order")
        owner = {part: place for place, column in enumerate(columns) for part in column.parts}
        features: Features = [Feature(owner[name]) for name in names]
        for step in self.steps:
            features = trace(step, features)
        return features

    def labels(self, columns: Sequence[Column], codes: NDArray[np.integer]) -> NDArray[Any]:
        """The whole model's label for each input. Raises `Unreadable` if it refuses one."""
        try:
            return self.model.predict(decode(columns, codes, self.model.columns))
        except InputError as error:
            cause = str(error.__cause__ or error).strip().splitlines()[0].rstrip(".")
            raise Unreadable(
                "it refuses some combination of values (", Private(cause), ")"
            ) from error

    def transform(self, frame: pd.DataFrame) -> Any:
        """The classifier's inputs for some rows, as a dense or a sparse array.

        Dense ones are float32 where a classifier with float32 weights would compute in that.
        """
        from scipy import sparse

        backend: Any = getattr(self.model.backend, "owner", self.model.backend)
        values = backend.numbers(frame) if isinstance(backend, Numeric) else backend.prepared(frame)
        try:
            for step in self.steps:
                values = step.transform(values)
            values = self.taken(values) if self.taken else values
            if sparse.issparse(values):
                return sparse.csc_array(values)
            if isinstance(values, pd.DataFrame):
                return values.to_numpy(dtype=_float_type(values.dtypes), na_value=np.nan)
            values = np.asarray(values)
            return values.astype(_float_type([values.dtype]), copy=False)
        except (ValueError, TypeError) as error:
            cause = Private(str(error))
            raise Unreadable("its steps refuse one of the columns' values (", cause, ")") from error


@dataclass(frozen=True, eq=False)
class Inputs:
    """The value of each of a classifier's inputs, at each level of the column it comes from.

    Attributes:
        features: the lineage of each input.
        owned: for each column, the numbers of the inputs that come from it.
        blocks: for each column, their values, shape (levels, its inputs); dense or sparse.
    """

    features: Features
    owned: Sequence[Positions]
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
            for numbers, size, collected in zip(owned, sizes, pieces, strict=True):
                if start < size and len(numbers):
                    collected.append(values[: size - start][:, numbers])
        stack = partial(sparse.vstack, format="csc") if sparse.issparse(values) else np.vstack
        blocks = [
            stack(collected) if collected else np.empty((size, 0))
            for collected, size in zip(pieces, sizes, strict=True)
        ]
        return cls(features, owned, blocks)

    def values(self, number: int, unstored: float = 0.0) -> NDArray[np.floating]:
        """One input's value at each level of its column; `unstored` where a sparse one has none."""
        column = self.features[number].column
        place = int(np.searchsorted(self.owned[column], number))
        block = self.blocks[column][:, [place]]
        if isinstance(block, np.ndarray) or unstored == 0:
            return dense(block).ravel()
        values = np.full(block.shape[0], unstored)
        values[block.indices] = block.data
        return values

    def swings(self, position: int, weights: Floats) -> Floats:
        """From each level of a column to the next, its inputs' weighted changes, none canceled."""
        block = self.blocks[position].astype(float)
        return np.asarray(abs(block[1:] - block[:-1]) @ abs(weights[self.owned[position]]))

    def kinds(self, position: int) -> Positions:
        """The kinds of a column's levels, where levels of one kind give the same inputs."""
        values = [self.values(number) for number in self.owned[position]]
        return kinds_of(values, self.blocks[position].shape[0])


def dense(values: Any) -> NDArray[np.floating]:
    """A dense or a sparse array as a dense one."""
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values)


def _float_type(dtypes: Iterable[Any]) -> type:
    """NumPy keeps a float32 that meets truth values or short integers."""
    narrow = all(isinstance(each, np.dtype) and np.can_cast(each, np.float32) for each in dtypes)
    return np.float32 if narrow else float
