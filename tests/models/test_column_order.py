"""A model that keeps no column names gets its columns in its own order, or asks for that."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import fairbench as fb

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.normal(5, 2, 1500), "sex": RNG.integers(0, 2, 1500)})
X["w"] = RNG.integers(0, 2, 1500)
Y = (X["x"] - 5 + 2.5 * X["sex"] + RNG.logistic(size=1500) > 1).astype(int)
TRAINING, HELD = X[:900].to_numpy(), X[900:]


def table(order, labels=Y):
    if labels is None:
        return fb.Dataset(HELD[order], protected="sex")
    return fb.Dataset(HELD[order].assign(y=labels), protected="sex", target="y")


def module():
    layer, fitted = torch.nn.Linear(3, 1), LogisticRegression().fit(TRAINING, Y[:900])
    layer.load_state_dict(
        {"weight": torch.tensor(fitted.coef_), "bias": torch.tensor(fitted.intercept_)}
    )
    return layer


def fitting(estimator):
    return lambda: estimator.fit(TRAINING, Y[:900])


MODELS = {
    "linear": fitting(LogisticRegression()),
    "scaled": fitting(make_pipeline(StandardScaler(), LinearSVC())),
    "forest": fitting(RandomForestClassifier(10, min_samples_leaf=20, random_state=0)),
    "lightgbm": fitting(lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1)),
    "booster": lambda: xgboost.train(
        {"objective": "binary:logistic", "max_depth": 3}, xgboost.DMatrix(TRAINING, Y[:900]), 10
    ),
    "torch": module,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_labels_show_another_order(name):
    model = MODELS[name]()
    expected = fb.Model(model, table(["x", "sex", "w"])).predict(HELD)
    assert (expected == Y[900:]).mean() > 0.75
    for order in (["x", "w", "sex"], ["sex", "x", "w"], ["w", "sex", "x"]):
        with pytest.raises(fb.InputError, match="columns="):
            fb.verify(model, table(order))
        stated = fb.Model(model, table(order), columns=["x", "sex", "w"])
        assert (fb.Model(stated, table(order)).predict(HELD[order]) == expected).all()


def test_labels_in_other_words_are_evidence_too():
    words = Y.map({0: "No", 1: "Yes"})
    fb.Model(MODELS["linear"](), table(["x", "sex", "w"], words))
    with pytest.raises(fb.InputError, match="better with 'x', 'sex', 'w', where the table"):
        fb.Model(MODELS["linear"](), table(["x", "w", "sex"], words))


@pytest.mark.parametrize("first", [StandardScaler(), MinMaxScaler(), "passthrough"])
def test_without_labels_the_fitted_values_show_the_order(first):
    model = make_pipeline(first, DecisionTreeClassifier(max_depth=4)).fit(TRAINING[:, :2], Y[:900])
    assert fb.flips(model, table(["x", "sex"], None)).found > 0
    with pytest.raises(fb.InputError, match="fitted on suggest 'x', 'sex', where"):
        fb.flips(model, table(["sex", "x"], None))


@pytest.mark.parametrize("labels", [None, Y.sample(frac=1, random_state=1).set_axis(Y.index)])
@pytest.mark.parametrize("name", ["linear", "scaled"])
def test_without_evidence_the_order_is_asked_for(name, labels):
    with pytest.raises(fb.InputError, match="columns="):
        fb.flips(MODELS[name](), table(["x", "sex", "w"], labels))


def test_columns_may_be_some_of_the_features():
    model, data = LogisticRegression().fit(TRAINING[:, :2], Y[:900]), table(["w", "sex", "x"])
    stated = fb.Model(model, data, columns=["x", "sex"])
    assert (stated.predict(HELD) == model.predict(HELD[["x", "sex"]].to_numpy())).all()
    for columns, message in (("x", "a list"), (["x", "x"], "twice"), (["x", "Sex"], "mean 'sex'")):
        with pytest.raises(fb.InputError, match=message):
            fb.Model(model, data, columns=columns)


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_a_classifiers_method_gets_its_columns_as_the_classifier_does(method):
    swapped = table(["x", "w", "sex"])
    with pytest.raises(fb.InputError, match="columns="):
        fb.Model(getattr(MODELS["linear"](), method), swapped)
    named = lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1).fit(X, Y)
    asked = fb.Model(getattr(named, method), swapped).predict(swapped.features)
    assert (asked == named.predict(HELD)).all()


def test_a_boosters_method_gets_its_columns_and_scores_the_last_label():
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, Y), 10)
    swapped = table(["w", "sex", "x"])
    asked = fb.Model(booster.predict, swapped, threshold=0.5).predict(swapped.features)
    assert (asked == (booster.predict(HELD) >= 0.5)).all()
    with pytest.raises(fb.InputError, match="pos_label="):
        fb.Model(booster.predict, swapped.with_favorable(0), threshold=0.5)


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def predict(self, rows):
        return self.inner.predict(rows.to_numpy())


def behind_a_function(name):
    if name == "torch":
        network = module()
        return lambda rows: (network(torch.tensor(rows.to_numpy(np.float32)))[:, 0] > 0).int()
    if name == "named":  # LightGBM keeps the names, and goes by position all the same
        named = lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1).fit(X, Y)
        return lambda rows: named.predict(rows)
    linear = MODELS["linear"]()
    return {
        "lambda": lambda rows: linear.predict(rows.to_numpy()),
        "partial": partial(lambda inner, rows: inner.predict_proba(rows.to_numpy()), linear),
        "class": Wrapper(linear),
        "method": Wrapper(linear).predict,
    }[name]


@pytest.mark.parametrize("name", ["lambda", "partial", "class", "method", "torch", "named"])
def test_the_order_is_checked_behind_a_function_too(name):
    function, swapped = behind_a_function(name), table(["x", "w", "sex"])
    expected = fb.flips(function, table(["x", "sex", "w"])).found
    with pytest.raises(fb.InputError, match="better with 'x', 'sex', 'w'"):
        fb.flips(function, swapped)
    stated = fb.Model(function, swapped, columns=["x", "sex", "w"])
    assert fb.flips(stated, swapped).found == expected > 100


def test_a_function_that_picks_its_columns_by_name_is_not_questioned():
    linear, unlabeled = MODELS["linear"](), table(["x", "w", "sex"], None)
    assert fb.flips(lambda rows: linear.predict(rows[list(X)].to_numpy()), unlabeled).found > 100
    with pytest.raises(fb.InputError, match="columns="):
        fb.flips(lambda rows: linear.predict(rows.to_numpy()), unlabeled)


def test_the_check_behind_a_function_keeps_to_its_batch_size():
    linear, data, sizes = MODELS["linear"](), table(list(X)), []

    def function(rows):
        sizes.append(len(rows))
        return linear.predict(rows.to_numpy())

    fb.Model(function, data, batch_size=100)
    assert max(sizes) == 100


def test_answers_that_change_by_chance_show_no_order():
    linear, unlabeled = MODELS["linear"](), table(list(X), None)
    rng = np.random.default_rng(0)

    def lottery(rows):
        return (linear.predict_proba(rows[list(X)].to_numpy())[:, 1] > rng.random(len(rows))) * 1

    assert not fb.Model(lottery, unlabeled, random=True).backend.by_position
