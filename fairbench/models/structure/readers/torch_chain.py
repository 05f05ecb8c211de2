"""The layers of a torch module: a `Sequential`, or any whose `forward` is one chain of them."""

# torch keeps its hooks in private members.
# ruff: noqa: SLF001

from collections.abc import Iterator
from typing import Any

import numpy as np

from fairbench.models.backends.torch_module import evaluating
from fairbench.models.lineage import Unreadable
from fairbench.models.structure.networks import Affine, Chain

_STEPS = {"relu": "relu", "sigmoid": "sigmoid", "softmax": "softmax", "logsoftmax": "log_softmax"}
_IDLE = {"identity", "flatten", "squeeze", "dropout", "dropout1d", "alphadropout", "contiguous"}


def torch_chain(module: Any, width: int) -> Chain:
    """The module as it runs in eval mode, on so many inputs. Raises `Unreadable`."""
    import torch
    from torch.nn.modules import module as shared

    hooks = [shared._global_forward_hooks, shared._global_forward_pre_hooks]
    hooks += [part._forward_hooks or part._forward_pre_hooks for part in module.modules()]
    if any(hooks):
        raise Unreadable("it has a hook, which may change its output")
    _check_precision()
    eps = max((torch.finfo(p.dtype).eps for p in module.parameters()), default=2**-23)
    chain = Chain(width, eps)
    with evaluating(module, gradients=False):
        for step in _steps(getattr(module, "_orig_mod", module)):
            chain.then(step)
    return chain


def _check_precision() -> None:
    import torch

    if any(map(torch.is_autocast_enabled, ("cpu", "cuda"))):
        raise Unreadable("autocast has it compute in 16-bit floats")


def _steps(module: Any) -> Iterator[Affine | str]:
    from torch import nn

    kind = type(module)
    if "forward" in vars(module) or kind.__call__ is not nn.Module.__call__:
        raise Unreadable(f"its {kind.__name__} is not run by the forward of its class alone")
    if kind is nn.Sequential:
        for layer in module:
            yield from _steps(layer)
    elif kind is nn.Linear:
        yield Affine.of(_numbers(module.weight), _numbers(module.bias, 0.0))
    elif kind is nn.BatchNorm1d and module.running_mean is not None:
        mean, variance = _numbers(module.running_mean), _numbers(module.running_var)
        scale = _numbers(module.weight, 1.0) / np.sqrt(variance + module.eps)
        yield Affine.scaling(mean, scale, _numbers(module.bias, 0.0))
    elif kind.__module__.startswith("torch.nn."):
        yield from _named(kind.__name__, getattr(module, "dim", None))
    else:
        yield from _traced(module)


def _traced(module: Any) -> Iterator[Affine | str]:
    from torch import fx

    class Tracer(fx.Tracer):
        def create_node(self, *args: Any, **kwargs: Any) -> fx.Node:
            _check_precision()  # an autocast within `forward` leaves no node
            return super().create_node(*args, **kwargs)

    try:
        first, *nodes, last = Tracer().trace(module).nodes
    except Unreadable:
        raise
    except Exception as error:  # a `forward` can raise anything on stand-ins for tensors
        raise Unreadable(f"the forward of {type(module).__name__} cannot be traced") from error
    for before, node in zip([first, *nodes], [*nodes, last], strict=True):
        if node.all_input_nodes != [before]:
            raise Unreadable(f"{type(module).__name__} is no single chain of layers")
        if node.op == "call_module":
            yield from _steps(module.get_submodule(node.target))
        elif node is not last:
            name = getattr(node.target, "__name__", node.target)
            drops = name.endswith("dropout") and node.kwargs.get("training") is not False
            dim = node.kwargs.get("dim", [*node.args, None][1])
            yield from ["dropout at random"] if drops else _named(name, dim)


def _named(name: str, dim: Any) -> Iterator[str]:
    plain = name.lower().replace("_", "")
    if "softmax" in plain and dim not in (None, 1, -1):
        yield f"{name} across rows"
    elif plain not in _IDLE:
        yield _STEPS.get(plain, name)


def _numbers(tensor: Any, default: float = 0.0) -> Any:
    return default if tensor is None else tensor.detach().cpu().double().numpy()
