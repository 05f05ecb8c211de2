"""What the table network and the text network share: their settings' check, and the steps."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from fairbench.core.run import Run, report
from fairbench.core.settings import declared

_CLOSE_CALL = 1e-3


def check_settings(estimator: Any) -> None:
    """Hold an estimator's settings to the ranges that its constructor declares."""
    for name, declaration in declared(type(estimator)).items():
        setattr(estimator, name, declaration.check(name, getattr(estimator, name)))


def descend(
    network: torch.nn.Module,
    logits_of: Callable[[Any], torch.Tensor],
    batches: Iterable[Any],
    steps: int,
    classes: NDArray[np.intp],
    sample_weight: ArrayLike | None,
    learning_rate: float,
) -> None:
    """Adam on weighted cross-entropy, a step for each batch of rows. Stop ends it after a step."""
    device, run = next(network.parameters()).device, Run()
    targets = torch.tensor(classes, device=device)
    weights = np.ones(len(classes)) if sample_weight is None else np.asarray(sample_weight)
    shares = torch.tensor(weights / weights.mean(), dtype=torch.float32, device=device)
    optimizer = torch.optim.Adam(network.parameters(), learning_rate, fused=True)
    for step, rows in enumerate(batches):
        report("training", step / steps)
        losses = torch.nn.functional.cross_entropy(logits_of(rows), targets[rows], reduction="none")
        optimizer.zero_grad()
        torch.autograd.backward((losses * shares[rows]).mean())
        optimizer.step()
        if run.ended():
            break
    network.requires_grad_(False).zero_grad()


def close_calls(logits: NDArray[np.float64], axis: int) -> NDArray[np.intp]:
    """The inputs whose two best logits, along `axis`, nearly tie.

    Rounding in float32 depends on an input's place in its batch, and on the device. Computed again
    in float64, these get the same label everywhere.
    """
    best = logits.max(axis=axis, keepdims=True)
    return np.flatnonzero((logits > best - _CLOSE_CALL).sum(axis=axis) > 1)
