"""Which of the files in a folder belong to which student."""

import difflib
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fairbench import InputError

# What systems and editors leave behind, and the rest of the student's folder as handed out.
_LITTER = re.compile(
    r"\..*|~\$.*|.*~|__MACOSX|__pycache__|\$RECYCLE\.BIN|desktop\.ini|(eh)?thumbs\.db|Icon\r"
    r"|site-packages|fairbench_workbench-.*\.whl",
    re.IGNORECASE,
)
_NOTEBOOK = re.compile(r"(\.ipynb)+(\.txt|\.json)?$", re.IGNORECASE)  # as browsers save them
_COPY = re.compile(r"( ?\(\d+\)|( - |[ -])copy ?\d*)+$", re.IGNORECASE)


class Student(NamedTuple):
    """A student's name, all that they handed in, and any doubt about who they are."""

    name: str
    files: list[Path]
    doubt: str = ""


def students(folder: Path, roster: Iterable[str] = ()) -> list[Student]:
    """One for each NAME.ipynb or subfolder NAME, in any spelling, then the rest of the roster."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Name the one that holds the submissions.")
    paths = [path for path in sorted(folder.iterdir()) if not _LITTER.fullmatch(path.name)]
    if not paths:
        raise InputError(f"{folder} is empty. Put a NAME.ipynb or a folder NAME there for each.")
    listed = list(dict.fromkeys(unicodedata.normalize("NFC", name) for name in roster))
    names = {path: _name(path) for path in paths}
    known = {_key(name): name for name in reversed(listed)}
    for name in sorted(names.values(), key=len):  # an original comes before its copies
        known.setdefault(_key(name), known.get(_key(_COPY.sub("", name)), name))
    files: dict[str, list[Path]] = {}
    for path, name in names.items():
        owner = name if name in listed else known[_key(name)]
        files.setdefault(owner, []).extend(_files(path) if path.is_dir() else [path])

    absent = [name for name in listed if name not in files]
    unlisted = [name for name in files if listed and name not in listed]
    doubts = {name: f"Not on the roster. {_guess(name, absent)}".strip() for name in unlisted}
    present = [Student(name, work, doubts.get(name, "")) for name, work in files.items()]
    return present + [Student(name, [], _guess(name, unlisted)) for name in absent]


def is_notebook(path: Path) -> bool:
    """Whether a file is named as a notebook is."""
    return bool(_NOTEBOOK.search(path.name))


def _name(path: Path) -> str:
    stem = _NOTEBOOK.sub("", path.name) if is_notebook(path) else path.stem
    return unicodedata.normalize("NFC", path.name if path.is_dir() else stem)


def _key(name: str) -> str:
    """What all spellings of a name share."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _files(folder: Path) -> list[Path]:
    paths: list[Path] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not _LITTER.fullmatch(name)]
        paths += [Path(parent, name) for name in files if not _LITTER.fullmatch(name)]
    return sorted(paths)


def _guess(name: str, others: list[str]) -> str:
    """A question about the others who may be this student. Only a person can tell."""

    def words(text: str) -> list[str]:
        plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", _key(text)))
        return sorted(re.findall(r"\w+", plain))

    def is_like(other: str) -> bool:
        few, many = sorted((words(name), words(other)), key=len)
        likeness = difflib.SequenceMatcher(None, "".join(few), "".join(many)).ratio()
        return set(few) <= set(many) or likeness >= 0.8

    alike = [repr(other) for other in others if is_like(other)]
    return f"Is this {' or '.join(alike[:3])}?" if alike else ""
