"""A model that answers at random, or by its batch, is told from one that decides row by row."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Counting
from scipy.stats import zscore
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fairbench as fb
from fairbench.models.confirmation import STEADY_QUERIES, check_steady, is_steady

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.integers(0, 100, 3000), "sex": RNG.integers(0, 2, 3000)})
Y = X["x"] + RNG.normal(0, 9, 3000) > 50
DATA = fb.Dataset(X.assign(y=Y), protected="sex", target="y")


def scores(chance):
    return np.column_stack([1 - chance, chance])


def normalized():
    norm = torch.nn.BatchNorm1d(2, affine=False, track_running_stats=False)
    return torch.nn.Sequential(norm, torch.nn.AdaptiveAvgPool1d(1))


UNSTEADY = {
    "median": lambda rows: rows["x"] > rows["x"].median(),
    "best of each sex": lambda rows: rows.groupby("sex")["x"].rank(pct=True) > 0.9,
    "best row": lambda rows: rows["x"] == rows["x"].max(),
    "rescaled": lambda rows: scores((rows["x"] - rows["x"].min()) / np.ptp(rows["x"] + 0.0)),
    "seeded anew": lambda rows: np.random.default_rng(1).random(len(rows)) < 0.5,
    "loses its order": lambda rows: (rows["x"].sort_values() > 50).to_numpy(),
    "rare noise": lambda rows: (rows["x"] > 50) ^ (RNG.random(len(rows)) < 0.02),
    "faint noise": lambda rows: scores(rows["x"] / 101 + RNG.normal(0, 0.001, len(rows))),
    "library step": make_pipeline(FunctionTransformer(zscore), LogisticRegression()).fit(X, Y),
    "batch norm": normalized(),
}


@pytest.mark.parametrize("name", UNSTEADY)
def test_an_unsteady_model_is_refused(name):
    with pytest.raises(fb.InputError, match="at random, or by the other") as caught:
        check_steady(fb.Model(UNSTEADY[name], DATA), DATA)
    assert caught.value.voids_result


def test_a_quota_that_only_a_large_batch_fills_shows_after_the_work():
    model = fb.Model(lambda rows: rows["x"].rank(ascending=False) <= 1000, DATA)
    assert is_steady(model, DATA)
    model.predict(X)
    assert not is_steady(model, DATA)


@pytest.mark.parametrize("rows", [1, 3, 5, 3000])
def test_a_steady_model_is_tried_once(rows):
    def rounding(frame):
        return scores((frame["x"] + 0.5) / 101 + 1e-7 * len(frame) % 1e-6)

    data = DATA.with_rows(np.arange(3000) < rows)
    for function in (rounding, lambda frame: frame["x"] > 50, lambda frame: frame["x"] < 0):
        counting = Counting(function)
        model = fb.Model(counting, data)
        model.predict(data.features)
        assert is_steady(model, data)
        spent = counting.rows
        assert is_steady(fb.Model(model, data), data)
        assert counting.rows == spent <= rows + STEADY_QUERIES


def test_library_models_are_not_asked():
    model = fb.Model(
        make_pipeline(FunctionTransformer(np.log1p), LogisticRegression()).fit(X, Y), DATA
    )
    assert is_steady(model, DATA)
    assert model.record.rows == 0


def test_an_imputer_that_samples_is_asked():
    holes = X.assign(x=X["x"].where(X.index % 2 == 0))[:300]
    imputer = IterativeImputer(sample_posterior=True, max_iter=1, random_state=0)
    fitted = make_pipeline(imputer, LogisticRegression()).fit(holes, Y[:300])
    data = fb.Dataset(holes, protected="sex")
    assert not is_steady(fb.Model(fitted, data), data)
