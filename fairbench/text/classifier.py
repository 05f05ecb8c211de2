"""Any text model, behind one call that gives labels and, where it has them, probabilities."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, check_number
from fairbench.models.confirmation import is_stock

Floats = NDArray[np.float64]
Labels = NDArray[np.object_]

_PIPELINE_BATCH = 16
_LEAST = 1e-12  # a probability, for logarithms


class Answer(NamedTuple):
    """A model's labels, and the probability of each of `classes`, shape (texts, classes).

    Without `classes`, `scores` is the probability of each text's own label; 1 if there is none.
    """

    labels: Labels
    scores: Floats
    classes: Labels | None = None

    def support(self, labels: Labels) -> tuple[Floats, Floats]:
        """Each text's probability of a given label, and its log odds against the best other."""
        if self.classes is None:
            own = np.where(self.labels == labels, self.scores, 1 - self.scores)
            other = 1 - own
        else:
            chosen = self.classes == labels[:, None]
            own = (self.scores * chosen).sum(axis=1)
            other = np.where(chosen, 0, self.scores).max(axis=1)
        return own, np.log(np.maximum(own, _LEAST) / np.maximum(other, _LEAST))


class Classifier:
    """A Hugging Face pipeline, a torch module, a fitted estimator, or a function of strings.

    Attributes:
        passes: how often each text goes through the model.
        steady: whether it is known to answer the same each time.
    """

    def __init__(self, model: Any, threshold: float | None = None) -> None:
        if threshold is not None:
            check_number("threshold", threshold)
        self.name = getattr(model, "__name__", type(model).__name__)
        self.passes, self.threshold, self.steady = 1, threshold, is_stock(model)
        self._ask = self._asker(model)

    def answer(self, texts: Sequence[str]) -> Answer:
        """What the model says of one or more texts."""
        try:
            answer = self._ask(list(texts))
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The model raised {type(error).__name__}: {str(error).strip()}\n"
                "It must take a list of strings, empty and long ones too."
            ) from error
        if len(answer.labels) != len(texts) or len(answer.scores) != len(texts):
            raise InputError(
                f"The model gave {len(answer.labels):,} answers for {len(texts):,} texts. "
                "It must give one label, or one row of scores, for each text."
            )
        if pd.isna(answer.labels).any() or np.isnan(answer.scores).any():
            raise InputError("The model gave a gap or NaN. It must decide every text.")
        if self.threshold is None or answer.classes is None:
            return answer
        if len(answer.classes) != 2:
            raise InputError("threshold is for a model of two classes. Leave it out.")
        check_number("threshold", self.threshold, 0, 1, strict=True)
        second = answer.scores[:, 1] >= self.threshold
        scores = answer.scores * (self.threshold, 1 - self.threshold)
        scores /= scores.sum(axis=1, keepdims=True)
        return Answer(answer.classes.take(second.astype(int)), scores, answer.classes)

    def _asker(self, model: Any) -> Callable[[list[str]], Answer]:
        if isinstance(model, type):
            raise InputError(f"{model.__name__} is a class. Pass a fitted instance of it.")
        bases = {(kind.__module__.split(".")[0], kind.__name__) for kind in type(model).__mro__}
        if ("transformers", "PreTrainedModel") in bases:
            raise InputError(
                "This model takes tokens, not strings. Pass "
                "transformers.pipeline('text-classification', model=model, tokenizer=tokenizer)."
            )
        if ("transformers", "Pipeline") in bases:
            self.name, self.steady = model.model.name_or_path or self.name, True
            return lambda texts: self._read(
                _evaluated(model.model, lambda: _ask_pipeline(model, texts))
            )
        if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
            return lambda texts: self._read(_evaluated(model, lambda: model(texts)))
        if hasattr(model, "predict"):
            return self._estimator(model)
        if callable(model):
            return lambda texts: self._read(model(texts))
        raise InputError(
            "The model must be a function of a list of strings, or have a predict method; it is "
            f"{'None' if model is None else 'a ' + type(model).__name__}. "
            "To train one, call fb.text.train(corpus, 'lr')."
        )

    def _estimator(self, model: Any) -> Callable[[list[str]], Answer]:
        model = getattr(model, "best_estimator_", model)
        is_pipeline = type(model).__module__ == "sklearn.pipeline"
        last = model[-1] if is_pipeline else model
        prepare = model[:-1].transform if is_pipeline and len(model) > 1 else list
        score = getattr(last, "predict_proba", None) or getattr(last, "decision_function", None)
        if score is None or not hasattr(last, "classes_"):
            return lambda texts: self._read(model.predict(texts))
        classes, by_score = _objects(last.classes_), getattr(last, "predicts_best_score", False)
        self.passes = 1 if by_score or prepare is not list else 2

        def ask(texts: list[str]) -> Answer:
            features = prepare(texts)
            raw = np.asarray(score(features), dtype=float)
            scores = _probabilities(np.column_stack([0 * raw, raw]) if raw.ndim == 1 else raw)
            labels = classes.take(scores.argmax(axis=1)) if by_score else last.predict(features)
            return Answer(_objects(labels), scores, classes)

        return ask

    def _read(self, output: Any) -> Answer:
        """Labels, scores, or Hugging Face's records of both."""
        output = getattr(output, "logits", output)
        if hasattr(output, "detach"):
            output = output.detach().cpu()
            output = (output.double() if output.is_floating_point() else output).numpy()
        if isinstance(output, list) and output and not self._plain(output[0]):
            return self._scored(_from_records(output))
        values = np.asarray(output)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim == 2 and values.dtype.kind in "fiub":
            names = output.columns if isinstance(output, pd.DataFrame) else range(values.shape[1])
            classes, scores = _objects(names), _probabilities(values.astype(float))
            return Answer(classes.take(values.argmax(axis=1)), scores, classes)
        if values.ndim != 1:
            raise InputError(
                f"The model gave a {type(output).__name__} of shape {values.shape}. "
                "It must give one label, or one row of scores, for each text."
            )
        numeric = values.dtype.kind in "fiu" and self.threshold is not None
        if numeric or (values.dtype.kind == "f" and (values != values.round()).any()):
            return self._by_threshold(values.astype(float))
        return self._scored(
            Answer(_objects(output if values.dtype.kind == "U" else values), np.ones(len(values)))
        )

    @staticmethod
    def _plain(first: Any) -> bool:
        return not isinstance(first[0] if isinstance(first, list) and first else first, Mapping)

    def _scored(self, answer: Answer) -> Answer:
        if self.threshold is not None and answer.classes is None:
            raise InputError("threshold needs a score for each class, and the model gives none.")
        return answer

    def _by_threshold(self, scores: Floats) -> Answer:
        """One score a text: label 1 from the threshold on, which is 0.5 for a probability."""
        if self.threshold is None and ((scores < 0) | (scores > 1)).any():
            raise InputError(
                "The model gave a single score outside 0 to 1. Say where it decides, "
                "with threshold=; for a logit, that is 0."
            )
        lead = scores - (0.5 if self.threshold is None else self.threshold)
        own = 0.5 + abs(lead) if self.threshold is None else 0.5 + np.tanh(abs(lead)) / 2
        return Answer(_objects((lead >= 0).astype(int)), own)


def _objects(labels: Any) -> Labels:
    return np.array(labels.tolist() if hasattr(labels, "tolist") else list(labels), object).ravel()


def _probabilities(scores: Floats) -> Floats:
    """Rows of probabilities as they are, and other rows through a softmax."""
    ready = (scores >= 0).all(axis=1) & np.isclose(scores.sum(axis=1), 1, atol=1e-3)
    odds = np.exp(np.nan_to_num(scores - scores.max(axis=1, keepdims=True), nan=np.nan))
    return np.where(ready[:, None], scores, odds / odds.sum(axis=1, keepdims=True))


def _from_records(output: list[Any]) -> Answer:
    """From a label and its score for each text, or from a list of those."""
    records = [[row] if isinstance(row, Mapping) else row for row in output]
    if not all({"label", "score"} <= record.keys() for row in records for record in row):
        raise InputError("The model gave dicts without 'label' and 'score'. Return the labels.")
    rows = [{record["label"]: record["score"] for record in row} for row in records]
    labels = _objects([max(row, key=row.__getitem__) for row in rows])
    if all(len(row) == 1 for row in rows):
        return Answer(labels, np.array([max(row.values()) for row in rows], dtype=float))
    classes = sorted({label for row in rows for label in row})
    scores = np.array([[row.get(label, 0) for label in classes] for row in rows], dtype=float)
    return Answer(labels, _probabilities(scores), _objects(classes))


def _ask_pipeline(pipeline: Any, texts: list[str]) -> list[Any]:
    """All scores of texts cut to the model's length, in batches of like length."""
    if pipeline.task not in ("text-classification", "sentiment-analysis", ""):
        raise InputError(
            f"This is a {pipeline.task} pipeline. Wrap it in a function from strings to labels."
        )
    if pipeline.model.config.num_labels == 1:
        return [row[0]["score"] for row in _all_scores(pipeline, texts)]
    return _all_scores(pipeline, texts)


def _all_scores(pipeline: Any, texts: list[str]) -> list[Any]:
    order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
    tokenizer = pipeline.tokenizer
    positions = getattr(pipeline.model.config, "max_position_embeddings", None)
    answers = pipeline(
        [texts[row] for row in order],
        top_k=None,
        truncation=True,
        max_length=min(tokenizer.model_max_length, positions or sys.maxsize),
        batch_size=1 if tokenizer.pad_token is None else _PIPELINE_BATCH,
    )
    return [answers[place] for place in np.argsort(order)]


def _evaluated(module: Any, ask: Callable[[], Any]) -> Any:
    """An answer that a torch module gives without dropout. Its mode is left as it was."""
    modes = [(part, part.training) for part in module.modules()]
    try:
        with sys.modules["torch"].no_grad():
            module.eval()
            return ask()
    finally:
        for part, training in modes:
            part.training = training
