"""Keeping small matrix products to one thread."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On small products a second thread gains little, and on a busy machine costs many times."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
