"""Estimators inside estimators: a Pipeline's steps, a search's best model, a wrapper's own."""

import types
from collections.abc import Iterator
from typing import Any

LIBRARIES = {"sklearn", "fairbench", "xgboost", "lightgbm", "numpy", "pandas", "scipy", "builtins"}


def package_of(part: Any) -> str:
    """The package that defines a function, a class, or an object's class."""
    if isinstance(part, types.FunctionType):  # whatever name functools.wraps has given it
        module = part.__globals__.get("__name__", "")
    else:
        module = (part if isinstance(part, type) else type(part)).__module__
    return str(module).partition(".")[0]


def parts_of(part: Any) -> Iterator[Any]:
    """A model, and the estimators and functions that its library parts were built from."""
    if isinstance(part, list | tuple):
        for each in part:
            yield from parts_of(each)
    elif isinstance(part, types.MethodType):
        yield from parts_of(part.__self__)
    elif callable(part) or hasattr(part, "predict") or hasattr(part, "transform"):
        yield part
        if package_of(part) in LIBRARIES and not isinstance(part, type):
            for name, value in getattr(part, "__dict__", {}).items():
                # What was learned has an underscore, and is made of the same parts.
                if name.strip("_") == name and not isinstance(value, str | int | float | None):
                    yield from parts_of(value)


def first_reader(part: Any) -> Any:
    """The outermost part that knows the columns that it was fitted on; else `part`.

    A Pipeline does not know them if its first step is "passthrough", nor a wrapper that was given
    a fitted model.
    """
    if hasattr(part, "n_features_in_") or package_of(part) != "sklearn":
        return part
    steps = [step for _, step in getattr(part, "steps", ()) if step not in (None, "passthrough")]
    sides = [side for _, side in getattr(part, "transformer_list", ())]
    names = ("best_estimator_", "estimator_", "estimator")
    wrapped = [getattr(part, name) for name in names if hasattr(part, name)]
    found = map(first_reader, steps[:1] or sides or wrapped[:1])
    return next((inner for inner in found if hasattr(inner, "n_features_in_")), part)
