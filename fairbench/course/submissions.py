"""Finding the students' notebooks, and putting each into a form that nbgrader takes."""

import copy
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from nbformat import NotebookNode, v4

from fairbench import InputError
from fairbench.course.sources import UNANSWERED, grade_id

_MAX_BYTES = 100 * 2**20


class Submission(NamedTuple):
    """A student's notebook, or the reason why there is none to grade."""

    student: str
    path: Path | None
    problem: str = ""


class UnreadableNotebook(Exception):
    """A file is not a notebook of this lab."""


def find(folder: Path, notebook: str, roster: Iterable[str] = ()) -> list[Submission]:
    """A submission for each NAME.ipynb, each subfolder NAME, and each other name on the roster."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Name the one that holds the submissions.")
    found = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")):
            continue
        found.append(_in_folder(path, notebook) if path.is_dir() else Submission(path.stem, path))
    if not found:
        raise InputError(f"{folder} is empty. Put a NAME.ipynb or a folder NAME there for each.")
    present = {submission.student for submission in found}
    absent = [name for name in dict.fromkeys(roster) if name not in present]
    return found + [Submission(name, None, "Nothing was handed in.") for name in absent]


def _in_folder(folder: Path, notebook: str) -> Submission:
    paths: list[Path] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        paths += [Path(parent, name) for name in files if name.lower().endswith(".ipynb")]
    named = [path for path in paths if path.name == notebook]
    if len(named or paths) == 1:
        return Submission(folder.name, (named or paths)[0])
    problem = f"The folder holds {len(paths)} notebooks. It needs one, or one named {notebook}."
    return Submission(folder.name, None, problem)


def read(path: Path, master: NotebookNode) -> tuple[NotebookNode, str]:
    """The student's cells under the lab's metadata, and the written answer.

    Only the cells' text is taken over, since an editor may drop, repeat or add metadata. Every
    check is there once, as it was handed out: one that the student lost comes last.
    """
    known = {cell.id: cell for cell in master.cells if grade_id(cell)}
    given = _cells(path, master.metadata.fairbench.lab)
    last = {name: position for position, (name, _, _) in enumerate(given)}
    cells, written = [], []
    for position, (name, kind, text) in enumerate(given):
        original = known.get(name)
        if original and name.startswith("written-"):
            written.append(text.replace(UNANSWERED, "").strip())
        if original and last[name] == position and kind == original.cell_type:
            cells.append(copy.deepcopy(known.pop(name)))
            if not name.startswith("check-"):
                cells[-1].source = text
        else:
            cells.append(v4.new_code_cell(text) if kind == "code" else v4.new_markdown_cell(text))
    cells += [copy.deepcopy(cell) for name, cell in known.items() if name.startswith("check-")]
    notebook = v4.new_notebook(cells=cells, metadata=copy.deepcopy(master.metadata))
    return notebook, "\n\n".join(filter(None, written))


def _cells(path: Path, lab: int) -> list[tuple[str, str, str]]:
    """Each cell's name, type and text."""
    try:
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise UnreadableNotebook("It is no file of at most 100 MiB. Clear its outputs.")
        content = json.loads(path.read_bytes())
        other = content.get("metadata", {}).get("fairbench", {}).get("lab", lab)
        cells = [
            (
                str(grade_id({"metadata": {}} | cell) or cell.get("id")),
                cell["cell_type"],
                "".join(cell["source"]).encode(errors="replace").decode(),
            )
            for cell in content["cells"]
        ]
    except OSError as error:
        raise UnreadableNotebook(f"It cannot be read: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UnreadableNotebook("It is no Jupyter notebook, or a damaged one.") from None
    if other != lab:
        raise UnreadableNotebook(f"It is lab {other}, not lab {lab}.")
    return cells
