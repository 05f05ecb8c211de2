"""`train`: a ready-made classifier for a Dataset, as a scikit-learn Pipeline."""

from typing import Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show, unknown
from fairbench.core.messages import Parameter
from fairbench.core.ranges import Choice, Count
from fairbench.core.run import long_call, report
from fairbench.core.settings import checked
from fairbench.core.threads import one_blas_thread
from fairbench.models.estimators import mark_trained
from fairbench.tables.columns import as_numbers
from fairbench.tables.dataset import Dataset, check_dataset

KINDS = {
    "lr": "logistic regression",
    "dt": "decision tree",
    "rf": "random forest",
    "gb": "gradient boosting",
    "svm": "support vector machine",
    "mlp": "neural network",
}
EstimatorSeed = Annotated[int, Count(0, 2**32 - 1)]
ON_CPU = Parameter("device", "'cpu'")
_MOST_CLASSES = 100
_MOST_CATEGORIES = 64  # a column's rarer categories share one indicator


@long_call("training")
@checked
def train(
    data: Dataset,
    kind: Annotated[str, Choice(*KINDS, noun="kind of model")],
    *,
    seed: EstimatorSeed = 0,
    device: str = "cpu",
    **settings: Any,
) -> Any:
    """Train a classifier of the table's labels. Rows without a label are left out.

    Categories are one-hot encoded, a column's 63 commonest and the rest as one. Missing numbers
    get the median.

    Args:
        data: a Dataset with a target.
        kind: lr, dt, rf, gb, svm (scikit-learn's) or mlp (torch).
        seed: the classifier's `random_state`.
        device: where an mlp is trained and run.
        settings: arguments of the classifier, such as max_depth. An mlp takes hidden, epochs (20,
            or enough for 1,000 steps), batch_size, learning_rate and scale. ADF trained its own
            with scale=False, learning_rate=0.01 and epochs=1000.

    Returns:
        A fitted scikit-learn Pipeline that takes the table's features as they are.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("ricci")
        >>> fb.train(data, "dt", max_depth=3).predict(data.features[:3]).tolist()
        [1, 1, 1]
    """
    check_dataset(data)
    features, labels = _labeled_rows(data)
    steps = _preparation(data, scale=kind in ("lr", "svm"))
    steps.append(("model", mark_trained(_classifier(kind, device))))
    return fit_pipeline(steps, {"random_state": seed} | settings, features, labels, KINDS[kind])


@one_blas_thread()
def fit_pipeline(
    steps: list[tuple[str, Any]], settings: dict[str, Any], inputs: Any, labels: Any, noun: str
) -> Any:
    """The fitted Pipeline of these steps, with `settings` for the last, which is called `noun`."""
    from sklearn.pipeline import Pipeline

    classifier = steps[-1][1]
    for name in settings:
        if name not in classifier.get_params():
            raise unknown(f"{noun} setting", name, classifier.get_params())
    classifier.set_params(**settings)
    report("training")
    try:
        return Pipeline(steps).fit(inputs, labels)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"The {noun} could not be trained: {error}") from error


def _labeled_rows(data: Dataset) -> tuple[pd.DataFrame, Any]:
    if data.labels is None:
        raise InputError("Training needs labels. Name their column with ", Parameter("target"), ".")
    known = data.labels.notna().to_numpy()
    distinct = data.labels[known].unique()
    if not 2 <= len(distinct) <= _MOST_CLASSES:
        raise InputError(
            f"A classifier needs from 2 to {_MOST_CLASSES} different labels, and the target "
            f"{show(data.target)} has {len(distinct):,}. Name a column of decisions with ",
            Parameter("target"),
            ".",
        )
    features = data.features[known]
    if len({isinstance(name, str) for name in features.columns}) > 1:
        raise InputError(
            "scikit-learn refuses column names that are partly text and partly not. "
            "Make them all text, with frame.rename(columns=str)."
        )
    numeric = [column.name for column in data.space.columns if column.numeric]
    if infinite := [name for name in numeric if np.isinf(as_numbers(features[name])).any()]:
        advice = "Replace them, or leave the column out with ", Parameter("ignore"), "."
        raise InputError(f"There are infinite values in {listing(infinite)}. ", *advice)
    return features, pd.Series(data.labels[known].tolist()).to_numpy()


def _classifier(kind: str, device: str) -> Any:
    if kind == "mlp":
        from fairbench.models.network import NetworkClassifier

        return NetworkClassifier(device=device)
    if device != "cpu":
        raise InputError(f"Only an mlp can run on {show(device)}. Pass ", ON_CPU, ".")
    from sklearn import ensemble, linear_model, svm, tree

    return {
        "lr": linear_model.LogisticRegression(max_iter=1000),
        "dt": tree.DecisionTreeClassifier(max_depth=10),
        "rf": ensemble.RandomForestClassifier(),
        "gb": ensemble.GradientBoostingClassifier(),
        "svm": svm.SVC(),
    }[kind]


def _preparation(data: Dataset, *, scale: bool) -> list[tuple[str, Any]]:
    """The steps that turn the features into numbers; as few as the table needs, for speed."""
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

    features = data.features
    columns = data.space.columns
    categories = [c.name for c in columns if not c.numeric and c.name in c.parts]
    numbers = [name for name in features.columns if name not in categories]
    missing = features[numbers].isna().any(axis=None) or any(
        column.levels.isna().any() for column in columns if column.numeric
    )
    named = all(isinstance(name, str) for name in features.columns)

    to_numbers = []
    dtypes = features.dtypes[numbers]
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes):
        to_numbers.append(("floats", FunctionTransformer(as_floats)))
    if missing:
        to_numbers.append(("fill", SimpleImputer(strategy="median", keep_empty_features=True)))
    if scale:
        to_numbers.append(("scale", StandardScaler()))
    if not categories:
        return to_numbers

    encoder = OneHotEncoder(
        handle_unknown="ignore", max_categories=_MOST_CATEGORIES, sparse_output=False
    )
    if not all(_is_plain(features[name]) for name in categories):
        encoder = make_pipeline(FunctionTransformer(as_text), encoder)
    scaler = make_pipeline(*(step for _, step in to_numbers)) if to_numbers else "passthrough"
    parts = [
        (part, step, names if named else features.columns.get_indexer(names).tolist())
        for part, step, names in (("numbers", scaler, numbers), ("categories", encoder, categories))
    ]
    return [("prepare", ColumnTransformer(parts))]


def _is_plain(values: pd.Series) -> bool:
    """Whether OneHotEncoder takes the column as it is: it refuses mixed types and pd.NA."""
    if getattr(values.dtype, "na_value", None) is pd.NA:
        return False
    if values.dtype == object and any(cell is pd.NA for cell in values[values.isna()]):
        return False
    return bool(pd.api.types.infer_dtype(values) in ("string", "integer"))


def as_floats(frame: pd.DataFrame) -> Any:
    """A Pipeline step: numbers, truth values and times as an array of floats."""
    return np.column_stack([as_numbers(column) for _, column in frame.items()])


def as_text(frame: pd.DataFrame) -> Any:
    """A Pipeline step: categories of any type as an array of text, with None for missing ones."""
    return np.where(frame.isna(), None, frame.astype(object).astype(str).to_numpy(dtype=object))
