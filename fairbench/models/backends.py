"""How each kind of model is asked for its labels and its scores."""

import re
from abc import ABC, abstractmethod
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, listing
from fairbench.models.failures import Failure
from fairbench.models.forests import forest_scores
from fairbench.models.nested_estimators import first_reader, parts_of
from fairbench.models.svm import RadialMachine

# Labels (n,) and scores (n, classes). Where labels is None, the highest score decides.
Output = tuple[NDArray[Any] | None, NDArray[np.floating] | None]

# The `predict` methods whose label is known to follow from one scoring call, so that one query
# gives both. Any other may decide otherwise than its scores suggest (a tuned threshold, an SVC's
# calibrated probabilities), and is asked for each separately.
_HIGHEST_PROBABILITY = {
    "sklearn:BaseDecisionTree.predict",
    "sklearn:ForestClassifier.predict",
    "sklearn:MLPClassifier.predict",
    "fairbench:NetworkClassifier.predict",
}
_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
_FOLLOW_SCIKIT_LEARN = ("sklearn.", "fairbench.", "xgboost.", "lightgbm.")
_SIGN_OF_DECISION = {  # for two classes: how the decision function is compared with 0
    "sklearn:LinearClassifierMixin.predict": np.greater,
    "sklearn:HistGradientBoostingClassifier.predict": np.greater,
    "sklearn:GradientBoostingClassifier.predict": np.greater_equal,
    "sklearn:BaseSVC.predict": np.greater_equal,
}


class Backend(ABC):
    """A model of one kind.

    Attributes:
        columns: the columns that it is given.
        classes: its own labels for its score columns, if it names them.
        passes: calls that labels with scores take: 1 or 2; 0 without scores; None until known.
        probabilities: whether its scores are known to lie between 0 and 1.
    """

    name: str
    columns: pd.Index
    classes: NDArray[Any] | None = None
    passes: int | None = None
    probabilities = True

    @abstractmethod
    def labels(self, frame: pd.DataFrame) -> Output:
        """The model's own decision, with scores only if they come with it."""

    def both(self, frame: pd.DataFrame) -> Output:
        """Labels and scores from one call, where `passes` is 1."""
        return self.labels(frame)

    def scores(self, frame: pd.DataFrame) -> Output:
        """Scores alone, where `passes` is 2."""
        return self.both(frame)


class Function(Backend):
    """A function from a DataFrame to labels or to class scores."""

    probabilities = False

    def __init__(self, function: Any, features: pd.Index) -> None:
        self.name = getattr(function, "__name__", type(function).__name__)
        self.columns = features
        self._function = function

    def labels(self, frame: pd.DataFrame) -> Output:
        # The function may add or drop columns of its argument, which is used again afterwards.
        returned = self._function(frame.copy(deep=not _COPY_ON_WRITE))
        labels, scores = _output(returned, frame.index)
        self.passes = 0 if scores is None else 1
        if scores is not None and isinstance(returned, pd.DataFrame):
            named = not isinstance(returned.columns, pd.RangeIndex)
            self.classes = returned.columns.to_numpy() if named else None
        return labels, scores


class Estimator(Backend):
    """A scikit-learn estimator or Pipeline, or anything else with `predict`."""

    def __init__(self, estimator: Any, features: pd.Index) -> None:
        self._estimator = estimator
        final = estimator
        while method_owner(final, "predict") == "sklearn:Pipeline.predict":
            final = final[-1]
        self.name = type(final).__name__ + ("" if final is estimator else " in a Pipeline")
        _check_fitted_classifier(final)
        self.columns, self._array = _fitted_columns(first_reader(estimator), features)
        # Such a step writes into its input, even into a view that pandas has made read-only.
        self._overwrites = any(getattr(part, "copy", 0) is False for part in parts_of(estimator))
        if method_owner(estimator, "predict") == "xgboost:Booster.predict":  # which takes no frames
            self._estimator = SimpleNamespace(predict=estimator.inplace_predict)
        if getattr(estimator, "classes_", None) is not None:
            self.classes = np.asarray(estimator.classes_)
        predict = method_owner(final, "predict")
        binary = self.classes is not None and len(self.classes) == 2
        self._sign = _SIGN_OF_DECISION.get(predict) if binary else None
        scorers = [m for m in ("predict_proba", "decision_function") if hasattr(estimator, m)]
        self._scorer = scorers[0] if scorers else None
        # Other losses turn the decision function into probabilities in other ways.
        if self._scorer == "predict_proba" and not is_logistic(final):
            self._sign = None
        # A subclass's own scores need not agree with the `predict` that it inherits.
        stock = all(
            method_owner(owner, self._scorer or "").startswith(("sklearn:", "fairbench:"))
            for owner in (estimator, final)
        )
        self._sign = self._sign if stock else None
        self._forest = stock and _is_plain_forest(estimator, final)
        radial = self._sign and _is_plain_radial_machine(estimator, final)
        self._machine = RadialMachine(estimator) if radial else None
        if self._sign or (predict in _HIGHEST_PROBABILITY and stock):
            self.passes = 1
        elif self._scorer:
            self.passes = 2

    def labels(self, frame: pd.DataFrame) -> Output:
        if self._forest:
            return self.scores(frame)
        if self._machine:
            return self.both(frame)[0], None
        labels, scores = _output(self._estimator.predict(self._input(frame)), frame.index)
        if self._scorer is None:  # such a `predict` may itself give scores
            self.passes = 0 if scores is None else 1
        return labels, scores

    def both(self, frame: pd.DataFrame) -> Output:
        if self._sign is None or self.classes is None:
            return self.scores(frame) if self._scorer else self.labels(frame)
        decision = (self._machine or self._estimator.decision_function)(self._input(frame))
        return self.classes.take(self._sign(decision, 0).astype(np.intp)), squashed(decision)

    def scores(self, frame: pd.DataFrame) -> Output:
        assert self._scorer is not None
        if self._forest:
            return None, forest_scores(self._estimator, self._input(frame))
        if self._machine:
            return None, self.both(frame)[1]
        scores = np.asarray(getattr(self._estimator, self._scorer)(self._input(frame)), dtype=float)
        if self._scorer == "decision_function":
            return None, squashed(scores)
        return None, np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores

    def _input(self, frame: pd.DataFrame) -> Any:
        if self._array:
            return frame.to_numpy(copy=self._overwrites)
        return frame.copy(deep=self._overwrites or not _COPY_ON_WRITE)


def squashed(logits: NDArray[np.floating]) -> NDArray[np.floating]:
    """Scores from 0 to 1: the logistic function of one logit, or the softmax of several."""
    from scipy.special import expit, softmax

    if logits.ndim == 2 and logits.shape[1] > 1:
        return np.asarray(softmax(logits, axis=1))
    positive = expit(logits.ravel())
    return np.column_stack([1 - positive, positive])


def _output(returned: Any, rows: pd.Index) -> Output:
    if isinstance(returned, pd.Series | pd.DataFrame):
        returned = _in_row_order(returned, rows)
    array = np.asarray(returned.detach().cpu() if hasattr(returned, "detach") else returned)
    if array.ndim == 1 or (array.ndim == 2 and array.shape[1] == 1):
        return array.ravel(), None
    if array.ndim == 2 and array.dtype.kind in "fiub":
        return None, array.astype(float, copy=False)
    raise Failure(
        f"The model gave a {type(returned).__name__} of shape {array.shape}. It must give one "
        "label per row, or a row of numbers with one score per class."
    )


def _in_row_order(answers: pd.Series | pd.DataFrame, rows: pd.Index) -> pd.Series | pd.DataFrame:
    """Answers that carry the rows' index in another order, as after a sort, put back in theirs."""
    own = answers.index
    if own.equals(rows) or own.equals(pd.RangeIndex(len(own))) or len(own) != len(rows):
        return answers
    if not (own.is_unique and rows.is_unique):
        return answers
    positions = own.get_indexer(rows)
    return answers if (positions < 0).any() else answers.take(positions)


def method_owner(owner: Any, name: str) -> str:
    """Whose implementation a method is, as package:Class.method."""
    # Not by the method's own name, which a wrapper copies with functools.wraps or by delegating.
    if name not in getattr(owner, "__dict__", ()):
        for defining in type(owner).__mro__:
            if name in vars(defining):
                return f"{defining.__module__.partition('.')[0]}:{defining.__name__}.{name}"
    return ""


def _is_plain_forest(estimator: Any, final: Any) -> bool:
    """Whether `final` is a one-output forest on one thread, alone or directly in a Pipeline."""
    own = all(
        method_owner(final, m) == f"sklearn:ForestClassifier.{m}"
        for m in ("predict", "predict_proba")
    )
    direct = estimator is final or estimator[-1] is final
    return own and direct and final.n_jobs in (None, 1) and final.n_outputs_ == 1


def _is_plain_radial_machine(estimator: Any, final: Any) -> bool:
    """Whether `final` is an RBF SVC, not a subclass, alone or directly in a Pipeline."""
    own = type(final).__module__.startswith("sklearn.svm")
    direct = estimator is final or estimator[-1] is final
    return own and direct and getattr(final, "kernel", None) == "rbf"


def is_logistic(estimator: Any) -> bool:
    own = method_owner(estimator, "predict_proba").startswith("sklearn:")
    logistic = type(estimator).__name__.startswith("LogisticRegression")
    logistic &= getattr(estimator, "multi_class", None) != "multinomial"  # a softmax of two
    return own and (logistic or getattr(estimator, "loss", None) == "log_loss")


def _check_fitted_classifier(estimator: Any) -> None:
    known = type(estimator).__module__.startswith(_FOLLOW_SCIKIT_LEARN)
    if not known or not hasattr(estimator, "fit"):
        return
    from sklearn.base import is_regressor
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    name = type(estimator).__name__
    if name == "FixedThresholdClassifier" and not hasattr(estimator, "estimator_"):
        return _check_fitted_classifier(estimator.estimator)  # it needs no fit of its own
    if is_regressor(estimator):
        raise InputError(
            f"{name} is a regressor, and fairbench audits classifiers. Pass a function that turns "
            "its predictions into decisions."
        )
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"The {name} is not fitted. Call its fit method first.") from None


def _fitted_names(estimator: Any) -> list[Any] | None:
    """The names of the columns that an estimator was fitted on, if it keeps them."""
    names = getattr(estimator, "feature_names_in_", None)
    if method_owner(estimator, "feature_name") == "lightgbm:Booster.feature_name":
        names = estimator.feature_name()
    elif method_owner(estimator, "feature_names") == "xgboost:Booster.feature_names":
        names = estimator.feature_names
    return None if names is None else list(names)


def _fitted_columns(estimator: Any, features: pd.Index) -> tuple[pd.Index, bool]:
    """The columns to give an estimator, and whether it was fitted on a bare array."""
    names, count = _fitted_names(estimator), getattr(estimator, "n_features_in_", None)
    if names and names[0] == "Column_0" and "Column_0" not in features:
        count, names = len(names), None  # what LightGBM calls the columns of an array
    if names is not None:
        if not type(estimator).__module__.startswith("sklearn."):
            # Boosting libraries make text of each name, and LightGBM replaces its spaces.
            for spell in (str, lambda name: re.sub(r"\s", "_", str(name))):
                spelled = {spell(name): name for name in features}
                names = [name if name in features else spelled.get(name, name) for name in names]
        if absent := [name for name in names if name not in features]:
            raise InputError(
                f"The model was fitted on {listing(absent)}, which the Dataset's features lack. "
                "Add them to the table, or take them out of target, decisions and ignore. If the "
                "model only drops them, fit it again on data.features."
            )
        return pd.Index(list(names)), False
    if count is not None and count != len(features):
        raise InputError(
            f"The model was fitted on {count} unnamed columns, but the Dataset has {len(features)} "
            f"features: {listing(features)}. Leave the others out with ignore=[...]."
        )
    return features, count is not None and all(isinstance(name, str) for name in features)
