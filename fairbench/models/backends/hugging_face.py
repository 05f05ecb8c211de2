"""A text-classification pipeline of Hugging Face's transformers."""

from typing import Any

import numpy as np

from fairbench.core.errors import InputError
from fairbench.models.backends.base import Backend, Output
from fairbench.models.backends.torch_module import evaluating
from fairbench.models.estimators import derives_from

_BATCH_SIZE = 16
_NO_LIMIT = 10**9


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
        self.multilabel = is_multilabel(model) or None

    @staticmethod
    def accepts(model: Any) -> bool:
        kinds = ("Pipeline", "PreTrainedModel")
        return any(derives_from(model, "transformers", kind) for kind in kinds)

    def labels(self, batch: list[str]) -> Output:
        network, tokenizer = self.model.model, self.model.tokenizer
        longest = _longest(network, tokenizer)
        order = sorted(range(len(batch)), key=lambda row: len(batch[row]))
        with evaluating(network, gradients=False):
            answers = self.model(
                [batch[row] for row in order],
                top_k=None,
                batch_size=_BATCH_SIZE if _ignores_padding(network.config, tokenizer) else 1,
                **({"truncation": True, "max_length": longest} if longest < _NO_LIMIT else {}),
            )
        names = [name for _, name in sorted(network.config.id2label.items())]
        records = ({each["label"]: each["score"] for each in answers[n]} for n in np.argsort(order))
        scores = np.array([[row[name] for name in names] for row in records], dtype=float)
        if len(names) == 1:
            return Output(scores.ravel())
        return Output(None, scores, np.array(names, dtype=object))


def is_multilabel(model: Any) -> bool:
    """Whether it is a pipeline or a network of transformers whose labels each hold by itself."""
    network = model.model if derives_from(model, "transformers", "Pipeline") else model
    is_network = derives_from(network, "transformers", "PreTrainedModel")
    return is_network and network.config.problem_type == "multi_label_classification"


def _longest(network: Any, tokenizer: Any) -> int:
    """The most tokens that the network takes."""
    positions = getattr(network.config, "max_position_embeddings", None) or -1
    if positions < 0:  # positions are relative, as in XLNet
        positions = _NO_LIMIT
    table = getattr(getattr(network.base_model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        positions -= padding + 1  # RoBERTa numbers them from there on
    return int(min(tokenizer.model_max_length, positions))


def _ignores_padding(config: Any, tokenizer: Any) -> bool:
    """Whether a text gets the same answer when it is padded to the length of its batch."""
    padding = tokenizer.pad_token_id
    known = padding is not None and padding == getattr(config, "pad_token_id", None)
    masked = "attention_mask" in tokenizer.model_input_names
    reads_the_end = getattr(config, "summary_type", "") == "last"  # as XLNet does
    return known and masked and tokenizer.padding_side == "right" and not reads_the_end
