"""A lab's Markdown source as notebooks: the solution, and nbgrader's student version of it.

What follows the three backticks that open a block says which cell it becomes:

    python                          A cell that is given.
    python illustration             A given cell that only draws or compares. No mark may depend on
                                    it, and most tests leave it out.
    python answer=NAME              An exercise. What stands between ### BEGIN SOLUTION and
                                    ### END SOLUTION is taken out.
    python check=NAME points=N      A locked check, which earns its points unless it raises.
    markdown written=NAME points=N  The written answer.

The line <!-- setup --> stands for docs/course/setup.md. Sources are not installed. A check may use
only variables that the labs of earlier releases define too.
"""

import re
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode, v4
from nbgrader.preprocessors import (
    CheckCellMetadata,
    ClearSolutions,
    ComputeChecksums,
    LockCells,
)

from fairbench import InputError
from fairbench.resources import notebook_path

SOURCES = Path("docs/course")
UNANSWERED = "*Double-click here and write your answer.*"

_SETUP = "<!-- setup -->"
_ILLUSTRATION = " illustration"
_FENCE = re.compile(r"^```(python|markdown)(.*)\n((?s:.*?))\n```$", re.MULTILINE)
_ROLE = re.compile(r" (answer)=(\w+)| (check|written)=(\w+) points=(\d+)")
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def lab_names(folder: Path, suffix: str) -> dict[int, str]:
    """The labs in a folder, by number: {1: "01-groups", ...}."""
    return {int(path.name[:2]): path.stem for path in sorted(folder.glob(f"[0-9][0-9]-*{suffix}"))}


def installed(lab: int) -> Path:
    """The student version of a lab that this installation has."""
    folder = notebook_path("course")
    names = lab_names(folder, ".ipynb")
    if lab not in names:
        raise InputError(f"There is no lab {lab}. Choose from {', '.join(map(str, names))}.")
    return folder / f"{names[lab]}.ipynb"


def solution(source: Path, *, illustrations: bool = True) -> NotebookNode:
    """The notebook of a source, with its solutions and nbgrader's marks on the cells.

    Without `illustrations`, it lacks the cells that only draw or compare, and runs quickly.
    """
    text = source.read_text(encoding="utf-8")
    text = text.replace(_SETUP, source.with_name("setup.md").read_text(encoding="utf-8"))
    cells: list[NotebookNode] = []
    end = 0
    for fence in _FENCE.finditer(text):
        cells += _prose(text[end : fence.start()])
        if illustrations or fence[2] != _ILLUSTRATION:
            cells.append(_cell(source, *fence.groups()))
        end = fence.end()
    cells += _prose(text[end:])
    for position, cell in enumerate(cells):
        cell.id = grade_id(cell) or f"cell-{position}"
    if len({cell.id for cell in cells}) < len(cells):
        raise InputError(f"{source} uses a cell's name twice. Rename one of them.")
    metadata = {"kernelspec": _KERNEL, "fairbench": {"lab": int(source.name[:2])}}
    notebook: NotebookNode = v4.new_notebook(cells=cells, metadata=metadata)
    return notebook


def student(source: Path) -> NotebookNode:
    """The notebook of a source with the solutions taken out, and the checks locked."""
    notebook = solution(source)
    steps = LockCells(), ClearSolutions(text_stub=UNANSWERED), ComputeChecksums()
    try:
        for step in (*steps, CheckCellMetadata()):
            notebook, _ = step.preprocess(notebook, {})
    except RuntimeError as error:
        raise InputError(
            f"{source}: {error}. A solution stands between ### BEGIN SOLUTION and ### END "
            "SOLUTION, in a cell that is marked answer=NAME."
        ) from None
    return notebook


def as_text(notebook: NotebookNode) -> str:
    """A notebook as its file holds it."""
    return str(nbformat.writes(notebook)) + "\n"


def grade_id(cell: Any) -> str | None:
    """The name that nbgrader knows a cell by."""
    name: str | None = cell["metadata"].get("nbgrader", {}).get("grade_id")
    return name


def _prose(text: str) -> list[NotebookNode]:
    """A cell for each section."""
    sections = (part.strip() for part in re.split(r"^(?=##+ )", text, flags=re.MULTILINE))
    return [v4.new_markdown_cell(section) for section in sections if section]


def _cell(source: Path, language: str, role: str, body: str) -> NotebookNode:
    new: Any = v4.new_code_cell if language == "python" else v4.new_markdown_cell
    cell: NotebookNode = new(body)
    if role in ("", _ILLUSTRATION) and language == "python":
        return cell
    match = _ROLE.fullmatch(role)
    if match is None or (language == "markdown") != (match[3] == "written"):
        raise InputError(
            f"{source} has a block that begins ```{language}{role}. Write ```python, "
            "```python illustration, ```python answer=NAME, ```python check=NAME points=N or "
            "```markdown written=NAME points=N."
        )
    kind, name = match[1] or match[3], match[2] or match[4]
    cell.metadata["nbgrader"] = {
        "schema_version": 3,
        "grade_id": f"{kind}-{name}",
        "solution": kind != "check",
        "grade": kind != "answer",
        "locked": kind == "check",
        "task": False,
    } | ({"points": int(match[5])} if match[5] else {})
    return cell
