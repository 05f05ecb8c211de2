"""The frame that the papers share: scales, tables, exhibits, their files, and the command."""

import dataclasses
import functools
import json
import os
import signal
import sys
import time
import types
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairbench as fb
from fairbench.cli import main
from fairbench.core.ranges import Count
from fairbench.experiments.papers import PAPERS, Setup, experiments_of
from fairbench.experiments.papers.caching import trained
from fairbench.experiments.papers.exhibits import Measurements
from fairbench.experiments.papers.experiment import exhibit
from fairbench.experiments.papers.frames import beside, mean_interval
from fairbench.experiments.papers.measuring import timed
from fairbench.experiments.papers.parameters import Listed, Names, Repeats, scaled
from fairbench.experiments.papers.reruns import Measure, differences

PUBLISHED = pd.DataFrame({"name": ["a_b & 5%"], "share": [0.9]})


def cell(folder, name, seed, size):
    """Notes its call, and presses Ctrl-C or fails if the folder holds a file that says so."""
    with open(os.path.join(folder, "calls"), "a") as calls:
        calls.write(".")
    if (name, seed) == ("c", 0) and os.path.exists(os.path.join(folder, "interrupt")):
        signal.raise_signal(signal.SIGINT)
    if size < 0:
        raise fb.InputError("size must not be negative.")
    return {"share": (seed + 1) / size}


def draw(runs):
    from fairbench.core.style import drawn

    return drawn(lambda ax: [ax.plot(frame["share"]) for frame in runs.values()])


@pytest.fixture
def shares(tmp_path):
    @exhibit(
        "Shares",
        table=lambda runs: beside(runs, ["name"], ["share"], PUBLISHED),
        figure=draw,
        formats={"share": "{:.0%}"},
        measure=Measure("share", ["name"]),
        paper_has={"size": 1000},
    )
    def shares(setup, *, size=scaled(tiny=4, quick=10, paper=100), repeats: Repeats = 3):
        setup.load("ricci")
        grid = {"name": ["a_b & 5%", "c"], "seed": range(repeats)}
        return setup.sweep(functools.partial(cell, str(tmp_path), size=size), grid)

    shares.file = tmp_path / "recorded.json"
    return shares


@pytest.fixture
def reproduce(shares, tmp_path, monkeypatch):
    paper = types.SimpleNamespace(EXHIBITS=(shares,))
    monkeypatch.setitem(sys.modules, "fairbench.experiments.papers.dqn", paper)
    return lambda *flags: main(["reproduce", "dqn", "--out", str(tmp_path / "out"), *flags])


@pytest.fixture
def undrawn(shares):
    """Saving a figure takes most of the command's time."""
    shares.presentation = dataclasses.replace(shares.presentation, figure=None)


def record(shares, setup, **parameters):
    shares.file.write_text(shares(setup, **parameters).measurements.to_json())


def calls(folder):
    return len((folder / "calls").read_text())


def test_a_table_has_ours_the_recorded_and_the_published(shares):
    with pytest.raises(fb.InputError, match="no recorded runs"):
        shares.recorded()
    record(shares, Setup("paper"))
    shown = shares(Setup())
    assert shown.table["source"].tolist()[:4] == ["this run", "recorded", "published", "this run"]
    assert shown.table["share"].tolist() == pytest.approx([0.2, 0.02, 0.9, 0.2, 0.02])
    assert shown.table["share_std"][0] == pytest.approx(0.1)
    assert r"a\_b \& 5\% & this run & 20\% $\pm$ 10\% \\" in shown.to_latex()
    assert "This run: quick scale. size=10; repeats=3; ricci: 118 rows, bundled." in repr(shown)
    assert "Recorded: paper scale. size=100. Otherwise as above." in repr(shown)
    assert set(shares.recorded().runs["source"]) == {"recorded"}


def said(shown):
    return " ".join(repr(shown).split())


@pytest.mark.slow
def test_a_rerun_stands_beside_the_last_run_that_was_made_otherwise(shares):
    setup = Setup()
    assert "earlier" not in said(shares(setup)) + said(shares(setup))
    for _ in range(2):
        shown = shares(setup, size=9)
        assert shown.table["source"].tolist()[:3] == ["this run", "earlier run", "published"]
        assert shown.table["share"].tolist()[:2] == pytest.approx([2 / 9, 0.2])
        assert "Changed since the earlier run: size from 10 to 9." in said(shown)
        assert "c 20% 22% within the noise" in said(shown)
    shares(setup, size=9, repeats=20)
    shown = said(shares(setup, size=1, repeats=20))
    assert "size from 9 to 1." in shown
    assert "c 117% 1050% beyond the noise" in shown
    shares(setup, repeats=1)
    assert "c 10% 100% too few seeds to tell" in said(shares(setup, size=1, repeats=1))

    record(shares, Setup(), repeats=5)  # its seeds show the spread
    assert "c 100% 10% beyond the noise" in said(shares(setup, repeats=1))


def test_the_noise_is_judged_by_students_test_with_holms_correction():
    from scipy.stats import ttest_ind

    rng = np.random.default_rng(0)
    earlier = pd.DataFrame(rng.normal(size=(4, 3)), columns=list("abc")).assign(same=1.0)
    now = pd.DataFrame(rng.normal([9, 1, 0], size=(6, 3)), columns=list("abc")).assign(same=1.0)
    table = differences(earlier, now.assign(new=2.0))
    before, after = earlier[list("abc")], now[list("abc")]
    each = np.maximum.accumulate(np.sort(ttest_ind(before, after).pvalue) * [3, 2, 1]).clip(max=1)
    whole = ttest_ind(before.mean(axis=1), after.mean(axis=1)).pvalue
    assert table["p"].tolist() == pytest.approx([whole, *each])
    assert table["result"].tolist()[:2] == ["average of the 3 that differ", "a"]


def test_an_interval_is_over_the_seeds_means():
    from scipy.stats import ttest_1samp

    runs = pd.DataFrame({"arm": "a", "seed": [0, 0, 1, 1, 2, 2], "x": [0, 2, 1, 3, 6, 6]})
    wanted = [3, *ttest_1samp([1, 2, 6], 0).confidence_interval()]
    assert mean_interval(runs, ["arm"], "x").loc["a"].tolist() == pytest.approx(wanted)


@pytest.mark.slow
def test_values_of_another_experiment_are_marked_as_not_comparable(shares, tmp_path):
    record(shares, Setup("paper"))
    assert "*" not in said(shares(Setup(), size=100, repeats=2))
    other = shares(Setup())
    for text in ("recorded* 2%", "published* 90%", "The recording has size=100 (here 10)."):
        assert text in said(other)
    assert "not comparable" in other.to_latex()
    assert "not comparable" in other.plot().get_supxlabel()
    fb.load("ricci").frame.head(50).to_csv(tmp_path / "ricci.csv", index=False)
    fewer = said(shares(Setup("paper", path=tmp_path)))
    assert "recorded*" in fewer
    assert "118 rows of ricci (here 50)" in fewer


@pytest.mark.slow
def test_a_run_with_the_papers_own_setting_stays_comparable_with_the_published(shares, tmp_path):
    record(shares, Setup("paper"))
    shown = said(shares(Setup(), size=1000))
    for text in ("recorded* 2%", "published 90%", "which has the paper's own settings."):
        assert text in shown
    fb.load("ricci").frame.head(50).to_csv(tmp_path / "ricci.csv", index=False)
    fewer = said(shares(Setup(path=tmp_path), size=1000))
    for text in ("published* 90%", "nor are the published on ricci"):
        assert text in fewer


def test_print_drops_no_column_and_a_blank_cell_says_why():
    names = [f"measure number {n}" for n in range(12)]
    theirs = pd.DataFrame({"name": ["a"], names[11]: [0.987]})

    @exhibit(
        "Wide",
        table=lambda runs: beside(runs, ["name"], names, theirs),
        blanks={names[0]: "no finds", f"published {names[1]}": "timed out"},
    )
    def wide(setup):
        return pd.DataFrame([dict.fromkeys(names, 1.0) | {"name": "a", names[0]: np.nan}])

    shown = said(wide(Setup()))
    for text in [*names, "0.987", "this run no finds 1", "published not given timed out"]:
        assert text in shown


def test_a_call_that_the_cpu_clock_misses_still_takes_time(monkeypatch):
    monkeypatch.setattr(time, "process_time", lambda: 7.0)
    assert timed(lambda: time.sleep(0.001))[1] > 0


def test_a_setup_runs_a_cell_once(shares, tmp_path):
    setup = Setup("tiny")
    shares(setup), shares(setup, size=4)
    assert calls(tmp_path) == 6
    assert shares(setup, size=2).runs["share"].tolist()[:3] == [0.5, 1, 1.5]


def test_a_setups_store_keeps_finished_cells_and_the_exhibit_says_so(shares, tmp_path, caplog):
    first, again = (shares(Setup("tiny", store=tmp_path / "runs.db")) for _ in range(2))
    assert calls(tmp_path) == 6
    assert "Reused" not in repr(first) + caplog.text
    assert "Reused 6 of 6 cells from runs.db." in repr(again)


def test_a_changed_table_is_not_answered_from_the_store(tmp_path):
    @exhibit("Rows")
    def rows(setup):
        return setup.sweep(lambda data: len(data), [{"data": setup.load("ricci")}])[["value"]]

    for count in (50, 100):
        fb.load("ricci").frame.head(count).to_csv(tmp_path / "ricci.csv", index=False)
        setup = Setup(path=tmp_path, store=tmp_path / "runs.db")
        assert rows(setup).runs["value"].tolist() == [count]


def test_each_folder_is_a_paper_whose_parameters_all_have_help():
    folder = Path(fb.experiments.papers.__file__).parent
    assert sorted(path.parent.name for path in folder.glob("*/__init__.py")) == sorted(PAPERS)
    for paper in PAPERS:
        for experiment in experiments_of(paper).values():
            assert all(parameter.help for parameter in experiment.parameters.values())
    with pytest.raises(fb.InputError, match="Did you mean 'dqn'"):
        experiments_of("dqm")


def test_lists_and_names_are_checked_and_kept_as_lists():
    assert Listed(Count()).check("ends", range(1, 3)) == [1, 2]
    assert Listed().check("ends", [2, [1], 2, [1]]) == [2, [1]]  # or a seed would count twice
    assert Names("a", "b", noun="arm").check("arms", ("b", "a", "b")) == ["b", "a"]
    assert Names("a", "b", noun="arm", sort=True).check("arms", ("b", "a")) == ["a", "b"]
    assert Names("ab", noun="arm").check("arms", "ab") == ["ab"]
    assert [1] in Listed(Count())
    assert [0] not in Listed(Count())


def test_a_full_table_is_taken_from_the_folder_and_named(shares, tmp_path):
    fb.load("ricci").frame.head(50).to_csv(tmp_path / "ricci.csv.gz", index=False)
    setup = Setup(path=tmp_path)
    assert "ricci: 50 rows, from ricci.csv.gz" in repr(shares(setup))
    assert len(setup.load("german")) == 1000


def test_bad_input_is_refused(shares):
    for call, message in [
        (lambda: Setup("quik"), "Did you mean 'quick'"),
        (lambda: Setup(path="no such folder"), "no folder"),
        (lambda: Setup(n_jobs=0), "n_jobs must be a number of processes"),
        (lambda: shares("quick"), "takes a Setup"),
        (lambda: shares(Setup(), sise=3), "Did you mean 'size'"),
        (lambda: shares(Setup(), size=-1), "must not be negative"),
    ]:
        with pytest.raises(fb.InputError, match=message) as caught:
            call()
        assert caught.value._render_traceback_() == [f"InputError: {caught.value}"]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        shares(Setup(), size=0)


def test_a_model_is_shared_only_by_equal_requests():
    data = fb.load("ricci")
    assert trained(data, "dt") is trained(fb.load("ricci"), "dt")
    assert trained(data, "dt", max_depth=1)[-1].get_depth() == 1
    assert (
        "Oral" not in trained(fb.load("ricci", ignore=["Combine", "Oral"]), "dt").feature_names_in_
    )


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.lists(st.tuples(st.text(), st.integers(-(2**62), 2**62), st.floats(width=32)), min_size=1)
)
@pytest.mark.slow
def test_a_record_comes_back_as_written(tmp_path_factory, rows):
    runs = pd.DataFrame(
        [("inf", 0, np.inf), ("a", 0, np.nan), *rows], columns=["text", "count", "number"]
    )
    path = tmp_path_factory.getbasetemp() / "record.json"
    path.write_text(Measurements(runs, "paper", {}, {}, {}).to_json())
    json.loads(path.read_text(), parse_constant=pytest.fail)
    pd.testing.assert_frame_equal(Measurements.read(path).runs, runs, rtol=1e-5)


@pytest.mark.slow
def test_the_command_resumes_after_ctrl_c_and_writes_every_format(reproduce, tmp_path, capsys):
    (tmp_path / "interrupt").touch()
    assert reproduce() == 130
    assert "the same command resumes" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["runs.db"]

    (tmp_path / "interrupt").unlink()
    assert reproduce() == 0
    assert calls(tmp_path) == 6 + 1
    printed = capsys.readouterr()
    assert "20% ± 10%" in printed.out
    assert "Shares (1 of 1)" in printed.err
    files = {path.suffix: path.read_bytes() for path in (tmp_path / "out").glob("shares.*")}
    starts = {
        ".csv": b"name,",
        ".tex": b"% Shares\n%",
        ".png": b"\x89PNG",
        ".pdf": b"%PDF",
        ".json": b"{",
    }
    assert {kind: content[: len(starts[kind])] for kind, content in files.items()} == starts


def test_the_command_checks_its_flags_before_it_writes(reproduce, tmp_path, capsys):
    for flags in (["--only", "share"], ["--path", str(tmp_path / "absent")], ["--jobs", "0"]):
        assert reproduce(*flags) == 2
    assert reproduce("--list") == 0
    assert capsys.readouterr().out == "shares  Shares\n"
    assert not (tmp_path / "out").exists()
    (tmp_path / "out").touch()
    assert reproduce() == 2


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_a_changed_parameter_is_used_and_saved_with_the_table(reproduce, shares, tmp_path, capsys):
    assert "Default: <tiny: 4, quick: 10, paper: 100>" in shares.__doc__
    assert reproduce("--set", "size=20") == 0
    latex = (tmp_path / "out" / "shares-size=20.tex").read_text()
    assert "% This run: quick scale. size=20; repeats=3;" in latex
    assert r"c & this run & 10\%" in latex
    for flag, message in [("size", "NAME=VALUE"), ("sizes=2", "Did you mean 'size'")]:
        assert reproduce("--set", flag) == 2
        assert message in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_without_a_plain_run_the_last_changed_one_stands_beside(reproduce, capsys):
    assert reproduce("--set", "size=20") == reproduce("--set", "size=30") == 0
    assert "size from 20 to 30" in capsys.readouterr().out
    assert reproduce("--set", "size=20", "--set", "size=30") == 2
    assert "twice" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_the_command_replaces_no_other_runs_files(reproduce, tmp_path, capsys):
    for flags in (
        "",
        "--set size=20",
        "--set size=20",
        "--scale tiny",
        "--set size=20 --scale tiny",
    ):
        assert reproduce(*flags.split()) == 0
    made = {path.stem: Measurements.read(path) for path in (tmp_path / "out").glob("*.json")}
    assert {stem: (each.scale, each.parameters["size"]) for stem, each in made.items()} == {
        "shares": ("quick", 10),
        "shares-2": ("tiny", 4),
        "shares-size=20": ("quick", 20),
        "shares-size=20-2": ("tiny", 20),
    }
    assert "size from 10 to 20" in capsys.readouterr().out


def test_settings_among_the_methods_make_another_experiment(tmp_path):
    @exhibit("Methods", table=lambda runs: beside(runs, ["name"], ["x"], None))
    def tested(setup, methods: Annotated[list, Listed(), "the testers"] = ("dqn", "themis")):
        return pd.DataFrame({"name": ["dqn"], "x": [1.0]})

    tested.file = tmp_path / "tested.json"
    tested(Setup("paper")).save(tmp_path)
    assert "not comparable" not in said(tested(Setup(), methods=["dqn"]))
    assert "not comparable" in said(tested(Setup(), methods=[fb.DQN.tuned()]))
