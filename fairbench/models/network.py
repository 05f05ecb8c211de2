"""The multilayer perceptron that `train` builds: a torch network with scikit-learn's interface."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from fairbench.core.ranges import Count, Number, Several
from fairbench.models.answers import best_class
from fairbench.models.torch_setup import one_thread, torch_device
from fairbench.models.torch_training import check_settings, close_calls, descend

_BLOCK = 4096  # rows whose activations stay in the processor's cache
_GPU_ACTIVATIONS = 2**26  # in a block's widest layer


class NetworkClassifier(ClassifierMixin, BaseEstimator):
    """ReLU layers and a softmax, trained by Adam on cross-entropy.

    Args:
        hidden: the width of each hidden layer.
        epochs: passes over the rows. By default 20, or more on a small table, for 1,000 steps.
        scale: whether columns of more than two values are standardized first.
    """

    def __init__(
        self,
        hidden: Annotated[Sequence[int], Several(Count())] = (64, 32, 16, 8, 4),
        epochs: Annotated[int | None, Count()] = None,
        batch_size: Annotated[int, Count()] = 128,
        learning_rate: Annotated[float, Number(0, strict=True)] = 0.001,
        scale: bool = True,
        device: str = "cpu",
        random_state: int = 0,
    ) -> None:
        self.hidden = hidden
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.scale = scale
        self.device = device
        self.random_state = random_state

    @one_thread()
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train from scratch. Stop ends the training after the current step."""
        check_settings(self)
        device = torch_device(self.device)
        if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = X.columns.to_numpy(dtype=object)
        numbers = np.asarray(X, dtype=float)
        self.n_features_in_ = numbers.shape[1]
        self.classes_, classes = np.unique(np.asarray(y), return_inverse=True)
        # Standardizing the 0/1 column of a rare category would make it dwarf all others.
        scaled = np.array([self.scale and len(np.unique(column)) > 2 for column in numbers.T])
        self.center_ = np.where(scaled, numbers.mean(axis=0), 0.0)
        self.spread_ = np.where(scaled, numbers.std(axis=0), 1.0)

        generator = torch.Generator().manual_seed(self.random_state)
        widths = [self.n_features_in_, *self.hidden, len(self.classes_)]
        network = _network(widths, generator).to(device)
        inputs = self._inputs(numbers, device).float()
        per_epoch = math.ceil(len(inputs) / self.batch_size)
        epochs = self.epochs or max(20, math.ceil(1000 / per_epoch))
        orders = (torch.randperm(len(inputs), generator=generator) for _ in range(epochs))
        batches = (
            rows for order in orders for rows in torch.split(order.to(device), self.batch_size)
        )
        descend(
            network,
            lambda rows: network(inputs[rows]),
            batches,
            epochs * per_epoch,
            classes,
            sample_weight,
            self.learning_rate,
        )
        self.network_ = network.cpu()  # so that its pickle opens on a machine without a GPU
        return self

    @one_thread()
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probability of each of `classes_`, shape (rows, classes)."""
        names = getattr(self, "feature_names_in_", None)
        if names is not None and isinstance(X, pd.DataFrame) and X.columns.tolist() != list(names):
            X = X[names]
        numbers = np.asarray(X, dtype=float)
        device = torch_device(self.device)
        dense = [layer for layer in self.network_ if isinstance(layer, torch.nn.Linear)]
        layers = [(layer.weight.to(device), layer.bias.to(device)) for layer in dense]
        widest = max(self.n_features_in_, *(layer.out_features for layer in dense))
        size = _BLOCK if device.type == "cpu" else max(_GPU_ACTIVATIONS // widest, 1)
        logits = np.empty((len(self.classes_), len(numbers)))
        for start in range(0, len(numbers), size):
            block = self._inputs(numbers[start : start + size], device).float()
            logits[:, start : start + size] = _logits(layers, block)
        if len(close := close_calls(logits, axis=0)):
            precise = [(weight.double(), bias.double()) for weight, bias in layers]
            logits[:, close] = _logits(precise, self._inputs(numbers[close], device))
        odds = np.exp(logits - logits.max(axis=0))
        return np.asarray((odds / odds.sum(axis=0)).T)

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row."""
        return np.asarray(self.classes_.take(best_class(self.predict_proba(X))))

    def _inputs(self, numbers: NDArray[Any], device: torch.device) -> torch.Tensor:
        scaled = numbers - self.center_
        scaled /= self.spread_
        return torch.from_numpy(scaled).to(device)


def _logits(layers: list[tuple[torch.Tensor, torch.Tensor]], values: torch.Tensor) -> NDArray[Any]:
    """Shape (classes, rows)."""
    for depth, (weight, bias) in enumerate(layers):
        values = torch.nn.functional.linear(values.relu_() if depth else values, weight, bias)
    return values.cpu().numpy().T


def _network(widths: Sequence[int], generator: torch.Generator) -> torch.nn.Sequential:
    layers: list[torch.nn.Module] = []
    for before, after in pairwise(widths):
        # Built on "meta" and filled here, so that torch's global generator is left alone.
        layer = torch.nn.Linear(before, after, device="meta").to_empty(device="cpu")
        torch.nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu", generator=generator)
        torch.nn.init.constant_(layer.bias, 0.1)  # so that no narrow layer starts out dead
        layers += [layer, torch.nn.ReLU(inplace=True)]
    return torch.nn.Sequential(*layers[:-1])
