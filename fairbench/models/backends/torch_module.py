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
from fairbench.models.loss import Decide, by_logits, by_probabilities, no_gradients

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

        numbers = self.numbers(batch)
        # The first call is traced, to see whether the module ends in a sigmoid or a softmax.
        traced = self.gives is None
        with evaluating(self._module, gradients=traced):
            outputs = self._module(self._tensor(numbers).requires_grad_(traced).clone())
        if not isinstance(outputs, torch.Tensor) or outputs.ndim not in (1, 2):
            raise InputError("The module must return one tensor, with one row per input.")
        if not outputs.is_floating_point():
            self.passes = 0
            return Output(outputs.cpu().numpy().ravel())
        values = outputs.detach().cpu().double().numpy().reshape(len(outputs), -1)
        if self._are_logits(outputs, values):
            return Output(None, squashed(values))
        return Output(None, values if values.shape[1] > 1 else np.hstack([1 - values, values]))

    def gradients(self, numbers: Scores, decide: Decide) -> Scores:
        """The gradient by `numbers` of cross-entropy against the labels that `decide` gives."""
        import torch

        with evaluating(self._module, gradients=True):
            inputs = self._tensor(numbers).requires_grad_()
            outputs = self._module(inputs.clone())
            if getattr(outputs, "grad_fn", None) is None:
                raise no_gradients("the module's output is cut off from its input")
            values = outputs.detach().cpu().double().numpy().reshape(len(outputs), -1)
            by_values = by_logits if self._are_logits(outputs, values) else by_probabilities
            by_outputs = (
                torch.from_numpy(by_values(values, decide)).to(outputs).reshape(outputs.shape)
            )
            (gradients,) = torch.autograd.grad(outputs, inputs, by_outputs, allow_unused=True)
        if gradients is None:
            raise no_gradients("the module's output is cut off from its input")
        return np.asarray(gradients.cpu().double().numpy())

    def _are_logits(self, outputs: Any, values: Scores) -> bool:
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

    def _tensor(self, numbers: Scores) -> Any:
        import torch

        like = next(self._module.parameters(), torch.empty(0))
        return torch.tensor(numbers, dtype=like.dtype, device=like.device).contiguous()


class TextModule(Backend):
    """A module from a list of strings to labels or scores."""

    accepts = staticmethod(TorchModule.accepts)

    def labels(self, batch: list[str]) -> Output:
        with evaluating(self.model, gradients=False):
            return read_output(self.model(batch), batch)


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
