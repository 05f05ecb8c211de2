"""Grading a folder of submissions, into one row for each student.

nbgrader runs each notebook and scores its checks. Its gradebook is not used: the CSV is the record.
"""

import csv
import logging
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import nbformat
from nbformat import NotebookNode
from nbgrader.preprocessors import IgnorePattern
from nbgrader.utils import determine_grade

from fairbench.core.ranges import Count
from fairbench.core.settings import checked
from fairbench.course import sources, submissions
from fairbench.course.running import STOPPED, SubmissionRunner

Row = dict[str, str | int]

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
    """A row of marks for each submission, as soon as it is graded. All rows have the same keys.

    Bad arguments are refused at once. No code is run before the first row is asked for.
    """
    path = sources.installed(lab)
    found = submissions.find(folder, path.name, roster)
    return _rows(found, nbformat.read(path, 4), folder, feedback, max_seconds)


def _rows(
    found: list[submissions.Submission],
    master: NotebookNode,
    folder: Path,
    feedback: Path | None,
    max_seconds: int,
) -> Iterator[Row]:
    blank = _blank_row(master)
    for student, file, problem in found:
        row = blank | {"student": student}
        if file is None:
            yield row | {"status": "missing", "notes": problem}
            continue
        row["file"] = file.relative_to(folder).as_posix()
        try:
            notebook, row["written"] = submissions.read(file, master)
            _run(notebook, max_seconds)
        except submissions.UnreadableNotebook as error:
            row |= {"status": "unreadable", "notes": str(error)}
        except Exception as error:  # whatever this submission did, the others are graded
            row |= {"status": "failed", "notes": f"{type(error).__name__}: {error}"}
        else:
            row |= _marks(notebook)
            if "case_id" in row:
                row["case_id"] = _case_id(notebook)
            if feedback is not None:
                _save_feedback(notebook, feedback, student)
        yield row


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
    case = ["case_id"] if any(cell.id == "answer-student" for cell in master.cells) else []
    names = ["student", "file", "status", "total", "out_of", *checks, *case, "written", "notes"]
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


def _case_id(notebook: NotebookNode) -> str:
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    return ["", *(typed for _, typed in _STUDENT_ID.findall(code))][-1]


def _save_feedback(notebook: NotebookNode, folder: Path, name: str) -> None:
    """Save it as NAME.ipynb, or NAME-2.ipynb and so on where that is taken."""
    name = name.encode(errors="replace")[:200].decode(errors="ignore")  # fits any file system
    path, number = folder / f"{name}.ipynb", 1
    while path.exists():
        number += 1
        path = folder / f"{name}-{number}.ipynb"
    path.write_text(sources.as_text(notebook), encoding="utf-8", errors="replace")
