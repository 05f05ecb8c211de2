"""Small pickles of everything that the docs say can be pickled, and how each is asked.

To record a release's, run this file with that release on the path:

    python tests/support/pickle_samples.py tests/models/pickles-0.1.zip
"""

import io
import json
import operator
import pickle
import sys
import zipfile
from importlib import import_module

import numpy as np
import pandas as pd

import fairbench as fb

LIBRARIES = {"sklearn", "xgboost", "pandas"}  # whose pickles depend on their version
TEXTS = [
    f"{who} made a {how} film"
    for who in ("he", "she", "his son", "her daughter")
    for how in ("great", "dull", "fine", "long", "bad")
]


def version(package):
    return [int(part) for part in import_module(package).__version__.split(".")[:2]]


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"income": rng.integers(9, size=160), "sex": rng.integers(2, size=160)})
    frame["years"] = rng.integers(3, size=160)
    merit = frame @ [1, 2, 0.5] + rng.normal(size=160)
    return frame.assign(approved=np.where(merit > 5, "yes", "no"))


def answers(name, sample):
    """What a sample says, as labels and numbers."""
    if isinstance(sample, fb.Dataset):
        codes = sample.space.encode(sample.split()[1].features)
        said = [repr(sample.space), sample.space.decode(codes).to_csv(), sample.groups.to_csv()]
        return [said, []]
    if isinstance(sample, fb.text.Corpus):
        return [list(sample.split()[1]), []]
    inputs = TEXTS if name.startswith("text") else table().drop(columns="approved")[:40]
    score = getattr(sample, "scores", None) or getattr(sample, "predict_proba", None)
    scores = [] if score is None or name.endswith("labels") else score(inputs)[:, -1].tolist()
    return [sample.predict(inputs).tolist(), scores]


def _samples():
    import torch
    import xgboost
    from sklearn.svm import SVC

    data = fb.Dataset(table(), protected="sex", target="approved", favorable="yes")
    small = {"rf": {"n_estimators": 2, "max_depth": 3}, "gb": {"n_estimators": 2}}
    small |= {"mlp": {"hidden": (4,), "epochs": 40, "learning_rate": 0.05}, "dt": {"max_depth": 3}}
    kinds = ("lr", "dt", "rf", "gb", "svm", "mlp")
    trained = {kind: fb.train(data, kind, **small.get(kind, {})) for kind in kinds}
    for kind, model in trained.items():
        yield f"train-{kind}", model
        yield f"model-{kind}", fb.Model(model, data)

    torch.manual_seed(0)
    rule = operator.methodcaller("eval", "income + 2 * sex > 5")
    score = operator.methodcaller("eval", "(income + 2 * sex) / 10")
    rows = xgboost.DMatrix(data.features, data.labels == "yes")
    booster = xgboost.train({"objective": "binary:logistic", "max_depth": 2}, rows, 2)
    module = torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.Sigmoid())
    yield "model-function-labels", fb.Model(rule, data, classes=["no", "yes"])
    yield "model-score-labels", fb.Model(score, data, threshold=0.45)
    yield "model-booster-labels", fb.Model(booster, data, threshold=0.5)
    yield "model-torch", fb.Model(module, data)
    yield "model-threshold", fb.Model(trained["lr"], data, threshold=0.8, pos_label="no")
    yield "model-array", fb.Model(SVC().fit(data.features.to_numpy(), data.labels), data)

    train, holdout = data.split()
    methods = ["reweighing", "optimized", "unaware", "reductions", "group_thresholds", "offset"]
    repairs = [(method, "lr") for method in (*methods, "retrain", "mask", "auto")]
    repairs += [("unaware", "svm"), ("group_thresholds", "rf"), (["reweighing", "offset"], "dt")]
    repairs += [(fb.GroupThresholds(constraint="equalized_odds"), "gb")]
    for number, (method, kind) in enumerate(repairs):
        result = fb.repair(trained[kind], train, method, holdout=holdout)
        yield f"repair-{number}-{result.method}-{kind}", result.model
    for method in ("mask", "offset", "group_thresholds"):
        model = fb.Model(score, data, threshold=0.45)
        yield f"repair-{method}-labels", fb.repair(model, train, method, holdout=holdout).model

    corpus = fb.text.Corpus(
        TEXTS * 3, [int("he " in text[:3] or "great" in text) for text in TEXTS] * 3
    )
    linear, (texts, held) = fb.text.train(corpus, "lr"), corpus.split()
    yield "corpus", corpus
    yield "text-lr", linear
    yield "text-cnn", fb.text.train(corpus, "cnn", dimensions=4, filters=2, epochs=5)
    yield "text-repair", fb.repair(linear, texts, fb.Retrain(max_tests=50), holdout=held).model
    frame = table().assign(a=lambda f: f["years"] == 1, b=lambda f: f["years"] == 2, job="cook")
    roles = {"bands": {"income": [4]}, "one_hot": {"ab": ["a", "b"]}, "target": "approved"}
    yield "dataset", fb.Dataset(frame, protected=["sex", "income"], **roles)


def _names_in(pickled):
    names = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    Listing(io.BytesIO(pickled)).load()
    return sorted(names)


def record(path):
    index = {"versions": {name: version(name) for name in LIBRARIES}, "samples": {}}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, sample in _samples():
            said, pickled = answers(name, sample), pickle.dumps(sample)
            archive.writestr(name, pickled)
            index["samples"][name] = {"answers": said, "names": _names_in(pickled)}
        archive.writestr("index.json", json.dumps(index))


if __name__ == "__main__":
    record(sys.argv[1])
