"""What a call gave, as figures and wording by path, without what depends on the clock."""

import difflib
import hashlib
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

import fairbench as fb

# Members, keys and columns, by name.
_TIMED = re.compile(r"(?<!max_)second|^(DSS|total_time|saved|versions)$")
_PROSE = re.compile(r"headline|notes|caveat|reasons?|error|repr|title|warnings")
_UNLISTED = ("ratio", "worse", "formulas")  # members that `to_dict` may leave out

_DURATION = re.compile(r"\d[\d,.]*(?= ?(ms|s|seconds?|min|minutes?|(a|per) second)\b)")
_WHOLE, _HEAD = 24, 3  # a list that is too long to keep whole becomes a digest and its head
_SHOWN = 6  # differences for each pin


@dataclass
class Snapshot:
    figures: dict[str, str] = field(default_factory=dict)
    wording: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, call: Callable[[], object]) -> Self:
        snapshot = cls()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            snapshot.add("", call())
        snapshot.put("", "warnings", [str(w.message) for w in caught if w.category is UserWarning])
        return snapshot

    def put(self, path: str, name: Any, value: Any) -> None:
        """Add a named value, as what its name says that it is."""
        path = f"{path}.{name}"
        time_left = name == "max_seconds" and isinstance(value, float)  # as passed on to a part
        if time_left or _TIMED.search(str(name)):
            return
        if _PROSE.fullmatch(str(name)):
            self.wording[path] = _DURATION.sub("#", _prose(value))
        elif name == "history":  # where the earlier rows fall depends on the batches' timing
            self.add(
                path, value[-1:] if isinstance(value, list) else value[-1:].reset_index(drop=True)
            )
        else:
            self.add(path, value)

    def add(self, path: str, value: Any) -> None:
        if isinstance(value, fb.InputError):
            self.figures[path] = "InputError"
            self.put(path, "error", str(value))
        elif isinstance(value, fb.ssat.Formula):
            self.add(path, value.to_sdimacs().splitlines())
        elif hasattr(type(value), "headline"):
            self.add(path, members(value))
        elif isinstance(value, pd.DataFrame):
            self.add(f"{path}:columns", value.columns)
            self.add(f"{path}:index", value.index)
            for name, column in value.items():
                self.put(path, name, column.array)
        elif isinstance(value, pd.Series):
            self.add(path, value.to_frame())
        elif isinstance(value, np.ndarray | pd.Index | pd.api.extensions.ExtensionArray):
            self.figures[f"{path}:type"] = f"{value.dtype} {getattr(value, 'names', value.shape)}"
            self.add(path, (value.ravel() if isinstance(value, np.ndarray) else value).tolist())
        elif isinstance(value, Mapping):
            self.figures[f"{path}:keys"] = ", ".join(sorted(map(str, value)))
            for name, item in value.items():
                self.put(path, name, item)
        elif isinstance(value, list | tuple):
            self.figures[f"{path}:length"] = str(len(value))
            if len(value) > _WHOLE:
                plain = set(map(type, value)) <= {bool, int, float, str}
                text = repr(list(map(repr if plain else _exact, value)))
                self.figures[f"{path}:digest"] = hashlib.sha256(text.encode()).hexdigest()[:16]
            for place, item in enumerate(value[: _HEAD if len(value) > _WHOLE else None]):
                self.add(f"{path}[{place}]", item)
        else:
            self.figures[path] = _exact(value)

    def changed_since(self, then: Self) -> list[str]:
        """The first few figures that differ, each with both values."""
        lines = [f"{p}: {a:.200} -> {b:.200}" for p, a, b in _unequal(then.figures, self.figures)]
        return lines[:_SHOWN] + [f"and {len(lines) - _SHOWN} more"] * (len(lines) > _SHOWN)

    def reworded_since(self, then: Self) -> list[str]:
        """Each distinct change of words, once."""
        changes: dict[str, str] = {}
        for path, before, after in _unequal(then.wording, self.wording):
            old, new = before.split(), after.split()
            for tag, a, b, c, d in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
                if tag != "equal":
                    change = f"[-{' '.join(old[a:b]):.100}-] [+{' '.join(new[c:d]):.100}+]"
                    changes.setdefault(change, path)
        return [f"{path}: {change}" for change, path in changes.items()][:_SHOWN]


def members(result: Any) -> dict[str, Any]:
    """All that a result says: its members in their own types, its `to_dict()` and its display."""
    listed = result.to_dict()
    typed = {name: getattr(result, name) for name in (*listed, *_UNLISTED) if hasattr(result, name)}
    return typed | {"to_dict": listed, "repr": repr(result)}


def _exact(value: Any) -> str:
    """Text that tells any two floats apart, and 1 from 1.0 and from True."""
    if isinstance(value, Mapping | list | tuple):
        inner = Snapshot()
        inner.add("", value)
        return repr(sorted(inner.figures.items()))
    return repr(value.item() if isinstance(value, np.generic) else value)


def _prose(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{name}: {text}" for name, text in value.items()]
    return "\n".join(map(str, value)) if pd.api.types.is_list_like(value) else str(value)


def _unequal(old: dict[str, str], new: dict[str, str]) -> list[tuple[str, str, str]]:
    both = ((path, old.get(path, "(absent)"), new.get(path, "(absent)")) for path in old | new)
    return [(path, before, after) for path, before, after in both if before != after]
