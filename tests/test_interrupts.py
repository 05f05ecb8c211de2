"""Ctrl-C in any stage of a long call returns what was reached."""

import sys

import numpy as np
import pytest
from group_helpers import INSURANCE, slides_population, slides_rates
from helpers import biased, loan_data

import fairbench as fb

TREE = fb.train(loan_data(), "dt", max_depth=3)
SLIDES = slides_population()


def pressed(call, stage, time=1):
    """The result of `call`, with Ctrl-C at the `time`-th entry of the function `stage`."""
    entered = []

    def press(frame, event, _):
        if event == "call" and frame.f_code.co_qualname == stage:
            entered.append(stage)
            if len(entered) == time:
                raise KeyboardInterrupt

    sys.setprofile(press)
    try:
        result = call()
    except KeyboardInterrupt:
        pytest.fail(f"Ctrl-C in {stage} lost the result")
    finally:
        sys.setprofile(None)
    assert len(entered) >= time
    assert repr(result)
    return result


@pytest.mark.parametrize(
    ("stage", "time", "tests", "stopped_by"),
    [
        ("Grouping.of", 1, 0, "user"),
        ("biased", 2, 32, "user"),
        ("confirm_pairs", 1, None, "user"),
        ("Dataset.hash", 1, 400, "done"),
    ],
)
def test_flips(stage, time, tests, stopped_by):
    data = loan_data()
    result = pressed(lambda: fb.flips(biased, data), stage, time)
    assert result.stopped_by == stopped_by
    assert result.tests == tests or (tests is None and result.found >= 32)
    assert (biased(result.inputs) != biased(result.twins)).all()


@pytest.mark.parametrize(
    ("population", "stage", "rows", "stopped_by"),
    [
        ("rows", "Grouping.of", 0, "user"),
        ("rows", "Model.answer", 0, "user"),
        ("rows", "_decisions", 400, "done"),
        ("rows", "Dataset.hash", 400, "done"),
        ("network", "_decisions", 400, "user"),
        ("network", "FittedPopulation.__init__", 400, "user"),
        ("network", "read_structure", 400, "user"),
        ("network", "FittedPopulation._ask", 400, "user"),
        ("network", "counted_rates", 400, "done"),
    ],
)
def test_verify(population, stage, rows, stopped_by):
    data = loan_data()
    result = pressed(lambda: fb.verify(TREE, data, population=population, min_ratio=0), stage)
    assert (result.rates["rows"].sum(), result.stopped_by) == (rows, stopped_by)
    assert result.verdict == ("passes" if stopped_by == "done" else "undecided")


def test_verify_while_a_stated_population_is_set_up():
    data, rules = SLIDES.sample(60), fb.Rules(INSURANCE)
    result = pressed(lambda: fb.verify(rules, data, population=SLIDES), "StatedPopulation.__init__")
    assert (result.stopped_by, result.verdict) == ("user", "undecided")
    assert (
        np.clip(slides_rates(), result.rates["lower"], result.rates["upper"]) == slides_rates()
    ).all()


@pytest.mark.parametrize(
    ("stage", "stopped_by"), [("Dataset.hash", "tests"), ("confirm_pairs", "user")]
)
def test_a_search_that_has_used_its_budget(stage, stopped_by):
    data = loan_data()
    result = pressed(lambda: fb.search(biased, data, "themis", max_tests=100), stage)
    assert (result.tests, result.stopped_by) == (100, stopped_by)


@pytest.mark.parametrize(("stage", "time", "runs"), [("_call_once", 1, 0), ("_statistics", 1, 2)])
def test_compare(stage, time, runs):
    data = loan_data()
    result = pressed(lambda: fb.compare(TREE, data, ["themis"], seeds=2, max_tests=50), stage, time)
    assert (len(result.runs), result.stopped_by) == (runs, "done" if runs else "user")


@pytest.mark.parametrize("stage", ["read_structure", "Dataset.hash"])
def test_certify(stage):
    data, truth = loan_data(), fb.certify(TREE, loan_data()).lower
    result = pressed(lambda: fb.certify(TREE, data), stage)
    assert result.lower <= truth <= result.upper


@pytest.mark.parametrize("stage", ["flips", "search", "certify"])
def test_audit(stage):
    data = loan_data()
    result = pressed(lambda: fb.audit(TREE, data, max_seconds=600), stage)
    assert (result.stopped_by, result.groups.rates["rows"].sum()) == ("user", 400)


@pytest.mark.parametrize("stage", ["Proxies.__init__", "changes"])
def test_a_repair_that_is_being_checked(stage):
    data = loan_data()
    result = pressed(lambda: fb.repair(TREE, data, "mask", holdout=data), stage)
    assert result.comparison.loc["after", "flip_ratio"] == 0


@pytest.mark.parametrize("stage", ["mutate", "PairLog._write"])
def test_run_expga(stage):
    data = loan_data()
    pairs, metrics = pressed(lambda: fb.run_expga(data, 1, 40, 2, "dt"), stage)
    assert len(pairs) == 2 * metrics["DSN"] > 0
