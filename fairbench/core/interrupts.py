"""Ctrl-C outside a call's main loop."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def despite_interrupt(step: Callable[[], T]) -> tuple[T, bool]:
    """The value of a short step that no result can do without, and whether Ctrl-C came.

    The step is then started over, so it must change nothing. A second Ctrl-C raises.
    """
    try:
        return step(), False
    except KeyboardInterrupt:
        return step(), True
