"""Models and other costly things that several exhibits use, made once in each process."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import fairbench as fb
from fairbench.core.detached import stoppable
from fairbench.core.run import Run

T = TypeVar("T")

_KEPT = 48
_made: dict[str, Any] = {}


def once(key: object, make: Callable[[], T]) -> T:
    """What `make` returns, kept under `key` while it is among the last few. Do not change it."""
    name = repr(key)
    if name not in _made:
        value = stoppable(make)
        Run().check()  # Stop leaves a network half trained
        if len(_made) == _KEPT:
            del _made[next(iter(_made))]
        _made[name] = value
    return cast(T, _made[name])


def trained(data: fb.Dataset, kind: str, **settings: Any) -> Any:
    """`fb.train`, once for each table, kind and settings."""
    roles = data.target, list(data.features), [column.numeric for column in data.space.columns]
    key = data.hash, roles, kind, sorted(settings.items())
    return once(key, lambda: fb.train(data, kind, **settings))
