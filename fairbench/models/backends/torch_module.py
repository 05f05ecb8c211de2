"""A user's torch module, on a table's numbers or on texts. torch is imported only for one."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.deadline import in_time
from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Parameter, Private
from fairbench.models.answers import Scores, squashed
from fairbench.models.backends.base import COLUMNS, Backend, Output, Stated, read_output
from fairbench.models.estimators import derives_from
from fairbench.tables.dataset import Dataset

_Gives = Literal["logits", "probabilities", "scores"]
_ROUNDING = 1e-5
_REAL_ROWS, _GENERATED_ROWS = 2048, 256


class TorchModule(Backend):
    """A module from a (rows, features) tensor to logits or probabilities, one or one per class.

    Attributes:
        gives: which of the two, as its outputs on the table show. "scores" is for a lone output
            that is clearly neither, and so needs a threshold.
    """

    passes = 1
    gives: _Gives | None = None
    _stated = Stated()
    _labeled = True

    def __init__(self, model: Any, features: pd.Index) -> None:
        super().__init__(model, features)
        self.name = type(getattr(model, "_orig_mod", model)).__name__  # also if it is compiled
        # An embedding must not be tried in another order: on a GPU, a bad index ends the process.
        self.by_position = not any("Embedding" in type(part).__name__ for part in model.modules())

    @staticmethod
    def accepts(model: Any) -> bool:
        return derives_from(model, "torch", "Module")

    def numbers(self, frame: pd.DataFrame) -> Scores:
        """A frame as the module takes it."""
        if text := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "fiub"]:
            raise InputError(
                f"A torch module takes numbers, and {listing(text)} hold none. Encode them as "
                "the module expects, in the table or in a function, or leave them out with ",
                Parameter("ignore"),
                ".",
            )
        return np.asarray(frame.to_numpy(dtype=float, na_value=np.nan))

    def adapt(self, data: Dataset, stated: Stated) -> None:
        super().adapt(data, stated)
        self._stated, space = stated._replace(earlier=None), data.space
        self._labeled = bool(data.classes)
        if isinstance(stated.earlier, TorchModule) and stated.earlier.gives:
            self._take(stated.earlier.gives)
            return
        rows = data.frame[self.columns].iloc[:: len(data) // _REAL_ROWS + 1]
        generated = space.decode(space.sample(_GENERATED_ROWS, np.random.default_rng(0)))
        outputs = []
        for frame in (rows, generated.loc[space.allows(generated), self.columns]):
            with suppress(Exception):  # the call that follows reports it, with the row to blame
                outputs.append(in_time(partial(self._outputs, frame)))
        if outputs and outputs[0].dtype.kind == "f":
            self._settle(np.vstack(outputs))

    def labels(self, batch: pd.DataFrame) -> Output:
        values = self._outputs(batch)
        if values.dtype.kind != "f":
            self.passes = 0
            return Output(values.ravel())
        if self.are_logits(values):
            return Output(None, squashed(values))
        if self.gives == "scores":
            return Output(values.ravel())
        return Output(None, values if values.shape[1] > 1 else np.hstack([1 - values, values]))

    def forward(self, numbers: Scores, *, traced: bool) -> tuple[Any, Any]:
        """The module's input and its output, as tensors. If `traced`, autograd connects them."""
        import torch

        like = next(self.model.parameters(), torch.empty(0))
        with evaluating(self.model, gradients=traced):
            inputs = torch.tensor(numbers, dtype=like.dtype, device=like.device).contiguous()
            return inputs, self.model(inputs.requires_grad_(traced).clone())

    def are_logits(self, values: Scores) -> bool:
        """Whether these outputs are logits. They must agree with what was settled."""
        if self.gives is None:
            self._settle(values)
        if self.gives == "probabilities" and values.shape[1] == 1 and _leave_0_to_1(values):
            raise InputError(
                "The module's output looked like a probability, but is not always between 0 and 1. "
                "If it is a logit, end the module in torch.sigmoid."
            )
        return self.gives == "logits"

    def _outputs(self, frame: pd.DataFrame) -> NDArray[Any]:
        """Shape (rows, outputs): floats, or else labels."""
        import torch

        _, outputs = self.forward(self.numbers(frame), traced=False)
        if not isinstance(outputs, torch.Tensor) or outputs.ndim > 2:
            raise InputError("The module must return one tensor, with one row per input.")
        if len(frame) == 1:  # a module that ends in squeeze() has then lost its rows' axis
            outputs = outputs.reshape(1, -1)
        return as_array(outputs) if outputs.is_floating_point() else outputs.cpu().numpy()

    def _take(self, gives: _Gives) -> None:
        self.gives = gives
        if gives == "scores":
            self.passes, self.probabilities, self.lone_score = 0, False, True

    def _settle(self, values: Scores) -> None:
        finite, stated = values[np.isfinite(values)], self._stated
        if (
            stated.regresses
            and values.shape[1] == 1
            and (stated.as_scores or _leave_0_to_1(values))
        ):
            stated.check_regressor(self.name)
            self._take("scores")
            return
        if not _leave_0_to_1(values):
            self.gives = "probabilities"
            return
        low, high, threshold = finite.min(initial=0), finite.max(initial=-np.inf), stated.threshold
        # Least squares on labels 0 and 1 gives "probabilities" that overshoot a little.
        overshoot = high > 0.5 and np.mean((finite >= 0) & (finite <= 1)) > 0.75
        # A rare label's logits may all be negative, and its threshold is then a probability.
        for_a_probability = threshold is not None and 0 < threshold < 1
        unreached = for_a_probability and (high < 0 or finite.min(initial=np.inf) > 1)
        signed = low < 0 < high and not overshoot
        if signed and stated.as_scores and values.shape[1] == 1 and not self._labeled:
            raise InputError(
                "The module's outputs may be logits, or a regressor's predictions. Name the "
                "column that it was trained on, with ",
                Parameter("target"),
                ", or pass a function that gives the scores to compare.",
            )
        if values.shape[1] > 1 or signed or unreached:
            self.gives = "logits"
        elif threshold is not None or stated.as_scores:
            self._take("scores")
        else:
            raise InputError(
                "The module's outputs, ",
                Private(f"from {finite.min(initial=np.inf):.3g} to {high:.3g}, "),
                "are neither probabilities nor clearly logits. Say from which output it decides, "
                "with ",
                Parameter("threshold", python="fb.Model(model, data, threshold=...)"),
                "; for a logit, that is 0. Or its columns stand in another order: ",
                COLUMNS,
                ".",
            )


def _leave_0_to_1(values: Scores) -> bool:
    return bool(((values < -_ROUNDING) | (values > 1 + _ROUNDING)).any())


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
