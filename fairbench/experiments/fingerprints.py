"""Fingerprints of a comparison's model and methods, so that an edited one is run again.

`digest` leaves out a function's globals and helpers, and every method of an object but `__call__`.
Those are what a researcher edits between two runs.
"""

import dis
import functools
import inspect
import sys
from contextlib import suppress
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from fairbench.experiments.digests import digest
from fairbench.experiments.workers import INSTALLED
from fairbench.models.adapter import Model
from fairbench.models.confirmation import spread
from fairbench.tables.dataset import Dataset

_ASKED = 256  # rows of the table, and as many uniform draws
_EMPTY = CellType()  # a variable of a closure that has no value yet
_WRAPPED = ("func", "__func__", "__self__", "__wrapped__", "fget")


def of_answers(model: Model, data: Dataset) -> str:
    """A digest of what the model answers for fixed inputs, wherever it takes that from."""
    drawn = data.space.decode(data.space.sample(_ASKED, np.random.default_rng(0)))
    rows = data.features.take(spread(len(data), _ASKED))
    parts = []
    for inputs in (rows, drawn[data.space.allows(drawn)]):
        if len(inputs):
            answer = model.answer(inputs)
            for values in (answer.labels, np.asarray(answer.scores).ravel()):
                # Sums that threads make in another order differ in their last digits.
                rounded = values.astype(np.float32) if values.dtype.kind == "f" else values
                parts.append(pd.Series(rounded).astype(str).tolist())
    return digest(parts)


def of_code(called: Any) -> str:
    """A digest of the user's code that a call can reach, and of the constants that it names."""
    parts, waiting = [], [called]
    seen: dict[int, Any] = {}  # it holds the values, so that no id is used twice
    while waiting:
        value = waiting.pop()
        if value is None or isinstance(value, int | float | str | bytes | np.number):
            parts.append(repr(value))
        elif id(value) not in seen:
            seen[id(value)] = value
            waiting += _members(value)
    return digest(parts)


def _members(value: Any) -> list[Any]:
    """What a value leads to. Of an object that is its code, and not its state."""
    match value:
        case tuple():
            return list(value)
        case frozenset():
            return sorted(map(repr, value))
        case CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case FunctionType() if _is_users(value.__module__):
            named = {name: value.__globals__.get(name) for name in _globals(value.__code__)}
            # By convention PARAMS holds settings, where `calls` or `cache` holds a run's state.
            held = [_frozen(v) if name.isupper() else v for name, v in named.items()]
            held += [cell.cell_contents for cell in value.__closure__ or () if cell != _EMPTY]
            return [value.__code__, value.__defaults__, _frozen(value.__kwdefaults__), *held]
        case functools.partial():
            return [value.func, value.args, *value.keywords.values()]
        case type():
            classes = [kind for kind in value.__mro__ if _is_users(kind.__module__)]
            members = (member for kind in classes for member in vars(kind).items())
            return [v for name, v in members if callable(v) or not name.startswith("__")]
        case ModuleType():
            if _is_users(value.__name__):
                with suppress(OSError, TypeError):  # it has no source
                    return [inspect.getsource(value), *_code_in(value)]
            return []
    wrapped = []
    for name in _WRAPPED:
        # Not through `__getattr__`, with which a table has its columns and a mock has anything.
        if inspect.getattr_static(value, name, None) is not None:
            wrapped.append(getattr(value, name, None))
    return [type(value), *wrapped, *_code_in(value)]


def _code_in(holder: Any) -> list[Any]:
    """The attributes that are code, such as a setting that is a function, or a module's imports."""
    kinds = (FunctionType, MethodType, functools.partial, type, ModuleType)
    attributes = vars(holder).values() if type(holder).__dictoffset__ else ()
    return [value for value in attributes if isinstance(value, kinds)]


def _frozen(value: Any, depth: int = 6) -> Any:
    """Dicts and lists as tuples, whose contents count. One may hold itself, hence the depth."""
    if depth and isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else value
        return tuple(_frozen(item, depth - 1) for item in items)
    return value


def _globals(code: CodeType) -> list[str]:
    """The global names that the code reads, and does not assign as it would a counter."""
    steps = list(dis.get_instructions(code))
    assigned = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
    names = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
    names += [n for inner in code.co_consts if isinstance(inner, CodeType) for n in _globals(inner)]
    return [name for name in names if name not in assigned]


def _is_users(module: str) -> bool:
    """Whether a module is neither installed nor ours. A notebook's has no file."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    library = str(module).partition(".")[0] in {"fairbench", *sys.stdlib_module_names}
    packaged = {"site-packages", "dist-packages"}.intersection(Path(file).parts)
    return not (library or packaged or file.startswith(INSTALLED))
