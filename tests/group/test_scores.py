"""Groups' scores without a threshold, against scipy and brute force; and a regressor with one."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression

import fairbench as fb
from fairbench.cli import main
from fairbench.group.score_gaps import mean_gap, mean_intervals, threshold_gap


def cards(rows=600, bonus=3000.0, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"male": rng.integers(2, size=rows), "income": rng.integers(40, size=rows)}
    )
    noise = rng.normal(0, 500, rows)
    return frame.assign(limit=250 * frame["income"] + bonus * frame["male"] + noise)


FRAME = cards()
X = FRAME[["male", "income"]]
MODEL = LinearRegression().fit(X, FRAME["limit"])
DATA = fb.Dataset(FRAME, protected="male", target="limit")


def recorded(frame, protected="male", **roles):
    return fb.Dataset(frame, protected=protected, decisions="limit", **roles)


@pytest.mark.parametrize("seed", range(5))
def test_the_gap_across_thresholds_is_the_widest_of_all(seed):
    rng = np.random.default_rng(seed)
    member = rng.integers(4, size=120)
    scores = rng.integers(12, size=120) + member * (seed % 3.0)  # with many ties
    gap, groups = threshold_gap(scores, member), [scores[member == g] for g in range(4)]
    pairs = itertools.combinations(groups, 2)
    assert gap.figure == pytest.approx(max(stats.ks_2samp(*pair).statistic for pair in pairs))
    assert gap.high == (groups[gap.highest] >= gap.threshold).mean()
    assert gap.low == pytest.approx((groups[gap.lowest] >= gap.threshold).mean())
    assert gap.lower <= gap.figure < gap.upper


def test_a_means_interval_is_students_until_it_is_skewed():
    symmetric, member = np.linspace(-1, 1, 30) ** 3, np.zeros(30, int)
    mean, below, above = mean_intervals(symmetric, member, 1)[:, 0]
    assert (mean - below, mean + above) == pytest.approx(
        stats.t.interval(0.95, 29, 0, stats.sem(symmetric))
    )
    skewed = np.exp(3 * symmetric)
    _, below, above = mean_intervals(skewed, member, 1)[:, 0]
    assert above > 1.3 * below == pytest.approx(1.3 * stats.t.ppf(0.975, 29) * stats.sem(skewed))


def test_intervals_hold_the_truth():
    rng, member, held = np.random.default_rng(0), np.repeat([0, 1, 2], [60, 200, 40]), []
    for shift in [0, 0.5] * 100:
        scores = rng.normal(size=300) + shift * (member == 0)
        truths = shift, 2 * stats.norm.cdf(shift / 2) - 1
        gaps = mean_gap(scores, member), threshold_gap(scores, member)
        held.append([g.lower <= truth <= g.upper for g, truth in zip(gaps, truths, strict=True)])
    assert np.mean(held, axis=0).min() >= 0.94


def test_verify_gives_a_regressors_means_and_errors():
    result = fb.verify(MODEL, DATA)
    rows = FRAME.assign(score=MODEL.predict(X)).eval("error = score - limit").groupby("male")
    assert np.allclose(result.means[["mean", "error"]], rows[["score", "error"]].mean())
    assert np.allclose(result.means["absolute_error"], rows["error"].agg(lambda e: e.abs().mean()))
    assert np.allclose(result.means["rmse"] ** 2, rows["error"].agg(lambda e: (e**2).mean()))
    assert result.mean_gap == pytest.approx(np.ptp(rows["score"].mean()))
    assert (result.verdict, result.guarantee) == ("fails", "exact")
    assert fb.verify(MODEL, DATA, max_threshold_gap=0.6, min_ratio=0).verdict == "passes"
    assert json.loads(json.dumps(result.to_dict()))["threshold_gap"] == result.threshold_gap
    assert result.plot().axes[0].get_legend().texts[-1].get_text().startswith("widest gap")
    without_target = fb.verify(lambda rows: MODEL.predict(rows), fb.Dataset(X, protected="male"))
    assert without_target.threshold_gap == result.threshold_gap
    with pytest.raises(fb.InputError, match="population is about decisions"):
        fb.verify(MODEL, DATA, population="network")


def test_a_classifiers_probabilities_have_errors_against_the_favorable_label():
    y = np.where(FRAME["limit"] > 6000, "grant", "refuse")
    model = LogisticRegression().fit(X, y)
    data = fb.Dataset(X.assign(y=y), protected="male", target="y", favorable="grant")
    result = fb.verify(fb.Model(model, data, as_scores=True), data)
    errors = pd.Series(model.predict_proba(X)[:, 0] - (y == "grant"))
    assert np.allclose(result.means["error"], errors.groupby(X["male"]).mean())


def test_recorded_scores():
    same = cards(6000, bonus=0)
    result = fb.verify(None, recorded(same))
    assert result.verdict == "passes"
    assert "'limit' holds scores, not decisions" in result.notes[0]
    assert fb.verify(None, recorded(same[:200])).verdict == "undecided"
    unscored = same.assign(limit=same["limit"].where((same["male"] == 1) | (same.index % 3 > 0)))
    assert fb.verify(None, recorded(unscored)).verdict == "undecided"
    few = same.assign(male=same["male"].where(same.index > 8, 2))
    few.loc[:8, "limit"] = -9000
    result = fb.verify(None, recorded(few))
    assert (result.verdict, result.threshold_gap < 0.05) == ("fails", True)
    cut = fb.verify(None, recorded(FRAME, threshold=6000, favorable=1))
    assert np.allclose(cut.rates["rate"], (FRAME["limit"] >= 6000).groupby(FRAME["male"]).mean())


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("rates", [(0.10, 0.02), (0.025, 0.005), (0.25, 0.18)])
def test_a_small_gap_passes_no_low_ratio_at_either_end(rates, sign):
    rng, male = np.random.default_rng(0), np.arange(40_000) % 2
    limit = sign * (rng.random(40_000) + (rng.random(40_000) < np.where(male, *rates)))
    data = recorded(pd.DataFrame({"male": male, "limit": limit}))
    result = fb.verify(None, data)
    assert (result.gap("across thresholds")["upper"] < 0.1, result.verdict) == (True, "undecided")
    assert f"the {'highest' if sign > 0 else 'lowest'} scores" in result.headline
    assert fb.audit(None, data, only="groups").verdict == "undecided"
    assert fb.audit(None, data, only="groups", min_ratio=0.1).verdict == "passes"


def test_a_gap_inside_a_quartile_fails():
    frame = cards(12_000, bonus=0).assign(age=np.arange(12_000) % 60 + 20)
    frame["limit"] -= 3000 * (frame["age"] >= 77)
    result = fb.verify(None, recorded(frame, "age"))
    assert (result.threshold_gap < 0.1, result.verdict) == (True, "fails")


def test_a_threshold_cuts_a_regressor_and_its_target_in_every_call():
    granted, deserved = MODEL.predict(X) >= 6000, FRAME["limit"] >= 6000
    stated = fb.Dataset(FRAME, protected="male", target="limit", threshold=6000, favorable=1)
    for model, data in (fb.Model(MODEL, DATA, threshold=6000), DATA), (MODEL, stated):
        result = fb.verify(model, data)
        assert result.accuracy == (granted == deserved).mean()
        assert fb.explain_gap(model, data, walks=100).gap == np.ptp(result.rates["rate"])
        flipped = granted != (MODEL.predict(X.assign(male=1 - X["male"])) >= 6000)
        assert fb.flips(model, data).found == flipped.sum()
        assert fb.search(model, data).ratio == fb.certify(model, data).lower > 0
        assert fb.explain(model, data, X.iloc[0]).label == granted[0]
        assert fb.audit(model, data, only=["groups", "flips"]).verdict == "fails"
    assert fb.verify(lambda rows: rows["male"], stated).rates["rate"].tolist() == [0, 1]


def test_a_threshold_does_not_move_training_rows_into_the_test():
    cut = fb.Dataset(FRAME, protected="male", target="limit", threshold=6000, favorable=1)
    held = DATA.split()[0].split()[1].frame.index
    for data in cut, DATA.with_threshold(6000):
        assert data.split()[0].split()[1].frame.index.equals(held)


def test_a_split_of_amounts_is_random():
    first, second = (DATA.split(0.5, seed)[1].frame.index for seed in (0, 1))
    assert first.isin(second).mean() == pytest.approx(0.5, abs=0.1)


def test_a_repair_of_amounts_asks_for_a_threshold():
    with pytest.raises(fb.InputError, match=r"fb.Dataset\(..., threshold="):
        fb.repair(MODEL, DATA, holdout=DATA)


def test_favorable_grades_say_which_side_of_a_threshold_is_wanted():
    graded = X.assign(risk=(FRAME["limit"] // 3000).clip(0, 4))
    model = LinearRegression().fit(X, graded["risk"])
    data = fb.Dataset(graded, protected="male", target="risk", favorable=[0, 1])
    result = fb.verify(fb.Model(model, data, threshold=1.5), data)
    assert np.allclose(
        result.rates["rate"], pd.Series(model.predict(X) < 1.5).groupby(X.male).mean()
    )
    with pytest.raises(fb.InputError, match="one side"):
        fb.verify(fb.Model(model, data, threshold=2.5), data)


@pytest.mark.slow
def test_an_audit_of_scores_is_reported_and_stored(tmp_path):
    result = fb.audit(MODEL, DATA, tolerance=1000)
    verdicts = result.checks.set_index("check")["verdict"].to_dict()
    errors = dict.fromkeys(["mean-error gap", "absolute-error gap"], "passes")
    assert verdicts == {"threshold gap": "fails", "flips": "fails"} | errors
    assert result.flips.mean_difference == pytest.approx(MODEL.coef_[0])
    assert abs(result.explanation.change) == pytest.approx(MODEL.coef_[0])
    store = fb.Store(tmp_path / "audits.db")
    assert store.load(store.save(result)).to_dict() == result.to_dict()
    result.to_html(tmp_path / "page.html", examples=True)
    result.to_csv(tmp_path / "pairs.csv")
    assert np.allclose(pd.read_csv(tmp_path / "pairs.csv")["difference"].abs(), MODEL.coef_[0])
    for model, data, keywords in (MODEL, DATA, {}), (None, recorded(FRAME), {"tolerance": 1}):
        with pytest.raises(fb.InputError, match="tolerance"):
            fb.audit(model, data, **keywords)


def test_an_audit_fails_on_errors_that_fall_on_one_group():
    frame = cards(5000)
    data = fb.Dataset(frame, protected="male", target="limit")
    checks = fb.audit(lambda rows: 250.0 * rows["income"], data, tolerance=1, only="groups").checks
    assert checks["verdict"].tolist() == ["passes", "undecided", "fails", "fails"]
    assert checks["figure"].iloc[2] == pytest.approx(3000 / frame["limit"].std(), rel=0.02)


def test_an_audit_fails_on_errors_that_cancel_in_one_group():
    frame = cards(5000, bonus=0)
    frame["limit"] += frame["male"] * np.where(frame.index % 2, 2000, -2000)
    data = fb.Dataset(frame, protected="male", target="limit")
    result = fb.audit(
        lambda rows: 250.0 * rows["income"], data, tolerance=1, only=["flips", "groups"]
    )
    (failed,) = result.checks.query("verdict != 'passes'").itertuples()
    errors = (250 * frame["income"] - frame["limit"]).abs().groupby(frame["male"]).mean()
    assert (failed.check, result.verdict) == ("absolute-error gap", "fails")
    assert failed.figure == pytest.approx(np.ptp(errors) / frame["limit"].std(ddof=0))


def test_a_classifier_with_a_tolerance_keeps_its_decisions_for_the_groups():
    y = FRAME["limit"] > 6000
    model, data = (
        LogisticRegression().fit(X, y),
        fb.Dataset(X.assign(y=y), protected="male", target="y"),
    )
    for asked in (model, lambda rows: model.predict_proba(rows)):
        result = fb.audit(asked, data, tolerance=0.01, only=["groups", "flips"])
        assert result.groups.accuracy == model.score(X, y)
        assert result.flips.found > fb.flips(model, data).found


def test_a_report_names_no_small_group_and_none_of_its_scores():
    frame = FRAME.assign(male=FRAME["male"].map({0: "women", 1: "men"}))
    frame.loc[0, ["male", "limit"]] = "Zed", 987_654.0
    result = fb.audit(None, recorded(frame), min_rows=1)
    shown = repr(result) + json.dumps(result.to_dict())
    assert not any(secret in shown for secret in ("Zed", "987654", "987,654"))
    assert "Zed" in repr(result.report(examples=True))


@pytest.mark.parametrize(
    ("flags", "check"),
    [
        ("--target limit --model-file m.skops --tolerance 1000", "threshold gap"),
        ("--decisions limit", "threshold gap"),
        ("--target limit --model-file m.skops --threshold 6000 --favorable 1", "selection ratio"),
        ("--target limit --threshold 6000 --favorable 1", "selection ratio"),
    ],
)
def test_the_command_line(flags, check, tmp_path, monkeypatch, capsys):
    import skops.io

    monkeypatch.chdir(tmp_path)
    cards(3000).to_csv("cards.csv", index=False)  # a stand-in is audited on 30% of them
    skops.io.dump(MODEL, "m.skops")
    command = f"audit cards.csv --protected male --only groups --fail-on fails --json - {flags}"
    assert main(command.split()) == 1
    assert json.loads(capsys.readouterr().out)["checks"][0]["check"] == check


@pytest.mark.parametrize("limits", [{}, {"min_rejection_ratio": 0}])
def test_an_audit_asks_what_to_do_with_a_functions_scores(limits):
    with pytest.raises(fb.InputError, match=r"threshold.*tolerance"):
        fb.audit(lambda rows: rows["income"] / 7, fb.Dataset(X, protected="male"), **limits)


def test_numbered_classes_are_no_scores():
    data = fb.Dataset(X.assign(y=X["income"]), protected="male", target="y")
    assert fb.audit(lambda rows: rows["income"], data, only="flips").flips.tolerance is None


def test_a_tolerance_passes_no_classifier_whose_decisions_flip(tmp_path):
    def chances(rows):  # even incomes favor men, and odd ones women, by a hair
        chance = np.where((rows["male"] + rows["income"]) % 2, 0.51, 0.49)
        return np.column_stack([1 - chance, chance])

    frame = cards(4000)[["male", "income"]].assign(name=[f"person {n}" for n in range(4000)])
    data = fb.Dataset(frame, protected="male", favorable=1, id="name")
    result = fb.audit(chances, data, tolerance=0.05, only=["groups", "flips"])
    checks = result.checks.set_index("check")
    assert checks.index[checks["verdict"] != "passes"].tolist() == ["decision flips"]
    assert (result.verdict, result.flips.found, result.decision_flips.ratio) == ("fails", 0, 1)
    assert result.headline.startswith("Fails on decisions that change")
    assert "person 1" not in repr(result) + json.dumps(result.to_dict())
    store = fb.Store(tmp_path / "audits.db")
    assert store.load(store.save(result)).to_dict(examples=True) == result.to_dict(examples=True)
    assert fb.audit(chances, data, tolerance=0.05, only="groups").verdict == "undecided"


@pytest.mark.parametrize(
    ("rows", "shift", "verdict"), [(200, 5000, "fails"), (200, 0, "passes"), (900, 0, "undecided")]
)
def test_many_small_groups_are_judged_together(rows, shift, verdict):
    frame = cards(6000, bonus=0)
    frame.loc[: rows - 1, "male"] = 2 + np.arange(rows) // 4
    frame.loc[: rows - 1, "limit"] -= shift
    data = recorded(frame, categorical="male")
    assert fb.verify(None, data).verdict == verdict
    assert fb.verify(None, data, min_rows=10).verdict == "passes"


@pytest.mark.parametrize(("groups", "labeled"), [(2, 0), (3, 0), (3, 1)])
def test_a_group_without_true_values_passes_no_check_of_errors(groups, labeled):
    frame = cards(6000, bonus=0).assign(male=np.arange(6000) % groups)
    frame.loc[frame["male"] == 0, "limit"] = np.nan
    frame.loc[: labeled - 1, "limit"] = 9876.5
    data = fb.Dataset(frame, protected="male", target="limit")
    result = fb.audit(lambda rows: 250.0 * rows["income"], data, tolerance=1, only="groups")
    assert result.checks.set_index("check").loc["mean-error gap", "verdict"] == "undecided"
    assert "9876.5" not in json.dumps(result.to_dict())


def test_a_least_squares_fit_has_no_mean_error_from_rounding():
    data = fb.Dataset(cards(), protected="male", target="limit")
    fitted = LinearRegression().fit(data.features, data.labels)
    assert fb.verify(fitted, data).means["error"].tolist() == [0, 0]
