"""How the kernels are compiled, so that their first use on a machine is short.

Most of numba's time would go to allocations, reference counts and the wrappers by which Python
calls a function. So a kernel is handed all its arrays, and only its entry point has a wrapper.
"""

from collections.abc import Callable
from typing import Any

from numba import njit

from fairbench.individual.certify import windows

Decorator = Callable[[Any], Callable[..., Any]]

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}

entry_point: Decorator = njit(cache=True, **_OPTIONS)
compiled: Decorator = njit(**_INNER)  # not to be called from Python
window = compiled(windows.window)
