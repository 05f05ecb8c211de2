"""A model of a matrix of numbers that does not say what its outputs mean, as a network does not."""

from abc import abstractmethod
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.deadline import in_time
from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Parameter, Private
from fairbench.models.answers import Scores, squashed
from fairbench.models.backends.base import COLUMNS, Backend, Output, Stated
from fairbench.tables.dataset import Dataset

_Gives = Literal["logits", "probabilities", "scores"]
_ROUNDING = 1e-5
_REAL_ROWS, _GENERATED_ROWS = 2048, 256


class Numeric(Backend):
    """From (rows, features) numbers to logits or probabilities, one or one per class.

    Attributes:
        gives: which of the two, as its outputs on the table show. "scores" is for a lone output
            that is clearly neither, and so needs a threshold.
    """

    kind = "A torch module"
    passes = 1
    gives: _Gives | None = None
    _stated = Stated()
    _labeled = True

    def numbers(self, frame: pd.DataFrame) -> Scores:
        """A frame as the module takes it."""
        if text := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "fiub"]:
            raise InputError(
                f"{self.kind} takes numbers, and {listing(text)} hold none. Encode them as "
                "the module expects, in the table or in a function, or leave them out with ",
                Parameter("ignore"),
                ".",
            )
        return np.asarray(frame.to_numpy(dtype=float, na_value=np.nan))

    def adapt(self, data: Dataset, stated: Stated) -> None:
        super().adapt(data, stated)
        self._stated, space = stated._replace(earlier=None), data.space
        self._labeled = bool(data.classes)
        if isinstance(stated.earlier, Numeric) and stated.earlier.gives:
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
        return self.meaning(self._outputs(batch))

    def meaning(self, values: NDArray[Any]) -> Output:
        """The labels or the scores that its outputs stand for."""
        if values.dtype.kind != "f":
            self.passes = 0
            return Output(values.ravel())
        if self.are_logits(values):
            return Output(None, squashed(values))
        if self.gives == "scores":
            return Output(values.ravel())
        return Output(None, values if values.shape[1] > 1 else np.hstack([1 - values, values]))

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

    @abstractmethod
    def _outputs(self, frame: pd.DataFrame) -> NDArray[Any]:
        """Shape (rows, outputs): floats, or else labels."""

    def _take(self, gives: _Gives) -> None:
        self.gives, self.from_logits = gives, gives == "logits"
        if gives == "scores":
            self.passes, self.probabilities, self.lone_score = 0, False, True

    def _settle(self, values: Scores) -> None:
        finite, stated = values[np.isfinite(values)], self._stated
        is_regression = stated.regresses and values.shape[1] == 1
        if is_regression and (stated.as_scores or _leave_0_to_1(values)):
            stated.check_regressor(self.name)
            self._take("scores")
            return
        if not _leave_0_to_1(values):
            self._take("probabilities")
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
            self._take("logits")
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
