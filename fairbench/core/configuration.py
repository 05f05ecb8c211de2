"""scikit-learn's configuration, which holds only for the thread that set it.

A Pipeline that was fitted under `set_config(transform_output="pandas")` fails without it.
"""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any


def current_configuration() -> dict[str, Any]:
    """This thread's configuration. Empty until scikit-learn is imported, which this never does."""
    return dict(getattr(sys.modules.get("sklearn"), "get_config", dict)())


def configured(configuration: Mapping[str, Any]) -> AbstractContextManager[Any]:
    """Use a configuration from another thread or process."""
    if not configuration:
        return nullcontext()
    import sklearn

    context: AbstractContextManager[Any] = sklearn.config_context(**configuration)
    return context
