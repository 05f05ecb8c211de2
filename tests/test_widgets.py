import threading

import pandas as pd
import pytest
from helpers import Counting, biased, blind, loan_data, loans, true_set, unprotected

import fairbench as fb
from fairbench.core.progress import Clock
from fairbench.individual.methods import METHODS
from fairbench.widgets import Search


def shown(widget):
    """All the HTML in a widget."""
    own = widget.value if type(widget).__name__ == "HTML" else ""
    return own + "".join(shown(child) for child in getattr(widget, "children", ()))


def choose(search, **values):
    for label, value in values.items():
        search._controls[label].value = value


def one_at_a_time(oracle, rng):
    while True:
        oracle.test(oracle.space.sample(1, rng))


def test_it_waits_for_run_and_offers_every_method():
    model = Counting(biased)
    search = Search(model, loan_data())
    assert (search.result, model.rows) == (None, 0)
    assert [name for _, name in search._controls["Method"].options] == list(METHODS)


def test_the_run_button_searches_the_users_own_model():
    search = Search(biased, loan_data(), "themis")
    search._run_button.click()
    result = search.wait()
    assert set(unprotected(result.inputs)) == true_set(biased)
    assert result.headline in shown(search)
    assert f"Pairs 1 to 6 of {result.found}" in shown(search)


@pytest.mark.parametrize("own", [True, False])
def test_shown_code_gives_the_same_result(own):
    names = {"model": biased, "data": loan_data(), "method": fb.Frontier(max_changes=1)}
    search = Search(**names, max_tests=150) if own else Search("lr", "titanic", max_tests=150)
    choose(search, Seed=7, **({} if own else {"Data": "german", "Method": "themis"}))
    search.run()
    exec(search.code, names)
    assert (search.result.tests, search.result.seed) == (150, 7)
    assert search.result.found
    pd.testing.assert_frame_equal(names["result"].inputs, search.result.inputs)


def test_stop_keeps_what_was_found_and_the_next_run_is_whole():
    asked, released = threading.Event(), threading.Event()

    def pausing(frame):
        if model.rows >= 200:
            asked.set()
            assert released.wait(60)
        return biased(frame)

    model = Counting(pausing)
    search = Search(model, loan_data(), one_at_a_time, max_seconds=None).start()
    assert asked.wait(60)
    assert "Searching" in shown(search)
    assert all(control.disabled for control in search._controls.values())
    search.start()  # a second click starts nothing
    search._stop_button.click()
    released.set()
    result = search.wait()
    assert (result.stopped_by, result.tests, result.queries) == ("user", 100, model.rows)
    assert set() < set(unprotected(result.inputs)) < true_set(biased)
    assert search.start().wait().stopped_by == "done"


def test_a_model_whose_training_was_stopped_is_not_used(monkeypatch):
    def train(data, kind):
        if not trained:
            search.stop()
        trained.append(Clock().ended())
        return biased

    trained = []
    monkeypatch.setattr("fairbench_widgets.subject.train", train)
    search = Search("mlp", loan_data())
    assert search.start().wait() is None
    assert "Stopped before there was a result" in shown(search)
    search.run()
    search.run()
    assert trained == ["user", None]


def test_a_failing_model_is_explained_in_place_and_its_finds_are_kept():
    def failing(frame):
        if model.rows > 200:
            raise RuntimeError("<b>out of order</b>")
        return biased(frame)

    model = Counting(failing)
    search = Search(model, loan_data(), one_at_a_time)
    with pytest.raises(fb.InputError, match="out of order"):
        search.run()
    assert "&lt;b&gt;out of order" in shown(search)
    assert search.result.tests == 100
    assert not search._run_button.disabled


def test_an_error_on_the_thread_is_shown_and_raised_by_wait():
    search = Search(biased, loan_data(), lambda oracle, rng: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        search.start().wait()
    assert "The run ended with ZeroDivisionError" in shown(search)


def test_a_bad_setting_loses_no_result():
    search = Search(biased, loan_data())
    search.run()
    before = search.result
    choose(search, Seed=-1)
    search._run_button.click()
    assert "The seed must be a whole number" in shown(search)
    assert search.result is before


def test_own_model_is_held_to_its_table():
    search = Search(biased, loan_data())
    choose(search, Model="lr", Data="german")
    choose(search, Model="own")
    assert search._controls["Data"].value == "own"
    assert search._controls["Data"].disabled


def test_nothing_found_is_not_called_fair():
    search = Search(blind, loan_data(), max_tests=100)
    search.run()
    assert "none found in 100 tests" in shown(search)
    assert "<table" not in shown(search)


def test_values_stay_text():
    frame = loans().assign(job="<img src=x>")
    search = Search(biased, fb.Dataset(frame, target="approved", protected="sex"))
    search.run()
    assert "&lt;img src=x&gt;" in shown(search)
    assert "<img" not in shown(search)


@pytest.mark.parametrize(
    "arguments",
    [
        {"model": "forest"},
        {"model": 3},
        {"data": "adlut"},
        {"data": loans()},
        {"method": "guess"},
        {"max_tests": 0},
        {"seed": -1},
    ],
)
def test_bad_arguments_are_refused_at_once(arguments):
    with pytest.raises(fb.InputError):
        Search(**({"data": "ricci"} | arguments))
