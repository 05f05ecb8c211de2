"""What a verdict and its sentence claim, at the threshold and on unfinished work."""

import itertools

import numpy as np
import pandas as pd
import pytest
from group_helpers import small_data
from scipy import stats

import fairbench as fb
from fairbench.core.messages import worded
from fairbench.group.fitted import FittedPopulation
from fairbench.group.task import RateBounds

RULE = fb.Rules([[("x", ">=", 1)]])


def two_coins(low, high, **options):
    groups = {"a": {"x": {1: low, 0: 1 - low}}, "b": {"x": {1: high, 0: 1 - high}}}
    population = fb.Population(groups, protected="g", favorable=1)
    return fb.verify(RULE, population.sample(100), population=population, **options)


def answering(lower, upper, **fields):
    return lambda task: RateBounds(lower=np.array(lower), upper=np.array(upper), **fields)


@pytest.mark.parametrize("method", ["auto", "enumeration", "learning", "fairsquare"])
@pytest.mark.parametrize(
    ("low", "high", "min_ratio"), [(0.6, 0.75, 0.8), (0.08, 0.1, 0.8), (0.3, 0.3, 1)]
)
@pytest.mark.slow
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
    return fb.Dataset(frame, protected="g", target="y", favorable=1)


def barely_favoring(task):
    return RateBounds(lower=np.array([0, 0.5]), upper=np.array([1e-9, 0.5]))


def test_a_verifier_that_obeys_the_run_keeps_its_bounds_and_is_asked_no_more():
    asked = []

    def halfway(task):
        asked.append(task.given)
        lower, upper = np.zeros(2), np.ones(2)
        with task.run.until_stopped():
            lower[:], upper[:] = 0.4, 0.6
            raise KeyboardInterrupt
        return RateBounds(lower=lower, upper=upper, stopped_by=task.stopped_by)

    result = fb.verify(RULE, labeled_coins(), population="independent", method=halfway, min_ratio=0)
    assert (asked, result.stopped_by, result.verdict) == (["everyone"], "user", "undecided")
    assert result.rates[["lower", "upper"]].to_numpy().tolist() == [[0.4, 0.6]] * 2
    assert result.rates["true_positive_rate_upper"].tolist() == [1, 1]


def test_a_verifiers_own_limit_ends_only_its_task():
    limited = answering([0.4, 0.4], [0.6, 0.6], stopped_by="queries")
    result = fb.verify(RULE, labeled_coins(), population="independent", method=limited)
    assert result.stopped_by == "queries"
    assert result.rates["false_positive_rate_upper"].tolist() == [0.6, 0.6]


def test_ctrl_c_between_two_tasks_keeps_everyones_rates(monkeypatch):
    fit, calls = FittedPopulation.networks, itertools.count()

    def interrupted(self, among):
        if next(calls) == 1:
            raise KeyboardInterrupt
        return fit(self, among)

    monkeypatch.setattr(FittedPopulation, "networks", interrupted)
    result = fb.verify(RULE, labeled_coins(), population="pooled")
    assert (result.stopped_by, result.verdict) == ("user", "undecided")
    assert result.rates["rate"].tolist() == [0.5, 0.5]


def test_a_sample_that_is_interrupted_keeps_what_was_drawn():
    def model(frame):
        if len(frame) > 1024:  # after the count, and each group's first sample
            raise KeyboardInterrupt
        return RULE.predict(frame)

    result = fb.verify(model, labeled_coins(), population="independent")
    first = result.rates.iloc[0]
    assert (result.stopped_by, result.verdict) == ("user", "undecided")
    assert 0.4 < first["lower"] < 0.5 < first["upper"] < 0.6


def test_a_stated_population_in_which_no_label_is_favorable():
    groups = {("a", 0): {"x": {1: 0.25, 0: 0.75}}, ("b", 0): {"x": {1: 0.5, 0: 0.5}}}
    population = fb.Population(groups, protected="g", target="y")
    rates = fb.verify(RULE, labeled_coins(), population=population).rates
    assert rates["rate"].tolist() == rates["false_positive_rate"].tolist() == [0.25, 0.5]
    assert rates["true_positive_rate"].isna().all()


def test_notes_and_errors_name_their_parameters():
    def spelled(text):
        return worded(text, lambda parameter: f"<{parameter.name}>")

    assert "<min_rows> leaves such groups out" in spelled(fb.verify(RULE, labeled_coins()).notes[0])
    many = fb.Dataset(pd.DataFrame({"g": [f"g{n}" for n in range(30)], "x": 1}), protected="g")
    assert spelled(fb.verify(RULE, many).detail_blocks()[0].title).endswith("; <rates>):")
    for parameter, model, options in (
        ("decisions", None, {}),
        ("min_rows", RULE, {"min_rows": 0}),
        ("population", RULE, {"method": "learning"}),
    ):
        with pytest.raises(fb.InputError) as caught:
            fb.verify(model, labeled_coins(), **options)
        assert caught.value.parameter == parameter


@pytest.mark.parametrize(("refused", "warns"), [(110, True), (20, False)])
def test_a_pass_says_when_rejections_are_far_from_equal(refused, warns):
    hired = np.r_[np.arange(2000) >= refused, np.arange(2000) >= 15]
    frame = pd.DataFrame({"sex": np.repeat(["F", "M"], 2000), "hired": hired})
    result = fb.verify(None, fb.Dataset(frame, protected="sex", decisions="hired", favorable=True))
    assert result.verdict == "passes"
    assert ("5.5% of one group get another decision" in result.headline) == warns
    assert ("rejections" in result.headline) == warns


def test_a_model_without_queries_left_ends_all_tasks():
    data = labeled_coins()
    model = fb.Model(lambda rows: RULE.predict(rows), data, max_queries=3 * len(data) + 2000)
    result = fb.verify(model, data, population="independent")
    assert (result.stopped_by, result.verdict) == ("queries", "undecided")
    assert result.rates["false_positive_rate_upper"].tolist() == [1, 1]
