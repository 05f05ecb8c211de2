"""The default repair keeps within its limits, and says so when it finds nothing."""

import functools
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC

import fairbench as fb
from fairbench.group.ranking import auc, auc_change_interval
from fairbench.mitigation.alternatives import Reduce
from fairbench.mitigation.check import Evaluation, changes, reversals
from fairbench.mitigation.draft import Draft, Job
from fairbench.models.structure import read_structure

GAP = "statistical_parity_difference"
QUICK = fb.AutoRepair(candidates=[["unaware", "reweighing"]], validation=0.5, max_auc_loss=0.1)


def exams(rows=3000, lift=3.0, bias=1.5):
    """With the default `lift`, about 85% pass. `bias` costs group 1, whom `east` gives away."""
    rng = np.random.default_rng(0)
    group, score = (rng.random(rows) < 0.3) * 1, rng.normal(size=rows).round(2)
    frame = pd.DataFrame({"group": group, "score": score, "grade": rng.normal(size=rows).round(2)})
    frame["east"] = (rng.random(rows) < 0.2 + 0.6 * group) * 1
    merit = lift + 2 * score + frame["grade"] - bias * group
    return frame.assign(passed=(rng.logistic(size=rows) < merit) * 1)


def split(frame, protected="group", **roles):
    return fb.Dataset(
        frame, **{"target": "passed", "favorable": 1} | roles, protected=protected
    ).split()


def regression(train, columns=None):
    return LogisticRegression().fit(train.features[columns or slice(None)], train.labels)


def quickly_repaired(model, train, test):
    """With the one candidate of `QUICK`, whether or not it qualifies."""
    result = fb.repair(model, train, QUICK, holdout=test)
    return result.pick(1) if result.method == "unchanged" else result


@functools.cache
def default_repair():
    train, test = split(exams(6000, bias=0.9))
    model = regression(train)
    return model, train, test, fb.repair(model, train, holdout=test)


@pytest.mark.slow
def test_where_most_pass_the_default_keeps_the_refusals_and_the_ranking():
    model, _, test, result = default_repair()
    before, after = (each.predict(test.features) for each in (model, result.model))
    assert (after == 0).sum() == pytest.approx((before == 0).sum(), rel=0.1)
    old, new = result.comparison.to_dict("records")
    assert new[GAP] < old[GAP] / 2
    assert new["auc"] > old["auc"] - 0.02
    many = fb.Dataset(exams(50_000, bias=0.9), target="passed", favorable=1, protected="group")
    odds = [fb.verify(each, many).equalized_odds_difference for each in (model, result.model)]
    assert odds[1] < odds[0] + 0.01  # the holdout has too few who fail to tell
    assert new["flip_ratio"] == 0 < old["flip_ratio"]
    higher = result.model.predict(test.features.assign(score=test.features["score"] + 0.5))
    assert (higher >= after).all()
    scores = result.model.predict_proba(test.features)[:, 1]
    expected = [after.mean(), roc_auc_score(test.labels, scores), recall_score(test.labels, after)]
    assert [new["favorable_rate"], new["auc"], new["recall"]] == pytest.approx(expected)


@pytest.mark.slow
def test_the_choice_and_the_frontier_follow_from_the_table():
    table = default_repair()[-1].candidates
    for kind in ("drop(east)", "reweighing(50%)", "reductions(", "C=0.1"):
        assert any(kind in name for name in table.index)
    first, others = table.iloc[0], table.iloc[1:]
    assert others["favorable_rate"].to_numpy() == pytest.approx(first["favorable_rate"], abs=0.002)
    costly = others["auc"] < first["auc"] - 0.01
    assert (others["ruled_out"].str.contains("of AUC") == costly).all()
    (chosen,) = table[table["chosen"]].itertuples()
    level = others[others["meets"] & (others["gap"] <= others["gap"][others["meets"]].min() + 0.01)]
    assert chosen.Index in level.index
    assert chosen.proxy_reliance == level["proxy_reliance"].min()
    for row in table.itertuples():
        no_worse = (table["gap"] <= row.gap) & (table["auc"] >= row.auc)
        better = (table["gap"] < row.gap) | (table["auc"] > row.auc)
        assert row.frontier != (no_worse & better).any()


@pytest.mark.slow
def test_a_picked_candidate_has_its_own_model_and_check(tmp_path):
    *_, test, result = default_repair()
    name = "unaware + drop(east)"
    picked = result.pick(name)
    assert (picked.method, picked.candidates["chosen"].idxmax()) == (name, name)
    decided = picked.model.predict(test.features[["score", "grade"]])
    assert picked.comparison.loc["after", "accuracy"] == (decided == test.labels).mean()
    assert picked.comparison.loc["after", "proxy_reliance"] == 0
    assert picked.pick(0).changed == 0
    picked = picked.pick("unaware")
    assert "reliance on proxies" in picked.headline.partition("Got worse")[2]
    assert picked.pick(result.method).comparison.equals(result.comparison)
    with pytest.raises(fb.InputError, match="Did you mean"):
        result.pick("unaware + drop(eats)")
    store = fb.Store(tmp_path / "runs.db")
    for kept in (store.load(store.save(picked)), pickle.loads(pickle.dumps(picked))):
        assert repr(kept) == repr(picked)
        with pytest.raises(fb.InputError, match="keeps no rows"):
            kept.pick(name)
    picked.to_html(tmp_path / "repair.html")
    page = (tmp_path / "repair.html").read_text()
    assert all(text in page for text in (*result.candidates.index, *result.candidates["ruled_out"]))
    assert f"own choice was {result.method}" in page


def by_position(frame):
    return frame.to_numpy()[:, [1, 2, 0]]


@pytest.mark.slow
def test_the_default_result_is_plain_and_loads_without_fairbench():
    import lightgbm

    train, test = split(exams(1500, lift=0))
    features, labels = train.features, train.labels
    encode = make_column_transformer((OneHotEncoder(), ["group", "east"]), remainder="passthrough")
    readable = [
        regression(train),
        make_pipeline(encode, LinearSVC()).fit(features, labels),
        fb.Model(
            LogisticRegression().fit(features.to_numpy(), labels), train, columns=features.columns
        ),
        fb.Model(regression(train), train, threshold=0.7),
        lightgbm.LGBMClassifier(n_estimators=15, num_leaves=4, n_jobs=1, verbose=-1).fit(
            features, labels
        ),
    ]
    rising = HistGradientBoostingClassifier(max_iter=10, monotonic_cst=[0, 1, 1, 0])
    models = []
    for number, model in enumerate([*readable, rising.fit(features, labels)]):
        result = quickly_repaired(model, train, test)
        assert type(result.model) is FixedThresholdClassifier
        assert "group" not in result.model.feature_names_in_
        rates = [fb.Model(each, train).predict(features).mean() for each in (model, result.model)]
        assert rates[1] == pytest.approx(rates[0], abs=0.015)
        if number < 4:
            read_structure(fb.Model(result.model, test), test.space.columns)
        models.append(result.model)
    assert fb.certify(models[4], test).proves_none
    assert fb.verify(models[0], test, population="independent").guarantee != "estimated"
    code = (
        "import pickle, sys; sys.modules['fairbench'] = None\n"
        "models, rows = pickle.load(sys.stdin.buffer)\n"
        "print([model.predict(rows).tolist() for model in models])"
    )
    rows = test.features.drop(columns="group")
    shown = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps((models, rows))
    )
    assert shown.decode().strip() == str(
        [model.predict(test.features).tolist() for model in models]
    )


@pytest.mark.slow
def test_a_model_with_nothing_to_gain_stays_and_the_next_step_has_a_price():
    frame = exams(lift=0, bias=0)
    frame["score"] -= frame["group"]  # so the gap is in the one column that tells most
    frame["passed"] = (frame["score"] + np.random.default_rng(1).normal(0, 0.5, 3000) > 0) * 1
    train, test = split(frame.drop(columns="east"))
    model = regression(train, ["score", "grade"])
    result = fb.repair(model, train, fb.AutoRepair(validation=0.5), holdout=test)
    assert (result.method, result.changed) == ("unchanged", 0)
    assert fb.Model(result.model, test).model is model
    assert result.headline.startswith("No less discriminatory alternative qualifies")
    assert "drop(score), takes the cross-validated gap from 0.3" in result.headline
    assert "of AUC" in result.headline


@pytest.mark.slow
def test_an_error_rate_gap_may_not_widen_unless_a_gap_is_stated():
    rng = np.random.default_rng(0)
    frame = exams(6000).assign(score=lambda f: f["score"] - 0.8 * f["group"])
    frame["passed"] = (2 * frame["score"] + rng.logistic(size=6000) > 0) * 1
    train, test = split(frame)
    model = regression(train, ["score", "east"])
    offset = functools.partial(fb.AutoRepair, candidates="offset", validation=0.5)
    careful = fb.repair(model, train, offset(max_auc_loss=1), holdout=test)
    assert careful.method == "unchanged"
    assert careful.candidates.loc["offset", "ruled_out"].startswith("widens the")
    parity = fb.repair(model, train, offset(max_gap=0.05), holdout=test)
    assert parity.comparison.loc["after", GAP] < 0.08
    assert "AUC" in parity.headline.partition("Got worse")[2]


def test_a_moved_favorable_rate_is_in_the_headline():
    train, test = split(exams(lift=2, bias=3).drop(columns="east"))
    result = fb.repair(regression(train), train, "mask", holdout=test)
    assert result.changes.loc["favorable_rate", "verdict"] == "moved"
    assert "Moved: the favorable rate" in result.headline
    assert "Nothing got worse" not in result.headline


@pytest.mark.parametrize("dropped_by_a_step", [False, True])
@pytest.mark.slow
def test_the_offset_reads_no_column_that_the_original_did_not(dropped_by_a_step):
    frame = exams(900, lift=0).assign(score=lambda f: f["score"] - f["group"])
    train, test = split(frame.assign(sex=frame["group"] ^ (frame.index % 9 == 0)))
    model = regression(train, ["score", "east"])
    if dropped_by_a_step:
        keep = make_column_transformer(("passthrough", ["score", "east"]))
        model = make_pipeline(keep, LogisticRegression()).fit(train.features, train.labels)
    result = fb.repair(model, train, "offset", holdout=test)
    assert result.changed
    assert set(result.model.feature_names_in_) == set(model.feature_names_in_)
    assert fb.flips(result.model, test.with_protected("sex")).found == 0


def test_a_minority_of_small_groups_is_not_dropped():
    frame = exams(700, lift=1, bias=0).drop(columns="east")
    frame["sex"], frame["group"] = frame.index % 2, (frame.index % 7 == 0) * 1
    frame["score"] -= 1.5 * frame["group"]
    train, test = split(frame, ["group", "sex"])
    model = regression(train, ["score", "grade"])
    result = fb.repair(model, train, fb.AutoRepair(candidates=["mask"], max_gap=0.02), holdout=test)
    assert train.groups.value_counts().min() / 4 < 30
    assert "meets them as it is" not in " ".join(result.notes)
    gap = fb.verify(model, train.with_protected("group")).statistical_parity_difference
    assert result.candidates["gap by group"].iloc[0] == pytest.approx(gap, abs=0.05)
    assert "above the 0.02 asked for" in result.headline


@pytest.mark.slow
def test_noise_is_no_gain():
    for seed in range(3):
        frame = exams(600, lift=0, bias=0)
        frame["group"] = np.random.default_rng(seed).integers(4, size=600)
        train, test = split(frame)
        method = fb.AutoRepair(candidates=["reweighing"])
        result = fb.repair(
            regression(train, ["score", "grade", "east"]), train, method, holdout=test
        )
        assert result.method == "unchanged"


@pytest.mark.slow
def test_cross_validation_keeps_a_persons_rows_together():
    people = exams(200, lift=0).assign(name=lambda f: f.index.map("no. {}".format))
    people["passed"] = np.random.default_rng(0).integers(2, size=200)  # which only memory can tell
    train, test = split(pd.concat([people] * 4), id="name")
    model = KNeighborsClassifier(1).fit(train.features, train.labels)
    result = fb.repair(model, train, fb.AutoRepair(candidates="unaware"), holdout=test)
    assert result.candidates["auc"].tolist() == pytest.approx([0.5, 0.5], abs=0.12)


@pytest.mark.slow
def test_the_offset_takes_a_group_whose_rows_are_one_persons():
    frame = exams(400).assign(name=lambda f: np.minimum(f.index, 360))
    frame.loc[360:, "group"] = 2
    data = fb.Dataset(frame, target="passed", favorable=1, protected="group", id="name")
    result = fb.repair(regression(data), data, "offset", holdout=data)
    assert result.details["offsets"].index.tolist() == [0, 1, 2]


def test_a_training_that_a_refit_cannot_repeat_is_asked_for():
    train, test = split(exams(1200))
    balanced = lambda y: np.where(y == 0, 6.0, 1.0)  # noqa: E731
    model = LogisticRegression().fit(train.features, train.labels, balanced(train.labels))
    for method in ("reweighing", QUICK):
        with pytest.raises(fb.InputError, match="refit with no repair") as refusal:
            fb.repair(model, train, method, holdout=test)
        assert refusal.value.parameter == "refit"

    def refit(X, y, sample_weight):
        return LogisticRegression().fit(X, y, sample_weight * balanced(y))

    result = fb.repair(model, train, "unaware", holdout=test, refit=refit)
    expected = refit(train.features.drop(columns="group"), train.labels, 1)
    assert result.model[-1].coef_ == pytest.approx(expected.coef_)
    assert "no repair" not in " ".join(result.notes)
    for wrong, message in [
        (lambda *_: None, "returned None"),
        (lambda X: X, "raised TypeError"),
        (1, "function"),
    ]:
        with pytest.raises(fb.InputError, match=message):
            fb.repair(model, train, "unaware", holdout=test, refit=wrong)


def test_a_model_that_names_its_columns_as_catboost_does_is_refitted_on_a_frame():
    class Booster:
        __module__ = "catboost.core"

        def __init__(self, X, y, sample_weight):
            fitted = LogisticRegression().fit(X, y, sample_weight)
            self.feature_names_, self.n_features_in_ = list(X.columns), X.shape[1]
            self.predict = fitted.predict

    train, test = split(exams(400))
    model = Booster(train.features[["score", "group"]], train.labels, None)
    result = fb.repair(model, train, "unaware", holdout=test, refit=Booster)
    assert result.model.model.feature_names_ == ["score"]


@pytest.mark.slow
def test_an_unseeded_forest_is_not_taken_for_another_training():
    from sklearn.ensemble import RandomForestClassifier

    train, test = split(exams(600, lift=0))
    model = RandomForestClassifier(5, max_depth=3, random_state=np.random.RandomState(1))
    model.fit(train.features, train.labels).set_params(random_state=None)
    result = fb.repair(model, train, "reweighing", holdout=test)
    assert "that change is not the repair's" in " ".join(result.notes)


@pytest.mark.slow
@pytest.mark.parametrize("width", [None, 4])
def test_a_torch_module_is_repaired_through_its_own_training(width):
    import torch

    def refit(X, y, sample_weight):
        fitted = LogisticRegression().fit(X, y, sample_weight)
        module = torch.nn.Linear(width or X.shape[1], 1).requires_grad_(False)
        module.weight[:], module.bias[:] = torch.tensor(fitted.coef_), fitted.intercept_[0]
        return module

    train, test = split(exams(2000, lift=0, bias=2))
    model = fb.Model(
        refit(train.features, train.labels, None), train, columns=train.features.columns
    )
    result = fb.repair(model, train, QUICK, holdout=test, refit=refit)
    before, after = result.comparison.to_dict("records")
    assert after[GAP] < before[GAP] / 2
    assert after["favorable_rate"] == pytest.approx(before["favorable_rate"], abs=0.03)
    assert len(result.model.predict(test.features.drop(columns="group"))) == len(test)
    assert width or isinstance(result.model.model, torch.nn.Linear)


@pytest.mark.slow
def test_a_function_has_its_proxies_held():
    train, test = split(exams(lift=0, bias=0))

    def model(rows):
        passes = expit(2 * rows["score"] + rows["grade"] - rows["group"] - 2 * rows["east"])
        return np.column_stack([1 - passes, passes])

    result = fb.repair(model, train, holdout=test)
    assert result.candidates.index.tolist() == ["unchanged", "mask", "mask + hold(east)"]
    assert result.method == "mask + hold(east)"
    assert "may have learned those rows" in result.notes[0]
    assert "Pass refit=" in result.notes[1]
    decided = result.model.predict(test.features[["score", "grade"]])
    merit = 2 * test.features["score"] + test.features["grade"]
    assert merit[decided == 1].min() > merit[decided == 0].max()
    assert decided.mean() == pytest.approx(result.comparison.iloc[0]["favorable_rate"], abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["dummies", "three labels", "from a file"])
def test_a_table_in_another_form_is_repaired_alike(form):
    frame = exams(2000, lift=0, bias=2)
    frame["group"], roles = frame["group"].map({0: "Male", 1: "Female"}), {}
    if form == "dummies":
        frame = pd.get_dummies(frame, columns=["group"], dtype=int)
    elif form == "three labels":
        frame["passed"] += frame["passed"] * (frame["grade"] > 0)
        roles = {"favorable": [1, 2]}
    train, test = split(frame, **roles)
    model = fb.train(train, "lr")
    if form == "from a file":  # which has lost the dtype that the model was fitted on
        import lightgbm

        typed = frame.astype({"group": "category"})
        typed["east"] = frame["east"] = frame["east"].map({0: "w", 1: "e"})
        known = split(typed.astype({"east": "category"}))[0]
        model = lightgbm.LGBMClassifier(n_estimators=20, num_leaves=4, n_jobs=1, verbose=-1)
        model.fit(known.features, known.labels)
        train, test = split(frame)
    result = quickly_repaired(model, train, test)
    before, after = result.comparison.to_dict("records")
    assert len(result.rates) == 2
    assert after[GAP] < before[GAP] / 2
    assert after["favorable_rate"] == pytest.approx(before["favorable_rate"], abs=0.03)
    assert len(result.model.predict(test.features.filter(regex="^(?!group)"))) == len(test)


def test_steps_that_count_positions_keep_their_columns_in_place():
    train, test = split(exams(600, lift=0))
    model = make_pipeline(FunctionTransformer(by_position), LogisticRegression())
    result = fb.repair(model.fit(train.features, train.labels), train, "unaware", holdout=test)
    expected = LogisticRegression().fit(by_position(train.features.assign(group=0)), train.labels)
    assert result.model[-1][-1].coef_ == pytest.approx(expected.coef_)


def test_one_multiplier_gives_fairlearns_weights():
    from fairlearn.reductions import DemographicParity, ErrorRate

    train, _ = split(exams(400, lift=0))
    job = Job(train, 0, None)
    draft = Reduce(0.6).changed(Draft(None, None, train), job)
    costs, groups = draft.details["costs"]["cost"], train.features["group"]
    parity, errors = DemographicParity(), ErrorRate()
    for moment in (parity, errors):
        moment.load_data(train.features, train.labels, sensitive_features=groups)
    signed = costs * groups.value_counts(normalize=True)
    multipliers = pd.Series(
        [max(signed[int(g)] * (1 if sign == "+" else -1), 0) for sign, _, g in parity.index],
        parity.index,
    )
    theirs = errors.signed_weights() + parity.signed_weights(multipliers)
    assert draft.weights == pytest.approx(theirs.abs().to_numpy())
    assert costs.abs().max() == pytest.approx(0.6)


def test_auc_and_its_interval_against_scikit_learn_and_a_bootstrap():
    rng = np.random.default_rng(0)
    y_true = rng.random(400) < 0.3
    old = (y_true + rng.normal(size=400)).round(1)
    new = old + rng.normal(0, 0.7, 400)
    assert auc(old, y_true) == pytest.approx(roc_auc_score(y_true, old))
    drawn = [
        auc(new[i], y_true[i]) - auc(old[i], y_true[i]) for i in rng.integers(400, size=(600, 400))
    ]
    assert auc_change_interval(old, new, y_true) == pytest.approx(
        np.quantile(drawn, [0.025, 0.975]), abs=0.008
    )


def test_an_interval_holds_its_own_estimate():
    # Twelve groups that end up exactly level: every bootstrap draw has a wider gap than that.
    frame = pd.DataFrame({"group": np.arange(480) // 40, "x": 0, "passed": np.arange(480) // 2 % 2})
    data, nobody = (
        fb.Dataset(frame, target="passed", favorable=1, protected="group"),
        np.zeros(480, bool),
    )
    before = Evaluation(data, (np.arange(480) % 40 < 8 + 2 * frame["group"].to_numpy()) * 1, nobody)
    table = changes(before, Evaluation(data, np.arange(480) % 2, nobody), None, 0).dropna()
    groups = table.loc[["disparate_impact", GAP, "equalized_odds_difference"]]
    assert ((groups["lower"] < groups["change"]) & (groups["change"] < groups["upper"])).all()
    assert table["verdict"][GAP] == "better"


@pytest.mark.parametrize(("favored", "notes"), [((130, 160), 1), ((145, 150), 0), ((160, 130), 0)])
def test_a_gap_that_changes_sides_beyond_chance_is_noted(favored, notes):
    place = np.arange(2000) % 1000
    frame = pd.DataFrame({"group": np.arange(2000) // 1000, "x": 0, "passed": (place < 200) * 1})
    data = fb.Dataset(frame, target="passed", favorable=1, protected="group")
    before, after = (
        Evaluation(data, (place < np.repeat(counts, 1000)) * 1, place < 0)
        for counts in ((180, 140), favored)
    )
    said = "The true-positive gap has changed sides: the group that was 20.0 points ahead of "
    said += "another is now 15.0 points behind it."
    assert list(reversals(before, after)) == [said] * notes


def test_a_proxy_that_the_search_knows_is_listed_however_few_rows_are_held_out():
    train, test = split(exams(600))
    few = test.with_rows(np.arange(len(test)) < 15)
    model, search = regression(train), fb.AutoRepair(candidates="unaware", validation=0.5)
    assert fb.repair(model, train, "unaware", holdout=few).proxies.empty
    assert fb.repair(model, train, search, holdout=few).proxies["column"].tolist() == ["east"]
