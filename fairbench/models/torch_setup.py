"""How fairbench's own torch code runs: on which device, and on how many threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fairbench.core.errors import InputError, show
from fairbench.core.messages import Parameter


def torch_device(name: str) -> torch.device:
    """The device of that name, if this machine has it and it has float64, as Apple's lacks."""
    try:
        return torch.empty(0, dtype=torch.float64, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(
            f"torch cannot use the device {show(name)} on this machine. Pass ",
            Parameter("device", "'cpu'"),
            ".",
        ) from error


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch to one thread. On small layers a second gains little, and whenever another
    program takes a core, the threads' waiting for each other makes a call some 30 times slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
