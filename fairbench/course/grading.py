"""Grading a folder of submissions, into one row for each student.

nbgrader runs each notebook and scores its checks. Its gradebook is not used: the CSV is the record.
"""

import csv
import logging
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import nbformat
from nbformat import NotebookNode
from nbgrader.preprocessors import IgnorePattern
from nbgrader.utils import determine_grade

from fairbench.core.ranges import Count
from fairbench.core.settings import checked
from fairbench.course import sources, submissions
from fairbench.course.roster import Student, is_notebook, students
from fairbench.course.running import STOPPED, SubmissionRunner

Row = dict[str, str | int]

_MAX_VERSIONS = 10
_STUDENT_ID = re.compile(r"""^STUDENT\s*=\s*(["'])(.*?)\1""", re.MULTILINE)
_QUIET = logging.Logger("nbgrader", logging.CRITICAL)  # the rows say what went wrong


@checked
def grade(
    lab: int,
    folder: Path,
    *,
    roster: Iterable[str] = (),
    feedback: Path | None = None,
    max_seconds: Annotated[int, Count(1)] = 60,
) -> Iterator[Row]:
    """A row of marks for each student, as soon as it is known. All rows have the same keys.

    Bad arguments are refused at once. No code is run before the first row is asked for.

    Of a student's versions, up to 10 are run; the blank lab and exact copies are passed over.
    Besides the marks, a row has the `file` that counts, the `written` answers, each failed check's
    hint under `notes`, and what a person should look at under `review`.
    """
    path = sources.installed(lab)
    master = nbformat.read(path, 4)
    return (_row(each, master, folder, feedback, max_seconds) for each in students(folder, roster))


def _row(
    student: Student, master: NotebookNode, folder: Path, feedback: Path | None, max_seconds: int
) -> Row:
    """The marks of the student's best notebook, and under `review` what became of the others."""
    row = _blank_row(master) | {"student": student.name, "review": student.doubt}
    if not student.files:
        return row | {"status": "missing", "notes": "Nothing was handed in."}
    versions, refused = _versions(student.files, master, folder)
    if len(versions) > _MAX_VERSIONS:
        problem = f"There are {len(versions)} versions of the lab. Are they all one student's?"
        versions, refused = {}, {"": problem}
    if not versions:
        named = [f"{file}: {why}" if len(refused) > 1 else why for file, why in refused.items()]
        return row | {"status": "unreadable", "file": min(refused), "notes": "\n".join(named)}

    results = {file: _result(work, max_seconds) for file, work in versions.items()}

    def merit(file: str) -> tuple[Any, ...]:
        total = results[file].get("total", -1)
        return total, bool(versions[file].written), (folder / file).stat().st_mtime

    best = max(versions, key=merit)
    work, result = versions.pop(best), results[best]
    if feedback is not None and result["status"] != "failed":
        _save_feedback(work.notebook, feedback, student.name)
    review = [student.doubt, *_doubts(work, result, master)]
    review += [f"Also handed in: {file}. {why}" for file, why in refused.items()]
    written = {work.written: work.written}
    for file, other in versions.items():
        total = results[file].get("total", "no")
        review.append(f"Also handed in: {file}, with {total} points. The best version counts.")
        written.setdefault(other.written, other.written and f"[In {file}] {other.written}")
    row |= {"file": best, "review": "\n".join(filter(None, review))}
    return row | result | {"written": "\n\n".join(filter(None, written.values()))}


def _versions(
    files: list[Path], master: NotebookNode, folder: Path
) -> tuple[dict[str, submissions.Submission], dict[str, str]]:
    """By file: the different notebooks that are worth running, and why others cannot be read."""
    distinct: dict[tuple[str, ...], tuple[str, submissions.Submission]] = {}
    refused = {}
    for path in sorted(files, key=lambda path: len(path.name)):
        file = path.relative_to(folder).as_posix()
        try:
            work = submissions.read(path, master)
            distinct.setdefault(_texts(work.notebook), (file, work))
        except submissions.UnreadableNotebook as error:
            refused[file] = str(error)
    if len(distinct) > 1 or refused:  # the blank lab never stands in for the student's work
        distinct.pop(_texts(master), None)
    named = sorted(refused, key=lambda file: not is_notebook(Path(file)))[:_MAX_VERSIONS]
    return dict(distinct.values()), {file: refused[file] for file in named}


def _texts(notebook: NotebookNode) -> tuple[str, ...]:
    return tuple(cell.source.strip() for cell in notebook.cells if cell.source.strip())


def _result(work: submissions.Submission, max_seconds: int) -> Row:
    try:
        _run(work.notebook, max_seconds)
    except Exception as error:  # whatever this submission did, the others are graded
        return {"status": "failed", "notes": f"{type(error).__name__}: {error}"}
    return _marks(work.notebook) | _case(work.notebook)


def _doubts(work: submissions.Submission, result: Row, master: NotebookNode) -> Iterator[str]:
    """Signs that the marks are less than the student's work deserves."""
    if _texts(work.notebook) == _texts(master):
        yield "This is the lab as it was handed out. Is it the wrong file, or was it never saved?"
    elif result.get("total") == 0 and "NameError" in str(result["notes"]):
        yield "No check passed, and some lack a name. Is a given cell missing, or did one fail?"
    if lost := [name for name in _checks(master) if name in work.passed and result.get(name) == 0]:
        yield f"Passed for the student, but not when run from the top here: {', '.join(lost)}."
    if re.search(r"!\[.*\]\(|<img ", work.written):
        yield "The written answer has a picture. See the student's own file."


def write_csv(rows: Iterable[Row], path: Path) -> Iterator[Row]:
    """Pass the rows on, each after it has reached the file. The first one creates that."""
    for number, row in enumerate(rows):
        mode, encoding = ("a", "utf-8") if number else ("w", "utf-8-sig")
        with path.open(mode, encoding=encoding, errors="backslashreplace", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerows([] if number else [list(row)])
            writer.writerow(map(_escaped, row.values()))
        yield row


def _escaped(value: str | int) -> str | int:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    if isinstance(value, str) and re.match(r"[\t\r\n]|\s*[=+\-@＝＋－＠]", value):
        return "'" + value
    return value


def _checks(notebook: NotebookNode) -> dict[str, NotebookNode]:
    cells = (cell for cell in notebook.cells if cell.id.startswith("check-"))
    return {cell.id.removeprefix("check-"): cell for cell in cells}


def _blank_row(master: NotebookNode) -> Row:
    checks = _checks(master)
    names = ["student", "file", "status", "total", "out_of", *checks, *_case(master)]
    names += ["written", "notes", "review"]
    points = sum(cell.metadata.nbgrader.points for cell in checks.values())
    return {**dict.fromkeys(names, ""), "out_of": points}


def _run(notebook: NotebookNode, max_seconds: int) -> None:
    """Run it in place, in a kernel and an empty folder of its own."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        runner = SubmissionRunner(timeout=max_seconds, log=_QUIET)
        runner.preprocess(notebook, {"metadata": {"path": folder}})
    # nbgrader fails a check that warns, although the student saw it pass.
    IgnorePattern(pattern=r"[\s\S]").preprocess(notebook, {})


def _marks(notebook: NotebookNode) -> Row:
    marks, notes, status = {}, [], "graded"
    for name, cell in _checks(notebook).items():
        marks[name] = int(determine_grade(cell)[0])
        for error in [output for output in cell.outputs if output.output_type == "error"][:1]:
            notes.append(f"{name}: {_explained(error)}")
            status = "stopped" if error.ename == STOPPED else status
    return {**marks, "total": sum(marks.values()), "status": status, "notes": "\n".join(notes)}


def _explained(error: NotebookNode) -> str:
    if error.ename in ("KeyboardInterrupt", "CellTimeoutError"):
        return "It ran out of time. Is there a loop that never ends?"
    text = error.evalue if error.ename in ("Hint", STOPPED) else f"{error.ename}: {error.evalue}"
    return str(text[:1000])


def _case(notebook: NotebookNode) -> Row:
    """The column `case_id`, in the lab that has a case for each student."""
    if notebook.metadata.fairbench.lab != 6:
        return {}
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    return {"case_id": ["", *(typed for _, typed in _STUDENT_ID.findall(code))][-1]}


def _save_feedback(notebook: NotebookNode, folder: Path, name: str) -> None:
    """Save it as NAME.ipynb, or NAME-2.ipynb and so on where that is taken."""
    name = name.encode(errors="replace")[:200].decode(errors="ignore")  # fits any file system
    path, number = folder / f"{name}.ipynb", 1
    while path.exists():
        number += 1
        path = folder / f"{name}-{number}.ipynb"
    path.write_text(sources.as_text(notebook), encoding="utf-8", errors="replace")
