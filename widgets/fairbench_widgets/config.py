"""scikit-learn's configuration, which holds only for the thread that set it."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class NotebookConfig:
    """What `sklearn.set_config` chose in the notebook's cells, for a widget's other threads.

    A Pipeline that was fitted under `transform_output="pandas"` fails without it.
    """

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self.refresh()

    def refresh(self) -> None:
        """Read it, if this is the cells' thread. A click may arrive on another."""
        if threading.current_thread() is threading.main_thread():
            # Importing it takes a second, and a run may be halfway through doing so.
            self._values = getattr(sys.modules.get("sklearn"), "get_config", dict)()

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Use it on this thread."""
        self.refresh()
        if self._values:
            with sys.modules["sklearn"].config_context(**self._values):
                yield
        else:
            yield
