"""How fairbench's own torch code runs: on which device, and on how many threads."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from fairbench.core.errors import InputError, show

_WARM_UP = 3  # calls in which torch creates its handles and the optimizer its state


def torch_device(name: str) -> torch.device:
    """The device of that name, if this machine has it and it has float64, as Apple's lacks."""
    try:
        return torch.empty(0, dtype=torch.float64, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(
            f"torch cannot use the device {show(name)} on this machine. Pass device='cpu'."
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


def replayed(
    step: Callable[..., torch.Tensor], device: torch.device
) -> Callable[..., torch.Tensor]:
    """`step`, with its tensors moved to `device`. On a GPU it is recorded once and then replayed.

    A small network's step is dozens of kernels that take longer to launch than to run; a CUDA graph
    launches them as one. `step` must do the same on every call with tensors of the same shapes, and
    what it returns is overwritten by the next such call.
    """
    if device.type == "cpu":
        return step
    calls: Counter[tuple[torch.Size, ...]] = Counter()
    recorded = {}

    def run(*given: torch.Tensor) -> torch.Tensor:
        shapes = tuple(tensor.shape for tensor in given)
        calls[shapes] += 1
        if device.type != "cuda" or calls[shapes] <= _WARM_UP:
            return step(*(tensor.to(device) for tensor in given))
        if shapes not in recorded:
            graph = torch.cuda.CUDAGraph()
            inputs = [torch.empty_like(tensor, device=device) for tensor in given]
            stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
            with (
                torch.cuda.device(device),
                torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
            ):
                recorded[shapes] = graph, inputs, step(*inputs)
        graph, inputs, output = recorded[shapes]
        for slot, tensor in zip(inputs, given, strict=True):
            slot.copy_(tensor)
        graph.replay()
        return output

    return run
