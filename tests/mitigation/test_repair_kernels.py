"""Each repair's mathematics against an independent oracle."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.stats import binomtest, multinomial, norm
from sklearn.linear_model import LogisticRegression

import fairbench as fb
from fairbench.core.intervals import paired_interval
from fairbench.core.run import Run
from fairbench.mitigation.check import Evaluation, changes
from fairbench.mitigation.proxies import Proxies
from fairbench.mitigation.repaired import row_draws
from fairbench.mitigation.rows import resampled

quick = settings(max_examples=25, derandomize=True, deadline=None)


@functools.cache
def table(rows):
    rng = np.random.default_rng(0)
    sex, skill = rng.integers(2, size=rows), rng.normal(size=rows)
    hired = (skill + sex + rng.normal(size=rows) > 0.8) * 1
    frame = pd.DataFrame({"sex": sex, "skill": skill, "hired": hired})
    data = fb.Dataset(frame, target="hired", favorable=1, protected="sex")
    return data, LogisticRegression().fit(data.features, hired)


def expected_decisions(fairlearn, features, **groups):
    return fairlearn._pmf_predict(features, **groups)[:, 1]  # noqa: SLF001  `predict` only draws


@pytest.mark.parametrize("tolerance", [0.01, 0])
@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
@pytest.mark.slow
def test_group_thresholds_reach_fairlearns_rates(constraint, tolerance):
    data, model = table(4000)
    frame = data.frame
    direct = ThresholdOptimizer(
        estimator=model, constraints=constraint, prefit=True, predict_method="predict_proba"
    ).fit(data.features, data.labels, sensitive_features=frame["sex"])
    method = fb.GroupThresholds(constraint=constraint, tolerance=tolerance)
    ours = fb.repair(model, data, method, holdout=data).model.predict(data.features)
    theirs = expected_decisions(direct, data.features, sensitive_features=frame["sex"])
    by = ["sex"] if constraint == "demographic_parity" else ["sex", "hired"]
    assert frame.assign(off=ours - theirs).groupby(by)["off"].mean().abs().max() < 0.02


@pytest.mark.slow
def test_reductions_reach_fairlearns_rates():
    data, model = table(2000)
    sex = data.frame["sex"]
    direct = ExponentiatedGradient(LogisticRegression(), DemographicParity(), max_iter=8)
    direct.fit(data.features, data.labels, sensitive_features=sex)
    theirs = pd.Series(expected_decisions(direct, data.features)).groupby(sex).mean()
    chances = direct.weights_[direct.weights_ > 1e-9].tolist()
    for tolerance in (0.01, 0):
        result = fb.repair(model, data, fb.Reductions(steps=8, tolerance=tolerance), holdout=data)
        assert result.rates["after"].tolist() == pytest.approx(theirs.tolist(), abs=0.015)
        assert result.details["chances"] == pytest.approx(chances)
        labels = result.model.predict(data.features)
        assert (result.model.predict(data.features.iloc[::-3]) == labels[::-3]).all()
        assert (result.model.predict_proba(data.features).argmax(axis=1) == labels).all()


def written_out(people, epsilon, most):
    """Calmon et al.'s program for one column of three ordered values, one constraint at a time."""
    ends = list(itertools.product(range(3), range(2)))
    moves = [(kind, end) for kind in people.index for end in ends if abs(kind[1] - end[0]) < 2]
    share = np.array([people[kind] for kind, _ in moves]) / people.sum()
    cost = np.array([(kind[1] != end[0]) * 1 + (kind[2] != end[1]) for kind, end in moves])
    rows, limits, none = [], [], np.zeros(6)
    for place, end in enumerate(ends):
        arriving = share * [target == end for _, target in moves]
        before = sum(n for kind, n in people.items() if kind[1:] == end) / people.sum()
        rows += [np.append(sign * arriving, -np.eye(6)[place]) for sign in (1, -1)]
        limits += [before, -before]
    for label, (one, other) in itertools.product(range(2), [(0, 1), (1, 0)]):
        rate = [
            share * [k[0] == d and e[1] == label for k, e in moves] * people.sum() / people[d].sum()
            for d in (one, other)
        ]
        rows.append(np.append(rate[0] - (1 + epsilon) * rate[1], none))
        limits.append(0)
    of_kind = np.array([[*(kind == k for k, _ in moves), *none] for kind in people.index], float)
    rows += list(of_kind * np.append(cost, none))
    limits += [most] * len(of_kind)
    distance, ones = np.append(0 * cost, none + 0.5), np.ones(len(of_kind))
    least = linprog(distance, rows, limits, of_kind, ones, method="highs-ipm").fun
    rows, limits = [*rows, distance], [*limits, least + 1e-8]
    spent = linprog(
        np.append(share * cost, none), rows, limits, of_kind, ones, method="highs-ipm"
    ).fun
    return least, spent


@pytest.mark.parametrize("most", [2, 0.5])
def test_the_linear_program_keeps_its_constraints_and_is_optimal(most):
    rng = np.random.default_rng(0)
    sex = (rng.random(1500) < 0.25) * 1
    grade = rng.binomial(2, 0.3 + 0.4 * sex)
    hired = (rng.random(1500) < 0.1 + 0.15 * grade + 0.22 * sex) * 1
    frame = pd.DataFrame({"sex": sex, "grade": grade, "hired": hired})
    data = fb.Dataset(frame, target="hired", favorable=1, protected="sex")
    method = fb.Optimized(max_distortion=most)
    details = fb.repair(fb.train(data, "dt"), data, method, holdout=data).details
    moves = details["transitions"].assign(spent=lambda t: t["chance"] * t["distortion"])
    kinds = moves.groupby(["group", "from"])[["chance", "spent"]].sum()
    assert kinds["chance"].to_numpy() == pytest.approx(1)
    assert kinds["spent"].max() <= most + 1e-7
    favored = (moves["rows"] * moves["chance"] * moves["to"].str[-1]).groupby(moves["group"]).sum()
    rates = favored.to_numpy() / np.bincount(sex)
    assert max(each.max() / each.min() for each in (rates, 1 - rates)) <= 1.05 + 1e-7
    assert details["label_rates"]["after"].tolist() == pytest.approx(rates, abs=0.01)
    ours = details["distance"], (moves["rows"] * moves["spent"]).sum() / len(frame)
    expected = written_out(frame.value_counts().sort_index(), 0.05, most)
    assert ours == pytest.approx(expected, abs=1e-5)
    assert (details["distance"] > 1e-3) == (most < 2)  # with no limit, groups can simply trade rows


@quick
@given(st.lists(st.floats(0.01, 10), min_size=1, max_size=40))
def test_resampling_gives_each_row_its_share(weights):
    weights = np.array(weights)
    data = fb.Dataset(pd.DataFrame({"sex": np.zeros(len(weights))}), protected="sex")
    copies = np.bincount(resampled(data, weights, np.random.default_rng(0)), minlength=len(weights))
    assert np.abs(copies - weights / weights.mean()).max() <= 1


@quick
@given(st.lists(st.tuples(st.integers(-5, 5), st.sampled_from(["a", "1", None])), min_size=1))
def test_a_rows_draw_depends_on_its_values_alone(rows):
    frame = pd.DataFrame(rows)
    expected = [row_draws(frame.iloc[[i]], 0)[0] for i in range(len(frame))]
    for types in ({0: float, 1: object}, "category", {0: "Int8", 1: "string"}):
        assert row_draws(frame.astype(types), 0).tolist() == expected


def test_the_rows_draws_are_uniform():
    drawn = row_draws(pd.DataFrame(itertools.product(range(100), range(100))), 0)
    assert np.abs(np.sort(drawn) - np.linspace(0, 1, 10_000)).max() < 0.02


@quick
@given(st.integers(0, 30), st.integers(1, 30))
def test_a_paired_change_is_real_when_mcnemars_test_says_so(gained, lost):
    before = np.repeat([False, True, True], [gained, lost, 50])
    after = np.repeat([True, False, True], [gained, lost, 50])
    lower, upper = paired_interval(before, after)
    assert (lower > 0 or upper < 0) == (binomtest(gained, gained + lost).pvalue < 0.05)


@pytest.mark.parametrize(("gain", "loss"), [(0, 0.23), (0.02, 0.2), (0.1, 0.1), (0.01, 0)])
@pytest.mark.slow
def test_a_paired_interval_covers_the_true_change(gain, loss):
    rows, covered = 40, 0.0
    for gained, lost in itertools.product(range(rows + 1), repeat=2):
        counts = [gained, lost, rows - gained - lost]
        chance = multinomial.pmf(counts, rows, [gain, loss, 1 - gain - loss])
        if chance > 1e-4:
            before, after = np.repeat([0, 1, 0], counts) > 0, np.repeat([1, 0, 0], counts) > 0
            lower, upper = paired_interval(before, after)
            covered += chance * (lower <= gain - loss <= upper)
    assert covered >= 0.95


def test_a_share_that_falls_to_nothing_has_its_own_interval():
    before = np.arange(1500) < 346
    exact = binomtest(346, 1500).proportion_ci()
    ends = paired_interval(before, np.zeros(1500, dtype=bool))
    assert ends == pytest.approx((-exact.high, -exact.low), abs=0.002)


@pytest.mark.slow
def test_noise_is_seldom_called_a_change():
    data, _ = table(400)
    rng, real = np.random.default_rng(0), []
    chance = 0.3 + 0.3 * data.frame["sex"].to_numpy()
    for seed in range(40):
        old, new = (Evaluation(data, (rng.random(400) < chance) * 1, chance > 1) for _ in range(2))
        real.append(changes(old, new, 1, seed)["verdict"].isin(["better", "worse"]))
    assert np.mean(real, axis=0).max() <= 0.15
    equal = Evaluation(data, (rng.random(400) < 0.45) * 1, chance > 1)
    assert changes(old, equal, 1, 0)["verdict"]["statistical_parity_difference"] == "better"


def test_proxies_against_their_closed_forms():
    rng = np.random.default_rng(0)
    man = rng.random(4000) < 0.5
    club = np.where(man ^ (rng.random(4000) < 0.2), "golf", "choir")
    frame = pd.DataFrame({"man": man, "club": club, "noise": rng.random(4000)})
    data = fb.Dataset(frame.assign(name=np.arange(4000).astype(str)), protected="man")
    proxies = Proxies(data, 0)
    (found,) = proxies.table.itertuples()

    def leans(model, seconds=None):
        return proxies.changes(fb.Model(model, data), Run(seconds)).mean()

    # Both are the total variation distance between the groups' clubs.
    assert (found.reveals, leans(lambda f: f["club"] == "golf")) == pytest.approx((0.6, 0.6), 0.05)
    assert found.clue in ("golf suggests True", "choir suggests False")
    assert leans(lambda f: f["noise"] > 0.5) == 0
    assert np.isnan(leans(lambda f: f["noise"] > 0.5, seconds=1e-9))


def eight_groups(seed, shift):
    rng = np.random.default_rng(seed)
    race = rng.choice(list("ABCDEFGH"), 4000, p=[0.4, 0.2, 0.15, 0.1, 0.06, 0.05, 0.035, 0.005])
    commute = rng.normal(size=4000) + shift / 2 * ((race == "E") * 1 - (race == "F"))
    frame = pd.DataFrame({"race": race, "commute": commute, "zone": rng.choice(list("xyz"), 4000)})
    return fb.Dataset(frame, protected="race")


def test_a_column_that_separates_two_of_eight_groups_is_a_proxy():
    shift = np.sqrt(2) * norm.ppf(0.85)  # an AUC of 0.85 between them
    (found,) = Proxies(eight_groups(0, shift), 0).table.itertuples()
    assert found.reveals == pytest.approx(2 * norm.cdf(shift / 2) - 1, abs=0.07)
    assert found.clue in (
        "a high value suggests E rather than F",
        "a low value suggests F rather than E",
    )


@pytest.mark.slow
def test_many_pairs_of_groups_make_no_proxy_of_noise():
    assert sum(len(Proxies(eight_groups(seed, 0), 0).table) for seed in range(20)) <= 1
