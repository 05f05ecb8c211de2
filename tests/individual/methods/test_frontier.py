import numpy as np
import pandas as pd
import pytest
from helpers import Counting

import fairbench as fb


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
