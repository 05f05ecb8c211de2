"""What a report needs to identify its table and its model: files, hashes and libraries."""

import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from fairbench.core.paths import file_record
from fairbench.core.result import library_versions
from fairbench.core.wording import series
from fairbench.models.adapter import Model
from fairbench.models.estimators import held_by, package_of, parts_of
from fairbench.tables.dataset import Dataset

_ALWAYS = ("python", "fairbench-workbench", "numpy", "pandas", "scipy")
_NO_LIBRARY = {*_ALWAYS, "fairbench", "__main__", *sys.stdlib_module_names}
_DISTRIBUTIONS = {"sklearn": "scikit-learn", "imblearn": "imbalanced-learn"}

# By the model's id. An attribute on the model would be saved and copied with it.
_files: dict[int, dict[str, str]] = {}


def loaded_from(path: Path, model: Any) -> Any:
    """The model, whose file is remembered for as long as it lives."""
    with suppress(TypeError):  # it takes no weak reference, as a dict of weights does not
        weakref.finalize(model, _files.pop, id(model), None)
        _files[id(model)] = file_record(path)
    return model


def provenance(model: Model | None, data: Dataset) -> dict[str, Any]:
    """For a result's settings: `table_file` and `model_file` where known, and `libraries`."""
    files = {"table_file": data.file, "model_file": model and _files.get(id(model.model))}
    known = {name: dict(file) for name, file in files.items() if file}
    return known | {"libraries": libraries_of(model.model) if model else {}}


def versions_of(settings: Mapping[str, Any]) -> dict[str, str]:
    """The versions that a result with this `provenance` depends on."""
    return {name: library_versions()[name] for name in _ALWAYS} | dict(settings["libraries"])


def provenance_facts(settings: Mapping[str, Any], of: str | None = None) -> list[tuple[str, str]]:
    """A `provenance` as the items of a `Facts` block; or only those `of` "model" or "table"."""
    facts = []
    for kind in [of] if of else ["model", "table"]:
        if file := settings.get(f"{kind}_file"):
            changed = "" if "sha256" in file else ", edited in memory before use"
            facts.append((f"{kind.capitalize()} file", file["name"] + changed))
            facts += [] if changed else [("SHA-256", file["sha256"])]
        if kind == "model" and (libraries := settings.get("libraries")):
            facts.append(("Run with", series(map(" ".join, libraries.items()))))
    return facts


def libraries_of(model: Any) -> dict[str, str]:
    """The versions of the libraries that a model is built from, or that a function refers to.

    >>> from sklearn.svm import SVC
    >>> svm = SVC()
    >>> list(libraries_of(svm)), libraries_of(lambda rows: rows["age"] > 30)
    (['scikit-learn'], {})
    """
    held = [inner for part in parts_of(model) for inner in (part, *_held_parts(part))]
    packages = {package for part in held for package in _packages(part)} - _NO_LIBRARY
    versions = {name: getattr(sys.modules.get(name), "__version__", "") for name in packages}
    return {_DISTRIBUTIONS.get(name, name): str(v) for name, v in sorted(versions.items()) if v}


def _held_parts(part: Any) -> Iterator[Any]:
    """The modules that a function or an object holds, and the parts of any models it holds."""
    for value in held_by(part):
        if isinstance(value, ModuleType):
            yield value
        elif not isinstance(value, list | tuple | dict):  # which may be as long as a table
            yield from parts_of(value)


def _packages(part: Any) -> set[str]:
    if isinstance(part, ModuleType):
        return {part.__name__.partition(".")[0]}
    return {package_of(part), *map(package_of, type(part).__mro__)}
