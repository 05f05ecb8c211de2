"""`oracle.gradients` against autograd and finite differences."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import biased_scores, loan_data
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

import fairbench as fb

STEPS = np.array([1, 1, 0.25, 10])  # between the levels of each column


def numbers(classes=2, **roles):
    rng = np.random.default_rng(0)
    codes = rng.integers([8, 2, 9, 6], size=(300, 4))
    frame = pd.DataFrame(codes * STEPS, columns=["a", "sex", "b", "c"])
    merit = codes @ [1, 2, -0.7, 0.5] + rng.normal(size=300)
    frame["y"] = pd.qcut(merit, classes, labels=False)
    return fb.Dataset(frame, target="y", protected="sex", levels={"c": range(0, 60, 10)}, **roles)


def gradients(model, data):
    """Some inputs, and the oracle's gradients at them."""
    codes = data.space.sample(60, np.random.default_rng(1))
    result = fb.search(model, data, lambda oracle, _: oracle.record("g", oracle.gradients(codes)))
    assert result.queries == data.space.allows(data.space.decode(codes)).sum()
    return data.space.decode(codes), result.details["g"]


def finite_differences(model, data, frame):
    model = fb.Model(model, data)
    decided = np.arange(len(frame)), model.predict(frame)
    losses = [
        [-np.log(model.scores(frame + sign * 1e-5 * step)[decided]) for step in np.diag(STEPS)]
        for sign in (1, -1)
    ]
    return np.subtract(*losses).T / 2e-5


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("classifier", "classes"),
    [
        (LogisticRegression(), 2),
        (LogisticRegression(), 3),
        (RidgeClassifier(), 2),
        (LinearSVC(), 3),
        (SVC(kernel="linear"), 2),
        *[
            (MLPClassifier((6, 5), activation, max_iter=5, random_state=0), classes)
            for activation, classes in (("relu", 2), ("tanh", 3), ("logistic", 2), ("identity", 2))
        ],
    ],
)
def test_estimators_behind_scalers(classifier, classes):
    data = numbers(classes)
    steps = make_column_transformer((MinMaxScaler(), ["c", "a"]), remainder="passthrough")
    model = make_pipeline(steps, StandardScaler(), classifier).fit(data.features, data.labels)
    frame, ours = gradients(model, data)
    np.testing.assert_allclose(ours, finite_differences(model, data, frame), atol=1e-6)


def test_the_label_is_the_thresholds():
    data = numbers()
    plain = fb.train(data, "lr")
    model = fb.Model(plain, data, threshold=0.95)
    frame, ours = gradients(model, data)
    assert (model.predict(frame) != plain.predict(frame)).any()
    np.testing.assert_allclose(ours, finite_differences(model, data, frame), atol=1e-6)


@pytest.mark.slow
def test_the_trained_mlp_against_autograd():
    data = numbers(3)
    model = fb.train(data, "mlp", epochs=3)
    frame, ours = gradients(model, data)
    network, inputs = model[-1], torch.tensor(frame.to_numpy(), requires_grad=True)
    scaled = (inputs - torch.tensor(network.center_)) / torch.tensor(network.spread_)
    logits = network.network_(scaled.float())
    torch.nn.functional.cross_entropy(logits, logits.argmax(1), reduction="sum").backward()
    np.testing.assert_allclose(ours, inputs.grad.numpy() * STEPS, atol=1e-5)


@pytest.mark.parametrize(
    ("outputs", "end"),
    [(1, "Identity"), (1, "Sigmoid"), (3, "Identity"), (3, "Softmax"), (3, "LogSoftmax")],
)
def test_torch_modules_are_differentiated_and_left_as_they_were(outputs, end):
    data, nn = numbers(max(outputs, 2)), torch.nn
    with torch.random.fork_rng():
        torch.manual_seed(0)
        last = getattr(nn, end)(*([1] if "max" in end else []))
        layers = nn.Linear(4, 8), nn.Tanh(), nn.Dropout(0.5), nn.Linear(8, outputs), last
        module = nn.Sequential(*layers).double()
    with torch.no_grad():
        frame, ours = gradients(module, data)
    np.testing.assert_allclose(ours, finite_differences(module, data, frame), atol=1e-6)
    assert module.training
    assert all(parameter.grad is None for parameter in module.parameters())


@pytest.mark.parametrize("sparse", [0, 1])
def test_a_category_gets_the_difference_between_its_neighbors(sparse):
    data = loan_data()
    steps = make_column_transformer(
        (OneHotEncoder(), ["job", "sex"]), remainder="passthrough", sparse_threshold=sparse
    )
    model = make_pipeline(steps, LogisticRegression(C=0.1)).fit(data.features, data.labels)
    frame, ours = gradients(model, data)
    clerk, cook, nurse = model[-1].coef_[0, :3]
    slopes = {"clerk": cook - clerk, "cook": (nurse - clerk) / 2, "nurse": nurse - cook}
    error = model.predict_proba(frame)[:, 1] - (model.predict(frame) == "yes")
    np.testing.assert_allclose(ours[:, 3], error * frame["job"].map(slopes))


def test_a_confident_model_keeps_its_direction_and_invalid_inputs_get_nan():
    data = numbers(valid=lambda frame: frame["a"] != 3)
    model = LogisticRegression().fit(data.features, data.labels)
    model.intercept_ += 200
    frame, ours = gradients(model, data)
    assert np.isnan(ours[frame["a"] == 3]).all()
    assert (np.sign(ours[frame["a"] != 3]) == -np.sign(model.coef_)).all()


class Hard(torch.nn.Module):
    def forward(self, inputs):
        return (inputs[:, 0] > 3).float()


def test_adf_refuses_other_models_before_it_tests():
    data = numbers()
    rotated = make_pipeline(PCA(), LogisticRegression()).fit(data.features, data.labels)
    wrapped = FixedThresholdClassifier(LogisticRegression()).fit(data.features, data.labels)
    for model, reason in [
        (biased_scores, "it is a function"),
        (fb.train(data, "dt"), "DecisionTreeClassifier is no linear model or network"),
        (fb.train(data, "svm"), "SVC is no linear model"),
        (rotated, "its step PCA"),
        (wrapped, "threshold="),
    ]:
        with pytest.raises(fb.InputError, match=f"needs gradients.*{reason}") as caught:
            fb.search(model, data, "adf")
        assert caught.value.partial.queries == 0
        assert "auto" not in str(caught.value)
    with pytest.raises(fb.InputError, match="cut off from its input"):
        fb.search(Hard(), data, "adf")
