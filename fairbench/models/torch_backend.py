"""A user's torch module as a model."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch.autograd.function import BackwardCFunction

from fairbench.core.errors import InputError, listing
from fairbench.models.backends import Backend, Output, squashed
from fairbench.models.gradients import Decide, Floats, by_logits, no_gradients

_ROUNDING = 1e-5
# Steps of the autograd graph: those that give probabilities, and those that may pass them on.
_SQUASHING = {"Sigmoid", "Hardsigmoid", "Softmax", "Reciprocal"}
_PASSING = {
    *("View", "Squeeze", "Unsqueeze", "ReshapeAlias", "UnsafeView", "Clone", "ToCopy", "Alias"),
    *("Select", "Slice", "Index", "Split", "Unbind", "Stack", "Cat", "T", "Transpose", "Permute"),
    *("Clamp", "Mean", "Sum", "Add", "Sub", "Rsub", "Mul", "Div", "Round", "Expand"),
}


class TorchModule(Backend):
    """A module from a (rows, features) tensor to logits or probabilities, one or one per class."""

    passes = 1

    def __init__(self, module: torch.nn.Module, features: pd.Index) -> None:
        module = getattr(module, "_orig_mod", module)  # compiled, it would hide its last step
        self.name, self.columns = type(module).__name__, features
        self._module = module
        self._kind: Literal["logits", "probabilities"] | None = None

    def numbers(self, frame: pd.DataFrame) -> Floats:
        """A frame as the module takes it."""
        if text := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "fiub"]:
            raise InputError(
                f"A torch module takes numbers, and {listing(text)} hold none. "
                "Pass a function that encodes a DataFrame and calls the module."
            )
        return np.asarray(frame.to_numpy(dtype=float, na_value=np.nan))

    def labels(self, frame: pd.DataFrame) -> Output:
        numbers = self.numbers(frame)
        # The first call is traced, to see whether the module ends in a sigmoid or a softmax.
        traced = self._kind is None
        with _evaluating(self._module), torch.inference_mode(False), torch.set_grad_enabled(traced):
            outputs = self._module(self._tensor(numbers).requires_grad_(traced).clone())
        if not isinstance(outputs, torch.Tensor) or outputs.ndim not in (1, 2):
            raise InputError("The module must return one tensor, with one row per input.")
        if not outputs.is_floating_point():
            self.passes = 0
            return outputs.cpu().numpy().ravel(), None
        values = outputs.detach().cpu().double().numpy().reshape(len(outputs), -1)
        if self._are_logits(outputs, values):
            return None, squashed(values)
        return None, values if values.shape[1] > 1 else np.column_stack([1 - values, values])

    def gradients(self, numbers: Floats, decide: Decide) -> Floats:
        """The gradient by `numbers` of cross-entropy against the labels that `decide` gives."""
        with _evaluating(self._module), torch.inference_mode(False), torch.enable_grad():
            inputs = self._tensor(numbers).requires_grad_()
            outputs = self._module(inputs.clone())
            if getattr(outputs, "grad_fn", None) is None:
                raise no_gradients("the module's output is cut off from its input")
            values = outputs.detach().cpu().double().numpy().reshape(len(outputs), -1)
            errors = (by_logits if self._are_logits(outputs, values) else _by_probabilities)(
                values, decide
            )
            by_outputs = torch.from_numpy(errors).to(outputs).reshape(outputs.shape)
            (gradients,) = torch.autograd.grad(outputs, inputs, by_outputs, allow_unused=True)
        if gradients is None:
            raise no_gradients("the module's output is cut off from its input")
        return gradients.cpu().double().numpy()

    def _are_logits(self, outputs: torch.Tensor, values: Floats) -> bool:
        """Whether the outputs are logits. The first call settles it, and later ones must agree."""
        if self._kind == "logits":
            return True
        outside = values.min() < -_ROUNDING or values.max() > 1 + _ROUNDING
        if self._kind is None:
            self._kind = "logits" if outside or not _squashed(outputs.grad_fn) else "probabilities"
        elif outside and values.shape[1] == 1:
            raise InputError(
                "The module's output looked like a probability, but is not always between 0 and 1. "
                "If it is a logit, end the module in torch.sigmoid."
            )
        return self._kind == "logits"

    def _tensor(self, numbers: Floats) -> torch.Tensor:
        like = next(self._module.parameters(), torch.empty(0))
        return torch.tensor(numbers, dtype=like.dtype, device=like.device).contiguous()


def _by_probabilities(values: Floats, decide: Decide) -> Floats:
    """The gradient of cross-entropy by the probabilities, one or one per class."""
    single = values.shape[1] == 1
    scores = np.hstack([1 - values, values]) if single else values
    own = np.arange(len(scores)), decide(scores)
    errors = np.zeros(scores.shape)
    errors[own] = -1 / np.maximum(scores[own], 1e-30)
    return np.diff(errors) if single else errors


def _squashed(last: Any) -> bool:
    """Whether every way back from the output meets a sigmoid or a softmax before any layer.

    That also holds where no gradient reaches the output, as for (x > 0).float(), and for a step
    that cannot be looked into. The outputs' values then decide.
    """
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
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Switch off dropout and batch statistics, and leave every part in the mode it had."""
    modes = [(part, part.training) for part in module.modules()]
    with suppress(NotImplementedError):  # an exported module has its mode for good
        module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training
