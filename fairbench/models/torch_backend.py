"""A user's torch module as a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch

from fairbench.core.errors import InputError, listing
from fairbench.models.backends import Backend, Output, squashed
from fairbench.models.gradients import Decide, Floats, by_logits, no_gradients

_RESHAPING = ("View", "Squeeze", "Unsqueeze", "Reshape", "UnsafeView", "Clone", "ToCopy", "Alias")


class TorchModule(Backend):
    """A module from a (rows, features) tensor to logits or probabilities, one or one per class."""

    passes = 1

    def __init__(self, module: torch.nn.Module, features: pd.Index) -> None:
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
        inputs = self._tensor(self.numbers(frame))
        # The first call is traced, to see whether the module ends in a sigmoid or a softmax.
        with _evaluating(self._module), torch.set_grad_enabled(self._kind is None):
            outputs = self._module(inputs.requires_grad_(self._kind is None).clone())
        if not isinstance(outputs, torch.Tensor) or outputs.ndim not in (1, 2):
            raise InputError("The module must return one tensor, with one row per input.")
        if not outputs.is_floating_point():
            self.passes = 0
            return outputs.cpu().numpy().ravel(), None
        self._kind = self._kind or _kind(outputs.grad_fn)
        values = outputs.detach().cpu().double().numpy().reshape(len(outputs), -1)
        if self._kind == "logits":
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
            errors = (by_logits if _kind(outputs.grad_fn) == "logits" else _by_probabilities)(
                values, decide
            )
            by_outputs = torch.from_numpy(errors).to(outputs).reshape(outputs.shape)
            (gradients,) = torch.autograd.grad(outputs, inputs, by_outputs, allow_unused=True)
        if gradients is None:
            raise no_gradients("the module's output is cut off from its input")
        return gradients.cpu().double().numpy()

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


def _kind(step: Any) -> Literal["logits", "probabilities"]:
    if step is None:  # no gradient reaches the output: hard decisions, such as (x > 0).float()
        return "probabilities"
    while step.name().startswith(_RESHAPING):
        step = step.next_functions[0][0]
    return "probabilities" if step.name().startswith(("Sigmoid", "Softmax")) else "logits"


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Switch off dropout and batch statistics, and leave every part in the mode it had."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training
