"""Models that decide on top of another: their common interface, and the parts that they share.

Users pickle these, so every `Wrapper`, and what it holds, keeps its name and attributes, and
can still be imported from the module that had it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, listing
from fairbench.group.ranking import are_probabilities, margins_of
from fairbench.mitigation.rows import Bools, Floats, is_favorable, labels_of
from fairbench.models.adapter import Model
from fairbench.models.answers import Answer, Labels
from fairbench.models.lineage import kept_positions
from fairbench.tables.columns import as_numbers
from fairbench.tables.dataset import Dataset, favorable_labels


class Wrapper:
    """A repaired model with scikit-learn's `predict` and, where it has scores, `predict_proba`.

    Attributes:
        base: the model underneath, from whose learner a later refit starts.
    """

    def __init__(
        self, base: Model, columns: Iterable[Any], classes: Sequence[Any], *, scored: bool = True
    ) -> None:
        self.base = base
        self.feature_names_in_ = pd.Index(list(dict.fromkeys(columns))).to_numpy(dtype=object)
        self.classes_ = pd.Series(list(classes)).to_numpy()
        self._scored = scored

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base!r})"

    def predict(self, frame: pd.DataFrame) -> Labels:
        """Each row's label. It depends on that row alone."""
        return self._checked(frame, scored=False).labels

    @property
    def predict_proba(self) -> Any:
        """A function from a frame to a score for each row and each of `classes_`."""
        if not self._scored:
            raise AttributeError("The model under this repair gives labels but no scores.")
        return lambda frame: self._checked(frame, scored=True).scores

    def as_model(self, data: Dataset) -> Model:
        """A `Model` that is asked within the limits of `base`, to which it passes every row on."""
        return Model(self, data, **limits_of(self.base))

    def _checked(self, frame: pd.DataFrame, *, scored: bool) -> Answer:
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"The model takes a DataFrame, not a {type(frame).__name__}.")
        if absent := [name for name in self.feature_names_in_ if name not in frame.columns]:
            raise InputError(f"The model needs the columns {listing(absent)}. Add them.")
        if not len(frame):
            return Answer(self.classes_[:0], np.empty((0, len(self.classes_))))
        return self.answer(frame.reset_index(drop=True), scored=scored)

    def answer(self, frame: pd.DataFrame, *, scored: bool) -> Answer:
        raise NotImplementedError


class Masked(Wrapper):
    """A model that is given the same values of some columns for every row."""

    def __init__(self, base: Model, constants: pd.DataFrame, data: Dataset) -> None:
        scored = base.answer(data.features.iloc[:2], scored=True).scores is not None
        classes = base.classes or data.classes
        shown = [name for name in base.columns if name not in constants.columns]
        super().__init__(base, shown, classes, scored=scored)
        self.constants = constants

    def answer(self, frame: pd.DataFrame, *, scored: bool) -> Answer:
        return self.base.answer(with_constants(frame, self.constants), scored=scored)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Gives any model one score from 0 to 1 for the favorable labels together: its *support*.

    Attributes:
        favorable: which of `classes` are favorable.
        prior: for a model without scores, the labels' frequencies, which rank its other labels.
        scale: for scores that are no probabilities, the center and spread of their margins.
    """

    model: Model
    classes: Labels
    favorable: Bools
    prior: Floats | None = None
    scale: tuple[float, float] | None = None

    @classmethod
    def of(cls, model: Model, data: Dataset) -> Self:
        rows = 16 if hasattr(model.model, "predict_proba") else 2048  # enough to show the scale
        scores = model.answer(data.features.iloc[:rows], scored=True).scores
        known = data.classes if scores is None else model.classes
        classes = pd.Series(known).to_numpy()
        favorable = is_favorable(classes, data)
        if favorable.all() or not favorable.any():
            raise InputError(
                f"The model answers {listing(classes)}, and the favorable label is "
                f"{listing(favorable_labels(data))}. This repair needs labels of both kinds."
            )
        if scores is None:
            counts = pd.Series(labels_of(data)).value_counts().reindex(classes, fill_value=0)
            return cls(model, classes, favorable, (counts.to_numpy() + 1.0) / (len(data) + 1))
        if are_probabilities(scores):
            return cls(model, classes, favorable)
        margins = margins_of(scores, favorable)
        margins = margins[np.isfinite(margins)]
        return cls(model, classes, favorable, None, (margins.mean(), margins.std() or 1.0))

    def __call__(self, frame: pd.DataFrame) -> tuple[Floats, Floats]:
        """Each row's support, and each label's share within its side, favorable or unfavorable."""
        from scipy.special import expit, softmax

        if self.prior is not None:
            chosen = self.model.predict(frame)[:, None] == self.classes
            support, weights = chosen[:, self.favorable].any(axis=1) * 1.0, chosen + self.prior / 2
        elif self.scale is not None:
            scores, (center, spread) = self._scores(frame), self.scale
            support = expit((margins_of(scores, self.favorable) - center) / spread)
            weights = softmax(np.nan_to_num(scores / spread), axis=1)
        else:
            weights = self._scores(frame)
            support = weights[:, self.favorable].sum(axis=1)
        shares = weights.astype(float) + 1e-300
        for side in (self.favorable, ~self.favorable):
            shares[:, side] /= shares[:, side].sum(axis=1, keepdims=True)
        return support.astype(float), shares

    def _scores(self, frame: pd.DataFrame) -> Floats:
        if self.model.threshold is None:
            return np.asarray(self.model.scores(frame))
        return np.asarray(self.model.answer(frame, scored=True).scores)  # also for a single score

    def answer(self, favored: Bools, support: Floats, shares: Floats) -> Answer:
        """The likeliest label on the side that was decided, and scores that add up to 1."""
        side = self.favorable == favored[:, None]
        labels = self.classes.take(np.where(side, shares, -1).argmax(axis=1))
        sides = np.where(self.favorable, support[:, None], 1 - support[:, None])
        return Answer(labels, shares * sides)


def limits_of(model: Model) -> dict[str, Any]:
    """How a model may be asked, as those arguments of `Model` that are set."""
    rows = model.max_queries and max(model.max_queries // model.samples, 1)
    limits = {"max_queries": rows, "batch_size": model.batch_size, "random": model.random}
    return {name: value for name, value in limits.items() if value}


def row_draws(frame: pd.DataFrame, seed: int) -> Floats:
    """A number from 0 to under 1 for each row, which stands in for a random draw.

    It is a hash of the seed and the row's values, whatever their types: 3 and 3.0 draw alike.
    """
    mixed = pd.util.hash_array(np.full(len(frame), seed + 1, dtype=np.uint64))
    for _, column in frame.items():
        if column.dtype.kind in "iufbmM":
            hashed = _hash_numbers(as_numbers(column))
        else:
            codes, distinct = pd.factorize(column)
            values = pd.Series(distinct, dtype=object)
            numbers = pd.to_numeric(values, errors="coerce").to_numpy(dtype=float)
            text = pd.util.hash_array(values.map(str).to_numpy(dtype=object))
            hashes = np.where(np.isnan(numbers), text, _hash_numbers(numbers))
            hashed = np.append(hashes, _hash_numbers(np.array([np.nan]))).take(codes)
        mixed = pd.util.hash_array(mixed * np.uint64(1_000_003) + hashed)
    return np.asarray((mixed >> np.uint64(11)) / 2**53)


def _hash_numbers(numbers: Floats) -> NDArray[np.uint64]:
    # NaN has many bit patterns, and zero has two.
    return np.asarray(pd.util.hash_array(np.where(np.isnan(numbers), np.nan, numbers + 0.0)))


def protected_parts(data: Dataset) -> list[Any]:
    """The table columns that hold the protected attributes."""
    return [part for place in data.space.protected for part in data.space.columns[place].parts]


def unprotected(model: Model, data: Dataset) -> list[Any]:
    """The model's columns that hold no protected attribute."""
    hidden = protected_parts(data)
    return [name for name in model.columns if name not in hidden]


def with_constants(frame: pd.DataFrame, constants: pd.DataFrame) -> pd.DataFrame:
    """`frame` with the one row of `constants` in each of its rows."""
    filled = frame.copy(deep=False)
    for name, column in constants.items():
        filled[name] = column.take(np.zeros(len(frame), dtype=np.intp)).set_axis(frame.index)
    return filled


def read_columns(model: Model) -> list[Any]:
    """The model's columns, less those that its steps surely drop."""
    if isinstance(model.model, Wrapper):
        return model.columns
    kept = kept_positions(model.model, len(model.columns))
    return [name for place, name in enumerate(model.columns) if place in kept]
