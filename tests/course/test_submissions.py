"""Whose a file is, which of a student's files counts, and what counts as their writing."""

import json
import shutil
import unicodedata

import nbformat
import pytest
from nbformat import v4

from fairbench.cli import main
from fairbench.course import grading, roster, sources, submissions

BLANK = sources.installed(1)
CHECKS = {"rates": 3, "translate": 2, "calibration": 3, "implied_fpr": 4, "lowest_cut": 3}


@pytest.fixture(autouse=True)
def without_a_kernel(monkeypatch):
    """A check passes if its exercise says "solved". test_course.py runs real kernels."""

    def run(notebook, _):
        code = [each.source for each in notebook.cells]
        for name in CHECKS:
            error = v4.new_output("error", ename="Hint", evalue="No.", traceback=[])
            cell(notebook, f"check-{name}").outputs = [] if f"solved {name}" in code else [error]

    monkeypatch.setattr(grading, "_run", run)


def cell(notebook, name):
    return next(each for each in notebook.cells if each.id == name)


def lab(solved=CHECKS, written=sources.UNANSWERED):
    notebook = nbformat.read(BLANK, 4)
    for name in solved:
        cell(notebook, f"answer-{name}").source = f"solved {name}"
    cell(notebook, "written-advice").source = written
    return notebook


def graded(folder, files, names=()):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    rows = list(grading.grade(1, folder, roster=names))
    assert len({row["student"] for row in rows}) == len(rows)
    assert len({tuple(row) for row in rows}) == 1
    return {row["student"]: row for row in rows}


def test_the_solved_notebook_counts_whatever_lies_beside_it(tmp_path):
    other = v4.new_notebook(cells=[v4.new_code_cell("def rates(): pass")])
    beside = {
        "blank": ("01-groups.ipynb", lab(())),
        "draft": ("01-groups.ipynb", lab(["rates"])),
        "fork": ("._01-groups-2.ipynb", "bytes"),
        "other": ("01-groups.ipynb", other),
        "same": ("01-groups-2 copy.ipynb", lab()),
        "wheel": ("fairbench_workbench-0.1.0-py3-none-any.whl", "bytes"),
    }
    files = {f"{who}/{name}": content for who, (name, content) in beside.items()}
    rows = graded(tmp_path, files | {f"{who}/01-groups-2.ipynb": lab() for who in beside})
    assert {who: (row["total"], row["file"]) for who, row in rows.items()} == {
        who: (15, f"{who}/01-groups-2.ipynb") for who in beside
    }
    assert {who for who, row in rows.items() if row["review"]} == {"draft", "other"}
    assert "draft/01-groups.ipynb, with 3 points" in rows["draft"]["review"]


def test_the_wrong_file_is_never_a_silent_zero(tmp_path):
    stripped = nbformat.read(sources.installed(2), 4) | {"metadata": {}}
    files = {
        "blank.ipynb": lab(()),
        "damaged/01-groups.ipynb": lab(()),
        "damaged/mine.ipynb": "cut off",
        "empty.ipynb": lab() | {"cells": []},
        "lab2.ipynb": stripped,
        "packed/01-groups.ipynb": lab(()),
        "packed/mine.zip": "bytes",
        "unrelated.ipynb": v4.new_notebook(cells=[v4.new_code_cell("print(1)")]),
    }
    rows = graded(tmp_path, files | {f"class/{n}.ipynb": lab(written=f"{n}") for n in range(11)})
    assert "as it was handed out" in rows.pop("blank")["review"]
    assert {(row["status"], row["total"]) for row in rows.values()} == {("unreadable", "")}
    assert rows["unrelated"]["notes"] == "It holds nothing of lab 1."
    assert "Unpack" in rows["packed"]["notes"]
    assert "11 versions" in rows["class"]["notes"]


def test_a_students_hand_ins_make_one_row_and_no_writing_is_lost(tmp_path):
    files = {
        "ada.ipynb": lab(["rates"], "My view."),
        "Ada/lab.ipynb": lab(),
        "ada (1).ipynb.txt": lab(["rates", "translate"], "My view."),
        "ada.pdf": "bytes",
    }
    (row,) = graded(tmp_path, files, ["ADA"]).values()
    assert (row["student"], row["file"], row["total"]) == ("ADA", "Ada/lab.ipynb", 15)
    assert row["written"] == "[In ada.ipynb] My view."
    assert row["review"].count("Also handed in") == 3


def test_names_meet_the_roster_in_any_spelling_and_are_never_guessed(tmp_path):
    litter = ["._lab.ipynb", "desktop.ini", "Thumbs.db", "~$marks.xlsx", ".DS_Store"]
    decomposed = unicodedata.normalize("NFD", "José")
    names = [decomposed, "BO_li", "j.doe-Copy1", "s-1", "s-2", "Kim (2)", "Kim", "Zoe Ray_4711"]
    for name in litter + [f"{name}.ipynb" for name in names]:
        (tmp_path / name).touch()
    listed = ["José", "Bo Li", "j.doe", "s-1", "s-2", "Kim", "Kim (2)", "Ray, Zoë", "Ian"]
    found = roster.students(tmp_path, [*listed, decomposed])
    assert {name: (len(files), doubt) for name, files, doubt in found} == {
        **dict.fromkeys(listed[:7], (1, "")),
        "Zoe Ray_4711": (1, "Not on the roster. Is this 'Ray, Zoë'?"),
        "Ray, Zoë": (0, "Is this 'Zoe Ray_4711'?"),
        "Ian": (0, ""),
    }


@pytest.mark.parametrize("is_stripped", [False, True])
@pytest.mark.parametrize(
    "place", ["own", "below", "above", "last", "top", "question", "closing", "code", "raw"]
)
def test_a_written_answer_is_found_wherever_it_was_typed(place, is_stripped, tmp_path):
    answer, notebook = "Equal rates.\n\nBecause of the cost.", lab()
    cells, at = notebook.cells, notebook.cells.index(cell(notebook, "written-advice"))
    if place in ("own", "question", "closing"):
        cells[at + {"own": 0, "question": -1, "closing": 1}[place]].source += f"\n{answer}"
    else:
        new = {"code": v4.new_code_cell, "raw": v4.new_raw_cell}.get(place, v4.new_markdown_cell)
        cells.insert({"above": at, "last": len(cells), "top": 0}.get(place, at + 1), new(answer))
    for each in cells if is_stripped else []:
        each.metadata = {}
        del each["id"]
    (tmp_path / "a.ipynb").write_text(json.dumps(notebook))
    written = submissions.read(tmp_path / "a.ipynb", nbformat.read(BLANK, 4)).written
    assert written == "[Cell 1, before the question] " * (place == "top") + answer


def test_marks_that_the_student_saw_and_did_not_get_are_pointed_out(tmp_path):
    notebook = lab(["rates"], "See ![my sketch](attachment:1.png)")
    for name in ("rates", "translate"):
        cell(notebook, f"check-{name}").outputs = [v4.new_output("stream", text="Passed. Good.")]
    lost, picture = graded(tmp_path, {"a.ipynb": notebook})["a"]["review"].splitlines()
    assert lost.endswith("from the top here: translate.")
    assert "picture" in picture


def test_the_command_says_what_to_review(tmp_path, capsys):
    (tmp_path / "in").mkdir()
    shutil.copy(BLANK, tmp_path / "in/Doe, Jo.ipynb")
    (tmp_path / "names").write_text('"doe, jo"\n')
    words = ["1", tmp_path / "in", "--csv", tmp_path / "m.csv", "--roster", tmp_path / "names"]
    assert main(["course", "grade", *map(str, words), "--trust"]) == 0
    assert "'doe, jo': graded, 0 of 15\n  Review: This is the lab as" in capsys.readouterr().err
