"""A grid of codes and a linear model on it, for the tests of search methods."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import fairbench as fb

WEIGHTS = np.array([1.0, 2.0, 0.3, -0.01])


def grid(sizes=(60, 2, 60, 200), rows=300):
    codes = np.random.default_rng(0).integers(sizes, size=(rows, 4))
    frame = pd.DataFrame(codes, columns=["a", "sex", "b", "c"])
    levels = {name: range(size) for name, size in zip(frame, sizes, strict=True)}
    return fb.Dataset(frame, protected="sex", levels=levels)


def linear(weights=WEIGHTS, intercept=-40.0):
    model = LogisticRegression().fit(grid().features[:2], [0, 1])
    model.coef_[0], model.intercept_[0] = weights, intercept
    return model


def inside(function, model, data):
    """What a function of (oracle, rng) returns."""
    result = fb.search(model, data, lambda oracle, rng: oracle.record("it", function(oracle, rng)))
    return result.details["it"]
