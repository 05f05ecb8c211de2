"""An RBF SVM by matrix products answers as libsvm does."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import svm
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairbench as fb
from fairbench.models.forests import forest_scores
from fairbench.models.svm import RadialMachine


def table(rows, seed=0, size=1):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, [3, 9, 30, 30], (rows, 4)) * size, columns=list("abcd"))
    return frame, np.where(frame @ [4, 1, 1, -1] / size + rng.normal(0, 20, rows) > 8, "yes", "no")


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
    values = RadialMachine(machine)(asked)
    np.testing.assert_allclose(values, machine.decision_function(asked), atol=1e-7)
    assert (np.where(values >= 0, "yes", "no") == machine.predict(asked)).all()


@pytest.mark.parametrize(
    ("classifier", "shortcut"),
    [
        (svm.SVC(), lambda model, rows: RadialMachine(model)(rows)),
        (RandomForestClassifier(2), forest_scores),
    ],
)
def test_no_shortcut_takes_columns_in_another_order(classifier, shortcut):
    frame, labels = table(30)
    with pytest.raises(ValueError, match="same order"):
        shortcut(classifier.fit(frame, labels), frame[list("dcba")])


def test_a_large_machine_gives_the_same_search_without_libsvm(monkeypatch):
    frame, labels = table(1600)
    data = fb.Dataset(frame.assign(y=labels), protected="a", target="y", favorable="yes")
    model = make_pipeline(StandardScaler(), svm.SVC()).fit(frame, labels)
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
    points = np.array([[0.1, 0.3], [0.7, 0.9]])
    machine = svm.SVC().fit(points, [0, 1])
    halfway = points.mean(axis=0) + np.linspace(-1, 1, 101)[:, None] * [1, -1]
    assert ((RadialMachine(machine)(halfway) >= 0) == machine.predict(halfway)).all()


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
    adapter = fb.Model(model.fit(frame, labels), data)
    assert (adapter.predict(frame) == model.predict(frame)).all()
    model.fit(frame, labels[::-1])
    assert (adapter.predict(frame) == model.predict(frame)).all()
