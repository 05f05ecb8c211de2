"""Training the user's model again: on other rows, with weights, or without some columns.

- Weights go to the final step, through nested Pipelines. If that takes none, rows are resampled.
- A `random_state` of None becomes the seed. A `GridSearchCV` is refitted with the settings that it
  chose, a booster that stopped early with its rounds, and LightGBM with its `categorical_feature`.
- A `Model`'s threshold and classes are kept, and so is a `FixedThresholdClassifier`'s threshold.
- A dropped column is taken out of the steps. Where a step or a setting may count on its place, as
  `monotonic_cst` does, first steps hold it constant instead.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Message, Parameter, Private
from fairbench.core.threads import one_blas_thread
from fairbench.mitigation.narrowing import (
    behind_constants,
    behind_selection,
    narrowed,
    selects_columns,
)
from fairbench.mitigation.repaired import Masked, Wrapper, with_constants
from fairbench.mitigation.rows import Floats, labels_of, resampled
from fairbench.models.adapter import Model
from fairbench.models.backends import Estimator
from fairbench.models.estimators import mark_trained, method_owner
from fairbench.models.lineage import stock_name, unwrap
from fairbench.models.structure import Parts
from fairbench.tables.dataset import Dataset

Refit = Callable[[Any, Any, Floats], Any]
REFIT = Parameter("refit", python="refit=lambda X, y, sample_weight: ...")


@dataclass(frozen=True, eq=False)
class Learner:
    """How to train a model like the original.

    Attributes:
        original: the fitted model, whose columns, threshold and class names every refit keeps.
        estimator: its unfitted copy; None if `refit`, the user's own training, takes its place.
        hidden: the columns to do without, as one row of values that can stand in for them.
    """

    original: Model
    estimator: Any = None
    refit: Refit | None = None
    hidden: pd.DataFrame | None = None

    @classmethod
    def of(cls, model: Model, seed: int, refit: Refit | None = None) -> Self | None:
        """The learner behind a model, or None if it cannot be refitted."""
        model = _innermost(model)
        if refit is not None:
            return cls(model, refit=refit)
        estimator = unfitted(model.model, seed)
        if estimator is None or not isinstance(model.backend, Estimator):
            return None
        return cls(model, estimator)

    def without(self, constants: pd.DataFrame) -> Self:
        """The learner that also does without the columns of `constants`."""
        row = pd.concat([self.hidden, constants], axis=1)
        known = row.columns.isin(self.original.columns) & ~row.columns.duplicated()
        return replace(self, hidden=row.loc[:, known])

    @property
    def columns(self) -> list[Any]:
        """What its models are given."""
        hidden = () if self.hidden is None else self.hidden.columns
        return [name for name in self.original.columns if name not in hidden]

    @property
    def takes_weights(self) -> bool:
        return self.refit is not None or self._final_argument("sample_weight") is not None

    @property
    def is_ours(self) -> bool:
        """Whether `fb.train` made the original, which gives `fit` nothing but rows and labels."""
        classifier = unwrap(self.original.model)[1]
        return self.refit is None and hasattr(classifier, "trained_by_fairbench")

    def fit(self, data: Dataset, weights: Floats | None, seed: int) -> Model:
        """A new model. Where the estimator takes no weights, the rows are resampled by them."""
        features = self._as_fitted(data.features[self.original.columns])
        labels, kept = self._estimator_labels(labels_of(data)), self.columns
        if weights is not None and not self.takes_weights:
            rows = resampled(data, weights, np.random.default_rng(seed))
            features, labels, weights = features.take(rows), labels[rows], None
        features = features.reset_index(drop=True)

        def trained(estimator: Any, frame: pd.DataFrame) -> Any:
            return self._trained(estimator, frame, labels, weights)

        if kept == self.original.columns:
            return self._selecting(trained(self.estimator, features), features, data)
        estimator = None
        if self.refit is None and not self._original_arguments():
            estimator = narrowed(self.estimator, self.original, kept, data)
        if self.refit is not None or estimator is not None:
            with suppress(InputError):  # some setting counts on the columns, as categories= does
                return self._selecting(trained(estimator, features[kept]), features[kept], data)
        # Steps may name a hidden column or count positions, so it stays, as a constant.
        assert self.hidden is not None
        constants = self._as_fitted(self.hidden)
        model = trained(self.estimator, with_constants(features, constants))
        if self._fits_in_pipeline(model):
            blanked = behind_constants(model, features[:2], constants, array=self._array)
            return self._adapted(blanked, kept, data)
        whole = self._adapted(model, self.original.columns, data)
        return Masked(whole, self.hidden, data).as_model(data)

    @property
    def _array(self) -> bool:
        return isinstance(self.original.backend, Estimator) and self.original.backend.takes_array

    def _as_fitted(self, frame: pd.DataFrame) -> pd.DataFrame:
        backend = self.original.backend
        return backend.as_fitted(frame) if isinstance(backend, Estimator) else frame

    def _trained(
        self, estimator: Any, frame: pd.DataFrame, labels: Any, weights: Floats | None
    ) -> Any:
        inputs = frame.to_numpy() if self._array else frame.copy()
        if self.refit is not None:
            weights = np.ones(len(labels)) if weights is None else weights
            return _by_the_user(self.refit, inputs, labels.copy(), weights.copy())
        arguments = self._original_arguments()
        if weights is not None and (name := self._final_argument("sample_weight")):
            arguments[name] = weights
        model = fitted(estimator, inputs, labels, **arguments)
        parts = Parts.of(self.original)
        if self.is_ours:  # a clone lacks the mark
            mark_trained(unwrap(model)[1])
        if parts.thresholder is not None and (cut := parts.threshold()) is not None:
            return at_threshold(model, cut.value, model.classes_[cut.positive], raw=cut.raw)
        return model

    def _selecting(self, model: Any, features: pd.DataFrame, data: Dataset) -> Model:
        """The model of `features`. After `without`, it picks them from the table by itself."""
        columns = features.columns.tolist()
        takes_table = selects_columns(model) or features.columns.equals(data.features.columns)
        is_needed = self.hidden is not None and (self._array or not takes_table)
        if is_needed and self._fits_in_pipeline(model):
            model = behind_selection(model, features[:2], array=self._array)
        return self._adapted(model, columns, data)

    def _fits_in_pipeline(self, model: Any) -> bool:
        """Steps in front find columns by name, and would hide from `Model` what has to be cast."""
        casts = getattr(self.original.backend, "casts", {}).keys() & set(self.columns)
        named = all(isinstance(name, str) for name in self.original.columns)
        return hasattr(model, "__sklearn_tags__") and named and not casts

    def _adapted(self, model: Any, columns: list[Any], data: Dataset) -> Model:
        original = self.original
        return Model(
            model,
            data,
            classes=original.stated_classes,
            threshold=original.threshold,
            pos_label=original.pos_label,
            columns=columns,
            missing=original.backend.missing,
        )

    def _final_argument(self, argument: str) -> str | None:
        from sklearn.utils.validation import has_fit_parameter

        path, final = "", self.estimator
        while method_owner(final, "fit") == "sklearn:Pipeline.fit":
            name, final = final.steps[-1]
            path += f"{name}__"
        return f"{path}{argument}" if has_fit_parameter(final, argument) else None

    def _original_arguments(self) -> dict[str, Any]:
        """What `fit` was told of the columns, as far as the fitted model records it."""
        booster = getattr(unwrap(self.original.model)[1], "booster_", None)
        categorical = getattr(booster, "params", {}).get("categorical_column")  # LightGBM's
        name = self._final_argument("categorical_feature")
        return {name: categorical} if name and categorical else {}

    def _estimator_labels(self, labels: Any) -> Any:
        """The table's labels as the estimator names them, where `classes=` renames them."""
        stated, classes = self.original.stated_classes, self.original.backend.classes
        if stated is None:
            return labels
        positions = pd.Index(list(stated)).get_indexer(labels)
        if (positions < 0).any():
            raise InputError(
                "The table has a label that is not in ", Parameter("classes"), ". Add it."
            )
        return positions if classes is None else classes.take(positions)


def is_cut_regressor(model: Model, data: Dataset) -> bool:
    """Whether it predicts amounts, which its threshold has cut to 0 and 1 in the table's target."""
    model = _innermost(model)
    is_cut = model.threshold is not None and model.threshold == data.target_threshold
    return is_cut and model.backend.classes is None


def _innermost(model: Model) -> Model:
    return _innermost(model.model.base) if isinstance(model.model, Wrapper) else model


def at_threshold(model: Any, threshold: float, label: Any, *, raw: bool) -> Any:
    """A fitted model that decides `label` from that probability, or decision value if `raw`."""
    from sklearn.model_selection import FixedThresholdClassifier

    label = label.item() if isinstance(label, np.generic) else label
    method = "decision_function" if raw else "predict_proba"
    decider = FixedThresholdClassifier(
        model, threshold=threshold, pos_label=label, response_method=method
    )
    decider.estimator_ = model  # its own `fit` would train the model again
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(model, name):
            setattr(decider, name, getattr(model, name))
    return decider


def unfitted(estimator: Any, seed: int) -> Any:
    """A copy to fit, with `seed` for each `random_state` of None; None if it cannot be cloned."""
    from sklearn.base import clone

    if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        return None
    try:
        fresh = clone(_tuned(estimator))
    except (TypeError, RuntimeError):  # its constructor does not follow scikit-learn's rules
        return None
    if stock_name(final_step(fresh)) == "FrozenEstimator":
        return None
    settings = fresh.get_params()
    open_seeds = [name for name in settings if name.rpartition("__")[2] == "random_state"]
    return fresh.set_params(**{name: seed for name in open_seeds if settings[name] is None})


@one_blas_thread()
def fitted(estimator: Any, inputs: Any, labels: Any, **arguments: Any) -> Any:
    """A fitted copy of an estimator."""
    from sklearn import clone, config_context

    fresh = clone(estimator)
    try:
        with config_context(enable_metadata_routing=False):
            fresh.fit(inputs, labels, **arguments)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            _raised("Refitting the model", error),
            "A copy of it must be able to fit(features, labels). Pass your own training as ",
            REFIT,
            ", or use 'group_thresholds', 'mask' or 'offset', which need no refit.",
        ) from error
    return fresh


def final_step(estimator: Any) -> Any:
    """The end of any number of nested Pipelines."""
    return final_step(estimator.steps[-1][1]) if hasattr(estimator, "steps") else estimator


def _by_the_user(refit: Refit, inputs: Any, labels: Any, weights: Floats) -> Any:
    advice = "It must take X, y and sample_weight, and return a new fitted model."
    try:
        model = refit(inputs, labels, weights)
    except Exception as error:
        raise InputError(_raised(Parameter("refit", python="refit"), error), advice) from error
    if not (callable(model) or hasattr(model, "predict")):
        what = "None" if model is None else f"a {type(model).__name__}"
        raise InputError(Parameter("refit", python="refit"), f" returned {what}. {advice}")
    # The function may fit one object again and again, or even the original.
    return copy.deepcopy(model)


def _raised(who: str | Parameter, error: Exception) -> Message:
    return Message(who, f" raised {type(error).__name__}: ", Private(str(error).strip()), "\n")


def _tuned(estimator: Any) -> Any:
    """The estimator with the settings that it chose, by a search or by stopping early.

    A wrapper that moves its threshold is taken off, so that weights reach it.
    """
    if hasattr(estimator, "best_estimator_"):
        return _tuned(estimator.best_estimator_)
    if stock_name(estimator) in ("FixedThresholdClassifier", "TunedThresholdClassifierCV"):
        return _tuned(getattr(estimator, "estimator_", estimator.estimator))
    if method_owner(estimator, "fit") == "sklearn:Pipeline.fit":
        *steps, (name, final) = estimator.steps
        if (chosen := _tuned(final)) is not final:
            return type(estimator)([*steps, (name, chosen)])
    # A refit lacks the rows by which a booster stopped. XGBoost counts from 0, LightGBM from 1.
    xgboost_rounds = getattr(estimator, "best_iteration", -1) + 1
    rounds = xgboost_rounds or getattr(estimator, "best_iteration_", 0)
    if rounds and "n_estimators" in (settings := estimator.get_params()):
        stopping = {name: None for name in settings if name.startswith("early_stopping_round")}
        return copy.deepcopy(estimator).set_params(n_estimators=rounds, **stopping)
    return estimator
