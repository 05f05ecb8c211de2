"""A scikit-learn estimator or Pipeline on a table, or anything else with `predict`."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Parameter, bare
from fairbench.models.answers import squashed
from fairbench.models.backends.base import (
    COLUMNS,
    COPY_ON_WRITE,
    Backend,
    Output,
    Stated,
    read_output,
)
from fairbench.models.estimators import (
    ESTIMATOR_LIBRARIES,
    column_keeper,
    derives_from,
    is_logistic,
    is_multilabel_network,
    method_owner,
    package_of,
    parts_of,
)
from fairbench.models.fitted_values import Cast, fitted_values
from fairbench.tables.dataset import Dataset

# The `predict` methods whose label is known to follow from one scoring call, so that one query
# gives both. Any other may decide otherwise than its scores suggest (a tuned threshold, an SVC's
# calibrated probabilities), and is asked for each separately.
_HIGHEST_PROBABILITY = {
    "sklearn:BaseDecisionTree.predict",
    "sklearn:ForestClassifier.predict",
    "sklearn:MLPClassifier.predict",
    "fairbench:NetworkClassifier.predict",
}
_SIGN_OF_DECISION = {  # for two classes: how the decision function is compared with 0
    "sklearn:LinearClassifierMixin.predict": np.greater,
    "sklearn:HistGradientBoostingClassifier.predict": np.greater,
    "sklearn:GradientBoostingClassifier.predict": np.greater_equal,
    "sklearn:BaseSVC.predict": np.greater_equal,
}


class Estimator(Backend):
    """It is given the columns that it was fitted on, in their order.

    Attributes:
        takes_array: whether it was fitted on a bare array, and so is given one.
        casts: for the columns that the table writes otherwise than it was fitted on them.
    """

    def __init__(self, model: Any, features: pd.Index) -> None:
        super().__init__(model, features)
        final = model
        while method_owner(final, "predict") == "sklearn:Pipeline.predict":
            final = final[-1]
        self.name = type(final).__name__ + ("" if final is model else " in a Pipeline")
        _check_fitted(final)
        self.columns, self.by_position = self._fitted_columns(features)
        self.takes_array = self.by_position and all(isinstance(name, str) for name in features)
        self.casts: dict[Hashable, Cast] = {}
        # A step with copy=False writes into its input, even into a view that is read-only.
        self._overwrites = any(getattr(part, "copy", 0) is False for part in parts_of(model))
        if (classes := getattr(model, "classes_", None)) is not None:
            if any(map(np.ndim, classes)):  # the classes of each output
                raise self._several_outputs()
            self.classes = np.asarray(classes)
        scorers = (name for name in ("predict_proba", "decision_function") if hasattr(model, name))
        self._scorer = next(scorers, "")
        self.from_logits = self._scorer == "decision_function"
        self._sign: np.ufunc | None = None
        self.lone_score = not self._scorer and self.classes is None
        if self._scorer:
            self.passes = 2
            self._look_for_one_pass(final)

    @staticmethod
    def accepts(model: Any) -> bool:
        return hasattr(model, "predict")

    def adapt(self, data: Dataset, stated: Stated) -> None:
        super().adapt(data, stated)
        if derives_from(self.model, "fairbench", "Rules"):
            self.model.check_values(data)
        self.casts, self.notes = fitted_values(self.model, self.columns.tolist(), data)

    def labels(self, batch: pd.DataFrame) -> Output:
        labels, scores, *_ = read_output(self._ask("predict", batch), batch)
        if scores is not None and self.classes is not None:
            is_one_hot = (scores.sum(axis=1) == 1).all()
            if np.isin(scores, [0, 1]).all() and not is_one_hot:
                raise self._several_outputs()
        if not self._scorer:  # such a `predict` may itself give scores
            self.passes = 0 if scores is None else 1
        return Output(labels, scores)

    def scores(self, batch: pd.DataFrame) -> Output:
        if not self._scorer:
            return self.labels(batch)
        if self._sign and self.classes is not None:
            decision = self._ask("decision_function", batch)
            labels = self.classes.take(self._sign(decision, 0).astype(np.intp))
            return Output(labels, squashed(decision))
        lone, scores, *_ = read_output(self._ask(self._scorer, batch), batch)
        scores = np.asarray(lone if scores is None else scores, dtype=float)
        if self.from_logits:
            return Output(None, squashed(scores))
        return Output(None, np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores)

    def as_fitted(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A frame with the values and dtypes that the estimator was fitted on."""
        if not self.casts:
            return frame
        frame = frame.copy(deep=False)
        for name in self.casts.keys() & frame.columns:
            frame[name] = self.casts[name](frame[name])
        return frame

    def prepared(self, frame: pd.DataFrame) -> Any:
        """A frame of `columns` as the estimator is given it."""
        frame = self.as_fitted(frame)
        if self.takes_array:
            return frame.to_numpy(copy=self._overwrites)
        return frame.copy(deep=self._overwrites or not COPY_ON_WRITE)

    def _ask(self, method: str, frame: pd.DataFrame) -> Any:
        return getattr(self.model, method)(self.prepared(frame))

    def _several_outputs(self) -> InputError:
        return InputError(
            f"The {self.name} makes several decisions a row. Pass a function that gives one of "
            "them, such as lambda rows: model.predict(rows)[:, 0]."
        )

    def _look_for_one_pass(self, final: Any) -> None:
        """See whether the labels of the classifier `final` are known to follow from its scores."""
        owners = (method_owner(part, self._scorer) for part in (self.model, final))
        if not all(owner.startswith(("sklearn:", "fairbench:")) for owner in owners):
            return  # a subclass's scores need not agree with the `predict` that it inherits
        if is_multilabel_network(final):
            return
        predict = method_owner(final, "predict")
        binary = self.classes is not None and len(self.classes) == 2
        # Other losses turn the decision function into probabilities in other ways.
        if binary and (self.from_logits or is_logistic(final)):
            self._sign = _SIGN_OF_DECISION.get(predict)
        if self._sign or predict in _HIGHEST_PROBABILITY:
            self.passes = 1

    def _fitted_inputs(self, keeper: Any) -> tuple[Any, int | None]:
        """The names and the number of the columns of `keeper`'s training, if it keeps them."""
        if package_of(keeper) == "catboost" and (names := keeper.feature_names_):
            return None if names == list(map(str, range(len(names)))) else names, len(names)
        return getattr(keeper, "feature_names_in_", None), getattr(keeper, "n_features_in_", None)

    def _fitted_columns(self, features: pd.Index) -> tuple[pd.Index, bool]:
        """The columns to give the estimator, and whether it was fitted on unnamed ones."""
        keeper = column_keeper(self.model)
        names, count = self._fitted_inputs(keeper)
        if names is not None and list(names[:1]) == ["Column_0"] and "Column_0" not in features:
            count, names = len(names), None  # what LightGBM calls the columns of an array
        if names is not None:
            return _named_columns(list(names), features, package_of(keeper) != "sklearn"), False
        if count is not None and count != len(features):
            raise InputError(
                f"The model was fitted on {count} unnamed columns, but the table has "
                f"{len(features)} features: {listing(features)}. Leave the others out with ",
                Parameter("ignore", "[...]"),
                ", or list the model's in its order with ",
                COLUMNS,
                ".",
            )
        return features, count is not None


def _named_columns(names: list[Any], features: pd.Index, respelled: bool) -> pd.Index:
    if respelled:  # boosting libraries make text of each name, and LightGBM replaces its spaces
        for spell in (str, lambda name: re.sub(r"\s", "_", str(name))):
            spelled = {spell(name): name for name in features}
            names = [name if name in features else spelled.get(name, name) for name in names]
    if absent := [name for name in names if name not in features]:
        raise InputError(
            f"The model was fitted on {listing(absent)}, which the table's features lack. "
            "Add them to the table, or take them out of ",
            *(bare("target"), ", ", bare("decisions"), " and ", bare("ignore")),
            ". If the model only drops them, fit it again without them.",
        )
    return pd.Index(names)


def _check_fitted(estimator: Any) -> None:
    if package_of(estimator) not in ESTIMATOR_LIBRARIES or not hasattr(estimator, "fit"):
        return
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    name = type(estimator).__name__
    if name == "FixedThresholdClassifier" and not hasattr(estimator, "estimator_"):
        return _check_fitted(estimator.estimator)  # it needs no fit of its own
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"The {name} is not fitted. Fit it first.") from None
