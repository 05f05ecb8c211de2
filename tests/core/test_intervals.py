"""The intervals between counted shares: against a peer formula, enumeration and simulation."""

import itertools

import numpy as np
import pytest
from scipy.stats import binom
from scipy.stats.contingency import relative_risk

from fairbench.core.intervals import difference_interval, gap_range, ratio_interval, ratio_range


def test_large_counts_agree_with_the_relative_risk():
    counts = 579, 1052, 1047, 1648
    wanted = pytest.approx(tuple(relative_risk(*counts).confidence_interval()), abs=0.003)
    assert ratio_interval(*counts) == wanted
    assert ratio_range([1047, 579], [1648, 1052]) == wanted


@pytest.mark.parametrize(("n1", "n2"), [(2, 3), (3, 200), (20, 20), (60, 150)])
def test_coverage_of_two_shares_summed_over_all_counts(n1, n2):
    k1, k2 = np.meshgrid(range(n1 + 1), range(n2 + 1))
    ratio, difference = ratio_interval(k1, n1, k2, n2), difference_interval(k1, n1, k2, n2)
    for p, q in itertools.product([0.01, 0.1, 0.4, 0.5, 0.8, 0.97], repeat=2):
        chances = binom.pmf(k1, n1, p) * binom.pmf(k2, n2, q)
        for (lower, upper), truth in (ratio, p / q), (difference, p - q):
            assert chances[(lower <= truth) & (truth <= upper)].sum() >= 0.95


@pytest.mark.parametrize(
    "rates", [[0.5] * 6, [0.4, 0.5, 0.45, 0.45], [0.4] * 4 + [0.5] * 4, [0.04, 0.05, 0.05]]
)
def test_coverage_of_many_groups(rates):
    rng, rows = np.random.default_rng(0), np.resize([900, 40, 300], len(rates))
    draws = rng.binomial(rows, rates, (200, len(rates)))
    for interval, truth in (ratio_range, min(rates) / max(rates)), (gap_range, np.ptp(rates)):
        lower, upper = np.transpose([interval(k, rows) for k in draws])
        assert np.mean((lower <= truth) & (truth <= upper)) >= 0.94


def test_a_range_is_that_of_the_most_unlike_pairs(monkeypatch):
    monkeypatch.setattr("fairbench.core.intervals._BLOCK", 2)
    k, n = np.array([5, 5, 5, 40, 90, 0]), np.array([30, 30, 30, 90, 100, 0])
    i, j = np.transpose(list(itertools.permutations(range(5), 2)))
    alone, shared = (ratio_interval(k[i], n[i], k[j], n[j], c) for c in (0.95, 0.995))
    assert ratio_range(k, n) == pytest.approx((alone[0].min(), shared[1].min()))
    alone, shared = (difference_interval(k[i], n[i], k[j], n[j], c) for c in (0.95, 0.995))
    assert gap_range(k, n) == pytest.approx((shared[0].max(), alone[1].max()))


def test_nothing_to_compare_gives_nan():
    for ends in ratio_range([0, 0], [5, 5]), ratio_range([3, 0], [5, 0]), gap_range([3], [5]):
        assert np.isnan(ends).all()
    assert np.isnan(ratio_interval(1, 2, 0, 0)).all()
    assert ratio_interval(1, 2, 0, 5)[1] == np.inf
