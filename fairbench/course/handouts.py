"""Writing notebooks and student folders from a checkout's sources."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from fairbench import InputError
from fairbench.course import sources

_PACKAGED = ("fairbench", "widgets", "data", "notebooks", "pyproject.toml", "README.md", "LICENSE")
_LEFT_OUT = shutil.ignore_patterns("__pycache__", "node_modules", ".*")


def build(checkout: Path, solutions: Path | None = None) -> list[Path]:
    """Write the student versions into the checkout, or else the solutions into a folder."""
    make = sources.student if solutions is None else sources.solution
    folder = solutions or checkout / "notebooks/course"
    if solutions is not None and any(
        solutions.resolve().is_relative_to((checkout / part).resolve()) for part in _PACKAGED
    ):
        raise InputError(f"{solutions} goes into the students' wheel. Choose another folder.")
    ending = "-solution.ipynb" if solutions else ".ipynb"
    labs = _sources(checkout).values()
    texts = {folder / f"{lab.stem}{ending}": sources.as_text(make(lab)) for lab in labs}
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8", newline="\n")
    return list(texts)


def handout(lab: int, folder: Path, checkout: Path, wheel: Path | None = None) -> list[Path]:
    """Write a lab's student version and fairbench's wheel into a new or empty folder."""
    notebook = sources.installed(lab)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is no empty folder. Name a new one.")
    with tempfile.TemporaryDirectory() as scratch:
        if wheel is None:
            source, installed = _sources(checkout).get(lab), notebook.read_text("utf-8")
            if not source or sources.as_text(sources.student(source)) != installed:
                raise InputError(
                    f"The installed lab {lab} is not the one in {checkout / sources.SOURCES}. Run "
                    "`fairbench course build`, and install from this checkout."
                )
            wheel = _build_wheel(checkout, Path(scratch))
        _check_wheel(wheel, notebook)
        folder.mkdir(parents=True, exist_ok=True)
        return [Path(shutil.copyfile(path, folder / path.name)) for path in (notebook, wheel)]


def _sources(checkout: Path) -> dict[int, Path]:
    folder = checkout / sources.SOURCES
    names = sources.lab_names(folder, ".md")
    if not names:
        raise InputError(
            f"There are no labs in {folder}. Run this in a clone of fairbench, or name one with "
            "--checkout."
        )
    return {lab: folder / f"{name}.md" for lab, name in names.items()}


def _build_wheel(checkout: Path, scratch: Path) -> Path:
    """Build from a copy, which keeps out what an earlier build left in the checkout."""
    for part in _PACKAGED:
        if (checkout / part).is_dir():
            shutil.copytree(checkout / part, scratch / part, ignore=_LEFT_OUT)
        else:
            shutil.copyfile(checkout / part, scratch / part)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
    if done.returncode:
        raise InputError(
            "The wheel could not be built. Name a finished one with --wheel, or mend this:\n"
            + (done.stdout + done.stderr)[-1500:]
        )
    return next(scratch.glob("dist/*.whl"))


def _check_wheel(wheel: Path, notebook: Path) -> None:
    """Students must be checked by the same lab that they are graded by."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            same = archive.read(f"fairbench_notebooks/course/{notebook.name}")
    except (zipfile.BadZipFile, KeyError):
        same = b""
    if same != notebook.read_bytes() or not wheel.match("fairbench_workbench-*.whl"):
        raise InputError(
            f"{wheel} is no wheel of fairbench with this version of the lab. Leave out --wheel to "
            "build one."
        )
