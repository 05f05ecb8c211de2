import functools
import json
import threading

import numpy as np
import pandas as pd
import pytest
from group_helpers import (
    INSURANCE,
    brute_force,
    slides_population,
    slides_rates,
    slow,
    small_data,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import fairbench as fb
from fairbench.core.run import watching
from fairbench.group import grid, sums
from fairbench.group.fitted import FittedPopulation
from fairbench.group.task import RateBounds
from fairbench.tables.groups import Grouping

FITTED = ["pooled", "independent", "network"]
RULES = fb.Rules(
    [[("years", ">", 1), ("job", "==", "cook")], [("pay", "<", 3), ("group", "!=", "a")]],
    labels=("no", "yes"),
)
DATA = small_data(0)


@functools.cache
def trained(kind, data=DATA):
    return RULES if kind == "rules" else fb.train(data, kind)


@functools.cache
def true_rates(kind, population):
    return brute_force(trained(kind), DATA, population)


def assert_within(rates, truth, width, name="rate"):
    prefix = "" if name == "rate" else f"{name}_"
    lower, upper = rates[f"{prefix}lower"].to_numpy(), rates[f"{prefix}upper"].to_numpy()
    assert (lower - 1e-12 <= truth).all()
    assert (truth <= upper + 1e-12).all()
    assert (upper - lower <= width).all()


@pytest.mark.parametrize("population", [slow("pooled"), slow("independent"), "network"])
@pytest.mark.parametrize("kind", ["dt", "lr", "rules"])
def test_direct_kernels_agree_with_brute_force(population, kind):
    data = small_data(list((population + kind).encode()), rows=300)  # another table for each case
    model, positive = trained(kind, data), data.labels == "yes"
    result = fb.verify(model, data, population=population)
    rate, true, false = (
        brute_force(model, data, population, among) for among in (None, positive, ~positive)
    )
    share = positive.groupby(data.frame["group"]).mean().to_numpy()
    share = positive.mean() if population == "pooled" else share
    precision = share * true / (share * true + (1 - share) * false)
    found = result.rates[["rate", "true_positive_rate", "false_positive_rate", "precision"]]
    np.testing.assert_allclose(found.T, [rate, true, false, precision], rtol=0, atol=1e-9)
    assert (result.guarantee, result.stopped_by) == ("exact", "done")
    assert result.disparate_impact == pytest.approx(rate.min() / rate.max())
    assert result.equalized_odds_difference == pytest.approx(max(np.ptp(true), np.ptp(false)))
    assert result.equal_opportunity_difference == pytest.approx(np.ptp(true))
    assert result.predictive_parity_difference == pytest.approx(np.ptp(precision))
    assert result.rates["counted"].equals(fb.verify(model, data).rates["counted"])


@pytest.mark.parametrize("kind", ["dt", "lr"])
@pytest.mark.parametrize("favorable", ["no", ["low", "high"]])
@pytest.mark.slow
def test_the_favorable_label_may_be_any(kind, favorable):
    labels = ("no", "yes") if favorable == "no" else ("low", "mid", "high")
    data = small_data(3, labels=labels, favorable=favorable)
    model = fb.train(data, kind)
    rates = fb.verify(model, data, population="network").rates
    assert_within(rates, brute_force(model, data, "network"), 1e-9)


@pytest.mark.slow
@settings(max_examples=9, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    population=st.sampled_from(FITTED),
    width=st.sampled_from([0.2, 0.02, 0.001]),
    stretch=st.sampled_from([1, 30]),
    many=st.sampled_from([1, 20]),
)
def test_rounding_becomes_bounds(seed, population, width, stretch, many):
    data = small_data(seed)
    model = fb.train(data, "lr")
    model[-1].coef_[0, seed % 3] *= stretch  # one term that decides nearly alone
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sums, "_MOST_LISTED", 1)
        patch.setattr(grid, "_FIRST_GRID", 8)
        patch.setattr(grid, "_MANY_COLUMNS", many)
        rates = fb.verify(model, data, population=population, max_width=width).rates
    assert_within(rates, brute_force(model, data, population), width)


def test_fvgms_example():
    """P + Q + R - S >= 2, with Q depending on the protected P."""
    columns = {"R": {0: 0.5, 1: 0.5}, "S": {0: 0.7, 1: 0.3}}
    groups = {p: {"Q": {0: 1 - q, 1: q}} | columns for p, q in [(0, 0.3), (1, 0.6)]}
    population = fb.Population(groups, protected="P")
    data = population.sample(50)
    model = LogisticRegression().fit(data.features, np.arange(50) % 2)
    model.coef_, model.intercept_ = np.array([[1.0, 1, 1, -1]]), np.array([-2.0])
    result = fb.verify(fb.Model(model, data, threshold=0.5), data, population=population)
    assert_within(result.rates, [0.105, 0.65], 0)


@pytest.mark.slow
@pytest.mark.parametrize(("table", "kind"), [("adult", "lr"), ("compas", "dt"), ("compas", "lr")])
def test_the_network_is_close_to_the_count(table, kind):
    data = fb.load(table, protected="sex")
    result = fb.verify(fb.train(data.split()[0], kind), data, population="network")
    rates = result.rates
    assert result.guarantee in ("exact", "bounded")
    assert (rates["rate"] - rates["counted"]).abs().max() <= 0.02
    assert (rates["upper"] - rates["lower"]).max() <= 0.005


@pytest.mark.slow
def test_binned_columns_keep_their_values_and_samples_follow_the_network():
    data = fb.load("titanic", protected=["sex", "age"])
    grouping = Grouping.of(data)
    network = FittedPopulation("network", data, grouping).networks(np.ones(len(data), dtype=bool))(
        0
    )
    drawn = network.sample(40_000, np.random.default_rng(0), list(data.features))
    members = data.features[grouping.member == 0]
    assert drawn.dtypes.equals(members.dtypes)
    for name in members:
        shares = [
            rows[name].value_counts(normalize=True, dropna=False) for rows in (drawn, members)
        ]
        assert shares[0].sub(shares[1]).abs().max(skipna=False) < 0.01
    for kind in ("dt", "lr"):
        model = fb.train(data, kind)
        direct = fb.verify(model, data, population="network").rates["rate"]
        sampled = fb.verify(
            lambda f, m=model: m.predict(f), data, population="network", max_width=0.06
        )
        assert_within(sampled.rates, direct, 0.06)


@pytest.mark.slow
@pytest.mark.parametrize("population", FITTED)
def test_a_black_box_is_sampled_in_batches(population):
    calls = []

    def model(frame):
        calls.append(len(frame))
        return RULES.predict(frame)

    result = fb.verify(model, DATA, population=population)
    assert (result.guarantee, result.confidence) == ("estimated", 0.95)
    assert_within(result.rates, true_rates("rules", population), 0.02)
    assert len(calls) < 40
    assert "about" in result.headline
    assert "was sampled, because" in repr(result)


def test_the_seed_decides_a_sample():
    options = {"population": "network", "max_width": 0.2}
    first, again, other = (fb.verify(RULES.predict, DATA, seed=s, **options) for s in (0, 0, 1))
    assert first.rates.equals(again.rates)
    assert not first.rates.equals(other.rates)


@pytest.mark.parametrize(
    ("method", "width"), [("auto", 1e-9), ("fairsquare", 1e-9), ("verifair", 0.01)]
)
def test_every_verifier_converges_on_the_slides_population(method, width):
    population = slides_population()
    result = fb.verify(
        fb.Rules(INSURANCE),
        population.sample(),
        population=population,
        method=method,
        max_width=width,
    )
    assert_within(result.rates, slides_rates(), width)
    assert result.disparate_impact == pytest.approx(0.262, abs=max(width / 2, 5e-4))
    assert result.verdict == "fails"
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["settings"]["method"] == method


def gaussian_model(*steps):
    rows = slides_population().sample(2000).frame
    columns = make_column_transformer((make_pipeline(*steps[:-1]), ["fitness", "income"]))
    return make_pipeline(columns, steps[-1]).fit(rows, fb.Rules(INSURANCE).predict(rows))


@pytest.mark.parametrize(("method", "width"), [("auto", 1e-9), ("fairsquare", 0.05)])
@pytest.mark.slow
def test_a_linear_model_of_gaussians_has_its_closed_form(method, width):
    population = slides_population()
    model = gaussian_model(pre.MinMaxScaler(), pre.StandardScaler(), LogisticRegression())
    corners = pd.DataFrame(
        {"age": "", "fitness": [0, 1, 0, 0.3, 0.7], "income": [0, 0, 1, 0.6, 0.4]}
    )
    scores = model.decision_function(corners)
    truth = stats.norm.cdf(scores[3:] / (0.1 * np.hypot(*(scores[1:3] - scores[0]))))
    result = fb.verify(
        model, population.sample(100), population=population, method=method, max_width=width
    )
    assert_within(result.rates, truth, width)


@pytest.mark.parametrize(
    ("steps", "guarantee"),
    [
        ((pre.RobustScaler(), DecisionTreeClassifier(random_state=0)), "exact"),
        (
            (
                pre.StandardScaler(),
                pre.KBinsDiscretizer(6, strategy="uniform"),
                LogisticRegression(),
            ),
            "exact",
        ),
        ((pre.MaxAbsScaler(), pre.Binarizer(threshold=0.55), DecisionTreeClassifier()), "exact"),
        ((pre.FunctionTransformer(np.sin), LogisticRegression()), "estimated"),
    ],
)
@pytest.mark.slow
def test_continuous_columns_are_cut_where_the_model_jumps(steps, guarantee):
    population, model = slides_population(), gaussian_model(*steps)
    result = fb.verify(model, population.sample(200_000), population=population)
    assert result.guarantee == guarantee
    np.testing.assert_allclose(result.rates["rate"], result.rates["counted"], atol=0.008)


def test_other_distributions_get_bounds():
    groups = {
        "a": {"x": stats.uniform(0, 1), "z": stats.uniform(0, 1), "k": stats.poisson(1)},
        "b": {"x": stats.cauchy(0, 1), "z": stats.cauchy(0, 2), "k": {0: 1.0}},
    }
    population = fb.Population(groups, protected="g")
    data = population.sample(50)
    model = LogisticRegression().fit(data.features[["x", "z", "k"]], np.arange(50) % 2)
    model.coef_, model.intercept_ = np.array([[1.0, 1, 1]]), np.array([-1.5])
    truth = [
        stats.poisson.pmf([0, 1], 1) @ [1 / 8, 7 / 8] + stats.poisson.sf(1, 1),
        stats.cauchy.sf(1.5, 0, 3),
    ]
    result = fb.verify(model, data, population=population, max_width=0.01)
    assert result.guarantee == "bounded"
    assert_within(result.rates, truth, 0.01)


@pytest.mark.parametrize(("method", "width"), [("auto", 1e-9), ("verifair", 0.05)])
def test_a_stated_population_with_labels(method, width):
    means = {("F", 0): 0.0, ("F", 1): 1.0, ("M", 0): 0.5, ("M", 1): 2.0}
    population = fb.Population(
        {key: {"x": stats.norm(mean, 1)} for key, mean in means.items()},
        protected="sex",
        target="y",
        shares=dict(zip(means, [3, 1, 2, 2], strict=True)),
    )
    rule = fb.Rules([[("x", ">", 1)]])
    result = fb.verify(
        rule, population.sample(), population=population, method=method, max_width=width
    )
    false, true = stats.norm.sf(1, list(means.values())).reshape(2, 2).T
    share = np.array([0.25, 0.5])
    rate = share * true + (1 - share) * false
    assert_within(result.rates, rate, width + 1e-12)
    assert_within(result.rates, true, width + 1e-12, "true_positive_rate")
    assert_within(result.rates, false, width + 1e-12, "false_positive_rate")
    assert_within(result.rates, share * true / rate, 3 * width, "precision")


@pytest.mark.parametrize("population", FITTED[:2])
@pytest.mark.parametrize(("kind", "width"), [("dt", 1e-10), ("rules", 1e-10), ("lr", 0.1)])
@pytest.mark.slow
def test_fairsquare_agrees_with_brute_force(population, kind, width):
    data = fb.Dataset(DATA.frame, protected="group", decisions="y", favorable="yes")
    model = fb.train(DATA, "dt", max_depth=4) if kind == "dt" else trained(kind)
    result = fb.verify(model, data, population=population, method="fairsquare", max_width=width)
    assert_within(result.rates, brute_force(model, data, population), width)
    assert result.guarantee == ("bounded" if kind == "lr" else "exact")


@pytest.mark.slow
@pytest.mark.parametrize("population", ["rows", *FITTED])
def test_verifair_agrees_with_brute_force(population):
    result = fb.verify(RULES, DATA, population=population, method=fb.VeriFair, max_width=0.04)
    rows = population == "rows"
    truth = result.rates["counted"] if rows else true_rates("rules", population)
    assert_within(result.rates, truth, 1 if rows else 0.04)
    np.testing.assert_allclose(result.rates["rate"], truth, atol=0.02)
    assert (result.guarantee, result.settings["delta"]) == ("estimated", 5e-11)


@pytest.mark.parametrize("method", ["fairsquare", "verifair"])
@pytest.mark.parametrize(("min_ratio", "verdict"), [(0.8, "fails"), (0.2, "passes")])
def test_the_baselines_stop_at_a_verdict(method, min_ratio, verdict):
    population, model = slides_population(), fb.Rules(INSURANCE)
    result = fb.verify(
        model, population.sample(100), population=population, method=method, min_ratio=min_ratio
    )
    assert (result.verdict, result.stopped_by) == (verdict, "done")
    assert_within(result.rates, slides_rates(), 1)


def test_verifair_out_of_samples_is_undecided():
    method = fb.VeriFair(max_samples=2000)
    result = fb.verify(
        RULES, DATA, population="network", method=method, min_ratio=0, max_width=0.01
    )
    assert (result.verdict, result.stopped_by) == ("undecided", "queries")
    assert "ended early" in result.headline


def test_pooled_is_blind_to_proxies_and_says_so():
    data = small_data(0, rows=3000)
    blind = fb.Rules([[("years", ">", 2)]], labels=("no", "yes"))
    pooled = fb.verify(blind, data, population="pooled")
    assert (pooled.disparate_impact, pooled.verdict) == (1, "passes")
    assert "proxies" in pooled.notes[0]
    assert "own rows fail" in pooled.notes[1]
    assert fb.verify(blind, data, population="independent").verdict == "fails"


@pytest.mark.parametrize("method", ["auto", "fairsquare", "verifair"])
@pytest.mark.parametrize("kind", ["dt", "lr"])
@pytest.mark.slow
def test_what_never_passes(method, kind):
    def run(data, model, **options):
        options = {"max_width": 0.3} | options
        return fb.verify(
            model, data, population="independent", method=method, min_ratio=0, **options
        )

    model = trained(kind)
    assert run(DATA, model).verdict == "passes"
    late = run(DATA, model, max_seconds=1e-9)
    assert (late.verdict, late.stopped_by) == ("undecided", "time")
    assert late.rates["rate"].isna().all()
    assert "ended before" in late.headline
    alone = DATA.with_rows((DATA.frame["group"] == "a").to_numpy())
    assert run(alone, model).verdict == "undecided"
    nobody = run(DATA, fb.Rules([[("years", ">", 9)]], labels=("no", "yes")))
    assert nobody.verdict == "undecided"
    assert np.isnan(nobody.disparate_impact)


@pytest.mark.parametrize("method", ["auto", "fairsquare", "verifair"])
def test_stop_keeps_sound_bounds(method):
    stop, model, reports = threading.Event(), trained("lr"), []

    def listener(progress):
        reports.append(progress.stage)
        if reports.count("verifying") == 2:
            stop.set()

    with watching(listener, stop):
        result = fb.verify(model, DATA, population="independent", method=method, min_ratio=0)
    assert (result.verdict, result.stopped_by) == ("undecided", "user")
    assert_within(result.rates, true_rates("lr", "independent"), 1)
    assert result.plot().axes


def test_a_small_group_keeps_its_counted_interval_and_its_undefined_rates():
    frame = pd.DataFrame({"g": ["a"] * 21 + ["b"] * 40, "x": [0] * 41 + [1] * 20})
    data = fb.Dataset(frame.assign(y=frame["x"]), protected="g", target="y")
    result = fb.verify(fb.Rules([[("x", "==", 1)]]), data, population="network")
    small = result.rates.loc["a"]
    assert (small["rate"], small["upper"]) == (0, 0)
    assert small["counted_upper"] == pytest.approx(1 - 0.025 ** (1 / 21))
    assert np.isnan([small["true_positive_rate"], result.equalized_odds_difference]).all()


def test_the_result_names_its_population_and_keeps_markup_as_text():
    frame = DATA.frame.replace({"group": {"c": "<b>a</b>"}})
    data = fb.Dataset(frame, protected="group", target="y", favorable="yes")
    result = fb.verify(RULES, data, population="network", reference="b")
    for page in (" ".join(repr(result).split()), result._repr_html_()):
        assert "a network fitted to" in page
        assert "The rates are exact for this population" in page
        assert "counted" in page
    assert "<b>a" not in result._repr_html_()
    assert result.rates.loc["b", "ratio_to_reference"] == 1
    legend = [text.get_text() for text in result.plot().axes[0].get_legend().get_texts()]
    assert {"network population (exact)", "counted, with 95% interval"} <= set(legend)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"population": "netwrk"}, "Did you mean 'network'"),
        ({"method": "verifare"}, "Did you mean 'verifair'"),
        ({"population": "network", "method": "fairsquare"}, "cannot take the population"),
        ({"population": "pooled", "max_width": 0}, "max_width"),
        ({"population": slides_population()}, "Name the same columns"),
        ({"population": "pooled", "method": "fairsquare"}, "Use method='auto'"),
    ],
)
def test_bad_calls(options, message):
    with pytest.raises(fb.InputError, match=message):
        fb.verify(lambda frame: RULES.predict(frame), DATA, **options)


def test_recorded_decisions_have_no_population():
    data = fb.Dataset(DATA.frame, protected="group", decisions="y", favorable="yes")
    with pytest.raises(fb.InputError, match="only be counted"):
        fb.verify(None, data, population="network")


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({}, "takes a dict"),
        ({"a": {"x": 0.5}}, "needs a distribution"),
        ({"a": {"x": stats.norm}}, "needs a distribution"),
        ({"a": {"x": stats.norm(0, -1)}}, "is no distribution"),
        ({"a": {"x": {0: 0.5, 1: 0.4}}}, "add up to 0.9"),
        ({"a": {"x": {0: 1}}, "b": {"z": {0: 1}}}, "Only some groups"),
        ({"a": {"x": {0: 1}}, "b": {"x": stats.norm()}}, "continuous in some"),
        ({("a", "b"): {"x": {0: 1}}}, "a value of each"),
        ({"a": {"years": {0: 1}}}, "'job', 'pay', which the population does not state"),
        ({"a": dict.fromkeys(["years", "job", "pay"], stats.norm())}, "groups 'b', 'c'"),
    ],
)
def test_bad_populations(groups, message):
    with pytest.raises(fb.InputError, match=message):
        fb.verify(RULES, DATA, population=fb.Population(groups, protected="group"))


def test_pooled_bands_do_not_leak_the_other_protected_columns():
    data = fb.load("titanic", protected=["sex", "age"])
    rates = fb.verify(fb.Rules([[("age", ">", 24)]]), data, population="pooled").rates["rate"]
    by_band = (data.frame["age"] > 24).groupby(data.groups["age"], dropna=False).mean()
    np.testing.assert_allclose(rates.to_numpy().reshape(2, -1), [by_band] * 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "outliers", [{"pay": 1e18}, {"pay": -1e18}, {"pay": 1e15, "years": 10**17}]
)
def test_an_outlier_blurs_nobody_else(outliers):
    data = small_data(0)
    model = fb.train(data, "lr")
    data.frame.loc[0, list(outliers)] = list(outliers.values())
    rates = fb.verify(model, data, population="network").rates
    assert_within(rates, brute_force(model, data, "network"), 0.004)


def test_rules_of_too_many_boxes_go_to_the_solver(monkeypatch):
    monkeypatch.setattr("fairbench.models.structure.forms.MOST_BOXES", 1)
    result = fb.verify(RULES, DATA, population="independent")
    assert_within(result.rates, true_rates("rules", "independent"), 1e-9)
    assert fb.verify(RULES, DATA, population="network", max_width=0.2).guarantee == "estimated"


def test_bounds_from_zero_make_no_ratio():
    def vague(task):
        return RateBounds(lower=np.zeros(len(task.keys)), upper=np.full(len(task.keys), 1e-6))

    result = fb.verify(RULES, DATA, population="network", method=vague, min_ratio=0)
    assert np.isnan(result.disparate_impact)
    assert result.verdict == "undecided"


@pytest.mark.slow
def test_a_sum_of_many_columns_has_close_bounds():
    """Sixty columns with two weights, so that the total follows from two binomial counts."""
    names = [f"x{number}" for number in range(60)]
    groups = {p: {name: {0: 1 - p, 1: p} for name in names} for p in (0.3, 0.5)}
    population = fb.Population(groups, protected="g")
    data = population.sample(50)
    model = LogisticRegression().fit(data.features[names], np.arange(50) % 2)
    model.coef_, model.intercept_ = np.repeat([[np.pi, -np.e]], 30, axis=1), np.array([-3.21])
    counts = np.arange(31)
    favored = np.subtract.outer(np.pi * counts, np.e * counts) > 3.21
    truth = [(pmf := stats.binom.pmf(counts, 30, p)) @ favored @ pmf for p in groups]
    for width in (0.1, 0.001):
        rates = fb.verify(model, data, population=population, max_width=width).rates
        assert_within(rates, truth, width)
