"""Digests that tell one sweep, and one cell, from another, in any process.

A value counts by what pickle would keep of it. A function counts by its source text and by the
values bound to it: its defaults, its closure and the arguments of a `partial`. The globals that it
names and the files that it reads do not count, so equal digests do not prove equal results.
"""

import ast
import functools
import hashlib
import inspect
import pickle
import sys
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

_PLAIN = frozenset({type(None), bool, int, float, str, bytes, tuple, list, dict})


def digest(value: Any, *, needs_source: bool = False) -> str:
    """The SHA-256 of a value. One that pickle refuses raises pickle's error.

    Args:
        needs_source: refuse a function whose source cannot be read. Otherwise its name stands in
            for the source, unless it is a lambda.
    """
    sha = hashlib.sha256()
    _Describer(SimpleNamespace(write=sha.update), needs_source).dump(value)
    return sha.hexdigest()


class _Describer(pickle.Pickler):
    """A pickler that describes what pickle would only name, or write differently next time."""

    def __init__(self, file: Any, needs_source: bool) -> None:
        super().__init__(file, protocol=4)
        self.fast = True  # no memo, with which equal values would differ by what they share
        self._needs_source = needs_source
        self._functions: list[FunctionType] = []

    def persistent_id(self, value: Any) -> Any:
        """What to write in place of a value, or None to pickle it as it is."""
        kind, torch = type(value), sys.modules.get("torch")
        if kind in _PLAIN:
            return None
        if kind in (set, frozenset):
            return kind, sorted(digest(item, needs_source=self._needs_source) for item in value)
        if torch is not None and isinstance(value, torch.Tensor):
            return kind, str(value.device), value.numpy(force=True)
        match value:
            case FunctionType():
                return self._function(value)
            case MethodType():
                return "method", value.__func__, value.__self__
            case ModuleType():
                return "module", value.__name__
            case type():
                call = inspect.getattr_static(value, "__call__", None)
                return value.__module__, value.__qualname__, inspect.isfunction(call) and call
            case _ if hasattr(kind, "cache_info"):  # made by functools.cache
                return "cached", value.__wrapped__
            case _ if kind.__module__.startswith("fairbench."):
                return _without_caches(value)
        return None

    def _function(self, function: FunctionType) -> Any:
        if function in self._functions:  # which also ends a recursion
            return "function", self._functions.index(function)
        self._functions.append(function)
        if getattr(sys.modules.get(function.__module__), function.__name__, None) is function:
            # Its decorators stand in its source.
            while inspect.isfunction(wrapped := getattr(function, "__wrapped__", None)):
                function = wrapped
        try:
            source = _source(function.__code__)
        except (OSError, SyntaxError):
            if self._needs_source or function.__name__ == "<lambda>":
                raise OSError(f"the source of {function.__name__} cannot be read") from None
            source = ""
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        bound = function.__defaults__, function.__kwdefaults__, closure
        return function.__module__, function.__qualname__, source, bound


def _without_caches(value: Any) -> Any:
    """A table, say, is the same table after it has computed its `hash`."""
    state = getattr(value, "__dict__", None)
    if not state or isinstance(value, str | tuple | list | dict):
        return None
    cached = functools.cached_property
    names = [name for name in state if not isinstance(getattr(type(value), name, None), cached)]
    return type(value), {name: state[name] for name in sorted(names)}


def _source(code: CodeType) -> str:
    if code.co_name != "<lambda>":
        return inspect.getsource(code)
    # For a lambda, `getsource` gives its first line: too much of the call, too little of the body.
    nodes = ast.walk(ast.parse("".join(inspect.findsource(code)[0])))
    on_line = [n for n in nodes if isinstance(n, ast.Lambda) and n.lineno == code.co_firstlineno]
    if not on_line:
        raise OSError
    columns = [place[2:] for place in code.co_positions()] if len(on_line) > 1 else []
    return repr([*map(ast.unparse, on_line), columns])
