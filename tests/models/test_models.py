import functools
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import biased, biased_scores, loan_data, loans
from sklearn import ensemble, linear_model, neural_network, svm, tree
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import fairbench as fb
from fairbench.models.backends import BACKENDS, Backend, Output

NUMBERS = loans().assign(sex=lambda f: (f["sex"] == "M") * 1).drop(columns="job")
DATA = fb.Dataset(NUMBERS, protected="sex", target="approved", favorable="yes")
X, Y = DATA.features, DATA.labels
QUICK = {"rf": {"n_estimators": 20}, "gb": {"n_estimators": 30}, "mlp": {"epochs": 100}}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lr", "dt", "rf", "gb", "svm", "mlp"])
def test_each_kind_learns_in_the_users_labels_and_can_be_pickled(kind):
    train, test = loan_data().split()
    state = torch.get_rng_state()
    model, again = (fb.train(train, kind, **QUICK.get(kind, {})) for _ in range(2))
    labels = model.predict(test.features)
    assert (labels == test.labels).mean() > 0.85
    assert (pickle.loads(pickle.dumps(model)).predict(test.features) == labels).all()
    scores = [fb.Model(m, test).scores(test.features) for m in (model, again)]
    np.testing.assert_array_equal(*scores)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lr", "gb"])
def test_training_takes_awkward_columns(kind):
    frame = loans().astype({"sex": "string", "years": "Int64", "approved": "category"})
    frame = frame.assign(day=pd.Timestamp("2020-01-01"), mixed=[1, "a"] * 200, flag=True)
    frame.loc[:5, ["sex", "years", "job", "approved", "day"]] = None
    data = fb.Dataset(frame.set_axis(range(8), axis=1), protected=1, target=4)
    model = fb.train(data, kind, **QUICK.get(kind, {}))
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
        ({"kind": "mlp", "hidden": 5}, "hidden must be a list"),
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
    answer = fb.Model(model, DATA).answer(rows, scored=True)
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
    model = fb.Model(score, data, threshold=0.5)
    assert (model.predict(data.features) == data.labels).all()
    np.testing.assert_allclose(model.scores(data.features), biased_scores(data.features))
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
        (lambda frame: [1], "1 answers for 64 rows"),
        (lambda frame: np.zeros((len(frame), 3)), "3 scores a row"),
        (lambda frame: np.full((len(frame), 2), np.nan), "NaN as a score"),
        (lambda frame: frame["absent"], "raised KeyError"),
    ],
)
def test_bad_models(model, message):
    with pytest.raises(fb.InputError, match=message):
        fb.flips(model, DATA)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("scored", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        tree.DecisionTreeClassifier(),
        linear_model.RidgeClassifier(),
        OneVsRestClassifier(tree.DecisionTreeClassifier()),
        neural_network.MLPClassifier(4, solver="lbfgs", max_iter=20, random_state=0),
    ],
)
def test_several_decisions_a_row_are_not_taken_for_scores(estimator, scored):
    model = estimator.fit(X, np.column_stack([X["income"] > 1, X["sex"]]))
    with pytest.raises(fb.InputError, match="several decisions"):
        fb.Model(model, DATA).answer(X, scored=scored)
    assert fb.flips(lambda rows: model.predict(rows)[:, 1], DATA).tests


class Ending(torch.nn.Module):
    """The loans' rule as a logit of shape (n, 1), and then `ending`."""

    def __init__(self, ending):
        super().__init__()
        self.ending = ending

    def forward(self, x):
        return self.ending(x @ torch.tensor([[1], [2], [0.5]]) - 9.25)


@pytest.mark.parametrize(
    "ending",
    [
        lambda z: z[:, 0],
        lambda z: z.detach(),
        lambda z: z.sigmoid() - 0.5,
        lambda z: z.sigmoid()[:, 0],
        lambda z: z.sigmoid().clamp(1e-6, 1 - 1e-6),
        lambda z: torch.stack([z.sigmoid(), (2 * z).sigmoid()]).mean(0),
        lambda z: torch.cat([0 * z, z], 1).softmax(1)[:, 1:],
        lambda z: 1 / (1 + torch.exp(-z)),
        lambda z: (z > 0).float(),
        lambda z: z.sigmoid().clamp_min(1e-7),
        lambda z: z.sigmoid().nan_to_num().squeeze(),
        lambda z: torch.where(z > 9, 1, z.sigmoid()),
        lambda z: torch.cat([0 * z, z], 1).log_softmax(1).exp()[:, 1],
        lambda z: (z.tanh() + 1) / 2,
    ],
)
def test_one_output_is_told_to_be_a_logit_or_a_probability(ending):
    for mode in (torch.enable_grad, torch.no_grad, torch.inference_mode):
        with mode():
            model = fb.Model(Ending(ending), DATA, columns=list(X))
            labels = np.append(model.predict(X[:1]), model.predict(X[1:]))
        assert (labels == np.where(X @ [1, 2, 0.5] > 9.25, "yes", "no")).all()


def test_an_output_that_leaves_0_to_1_only_later_is_refused():
    model = fb.Model(Ending(lambda z: z / 100 + 0.5), DATA)
    with pytest.raises(fb.InputError, match="looked like a probability"):
        model.predict(X * 100)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "threshold"),
    [
        (lambda z: 100 * z.sigmoid(), 50),
        (torch.nn.functional.logsigmoid, np.log(0.5)),
        (lambda z: 0.5 + z / 14, 0.5),  # as from least squares
        (lambda z: z - 20, float(1 / (1 + np.exp(20)))),  # the logits of a rare label
    ],
)
def test_an_output_on_another_scale_needs_a_threshold(ending, threshold):
    with pytest.raises(fb.InputError, match="neither probabilities nor clearly logits"):
        fb.flips(Ending(ending), DATA)
    model = fb.Model(Ending(ending), DATA, threshold=threshold, columns=list(X))
    assert (model.predict(X) == np.where(X @ [1, 2, 0.5] > 9.25, "yes", "no")).all()
    assert fb.search(model, DATA, "adf", max_tests=40).found > 0


@pytest.mark.parametrize("model", [Ending(lambda z: z), svm.LinearSVC().fit(X, Y)])
def test_a_threshold_of_0_on_a_logit_does_not_favor_everybody(model):
    with pytest.raises(fb.InputError, match=r"threshold=0\.5"):
        fb.Model(model, DATA, threshold=0)
    halfway = fb.Model(model, DATA, threshold=0.5)
    assert (halfway.predict(X) == fb.Model(model, DATA).predict(X)).all()


def test_a_wrapper_is_never_taken_for_the_estimator_inside_it():
    def strict(forest):
        @functools.wraps(forest.predict)
        def predict(rows):
            return np.where(forest.predict_proba(rows)[:, 1] > 0.99, "yes", "no")

        forest.predict = predict
        return forest

    class Proxy:
        def __getattr__(self, name):
            return getattr(pipeline, name)

    class Shifted(tree.DecisionTreeClassifier):
        def predict_proba(self, X):
            return super().predict_proba(X) * [0.1, 1] + [0, 0.2]

    forest = functools.partial(ensemble.RandomForestClassifier, 9, max_depth=3, random_state=0)
    pipeline = make_pipeline(forest()).fit(X, Y)
    for model in (strict(forest().fit(X, Y)), Proxy(), Shifted().fit(X, Y)):
        assert (fb.Model(model, DATA).answer(X, scored=True).labels == model.predict(X)).all()


def test_answers_in_another_order_are_matched_by_their_index():
    def by_income(frame):
        ordered = frame.sort_values("income")
        return pd.Series(biased(ordered), index=ordered.index)

    data = loan_data()
    shuffled = data.features.sample(frac=1, random_state=0)
    named = shuffled.set_axis([f"no. {number}" for number in shuffled.index])
    for model in (
        by_income,
        lambda frame: by_income(frame).sort_index(),
        lambda frame: pd.Series(biased(frame)),
    ):
        for rows in (data.features, shuffled, shuffled[:50], named):
            assert (fb.Model(model, data).predict(rows) == biased(rows)).all()
    with pytest.raises(fb.InputError, match="index repeats"):
        fb.Model(by_income, data).predict(pd.concat([shuffled, shuffled]))


def test_scores_in_another_order_are_matched_by_their_index():
    class Sorting:
        classes_, predict = np.array(["no", "yes"]), staticmethod(biased)

        def predict_proba(self, frame):
            return pd.DataFrame(biased_scores(frame), index=frame.index).sort_values(0)

    data = loan_data()
    rows = data.features.sample(frac=1, random_state=0)
    np.testing.assert_array_equal(fb.Model(Sorting(), data).scores(rows), biased_scores(rows))


@pytest.mark.parametrize("dtype", [bool, int, float])
@pytest.mark.parametrize("classes", [["no", "yes"], [1, 2], [1, 0], [False, True]])
def test_classes_rename_a_functions_answers_alike_in_every_batch(classes, dtype):
    model = fb.Model(lambda frame: frame["sex"].astype(dtype), DATA, classes=classes)
    for rows in (X[X["sex"] == 1], X[X["sex"] == 0], X):
        assert model.predict(rows).tolist() == [classes[sex] for sex in rows["sex"]]


def test_score_columns_follow_sorted_labels_whatever_the_order_of_categories():
    frame = loans().astype({"approved": pd.CategoricalDtype(["yes", "no"])})
    data = fb.Dataset(frame, protected="sex", target="approved")
    assert (fb.Model(biased_scores, data).predict(data.features) == biased(frame)).all()


def test_a_new_backend_is_a_class_and_a_line(monkeypatch):
    class Formula(Backend):
        passes = 1

        @staticmethod
        def accepts(model):
            return isinstance(model, str)

        def labels(self, batch):
            margins = batch.eval(self.model).to_numpy()
            return Output(scores=np.column_stack([0 * margins, margins]))

    monkeypatch.setitem(BACKENDS, "table", [Formula, *BACKENDS["table"]])
    flipping = (X["income"] <= 6) & (X["income"] + 2 > 6)
    assert fb.flips("income + 2 * sex - 6", DATA).found == flipping.sum() > 0


def test_without_true_labels_a_functions_score_is_not_taken_for_that_of_label_0():
    frame = pd.DataFrame({"sex": list("FMFM"), "risk": [0.9, 0.1, 0.8, 0.3]})
    data = fb.Dataset(frame, protected="sex", favorable=0)
    with pytest.raises(fb.InputError, match="pos_label="):
        fb.Model(lambda rows: rows["risk"], data, threshold=0.5)
    model = fb.Model(lambda rows: rows["risk"], data, threshold=0.5, pos_label=1)
    assert model.predict(frame).tolist() == [1, 0, 1, 0]


def test_words_for_other_labels_get_a_remedy_that_works():
    frame = pd.DataFrame({"sex": ["F", "M"] * 20, "x": range(40), "y": [0, 0, 1, 1] * 10})
    data = fb.Dataset(frame, target="y", protected="sex", favorable=1)

    def words(rows):
        return np.where(rows["x"] > 9, "accept", "reject")

    for function in (words, lambda rows: np.where(rows["x"] > 9, -1, 2)):
        with pytest.raises(fb.InputError, match="Have it answer in the table's labels"):
            fb.verify(function, data)
    for unordered in ({"accept": 1, "reject": 0}, {0, 1}):
        with pytest.raises(fb.InputError, match="must list two or more"):
            fb.Model(words, data, classes=unordered)


@pytest.mark.parametrize("regressor", [linear_model.Ridge(), tree.DecisionTreeRegressor()])
def test_a_regressor_with_a_threshold_is_a_classifier(regressor):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"sex": rng.integers(2, size=400), "income": rng.integers(50, size=400)})
    limit = 100 * frame["income"] + 900 * frame["sex"]
    regressor = make_pipeline(regressor).fit(frame, limit)
    data = fb.Dataset(frame[["income", "sex"]], protected="sex", favorable=1)
    granted, twins = (
        regressor.predict(rows) >= 2950 for rows in (frame, frame.assign(sex=1 - frame["sex"]))
    )
    for asked in (regressor, regressor.predict):
        model = fb.Model(asked, data, threshold=2950)
        assert (model.predict(data.features) == granted).all()
        assert fb.flips(model, data).found == (granted != twins).sum() > 0
        assert fb.certify(model, data).lower > 0
    with pytest.raises(fb.InputError) as refused:
        fb.flips(regressor, data)
    assert refused.value.parameter == "threshold"
