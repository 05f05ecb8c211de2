"""The gradient of cross-entropy against a model's own label, by the model's outputs."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.models.answers import Scores, squashed

Decide = Callable[[Scores], NDArray[np.intp]]  # from scores to the position of each row's label


def no_gradients(*reason: str | Parameter) -> InputError:
    """The refusal of a model that cannot be differentiated."""
    return InputError(
        "This method needs gradients, and the model has none: ",
        *reason,
        ". Pass a torch module, an mlp or a linear model, or choose a method that needs only "
        "labels, such as 'frontier'.",
    )


def by_logits(logits: Scores, decide: Decide) -> Scores:
    """The gradient by the logits, one or one per class."""
    single = logits.shape[1] == 1
    errors = squashed(np.hstack([np.zeros_like(logits), logits]) if single else logits)
    decided = np.arange(len(errors)), decide(errors)
    errors[decided] = 0
    errors[decided] = -errors.sum(axis=1)  # p - 1 would round to 0 for a confident model
    return errors[:, 1:] if single else errors


def by_probabilities(values: Scores, decide: Decide) -> Scores:
    """The gradient by the probabilities, one or one per class."""
    single = values.shape[1] == 1
    scores = np.hstack([1 - values, values]) if single else values
    decided = np.arange(len(scores)), decide(scores)
    errors = np.zeros(scores.shape)
    errors[decided] = -1 / np.maximum(scores[decided], 1e-30)
    return np.diff(errors) if single else errors
