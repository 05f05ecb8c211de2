import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import Counting
from scipy.special import logit

import fairbench as fb
from fairbench.individual.methods.frontier.forecast import Changes, Forecast
from fairbench.individual.methods.frontier.population import FittedLevels


@pytest.fixture(scope="module")
def data():
    values = np.random.default_rng(0).integers(100, size=(300, 10))
    frame = pd.DataFrame(values).add_prefix("x").assign(sex=np.arange(300) % 2)
    return fb.Dataset(frame, protected="sex")


def linear(gap):
    def scores(frame):
        logit = (frame.to_numpy()[:, :10] - 49.5) @ np.linspace(-0.05, 0.06, 10) + gap * frame[
            "sex"
        ]
        return np.column_stack([1 / (1 + np.exp(logit)), 1 / (1 + np.exp(-logit))])

    return scores


def test_it_reaches_far_more_regions_than_uniform_draws(data):
    frontier, uniform = (
        fb.search(linear(0.3), data, m, max_tests=20_000) for m in ("frontier", "themis")
    )
    assert frontier.regions > 10_000 > 10 * uniform.regions


def test_it_finds_a_thin_band_from_labels_alone(data):
    def labels(frame):
        return linear(0.02)(frame).argmax(axis=1)

    frontier, uniform = (
        fb.search(labels, data, m, max_tests=20_000) for m in ("frontier", "themis")
    )
    assert frontier.regions > 4 * uniform.regions > 0


@pytest.mark.slow
@pytest.mark.parametrize("most", [0, 1, 3])
def test_max_changes_holds_for_every_tested_input(data, most):
    counting = Counting(linear(1))
    result = fb.search(counting, data, fb.Frontier(max_changes=most), max_tests=3000)
    rows = data.features.to_numpy()
    for frame, width in ((counting.seen, 10), (result.inputs, 11)):
        changes = (frame.to_numpy()[:, None, :width] != rows[:, :width]).sum(axis=2).min(axis=1)
        assert changes.max() == most
    if most == 0:
        assert (result.tests, result.found) == (300, fb.flips(linear(1), data).found)


def test_a_round_with_room_for_just_one_move_after_a_round_without_finds():
    frame = pd.DataFrame({"x": np.arange(120) % 8, "z": np.arange(120) % 3})
    data = fb.Dataset(frame.assign(sex=np.arange(120) // 60), protected="sex")
    for seed in range(10):
        result = fb.search(lambda f: f["x"] + 3 * f["sex"] > 5, data, max_tests=200, seed=seed)
        assert (result.tests, result.found) == (24, 9)


def staff(n=1500):
    """Grade follows from degree, and nobody has worked since before the age of 18."""
    rng = np.random.default_rng(0)
    age, degree = rng.integers(20, 60, n), rng.integers(8, size=n)
    frame = pd.DataFrame(rng.integers(20, size=(n, 6))).add_prefix("x")
    years = (rng.random(n) * (age - 18)).astype(int)
    frame = frame.assign(
        age=age, years=years, degree=degree, grade=degree // 2, sex=np.arange(n) % 2
    )
    return fb.Dataset(frame, protected="sex")


def promotes(frame):
    logit = (frame["x0"] + frame["x1"] + frame["years"] - 30) / 4 + 0.6 * frame["sex"]
    return np.column_stack([1 / (1 + np.exp(logit)), 1 / (1 + np.exp(-logit))])


def impossible(inputs):
    return (inputs["grade"] != inputs["degree"] // 2) | (inputs["years"] > inputs["age"] - 15)


@pytest.mark.parametrize(("scored", "factor"), [(True, 8), (False, 3)])
def test_near_the_rows_it_finds_more_than_blind_changes_and_fewer_impossible_people(scored, factor):
    def blind(oracle, rng):
        while True:
            codes = oracle.rows[rng.integers(len(oracle.rows), size=500)]
            for column in rng.choice(oracle.space.unprotected, (2, 500)):
                codes[np.arange(500), column] = rng.integers(oracle.space.sizes[column])
            oracle.test(codes)

    model, data = promotes if scored else lambda rows: promotes(rows).argmax(axis=1), staff()
    ours, theirs = (
        fb.search(model, data, m, max_tests=5000) for m in (fb.Frontier(max_changes=2), blind)
    )
    assert ours.regions > factor * theirs.regions
    assert impossible(ours.inputs).mean() < 0.03 < 0.25 < impossible(theirs.inputs).mean()


def test_near_the_rows_it_still_finds_bias_that_only_impossible_people_meet():
    def model(rows):
        return (rows["degree"] == 0) & (rows["grade"] == 3) & (rows["sex"] == 1)

    result = fb.search(model, staff(), fb.Frontier(max_changes=2), max_tests=3000)
    assert result.found > 1000


def test_near_the_rows_it_reaches_every_valid_neighbor_of_a_small_table():
    frame = pd.DataFrame({"x": [0, 3, 7], "y": [0, 5, 2], "z": list("aab"), "sex": [0, 1, 0]})
    data = fb.Dataset(frame, protected="sex", valid=lambda rows: rows["x"] != 5)
    result = fb.search(lambda rows: rows["sex"] == 1, data, fb.Frontier(max_changes=1))
    rows = frame[["x", "y", "z"]].to_numpy()
    every = itertools.product([0, 1, 2, 3, 4, 6, 7], range(6), "ab")
    near = {point for point in every if (rows != np.array(point, object)).sum(axis=1).min() <= 1}
    assert set(result.inputs[["x", "y", "z"]].itertuples(index=False, name=None)) == near


def test_the_forecast_learns_the_effects_of_a_linear_model():
    data, rng = staff(), np.random.default_rng(0)
    space = data.space
    forecast = Forecast(space, FittedLevels(space, space.encode(data.frame), rng))
    none = np.empty((2, 0), np.intp)

    def ends(codes):
        low = logit(promotes(space.decode(codes).assign(sex=0))[:, 1])
        return np.array([low, low + 0.6])

    for codes in np.split(space.sample(8000, rng), 4):
        forecast.learn(Changes(none, none, none), codes, ends(codes), np.zeros(len(codes), bool))
    low, high = ends(codes := space.sample(500, rng))
    truth = np.maximum(low, -high)
    assert abs(forecast.shortfall(codes) - truth).mean() < truth.std() / 8


@pytest.mark.parametrize("most", [None, 2])
def test_a_salary_steers_it_as_well_as_a_probability(data, most):
    def salary(frame):
        return 50_000 + 10_000 * logit(linear(0.2)(frame)[:, 1])

    by_salary, by_probability = (
        fb.search(model, data, fb.Frontier(max_changes=most), max_tests=5000)
        for model in (fb.Model(salary, data, threshold=50_000), linear(0.2))
    )
    assert by_salary.regions > 0.85 * by_probability.regions
