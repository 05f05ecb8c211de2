"""An ONNX model answers as the model that it was exported from."""

import numpy as np
import onnxruntime
import pytest
import torch
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairbench as fb

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def frame():
    frame = fb.load("ricci").frame[["Race", "Oral", "Written", "Position"]]
    frame = frame.rename(columns={"Oral": "oral exam"}).astype({"Written": float})
    return frame.assign(y=np.where(frame["Written"] + 9 * (frame["Race"] == "W") > 75, "yes", "no"))


def pipeline(last, data):
    encoder = OneHotEncoder(), ["Race", "Position"]
    prepare = make_column_transformer(encoder, (StandardScaler(), ["oral exam", "Written"]))
    model = make_pipeline(prepare, last).fit(data.features, data.frame["y"])
    types = {"Race": object, "Position": object, "oral exam": "float32", "Written": "float32"}
    return model, to_onnx(model, data.features.astype(types)[:1])


def test_a_pipeline_with_an_input_for_each_column(frame, tmp_path):
    data = fb.Dataset(frame, target="y", protected="Race", favorable="yes")
    model, graph = pipeline(LogisticRegression(), data)
    (file := tmp_path / "model.onnx").write_bytes(graph.SerializeToString())
    backward = fb.Dataset(frame.iloc[:, ::-1], target="y", protected="Race", favorable="yes")
    for loaded in (fb.load_model(file), onnxruntime.InferenceSession(file)):
        scores = fb.Model(loaded, backward).scores(backward.features)
        np.testing.assert_allclose(scores, model.predict_proba(data.features), atol=1e-5)
        assert len(fb.flips(loaded, data).inputs) == len(fb.flips(model, data).inputs) > 0
    with pytest.raises(fb.InputError, match=r"takes 'Written', which the table's features lack"):
        fb.Model(graph, fb.Dataset(frame, target="y", protected="Race", ignore="Written"))


def test_a_regressor(frame):
    data = fb.Dataset(frame.assign(y=100.5 * frame["Written"]), target="y", protected="Race")
    model, graph = pipeline(LinearRegression(), data)
    scores = fb.Model(graph, data, as_scores=True).predict(data.features)
    np.testing.assert_allclose(scores, model.predict(data.features), rtol=1e-5)


def test_a_network_that_was_exported_for_batches_of_one_size(frame, tmp_path):
    numbers = frame.assign(Race=frame["Race"].eq("W").astype(int))
    data = fb.Dataset(numbers, target="y", protected="Race", ignore="Position")
    network = torch.nn.Linear(3, 1).requires_grad_(False)
    network.weight[:], network.bias[:] = torch.tensor([9.0, 0, 1]), -75.5
    torch.onnx.export(network, (torch.zeros(7, 3),), file := tmp_path / "a.onnx", dynamo=False)
    assert (fb.Model(fb.load_model(file), data).predict(data.features) == frame["y"]).all()
    with pytest.raises(fb.InputError, match="takes 3 numbers, but the table has 4"):
        fb.Model(fb.load_model(file), fb.Dataset(numbers, target="y", protected="Race"))


def test_a_damaged_file_is_refused(tmp_path):
    (file := tmp_path / "a.onnx").write_bytes(b"no model")
    with pytest.raises(fb.InputError, match="could not be read as a model"):
        fb.load_model(file)
