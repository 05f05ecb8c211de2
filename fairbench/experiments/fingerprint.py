"""A digest of a function and all that it uses, the same in every process.

It errs on one side: what cannot be read raises `Opaque`, and what may matter is included.
"""

import copyreg
import dis
import functools
import hashlib
import importlib
import importlib.util
import re
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.result import library_versions

_PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...)})
_DYNAMIC = frozenset({"eval", "exec", "globals", "__import__", "import_module", "get_ipython"})
_REFLECTIVE = frozenset({"import_module", "__globals__", "f_globals", "__subclasses__"})
_EXPRESSIONS = frozenset({"query", "eval"})  # pandas' methods, whose text names a global as @name
# Python's own modules. Windows keeps the compiled ones in a folder beside the others.
_STANDARD = Path(dis.__file__).parent, Path(dis.__file__).parents[1] / "DLLs"
# What Python writes into a class by itself, some of it only once an instance is copied.
_BOOKKEEPING = re.compile(
    "_abc_impl|__(dict|weakref|module|doc|slotnames|firstlineno|orig_bases|annot.*|dataclass_.*)__"
)


class Opaque(Exception):
    """Something whose content cannot be read, so that a change in it would go unseen."""


class Fingerprints:
    """Digests of objects, taken before any of them runs.

    Attributes:
        sources: for each of the user's own modules that was met, the digest of its file.
    """

    def __init__(self) -> None:
        self.sources: dict[str, str] = {}
        self._roots: dict[int, tuple[Any, str]] = {}  # holding an object keeps its id its own
        self._known: dict[int, tuple[Any, str]] = {}
        self._scopes: dict[int, dict[str, Any]] = {}  # of the functions that evaluate expressions

    def of(self, *values: Any) -> str:
        """One digest of the values, of fairbench and of the packages that it computes with."""
        for value in values:
            if id(value) not in self._roots:
                # A digest from inside a cycle covers only part of it, so none outlives its root.
                self._known = {}
                try:
                    self._roots[id(value)] = value, self._digest(value)
                except Exception as error:
                    raise Opaque(str(error)) from error
        digests = [self._roots[id(value)][1] for value in values]
        return _sha(ascii([_installation(), *digests]).encode())

    def _digest(self, value: Any, depth: int = 0) -> str:
        if type(value) is str and "@" in value:
            names = dict.fromkeys(re.findall(r"@\s*(\w+)", value))
            meant = [own[name] for own in self._scopes.values() for name in names if name in own]
            return repr(value) + "".join(self._digest(item, depth + 1) for item in meant)
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, f"<cycle to {depth}>"
            if type(value) in (set, frozenset):
                parts = ["set", *sorted(self._digest(item, depth + 1) for item in value)]
            else:
                parts = [self._digest(part, depth + 1) for part in self._parts(value)]
            self._known[id(value)] = value, f"<{_sha(ascii(parts).encode())}>"
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        kind, torch = type(value), sys.modules.get("torch")
        if kind in (list, tuple):
            plain = set(map(type, value)) <= _PLAIN
            return [kind.__name__, "plain", repr(value)] if plain else [kind.__name__, 0, *value]
        if kind in (dict, types.MappingProxyType):
            return ["dict", list(value), list(value.values())]
        if torch is not None and isinstance(value, torch.Tensor):
            return ["tensor", str(value.device), value.numpy(force=True)]
        match value:
            case types.FunctionType():
                return self._function(value)
            case types.CodeType():
                shape = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
                names = value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
                body = value.co_code, value.co_exceptiontable, value.co_consts
                return ["code", *shape, value.co_flags, *names, *body]
            case types.ModuleType():
                if release := self._release(value.__name__):
                    return ["library", value.__name__, release]
                held = {k: v for k, v in sorted(vars(value).items()) if not k.startswith("__")}
                return ["module", self._source(value.__name__), held]
            case type():
                if release := self._release(value.__module__):
                    return ["class", value.__module__, value.__qualname__, release]
                held = {k: v for k, v in vars(value).items() if not _BOOKKEEPING.fullmatch(k)}
                source = self._source(value.__module__)
                return ["class", value.__name__, source, kind, value.__bases__, held]
            case types.MethodType():
                return ["method", value.__func__, value.__self__]
            case staticmethod() | classmethod():
                return [kind, value.__func__]
            case property():
                return [kind, value.fget, value.fset, value.fdel]
            case functools.cached_property():
                return [kind, value.func]
        return _table_parts(value) or _state(value, bool(self._release(kind.__module__)))

    def _function(self, function: types.FunctionType) -> list[Any]:
        code, scope = function.__code__, function.__globals__
        home = scope.get("__name__", "")
        bound = [function.__defaults__, function.__kwdefaults__]
        bound += [_content(cell) for cell in function.__closure__ or ()]
        if release := self._release(home):
            # One that a library made at run time, as a decorator does, may hold the user's values.
            made = [code, *bound] if "<" in code.co_qualname else []
            return ["function", home, code.co_qualname, release, *made]
        used: dict[str, Any] = {}
        names = list(_names(code, scope.get("__package__")))
        if {("global", "sys"), ("attribute", "modules")} <= set(names):
            raise Opaque(f"{function.__name__} uses sys.modules")
        for step, name in names:
            if name in (_REFLECTIVE if step == "attribute" else _DYNAMIC):
                raise Opaque(f"{function.__name__} uses {name}")
            if step == "attribute" and name in _EXPRESSIONS:
                self._scopes[id(scope)] = scope
            elif step == "global" and name in scope:
                used[name] = scope[name]
            elif step == "import":
                used[f"import {name}"] = _imported(name)
        name, source = function.__name__, self._source(home)
        return ["function", name, code, source, used, vars(function), *bound]

    def _release(self, module: str) -> str | None:
        """The version of an installed package or of Python's own. None for the user's code."""
        top = (module or "").partition(".")[0]
        if top == "fairbench" or top in sys.builtin_module_names:
            return top
        package = vars(sys.modules[top]) if top in sys.modules else {}
        file = package.get("__file__") or next(iter(package.get("__path__", ())), None)
        if top == "__main__" or file is None:
            return None
        if {"site-packages", "dist-packages"} & set(Path(file).parts):
            return str(package.get("__version__") or Path(file).stat().st_mtime_ns)
        return "python" if any(map(Path(file).is_relative_to, _STANDARD)) else None

    def _source(self, module: str) -> str | None:
        """Workers import a module from its file, which may be ahead of what is loaded here."""
        file = getattr(sys.modules.get(module), "__file__", None)
        if module != "__main__" and file and module not in self.sources:
            self.sources[module] = source_digest(file)
        return self.sources.get(module)


def source_digest(file: str) -> str:
    """The digest of a module's file."""
    return _sha(Path(file).read_bytes())


def _sha(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@functools.cache
def _installation() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return _sha(ascii([library_versions(), *(source_digest(str(file)) for file in files)]).encode())


def _content(cell: types.CellType) -> tuple[Any, ...]:
    try:
        return (cell.cell_contents,)
    except ValueError:  # not assigned yet
        return ()


def _names(code: types.CodeType, package: str | None) -> Iterator[tuple[str, str]]:
    """The globals, attributes and modules that code names, in its inner functions too."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for place, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield "global", step.argval
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield "attribute", step.argval
        elif step.opname == "IMPORT_NAME":
            level, members = steps[place - 2].argval, steps[place - 1].argval
            name = importlib.util.resolve_name("." * level + step.argval, package)
            yield from (("import", f"{name}.{member}") for member in members or ())
            yield from (("import", module) for module in (name, name.partition(".")[0]))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant, package)


def _imported(name: str) -> types.ModuleType | None:
    try:
        return importlib.import_module(name)
    except ImportError:  # a module's member, or an optional package
        return None


def _table_parts(value: Any) -> list[Any] | None:
    """Arrays and frames by their values, however these lie in memory."""
    kind = type(value)
    if kind in (np.ndarray, np.memmap):
        if value.dtype.names:
            return ["records", {name: value[name] for name in value.dtype.names}]
        cells = value.ravel().tolist() if value.dtype.kind in "OT" else _sha(value.tobytes())
        return ["array", str(value.dtype), value.shape, cells]
    if kind is pd.DataFrame:
        columns = [column.array for _, column in value.items()]
        return ["frame", value.index, value.columns, value.attrs, *columns]
    if kind is pd.Series:
        return ["series", value.index, value.name, value.attrs, value.array]
    if isinstance(value, pd.Categorical):
        return ["categorical", value.categories, value.codes, value.ordered]
    if isinstance(value, pd.api.extensions.ExtensionArray):
        own = isinstance(value, pd.arrays.NumpyExtensionArray)
        return ["column", repr(value.dtype), np.asarray(value, dtype=None if own else object)]
    return None


def _state(value: Any, installed: bool) -> list[Any]:
    """What pickle would keep of an object; of a library's, less the properties it has cached."""
    kind = type(value)
    reducer = copyreg.dispatch_table.get(kind)
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        # Pickled by name: a wrapper such as lru_cache's, or else something of its module's.
        module = sys.modules.get(getattr(value, "__module__", None) or "")
        return [kind, reduced, getattr(value, "__wrapped__", module)]
    build, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if type(state) is dict:
        cached = functools.cached_property if installed else ()
        names = [name for name in state if not isinstance(getattr(kind, str(name), 0), cached)]
        state = {name: state[name] for name in sorted(names, key=str)}
    return [kind, build, arguments, state, list(items or ()), list(pairs or ())]
