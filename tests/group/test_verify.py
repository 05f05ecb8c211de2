import itertools
import json

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from helpers import biased, loan_data, loans
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import fairbench as fb
from fairbench.group.metrics import ratio_bounds


def recorded(**groups):
    """Recorded decisions: for each group, (favored, rows)."""
    rows = [(name, int(i < k)) for name, (k, n) in groups.items() for i in range(n)]
    return fb.Dataset(pd.DataFrame(rows, columns=["g", "d"]), protected="g", decisions="d")


@pytest.mark.parametrize("seed", range(3))
def test_metrics_agree_with_fairlearn(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers([2, 3, 2, 2], size=(300, 4)), columns=["a", "b", "y", "p"])
    data = fb.Dataset(frame, protected=["a", "b"], target="y", favorable=1)
    result = fb.verify(lambda rows: rows["p"], data)
    given_ = {"y_true": frame["y"], "y_pred": frame["p"], "sensitive_features": frame[["a", "b"]]}
    assert result.disparate_impact == pytest.approx(fairlearn.demographic_parity_ratio(**given_))
    for ours, theirs in [
        (result.statistical_parity_difference, fairlearn.demographic_parity_difference),
        (result.equalized_odds_difference, fairlearn.equalized_odds_difference),
        (result.equal_opportunity_difference, fairlearn.equal_opportunity_difference),
    ]:
        assert ours == pytest.approx(theirs(**given_))
    means = frame.groupby(["a", "b"])["p"].mean()
    pd.testing.assert_series_equal(result.rates["rate"], means, check_names=False)
    assert (result.most_favored, result.least_favored) == (means.idxmax(), means.idxmin())
    precision = frame[frame["p"] == 1].groupby(["a", "b"])["y"].mean()
    assert result.predictive_parity_difference == pytest.approx(np.ptp(precision))


def test_intervals_are_clopper_and_pearsons():
    rates = fb.verify(None, recorded(a=(0, 21), b=(7, 20), c=(5, 5))).rates
    for row in rates.itertuples():
        test = binomtest(row.favored, row.rows)
        assert (row.counted_lower, row.counted_upper) == pytest.approx(tuple(test.proportion_ci()))
        assert (row.lower, row.upper) == pytest.approx(tuple(test.proportion_ci(1 - 0.05 / 3)))


@pytest.mark.parametrize(
    ("groups", "verdict"),
    [
        ({"a": (1000, 2000), "b": (1010, 2000)}, "passes"),
        ({"a": (500, 2000), "b": (1000, 2000)}, "fails"),
        ({"a": (5, 10), "b": (5, 10)}, "undecided"),
        ({"a": (1, 10), "b": (5, 10)}, "undecided"),
        ({"a": (1000, 2000)}, "undecided"),
        ({"a": (0, 2000), "b": (0, 2000)}, "undecided"),
    ],
)
def test_the_verdict_needs_evidence(groups, verdict):
    result = fb.verify(None, recorded(**groups))
    assert result.verdict == verdict
    assert verdict in result.headline.lower()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["verdict"] == verdict


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)).map(sorted), min_size=2, max_size=3)
)
def test_ratio_bounds_are_the_extremes(ends):
    ratios = [min(r) / max(r) for r in itertools.product(*(range(a, b + 1) for a, b in ends))]
    assert ratio_bounds(*np.array(ends).T / 10) == pytest.approx((min(ratios), max(ratios)))


def test_min_rows_and_reference():
    data = recorded(a=(1000, 2000), b=(950, 2000), tiny=(0, 3))
    assert fb.verify(None, data, min_rows=1).disparate_impact == 0
    result = fb.verify(None, data, min_rows=10, reference="b")
    assert (result.disparate_impact, result.verdict) == (0.95, "passes")
    assert result.rates["ratio_to_reference"].tolist() == pytest.approx([1 / 0.95, 1, 0])
    with pytest.raises(fb.InputError, match="Did you mean 'tiny'"):
        fb.verify(None, data, reference="Tiny")


def test_missing_values_and_bands_are_groups():
    frame = pd.DataFrame({"age": [24, 25, 39, 40, None], "d": [0, 1, 1, 0, 1]})
    data = fb.Dataset(frame, protected="age", decisions="d", bands={"age": [40, 25]})
    result = fb.verify(None, data)
    assert list(result.rates.index[:3]) == ["under 25", "25 to under 40", "40 and over"]
    assert result.rates["rate"].tolist() == [0, 1, 0, 1]
    assert "(missing)" in repr(result)


def test_a_group_without_positives_has_no_true_positive_rate():
    frame = pd.DataFrame({"g": list("aabb"), "y": [0, 0, 1, 0], "d": [1, 0, 1, 0]})
    result = fb.verify(None, fb.Dataset(frame, protected="g", target="y", decisions="d"))
    assert np.isnan(result.rates.loc["a", "true_positive_rate"])
    assert np.isnan(result.equalized_odds_difference)


def test_labels_that_cannot_be_matched_are_refused_not_counted_as_zero():
    with pytest.raises(fb.InputError, match="Name it with favorable="):
        fb.verify(biased, fb.Dataset(loans(), protected="sex", target="approved"))

    def numbered(frame):
        return (biased(frame) == "yes").astype(int)

    with pytest.raises(fb.InputError, match="classes="):
        fb.verify(numbered, loan_data())
    named = fb.Model(numbered, loan_data(), classes=["no", "yes"])
    assert fb.verify(named, loan_data()).rates.equals(fb.verify(biased, loan_data()).rates)


def test_a_time_out_never_passes():
    result = fb.verify(biased, loan_data(), min_ratio=0, max_seconds=1e-9)
    assert (result.verdict, result.stopped_by) == ("undecided", "time")
    assert "ended early" in repr(result)


def test_a_model_that_counts_classes_from_zero_is_not_read_in_the_tables_numbers():
    def refused(frame):
        return (biased(frame) == "no") * 1

    frame = loans().assign(approved=lambda f: refused(f) + 1)
    data = fb.Dataset(frame, protected="sex", target="approved", favorable=1)
    with pytest.raises(fb.InputError, match="the table's labels are 1, 2"):
        fb.verify(refused, data)
    assert "gain" not in fb.flips(refused, data).by_group
    rates = fb.verify(fb.Model(refused, data, classes=[1, 2]), data).rates["rate"]
    assert rates.tolist() == (frame["approved"] == 1).groupby(frame["sex"]).mean().tolist()


def test_groups_of_half_precision_floats():
    frame = pd.DataFrame({"g": np.float16([0, 0, 1, 1]), "d": [0, 1, 1, 1]})
    result = fb.verify(None, fb.Dataset(frame, protected="g", decisions="d"))
    assert result.rates["rate"].to_dict() == {0: 0.5, 1: 1}
