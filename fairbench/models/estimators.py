"""Looking at an estimator: whose code it runs, and which estimators it is built from."""

import inspect
import types
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

ESTIMATOR_LIBRARIES = {"sklearn", "fairbench", "xgboost", "lightgbm"}
_LIBRARIES = ESTIMATOR_LIBRARIES | {"numpy", "pandas", "scipy", "builtins"}
_ANSWERING = ("predict", "predict_proba", "decision_function", "transform")


def package_of(part: Any) -> str:
    """The package that defines a function, a class, or an object's class."""
    if isinstance(part, types.FunctionType):  # whatever name functools.wraps has given it
        module = part.__globals__.get("__name__", "")
    else:
        module = (part if isinstance(part, type) else type(part)).__module__
    return str(module).partition(".")[0]


def derives_from(model: Any, package: str, name: str) -> bool:
    """`isinstance`, for a class of a package that need not be installed."""
    return any((package_of(kind), kind.__name__) == (package, name) for kind in type(model).__mro__)


def method_owner(owner: Any, name: str) -> str:
    """Whose implementation a method is, as package:Class.method; empty for an instance's own."""
    # Not by the method's own name, which a wrapper copies with functools.wraps or by delegating.
    if name not in getattr(owner, "__dict__", ()):
        for defining in type(owner).__mro__:
            if name in vars(defining):
                return f"{package_of(defining)}:{defining.__name__}.{name}"
    return ""


def is_patched(part: Any) -> bool:
    """Whether a method by which an estimator answers was replaced on that one object."""
    return any(name in getattr(part, "__dict__", ()) for name in _ANSWERING)


def is_regressor(model: Any) -> bool:
    """Whether it is a regressor by scikit-learn's rules, or a Pipeline that ends in one."""
    while derives_from(model, "sklearn", "Pipeline"):
        model = model[-1]
    if not derives_from(model, "sklearn", "BaseEstimator"):
        return False
    from sklearn import base

    return bool(base.is_regressor(model))


def mark_trained(classifier: Any) -> Any:
    """Mark a classifier as fairbench's. It stays a plain estimator, which opens anywhere."""
    classifier.trained_by_fairbench = True
    return classifier


def is_logistic(estimator: Any) -> bool:
    """Whether a two-class estimator's probability is the logistic function of its decision."""
    if not method_owner(estimator, "predict_proba").startswith("sklearn:"):
        return False
    logistic = type(estimator).__name__.startswith("LogisticRegression")
    logistic &= getattr(estimator, "multi_class", None) != "multinomial"  # a softmax of two
    return logistic or getattr(estimator, "loss", None) == "log_loss"


def is_multilabel_network(estimator: Any) -> bool:
    """Whether it is an `MLPClassifier` with a yes or no for each of several labels."""
    several = getattr(estimator, "n_outputs_", 1) > 1
    return several and getattr(estimator, "out_activation_", "") == "logistic"


def is_deterministic(model: Any) -> bool:
    """Whether a model and all its parts are library code that answers the same each time."""
    return all(map(_goes_row_by_row, parts_of(model)))


def _goes_row_by_row(part: Any) -> bool:
    # A library's function may well look at the whole batch, as `scipy.stats.zscore` does.
    function = getattr(part, "func", None) if type(part).__name__ == "FunctionTransformer" else None
    if function is not None and not isinstance(function, np.ufunc):
        return package_of(function) == "fairbench"
    samples = type(part).__name__ == "DummyClassifier" or getattr(part, "sample_posterior", False)
    return package_of(part) in _LIBRARIES and not samples


def parts_of(part: Any) -> Iterator[Any]:
    """A model, and the estimators and functions that its library parts were built from."""
    if isinstance(part, list | tuple | dict):
        for each in part.values() if isinstance(part, dict) else part:
            yield from parts_of(each)
    elif isinstance(part, types.MethodType):
        yield from parts_of(part.__self__)
    elif callable(part) or hasattr(part, "predict") or hasattr(part, "transform"):
        yield part
        if package_of(part) in _LIBRARIES and not isinstance(part, type):
            for name, value in getattr(part, "__dict__", {}).items():
                # What was learned has an underscore, and is made of the same parts.
                if name.strip("_") == name and not isinstance(value, str | int | float | None):
                    yield from parts_of(value)


def held_by(model: Any) -> list[Any]:
    """The objects that a function refers to, or that an object has as its attributes."""
    model = model.__self__ if isinstance(model, types.MethodType) else model
    values = [] if isinstance(model, type) else list(getattr(model, "__dict__", {}).values())
    if isinstance(model, partial):
        values = [*held_by(model.func), *model.args, *model.keywords.values()]
    elif inspect.isfunction(model) and package_of(model) != "fairbench":
        with suppress(ValueError):  # a variable that is not assigned yet
            names = inspect.getclosurevars(model)
            values = [*names.nonlocals.values(), *names.globals.values()]
        values += model.__defaults__ or ()
    return [each.__self__ if isinstance(each, types.MethodType) else each for each in values]


def column_keeper(part: Any) -> Any:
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
    found = map(column_keeper, steps[:1] or sides or wrapped[:1])
    return next((inner for inner in found if hasattr(inner, "n_features_in_")), part)
