"""The shortcuts for `train`'s SVMs and forests answer as scikit-learn does, and for no others."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import svm
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairbench as fb
from fairbench.models.backends.trained import Trained
from fairbench.models.estimators import mark_trained
from fairbench.models.svm import RadialKernel


def table(rows, seed=0, size=1):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, [3, 9, 30, 30], (rows, 4)) * size, columns=list("abcd"))
    return frame, np.where(frame @ [4, 1, 1, -1] / size + rng.normal(0, 20, rows) > 8, "yes", "no")


def shortcut(classifier, frame):
    model = fb.Model(mark_trained(classifier), fb.Dataset(frame, protected=frame.columns[0]))
    assert type(model.backend) is Trained
    return model


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    gamma=st.sampled_from(["scale", 1e-4, 1.0, 50.0]),
    size=st.sampled_from([1, 1000, 10**6]),
    twins=st.sampled_from([1, 2, 9]),
    rows=st.sampled_from([1, 2, 150]),
    seed=st.integers(0, 99),
)
def test_values_and_labels_are_libsvms(gamma, size, twins, rows, seed):
    machine = svm.SVC(gamma=gamma, C=10).fit(*table(80, seed, size))
    asked = table(rows, seed + seed % 2, size)[0]
    asked = asked.loc[asked.index.repeat(twins)].assign(b=np.tile(np.arange(twins), rows) * size)
    values, unsure = RadialKernel(machine).decision_values(asked.to_numpy(dtype=float))
    exact = machine.decision_function(asked)
    np.testing.assert_allclose(values[~unsure], exact[~unsure], atol=1e-7)
    answer = shortcut(machine, asked).answer(asked)
    np.testing.assert_allclose(answer.scores[:, 1], 1 / (1 + np.exp(-exact)), atol=1e-8)
    assert (answer.labels == machine.predict(asked)).all()


@pytest.mark.parametrize("classifier", [svm.SVC(), RandomForestClassifier(2)])
def test_no_shortcut_takes_columns_in_another_order(classifier):
    frame, labels = table(30)
    backend = shortcut(classifier.fit(frame, labels), frame).backend
    with pytest.raises(ValueError, match="same order"):
        backend.labels(frame[list("dcba")])


@pytest.mark.parametrize("kind", ["svm", "rf"])
def test_only_what_train_made_is_answered_for(kind, monkeypatch):
    frame, labels = table(60)
    data = fb.Dataset(frame.assign(y=labels), protected="a", target="y")
    trained = fb.train(data, kind, **({"n_estimators": 5} if kind == "rf" else {}))
    users, expected = clone(trained).fit(frame, labels), trained.predict(frame)
    monkeypatch.setattr(type(trained[-1]), "_validate_for_predict", None, raising=False)
    monkeypatch.setattr(type(trained[-1]), "_validate_X_predict", None, raising=False)
    assert (fb.Model(trained, data).predict(frame) == expected).all()
    with pytest.raises(fb.InputError, match="not callable"):
        fb.Model(users, data).predict(frame)
    trained[-1].predict = lambda rows: np.full(len(rows), "no")
    assert set(fb.Model(trained, data).predict(frame)) == {"no"}


def test_a_forest_gives_its_own_probabilities_to_the_bit():
    data = fb.load("titanic")
    model = fb.train(data, "rf", n_estimators=7, class_weight="balanced", min_samples_leaf=3)
    rows = data.space.decode(data.space.sample(7000, np.random.default_rng(0)))
    np.testing.assert_array_equal(fb.Model(model, data).scores(rows), model.predict_proba(rows))
    frame, labels = table(200)
    bare = RandomForestClassifier(7).fit(frame, labels)
    holed = frame.astype("Int64").mask(frame == 1)
    np.testing.assert_array_equal(shortcut(bare, frame).scores(holed), bare.predict_proba(holed))


@pytest.mark.slow
def test_a_large_machine_gives_the_same_search_without_libsvm(monkeypatch):
    frame, labels = table(1600)
    data = fb.Dataset(frame.assign(y=labels), protected="a", target="y", favorable="yes")
    model = fb.train(data, "svm")
    assert len(model[-1].support_) > 1000
    slow = fb.search(lambda rows: model.predict(rows), data, "themis", max_tests=500)
    expected = 1 / (1 + np.exp(-model.decision_function(frame[:100])))
    for name in ("_dense_predict", "_dense_decision_function"):
        monkeypatch.setattr(svm.SVC, name, None)
    fast = fb.search(model, data, "themis", max_tests=500)
    assert fast.found > 20
    pd.testing.assert_frame_equal(fast.inputs, slow.inputs)
    np.testing.assert_allclose(fb.Model(model, data).scores(frame[:100])[:, 1], expected)


def test_a_row_on_the_boundary_gets_libsvms_label():
    points = pd.DataFrame([[0.1, 0.3], [0.7, 0.9]], columns=["a", "b"])
    machine = svm.SVC().fit(points, [0, 1])
    line = points.to_numpy().mean(axis=0) + np.linspace(-1, 1, 101)[:, None] * [1, -1]
    halfway = pd.DataFrame(line, columns=["a", "b"])
    assert (shortcut(machine, points).predict(halfway) == machine.predict(halfway)).all()


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(OneHotEncoder(), svm.SVC()),
        svm.NuSVC(),
        svm.SVC(kernel="poly"),
        svm.SVC(class_weight="balanced"),
    ],
)
def test_other_machines_and_a_refitted_one(model):
    frame, labels = table(200)
    data = fb.Dataset(frame, protected="a")
    mark_trained(model[-1] if hasattr(model, "steps") else model)
    adapter = fb.Model(model.fit(frame, labels), data)
    assert (adapter.predict(frame) == model.predict(frame)).all()
    model.fit(frame, labels[::-1])
    assert (adapter.predict(frame) == model.predict(frame)).all()
