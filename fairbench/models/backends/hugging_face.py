"""A text-classification pipeline of Hugging Face's transformers."""

import sys
from typing import Any

import numpy as np

from fairbench.core.errors import InputError
from fairbench.models.backends.base import Backend, Output, read_output
from fairbench.models.backends.torch_module import evaluating
from fairbench.models.estimators import derives_from

_BATCH_SIZE = 16


class HuggingFace(Backend):
    """It is asked for all scores, on texts cut to its length, in batches of like length."""

    deterministic = True

    def __init__(self, model: Any, features: None) -> None:
        super().__init__(model, features)
        if not derives_from(model, "transformers", "Pipeline"):
            raise InputError(
                "This model takes tokens, not strings. Pass "
                "transformers.pipeline('text-classification', model=model, tokenizer=tokenizer)."
            )
        if model.task not in ("text-classification", "sentiment-analysis", ""):
            raise InputError(
                f"This is a {model.task} pipeline. Wrap it in a function from strings to labels."
            )
        self.name = model.model.name_or_path or self.name

    @staticmethod
    def accepts(model: Any) -> bool:
        kinds = ("Pipeline", "PreTrainedModel")
        return any(derives_from(model, "transformers", kind) for kind in kinds)

    def labels(self, batch: list[str]) -> Output:
        network, tokenizer = self.model.model, self.model.tokenizer
        positions = getattr(network.config, "max_position_embeddings", None)
        order = sorted(range(len(batch)), key=lambda row: len(batch[row]))
        with evaluating(network, gradients=False):
            answers = self.model(
                [batch[row] for row in order],
                top_k=None,
                truncation=True,
                max_length=min(tokenizer.model_max_length, positions or sys.maxsize),
                batch_size=1 if tokenizer.pad_token is None else _BATCH_SIZE,
            )
        answers = [answers[place] for place in np.argsort(order)]
        if network.config.num_labels == 1:
            answers = [records[0]["score"] for records in answers]
        return read_output(answers, batch)
