"""People who are alike: in the controls, and in their scores."""

import json

import numpy as np
import pandas as pd
import pytest
from group_helpers import INSURANCE, MEANS, slides_population
from helpers import Counting, biased, biased_scores, loan_data, loans
from scipy.stats import norm
from sklearn.calibration import calibration_curve
from sklearn.metrics import accuracy_score, precision_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB

import fairbench as fb

OLD, YOUNG = MEANS
RULE, SLIDES = fb.Rules(INSURANCE), slides_population()


def insured(fitness_as, income_as):
    fit, income = norm.sf(0.61, MEANS[fitness_as][0], 0.1), MEANS[income_as][1]
    return fit * norm.sf(0.29, income, 0.1) + (1 - fit) * norm.sf(0.69, income, 0.1)


@pytest.mark.parametrize(
    ("controls", "alike"),
    [
        ("fitness", insured(OLD, YOUNG)),
        ("income", insured(YOUNG, OLD)),
        (["fitness", "income"], insured(OLD, OLD)),
    ],
)
def test_the_insurance_example_has_its_closed_form(controls, alike):
    options = {"population": SLIDES, "controls": controls, "reference": YOUNG}
    result = fb.verify(RULE, SLIDES.sample(200), **options)
    row = result.controlled.loc[OLD]
    assert [row["rate"], row["reference_rate"]] == pytest.approx([insured(OLD, OLD), alike])
    assert result.controlled_difference == pytest.approx(abs(insured(OLD, OLD) - alike), abs=1e-9)
    assert result.matching["guarantee"] == "exact"
    assert "in this population" in repr(result)


def test_the_insurance_example_from_rows():
    data = SLIDES.sample(40_000)
    row = fb.verify(RULE, data, controls="income", reference=YOUNG).controlled.loc[OLD]
    assert row["lower"] <= insured(OLD, OLD) - insured(YOUNG, OLD) <= row["upper"]
    assert row["upper"] - row["lower"] < 0.1
    # The rule reads nothing else, so no difference may be left within the ranges.
    assert fb.verify(RULE, data, controls=["fitness", "income"]).controlled_difference == 0


def test_berkeleys_admissions_reverse_within_departments():
    admitted = {"M": [512, 353, 120, 138, 53, 22], "F": [89, 17, 202, 131, 94, 24]}
    applied = {"M": [825, 560, 325, 417, 191, 373], "F": [108, 25, 593, 375, 393, 341]}
    rows = [
        (sex, department, int(place < count))
        for sex in "MF"
        for department, count, size in zip("ABCDEF", admitted[sex], applied[sex], strict=True)
        for place in range(size)
    ]
    frame = pd.DataFrame(rows, columns=["sex", "department", "d"])
    data = fb.Dataset(frame, protected="sex", decisions="d", favorable=1)
    result = fb.verify(None, data, controls="department")
    as_men = np.average(np.divide(admitted["M"], applied["M"]), weights=applied["F"])
    assert (result.reference, result.least_favored) == ("M", "F")
    assert result.controlled.loc["F", "difference"] == pytest.approx(557 / 1835 - as_men)
    assert as_men < 557 / 1835
    assert result.verdict == fb.verify(None, data).verdict == "fails"


@pytest.mark.parametrize("seed", range(3))
def test_controlled_rates_equal_a_count_by_hand(seed):
    frame = loans(150, seed).assign(town=lambda rows: rows.index % 3)
    frame.loc[::7, "job"] = None
    roles = {"target": "approved", "favorable": "yes", "ignore": "grade"}
    frame["grade"] = frame["years"] // 3
    data = fb.Dataset(frame.set_axis([0] * 150), protected=["sex", "town"], **roles)
    result = fb.verify(biased, data, controls=["job", "grade"], reference=("F", 1))
    frame = frame.assign(d=biased(frame) == "yes", job=frame["job"].fillna("-"))
    alike = frame.query("sex == 'F' and town == 1").groupby(["job", "grade"])["d"].mean()
    joined = frame.join(alike.rename("alike"), on=["job", "grade"], how="inner")
    expected = joined.groupby(["sex", "town"]).agg({"job": "size", "d": "mean", "alike": "mean"})
    found = result.controlled[["matched", "rate", "reference_rate"]].drop(index=("F", 1))
    assert found.to_numpy() == pytest.approx(expected.drop(index=("F", 1)).to_numpy())


def test_people_without_a_match_are_not_compared():
    frame = loans().assign(title=lambda rows: rows["sex"] == "M")
    data = fb.Dataset(frame, protected="sex", target="approved", favorable="yes")
    result = fb.verify(biased, data, controls="title")
    assert np.isnan(result.controlled_difference)
    assert "Too few people" in result.headline
    assert json.dumps(result.to_dict(), allow_nan=False)


def test_matches_are_given_only_valid_values():
    frame = loans().assign(income=lambda rows: rows["income"] + rows.index / 400)
    real = set(zip(frame["income"], frame["job"], strict=True))

    def valid(rows):
        return [pair in real for pair in zip(rows["income"], rows["job"], strict=True)]

    model = Counting(biased)
    data = fb.Dataset(frame, protected="sex", target="approved", favorable="yes", valid=valid)
    assert fb.verify(model, data, controls="income").controlled_difference > 0
    assert all(valid(model.seen))


@pytest.mark.parametrize(("name", "said"), [("sex", "is protected"), ("jbo", "'job'")])
def test_a_control_that_cannot_be_one_is_refused(name, said):
    for call in (fb.verify, fb.audit):
        with pytest.raises(fb.InputError, match=said):
            call(biased, loan_data(), controls=[name])


def risks(rows=20_000, bonus=0.0):
    """The score is the chance of a favorable label, but for a bonus to the group b."""
    rng = np.random.default_rng(0)
    is_b = rng.random(rows) < 0.4
    score = np.where(is_b, 0.8 * rng.random(rows), np.sqrt(rng.random(rows)))
    frame = pd.DataFrame({"g": np.where(is_b, "b", "a"), "score": score})
    frame["y"] = (rng.random(rows) < score + bonus * is_b).astype(int)
    return fb.Dataset(frame, protected="g", target="y", favorable=1)


@pytest.mark.parametrize("bonus", [0, 0.1])
@pytest.mark.parametrize("scale", [1, 100])
def test_the_calibration_gap_and_the_auc_have_their_closed_forms(bonus, scale):
    data = risks(bonus=bonus)
    result = fb.verify(
        fb.Model(lambda rows: scale * rows["score"], data, threshold=scale / 2), data
    )
    a, b = result.scores.loc["a"], result.scores.loc["b"]
    assert b["calibration_gap_lower"] <= bonus <= b["calibration_gap_upper"]
    assert result.calibration_difference == pytest.approx(bonus, abs=0.015)
    assert a["auc_lower"] <= 0.8 <= a["auc_upper"]  # densities 3s² against 6s(1 - s)
    assert np.isnan(a["predicted"]) == (scale == 100)
    # Calibration and predictive parity exclude each other where the scores' distributions differ.
    assert result.predictive_parity_difference == pytest.approx(7 / 9 - 0.65 - bonus, abs=0.02)


@pytest.mark.parametrize("kind", ["dt", "lr", "svm", "two calls"])
@pytest.mark.parametrize("favorable", [0, 1])
def test_the_figures_are_those_of_scikit_learn(kind, favorable):
    frame = risks(600).frame.assign(g=lambda rows: (rows["g"] == "a").astype(int))
    data = fb.Dataset(frame, protected="g", target="y", favorable=favorable)
    x, y_true = data.features, data.labels == favorable
    if kind == "two calls":
        model = GaussianNB().fit(x, data.labels)
    else:
        model = fb.train(data, kind, **({"max_depth": 4} if kind == "dt" else {}))
    scores = model.decision_function(x) if kind == "svm" else model.predict_proba(x)[:, 1]
    scores, y_pred = scores if favorable else 1 - scores, model.predict(x) == favorable
    result = fb.verify(model, data)
    assert result.accuracy == accuracy_score(y_true, y_pred)
    assert result.auc == pytest.approx(roc_auc_score(y_true, scores))
    for group, rows in frame.groupby("g").indices.items():
        auc, precision = result.scores["auc"][group], result.rates["precision"][group]
        assert auc == pytest.approx(roc_auc_score(y_true[rows], scores[rows]))
        assert precision == pytest.approx(precision_score(y_true[rows], y_pred[rows]))
    assert result.calibration["predicted"].isna().all() == (kind == "svm")
    if kind == "lr":
        bins = result.calibration
        sums = bins[["observed", "predicted"]].mul(bins["rows"], axis=0).groupby(bins["bin"]).sum()
        curve = calibration_curve(y_true, scores, n_bins=10, strategy="quantile")
        assert pytest.approx(np.array(curve)) == sums.to_numpy().T / 60
        assert result.plot_calibration()._repr_png_().startswith(b"\x89PNG")


def test_recorded_grades_are_scores_if_the_favorable_ones_lie_at_one_end():
    frame = risks(2000).frame.assign(risk=lambda rows: (10 - 10 * rows["score"]).astype(int))
    roles = {"protected": "g", "target": "y", "decisions": "risk"}
    low, scattered = (
        fb.verify(None, fb.Dataset(frame, favorable={"risk": grades, "y": 1}, **roles))
        for grades in ([0, 1, 2], [0, 5])
    )
    assert low.auc == pytest.approx(roc_auc_score(frame["y"], -frame["risk"]))
    assert low.accuracy == accuracy_score(frame["y"], frame["risk"] < 3)
    assert scattered.scores is None


def test_scores_that_only_repeat_the_decisions_get_no_auc_and_no_calibration():
    def yes_or_no(rows):
        return np.eye(2)[(rows["income"] > 5).to_numpy(dtype=int)]

    data = loan_data()
    result = fb.verify(yes_or_no, data)
    assert (result.scores, result.calibration, np.isnan(result.auc)) == (None, None, True)
    assert "AUC" not in repr(result) + repr(fb.audit(yes_or_no, data, only=["groups"]))
    assert fb.repair(yes_or_no, data, "mask", holdout=data).comparison["auc"].isna().all()


def test_scores_take_no_second_pass_and_their_failure_loses_no_count():
    model = Counting(biased_scores)
    assert fb.verify(model, loan_data()).auc == 1
    labels_only = Counting(biased)
    assert fb.verify(labels_only, loan_data()).scores is None
    assert model.rows == labels_only.rows

    class Broken:
        predict = staticmethod(biased)

        def predict_proba(self, rows):
            raise ValueError("no")

    result = fb.verify(Broken(), loan_data())
    assert (result.scores, result.stopped_by, result.accuracy) == (None, "done", 1)
    assert "Left out: the scores" in repr(result)


@pytest.mark.parametrize("reference", [OLD, YOUNG])
@pytest.mark.slow
def test_the_gap_among_those_alike_is_shown_with_the_sign_of_the_columns_parts(reference):
    options = {"controls": "fitness", "reference": reference, "explain": True}
    result = fb.verify(RULE, SLIDES.sample(1000), **options)
    (row,) = result.cause_blocks()[-2].frame.to_dict("records")
    assert row["groups"] == f"age={YOUNG} minus age={OLD}"
    assert float(row["gap overall"]) == pytest.approx(100 * result.explanation.gap, abs=0.05)
    lower, upper = map(float, row["95% interval"].split(" to "))
    assert lower <= float(row["among those alike"]) <= upper
