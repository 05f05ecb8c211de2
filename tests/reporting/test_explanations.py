"""Rules, proxies, implausible twins and `explain`, against what was planted."""

import numpy as np
import pandas as pd
import pytest
from helpers import Counting, biased, loan_data
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import fairbench as fb
from fairbench.core.run import Run, watching
from fairbench.reporting.binning import Binning, binnings_of
from fairbench.reporting.rules import confirmed_rules
from fairbench.reporting.twins import JudgedSample
from fairbench.tables.columns import observed_column

LONG = {"max_seconds": 600}


def census(rows=4000, seed=0, **roles):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "school": rng.integers(1, 17, rows),
            "sex": rng.choice(["F", "M"], rows),
            "hours": rng.integers(10, 70, rows),
            "pay": rng.normal(50_000, 9_000, rows),
            "job": rng.choice(list("abcdef"), rows),
            "race": rng.choice(["x", "y", "z"], rows),
        }
    )
    married = rng.random(rows) < 0.5
    frame["role"] = np.where(married, frame["sex"].map({"F": "Wife", "M": "Husband"}), "Single")
    return fb.Dataset(frame, **{"protected": "sex"} | roles)


def favoring_men(where):
    return lambda rows: (where(rows) & (rows["sex"] == "M")).to_numpy(dtype=int)


PLANTED = {
    "school ≥ 13 and hours ≥ 46": lambda r: (r["school"] >= 13) & (r["hours"] > 45),
    "30 ≤ hours < 36 and job is not c": lambda r: r["hours"].between(30, 35) & (r["job"] != "c"),
    "pay < 50000 and job is b and school < 9": lambda r: (
        (r["pay"] < 50_000) & (r["job"] == "b") & (r["school"] <= 8)
    ),
}


@pytest.mark.parametrize("text", PLANTED)
def test_a_planted_rule_comes_out_on_top(text):
    def where(rows):  # with scattered flips, which no rule describes
        return PLANTED[text](rows) | (rows["pay"].round() % 97 == 0)

    top = fb.audit(favoring_men(where), census(favorable=1), only="rules", **LONG).rules.iloc[0]
    assert set(top["rule"].split(" and ")) == set(text.split(" and "))
    assert (top["population"], top["ratio"]) == ("rows", 1)
    assert (top["favors"], top["disfavors"]) == ("sex = M", "sex = F")
    assert top["gain"] + top["lose"] == top["found"]
    assert top["lower"] == pytest.approx(binomtest(top["found"], top["tests"]).proportion_ci().low)


def test_a_rule_is_found_without_the_held_out_half_and_measured_without_the_other():
    data = census()
    frame, held = data.features, np.arange(len(data)) % 2 == 1
    binnings = [binnings_of(data, frame, 128)[p] for p in data.space.unprotected]

    def found(hit):
        hit = hit.to_numpy()
        both = np.ones((hit.sum(), 2), dtype=bool)
        sample = JudgedSample(frame, hit, both[:, 0], both, both, both)
        return list(confirmed_rules(data, sample, held, binnings, Run()))

    high, third = frame["school"] >= 13, np.arange(len(data)) % 3 == 0
    assert found(high & ~held | (frame["job"] == "a") & held) == []
    (rule,) = found(high & (~held | third))
    expected = "school ≥ 13", (high & held).sum(), (high & held & third).sum()
    assert (rule["rule"], rule["tests"], rule["found"]) == expected
    assert rule["overall"] == pytest.approx(expected[2] / held.sum())
    rng = np.random.default_rng(0)
    assert not any(found(pd.Series(rng.random(len(data)) < 0.2)) for _ in range(10))


@pytest.mark.slow
def test_a_rule_that_no_row_meets_is_measured_near_the_rows():
    model = favoring_men(lambda rows: (rows["hours"] >= 80) & (rows["job"] == "b"))
    data = census(400, levels={"hours": range(100)})
    audit = fb.audit(model, data, only=["search", "rules", "explanation"], **LONG)
    top = audit.rules.iloc[0]
    assert (audit.flips.found, top["population"]) == (0, "near")
    assert set(top["rule"].split(" and ")) == {"hours ≥ 80", "job is b"}
    assert "input near the rows" in audit.explanation.settings["source"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.floats(allow_nan=False) | st.integers(-9, 9), min_size=3, max_size=30), st.data()
)
def test_a_range_means_what_it_says(numbers, drawn):
    frame = pd.DataFrame({"x": np.array(numbers, dtype=float)})
    binning = Binning(observed_column(frame["x"], categorical=False), frame, 8, frame["x"])
    if binning.ordered and binning.size > 2:
        start = drawn.draw(st.integers(0, binning.size - 2))
        end = drawn.draw(st.integers(start + 1, binning.size - 1 - (start == 0)))
        chosen = np.isin(np.arange(binning.size), range(start, end))
        said = frame.eval(binning.describe(chosen).replace("≥", ">=").replace("≤", "<="))
        assert said.tolist() == chosen[binning.bins(frame)].tolist()


def test_a_planted_proxy_comes_out_on_top():
    data, rng = census(), np.random.default_rng(1)
    male = data.frame["sex"] == "M"
    frame = data.frame.assign(club=male ^ (rng.random(len(data)) < 0.15), title=male.astype(str))

    def model(rows):
        return (rows["school"] + 6 * rows["club"] > 12).to_numpy()

    audit = fb.audit(model, fb.Dataset(frame, protected="sex"), only=["causes", "proxies"], **LONG)
    unused, top = audit.proxies.iloc[:2].itertuples()
    parts = audit.causes["sex"].contributions.set_index("column")["contribution"]
    assert (top.column, top.reveals) == ("club", pytest.approx(0.7, abs=0.04))
    assert (parts.index[0], parts["club"]) == ("club", pytest.approx(0.7 * 6 / 16, abs=0.03))
    assert (unused.column, unused.reveals, parts["title"]) == ("title", pytest.approx(1), 0)
    assert "club reveals sex, and has a part of 2" in repr(audit)


def test_flips_with_and_without_implausible_twins_equal_a_count_by_hand():
    data = census(protected=["sex", "race"])
    frame = data.features

    def model(rows):
        return (rows["school"] + 3 * (rows["sex"] == "M") + (rows["race"] == "x") > 12).to_numpy()

    def flipping(sexes, races):
        changed = (frame.assign(sex=sex, race=race) for sex in sexes for race in races)
        return np.any([model(twins) != model(frame) for twins in changed], axis=0)

    audit = fb.audit(model, data, only="implausible", **LONG)
    rare = audit.implausible[["group", "condition", "seen"]]
    assert sorted(rare.to_numpy().tolist()) == [
        ["F", "role is Husband", 0],
        ["M", "role is Wife", 0],
    ]
    every, by_race = flipping("FM", "xyz"), flipping([frame["sex"]], "xyz")
    plausible = np.where(frame["role"] == "Single", every, by_race)
    counts = [flips.sum() for flips in (every, plausible, flipping("FM", [frame["race"]]), by_race)]
    assert audit.flip_shares["found"].tolist() == counts
    inputs, twins = audit.flips.inputs, audit.flips.twins
    expected = (inputs["role"] == "Single") | (inputs["sex"] == twins["sex"])
    assert audit.plausible["flips"].equals(expected)


@pytest.mark.parametrize("rows", [30, 200, 3000])
def test_unrelated_columns_make_no_twin_implausible(rows):
    data = census(rows, rows, protected=["race", "sex"], ignore="role")
    model = favoring_men(lambda frame: frame["school"] > 8)
    assert fb.audit(model, data, only="implausible", **LONG).implausible.empty


def test_no_invalid_input_reaches_the_model():
    def valid(rows):
        return ~((rows["sex"] == "F") & (rows["role"] == "Husband"))

    model = Counting(favoring_men(lambda rows: rows["school"] > 8))
    audit = fb.audit(model, census(300, valid=valid), only=["rules", "explanation"], **LONG)
    assert valid(model.seen).all()
    assert audit.explanation.draws < 5000


def test_lime_recovers_a_linear_score_in_the_users_values():
    data = census(ignore="role")
    frame, slopes = data.features, {"school": -0.01, "hours": 0.002}

    def model(rows):
        score = 0.45 + sum(slope * rows[name] for name, slope in slopes.items())
        score = score + 0.2 * (rows["sex"] == "M") - 0.1 * (rows["job"] == "b")
        return np.column_stack([1 - score, score])

    person = frame.query("sex == 'F' and job == 'b' and school == 3 and hours == 50").iloc[0]
    why = fb.explain(model, data, person)
    assert (why.label, why.twin_label, why.toward) == (0, 1, 1)
    assert (why.score, why.twin_score) == pytest.approx((0.42, 0.62))
    effects = why.effects.set_index("column")
    expected = {name: s * (person[name] - frame[name].mean()) for name, s in slopes.items()}
    expected |= {"sex": -0.1, "job": -0.1 * 5 / 6, "pay": 0, "race": 0}
    assert effects["effect"].to_dict() == pytest.approx(expected, abs=0.006)
    assert effects.loc["sex", ["value", "twin_value"]].tolist() == ["F", "M"]
    assert effects.loc["sex", "twin_effect"] == pytest.approx(0.1, abs=0.006)
    assert (effects.index[0], why.fit > 0.98) == ("sex", True)
    assert why.effects.equals(fb.explain(model, data, person).effects)


def test_explain_takes_labels_only_and_says_when_nothing_flips():
    data = loan_data()
    why = fb.explain(biased, data, data.frame.iloc[[0]].assign(income=0, years=0))
    assert (why.score, why.toward) == (None, "no")
    assert "still gets no" in why.headline
    assert why.effects["column"][0] == "income"
    assert why.effects["effect"][0] > 0


def test_explain_refuses_what_is_no_pair():
    data = loan_data()
    person = data.features.iloc[[0]]
    for pair, message in [
        ((data.features,), "one row"),
        ((person.drop(columns="job"),), "lacks the columns 'job'"),
        ((person.assign(income=1.5),), "1.5 in the column 'income'"),
        ((person, person), "differs in none"),
        ((person, person.assign(income=7)), "differs in 'income'"),
    ]:
        with pytest.raises(fb.InputError, match=message):
            fb.explain(biased, data, *pair)


def test_explain_does_not_blame_an_id_that_the_model_never_reads():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"sex": rng.choice(["F", "M"], 1500), "pay": rng.integers(99, size=1500)})
    data = fb.Dataset(frame.assign(id=frame.index.astype(str)), protected="sex")

    def model(rows):
        return (rows["pay"] + 20 * (rows["sex"] == "M") > 60).to_numpy(dtype=int)

    person = data.frame.query("pay == 50").iloc[0]
    for seed in range(3):
        effects = fb.explain(model, data, person, seed=seed).effects.set_index("column")
        assert abs(effects.loc["id", "effect"]) < 0.05


def test_after_ctrl_c_explain_fits_the_inputs_that_were_answered():
    def press(progress):
        if progress.fraction > 0.1:
            raise KeyboardInterrupt

    data = loan_data()
    with watching(press):
        why = fb.explain(biased, data, data.features.iloc[0])
    assert (why.stopped_by, 500 < why.draws < 5000) == ("user", True)
