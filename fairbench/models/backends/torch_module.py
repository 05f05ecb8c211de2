"""A user's torch module, on a table's numbers or on texts. torch is imported only for one."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.models.answers import Scores
from fairbench.models.backends.base import Backend, Output, read_output
from fairbench.models.backends.numeric import Numeric
from fairbench.models.estimators import derives_from


class TorchModule(Numeric):
    """A module that takes a (rows, features) tensor."""

    def __init__(self, model: Any, features: pd.Index) -> None:
        super().__init__(model, features)
        self.name = type(getattr(model, "_orig_mod", model)).__name__  # also if it is compiled
        # An embedding must not be tried in another order: on a GPU, a bad index ends the process.
        self.by_position = not any("Embedding" in type(part).__name__ for part in model.modules())

    @staticmethod
    def accepts(model: Any) -> bool:
        return derives_from(model, "torch", "Module")

    def forward(self, numbers: Scores, *, traced: bool) -> tuple[Any, Any]:
        """The module's input and its output, as tensors. If `traced`, autograd connects them."""
        import torch

        like = next(self.model.parameters(), torch.empty(0))
        with evaluating(self.model, gradients=traced):
            inputs = torch.tensor(numbers, dtype=like.dtype, device=like.device).contiguous()
            return inputs, self.model(inputs.requires_grad_(traced).clone())

    def _outputs(self, frame: pd.DataFrame) -> NDArray[Any]:
        import torch

        _, outputs = self.forward(self.numbers(frame), traced=False)
        if not isinstance(outputs, torch.Tensor) or outputs.ndim > 2:
            raise InputError("The module must return one tensor, with one row per input.")
        if len(frame) == 1:  # a module that ends in squeeze() has then lost its rows' axis
            outputs = outputs.reshape(1, -1)
        return as_array(outputs) if outputs.is_floating_point() else outputs.cpu().numpy()


class TextModule(Backend):
    """A module from a list of strings to labels or scores."""

    accepts = staticmethod(TorchModule.accepts)

    def labels(self, batch: list[str]) -> Output:
        with evaluating(self.model, gradients=False):
            return read_output(self.model(batch), batch)


def as_array(tensor: Any) -> Scores:
    """A tensor in float64, with one row per input."""
    return np.asarray(tensor.detach().cpu().double().numpy().reshape(len(tensor), -1))


@contextmanager
def evaluating(module: Any, *, gradients: bool) -> Iterator[None]:
    """Switch off dropout and batch statistics, and leave every part in the mode it had."""
    import torch

    modes = [(part, part.training) for part in module.modules()]
    with suppress(NotImplementedError):  # an exported module has its mode for good
        module.eval()
    try:
        with torch.inference_mode(False), torch.set_grad_enabled(gradients):
            yield
    finally:
        for part, training in modes:
            part.training = training
