"""Fitting a fresh copy of the user's estimator on other rows or with weights."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.mitigation.repaired import Wrapper
from fairbench.mitigation.rows import Floats, labels_of, resampled
from fairbench.models.adapter import Model
from fairbench.models.backends import Estimator
from fairbench.models.backends.trained import Trained
from fairbench.models.estimators import mark_trained, method_owner
from fairbench.tables.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Learner:
    """An unfitted estimator, and how the original was called.

    Attributes:
        original: the fitted model, whose threshold and class names every refit keeps.
        columns: what the estimator is given; as a bare array if `array`.
    """

    estimator: Any
    original: Model
    columns: list[Any]
    array: bool

    @classmethod
    def of(cls, model: Model, seed: int) -> Self | None:
        """The learner behind a model, or None if it cannot be refitted."""
        while isinstance(model.model, Wrapper):
            model = model.model.base
        estimator = unfitted(model.model, seed)
        if estimator is None or not isinstance(model.backend, Estimator):
            return None
        return cls(estimator, model, model.columns, model.backend.takes_array)

    def given(self, estimator: Any, columns: list[Any]) -> Self:
        """The learner for another estimator, which takes a frame of `columns`."""
        return replace(self, estimator=estimator, columns=columns, array=False)

    @property
    def weight_argument(self) -> str | None:
        """The argument of `fit` that takes weights to the final step, if that step has one."""
        return self._final_argument("sample_weight")

    def _final_argument(self, argument: str) -> str | None:
        from sklearn.utils.validation import has_fit_parameter

        path, final = "", self.estimator
        while method_owner(final, "fit") == "sklearn:Pipeline.fit":
            name, final = final.steps[-1]
            path += f"{name}__"
        return f"{path}{argument}" if has_fit_parameter(final, argument) else None

    def _original_arguments(self) -> dict[str, Any]:
        """What `fit` was told of the columns, as far as the fitted model records it."""
        booster = getattr(_final_step(_tuned(self.original.model)), "booster_", None)
        categorical = getattr(booster, "params", {}).get("categorical_column")  # LightGBM's
        name = self._final_argument("categorical_feature")
        return {name: categorical} if name and categorical else {}

    def fit(self, data: Dataset, weights: Floats | None, seed: int) -> Model:
        """A new model. Where the estimator takes no weights, the rows are resampled by them."""
        features, labels = data.features[self.columns], self._estimator_labels(labels_of(data))
        arguments = self._original_arguments()
        for column, cast in getattr(self.original.backend, "casts", {}).items():
            if cast.categories is not None and column in features:  # an encoder learns them anew
                features[column] = cast(features[column])
        if weights is not None and (name := self.weight_argument):
            arguments[name] = weights
        elif weights is not None:
            rows = resampled(data, weights, np.random.default_rng(seed))
            features, labels = features.take(rows).reset_index(drop=True), labels[rows]
        inputs = features.to_numpy() if self.array else features
        original, estimator = self.original, fitted(self.estimator, inputs, labels, **arguments)
        if isinstance(original.backend, Trained):  # a clone lacks the mark
            mark_trained(_final_step(estimator))
        return Model(
            estimator,
            data,
            classes=original.stated_classes,
            threshold=original.threshold,
            pos_label=original.pos_label,
            columns=self.columns if self.array else None,
        )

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


def unfitted(estimator: Any, seed: int) -> Any:
    """A copy to fit, with `seed` for each `random_state` of None; None if it cannot be cloned."""
    from sklearn.base import clone

    if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        return None
    try:
        fresh = clone(_tuned(estimator))
    except (TypeError, RuntimeError):  # its constructor does not follow scikit-learn's rules
        return None
    if type(_final_step(fresh)).__name__ == "FrozenEstimator":
        return None
    settings = fresh.get_params()
    open_seeds = [name for name in settings if name.rpartition("__")[2] == "random_state"]
    return fresh.set_params(**{name: seed for name in open_seeds if settings[name] is None})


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
            f"Refitting the model raised {type(error).__name__}: {str(error).strip()}\nA copy of "
            "it must be able to fit(features, labels). The repairs 'group_thresholds', 'mask' and "
            "'offset' need no refit."
        ) from error
    return fresh


def _final_step(estimator: Any) -> Any:
    return _final_step(estimator.steps[-1][1]) if hasattr(estimator, "steps") else estimator


def _tuned(estimator: Any) -> Any:
    """The estimator with the settings that it chose: by a search, or by stopping early."""
    if hasattr(estimator, "best_estimator_"):
        return _tuned(estimator.best_estimator_)
    if method_owner(estimator, "fit") == "sklearn:Pipeline.fit":
        *steps, (name, final) = estimator.steps
        if (chosen := _tuned(final)) is not final:
            return type(estimator)([*steps, (name, chosen)])
    # A refit lacks the rows by which a booster stopped. XGBoost counts from 0, LightGBM from 1.
    rounds = getattr(estimator, "best_iteration", -1) + 1 or getattr(
        estimator, "best_iteration_", 0
    )
    if rounds and "n_estimators" in (settings := estimator.get_params()):
        stopping = {name: None for name in settings if name.startswith("early_stopping_round")}
        return copy.deepcopy(estimator).set_params(n_estimators=rounds, **stopping)
    return estimator
