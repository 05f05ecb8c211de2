"""XGBoost's and LightGBM's models decide as they do in their owners' hands."""

import io

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse

import fairbench as fb
from fairbench.models.files import is_model_file

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.integers(0, 10, 600), "sex": RNG.integers(0, 2, 600)})
Y = (X["x"] % 9 + 3 * X["sex"] + RNG.normal(size=600) > 6).astype(int)
QUIET = {"verbose": -1, "num_threads": 1}


def table(favorable):
    return fb.Dataset(X.assign(y=Y), protected="sex", target="y", favorable=favorable)


def by_xgboost(rows=X, missing=np.nan, **settings):
    """A Booster, and its scores for the rows."""
    matrix = xgboost.DMatrix(rows, Y, missing=missing)
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1} | settings, matrix, 20)
    return booster, booster.predict(matrix)


def by_lightgbm(objective="binary"):
    booster = lightgbm.train(QUIET | {"objective": objective}, lightgbm.Dataset(X, Y), 20)
    return booster, booster.predict(X)


@pytest.mark.parametrize("favorable", [0, 1])
@pytest.mark.parametrize(
    "fit",
    [
        by_lightgbm,
        by_xgboost,
        lambda: by_xgboost(booster="gblinear"),
        lambda: by_xgboost(booster="dart", tree_method="exact"),
    ],
)
def test_a_probability_is_label_ones_whatever_is_favorable(fit, favorable):
    (booster, chances), data = fit(), table(favorable)
    assert (fb.Model(booster, data).predict(X) == (chances > 0.5)).all()
    reached = (chances if favorable else 1 - chances) >= 0.3
    assert ((fb.Model(booster, data, threshold=0.3).predict(X) == favorable) == reached).all()


@pytest.mark.parametrize(
    "fit", [lambda: by_xgboost(objective="binary:logitraw"), lambda: by_lightgbm("regression")]
)
def test_any_other_score_needs_a_threshold_and_its_label(fit):
    booster, scores = fit()
    assert (fb.Model(booster, table(1), threshold=0.4).predict(X) == (scores >= 0.4)).all()
    with pytest.raises(fb.InputError, match="pos_label="):
        fb.Model(booster, table(0), threshold=0.4)
    model = fb.Model(booster, table(0), threshold=0.4, pos_label=1)
    assert (model.predict(X) == (scores >= 0.4)).all()


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("form", ["missing=0", "sparse"])
def test_zeros_that_stood_for_missing_values(form, method):
    rows = sparse.csr_matrix(X.to_numpy()) if form == "sparse" else X
    booster, chances = by_xgboost(rows, np.nan if form == "sparse" else 0, tree_method=method)
    with pytest.raises(fb.InputError, match="If 0 stood for missing") as caught:
        fb.flips(booster, table(1))
    assert caught.value.parameter == "missing"
    model = fb.Model(fb.Model(booster, table(1), missing=0), table(1))
    assert (model.predict(X) == (chances > 0.5)).all()
    assert fb.flips(model, table(1)).found > 100
    assert fb.flips(fb.Model(booster, table(1), missing=np.nan), table(1)).found == 0
    with pytest.raises(fb.InputError, match="only for XGBoost"):
        fb.Model(by_lightgbm()[0], table(1), missing=0)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("bare", [False, True])
def test_categories_come_back_from_a_csv_file(library, bare):
    frame = X.assign(
        sex=pd.Categorical.from_codes(X["sex"], ["M", "F"]),
        x=pd.Categorical(10 * X["x"], categories=range(90, -1, -10)),
        plan=pd.Categorical(np.where(X["x"] == 9, None, "basic")),
    )
    if library == "xgboost":
        fitted = xgboost.XGBClassifier(n_estimators=8, n_jobs=1, enable_categorical=True)
    else:
        fitted = lightgbm.LGBMClassifier(n_estimators=20, min_data_per_group=5, **QUIET)
    model = fitted.fit(frame, Y)
    if bare:
        model = fitted.get_booster() if library == "xgboost" else fitted.booster_
    text = frame.assign(y=Y).to_csv(index=False, na_rep="None")
    read = pd.read_csv(io.StringIO(text), keep_default_na=False)
    data = fb.Dataset(read, protected="sex", target="y", favorable=1)
    for rows in (slice(None), frame["sex"] == "M"):
        scores = fb.Model(model, data).scores(read[rows])
        np.testing.assert_allclose(scores, fitted.predict_proba(frame[rows]), atol=1e-6)
    if not bare:
        repaired = fb.repair(model, data, "reweighing", holdout=data).model
        assert fb.verify(repaired, data).rates["rows"].sum() == len(read)


@pytest.mark.parametrize("name", ["model.json", "model.ubj", "model.txt"])
def test_their_own_files_need_no_trust(name, tmp_path):
    rng, file = np.random.default_rng(0), tmp_path / name
    rows = pd.DataFrame({"x": rng.normal(size=300), "sex": rng.choice(["F", "M"], 300)})
    rows["job"] = rng.choice(["nurse", "cook", "clerk"], 300)
    labels = rows.eval("x + (sex == 'M') + (job == 'cook')") + rng.normal(size=300) > 1
    typed = rows.astype({"sex": "category", "job": pd.CategoricalDtype(rows["job"].unique())})
    if name == "model.txt":
        fitted = lightgbm.LGBMClassifier(n_estimators=9, min_data_per_group=5, **QUIET)
        text = fitted.fit(typed, labels).booster_.model_to_string()
        file.write_text(text, newline="\r\n")  # as after a checkout on Windows
    else:
        fitted = xgboost.XGBClassifier(early_stopping_rounds=9, enable_categorical=True, n_jobs=1)
        held_out = [(typed[200:], labels[200:])]
        fitted.fit(typed[:200], labels[:200], eval_set=held_out, verbose=False).save_model(file)
    data = fb.Dataset(rows.assign(y=np.where(labels, "yes", "no")), target="y", protected="sex")
    loaded = fb.load_model(file)
    assert is_model_file(file)
    assert fb.Model(loaded, data).scores(rows) == pytest.approx(fitted.predict_proba(typed))
    assert fb.certify(loaded, data).at_least == fb.certify(fitted, data).at_most > 0

    whole = file.read_bytes()
    for damaged in (whole[: len(whole) // 2], b'{"name": "settings"}'):
        file.write_bytes(damaged)
        with pytest.raises(fb.InputError, match="Save"):
            fb.load_model(file)
    assert not is_model_file(file)


def test_xgboost_is_not_given_a_binary_file_that_is_cut_off(tmp_path):
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(np.eye(3), label=[0, 1, 1]), 1)
    whole, file = booster.save_raw("ubj"), tmp_path / "model.ubj"
    for end in (*range(20, len(whole), 37), *range(-30, 0)):
        file.write_bytes(whole[:end])
        with pytest.raises(fb.InputError, match="is cut off"):
            fb.load_model(file)
