"""The register of pins, and the tables and models that they share."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairbench as fb

PINS: dict[str, Callable[[], object]] = {}
KINDS = ("lr", "dt", "rf", "gb", "svm", "mlp")
SETTINGS: dict[str, dict[str, Any]] = {
    "rf": {"n_estimators": 8, "max_depth": 5},
    "gb": {"n_estimators": 15},
    "mlp": {"epochs": 15, "learning_rate": 0.01},
}
OWN = ("boosted", "xgboost", "lightgbm", "torch", "labels", "scores", "threshold", "classes")
SUBJECTS = (
    *(f"credit-{kind}" for kind in (*KINDS, *OWN, "rules", "blind")),
    *("adult-lr", "compas-dt", "german-boosted", "aged-lr", "missing-dt", "missing-lr"),
    *("valid-lr", "levels-dt", "three-lr", "three-rf"),
)


def pin(name: str, call: Callable[..., object], /, *args: Any, **options: Any) -> None:
    assert name not in PINS, name
    PINS[name] = partial(call, *args, **options)


def on(call: Callable[..., Any], name: str, /, *args: Any, **options: Any) -> Any:
    """`call` on a subject's model and held-out rows."""
    model, _, test = subject(name)
    return call(model, test, *args, **options)


def refusal(call: Callable[..., object], /, *args: Any, **options: Any) -> fb.InputError:
    try:
        call(*args, **options)
    except fb.InputError as error:
        return error
    raise AssertionError("The call was not refused.")


def table(name: str) -> fb.Dataset:
    """A bundled table, or one with an unusual trait."""
    if name in ("adult", "german"):
        return fb.load(name)
    if name in ("credit", "missing"):
        return fb.load({"credit": "credit-encoded", "missing": "titanic"}[name])
    frame = fb.load("compas").frame.iloc[:2500]
    columns = ["sex", "race", "age", "priors_count", "juv_fel_count", "c_charge_degree"]
    if name == "three":
        return fb.Dataset(
            frame[[*columns, "score_text"]], target="score_text", favorable="Low", protected="sex"
        )
    traits: dict[str, dict[str, Any]] = {
        "compas": {"protected": ["sex", "race"]},
        "aged": {"protected": ["sex", "age"], "bands": {"age": [25, 40]}},
        "valid": {"protected": "sex", "valid": lambda f: f["priors_count"] < f["age"] - 15},
        "levels": {"protected": "sex", "levels": {"age": range(18, 80, 4)}},
    }
    target = "two_year_recid"
    return fb.Dataset(frame[[*columns, target]], target=target, favorable=0, **traits[name])


@cache
def subject(name: str) -> tuple[Any, fb.Dataset, fb.Dataset]:
    """The model, training rows and held-out rows that "table-kind" names."""
    rows, kind = name.split("-")
    train, test = table(rows).split()
    with warnings.catch_warnings(action="ignore"):  # or the first pin to ask would get them
        return _model(rows, kind, train), train, test


def _model(rows: str, kind: str, train: fb.Dataset) -> Any:
    x, y = train.features, train.labels
    if kind in KINDS:
        return fb.train(train, kind, **SETTINGS.get(kind, {}))
    lr = subject(f"{rows}-lr")[0]
    match kind:
        case "boosted":
            text = make_column_selector(dtype_exclude="number")
            encode = make_column_transformer(
                (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text),
                remainder="passthrough",
            )
            boosting = HistGradientBoostingClassifier(max_iter=30, random_state=0)
            return make_pipeline(encode, boosting).fit(x, y)
        case "xgboost":
            from xgboost import XGBClassifier

            return XGBClassifier(n_estimators=20, n_jobs=1).fit(x, y)
        case "lightgbm":
            from lightgbm import LGBMClassifier

            return LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1).fit(x, y)
        case "torch":
            import torch

            # Whole weights and inputs add up exactly, whatever the batch.
            layer, weights = torch.nn.Linear(x.shape[1], 1), np.resize([1, -1, 2], x.shape[1])
            bias = 0.5 - np.median(x @ weights).round()
            state = {"weight": torch.tensor(weights[None] / 8), "bias": torch.tensor([bias / 8])}
            layer.load_state_dict(state)
            return layer
        case "labels":
            return lambda frame: lr.predict(frame)
        case "scores":
            return lambda frame: lr.predict_proba(frame)
        case "threshold":
            return fb.Model(lambda frame: lr.predict_proba(frame)[:, 1], train, threshold=0.7)
        case "classes":
            return fb.Model(lambda frame: lr.predict_proba(frame)[:, ::-1], train, classes=[1, 0])
        case "rules":
            first, second = x.columns[:2]
            return fb.Rules([[("sex", "==", 1), (first, ">=", 2)], [(second, "<", 30)]])
        case "blind":
            return LogisticRegression(max_iter=1000).fit(x.drop(columns="sex"), y)
    raise KeyError(kind)


def noisy() -> Callable[[pd.DataFrame | list[str]], Any]:
    """A model that answers at random."""
    rng = np.random.default_rng(0)
    return lambda rows: (rng.random(len(rows)) < 0.5).astype(int)
