import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import biased, biased_scores, loan_data, loans
from sklearn import ensemble, linear_model, neural_network, svm, tree
from sklearn.model_selection import FixedThresholdClassifier

import fairbench as fb

NUMBERS = loans().assign(sex=lambda f: (f["sex"] == "M") * 1).drop(columns="job")
DATA = fb.Dataset(NUMBERS, protected="sex", target="approved", favorable="yes")
X, Y = DATA.features, DATA.labels


@pytest.mark.parametrize("kind", ["lr", "dt", "rf", "gb", "svm", "mlp"])
def test_each_kind_learns_in_the_users_labels_and_can_be_pickled(kind):
    train, test = loan_data().split()
    state = torch.get_rng_state()
    model = fb.train(train, kind)
    labels = model.predict(test.features)
    assert (labels == test.labels).mean() > 0.85
    assert (pickle.loads(pickle.dumps(model)).predict(test.features) == labels).all()
    scores = [fb.Model(m, test).scores(test.features) for m in (model, fb.train(train, kind))]
    np.testing.assert_array_equal(*scores)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("kind", ["lr", "gb"])
def test_training_takes_awkward_columns(kind):
    frame = loans().astype({"sex": "string", "years": "Int64", "approved": "category"})
    frame = frame.assign(day=pd.Timestamp("2020-01-01"), mixed=[1, "a"] * 200, flag=True)
    frame.loc[:5, ["sex", "years", "job", "approved", "day"]] = None
    data = fb.Dataset(frame.set_axis(range(8), axis=1), protected=1, target=4)
    model = fb.train(data, kind)
    assert (model.predict(data.features) == loans()["approved"]).mean() > 0.9
    assert fb.search(model, data, max_tests=500).found > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "forest"}, "Choose from 'lr'"),
        ({"kind": "dt", "max_dept": 3}, "Did you mean 'max_depth'"),
        ({"kind": "dt", "max_depth": -1}, "max_depth"),
        ({"kind": "rf", "device": "cuda"}, "Only an mlp"),
        ({"kind": "mlp", "device": "abacus"}, "cannot use the device"),
        ({"kind": "mlp", "hidden": 5}, "list widths"),
    ],
)
def test_bad_training_settings(arguments, message):
    with pytest.raises(fb.InputError, match=message):
        fb.train(DATA, **arguments)


class Contrary(ensemble.RandomForestClassifier):
    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmin(axis=1)]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("target", ["real", "ties", "three"])
@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.LogisticRegression(),
        linear_model.RidgeClassifier(),
        linear_model.SGDClassifier(loss="modified_huber", random_state=0),
        tree.DecisionTreeClassifier(),
        ensemble.ExtraTreesClassifier(4, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=3),
        ensemble.HistGradientBoostingClassifier(max_iter=3),
        neural_network.MLPClassifier(4, max_iter=5, random_state=0),
        svm.SVC(),
        Contrary(4, random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_labels_that_come_with_scores_are_those_of_predict(estimator, target):
    rows, labels = {
        "real": (X, Y),
        "ties": (pd.concat([0 * X[:2], 0 * X[:2]]), ["no", "no", "yes", "yes"]),
        "three": (X, X["income"] % 3),
    }[target]
    model = estimator.fit(rows, labels)
    answer = fb.Model(model, DATA)._answer(rows, scored=True)
    assert (answer.labels == model.predict(rows)).all()
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(answer.scores, model.predict_proba(rows), atol=1e-12)


def test_a_threshold_decides_as_scikit_learns_does():
    model = linear_model.LogisticRegression().fit(X, Y)
    for label in ("yes", "no"):
        theirs = FixedThresholdClassifier(model, threshold=0.9, pos_label=label).fit(X, Y)
        ours = fb.Model(model, DATA, threshold=0.9, pos_label=label)
        assert (ours.predict(X) == theirs.predict(X)).all()
        result = fb.search(ours, DATA)
        assert result.found > 0
        assert (theirs.predict(result.inputs) != theirs.predict(result.twins)).all()


def test_a_function_that_gives_one_score_needs_a_threshold():
    def score(frame):
        return biased_scores(frame)[:, 1]

    data = loan_data()
    with pytest.raises(fb.InputError, match="threshold=0.5"):  # noqa: RUF043
        fb.flips(score, data)
    assert (fb.Model(score, data, threshold=0.5).predict(data.features) == data.labels).all()
    with pytest.raises(fb.InputError, match="needs scores"):
        fb.Model(biased, data, threshold=0.5).predict(data.features)


@pytest.mark.filterwarnings("error")
def test_an_estimator_gets_what_it_was_fitted_on():
    for rows in (X.to_numpy(), X[["years", "sex", "income"]], X[["sex", "income"]]):
        model = tree.DecisionTreeClassifier(random_state=0).fit(rows, Y)
        assert (fb.Model(model, DATA).predict(X) == model.predict(rows)).all()


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("ending", ["logits", "probabilities"])
def test_a_torch_module_in_training_mode(outputs, ending):
    linear = torch.nn.Linear(3, outputs)
    with torch.no_grad():
        linear.weight.zero_()[-1] = torch.tensor([1, 2, 0.5]) / 100
        linear.bias.zero_()[-1] = -0.0925
    last = [torch.nn.Sigmoid(), torch.nn.Flatten(0)] if outputs == 1 else [torch.nn.Softmax(1)]
    module = torch.nn.Sequential(torch.nn.Dropout(), linear, *(last if ending != "logits" else []))
    logit = (X["income"] + 2 * X["sex"] + X["years"] / 2 - 9.25) / 100
    model = fb.Model(module, DATA)
    np.testing.assert_allclose(model.scores(X)[:, 1], 1 / (1 + np.exp(-logit)), atol=1e-6)
    assert (model.predict(X) == np.where(logit > 0, "yes", "no")).all()
    assert module.training
    assert (fb.Model(module, DATA, classes=[7, 5]).predict(X) == np.where(logit > 0, 5, 7)).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (linear_model.LogisticRegression(), "not fitted"),
        (linear_model.LogisticRegression, "is a class"),
        (linear_model.LinearRegression().fit(X, X["sex"]), "regressor"),
        (tree.DecisionTreeClassifier().fit(X.assign(other=1), Y), "fitted on 'other'"),
        (tree.DecisionTreeClassifier().fit(X.to_numpy()[:, :2], Y), "2 unnamed columns"),
        ("rf", "fb.train"),
        (lambda frame: [1], "1 answers for 800 rows"),
        (lambda frame: np.zeros((len(frame), 3)), "3 scores a row"),
        (lambda frame: np.full((len(frame), 2), np.nan), "NaN as a score"),
        (lambda frame: frame["absent"], "raised KeyError"),
    ],
)
def test_bad_models(model, message):
    with pytest.raises(fb.InputError, match=message):
        fb.flips(model, DATA)


def test_a_forest_gives_its_own_probabilities_to_the_bit():
    data = fb.load("titanic")
    model = fb.train(data, "rf", n_estimators=7, class_weight="balanced", min_samples_leaf=3)
    rows = data.space.decode(data.space.sample(7000, np.random.default_rng(0)))
    np.testing.assert_array_equal(fb.Model(model, data).scores(rows), model.predict_proba(rows))
    bare = ensemble.RandomForestClassifier(7).fit(X, Y)
    gaps = X.astype("Int64").mask(X == 1)
    np.testing.assert_array_equal(fb.Model(bare, DATA).scores(gaps), bare.predict_proba(gaps))
