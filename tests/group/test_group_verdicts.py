"""What a verdict and its sentence claim, at the threshold and on unfinished work."""

import numpy as np
import pandas as pd
import pytest
from group_helpers import small_data
from scipy import stats

import fairbench as fb
from fairbench.group.task import RateBounds

RULE = fb.Rules([[("x", ">=", 1)]])


def two_coins(low, high, **options):
    groups = {"a": {"x": {1: low, 0: 1 - low}}, "b": {"x": {1: high, 0: 1 - high}}}
    population = fb.Population(groups, protected="g")
    return fb.verify(RULE, population.sample(100), population=population, **options)


def answering(lower, upper, **fields):
    return lambda task: RateBounds(lower=np.array(lower), upper=np.array(upper), **fields)


@pytest.mark.parametrize("method", ["auto", "enumeration", "learning", "fairsquare"])
@pytest.mark.parametrize(
    ("low", "high", "min_ratio"), [(0.6, 0.75, 0.8), (0.08, 0.1, 0.8), (0.3, 0.3, 1)]
)
def test_a_ratio_at_the_threshold_passes(method, low, high, min_ratio):
    assert two_coins(low, high, method=method, min_ratio=min_ratio).verdict == "passes"
    assert two_coins(low - 1e-9, high, method=method, min_ratio=min_ratio).verdict == "fails"


def test_a_ratio_is_not_rounded_across_the_threshold():
    assert "The ratio, 0.7999, fails the required 0.8." in two_coins(0.5999, 0.75).headline
    assert "The ratio, 0.80, passes" in two_coins(0.6, 0.75).headline
    assert "The ratio, 0.754, passes" in two_coins(0.377, 0.5, min_ratio=0.753).headline


def test_the_middle_of_wide_bounds_is_not_told_as_the_rate():
    result = two_coins(0.1, 0.9, method=answering([0.0, 0.8], [0.4, 1.0]))
    assert "between 0% and 40.0% of the group a" in result.headline
    assert "The ratio, somewhere from 0.00 to 0.50, fails" in result.headline
    assert "verified" not in repr(result)
    alike = two_coins(0.1, 0.9, method=answering([0.1, 0.1], [0.9, 0.9]))
    assert "between 10.0% and 90.0% of the group b" in alike.headline


def test_every_group_is_said_only_of_every_group():
    frame = pd.DataFrame({"g": list("aabbc"), "x": [0, 1, 0, 1, 0]})
    data = fb.Dataset(frame, protected="g")
    assert "50.0% of every compared group" in fb.verify(RULE, data, min_rows=2).headline
    late = answering([0.5, 0.5, 0.0], [0.5, 0.5, 1.0], stopped_by="time")
    headline = fb.verify(RULE, data, population="independent", method=late).headline
    assert "every" not in headline
    assert "Some groups were not reached" in headline


def test_a_coarse_copy_does_not_fail_the_model():
    data = small_data(1)
    method = fb.Enumeration(bins=2)
    result = fb.verify(fb.train(data, "lr"), data, population="independent", method=method)
    assert result.disparate_impact_bounds[1] < 0.8
    assert result.verdict == "undecided"
    assert "coarse copy" in result.headline


@pytest.mark.parametrize("method", ["auto", "enumeration", "learning", "fairsquare"])
def test_ctrl_c_while_the_model_is_read_keeps_the_count(method, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("fairbench.group.task.read_structure", interrupted)
    result = two_coins(0.5, 0.5, method=method)
    assert (result.stopped_by, result.verdict) == ("user", "undecided")
    assert result.rates["rows"].sum() == 100


@pytest.mark.parametrize(
    ("law", "rate"),
    [
        (stats.poisson(3, loc=0.1), 1 - np.exp(-3)),
        (stats.rv_discrete(values=([0.5, 1.5], [0.7, 0.3])), 0.3),
        (stats.rv_discrete(values=([-1, 0, 10**9], [0.5, 0.25, 0.25]))(loc=1), 0.5),
    ],
)
def test_discrete_distributions_off_the_integers(law, rate):
    population = fb.Population({"a": {"x": law}, "b": {"x": law}}, protected="g")
    result = fb.verify(RULE, population.sample(50), population=population)
    assert result.rates["rate"].tolist() == pytest.approx([rate, rate], abs=1e-9)


def test_a_precision_that_the_bounds_leave_open_is_no_value():
    result = fb.verify(RULE, labeled_coins(), population="independent", method=barely_favoring)
    assert result.rates[["precision_lower", "precision_upper"]].iloc[0].tolist() == [0, 1]
    assert np.isnan(result.rates["precision"].iloc[0])
    assert np.isnan(result.predictive_parity_difference)


def labeled_coins():
    frame = pd.DataFrame({"g": list("aaaabbbb"), "x": [0, 1] * 4, "y": [0, 0, 1, 1] * 2})
    return fb.Dataset(frame, protected="g", target="y")


def barely_favoring(task):
    return RateBounds(lower=np.array([0, 0.5]), upper=np.array([1e-9, 0.5]))
