"""The engine's contract, which every method keeps: built in or the user's own."""

import contextlib
import json
import random
import threading
from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import Counting, biased, biased_scores, blind, loan_data, loans, true_set, unprotected
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairbench as fb
from fairbench.core.run import watching
from fairbench.individual.methods import METHODS
from fairbench.models.gradients import Gradients


def uniform(oracle, rng):
    while True:
        oracle.test(oracle.space.sample(1024, rng))


QUICK = {
    "dqn": fb.DQN(episodes=4, steps=150),
    "aequitas": fb.Aequitas(steps=10),
    "sg": fb.SG(samples=100),
    "adf": fb.ADF(steps=5),
    "eidig": fb.EIDIG(steps=5),
    "maft": fb.MAFT(steps=5),
    "aft": fb.AFT(samples=300, draws=2000),
}
EVERY = {name: QUICK.get(name, name) for name in METHODS} | {"own": uniform}
SLOW = {"dqn": pytest.mark.slow, "adf": pytest.mark.slow}
every_method = pytest.mark.parametrize(
    "method",
    [pytest.param(method, id=name, marks=SLOW.get(name, ())) for name, method in EVERY.items()],
)


@cache
def wide_data(**roles):
    """The loans table with 360,000 inputs, more than any test here uses up."""
    frame = loans().assign(extra=np.arange(400))
    roles = {"levels": {"extra": range(1000)}} | roles
    return fb.Dataset(frame, target="approved", favorable="yes", protected="sex", **roles)


def as_linear(function, data):
    """A Pipeline that decides as one of the helpers' functions does."""
    encoder = OneHotEncoder(drop="first")
    steps = make_column_transformer(("passthrough", ["income", "years"]), (encoder, ["sex", "job"]))
    model = make_pipeline(steps, LogisticRegression()).fit(data.features, data.labels)
    weights = [1, 0, 0, 0, 0, -5.5] if function is blind else [1, 0.5, 2, 0, 1, -9.25]
    model[-1].coef_[0], model[-1].intercept_[0] = weights[:-1], weights[-1]
    return model


@pytest.fixture
def watched(method, monkeypatch):
    """Makes a function into a model that the method takes, with a record of the rows it is given.

    A method that needs gradients or scores gets a linear model, whose gradients count as rows too.
    """

    def make(function, data):
        counting = Counting(function)
        if not isinstance(method, fb.ADF | fb.EIDIG):
            return counting, counting
        monkeypatch.undo()
        model, answer, differentiate = (
            as_linear(function, data),
            fb.Model.answer,
            Gradients.__call__,
        )

        def recorded_answer(self, frame, **options):
            counting(frame)
            return answer(self, frame, **options)

        def recorded_gradients(self, codes):
            counting(data.space.decode(codes))
            return differentiate(self, codes)

        monkeypatch.setattr(fb.Model, "answer", recorded_answer)
        monkeypatch.setattr(Gradients, "__call__", recorded_gradients)
        return model, counting

    return make


def check_pairs(result, predict, protected=("sex",)):
    inputs, twins = result.inputs, result.twins
    assert len(inputs) == len(twins) == result.found
    assert unprotected(inputs, protected) == unprotected(twins, protected)
    assert len(set(unprotected(inputs, protected))) == result.found
    assert list(predict(inputs)) == list(result.labels)
    assert list(predict(twins)) == list(result.twin_labels)
    assert (result.labels != result.twin_labels).all()


@every_method
@pytest.mark.parametrize("function", [biased, biased_scores])
def test_finds_are_true_and_counted_as_the_model_saw_them(method, function, watched):
    data = loan_data()
    model, counting = watched(function, data)
    result = fb.search(model, data, method, max_queries=200_000)
    assert result.found > 0
    assert set(unprotected(result.inputs)) <= true_set(biased)
    check_pairs(result, biased)
    assert result.queries == counting.rows
    assert result.tests <= min(result.proposals, 360)
    assert result.inputs.dtypes.equals(data.features.dtypes)
    cells = {(a * 4 // 12, b * 4 // 10, job) for a, b, job in unprotected(result.inputs)}
    assert result.regions == len(cells)
    counts = result.history.drop(columns="seconds")
    assert counts.iloc[-1].to_dict() == {name: getattr(result, name) for name in counts}
    assert (result.history.diff().dropna() >= 0).all(axis=None)


@pytest.mark.parametrize("method", ["frontier", "themis", uniform])
def test_a_small_space_is_used_up_and_ends_the_search(method):
    result = fb.search(biased_scores, loan_data(), method)
    assert (result.tests, result.stopped_by, result.exhaustive) == (360, "done", True)
    assert set(unprotected(result.inputs)) == true_set(biased)


@every_method
def test_budgets_are_kept(method, watched):
    model, _ = watched(biased_scores, wide_data())
    by_tests = fb.search(model, wide_data(), method, max_tests=101)
    assert (by_tests.tests, by_tests.stopped_by) == (101, "tests")
    model, counting = watched(biased_scores, wide_data())
    by_queries = fb.search(model, wide_data(), method, max_queries=301)
    assert 300 <= by_queries.queries == counting.rows <= 301
    assert by_queries.stopped_by == "queries"
    by_time = fb.search(model, wide_data(), method, max_seconds=1e-9)
    assert (by_time.tests, by_time.stopped_by) == (0, "time")
    assert "none found in 0 tests" in repr(by_time)


@pytest.mark.slow
@every_method
def test_the_model_sees_only_valid_inputs_on_the_levels(method, watched):
    def valid(frame):
        return ~((frame["job"] == "nurse") & (frame["sex"] == "M")) & (frame["years"] != 3)

    data = loan_data(levels={"income": [4, 5, 6, 9]}, valid=valid)
    model, counting = watched(biased_scores, data)
    result = fb.search(model, data, method, max_queries=100_000)
    assert valid(counting.seen).all()
    assert set(counting.seen["income"]) <= {4, 5, 6, 9}
    assert result.queries == counting.rows
    assert result.found > 0
    assert set(unprotected(result.inputs)) <= true_set(biased, valid)
    check_pairs(result, biased)


@every_method
def test_a_blind_model_is_never_called_fair(method, watched):
    result = fb.search(watched(blind, wide_data())[0], wide_data(), method, max_tests=200)
    assert result.found == 0
    assert f"none found in {result.tests:,} tests" in repr(result)
    assert "fair" not in repr(result).lower().replace("fairsift", "")
    assert list(result.inputs) == list(result.twins) == list(wide_data().features)


@pytest.mark.slow
@every_method
def test_a_seed_fixes_the_result_and_global_generators_are_left_alone(method, watched):
    model, _ = watched(biased_scores, wide_data())
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    first, again, other = (
        fb.search(model, wide_data(), method, max_tests=250, seed=seed) for seed in (3, 3, 4)
    )
    assert first.inputs.equals(again.inputs)
    assert first.queries == again.queries
    assert not first.inputs.equals(other.inputs)
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


@pytest.mark.parametrize("kind", ["lr", "rf", pytest.param("mlp", marks=pytest.mark.slow)])
def test_pairs_flip_under_a_pipeline_on_a_raw_table(kind):
    data = fb.load("titanic", protected=["sex", "pclass"])
    model = fb.train(data, kind, **{"n_estimators": 10} if kind == "rf" else {})
    result = fb.search(model, data, max_tests=3000)
    assert result.found > 1000
    check_pairs(result, model.predict, ["sex", "pclass"])
    json.dumps(result.to_dict(), allow_nan=False)


def test_counts_of_a_scripted_method():
    def script(oracle, rng):
        hit, twin, miss = [8, 0, 0, 0], [8, 1, 0, 0], [0, 0, 0, 0]
        first = oracle.test([hit, miss, twin, miss])
        assert first.hit.tolist() == [True, False, True, False]
        assert first.new.tolist() == [True, True, False, False]
        assert oracle.test([hit]).new.tolist() == [False]
        assert oracle.predict([hit, twin]).tolist() == ["no", "yes"]

    result = fb.search(biased, loan_data(), script)
    counts = result.tests, result.found, result.proposals, result.refound, result.queries
    assert counts == (2, 1, 5, 2, 6 + 2)  # the pair is asked about again
    assert (result.ratio, result.stopped_by, result.method) == (0.5, "done", "script")


def test_a_failure_while_pairs_are_asked_about_again_keeps_the_search():
    def model(frame):
        assert counting.rows < 400
        return counting(frame)

    counting = Counting(biased)
    with pytest.raises(fb.InputError, match="AssertionError") as caught:
        fb.search(model, wide_data(), uniform, max_tests=200)
    partial = caught.value.partial
    assert (partial.tests, partial.stopped_by) == (200, "stall")
    assert "no room to ask about these pairs again" in partial.notes[-1]
    check_pairs(partial, biased)


def test_a_method_that_asks_only_about_invalid_inputs_is_ended():
    def stuck(oracle, rng):
        while True:
            assert oracle.predict(oracle.rows[:1]).tolist() == [None]

    result = fb.search(biased, loan_data(valid=lambda frame: frame["income"] < 0), stuck)
    assert (result.stopped_by, result.queries) == ("stall", 0)


def test_low_and_high_are_the_extreme_scores_less_one_half():
    def script(oracle, rng):
        codes = oracle.space.sample(50, rng)
        outcome = oracle.test(codes, scored=True)
        for sex, lead in enumerate([outcome.low, outcome.high]):
            codes[:, 1] = sex
            np.testing.assert_allclose(lead, oracle.scores(codes)[:, 1] - 0.5, atol=1e-6)

    assert fb.search(biased_scores, loan_data(), script).proposals == 50


def test_a_method_that_repeats_itself_is_ended_even_if_it_catches_errors():
    def stuck(oracle, rng):
        while True:
            try:
                oracle.test(oracle.rows[:100])
            except Exception:
                continue

    assert fb.search(biased, wide_data(), stuck).stopped_by == "stall"


def test_a_method_that_only_trickles_is_ended_too():
    def trickle(oracle, rng):
        while True:
            oracle.test(np.vstack([oracle.rows, oracle.space.sample(1, rng)]))

    result = fb.search(biased, wide_data(), trickle)
    assert result.stopped_by == "stall"
    assert result.proposals < 50_000


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name in METHODS if name != "dqn"])
def test_a_space_with_no_valid_input_ends(method):
    model = as_linear(biased, wide_data())
    result = fb.search(model, wide_data(valid=lambda frame: frame["income"] < 0), method)
    assert (result.tests, result.queries) == (0, 0)


def test_stop_and_interrupt_and_a_failing_model_keep_what_was_found():
    stop = threading.Event()
    with watching(lambda progress: progress.counts["found"] > 50 and stop.set(), stop):
        stopped = fb.search(biased, wide_data())
    assert stopped.stopped_by == "user"
    assert 50 < stopped.found < 5000

    def failing(error):
        def model(frame):
            if counting.rows > 2000:
                raise error
            return counting(frame)

        counting = Counting(biased)
        return model

    interrupted = fb.search(failing(KeyboardInterrupt), wide_data())
    with pytest.raises(fb.InputError, match="KeyError") as caught:
        fb.search(failing(KeyError("x")), wide_data())
    for result in (interrupted, caught.value.partial):
        assert result.found > 0
        check_pairs(result, biased)
    assert (interrupted.stopped_by, caught.value.partial.stopped_by) == ("user", "stall")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "fronteir"}, "Did you mean 'frontier'"),
        ({"max_tests": 0}, "max_tests must be"),
        ({"max_queries": 1}, "One test takes 2 queries"),
        ({"max_seconds": -1}, "max_seconds must be above 0"),
        ({"seed": -1}, "seed must be"),
        ({"method": lambda oracle, rng: oracle.test([[12, 0, 0, 0]])}, "code 12 for 'income'"),
        ({"method": lambda oracle, rng: oracle.test([0.5])}, "integer codes of shape"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(fb.InputError, match=message):
        fb.search(biased, loan_data(), **arguments)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.integers(1, 4), min_size=1, max_size=3),
    protected=st.lists(st.integers(2, 3), min_size=1, max_size=2),
    classes=st.integers(2, 3),
    seed=st.integers(0, 1000),
    method=st.sampled_from(["frontier", "themis"]),
)
def test_any_table_of_answers_with_any_validity(sizes, protected, classes, seed, method):
    shape = [*protected, *sizes]
    rng = np.random.default_rng(seed)
    scores, allowed = rng.dirichlet(np.ones(classes), shape), rng.random(shape) < 0.8
    frame = pd.DataFrame(np.indices(shape).reshape(len(shape), -1).T)
    names = list(range(len(protected)))

    def look_up(table):
        return lambda rows: table[tuple(rows.to_numpy().T)]

    data = fb.Dataset(frame, protected=names, valid=look_up(allowed))
    result = fb.search(look_up(scores), data, method)
    kept = frame.assign(label=scores.argmax(-1).ravel())[allowed.ravel()]
    labels = kept.groupby(list(frame)[len(names) :])["label"].nunique()
    assert (result.tests, result.found) == (len(labels), (labels > 1).sum())
    check_pairs(result, look_up(scores.argmax(-1)), names)
    assert look_up(allowed)(pd.concat([result.inputs, result.twins])).all()


def test_a_method_of_the_wrong_form_is_refused():
    def generator(oracle, rng):
        yield oracle.rows

    for method, message in ((generator, "without yield"), (lambda oracle: 0, "two arguments")):
        with pytest.raises(fb.InputError, match=message):
            fb.search(biased, loan_data(), method)


@pytest.mark.parametrize("name", ["sizes", "protected", "unprotected", "variants"])
def test_a_method_cannot_change_the_space(name):
    with pytest.raises(ValueError, match="read-only"):
        fb.search(biased, loan_data(), lambda oracle, rng: getattr(oracle.space, name).fill(1))


def test_a_method_cannot_swallow_the_models_failure():
    def model(frame):
        assert (frame["income"] != 3).all()
        return biased(frame)

    def careless(oracle, rng):
        for income in [8, 3, 9, 3]:
            with contextlib.suppress(Exception):
                oracle.test([[income, 0, 0, 0]])

    with pytest.raises(fb.InputError, match="AssertionError") as caught:
        fb.search(model, loan_data(), careless)
    assert caught.value.partial.tests == 1
    assert "ended because of an error" in repr(caught.value.partial)


@pytest.mark.parametrize("incomes", [12, 100_000])
def test_counts_do_not_depend_on_how_requests_are_cut_into_batches(monkeypatch, incomes):
    def trickle(oracle, rng):
        while True:
            repeats = np.tile(oracle.rows, (20, 1))
            oracle.test(np.vstack([oracle.space.sample(90, rng), repeats]))

    counts = []
    for rows in (700, 100_000):
        monkeypatch.setattr("fairbench.core.pacing.Pacer.rows", rows)
        result = fb.search(biased, loan_data(levels={"income": range(incomes)}), trickle)
        counts.append((result.tests, result.proposals, result.refound, result.stopped_by))
    assert counts[0] == counts[1]
