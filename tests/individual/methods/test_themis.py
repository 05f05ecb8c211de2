import pytest
from helpers import biased, blind, loans, true_set
from scipy.stats import binomtest

import fairbench as fb

TRUE_SHARE = len(true_set(biased)) / 360


@pytest.fixture(scope="module")
def data():
    return fb.Dataset(loans().assign(extra=0), protected="sex", levels={"extra": range(2000)})


@pytest.mark.slow
def test_the_interval_covers_the_true_share_as_often_as_it_claims(data):
    method = fb.THEMIS(confidence=0.9)
    results = [fb.search(biased, data, method, max_tests=300, seed=seed) for seed in range(60)]
    assert sum(r.interval[0] <= TRUE_SHARE <= r.interval[1] for r in results) >= 50
    exact = binomtest(results[0].found, 300).proportion_ci(0.9)
    assert results[0].interval == pytest.approx(tuple(exact))
    assert results[0].guarantee == "estimated"


def test_the_rule_stops_at_the_sample_size_of_its_formula(data):
    result = fb.search(biased, data, fb.THEMIS(confidence=0.975, margin=0.01))
    needed = 1.96**2 * TRUE_SHARE * (1 - TRUE_SHARE) / 0.01**2
    assert result.stopped_by == "done"
    assert 0.9 * needed < result.tests < 1.35 * needed


def test_a_start_without_hits_does_not_end_it(data):
    result = fb.search(blind, data, fb.THEMIS(margin=0.001))
    assert result.tests > 5000
    assert result.interval[0] == 0 < result.interval[1]


def test_a_used_up_space_gives_the_share_exactly():
    result = fb.search(biased, fb.Dataset(loans(), protected="sex", target="approved"), "themis")
    assert (result.interval, result.guarantee) == ((TRUE_SHARE, TRUE_SHARE), "exact")
