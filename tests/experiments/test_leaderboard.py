"""Run this file to write docs/leaderboard.md again from docs/leaderboard.json."""

import json
import math
import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fairbench as fb
from fairbench.cli import main
from fairbench.experiments.leaderboard import QUERIES, SEEDS, SUBJECTS
from fairbench.experiments.leaderboard.page import page, standalone
from fairbench.experiments.leaderboard.recording import from_json
from fairbench.experiments.statistics import seeds_needed
from fairbench.individual.methods import METHODS

DOCS = Path(__file__).parents[2] / "docs"
PICTURE = "![Each method's regions against its distance from real rows](images/leaderboard.png)"
ENTRY = """
def my_draws(oracle, rng):
    while True:
        oracle.test(oracle.space.sample(50, rng))
"""
SMALL = "--tester frontier --subject compas-lr --seeds 2 --max-queries 900"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.mark.slow
def test_a_method_enters_by_its_import_path(folder, capsys):
    (folder / "an_entry.py").write_text(ENTRY)
    assert main(["leaderboard", "an_entry:my_draws", *SMALL.split()]) == 0
    out, err = capsys.readouterr()
    assert "use --seeds 4 or more" in err
    assert "my_draws" in out

    data = fb.load("compas-encoded", protected="race")
    model, entry = fb.train(data, "lr"), sys.modules["an_entry"].my_draws
    searches = [fb.search(model, data, entry, max_queries=900, seed=seed) for seed in (0, 1)]
    graded, columns = (
        fb.certify(model, data).grade(*searches),
        ["found", "recall_lower", "recall_upper"],
    )
    runs = pd.read_csv("leaderboard/runs.csv").query("method == 'my_draws'")
    assert_frame_equal(runs[columns].reset_index(drop=True), graded[columns], atol=0)

    written = Path("leaderboard/leaderboard.md").read_text(encoding="utf-8")
    assert r"## Where my\_draws loses" in written
    board = from_json(Path("leaderboard/leaderboard.json").read_text())
    assert written == standalone(board, written.splitlines()[2])
    assert re.findall(r"]\((.*?)\)", written) == ["leaderboard.png", "leaderboard.json"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("nowhere:method", "Cannot import 'nowhere:method': ModuleNotFoundError"),
        ("json", "is a module, and no search method"),
        ("json:loads", "takes two arguments"),
        ("fairbench:Frontier", "is named 'frontier' too"),
        ("--seeds=0", "--seeds must be"),
        ("--max-queries=0", "--max-queries must be"),
    ],
)
def test_bad_input_is_refused_before_any_work(argument, message, folder, capsys):
    assert main(["leaderboard", argument]) == 2
    assert message in capsys.readouterr().err


def recorded():
    return from_json((DOCS / "leaderboard.json").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_the_page_is_that_of_a_recording_at_the_default_size():
    board = recorded()
    assert (DOCS / "leaderboard.md").read_text(encoding="utf-8") == page(board, PICTURE)
    assert (board.subjects, list(board.ranks.index)) == (list(SUBJECTS), list(METHODS))
    assert (board.summary["runs"] + board.summary["failed"] == SEEDS).all()
    assert board.runs["queries"].max() == QUERIES
    assert seeds_needed(math.comb(len(METHODS) + 1, 2)) == SEEDS


@pytest.mark.slow
def test_todays_testers_repeat_their_recorded_runs():
    """If not, run `fairbench leaderboard`, copy its JSON into docs/, and run this file."""
    runs = json.loads((DOCS / "leaderboard.json").read_text(encoding="utf-8"))
    runs = pd.DataFrame({key[5:]: cells for key, cells in runs.items() if key.startswith("runs.")})
    runs = runs.query("seed == 0").set_index(["subject", "method"])
    counts, subjects = ["tests", "found", "regions"], {}
    # A tree is the same on any processor. The testers that need gradients get a regression.
    for method in METHODS:
        name = "census-dt" if ("census-dt", method) in runs.index else "credit-lr"
        if name not in subjects:
            data = fb.load(f"{name[:-3]}-encoded", protected=SUBJECTS[name])
            subjects[name] = fb.train(data, name[-2:]), data
        result = fb.search(*subjects[name], method, max_queries=QUERIES)
        ours = [getattr(result, count) for count in counts]
        assert ours == runs.loc[(name, method), counts].tolist(), method


if __name__ == "__main__":
    (DOCS / "leaderboard.md").write_text(page(recorded(), PICTURE), encoding="utf-8")
