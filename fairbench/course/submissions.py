"""Reading a student's notebook: into a form that nbgrader takes, and for what they wrote."""

import copy
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from nbformat import NotebookNode, v4

from fairbench.course.sources import UNANSWERED, grade_id

_MAX_BYTES = 100 * 2**20
_GIVEN = re.compile(r"cell-\d+")  # the ids of a lab's own cells, in every release
_QUESTION = re.compile(r"^#+ .*Written question", re.MULTILINE)


class Submission(NamedTuple):
    """A student's work on a lab."""

    notebook: NotebookNode
    written: str
    passed: set[str]  # the checks that the student saw pass, by the outputs saved in the file


class UnreadableNotebook(Exception):
    """A file is not a notebook of this lab."""


class _Cell(NamedTuple):
    name: str
    kind: str
    text: str
    passed: bool


def read(path: Path, master: NotebookNode) -> Submission:
    """The student's cells under the lab's metadata, and the written answer.

    Only the cells' text is taken over, since an editor may drop, repeat or add metadata. Every
    check is there once, as it was handed out: one that the student lost comes last.
    """
    known = {cell.id: cell for cell in master.cells if grade_id(cell)}
    given = _cells(path, master)
    if not any(cell.name in known for cell in given) and not _has_code_of(master, given):
        raise UnreadableNotebook(f"It holds nothing of lab {master.metadata.fairbench.lab}.")
    last = {cell.name: position for position, cell in enumerate(given)}
    cells = []
    for position, (name, kind, text, _) in enumerate(given):
        added = v4.new_code_cell(text) if kind == "code" else v4.new_markdown_cell(text)
        if name not in known or last[name] != position or kind != known[name].cell_type:
            cells.append(added)
            continue
        cell = copy.deepcopy(known.pop(name))
        if not name.startswith("check-"):
            cell.source = text
        elif text.strip() != cell.source:  # the answer may have been typed or merged into it
            cells.append(added)
        cells.append(cell)
    cells += [copy.deepcopy(cell) for name, cell in known.items() if name.startswith("check-")]
    notebook = v4.new_notebook(cells=cells, metadata=copy.deepcopy(master.metadata))
    passed = {cell.name.removeprefix("check-") for cell in given if cell.passed}
    return Submission(notebook, _written(given, master), passed)


def _has_code_of(master: NotebookNode, given: list[_Cell]) -> bool:
    """Whether the cells call one of the lab's checks, or define two of its exercises."""
    code = "\n".join(cell.text for cell in given)
    answers = "\n".join(cell.source for cell in master.cells if cell.id.startswith("answer-"))
    defined = [name in code for name in re.findall(r"^def \w+\(", answers, re.MULTILINE)]
    return f"lab{master.metadata.fairbench.lab}.check_" in code or sum(defined) >= 2


def _written(given: list[_Cell], master: NotebookNode) -> str:
    """All that the student added from the question on, then the text cells added before it."""
    handed_out = {line.strip() for cell in master.cells for line in cell.source.splitlines()} - {""}
    answer, elsewhere, is_asked = [], [], False
    for number, (name, kind, text, _) in enumerate(given, 1):
        is_asked = is_asked or name.startswith("written-") or bool(_QUESTION.search(text))
        lines = text.replace(UNANSWERED, "").splitlines()
        if not name.startswith("written-"):
            lines = [line for line in lines if line.strip() not in handed_out]
        added = "\n".join(lines).strip()
        if added and is_asked and not name.startswith(("answer-", "check-")):
            answer.append(added)
        elif added and kind != "code" and not _GIVEN.fullmatch(name):
            elsewhere.append(f"[Cell {number}, before the question] {added}")
    return "\n\n".join([*dict.fromkeys(answer), *elsewhere])


def _cells(path: Path, master: NotebookNode) -> list[_Cell]:
    lab = master.metadata.fairbench.lab
    checks = {cell.source: cell.id for cell in master.cells if cell.id.startswith("check-")}

    def parsed(cell: dict[str, Any]) -> _Cell:
        text = "".join(cell["source"]).encode(errors="replace").decode()
        name = checks.get(text.strip()) or grade_id({"metadata": {}} | cell) or cell.get("id")
        printed = "".join("".join(out.get("text", "")) for out in cell.get("outputs") or [])
        return _Cell(str(name), cell["cell_type"], text, "\nPassed. " in f"\n{printed}")

    try:
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise UnreadableNotebook("It is no file of at most 100 MiB. Clear its outputs.")
        if path.suffix.lower() == ".zip":
            raise UnreadableNotebook("It is an archive. Unpack it into a folder of this name.")
        content = json.loads(path.read_bytes())
        other = content.get("metadata", {}).get("fairbench", {}).get("lab", lab)
        cells = [parsed(cell) for cell in content["cells"]]
    except OSError as error:
        raise UnreadableNotebook(f"It cannot be read: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UnreadableNotebook("It is no Jupyter notebook, or a damaged one.") from None
    if other != lab:
        raise UnreadableNotebook(f"It is lab {other}, not lab {lab}.")
    return cells
