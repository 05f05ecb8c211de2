"""A user's torch module, on a table's numbers or on texts. torch is imported only for one."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing
from fairbench.models.answers import Scores, squashed
from fairbench.models.backends.base import Backend, Output, read_output
from fairbench.models.estimators import derives_from

_ROUNDING = 1e-5
# Steps of the autograd graph: those that give probabilities, and those that may pass them on.
_SQUASHING = {"Sigmoid", "Hardsigmoid", "Softmax", "Reciprocal"}
_PASSING = {
    *("View", "Squeeze", "Unsqueeze", "ReshapeAlias", "UnsafeView", "Clone", "ToCopy", "Alias"),
    *("Select", "Slice", "Index", "Split", "Unbind", "Stack", "Cat", "T", "Transpose", "Permute"),
    *("Clamp", "Mean", "Sum", "Add", "Sub", "Rsub", "Mul", "Div", "Round", "Expand"),
}


class TorchModule(Backend):
    """A module from a (rows, features) tensor to logits or probabilities, one or one per class.

    Attributes:
        gives: which of the two, once the first call has settled that.
    """

    passes = 1
    gives: Literal["logits", "probabilities"] | None = None

    def __init__(self, model: Any, features: pd.Index) -> None:
        super().__init__(model, features)
        self._module = getattr(model, "_orig_mod", model)  # compiled, it would hide its last step
        self.name = type(self._module).__name__

    @staticmethod
    def accepts(model: Any) -> bool:
        return derives_from(model, "torch", "Module")

    def numbers(self, frame: pd.DataFrame) -> Scores:
        """A frame as the module takes it."""
        if text := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "fiub"]:
            raise InputError(
                f"A torch module takes numbers, and {listing(text)} hold none. "
                "Pass a function that encodes a DataFrame and calls the module."
            )
        return np.asarray(frame.to_numpy(dtype=float, na_value=np.nan))

    def labels(self, batch: pd.DataFrame) -> Output:
        import torch

        # The first call is traced, to see whether the module ends in a sigmoid or a softmax.
        _, outputs = self.forward(self.numbers(batch), traced=self.gives is None)
        if not isinstance(outputs, torch.Tensor) or outputs.ndim not in (1, 2):
            raise InputError("The module must return one tensor, with one row per input.")
        if not outputs.is_floating_point():
            self.passes = 0
            return Output(outputs.cpu().numpy().ravel())
        values = as_array(outputs)
        if self.are_logits(outputs, values):
            return Output(None, squashed(values))
        return Output(None, values if values.shape[1] > 1 else np.hstack([1 - values, values]))

    def forward(self, numbers: Scores, *, traced: bool) -> tuple[Any, Any]:
        """The module's input and its output, as tensors. If `traced`, autograd connects them."""
        import torch

        like = next(self._module.parameters(), torch.empty(0))
        with evaluating(self._module, gradients=traced):
            inputs = torch.tensor(numbers, dtype=like.dtype, device=like.device).contiguous()
            return inputs, self._module(inputs.requires_grad_(traced).clone())

    def are_logits(self, outputs: Any, values: Scores) -> bool:
        """Whether the outputs are logits. The first call settles it, and later ones must agree."""
        if self.gives == "logits":
            return True
        outside = values.min() < -_ROUNDING or values.max() > 1 + _ROUNDING
        if self.gives is None:
            self.gives = (
                "logits" if outside or not _ends_squashed(outputs.grad_fn) else "probabilities"
            )
        elif outside and values.shape[1] == 1:
            raise InputError(
                "The module's output looked like a probability, but is not always between 0 and 1. "
                "If it is a logit, end the module in torch.sigmoid."
            )
        return self.gives == "logits"


class TextModule(Backend):
    """A module from a list of strings to labels or scores."""

    accepts = staticmethod(TorchModule.accepts)

    def labels(self, batch: list[str]) -> Output:
        with evaluating(self.model, gradients=False):
            return read_output(self.model(batch), batch)


def as_array(tensor: Any) -> Scores:
    """A tensor in float64, with one row per input."""
    return np.asarray(tensor.detach().cpu().double().numpy().reshape(len(tensor), -1))


def _ends_squashed(last: Any) -> bool:
    """Whether every way back from the output meets a sigmoid or a softmax before any layer.

    That also holds where no gradient reaches the output, as for (x > 0).float(), and for a step
    that cannot be looked into. The outputs' values then decide.
    """
    from torch.autograd.function import BackwardCFunction

    waiting, seen = [last], {None}
    while waiting:
        if (step := waiting.pop()) in seen:
            continue
        seen.add(step)
        name = step.name().partition("Backward")[0]
        if isinstance(step, BackwardCFunction) or "DifferentiableGraph" in name:
            continue
        if name in _PASSING:
            waiting += [earlier for earlier, _ in step.next_functions]
        elif name not in _SQUASHING:
            return False
    return True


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
