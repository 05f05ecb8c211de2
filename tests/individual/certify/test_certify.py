"""`certify` against brute force and closed forms."""

import json
import math
import threading
import time
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from certify_helpers import (
    CLASSIFIERS,
    ROOMS,
    assert_exact,
    assert_example,
    brute_force,
    fitted,
    people,
    pooled_count,
    stopped,
    weighted,
    wide,
)
from helpers import Counting, biased, loan_data, true_set
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import dummy, ensemble, linear_model, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import fairbench as fb
from fairbench.core.run import Run
from fairbench.individual.certify import certification, provers
from fairbench.individual.certify.boxes import branching
from fairbench.individual.certify.boxes.ranges import ScoreRanges
from fairbench.individual.certify.enumeration import BatchJudge
from fairbench.individual.certify.prover import Proven, Prover
from fairbench.individual.certify.provers import linear
from fairbench.individual.certify.task import CountingTask
from fairbench.individual.criterion import AnotherLabel, Criterion
from fairbench.individual.table_domain import TableDomain
from fairbench.models.structure import Clauses, Ensemble, Parts, read_structure
from fairbench.models.structure.readers.linear import weighted_sum

PROTECTED = [("sex",), ("sex", "age"), ("room", "years")]


def prepared(model, data):
    """What both ways of counting on an ensemble take."""
    structure = read_structure(model, data.space.columns, forms=[Ensemble])
    task = CountingTask.uniform(TableDomain(model, data.space), Run())
    return ScoreRanges(structure, task), BatchJudge(task.domain, task.run)


def method_of(kind, classes=2):
    linear = kind in ("logistic", "linear svm") and classes == 2
    return "tree" if kind == "tree" else "sums" if linear else "boxes"


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 2), (2, 3)])
def test_equals_brute_force(kind, seed, classes):
    data = people(seed, classes, PROTECTED[seed])
    assert assert_exact(fitted(kind, data, seed), data, method_of(kind, classes)).at_least > 0


@pytest.mark.parametrize("kind", ["tree", "forest", "histogram", "logistic", "black box", "valid"])
def test_pooled_equals_brute_force(kind):
    everyone = people(10)
    model = fitted("tree", everyone).predict if kind == "black box" else None
    model = model or fitted("forest" if kind == "valid" else kind, everyone)
    rows = everyone.frame.query("room_b == 0 and age != 21")  # levels that no row has
    roles = {"valid": lambda rows: rows["age"] > 20} if kind == "valid" else {}
    data = fb.Dataset(rows, target="y", protected="sex", one_hot={"room": ROOMS}, **roles)
    result, (found, size) = fb.certify(model, data, population="pooled"), pooled_count(model, data)
    assert (result.at_least, result.at_most, result.size) == (found, found, size)
    assert 0 < result.lower != fb.certify(model, data).lower
    assert "pooled population" in result.headline
    assert_example(result, model, data)
    with pytest.raises(fb.InputError, match="population='space'"):
        result.grade(fb.search(model, data, max_tests=5))


def test_a_pooled_zero_says_what_the_space_holds():
    data = wide(2, 9)  # whose rows hold only 0 and 8
    between = fb.Rules([[("sex", "==", 1)], [("x0", "==", 4)]])
    result = fb.certify(between, data, population="pooled")
    assert (result.upper, result.proves_none) == (0, False)
    assert "But other inputs would" in result.headline
    assert fb.certify(weighted(data, [1, 1, 1], 5), data, population="pooled").proves_none


def test_a_pooled_sample_follows_the_table():
    frame = pd.concat([wide().frame.iloc[[0] * 300], wide().space.decode(np.ones((100, 13), int))])
    frame.iloc[:, 1:12] = np.random.default_rng(0).integers(100, size=(400, 11))
    data = fb.Dataset(frame, protected="sex")
    result = fb.certify(lambda rows: rows["x0"] < rows["sex"], data, population="pooled")
    assert result.interval[0] < 0.75 < result.interval[1] < 0.76


@pytest.mark.parametrize("kind", ["forest", "pure forest", "boosting", "histogram"])
@pytest.mark.parametrize(("classes", "scores"), [(2, 0), (3, 7)])
def test_splitting_equals_brute_force(kind, classes, scores, monkeypatch):
    monkeypatch.setattr(branching, "_SCORES", scores + 5)
    monkeypatch.setattr(branching, "_OVERHEAD", 0)
    data = people(3, classes, ("job", "age"), levels={"rate": [0.1, 0.7]})
    assert_exact(fitted(kind, data), data, "boxes")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "forest", "pure forest", "boosting", "logistic"])
@pytest.mark.parametrize("classes", [2, 3])
def test_thresholds(kind, classes):
    data = people(4, classes)
    model = fitted(kind, data)
    for threshold, label in [(0.25, 1), (0.5, 0)]:  # both are ties in a forest of four
        decided = fb.Model(model, data, threshold=threshold, pos_label=label)
        assert_exact(decided, data, method_of(kind, classes))


@pytest.mark.parametrize("settings", [{"init": "zero"}, {"loss": "exponential"}])
def test_boosting_variants_under_a_wrapper(settings):
    data = people(5)
    inner = ensemble.GradientBoostingClassifier(n_estimators=6, learning_rate=0.5, **settings)
    model = FixedThresholdClassifier(fitted("boosting", data, classifier=inner), threshold=0.7)
    assert_exact(model.fit(data.features, data.labels), data, "boxes")


def test_an_init_estimator_is_not_taken_for_a_constant():
    data = people(6)
    start = tree.DecisionTreeClassifier(max_depth=3, min_samples_leaf=20, random_state=0)
    inner = ensemble.GradientBoostingClassifier(n_estimators=2, init=start)
    result = assert_exact(fitted("boosting", data, classifier=inner), data, "enumeration")
    assert "init estimator" in result.reason


def test_histogram_boosting_with_its_own_categories():
    frame = people(7).frame.astype({"sex": "category", "job": "category"})
    data = fb.Dataset(frame, target="y", protected="sex", ignore=["room_a", "room_b"])
    known = (frame["job"] != "cook").to_numpy()  # an unknown category is routed as a missing one
    model = CLASSIFIERS["histogram"]().fit(data.features[known], data.labels[known])
    stages = model._predictors  # noqa: SLF001
    assert any(each.nodes["is_categorical"].any() for (each,) in stages)
    assert assert_exact(model, data, "boxes").at_least > 0


def test_rules_and_black_boxes():
    data = loan_data()
    rules = fb.Rules([[("sex", "==", "M"), ("income", ">", 6)], [("job", "!=", "cook")]])
    assert assert_exact(rules, data, "boxes").at_least == 7 * 10 * 2
    assert assert_exact(biased, data, "enumeration").at_least == len(true_set(biased))


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(-9, 9), min_size=5, max_size=5), st.sampled_from([1, 0.1, 0.3]))
def test_linear_models_full_of_ties(numbers, unit):
    data = wide(3, 6)
    model = weighted(data, np.multiply(numbers[:4], unit), 2 * numbers[4] * unit)
    result = fb.certify(model, data)
    assert result.at_least == result.at_most == brute_force(model, data)[0]


@pytest.mark.parametrize("seed", range(6))
def test_every_grid_encloses_the_count(seed, monkeypatch):
    monkeypatch.setattr(linear, "_MOST_LISTED", 1)
    monkeypatch.setattr(linear, "_FIRST_GRID", 16)
    monkeypatch.setattr(linear, "_FIRST_SPECTRUM", 0)
    data, rng = wide(4, 9), np.random.default_rng(seed)
    weights = rng.normal(size=5)
    model = weighted(data, weights, -4 * weights[:4].sum() + rng.normal())
    found, size = brute_force(model, data)
    total = read_structure(fb.Model(model, data), data.space.columns)
    every = list(
        linear.count_linear(total, CountingTask.uniform(TableDomain(model, data.space), Run()))
    )
    assert len(every) > 1
    assert all(bounds.found <= found <= size - bounds.clean for bounds in every)
    assert size - every[-1].clean - every[-1].found <= 2e-4 * size
    twins = np.tile(every[-1].example, (2, 1))
    twins[:, -1] = 0, 1
    assert len(set(model.predict(data.space.decode(twins)))) == 2


def test_counts_past_64_bits():
    data = wide(20)
    corner = weighted(data, [1] * 20 + [2], -2.5)  # flips where the sum is 1 or 2
    result = fb.certify(corner, data)
    assert (result.at_least, result.at_most, result.size) == (20 + 210, 20 + 210, 100**20)
    assert result.lower == result.upper == 2.3e-38
    assert "2.30 × 10^-38" in result.headline
    assert_example(result, corner, data)

    rules = fb.Rules([[("sex", "==", 1)], *([(f"x{n}", "<", 1)] for n in range(10))])
    assert fb.certify(rules, data).upper == 1e-20
    nearly_all = fb.Rules([[("sex", "==", 1)], [(f"x{n}", ">", 0) for n in range(10)]])
    result = fb.certify(nearly_all, data)
    assert (result.at_least, result.at_most) == (100**20 - 100**10,) * 2
    assert result.lower < 1
    assert "over 99.99%" in result.headline


def test_a_share_below_the_least_float_is_no_proof():
    data = wide(170)
    result = fb.certify(weighted(data, [1] * 171, -0.5), data)
    assert (result.at_least, result.at_most) == (1, 1)
    assert result.upper > 0
    assert "none" not in result.headline


def test_a_rule_planted_in_one_input_in_a_million():
    rng = np.random.default_rng(0)
    spot = np.array([37, 58, 12])
    near = spot + np.array(list(np.ndindex(3, 3, 3))) - 1
    rows = np.vstack([rng.integers(100, size=(500, 3)), near])
    frame = pd.DataFrame(rows, columns=["a", "b", "c"]).merge(
        pd.Series([0, 1], name="sex"), "cross"
    )
    planted = (frame[["a", "b", "c"]] == spot).all(axis=1) & (frame["sex"] == 1)
    data = fb.Dataset(frame.assign(y=(frame["a"] > 70) | planted), target="y", protected="sex")
    result = fb.certify(fb.train(data, "dt", max_depth=None), data)
    assert (result.at_least, result.at_most, result.size) == (1, 1, 10**6)
    assert result.inputs[["a", "b", "c"]].to_numpy().tolist() == [spot.tolist()]


@pytest.mark.parametrize("way", ["not given", "dropped", "never split on", "no weight"])
def test_a_blind_model_is_proven_so(way):
    data = wide()
    rows = data.space.decode(data.space.sample(60, np.random.default_rng(0)))
    labels, others = rows["x0"] > rows["x1"], list(rows)[:-1]
    model = {
        "not given": lambda: KNeighborsClassifier().fit(rows[others], labels),
        "dropped": lambda: make_pipeline(
            make_column_transformer(("passthrough", others)), KNeighborsClassifier()
        ).fit(rows, labels),
        "never split on": lambda: ensemble.RandomForestClassifier(5).fit(
            rows.assign(sex=0), labels
        ),
        "no weight": lambda: weighted(data, [0.1] * 12 + [0], -60),
    }[way]()
    result = fb.certify(model, data)
    assert (result.upper, result.method, result.guarantee) == (0, "unused", "exact")
    assert "Proven: none of the about 1.00 × 10^24 inputs" in result.headline
    assert ("proxies" in result.headline) == (way in ("not given", "dropped"))
    assert "0 to 99" in repr(result)


def test_a_large_black_box_is_only_estimated():
    data = wide()

    def model(rows):
        return (rows["x0"] < 10 * rows["sex"]).to_numpy()

    result = fb.certify(model, data)
    assert (result.lower, result.upper, result.guarantee) == (0, 1, "estimated")
    assert result.interval[0] < 0.1 < result.interval[1]
    exact = binomtest(round(result.estimate * result.sampled), result.sampled).proportion_ci()
    assert result.interval == pytest.approx(tuple(exact))
    assert result.estimate == fb.certify(model, data).estimate
    assert_example(result, model, data)

    nothing = fb.certify(lambda rows: np.zeros(len(rows), int), data)
    assert nothing.upper == 1
    assert "No bounds are proven" in nothing.headline


def test_a_black_box_larger_than_a_sample_is_enumerated():
    data = wide(3, 60)
    result = fb.certify(lambda rows: (rows.sum(axis=1) > 2).to_numpy(), data)
    assert (result.at_least, result.at_most, result.method) == (6, 6, "enumeration")


def test_valid_is_respected_or_no_proof_is_given():
    def valid(rows):
        return (rows["years"] < rows["income"]) & ~((rows["sex"] == "F") & (rows["job"] == "cook"))

    data, counting = loan_data(valid=valid), Counting(biased)
    assert "valid inputs" in assert_exact(counting, data, "enumeration").headline
    assert valid(counting.seen).all()
    assert_exact(fb.train(data, "dt"), data, "enumeration")

    vast = wide(valid=lambda rows: rows["x0"] < 50)
    result = fb.certify(fb.Rules([[("sex", "==", 1)], [("x0", "<", 5)]]), vast)
    assert (result.lower, result.upper) == (0, 1)
    assert result.interval[0] < 0.1 < result.interval[1]
    assert "valid=" in result.reason
    assert fb.certify(weighted(vast, [1] * 13, 1), vast).upper == 0
    with pytest.raises(fb.InputError, match="rejects every input"):
        fb.certify(biased, loan_data(valid=lambda rows: rows["years"] < 0))


def test_an_invalid_input_does_not_speak_for_its_tied_cell():
    frame = pd.DataFrame({"x": 0, "sex": [0, 0, 1, 1], "y": [0, 1, 1, 1]})
    roles = {"levels": {"x": range(4)}, "valid": lambda rows: rows["x"] > 0}
    data = fb.Dataset(frame, target="y", protected="sex", **roles)
    model = fb.train(data, "rf", n_estimators=2, bootstrap=False)  # a tie where sex is 0
    assert assert_exact(model, data, "enumeration").lower == 1


@pytest.mark.parametrize("kind", ["tree", "forest", "logistic", "black box"])
def test_bounds_hold_wherever_it_ends(kind, monkeypatch):
    monkeypatch.setattr(branching, "_SCORES", 9)
    monkeypatch.setattr("fairbench.individual.certify.provers.tree._STEPS", 10)
    monkeypatch.setattr("fairbench.individual.certify.provers.ensemble._ALONE", math.inf)
    data = people(8)
    model = fitted("tree", data).predict if kind == "black box" else fitted(kind, data)
    truth, widths = Fraction(*brute_force(model, data)), []
    for last, interrupt in [(0, True), (2, False), (3, True), (4, False), (9, False)]:
        result = stopped(model, data, lambda number, _, last=last: number >= last, interrupt)
        assert result.stopped_by == "user" or result.guarantee == "exact"
        assert result.guarantee == "exact" or result.lower <= truth <= result.upper
        widths.append(result.upper - result.lower)
        assert result.headline
    assert widths[0] == 1 > widths[-1]
    result = fb.certify(model, data, max_seconds=1e-6)
    assert (result.lower, result.upper, result.stopped_by) == (0, 1, "time")


def test_boxes_given_up_for_memory_stay_unsettled(monkeypatch):
    monkeypatch.setattr(branching, "_SCORES", 3)
    monkeypatch.setattr(branching, "MOST_BYTES", 1000)
    data = people(9)
    model = fb.Model(fitted("forest", data), data)
    *_, last = branching.count_boxes(*prepared(model, data))
    found, size = brute_force(model, data)
    assert last.found < found < size - last.clean


@pytest.mark.slow
def test_adult_bounds_agree_with_a_sample():
    data = fb.load("adult", protected="sex")
    rows = data.split(test_size=0.9)[0]
    for kind, width in [("dt", 0), ("lr", 0.001), ("gb", 0.05)]:
        model = fb.train(rows, kind, **{"n_estimators": 50} if kind == "gb" else {})

        def close(_, counts, width=width):
            return counts and counts["lower"] > 0 and counts["upper"] - counts["lower"] <= width

        result = stopped(model, data, close)
        assert result.upper - result.lower <= width
        low, high = fb.search(model, data, "themis", max_tests=20_000).interval
        assert result.lower <= high
        assert low <= result.upper
        assert_example(result, model, data)


@pytest.mark.slow
def test_compiling_takes_none_of_the_time_and_does_not_hold_up_stop(monkeypatch):
    from numba.core.event import trigger_event

    released, waits = threading.Event(), []

    def count_pairs(terms, run):
        with trigger_event("numba:compile"):
            released.wait(60)
        yield Proven()

    def an_hour_passes(futures, seconds):
        waits.append(3600)

    clock = SimpleNamespace(perf_counter=lambda: time.perf_counter() + sum(waits))
    monkeypatch.setattr("fairbench.core.run.time", clock)
    monkeypatch.setattr("fairbench.individual.certify.boxes.pairing.count_pairs", count_pairs)
    monkeypatch.setattr(provers.ensemble, "wait", an_hour_passes)
    monkeypatch.setattr(provers.ensemble, "_ALONE", 0)
    data = fb.load("german", protected="sex")
    result = stopped(fb.train(data, "rf", n_estimators=20), data, lambda *_: len(waits) > 2)
    released.set()
    assert (result.stopped_by, result.method) == ("user", "boxes")
    assert result.seconds < 3600


@pytest.mark.usefixtures("patches_unseen")
def test_a_misread_model_is_not_believed():
    data = loan_data()
    model = fb.train(data, "rf", n_estimators=3)
    model[-1].predict_proba = lambda rows: np.tile([1.0, 0.0], (len(rows), 1))
    result = assert_exact(model, data, "enumeration")
    assert "differs from its own predictions" in result.reason


def test_a_model_that_answers_at_random_gets_no_count():
    rng = np.random.default_rng(0)
    with pytest.raises(fb.InputError, match="at random") as raised:
        fb.certify(lambda rows: rng.random(len(rows)) < 0.02, loan_data())
    assert raised.value.partial is None


@pytest.mark.parametrize("kind", ["by its batch", "by a quota", "noisy and blind"])
def test_an_unsteady_model_is_refused_though_no_pair_shows_it(kind):
    data, model = loan_data(), dummy.DummyClassifier(strategy="uniform")
    model = {
        "by its batch": lambda rows: (rows["income"] > rows["income"].mean()).to_numpy(),
        "by a quota": lambda rows: (rows["income"].rank(method="min") > len(rows) / 2).to_numpy(),
        "noisy and blind": model.fit(data.features.drop(columns="sex"), data.labels),
    }[kind]
    with pytest.raises(fb.InputError, match="at random"):
        fb.certify(model, data)


@pytest.mark.parametrize(("example", "method"), [([9, 0, 0, 0], "given"), ([0] * 4, "enumeration")])
def test_a_new_prover_is_one_entry_and_its_example_is_checked(example, method, monkeypatch):
    data, rules = loan_data(), fb.Rules([[("sex", "==", "M")], [("income", ">", 6)]])
    found, size = brute_force(rules, data)
    prover = Prover(
        method="given",
        explanation="",
        form=Clauses,
        criterion=AnotherLabel,
        count=lambda *_: iter([Proven(found, size - found, np.array(example))]),
    )
    monkeypatch.setattr(provers, "PROVERS", [prover, *provers.PROVERS])
    assert ("does not bear out" in assert_exact(rules, data, method).reason) == (method != "given")


def test_no_prover_speaks_for_another_criterion():
    class FarApart(Criterion):
        needs_scores = True

        def values(self, labels, scores):
            return scores[:, 1]

        def differs(self, values, twin_values):
            return abs(values - twin_values) > 0.3

    data = wide(2, 9)
    model = weighted(data, [0.5, -0.3, 2], -1)
    rows = data.space.decode(np.array(list(np.ndindex(*data.space.sizes))))
    apart = abs(np.diff(model.predict_proba(rows)[:, 1].reshape(-1, 2))) > 0.3
    domain = TableDomain(fb.Model(model, data), data.space, FarApart())
    result = certification.Certification(CountingTask.uniform(domain, Run()), data, 0).complete()
    assert result.at_least == result.at_most == apart.sum() != brute_force(model, data)[0]
    assert result.method == "enumeration"
    assert "no prover" in result.reason


def test_grade():
    data = loan_data()
    truth, count = fb.certify(biased, data), len(true_set(biased))
    few, every = (fb.search(biased, data, "themis", max_tests=n) for n in (40, 360))
    first, second = (row for _, row in truth.grade(few, every).iterrows())
    assert first["recall_lower"] == first["recall_upper"] == pytest.approx(few.found / count)
    assert first["of_ideal_lower"] == pytest.approx(few.found / 40)
    assert first["lift_upper"] == pytest.approx(few.ratio * 360 / count)
    assert second[["recall_lower", "of_ideal_lower", "lift_lower"]].tolist() == [1, 1, 1]

    unsure = fb.certify(biased, data, max_seconds=1e-9).grade(few).iloc[0]
    for name in ("recall", "of_ideal", "lift"):
        assert unsure[f"{name}_lower"] <= first[f"{name}_lower"] <= unsure[f"{name}_upper"]

    def fair(rows):
        return rows["income"] > 5

    graded = fb.certify(fair, data).grade(fb.search(fair, data, max_tests=10))
    assert math.isnan(graded["recall_lower"][0])
    with pytest.raises(fb.InputError, match="same model"):
        truth.grade(fb.search(fair, data, max_tests=10))
    with pytest.raises(fb.InputError, match=r"results of fb\.search"):
        truth.grade(fb.flips(biased, data))


def test_it_shows_itself():
    frame = pd.DataFrame({"<b>x": ["<i>", "b"], "sex": ["F", "M"]})
    result = fb.certify(lambda rows: rows["sex"] == "M", fb.Dataset(frame, protected="sex"))
    assert "Counted exactly: 100% of the 2 inputs" in repr(result)
    assert "<b>x" not in result._repr_html_()
    assert json.loads(json.dumps(result.to_dict()))["upper"] == 1
    assert result.plot().axes[0].get_ylabel() == "Discriminatory share of the space"


@pytest.mark.parametrize("bad", [{"max_seconds": 0}, {"max_seconds": "1"}, {"seed": -1}])
def test_bad_settings(bad):
    with pytest.raises(fb.InputError, match=next(iter(bad))):
        fb.certify(linear_model.LogisticRegression(), loan_data(), **bad)


@pytest.mark.slow
def test_the_exhibit_grades_testers():
    from fairbench.experiments.papers import Setup, dqn

    exhibit = dqn.against_ideal(Setup("tiny"))
    runs = exhibit.runs.query("source == 'this run'")
    assert (runs["lower"] == runs["upper"]).all()
    assert runs["recall"].tolist() == pytest.approx(
        runs["found"] / (runs["upper"] * runs["inputs"])
    )
    assert runs["of ideal"].tolist() == pytest.approx(runs["ratio"])
    ours = exhibit.table.query("source == 'this run'")
    assert ours["recall at most"].tolist() == pytest.approx(runs["recall"].tolist(), abs=0)
    assert len(exhibit.plot().axes) == exhibit.runs["source"].nunique() == 2


def test_a_linear_svms_rounding_follows_its_support_vectors():
    # Large values that cancel in the weights still blur libsvm's own sum.
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": 1e9 + rng.integers(4, size=60), "k": rng.integers(20, size=60)})
    data = fb.Dataset(frame.assign(sex=[0, 1] * 30), protected="sex")
    model = svm.SVC(kernel="linear").fit(data.features.assign(x=0), frame["k"] > 9)
    model.support_vectors_[:, 0] = 1e9
    parts, columns = Parts.of(fb.Model(model, data)), data.space.columns
    total = weighted_sum(parts, columns)
    codes = data.space.sample(200, rng)
    errors = abs(total.totals(codes) - model.decision_function(data.space.decode(codes)))
    assert 1 < errors.max() <= total.slack + sum(radii.max() for radii in total.radii.values())
