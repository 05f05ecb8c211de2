"""The labs under the real grader, their hints, and the instructor's commands."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import warnings
import zipfile
from pathlib import Path

import nbformat
import pytest
from course_answers import MISTAKES, VARIANTS
from jupyter_fixtures import output_of, without_pythonpath
from nbformat.v4 import new_code_cell, new_notebook, new_output

import fairbench as fb
from fairbench.cli import main
from fairbench.course import grading, lab6, running, sources
from fairbench.course.checking import Hint

pytest_plugins = ["jupyter_fixtures"]
pytestmark = pytest.mark.slow
with_the_wheel = pytest.mark.xdist_group("jupyter")

ROOT = Path(__file__).parents[2]
SOURCES = {int(path.name[:2]): path for path in sorted(ROOT.glob("docs/course/0*.md"))}
every_lab = pytest.mark.parametrize("number", range(1, 7))
# The notebooks that release 0.1 handed out, as a student with every answer right handed them in.
HANDED_IN = Path(__file__).with_name("handed-in-0.1.zip")


def cell(notebook, name):
    (found,) = [each for each in notebook.cells if each.id == name]
    return found


def quick(number):
    """A lab's solution without the cells that only draw or compare, on which no mark may depend."""
    return sources.solution(SOURCES[number], illustrations=False)


def grade(number, folder, *options):
    marks = folder.with_name("marks.csv")
    command = ["course", "grade", number, folder, "--csv", marks, "--max-seconds", 600, *options]
    assert main([str(word) for word in [*command, "--trust"]]) == 0
    with marks.open(encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


def errors_in(path):
    outputs = [out for each in nbformat.read(path, 4).cells for out in each.get("outputs", [])]
    return [f"{out.ename}: {out.evalue}" for out in outputs if out.output_type == "error"]


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@every_lab
def test_the_student_version_is_fresh(number):
    fresh = sources.as_text(sources.student(SOURCES[number]))
    assert sources.installed(number).read_text("utf-8") == fresh, "Run: fairbench course build"
    nbformat.validate(json.loads(fresh))


@every_lab
def test_a_lab_adds_up_and_uses_public_names(number):
    notebook = sources.solution(SOURCES[number])
    prose = "\n".join(each.source for each in notebook.cells if each.cell_type == "markdown")
    code = "\n".join(each.source for each in notebook.cells if each.cell_type == "code")
    points = [
        each.metadata.nbgrader.points for each in notebook.cells if each.id.startswith("check")
    ]
    assert [int(n) for n in re.findall(r"\*\*Exercise \d \((\d) points", prose)] == points
    assert sum(map(int, re.findall(r"^#+ .*\((\d+) minutes", prose, re.MULTILINE))) == 90
    assert set(re.findall(r"\bfb\.(\w+)", code)) <= set(fb.__all__)
    assert set(re.findall(r"from (fairbench\S*)", code)) == {
        "fairbench.course",
        "fairbench.widgets",
    }
    assert not re.search(r"\._[a-z]", code)


@every_lab
def test_the_solution_gets_full_marks(number, inbox, tmp_path):
    nbformat.write(sources.solution(SOURCES[number]), inbox / "solution.ipynb")
    row = grade(number, inbox, "--feedback", tmp_path / "feedback")["solution"]
    assert (row["status"], row["total"], row["out_of"]) == ("graded", "15", "15")
    assert len(row["written"].split()) > 150
    assert row.get("case_id") == ("the instructor's example" if number == 6 else None)
    assert not errors_in(tmp_path / "feedback/solution.ipynb")


@every_lab
def test_the_untouched_lab_gets_no_marks(number, inbox, monkeypatch):
    """The first lab is run in a kernel, and the others here, without their illustrations."""
    illustrations = {each.source for each in sources.solution(SOURCES[number]).cells}
    illustrations -= {each.source for each in quick(number).cells}

    def run_here(notebook, _):
        variables = {}
        for each in notebook.cells:
            if each.cell_type == "code" and each.source not in illustrations:
                try:
                    exec(each.source, variables)
                except Exception as error:
                    name = type(error).__name__
                    each.outputs = [new_output("error", ename=name, evalue=str(error))]

    if number > 1:
        monkeypatch.setattr(grading, "_run", run_here)
    shutil.copy(sources.installed(number), inbox / "untouched.ipynb")
    row = grade(number, inbox)["untouched"]
    assert (row["status"], row["total"], row["written"]) == ("graded", "0", "")
    assert "still to be written" in row["notes"]


def test_a_mistake_costs_its_marks_and_gets_its_hint(inbox, tmp_path):
    """Every other mistake is tried without a kernel."""
    wrong = quick(1)
    mistake = next(m for m in MISTAKES if (m.lab, m.exercise) == (1, "implied_fpr"))
    answer = cell(wrong, f"answer-{mistake.exercise}")
    answer.source = mistake.made_in(answer.source)
    nbformat.write(wrong, inbox / "wrong.ipynb")

    row = grade(1, inbox, "--feedback", tmp_path / "feedback")["wrong"]
    lost = cell(wrong, f"check-{mistake.exercise}").metadata.nbgrader.points
    assert (row["total"], row[mistake.exercise]) == (str(15 - lost), "0")
    assert mistake.hint in row["notes"]
    shown = cell(nbformat.read(tmp_path / "feedback/wrong.ipynb", 4), f"check-{mistake.exercise}")
    assert [line[:8] for line in shown.outputs[0].traceback] == ["Not yet."]


@every_lab
def test_a_lab_that_an_earlier_release_handed_out_runs_and_is_graded(number, inbox, tmp_path):
    with zipfile.ZipFile(HANDED_IN) as archive:
        archive.extract(f"{SOURCES[number].stem}.ipynb", inbox / "student")
    row = grade(number, inbox, "--feedback", tmp_path / "feedback")["student"]
    assert (row["status"], row["total"], row["notes"], row["review"]) == ("graded", "15", "", "")
    theirs = nbformat.read(next(inbox.glob("student/*")), 4)
    assert [row["written"]] == [c.source.strip() for c in theirs.cells if "written-" in c.id]
    assert not errors_in(tmp_path / "feedback/student.ipynb")


def test_the_checks_use_public_names():
    for path in [*ROOT.glob("fairbench/course/lab?.py"), ROOT / "fairbench/course/lender.py"]:
        code = path.read_text("utf-8")
        assert not re.search(r"(from|import) fairbench\.(?!course)", code), path.name
        assert set(re.findall(r"\bfb\.(\w+)", code)) <= set(fb.__all__)


@pytest.fixture(scope="module")
def solved():
    """Gives a lab's cells, and its variables after the solution has run."""
    done = {}

    def solve(number):
        if number not in done:
            notebook, variables = quick(number), {}
            for each in notebook.cells:
                if each.cell_type == "code" and not each.id.startswith("check"):
                    exec(each.source, variables)
            done[number] = notebook, variables
        return done[number]

    return solve


@pytest.mark.parametrize("mistake", MISTAKES, ids=str)
def test_a_mistake_gets_its_hint(mistake, solved):
    notebook, variables = solved(mistake.lab)
    variables = dict(variables)
    exec(mistake.made_in(cell(notebook, f"answer-{mistake.exercise}").source), variables)
    with pytest.raises(Hint, match=re.escape(mistake.hint)):
        exec(cell(notebook, f"check-{mistake.exercise}").source, variables)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_another_right_answer_passes_without_a_word_on_stderr(variant, solved, capsys):
    """nbgrader's Validate fails a check that writes there."""
    notebook, variables = solved(variant.lab)
    before, _ = dict(variables), capsys.readouterr()
    try:  # in place, since given functions such as `walk` look their helpers up there
        exec(variant.made_in(cell(notebook, f"answer-{variant.exercise}").source), variables)
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)
            for name in [variant.exercise, *["reward"] * (variant.exercise == "choose")]:
                exec(cell(notebook, f"check-{name}").source, variables)
    finally:
        variables.update(before)
    said = capsys.readouterr()
    assert ("Passed." in said.out, said.err) == (True, "")


def test_every_check_has_a_mistake_that_it_catches():
    checks = {
        (number, each.id.removeprefix("check-"))
        for number, source in SOURCES.items()
        for each in sources.solution(source).cells
        if each.id.startswith("check-")
    }
    assert checks == {(mistake.lab, mistake.exercise) for mistake in MISTAKES}


def test_each_student_has_a_case_of_their_own_that_can_be_solved(solved):
    notebook, variables = solved(6)
    start = notebook.cells.index(cell(notebook, "answer-student"))
    code = [each.source for each in notebook.cells[start + 1 :] if each.cell_type == "code"]
    findings = []
    for student in ("s1", "s2", "Zoë", " ZOË "):
        theirs = dict(variables, STUDENT=student)
        for source in code:
            exec(source, theirs)
        assert fb.flips(*theirs["case"]).found == 0
        findings.append(theirs["finding"])
    assert findings[2] == findings[3]
    for other in findings[:2]:
        with pytest.raises(Hint):
            lab6.check_finding(other, theirs["case"])
    with pytest.raises(Hint, match="your student ID"):
        lab6.case(" ")


def test_no_submission_costs_another_its_marks(inbox, tmp_path, monkeypatch):
    monkeypatch.setattr(running, "_GRACE_SECONDS", 5)
    limit = lambda _, each: 1 if each and "# for ever" in each.source else 600  # noqa: E731
    monkeypatch.setattr(running.SubmissionRunner, "_get_timeout", limit)

    def hand_in(path, extra):
        notebook = quick(1)
        after = notebook.cells.index(cell(notebook, "check-rates")) + 1
        notebook.cells.insert(after, new_code_cell(extra))
        (inbox / path).parent.mkdir(exist_ok=True)
        nbformat.write(notebook, inbox / path)

    loop = "while True:  # for ever\n    print('x' * 100_000)\n    time.sleep(0.05)"
    hand_in("a-dies.ipynb", "import os; os._exit(1)")
    hand_in("b-hangs.ipynb", "import signal, time; signal.signal(2, signal.SIG_IGN)\n" + loop)
    (inbox / "c-cut.ipynb").write_text('{"cells": [')
    (inbox / "d-list.ipynb").write_text("[]")
    (inbox / "e-empty").mkdir()
    shutil.copy(sources.installed(2), inbox / "f-other.ipynb")
    hand_in("g-loops/my lab.ipynb", "import time\n" + loop)
    (tmp_path / "roster").write_text("g-loops\n\nh-absent\n", encoding="utf-8-sig")

    rows = grade(1, inbox, "--roster", tmp_path / "roster", "--feedback", tmp_path / "feedback")
    assert {name: (row["status"], row["total"]) for name, row in rows.items()} == {
        "a-dies": ("stopped", "3"),
        "b-hangs": ("stopped", "3"),
        "c-cut": ("unreadable", ""),
        "d-list": ("unreadable", ""),
        "e-empty": ("missing", ""),
        "f-other": ("unreadable", ""),
        "g-loops": ("graded", "15"),
        "h-absent": ("missing", ""),
    }
    assert "kernel died" in rows["a-dies"]["notes"]
    assert rows["f-other"]["notes"] == "It is lab 2, not lab 1."
    assert (tmp_path / "feedback/b-hangs.ipynb").stat().st_size < 2_000_000


def test_marks_follow_the_answers_whatever_happened_to_the_cells(inbox):
    notebook = quick(1)
    cell(notebook, "answer-implied_fpr").source = "def implied_fpr(*rates): return 0.5"
    cell(notebook, "check-implied_fpr").source = "pass"
    cell(notebook, "check-implied_fpr").metadata.tags = ["skip-execution"]
    cell(notebook, "check-rates").metadata.nbgrader.points = 100
    cell(notebook, "check-translate").cell_type = "raw"
    notebook.cells.remove(cell(notebook, "check-calibration"))
    warns = cell(notebook, "answer-lowest_cut")
    warns.source = warns.source.replace("### BEGIN SOLUTION", "__import__('warnings').warn('hm')")
    cell(notebook, "written-advice").metadata = {}
    notebook.cells.append(cell(notebook, "check-rates"))
    merged = notebook.cells.pop(notebook.cells.index(cell(notebook, "answer-lowest_cut")))
    cell(notebook, "check-lowest_cut").source = merged.source
    notebook.metadata = {"kernelspec": {"name": "a-laptop's"}}
    (inbox / "edited.ipynb").write_text(json.dumps(notebook))

    row = grade(1, inbox)["edited"]
    assert (row["total"], row["implied_fpr"]) == ("11", "0")
    assert row["written"].startswith("One defensible answer")


def test_names_stay_text_in_the_csv(inbox, tmp_path):
    names = ["=1+1", "+49", "-x", "@sum", ' =A1,"x"', "007", "Zoë, 李"]
    for name in names:
        (inbox / f"{name}.pdf").touch()
    answer = new_notebook(cells=[cell(sources.solution(SOURCES[1]), "written-advice")])
    answer.cells[0].source = "=2+2\nis my view"
    nbformat.write(answer, inbox / "writer.ipynb")
    rows = grade(1, inbox)
    assert set(rows) == {f"'{name}" for name in names[:5]} | {*names[5:], "writer"}
    assert rows["'=1+1"]["file"] == "'=1+1.pdf"
    assert rows["writer"]["written"] == "'=2+2\nis my view"
    assert '\n"007",' in (tmp_path / "marks.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("typed", "runs"), [(None, 0), ("", 0), ("\n", 0), ("no\n", 0), ("Y\n", 2)]
)
def test_no_code_is_run_unasked(typed, runs, inbox, tmp_path, monkeypatch, capsys):
    ran, stdin = [], io.StringIO("y\n" if typed is None else typed)
    stdin.isatty = lambda: typed is not None
    monkeypatch.setattr(sys, "stdin", stdin)
    monkeypatch.setattr(grading, "_run", lambda *given: ran.append(given))
    for name in "ab":
        shutil.copy(sources.installed(1), inbox / f"{name}.ipynb")
    status = main(["course", "grade", "1", str(inbox), "--csv", str(tmp_path / "m.csv")])
    assert (status, len(ran), (tmp_path / "m.csv").exists()) == (2 - runs, runs, bool(runs))
    said = capsys.readouterr().err
    assert (said.count("Grading runs"), "--trust" in said) == (1, not runs)


def test_a_submission_gets_neither_the_instructors_variables_nor_their_home(
    inbox, tmp_path, monkeypatch
):
    monkeypatch.setenv("GRADEBOOK_SETTING", "made up")
    code = "import os; home = os.path.expanduser('~')\n"
    code += "print('GRADEBOOK_SETTING' in os.environ, os.path.samefile(home, '.'), os.getcwd())"
    nbformat.write(new_notebook(cells=[new_code_cell(code, id="answer-rates")]), inbox / "a.ipynb")
    grade(1, inbox, "--feedback", tmp_path / "feedback")
    printed = nbformat.read(tmp_path / "feedback/a.ipynb", 4).cells[0].outputs[0].text
    inherited, at_home, folder = printed.strip().split(" ", 2)
    assert (inherited, at_home, Path(folder).exists()) == ("False", "True", False)


def test_an_interrupt_keeps_the_rows_so_far(inbox, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(grading, "_run", interrupt)
    (inbox / "a").mkdir()
    shutil.copy(sources.installed(1), inbox / "b.ipynb")
    command = ["course", "grade", "1", str(inbox), "--csv", str(tmp_path / "m.csv"), "--trust"]
    assert main(command) == 130
    assert (tmp_path / "m.csv").read_text("utf-8").splitlines()[1].startswith('"a","","missing"')


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("grade 7 inbox --csv m.csv", "no lab 7"),
        ("grade 1 nowhere --csv m.csv", "no folder nowhere"),
        ("grade 1 inbox --csv m.csv", "is empty"),
        ("grade 1 inbox --csv kept", "Name a new file"),
        ("grade 1 inbox --csv inbox/m.csv", "among the submissions"),
        ("grade 1 inbox --csv m.csv --roster names", "names: No such file"),
        ("grade 1 inbox --csv m.csv --max-seconds 0", "at least 1"),
        ("handout 1 kept", "no empty folder"),
        ("handout 1 out", "--checkout"),
        ("handout 1 out --wheel kept", "no wheel of fairbench"),
        ("solutions notebooks/mine", "students' wheel"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(command, message, inbox, monkeypatch, capsys):
    monkeypatch.chdir(inbox.parent)
    Path("kept").write_text("mine")
    assert main(["course", *command.split()]) == 2
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in Path().rglob("*")) == ["inbox", "kept"]
    assert Path("kept").read_text() == "mine"


def test_an_edited_source_is_built_checked_and_not_handed_out_stale(tmp_path, capsys):
    folder = shutil.copytree(ROOT / "docs/course", tmp_path / "docs/course")
    source, clone = folder / SOURCES[1].name, ["--checkout", str(tmp_path)]
    text = source.read_text("utf-8")
    source.write_text(text + "\nA new last word.\n", "utf-8")
    assert main(["course", "build", *clone]) == 0
    assert "A new last word" in (tmp_path / "notebooks/course/01-groups.ipynb").read_text("utf-8")
    assert main(["course", "handout", "1", str(tmp_path / "out"), *clone]) == 2
    assert "course build" in capsys.readouterr().err
    for role, message in (("", "marked answer=NAME"), (" anwser=rates", "anwser")):
        source.write_text(text.replace(" answer=rates", role), "utf-8")
        assert main(["course", "build", *clone]) == 2
        assert message in capsys.readouterr().err


def secrets():
    """The solutions' longer lines, and the lines of the model answers."""
    lines = set()
    for source in SOURCES.values():
        pattern = r"### BEGIN SOLUTION(.*?)### END SOLUTION|```markdown written.*?\n(.*?)```"
        for parts in re.findall(pattern, source.read_text("utf-8"), re.DOTALL):
            lines |= {line.strip() for line in "".join(parts).splitlines()}
    return {line for line in lines if len(line) >= 40}


def leaks(name, content, lines):
    text = content.decode(errors="ignore")
    if name.endswith(".ipynb"):
        text = "\n".join("".join(each["source"]) for each in json.loads(text)["cells"])
    return {line for line in lines if line in text}


@with_the_wheel
def test_no_solution_is_in_the_student_versions_or_the_wheel(wheel, tmp_path):
    lines = secrets()
    assert main(["course", "solutions", str(tmp_path), "--checkout", str(ROOT)]) == 0
    found = [leaks(path.name, path.read_bytes(), lines) for path in tmp_path.iterdir()]
    assert len(lines) > 100
    assert set().union(*found) == lines  # the search finds them where they are

    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        assert sum(name.startswith("fairbench_notebooks/course/") for name in names) == 6
        leaked = {name: leaks(name, archive.read(name), lines) for name in names}
    assert not {name: found for name, found in leaked.items() if found}


@with_the_wheel
def test_the_handout_installs_itself(wheel, tmp_path):
    built, copied = tmp_path / "built", tmp_path / "copied"
    assert main(["course", "handout", "3", str(built), "--checkout", str(ROOT)]) == 0
    assert main(["course", "handout", "3", str(copied), "--wheel", str(wheel)]) == 0
    for folder in (built, copied):
        assert {path.name for path in folder.iterdir()} == {"03-guided-search.ipynb", wheel.name}
    with zipfile.ZipFile(built / wheel.name) as ours, zipfile.ZipFile(wheel) as tracked:
        assert set(ours.namelist()) == set(tracked.namelist())

    # An environment with nothing but pip, which is told to leave the dependencies out.
    prefix = tmp_path / "environment"
    venv.create(prefix, symlinks=True)
    paths = sysconfig.get_paths("venv", vars={"base": prefix, "platbase": prefix})
    Path(paths["purelib"], "pip").symlink_to(Path(sysconfig.get_path("purelib"), "pip"))
    notebook = nbformat.read(built / "03-guided-search.ipynb", 4)
    setup = next(each.source for each in notebook.cells if each.cell_type == "code")
    command = [Path(paths["scripts"], Path(sys.executable).name), "-c", setup]
    env = without_pythonpath() | {"PIP_NO_DEPS": "1", "PIP_NO_COMPILE": "0"}
    (built / "wheels").mkdir()
    lost = subprocess.run(command, cwd=prefix, env=env, capture_output=True, text=True)
    assert "Put the course's .whl file into" in lost.stderr
    assert "Installed." in output_of(*command, cwd=built, env=env)
    assert "is ready" in output_of(*command, cwd=prefix, env=env)
