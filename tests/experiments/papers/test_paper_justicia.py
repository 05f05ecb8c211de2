"""Justicia's exhibits: their folds, their measures against oracles, and the recorded runs."""

import time

import numpy as np
import pandas as pd
import pytest

import fairbench as fb
from fairbench.experiments.papers import Setup, justicia
from fairbench.experiments.papers.justicia import published, repairs, subjects, summaries

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def setup():
    return Setup("tiny")


def ours(exhibit, *index):
    return exhibit.table.query("source == 'this run'").set_index(list(index))


def test_the_folds_share_out_the_rows_with_each_label_in_proportion(setup):
    data = subjects.table(setup, "titanic")
    folds = [subjects.split(data, fold) for fold in range(5)]
    assert sorted(row for _, test in folds for row in test.frame.index) == list(data.frame.index)
    for train, test in folds:
        assert sorted([*train.frame.index, *test.frame.index]) == list(data.frame.index)
        assert abs(len(test) - len(data) / 5) < 1
        assert test.labels.mean() == pytest.approx(data.labels.mean(), abs=0.01)


def test_coarse_compas_has_the_rows_and_categories_of_calmon_et_al(setup):
    data = subjects.coarse_table(setup, "compas", "race")
    assert (len(data), data.favorable) == (5278, 1)
    assert data.features.nunique().to_dict() == {
        "sex": 2,
        "race": 2,
        "age": 3,
        "priors": 3,
        "charge": 2,
    }
    theirs = fb.load("compas").frame.loc[data.frame.index, "age_cat"]
    assert (pd.crosstab(data.frame["age"], theirs) > 0).sum(axis=None) == 3


def test_accuracy_agrees_with_the_closed_form_unless_the_deviation_is_misread(setup):
    table = ours(justicia.accuracy(setup, rows=4000, width=0.05), "verifier")
    assert table.loc["exact", ["DI", "SP"]].tolist() == pytest.approx([0.2620, 0.5207], abs=5e-5)
    sound = table.loc[["cond", "counting", "FairSquare", "VeriFair"]]
    assert sound[["DI error", "SP error"]].max(axis=None) < 0.05
    assert sound["DI error"].tolist() == pytest.approx((sound["DI"] - 0.26198).abs(), abs=1e-4)
    assert table.loc["enum", "DI"] == pytest.approx(1)
    assert (table.filter(like="as variance", axis=0)["DI"] > 0.9).tolist() == [True, True]


def test_the_limit_counts_cpu_seconds_and_a_cut_run_says_so(setup):
    run = subjects.CpuRun(0.1)
    time.sleep(0.15)
    assert run.ended() is None
    exhibit = justicia.equal_width(setup, tables="ricci", models="dt", width=1e-4, limit=0.3)
    runs = exhibit.runs.query("source == 'this run'").set_index("variant")
    assert runs.loc["VeriFair", "stopped_by"] == "time"
    assert runs.loc["VeriFair", "seconds"] >= 0.3
    assert "VeriFair (1 of 1)" in exhibit.table["cut short"][0]
    assert set(exhibit.table["table"]) == {"ricci"}


def test_counted_compound_groups_are_those_of_a_groupby(setup):
    exhibit = justicia.compound_groups(setup, groupings=[("sex", "age")], depth=3, min_rows=50)
    rows = subjects.table(setup, "adult").frame
    rows = rows.assign(age=np.digitize(rows["age"], [35.25, 53.5, 71.75], right=True))
    data = fb.Dataset(
        rows, protected="sex", target="income-per-year", favorable=">50K", categorical="age"
    )
    train, test = data.split(0.2)
    favored = fb.train(train, "dt", max_depth=3).predict(test.features) == ">50K"
    groups = pd.Series(favored, test.frame.index).groupby([test.frame["sex"], test.frame["age"]])
    rates = groups.mean()[groups.size() >= 50]
    counted = ours(exhibit, "variant").loc["counting"]
    assert counted["groups"] == len(rates) < 8
    assert counted[["DI", "SP"]].tolist() == pytest.approx(
        [rates.min() / rates.max(), rates.max() - rates.min()]
    )


def test_the_reweighed_model_is_the_one_fitted_with_kamiran_and_calders_weights(setup):
    from sklearn.base import clone

    data = subjects.coarse_table(setup, "compas", "sex")
    repaired, test = repairs.repaired(data, "lr", "RW", 1)
    train, _ = subjects.split(data, 1)
    sex, label = train.frame["sex"], train.labels

    def count(*by):
        return label.groupby(list(by)).transform("size")

    weights = count(sex) * count(label) / count(sex, label) / len(train)
    plain = subjects.model(train, "lr", class_weight=None)
    expected = clone(plain).fit(train.features, label, model__sample_weight=weights)
    scores = [model.predict_proba(test.features) for model in (repaired, expected, plain)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)
    assert scores[0] != pytest.approx(scores[2], abs=0.05)


def test_exhibits_with_the_same_cells_share_them(tmp_path):
    setup = Setup("tiny", store=tmp_path / "runs.db")
    justicia.algorithms(setup)
    assert "Reused 9 of 9 cells" in repr(justicia.improvements(setup))


def test_improvements_are_the_bold_cells_of_the_published_table():
    assert summaries.improved_cases(published.ALGORITHMS) == {
        "cases": 8,
        **{"RW on DI": 5, "RW on SP": 6, "RW on EO": 7},
        **{"OP on DI": 5, "OP on SP": 6, "OP on EO": 7},
    }


def test_a_steady_estimate_has_no_spread_and_keeps_its_error():
    runs = pd.DataFrame(
        [
            *[("counting", 0.1, value, 0.1) for value in (0.3, 0.7)],
            *[("enum", 0.1, 0.9, 0.0)] * 2,
            ("enum", 1.0, 0.9, 0.0),
            ("counting", 1.0, 0.5, 0.1),
        ],
        columns=["variant", "fraction", "DI", "SP"],
    )
    table = summaries.stability(runs).set_index("variant")[summaries.STABILITY]
    assert table.loc["counting"].tolist() == pytest.approx([0.08**0.5, 0, 0.2, 0])
    assert table.loc["enum"].tolist() == pytest.approx([0, 0, 0.4, 0.1])


@pytest.mark.parametrize("experiment", justicia.EXHIBITS, ids=lambda experiment: experiment.name)
def test_each_exhibit_has_a_recorded_run_at_paper_scale(experiment):
    exhibit = experiment.recorded()
    assert "Recorded: paper scale" in repr(exhibit)
    assert "recorded" in set(exhibit.table["source"])
    if experiment.presentation.figure:
        axes = exhibit.plot().axes
        assert axes[-1].get_xlabel()
        assert axes[0].get_ylabel()


@pytest.mark.parametrize(
    ("experiment", "bad", "message"),
    [
        (justicia.accuracy, {"deviation": 0}, "deviation"),
        (justicia.scalability, {"folds": 6}, "folds"),
        (justicia.scalability, {"tables": ["german"]}, "german"),
        (justicia.scalability, {"limit": 0}, "limit"),
        (justicia.populations, {"models": []}, "at least one model"),
        (justicia.compound_groups, {"groupings": [("race", "height")]}, "height"),
        (justicia.encodings, {"groupings": "race"}, "must be a list"),
        (justicia.algorithms, {"protected": "age"}, "age"),
        (justicia.robustness, {"fractions": [0.5, 1]}, "fraction"),
        (justicia.robustness, {"repeats": 1}, "repeats"),
    ],
)
def test_bad_parameters_are_refused(setup, experiment, bad, message):
    with pytest.raises(fb.InputError, match=message):
        experiment(setup, **bad)
