"""The run context: limits, Stop, Ctrl-C, the partial result, and the progress bar."""

import io
import signal
import sys
import threading
import time
from types import SimpleNamespace

import nbformat
import pytest
from nbclient import NotebookClient

from fairbench import InputError
from fairbench.core import progress
from fairbench.core.run import (
    Run,
    Stopped,
    ctrl_c_as_stop,
    long_call,
    off_the_clock,
    report,
    watching,
)


def test_a_time_limit_ends_the_block_and_is_named():
    run = Run(1e-9)
    with run.until_stopped():
        run.check()
        pytest.fail("the run went on")
    assert run.stopped_by == "time"


def test_a_failure_carries_what_was_reached():
    run = Run()
    with run.until_failed():
        raise InputError("The model failed.")
    with pytest.raises(InputError) as raised:
        run.finish(lambda: ("reached", run.stopped_by))
    assert raised.value.partial == ("reached", "stall")


def test_a_failure_that_voids_the_result_carries_none():
    error = InputError("The model answers at random.")
    error.voids_result = True
    with pytest.raises(InputError) as raised, Run().until_failed():
        raise error
    assert raised.value.partial is None


@pytest.mark.parametrize(("ending", "outside"), [(KeyboardInterrupt(), "user"), (Stopped(), None)])
def test_ctrl_c_that_an_inner_run_absorbs_ends_the_outer_one_but_not_the_next_call(ending, outside):
    @long_call("outer")
    def call(raised):
        outer = Run()
        with Run().until_stopped():
            if raised:
                raise raised
        return outer.ended()

    assert (call(ending), call(None)) == (outside, None)


def test_a_result_is_finished_despite_one_ctrl_c_but_not_two():
    def conclude(presses):
        if presses:
            raise presses.pop()
        return "whole"

    once, twice = [KeyboardInterrupt], [KeyboardInterrupt] * 2
    assert Run().finish(lambda: conclude(once)) == "whole"
    with pytest.raises(KeyboardInterrupt):
        Run().finish(lambda: conclude(twice))


def test_the_first_ctrl_c_can_act_as_stop_and_the_second_raises():
    with ctrl_c_as_stop(interrupt=False):
        run = Run()
        signal.raise_signal(signal.SIGINT)
        assert run.ended() == "user"
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_work_that_must_be_finished_is_shielded_from_stop():
    stop = threading.Event()
    stop.set()
    with watching(stop=stop):
        with watching():
            assert Run().ended() is None
        assert Run().ended() == "user"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@long_call("search")
def searching(until):
    report("search", 0.25, tests=400, found=7)
    deadline = time.monotonic() + 30
    while not until() and time.monotonic() < deadline:
        time.sleep(0.01)


def test_a_terminal_gets_a_bar_for_a_long_call_only_and_it_is_erased(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    searching(lambda: True)
    assert not screen.getvalue()
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.01)
    searching(lambda: "Searching, 25%: 7 found in 400 tests" in screen.getvalue())
    *_, drawn, erased, rest = screen.getvalue().split("\r")
    assert ("7 found" in drawn, erased.strip(), rest) == (True, "", "")


@pytest.mark.parametrize(("screen", "disabled"), [(io.StringIO(), ""), (Terminal(), "1")])
def test_a_log_gets_no_bar_nor_does_whoever_switches_it_off(screen, disabled, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TQDM_DISABLE", disabled)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    end = time.monotonic() + 0.3
    searching(lambda: time.monotonic() > end)
    assert not screen.getvalue()


@pytest.mark.slow
def test_a_notebook_gets_a_bar_that_is_not_saved():
    code = """
import time
from fairbench.core.run import long_call
with long_call("training"):
    time.sleep(3)
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    NotebookClient(notebook).execute()
    assert "Training" in str(notebook.metadata.widgets)
    assert [output.data for output in notebook.cells[0].outputs] == [{"text/plain": ""}]


def test_time_off_the_clock_counts_for_no_run_of_the_call(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("fairbench.core.run.time", SimpleNamespace(perf_counter=lambda: now[0]))
    with watching():
        outer = Run(10)
        inner = outer.share(0.5)
        with off_the_clock():
            now[0] += 60
        later = Run()
        now[0] += 2
    assert (outer.remaining, inner.remaining, later.seconds) == (8, 3, 2)


def test_a_share_of_a_run_has_that_share_of_its_time():
    assert Run(1000).share(0.25).max_seconds == pytest.approx(250, abs=5)
    assert Run().share(0.25).max_seconds is None
