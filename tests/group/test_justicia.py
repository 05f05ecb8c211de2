"""Justicia's encodings against brute force, closed forms and the direct kernels."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from group_helpers import INSURANCE, slides_population, slides_rates, slow, small_data
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

import fairbench as fb
from fairbench.core.run import Run
from fairbench.group.justicia import linear, verifiers

METHODS = ["enumeration", "learning"]
GAPS = ["disparate_impact", "statistical_parity_difference", "equalized_odds_difference"]
RULE = [
    [("years", ">=", 2), ("job", "==", "cook"), ("group", "==", "a")],
    [("years", "!=", 3), ("pay", "<", 1.0), ("owner", "==", True)],
    [("job", "!=", "clerk"), ("pay", ">", 3.0), ("years", "<", 1)],
]


def compound(seed, protected=("group", "owner"), **options):
    data = small_data(seed, **options)
    return fb.Dataset(data.frame, protected=protected, target="y", favorable=data.favorable)


def model_of(kind, data):
    if kind in ("rule", "negated"):
        return fb.Rules(RULE, labels=("no", "yes") if kind == "rule" else ("yes", "no"))
    return fb.train(data, kind)


def brute_force(model, data, population):
    """Every combination of the columns' values, weighed and put to the model itself."""
    rates = []
    for _, members in data.features.groupby(data.protected, dropna=False):
        shares = [
            (members if population != "pooled" or name in data.protected else data.features)[name]
            .value_counts(normalize=True, dropna=False)
            .rename_axis(name)
            .reset_index(name=f"p{place}")
            for place, name in enumerate(members.columns)
        ]
        people = shares[0]
        for share in shares[1:]:
            people = people.merge(share, how="cross")
        favored = np.isin(model.predict(people[members.columns]), np.ravel(data.favorable))
        rates.append(people.drop(columns=members.columns).prod(axis=1) @ favored)
    return np.array(rates)


def assert_sound(result, truth):
    """Each group that has bounds lies within them, and the extremes within the extreme bounds."""
    lower, upper = result.rates[["lower", "upper"]].to_numpy().T
    known = ~np.isnan(lower)
    unasked = known.all() and (upper - lower == 1).all()  # the run ended before the first task
    learned = result.settings["method"] == "learning" and not unasked
    assert known.sum() == (2 if learned else len(truth))
    assert (lower[known] - 1e-9 <= truth[known]).all()
    assert (truth[known] <= upper[known] + 1e-9).all()
    assert lower[known].min() - 1e-9 <= truth.min() <= truth.max() <= upper[known].max() + 1e-9


def weighted(names, weights, bias):
    model = LogisticRegression()
    model.coef_, model.intercept_ = np.array([weights], dtype=float), np.array([float(bias)])
    model.classes_, model.feature_names_in_ = np.array([0, 1]), np.array(names, dtype=object)
    model.n_features_in_ = len(names)
    return model


def coins(**groups):
    stated = {
        group: {name: {1: p, 0: 1 - p} for name, p in heads.items()}
        for group, heads in groups.items()
    }
    return fb.Population(stated, protected="group")


@pytest.mark.parametrize("population", [slow("pooled"), "independent"])
@pytest.mark.parametrize("kind", ["dt", slow("lr"), "rule", "negated"])
def test_all_methods_agree_with_brute_force(kind, population):
    data = compound(1)
    model = model_of(kind, data)
    truth = brute_force(model, data, population)
    assert np.ptp(truth) > 0.05
    direct = fb.verify(model, data, population=population)
    assert direct.rates["rate"].to_numpy() == pytest.approx(truth, abs=1e-9)
    for method in METHODS:
        result = fb.verify(model, data, population=population, method=method)
        assert (result.guarantee, result.verdict) == ("exact", direct.verdict)
        assert_sound(result, truth)
        for name in GAPS:
            assert getattr(result, name) == pytest.approx(getattr(direct, name), abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_groups_with_missing_values_bands_and_absent_combinations(method):
    frame = small_data(2, rows=60, labels=("low", "mid", "high"), favorable="low").frame
    roles = {"protected": ["job", "years", "owner"], "bands": {"years": [2]}}
    data = fb.Dataset(frame, target="y", favorable=["low", "high"], **roles)
    model = fb.train(data, "dt")
    for population in ("pooled", "independent"):
        truth = fb.verify(model, data, population=population).rates["rate"].to_numpy()
        assert 8 < len(truth) < 16
        assert_sound(fb.verify(model, data, population=population, method=method), truth)


@pytest.mark.slow
def test_learning_leaves_out_small_groups():
    data = compound(3)
    model, options = fb.train(data, "dt", max_depth=4), {"population": "independent"}
    for least in (20, 30, 1000):
        direct = fb.verify(model, data, min_rows=least, **options)
        learned = fb.verify(model, data, min_rows=least, method="learning", **options)
        assert (direct.rates["rows"] < least).any()
        assert learned.disparate_impact == pytest.approx(direct.disparate_impact, nan_ok=True)
        assert (learned.most_favored, learned.verdict) == (direct.most_favored, direct.verdict)


@pytest.mark.parametrize("method", METHODS)
def test_the_slides_gaussian_population(method):
    population = slides_population()
    result = fb.verify(
        fb.Rules(INSURANCE), population.sample(200), population=population, method=method
    )
    assert result.rates["rate"].tolist() == pytest.approx(slides_rates(), abs=1e-9)
    assert round(result.disparate_impact, 3) == 0.262


@pytest.mark.slow
def test_a_linear_model_of_gaussians_is_bounded():
    population, model = slides_population(), weighted(["fitness", "income"], [1, 2], -1.55)
    data = population.sample(200)
    result = fb.verify(model, data, population=population, method="enumeration", max_width=0.05)
    truth = norm.sf(1.55, [0.3 + 1.2, 0.7 + 0.8], 0.1 * 5**0.5)
    assert_sound(result, truth)
    assert result.guarantee == "bounded"
    assert (result.rates["upper"] - result.rates["lower"]).max() <= 0.05


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("q", "rates"), [((0.4, 0.4), (0.14, 0.55)), ((0.3, 0.6), (0.105, 0.65))])
def test_the_thesis_linear_example(method, q, rates):
    """P + Q + R - S >= 2, which scikit-learn's strict test writes as > 1."""
    rest = {"R": 0.5, "S": 0.3}
    population = coins(a={"P": 0, "Q": q[0], **rest}, b={"P": 1, "Q": q[1], **rest})
    model = weighted(list("PQRS"), [1, 1, 1, -1], -1)
    result = fb.verify(model, population.sample(100), population=population, method=method)
    assert result.rates["rate"].tolist() == pytest.approx(rates, abs=1e-12)
    assert result.guarantee == "exact"


@pytest.mark.slow
@settings(derandomize=True, max_examples=16, deadline=None)
@given(
    st.lists(st.integers(-9, 9) | st.floats(-50, 50), min_size=4, max_size=4),
    st.integers(0, 1000),
    st.sampled_from([4, 16, 64, 2**17]),
    st.sampled_from(METHODS),
)
def test_rounding_becomes_bounds(numbers, seed, pairs, method):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(-4, 5, (40, 3)) * [1, 0.3, 1], columns=["u", "v", "w"])
    data = fb.Dataset(frame.assign(g=np.arange(40) % 3), protected="g", favorable=1)
    model = weighted(["u", "v", "w", "g"], [*numbers[:3], 1], numbers[3])
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"_FIRST_PAIRS": pairs, "_MOST_PAIRS": 4 * pairs, "_CHUNK": 3}.items():
            patch.setattr(linear, name, value)
        result = fb.verify(model, data, population="independent", method=method)
    assert_sound(result, brute_force(model, data, "independent"))


@pytest.mark.slow
def test_weights_get_finer_until_the_width_is_reached(monkeypatch):
    data = small_data(4)
    model, options = fb.train(data, "lr"), {"population": "independent", "method": "enumeration"}
    monkeypatch.setattr(linear, "_FIRST_VALUES", 8)
    widths = []
    for wanted in (0.9, 0.01):
        rates = fb.verify(model, data, max_width=wanted, **options).rates
        widths.append((rates["upper"] - rates["lower"]).max())
    assert widths[1] <= 0.01 < widths[0]
    monkeypatch.setattr(linear, "_MOST_VALUES", 8)
    assert "too large a formula" in repr(fb.verify(model, data, max_width=0.01, **options))


@pytest.mark.parametrize("method", METHODS)
def test_the_tests_of_one_column_never_contradict_each_other(method):
    data = fb.Dataset(
        pd.DataFrame({"x": [1, 4, 7] * 2, "g": list("aaabbb")}), protected="g", favorable=1
    )
    for clauses, rate in (
        ([[("x", "<=", 3)], [("x", ">", 5)]], 0),
        ([[("x", ">", 3), ("x", "<=", 5)]], 1),
        ([[("x", ">", 3)], [("x", "<=", 5)]], 1 / 3),
    ):
        result = fb.verify(fb.Rules(clauses), data, population="pooled", method=method)
        assert result.rates["rate"].tolist() == pytest.approx([rate, rate], abs=1e-15)
        assert result.verdict == ("passes" if rate else "undecided")


@pytest.mark.parametrize(
    ("kind", "method", "interrupt"),
    [
        ("dt", "enumeration", False),
        ("dt", "learning", True),
        ("lr", "enumeration", True),
        ("lr", "learning", False),
    ],
)
@pytest.mark.slow
def test_an_early_end_is_sound_and_never_passes(kind, method, interrupt, monkeypatch):
    def ended(self):
        if next(looks) < patience:
            return None
        if interrupt:
            raise KeyboardInterrupt
        return "time"

    data = small_data(5)
    model = fb.train(data, kind)
    truth = brute_force(model, data, "independent")
    monkeypatch.setattr(Run, "ended", ended)
    for patience in (1, 2, 3, 5, 8) if kind == "dt" else (2, 30, 60, 100, 150):  # noqa: B007
        looks = itertools.count()
        result = fb.verify(model, data, population="independent", method=method, min_ratio=0)
        assert (result.stopped_by, result.verdict) == ("user" if interrupt else "time", "undecided")
        assert_sound(result, truth)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["dt", "lr", "negated"])
def test_exported_formulas_have_the_rates_as_their_values(kind, method):
    data = compound(6, ["group"])
    result = fb.verify(model_of(kind, data), data, population="independent", method=method)
    result = pickle.loads(pickle.dumps(result))
    for group, bound in itertools.product(result.rates["rate"].dropna().index, ["lower", "upper"]):
        formula = fb.ssat.parse(result.formula(group, bound).to_sdimacs())
        value = fb.ssat.solve(formula).probability
        assert value == pytest.approx(result.rates.loc[group, bound], abs=1e-12)
        assert "years" in str(formula)
    assert "formulas" not in json.loads(json.dumps(result.to_dict()))


def test_a_trees_formula_reads_as_on_the_slides():
    population = slides_population()
    frame = pd.DataFrame(
        itertools.product([0.6, 0.62], [0.28, 0.3, 0.68, 0.7], ["under 40", "40 and over"]),
        columns=["fitness", "income", "age"],
    )
    data = fb.Dataset(
        frame.assign(y=fb.Rules(INSURANCE).predict(frame)), protected="age", target="y"
    )
    tree = fb.train(data, "dt")
    result = fb.verify(tree, data, population=population, method="learning")
    assert str(result.formula("under 40")).startswith("∃ [age = under 40], R^")
    assert str(result.formula("40 and over")).startswith("∀ [age = under 40], R^")
    formula = fb.verify(tree, data, population=population, method="enumeration").formula("under 40")
    assert len(formula.clauses) == 2
    tests = {name.partition(" given ")[0] for name in formula.names.values()}
    assert tests == {"fitness ≥ 0.61", "income ≥ 0.29", "income ≥ 0.69"}


def test_formulas_that_were_not_kept_are_explained(monkeypatch):
    data = small_data(7)
    model = fb.train(data, "dt")
    monkeypatch.setattr(verifiers, "_KEPT_CLAUSES", 0)
    for method in ("auto", "enumeration"):
        with pytest.raises(fb.InputError, match="No formula was kept for the group a"):
            fb.verify(model, data, population="pooled", method=method).formula("a")


def test_coarse_bins_verify_the_originals_copy_and_say_so():
    x = np.tile(np.arange(9), 2)
    data = fb.Dataset(pd.DataFrame({"x": x, "g": np.repeat([0, 1], 9)}), protected="g")
    model = weighted(["x", "g"], [1, 1.2], -5.5)
    # The bins' means are 1, 3.5, 5.5 and 7.5, which truncate to 4, 14, 22 and 30; g weighs 4, and
    # 22 are needed. So both groups are favored from x = 5; the model favors them from 6 and 5.
    result = fb.verify(model, data, population="pooled", method=fb.Enumeration(bins=4))
    assert result.rates["rate"].tolist() == pytest.approx([4 / 9, 4 / 9])
    assert result.agreement == pytest.approx(17 / 18)
    assert (result.guarantee, result.verdict, result.settings["bins"]) == ("none", "undecided", 4)
    assert "agree on 94.4%" in " ".join(result.notes)


def test_what_cannot_be_encoded_is_refused(monkeypatch):
    data, population = small_data(8), slides_population()
    tree, line = fb.train(data, "dt"), weighted(["fitness"], [1], -0.5)
    with pytest.raises(fb.InputError, match="cannot take the population 'network'"):
        fb.verify(tree, data, population="network", method="learning")
    with pytest.raises(fb.InputError, match="method='auto'"):
        fb.verify(lambda frame: tree.predict(frame), data, population="pooled", method="learning")
    with pytest.raises(fb.InputError, match="bins must be"):
        fb.Learning(bins=0)
    with pytest.raises(fb.InputError, match="bins are fitted to a table"):
        fb.verify(line, population.sample(50), population=population, method=fb.Learning(bins=4))
    monkeypatch.setattr("fairbench.group.justicia.builder.MOST_LITERALS", 10)
    with pytest.raises(fb.InputError, match="method='auto'"):
        fb.verify(tree, data, population="pooled", method="learning")
