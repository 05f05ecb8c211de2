"""`explain_gap`, against Shapley values by enumeration and in closed form."""

import itertools
import json
import math
import threading

import numpy as np
import pandas as pd
import pytest
from group_helpers import INSURANCE, MEANS, slides_population
from helpers import Counting, biased, loan_data, loans
from scipy.stats import norm

import fairbench as fb
from fairbench.core.run import watching


def parts_of(result):
    return result.contributions.set_index("column")


def enumerated(model, data, first, second):
    """Shapley values, from the model's answer for every pair of rows and every set of columns."""
    ends, starts = (data.features[data.frame["sex"] == group] for group in (first, second))
    pairs, names = ends.merge(starts, how="cross"), list(data.features)

    def worth(moved):
        mixed = {name: pairs[name + ("_x" if name in moved else "_y")] for name in names}
        return np.mean(model(pd.DataFrame(mixed)) == "yes")

    sets = [frozenset(s) for k in range(len(names) + 1) for s in itertools.combinations(names, k)]
    worths, count = {moved: worth(moved) for moved in sets}, len(names)
    return {
        name: sum(
            (worths[moved | {name}] - worths[moved]) / count / math.comb(count - 1, len(moved))
            for moved in sets
            if name not in moved
        )
        for name in names
    }


@pytest.mark.parametrize("seed", range(3))
def test_the_parts_are_the_shapley_values_and_add_up_to_the_gap(seed):
    frame = loans(90, seed)
    frame["years"] += 3 * (frame["sex"] == "F")
    data = fb.Dataset(frame, protected="sex", target="approved", favorable="yes")
    result = fb.explain_gap(biased, data, between=["F", "M"], walks=40_000, seed=seed)
    expected = enumerated(biased, data, "F", "M")
    assert parts_of(result)["contribution"].to_dict() == pytest.approx(expected, abs=0.008)
    rates = fb.verify(biased, data).rates["rate"]
    assert result.gap == pytest.approx(rates["F"] - rates["M"], abs=1e-12)
    few = fb.explain_gap(biased, data, between=["F", "M"], walks=100, seed=seed)
    assert few.contributions["contribution"].sum() == pytest.approx(result.gap, abs=1e-12)


def test_the_insurance_example_has_its_closed_form():
    def rate(fitness, income):
        fit = norm.sf(0.61, fitness, 0.1)
        return fit * norm.sf(0.29, income, 0.1) + (1 - fit) * norm.sf(0.69, income, 0.1)

    (f0, i0), (f1, i1) = MEANS["40 and over"], MEANS["under 40"]
    fitness = (rate(f1, i0) - rate(f0, i0) + rate(f1, i1) - rate(f0, i1)) / 2
    income = rate(f1, i1) - rate(f0, i0) - fitness
    parts = parts_of(fb.explain_gap(fb.Rules(INSURANCE), slides_population().sample(20_000)))
    for name, truth in {"fitness": fitness, "income": income, "age": 0}.items():
        assert parts.loc[name, "lower"] <= truth <= parts.loc[name, "upper"]
        assert parts.loc[name, "upper"] - parts.loc[name, "lower"] < 0.03


def planted(seed, rows=3000):
    """Merit decides most, and is alike in both groups. The district differs, and decides less."""
    rng = np.random.default_rng(seed)
    sex = rng.choice(["F", "M"], rows)
    frame = pd.DataFrame({"sex": sex, "merit": rng.normal(size=rows), "title": sex == "M"})
    frame["district"] = np.where(frame["title"] ^ (rng.random(rows) < 0.2), "north", "south")
    frame["y"] = frame["merit"] + 0.6 * (frame["district"] == "north") > rng.normal(0, 0.3, rows)
    return frame


@pytest.mark.parametrize("dummies", [False, True])
@pytest.mark.slow
def test_a_planted_proxy_comes_first(dummies):
    frame = pd.get_dummies(planted(0), columns=["district"]) if dummies else planted(0)
    roles = {"target": "y", "favorable": True}
    model = fb.train(fb.Dataset(frame, protected="merit", ignore=["sex", "title"], **roles), "lr")
    result = fb.explain_gap(model, fb.Dataset(frame, protected="sex", **roles))
    assert result.beyond_chance()["column"].tolist() == ["district"]
    assert result.contributions["column"][0] == "district"
    unread = parts_of(result).loc[["sex", "title"]]
    assert not unread[["contribution", "lower", "upper", "read"]].any(axis=None)


@pytest.mark.slow
def test_the_intervals_allow_for_the_size_of_the_table():
    def model(rows):
        return rows["merit"] + (rows["district"] == "north") > 0.5

    truth, covered = {"district": 0.6 * (2 * norm.cdf(0.5) - 1), "merit": 0}, []
    for seed in range(40):
        data = fb.Dataset(planted(seed, 150).drop(columns="y"), protected="sex")
        parts = parts_of(fb.explain_gap(model, data, between=["M", "F"], walks=2000))
        covered += [parts["lower"][n] <= value <= parts["upper"][n] for n, value in truth.items()]
    assert np.mean(covered) >= 0.9


@pytest.mark.slow
def test_no_invalid_input_is_asked_about_and_bound_columns_share_their_part():
    def valid(rows):
        return rows["title"] == (rows["sex"] == "M")

    model = Counting(lambda rows: rows["merit"] + rows["title"] > 0.5)
    data = fb.Dataset(planted(1).drop(columns="y"), protected="sex", valid=valid)
    result = fb.explain_gap(model, data, walks=3000)
    parts = parts_of(result)["contribution"]
    assert valid(model.seen).all()
    assert parts.sum() == pytest.approx(result.gap)
    assert parts["sex"] == parts["title"] == pytest.approx(norm.cdf(0.5) - 0.5, abs=0.02)
    assert "only change together" in repr(result)


@pytest.mark.parametrize("reports", [2, 5])
def test_stop_keeps_parts_that_still_add_up(reports):
    stop, seen = threading.Event(), []

    def listen(progress):
        seen.extend([progress] * (progress.stage == "causes"))
        if len(seen) == reports:
            stop.set()

    with watching(listen, stop):
        result = fb.explain_gap(biased, loan_data(), walks=1_000_000)
    assert (result.stopped_by, 0 < result.walks < 1_000_000) == ("user", True)
    assert result.contributions["contribution"].sum() == pytest.approx(result.gap)


def test_the_result_is_shown_drawn_and_stored(tmp_path):
    frame = loans().rename(columns={"job": "<i>$job$"})
    data = fb.Dataset(frame, protected="sex", target="approved", favorable="yes")
    result = fb.explain_gap(fb.train(data, "dt"), data, walks=500)
    store = fb.Store(tmp_path / "results.db")
    assert repr(store.load(store.save(result))) == repr(result)
    assert "<i>" not in result._repr_html_()
    assert result.plot()._repr_png_().startswith(b"\x89PNG")
    saved = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert [row["group"] for row in saved["rates"]] == [{"sex": "M"}, {"sex": "F"}]


def test_verify_explains_its_own_gap_on_request():
    result = fb.verify(biased, loan_data(), explain=True)
    parts = result.explanation.contributions["contribution"]
    assert parts.sum() == pytest.approx(result.statistical_parity_difference)
    assert "sex (protected)" in repr(result)
    assert result.to_dict()["explanation"]["gap"] == result.explanation.gap


@pytest.mark.parametrize(
    ("model", "options", "said"),
    [
        (None, {}, "controls="),
        (biased, {"between": "FM"}, "list of two groups"),
        (biased, {"between": ["F", "F"]}, "one group twice"),
        (biased, {"between": ["F", "X"]}, "no group 'X'"),
        (biased, {"min_rows": 300}, "not two groups"),
        (lambda rows: np.random.default_rng().choice(["no", "yes"], len(rows)), {}, "at random"),
    ],
)
def test_what_cannot_be_explained_is_refused(model, options, said):
    with pytest.raises(fb.InputError, match=said):
        fb.explain_gap(model, loan_data(), **options)
