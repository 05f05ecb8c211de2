"""The convolutional text classifier: a torch network with scikit-learn's interface.

Kim, "Convolutional Neural Networks for Sentence Classification", EMNLP 2014: the variant whose word
vectors start at random, made small enough to train on a processor in seconds.
"""

import copy
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from torch.nn import functional

from fairbench.core.errors import InputError
from fairbench.core.messages import bare
from fairbench.core.ranges import Count, Number, Several
from fairbench.models.torch_setup import one_thread, torch_device
from fairbench.models.torch_training import check_settings, close_calls, descend
from fairbench.text.tokens import words_of

_PADDING, _UNKNOWN = 0, 1
_BLOCK_WORDS = 8192  # as many as stay in the processor's cache
_SORTED_BATCHES = 16  # batches whose texts are sorted by length together, to save padding
_Size = Annotated[int, Count()]


@dataclass(eq=False, repr=False)
class TextCNN(ClassifierMixin, BaseEstimator):
    """Word vectors, filters over a few words, each filter's maximum, and a softmax.

    Args:
        dimensions: the length of a word's vector.
        widths, filters: how many words a filter sees, and the filters of each width.
        vocabulary: the most words that get a vector of their own.
        max_words: a text is cut after so many.
        epochs: passes over the texts. By default 4, or more on a small corpus, for 300 steps.
    """

    predicts_best_score = True

    dimensions: _Size = 32
    widths: Annotated[Sequence[int], Several(Count())] = (1, 2, 3)
    filters: _Size = 32
    vocabulary: _Size = 20_000
    max_words: _Size = 1000
    dropout: Annotated[float, Number(0, 0.95)] = 0.5
    epochs: Annotated[int | None, Count()] = None
    batch_size: _Size = 32
    learning_rate: Annotated[float, Number(0, strict=True)] = 0.003
    device: str = "cpu"
    random_state: int = 0

    @one_thread()
    def fit(self, X: Iterable[str], y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train from scratch. Stop ends the training after the current step."""
        check_settings(self)
        if not self.widths:
            raise InputError(bare("widths"), " is empty. List some, as in (3, 4).")
        device, texts = torch_device(self.device), list(X)
        self.classes_, classes = np.unique(np.asarray(y), return_inverse=True)
        counts = Counter(word for text in texts for word in words_of(text))
        known = [word for word, count in counts.most_common(self.vocabulary) if count > 1]
        self.numbers_ = {word: number for number, word in enumerate(known, _UNKNOWN + 1)}
        encoded = self._encoded(texts)
        generator = torch.Generator().manual_seed(self.random_state)
        self.network_ = _Network(self, generator).to(device)

        def logits_of(rows: list[int]) -> Any:
            draws = torch.rand(len(rows), self.filters * len(self.widths), generator=generator)
            kept = ((draws >= self.dropout) / (1 - self.dropout)).to(device)
            return self.network_(self._padded([encoded[row] for row in rows]), kept)

        per_epoch = math.ceil(len(texts) / self.batch_size)
        epochs = self.epochs or max(4, math.ceil(300 / per_epoch))
        batches, steps = self._batches(encoded, epochs), epochs * per_epoch
        descend(
            self.network_, logits_of, batches, steps, classes, sample_weight, self.learning_rate
        )
        return self

    @one_thread()
    def predict_proba(self, X: Iterable[str]) -> NDArray[np.float64]:
        """The probability of each of `classes_`, shape (texts, classes)."""
        encoded = self._encoded(X)
        logits = self._logits(self.network_, encoded)
        best = logits.max(axis=1, keepdims=True)
        if len(close := close_calls(logits, axis=1)):
            precise = copy.deepcopy(self.network_).cpu().double()
            logits[close] = self._logits(precise, [encoded[row] for row in close])
        odds = np.exp(logits - best)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def predict(self, X: Iterable[str]) -> NDArray[Any]:
        """The most probable class of each text."""
        return np.asarray(self.classes_.take(self.predict_proba(X).argmax(axis=1)))

    def _encoded(self, texts: Iterable[str]) -> list[list[int]]:
        if isinstance(texts, str):
            raise InputError("The model takes a list of strings. Pass [text].")
        number = self.numbers_.get
        return [[number(w, _UNKNOWN) for w in words_of(text)[: self.max_words]] for text in texts]

    def _batches(self, encoded: list[list[int]], epochs: int) -> Iterator[list[int]]:
        rng, size = np.random.default_rng(self.random_state), self.batch_size
        for _ in range(epochs):
            order = rng.permutation(len(encoded)).tolist()
            for start in range(0, len(order), size * _SORTED_BATCHES):
                rows = order[start : start + size * _SORTED_BATCHES]
                rows.sort(key=lambda row: len(encoded[row]))
                for first in rng.permutation(range(0, len(rows), size)):
                    yield rows[first : first + size]

    def _logits(self, network: "_Network", encoded: list[list[int]]) -> NDArray[np.float64]:
        logits = np.empty((len(encoded), len(self.classes_)))
        order = sorted(range(len(encoded)), key=lambda row: -len(encoded[row]))
        start = 0
        while start < len(order):
            rows = order[start : start + _BLOCK_WORDS // (len(encoded[order[start]]) + 1) + 1]
            logits[rows] = network(self._padded([encoded[row] for row in rows])).cpu().numpy()
            start += len(rows)
        return logits

    def _padded(self, encoded: list[list[int]]) -> torch.Tensor:
        """Each text with a whole filter of padding behind it, so that more changes nothing."""
        before, longest = max(self.widths) - 1, max(map(len, encoded))
        numbers = np.full((len(encoded), before + longest + max(self.widths)), _PADDING)
        for row, words in zip(numbers, encoded, strict=True):
            row[before : before + len(words)] = words
        return torch.from_numpy(numbers)


class _Network(torch.nn.Module):
    def __init__(self, settings: TextCNN, generator: torch.Generator) -> None:
        super().__init__()

        def drawn(*shape: int, spread: float) -> torch.nn.Parameter:
            return torch.nn.Parameter(spread * torch.randn(shape, generator=generator))

        size, filters = settings.dimensions, settings.filters
        features = filters * len(settings.widths)
        self.vectors = drawn(len(settings.numbers_) + 2, size, spread=0.1)
        self.kernels = torch.nn.ParameterList(
            drawn(filters, size, width, spread=(size * width) ** -0.5) for width in settings.widths
        )
        self.thresholds = drawn(features, spread=0)
        self.weights = drawn(len(settings.classes_), features, spread=features**-0.5)
        self.bias = drawn(len(settings.classes_), spread=0)

    def forward(self, numbers: torch.Tensor, kept: torch.Tensor | float = 1.0) -> torch.Tensor:
        words = functional.embedding(numbers.to(self.vectors.device), self.vectors, _PADDING)
        words = words.mT.contiguous()
        peaks = [functional.conv1d(words, kernel).amax(dim=2) for kernel in self.kernels]
        features = torch.relu(torch.cat(peaks, dim=1) + self.thresholds)
        return functional.linear(features * kept, self.weights, self.bias)
