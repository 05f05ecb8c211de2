"""The bounds on sums of many terms, against the list of all sums and closed forms."""

import functools
import math
from fractions import Fraction

import numpy as np
import pytest
from certify_helpers import assert_example, weighted, wide
from scipy.stats import binom

import fairbench as fb
from fairbench.individual.certify.provers import linear
from fairbench.individual.certify.sums.fourier import Spectrum
from fairbench.individual.certify.sums.reach import Intervals, reach


def value_of(work):
    try:
        while True:
            next(work)
    except StopIteration as end:
        return end.value


@pytest.mark.parametrize("seed", range(8))
def test_a_spectrum_encloses_the_chance(seed, monkeypatch):
    monkeypatch.setattr("fairbench.individual.certify.sums.fourier._ROWS", 3)
    rng = np.random.default_rng(seed)
    terms = [rng.normal(size=rng.integers(1, 7)) * rng.choice([0.1, 1, 9]) for _ in range(7)]
    terms = [each.round() + 1e6 for each in terms] if seed % 2 else terms  # with atoms at the ends
    columns = [(each, rng.dirichlet(np.ones(len(each)))) for each in terms]
    sums = functools.reduce(np.add.outer, terms).ravel()
    chances = functools.reduce(np.multiply.outer, [each for _, each in columns]).ravel()
    for frequencies in (512, 2**13):
        value_of((spectrum := Spectrum(columns, frequencies)).compute())
        for low, high in np.sort(rng.choice([*sums[:50], -1e9, 1e9], (30, 2))):
            lower, upper = spectrum.chance(low, high)
            assert lower <= chances[(sums > low) & (sums < high)].sum() + 1e-15
            assert upper >= chances[(sums >= low) & (sums <= high)].sum() - 1e-15


def test_a_spectrum_of_many_coins_is_binomial():
    spectrum = Spectrum([(np.array([0.0, 1.0]), np.array([0.7, 0.3]))] * 400, 2**15)
    value_of(spectrum.compute())
    lower, upper = spectrum.chance(110.5, 125.5)
    assert lower <= binom.cdf(125, 400, 0.3) - binom.cdf(110, 400, 0.3) <= upper < lower + 1e-5


@pytest.mark.parametrize("seed", range(8))
def test_reach_agrees_with_every_choice(seed):
    rng = np.random.default_rng(seed)
    lows = rng.integers(-40, 40, (4, 3)).astype(float)
    highs = lows + rng.choice([0, 0, 2], lows.shape)
    least, most = (functools.reduce(np.add.outer, ends) for ends in (lows, highs))
    for low in range(-90, 90, 5):
        high = low + seed % 3
        chosen = value_of(reach(list(map(Intervals, lows, highs)), low, high))
        meets = (least <= high) & (most >= low)
        assert not meets.any() if chosen is None else meets[tuple(chosen)]


@pytest.mark.slow
def test_many_columns_need_no_fine_grid(monkeypatch):
    grids, grid = [], linear._Grid  # noqa: SLF001
    monkeypatch.setattr(linear, "_Grid", lambda *given: grids.append(given[1]) or grid(*given))
    monkeypatch.setattr(linear, "_MOST_LISTED", 1)
    data = wide(120, 2)
    weights = [1.0] * 60 + [math.sqrt(2)] * 60
    model = weighted(data, [*weights, 0.9], -70.05)
    result = fb.certify(model, data)
    truth = sum(
        Fraction(math.comb(60, a) * math.comb(60, b), 2**120)
        for a, b in np.ndindex(61, 61)
        if 69.15 < a + b * math.sqrt(2) <= 70.05
    )
    assert result.lower <= truth <= result.upper <= result.lower + 2e-4
    assert len(grids) <= 1
    assert_example(result, model, data)
