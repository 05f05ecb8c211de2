"""The Reproduce widget serves any exhibit."""

import functools

import pytest
from widget_helpers import choose, from_code, parts, saved, set_settings, shown, with_role

import fairbench as fb
from fairbench.experiments.papers import PAPERS, Setup, experiments_of, expga
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.frames import beside
from fairbench.experiments.papers.parameters import Repeats
from fairbench.experiments.papers.reruns import Measure
from fairbench.widgets import Reproduce

during_a_cell = []


def cell(seed, *, height):
    for action in during_a_cell:
        action(seed)
    return {"name": "a", "level": height + seed}


@exhibit("Levels", table=lambda runs: beside(runs, ["name"], ["level"]), measure=Measure("level"))
def levels(setup, *, height=10, repeats: Repeats = 3):
    return setup.sweep(functools.partial(cell, height=height), {"seed": range(repeats)})


@pytest.mark.slow
@pytest.mark.parametrize("paper", PAPERS)
def test_each_parameter_of_each_exhibit_has_a_control_that_begins_at_its_default(paper):
    for name, experiment in experiments_of(paper).items():
        widget = Reproduce(experiment)
        in_view = {getattr(part, "description", "") for part in parts(widget, in_view=True)}
        assert in_view >= set(experiment.parameters)
        assert widget.code.endswith(f"result = {paper}.{name}(Setup())")


@pytest.mark.slow
def test_typed_and_ticked_values_reach_the_call():
    widget = Reproduce(expga.tabular, Setup("tiny"), models="rf", settings={"mutation": 0.1})
    set_settings(widget, settings='{"mutation": 0.3}', max_tests="")
    choose(widget, svm=True)
    assert "".join(widget.code.split()).endswith(
        'expga.tabular(setup,models=["rf","svm"],settings={"mutation":0.3},max_tests=None)'
    )


def test_a_rerun_stands_beside_the_earlier_one_and_a_mistyped_value_leaves_it():
    widget = Reproduce(levels, Setup())
    widget.run()
    set_settings(widget, height="50")
    widget.run()
    assert widget.result.table["level"].tolist() == [51, 11]
    for text in ("height from 10 to 50", "beyond the noise", "earlier run"):
        assert text in shown(widget)
        assert text in saved(widget)["text/html"]
    assert from_code(widget, experiment=levels, setup=Setup()).table["level"].tolist() == [51]

    set_settings(widget, repeats="many")
    with pytest.raises(fb.InputError):
        widget.run()
    assert with_role(widget, "alert") == "repeats must be a whole number of at least 1, not 'many'."
    assert "beyond the noise" in shown(widget)


def test_after_stop_the_next_run_takes_up_the_cells_that_had_ended(monkeypatch):
    widget, seeds = Reproduce(levels), []
    actions = [seeds.append, lambda seed: seeds == [0, 1] and widget.stop()]
    monkeypatch.setitem(globals(), "during_a_cell", actions)
    assert widget.start().wait() is None
    assert widget.start().wait().table["level"].tolist() == [11]
    assert seeds == [0, 1, 1, 2]


def test_what_is_no_experiment_is_refused():
    for arguments in ([expga.tabular.recorded()], [levels, "quick"]):
        with pytest.raises(fb.InputError, match="not called yet, a Setup"):
            Reproduce(*arguments)
    with pytest.raises(fb.InputError, match="Did you mean 'height'"):
        Reproduce(levels, hieght=2)
